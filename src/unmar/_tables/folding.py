"""Folding a time series into a matrix with one row per period."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._labels import Labels
from unmar._tables.times import time_levels

_UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_INSTANT = np.timedelta64(0, "s")
_DAY = np.timedelta64(1, "D")
_A_MONDAY = np.datetime64("1970-01-05")
_SHORTEST_MONTH = 28 * _DAY
_MEAN_MONTH = 365.25 / 12
"""In days."""


@dataclass(frozen=True)
class Folding:
    """Where each record of a series lies in the folded matrix."""

    slots: np.ndarray
    """Steps since the start of the first period."""
    length: int
    starts: pd.Index
    phases: list[str]
    notes: list[str]

    def fold(self, values: np.ndarray) -> np.ndarray:
        """One row per period, and `length` columns for each series. Repeats are averaged."""
        total = len(self.starts) * self.length
        parts = []
        for series in values.T:
            seen = ~np.isnan(series)
            sums = np.bincount(self.slots[seen], series[seen], total)
            counts = np.bincount(self.slots[seen], minlength=total)
            parts.append((sums / np.where(counts, counts, np.nan)).reshape(-1, self.length))
        return np.hstack(parts)

    def labels(self, given: Labels, width: int) -> Labels:
        """Those of the folded matrix, from those of `width` series."""
        names = range(width) if given.columns is None else given.columns
        columns = [f"{name} {phase}" for name in names for phase in self.phases]
        return Labels(given.library, self.starts, self.phases if width == 1 else columns)

    def unfold(self, matrix: np.ndarray) -> np.ndarray:
        """The entry of a folded matrix, or of one row for all, for each record and series."""
        matrix = np.broadcast_to(matrix, (len(self.starts), matrix.shape[-1]))
        cube = matrix.reshape(len(matrix), -1, self.length)
        return cube[self.slots // self.length, :, self.slots % self.length]


def _timestamps(index: pd.Index) -> pd.DatetimeIndex | None:
    """The first level of an index that holds times, as the local clock showed them."""
    dated = (level for level in time_levels(index) if isinstance(level, pd.DatetimeIndex))
    return next((level.tz_localize(None) for level in dated), None)


def plan_folding(
    period: str, height: int, names: pd.Index | None, index: pd.Index | None, date_doubt: str | None
) -> Folding:
    """`period` is a number of steps, or a span such as "1d". The rest is as in `Records`."""
    names = pd.RangeIndex(height) if names is None else names
    index = names if index is None else index
    match = re.fullmatch(r"(\d*)\s*(s|min|h|d|w|y)?", period.strip().lower())
    if not match or not period.strip() or int(match[1] or 1) < (1 if match[2] else 2):
        raise InputError(
            "`period` must be a number of steps from 2, or a span such as 1h, 1d, 1w or "
            f'1y, not "{period}".'
        )
    count, unit, stamps = int(match[1] or 1), match[2], _timestamps(index)
    if stamps is not None and stamps.nunique() > 1:
        return _by_time(stamps, count, unit)
    if date_doubt:
        raise InputError(date_doubt)
    if unit:
        raise InputError(
            f'`period="{period}"` needs timestamps as labels, and none was found: give the period '
            "as a number of rows."
        )
    slots = np.arange(len(index))
    if index.dtype.kind in "iu" and index.is_monotonic_increasing and index.nunique() > 1:
        ticks = index.to_numpy() - index[0]
        step = np.median(np.diff(np.unique(ticks))).astype(int)
        # Whole-number labels count steps if they lie on a grid and fill half of it. Sparser ones
        # are more likely identifiers.
        if not (ticks % step).any() and ticks[-1] // step < 2 * len(ticks):
            slots = ticks // step
    starts = names.to_flat_index()[np.searchsorted(slots, np.arange(0, slots[-1] + 1, count))]
    if len(slots) < count:
        raise InputError(f"The series is shorter than one period of {count}: choose a shorter one.")
    return _folding(slots, starts, _numbered("step", count))


def _by_time(stamps: pd.DatetimeIndex, count: int, unit: str | None) -> Folding:
    if stamps.hasnans:
        raise InputError(
            f"Data row {stamps.isna().argmax() + 1} has no timestamp: fill it in or remove the row."
        )
    times = stamps.to_numpy().astype("datetime64[ms]")
    step = np.quantile(np.diff(np.unique(times)), 0.5, method="lower")
    if step >= _SHORTEST_MONTH:
        return _by_month(times, round(step / _DAY / _MEAN_MONTH), count, unit)
    if unit == "y":
        raise InputError(
            '`period="1y"` is for monthly or quarterly data: give the number of steps.'
        )
    # Loggers drift by a second or so, and people set them to round intervals: whole minutes from
    # five minutes up, and multiples of five seconds from half a minute. Shorter steps stay.
    if step >= np.timedelta64(30, "s"):
        tick = 60_000 if step >= np.timedelta64(5, "m") else 5000
        step = np.timedelta64(round(step.astype(np.int64) / tick) * tick, "ms")
    days = times.astype("datetime64[D]")
    if step == _DAY and unit is None and count % 5 == 0 and np.is_busday(days).all():
        origin = days.min() - (days.min() - _A_MONDAY) % (7 * _DAY)
        slots = np.busday_count(origin, days)
        starts = np.busday_offset(origin, np.arange(0, slots.max() + 1, count))
        return _folding(slots, pd.DatetimeIndex(starts), _numbered("day", count))
    span = count * (step if unit is None else np.timedelta64(_UNITS[unit], "s"))
    if span % step > _INSTANT or span < 2 * step:
        raise InputError(
            f"The period is not two or more whole steps of {pd.Timedelta(step)}: choose a "
            "multiple of that."
        )
    length = int(span // step)
    # Periods begin at midnight, and weeks on Monday, so that a model fits later data too.
    offset = (
        np.median((times - times.min() + step // 2) % step - step // 2)
        + (times.min() - _A_MONDAY) % step
    )
    # A clock that runs a little early stamps 23:59 for midnight, which begins the next period.
    offset = offset - step if offset > 0.9 * step else offset
    slots = np.floor((times - _A_MONDAY - offset) / step + 0.5).astype(np.int64)
    first = slots.min() // length * length
    slots -= first
    _check_density(slots, stamps)
    starts = _A_MONDAY + (first + np.arange(0, slots.max() + 1, length)) * step
    grid = pd.date_range(starts[0], periods=length, freq=pd.Timedelta(step))
    clock = "%H:%M" if step % np.timedelta64(1, "m") == _INSTANT else "%H:%M:%S"
    if span == _DAY:
        phases = list(grid.strftime(clock))
    elif span == 7 * _DAY:
        phases = list(grid.strftime("%a" if step == _DAY else f"%a {clock}"))
    else:
        phases = _numbered("step", length)
    return _folding(slots, pd.DatetimeIndex(starts), phases)


def _by_month(times: np.ndarray, step: int, count: int, unit: str | None) -> Folding:
    if unit not in (None, "y") or (unit and (12 * count % step or 12 * count < 2 * step)):
        raise InputError(
            "The data are monthly or coarser: give `period` as 1y or a number of steps."
        )
    length = 12 * count // step if unit else count
    slots = times.astype("datetime64[M]").astype(np.int64) // step
    first = slots.min() // length * length
    starts = (np.arange(first, slots.max() + 1, length) * step).astype("datetime64[M]")
    phases = [f"month {i * step + 1}" for i in range(length)]
    return _folding(slots - first, pd.DatetimeIndex(starts.astype("datetime64[s]")), phases)


def _check_density(slots: np.ndarray, stamps: pd.DatetimeIndex) -> None:
    # One mistyped year would otherwise fold into a huge matrix of gaps.
    if np.ptp(slots) > 20 * len(slots):
        raise InputError(
            f"The timestamps run from {stamps.min()} to {stamps.max()} but fill under 5% of that: "
            "correct the stray dates, or split the file."
        )


def _numbered(word: str, count: int) -> list[str]:
    return [f"{word} {i + 1}" for i in range(count)]


def _folding(slots: np.ndarray, starts: pd.Index, phases: list[str]) -> Folding:
    length, distinct = len(phases), len(np.unique(slots))
    notes = [f"Folded into {len(starts):,} periods of {length} steps."]
    if absent := int(np.ptp(slots)) + 1 - distinct:
        notes.append(f"{absent:,} steps have no record and are gaps.")
    if repeats := len(slots) - distinct:
        notes.append(
            f"{repeats:,} records repeat a timestamp: they are averaged, and judged singly."
        )
    return Folding(slots, length, starts.rename("period"), phases, notes)
