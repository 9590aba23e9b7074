import bz2
import gzip
import subprocess
import sys
import tracemalloc
import warnings
from contextlib import contextmanager

import anndata
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow
import pytest
import scipy.io
import scipy.sparse
import xarray
import zarr

import unmar
from unmar import DataWarning, InputError, read_table
from unmar._blocks.sources import InSlices, load
from unmar._inputs import accept, on_host

X = np.maximum(unmar.datasets.make_low_rank(60, 8, 2, random_state=0).data, 0)
TIMES, SITES = pd.date_range("2020-01-01", periods=60), list("abcdefgh")
ARRAY = xarray.DataArray(X, {"time": TIMES, "site": SITES}, ("time", "site"), name="level")
SPARSE_PARTS = ("data", "indices", "indptr", "shape")


@contextmanager
def plain_strings():
    """Some releases of anndata cannot write Arrow's, and pandas means to drop the option."""
    with (
        warnings.catch_warnings(action="ignore"),
        pd.option_context("future.infer_string", False),
    ):
        yield


def cells(matrix=X, **layers):
    with plain_strings():
        rows = pd.DataFrame({"batch": [1, 2] * 30}, [f"cell{i}" for i in range(60)])
        return anndata.AnnData(matrix, rows, pd.DataFrame(index=SITES), layers=layers)


def hdf5(path, header=b"", **arrays):
    with h5py.File(path, "w", userblock_size=512 * bool(header)) as file:
        for name, array in arrays.items():
            file[name] = array
        if header:
            file["X"].attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(header)


def sparse_hdf5(path):
    packed = scipy.sparse.csc_array(X)
    hdf5(path, **{f"matrix/{part}": getattr(packed, part) for part in SPARSE_PARTS})


def sparse_mat73(path):
    packed = scipy.sparse.csc_array(X)
    parts = {"X/data": packed.data, "X/ir": packed.indices, "X/jc": packed.indptr}
    hdf5(path, b"MATLAB 7.3", **parts)
    with h5py.File(path, "a") as file:
        file["X"].attrs["MATLAB_sparse"] = len(X)


def market(path):
    scipy.io.mmwrite(path.with_name("plain.mtx"), scipy.sparse.coo_array(X), comment="a: 1 2 3")
    path.write_bytes(gzip.compress(path.with_name("plain.mtx").read_bytes()))


def inherited(path):
    """The variable lies in a group, and its coordinates at the root."""
    ARRAY.coords.to_dataset().to_netcdf(path)
    with netCDF4.Dataset(path, "a") as file:
        file.createGroup("product").createVariable("level", "f8", ("time", "site"))[:] = X


WRITERS = {
    "a.h5": lambda path: hdf5(path, **{"run/X": X, "run/gain": [1.0, 2.0]}),
    "sparse.h5": sparse_hdf5,
    "v73.mat": lambda path: hdf5(path, b"MATLAB 7.3 MAT-file", X=X.T),
    "sparse.mat": lambda path: scipy.io.savemat(
        path, {"X": scipy.sparse.csc_array(X), "y": np.arange(60.0)}
    ),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(X)),
    "a.mtx.gz": market,
    "a.nc": lambda path: ARRAY.T.to_netcdf(path),
    "classic.nc": lambda path: ARRAY.to_netcdf(path, format="NETCDF3_CLASSIC"),
    "series.nc": lambda path: ARRAY.to_dataset("site").to_netcdf(path),
    "bare.zarr": lambda path: zarr.create_array(path, data=X, chunks=(7, 3)),
    "named.zarr": lambda path: ARRAY.to_zarr(path, consolidated=False, zarr_format=2),
    "a.h5ad": lambda path: cells().write_h5ad(path),
    "rows.h5ad": lambda path: cells(scipy.sparse.csr_matrix(X)).write_h5ad(path),
    "columns.h5ad": lambda path: cells(scipy.sparse.csc_matrix(X)).write_h5ad(path),
    "cells.h5ad.zarr": lambda path: cells(scipy.sparse.csr_matrix(X)).write_zarr(path),
    "legacy.h5ad": lambda path: hdf5(
        path,
        X=X,
        obs=np.rec.fromarrays([[b"cell%d" % i for i in range(60)]], names="index"),
        var=np.rec.fromarrays([np.array(SITES, "S")], names="index"),
    ),
    "layer.h5ad": lambda path: cells(None, counts=X).write_h5ad(path),
    "layer.h5ad.zarr": lambda path: cells(None, counts=X).write_zarr(path),
    "user block.h5": lambda path: hdf5(path, b"Saved by the bench", X=X),
    "struct.mat": lambda path: scipy.io.savemat(
        path, {"run": {"X": X, "by": "me", "more": {}}, "t": X[:, 0]}, do_compression=True
    ),
    "sparse73.mat": sparse_mat73,
    "lines.h5": lambda path: hdf5(path, **dict(zip(SITES, X.T, strict=True))),
    "records.h5": lambda path: hdf5(path, log=np.rec.fromarrays(X.T, names=SITES)),
    "tree.zarr": lambda path: zarr.create_group(path).create_array("run/X", data=X),
    "group.nc": inherited,
    "months.zarr": lambda path: ARRAY.assign_coords(
        time=("time", np.arange(60), {"units": "months since 1960-01-01"})
    ).to_zarr(path, consolidated=False),
}


