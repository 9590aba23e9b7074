"""Columns of numbers that the fast parser left as text."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unmar._read.sniff.cells import (
    GAPS,
    GROUP_MARKS,
    ORNAMENTS,
    SUFFIXED,
    UNIT,
    as_text,
    number_pattern,
    number_text,
)
from unmar._read.sniff.units import common_unit

_FLAG = re.compile(
    r"[ \xa0]?([*#\u2020\u2021]{1,3}|[(\[]([A-Za-z]{1,2}|\d)[)\]]|@?[A-Za-z])| [a-z]{2,3}"
)
_NOT_A_FLAG = re.compile(r"[kKMGBTgx]|[mb]n|[kmcn][gmlsV]|min|lbs?|oz|ft|pp[mbt]|bar|hrs?|sec")
"""A magnitude or a unit changes what the number means, so it is never dropped from some cells."""

_PLAIN = {x: re.compile(rf"[-+]?(\d+[{x}]?\d*|[{x}]\d+)([eE][-+]?\d+)?", re.ASCII) for x in ".,"}


@dataclass(frozen=True)
class Parsed:
    """A column as numbers."""

    values: np.ndarray
    words: pd.Series
    """The cells that are neither numbers nor gaps, by their position."""
    below: np.ndarray
    """Marks the cells written as "<limit"; `values` holds the limit."""
    suffixes: Counter[str]
    """The flags, or the unit, that were dropped from after the numbers."""
    coded: bool
    """Whether all are digits, and some have leading zeros or more than a float can hold."""
    unit: str | None = None
    """The suffix that cells of several prefixes were converted to; "" for plain numbers."""


def texts(column: pd.Series) -> pd.Series:
    """A column as stripped text, with "" in empty cells."""
    if column.dtype.kind == "M":
        return column
    if not isinstance(column.dtype, pd.StringDtype):
        return column.astype(object).where(column.notna(), "").map(as_text).astype(str)
    return column.fillna("").astype(str).str.strip()


def parse_numbers(
    column: pd.Series, decimal: str, missing: frozenset[str], suffixed: bool = True
) -> Parsed:
    """Read a column of text, or of a workbook's mixed cells. Each distinct text is read once."""
    values, below = np.full(len(column), np.nan), np.zeros(len(column), bool)
    written = np.ones(len(column), bool)
    if column.dtype == object:
        written = np.array([type(cell) not in (int, float) for cell in column], bool)
        values[~written] = column[~written].astype(float)
    codes, distinct = pd.factorize(texts(column[written]))
    given = text = pd.Series(distinct, dtype=str)
    gaps, pattern = GAPS | missing, number_pattern(decimal)
    number = text.str.fullmatch(pattern) & ~text.isin(gaps)
    suffixes: Counter[str] = Counter()
    unit, scale = None, pd.Series(1.0, text.index)
    if suffixed and (odd := ~number & ~text.isin(gaps)).any():
        counts = pd.Series(np.bincount(codes))
        split = text[odd].str.extract(f"^{SUFFIXED.pattern}$").dropna()
        found = Counter(counts[split.index].groupby(split[1]).sum().to_dict())
        bare = counts[number].sum() + np.isfinite(values).sum()
        suffixes = _droppable(found, bare)
        dropped = list(suffixes)
        if decimal == "." and not suffixes and (common := common_unit(found, bare)):
            unit, dropped = common[0], list(found)
            scale.update(split[1].map(common[1]))
        text = text.copy()
        text.update(split[0][split[1].isin(dropped)])
        number = text.str.fullmatch(pattern) & ~text.isin(gaps)
    read = (_as_floats(text[number], decimal).reindex(text.index) * scale).to_numpy()
    values[written] = read[codes]
    below[written] = (number & text.str.startswith("<")).to_numpy(bool)[codes]
    wordy = (np.isnan(read) & ~text.isin(gaps).to_numpy())[codes]
    words = pd.Series(given[codes[wordy]].to_numpy(), np.flatnonzero(written)[wordy], dtype=str)
    digits = text[number]
    coded = digits.str.match(r"0\d|\d{16}").any() and digits.str.fullmatch(r"\d+").all()
    return Parsed(values, words, below, suffixes, bool(coded), unit)


def _as_floats(text: pd.Series, decimal: str) -> pd.Series:
    other = "," if decimal == "." else "."
    text = text.str.replace(f"[{other}{GROUP_MARKS}{ORNAMENTS}<)\t]", "", regex=True)
    text = text.str.replace("^[(\u2212\u2013]", "-", regex=True).str.replace(
        "[dD]", "e", regex=True
    )
    return pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)


def _droppable(suffixes: Counter[str], bare: int) -> Counter[str]:
    """One unit that all numbers of a column carry, or flags that leave their values as they are."""
    if not bare and len(suffixes) == 1 and UNIT.fullmatch(min(suffixes).strip()):
        return suffixes if not min(suffixes)[0].isalpha() else Counter()
    for suffix, count in suffixes.items():
        # A letter that touches the number is also how names (3a) and slips of the hand look.
        doubtful = suffix.isalpha() and (count < 2 or suffixes.total() > bare)
        if doubtful or not _FLAG.fullmatch(suffix) or _NOT_A_FLAG.fullmatch(suffix.strip()):
            return Counter()
    return suffixes if bare or all(map(str.islower, suffixes)) else Counter()


def plain_number(text: str, value: float, decimal: str) -> str:
    """A cell as any program reads it, with its own digits where these are already plain."""
    bare = text.strip()
    if _PLAIN[decimal].fullmatch(bare):
        return bare.replace(",", ".")
    return text if np.isnan(value) else "<" * bare.startswith("<") + number_text(float(value))
