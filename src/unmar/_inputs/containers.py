"""Opening HDF5, MAT 7.3, NetCDF, Zarr, h5ad and Matrix Market files, each through its library.

Nothing large is read here: the arrays stay in their files.
"""

import io
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from unmar._errors import InputError
from unmar._extras import optional
from unmar._inputs.choice import CLEAR_LEAD, choose
from unmar._inputs.conventions import unpacked
from unmar._inputs.cubes import Cube, StoredSparse, cube_of_anndata, cube_of_xarray
from unmar._linalg.memory import free_bytes, in_words

Wanted = str | int | None

_HDF5, _MAT, _MARKET = b"\x89HDF\r\n", b"MATLAB 7.3", b"%%MatrixMarket"
_NETCDF = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_SPARSE_PARTS = ("data", "indices", "indptr")
_UNDECODED = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords"), False
)
"""For `xarray.open_groups`, which ignores `decode_cf=False`."""
MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def is_container(content: Path | bytes) -> bool:
    if isinstance(content, Path) and not content.is_file():
        return is_zarr(content)
    with _opened(content) as file:
        if file.read(16).startswith((_HDF5, _MAT, _MARKET, *_NETCDF)):
            return True
        size = file.seek(0, io.SEEK_END)
        for power in range(9, size.bit_length()):  # HDF5 may follow a user block of 2^k bytes
            file.seek(2**power)
            if file.read(len(_HDF5)) == _HDF5:
                return True
    return False


def _opened(content: Path | bytes) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


@contextmanager
def damage_explained(name: str) -> Iterator[None]:
    """Each library has errors of its own for a broken file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{name} cannot be read ({error}): save it again, or export it as CSV."
        ) from None


def open_container(content: Path | bytes, name: str, wanted: Wanted = None) -> Cube:
    """The array that is `wanted`, or the file's main one."""
    if isinstance(content, Path):
        content = content.resolve()  # the workers of a cluster have other working folders
    with damage_explained(name):
        if isinstance(content, Path) and content.is_dir():
            return _zarr(content, name, wanted)
        with _opened(content) as stream:
            start = stream.read(16)
        if start.startswith(_MARKET):
            return _matrix_market(content, name)
        if start.startswith(_NETCDF) or name.endswith((".nc", ".nc4")):
            return _netcdf(content, name, wanted)
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        is_mat = start.startswith(_MAT)
        h5py = optional("h5py", "Reading MAT 7.3" if is_mat else "Reading HDF5", "hdf5")
        root = h5py.File(file, "r")
        if "_NCProperties" in root.attrs:
            return _netcdf(content, name, wanted)
        if root.attrs.get("encoding-type") == "anndata" or name.endswith(".h5ad"):
            return _anndata(root, "h5ad file", name, wanted)
        if any("pandas_type" in node.attrs for node in _nodes(root).values()):
            raise InputError(
                f"{name} is a pandas HDF store, which may hold pickles: load it with "
                "pandas.read_hdf, and save it as Parquet."
            )
        return _mat(root, name, wanted) if is_mat else _tree(root, "HDF5 file", name, wanted)


def _matrix_market(content: Path | bytes, name: str) -> Cube:
    import scipy.io

    # SciPy would unpack a path by its suffix, which has been looked past.
    with _opened(content) as stream:
        sizes = next(line for line in stream if line.strip() and not line.startswith(b"%"))
        counts = [int(count) for count in sizes.split()]
        need = 32 * (sum(counts) if len(counts) > 2 else math.prod(counts))
        if need > free_bytes():
            raise InputError(f"{name} needs {in_words(need)} of memory, which is not free.")
        stream.seek(0)
        return Cube(scipy.io.mmread(stream, spmatrix=False), "Matrix Market file")


def _netcdf(content: Path | bytes, name: str, wanted: Wanted) -> Cube:
    xarray, netcdf = (optional(x, "Reading NetCDF", "netcdf") for x in ("xarray", "netCDF4"))
    groups = xarray.open_groups(content, engine="netcdf4", **_UNDECODED)
    # Bytes have no default fill, and as floats the longest integers would lose digits.
    fills = {x: netcdf.default_fillvals[x] for x in ("i2", "u2", "i4", "u4", "f4", "f8")}
    return _variable(groups, fills, "NetCDF file", name, wanted)