@pytest.mark.filterwarnings("ignore:.*(without encoding metadata|to str index)")  # the legacy file
@pytest.mark.parametrize("name", WRITERS)
def test_a_container_gives_its_matrix_and_its_names(tmp_path, name):
    with plain_strings():
        WRITERS[name](tmp_path / name)
    table = read_table(tmp_path / name)
    np.testing.assert_array_equal(table, X)
    if "h5ad" in name:
        assert (table.index[1], list(table.columns)) == ("cell1", SITES)
    if name.endswith((".nc", "named.zarr")):
        assert (list(table.index), list(table.columns)) == (list(TIMES), SITES)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("f4", {}),
        ("f8", {"valid_max": 2.0, "missing_value": 0.0}),
        ("i2", {"scale_factor": 0.01, "add_offset": 1.0, "valid_range": np.int16([-90, 150])}),
        ("i2", {"scale_factor": -0.01, "valid_min": np.int16(-200)}),
        ("i1", {"scale_factor": 0.05, "_Unsigned": "true", "valid_range": np.int8([1, -106])}),
    ],
)
def test_netcdf_is_unpacked_and_masked_as_its_own_library_does(tmp_path, kind, attributes):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 60), file.createDimension("site", 8)
        fill = -1 if kind == "i1" else None  # bytes have no default
        variable = file.createVariable("level", kind, ("time", "site"), fill_value=fill)
        variable.setncatts(attributes)
        variable[:20] = X[:20]
    with netCDF4.Dataset(path) as file:
        expected = file["level"][:].filled(np.nan)
    assert 0 < np.isnan(expected).sum() < X.size
    np.testing.assert_allclose(read_table(path, markers=False), expected, atol=1e-6)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "packing", [{"dtype": "i2", "scale_factor": 0.001, "_FillValue": -7}, {"_FillValue": -7.0}]
)
def test_packing_is_undone_in_every_format_and_group(tmp_path, version, packing):
    gapped = ARRAY.where(ARRAY.max() != ARRAY).drop_vars("site").to_dataset()
    options = {"group": "obs", "encoding": {"level": packing}}
    gapped.to_zarr(store := tmp_path / "a.zarr", zarr_format=version, consolidated=False, **options)
    gapped.to_netcdf(tmp_path / "a.nc", **options)
    with h5py.File(tmp_path / "a.nc") as source, h5py.File(tmp_path / "a.h5", "w") as file:
        stored = source["obs/level"]
        file["level"] = stored[:]
        file["level"].attrs.update({x: stored.attrs[x] for x in packing if x != "dtype"})
    opened = h5py.File(tmp_path / "a.h5")["level"], zarr.open(store)["obs/level"]
    for given in store, store / "obs/level", tmp_path / "a.nc", tmp_path / "a.h5", *opened:
        np.testing.assert_allclose(on_host(given)[0], gapped.level, atol=6e-4)


