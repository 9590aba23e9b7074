"""The colours of a background that moves.

Water and leaves bring to a pixel what it has never shown, but seldom a colour that is rare
elsewhere among them. So where the background is restless, the evidence for an object is multiplied
by (p0 / p)^g, within bounds, where p is the share of the background that has the pixel's colour.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from unmar._imaging.evidence import Residual
from unmar._imaging.planes import enlarge, shrink, smooth

_BINS = (64, 7, 7)  # of brightness, and of two hues at half that resolution
_BIN = 1 / 32  # of the scene's contrast
_CELLS = 4  # each way
_SPREAD = 3  # cells that must all show a colour, so that a float which bobs in place is foreign
_SWELL = 0.006  # of the contrast. A still scene's pooled noise is less, and water's twice as much
_LEAST_RESTLESS = 0.15  # of the picture; less holds no fair sample of colours
_ORDINARY = 0.6  # of a significant change: what noise seldom passes
_BLUR = 1.7, 0.4, 0.4  # bins: the next wave may be a little brighter than any so far
_NEUTRAL = 0.004  # p0: about a tenth of the share of one of the ground's usual colours
_POWER = 0.35  # g: evidence grows with the root of a log likelihood, far slower than with odds
_FACTORS = 0.65, 2  # so that a strong change counts in any colour, and a faint one in none
_FOREIGN = 1.9  # a factor that only colours reach which the background all but lacks


@dataclass(frozen=True)
class Palette:
    restless: np.ndarray
    """For each reduced pixel, from 0 on still ground to 1."""
    origin: float
    """The brightness at which the bins begin, in contrasts."""
    log_factors: np.ndarray

    def factors(self, residual: Residual) -> np.ndarray:
        return np.asarray(np.exp(self.restless * self.log_factors[_bins(residual, self.origin)]))

    def foreign(self, residual: Residual) -> np.ndarray:
        return smooth(self.factors(residual)) > _FOREIGN


def palette_of(
    residuals: Sequence[Residual], weights: np.ndarray, noise: np.ndarray, swell: np.ndarray
) -> Palette | None:
    """From frames and the `weights` of their background, or None for a still scene.

    `swell` is each pixel's usual pooled change beyond white noise, over the scene's contrast.
    """
    around = ndimage.median_filter(shrink(swell, 8), 9)
    restless = enlarge((around / _SWELL - 1).clip(0, 1), 8, swell.shape)
    if restless.mean() < _LEAST_RESTLESS:
        return None
    # The bins reach a whole contrast to either side of the background's usual brightness.
    origin = float(np.median(residuals[0].background)) / residuals[0].contrast - 1
    rows, columns = (np.arange(side) * _CELLS // side for side in swell.shape)
    size = int(np.prod(_BINS))
    starts = np.add.outer(rows * _CELLS, columns) * size
    counts = np.zeros((_CELLS**2, size))
    for one, weight in zip(residuals, weights, strict=True):
        places = (starts + _bins(one, origin)).ravel()
        # An object that one round missed must not hide in the next behind its own colour.
        counted = weight * restless * (one.significance(noise) < _ORDINARY)
        counts += np.bincount(places, counted.ravel(), counts.size).reshape(-1, size)
    shares = np.sort(counts, axis=0)[-_SPREAD] / counts.sum(axis=1).max()
    shares = ndimage.gaussian_filter(shares.reshape(_BINS), _BLUR).ravel()
    factors = ((_NEUTRAL / (shares + 1e-9)) ** _POWER).clip(*_FACTORS)
    return Palette(restless, origin, np.log(factors, dtype=np.float32))


def _bins(residual: Residual, origin: float) -> np.ndarray:
    levels = (residual.frame * np.float32(1 / (_BIN * residual.contrast))).clip(-1e6, 1e6)
    grey = levels.mean(axis=0)
    hues = ((levels[channel] - grey + _BINS[1]) / 2 for channel in (0, -1))
    parts = grey - np.float32(origin / _BIN), *hues
    return np.asarray(np.ravel_multi_index([x.astype(np.int32) for x in parts], _BINS, mode="clip"))
