"""The stretches in which one series departs from its level.

A *shift* begins and ends with a step, and a *drift* ends with one. A stretch that lies far out
but comes or goes smoothly may as well be weather, and is only *unusual*.
"""

from collections.abc import Iterator

import numpy as np

from unmar._events import accept
from unmar._events.accept import Departure, Series, Usual, assess, is_long, tail_weights
from unmar._events.faults import shape_of
from unmar._events.runs import Runs
from unmar._events.scan import ORDER, SHORTEST, Scan, whitener
from unmar._linalg.arrays import running_sums
from unmar._linalg.robust import order_statistic, winsorized_std

_FAR = 5.0
"""In standard deviations. So far out, a stretch needs no test of its shape to be an event.

New rows must be twice as far, as a column may wander further than its record has shown.
"""
_BRIEF, _SLOWER = 50, 1 / 3
"""Beyond so many rows, that bar rises by this power of the length: slow weather goes further."""
_STORMY = 2.0
"""A tail so many times a Gaussian's is one of storms."""
_LEAST_T = 20.0
"""A short stretch needs twice this T, and a long one, which bends the filter, half."""
_MOST_MISSES = 2
"""In a short series, the rest of the proposals of a kind are dropped once so many have failed."""
_MOST_JUMPS = 8
_FEWEST_READINGS = 20
_MOST_COMPARED = 20_000


def find_departures(series: Series, usual: Usual | None) -> list[Departure]:
    """The stretches that are clear enough to be faults, apart from each other."""
    if len(series.e) < (SHORTEST["shift"] if usual else _FEWEST_READINGS) or not np.ptp(series.e):
        return []
    if usual and usual.spread == np.inf:
        return []
    series = series._replace(e=series.e.copy())
    taken = np.zeros(len(series.e), bool)
    found: list[Departure] = []
    while True:
        new = _apart(sorted(_clear(series, usual, taken), key=lambda x: -x.gain), taken)
        found += new
        for one in new:
            series.e[one.start : one.stop] -= one.size * shape_of(one.kind, one.stop - one.start)
        # A long fault bends the filter and hides others, so search again without it.
        if not any(is_long(one.stop - one.start, len(taken)) for one in new):
            found += _apart(list(_excursions(series, usual, taken)), taken)
            return [_as_weather(one, usual) for one in found]


def _apart(departures: list[Departure], taken: np.ndarray) -> list[Departure]:
    """Those that overlap nothing `taken`, which gains them in turn."""
    kept = []
    for one in departures:
        if not taken[one.start : one.stop].any():
            taken[one.start : one.stop] = True
            kept.append(one)
    return kept


