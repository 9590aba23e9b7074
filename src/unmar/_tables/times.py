"""Whether the rows of a table form series in time, and the order that makes them so.

Rows may come newest first, unsorted, or from several sites. They are analysed sorted by site and
time, and go back in the order in which they were given.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from unmar._cells.spikes import despiked
from unmar._cells.timeline import Times
from unmar._errors import InputError
from unmar._inputs import on_host
from unmar._inputs.records import Records
from unmar._labels import listing
from unmar._tables.panel import Panel

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MOSTLY = 0.98
"""A logger repeats a stamp now and then, loses one, and goes back an hour in autumn."""
_REGULAR = 0.8
"""The share of equal steps that shows a logger, however its rows are sorted."""
_SMOOTH = 0.5
"""A column with this autocorrelation is a series or a spectrum. Shuffled, it has none."""
_FEWEST_SITE_ROWS = 8
_MOST_COMPARED = 20_000
_BETWEEN_SITES = 10**5
"""In usual steps: a pause that nothing bridges."""


class Arrangement(NamedTuple):
    """The rows in the order in which they are analysed."""

    times: Times | None = None
    order: np.ndarray | None = None
    """The place in the table of each, unless that is its own."""
    panel: Panel | None = None
    sites: np.ndarray | None = None
    """The name of each one's site."""
    notes: tuple[str, ...] = ()


def check_ordered(ordered: object) -> bool | None:
    """None stands for "auto"."""
    if isinstance(ordered, bool | np.bool_):
        return bool(ordered)
    if not (isinstance(ordered, str) and ordered == "auto"):
        raise InputError(f'`ordered` must be True, False or "auto", not {ordered!r}.')
    return None


def arrange(records: Records, ordered: bool | None) -> Arrangement:
    """Find the series in a table. Without timestamps, `ordered` rows are at even steps."""
    stamps = None if ordered is False else stamps_of(records.index)
    if stamps is None:
        return Arrangement(counted_times(records.matrix.shape[0]) if ordered else None)
    steps = np.diff(stamps.clock)
    if (
        (steps >= 0).all()
        and np.mean(np.append(steps, 1) > 0) >= _MOSTLY
        and records.index.nlevels == 1
    ):
        return by_time(records, None)
    if (panel := _find_panel(records, stamps.clock)) is not None:
        return by_time(records, panel)
    sorted_rows = by_time(records, None)
    assert sorted_rows.times is not None
    if ordered or _is_log(stamps.clock) or _is_smooth(_some_rows(records, sorted_rows.order)):
        return sorted_rows
    return Arrangement()


def by_time(records: Records, panel: Panel | None) -> Arrangement:
    """Sort rows that have timestamps, by site first if they are of a panel."""
    stamps = stamps_of(records.index)
    if stamps is None:
        raise InputError("The model has a series for each site, and these rows have no times.")
    sites = None if panel is None else panel.site_names(records.index)
    codes = (
        np.zeros(len(stamps.clock), int)
        if sites is None
        else np.unique(sites, return_inverse=True)[1]
    )
    steps = np.diff(stamps.clock)
    in_order = sites is None and (steps >= 0).all()
    order = None if in_order else np.lexsort((stamps.clock, codes))
    times = stamps if order is None else stamps.of_rows(order)
    notes = []
    if panel is not None and sites is not None and order is not None:
        pause = np.ptp(times.clock) + _BETWEEN_SITES * times.step
        times = times._replace(clock=times.clock + pause * codes[order])
        sites = sites[order]
        notes.append(f"Each {listing(panel.levels)} was judged as a series of its own.")
    elif order is not None:
        how = "are newest first" if (steps <= 0).all() else "are not in time order"
        notes.append(f"The rows {how}: they were judged sorted, and keep their places.")
    if repeats := np.count_nonzero(np.diff(times.clock) == 0):
        notes.append(f"{repeats:,} rows repeat the time of another, and were taken in turn.")
    return Arrangement(times, order, panel, sites, tuple(notes))


def counted_times(count: int, last: float = -1.0, step: float = 1.0) -> Times:
    """Even steps for rows without timestamps, which follow the time `last`."""
    return Times(last + step * np.arange(1, count + 1), None)


def is_curve(column: np.ndarray) -> bool:
    """Whether a lone column without timestamps is smooth, and not merely sorted."""
    steps = np.diff(despiked(column[~np.isnan(column)]))
    return not ((steps >= 0).all() or (steps <= 0).all()) and _is_smooth(column[:, None])


def stamps_of(index: Any) -> Times | None:
    """The times among the labels of the rows, in the rows' own order."""
    for level in time_levels(index):
        if level.isna().mean() > 1 - _MOSTLY:
            continue
        zoned = getattr(level, "tz", None) is not None
        clock = _seconds(level.tz_convert(None) if zoned else level)
        if len(clock) == 1 or np.ptp(clock) > 0:  # one time for all is the day of an export
            local = _seconds(level.tz_localize(None)) if zoned else clock
            return Times(clock, local if level.dtype.kind == "M" else None)
    return None


def time_levels(index: Any) -> Iterator[Any]:
    """The levels that hold times of any kind, each as a DatetimeIndex or a TimedeltaIndex."""
    return (times for level in _levels(index) if (times := _as_times(level)) is not None)


