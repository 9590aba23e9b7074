"""Numbers that stand for gaps: those that the user names, and those that plainly do.

A marker is a column's extreme value, which repeats far outside the rest of that column. A true
value can do so too, as a heater's full load does. So a marker must also look like one: all nines,
the end of a type of number, or a negative whole number of at least two digits.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from unmar._linalg.arrays import Array, like, namespace
from unmar._linalg.robust import order_statistic

_NUMBER = re.compile(r"(?i)[-+]?(\d*\.?\d+(e[-+]?\d+)?|inf)")
_CONVENTIONAL = re.compile(r"-?(9{2,}(\.9+)?|[6-8]999|8{4,}|7{4,})|-9")
_TYPE_ENDS = (32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1)
_ABSURD = 1e20
"""NetCDF fills with 9.97e36, and others with 1e20, 1e30 or the largest float32."""
_FAR = 2.0
"""In widths of the rest of the column. At 1, an age of 99 among workers would be a gap."""
_FEWEST_LEVELS = 8
"""Among fewer other values, a negative number may be one more level."""
_MOST_MARKERS = 3
"""On one side of a column. Fields of 2, 3 and 4 digits may each have their own."""
_PILE = 10
_BLURRED = 0.02
"""Of a marker's size. What is computed from a cell that holds one lies beside it."""
_SAMPLE_ROWS = 20_000

Extremes = list[np.ndarray]
"""For each part of a table: by column, the least value, the greatest, and how often each comes."""


@dataclass(frozen=True)
class Markers:
    values: tuple[float, ...] = ()
    reach: np.ndarray | None = None
    """By value and column, how near to it a number must be to be a gap; NaN where none is."""

    def __bool__(self) -> bool:
        return bool(self.values)

    def __or__(self, other: "Markers") -> "Markers":
        if self.reach is None or other.reach is None:
            return other if self.reach is None else self
        both = dict(self.items())
        for value, reach in other.items():
            both[value] = np.fmax(reach, both.get(value, np.nan))
        return Markers(tuple(both), np.array(list(both.values())))

    @classmethod
    def among(cls, values: Iterable[float], sample: np.ndarray) -> "Markers":
        """Known markers, which are gaps in every column that they lie outside of."""
        values = tuple(values)
        if not values:
            return cls()
        return cls(values, np.array([[_reach(x, y, values) for y in sample.T] for x in values]))

    def items(self) -> list[tuple[float, np.ndarray]]:
        return [] if self.reach is None else list(zip(self.values, self.reach, strict=True))

    def with_gaps(self, x: Array) -> Array:
        for value, reach in self.items():
            marked = (x >= like(value - reach, x)) & (x <= like(value + reach, x))
            x = namespace(x).where(marked, np.nan, x)
        return x

    def note(self) -> list[str]:
        if not self.values:
            return []
        names = " and ".join(f"{value:.10g}" for value in self.values)
        verb = "repeats far outside its" if len(self.values) == 1 else "repeat far outside their"
        return [f"Taken as a gap: {names}, which {verb} columns. To keep it, pass `markers=False`."]


def named_gaps(x: Array, missing: Iterable[str]) -> Array:
    """Rows of floats with NaN for the named markers that are numbers, however they were spelled."""
    for marker in missing:
        if _NUMBER.fullmatch(number := marker.replace(",", ".")):
            x = namespace(x).where(x == float(number), np.nan, x)
    return x


def extremes_of(x: np.ndarray) -> Extremes:
    ends = np.array([np.fmin.reduce(x), np.fmax.reduce(x)], float)
    counts = np.zeros(ends.shape)
    for side, end in enumerate(ends):
        sizes = np.abs(end)
        nearly_whole = (sizes >= 9) & (np.ceil(sizes) <= sizes + 0.11)  # as is 999.9
        for value in set(end[nearly_whole].tolist()):
            if _looks_like_one(value):
                counts[side, end == value] = np.count_nonzero(x[:, end == value] == value, axis=0)
    return [np.concatenate([ends, counts])]


