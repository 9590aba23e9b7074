"""Matrices that are read a piece at a time: arrays, memory maps, files, sparse and Dask arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unmar._blocks.protocol import even_edges
from unmar._blocks.scratch import ArrayFile, ScratchFile, release_pages
from unmar._checks import float_type

Put = Callable[[slice, slice, np.ndarray], None]
"""Takes the values of some rows and columns."""

PIECE_CELLS = 2**18
"""2 MB of float64: a read's overhead is small beside it, and so is the piece beside any budget."""
_FEWEST_PIECE_ROWS = 64
"""A source that lies by column takes one read for each column of a piece, however few its rows."""
_MAPPED_COLUMNS = 16
"""Each column of a map that is touched can make megabytes around it resident."""


class Source(Protocol):
    """A matrix whose rows can be read in any order. NumPy and Dask arrays are wrapped in one."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def by_column(self) -> bool:
        """Whether the cells of a column lie together."""

    @property
    def T(self) -> "Source": ...

    def read(self, rows: slice) -> np.ndarray: ...


def store(source: Source, put: Put) -> None:
    """Pass the whole matrix to `put`, in the pieces that are quickest to read."""
    if isinstance(source, Chunked | Changed):
        source.store(put)
        return
    height = max(PIECE_CELLS // source.shape[1], _FEWEST_PIECE_ROWS if source.by_column else 1)
    for rows in even_edges(source.shape[0], -(-source.shape[0] // height)):
        put(rows, slice(0, source.shape[1]), source.read(rows))


def staged(source: Source, scratch: Path | None) -> Source:
    """The same matrix in a form that is quick to read by rows, copied to scratch if need be."""
    return source.staged(scratch) if isinstance(source, Chunked | Changed) else source


def load(source: Source) -> np.ndarray:
    """The whole matrix in memory."""
    whole = np.empty(source.shape, source.dtype)
    store(source, lambda rows, columns, values: whole.__setitem__((rows, columns), values))
    return whole


def as_sparse(source: Any) -> Any:
    """The CSR matrix behind a source, read from its file if need be. None if it is not sparse."""
    if isinstance(source, InSlices) and hasattr(source.array, "to_memory"):
        matrix = source.array.to_memory()
        return (matrix if source.axes[0] == (0,) else matrix.T).tocsr()
    return source.matrix if isinstance(source, InSparse) else None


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


class InSparse:
    """A SciPy sparse matrix, whose rows are made dense as they are read."""

    by_column = False

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix.tocsr(), matrix.shape, matrix.dtype

    @property
    def T(self) -> "InSparse":
        return InSparse(self.matrix.T)

    def read(self, rows: slice) -> np.ndarray:
        return self.matrix[rows].toarray()


class Chunked:
    """A matrix that is slow to read by rows, so it is copied once in chunks of its own."""

    shape: tuple[int, int]
    dtype: np.dtype
    by_column = True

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


class InSlices(Chunked):
    """An array of HDF5, NetCDF, Zarr or the like. Some axes are rows, and the rest columns."""

    def __init__(self, array: Any, rows: tuple[int, ...], columns: tuple[int, ...]) -> None:
        self.array, self.axes = array, (rows, columns)
        height, width = (math.prod(array.shape[axis] for axis in axes) for axes in self.axes)
        # A NetCDF variable scales and masks its stored integers as they are read.
        unpacks = hasattr(array, "set_auto_maskandscale")
        self.shape, self.dtype = (height, width), np.dtype(float if unpacks else array.dtype.type)

    def _piece(self, rows: slice, columns: slice) -> np.ndarray:
        """The cells in a range of the first axis of the rows, and of that of the columns."""
        key = [slice(None)] * len(self.array.shape)
        for axes, span in zip(self.axes, (rows, columns), strict=True):
            if axes:
                key[axes[0]] = span
        part = self.array[tuple(key)]
        if isinstance(part, np.ma.MaskedArray):
            part = np.ma.filled(part.astype(self.dtype), np.nan)
        part = np.asarray(part.toarray() if hasattr(part, "toarray") else part, self.dtype)
        height = math.prod(part.shape[axis] for axis in self.axes[0])
        return part.transpose(self.axes[0] + self.axes[1]).reshape(height, -1)

    def read(self, rows: slice) -> np.ndarray:
        unit = self.shape[0] // self.array.shape[self.axes[0][0]]
        first = rows.start // unit
        part = self._piece(slice(first, -(-rows.stop // unit)), slice(None))
        return part[rows.start - first * unit : rows.stop - first * unit]

    def store(self, put: Put) -> None:
        """Pieces are made of whole chunks, so that each chunk is unpacked once."""
        chunks = chunk_shape(self.array)
        (height, down), (width, across) = (
            (self.array.shape[axes[0]], chunks[axes[0]]) if axes else (1, 1) for axes in self.axes
        )
        tall, wide = self.shape[0] // height, self.shape[1] // width
        across = min(across * max(PIECE_CELLS // (down * across * tall * wide), 1), width)
        down *= max(PIECE_CELLS // (down * across * tall * wide), 1)
        for top in range(0, height, down):
            for left in range(0, width, across):
                bottom, right = min(top + down, height), min(left + across, width)
                part = self._piece(slice(top, bottom), slice(left, right))
                put(slice(top * tall, bottom * tall), slice(left * wide, right * wide), part)


def chunk_shape(array: Any) -> tuple[int, ...]:
    """The shape of the pieces that an array is stored in: by default, its rows."""
    stored = getattr(array, "encoding", {})  # xarray's, which a transpose does not update
    if by_name := stored.get("preferred_chunks"):
        return tuple(by_name.get(dim, 1) for dim in array.dims)
    if getattr(array, "by_column", False):
        return (array.shape[0], 1)
    return getattr(array, "chunks", None) or (1, *array.shape[1:])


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


@dataclass(frozen=True)
class Changed:
    """A source whose values go through a function, cell by cell, as they are read."""

    source: Source
    change: Callable[[np.ndarray], np.ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return float_type(self.source.dtype)

    @property
    def by_column(self) -> bool:
        return self.source.by_column

    @property
    def T(self) -> "Changed":
        return Changed(self.source.T, self.change)

    def staged(self, scratch: Path | None) -> "Changed":
        return Changed(staged(self.source, scratch), self.change)

    def store(self, put: Put) -> None:
        store(self.source, lambda rows, columns, part: put(rows, columns, self._changed(part)))

    def read(self, rows: slice) -> np.ndarray:
        return self._changed(self.source.read(rows))

    def _changed(self, values: np.ndarray) -> np.ndarray:
        return self.change(values.astype(self.dtype, copy=False))
