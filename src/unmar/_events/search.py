"""The search for shifts and drifts among all the columns of a table, in rounds.

1. Fit the cross-section to a sample of the rows, without the faults that are known.
2. Search each column's residuals by themselves.
3. A fault in one column also moves what it predicts of the others. So of those that overlap in
   time, take only the clearest, and search the other columns again without it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from unmar._cells.spikes import despiked
from unmar._events.accept import Series, Usual, gain_in, is_long
from unmar._events.faults import Fault
from unmar._events.levels import find_departures
from unmar._events.residuals import CrossSection, standardised
from unmar._events.stuck import StuckLimits

_ROUNDS = 3
_PAUSE = 24
"""In steps. Across a longer gap, a series may have gone anywhere."""
_STATES = 5
"""A column that is shifted so often by one amount is switching between two states."""

T = TypeVar("T")


class Record(Protocol):
    """A table whose columns can be read whole, a few at a time."""

    slots: np.ndarray
    """The step of each row."""
    local: np.ndarray | None

    def map_residuals(
        self,
        function: Callable[[int, np.ndarray, np.ndarray], T],
        section: CrossSection,
        faults: list[Fault],
        places: np.ndarray,
    ) -> Iterator[T]:
        """Call `function(place, values, residuals)` on these of the section's columns."""


@dataclass(frozen=True)
class FaultThresholds:
    """What is needed to find faults in later rows."""

    runs: StuckLimits
    section: CrossSection
    usual: tuple[Usual, ...]
    """For each of the section's columns."""


class _Found(NamedTuple):
    place: int
    faults: list[tuple[float, Fault]]
    """Each with the evidence for it."""
    usual: Usual


def learn_levels(
    record: Record, fit: Callable[[list[Fault]], CrossSection], stuck: list[Fault]
) -> tuple[list[Fault], CrossSection, tuple[Usual, ...]]:
    """Find the faults of a table's own rows, and describe the rest. `fit` is step 1."""
    faults = list(stuck)
    section = fit(faults)
    usual: dict[int, Usual] = {}
    wanted = section.columns
    for number in range(_ROUNDS):
        found = _search(record, section, faults, np.isin(section.columns, wanted), None)
        usual |= {int(section.columns[one.place]): one.usual for one in found}
        new, wanted = _clearest(found)
        faults += new
        if number + 1 < _ROUNDS and any(is_long(x.length, len(record.slots)) for x in new):
            section = fit(faults)
            wanted = section.columns
        if len(wanted) == 0:
            break
    unknown = Usual.of(np.empty(0), np.empty(0))
    return faults, section, tuple(usual.get(int(j), unknown) for j in section.columns)


def watch_levels(record: Record, known: FaultThresholds, stuck: list[Fault]) -> list[Fault]:
    """Find the faults of new rows."""
    faults, section = list(stuck), known.section
    wanted = section.columns
    for _ in range(_ROUNDS):
        if len(wanted):
            found = _search(record, section, faults, np.isin(section.columns, wanted), known.usual)
            new, wanted = _clearest(found)
            faults += new
    return faults


def _search(
    record: Record,
    section: CrossSection,
    faults: list[Fault],
    wanted: np.ndarray,
    usual: tuple[Usual, ...] | None,
) -> list[_Found]:
    search = partial(_search_column, record, section, faults, usual)
    return list(record.map_residuals(search, section, faults, np.flatnonzero(wanted)))


def _search_column(
    record: Record,
    section: CrossSection,
    known: list[Fault],
    usuals: tuple[Usual, ...] | None,
    place: int,
    values: np.ndarray,
    residuals: np.ndarray,
) -> _Found:
    column, usual = int(section.columns[place]), usuals[place] if usuals else None
    seen = ~np.isnan(residuals + values)  # a gap has a residual where a total gave its value
    for fault in known:
        if fault.column == column:
            seen[fault.start : fault.stop] = False
    rows = np.flatnonzero(seen)
    paused = np.diff(record.slots[rows], prepend=record.slots[rows[:1]]) > _PAUSE
    y = standardised(values[rows], section.centre[place], section.spread[place])
    alone = section.less_cycle(y, place, None if record.local is None else record.local[rows])
    series = Series(despiked(residuals[rows].astype(float)), y, alone, paused)
    departures = find_departures(series, usual)
    # A lone column without timestamps may be a spectrum, whose peaks are no faults.
    if len(section.columns) == 1 and record.local is None:
        departures = [one for one in departures if one.kind != "unusual"]
    if _is_switching([one.size for one in departures if one.kind == "shift"]):
        departures = []

    sound = np.ones(len(rows), bool)
    faults = []
    by_itself = despiked(alone) if departures else alone
    for one in departures:
        sound[one.start : one.stop] = False
        # Of two like sensors that part, each departs from the other, but only one from itself.
        kind, own = "drift" if one.kind == "drift" else "shift", one.gain
        if one.stop - one.start < len(rows) / 2:
            own = gain_in(by_itself, paused, one.start, one.stop, kind)
        moved = abs(np.mean(by_itself[one.start : one.stop]))
        evidence = one.gain + max(own, 0) + min(moved, 10)
        start, stop = int(rows[one.start]), int(rows[one.stop - 1]) + 1
        size = one.size * float(section.spread[place])
        faults.append((evidence, Fault(column, start, stop, one.kind, size)))
    return _Found(place, faults, usual or Usual.of(series.e[sound][-100_000:], y[sound]))


def _is_switching(sizes: list[float]) -> bool:
    if len(sizes) < _STATES:
        return False
    typical = np.median(sizes)
    return bool(
        np.sum(np.abs(np.array(sizes) - typical) < 0.2 * abs(typical))
        >= max(_STATES, 0.7 * len(sizes))
    )


def _clearest(found: list[_Found]) -> tuple[list[Fault], np.ndarray]:
    """The faults that no clearer one overlaps, and the columns of the others."""
    taken: list[Fault] = []
    again = set()
    for _, fault in sorted((pair for one in found for pair in one.faults), reverse=True):
        if any(fault.overlap(other) for other in taken):
            again.add(fault.column)
        else:
            taken.append(fault)
    return taken, np.array(sorted(again), int)