def _as_times(level: Any) -> Any:
    import pandas as pd  # whoever has an index has loaded it

    if isinstance(level, pd.PeriodIndex):
        return level.to_timestamp()
    if isinstance(level, pd.DatetimeIndex | pd.TimedeltaIndex):
        return level
    first = next((label for label in level if not pd.isna(label)), None)
    if isinstance(first, pd.Interval):
        return _as_times(pd.IntervalIndex(level).left)
    with suppress(ValueError, TypeError, AttributeError):  # other labels among the times
        if isinstance(first, timedelta):
            return pd.TimedeltaIndex(level)
        if isinstance(first, date) or (isinstance(first, str) and _ISO_DATE.match(first)):
            zone = pd.Timestamp(first).tz
            stamps = pd.DatetimeIndex(pd.to_datetime(level, format="ISO8601", utc=True))
            return stamps.tz_convert(zone)
        if hasattr(first, "calendar"):
            return pd.DatetimeIndex(_from_model_calendar(level.tolist()))
    return None


def _from_model_calendar(dates: list[Any]) -> np.ndarray:
    """cftime's dates, such as those of a year of 360 days, as timestamps at the same intervals.

    Monthly values keep their months instead, as that is what they are folded by.
    """
    months = np.array([12 * (x.year - 1970) + x.month - 1 for x in dates], "datetime64[M]")
    if len(np.unique(months)) == len(set(dates)) > 1:
        return months.astype("datetime64[s]")
    epoch = dates[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0)
    return np.datetime64("1970") + np.array([x - epoch for x in dates], "timedelta64[us]")


def _levels(index: Any) -> list[Any]:
    return [index.get_level_values(x) for x in range(getattr(index, "nlevels", 0))]


def _seconds(level: Any) -> np.ndarray:
    """A row without a stamp is put between its neighbours."""
    values = np.asarray(level)
    seconds = np.asarray((values - np.zeros((), values.dtype)) / np.timedelta64(1, "s"))
    known = ~np.isnan(seconds)
    return (
        seconds
        if known.all()
        else np.interp(np.arange(len(known)), np.flatnonzero(known), seconds[known])
    )


def _is_log(clock: np.ndarray) -> bool:
    """Whether the times are nearly all distinct, and either run one way or lie at even steps."""
    steps, gaps = np.diff(clock), np.diff(np.sort(clock))
    one_way = max(np.mean(steps > 0), np.mean(steps < 0)) >= _MOSTLY
    usual = np.median(gaps)
    return bool(one_way or (usual > 0 and np.mean(np.abs(gaps - usual) < 0.15 * usual) >= _REGULAR))


def _some_rows(records: Records, order: np.ndarray | None) -> np.ndarray:
    rows = slice(_MOST_COMPARED) if order is None else order[:_MOST_COMPARED]
    return np.asarray(on_host(records.matrix)[0][rows, :200], float)


def _roughness(values: np.ndarray) -> np.ndarray:
    """One less the autocorrelation of each column's ranks, or NaN if it hardly varies."""
    found = np.full(values.shape[1], np.nan)
    for place, column in enumerate(values.T):
        ranks = np.unique(column[~np.isnan(column)], return_inverse=True)[1]
        if len(ranks) >= 10 and ranks.any():
            found[place] = np.mean(np.diff(ranks) ** 2.0) / (2 * ranks.var())
    return found


def _is_smooth(values: np.ndarray) -> bool:
    return bool(np.mean(_roughness(values) < 1 - _SMOOTH) >= 0.25)


def _find_panel(records: Records, clock: np.ndarray) -> Panel | None:
    """The fewest labels under which each time comes once, if the rows need them to be series."""
    names = [str(name) for name in records.index.names]
    levels = [
        (name, level.factorize()[0])
        for name, level in zip(names, _levels(records.index), strict=True)
        if level.dtype.kind not in "Mm" and names.count(name) == 1
    ]
    levels = [
        (name, codes) for name, codes in levels if 0 < codes.max() < len(clock) / _FEWEST_SITE_ROWS
    ]
    levels.sort(key=lambda level: level[1].max())
    repeated = len(np.unique(clock)) < _REGULAR * len(clock) if levels else False
    for chosen in [*combinations(levels, 1), *combinations(levels[:6], 2)]:
        keys = [codes for _, codes in chosen]
        order = np.lexsort((clock, *keys))
        same_site = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
        distinct = np.mean(~same_site | (np.diff(clock[order]) > 0)) >= _MOSTLY
        lasting = same_site.mean() >= 1 - 1 / _FEWEST_SITE_ROWS
        if distinct and lasting and (repeated or _alternates(records, clock, keys, order)):
            return Panel(tuple(name for name, _ in chosen))
    return None


def _alternates(
    records: Records, clock: np.ndarray, keys: list[np.ndarray], order: np.ndarray
) -> bool:
    """Whether sites with clocks of their own take turns, and are each smoother than the whole."""
    in_time = np.argsort(clock, kind="stable")
    if np.mean(np.any([np.diff(key[in_time]) != 0 for key in keys], axis=0)) < 0.4:
        return False
    apart, together = (np.nansum(_roughness(_some_rows(records, x))) for x in (order, in_time))
    return bool(apart < 0.8 * together)
