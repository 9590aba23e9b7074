"""Opening a file that may be too large to read whole."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from unmar._blocks import sources
from unmar._blocks.files import InParquet, open_npy
from unmar._blocks.parquet import ParquetTable
from unmar._checks import float_type
from unmar._errors import InputError
from unmar._inputs.choice import as_notes
from unmar._inputs.cubes import Cube, is_sparse
from unmar._inputs.markers import named_gaps
from unmar._labels import listing
from unmar._linalg.memory import budget_bytes
from unmar._read.formats import arrays, parquet
from unmar._read.raw import Raw, Reading
from unmar._read.source import Source, open_source
from unmar._read.table import Table
from unmar._read.tables.columns import Sorted, sort_columns
from unmar._read.tables.index import label_column, set_index, take_clocks
from unmar._read.tables.load import column_notes, load_table
from unmar._read.tables.long import may_be_long
from unmar._read.tables.names import unique_names
from unmar._read.tables.streamed import LargeParquet, LargeTable

_WHOLE_BYTES_PER_CELL = 80
"""What a run takes that holds the table, its parts and their text."""
_SAMPLE_CELLS = 2**18
"""The first rows, 2 MB of them, are searched for skew."""
_NAMING_COLUMNS = 6
"""A row's name has up to three levels, and a level may be a date beside a time."""
_LARGEST_GROUP = 2**28
"""A reader of the results must hold one row group at a time."""


