"""Whether a proposed stretch is a fault.

Real series jump and wander more than a Gaussian autoregression admits, so the scan only proposes.
A stretch is a fault if removing it raises the likelihood enough, with the autoregression fitted
afresh and Student's t for its innovations, and if it is large beside the series *outside* it. So
a long fault cannot hide by inflating its own noise, and smooth weather gains nothing from a cut
with sharp edges.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from unmar._events.faults import shape_of
from unmar._events.scan import ORDER, whitener
from unmar._linalg.arrays import Array, running_sums
from unmar._linalg.robust import order_statistic, tail_lengths, winsorized_std

_NU = 5.0
"""With these tails one jump, however large, adds only some 20 to 40 to the gain."""
_AROUND, _MOST_POINTS = 500, 4000
"""A stretch is judged among at least so many rows on each side, averaged to so many points."""
_LEAST_GAIN = 45.0
"""Twice the log likelihood ratio. On real records, stretches below it are mostly weather."""
_FEWER = 0.75
"""Less is asked of long stretches and of those that are still going on, as there are fewer."""
_ABRUPT = 0.4
"""The least share of its size that a fault gains and loses at its edges. Weather takes its time."""
_ENOUGH = 200
"""So many new rows of a column that wanders get their own filter: by the old, any trend gains."""
_STEADY = 100
"""A column that has shown so many independent values has a level to keep."""
_LASTING = 60
_MISFIT = 1.5
"""Times the spread outside: how far a stretch may stray from the shape that it is said to have."""
CLEAR, _FAINT = 4.0, 2.0
"""In standard deviations of the residuals outside it. A fainter fault must be material."""
MATERIAL = {"shift": 1.4, "drift": 2.2}
"""In standard deviations of the column. Sensors are set right, and wander, by less."""


@dataclass(frozen=True)
class Usual:
    """A column's residuals while it had no fault, to judge later rows by."""

    spread: float
    """Widened where the record was too short to show how far the column wanders."""
    filter: np.ndarray
    noise: float
    """The standard deviation of the innovations."""
    tail_weights: np.ndarray
    """Of the column's lower and upper tail."""
    steady: bool

    @classmethod
    def of(cls, e: np.ndarray, y: np.ndarray) -> "Usual":
        if len(e) < 2 * ORDER or not np.ptp(e[ORDER:]):
            return cls(np.inf, np.ones(1), 1.0, np.ones(2), False)
        a = whitener(e)
        innovations = np.convolve(e - e.mean(), a, "valid")
        # The variance of a long mean is that of the innovations over (sum a)^2, per row.
        independent = len(e) * e.var() * a.sum() ** 2 / innovations.var()
        widening = -stdtrit(np.clip(independent - 1, 1.5, 1e4), ndtr(-4)) / 4
        return cls(
            float(winsorized_std(e) * widening),
            a,
            float(innovations.std()),
            tail_weights(y),
            bool(independent >= _STEADY),
        )


