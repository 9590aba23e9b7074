"""Writing a table in its input's own layout, and the list of what cleaning changed.

A text table is the input with some cells replaced. Every other cell is copied from the file, and
never goes through a float.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unmar._blocks.writing import write_npy
from unmar._errors import InputError
from unmar._formulas import as_plain_text
from unmar._linalg.arrays import marked_places, to_numpy
from unmar._read.sniff.cells import number_text
from unmar._read.table import Origin, Table
from unmar._read.tables.streamed import LargeParquet
from unmar._tables.findings import Findings, names_at
from unmar._tables.outputs import REASONS, SOURCES, Cells
from unmar._write.output import write_csv
from unmar._write.parquet import write_parquet


class _Changes(NamedTuple):
    """Changed cells, by their places in the table as it was analysed."""

    rows: np.ndarray
    columns: np.ndarray
    old: np.ndarray
    new: np.ndarray
    reasons: np.ndarray


def write_cleaned(folder: Path, table: Table, found: Findings) -> None:
    """Write cleaned.csv, .npy or .parquet, and changes.csv."""
    cells, corrected = found.cells, found.review.corrected_columns if found.review else set()
    listed, blocks = folder / "changes.csv", cells.map(_cleaned)
    if isinstance(table, LargeParquet):
        write_parquet(
            folder / "cleaned.parquet", table, _listing(listed, table, blocks), True, corrected
        )
    elif table.array_type is not None:
        whole = table.array_type.kind in "iu" and not (corrected or found.sums.left_empty.any())
        dtype = table.array_type if whole else cells.blocks.dtype
        parts = (x.astype(dtype, copy=False) for x in _listing(listed, table, blocks))
        shape = cells.shape[:: -1 if table.transposed else 1]
        write_npy(folder / "cleaned.npy", parts, shape, table.transposed)
    else:
        assert table.origin is not None
        changes = _Changes(*map(np.concatenate, zip(*(x for _, x in blocks), strict=True)))
        write_csv(listed, _patch(folder / "cleaned.csv", table, table.origin, changes))


def _cleaned(cells: Cells) -> tuple[np.ndarray, _Changes]:
    """A cleaned block, with its changes."""
    old, new = to_numpy(cells.data()), to_numpy(cells.cleaned())
    changed = (new != old) & ~(np.isnan(new) & np.isnan(old))
    if cells.outputs.repair.mode != "blank":  # "<limit" gives way even to the number it was read as
        censored = to_numpy(cells.censored()).copy()
        censored[:, cells.outputs.repair.protected] = False
        changed |= censored
    rows, columns = marked_places(changed)
    picked = (x[rows, columns] for x in (old, new, to_numpy(cells.reasons())))
    return new, _Changes(cells.block.start + rows, columns, *picked)


def _frame(names: pd.Index, table: Table, changes: _Changes, **fields: Any) -> pd.DataFrame:
    """`row` and `column` are as in outliers.csv. The numbers count the cleaned table's from 1."""
    return pd.DataFrame(
        {
            "row": names_at(names, changes.rows),
            "column": pd.Categorical.from_codes(changes.columns, table.columns),
            "old": fields["old"],
            "new": fields["new"],
            "reason": pd.Categorical.from_codes(changes.reasons, REASONS),
            "row_number": fields["rows"] + 1,
            "column_number": fields["columns"] + 1,
            "source": pd.Categorical([SOURCES.get(x, "unmar") for x in REASONS])[changes.reasons],
        }
    )


def _listing(
    path: Path, table: Table, blocks: Iterator[tuple[np.ndarray, _Changes]]
) -> Iterator[np.ndarray]:
    """Pass the blocks on, and write their changes on the way."""
    names, places = table.row_names(), np.arange(len(table.columns))
    if isinstance(table, LargeParquet):
        places = pd.Index(table.stored.schema.names).get_indexer(table.values.columns)
    for number, (part, changes) in enumerate(blocks):
        rows, columns = (changes.rows, places[changes.columns])[:: -1 if table.transposed else 1]
        old, new = changes.old, changes.new
        frame = _frame(names, table, changes, old=old, new=new, rows=rows, columns=columns)
        write_csv(path, frame, append=number > 0, bulk=isinstance(table, LargeParquet))
        yield part


def _patch(path: Path, table: Table, origin: Origin, changes: _Changes) -> pd.DataFrame:
    """Copy the file's rows with the changes made, and return the list of these."""
    lines, places = (x[changes.rows, changes.columns] for x in (origin.rows, origin.columns))
    order = np.lexsort((places, lines))
    order = order[lines[order] >= 0]  # a long table gains no records
    changes, lines, places = _Changes(*(x[order] for x in changes)), lines[order], places[order]
    units = (origin.units.get(place, "") for place in places.tolist())
    pairs = zip(changes.new.tolist(), units, strict=True)
    new = ["" if np.isnan(x) else number_text(x) + unit for x, unit in pairs]
    old: list[str] = []
    kept, width = list(origin.header), max(origin.header) + 1
    waiting = iter(zip(lines.tolist(), places.tolist(), new, strict=True))
    due, line = next(waiting, None), -1
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_plain_text, origin.header.values()))
        for line, row in enumerate(origin.written()):
            if row or width == 1:  # otherwise a blank line, which stays one
                row += [""] * (width - len(row))
                while due and due[0] == line:
                    old.append(row[due[1]].strip())
                    row[due[1]], due = due[2], next(waiting, None)
                row = [as_plain_text(row[place]) for place in kept]
            writer.writerow(row)
    if line < origin.rows.max():
        raise InputError(f"{table.name} has changed since it was read: run again on a copy.")
    columns = np.searchsorted(kept, places)
    return _frame(table.row_names(), table, changes, old=old, new=new, rows=lines, columns=columns)
