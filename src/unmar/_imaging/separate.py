"""`separate`."""

import os
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal

import numpy as np

from unmar._errors import DataWarning, InputError
from unmar._imaging.digest import OPENING, Digest
from unmar._imaging.media.frames import Clip, open_clip
from unmar._imaging.media.images import Image
from unmar._imaging.media.pixels import plain
from unmar._imaging.stream import Blend, Judge, Settings, background_of, separate_frames
from unmar._summary import Summarised


@dataclass(frozen=True)
class _Kept:
    """What is kept of one frame."""

    blend: Blend
    packed_mask: bytes
    checksum: int


@dataclass(frozen=True, repr=False, eq=False)
class Separation(Summarised):
    """The result of `separate`. It holds factors and packed masks, and builds arrays on request.

    Attributes
    ----------
    background, foreground : ndarray of shape (n_frames, height, width) or (..., channels)
        The low-rank part, and the frames minus it: float32 in the input's units.
    masks : ndarray of shape (n_frames, height, width)
        True where something stands out from the background.
    evidence : ndarray of shape (n_frames, height, width)
        How far each pixel stands out, where 1 is the least that counts. The masks follow it, with
        smooth outlines and no holes.
    fit : float
        The share of the pixels that the background explains: they are not masked, and it predicts
        them to a tenth of the scene's brightness. A poor fit gives a `DataWarning`.
    times : ndarray of shape (n_frames,)
        Seconds from the start of the source; input without timestamps counts ten frames a second.
    activity : ndarray of shape (n_frames,)
        The share of each frame that is foreground.
    kind : {"video", "stack"}
        How the frames were treated.

    Examples
    --------
    >>> result = unmar.separate(unmar.datasets.make_scene(20, 48, 64).frames)
    >>> result.kind, result.masks.shape, result.background.shape
    ('video', (20, 48, 64), (20, 48, 64, 3))
    >>> result.fit > 0.9
    True
    """

    times: np.ndarray
    activity: np.ndarray
    kind: str
    fit: float
    _clip: Clip
    _shape: tuple[int, ...]
    _kept: list[_Kept]
    _judge: Judge
    _digest: Digest

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the report of `unmar video`, as one self-contained page.

        Parameters
        ----------
        path : path
            The file appears whole or not at all.
        """
        self._digest.to_html(path)

    @cached_property
    def background(self) -> np.ndarray:
        """The low-rank part of every frame."""
        return self._gather((background_of(kept.blend) for kept in self._kept), np.float32)

    @cached_property
    def foreground(self) -> np.ndarray:
        """The frames minus the background. The input is read again, so it must not have changed."""
        return self._gather(
            (pixels - background_of(blend) for pixels, blend in self._reread()), np.float32
        )

    @cached_property
    def evidence(self) -> np.ndarray:
        """How far each pixel stands out. The input is read again, so it must not have changed."""
        return self._gather((self._judge.evidence(*pair) for pair in self._reread()), np.float32)

    @cached_property
    def masks(self) -> np.ndarray:
        """True on what moves."""
        height, width, _ = self._shape
        packed = (np.frombuffer(zlib.decompress(kept.packed_mask), np.uint8) for kept in self._kept)
        bits = (np.unpackbits(mask, count=height * width) for mask in packed)
        return self._gather((mask.reshape(height, width) for mask in bits), bool)

    def _gather(self, frames: Iterator[np.ndarray], dtype: type) -> np.ndarray:
        if not self._kept:
            raise InputError(
                "The frames of an iterator went to `callback` and were not kept: take what you "
                "need there, or leave `callback` out."
            )
        first = plain(next(frames))
        each = np.dtype((dtype, first.shape))
        return np.fromiter(chain([first], map(plain, frames)), each, len(self._kept))

    def _reread(self) -> Iterator[tuple[np.ndarray, Blend]]:
        frames = self._clip.frames()
        for kept in self._kept:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                frame = next(frames, None)
            if frame is None or _checksum(frame.pixels) != kept.checksum:
                raise InputError(
                    "The frames have changed since `separate` read them: run it again."
                )
            yield frame.pixels, kept.blend

    def _facts(self) -> dict[str, object]:
        return {
            "frames": f"{len(self.times)} of {self._shape[1]} x {self._shape[0]}, as a {self.kind}",
            "foreground": f"{self.activity.mean():.2%} of the pixels",
            "fit": f"the background explains {self.fit:.0%}",
        }


def separate(
    frames_or_path: Any,
    *,
    start: float | None = None,
    stop: float | None = None,
    scale: float = 1.0,
    kind: Literal["auto", "video", "stack"] = "auto",
    sensitivity: float = 1.0,
    region: Image | None = None,
    background: Image | None = None,
    callback: Callable[[float, np.ndarray, np.ndarray, np.ndarray], object] | None = None,
) -> Separation:
    """Split a fixed camera's video into background and what moves, or repair a stack of images.

    Parameters
    ----------
    frames_or_path : array, iterator or path
        Frames of shape (time, height, width) or (time, height, width, channels), with NaN for
        missing pixels; an iterator of frames; or a video, a folder of images, or a TIFF, HDF5, NPY,
        NPZ or MAT file.
    start, stop : float, optional
        The range: seconds in a video, and otherwise positions from 0, without `stop` itself.
    scale : float
        Shrink the frames by this factor first. Results have that size.
    kind : {"auto", "video", "stack"}
        A stack is a set of views in no order, such as a face under many lights. "auto" takes images
        as one when most of the picture changes from each to the next, as light would change it.
    sensitivity : float
        Multiplies the evidence: 2 finds objects half as distinct. The background stays as it is.
    region : array or path, optional
        An image of the frames' size that is nonzero where objects count.
    background : array or path, optional
        An image of the empty scene, for a clip that never shows all of it. Light may still change.
    callback : callable, optional
        Called as ``callback(time, frame, background, mask)`` for each frame, in order, as each
        window is done. Return True to stop. With an iterator, such as a live camera, the result
        then keeps only `times`, `activity`, `fit` and the report.

    Returns
    -------
    Separation
        The background, the foreground and its masks.

    References
    ----------
    Candes, Li, Ma and Wright (2011), "Robust principal component analysis?", section 4.

    Examples
    --------
    >>> scene = unmar.datasets.make_scene(20, 48, 64)
    >>> result = unmar.separate(scene.frames)
    >>> bool((result.masks == scene.masks).mean() > 0.98)
    True
    """
    clip = open_clip(frames_or_path, start, stop, scale)
    settings, kept = Settings(kind, sensitivity, region, background), []
    live = clip.once and callback is not None
    with ExitStack() as resources:
        stream = resources.enter_context(closing(separate_frames(clip, settings)))
        # An iterator cannot be read again, so its frames wait on disk for `foreground`.
        spool = (
            resources.enter_context(tempfile.TemporaryFile()) if clip.once and not live else None
        )
        first = list(islice(stream, OPENING))
        digest = Digest(clip.name, [item.frame.pixels for item in first])
        for item in chain(first, stream):
            pixels = item.frame.pixels
            digest.add(item)
            if not live:
                packed = zlib.compress(np.packbits(item.mask).tobytes(), 1)
                kept.append(_Kept(item.blend, packed, _checksum(pixels)))
            if spool:
                spool.write(pixels.tobytes())
            if (
                callback
                and callback(
                    item.frame.time, plain(pixels), plain(background_of(item.blend)), item.mask
                )
                is True
            ):
                break
        if spool:
            spool.flush()
            clip = open_clip(np.memmap(spool, pixels.dtype, "r", shape=(len(kept), *pixels.shape)))
        elif live:
            clip = Clip(clip.name, ().__iter__, False)
    digest.warn()
    times, activity = np.array(digest.times), np.array(digest.activity)
    found = "stack" if item.stack else "video"
    return Separation(
        times, activity, found, digest.fit, clip, pixels.shape, kept, item.judge, digest
    )


def _checksum(pixels: np.ndarray) -> int:
    return zlib.crc32(pixels.tobytes())
