"""Adapters for xarray, AnnData, SciPy's sparse matrices, and arrays in HDF5, NetCDF and Zarr."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmar._blocks.sources import InSlices, InSparse, Source
from unmar._checks import check_matrix
from unmar._errors import InputError
from unmar._inputs import arrays
from unmar._inputs.conventions import unpacked
from unmar._inputs.cubes import cube_of_anndata, is_sparse
from unmar._labels import Labels, component_names
from unmar._linalg.arrays import library


@dataclass(frozen=True)
class XarrayLabels(Labels):
    """Gives results back as DataArrays, with the coordinates of the dimensions that they keep."""

    dims: tuple[Any, ...] = ()
    coords: Any = None

    def cells(self, matrix: Any) -> Any:
        return self._array(matrix, *self.dims)

    def by_component(self, matrix: Any) -> Any:
        return self._array(matrix, "component", self.dims[1])

    def scores(self, matrix: Any) -> Any:
        return self._array(matrix, self.dims[0], "component")

    def per_row(self, vector: Any) -> Any:
        return self._array(vector, self.dims[0])

    def per_column(self, vector: Any) -> Any:
        return self._array(vector, self.dims[1])

    def _array(self, values: Any, *dims: Any) -> Any:
        kept = self.coords.drop_dims(set(self.dims) - set(dims), errors="ignore").coords
        array = sys.modules["xarray"].DataArray(values, kept, dims)
        if "component" in dims:
            return array.assign_coords(component=component_names(array.sizes["component"]))
        return array


def from_xarray(X: Any) -> tuple[Any, Labels]:
    """A DataArray of samples by features. One that is still in its file is read in pieces."""
    if X.ndim > 2:
        raise InputError(
            f"X has the dimensions {X.dims}: make them samples by features, as in "
            f"X.stack(sample={X.dims[:-1]}).T; .unstack() gives a result its shape back."
        )
    check_matrix(X.shape, X.dtype)
    values: Any = InSlices(X.variable, (0,), (1,))
    if X.chunks is not None:
        values = arrays.from_dask(X.data)[0]
    elif "source" not in X.encoding and "chunks" not in X.encoding:
        values = _matrix(X.data)
    index, columns = (X.indexes.get(dim) for dim in X.dims)
    return values, XarrayLabels("pandas", index, columns, X.dims, X.coords.to_dataset())


def from_dataset(X: Any) -> tuple[Any, Labels]:
    """A Dataset's only variable, or its series as the columns."""
    if len(X.data_vars) == 1 and len(X.dims) > 1:
        return from_xarray(X[next(iter(X.data_vars))])
    if len(X.dims) != 1:
        raise InputError('X is a Dataset of several arrays: pass one of them, as in X["name"].')
    return from_xarray(X.to_dataarray().T)


def from_anndata(X: Any) -> tuple[Any, Labels]:
    """Observations by variables. Results go back as frames, as from `X.to_df()`."""
    values = cube_of_anndata(X, X.X, "").array
    return _matrix(values), Labels("pandas", X.obs_names, X.var_names)


def from_sparse(X: Any) -> tuple[Source, Labels]:
    """Rows are made dense as they are read. A cell that is not stored is zero, and no gap."""
    check_matrix(X.shape, X.dtype)
    return InSparse(X), Labels()


def from_stored(X: Any) -> tuple[Source, Labels]:
    """An array in a file, of which a slice reads only that part."""
    check_matrix(X.shape, X.dtype)
    return InSlices(unpacked(X), (0,), (1,)), Labels()


def _matrix(values: Any) -> Any:
    """What a labelled container holds."""
    if isinstance(values, np.ndarray):
        return arrays.from_numpy(values)[0]
    if library(values):
        return (arrays.from_dask if library(values) == "dask.array" else arrays.from_device)(
            values
        )[0]
    return (from_sparse if is_sparse(values) else from_stored)(values)[0]
