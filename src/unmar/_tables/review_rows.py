"""The rows between the `start` and the `end` of a review's line: two labels, or two times."""

import re
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unmar._inputs.records import Records
from unmar._read.sniff.dates import parse_dates
from unmar._tables.times import Arrangement, time_levels

_WITH_OFFSET = re.compile(r"\d{4}-.*:\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)")
_MOMENT, _MINUTE, _DAY = pd.Timedelta(1, "us"), pd.Timedelta(1, "min"), pd.Timedelta(1, "D")
_BACKWARDS = "ends before it starts: swap the two."


class Misread(Exception):
    """Why a line cannot be followed, as the rest of a sentence that begins with its place."""


class Stretch(NamedTuple):
    rows: np.ndarray
    progress: np.ndarray
    """Grows evenly, from 0 just before the start to 1 at the end."""
    window: tuple[str, str] | None = None
    """Its times in ISO form, if it reaches beyond the table."""


class RowFinder:
    """Finds rows by their places in the order of the analysis."""

    def __init__(
        self, records: Records, arrangement: Arrangement, times: dict[str, pd.Timestamp]
    ) -> None:
        self._records, self._arrangement, self._times = records, arrangement, times

    @classmethod
    def for_texts(
        cls, texts: list[str], records: Records, arrangement: Arrangement
    ) -> list["RowFinder"]:
        """One for each way in which the dates among these texts can be read."""
        readings = [_times_among(texts, day_first) for day_first in (False, True)]
        distinct = readings[:1] if readings[0] == readings[1] else readings
        return [cls(records, arrangement, times) for times in distinct]

    def find(self, start: str, end: str, listed: bool) -> Stretch:
        """A line that unmar has `listed` names its rows exactly. A person's gives a window."""
        first, last = self._labelled(start), self._labelled(end)
        if len(first) and len(last):
            return self._between_labels(first[0], last[-1])
        if self._stamps is not None and start in self._times and end in self._times:
            return self._between_times(start, end, listed)
        unknown = start if len(first) == 0 and start not in self._times else end
        example = self._labels[0]
        raise Misread(
            f'names the row "{unknown}", which the table lacks: write it as in "{example}".'
        )

    def _sorted(self, index: pd.Index) -> pd.Index:
        return index if self._arrangement.order is None else index[self._arrangement.order]

    @cached_property
    def _labels(self) -> pd.Index:
        index = self._records.labels.index
        index = pd.RangeIndex(self._records.matrix.shape[0]) if index is None else pd.Index(index)
        return self._sorted(index).to_flat_index()

    @cached_property
    def _keys(self) -> pd.Index:
        """The labels as a review can give them back."""
        if self._labels.dtype.kind in "iuf":
            return self._labels
        return pd.Index([str(label).strip() for label in self._labels])

    def _labelled(self, text: str) -> np.ndarray:
        if isinstance(self._labels, pd.DatetimeIndex):
            return np.empty(0, int)
        numeric = self._keys.dtype.kind in "iuf"
        key = pd.to_numeric(text.replace(",", "."), errors="coerce") if numeric else text
        rows = np.sort(self._keys.get_indexer_for([key]))
        if np.ptp(rows) >= len(rows) or (len(rows) > 1 and self._arrangement.times is None):
            raise Misread(f'names "{text}", as {len(rows)} rows are called: label the rows apart.')
        return np.asarray(rows[rows >= 0])

    def _between_labels(self, first: int, last: int) -> Stretch:
        if last < first:
            raise Misread(_BACKWARDS)
        if (sites := self._arrangement.sites) is not None and sites[first] != sites[last]:
            raise Misread("runs from one site into another: give each site a line of its own.")
        count = last + 1 - first
        return Stretch(np.arange(first, last + 1), np.arange(1, count + 1) / count)

    @cached_property
    def _stamps(self) -> Any:
        dated = (level for level in time_levels(self._records.index) if level.dtype.kind == "M")
        return next(map(self._sorted, dated), None)

    @cached_property
    def _step(self) -> pd.Timedelta:
        steps = self._stamps.dropna().unique().sort_values().diff()
        return steps.median() if len(steps) > 1 else _DAY

    @cached_property
    def _chronological(self) -> dict[bool, tuple[np.ndarray, pd.DatetimeIndex]]:
        """The rows sorted by time, with their times: as on the wall, and with their zone."""
        known, stamps = np.flatnonzero(self._stamps.notna()), self._stamps.as_unit("us")
        clocks = {False: stamps.tz_localize(None), True: stamps}
        orders = {zoned: known[x[known].argsort(kind="stable")] for zoned, x in clocks.items()}
        return {zoned: (order, clocks[zoned][order]) for zoned, order in orders.items()}

    def _between_times(self, start: str, end: str, listed: bool) -> Stretch:
        zoned = self._stamps.tz is not None and all(map(_WITH_OFFSET.fullmatch, (start, end)))
        first, last = (pd.Timestamp(x) if zoned else self._times[x] for x in (start, end))
        if last < first:
            raise Misread(_BACKWARDS)
        first, last = first.as_unit("us"), last.as_unit("us")
        # An end takes in all of the minute, or of the day, that it names.
        unit = (_DAY, _MINUTE, _MOMENT)[len(re.findall(r":\d\d", end)[:2])]
        if listed and unit == _MINUTE and self._step < _MINUTE:
            raise Misread(
                f'has the time "{end}", but the rows are less than a minute apart. A spreadsheet '
                "may have dropped the seconds: set its format to show them, and save again."
            )
        stop = last + (_MOMENT if listed and unit == _DAY else unit)
        order, times = self._chronological[zoned]
        within = slice(*map(times.searchsorted, (first, stop)))
        if within.start >= within.stop:
            raise Misread(
                f"covers no row: it goes from {first} to {last}, and the table from {times[0]} to "
                f"{times[-1]}. Correct its times, or drop it."
            )
        # By time, so that a drift may begin before the table or end after it.
        length = max(last + self._step, stop) - first
        progress = np.minimum((times[within] - first + self._step) / length, 1)
        by_place = np.argsort(order[within])
        beyond = first < times[0] or last > times[-1]
        window = (str(first), str(max(last, stop - self._step))) if beyond else None
        return Stretch(order[within][by_place], np.asarray(progress)[by_place], window)


def _times_among(texts: list[str], day_first: bool) -> dict[str, pd.Timestamp]:
    """People add lines in spellings of their own, so each spelling is parsed by itself."""
    spellings = defaultdict(list)
    for text in dict.fromkeys(texts):
        spellings[re.sub(r"\d{1,2}", "0", text)].append(text)
    found: dict[str, pd.Timestamp] = {}
    while spellings:
        alike = spellings.popitem()[1]
        stamps = parse_dates(pd.Series(alike, dtype=str), day_first) if _dated(alike[0]) else None
        if stamps is not None:
            found |= dict(zip(alike, stamps, strict=True))
        elif len(alike) > 1 and _dated(alike[0]):  # one slip must not take the others with it
            spellings |= {f"{alike[0]} a": alike[::2], f"{alike[0]} b": alike[1::2]}
    return found


def _dated(text: str) -> bool:
    return bool(re.match(r"\d+[-/. ]\w+[-/. ]\d|[A-Za-z]+\.? \d+,? \d{4}", text))