def _variable(
    groups: dict[str, Any], fills: dict[str, float], kind: str, name: str, wanted: Wanted
) -> Cube:
    """A variable in xarray's undecoded `groups`, or all the series along one dimension."""
    arrays, tables = {}, dict[str, dict[str, Cube]]()
    for folder, group in groups.items():
        for key, array in _with_coordinates(groups, folder).squeeze().data_vars.items():
            if array.dtype.kind not in "biufc":
                continue
            stored = group[key].variable.squeeze()
            values = unpacked(stored, fills.get(stored.dtype.str[1:], math.nan))
            path = f"{folder}/{key}".lstrip("/")
            arrays[path] = cube_of_xarray(array, values, f'{kind}, variable "{path}"')
            if array.ndim == 1:
                tables.setdefault(f"{folder}/{array.dims[0]}".lstrip("/"), {})[key] = arrays[path]
    if (path := str(wanted).strip("/")) in arrays:
        return arrays[path]
    # A lone series goes by its own name, and several by that of their dimension.
    tables = {
        x if len(lines) > 1 else str(PurePosixPath(x).with_name(min(lines))): lines
        for x, lines in tables.items()
    }
    sizes = {x: math.prod(y.array.shape) for x, y in arrays.items() if len(y.array.shape) > 1}
    sizes |= {x: sum(line.array.shape[0] for line in y.values()) for x, y in tables.items()}
    path, note = choose(sizes, wanted, name, "variable")
    if path not in tables:
        return replace(arrays[path], passed_over=note)
    columns = {key: line.array for key, line in tables[path].items()}
    first = next(iter(tables[path].values()))
    index = first.row_names(first.axes())
    return Cube(columns, f"{kind}, series as columns", row_labels=index, passed_over=note)


def _with_coordinates(groups: dict[str, Any], folder: str) -> Any:
    """A group, decoded, with the coordinates that the groups above it give its dimensions."""
    import xarray

    data = groups[folder]
    for above in (groups[str(parent)] for parent in PurePosixPath(folder).parents):
        shared = (x for x in above.indexes if data.sizes.get(x) == above.sizes[x])
        data = data.assign_coords({x: above[x].variable for x in shared if x not in data.coords})
    # With "all", the bounds of cells count as coordinates and not as data.
    options: dict[str, Any] = {"decode_coords": "all", "decode_timedelta": False}
    try:
        return xarray.decode_cf(data, **options)
    except ValueError:  # a calendar such as "months since 1960", whose steps stay numbers
        return xarray.decode_cf(data, decode_times=False, **options)


def _anndata(root: Any, kind: str, name: str, wanted: Wanted) -> Cube:
    """X, or a layer, in HDF5 or Zarr. An X that is absent may be stored as an empty scalar."""
    anndata = optional("anndata", "Reading AnnData", "anndata")
    axes = {axis: anndata.io.read_elem(root[axis]) for axis in ("obs", "var")}
    for axis, table in axes.items():
        if not hasattr(table, "columns"):  # records, with the index first, before anndata 0.7
            frame = sys.modules["pandas"].DataFrame(table)
            axes[axis] = frame.set_index(frame.columns[0])
    data = anndata.AnnData(**axes)
    layers = {
        path.removeprefix("layers/"): node
        for path, node in _nodes(root).items()
        if (path == "X" or path.rpartition("/")[0] == "layers") and getattr(node, "shape", True)
    }
    sizes = {key: CLEAR_LEAD if key == "X" else 1 for key in layers}
    key, note = choose(sizes, wanted, name, "layer")
    values = layers[key] if hasattr(layers[key], "shape") else _sparse(layers[key], name)
    return replace(cube_of_anndata(data, values, f"{kind}, {key}"), passed_over=note)


def _zarr(path: Path, name: str, wanted: Wanted) -> Cube:
    root = optional("zarr", "Reading Zarr", "zarr").open(path, mode="r")
    if hasattr(root, "shape"):
        return Cube(unpacked(root), "Zarr array")
    if root.attrs.get("encoding-type") == "anndata":
        return _anndata(root, "Zarr store", name, wanted)
    arrays = [node for node in _nodes(root).values() if getattr(node, "shape", None)]
    if arrays and all(
        "_ARRAY_DIMENSIONS" in x.attrs or getattr(x.metadata, "dimension_names", None)
        for x in arrays
    ):
        xarray = optional("xarray", "Reading Zarr with named dimensions", "netcdf")
        groups = xarray.open_groups(path, engine="zarr", consolidated=False, **_UNDECODED)
        return _variable(groups, {}, "Zarr store", name, wanted)
    return _tree(root, "Zarr store", name, wanted)


