"""The files that hold the findings on a table. Each is written a block at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._labels import component_names
from unmar._lowrank.core.result import BlockArrays, Part
from unmar._read.table import Table
from unmar._read.tables.streamed import LargeParquet
from unmar._tables.findings import Findings
from unmar._tables.outputs import Cells
from unmar._write.cleaned import write_cleaned
from unmar._write.output import write_csv
from unmar._write.parquet import write_parquet

_MATRICES = ("cleaned", "flags", "low_rank", "sparse", "dual")
NAMES = (
    *(f"{name}.{suffix}" for name in _MATRICES for suffix in ("csv", "npy", "parquet")),
    *("components.csv", "scores.csv", "outliers.csv", "changes.csv", "events.csv", "columns.csv"),
)


def write_matrix(
    folder: Path, table: Table, name: str, arrays: BlockArrays[Any], part: Part[Any]
) -> None:
    """Write one of the arrays as it was analysed, with the table's labels."""
    if isinstance(table, LargeParquet) and not arrays.transposed:
        write_parquet(folder / f"{name}.parquet", table, arrays.stream(part), whole=False)
    elif table.array_type is not None or isinstance(table, LargeParquet):
        arrays.to_npy(part, folder / f"{name}.npy")
    else:
        numbers = pd.DataFrame(arrays.pick(part), columns=table.columns, copy=False)
        write_csv(folder / f"{name}.csv", pd.concat([table.labels, numbers], axis=1))


def write_findings(folder: Path, table: Table, found: Findings) -> None:
    """Write the cleaned table and its changes, the flags, the parts, and the lists of findings."""
    write_cleaned(folder, table, found)
    for name, part in (
        ("flags", Cells.flags),
        ("low_rank", Cells.low_rank),
        ("sparse", Cells.sparse),
    ):
        write_matrix(folder, table, name, found.cells, part)
    cells = found.worst_cells
    write_csv(folder / "outliers.csv", cells.assign(z=cells["z"].astype(float).round(2)))
    write_csv(folder / "events.csv", found.events)
    write_csv(folder / "columns.csv", found.column_summary.reset_index())
    for number, rows in enumerate(found.row_tables()):
        rows = rows.round({"row_score": 3})
        write_csv(folder / "scores.csv", rows, number > 0, bulk=isinstance(table, LargeParquet))
    values = np.asarray(found.model.fitted.shown.principal[0], found.rows.blocks.dtype)
    names = pd.Index(component_names(len(values)), name="component")
    components = pd.DataFrame(values, names, found.rows.labels.columns)
    write_csv(folder / "components.csv", components.reset_index(allow_duplicates=True))
