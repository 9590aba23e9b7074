"""Recognising a long table: which columns hold its times, its series and its values."""

from itertools import combinations

import numpy as np
import pandas as pd

from unmar._read.sniff.calendar import is_whole
from unmar._read.sniff.cells import Cell, as_text, classify, plain_name
from unmar._read.table import Table

Columns = dict[str, pd.Index]
_TIMES = {"time", "timestamp", "date", "datetime", "period", "year", "quarter", "month", "week"}
_TIMES |= {"day", "hour", "minute", "weekday", "step", "elapsed", "wavelength"}
_VALUE_NAMES = ("value", "obs value")
_DISTINCT = 0.98
"""The share of the records with a time and series of their own. Clocks go back once a year."""
_FILLED = 0.2
"""The least share of the wide table that records fill. Sites that sample every third or sixth day
beside daily ones stay above it, and a list of sales by customer does not."""
_FULL = 0.8
"""The share that they must fill where the evidence is weaker."""
_FEWEST_TIMES = 5
"""With fewer, the times are more likely a property of the samples, such as their batch."""
_STEADY = 0.8
"""A column with its series' usual value this often keeps the books, like a count of readings."""
WIDEST = 30
"""A table with more columns of numbers is wide already."""


def may_be_long(table: Table) -> bool:
    """Whether a table that is not in memory has the columns of a long one."""
    lone = len(table.columns) <= 2 or any(plain_name(x) in _VALUE_NAMES for x in table.columns)
    return lone and table.index.nlevels > 1 and len(table.columns) <= WIDEST


def mixed_series(table: Table) -> str | None:
    """The label, if any, whose groups explain most of a table's only column."""
    if len(table.columns) > 1 or table.index.nlevels < 2:
        return None
    ranks = pd.Series(table.values[:, 0]).rank()
    for name in table.index.names:
        labels = table.index.get_level_values(name)
        groups = pd.factorize(labels, use_na_sentinel=False)[0]
        if labels.dtype.kind == "O" and 1 < count(groups) <= len(groups) / _FEWEST_TIMES:
            between = ranks.groupby(groups).transform("mean")[ranks.notna()]
            if between.var() > 0.5 * ranks.var() and not _is_time(name, labels):
                return str(name)
    return None


def codes_of(columns: Columns, names: list[str]) -> np.ndarray:
    """Numbers from 0 for the distinct rows of some columns, in the order that they first come."""
    return _joint(*(pd.factorize(columns[name], use_na_sentinel=False)[0] for name in names))


def _joint(*codes: np.ndarray) -> np.ndarray:
    joint = codes[0]
    for more in codes[1:]:
        joint = pd.factorize(joint * (more.max() + 1) + more)[0]
    return joint


def count(codes: np.ndarray) -> int:
    return int(codes.max()) + 1


def _is_time(name: str, column: pd.Index) -> bool:
    """In a name such as "cell T", the last word is more likely a temperature."""
    words = plain_name(name).split()
    return _is_dated(column) or words == ["t"] or bool(_TIMES.intersection(words[-1:]))


def _is_dated(column: pd.Index) -> bool:
    dated = column.dtype.kind == "O" and classify(str(column[0])) is Cell.DATE
    return column.dtype.kind == "M" or dated


def find_long(
    columns: Columns, labels: list[str], wanted: list[str] | None, sure: bool
) -> tuple[list[str], np.ndarray, list[str]] | None:
    """The columns of the time, a code for each record's time, and the columns of the series."""
    last = next(reversed(columns))
    timed = [x for x in columns if x != last and _is_time(x, columns[x])]
    whole = [x for x in columns if x not in (*labels, last) and is_whole(columns[x].to_numpy())]
    keys = {x: codes_of(columns, [x]) for x in [*labels, *whole] if x not in timed} if timed else {}
    if not keys:
        return None
    # A record that comes twice over, as where two exports overlap, is no evidence either way.
    height = count(codes_of(columns, list(columns)))
    choices = sorted(([x] for x in timed), key=lambda when: -columns[when[0]].nunique())
    # Dates that stayed text have their time of day in another column.
    for when in [*choices, [x for x in timed if x in labels and columns[x].dtype.kind != "M"]]:
        times = codes_of(columns, when) if when else np.zeros(len(columns[last]), int)
        if when and (rounded := _rounds(columns[when[0]], keys)) is not None:
            times = rounded if count(rounded) < count(times) else times
        if _nearly_all(times, height):
            if when and _is_dated(columns[when[0]]):  # each row has its own moment: it is wide
                return None
            continue
        if count(times) < (1 if wanted else 2 if sure else _FEWEST_TIMES):
            continue
        series = _matching(columns, list(keys), wanted) if wanted else _series(columns, keys, times)
        if not series or not _nearly_all(_joint(times, codes_of(columns, series)), height):
            continue
        # Measurements, such as a count, pass for a time or a series only on a nearly full grid.
        width = count(codes_of(columns, series))
        filled = {*when, *series} <= {*labels} or height >= _FULL * count(times) * width
        if wanted or sure or (filled and height >= 2 * width):
            return when, times, series
    return None


