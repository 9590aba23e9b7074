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
_KEYS = ["column", "kind", "bad"]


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


def runs_of(cells: Flagged, faults: Sequence[Fault]) -> pd.DataFrame:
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
    pieces = pd.DataFrame(
        {"column": columns, "kind": kinds, "bad": cells.bad, "start": start, "end": end}
    )
    pieces["cells"] = 1
    pieces["rows"] = (~pieces[_KEYS].assign(row=rows).duplicated()).astype(int)
    pieces["total"] = pieces["low"] = pieces["high"] = cells.departures
    pieces["z"] = np.abs(cells.z.astype(float))
    pieces["weight"] = pieces["z"].clip(*_WEIGHT_RANGE) ** 2
    return _merged(pieces)


def list_events(parts: Iterable[pd.DataFrame], faults: Sequence[Fault], width: int) -> pd.DataFrame:
    """The events, worst first, with their columns and their first and last rows as places."""
    runs = _merged(pd.concat([*parts, *_empty_runs(faults, width)]))
    kinds = np.array(KINDS)[runs["kind"]]
    mean = runs["total"] / runs["cells"]
    size = np.select(
        [
            runs["column"] == EVERY_COLUMN,
            kinds == "empty",
            np.isin(kinds, ["shift", "unusual"]),
            kinds == "drift",
        ],
        [
            (runs["cells"] / runs["rows"]).round(),
            np.nan,
            mean,
            2 * mean,
        ],  # a ramp ends at twice its mean
        runs["high"].where(runs["high"] >= -runs["low"], runs["low"]),
    )
    # Weather is unusual too, and a brief flag must be gross to be worth waking for.
    gross = (runs["z"] > _ALARMING_Z) & (kinds == "spike")
    alarm = ~np.isin(kinds, ["spike", "unusual"]) | gross | runs["bad"]
    runs = runs.assign(
        kind=kinds, size=size, grade=np.where(runs["bad"], "bad", "suspect"), alarm=alarm
    )
    runs = runs.sort_values(["alarm", "weight"], ascending=False, kind="stable", ignore_index=True)
    return runs[["column", "start", "end", "kind", "size", "grade", "alarm"]]


def no_events() -> pd.DataFrame:
    types = {
        "column": int,
        "start": int,
        "end": int,
        "kind": str,
        "size": float,
        "grade": str,
        "alarm": bool,
    }
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in types.items()})


def _empty_runs(faults: Sequence[Fault], width: int) -> list[pd.DataFrame]:
    """A gap has no flagged cell. Where all columns share it, it is one event."""
    empty = [fault for fault in faults if fault.kind == "empty"]
    if not empty:
        return []
    runs = pd.DataFrame(
        [(x.column, x.start, x.stop - 1) for x in empty], columns=["column", "start", "end"]
    )
    shared = runs.groupby(["start", "end"])["column"].transform("size") == width
    runs.loc[shared & (width > 1), "column"] = EVERY_COLUMN
    lengths = runs["end"] + 1 - runs["start"]
    rows = lengths * ~runs.duplicated()
    sums = dict.fromkeys(("total", "low", "high", "z"), 0.0) | {
        "weight": lengths * _WEIGHT_RANGE[0] ** 2
    }
    return [runs.assign(kind=CODES["empty"], bad=False, cells=lengths, rows=rows, **sums)]


def _merged(pieces: pd.DataFrame) -> pd.DataFrame:
    pieces = pieces.sort_values([*_KEYS, "start"], ignore_index=True)
    group = (pieces[_KEYS] != pieces[_KEYS].shift()).any(axis=1).cumsum()
    reached = pieces["end"].groupby(group).cummax().groupby(group).shift()
    run = (~(pieces["start"] <= reached + _PAUSE + 1)).cumsum()
    rules = dict.fromkeys(pieces.columns, "sum") | dict.fromkeys([*_KEYS, "start", "low"], "min")
    return pieces.groupby(run).agg(rules | dict.fromkeys(["end", "high", "z"], "max"))
