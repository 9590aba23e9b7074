"""The flagged cells as a person would tell them: one line for each run or fault."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from unmar._events.faults import CODES, EVERY_COLUMN, KINDS, Fault

_PAUSE = 2
"""Flags with at most so many rows between them are one run."""
_WEIGHT_RANGE = (4.0, 30.0)
"""What a cell's z-score counts for, so that a long fault outranks one absurd number."""
_ALARMING_Z = 30.0
"""Sound river sensors pass 4 on many days, and this on few."""


class Flagged(NamedTuple):
    """Some flagged cells, in the order of their rows."""

    rows: np.ndarray
    columns: np.ndarray
    departures: np.ndarray
    """Observed less expected."""
    z: np.ndarray
    kinds: np.ndarray
    bad: np.ndarray
    in_strange_row: np.ndarray


class FlagRuns(NamedTuple):
    """Arrays with an entry for each run of flags. The first three say which runs may join."""

    column: np.ndarray
    kind: np.ndarray
    bad: np.ndarray
    start: np.ndarray
    end: np.ndarray
    cells: np.ndarray
    rows: np.ndarray
    total: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The sum and the extremes of the departures."""
    z: np.ndarray
    weight: np.ndarray


_JOINED_BY = {"end": np.maximum, "high": np.fmax, "z": np.fmax, "low": np.fmin} | dict.fromkeys(
    ("cells", "rows", "total", "weight"), np.add
)


def runs_of(cells: Flagged, faults: Sequence[Fault]) -> FlagRuns:
    """The runs among some flagged cells, in a form that `list_events` can join with others."""
    rows, kinds = cells.rows, cells.kinds.copy()
    start, end = rows.copy(), rows.copy()
    # A fault is one event, whatever gaps it has, and takes in the suspect cells beside it.
    for fault in faults:
        near = np.arange(*np.searchsorted(rows, [fault.start - _PAUSE, fault.stop + _PAUSE]))
        if len(near) == 0 or fault.kind == "empty":
            continue
        near = near[cells.columns[near] == fault.column]
        beside = (kinds[near] == 0) & ~cells.bad[near]
        near = near[(kinds[near] == CODES[fault.kind]) | beside]
        kinds[near] = CODES[fault.kind]
        start[near] = np.minimum(rows[near], fault.start)
        end[near] = np.maximum(rows[near], fault.stop - 1)
    whole = (kinds == CODES["outage"]) | (cells.in_strange_row & (kinds == 0) & ~cells.bad)
    columns = np.where(whole, EVERY_COLUMN, cells.columns)
    # The cells of a row that join in one event count for one row.
    opens_row = ~whole
    rows_and_kinds = (rows[whole] * len(KINDS) + kinds[whole]) * 2 + cells.bad[whole]
    opens_row[np.flatnonzero(whole)[np.unique(rows_and_kinds, return_index=True)[1]]] = True
    counts = np.ones(len(rows), int), opens_row.astype(int)
    departures = np.nan_to_num(cells.departures), cells.departures, cells.departures
    z = np.abs(cells.z.astype(float))
    weight = z.clip(*_WEIGHT_RANGE) ** 2
    return _merged(
        [FlagRuns(columns, kinds, cells.bad, start, end, *counts, *departures, z, weight)]
    )


def list_events(parts: Iterable[FlagRuns], faults: Sequence[Fault], width: int) -> pd.DataFrame:
    """The events, worst first, with their columns and their first and last rows as places."""
    runs = _merged([*parts, _empty_runs(faults, width)])
    kinds = np.array(KINDS)[runs.kind]
    size = np.where(runs.high >= -runs.low, runs.high, runs.low)
    size = np.where(np.isin(kinds, ["shift", "unusual"]), runs.total / runs.cells, size)
    size = np.where(kinds == "drift", 2 * runs.total / runs.cells, size)  # a ramp's end
    size[kinds == "empty"] = np.nan
    size = np.where(runs.column == EVERY_COLUMN, np.round(runs.cells / runs.rows), size)
    # Weather is unusual too, and a brief flag must be gross to be worth waking for.
    gross = (runs.z > _ALARMING_Z) & (kinds == "spike")
    alarm = ~np.isin(kinds, ["spike", "unusual"]) | gross | runs.bad
    grade = np.where(runs.bad, "bad", "suspect")
    fields = runs.column, runs.start, runs.end, kinds, size, grade, alarm
    worst_first = np.lexsort((-runs.weight, ~alarm))
    names = "column", "start", "end", "kind", "size", "grade", "alarm"
    return pd.DataFrame({name: x[worst_first] for name, x in zip(names, fields, strict=True)})


def _empty_runs(faults: Sequence[Fault], width: int) -> FlagRuns:
    """A gap has no flagged cell. Where all columns share it, it is one event."""
    gaps = [(x.column, x.start, x.stop) for x in faults if x.kind == "empty"]
    column, start, stop = np.array(gaps, int).reshape(-1, 3).T
    _, first, stretch, sharing = np.unique(
        [start, stop], axis=1, return_index=True, return_inverse=True, return_counts=True
    )
    shared = (sharing[stretch] == width) & (width > 1)
    cells, none = stop - start, np.zeros(len(gaps))
    rows = cells * (~shared | (first[stretch] == np.arange(len(gaps))))
    keys = np.where(shared, EVERY_COLUMN, column), np.full(len(gaps), CODES["empty"]), none > 0
    weight = cells * _WEIGHT_RANGE[0] ** 2
    return FlagRuns(*keys, start, stop - 1, cells, rows, none, none, none, none, weight)


def _merged(parts: list[FlagRuns]) -> FlagRuns:
    """Join the runs of one column, kind and grade that lie close together."""
    runs = FlagRuns(*map(np.concatenate, zip(*parts, strict=True)))
    if len(runs.start) == 0:
        return runs
    # Each group gets a stretch of its own on one long line.
    group = (runs.column * len(KINDS) + runs.kind) * 2 + runs.bad
    origin = group * (runs.end.max() + 2 * _PAUSE + 2)
    order = np.argsort(origin + runs.start, kind="stable")
    reached = np.maximum.accumulate((origin + runs.end)[order])
    first = np.flatnonzero(
        np.append(True, (origin + runs.start)[order][1:] > reached[:-1] + _PAUSE + 1)
    )
    return FlagRuns(*(
        _JOINED_BY[name].reduceat(x[order], first) if name in _JOINED_BY else x[order[first]]
        for name, x in runs._asdict().items()
    ))  # fmt: skip