def _nearly_all(codes: np.ndarray, height: int) -> bool:
    """Whether these tell apart so many records, but for one repeat or a few in a hundred."""
    return count(codes) >= min(_DISTINCT * height, max(height - 1, _FEWEST_TIMES))


def _rounds(stamps: pd.Index, keys: dict[str, np.ndarray]) -> np.ndarray | None:
    """Codes for the rounds of a poll, where each series is stamped a moment after the last."""
    if not isinstance(stamps, pd.DatetimeIndex) or stamps.isna().all():
        return None
    known = stamps.dropna()
    if (known.floor("min") == known).all() and not _nearly_all(known.factorize()[0], len(known)):
        return None  # shared times on whole minutes are a schedule's, and exact
    ticks = stamps.asi8.astype(float)  # rows without a time come first, as a round of their own
    order = np.argsort(ticks, kind="stable")
    moments = pd.factorize(ticks[order])[0]
    for codes in (x[order] for x in keys.values() if 1 < count(x) <= len(x) / _FEWEST_TIMES):
        step = pd.Series(ticks[order]).groupby(codes).diff().median()
        # Between rounds lies most of a step, which the names of weekdays, say, never leave.
        rounds = np.cumsum(np.diff(ticks[order], prepend=ticks.min()) > 0.6 * step)
        polled = np.count_nonzero(np.bincount(codes) > 1)
        full = len(codes) >= _FULL * count(rounds) * polled
        if full and _nearly_all(_joint(rounds, codes), count(_joint(moments, codes))):
            return rounds[np.argsort(order)]
    return None


def _series(columns: Columns, keys: dict[str, np.ndarray], times: np.ndarray) -> list[str]:
    """Few columns that tell apart the records of each time, and say in words which is which."""
    height, series = len(times), np.zeros(len(times), int)
    chosen: list[str] = []
    while (distinct := count(_joint(times, series))) < height:
        merits = {}
        for name in keys.keys() - chosen:
            finer = _joint(series, keys[name])
            if height >= _FILLED * count(times) * count(finer):
                order = -list(keys).index(name)
                merits[name] = count(_joint(times, finer)), -count(finer), order
        best = max(merits, key=merits.__getitem__, default=None)
        if best is None or merits[best][0] - distinct <= (1 - _DISTINCT) / 4 * height:
            break
        chosen.append(best)
        series = _joint(series, keys[best])
    worded = [
        x for x in keys if columns[x].dtype.kind == "O" and not columns[x].str.isdigit().all()
    ]
    fixed = [
        x for x in worded if count(keys[x]) > 1 and count(_joint(series, keys[x])) == count(series)
    ]
    for size in 1, 2:
        for names in combinations(fixed, size):
            if count(_joint(*(keys[name] for name in names))) == count(series):
                return list(names)
    return [name for name in keys if name in chosen]


def _matching(columns: Columns, keys: list[str], wanted: list[str]) -> list[str]:
    """The columns that name the series as a model does."""
    words = {word for name in wanted for word in name.split()}
    likely = [x for x in keys if any({*as_text(y).split()} <= words for y in columns[x].unique())]
    choices = [list(names) for size in (1, 2, 3) for names in combinations(likely[:12], size)]
    shared = [len({*series_names(columns, names)} & {*wanted}) for names in choices]
    return choices[int(np.argmax(shared))] if any(shared) else []


def series_names(columns: Columns, series: list[str]) -> list[str]:
    first = np.unique(codes_of(columns, series), return_index=True)[1]
    parts = [["" if pd.isna(x) else as_text(x) for x in columns[name][first]] for name in series]
    return [" ".join(" ".join(words).split()) or "blank" for words in zip(*parts, strict=True)]


def value_columns(columns: Columns, measured: list[str], series: np.ndarray) -> list[str]:
    """The measurements, without those that describe a series or restate another column."""
    if named := [name for name in measured if plain_name(name) in _VALUE_NAMES]:
        return named[:1]
    kept: list[str] = []
    for name in measured:
        line = columns[name].to_numpy()
        seen = ~np.isnan(line) & (line != 0)  # zero is the usual value of rain, too
        counts = pd.DataFrame({"series": series, "value": line})[seen].value_counts()
        steady = counts.groupby("series").max().sum() >= _STEADY * seen.sum()
        if not steady and not any(_follows(line, columns[other].to_numpy()) for other in kept):
            kept.append(name)
    return kept or measured[:1]


def _follows(index: np.ndarray, value: np.ndarray) -> bool:
    """Whether one column is a rising function of another, as an air quality index is."""
    seen = ~np.isnan(index + value)
    spans = pd.Series(index[seen]).groupby(value[seen]).agg(["min", "max"]).to_numpy()
    falls = spans[1:, 0] < spans[:-1, 1]
    return len(falls) >= 2 * _FEWEST_TIMES and bool(falls.mean() <= 1 - _DISTINCT)