def test_an_array_is_never_chosen_in_silence(tmp_path):
    arrays = {"X": X, "gain": X[:5]}
    hdf5(tmp_path / "a.h5", **arrays)
    np.savez(tmp_path / "a.npz", **arrays)
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    xarray.Dataset({"X": ARRAY, "gain": ARRAY[0]}).to_netcdf(tmp_path / "a.nc")
    with plain_strings():
        cells(gain=X).write_h5ad(tmp_path / "a.h5ad")
    for path in tmp_path.iterdir():
        assert 'beside "X"' in read_table(path).attrs["notes"][2]
        assert "beside" not in str(read_table(path, sheet="X").attrs["notes"])
    for call in accept, unmar.decompose:
        with pytest.warns(DataWarning, match='holds "gain" beside "X"'):
            call(tmp_path / "a.h5")


def test_a_square_sparse_matrix_must_say_how_it_is_stored(tmp_path):
    packed = scipy.sparse.csr_array(X[:8])
    hdf5(path := tmp_path / "a.h5", **{f"m/{x}": getattr(packed, x) for x in SPARSE_PARTS})
    with pytest.raises(InputError, match='format="csr"'):
        read_table(path)
    with h5py.File(path, "a") as file:
        file["m"].attrs["format"] = "csr"
    np.testing.assert_array_equal(read_table(path), X[:8])


def test_complex_numbers_are_refused_and_not_passed_over(tmp_path):
    hdf5(tmp_path / "v73.mat", b"MATLAB 7.3", X=np.rec.fromarrays([X.T, X.T], names="real,imag"))
    hdf5(tmp_path / "a.h5", X=X + 1j, t=X[:, 0])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="real numbers"):
            read_table(path)


def test_parquet_keeps_its_periods_and_null_keys_in_a_fresh_process(tmp_path):
    months = pd.period_range("2005-01", periods=60, freq="M", name="month")
    frame = pd.DataFrame(X, months, SITES).assign(site=["u"] * 59 + [None])
    frame.to_parquet(tmp_path / "parts", partition_cols=["site"])
    script = "import sys, unmar; print(*sorted(map(str, unmar.read_table(sys.argv[1]).index)))"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "parts"], text=True)
    assert printed.startswith("(Period('2005-01', 'M'), 'u')")
    assert printed.strip().endswith("(Period('2009-12', 'M'), '')")


@pytest.mark.parametrize("axis", [0, 1, 2, -1, None])
def test_any_axis_of_a_cube_can_hold_the_features(tmp_path, axis):
    cube = np.random.default_rng(0).normal(size=(4, 5, 6))
    np.save(tmp_path / "a.npy", cube)
    hdf5(tmp_path / "a.h5", X=cube)
    scipy.io.savemat(tmp_path / "v5.mat", {"X": cube})
    hdf5(tmp_path / "v73.mat", b"MATLAB 7.3", X=cube.T)
    for path in tmp_path.iterdir():
        if axis is None:
            stack = np.moveaxis(cube, -1, 0) if path.suffix == ".mat" else cube
            expected = stack.reshape(len(stack), -1)
        else:
            expected = np.moveaxis(cube, axis, -1).reshape(-1, cube.shape[axis])
        np.testing.assert_array_equal(read_table(path, feature_axis=axis), expected)


def test_a_named_axis_brings_its_coordinates(tmp_path):
    coords = {"band": [450, 550, 650], "y": [0.5, 1.5], "x": [10, 20]}
    xarray.DataArray(np.arange(12.0).reshape(3, 2, 2), coords, name="r").to_netcdf(
        tmp_path / "a.nc"
    )
    assert read_table(tmp_path / "a.nc", feature_axis="band").loc[(1.5, 10), "550"] == 6
    with pytest.raises(InputError, match="`feature_axis` must be band, y, x"):
        read_table(tmp_path / "a.nc", feature_axis="time")


@pytest.mark.parametrize("chunks", [(3, 2, 5), (9, 1, 1), (1, 4, 7)])
@pytest.mark.parametrize("axes", [((0,), (1, 2)), ((1, 2), (0,)), ((2, 0), (1,))])
def test_pieces_of_whole_chunks_make_up_the_matrix(monkeypatch, chunks, axes):
    monkeypatch.setattr("unmar._blocks.sources.PIECE_CELLS", 20)
    cube = np.arange(9 * 4 * 7).reshape(9, 4, 7)
    source = InSlices(zarr.create_array({}, data=cube, chunks=chunks), *axes)
    expected = cube.transpose(axes[0] + axes[1]).reshape(source.shape)
    np.testing.assert_array_equal(load(source), expected)
    np.testing.assert_array_equal(source.read(slice(5, 8)), expected[5:8])


