"""Timestamps from columns of text."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain

import numpy as np
import pandas as pd

from unmar._read.sniff.calendar import Parts, join_parts, since_midnight
from unmar._read.sniff.cells import GAPS
from unmar._read.sniff.spellings import CLOCK, MONTH_WORDS, date_patterns, match_date

_ISO = re.compile(r"\d{4}[-/]\d")
_ISO_ZONE = r" ?(Z|UTC|[-+]\d\d:?\d\d|\+\d\d)$"
_TIME_OF_DAY = re.compile(rf"^(?=\d+(?:[:h]|\.\d\d\.| ?[ap])){CLOCK}$", re.IGNORECASE)
_WORDED: dict[str, Callable[[str], float]] = {
    "month": lambda text: MONTH_WORDS.get(text.lower()) or int(text),
    "fraction": lambda text: float(f".{text}"),
    "half": lambda text: 12 * (text.lower() == "p"),
    "cut": lambda text: text[0] == ".",
    "mark": len,
}
"""The groups of a spelling that are not plain numbers. `cut` becomes whether a date has dots."""
_UNWRITTEN = {"day": 1, "hour": 0, "minute": 0, "second": 0, "fraction": 0}
_LONGEST_QUARTER = pd.Timedelta(days=92)


class AmbiguousDates(Exception):
    """The dates read as well with the day first as with the month first."""


def parse_dates(column: pd.Series, day_first: bool | None) -> pd.Series | None:
    """The column as timestamps, or None unless every filled cell is one.

    A change of the clocks must not shift the daily pattern, so local time is kept as written.
    """
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None)
    filled = column[~column.isin(GAPS)]
    if filled.empty or not (first := match_date(filled.iloc[0])):
        return None
    if _ISO.match(first[0]):  # which pandas reads much faster
        zoned = re.search(rf":\d\d(\.\d+)?{_ISO_ZONE}", first[0])
        with suppress(ValueError):
            local = filled.str.replace(_ISO_ZONE, "", regex=True) if zoned else filled
            stamps = pd.to_datetime(local, format="ISO8601")
            if stamps.dtype.kind == "M":
                return stamps.dt.tz_localize(None).reindex(column.index)
    codes, distinct = pd.factorize(filled)
    parts = _parts(distinct.tolist(), chain([first.re], date_patterns()))
    times = None if parts is None else _one_reading(parts, day_first, first[0])
    return None if times is None else pd.Series(times[codes], filled.index).reindex(column.index)


def parse_clock(column: pd.Series) -> pd.Series | None:
    """Times of day as spans since midnight, or None. A blank leaves its date as it is."""
    if column.dtype.kind != "O" or not (filled := (column != "").to_numpy()).any():
        return None
    codes, distinct = pd.factorize(column[filled])
    if not _TIME_OF_DAY.match(str(distinct[0])):
        return None
    if (parts := _parts(distinct.tolist(), [_TIME_OF_DAY])) is None:
        return None
    spans = np.zeros(len(column), "timedelta64[us]")
    spans[filled] = since_midnight(parts)[codes]
    return pd.Series(spans, column.index)


def _parts(texts: list[str], spellings: Iterable[re.Pattern[str]]) -> Parts | None:
    """Each part of each text as a number, or None if a text fits no spelling."""
    cells, left = np.array(texts, object), np.arange(len(texts))
    parts: Parts = {}
    for spelling in spellings:
        found = [match and match.groups("") for match in map(spelling.match, cells[left])]
        fits = np.array([groups is not None for groups in found], bool)
        fields = np.array([*filter(None, found)], object)
        for name, place in spelling.groupindex.items() if fits.any() else ():
            codes, words = pd.factorize(fields[:, place - 1])
            numbers = [_WORDED.get(name, int)(word) if word else np.nan for word in words]
            part = parts.setdefault(name, np.full(len(texts), np.nan))
            part[left[fits]] = np.take(numbers, codes)
        if not len(left := left[~fits]):
            break
    if "half" in parts:
        on_dial = parts["hour"] % 12 + parts["half"]
        parts["hour"] = np.where(np.isnan(on_dial), parts["hour"], on_dial)
    for unit in parts.keys() & _UNWRITTEN:
        parts[unit] = np.nan_to_num(parts[unit], nan=_UNWRITTEN[unit])
    return None if len(left) or np.isnan(parts.get("week", 0)).any() else parts


def _one_reading(parts: Parts, day_first: bool | None, example: str) -> pd.DatetimeIndex | None:
    """The timestamps under the only order of day, month and year that makes a record of them."""
    if "first" not in parts:
        stamps = join_parts(parts)
        # Jan-05 is a month, unless the next label is in January too: then it may be a day.
        short = parts.keys() == {"month", "year"} and parts["year"][0] < 100
        return None if short and len(set(parts["month"][:3])) < 3 else stamps

    def reading(**order: str) -> pd.DatetimeIndex | None:
        taken = {
            unit: np.where(np.isnan(parts["first"]), parts.get(unit, np.nan), parts[group])
            for unit, group in order.items()
        }
        return join_parts(parts | taken)

    by_day, by_month = reading(day="first", month="next"), reading(month="first", day="next")
    if day_first is not None:
        return by_day if day_first else by_month
    dotted = parts["cut"][0] == 1  # nobody writes month.day.year
    readings = [x for x in ([by_day] if dotted else [by_day, by_month]) if x is not None]
    if len(readings) == 2 and readings[0].equals(readings[1]):
        readings.pop()
    # 24-05-03 may start with its year. That is in question where it makes the record shorter.
    by_year = reading(year="first", month="next", day="year")
    if by_year is not None and all(_span(by_year) < _span(x) for x in readings):
        readings.append(by_year)
    if len(readings) > 1:
        readings = [stamps for stamps in readings if _runs_on(stamps)]
        if len(readings) != 1:
            raise AmbiguousDates(example)
    return readings[0] if readings else None


def _span(stamps: pd.DatetimeIndex) -> pd.Timedelta:
    return stamps.max() - stamps.min()


def _runs_on(stamps: pd.DatetimeIndex) -> bool:
    """Whether a record goes into a new day, month or year without a pause.

    Read wrongly, hours would leap a month, and days or months would leap most of a year.
    """
    pause, day = stamps.sort_values().diff().max(), pd.Timedelta(days=1)
    if stamps.year.nunique() > 1 and (stamps.day == 1).all():
        return bool(pause <= _LONGEST_QUARTER)
    if stamps.month.nunique() > 1:
        return bool(pause <= 7 * day)
    return bool(stamps.day.nunique() > 1 and pause < day)
