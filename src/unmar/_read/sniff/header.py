"""The names of a table's columns, from the rows above its numbers."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from unmar._read.sniff.calendar import YEARS, is_whole
from unmar._read.sniff.cells import UNIT, Cell, Row, as_text, classify
from unmar._read.sniff.clocks import FEWEST_STEPS

Header = tuple[int | None, int, list[str]]
"""The row with the names, the first row of data, and the names."""

_NO_NAME = re.compile(rf"{UNIT.pattern}|\d+[a-z]|\W+")
"""Units, the widths and types of fields, and ruled lines."""
_LONGEST_HEADER = 6
"""More rows than this are a list of fields that describe each series."""
_COMPARED = 20, 200
"""The rows, and the numbers in each, that a row of numbers is compared with."""


@dataclass(frozen=True)
class Grid:
    """The first rows of a file, the kind of each cell, and the columns of numbers and of dates."""

    rows: Sequence[Row]
    kinds: np.ndarray
    numeric: np.ndarray
    dated: np.ndarray

    def texts(self, row: int) -> list[str]:
        return [as_text(cell) for cell in self.rows[row]]

    def over_numbers(self, cells: list[str]) -> list[str]:
        """The filled cells that stand in the numeric columns."""
        return [cell for cell, wanted in zip(cells, self.numeric, strict=False) if wanted and cell]

    def values(self, row: int) -> np.ndarray:
        """A row's first numbers. Those with thousands marks or units are NaN."""
        places = np.flatnonzero(self.numeric & (self.kinds[row] == Cell.NUMBER))[: _COMPARED[1]]
        texts = [str(self.rows[row][place]).replace(",", ".") for place in places.tolist()]
        values = np.asarray(pd.to_numeric(texts, errors="coerce"), float)
        return np.where(np.isfinite(values), values, np.nan)

    def is_worded(self, row: int) -> bool:
        """Whether a row has a word over each column of numbers."""
        return bool((self.kinds[row, self.numeric] == Cell.TEXT).all())

    def spans(self, row: int) -> bool:
        return np.count_nonzero(self.kinds[row, self.numeric]) > 0.5 * self.numeric.sum()

    def are_units(self, row: int) -> bool:
        units = sum(bool(_NO_NAME.fullmatch(cell)) for cell in self.over_numbers(self.texts(row)))
        return units > 0.5 * self.numeric.sum()


def aligned(rows: Sequence[Row], missing: frozenset[str]) -> Sequence[Row]:
    """Put a header that is one cell short over the right columns."""
    return _with_corner(_with_clock(rows), missing)


