"""What the text of a cell means: a number, a gap or a word."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

from unmar._errors import InputError
from unmar._read.sniff.spellings import looks_timed

Row = Sequence[Any]

_GAP_WORDS = (
    *("", "-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "...", "\u2026", ":"),
    *("\\N", "<NA>"),
    *("NA", "N/A", "N.A.", "NaN", "-NaN", "null", "(null)", "none", "nil", "missing", "no data"),
    *("#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!", "#NAME?"),
    *("1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
GAPS = frozenset(
    form for word in _GAP_WORDS for form in (word, word.lower(), word.upper(), word.capitalize())
)
GROUP_MARKS = "'\u2019 \u00a0\u202f\u2009"
ORNAMENTS = "$\u20ac\u00a3\u00a5\u20b9%"
_PLAIN = re.compile(r"-?\d+(?:([.,])(?:\d\d?|\d{4,}))?", re.ASCII)
_WORD = re.compile(r"[^\W\d_]+|\d+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
UNIT = re.compile(
    r"[\[(].*[\])]|.*[%\u00b0\u00b5\u03bc].*|\w{1,4}/\w{1,3}|[-$\u20ac\u00a3]|units?"
    r"|pp[mbt]v?|[kmcn]?[gm]|[kM]?Wh?|[hk]?Pa|m?bar|m?[sVA]|min|[Dd]eg ?\w*|lux|rpm|k?Hz|USD|EUR"
    r"|dBm?|[KMGT]i?B|mph|kts?|in|inHg|ft|psi"
)
SUFFIXED = re.compile(r"(<?[-+\u2212]?[\d.,]*\d|:)([ \xa0]?[^\d\s.,;:|+-][^\s,;]{0,7})")
"""A number, or the gap ":", and a short word after it: a flag or a unit."""


class Cell(IntEnum):
    EMPTY = 0
    GAP = 1
    NUMBER = 2
    DATE = 3
    TEXT = 4


@cache
def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, as people write it.

    That allows thousands marks, a currency or percent sign, accountants' brackets, and a leading
    "<" for a value below a detection limit.
    """
    mark, other = re.escape(decimal), re.escape("," if decimal == "." else ".")
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{other}{GROUP_MARKS}]\d{{3}})+|[1-9]\d?(?:{other}\d\d)+{other}\d{{3}}"
    )
    digits = rf"(?:(?:{grouped}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eEdD][-+]?\d+)?"
    ornament, sign = f"[ \u00a0]?[{ORNAMENTS}][ \u00a0]?", "[-+\u2212\u2013]"
    dressed = rf"(?:{ornament})?{sign}?{digits}(?:{ornament})?"
    return rf"(?:<\s*)?{sign}?{dressed}|\({dressed}\)|{sign}?(?:inf|Inf|INF|[Ii]nfinity)"


@lru_cache(maxsize=2**16)
def _readings(text: str) -> tuple[bool, bool]:
    """Whether the text is a number with a decimal point, and with a decimal comma."""
    if plain := _PLAIN.fullmatch(text):
        return plain[1] != ",", plain[1] != "."
    point, comma = (_compiled(mark).fullmatch(text) is not None for mark in ".,")
    return point, comma


@cache
def _compiled(decimal: str) -> re.Pattern[str]:
    return re.compile(number_pattern(decimal), re.ASCII)


def classify(value: Any, missing: frozenset[str] = frozenset()) -> Cell:
    """What a cell of a text file or a workbook holds, under either decimal mark."""
    if isinstance(value, str):
        text = value.strip()
        if _PLAIN.fullmatch(text):
            return Cell.NUMBER
        if not text:
            return Cell.EMPTY
        if any(_readings(text)):
            return Cell.NUMBER
        if text in GAPS or text in missing or not text.strip("*"):
            return Cell.GAP
        return Cell.DATE if looks_timed(text) else Cell.TEXT
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return Cell.DATE
    return Cell.TEXT if isinstance(value, bool) else Cell.NUMBER


def is_number(cell: Any) -> bool:
    """Whether a cell is a number, with or without a flag or a unit."""
    return classify(cell) is Cell.NUMBER or bool(SUFFIXED.fullmatch(as_text(cell)))


def as_text(value: Any) -> str:
    """A cell as a label."""
    return (number_text(value) if isinstance(value, float) else str(value)).strip()


def number_text(value: float) -> str:
    """The shortest text that reads back as this number. A whole number has no decimal point."""
    return str(int(value)) if abs(value) < 2**63 and value.is_integer() else str(value)


@lru_cache(maxsize=2**16)
def plain_name(name: str) -> str:
    """The words of a column's name in lower case, without a unit in brackets: "site id"."""
    bare = name.partition("(")[0].partition("[")[0]
    return " ".join(_WORD.findall(_HUMP.sub(" ", bare).lower()))


def choose_decimal(columns: Iterable[Sequence[Any]], points_may_group: bool) -> str | None:
    """The decimal mark of some numeric columns, or None if no cell depends on it.

    "1,234" reads both ways. Other cells usually decide; if they do not, it is an error.
    """
    votes: Counter[str] = Counter()
    doubtful = None
    for column in columns:
        marked, bare = [], 0
        for text in (cell.strip() for cell in column if isinstance(cell, str)):
            point, comma = _readings(text)
            if point != comma:
                votes["." if point else ","] += 1
            elif point and ("," in text or "." in text):
                marked.append(text)
            else:
                bare += point
        if marked:
            doubtful = marked[0]
            # Fixed decimals leave no bare integers, and trimmed ones not always three digits.
            if len(marked) >= 8 and bare >= 2 and ("," in doubtful or points_may_group):
                votes["." if "," in doubtful else ","] += 1
        if votes.total() > 500:
            break
    if votes:
        return votes.most_common(1)[0][0]
    if doubtful is None:
        return None
    if "." in doubtful and not points_may_group:
        return "."
    raise InputError(
        f'In "{doubtful}" the mark could be a decimal mark or a thousands mark, and no other cell '
        'tells which: pass `decimal="."` or `decimal=","` to name the decimal mark.'
    )
