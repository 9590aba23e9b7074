import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unmar
from benchmarks.scoring import duality_gap
from unmar.datasets import make_low_rank, make_sensor_table

pytestmark = pytest.mark.usefixtures("no_figures")


def table(name, folder="unmar-results"):
    return pd.read_csv(Path(folder, f"{name}.csv"))


@pytest.fixture
def sensors(unmar_cli):
    frame = make_sensor_table(14).data
    frame.insert(3, "note", "=1+1")
    frame.to_csv("in.csv")
    return frame


def test_only_bad_cells_and_gaps_change_in_the_cleaned_table(unmar_cli, sensors):
    status, said = unmar_cli("decompose", "in.csv", "--exclude", "west power (kW)")
    assert status == 0
    assert "Labels: time, note." in said
    cleaned, outliers = table("cleaned").set_index("time"), table("outliers")
    assert list(cleaned.columns) == list(sensors.columns)
    assert (cleaned.pop("note") == "'=1+1").all()
    before = sensors[cleaned.columns].to_numpy()
    rows, columns = np.nonzero((cleaned.to_numpy() != before) & ~np.isnan(before))
    changed = set(zip(cleaned.index[rows], cleaned.columns[columns], strict=True))
    listed = table("changes").query("reason != 'gap'")
    assert changed == set(zip(listed["row"], listed["column"], strict=True))
    bad = outliers.query("grade == 'bad'")
    assert set() < changed == set(zip(bad["row"], bad["column"], strict=True))
    assert not cleaned.drop(columns="west power (kW)").isna().any(axis=None)
    assert list(outliers.columns) == ["row", "column", "observed", "expected", "z", "grade"]
    assert outliers["z"].abs().is_monotonic_decreasing


def test_exact_writes_a_certificate_that_checks(unmar_cli, base):
    np.save("in.npy", base[0])
    status, said = unmar_cli("decompose", "in.npy", "--exact", "-o", "out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert (status, summary["rank"], summary["convergence"]["converged"]) == (0, 3, True)
    assert "rank" in said
    L, Y = np.load("out/low_rank.npy"), np.load("out/dual.npy")
    assert duality_gap(base[0], L, Y, summary["lam"]) <= 1e-6


def test_exact_finds_bad_rows_and_needs_no_noise_level(unmar_cli):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(120, 2)) @ rng.normal(size=(2, 30))
    np.save("rows.npy", np.vstack([rng.normal(size=(6, 30)), truth[6:]]))
    assert unmar_cli("decompose", "rows.npy", "--exact", "--errors", "rows", "-o", "a")[0] == 0
    assert np.flatnonzero(np.load("a/sparse.npy").any(axis=1)).tolist() == list(range(6))
    np.save("noisy.npy", truth + 0.05 * rng.normal(size=truth.shape) + 9 * np.eye(120, 30))
    assert unmar_cli("decompose", "noisy.npy", "--exact", "--noise-std", "auto", "-o", "b")[0] == 0
    assert np.std(np.load("b/low_rank.npy") - truth) < 0.05
    status, said = unmar_cli("decompose", "noisy.npy", "--exact", "--noise-std", "loud")
    assert status != 0
    assert "--noise-std" in said


def test_apply_matches_columns_by_name(unmar_cli, sensors):
    unmar_cli("decompose", "in.csv", "--missing", "off")
    later = sensors.iloc[50:60, ::-1].astype(object).assign(extra=1.5)
    later.iloc[4, 0], later.iloc[5, 1] = 99.0, "off"
    later.to_csv("later.csv", sep=";")
    assert unmar_cli("apply", "unmar-results/model.json", "later.csv", "-o", "new")[0] == 0
    worst = table("outliers", "new").iloc[0]
    assert (worst["column"], worst["observed"]) == (later.columns[0], 99)
    assert list(table("cleaned", "new").columns[1:]) == list(later.columns)
    later.iloc[:, 1:].to_csv("short.csv")
    status, said = unmar_cli("apply", "unmar-results/model.json", "short.csv", "-o", "newer")
    assert status == 1
    assert f"lacks the model's column {later.columns[0]}" in said


def test_logs_and_cells_below_a_limit_come_back_in_the_files_units(unmar_cli, monkeypatch):
    problem = make_low_rank(300, 12, 2, corruption=0, noise_std=0.05)
    cells = np.exp(problem.data).round(4)
    text = (
        pd.DataFrame(np.where(cells < 0.3, "<0.3", cells.astype(str)))
        .add_prefix("c")
        .to_csv(index=False)
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert unmar_cli("decompose", "-", "--log")[0] == 0
    error = np.abs(np.log(table("cleaned").to_numpy()) - problem.low_rank)
    assert np.median(error[cells < 0.3]) < 0.06


def test_results_and_inputs_are_not_overwritten(unmar_cli, sensors):
    assert unmar_cli("decompose", "in.csv")[0] == 0
    status, said = unmar_cli("decompose", "in.csv")
    assert (status, "--force" in said) == (1, True)
    status, said = unmar_cli("decompose", "unmar-results/cleaned.csv", "--force")
    assert (status, "would replace the input" in said) == (1, True)
    Path("unmar-results/mine.txt").write_text("keep")
    assert unmar_cli("decompose", "in.csv", "--force", "--exact", "--tol", 0.1)[0] == 0
    assert not Path("unmar-results/outliers.csv").exists()
    assert Path("unmar-results/mine.txt").exists()


def test_ctrl_c_while_writing_leaves_nothing(unmar_cli, sensors, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("unmar._report.page.Page.write", interrupt)
    assert unmar_cli("decompose", "in.csv")[0] == 130
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv"], "no file nowhere.csv"),
        (["in.csv", "--rank", 99], "rank must be"),
        (["in.csv", "--exact", "--rank", 0], "--rank does not go with --exact"),
        (["in.csv", "--columns", "nope"], '"nope"'),
        (["in.csv", "--period", "90min"], "whole steps"),
        (["in.csv", "--detection-limit", "a=b"], "--detection-limit takes"),
    ],
)
def test_an_error_is_one_line_and_a_failure(unmar_cli, sensors, arguments, message):
    status, said = unmar_cli("decompose", *arguments)
    assert status == 1
    assert said.splitlines()[-1].startswith("Error: ")
    assert message in said.splitlines()[-1]


