"""Finding where the table starts in a grid of cells, and what its columns hold."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._read.sniff.cells import SUFFIXED, Cell, Row, as_text, classify
from unmar._read.sniff.header import Grid, aligned, find_header, given_header

_FEWEST_RECORDS = 5
"""Fewer rows do not show what is usual."""


@dataclass(frozen=True)
class Layout:
    """Positions count rows of the grid from zero."""

    header: int | None
    start: int
    names: list[str]
    headings: list[list[str]]
    """The rows of names and units, which come again where files were joined."""
    kinds: list[Cell]
    """What each column mostly holds, as far as the first rows show."""
    fill: float
    """How many cells a typical row fills."""
    missing: frozenset[str]
    """The given gap markers, and words that recur among the numbers."""

    key: int | None
    """The column that each record has its date or its number in."""

    @cached_property
    def numeric(self) -> list[int]:
        return [place for place, kind in enumerate(self.kinds) if kind is Cell.NUMBER]

    def is_remark(self, row: Sequence[str], missing: frozenset[str]) -> bool:
        """Whether a line among the records says something else, such as a setting or an event.

        It is shorter than they are, and has a word for its key or a sentence for its readings.
        """
        if sum(map(bool, row)) >= self.fill:
            return False
        kinds = dict(enumerate(classify(text, missing) for text in row))
        numbers = sum(kinds.get(place) is Cell.NUMBER for place in self.numeric)
        if self.key is not None and kinds.get(self.key) is Cell.TEXT:
            return 2 * numbers < len(self.numeric)
        keyless = self.key is not None and not kinds.get(self.key)
        places = kinds if keyless else self.numeric
        return not numbers and any(kinds.get(x) is Cell.TEXT and " " in row[x] for x in places)

    def describe(self, notes_below: int, unit: str) -> str:
        """Where the table was found, as the end of a sentence."""
        parts = ["no header" if self.header is None else f"header on {unit} {self.header + 1}"]
        if self.start > (0 if self.header is None else self.header + 1):
            parts.append(f"data from {unit} {self.start + 1}")
        if notes_below:
            plural = "s" * (notes_below > 1)
            parts.append(f"{notes_below} {unit}{plural} of notes or totals left out below")
        return ", ".join(parts)


def find_layout(rows: Sequence[Row], header: int | bool | None, missing: frozenset[str]) -> Layout:
    """Find the table in the first rows of a file. `header` is a row number from 1, or False."""
    rows = aligned(rows, missing)
    kinds = np.zeros((len(rows), max(map(len, rows), default=0)), int)
    for line, row in enumerate(rows):
        kinds[line, : len(row)] = [classify(cell, missing) for cell in row]
    _mark_suffixed(rows, kinds)
    given = None if header is None or header is False else max(header, 1) - 1
    below = 0 if given is None else given + 1
    body = (below + np.flatnonzero((kinds[below:] == Cell.NUMBER).any(axis=1))).tolist()
    if not body:
        raise InputError(
            "No table of numbers was found: check the file, or pass `separator` or `header`."
        )
    # The later rows with numbers show what the columns hold; titles are above them.
    prose = _prose(rows, kinds, body)
    body = [line for line in body if not prose[line]] or body
    body = body[len(body) // 3 :]
    missing |= _mark_recurring(rows, kinds, body)
    numeric = _mostly_numbers(kinds[body])
    dated = (kinds[body] == Cell.DATE).mean(axis=0) > 0.5
    fill = float(np.median((kinds[body] > 0).sum(axis=1)))
    if not numeric.any():
        raise InputError(
            "No column holds mostly numbers: name a word that marks a gap in `missing`, or "
            "pass `separator` if the columns are run together."
        )

    grid = Grid(rows, kinds, numeric, dated)
    if given is not None:
        position, start, names = given_header(grid, given)
    else:
        start = _first_data_row(np.where(prose[:, None], 0, kinds), numeric, dated, fill)
        position, names = None, []
        if header is None:
            position, start, names = find_header(grid, start)
    while start < len(rows) - 1 and _is_ruled(rows[start], numeric):
        start += 1
    width = max(len(names), *(len(rows[row]) for row in body), len(rows[start]))
    worded = (kinds[body] >= Cell.DATE).any(axis=0)
    common = np.select([numeric, dated, worded], [Cell.NUMBER, Cell.DATE, Cell.TEXT], Cell.EMPTY)
    return Layout(
        position,
        start,
        names + [""] * (width - len(names)),
        [] if position is None else [grid.texts(row) for row in range(position, start)],
        [*map(Cell, common), Cell.EMPTY][:width],
        fill,
        missing,
        _key(grid, body),
    )


def _key(grid: Grid, body: list[int]) -> int | None:
    """The first column of dates, or else the first of all if it nearly always rises."""
    if grid.dated.any():
        return int(grid.dated.argmax())
    firsts = [str(grid.rows[line][0]).replace(",", ".") for line in body]
    steps = pd.Series(pd.to_numeric(firsts, errors="coerce")).dropna().diff().dropna()
    return 0 if grid.numeric[0] and (steps > 0).mean() > 0.8 else None


def _is_ruled(row: Row, numeric: np.ndarray) -> bool:
    """Whether a line is blank, an empty comment, or dashes even in the place of its labels."""
    texts = [as_text(cell) for cell in row]
    dashes = [bool(re.fullmatch(":?-{3,}:?", text)) for text in texts if text]
    return texts in ([], ["#"]) or (len(dashes) > 1 and all(dashes) and not numeric.all())


def _prose(rows: Sequence[Row], kinds: np.ndarray, body: list[int]) -> np.ndarray:
    """The rows with numbers that can be no records, such as a legend or an instrument's settings.

    Where records begin with a number or a date, these begin with a word and differ in length.
    """
    later, lengths = body[2 * len(body) // 3 :], np.array([len(row) for row in rows])
    keyed = np.isin(kinds[:, 0], (Cell.NUMBER, Cell.DATE))
    if len(later) < _FEWEST_RECORDS or keyed[later].mean() < 0.9:
        return np.zeros(len(rows), bool)
    commented = np.array([bool(row) and as_text(row[0])[:1] in ("#", "*") for row in rows])
    unlike = commented | (lengths != np.bincount(lengths[later]).argmax())
    return np.asarray(unlike & (kinds[:, 0] == Cell.TEXT) & (kinds == Cell.NUMBER).any(axis=1))


def _mostly_numbers(kinds: np.ndarray) -> np.ndarray:
    return (kinds == Cell.NUMBER).sum(axis=0) >= np.maximum((kinds >= Cell.DATE).sum(axis=0), 1)


def _mark_suffixed(rows: Sequence[Row], kinds: np.ndarray) -> None:
    """Take "12 kg" and "144 b" for numbers if the suffix is in more rows than a header has."""
    places, gapped = defaultdict(list), set[int]()
    for line, place in np.argwhere(kinds == Cell.TEXT).tolist():
        found = SUFFIXED.fullmatch(as_text(rows[line][place]))
        if place and found and not found[2][0].isalpha():
            places[found[2]].append((line, place))
            gapped |= {line} if found[1] == ":" else set()
    for cells in places.values():
        common = len({line for line, _ in cells}) >= 3 and cells[-1][0] >= len(rows) // 3
        for line, place in cells:
            if common or line in gapped:  # no header has a flagged gap
                kinds[line, place] = Cell.NUMBER


def _mark_recurring(rows: Sequence[Row], kinds: np.ndarray, body: list[int]) -> set[str]:
    """Take a word that recurs in the numeric columns for a gap, and return such words."""
    strays = np.argwhere((kinds[body] == Cell.TEXT) & _mostly_numbers(kinds[body]))
    counts = Counter(as_text(rows[body[line]][place]) for line, place in strays.tolist())
    markers = {word for word, count in counts.items() if count > 1}
    for line, place in np.argwhere(kinds == Cell.TEXT).tolist() if markers else ():
        if as_text(rows[line][place]) in markers:
            kinds[line, place] = Cell.GAP
    return markers


def _first_data_row(kinds: np.ndarray, numeric: np.ndarray, dated: np.ndarray, fill: float) -> int:
    numbers = (kinds[:, numeric] == Cell.NUMBER).sum(axis=1)
    words = (kinds[:, numeric] >= Cell.DATE).sum(axis=1)
    filled = (kinds > 0).sum(axis=1)
    undated = (kinds[:, dated] == Cell.TEXT).any(axis=1)
    data = (numbers > 0) & (numbers >= words) & ~undated
    # A header ends a run of data rows, and the table is the longest run.
    stamped = (kinds[:, dated] == Cell.DATE).any(axis=1)
    spans = (kinds[:, numeric] > 0).sum(axis=1) >= 0.5 * numeric.sum()
    breaks = (words > 0) & (numbers == 0) & spans & ~stamped | undated
    # Below the first full record, a much shorter row is a remark.
    breaks &= (filled >= max(fill - 1, 2)) | (np.cumsum(data & (filled >= fill)) == 0)
    runs = np.cumsum(breaks)
    cells = np.bincount(runs, weights=numbers * data)
    # An earlier run is part of the table, cut off by a bad row, if it is more than a few rows.
    lengths = np.bincount(runs, weights=data & (filled >= 0.5 * fill))
    chosen = int(np.flatnonzero((cells == cells.max()) | (lengths > 6))[0])
    members = np.flatnonzero(runs == chosen)
    if breaks[members[0]]:
        return int(members[0]) + 1
    wide = members[data[members] & (filled[members] >= 0.5 * fill)]
    start = int(wide[0] if len(wide) else np.argmax(numbers > 0))
    while (
        start > 0
        and data[start - 1]
        and words[start - 1] == 0
        and kinds[start - 1, 0] == kinds[start, 0] != Cell.TEXT
    ):
        start -= 1
    return start
