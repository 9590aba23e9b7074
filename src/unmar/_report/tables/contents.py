"""Which events and cells the page holds, so that it stays under 10 MB.

A table that fits is held whole. Of a larger one, half the room goes to the outline of each column
and half to the rows around the events. Of rows in no order, only what is flagged is held.
"""

import hashlib
import json
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unmar._report.tables.packing import packed_json, packed_labels, packed_numbers, packed_rising
from unmar._report.tables.words import undecided_events
from unmar._tables.findings import EVERY_COLUMN_NAME, Findings, names_at
from unmar._views.colours import BLUE, GREY, INK, ORANGE
from unmar._views.points import POINTS_IN_A_BIN, TELLING_COLUMNS, Wanted, points_of
from unmar._views.states import MARKS, MEASURED, STATES, SUSPECT

_ROOM = 7_500_000
"""In bytes of the page."""
_WHOLE, _THINNED = 1_500_000, 400_000
"""So many points tend to fit: of rounded readings in a row, and of any values far apart."""
_BYTES_TO_PACK = 140
"""The memory that a point takes on its way into the page, as measured."""
_LEAST = 1000
"""If the page is still too large, that is for its review, of which no line may be lost."""
_MOST_EVENTS = 5000
"""A longer list would be slow to open, and nobody would reach its end."""
_FEWEST_BINS = 8
"""With fewer, a chart would say nothing, so columns are left out."""
_PLACE = ["column", "start", "end"]


