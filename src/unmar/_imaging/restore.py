"""`restore`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Literal

import numpy as np
from scipy import ndimage

from unmar._checks import check_choice, check_number
from unmar._errors import InputError
from unmar._imaging.holes import narrow, smooth_fill
from unmar._imaging.impulses import repair
from unmar._imaging.marks import find_marks
from unmar._imaging.media.images import Image, load_mask, load_picture
from unmar._imaging.media.pixels import Picture
from unmar._imaging.patches import SIDE, STRIDE
from unmar._linalg.threads import serial_blas
from unmar._summary import Reported

_TILE = 192  # pixels a side: thousands of patches for a covariance, yet local and small
_MARGIN = 2 * (SIDE - 1)  # a pixel's patches, and those of the pixels in them
_WIDE = 4  # pixels: a patch sees across a narrower hole, and fills it better than a smooth surface
_FARTHEST = 1e6  # levels; an absurd value is as much an error there, and its square fits float32


@dataclass(frozen=True, repr=False, eq=False)
class Restoration(Reported):
    """The result of `restore`.

    Attributes
    ----------
    image : ndarray
        The repaired image, with the input's shape and type. Outside `mask` it is the input.
    errors : ndarray of the same shape
        The input minus `image`, as floats: zero outside `mask`.
    mask : ndarray of shape (height, width)
        True where a pixel was changed, in any channel.

    Examples
    --------
    >>> picture = np.add.outer(np.arange(40), np.arange(40)).astype(np.uint8)
    >>> picture[10, 20] = 255
    >>> result = unmar.restore(picture)
    >>> np.argwhere(result.mask).tolist(), float(result.errors[10, 20])
    ([[10, 20]], 225.0)
    """

    _REPORT = "unmar._report.image"

    image: np.ndarray
    mask: np.ndarray
    _errors: np.ndarray
    """Those of the pixels in `mask`."""
    _cmyk: bool = False

    @cached_property
    def errors(self) -> np.ndarray:
        """The input minus `image`."""
        errors = np.zeros(self.image.shape, self._errors.dtype)
        errors[self.mask] = self._errors
        return errors

    def _facts(self) -> dict[str, object]:
        return {
            "image": f"{self.image.dtype} of shape {self.image.shape}",
            "changed": f"{np.count_nonzero(self.mask):,} pixels ({self.mask.mean():.2%})",
        }


def is_cmyk(result: Restoration) -> bool:
    """For the report, which draws inks as the colours that they leave."""
    return result._cmyk


def restore(
    image: Image,
    *,
    defects: Literal["pixels", "scratches"] = "pixels",
    mask: Image | None = None,
    sensitivity: float = 1.0,
) -> Restoration:
    """Remove sparse errors from one image, and leave every other pixel as it is.

    Each pixel is predicted from the 5 x 5 patches around it, and replaced only if it is more likely
    an error than a detail of the picture. Noise that touches every pixel stays.

    Parameters
    ----------
    image : array or path
        Of shape (height, width) or (height, width, channels), with integers or floats. NaN pixels
        are filled. Alpha is kept: in an array, that is the last of 2 or 4 channels of 8 bits.
    defects : {"pixels", "scratches"}
        "pixels" mends salt and pepper, random values and hot pixels, and keeps text, lines and
        stars. "scratches" also mends thin lines, dust and bad columns, and may take such details.
    mask : array or path, optional
        An image of the same size that is nonzero on further pixels to fill, in holes of any size.
    sensitivity : float
        2 finds defects half as distinct. 0 looks for none, and fills only `mask` and NaN.

    Returns
    -------
    Restoration
        The repaired image, the errors and their mask.

    References
    ----------
    Portilla, Strela, Wainwright and Simoncelli (2003), "Image denoising using scale mixtures of
    Gaussians in the wavelet domain", for the model of a patch.

    Examples
    --------
    >>> clean = unmar.datasets.make_scene(1, 48, 64).frames[0]
    >>> spoilt = clean.copy()
    >>> spoilt[5::9, 3::7] = 0
    >>> result = unmar.restore(spoilt)
    >>> bool(result.mask[5::9, 3::7].all())
    True
    """
    picture = load_picture(image, "The image")
    return restore_picture(picture, defects, mask, sensitivity, lambda progress: None)


def restore_picture(
    picture: Picture,
    defects: str,
    mask: Image | None,
    sensitivity: float,
    tell: Callable[[str], None],
) -> Restoration:
    """`restore`, where `tell` hears of the progress."""
    check_choice("defects", defects, ("pixels", "scratches"))
    check_number("sensitivity", sensitivity, allow_low=True)
    pixels = np.atleast_3d(picture.pixels)
    height, width, channels = pixels.shape
    if min(height, width) < SIDE or channels > max(min(height, width) // 2, 5):
        raise InputError(
            f"An image needs the shape (height, width) or (height, width, channels), with sides of "
            f"at least {SIDE}, not {pixels.shape}: put the channels last. For frames, use "
            "`unmar video` or `separate`."
        )
    repaired = pixels.copy()
    colours = repaired[..., : channels - picture.alphas]
    holes = np.isnan(colours)
    if mask is not None:
        holes |= load_mask(mask, "`mask`", (height, width))[..., None]
    if holes.all(axis=(0, 1)).any():
        raise InputError(
            "Every pixel of the image, or of one channel, is NaN or in `mask`: leave some to fill "
            "the others from."
        )
    levels = _levels(colours, holes)
    with serial_blas() as threads, ThreadPoolExecutor(threads) as pool:
        _mend(colours, holes, levels, sensitivity, pool, tell)
        if defects == "scratches" and sensitivity:
            tell("scratches")
            _mend(colours, find_marks(colours, sensitivity, pool.map), levels, 0, pool, tell)
    changed = (repaired != pixels).any(axis=2)
    errors = np.subtract(
        pixels[changed], repaired[changed], dtype=np.result_type(pixels, np.float32)
    )
    if picture.pixels.ndim == 2:
        return Restoration(repaired[..., 0], changed, errors[:, 0])
    return Restoration(repaired, changed, errors, picture.cmyk)


@dataclass(frozen=True)
class _Levels:
    """Between a picture's own values and levels of 8 bits, in which all constants are given."""

    unit: float
    origin: float
    low: float
    high: float
    dtype: np.dtype
    bilevel: bool

    def of(self, values: np.ndarray) -> np.ndarray:
        levels = np.subtract(values, self.origin, dtype=float) / self.unit
        return np.asarray(levels.clip(-_FARTHEST, _FARTHEST), np.float32)

    def back(self, levels: np.ndarray) -> np.ndarray:
        values = (levels.astype(float) * self.unit + self.origin).clip(self.low, self.high)
        if self.bilevel:
            return np.where(values - self.low > self.high - values, self.high, self.low)
        return np.asarray(values if self.dtype.kind == "f" else np.rint(values))


