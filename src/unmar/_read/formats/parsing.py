"""Handing the body of a text table to pandas."""

import io
import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._errors import InputError


@dataclass(frozen=True)
class Dialect:
    """How to parse. Columns other than `numbers` stay text."""

    separator: str
    decimal: str
    width: int
    numbers: frozenset[int]
    gaps: list[str]
    digits: dict[int, int]
    """The columns whose first cells are all digits, and how many digits the shortest has."""
    padded: bool = False
    """Whether spaces may follow a separator."""


class TooManyCells(InputError):
    """A line has more cells than the table."""


def parse_body(body: Path | bytes, dialect: Dialect, skip: int) -> pd.DataFrame:
    """Parse the lines after the first `skip`. A column that floats would harm stays text."""
    try:
        return _parse(body, dialect, skip)
    except pd.errors.ParserError as error:
        if "fields in line" in str(error):
            raise TooManyCells(str(error)) from None
        raise InputError(
            f"The table cannot be parsed ({str(error).strip()}): look for a quotation mark that "
            "is not closed."
        ) from None


def _parse(body: Path | bytes, dialect: Dialect, skip: int) -> pd.DataFrame:
    numbers = sorted(dialect.numbers)
    worded = sorted(set(range(dialect.width)) - dialect.numbers)
    # "NA" is a gap among numbers and a name among labels. Gaps by column cost time per column,
    # and converters per row. pandas matches their output against the gaps too, so they add a
    # space, which is stripped with the rest of a label's padding.
    typing: dict[str, Any] = {
        "converters": dict.fromkeys(worded, " {}".format) or None,
        "na_values": dialect.gaps,
    }
    if worded and len(numbers) <= 100:
        typing = {
            "dtype": dict.fromkeys(worded, str),
            "na_values": dict.fromkeys(numbers, dialect.gaps),
        }
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            body if isinstance(body, Path) else io.BytesIO(body),
            sep=r"\s+" if dialect.separator == " " else dialect.separator,
            decimal=dialect.decimal,
            header=None,
            names=list(range(dialect.width)),
            skiprows=skip,
            compression=None,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=dialect.padded,
            **typing,
        )
    if not numbers:
        return frame
    kinds = [dtype.kind for dtype in frame.dtypes]
    failed = {place for place in numbers if kinds[place] not in "iuf"}
    if not failed:
        # One block of floats makes every later step quick on a wide table.
        values = (frame[numbers] if worded else frame).to_numpy(np.float64)
        failed = _codes(body, dialect, values)
    if failed:
        return _parse(body, replace(dialect, numbers=dialect.numbers - failed), skip)
    block = pd.DataFrame(values, columns=numbers, copy=False)
    return pd.concat([frame[worded], block], axis=1).sort_index(axis=1) if worded else block


def _codes(body: Path | bytes, dialect: Dialect, values: np.ndarray) -> set[int]:
    """The columns that may have lost digits or leading zeros below the rows that were sniffed."""
    places = {place: column for column, place in enumerate(sorted(dialect.numbers))}
    whole = {place: values[:, places[place]] for place in dialect.digits if place in places}
    long = {place for place, column in whole.items() if np.fmax.reduce(column) >= 10**15}
    # A code keeps its length, so it has leading zeros where its number is shorter than the first.
    short = {
        place
        for place, column in whole.items()
        if dialect.digits[place] > 2 and np.fmin.reduce(column) < 10 ** (dialect.digits[place] - 1)
    }
    if short:
        data = body.read_bytes() if isinstance(body, Path) else body
        # A pattern that starts with fixed bytes is found without trying it at every place.
        leads = {re.escape(dialect.separator), '"', "\n", " "}
        if any(re.search(rf"{lead}0\d\d".encode(), data) for lead in leads):
            return long | short
    return long
