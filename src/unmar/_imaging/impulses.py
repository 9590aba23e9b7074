"""Which pixels of a tile are errors, and what lay beneath them.

A pixel is either Student-t about its prediction from `patches`, or a surprise, whose value the
patches do not tell. Surprises take any value alike, or one of a few inks, such as the black and
white of salt and pepper. Their rates are fitted by EM, so a clean tile needs overwhelming evidence,
and a spoilt one little. `echoes` then tells the errors among them from the picture's own details.
Prediction and judgement take turns, as an error misleads its neighbours until it is found.
"""

import numpy as np
from scipy import special

from unmar._imaging.echoes import REACH, echo_classes, error_shares, tally
from unmar._imaging.patches import covariance_of, predict
from unmar._linalg.jit import kernel

_ROUNDS = 5  # at most; each one frees the rim of a cluster of errors
_SETTLED = 0.02  # of the errors: if fewer verdicts change, another round would change little
_DEGREES = 8  # with heavier tails errors hide in texture, and with lighter ones glints are lost
_LEAST_SPREAD = 2.0  # levels: a flat patch must not make the camera's own noise an error
_SUSPECT = 25  # levels of 255 from the local median: where the search starts, not where it ends
_INK = 8  # times as common among the suspects as the values around it
_MOST_INKS = 3  # salt, pepper and a sensor's stuck value
_FIRST_RATE = 0.1  # EM falls quickly from too high a rate, but rises slowly from too low a one
_EM_STEPS = 6
_CLEAN = 1000  # imagined clean pixels in each rate, so that one glint cannot set its own
_DECOY_ROWS = 7  # every seventh row gets decoys: thousands, and out of step with most patterns


def repair(
    tile: np.ndarray, lost: np.ndarray, limits: tuple[float, float], sensitivity: float
) -> tuple[np.ndarray, np.ndarray]:
    """The errors and the predictions of a float32 tile of shape (channels, height, width).

    Its unit is a level of 8 bits, and errors lie within `limits`. The `lost` pixels are known to
    be errors, and hold a first guess. With no `sensitivity`, no others are sought.
    """
    centres = np.median(tile[:, ::5, ::5], axis=(1, 2), keepdims=True)
    values, medians = tile - centres, _median(tile)
    search = _Search(tile, medians, lost, limits, sensitivity) if sensitivity else None
    bad = search.first if search else lost
    covariances = list(map(covariance_of, np.where(bad, medians - centres, values)))
    for _ in range(_ROUNDS):
        found = list(map(predict, values, ~bad, covariances))
        covariances = [plane.covariance for plane in found]
        means, before = np.array([plane.mean for plane in found]) + centres, bad
        if search:
            bad = search.errors(means, np.array([plane.spread for plane in found]), bad)
        if not bad.any() or np.count_nonzero(bad != before) <= _SETTLED * np.count_nonzero(bad):
            break
    return bad, means


class _Search:
    """The inks, echoes and decoys of a tile, which no round changes."""

    def __init__(
        self,
        tile: np.ndarray,
        medians: np.ndarray,
        lost: np.ndarray,
        limits: tuple[float, float],
        sensitivity: float,
    ) -> None:
        self._tile, self._lost, self._sensitivity = tile, lost, sensitivity
        self._span = max(limits[1] - limits[0], 1)
        offsets = np.abs(tile - medians)
        bar = max(_SUSPECT, 4 * float(np.median(offsets[:, ::5, ::5])))
        inks = _inks(tile[offsets > _SUSPECT])
        self._inks = np.zeros(tile.shape, np.uint8)
        for number, ink in enumerate(inks, 1):
            self._inks += (tile == ink) * np.uint8(number)
        padded = np.pad(tile, ((0, 0), (REACH, REACH), (REACH, REACH)), "reflect")
        ground = _ground(tile)
        self._classes = echo_classes(padded, ground, tile)
        shape = tile[:, ::_DECOY_ROWS].shape
        self._decoys = [np.random.default_rng(0).uniform(*limits, shape).astype("f4"), *inks]
        self._decoy_classes = [
            echo_classes(padded, ground, decoy, _DECOY_ROWS) for decoy in self._decoys
        ]
        far = np.abs(self._decoys[0] - medians[:, ::_DECOY_ROWS]) > bar
        self.first = self._without_details(
            ground, (offsets > bar) | (self._inks > 0), [far, *[np.ones(shape)] * len(inks)]
        )

    def errors(self, means: np.ndarray, spreads: np.ndarray, bad: np.ndarray) -> np.ndarray:
        """The pixels that are more likely errors than not, given the last round's `bad`."""
        spreads = np.sqrt(np.square(spreads) + _LEAST_SPREAD**2) / np.float32(self._sensitivity)
        # Faults often strike all channels at once, so there is a set of rates where another is bad.
        joint = (bad.sum(axis=0, dtype=np.uint8) > bad).view(np.uint8)
        kinds = 2 * self._inks + joint
        chances = np.array([joint.size - np.count_nonzero(joint), np.count_nonzero(joint)]) + _CLEAN
        usual = _density(self._tile - means, spreads)
        usual[self._lost] = np.inf
        odd = _surprise_densities(usual.ravel(), kinds.ravel(), chances, self._span)
        rows = np.s_[:, ::_DECOY_ROWS]
        decoys = [
            _posterior(odd[2 * number + joint[rows]], _density(decoy - means[rows], spreads[rows]))
            for number, decoy in enumerate(self._decoys)
        ]
        return self._without_details(means, _posterior(odd.take(kinds), usual), decoys)

    def _without_details(
        self, means: np.ndarray, surprises: np.ndarray, decoy_surprises: list[np.ndarray]
    ) -> np.ndarray:
        """Where the chance of a surprise, times that of an error among its like, is over a half."""
        places = np.flatnonzero(surprises > 0.5)
        inks, classes, chances = (
            part.take(places) for part in (self._inks, self._classes, surprises)
        )
        gross = np.abs(self._tile.take(places) - means.take(places)) > _SUSPECT
        seen = [tally(classes, gross, chances * (inks == ink)) for ink in range(len(self._decoys))]
        planted = [
            tally(
                its_classes, np.abs(decoy - means[:, ::_DECOY_ROWS]) > _SUSPECT, odd * (odd > 0.5)
            )
            for decoy, its_classes, odd in zip(
                self._decoys, self._decoy_classes, decoy_surprises, strict=True
            )
        ]
        shares = error_shares(np.array(seen), np.array(planted) * _DECOY_ROWS, means.size)
        errors = self._lost.copy()
        errors.put(places[chances * shares[inks, gross.view(np.uint8), classes] > 0.5], True)
        return errors


