import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from benchmarks.scoring import default_lam, duality_gap
from unmar.datasets import make_exact_low_rank, make_low_rank

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def readings(unmar_cli):
    """A Parquet file with labels, a column to leave out and a gap marker."""
    values = np.exp(make_low_rank(3000, 30, 3, missing=0.03, bad_rows=0.01).data / 5)
    frame = pd.DataFrame(np.nan_to_num(values, nan=-999)).add_prefix("s")
    frame.insert(0, "time", pd.date_range("2024", periods=3000, freq="h"))
    frame["site"], frame["batch"] = "=north", np.arange(3000) % 7
    frame.insert(0, "plant", "A")
    frame.to_parquet("in.parquet", row_group_size=700)
    return ("in.parquet", "--exclude", "batch", "--missing", "-999", "--log")


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_a_parquet_file_in_blocks_gives_what_it_gives_whole(unmar_cli, readings):
    assert unmar_cli("decompose", *readings, "-o", "whole")[0] == 0
    status, printed = unmar_cli("decompose", *readings, "-o", "blocks", "--memory", "3MB")
    assert (status, "in blocks" in printed) == (0, True)
    assert summary("blocks")["finding"] == summary("whole")["finding"]
    for name in "cleaned", "low_rank", "sparse":
        whole = pd.read_csv(f"whole/{name}.csv", parse_dates=["time"]).replace("'=north", "=north")
        blocks = pd.read_parquet(f"blocks/{name}.parquet")
        pd.testing.assert_frame_equal(blocks, whole[blocks.columns], check_dtype=False, atol=1e-5)
        assert set(blocks) == set(whole)
    given, cleaned = (
        pd.read_parquet(x).filter(regex=r"s\d") for x in ("in.parquet", "blocks/cleaned.parquet")
    )
    changes = pd.read_csv("blocks/changes.csv")
    assert (given != cleaned).sum().sum() == len(changes)
    assert (changes["reason"] == "gap").sum() == (given == -999).sum().sum()
    for name in "outliers", "scores", "components":
        whole, blocks = (pd.read_csv(f"{folder}/{name}.csv") for folder in ("whole", "blocks"))
        pd.testing.assert_frame_equal(blocks, whole, atol=0.011)

    for folder, flags in ("a", ()), ("b", ("--memory", "3MB")):
        assert unmar_cli("apply", "blocks/model.json", "in.parquet", "-o", folder, *flags)[0] == 0
    # A block sees only so far beyond its ends, so a cell at the threshold can change sides.
    flags = pd.read_csv("a/flags.csv"), pd.read_parquet("b/flags.parquet")
    assert np.mean(np.not_equal(*(x.filter(regex=r"s\d").to_numpy() for x in flags))) < 1e-4


def test_the_share_of_touched_cells_leaves_out_the_gaps(unmar_cli):
    X = make_exact_low_rank(600, 100, 3).data
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    np.save("X.npy", X)
    for folder, flags in ("whole", ()), ("blocks", ("--memory", "3MB")):
        unmar_cli("decompose", "X.npy", "--exact", "-o", folder, *flags)
        share = np.count_nonzero(np.load(f"{folder}/sparse.npy")) / np.isfinite(X).sum()
        assert f"{share:.1%}" in summary(folder)["finding"][0]


def test_columns_that_start_empty_are_sorted_by_their_later_values(unmar_cli, monkeypatch):
    monkeypatch.setattr("unmar._read.tables.large._SAMPLE_CELLS", 2000)
    frame = pd.DataFrame(make_low_rank(3000, 9, 2).data).add_prefix("s")
    frame["remark"], frame["blank"] = "checked", np.nan
    frame.loc[:2000, ["s3", "remark"]] = None
    frame.to_parquet("in.parquet")
    for folder, flags in ("whole", ()), ("blocks", ("--memory", "1MB")):
        assert unmar_cli("decompose", "in.parquet", "-o", folder, *flags)[0] == 0
    assert summary("blocks")["shape"] == [3000, 9]
    assert summary("blocks")["finding"] == summary("whole")["finding"]


def test_an_index_stays_a_label_and_decimals_are_numbers(unmar_cli):
    frame = pd.DataFrame(make_low_rank(3000, 9, 2).data).add_prefix("s")
    frame["s0"] = [Decimal(f"{value:.3f}") for value in frame["s0"]]
    (kept := frame[frame["s1"] > -1]).to_parquet("in.parquet")
    assert unmar_cli("decompose", "in.parquet", "--memory", "1MB")[0] == 0
    assert summary("unmar-results")["shape"] == list(kept.shape)
    assert pd.read_csv("unmar-results/scores.csv")["row"].tolist() == kept.index.tolist()


def test_only_the_worst_cells_of_a_huge_table_are_listed(unmar_cli, readings, monkeypatch):
    pd.read_parquet("in.parquet").drop(columns="time")[:1500].to_parquet("in.parquet")
    unmar_cli("decompose", *readings, "-o", "all")
    monkeypatch.setattr("unmar._tables.findings._FULLY_LISTED_SIZE", 1000)
    monkeypatch.setattr("unmar._tables.findings._LISTED_CELLS", 50)
    for folder, flags in ("whole", ()), ("blocks", ("--memory", "3MB")):
        unmar_cli("decompose", *readings, "-o", folder, *flags)
        listed, every = (pd.read_csv(f"{name}/outliers.csv") for name in (folder, "all"))
        pd.testing.assert_frame_equal(listed, every.head(50), atol=0.011)
        assert "the worst 50" in Path(folder, "report.html").read_text()


