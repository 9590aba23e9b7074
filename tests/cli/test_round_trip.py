"""The cleaned table is the input, but for the cells in changes.csv."""

import csv
import io
import os
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import unmar

pytestmark = pytest.mark.usefixtures("no_figures")


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def undone(folder="o"):
    """The cleaned table with each listed change taken back."""
    rows, changes = rows_of(f"{folder}/cleaned.csv"), rows_of(f"{folder}/changes.csv")[1:]
    for _, _, old, new, reason, row, column, *_ in changes:
        assert rows[int(row)][int(column) - 1] == new != old
        assert (reason == "gap") == (old == "")
        rows[int(row)][int(column) - 1] = old
    assert changes
    return rows


def awkward(seed):
    """Keys, counts and measurements of 17 digits, with errors, gaps and empty rows."""
    rng = np.random.default_rng(seed)
    height = int(rng.integers(50, 90))
    values = rng.normal(size=(height, 2)) @ rng.normal(size=(2, 8)) + rng.normal(
        0, 0.05, (height, 8)
    )
    values[rng.integers(height, size=5), rng.integers(8, size=5)] += 30
    values[rng.random(values.shape) < 0.02] = np.nan
    values[[7, -1]] = np.nan
    frame = pd.DataFrame(values * 10.0 ** rng.integers(-6, 6, 8)).add_prefix("m")
    frame["m0"] = pd.array((100 * values[:, 0]).round(), "Int64")
    words = ["NA", " lead", "a,b", 'say "x"', "two\nlines", "温度", "1.10", "+;-", "true"]
    keys = {
        "id": pd.array(1234567890123456789 + rng.permutation(height), "Int64"),
        "zip": [f"{code:05}" for code in rng.integers(0, 20_000, height)],
        "note": rng.choice(words, height),
        "latitude": rng.uniform(-80, 80, height).round(4),
    }
    for name, column in keys.items():
        frame.insert(int(rng.integers(frame.shape[1] + 1)), name, column)
    frame.loc[11, "id"] = None
    frame.loc[20] = None
    return frame


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_only_the_listed_cells_change(unmar_cli, suffix, seed):
    frame = awkward(seed)
    if suffix == "xlsx":  # a workbook holds 15 digits, so people store longer identifiers as text
        frame = frame.assign(id=frame.id.astype("string"))
        frame = frame.map(lambda x: float(f"{x:.12g}") if isinstance(x, float) else x)
    getattr(frame, f"to_{suffix.replace('xlsx', 'excel')}")(f"in.{suffix}", index=False)
    assert unmar_cli("decompose", f"in.{suffix}", "-o", "o")[0] == 0
    expected = list(csv.reader(io.StringIO(frame.to_csv(index=False), newline="")))
    for row, wanted in zip(undone(), expected, strict=True):
        for name, cell, given in zip(frame, row, wanted, strict=True):
            retyped = suffix == "xlsx" and name not in ("id", "zip", "note")
            assert cell == given or (retyped and float(cell) == float(given))
    cleaned = pd.read_csv("o/cleaned.csv", dtype=str)
    assert cleaned.m0.dropna().str.fullmatch(r"-?\d+").all()
    assert set(pd.read_csv("o/changes.csv").column) <= {f"m{i}" for i in range(8)}
    assert unmar_cli("apply", "o/model.json", "o/cleaned.csv", "-o", "again")[0] == 0


@pytest.fixture
def wide():
    data = unmar.datasets.make_low_rank(80, 8, 2, random_state=0).data.round(3)
    times = pd.date_range("2024", periods=80, freq="h", name="time")
    return pd.DataFrame(data, times, list("abcdefgh"))


def test_a_long_table_goes_back_long_and_its_model_reads_others(unmar_cli, wide):
    long = wide.reset_index().melt("time", var_name="tank").sample(frac=0.95, random_state=0)
    long.to_csv("in.csv", index=False)
    assert "Pivoted" in unmar_cli("decompose", "in.csv", "-o", "o")[1]
    assert undone() == rows_of("in.csv")
    few = long[(long.time < wide.index[3]) & (long.tank != "c")]
    pd.concat([few, few[:1].assign(tank="new")]).to_csv("few.csv", index=False)
    assert unmar_cli("apply", "o/model.json", "few.csv", "-o", "p")[0] == 0
    assert [row[:2] for row in rows_of("p/cleaned.csv")] == [row[:2] for row in rows_of("few.csv")]
    assert "608 rows" in unmar_cli("decompose", "in.csv", "--no-pivot", "-o", "q")[1]
    assert "80 rows" in unmar_cli("decompose", "in.csv", "--pivot", "time,tank,value", "-o", "r")[1]


def test_json_lines_go_back_as_a_table_and_their_remarks_stay_empty(unmar_cli, wide):
    lines = (
        wide.reset_index().astype({"time": str}).to_json(orient="records", lines=True).split("\n")
    )
    lines.insert(30, '{"time": "2024-01-02 05:10:00", "event": "door open"}')
    Path("in.jsonl").write_text("\n".join(lines))
    assert unmar_cli("decompose", "in.jsonl", "-o", "o")[0] == 0
    rows = undone()
    assert rows.pop(31)[1:] == [""] * 8 + ["door open"]
    np.testing.assert_array_equal(np.array(rows)[1:, 1:9].astype(float), wide)


