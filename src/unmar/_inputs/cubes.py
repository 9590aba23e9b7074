"""Arrays of any dimension that may lie in a file, and how their axes become rows and columns."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmar._blocks.sources import InSlices, InSparse, Source
from unmar._checks import check_matrix
from unmar._errors import InputError
from unmar._labels import listing
from unmar._linalg.arrays import is_a

Axes = tuple[tuple[int, ...], tuple[int, ...]]
"""The axes that run along the rows, and those along the columns, slowest first."""


@dataclass(frozen=True)
class Cube:
    """An array that takes slices, a sparse matrix, or a mapping from names to columns."""

    array: Any
    description: str
    dims: tuple[str, ...] = ()
    names: dict[int, Any] = field(default_factory=dict)
    """The labels along each axis that has some."""
    row_axis: int = 0
    """The axis of the samples, unless that of the features is named."""
    reverse: bool = False
    """Whether the file's maker counts the axes from the other end."""
    row_labels: dict[str, Any] = field(default_factory=dict)
    """The labels of a mapping of columns, or more about each row of a matrix."""
    passed_over: str = ""
    """A clause on the file's other arrays, if this one was not asked for."""

    @classmethod
    def of_matlab(cls, array: Any, name: str, passed_over: str, reverse: bool = False) -> "Cube":
        """MATLAB keeps time last, and a single series as one row."""
        shape = array.shape[:: -1 if reverse else 1]
        last = len(shape) > 2 or shape[0] == 1
        rows = len(shape) - 1 if last != reverse else 0
        description = f'MAT file, variable "{name}"'
        return cls(array, description, row_axis=rows, reverse=reverse, passed_over=passed_over)

    def axes(self, feature_axis: int | str | None = None) -> Axes:
        order = list(range(len(self.array.shape)))[:: -1 if self.reverse else 1]
        if feature_axis is None:
            return (self.row_axis,), tuple(x for x in order if x != self.row_axis)
        numbers = {str(x): order[x] for x in range(-len(order), len(order))}
        chosen = (numbers | {name: x for x, name in enumerate(self.dims)}).get(str(feature_axis))
        if chosen is None or len(order) < 2:
            known = [*self.dims, f"a number from 0 to {len(order) - 1}"]
            raise InputError(f"`feature_axis` must be {listing(known, 9)}, not {feature_axis!r}.")
        return tuple(x for x in order if x != chosen), (chosen,)

    def source(self, axes: Axes) -> Source:
        """The matrix, of which nothing is read yet."""
        check_matrix((math.prod(self.array.shape), 1), self.array.dtype)
        if is_sparse(self.array):
            return InSparse(self.array if axes[0] == (0,) else self.array.T)
        return InSlices(self.array, *axes)

    def row_names(self, axes: Axes) -> dict[str, Any]:
        """For each axis along the rows that has labels, the label of every row."""
        sizes = [self.array.shape[axis] for axis in axes[0]]
        places = np.unravel_index(np.arange(math.prod(sizes)), sizes) if self.names else ()
        return {
            self.dims[axis] if self.dims else f"axis {axis}": np.asarray(self.names[axis])[along]
            for axis, along in zip(axes[0], places, strict=False)
            if axis in self.names
        }

    def column_names(self, axes: Axes) -> list[str] | None:
        if not self.names.keys() & set(axes[1]):
            return None
        along = [self.names.get(x, range(self.array.shape[x])) for x in axes[1]]
        return [" ".join(map(str, parts)) for parts in itertools.product(*along)]


class StoredSparse:
    """Compressed sparse columns or rows that stay in their file. A slice reads only its own."""

    def __init__(self, *parts: Any, shape: Any, by_column: bool) -> None:
        """The `parts` are SciPy's data, indices and indptr."""
        self._data, self._indices, starts = parts
        self._starts = starts[:].astype(np.int64)
        self.shape = (int(shape[0]), int(shape[1]))
        self.dtype = self._data.dtype
        self.by_column = by_column

    def __getitem__(self, key: tuple[slice, slice]) -> Any:
        import scipy.sparse

        turn = -1 if self.by_column else 1
        (outer, inner), (count, length) = key[::turn], self.shape[::turn]
        first, stop, _ = outer.indices(count)
        starts = self._starts[first : stop + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        parts = self._data[span], self._indices[span].astype(np.int64), starts - starts[0]
        lines = scipy.sparse.csr_array(parts, (stop - first, length))
        lines.check_format(full_check=True)  # SciPy would write through an index out of range
        return lines[:, inner].T if turn < 0 else lines[:, inner]

    def to_memory(self) -> Any:
        return self[:, :]


def is_sparse(X: Any) -> bool:
    return is_a(X, "scipy.sparse.sparray") or is_a(X, "scipy.sparse.spmatrix")


def cube_of_xarray(X: Any, values: Any, description: str) -> Cube:
    """The `values` under the labels of X. Time, where there is one, runs along the rows."""
    names = {axis: X[dim].values for axis, dim in enumerate(X.dims) if dim in X.indexes}
    timed = (dim == "time" or "since" in X[dim].encoding.get("units", "") for dim in X.dims)
    rows = next((axis for axis, is_time in enumerate(timed) if is_time), 0)
    return Cube(values, description, tuple(map(str, X.dims)), names, rows)


def cube_of_anndata(data: Any, values: Any, description: str) -> Cube:
    """One of the matrices of `data`, under its names."""
    if values is None:
        raise InputError("This AnnData has no X: put one of its layers there.")
    if hasattr(values, "group"):  # its own slicing fails under some releases of SciPy
        parts = (values.group[part] for part in ("data", "indices", "indptr"))
        values = StoredSparse(*parts, shape=values.shape, by_column=values.format == "csc")
    names = {0: data.obs_names, 1: data.var_names}
    dims = data.obs_names.name or "obs", data.var_names.name or "var"
    return Cube(values, description, dims, names, row_labels=dict(data.obs.items()))
