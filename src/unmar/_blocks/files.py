"""NPY and Parquet files as sources."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks.sources import PIECE_CELLS, Chunked, InFile, Put, Source
from unmar._checks import check_matrix
from unmar._errors import DataWarning, InputError
from unmar._labels import listing
from unmar._linalg.memory import restrain_arrow

SIGNATURES = {b"PAR1": "parquet", b"\x93NUMPY": "npy"}
_PARQUET_COLUMNS = 8
"""Each column that is being read holds a page and a dictionary of about a megabyte."""


class InParquet(Chunked):
    """Some numeric columns of a Parquet file, by default all. A null is a gap."""

    def __init__(self, path: Path, columns: Sequence[str] | None = None) -> None:
        self.path = path.resolve()
        with open_parquet(path) as file:
            schema, height = file.schema_arrow, file.metadata.num_rows
        if columns is None:
            columns = _numeric_columns(path, schema)
        self.columns, self.shape = list(columns), (height, len(columns))
        single = all(str(schema.field(name).type) in ("float", "halffloat") for name in columns)
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def store(self, put: Put) -> None:
        self._store(slice(0, self.shape[0]), put)

    def read(self, rows: slice) -> np.ndarray:
        part = np.empty((rows.stop - rows.start, self.shape[1]), self.dtype, "F")
        self._store(rows, lambda rows, columns, values: part.__setitem__((rows, columns), values))
        return part

    def _store(self, wanted: slice, put: Put) -> None:
        """Pass on some rows, numbering them from the first."""
        with open_parquet(self.path) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            starts = np.cumsum([0, *sizes])
            groups = np.flatnonzero((starts[:-1] < wanted.stop) & (starts[1:] > wanted.start))
            for first in range(0, self.shape[1], _PARQUET_COLUMNS):
                names = self.columns[first : first + _PARQUET_COLUMNS]
                row, height = int(starts[groups[0]]) - wanted.start, wanted.stop - wanted.start
                for batch in file.iter_batches(PIECE_CELLS // 4, groups.tolist(), names, False):
                    rows = slice(max(row, 0), min(row + len(batch), height))
                    if rows.start < rows.stop:
                        cut = batch.slice(rows.start - row, rows.stop - rows.start)
                        lines = [cut[name].cast(self.dtype.name, safe=False) for name in names]
                        values = np.array([line.to_numpy(False) for line in lines]).T
                        put(rows, slice(first, first + len(names)), values)
                    row += len(batch)


@contextmanager
def open_parquet(path: Any, name: str | None = None) -> Iterator[Any]:
    """A Parquet file that is read page by page."""
    restrain_arrow()
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow: run `pip install pyarrow`.") from None
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise InputError(f"{name or path} cannot be read ({error}): save it again.") from None


def index_columns(schema: Any) -> list[str]:
    """The stored columns that hold a pandas index."""
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in listed]


def _numeric_columns(path: Path, schema: Any) -> list[str]:
    from pyarrow import types

    kinds = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean)
    index = index_columns(schema)
    fields = [field for field in schema if field.name not in index]
    numeric = [field.name for field in fields if any(kind(field.type) for kind in kinds)]
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{path} has two columns of one name: rename one.")
    if others := [f'"{field.name}"' for field in fields if field.name not in set(numeric)]:
        message = (
            f"These columns of {path} do not hold numbers and are left out: {listing(others)}."
        )
        warnings.warn(message, DataWarning, stacklevel=6)
    return numeric


def block_format(path: Path) -> str | None:
    """The name in `SIGNATURES` that a plain file's first bytes show, or None."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(8)
    return next((name for magic, name in SIGNATURES.items() if start.startswith(magic)), None)


def open_matrix(path: Path) -> Source:
    """An NPY or Parquet file, recognised by its content."""
    if path.suffix in (".npy", ".parquet") and not path.is_file():
        raise InputError(f"There is no file {path}: check the name and the folder.")
    if (kind := block_format(path)) is None:
        raise InputError(
            "X is a path or text, but not an NPY or Parquet file: load it with unmar.read_table."
        )
    source: Source = InParquet(path) if kind == "parquet" else open_npy(path)
    check_matrix(source.shape, source.dtype)
    return source


def open_npy(path: Path, flatten: bool = False) -> InFile:
    """With `flatten`, a stack of images gives one row per image."""
    headers = np.lib.format
    try:
        with path.open("rb") as file:
            old = headers.read_magic(file) == (1, 0)
            read = headers.read_array_header_1_0 if old else headers.read_array_header_2_0
            shape, by_column, dtype = read(file)
            offset = file.tell()
    except ValueError as error:
        raise InputError(f"{path} cannot be read ({error}): save it again.") from None
    if flatten and len(shape) > 2 and not by_column:
        shape = (shape[0], math.prod(shape[1:]))
    check_matrix(shape, dtype)
    if path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path} is cut short: get a whole copy.")
    return InFile(path.resolve(), offset, (shape[0], shape[1]), dtype, by_column)