def fitting_contents(found: Findings) -> "Contents":
    cells = int(np.prod(found.series.shape))
    most = min(_WHOLE, found.series.blocks.room.spare / _BYTES_TO_PACK)
    contents = Contents(found, _WHOLE if cells <= most else _THINNED)
    while len(contents.packed) > _ROOM and contents.room > _LEAST:
        contents = Contents(found, min(contents.room // 2, _THINNED))
    return contents


class Contents:
    """What the page holds, if it has `room` for about so many points."""

    def __init__(self, found: Findings, room: int) -> None:
        self.found, self.room = found, room
        self._most_events = min(_MOST_EVENTS, room // 40)
        empty = pd.DataFrame(np.empty((0, 3), int), columns=_PLACE)
        self._lines = empty if found.review is None else found.review.lines

    @cached_property
    def _suspects(self) -> pd.DataFrame:
        """The undecided events, or without time order the flagged rows, worst first."""
        found = self.found
        if found.timed:
            return undecided_events(found)
        rows, first = [], 0
        for table in found.row_tables():
            scores = table["row_score"].set_axis(first + np.arange(len(table)))
            rows.append(scores[table["outlier"].to_numpy()].nlargest(self._most_events))
            first += len(table)
        wide = found.series.shape[1] > 1  # the row of a single column is its cell
        places = pd.concat(rows).nlargest(self._most_events // 2 * wide).index.to_numpy(int)
        return _spikes(-1, places, np.nan, "suspect")

    @cached_property
    def ranked(self) -> np.ndarray:
        """The columns that are held: the decided ones, those with events, then the most flagged."""
        found, decided = self.found, self._lines["column"]
        by_flags = np.argsort(-found.column_flags, kind="stable")
        ranked = pd.unique(np.concatenate([decided, self._suspects["column"], by_flags]))
        height, width = found.series.shape
        if height * width > self.room:
            least = min(height, 2 * POINTS_IN_A_BIN * _FEWEST_BINS) if found.timed else 1
            width = max(self.room // least, decided.nunique(), 1)
        return np.asarray(ranked[ranked >= 0][:width])

    @cached_property
    def columns(self) -> np.ndarray:
        return np.sort(self.ranked)

    @cached_property
    def _listed(self) -> pd.DataFrame:
        held = self._suspects["column"].isin([-1, *self.columns])
        return self._suspects[held].head(self._most_events)

    @cached_property
    def _wanted(self) -> Wanted:
        cells = self.found.series.shape[0] * len(self.columns)
        step = 1 if cells <= self.room else -(-2 * POINTS_IN_A_BIN * cells // self.room)
        events = pd.concat([self._listed[_PLACE], self._lines[_PLACE]]).to_numpy(int)
        ends = np.where(events[:, 1] < events[:, 2], 2, 1)
        close_ups = int(ends @ np.where(events[:, 0] < 0, TELLING_COLUMNS, 1))
        reach = self.room // (4 * max(close_ups, 1))
        worst = self.found.worst_cells["z"].head(self._most_events).abs()
        if not self.found.timed:
            return Wanted(self.columns, None, events, 0, worst.min(), len(worst))
        return Wanted(self.columns, step, events, reach, worst.min(), len(worst))

    @cached_property
    def points(self) -> pd.DataFrame:
        return points_of(self.found.series, self._wanted)

    @cached_property
    def flagged(self) -> pd.DataFrame:
        """The worst of the flagged cells, in that order."""
        flagged = self.points[self.points["z"].notna() & (self.points["state"] != MEASURED)]
        return flagged.loc[flagged["z"].abs().nlargest(self._most_events).index]

    @cached_property
    def events(self) -> pd.DataFrame:
        """What there is to decide, worst first."""
        if self.found.timed:
            return self._listed
        decided = self._lines[["start", "column"]].set_axis(["row", "column"], axis=1)
        cells = self.flagged.merge(decided.drop_duplicates(), how="left", indicator=True)
        cells = cells[cells["_merge"] == "left_only"]
        grades = np.where(cells["state"] == SUSPECT, "suspect", "bad")
        sizes = cells["given"].astype(float) - cells["expected"]
        rows = self._listed[~self._listed["start"].isin(decided["row"][decided["column"] < 0])]
        own = _spikes(cells["column"], cells["row"], sizes, grades)
        return pd.concat([rows, own]).head(self._most_events)

    @cached_property
    def _units(self) -> np.ndarray:
        """For each column, a power of ten to which its predictions can be rounded unseen."""
        errors = self.found.column_summary["error"].to_numpy()
        return 10 ** np.floor(np.log10(np.where(errors > 1e-290, errors, np.nan)) - 1)

    def _packed_points(self) -> dict[str, Any]:
        points = self.points
        expected, unit = points["expected"].to_numpy(float), self._units[points["column"]]
        with np.errstate(all="ignore"):
            rounded = np.round(expected / unit) * unit
        return {
            "counts": packed_rising(points["column"].searchsorted(self.columns, side="right")),
            "rows": packed_rising(points["row"]),
            "given": packed_numbers(points["given"]),
            "expected": packed_numbers(np.where(np.isfinite(rounded), rounded, expected)),
            "cleaned": packed_numbers(points["cleaned"].where(points["state"] > SUSPECT)),
            "state": packed_numbers(points["state"]),
            "z": packed_numbers(points["z"].astype(float).round(1)),
        }

    @cached_property
    def packed(self) -> str:
        """The JSON for `web/data.js`. All the user's text in it is packed, so none is markup."""
        found, labels = self.found, self.found.series.labels
        ends = [table[end] for table in (self.events, self._lines) for end in ("start", "end")]
        rows = np.unique(np.concatenate([self.points["row"], *ends]).astype(int))
        lists = {
            "names": [str(name) for name in names_at(labels.columns, self.columns)],
            "events": _records(self.events[[*_PLACE, "kind", "size", "grade"]]),
            "lines": _records(self._lines),
        }
        data = {
            "lists": packed_json(lists),
            "columns": packed_numbers(self.columns),
            "units": packed_numbers(self._units[self.columns]),
            "points": self._packed_points(),
            "rows": packed_rising(rows),
            "labels": packed_labels(labels.index, rows, found.timed),
            "height": found.series.shape[0],
            "timed": found.timed,
            "step": self._wanted.step,
            "single": found.series.blocks.dtype == "float32",
            "firstColumn": int(self.ranked[0]),
            "protected": found.model.repair.protected,
            "everyColumn": EVERY_COLUMN_NAME,
            "states": STATES,
            "marks": [mark._asdict() for mark in MARKS],
            "colours": {"measured": INK, "model": BLUE, "given": GREY, "event": ORANGE},
        }
        text = json.dumps(data, separators=(",", ":"))
        # The browser keeps the decisions under this name.
        return f'{{"id":"{hashlib.sha256(text.encode()).hexdigest()[:16]}",{text[1:]}'

    def cuts(self) -> list[str]:
        """What the page has no room for."""
        found, cuts = self.found, []
        if found.timed and len(self.events) < len(self._suspects):
            cuts.append(
                f"These are the worst {len(self.events):,} of {len(self._suspects):,} events. "
                "events.csv lists them all, and takes decisions too."
            )
        if not found.timed and len(self.events) == self._most_events:
            cuts.append(f"These are the worst {len(self.events):,} flagged rows and cells.")
        if found.timed and len(self.columns) < found.series.shape[1]:
            cuts.append(
                f"Of {found.series.shape[1]:,} columns, the {len(self.columns):,} with most flags "
                "fit in this page: unmar.plot.series in Python draws any."
            )
        return cuts


def _spikes(columns: Any, rows: Any, sizes: Any, grades: Any) -> pd.DataFrame:
    """Single cells or rows as events."""
    place = {"column": columns, "start": rows, "end": rows}
    return pd.DataFrame(place | {"kind": "spike", "size": sizes, "grade": grades})


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """With null for a size that JSON cannot hold."""
    known = frame.notna() & ~frame.isin([np.inf, -np.inf])
    return list(frame.astype(object).where(known, None).to_dict("records"))