def test_help_loads_nothing_heavy():
    code = "import sys; from unmar._cli.main import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "decompose" in loaded
    assert not {"numpy", "pandas", "rich"} & set(loaded.split())


def test_an_unfinished_last_period_is_padded(unmar_cli):
    values = np.tile([5.0, 7, 9, 8, 6, 2, 1], 33)[:227] + np.random.default_rng(0).normal(
        0, 0.1, 227
    )
    values[225] += 4
    pd.DataFrame({"sales": values}).to_csv("in.csv", index=False)
    assert unmar_cli("decompose", "in.csv", "--period", 7)[0] == 0
    assert table("outliers")["row"].tolist() == [226]
    assert (len(table("cleaned")), len(table("scores"))) == (227, 33)


@pytest.mark.parametrize(
    ("step", "period", "length"), [("h", "1d", 24), ("D", "1w", 7), ("MS", "1y", 12), ("B", "5", 5)]
)
def test_missing_and_repeated_timestamps_keep_the_phase(unmar_cli, step, period, length):
    rng = np.random.default_rng(1)
    times = pd.date_range(
        "1980-01-16 05:00" if step == "h" else "1980-03-05", periods=60 * length, freq=step
    )
    series = pd.Series(
        np.tile(rng.uniform(5, 50, length), 60) + rng.normal(0, 0.1, len(times)), times
    )
    series.iloc[200] += 5
    series = pd.concat([series.drop(times[30:41]), series.iloc[100:103]]).rename_axis("time")
    series.rename("load").to_csv("in.csv")
    status, said = unmar_cli("decompose", "in.csv", "--period", period)
    assert (status, "11 steps have no record" in said, "3 records repeat" in said) == (
        0,
        True,
        True,
    )
    assert pd.Timestamp(table("outliers")["row"][0]) == times[200]
    assert len(table("outliers")) <= 2
    series.iloc[150:230].rename("load").to_csv("later.csv")
    assert unmar_cli("apply", "unmar-results/model.json", "later.csv", "-o", "new")[0] == 0
    assert pd.Timestamp(table("outliers", "new")["row"][0]) == times[200]


def test_taxi_events_are_among_the_strangest_days(unmar_cli, real):
    assert unmar_cli("decompose", real("tables/nyc_taxi.csv"), "--period", "1d")[0] == 0
    days = set(table("scores").nlargest(15, "row_score")["period"])
    events = [
        "2014-11-01 2014-11-02",
        "2014-11-27",
        "2014-12-25",
        "2015-01-01",
        "2015-01-26 2015-01-27",
    ]
    assert sum(bool(days & set(event.split())) for event in events) >= 4


def test_a_model_keeps_its_preparation_through_python(unmar_cli, no_figures):
    X = np.exp(make_low_rank(80, 6, 1, missing=0.05).data / 5)
    np.save("in.npy", np.nan_to_num(X, nan=-200))
    unmar_cli("decompose", "in.npy", "--missing=-200", "--log", "-o", "fit")
    unmar.RobustPCA.load("fit/model.json").save("again.json")
    assert Path("again.json").read_text() == Path("fit/model.json").read_text()


@pytest.mark.parametrize("flags", [(), ("--memory", "1MB")])
def test_logarithms_are_suggested_only_for_skewed_positive_values(unmar_cli, flags):
    logs = make_low_rank(400, 6, 2, corruption=0.1, one_sided=True).data
    for X, more, suggested in (
        (np.exp(2 * logs), (), ["--log"]),
        (np.exp(2 * logs), ("--log",), []),
        ((20 * np.exp(2 * logs)).round(), (), ["log1p", "counts"]),
        (np.exp(2 * logs) - 0.5, (), []),
        (logs + 20, (), []),
    ):
        np.save("X.npy", X)
        status, printed = unmar_cli("decompose", "X.npy", "--force", *flags, *more)
        assert (status, re.findall(r"(\S+) (?:probably suits|also evens)", printed)) == (
            0,
            suggested,
        )


def test_weights_are_matched_to_the_table_by_their_columns(unmar_cli, no_figures, base):
    table = pd.DataFrame(base[0][:30, :12]).add_prefix("x")
    weights = pd.DataFrame(np.random.default_rng(0).uniform(0, 2, table.shape)).add_prefix("x")
    table.to_csv("table.csv", index=False)
    weights.iloc[:, ::-1].to_csv("weights.csv", index=False)
    assert unmar_cli("decompose", "table.csv", "--exact", "--weights", "weights.csv")[0] == 0
    dual = pd.read_csv("unmar-results/dual.csv")[table.columns]
    assert (dual.abs() / weights).max(axis=None) == pytest.approx(30**-0.5)
