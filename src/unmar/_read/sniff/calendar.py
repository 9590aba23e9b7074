"""Times that are written as numbers: YYYYMMDD, Unix times, and dates split over columns."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from unmar._read.sniff.cells import plain_name
from unmar._read.sniff.spellings import MONTH_WORDS

Column = Callable[[int], np.ndarray]
"""Gives the values of the column at a place."""
Parts = dict[str, np.ndarray]
"""The year, month and so on of each row, as floats."""

YEARS = (1700, 2200)
_EPOCH = np.datetime64(0, "us")
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "datum", "unix", "epoch", "ts", "utc", "at"}
_UNIX_SECONDS = (10**8, 2**32)
"""From 1973 to 2106. Smaller numbers are more likely seconds since a logger was started."""
SERIAL_DAYS = (25569, 51136)
"""1970 and 2040, as spreadsheets count days. Modified Julian dates since 1999 are larger."""


class _Part(NamedTuple):
    names: str
    low: int
    high: int
    after: tuple[str, ...]
    """One of these parts must be there for this one to mean anything."""


_PARTS = {
    "year": _Part("yy|yr|yyyy|year|jahr|ann[e\u00e9]e|a[n\u00f1]o", 0, YEARS[1], ()),
    "month": _Part("mm|mo|mn|mon|mnth|month|monat|mois|mes", 1, 12, ("year",)),
    "day": _Part("dd|da|dy|day|tag|jour|d[i\u00ed]a", 1, 31, ("month",)),
    "yday": _Part("doy|[jy]?day|julian ?day|day ?of ?year", 1, 366, ("year",)),
    "hour": _Part("h|hh|hr|hour|stunde|heure|hora|time", 0, 24, ("day", "yday", "date")),
    "minute": _Part("mm|mi|mn|min|minute", 0, 59, ("hour",)),
    "second": _Part("ss|sec|second", 0, 60, ("minute",)),
    "hhmm": _Part("hhmm|hr ?mn|hour ?minute|hour|time", 0, 2400, ("day", "yday", "date")),
}
_ORDERLY = 0.98
"""Clocks go back once a year."""
_RIVALS = {"yday": "month", "hhmm": "hour"}


def is_whole(values: np.ndarray, low: float = -np.inf, high: float = np.inf) -> bool:
    """Whether the filled cells are whole numbers in a closed range, and there are some."""
    seen = values[~np.isnan(values)]
    return bool(
        len(seen) and low <= seen.min() <= seen.max() <= high and (seen == seen.round()).all()
    )


def usual_step_share(values: np.ndarray) -> float:
    """The share of the steps between filled cells that equal the median one, unless that is 0."""
    steps = np.diff(values[~np.isnan(values)])
    usual = np.quantile(steps, 0.5, method="lower") if len(steps) else 0
    return float(np.isclose(steps, usual, rtol=1e-6, atol=0).mean()) if usual else 0.0


def as_times(name: str, values: np.ndarray, first: bool = False) -> pd.DatetimeIndex | None:
    """YYYYMMDD and the like, Unix times or a spreadsheet's days as timestamps. Otherwise None.

    Counts and prices can be as large, so these also need a telling name or the steps of a clock.
    `first` says that nothing before this column orders the rows: then rising is enough.
    """
    seen = values[~np.isnan(values)]
    if len(seen) and SERIAL_DAYS[0] <= seen.min() <= seen.max() < SERIAL_DAYS[1]:
        seconds = 86400 * (values - SERIAL_DAYS[0])
        # A "time" may count seconds. As days, its many decimals would come to whole seconds.
        as_days = np.nanmax(np.abs(seconds - seconds.round())) < 0.01
        timed = plain_name(name).endswith("time") and as_days and (seen != seen.round(3)).any()
        if timed or plain_name(name).endswith(("date", "datetime", "datum", "timestamp")):
            return pd.DatetimeIndex(_EPOCH + seconds.round().astype("timedelta64[s]"))
    if not len(seen) or not 10**5 <= seen.min() <= seen.max() < 10**19:
        return None
    named = bool(
        _TIME_WORDS & set(plain_name(name).split()) or re.search("(?i)yymm|month|day", name)
    )
    steps = np.diff(seen)
    steps = steps[steps != 0]
    ordered = len(steps) > 3 and max(np.mean(steps > 0), np.mean(steps < 0)) > 0.9
    clocked = ordered and (first or usual_step_share(np.cumsum(steps)) > 0.5)
    digits = len(str(int(seen.min())))
    shift = 10 ** (digits - 4)
    if digits in (6, 8, 10, 12, 14) and is_whole(seen, YEARS[0] * shift, YEARS[1] * shift):
        # One number of 8 digits in 27 is a valid date, so five of them are no accident.
        telling = named or clocked or (digits >= 8 and len(pd.unique(seen)) >= 5)
        if telling and (stamps := _compact(values, digits)) is not None:
            return stamps
    for ticks in 1, 10**3, 10**6, 10**9:  # in a second
        low, high = seen.min() / ticks, seen.max() / ticks
        earliest = _UNIX_SECONDS[0] if named else 10**9  # 2001
        if (named or clocked) and earliest <= low <= high < _UNIX_SECONDS[1]:
            # A float holds today's time to a quarter of a microsecond.
            micro = values * (10**6 // ticks) if ticks <= 10**6 else values / 1000
            return pd.DatetimeIndex(_EPOCH + micro.round().astype("timedelta64[us]"))
    return None


def _compact(numbers: np.ndarray, digits: int) -> pd.DatetimeIndex | None:
    """YYYYMM, YYYYMMDD and so on to the second, or None unless all are valid."""
    units = ("month", "day", "hour", "minute", "second")[: digits // 2 - 2]
    parts = {}
    for unit in reversed(units):
        numbers, parts[unit] = np.divmod(numbers, 100)
        if not is_whole(parts[unit], *_PARTS[unit][1:3]):
            return None
    return join_parts(parts | {"year": numbers})


def month_numbers(name: str, column: pd.Series) -> np.ndarray | None:
    """March, M03 or Q1 as months from 1, or None. A quarter stands for its first month."""
    codes, distinct = pd.factorize(column)
    if len(distinct) > 12:
        return None
    quarters = plain_name(name) in ("quarter", "qtr")
    words = ["q" * (quarters and str(x).isdigit()) + str(x).lower() for x in distinct]
    if not words or not all(word in MONTH_WORDS for word in words):
        return None
    return np.array([*map(MONTH_WORDS.get, words), np.nan], float)[codes]


def find_parts(names: dict[int, str], column: Column, date: int | None) -> dict[str, int]:
    """The places of the year, month, day and so on, by their names and ranges.

    With the place of a column of whole dates, only the time of day is looked for.
    """
    found = {} if date is None else {"date": date}
    plain = {place: plain_name(name) for place, name in names.items()}
    for unit, part in _PARTS.items():
        follows = any(other in found for other in part.after) or not (part.after or found)
        if not follows or _RIVALS.get(unit) in found:
            continue
        pattern = re.compile(f"({part.names})( nu| num| no| utc| local)?")
        for place, name in plain.items():
            if not pattern.fullmatch(name) or place in found.values():
                continue
            # Abbreviations are also units and statistics: mm, min.
            spelled = unit == "year" or name == "day" or (len(name) > 3 and name != "time")
            beside = {place - 1, place + 1} & set(found.values())
            statistic = name == "min" and "max" in plain.values()
            if (spelled or beside) and not statistic and is_whole(column(place), *part[1:3]):
                found[unit] = place
                break
    years = "year" in found and is_whole(column(found["year"]), *YEARS)
    return found if date is not None or years or "day" in found else {}


def unnamed_parts(places: list[int], column: Column) -> dict[str, int]:
    """Without a header: years among the first columns, and the parts that follow them."""
    for year in (place for place in places[:3] if is_whole(column(place), *YEARS)):
        after = [column(place) for place in range(year + 1, year + 4) if place in places]
        # A typical year takes each month from another year.
        typical = after and _rises(after[0]) and set(after[0]) == set(range(1, 13))
        if not (typical or _rises(column(year))):
            continue
        if len(after) == 3 and is_whole(after[1], 1, 12) and is_whole(after[2], 1, 31):
            date = join_parts({"year": column(year), "month": after[1], "day": after[2]})
            if date is not None and (date.day_of_year == after[0]).all():  # the day comes twice
                return carried_on(
                    {"year": year, "month": year + 2, "day": year + 3}, places, column
                )
        return carried_on({"year": year}, places, column)
    return {}


def _rises(values: np.ndarray) -> bool:
    return not (np.diff(values) < 0).any()


def carried_on(
    parts: dict[str, int], places: list[int], column: Column, sure: bool = True
) -> dict[str, int]:
    """With the next columns, while each fits a finer unit and orders the rows that are still tied.

    Unless it is `sure` that such columns are times, they must go through the clock each day.
    """
    last = max(parts, key=parts.__getitem__)
    place = parts[last] + 1
    tied = np.all([np.diff(column(x)) == 0 for x in parts.values()], axis=0)
    if place not in places or not tied.any():
        return parts
    values = column(place)
    steps = np.diff(values)[tied]
    for unit, part in _PARTS.items():
        if last not in part.after or unit == "second" or not is_whole(values, part.low, part.high):
            continue
        daily = np.nanmin(values) <= part.high / 6 and np.nanmax(values) >= part.high * 5 / 6
        clocked = unit in ("hour", "hhmm") and daily and np.mean(steps > 0) >= _ORDERLY
        if clocked or (sure and unit != "hhmm" and np.mean(steps >= 0) >= _ORDERLY):
            return carried_on(parts | {unit: place}, places, column, sure)
    return parts


def join_parts(parts: Parts, date: pd.DatetimeIndex | None = None) -> pd.DatetimeIndex | None:
    """Timestamps from their parts, or None if some do not exist, such as 30 February."""
    if date is None:
        year = parts["year"]
        year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))  # as POSIX does
        month, day = (parts.get(unit, np.ones(len(year))) for unit in ("month", "day"))
        months = np.datetime64("1970-01") + (12 * (year - 1970) + month - 1).astype("m8[M]")
        days = months + (day - 1).astype("timedelta64[D]")
        overflows = (days.astype(months.dtype) != months) & ~np.isnat(days)
        if (overflows | (month < 1) | (month > 12)).any():
            return None
        date = pd.DatetimeIndex(days.astype("datetime64[us]"))
    if "week" in parts:  # the first ISO week is the one that holds 4 January
        days = 7 * (parts["week"] - 1) + 3 - (date.day_of_week + 3) % 7
        date += pd.to_timedelta(days, "D")
    if np.any(parts.get("hhmm", 0) % 100 > 59):
        return None
    return (date + since_midnight(parts)).as_unit("us")


def since_midnight(parts: Parts) -> np.ndarray:
    """The time from the start of the day, or of the year if its `yday` is given."""
    hours, minutes = np.divmod(parts.get("hhmm", 0), 100)
    hours = 24 * (parts.get("yday", 1) - 1) + hours + parts.get("hour", 0)
    minutes = 60 * hours + minutes + parts.get("minute", 0)
    seconds = 60 * minutes + parts.get("second", 0) + parts.get("fraction", 0)
    return np.asarray(np.round(10**6 * seconds)).astype("timedelta64[us]")