@pytest.mark.parametrize("kind", ["h5py", "xarray", "netCDF4", "path", "sparse"])
def test_a_chunked_or_sparse_input_is_accepted_without_being_loaded(tmp_path, kind):
    values, path = np.eye(2000, 1000), tmp_path / "a.nc"
    xarray.DataArray(values, name="v").to_netcdf(path)
    given = {
        "h5py": lambda: h5py.File(path)["v"],
        "xarray": lambda: xarray.open_dataarray(path).T.T,
        "netCDF4": lambda: netCDF4.Dataset(path)["v"],
        "path": lambda: path,
        "sparse": lambda: scipy.sparse.coo_array(values),
    }[kind]()
    tracemalloc.start()
    rows = accept(given)[0].read(slice(10, 20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(rows, values[10:20])
    assert peak < values.nbytes / 8


def test_results_come_back_in_kind():
    expected = unmar.decompose(X).cleaned
    result = unmar.decompose(ARRAY.drop_vars("time").assign_coords(depth=("site", np.arange(8))))
    np.testing.assert_allclose(result.cleaned, expected)
    assert result.cleaned.dims == ("time", "site")
    assert result.components.sel(component="PC1", site="c").depth == 2
    frame = unmar.decompose(cells(scipy.sparse.csr_matrix(X))).cleaned
    pd.testing.assert_frame_equal(frame, cells(expected).to_df())
    np.testing.assert_allclose(unmar.decompose(scipy.sparse.csc_array(X)).cleaned, expected)
    table = pyarrow.table(dict(zip(SITES, X.T, strict=True)))
    np.testing.assert_allclose(unmar.decompose(table).cleaned, expected)


def test_arrow_decimals_are_numbers():
    frame = pd.DataFrame({"a": ["1.25", None], "b": ["3", "4.5"]})
    frame = frame.astype(pd.ArrowDtype(pyarrow.string())).astype(
        pd.ArrowDtype(pyarrow.decimal128(8, 2))
    )
    np.testing.assert_array_equal(accept(frame)[0], [[1.25, 3], [np.nan, 4.5]])


def test_a_sparse_matrix_can_stay_sparse(tmp_path):
    with plain_strings():
        WRITERS["columns.h5ad"](tmp_path / "a.h5ad")
    for given in scipy.sparse.coo_matrix(X), cells(scipy.sparse.csr_matrix(X)), tmp_path / "a.h5ad":
        np.testing.assert_array_equal(on_host(given, keep_sparse=True)[0].toarray(), X)


def test_parquet_parts_are_read_in_the_order_of_their_numbers(tmp_path):
    frame = pd.DataFrame(X, columns=SITES)
    for part in range(12):
        (folder := tmp_path / f"site=00{part // 6}").mkdir(exist_ok=True)
        frame[5 * part : 5 * part + 5].to_parquet(folder / f"part.{part}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path)
    np.testing.assert_array_equal(table, X)
    assert list(table.index) == ["000"] * 30 + ["001"] * 30
    np.testing.assert_array_equal(accept(tmp_path)[0].read(slice(7, 43)), X[7:43])


def test_bzip2_is_unpacked_at_any_level(tmp_path):
    for level in range(1, 10):
        (tmp_path / "a").write_bytes(bz2.compress(b"a,b\n1.5,2\n3,4\n", level))
        assert read_table(tmp_path / "a").shape == (2, 2)


def test_a_missing_extra_and_an_unread_format_are_named(tmp_path, monkeypatch):
    hdf5(tmp_path / "a.h5", X=X)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"HDF5 needs h5py .the hdf5 extra.*pip install h5py"):
        read_table(tmp_path / "a.h5")
    frame = pd.DataFrame(X, columns=SITES)
    for write, word in [
        (frame.to_feather, "Feather"),
        (frame.to_pickle, "pickle"),
        (frame.to_json, "JSON, but no list of records"),
        (frame.to_html, "HTML"),
    ]:
        write(tmp_path / "table")
        with pytest.raises(InputError, match=word):
            read_table(tmp_path / "table")