def _levels(colours: np.ndarray, holes: np.ndarray) -> _Levels:
    known = colours[~holes] if holes.any() else colours
    low, high = float(known.min()), float(known.max())
    bilevel = bool(((known == low) | (known == high)).all())
    if colours.dtype.itemsize == 1:
        return _Levels(
            max(high - low, 1) / 255 if bilevel else 1.0, 0.0, low, high, colours.dtype, bilevel
        )
    step = max(colours.shape[:2]) // 150 + 1
    usual = np.median(known.ravel()[:: known.size // 10_000 + 1])
    some = np.where(holes[::step, ::step], usual, colours[::step, ::step]).astype(float)
    picture = ndimage.median_filter(some, (5, 5, 1))  # without its errors
    unit = float(np.ptp(picture) or high - low or 1) / 255
    unit = max(unit, colours.dtype.kind != "f" and not bilevel)
    return _Levels(unit, float(picture.min()), low, high, colours.dtype, bilevel)


def _mend(
    colours: np.ndarray,
    holes: np.ndarray,
    levels: _Levels,
    sensitivity: float,
    pool: ThreadPoolExecutor,
    tell: Callable[[str], None],
) -> None:
    """Fill the holes of `colours` in place, and the errors that `sensitivity` finds."""
    lost = np.zeros_like(holes)
    for plane, hole, its_lost in zip(
        *(np.moveaxis(x, 2, 0) for x in (colours, holes, lost)), strict=True
    ):
        if hole.any():
            plane[hole] = levels.back(smooth_fill(levels.of(plane), hole)[hole])
            its_lost[:] = narrow(hole, _WIDE)
    given, limits = colours.copy(), levels.of(np.array([levels.low, levels.high])).tolist()

    def mend(place: tuple[tuple[int, int], ...]) -> None:
        inner = slice(*place[0]), slice(*place[1])
        if not sensitivity and not lost[inner].any():
            return
        rows, columns = map(_around, place, given.shape)
        tile, its_lost = (
            np.moveaxis(whole[rows[:, None], columns], 2, 0).copy() for whole in (given, lost)
        )
        target = colours[inner]
        bad, predicted = (
            np.moveaxis(part, 0, 2)[_MARGIN:, _MARGIN:][: target.shape[0], : target.shape[1]]
            for part in repair(levels.of(tile), its_lost, limits, sensitivity)
        )
        target[bad] = levels.back(predicted[bad])

    cuts = (np.linspace(0, size, -(-size // _TILE) + 1, dtype=int) for size in given.shape[:2])
    places = list(product(*map(pairwise, cuts)))
    for done, _ in enumerate(pool.map(mend, places), 1):
        tell(f"tile {done} of {len(places)}")


def _around(ends: tuple[int, int], size: int) -> np.ndarray:
    """A tile's positions with their margins, mirrored at the image's sides."""
    start, stop = ends
    length = stop - start + 2 * _MARGIN
    length += -(length - SIDE) % STRIDE
    return np.pad(np.arange(size), _MARGIN + STRIDE, "reflect")[start + STRIDE :][:length]
