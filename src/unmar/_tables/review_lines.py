"""From the lines of a review, as people write them, to the cells of a table that they mean."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._events.faults import EVERY_COLUMN
from unmar._inputs.records import Records
from unmar._labels import listing
from unmar._read.tables.review import NEEDED, read_review
from unmar._tables.findings import EVERY_COLUMN_NAME
from unmar._tables.review import DECISIONS, Line, Review
from unmar._tables.review_rows import Misread, RowFinder
from unmar._tables.times import Arrangement

_OPTIONAL = ("kind", "size", "grade", "note")
_UNNAMED_KIND = "marked"


def settle_review(
    given: Any, records: Records, arrangement: Arrangement, protected: tuple[int, ...]
) -> Review | None:
    """The option `review` on these records, or None if it decides nothing."""
    source, lines = _as_text(given)
    lines = lines[lines["decision"] != ""]
    if lines.empty:
        return None
    columns = records.labels.columns
    names = [str(name) for name in (range(records.matrix.shape[1]) if columns is None else columns)]

    # A spreadsheet writes 03/04/2025 for either of two days. One of them may fit the table.
    readings, refusals = [], []
    for finder in RowFinder.for_texts([*lines["start"], *lines["end"]], records, arrangement):
        decided: list[Line] = []
        try:
            for number, line in zip(lines.index, lines.to_dict("records"), strict=True):
                with _blamed_on(source.format(number)):
                    decided.append(_line(line, names, finder, protected))
            readings.append(Review(tuple(decided)))
        except InputError as refusal:
            refusals.append((len(decided), refusal))
    if not readings:
        raise max(refusals, key=lambda refusal: refusal[0])[1]
    if not readings[0].lines.equals(readings[-1].lines):
        raise InputError(
            "The dates of the review fit the table with the day first, and with the month first: "
            "write them as in 2025-04-03."
        )
    return readings[0]


def _as_text(given: Any) -> tuple[str, pd.DataFrame]:
    """How to name a line in a message, and the lines."""
    if isinstance(given, str | os.PathLike):
        name = Path(given).name.replace("{", "{{").replace("}", "}}")
        source, lines = f"Line {{}} of {name}", read_review(Path(given))
    elif hasattr(given, "columns"):
        frame = pd.DataFrame(
            {str(x).casefold(): list(given[x]) for x in given.columns}, dtype=object
        )
        source = "Row {} of the review"
        lines = frame.map(lambda cell: str(cell).strip()).mask(frame.isna(), "")
        lines.index = getattr(given, "index", lines.index)
    else:
        raise InputError(f"`review` must be a frame like `events`, or its CSV file, not {given!r}.")
    if absent := [name for name in NEEDED if name not in lines]:
        raise InputError(f"The review lacks {listing(absent)}: start from `events`.")
    lines = lines.loc[:, ~lines.columns.duplicated()]
    return source, lines.reindex(columns=[*NEEDED, *_OPTIONAL], fill_value="")


@contextmanager
def _blamed_on(place: str) -> Iterator[None]:
    try:
        yield
    except Misread as cause:
        raise InputError(f"{place} {cause}") from None


def _line(
    line: dict[str, str], names: list[str], finder: RowFinder, protected: tuple[int, ...]
) -> Line:
    decision, kind = line["decision"].casefold(), line["kind"].casefold()
    if decision not in DECISIONS:
        raise Misread(f'decides "{line["decision"]}": choose from {listing(DECISIONS[1:])}.')
    column = _column(line["column"], names)
    if column in protected and decision != "keep":
        raise Misread(
            f'would change "{names[column]}", which is in `protect`: drop one of the two.'
        )
    listed = bool(line["grade"]) or kind == "spike"
    stretch = finder.find(line["start"], line["end"] or line["start"], listed)
    size, offsets = _number(line["size"]), np.zeros(len(stretch.rows))
    if decision == "correct":
        if column == EVERY_COLUMN:
            raise Misread("corrects all columns by one size: give each column a line of its own.")
        if not np.isfinite(size):
            raise Misread(f'corrects by "{line["size"]}": give a number as its size.')
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", line["size"]):
            raise Misread(
                f'corrects by "{line["size"]}", where the comma may be a decimal mark or a '
                "thousands mark: write the size without one."
            )
        offsets += size * (stretch.progress if kind == "drift" else 1)
    kind = kind or _UNNAMED_KIND
    return Line(column, stretch.rows, kind, size, decision, line["note"], offsets, stretch.window)


def _column(name: str, names: list[str]) -> int:
    if name in names:
        return names.index(name)
    if name.casefold() == EVERY_COLUMN_NAME:
        return EVERY_COLUMN
    alike = [place for place, other in enumerate(names) if _plain(other) == _plain(name)]
    if len(alike) != 1:
        raise Misread(f'names the column "{name}", but the table has {listing(names, 12)}.')
    return alike[0]


def _plain(name: str) -> str | float:
    """A name as it may come back from a spreadsheet, or from a person's typing."""
    return number if np.isfinite(number := _number(name)) else " ".join(name.casefold().split())


def _number(text: str) -> float:
    return float(pd.to_numeric(text.replace(",", ".").replace("\u2212", "-"), errors="coerce"))