def _nodes(root: Any) -> dict[str, Any]:
    """The arrays and groups of HDF5 or Zarr. Links to other files are not followed."""
    if not hasattr(root, "visititems"):
        return dict(sorted(root.members(max_depth=None)))
    found: dict[str, Any] = {}
    root.visititems(found.__setitem__)
    return {path: node for path, node in found.items() if not getattr(node, "external", None)}


def _tree(root: Any, kind: str, name: str, wanted: Wanted) -> Cube:
    """An array among nested groups. Text of the right length beside it names an axis."""
    nodes = {"": root, **_nodes(root)}
    arrays = {path: x for path, x in nodes.items() if getattr(x, "shape", None)}
    numeric = {x: a for x, a in arrays.items() if a.dtype.kind in "biufc" or a.dtype.names}
    sizes = {path: math.prod(a.shape) * len(a.dtype.names or "1") for path, a in numeric.items()}
    packed = [x for x in nodes if all(f"{x}/{y}".lstrip("/") in arrays for y in _SPARSE_PARTS)]
    for path in packed:
        sizes = {x: size for x, size in sizes.items() if not f"/{x}".startswith(_folder(path))}
        sizes[path] = math.prod(_sparse_shape(nodes[path]))
    lines = {array.shape for array in numeric.values()}
    if wanted is None and len(numeric) > 1 and len(lines) == 1 == len(min(lines)):
        return Cube({x: unpacked(a) for x, a in numeric.items()}, f"{kind}, arrays as columns")
    path, note = choose(sizes, wanted, name, "array")
    array = _sparse(nodes[path], name) if path in packed else unpacked(nodes[path])
    folder = _folder(path if path in packed else path.rpartition("/")[0])
    texts = [a for x, a in arrays.items() if f"/{x}".startswith(folder) and a.dtype.kind in "OSUT"]
    names = {}
    for axis, length in enumerate(array.shape):
        fitting = [_decoded(a[:]) for a in texts if a.shape == (length,)]
        if fitting and array.shape.count(length) == 1:
            names[axis] = max(fitting, key=lambda text: len(set(text)))
    return Cube(array, f'{kind}, array "{path}"', names=names, passed_over=note)


def _folder(group: str) -> str:
    return f"/{group}/" if group else "/"


def _sparse_shape(group: Any) -> list[int]:
    noted = (group.attrs[key] for key in ("shape", "h5sparse_shape") if key in group.attrs)
    return [int(length) for length in (group["shape"][:] if "shape" in group else next(noted))]


def _sparse(group: Any, name: str) -> StoredSparse:
    """Its pointers tell compressed rows from columns, unless it is square."""
    shape = _sparse_shape(group)
    by_column = group["indptr"].shape[0] == shape[1] + 1
    if shape[0] == shape[1]:
        said = [*group.attrs.values(), group["format"][()] if "format" in group else ""]
        forms = [form for form in ("csr", "csc") if form in str(said)]
        if len(forms) != 1 and "barcodes" not in group:  # 10x Genomics stores columns
            raise InputError(
                f"{name} holds a square sparse matrix, and does not say whether by rows or by "
                'columns: give its group the attribute format="csr" or format="csc".'
            )
        by_column = forms != ["csr"]
    return StoredSparse(*(group[part] for part in _SPARSE_PARTS), shape=shape, by_column=by_column)


def _decoded(texts: Any) -> list[str]:
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in texts]


def _mat(root: Any, name: str, wanted: Wanted) -> Cube:
    """MATLAB writes its column-major arrays with their axes in reverse."""
    sizes, classes = {}, {}
    for path, node in _nodes(root).items():
        classes[path] = bytes(node.attrs.get("MATLAB_class", b"")).decode()
        if path.startswith("#") or classes[path] in ("", "char", "struct"):
            continue
        if "MATLAB_sparse" in node.attrs:
            sizes[path] = int(node.attrs["MATLAB_sparse"]) * (len(node["jc"]) - 1)
        else:
            sizes[path] = node.size if classes[path].startswith(MATLAB_NUMBERS) else 1
    path, note = choose(sizes, wanted, name, "variable")
    array = root[path]
    if not classes[path].startswith(MATLAB_NUMBERS):
        raise InputError(f'"{path}" in {name} is a MATLAB {classes[path]}: save it as a matrix.')
    if is_sparse := "MATLAB_sparse" in array.attrs:
        shape = array.attrs["MATLAB_sparse"], len(array["jc"]) - 1
        array = StoredSparse(array["data"], array["ir"], array["jc"], shape=shape, by_column=True)
    return Cube.of_matlab(array, path, note, reverse=not is_sparse)