def open_table(
    file: str, reading: Reading, memory: str | None, period: str | None, keep_sparse: bool = False
) -> Table:
    """Read a file whole if it fits in the `memory`, and otherwise in blocks if it can be.

    With `keep_sparse`, a matrix that is stored sparse is never made dense as a whole.
    """
    source, budget = open_source(file), budget_bytes(memory)
    stored = _open_stored(source, reading)
    if stored is None:
        table = load_table(source, reading)
        if memory and isinstance(source.content, Path) and 8 * source.size > budget:
            table.warnings.append(
                "This format is not read in blocks, so `memory` limits just the solver."
            )
        return table
    if isinstance(stored, ParquetTable):
        cells, whole_only = stored.height * len(stored.schema), ["transpose", "pivot"]
    else:
        cells, whole_only = (
            np.prod(stored.array.shape, dtype=float),
            ["columns", "exclude", "labels"],
        )
        cells = np.inf if keep_sparse and _is_sparse(stored) else cells
    given = ["period"] * bool(period) + [name for name in whole_only if getattr(reading, name)]
    if cells * _WHOLE_BYTES_PER_CELL <= budget or (given and not memory):
        return load_table(source, reading)
    if given:
        raise InputError(f"`{given[0]}` needs the whole table in memory: raise `memory`.")
    if isinstance(stored, Cube):
        return _described(_large_array(source, stored, reading))
    table = _large_parquet(stored, reading, min(budget // 4, _LARGEST_GROUP))
    if reading.pivot is None and may_be_long(table):  # so that memory does not decide the findings
        return load_table(source, reading)
    return _described(table)


def _open_stored(source: Source, reading: Reading) -> ParquetTable | Cube | None:
    """What can be read in blocks. The ordinary reader takes more, and explains the rest."""
    on_disk = isinstance(source.content, Path)
    if source.kind == "parquet" and on_disk:
        return parquet.open_parquet(source)
    if source.kind not in ("npy", "npz", "mat", "container"):
        return None
    cube = arrays.open_array(source, reading.sheet)
    if isinstance(cube.array, dict) or cube.array.dtype.kind not in "biuf":
        return None
    return (
        cube if is_sparse(cube.array) or (on_disk and source.kind in ("npy", "container")) else None
    )


def _is_sparse(cube: Cube) -> bool:
    return is_sparse(cube.array) or hasattr(cube.array, "to_memory")


def _large_array(source: Source, cube: Cube, reading: Reading) -> LargeTable:
    axes, matrix = arrays.as_matrix(cube, source.name, reading)
    plain = source.kind == "npy" and reading.feature_axis is None
    if plain and (cube.array.ndim == 2 or (cube.array.ndim > 2 and cube.array.flags.c_contiguous)):
        matrix = open_npy(source.content, flatten=True)  # type: ignore[arg-type]
    description = arrays.describe(cube, axes)
    if reading.transpose:
        axes = axes[::-1]
        matrix = matrix.T if isinstance(matrix, sources.InFile) else cube.source(axes)
    (labels, more), names = arrays.row_labels(cube, axes), cube.column_names(axes)
    sample = matrix.read(slice(0, min(max(_SAMPLE_CELLS // matrix.shape[1], 1), matrix.shape[0])))
    table = LargeTable(
        source.name,
        matrix,
        unique_names(names or [f"column {place + 1}" for place in range(matrix.shape[1])]),
        labels,
        more,
        pd.RangeIndex(matrix.shape[0]),
        missing=reading.missing,
        named=names is not None,
        array_type=matrix.dtype,
        transposed=reading.transpose,
        passed_over=cube.passed_over,
        notes=[
            f"{source.name}: {description}, read and written in blocks.",
            *as_notes(cube.passed_over),
        ],
        first_rows=sample,
    )
    columns = {place: label_column(labels[name]) for place, name in enumerate(labels)}
    set_index(table, columns, Sorted(list(labels)), reading.day_first)
    return table


def _large_parquet(stored: ParquetTable, reading: Reading, group_bytes: int) -> LargeParquet:
    """Sort the columns by the first rows, as `load_table` would, and read only the labels."""
    raw, counted = parquet.first_rows(stored, reading), parquet.counter(stored, stored.height)
    order = [""] * bool(counted) + parquet.stored_order(stored)
    kinds = sort_columns(raw, reading)
    take_clocks(raw, kinds, reading)
    places = kinds.numbers
    if reading.wanted is not None:
        known = {kinds.names[place]: place for place in places}
        places = [known[name] for name in reading.wanted if name in known] or places
    if worded := [order[x] for x in places if "string" in str(stored.schema.field(order[x]).type)]:
        raise InputError(
            f"{stored.name} holds numbers as text in {listing(worded)}, which cannot be read in "
            "blocks: store them as numbers, or pass `exclude`."
        )
    numbers = [order[place] for place in places]
    labels = [order[place] for place in kinds.labels if order[place]]
    table = LargeParquet(
        stored.name,
        InParquet(stored, numbers),
        [kinds.names[place] for place in places],
        pd.DataFrame(columns=labels),
        pd.DataFrame(columns=[x for x in stored.schema.names if x not in {*labels, *numbers}]),
        pd.RangeIndex(stored.height),
        missing=reading.missing,
        notes=[f"{stored.name}: Parquet, read and written in blocks.", *column_notes(kinds)],
        first_rows=raw.body[places].to_numpy(float, na_value=np.nan),
        stored=stored,
        group_bytes=group_bytes,
    )

    def whole(place: int) -> pd.Series:
        column = parquet.as_series(stored.column(order[place])) if order[place] else counted[1]  # type: ignore[index]
        column = Raw.of_frame(column.to_frame(), None, "").body[0]
        numeric = raw.body[place].dtype.kind in "iuf" and column.dtype.kind == "O"
        return label_column(pd.to_numeric(column, errors="coerce") if numeric else column)

    times = {*kinds.keys.times, *kinds.keys.parts.values()}
    naming = [x for number, x in enumerate(kinds.labels) if number < _NAMING_COLUMNS or x in times]
    set_index(table, {place: whole(place) for place in naming}, kinds, reading.day_first)
    return table


def _described(table: LargeTable) -> LargeTable:
    height, width = table.values.shape
    sample = table.first_rows.astype(float_type(table.values.dtype))
    table = replace(table, first_rows=named_gaps(sample, table.missing))
    table.notes.insert(1, f"{height:,} rows and {width:,} columns of numbers.")
    return table
