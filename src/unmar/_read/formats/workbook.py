"""One sheet of an xlsx, xls or ods file."""

import inspect
import io
import re
import zipfile
from collections.abc import Iterator
from datetime import date, datetime
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._inputs.choice import choose
from unmar._inputs.containers import damage_explained
from unmar._labels import listing
from unmar._linalg.memory import free_bytes
from unmar._read.raw import Raw, Reading
from unmar._read.sniff.cells import Cell, as_text, classify
from unmar._read.sniff.footer import count_filled, find_end, left_out_warnings
from unmar._read.sniff.layout import find_layout
from unmar._read.source import Source

Grid = list[list[Any]]

_HEAD_ROWS = 400
"""The layout is judged from the last two thirds of these, so a preamble may fill 130 rows."""
_BYTES_PER_CELL = 40
"""Every cell up to the last filled one is made, in the parser and again as a Python list."""
_FILLED_CELL = re.compile(rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</c>', re.DOTALL)
_FAR = (1000, 100)
"""So many empty rows, or columns, do not lie inside a table."""
_EMPTY_GRID = 10**7
"""A grid of this many cells is worth a look at what it holds before it is made."""


def open_sheets(
    source: Source, wanted: str | int | None = None
) -> tuple[dict[str, Grid], list[str], list[str]]:
    """The sheet that is `wanted` or all visible ones, the others' names, and the stray cells."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with damage_explained(source.name), source.open() as file:
        is_ods = zipfile.is_zipfile(file) and "content.xml" in zipfile.ZipFile(file).namelist()
        trimmed, strays = _without_strays(file, source.name)
        book = CalamineWorkbook.from_filelike(trimmed)
        sheets = [x for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
        names = [x.name for x in sheets if x.visible == SheetVisibleEnum.Visible]
        if wanted is not None:
            names = [choose(dict.fromkeys(book.sheet_names, 0), wanted, source.name, "sheet")[0]]
        grids = {name: _cells(book, name, knows_merges=not is_ods) for name in names}
    return grids, [name for name in book.sheet_names if name not in grids], strays


def read_workbook(source: Source, reading: Reading) -> Raw:
    """Read the sheet that is named, or the visible one with the numbers."""
    grids, others, strays = open_sheets(source, reading.sheet)
    sizes = {name: _count_numbers(grid) for name, grid in grids.items()}
    if reading.sheet is None and others and not any(sizes.values()):
        hidden = listing([f'"{name}"' for name in others])
        raise InputError(f"No visible sheet of {source.name} has numbers: try `sheet` {hidden}.")
    name, note = choose(sizes, None if reading.sheet is None else min(grids), source.name, "sheet")
    grid = grids[name]
    head = grid[: int(reading.header or 0) + _HEAD_ROWS]
    layout = find_layout(head, reading.header, frozenset(reading.missing))
    rows = grid[layout.start :]
    end, kept = (max(count, 1) for count in find_end(rows, layout))
    warnings = left_out_warnings(grid[: layout.start], rows[end:], layout)
    if strays:
        warnings.append(f"Stray cells far from the table are left out: {listing(strays)}.")
    return Raw(
        pd.DataFrame(rows[:end], dtype=object),
        None if layout.header is None else layout.names,
        f'workbook, sheet "{name}", {layout.describe(count_filled(rows[end:]), "row")}',
        partial(_written, rows[:kept]),
        layout.start + 1,
        layout,
        reading.decimal,
        warnings=warnings,
        passed_over=note,
    )


def _written(rows: Grid) -> Iterator[list[str]]:
    # Midnight comes as a bare date, which would give its column two formats.
    timed = {x for row in rows for x, cell in enumerate(row) if isinstance(cell, datetime)}
    for row in rows:
        texts = [cell if isinstance(cell, str) else as_text(cell) for cell in row]
        for place in timed:
            texts[place] += " 00:00:00" * (type(row[place]) is date)
        yield texts


def _count_numbers(grid: Grid) -> float:
    sample = grid[:: max(len(grid) // 100, 1)]
    numbers = sum(classify(cell) is Cell.NUMBER for row in sample for cell in row)
    return numbers * len(grid) / max(len(sample), 1)


def _cells(book: Any, name: str, knows_merges: bool) -> Grid:
    """The sheet without its blank margins. A cell that is merged downwards fills its rows."""
    # From 0.12, calamine must be asked for the merged cells. Earlier it has no such option.
    asks = "load_merged_cells" in inspect.signature(book.get_sheet_by_name).parameters
    sheet = book.get_sheet_by_name(name, **{"load_merged_cells": knows_merges} if asks else {})
    grid: Grid = sheet.to_python(skip_empty_area=False)
    while grid and _is_blank(grid[-1]):
        grid.pop()
    for (top, left), (bottom, right) in (knows_merges and sheet.merged_cell_ranges) or ():
        # A block that starts the sheet is a title, or the corner of a header.
        if (top or left == right) and top < len(grid) and left < len(grid[top]):
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
    width = len(grid[0]) if grid else 0
    while width and _is_blank(row[width - 1] for row in grid):
        width -= 1
    return [row[:width] for row in grid] if grid and width < len(grid[0]) else grid


def _is_blank(cells: Any) -> bool:
    return not any(cell != "" and as_text(cell) for cell in cells)


def _without_strays(file: IO[bytes], name: str) -> tuple[IO[bytes], list[str]]:
    """One cell far out makes a huge grid out of a tiny xlsx file. Take such cells out."""
    strays: list[str] = []
    changed = {}
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    for member in archive.namelist() if archive else ():
        if archive and re.fullmatch(r"xl/worksheets/[^/]*\.xml", member):
            with archive.open(member) as sheet:
                corner = re.search(rb'<dimension ref="[^"]*?([A-Z]+)(\d+)"', sheet.read(4096))
            size = _column(corner[1]) * int(corner[2]) if corner else 0
            # A filled cell takes more than ten bytes of XML.
            if size > max(_EMPTY_GRID, archive.getinfo(member).file_size / 10):
                changed[member] = _near_cells(archive.read(member), name, strays)
            elif _BYTES_PER_CELL * size > free_bytes():
                raise InputError(f"A sheet of {name} does not fit in memory: export it as CSV.")
    if archive and changed:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as copy:
            for member in archive.namelist():
                copy.writestr(member, changed.get(member) or archive.read(member))
    file.seek(0)
    return file, strays


def _near_cells(xml: bytes, name: str, strays: list[str]) -> bytes:
    """A sheet's XML without the few cells beyond a wide gap, which are added to `strays`."""
    places = np.array([(int(x[2]), _column(x[1])) for x in _FILLED_CELL.finditer(xml)], int)
    if not len(places):
        return xml
    reach = []
    for along, far in zip(np.sort(places.T), _FAR, strict=True):
        # Only the last tenth of the cells can be strays.
        gaps = [x for x in np.flatnonzero(np.diff(along) > far) if x >= 0.9 * len(along) - 1]
        reach.append(along[gaps[0] if gaps else -1])
    if _BYTES_PER_CELL * int(reach[0]) * int(reach[1]) > free_bytes():
        last = list(_FILLED_CELL.finditer(xml))[-1]
        raise InputError(
            f"A sheet of {name} reaches to cell {(last[1] + last[2]).decode()}, which does not fit "
            "in memory: clear the stray cells, or export it as CSV."
        )

    def kept(cell: re.Match[bytes]) -> bytes:
        if int(cell[2]) <= reach[0] and _column(cell[1]) <= reach[1]:
            return cell[0]
        strays.append((cell[1] + cell[2]).decode())
        return b""

    return re.sub(rb"<dimension [^>]*/>", b"", _FILLED_CELL.sub(kept, xml), count=1)


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