def test_cells_keep_their_prefixes_and_repairs_get_one(unmar_cli, wide):
    text = wide.astype(object)
    name = wide.columns[0]
    text[name] = [f"{x / 1000:.6f} s" if i % 4 else f"{x} ms" for i, x in enumerate(wide[name])]
    text.iloc[9, 0] = ""
    text.to_csv("in.csv")
    assert unmar_cli("decompose", "in.csv", "--repair", "gaps", "-o", "o")[0] == 0
    cleaned = pd.read_csv("o/cleaned.csv")[name].tolist()
    assert cleaned.pop(9).endswith(" s")
    assert cleaned == [cell for cell in text[name] if cell]


def test_an_axis_with_decimal_commas_is_read_back(unmar_cli, wide):
    spectra = (wide + 500).set_axis(pd.Index([f"{400 + i},25" for i in range(80)], name="nm"))
    spectra.to_csv("in.csv", sep=";", decimal=",", float_format="%.3f")
    assert unmar_cli("decompose", "in.csv", "--repair", "gaps", "-o", "o")[0] == 0
    pd.testing.assert_frame_equal(unmar.read_table("o/cleaned.csv"), spectra)


def test_midnight_in_a_workbook_keeps_its_time(unmar_cli, wide):
    wide.to_excel("in.xlsx")
    assert unmar_cli("decompose", "in.xlsx", "-o", "o")[0] == 0
    assert list(pd.read_csv("o/cleaned.csv")["time"]) == list(wide.index.strftime("%F %T"))


def test_a_transposed_table_keeps_its_rows(unmar_cli, wide):
    wide.T.add_prefix("at ").assign(about="text").to_csv("in.csv")
    unmar_cli("decompose", "in.csv", "--transpose", "-o", "o")
    assert undone() == rows_of("in.csv")
    assert unmar_cli("apply", "o/model.json", "o/cleaned.csv", "--transpose", "-o", "p")[0] == 0


def test_guarded_names_and_decimal_commas_are_read_back(unmar_cli, wide):
    wide = wide.rename(columns={"a": "-dT", "b": "=x"}).set_axis(400 + np.arange(80) / 4)
    wide.to_csv("in.csv", sep=";", decimal=",")
    unmar_cli("decompose", "in.csv", "-o", "o")
    rows = undone()
    assert (rows[0][:3], rows[2][0]) == (["", "'-dT", "'=x"], "400,25")
    np.testing.assert_array_equal(np.array(rows)[1:, 1:].astype(float), wide)
    assert unmar_cli("apply", "o/model.json", "o/cleaned.csv", "-o", "p")[0] == 0


def test_a_parquet_file_in_blocks_keeps_its_index_and_its_types(unmar_cli):
    data = unmar.datasets.make_low_rank(3000, 8, 2, random_state=0).data
    frame = pd.DataFrame(data, pd.date_range("2024", periods=3000, freq="h")).add_prefix("m")
    frame = frame.assign(m0=(50 * frame.m0).astype("int16"), m1=frame.m1.astype("float32"))
    frame.assign(id=2**60 + np.arange(3000)).to_parquet("in.parquet")
    assert "in blocks" in unmar_cli("decompose", "in.parquet", "--memory", "2MB", "-o", "o")[1]
    given, cleaned = pd.read_parquet("in.parquet"), pd.read_parquet("o/cleaned.parquet")
    assert cleaned.dtypes.equals(given.dtypes)
    listed = pd.read_csv("o/changes.csv")[["row_number", "column_number"]]
    np.testing.assert_array_equal(np.argwhere(given != cleaned) + 1, listed)


@pytest.mark.parametrize("flags", [(), ("--memory", "2MB"), ("--feature-axis", 0)])
def test_an_array_of_integers_stays_one(unmar_cli, flags):
    data = (100 * unmar.datasets.make_low_rank(3500, 8, 2, random_state=0).data).astype("int16")
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("X", data=data.T if "--feature-axis" in flags else data, chunks=True)
    printed = unmar_cli("decompose", "in.h5", "-o", "o", *flags)[1]
    assert ("in blocks" in printed) == ("--memory" in flags)
    cleaned = np.load("o/cleaned.npy")
    assert cleaned.dtype == data.dtype
    assert 0 < np.count_nonzero(cleaned != data) == len(rows_of("o/changes.csv")) - 1


def test_a_locked_file_leaves_all_earlier_results(unmar_cli, wide, monkeypatch):
    wide.to_csv("in.csv")
    unmar_cli("decompose", "in.csv", "-o", "o")
    before, rename = {path: path.read_bytes() for path in Path("o").iterdir()}, os.rename

    def locked(source, target):
        if Path(source) == Path("o/scores.csv"):
            raise PermissionError(13, "In use")
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr("os.rename", locked)
        status, printed = unmar_cli("decompose", "in.csv", "-o", "o", "--force", "--rank", 1)
    assert (status, "scores.csv cannot be replaced" in printed) == (1, True)
    assert {path: path.read_bytes() for path in Path("o").iterdir()} == before
    Path("copy.json").write_bytes(before[Path("o/model.json")])
    for model in "copy.json", "o/model.json":
        assert unmar_cli("apply", model, "in.csv", "-o", "o", "--force")[0] == 0
        assert Path("o/model.json").read_bytes() == before[Path("o/model.json")]


def test_a_label_that_the_console_lacks_does_not_end_the_run(unmar_cli, wide, monkeypatch):
    wide.rename_axis("温度").to_csv("in.csv")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert unmar_cli("decompose", "in.csv", "-o", "o")[0] == 0