def find_markers(
    extremes: Callable[[Markers], Extremes], sample: Callable[[], np.ndarray]
) -> Markers:
    """A table's markers, from its `extremes` once some are gaps, and a `sample` of it."""
    found, rows = Markers(), None
    for _ in range(_MOST_MARKERS):
        repeated = _repeated_ends(np.array(extremes(found)))
        rows = sample() if repeated and rows is None else rows
        values = dict.fromkeys(found.values)
        for column, value in repeated:
            assert rows is not None
            # Two markers must not pass for each other's neighbours.
            others = [
                x for x in np.unique(rows[:, column]) if abs(x) >= 999 and _is_conventional(x)
            ]
            if _is_marker(value, _rest(rows[:, column], [value, *values, *others])):
                values[value] = None
        if rows is None or len(values) == len(found.values):
            break
        found = Markers.among(values, rows)
    return found


def markers_in(x: np.ndarray) -> Markers:
    """`find_markers` for a matrix in memory."""
    return find_markers(
        lambda known: extremes_of(known.with_gaps(x)), lambda: x[:: len(x) // _SAMPLE_ROWS + 1]
    )


def _repeated_ends(parts: np.ndarray) -> list[tuple[int, float]]:
    found = []
    for side, extreme in enumerate((np.fmin, np.fmax)):
        ends = extreme.reduce(parts[:, side])
        counts = (parts[:, side + 2] * (parts[:, side] == ends)).sum(axis=0)
        for value in np.unique(ends[counts > 0]):
            if counts[ends == value].sum() >= 2:
                found += [(j, float(value)) for j in np.flatnonzero(ends == value).tolist()]
    return found


def _is_conventional(value: float) -> bool:
    spelled = bool(_CONVENTIONAL.fullmatch(f"{value:.7g}"))
    return spelled or abs(value) in _TYPE_ENDS or _ABSURD <= abs(value) < np.inf


def _looks_like_one(value: float) -> bool:
    return _is_conventional(value) or (value <= -10 and value % 1 == 0)


def _rest(column: np.ndarray, values: Iterable[float]) -> np.ndarray:
    return np.asarray(column[np.isfinite(column) & ~np.isin(column, list(values))], float)


def _distance(value: float, rest: np.ndarray) -> float:
    """From the rest of a column, bar its own outliers, in widths of that."""
    if len(rest) == 0:
        return np.inf
    low, high = order_statistic(rest, 0.01), order_statistic(rest, 0.99)
    gap = max(low - value, value - high)
    near = np.abs(rest - value) < gap / 10  # then it is the end of a long tail, or of a cluster
    return 0.0 if near.any() else gap / max(high - low, 1e-300 + abs(value) * 1e-12)


def _alone_below(value: float, rest: np.ndarray) -> bool:
    """Such as -200 among concentrations, however wide their range."""
    positive = len(rest) > 0 and order_statistic(rest, 0.01) >= 0 and rest.min() > value / 2
    return positive and (value <= -99 or (value < 0 and _is_conventional(value)))


def _reach(value: float, column: np.ndarray, values: tuple[float, ...]) -> float:
    rest, reach = _rest(column, values), 0.0
    beside = np.abs(rest - value) <= _BLURRED * abs(value)
    if 0 < beside.sum() < min(np.sum(column == value), len(rest) / 2):
        rest, reach = rest[~beside], _BLURRED * abs(value)
    # A sensor that runs out of range writes the marker, and may come close to it as well.
    piled = abs(value) >= 999 and np.sum(column == value) > max(
        _PILE, np.sum(np.abs(rest) > abs(value))
    )
    return reach if piled or _distance(value, rest) > 0.5 or _alone_below(value, rest) else np.nan


def _is_marker(value: float, rest: np.ndarray) -> bool:
    levels = np.unique(rest[:2000])
    if not _is_conventional(value):
        plausible = len(levels) >= _FEWEST_LEVELS
    elif len(levels) < 2:  # a constant, or one of two levels
        plausible = value <= -99 or abs(value) >= _ABSURD
    else:  # prices end in nines too
        plausible = bool(np.mean([f"{level:.7g}".endswith("9") for level in levels[:50]]) < 0.5)
    return bool(plausible and (_distance(value, rest) > _FAR or _alone_below(value, rest)))
