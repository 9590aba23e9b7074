"""What the readers of media share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unmar._errors import InputError


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    """Height x width x channels, upright, in the source's type."""
    time: float | None = None
    """Seconds. A reader gives None where the source has no timestamps."""
    name: str | None = None


@dataclass(frozen=True)
class Picture:
    """One image, and the way back to its kind of file."""

    pixels: np.ndarray
    """Upright. A grey picture may lack the channel axis."""
    alphas: int
    """How many of the last channels are alpha."""
    write: Callable[[Path, np.ndarray], None]
    """Saves other pixels, with a channel axis, as these were saved. It adds the path's suffix."""
    cmyk: bool = False


class Damaged(Exception):
    """A reader can go no further. The frames that it gave are good."""


def as_pixels(values: np.ndarray, name: str) -> np.ndarray:
    """A native array with a channel axis. Masked and infinite values become NaN."""
    pixels = np.asarray(values)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise InputError(
            f"{name} must be real numbers of shape (height, width) or (height, width, channels), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    if np.ma.is_masked(values):
        pixels = np.where(np.ma.getmaskarray(values), np.float32(np.nan), pixels)
    if pixels.dtype.kind == "f" and np.isinf(pixels).any():
        pixels = np.where(np.isinf(pixels), np.nan, pixels)
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))


def plain(image: np.ndarray) -> np.ndarray:
    """A grey image without its channel axis."""
    return image[..., 0] if image.shape[2:] == (1,) else image


def frame_axis(axes: str, shape: tuple[int, ...], name: str) -> tuple[int | None, str]:
    """The axis that counts frames, if any, and the letters of a frame's own axes.

    Y and X are height and width, C and S channels, and Q is unknown.
    """
    if axes == "QQYX":  # unlabelled: the channels are the shorter of the two places they may have
        axes = "QYXC" if shape[3] < shape[1] else "QCYX"
    counting = [i for i, axis in enumerate(axes) if axis not in "YXCS" and shape[i] > 1]
    if len(counting) > 1 or not {"Y", "X"} <= set(axes):
        raise InputError(
            f"{name} has the axes {axes}, of sizes {shape}, and frames have height, width and "
            "channels along one more: save a single slice, position or projection."
        )
    if not counting and "C" in axes[: axes.index("Y")]:  # as ImageJ files label a plain stack
        counting = [axes.index("C")]
    return (
        (counting[0], axes[: counting[0]] + axes[counting[0] + 1 :]) if counting else (None, axes)
    )


def arranged(values: np.ndarray, axes: str) -> np.ndarray:
    """Height and width first, and all other axes as channels."""
    upright = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (0, 1))
    return upright.reshape(*upright.shape[:2], -1)


def turned(pixels: np.ndarray, orientation: int, back: bool = False) -> np.ndarray:
    """From stored to upright by an Exif or TIFF orientation, or `back`."""
    if back:
        orientation = {6: 8, 8: 6}.get(orientation, orientation)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across]


def indexed(colours: np.ndarray, palette: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """A palette picture's `indices`, with the nearest entry wherever `colours` now differ."""
    from scipy.cluster.vq import vq  # slow to import, and seldom needed

    changed, indices = (palette[indices] != colours).any(axis=-1), indices.copy()
    indices[changed] = vq(colours[changed].astype(float), palette.astype(float))[0]
    return indices