HOURS = pd.date_range("2024-01-01", periods=1500, freq="h")


@pytest.mark.parametrize(
    "labels",
    [
        {"site": np.repeat(["north", "south"], 750), "time": np.tile(HOURS[:750], 2)},
        {"date": HOURS.strftime("%d/%m/%Y"), "clock": HOURS.strftime("%H:%M")},
        {"site": np.tile(["north", "south"], 750)},
        {"time": HOURS.tz_localize("Asia/Tokyo")},
    ],
    ids=["unique only at first", "date beside time", "never unique", "time zone"],
)
def test_row_names_and_findings_do_not_depend_on_memory(unmar_cli, monkeypatch, labels):
    monkeypatch.setattr("unmar._read.tables.large._SAMPLE_CELLS", 2000)
    counts = np.random.default_rng(0).poisson(np.exp(5 + make_low_rank(1500, 12, 2).data / 9))
    pd.DataFrame(labels).join(pd.DataFrame(counts).add_prefix("s")).to_parquet("in.parquet")
    for folder, flags in ("whole", ()), ("blocks", ("--memory", "1MB")):
        said = unmar_cli("decompose", "in.parquet", "--transform", "counts", "-o", folder, *flags)
        assert (said[0], "in blocks" in said[1]) == (0, bool(flags))
    assert summary("blocks")["finding"] == summary("whole")["finding"]
    for name in "outliers", "scores":
        whole, blocks = (pd.read_csv(f"{folder}/{name}.csv") for folder in ("whole", "blocks"))
        pd.testing.assert_frame_equal(blocks, whole, atol=0.011)
    assert whole["row"].is_unique


@pytest.mark.parametrize("flags", [(), ("--memory", "1MB"), ("--period", 5)])
def test_exact_parts_of_logarithms_add_up_in_the_files_units(unmar_cli, flags):
    X = np.exp(make_exact_low_rank(60, 250 if "--period" not in flags else 4, 2).data)
    X[3, 2] = -1
    np.save("X.npy", X)
    status, said = unmar_cli("decompose", "X.npy", "--exact", "--log", *flags)
    assert (status, "holds -1 in row 4" in said) == (1, True)
    assert unmar_cli("decompose", "X.npy", "--exact", "--log", "--missing=-1", *flags)[0] == 0
    L, S = (np.load(f"unmar-results/{name}.npy") for name in ("low_rank", "sparse"))
    np.testing.assert_allclose((L + S)[X > 0], X[X > 0], rtol=1e-3)
    assert S[3, 2] == 0


@pytest.mark.parametrize("flags", [(), ("--memory", "3MB"), ("--memory", "3MB", "--transpose")])
def test_scheduler_flag_solves_on_the_cluster(unmar_cli, scheduler, flags):
    X = make_exact_low_rank(600, 100, 3).data
    np.save("X.npy", X)
    status, _ = unmar_cli("decompose", "X.npy", "--exact", "--scheduler", scheduler, *flags)
    X = X.T if "--transpose" in flags else X
    L, Y = (np.load(f"unmar-results/{name}.npy") for name in ("low_rank", "dual"))
    assert status == 0
    assert duality_gap(X, L, Y, default_lam(X)) < 1e-6


def test_workers_read_their_own_rows_of_a_parquet_file(unmar_cli, readings, scheduler):
    pd.read_parquet("in.parquet")[:1500].to_parquet("in.parquet", row_group_size=700)
    unmar_cli("decompose", *readings, "-o", "here")
    unmar_cli("decompose", *readings, "-o", "there", "--memory", "3MB", "--scheduler", scheduler)
    assert summary("there")["finding"] == summary("here")["finding"]


def test_workers_in_other_folders_find_a_store_by_its_relative_path(unmar_cli, scheduler):
    X = make_low_rank(1500, 10, 2).data
    zarr.create_array("in.zarr", data=X, chunks=(400, 4))
    assert unmar_cli("decompose", "in.zarr", "--memory", "1MB", "--scheduler", scheduler)[0] == 0
    assert np.mean(np.load("unmar-results/cleaned.npy") == X) > 0.9


def test_device_flag_solves_on_the_gpu_or_says_what_is_missing(unmar_cli, readings):
    status, printed = unmar_cli("decompose", *readings, "-o", "gpu", "--device", "cuda")
    if not pytest.importorskip("torch").cuda.is_available():
        assert (status, "needs an NVIDIA GPU" in printed) == (1, True)
        return
    unmar_cli("decompose", *readings, "-o", "cpu")
    assert summary("gpu")["finding"] == summary("cpu")["finding"]


@pytest.mark.parametrize(
    ("flags", "way_out"),
    [
        (("--memory", "3MB", "--period", "1d"), "raise --memory"),
        (("--memory", "much"), "such as"),
        (("--scheduler", "nonsense://"), "check the address"),
        (("--scheduler", "x", "--device", "cuda"), "pass one"),
        (("--checkpoint", "in.parquet"), "is a file"),
    ],
)
def test_flags_that_cannot_work_are_explained(unmar_cli, readings, flags, way_out):
    status, printed = unmar_cli("decompose", *readings, *flags)
    assert (status, way_out in printed) == (1, True)
