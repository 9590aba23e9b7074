"""The motion of a camera that shakes, is bumped, or slowly turns.

A motion is a pair of complex numbers (a, b): what the usual view has at z, counted from its centre,
the frame has at (1 + a) z + b. Phase correlation finds b roughly, and robust Gauss-Newton steps
refine both, as in the method of Lucas and Kanade.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft, ndimage

from unmar._imaging.planes import moved, shrink, smooth

_REACH = 0.1  # of the frame's side; a camera that moves further is not fixed
_GAIN = 0.9  # a motion must lower the misfit to this share; chance does not, over a whole frame
# The share of their misfit that the frames which moved may keep. With more, the shake is mostly
# blur and tilt, which the noise allows for only while it is measured on the frames as they are.
_CURED = 0.7
_MOVING = 0.35  # of the picture must gain; the rest may be sky, or covered
_PROBES = 12  # frames that tell whether the camera moves at all
_POINTS = 1500  # on the steepest slopes, which say the most about a motion
_STEPS = 12  # at most
_SLIGHT = 0.15  # pixels: less is not worth the blur of interpolation


def motions_of(
    grey: Callable[[int], np.ndarray], count: int, parallel: Callable[..., Any]
) -> np.ndarray:
    """The motion of each frame, where `grey(t)` is frame t."""
    still = np.zeros((count, 2), complex)
    probes = [_levelled(grey(t)) for t in np.linspace(0, count - 1, min(count, _PROBES), dtype=int)]
    if min(probes[0].shape) < 1 / _REACH:
        return still
    median = np.median(probes, axis=0)  # blurred by any shake, so its nearest frame stands in
    reference = _Reference(min(probes, key=lambda probe: float(np.abs(probe - median).mean())))
    found, left = map(np.array, zip(*parallel(reference.match, probes), strict=True))
    if not found.any() or np.median(left[left < 1]) > _CURED:
        return still
    reference = _Reference(np.median(list(map(moved, probes, found)), axis=0))
    return np.array(list(parallel(lambda t: reference.match(_levelled(grey(t)))[0], range(count))))


def _levelled(image: np.ndarray) -> np.ndarray:
    """Without its brightness and contrast, which light changes, or its finest noise."""
    return smooth((image - image.mean()) / (image.std() + np.float32(1e-30)))


def _texture(image: np.ndarray) -> np.ndarray:
    return np.asarray(image - smooth(smooth(smooth(image))))


class _Reference:
    """The usual view, and what every comparison with it needs."""

    def __init__(self, image: np.ndarray) -> None:
        height, width = image.shape
        self._image, self._centre = image, complex(width - 1, height - 1) / 2
        self._taper = np.outer(np.hanning(height), np.hanning(width)).astype(np.float32) ** 0.5
        self._spectrum = fft.rfft2(image * self._taper).conj()
        down, across = np.gradient(image)
        slopes = (across + 1j * down).ravel()
        # The steepest of each run of pixels, so that no one object supplies them all.
        run = slopes.size // _POINTS + 1
        runs = np.abs(slopes[: slopes.size // run * run]).reshape(-1, run)
        places = runs.argmax(axis=1) + run * np.arange(len(runs))
        self._points = places % width + 1j * (places // width) - self._centre
        self._values, slopes = image.ravel()[places], slopes[places]
        turns = slopes * self._points.conj()
        # The last two columns take up what light adds and multiplies.
        self._jacobian = np.column_stack(
            [turns.real, turns.imag, slopes.real, slopes.imag, self._values, np.ones(len(places))]
        )

    def match(self, image: np.ndarray) -> tuple[np.ndarray, float]:
        """The image's motion, and the share of its misfit that is left once that is undone."""
        motion = self._refined(image, self._shift(image))
        if abs(motion[0] * self._centre) < _SLIGHT:
            motion[0] = 0
            if abs(motion[1] - motion[1].round()) < _SLIGHT:
                motion[1] = motion[1].round()
        if motion.any() and np.abs(motion / [1, 2 * abs(self._centre)]).max() < _REACH:
            after, before = self._misfits(moved(image, motion)), self._misfits(image)
            # One object on bare ground can move as a camera would, but only in a few places.
            left = max(after.mean() / before.mean(), np.quantile(after / before, _MOVING)) ** 2
            if left < _GAIN:
                return motion, left
        return np.zeros(2, complex), 1.0

    def _shift(self, image: np.ndarray) -> complex:
        cross = fft.rfft2(image * self._taper) * self._spectrum
        # Half the whitening of plain phase correlation, as the finest detail is mostly noise.
        scores = fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-30), image.shape)
        rows, columns = (np.arange(-int(_REACH * n), int(_REACH * n) + 1) for n in image.shape)
        near = scores[np.ix_(rows, columns)]
        row, column = np.unravel_index(near.argmax(), near.shape)
        return complex(columns[column], rows[row])

    def _refined(self, image: np.ndarray, shift: complex) -> np.ndarray:
        """With Cauchy's weights, so that objects have little say."""
        motion, light = np.array([0, shift]), np.zeros(2)
        for _ in range(_STEPS):
            places = self._centre + (1 + motion[0]) * self._points + motion[1]
            seen = ndimage.map_coordinates(
                image, [places.imag, places.real], order=1, mode="nearest"
            )
            errors = self._values - seen - self._jacobian[:, 4:] @ light
            weights = 1 / (1 + np.square(errors / (3 * np.median(np.abs(errors)) + 1e-9)))
            weighted = self._jacobian.T * weights
            step = np.linalg.lstsq(weighted @ self._jacobian, weighted @ errors)[0]
            turn, slide = step[:4].view(complex)
            motion += turn, slide
            light += step[4:]
            if abs(turn * self._centre) + abs(slide) < _SLIGHT / 5:
                break
        return motion

    def _misfits(self, image: np.ndarray) -> np.ndarray:
        """In about 16 squares, the mean root of the difference in texture: objects weigh little."""
        roots = np.sqrt(np.abs(_texture(image - self._image)) + 1e-4)
        return shrink(roots, round(np.sqrt(image.size / 16)))