def _level_and_spread(e: np.ndarray, usual: Usual | None) -> tuple[float, float]:
    some = e[:: len(e) // _MOST_COMPARED + 1]
    return (0.0, usual.spread) if usual else (order_statistic(some, 0.5), winsorized_std(some))


def _clear(series: Series, usual: Usual | None, taken: np.ndarray) -> Iterator[Departure]:
    """Assess the scan's proposals that are large enough to matter, best first."""
    if len(series.e) < 2 * ORDER and usual:
        return
    level, spread = _level_and_spread(series.e, usual)
    e = series.e - level
    sums, occupied = (running_sums(x) for x in (e, taken))
    # A long fault has moved the level and widened the spread, each by up to a half.
    least = min(accept.CLEAR * spread, accept.MATERIAL["shift"]) / 2
    if _largest_mean(sums, SHORTEST["shift"]) < 1.5 * least and _largest_mean(sums, 20) < least:
        return  # as most columns do
    if usual:
        a, noise = usual.filter, usual.noise
    else:
        a = whitener(e[: 5 * _MOST_COMPARED])
        noise = winsorized_std(np.convolve(e[:_MOST_COMPARED], a, "valid"))
    scan = Scan(e / noise, a)
    # A fault that covers over half of the record is the rule.
    proposals = scan.proposals(
        least / noise, _jumps(series.alone), len(e) if usual else len(e) // 2
    )
    for kind, (starts, stops, sizes, statistics) in proposals.items():
        lengths = stops - starts
        long = is_long(lengths, len(e))
        means = (sums[stops] - sums[starts]) / lengths
        hopeful = (long | (np.abs(means) > 1.5 * least)) & (occupied[stops] == occupied[starts])
        hopeful &= np.abs(sizes) * noise > least
        hopeful &= statistics > np.where(long, _LEAST_T / 2, 2 * _LEAST_T)
        for left in np.flatnonzero(hopeful & long), np.flatnonzero(hopeful & ~long):
            misses = 0.0
            while len(left) and misses < _MOST_MISSES * (1 + len(e) / _MOST_COMPARED):
                best = left[statistics[left].argmax()]
                start, stop = int(starts[best]), int(stops[best])
                passed = (
                    long[best]
                    or _quick_gain(scan, a, start, stop, kind, means[best] / noise) > _LEAST_T
                )
                if passed and (one := assess(series, start, stop, kind, usual)):
                    ends = scan.refined(kind, start, stop)
                    finer = one if ends == (start, stop) else assess(series, *ends, kind, usual)
                    yield finer if finer and finer.gain > 0.95 * one.gain else one
                else:
                    misses += 1 if passed else 0.2
                shared = np.minimum(stops[left], stop) - np.maximum(starts[left], start)
                left = left[shared < np.maximum(lengths[left], lengths[best]) / 2]


def _largest_mean(sums: np.ndarray, length: int) -> float:
    """In size, over all stretches of this length, from the running sums."""
    return float(np.abs(sums[length:] - sums[:-length]).max(initial=0) / length)


def _jumps(x: np.ndarray) -> np.ndarray:
    """The rows after a series' few largest steps that last, of those that could be material."""
    steps = np.abs(np.diff(x))
    rows = np.flatnonzero(steps > accept.MATERIAL["shift"] / 2) + 1
    around = (rows[:, None] + np.arange(-3, 3)).clip(0, len(x) - 1)
    lasting = np.abs(np.diff(np.sort(x[around].reshape(-1, 2, 3))[:, :, 1]))[:, 0]
    best = np.argsort(-np.minimum(lasting, steps[rows - 1]))[:_MOST_JUMPS]
    return np.sort(rows[best])


def _quick_gain(scan: Scan, a: np.ndarray, start: int, stop: int, kind: str, mean: float) -> float:
    """A few rows do not move the filter, so only the innovations near them are compared."""
    shape = shape_of(kind, stop - start)
    edges = np.convolve(shape * mean / shape.mean(), a)
    white = scan.innovations[start : start + len(edges)]
    return accept.tail_deviance(white) - accept.tail_deviance(white - edges)


def _excursions(series: Series, usual: Usual | None, taken: np.ndarray) -> Iterator[Departure]:
    """Stretches on one side beyond half of `_FAR`, with some rows beyond all of it."""
    level, spread = _level_and_spread(series.e, usual)
    for side, sign in enumerate((-1, 1)):
        z = (series.e - level) * (sign / (spread * (2 if usual else 1)))
        z[taken] = 0
        raised = sign * series.alone
        runs = Runs.of_marked(z > _FAR / 2)
        runs = runs.where(runs.length >= SHORTEST["shift"])
        for start, stop in zip(runs.start.tolist(), runs.stop.tolist(), strict=True):
            peak, size = np.sort(z[start:stop])[-3], float(series.e[start:stop].mean() - level)
            moved = sign * series.alone[start:stop].mean()  # or another column has
            if peak < _FAR or min(peak * spread, 2 * moved) < accept.MATERIAL["shift"]:
                continue
            height = abs(order_statistic(series.e[start:stop], 0.5) - level)
            if _between_steps(raised, start, stop, height):
                yield Departure(start, stop, "shift", size)
            elif usual or peak > _weather_bar(series, ~taken, stop - start, side):
                yield Departure(start, stop, "unusual", size)


def _weather_bar(series: Series, sound: np.ndarray, length: int, side: int) -> float:
    """In spreads. Storms lengthen a tail, which counts as far as nothing else predicts them."""
    some = np.flatnonzero(sound)[:: len(sound) // _MOST_COMPARED + 1]
    own, left = (
        order_statistic(np.abs(x - np.median(x)), 0.5) for x in (series.alone[some], series.e[some])
    )
    storms = tail_weights(series.y[some])[side] ** (2 * min(2 * left / (own + 1e-12), 1))
    return float(_FAR * max(length / _BRIEF, 1) ** _SLOWER * storms)


def _between_steps(x: np.ndarray, start: int, stop: int, height: float) -> bool:
    """Whether a raised stretch gains or loses half of its height in one step at each end."""
    steps = np.diff(x[max(start - 2, 0) : stop + 2])
    opens, closes = start > 0, stop < len(x)
    rises, falls = steps[:3].max() >= height / 2, steps[-3:].min() <= -height / 2
    return bool((rises or not opens) and (falls or not closes) and (opens or closes))


def _as_weather(one: Departure, usual: Usual | None) -> Departure:
    """In a column that has storms, a short burst on their side may be one, however sharp."""
    stormy = usual is not None and usual.tail_weights[int(one.size > 0)] > _STORMY
    return one._replace(kind="unusual") if stormy and one.stop - one.start < _BRIEF else one
