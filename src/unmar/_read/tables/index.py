"""The index of a table, from its label columns. Times among them become timestamps."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from unmar._read.raw import Raw, Reading
from unmar._read.sniff import calendar, clocks, dates
from unmar._read.sniff.cells import plain_name
from unmar._read.sniff.numbers import texts
from unmar._read.table import Table
from unmar._read.tables.columns import Sorted

Levels = dict[int, tuple[str, pd.Series]]
"""The name and the labels of each level, by the place of its column."""
_COMPARED_ROWS = 500
_DOUBT = (
    'Dates such as "{}" in column "{}" could have the day or the month first: pass '
    "`day_first=True` or `day_first=False`."
)


def label_column(column: pd.Series) -> pd.Series:
    """Timestamps, integers, other numbers, or stripped text."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column
    if column.dtype == object and hasattr(column.iloc[0], "calendar"):  # cftime's
        return column
    if column.dtype.kind != "f":
        return column if column.dtype.kind in "iu" else texts(column)
    if not calendar.is_whole(column.to_numpy(float, na_value=np.nan), -(2**53), 2**53):
        return column.astype(float)
    return column.astype("Int64" if column.hasnans else "int64")


def set_index(
    table: Table, labels: dict[int, pd.Series], kinds: Sorted, day_first: bool | None
) -> None:
    """Make the labels an index."""
    levels, table.date_doubt = _levels(labels, kinds, day_first)
    if table.date_doubt:
        table.warnings.append(f"{table.date_doubt} Until then they are plain labels.")
    if len(levels) == 1:
        [(name, column)] = levels.values()
        table.index = pd.Index(column, name=name)
    elif levels:
        names, columns = zip(*(levels[place] for place in sorted(levels)), strict=True)
        table.index = pd.MultiIndex.from_arrays(columns, names=names)


def take_clocks(raw: Raw, kinds: Sorted, reading: Reading) -> None:
    """Make keys of the measurements that restate the rows' time, unless the user has chosen."""
    chosen = (raw.array_type, reading.labels, reading.columns, reading.wanted)
    if not kinds.labels or any(option is not None for option in chosen):
        return
    head = raw.body.iloc[:_COMPARED_ROWS].reset_index(drop=True)
    values = head[kinds.numbers].to_numpy(float, na_value=np.nan)
    if not len(moving := np.flatnonzero(clocks.seldom_turn(values))):
        return
    labels = {place: label_column(head[place]) for place in kinds.labels}
    times = [x for order in (True, False) for x in _times(_levels(labels, kinds, order)[0])]
    found = [
        kinds.numbers[place]
        for place in moving
        if any(clocks.restates(values[:, place], seconds) for seconds in times)
    ]
    if len(found) < len(kinds.numbers):
        kinds.numbers = [place for place in kinds.numbers if place not in found]
        kinds.parsed = {place: x for place, x in kinds.parsed.items() if place not in found}
        kinds.labels = sorted(kinds.labels + found)
        kinds.keys.places.update(found)


def _times(levels: Levels) -> Iterator[np.ndarray]:
    """Each level of timestamps or of times of day, in seconds."""
    for _, column in levels.values():
        spans = column - column.min() if column.dtype.kind == "M" else dates.parse_clock(column)
        if spans is not None:
            yield spans.dt.total_seconds().to_numpy(float, na_value=np.nan)


def _levels(
    labels: dict[int, pd.Series], kinds: Sorted, day_first: bool | None
) -> tuple[Levels, str | None]:
    """The labels with the parts of each date joined, and why a date stays text if one does."""
    levels: Levels = {}
    date = doubt = None
    for place, column in labels.items():
        name, stamps = kinds.names[place], None
        if place in kinds.keys.times:
            found = calendar.as_times("date", _floats(column))
            stamps = None if found is None else pd.Series(found)
        elif column.dtype.kind != "M" and pd.api.types.infer_dtype(column.iloc[:1]) != "string":
            pass
        elif date is not None and (clock := _time_of_day(date, place, name, column)) is not None:
            title = levels[date][0] + f" {name}" * (name != f"column {place + 1}")
            levels[date] = title, levels[date][1] + clock
            date = None
            continue
        elif place in kinds.keys.places and column.str.fullmatch(r"[1-9]\d{15,18}").all():
            column = column.astype("uint64")  # identifiers that a float would have merged
            column = column.astype("int64") if column.max() < 2**63 else column
        else:
            try:
                stamps = dates.parse_dates(column, day_first)
            except dates.AmbiguousDates as example:
                if len(column) == 1 or column.nunique() > 1:  # or it is the day of an export
                    doubt = _DOUBT.format(example, name)
        levels[place] = name, column if stamps is None else stamps
        date = place if stamps is not None and _is_daily(stamps) else None
    _join_parts(levels, labels, kinds.keys.parts)
    return levels, doubt


def _time_of_day(date: int, place: int, name: str, column: pd.Series) -> pd.Series | None:
    """A duration looks like a time of day, but does not stand beside the date."""
    named = re.fullmatch(r"time( of day| utc| local)?", plain_name(name))
    return dates.parse_clock(column) if place == date + 1 or named else None


def _floats(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _is_daily(stamps: pd.Series) -> bool:
    return stamps.dtype.kind == "M" and (stamps.dt.normalize() == stamps)[stamps.notna()].all()


def _join_parts(levels: Levels, labels: dict[int, pd.Series], parts: dict[str, int]) -> None:
    """Replace the levels of a split date by one of timestamps. A year alone stays a number."""
    if not labels.keys() >= set(parts.values()):
        return
    numbers = {place: _floats(labels[place]) for unit, place in parts.items() if unit != "date"}
    if "year" in parts and "month" not in parts:
        parts = _with_month_words(levels, numbers, parts)
    places = sorted(parts.values())
    if len(places) < 2 or not levels.keys() >= set(places):
        return
    date = levels[parts["date"]][1] if "date" in parts else None
    if date is not None and not _is_daily(date):
        return
    given = {unit: numbers[place] for unit, place in parts.items() if unit != "date"}
    stamps = calendar.join_parts(given, None if date is None else pd.DatetimeIndex(date))
    if stamps is not None:
        names = [levels.pop(place)[0] for place in places]
        levels[places[0]] = " ".join(names), pd.Series(stamps.as_unit("us"))


def _with_month_words(
    levels: Levels, numbers: dict[int, np.ndarray], parts: dict[str, int]
) -> dict[str, int]:
    """The parts of a date whose month or quarter stands beside the year. `numbers` gains them."""
    year = parts["year"]
    for place in (x for x in (year + 1, year - 1) if x in levels):
        name, column = levels[place]
        months = calendar.month_numbers(name, column)
        if months is not None:
            numbers[place] = months
            if "yday" in parts and np.nanmax(numbers[parts["yday"]]) <= 31:
                parts = {unit.replace("yday", "day"): x for unit, x in parts.items()}
            return parts if "yday" in parts else parts | {"month": place}
        if plain_name(name) == "month":  # in another language, so a day is not the year's
            return {}
    return parts
