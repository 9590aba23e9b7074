"""Files that hold arrays: NPY, NPZ, MAT and the scientific containers."""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._blocks import sources
from unmar._checks import float_type
from unmar._errors import InputError
from unmar._inputs.choice import choose, warn_of_choice
from unmar._inputs.containers import MATLAB_NUMBERS, damage_explained, open_container
from unmar._inputs.cubes import Axes, Cube, is_sparse
from unmar._read.raw import Raw, Reading
from unmar._read.source import COPIES, Source, check_fits, check_swelling

_MAT_HEADER = 128
_MAT_COMPRESSED = 15
"""The type of an element that holds another, packed with zlib."""


def open_array(source: Source, wanted: str | int | None) -> Cube:
    """The array that is `wanted`, or the main one. Only those of NPZ and older MAT are loaded."""
    if source.kind == "container":
        return open_container(source.content, source.name, wanted)
    with damage_explained(source.name), source.open() as file:
        if source.kind == "npy":
            on_disk = isinstance(source.content, Path)
            place: Any = source.content if on_disk else file
            array = np.load(place, mmap_mode="r" if on_disk else None, allow_pickle=False)
            return Cube(array, "NPY array")
        return (_npz if source.kind == "npz" else _mat)(file, source, wanted)


def _npz(file: Any, source: Source, wanted: str | int | None) -> Cube:
    archive = np.load(file, allow_pickle=False)
    sizes = {item.filename[:-4]: item.file_size - 128 for item in archive.zip.infolist()}
    if wanted is None and {"format", "shape", "data"} <= sizes.keys():
        import scipy.sparse

        check_fits(source.name, 2 * sum(sizes.values()))
        file.seek(0)
        matrix = scipy.sparse.load_npz(file)
        if matrix.format in ("csr", "csc"):
            matrix.check_format(full_check=True)
        return Cube(matrix, "NPZ file, sparse matrix")
    name, note = choose(sizes, wanted, source.name, "array")
    check_fits(source.name, sizes[name])
    return Cube(archive[name], f'NPZ file, array "{name}"', passed_over=note)


def _mat(file: Any, source: Source, wanted: str | int | None) -> Cube:
    import scipy.io

    listed = {name: (math.prod(shape), kind) for name, shape, kind in scipy.io.whosmat(file)}
    sizes = {
        name: size if kind.startswith((*MATLAB_NUMBERS, "sparse")) else 1
        for name, (size, kind) in listed.items()
        if kind not in ("char", "struct", "cell") and not name.startswith("__")
    }
    inner = {}
    if holders := [name for name, (_, kind) in listed.items() if kind in ("struct", "cell")]:
        _check_size(source, _unpacked_size(file), 1)
        loaded = scipy.io.loadmat(file, variable_names=holders, spmatrix=False)
        inner = {path: x for name in holders for path, x in _matrices(name, loaded[name])}
    sizes |= {path: math.prod(matrix.shape) for path, matrix in inner.items()}
    name, note = choose(sizes, wanted, source.name, "variable")
    if name in inner:
        return Cube.of_matlab(inner[name], name, note)
    if listed[name][1] != "sparse":
        _check_size(source, sizes[name], 8)
    return Cube.of_matlab(
        scipy.io.loadmat(file, variable_names=[name], spmatrix=False)[name], name, note
    )


def _check_size(source: Source, count: int, bytes_each: int) -> None:
    check_swelling(source.name, count, source.size)
    check_fits(source.name, bytes_each * count)


def _unpacked_size(file: Any) -> int:
    """The bytes of all variables of a MAT 5 file. Each starts with its type and its length."""
    file.seek(0)
    tag = "<II" if file.read(_MAT_HEADER).endswith(b"IM") else ">II"
    total = 0
    while start := file.read(8):
        kind, length = struct.unpack(tag, start)
        end = file.tell() + length
        if kind == _MAT_COMPRESSED:
            length = struct.unpack(tag, zlib.decompressobj().decompress(file.read(2**10), 8))[1]
        total += length
        file.seek(end)
    return total


