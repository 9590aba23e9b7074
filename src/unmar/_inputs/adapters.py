"""The table of adapters.

An adapter checks one kind of input without loading it. It returns the values, as an array of some
library or a `Source` of row blocks, and the `Labels` that give results back in kind.
"""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks import sources
from unmar._blocks.files import open_matrix
from unmar._checks import check_matrix, float_type
from unmar._errors import InputError
from unmar._inputs import arrays, containers, frames, scientific
from unmar._inputs.choice import warn_of_choice
from unmar._labels import Labelled, Labels
from unmar._linalg.arrays import is_a, library, to_numpy, type_name
from unmar._linalg.memory import free_bytes, in_words


def _from_path(X: str | os.PathLike[str]) -> tuple[Any, Labels]:
    if containers.is_container(path := Path(X)):
        cube = containers.open_container(path, path.name)
        if isinstance(cube.array, dict):
            raise InputError(
                f"{path.name} holds a table of columns: load it with unmar.read_table."
            )
        warn_of_choice(cube.passed_over)
        return cube.source(axes := cube.axes()), Labels(columns=cube.column_names(axes))
    source = open_matrix(path, allow_complex=True)
    return source, Labels(columns=getattr(source, "columns", None))


_CONTAINERS: dict[str, Callable[[Any], tuple[Any, Labels]]] = {
    "xarray.DataArray": scientific.from_xarray,
    "xarray.Dataset": scientific.from_dataset,
    "anndata.AnnData": scientific.from_anndata,
    "h5py.Dataset": scientific.from_stored,
    "netCDF4.Variable": scientific.from_stored,
    "zarr.Array": scientific.from_stored,
}
_ADAPTERS: list[tuple[Any, Callable[[Any], tuple[Any, Labels]]]] = [
    (Labelled, lambda X: (accept(X.matrix, allow_complex=True)[0], X.labels)),
    (str | os.PathLike, _from_path),
    (
        sources.InFile | sources.InSparse | sources.Chunked | sources.Changed,
        lambda X: (X, Labels()),
    ),
    ("pandas.DataFrame", frames.from_pandas),
    ("polars.DataFrame", frames.from_frame),
    ("polars.LazyFrame", frames.from_frame),
    ("pyarrow.Table", frames.from_frame),
    ("scipy.sparse.sparray", scientific.from_sparse),
    ("scipy.sparse.spmatrix", scientific.from_sparse),
    *_CONTAINERS.items(),
    ("dask.array.Array", arrays.from_dask),
    ("torch.Tensor", arrays.from_torch),
]
"""Each kind with its adapter. A kind is a type, or its name where the library is optional."""


def is_container(X: Any) -> bool:
    """Whether making an array of X would lose its labels, or load it from a file."""
    return any(is_a(X, kind) for kind in _CONTAINERS)


def accept(X: Any, allow_complex: bool = False) -> tuple[Any, Labels]:
    """Check X without loading it. Return it as an array of some library or a source, and labels."""
    other = arrays.from_device if library(X) else arrays.from_numpy
    matrix, labels = next((adapter for kind, adapter in _ADAPTERS if is_a(X, kind)), other)(X)
    check_matrix(tuple(matrix.shape), type_name(matrix), allow_complex)
    return matrix, labels


def on_host(X: Any, keep_sparse: bool = False) -> tuple[Any, Labels]:
    """X as a NumPy array, for methods without blocks. A map or an NPY file stays on disk.

    With `keep_sparse`, a matrix that is stored sparse comes as SciPy's CSR.
    """
    matrix, labels = accept(X)
    if keep_sparse and (sparse := sources.as_sparse(matrix)) is not None:
        return sparse, labels
    if isinstance(matrix, np.ndarray):
        return matrix, labels
    if isinstance(matrix, sources.InFile):
        order: Any = "F" if matrix.by_column else "C"
        return np.memmap(
            str(matrix.file), matrix.dtype, "r", matrix.offset, matrix.shape, order
        ), labels
    kind = library(matrix)
    need = math.prod(matrix.shape) * float_type(type_name(matrix)).itemsize
    if need > (free := free_bytes()):
        raise InputError(
            f"This method needs X on this machine, where it would take {in_words(need)} of the "
            f"{in_words(free)} that are free: save it as an NPY file, and pass that."
        )
    if type_name(matrix) == "bfloat16":
        matrix = matrix.float()
    return (sources.load(matrix) if kind is None else to_numpy(matrix)), labels