def tail_weights(y: np.ndarray) -> np.ndarray:
    """The `tail_lengths` of one series. Storms make one long."""
    return tail_lengths(np.sort(y[:: len(y) // _MOST_POINTS + 1])[None])[:, 0]


class Series(NamedTuple):
    """The readings of one column, with its gaps closed up."""

    e: np.ndarray
    """Its residuals."""
    y: np.ndarray
    """Its standardised values."""
    alone: np.ndarray
    """The same without their cycle."""
    paused: np.ndarray
    """Marks the readings that follow a long gap, where a jump is no surprise."""


class Departure(NamedTuple):
    start: int
    stop: int
    kind: str
    size: float
    gain: float = 0.0
    """Twice the log likelihood ratio."""


def assess(
    series: Series, start: int, stop: int, kind: str, usual: Usual | None
) -> Departure | None:
    """The stretch as a fault, by the readings around it or, in new rows, by what is `usual`.

    The tests come in the order of their cost, as most stretches are weather and fail the first.
    """
    e, length = series.e, stop - start
    near, own, shape = _surroundings(len(e), start, stop, kind)
    level, spread = (0.0, usual.spread) if usual else _level_outside(e[near], own)
    fit = _Fit(e[near] - level, shape, series.paused[near], own.start, usual)
    size, sign = abs(fit.size), np.sign(fit.size)
    # The first third of a drift is hardly away yet.
    height = sign * (e[start + (length // 3 if kind == "drift" else 0) : stop].mean() - level)
    edges = _edges(series, start, stop, kind, fit)
    least = _LEAST_GAIN * (_FEWER if is_long(length, len(e)) else 1)
    least *= 1 if edges.all_seen else _FEWER

    if (
        edges.step < _ABRUPT * size
        or not edges.in_column
        or winsorized_std(e[start:stop] - fit.size * shape[own]) > _MISFIT * max(spread, size / 4)
    ):
        # It is no fault of this shape. New rows have still left the level that they were to keep.
        moved = min(height, sign * series.alone[start:stop].mean())
        has_left = usual and height >= _FAINT * spread and moved >= MATERIAL["shift"]
        if not has_left or (gain := fit.gain()) < least:
            return None
        first, last = _densest(sign * e[start:stop] - height / 2)
        return Departure(start + first, start + last, "unusual", sign * height, 0.9 * gain)

    clear = min(height, edges.step / _ABRUPT) >= CLEAR * spread
    material = edges.all_seen and edges.own_steps.min() >= _ABRUPT * size
    if material:
        bar = MATERIAL[kind] * _std_outside(series.y, start, stop)
        material = min(size, 1.2 * edges.own_steps.mean()) >= bar
    if not (clear or material):
        return None
    gain = fit.gain()
    if material and gain < least and usual is None:  # the others may only add noise
        gain = gain_in(series.alone, series.paused, start, stop, kind)
    return Departure(start, stop, kind, fit.size, gain) if gain >= least else None


def gain_in(x: np.ndarray, paused: np.ndarray, start: int, stop: int, kind: str) -> float:
    """Twice the log likelihood ratio of a fault in these rows of any series."""
    near, own, shape = _surroundings(len(x), start, stop, kind)
    return _Fit(
        x[near] - _level_outside(x[near], own)[0], shape, paused[near], own.start, None
    ).gain()


def _surroundings(height: int, start: int, stop: int, kind: str) -> tuple[slice, slice, np.ndarray]:
    """The rows that a stretch is judged among, its own among those, and its shape there."""
    margin = max(2 * (stop - start), _AROUND)
    near = slice(max(start - margin, 0), min(stop + margin, height))
    own = slice(start - near.start, stop - near.start)
    shape = np.zeros(near.stop - near.start)
    shape[own] = shape_of(kind, stop - start)
    return near, own, shape


class _Edges(NamedTuple):
    """The steps with which a stretch begins and ends, in the direction of its size."""

    step: float
    """The least in the residuals, or 0 if no edge can be seen."""
    own_steps: np.ndarray
    """All those in the column itself."""
    in_column: bool
    """False where the column plainly has no such steps, and the residuals show another's."""
    all_seen: bool


def _edges(series: Series, start: int, stop: int, kind: str, fit: "_Fit") -> _Edges:
    """A step is taken between as few readings as the noise allows, and must last for many more."""
    edges = [(stop, -np.sign(fit.size)), (start, np.sign(fit.size))][: 2 if kind == "shift" else 1]
    seen = [
        (row, sign) for row, sign in edges if 0 < row < len(series.e) and not series.paused[row]
    ]
    if not seen:
        return _Edges(0.0, np.zeros(1), False, False)
    many = int(np.clip((stop - start) // 4, 3, _LASTING))
    few = int(np.clip((6 * fit.noise / (abs(fit.size) + 1e-12)) ** 2, 1, many))

    def steps_in(x: np.ndarray) -> np.ndarray:
        return np.array([[sign * _step(x, row, n) for row, sign in seen] for n in (few, many)])

    step = float(steps_in(series.e).min())
    if step < _ABRUPT * abs(fit.size):
        return _Edges(step, np.zeros(1), False, len(seen) == len(edges))
    own = steps_in(series.alone)
    around = series.alone[max(start - _LASTING, 0) : stop + _LASTING]
    noise = order_statistic(np.abs(np.diff(around, 2)), 0.8) / np.sqrt(few)
    in_column = own[0].min() >= _ABRUPT * abs(fit.size) - noise
    return _Edges(step, own, bool(in_column), len(seen) == len(edges))


def is_long(length: Array, height: int) -> Array:
    """Whether a fault is long enough to bend what is fitted to its column."""
    return length > height / 50


def _densest(x: np.ndarray) -> tuple[int, int]:
    """The start and the stop of the stretch with the largest sum."""
    sums = running_sums(x)
    stop = max(int((sums - np.minimum.accumulate(sums)).argmax()), 1)
    return int(sums[:stop].argmin()), stop


def _level_outside(near: np.ndarray, own: slice) -> tuple[float, float]:
    outside = np.concatenate([near[: own.start], near[own.stop :]])
    outside = outside[:: len(outside) // _MOST_POINTS + 1]
    return order_statistic(outside, 0.5), winsorized_std(outside)


def _step(x: np.ndarray, row: int, count: int) -> float:
    return _middle(x[row : row + count]) - _middle(x[max(row - count, 0) : row])


def _middle(x: np.ndarray) -> float:
    """The mean of the middle half. A median would stick to a coarse sensor's levels."""
    quarter = (len(x) + 1) // 4
    return float(np.sort(x)[quarter : len(x) - quarter].sum() / (len(x) - 2 * quarter))


def _std_outside(y: np.ndarray, start: int, stop: int) -> float:
    step = len(y) // _MOST_POINTS + 1
    outside = np.concatenate([y[:start:step], y[stop::step]])
    return float(outside.clip(-30, 30).std()) + 1e-12


class _Fit:
    """A shape's size in a series, and how much its removal raises the likelihood."""

    def __init__(
        self,
        near: np.ndarray,
        shape: np.ndarray,
        paused: np.ndarray,
        start: int,
        usual: Usual | None,
    ) -> None:
        usual = usual if usual and (usual.steady or len(near) < _ENOUGH) else None
        block = 1 if usual else -(-len(near) // _MOST_POINTS)
        if block > 1:
            rows = slice(start % block, len(near) - (len(near) - start) % block)
            near, shape, paused = (
                x[rows].reshape(-1, block) @ np.full(block, 1 / block)
                for x in (near, shape, paused)
            )
        # Whitening needs the fault out of the way, and then weighs its edges as well.
        a = usual.filter if usual else whitener(near - near @ shape / (shape @ shape) * shape)
        self._near, self._given_filter = near, usual is not None
        pauses = running_sums(paused)
        self._counted = pauses[len(a) :] == pauses[: -len(a)]
        self._white, edges = (self._filtered(x, a) for x in (near, shape))
        self.size = float(self._white @ edges / (edges @ edges + 1e-12))
        self._rest = self._white - self.size * edges
        self.noise = float(np.abs(self._rest).sum() / max(len(edges), 1))
        """The mean size of the innovations."""

    def _filtered(self, x: np.ndarray, a: np.ndarray) -> np.ndarray:
        """Without the innovations that reach across a pause, or beyond the start."""
        return np.convolve(x, a, "valid")[: len(self._counted)][self._counted]

    def gain(self) -> float:
        if len(self._rest) == 0:
            return 0.0
        as_it_is, near = self._white, self._near
        if not self._given_filter:
            as_it_is = self._filtered(near - near.mean(), whitener(near))
        return _deviance(as_it_is) - _deviance(self._rest)


def _deviance(innovations: np.ndarray) -> float:
    """Minus twice the log likelihood under Student's t, at its best scale."""
    squares = innovations**2 + 1e-24
    variance = squares.mean()
    for _ in range(4):
        variance = (_NU + 1) * np.mean(squares / (_NU + squares / variance))
    return float(len(squares) * np.log(variance) + tail_deviance(innovations / np.sqrt(variance)))


def tail_deviance(innovations: np.ndarray) -> float:
    """The same at unit scale, less a constant."""
    return float((_NU + 1) * np.log1p(innovations**2 / _NU).sum())