def _median(tile: np.ndarray) -> np.ndarray:
    """The median across of the medians down: nearly that of 3 x 3, at a tenth of the cost."""
    padded = np.pad(tile, ((0, 0), (1, 1), (1, 1)), "reflect")
    down = _middle([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]])
    return _middle([down[..., :-2], down[..., 1:-1], down[..., 2:]])


def _ground(tile: np.ndarray) -> np.ndarray:
    """The same for 5 x 5 without the pixel itself, so that it is the same for a decoy."""
    height, width = tile.shape[1:]
    padded = np.pad(tile, ((0, 0), (2, 2), (2, 2)), "reflect")
    rows = [padded[:, i : i + height] for i in range(5)]
    down, own = _middle(rows), _middle([rows[0], rows[1], rows[3]])[..., 2:-2]
    return _middle([own, *(down[..., j : j + width] for j in (0, 1, 3, 4))])


def _middle(planes: list[np.ndarray]) -> np.ndarray:
    """The median of three or five."""
    a, b, c = planes[:3]
    if len(planes) == 5:  # the least and the greatest of four cannot be it
        d, e = planes[3:]
        a, b = (
            np.maximum(np.minimum(a, b), np.minimum(d, e)),
            np.minimum(np.maximum(a, b), np.maximum(d, e)),
        )
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


def _inks(suspects: np.ndarray) -> np.ndarray:
    """The values that are far more common than those within four levels of them."""
    values, counts = np.unique(suspects, return_counts=True)
    totals = np.r_[0, np.cumsum(counts)]
    around = (
        totals[np.searchsorted(values, values + 4.5)]
        - totals[np.searchsorted(values, values - 4.5)]
    )
    common = counts > _INK * (1 + (around - counts) / 4)
    return values[common][np.argsort(-counts[common])[:_MOST_INKS]]


def _density(errors: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Student's t, in float32."""
    peak = float(1 / (np.sqrt(_DEGREES) * special.beta(0.5, _DEGREES / 2)))
    logs = np.log(1 + np.square(errors / spreads) / _DEGREES) * (-(_DEGREES + 1) / 2)
    return np.asarray(peak * np.exp(logs.clip(-50)) / spreads)


def _posterior(odd: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return np.asarray(odd / (odd + usual))


@kernel
def _surprise_densities(
    usual: np.ndarray, kinds: np.ndarray, chances: np.ndarray, span: float
) -> np.ndarray:
    """The density of a surprise of each kind, 2 x ink + joint, with the rates fitted by EM.

    Kinds 0 and 1 have no ink, and spread over `span`. An ink has one value.
    """
    count = 2 * (_MOST_INKS + 1)
    odd = np.full(count, _FIRST_RATE, np.float32)
    odd[:2] /= span
    for _ in range(_EM_STEPS):
        for kind in range(count):
            density, expected = odd[kind], np.float32(0.1)
            for p in range(len(usual)):
                expected += (kinds[p] == kind) * (density / (density + usual[p]))
            rate = expected / chances[kind % 2]
            odd[kind] = rate / span if kind < 2 else max(rate, odd[kind % 2])
    return odd
