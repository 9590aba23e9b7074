"""The fitted model of one window of frames: a low-rank background, and what stands out from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unmar._imaging.evidence import Residual
from unmar._imaging.kernels import edges
from unmar._imaging.palette import Palette
from unmar._imaging.planes import blurred, enlarge, filled, moved, pool, shrink, smooth

_MASK_PIXELS = 105_000  # 352 x 288; larger frames are reduced for their masks, to bound the work
_GRAIN = 0.01  # of the scene's brightness: noise below this hides nothing that the eye would see
_CLEAR = 42  # times the noise: the strongest changes, if the fainter ones are to be significant
_MOST_BLUR = 4.0  # pixels; more would lose the outlines
_GAUSSIAN = 1.35  # times the evidence: blurred noise lacks the long tails that the bars allow for
_SHARP = 0.1  # of the pixels
_PAIRS = 6  # of frames, to measure noise and changes on


@dataclass(frozen=True)
class View:
    """How the frames of a window are brought to the size, position and unit of its model."""

    shape: tuple[int, ...]
    """Height, width and channels."""
    unit: float
    """One grey level, so that no constant depends on the type or the scale of the input."""
    motions: np.ndarray
    """For each frame, the camera's, in reduced pixels: see `motion`."""
    grain: float = 0.0
    """The deviation of the white noise in reduced frames, before any blur."""
    blur: float = 0.0
    """The deviation of the Gaussian that pools the reduced pixels of noisy frames."""

    @property
    def step(self) -> int:
        return int(np.ceil(np.sqrt(self.shape[0] * self.shape[1] / _MASK_PIXELS)))

    def aligned(self, pixels: np.ndarray, place: int) -> np.ndarray:
        """A frame with its channels first."""
        return moved(np.moveaxis(pixels, 2, 0), self.motions[place] * [1, self.step])

    def reduced(self, pixels: np.ndarray, place: int) -> np.ndarray:
        """A frame as masks are found on it. NaN marks what is missing or out of view."""
        small = shrink(np.moveaxis(pixels, 2, 0), self.step) * np.float32(1 / self.unit)
        if self.blur:
            small = blurred(small, self.blur)
        return moved(small, self.motions[place], blank=True)

    def restored(self, small: np.ndarray, place: int) -> np.ndarray:
        """A reduced mask or evidence at the size and position of its frame."""
        placed = moved(small, self.motions[place], back=True)
        if small.dtype != bool:
            return enlarge(placed, self.step, self.shape)
        large = enlarge(placed > 0.5, self.step, self.shape)
        return smooth(large) > 0.5 if self.step > 2 else large  # round off the squares' corners


def view_of(frames: Sequence[np.ndarray]) -> View:
    """The unit is the step between the values that occur, or finer if only a few do."""
    some = np.array(
        [frame.ravel()[:: frame.size // 4000 + 1] for frame in frames[:: len(frames) // 8 + 1]]
    )
    levels = np.unique(some[np.isfinite(some)]).astype(float)
    largest = float(np.abs(levels).max(initial=0)) or 1.0
    gap = np.diff(levels).min(initial=largest / 128)
    return View(frames[0].shape, max(gap, 1e-6 * largest), np.zeros((len(frames), 2), complex))


def denoised(view: View, frames: Sequence[np.ndarray]) -> View:
    """Blur just enough that the changes in the frames stand clear of their white noise."""
    places = np.linspace(0, len(frames) - 2, _PAIRS, dtype=int)
    now, then = (
        np.array([filled(view.reduced(frames[t], t)).mean(axis=0) for t in some])
        for some in (places, places + 1)
    )
    # A mean of roots, as a median fails on a few photons: for white noise it is 0.54 sigma.
    # The calmer squares speak for all, as objects fill the others.
    roots = shrink(np.array([np.sqrt(np.abs(step - smooth(step))) for step in now - then]), 16)
    noise = float(np.quantile(roots, 0.25)) ** 2 / 0.54 / np.sqrt(2)
    pooled = np.array([pool(frame) for frame in now])[:, ::2, ::2]
    changes = float(np.quantile(np.abs(pooled - np.median(pooled, axis=0)), 0.999))
    brightness = float(contrasts_of(np.ones((1, 1)), pooled[:1])[0])
    excess = noise / max(changes / _CLEAR, _GRAIN * brightness)
    if excess < 2.5:  # the pooled size and the smooth outlines gain that much by themselves
        return replace(view, grain=noise)
    # A Gaussian of deviation s divides white noise by 2 sqrt(pi) s, and makes the levels as fine.
    blur = min(excess / (2 * np.sqrt(np.pi)), _MOST_BLUR)
    finer = float(np.clip(4 * excess / noise, 1, excess))
    return replace(view, grain=noise * finer, blur=blur, unit=view.unit / finer)


def contrasts_of(curves: np.ndarray, images: np.ndarray) -> np.ndarray:
    """A flat scene has little range, and the eye goes by its brightness, up to a limit."""
    coarse = images.reshape(len(images), -1)[:, :: images[0].size // 1500 + 1]
    low, high = np.quantile(curves @ coarse, [0.02, 0.98], axis=1)
    return np.asarray(np.clip(high, high - low, 6 * (high - low)).clip(1))


@dataclass(frozen=True)
class Model:
    """The background of the frame at `place` is curves[place] @ images."""

    view: View
    curves: np.ndarray
    images: np.ndarray
    """(rank, height, width, channels), in the input's units."""
    small_images: np.ndarray
    """(rank, channels, height, width), as `View.reduced` gives frames."""
    contrasts: np.ndarray
    """For each frame, the range of its background's brightness."""
    noise: np.ndarray
    """The usual value of each of `Residual.sizes`."""
    floors: np.ndarray
    """For each frame, the least change that is visible."""
    wobble: np.ndarray
    """For each pixel, what a movement too small to count would change, which adds to the floor."""
    shadowed: np.ndarray
    """The depths of dimming that are shadow."""
    palette: Palette | None = None

    @cached_property
    def sharp(self) -> np.ndarray:
        """The reduced pixels on the background's steepest slopes."""
        usual = np.tensordot(self.curves.mean(axis=0), self.small_images, 1).mean(axis=0)
        steep = edges(smooth(usual))
        return np.asarray(steep > np.quantile(steep, 1 - _SHARP))

    def background(self, place: int, share: float = 1.0) -> np.ndarray:
        weights, flat = share * self.curves[place], self.images.reshape(len(self.images), -1)
        # BLAS is slow on a product with one row.
        picture = weights[0] * flat[0] if len(flat) == 1 else weights @ flat
        motion = self.view.motions[place] * [1, self.view.step]
        planes = np.moveaxis(picture.reshape(self.view.shape), 2, 0)
        return np.moveaxis(moved(planes, motion, back=True), 0, 2)

    def residual(self, small: np.ndarray, place: int) -> Residual:
        """A missing pixel is taken to show the background."""
        background = np.einsum("k,kcij->cij", self.curves[place], self.small_images)
        if (lost := np.isnan(small)).any():
            small = np.where(lost, background, small)
        return Residual(small, background, float(self.contrasts[place]))

    def evidence(self, residual: Residual, place: int) -> np.ndarray:
        evidence = residual.evidence(self.noise, self.floor(place), self.shadowed)
        evidence *= _GAUSSIAN ** min(self.view.blur / 1.5, 1)
        if self.palette:
            evidence *= self.palette.factors(residual)
        return evidence

    def floor(self, place: int) -> np.ndarray:
        return np.asarray(
            np.maximum(self.wobble * self.contrasts[place], self.floors[place]), np.float32
        )
