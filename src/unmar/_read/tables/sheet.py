"""A sample sheet: a row for each sample, with its name, its group and whatever else is known."""

import csv
import io
from collections.abc import Callable
from datetime import date
from pathlib import Path

import pandas as pd

from unmar._errors import InputError
from unmar._labels import listing
from unmar._read.formats.workbook import open_sheets
from unmar._read.sniff.cells import as_text
from unmar._read.source import open_source, utf8_bytes
from unmar._read.tables.names import unique_names

_SEPARATORS = "\t;,| "


def read_sheet(
    path: Path, samples: list[str], plain: Callable[[str], str], features: list[str]
) -> pd.DataFrame:
    """The sheet's other columns as text, with a row for each of the `samples`, in their order.

    The names decide how it is read: the separator and the column in which most of them are found,
    once `plain` has shortened them.
    """
    wanted = set(samples)

    def found(column: pd.Series) -> int:
        return len(wanted.intersection(column.map(plain)))

    grids = [grid for grid in grids_of(path) if grid.shape[1] > 1]
    if not grids:
        raise InputError(f"{path.name} must give each sample's name, and then its group.")
    grid = max(grids, key=lambda each: each.apply(found).max())
    key = grid.apply(found).idxmax()
    names = grid[key].map(plain)
    if absent := sorted(wanted - set(names), key=samples.index):
        turned = grid.isin(set(features)).sum().max() >= len(grid) / 2 and not found(grid[key])
        way_out = "make the names match, or leave those samples out"
        raise InputError(
            f"{path.name} lacks the samples {listing(absent)}. It has "
            f"{listing(list(grid[key].tail(3)))}: "
            + (
                "these are columns of the table, so turn it with `transpose`."
                if turned
                else way_out + "."
            )
        )

    body = grid[names.isin(wanted)].assign(sample=names).drop(columns=key).drop_duplicates()
    body = body.set_index("sample")
    if body.index.has_duplicates:
        twice = listing(body.index[body.index.duplicated()].tolist())
        raise InputError(f"{path.name} has different lines for {twice}: keep one for each sample.")
    body = body.loc[samples, (body != "").any()]
    if body.empty:
        raise InputError(f"{path.name} must give each sample's name, and then its group.")
    above = grid.iloc[: names.isin(wanted).argmax()]
    return body.set_axis(_header(above, list(body)), axis=1)


def grids_of(path: Path) -> list[pd.DataFrame]:
    """The cells of each sheet of a workbook, or of a text under each separator, by line."""
    source = open_source(path)
    if source.kind == "workbook":
        sheets = open_sheets(source)[0].values()
        grids = [pd.DataFrame(x, range(1, len(x) + 1), dtype=object).map(_text) for x in sheets]
    elif source.kind == "text":
        text = utf8_bytes(source, None)[0][:].decode()
        grids = [_grid(text, separator) for separator in _SEPARATORS]
    else:
        raise InputError(f"{path.name} must be saved as text or as a workbook.")
    return [grid.fillna("").map(str.strip) for grid in grids]


def _text(cell: object) -> str:
    """A workbook gives midnight as a bare date."""
    return as_text(pd.Timestamp(cell) if isinstance(cell, date) else cell)


def _grid(text: str, separator: str) -> pd.DataFrame:
    lines = ("" if line.startswith("# ") else line for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        ended = [(reader.line_num, row) for row in reader if row]
    except csv.Error:
        return pd.DataFrame()
    rows = [row for _, row in ended]
    # R writes no title above the names of the rows, and quotes what it writes.
    if len(rows) > 1 and len(rows[0]) + 1 == len(rows[1]) and (len(rows[0]) > 1 or text[0] == '"'):
        rows[0].insert(0, "")
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    return pd.DataFrame(rows, [number for number, _ in ended])


def _header(above: pd.DataFrame, places: list[int]) -> list[str]:
    """The titles of these columns: the first line `above` the samples that has the most.

    A line with text in its first cell alone is a caption.
    """
    lines = above[(above.iloc[:, 1:] != "").any(axis=1)]
    line = lines.loc[(lines[places] != "").sum(axis=1).idxmax()] if len(lines) else {}
    return unique_names([line.get(place) or f"column {place + 1}" for place in places])
