"""Any source of frames as one stream: video, a folder, a stack, an array or an iterator."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unmar._checks import check_number
from unmar._errors import DataWarning, InputError
from unmar._imaging.media.hdf5 import read_hdf5
from unmar._imaging.media.images import TIFF, read_folder, refuse_fits
from unmar._imaging.media.pixels import Damaged, Frame, as_pixels
from unmar._imaging.media.tiff import read_tiff
from unmar._imaging.media.video import read_video
from unmar._read.formats.arrays import load_array
from unmar._read.source import open_source

STACK_RATE = 10.0
"""Frames per second for input that has no timestamps."""
_ONE_IMAGE = "To repair a single image, use `unmar image` or `unmar.restore`."
_HDF5 = b"\x89HDF", b"MATLAB 7.3"


@dataclass(frozen=True)
class Timed:
    """A frame of a clip."""

    pixels: np.ndarray
    time: float
    name: str | None


@dataclass(frozen=True)
class Clip:
    """A source that can be read any number of times, unless it is an iterator."""

    name: str
    open: Callable[[], Iterator[Frame]]
    timed: bool
    start: float = 0.0
    stop: float = np.inf
    scale: float = 1.0
    once: bool = False

    def frames(self) -> Iterator[Timed]:
        """The frames in the range, at the working scale. A damaged end gives a warning."""
        count, position, first, channels = 0, -1, None, 0
        try:
            for position, frame in enumerate(self.open()):
                time = position / STACK_RATE if frame.time is None else frame.time
                place = time if self.timed else position
                if place >= self.stop - 1e-9:
                    break
                if place < self.start - 1e-9:
                    continue
                name = frame.name or f"Frame {position}"
                pixels = as_pixels(frame.pixels, name)
                kind = f"{np.asarray(frame.pixels).dtype.name} of shape {pixels.shape}"
                first, channels = first or kind, channels or colour_channels(pixels)
                if kind != first:
                    raise InputError(
                        f"{name} is {kind}, unlike the first frame's {first}: give images of one "
                        "size and type."
                    )
                count += 1
                yield Timed(resized(pixels[..., :channels], self.scale), time, frame.name)
        except Damaged as error:
            if count < 3:
                raise InputError(
                    f"{self.name} cannot be read ({error}): get a whole copy, or convert it to MP4."
                ) from None
            message = (
                f"{self.name} is damaged or cut short ({error}): its first {count} frames are used."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        if count < 3:
            raise InputError(
                f"{self.name} has {count} frames in the range, and a background takes at least 3."
                + f" {_ONE_IMAGE}" * (position == 0)
            )


def colour_channels(pixels: np.ndarray) -> int:
    """All but a last, opaque alpha channel. One that varies may be a band, and is kept."""
    channels = int(pixels.shape[2])
    return channels - bool(
        channels in (2, 4) and pixels[..., -1].min() == pixels[..., -1].max() > 0
    )


def open_clip(source: Any, start: Any = None, stop: Any = None, scale: Any = 1.0) -> Clip:
    """`start` and `stop` are seconds for a video, and positions from 0 for other input."""
    span = (
        check_number("start", start or 0, allow_low=True),
        np.inf if stop is None else check_number("stop", stop, low=start or 0),
        1.0 if scale == 1 else check_number("scale", scale, high=1),
    )
    if isinstance(source, Iterable) and not isinstance(source, Sized | os.PathLike):
        return Clip("The stream", partial(_copies, source), False, *span, once=True)
    if not isinstance(source, str | os.PathLike):
        return Clip("The array", _array(source), False, *span)
    path = Path(source).absolute()
    if not path.exists():
        raise InputError(f"There is no file or folder {source}: check the name.")
    if path.is_dir():
        return Clip(path.resolve().name, partial(read_folder, path), False, *span)
    refuse_fits(path)
    with path.open("rb") as file:
        if file.read(10).startswith(_HDF5):
            return Clip(path.name, partial(read_hdf5, path), False, *span)
    if path.suffix.lower() in TIFF:
        return Clip(path.name, partial(read_tiff, path), False, *span)
    if path.suffix.lower() in (".npy", ".npz", ".mat"):
        return Clip(path.name, partial(_stored, path), False, *span)
    return Clip(path.name, partial(read_video, path), True, *span)


def _copies(frames: Iterable[np.ndarray]) -> Iterator[Frame]:
    """A camera may hand over the same buffer every time."""
    return (Frame(np.array(pixels, subok=True)) for pixels in frames)


def _stored(path: Path) -> Iterator[Frame]:
    source, wanted = open_source(path), None
    if source.kind == "npz":
        with np.load(path) as archive:
            wanted = "frames" if "frames" in archive else None
    return _array(load_array(source, wanted)[0])()


def _array(source: Any) -> Callable[[], Iterator[Frame]]:
    try:
        frames = np.asanyarray(source)
    except ValueError:
        raise InputError("The frames differ in shape: give images of one size.") from None
    shape = frames.shape
    if frames.ndim == 2 or (frames.ndim == 3 and shape[2] in (3, 4) and min(shape[:2]) >= 8):
        raise InputError(
            f"An array of shape {shape} is one image. {_ONE_IMAGE} If these are grey frames, give "
            "them the shape (time, height, width, 1)."
        )
    channels_first = frames.ndim == 4 and shape[1] <= 4 < shape[3]
    if (
        frames.ndim not in (3, 4)
        or channels_first
        or frames.dtype.kind not in "biuf"
        or not frames.size
    ):
        raise InputError(
            "Frames must be real numbers of shape (time, height, width) or (time, height, width, "
            f"channels), not {frames.dtype} of shape {shape}: reshape them, or move the axes."
        )
    return partial(map, Frame, frames)


def resized(pixels: np.ndarray, scale: float) -> np.ndarray:
    if scale == 1:
        return pixels
    size = max(round(pixels.shape[1] * scale), 1), max(round(pixels.shape[0] * scale), 1)

    def means(values: np.ndarray) -> np.ndarray:
        planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(values, 2, 0))
        return np.dstack([np.asarray(plane.resize(size, Image.Resampling.BOX)) for plane in planes])

    if pixels.dtype.kind != "f":
        return np.asarray(np.rint(means(pixels)).astype(pixels.dtype))
    lost = np.isnan(pixels)
    with np.errstate(invalid="ignore"):
        return np.asarray((means(np.where(lost, 0, pixels)) / means(~lost)).astype(pixels.dtype))
