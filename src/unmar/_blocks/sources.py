"""Matrices that are read a piece at a time: arrays and memory maps, NPY, Parquet and Dask."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unmar._blocks.protocol import even_edges
from unmar._blocks.scratch import ArrayFile, ScratchFile, release_pages
from unmar._checks import check_matrix, float_type
from unmar._errors import DataWarning, InputError
from unmar._labels import listing

Put = Callable[[slice, slice, np.ndarray], None]
"""Takes the values of some rows and columns."""

_PIECE_CELLS = 2**18
_PARQUET_COLUMNS = 8
"""Each column that is being read holds a page and a dictionary of about a megabyte."""
_MAPPED_COLUMNS = 16
"""Each column of a map that is touched can make megabytes around it resident."""


class Source(Protocol):
    """A matrix whose rows can be read in any order. NumPy and Dask arrays are wrapped in one."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def T(self) -> "Source": ...

    def read(self, rows: slice) -> np.ndarray: ...


def store(source: Source, put: Put) -> None:
    """Pass the whole matrix to `put`, in the pieces that are quickest to read."""
    if isinstance(source, Chunked):
        source.store(put)
        return
    for rows in even_edges(source.shape[0], -(-math.prod(source.shape) // (16 * _PIECE_CELLS))):
        put(rows, slice(0, source.shape[1]), source.read(rows))


def load(source: Source) -> np.ndarray:
    """The whole matrix in memory."""
    whole = np.empty(source.shape, source.dtype)
    store(source, lambda rows, columns, values: whole.__setitem__((rows, columns), values))
    return whole


@dataclass(frozen=True)
class InArray:
    """A NumPy array or a memory map. Reading leaves no pages of a map resident."""

    array: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return (self.array.shape[0], self.array.shape[1])

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def T(self) -> "InArray":
        return InArray(self.array.T)

    @property
    def by_column(self) -> bool:
        return abs(self.array.strides[1]) > abs(self.array.strides[0])

    def read(self, rows: slice) -> np.ndarray:
        view = self.array[rows]
        part = np.empty(view.shape, view.dtype, "F" if self.by_column else "C")
        step = _MAPPED_COLUMNS if self.by_column else view.shape[1]
        for start in range(0, view.shape[1], step):
            part[:, start : start + step] = view[:, start : start + step]
            release_pages(self.array)
        return part


@dataclass(frozen=True)
class InFile:
    """Plain numbers in a file, row by row or column by column. It is read, and not mapped."""

    file: Path | ArrayFile
    offset: int
    shape: tuple[int, int]
    dtype: np.dtype
    by_column: bool

    @property
    def T(self) -> "InFile":
        return replace(self, shape=self.shape[::-1], by_column=not self.by_column)

    def read(self, rows: slice) -> np.ndarray:
        file = ArrayFile(self.file.open("rb", 0)) if isinstance(self.file, Path) else self.file
        size, shape = self.dtype.itemsize, (rows.stop - rows.start, self.shape[1])
        if not self.by_column:
            return file.read(
                self.offset + rows.start * shape[1] * size, np.empty(shape, self.dtype)
            )
        part = np.empty(shape, self.dtype, "F")
        for column in range(shape[1]):
            file.read(self.offset + (column * self.shape[0] + rows.start) * size, part[:, column])
        return part


class Chunked:
    """A matrix that is slow to read by rows, so it is copied once in chunks of its own."""

    shape: tuple[int, int]
    dtype: np.dtype

    def store(self, put: Put) -> None:
        raise NotImplementedError

    def read(self, rows: slice) -> np.ndarray:
        raise NotImplementedError

    @property
    def T(self) -> Source:
        return _Flipped(self)

    def staged(self, scratch: Path | None) -> InFile:
        """A copy in a scratch file."""
        file, size = ScratchFile(scratch), self.dtype.itemsize
        height, width = self.shape

        def put(rows: slice, columns: slice, values: np.ndarray) -> None:
            for column, line in enumerate(values.T, columns.start):
                file.write((column * height + rows.start) * size, line.astype(self.dtype))

        self.store(put)
        return InFile(file, 0, (height, width), self.dtype, by_column=True)


class _Flipped(Chunked):
    def __init__(self, matrix: Chunked) -> None:
        self._matrix, self.shape, self.dtype = matrix, matrix.shape[::-1], matrix.dtype

    def store(self, put: Put) -> None:
        self._matrix.store(lambda rows, columns, values: put(columns, rows, values.T))

    def read(self, rows: slice) -> np.ndarray:
        return self._matrix.read(slice(0, self.shape[1]))[:, rows].T

    def staged(self, scratch: Path | None) -> InFile:
        return self._matrix.staged(scratch).T


class InDask(Chunked):
    """A Dask array without a cluster."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def store(self, put: Put) -> None:
        class Target:
            def __setitem__(self, place: tuple[slice, slice], values: np.ndarray) -> None:
                put(*place, np.asarray(values))

        self._array.store(Target(), lock=False, scheduler="threads")

    def read(self, rows: slice) -> np.ndarray:
        return np.asarray(self._array[rows])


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
                for batch in file.iter_batches(_PIECE_CELLS // 4, groups.tolist(), names, False):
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
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError("Reading Parquet needs pyarrow: run `pip install pyarrow`.") from None
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{name or path} cannot be read ({error}): save it again.") from None


def _numeric_columns(path: Path, schema: Any) -> list[str]:
    from pyarrow import types

    kinds = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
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


def open_matrix(path: Path) -> Source:
    """An NPY or Parquet file, recognised by its content."""
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(6)
    elif path.suffix in (".npy", ".parquet"):
        raise InputError(f"There is no file {path}: check the name and the folder.")
    source: Source
    if start.startswith(b"PAR1"):
        source = InParquet(path)
    elif start == b"\x93NUMPY":
        source = open_npy(path)
    else:
        raise InputError(
            "X is a path or text, but not an NPY or Parquet file: load it with unmar.read_table."
        )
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


class Changed(Chunked):
    """A source whose values go through a function, cell by cell."""

    def __init__(self, source: Source, change: Callable[[np.ndarray], np.ndarray]) -> None:
        self._source, self._change = source, change
        self.shape, self.dtype = source.shape, float_type(source.dtype)

    def store(self, put: Put) -> None:
        store(self._source, lambda rows, columns, part: put(rows, columns, self._changed(part)))

    def read(self, rows: slice) -> np.ndarray:
        return self._changed(self._source.read(rows))

    def _changed(self, values: np.ndarray) -> np.ndarray:
        return self._change(values.astype(self.dtype, copy=False))