def _matrices(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The numeric arrays in a struct or a cell array, under paths such as "trial/2/X"."""
    if not hasattr(value, "dtype"):  # a struct without fields
        return
    if value.dtype.kind in "biufc":
        yield path, value
    elif value.dtype.kind in "OV":
        for number, item in enumerate(value.ravel("F"), 1):
            place = path if value.size == 1 else f"{path}/{number}"
            fields = {f"{place}/{x}": item[x] for x in value.dtype.names or ()} or {place: item}
            for inner_path, inner in fields.items():
                yield from _matrices(inner_path, inner)


def load_array(source: Source, wanted: str | int | None) -> tuple[np.ndarray, str]:
    """A file's array with its samples or frames first, and a description."""
    cube = open_array(source, wanted)
    if isinstance(cube.array, dict) or is_sparse(cube.array):
        raise InputError(f"{source.name} holds a table, and no stack of images.")
    if not isinstance(cube.array, np.ndarray):
        check_fits(source.name, math.prod(cube.array.shape) * cube.array.dtype.itemsize)
    warn_of_choice(cube.passed_over)
    rows, columns = cube.axes()
    array = np.asarray(cube.array[...])
    return array.transpose(rows + columns) if array.ndim else array, cube.description


def read_array(source: Source, reading: Reading) -> Raw:
    """Read an array as a table."""
    cube = open_array(source, reading.sheet)
    with damage_explained(source.name):
        if isinstance(cube.array, dict) or cube.array.dtype.names:
            return _read_columns(cube, source.name)
        axes, matrix = as_matrix(cube, source.name, reading)
        dtype = float_type(matrix.dtype)
        check_fits(source.name, COPIES * dtype.itemsize * math.prod(matrix.shape))
        values = sources.load(matrix).astype(dtype, copy=False)
    labels, more, names = *row_labels(cube, axes), cube.column_names(axes)
    front = labels.shape[1] + more.shape[1]
    frame = pd.DataFrame(values, copy=False)
    if front:
        names = names or [f"column {place + 1}" for place in range(values.shape[1])]
        frame, names = pd.concat([labels, more, frame], axis=1), [*labels, *more, *names]
    return Raw.of_frame(
        frame,
        names,
        describe(cube, axes),
        array_type=matrix.dtype,
        index=list(range(labels.shape[1])),
        aside=list(range(labels.shape[1], front)),
        passed_over=cube.passed_over,
    )


def _read_columns(cube: Cube, name: str) -> Raw:
    columns = cube.array
    if not isinstance(columns, dict):
        if math.prod(columns.shape) > max(columns.shape) or "imag" in columns.dtype.names:
            raise _not_real(name, columns)
        check_fits(name, COPIES * math.prod(columns.shape) * columns.dtype.itemsize)
        records = columns[...].ravel()
        columns = {field: records[field] for field in records.dtype.names}
    check_fits(name, COPIES * 8 * sum(math.prod(line.shape) for line in columns.values()))
    lines = {key: np.asarray(line[:]) for key, line in {**cube.row_labels, **columns}.items()}
    for key, line in lines.items():
        native = line.astype(line.dtype.newbyteorder("="))
        lines[key] = np.char.decode(line, errors="replace") if line.dtype.kind == "S" else native
        if getattr(columns.get(key), "is_whole", False):  # floats only so as to hold gaps
            lines[key] = pd.array(native, "Int64")
    index = list(range(len(cube.row_labels)))
    frame, note = pd.DataFrame(lines), cube.passed_over
    return Raw.of_frame(frame, list(lines), cube.description, index=index, passed_over=note)


def _not_real(name: str, array: Any) -> InputError:
    return InputError(
        f"{name} holds an array of {array.dtype} with shape {array.shape}: save a table of real "
        "numbers."
    )


def as_matrix(cube: Cube, name: str, reading: Reading) -> tuple[Axes, sources.Source]:
    """Which axes are rows and which are columns, and the matrix that they make."""
    array = cube.array
    if array.dtype.kind not in "biuf" or 0 in array.shape or not array.shape:
        raise _not_real(name, array)
    return (axes := cube.axes(reading.feature_axis)), cube.source(axes)


def row_labels(cube: Cube, axes: Axes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels of the rows, and what else the file says of each."""
    more = pd.DataFrame(cube.row_labels if axes[0] == (0,) else {})
    return pd.DataFrame(cube.row_names(axes)), more.reset_index(drop=True)


def describe(cube: Cube, axes: Axes) -> str:
    rows, columns = (" x ".join(str(cube.array.shape[axis]) for axis in some) for some in axes)
    if len(axes[1]) > 1:
        return (
            f"{cube.description}, {rows} images of {columns} as rows (if one axis holds the "
            "features, as in a spectral cube, name it in `feature_axis`)"
        )
    return cube.description + f", {rows} places as rows" * (len(axes[0]) > 1)