def _with_clock(rows: Sequence[Row]) -> Sequence[Row]:
    """Add an empty cell where one name, such as "Date and time", covers two columns."""
    sample = [as_text(cell) for cell in rows[2 * len(rows) // 3][:500]] if rows else []
    clock = next((i for i, cell in enumerate(sample) if re.match(r"\d\d?:\d\d", cell)), 0)
    if not clock or classify(sample[clock - 1]) is not Cell.DATE:
        return rows
    dates = (len(row) > clock and classify(row[clock - 1]) is Cell.DATE for row in rows)
    start = next(line for line, is_date in enumerate(dates) if is_date)
    above = [line for line in range(max(start - 3, 0), start) if len(rows[line]) > clock]
    both = any("time" in as_text(rows[line][clock - 1]).lower() for line in above)
    if not both or max(_reach(rows[line]) for line in above) != _reach(sample) - 1:
        return rows
    return [
        [*row[:clock], "", *row[clock : _reach(row)]] if line in above else row
        for line, row in enumerate(rows)
    ]


def _reach(row: Row) -> int:
    """The length of a row without its empty last cells."""
    return max((place + 1 for place, cell in enumerate(row) if as_text(cell)), default=0)


def _with_corner(rows: Sequence[Row], missing: frozenset[str]) -> Sequence[Row]:
    """Add the empty cell above the row names, which R leaves out of the header."""
    later = rows[len(rows) // 2 :]
    if not any(row and as_text(row[-1]) for row in later):
        return rows
    full = Counter(map(len, later)).most_common(1)[0][0]
    # Between spaces, the mark of a comment is a cell of its own.
    rows = [row[1:] if len(row) == full + 1 and row[0] == "#" else row for row in rows]
    first = next((line for line, row in enumerate(rows) if len(row) == full), 0)
    above = rows[first - 1]
    short = first and len(above) == full - 1 > 1 and classify(above[0], missing) is Cell.TEXT
    if short and any(classify(cell, missing) is Cell.NUMBER for cell in rows[first]):
        return [*rows[: first - 1], ["", *above], *rows[first:]]
    return rows


def given_header(grid: Grid, position: int) -> Header:
    """The header that the user named, and the rows of units or further names below it."""
    start = position + 1
    for row in range(start, len(grid.rows) - 1):
        inside, stamps = grid.kinds[row, grid.numeric], grid.kinds[row, grid.dated]
        worded = (inside >= Cell.DATE).sum() > (inside == Cell.NUMBER).sum()
        if Cell.TEXT in stamps or (worded and Cell.DATE not in stamps):
            start = row + 1
        elif grid.kinds[row].any():
            break
    block = [position, *filter(grid.spans, range(position + 1, start))]
    return position, start, _names(grid, position, block, start)


def find_header(grid: Grid, start: int) -> Header:
    """Choose among the rows that span the numbers, just above the row where these start."""
    block = _block_above(grid, start)
    last = len(grid.rows) - 1
    first = next((row for row in range(start, last) if grid.kinds[row].any()), last)
    if first < last and _names_in_numbers(grid, first, block):
        return first, _below_units(grid, first + 1), _names(grid, first, [first], first + 1)
    if not block and all(len(row) == len(grid.rows[first]) for row in grid.rows[:first]):
        # A list of fields, some of them blank, describes each series. The first names it.
        block = [0] * (first > 2 and grid.is_worded(0))
    if not block:
        return None, start, []
    width = len(grid.rows[first])

    def merit(row: int) -> tuple[int, ...]:
        cells, inside = grid.texts(row), grid.kinds[row, grid.numeric]
        return (
            (inside != Cell.NUMBER).any(),
            not grid.are_units(row),
            len(set(grid.over_numbers(cells))),
            inside[-1] != Cell.EMPTY,
            Cell.NUMBER not in inside,
            _reach(cells) <= width,
            any(
                re.search("(?i)date|time" if dated else "(?i)^(year|yyyy)$", cell)
                for cell, dated in zip(cells, grid.dated, strict=False)
            ),
            # Names come before units. But over one or two columns, a line of a title spans too.
            -row if grid.numeric.sum() > 2 or len(block) > _LONGEST_HEADER else row,
        )

    position = max(block, key=merit)
    return position, _below_units(grid, start), _names(grid, position, block, start)


def _below_units(grid: Grid, start: int) -> int:
    """Skip a row that numbers the columns, or has one unit for all and no label."""
    if start < len(grid.rows) - 1 and _numbers_columns(grid, start):
        return start + 1
    if start >= len(grid.rows) - 1 or grid.numeric[0] or grid.kinds[start, ~grid.numeric].any():
        return start
    worded = Cell.TEXT in grid.kinds[start] or grid.are_units(start)
    return start + (worded and Cell.NUMBER not in grid.kinds[start])


def _numbers_columns(grid: Grid, row: int) -> bool:
    """Whether a row is the (1), (2), (3) of a yearbook, or counts on over a column of text."""
    cells = [cell for cell in grid.texts(row) if cell]
    counts = [cell.strip("()[]") for cell in cells] == [str(x + 1) for x in range(len(cells))]
    if not counts or len(cells) < 3:
        return False
    worded = (grid.kinds[row + 1] >= Cell.DATE) & (grid.kinds[row] == Cell.NUMBER)
    return cells[0] != "1" or bool((worded & ~grid.numeric).any())


def _block_above(grid: Grid, start: int) -> list[int]:
    """Consecutive rows that span the numbers. Short lines may lie between."""
    above, between = start - 1, 0
    while above >= 0 and not grid.spans(above):
        between += any(char.isalnum() for cell in grid.texts(above) for char in cell)
        above -= 1
    block: list[int] = []
    while above >= 0 and grid.spans(above):
        block.insert(0, above)
        above -= 1
    if between and block:  # then it may well be a title, such as "Pixels, 2048"
        named = any(map(grid.is_worded, block))
        reach = _reach(grid.rows[block[-1]])
        close = between <= 2 or reach == _reach(grid.rows[start])
        return block if close and named and reach > 2 else []
    return block


def _names(grid: Grid, position: int, block: list[int], start: int) -> list[str]:
    """The names in one row, completed from the rows beside it where they repeat or are blank."""
    others = [row for row in block if row != position and not grid.are_units(row)]
    names = grid.texts(position)
    if others and others[-1] > position and _repeats(grid, grid.texts(others[-1])):
        names = _spread(grid, position)
    if position and position - 1 not in block:
        others.append(position - 1)  # merged cells of groups fill too few columns to span
    for row in sorted(others, key=lambda row: abs(row - position)):
        merged = row < position and not _repeats(grid, grid.texts(row))
        cells = _spread(grid, row) if merged else grid.texts(row)
        cells += [""] * (len(names) - len(cells))
        pairs = (
            zip(cells, names, strict=False) if row < position else zip(names, cells, strict=False)
        )
        joined = [
            " ".join(dict.fromkeys(filter(None, pair))) if wanted else name
            for pair, name, wanted in zip(pairs, names, grid.numeric, strict=False)
        ]
        # A few repeats, as among genes, are numbered later.
        repeats = _repeats(grid, names)
        stacked = len(block) == 2 and row in block and _repeats(grid, cells) > 0
        if (stacked or repeats >= 0.25 * grid.numeric.sum()) and _repeats(grid, joined) < repeats:
            names = joined
        if row in block and abs(row - position) == 1:
            used = grid.numeric | (len(block) == 2)
            names = [x or cell * bool(y) for x, cell, y in zip(names, cells, used, strict=False)]
    # Below a header of several rows, pandas gives the names of the labels a row of their own.
    own = grid.texts(start - 1)
    if start - 1 > block[-1] and len(own) > 1 and not grid.over_numbers(own):
        names = [cell or name for name, cell in zip(names, own + [""] * len(names), strict=False)]
    return names


def _spread(grid: Grid, row: int) -> list[str]:
    """A row of groups, with each name carried on over the numeric columns to its right."""
    cells = grid.texts(row) + [""] * (len(grid.numeric) - len(grid.rows[row]))
    for left, place in pairwise(np.flatnonzero(grid.numeric).tolist()):
        if not any(cells[left + 1 : place + 1]):
            cells[place] = cells[left]
    return cells


def _repeats(grid: Grid, names: list[str]) -> int:
    filled = grid.over_numbers(names)
    return len(filled) - len(set(filled))


def _names_in_numbers(grid: Grid, row: int, block: list[int]) -> bool:
    """Whether the first row with numbers holds names: years, wavelengths or plain counting.

    It does if they follow a pattern that the rows below lack. Under a `block` of rows that could
    be the header, only years do.
    """
    values, kinds = grid.values(row), grid.kinds[row, grid.numeric]
    below = range(row + 1, len(grid.rows))[: _COMPARED[0]]

    def stands_out(pattern: Callable[[np.ndarray], bool]) -> bool:
        return pattern(values) and sum(pattern(grid.values(x)) for x in below) <= len(below) / 10

    if block and Cell.DATE in grid.kinds[row, grid.dated]:
        return False
    years = kinds.min() >= Cell.NUMBER and _are_years(values)
    if years and not all(_are_years(grid.values(x)) for x in below):
        named = any(grid.is_worded(x) and not _repeats(grid, grid.texts(x)) for x in block)
        return not named or _even(values) or np.ptp(values) == 1
    if block:
        return False
    corner = not (grid.numeric[0] or grid.kinds[row, 0]) and grid.kinds[below, 0].all()
    if kinds.max() >= Cell.DATE or (corner and kinds.min() == Cell.NUMBER):
        return True
    if len(values) < min(len(kinds) - 1, _COMPARED[1]):
        return False
    if stands_out(lambda x: len(x) > 1 and np.array_equal(x, np.arange(len(x)))):
        return True
    if stands_out(_counts_replicates) or (len(values) == 3 and stands_out(_even)):
        # Among whole numbers, so short a pattern comes by chance.
        return not all(is_whole(grid.values(x)) for x in (row, *below))
    return stands_out(_even) or stands_out(lambda x: len(x) >= FEWEST_STEPS and _monotone(x))


def _are_years(values: np.ndarray) -> bool:
    """Years in order, or the same few under each of several groups."""
    grouped = 1 < len(set(values)) <= len(values) / 2
    return is_whole(values, *YEARS) and (_monotone(values) or grouped)


def _counts_replicates(values: np.ndarray) -> bool:
    """Whether these count from 1 in each of several groups: 1, 2, 3, 1, 2, 3."""
    ones = values == 1
    steps = (np.diff(values) == 1) | ones[1:]
    return bool(1 < ones.sum() <= len(values) / 2 and ones[0] and steps.all())


def _monotone(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(len(steps) and ((steps > 0).all() or (steps < 0).all()))


def _even(values: np.ndarray) -> bool:
    steps = np.diff(values)
    if len(steps) < 2 or not _monotone(values):
        return False
    rounding = 0.02 * np.abs(steps).max() if len(values) >= FEWEST_STEPS else 1e-9
    return bool(np.ptp(steps) <= rounding)
