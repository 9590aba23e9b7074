import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unmar
from unmar._report.tables.contents import fitting_contents
from unmar._tables.decomposition import findings_of
from unmar.datasets import make_low_rank, make_sensor_table


@pytest.fixture
def report(tmp_path):
    """Write a result's report, and return its text."""

    def write(result):
        result.to_html(tmp_path / "report.html")
        return unescape((tmp_path / "report.html").read_text())

    return write


@pytest.fixture(scope="module")
def sensors():
    """Hourly readings in which "b" sticks, "c" has one spike, and "d" three gaps."""
    values = make_low_rank(600, 6, 2, corruption=0).data
    hours = pd.date_range("2024-03-01", periods=600, freq="h")
    frame = pd.DataFrame(values, hours, list("abcdef"))
    frame.loc["2024-03-10 00:00":"2024-03-11 17:00", "b"] = 0.25
    frame.iloc[400, 2] += 40
    frame.iloc[[50, 90, 500], 3] = np.nan
    return frame


@pytest.mark.parametrize("shape", [(6000, 4), (60, 200)], ids=["long", "wide"])
def test_a_table_that_does_not_fit_is_thinned_until_it_does(monkeypatch, shape):
    monkeypatch.setattr("unmar._report.tables.contents._ROOM", 60_000)
    monkeypatch.setattr("unmar._report.tables.contents._THINNED", 16_000)
    found = findings_of(unmar.decompose(make_low_rank(*shape, 1).data, ordered=True))
    contents = fitting_contents(found)
    assert 15_000 < len(contents.packed) <= 60_000
    assert ("fit in this page" in " ".join(contents.cuts())) == (shape[1] > 4)


def test_of_rows_in_no_order_the_page_holds_only_what_is_flagged():
    X = make_low_rank(200, 8, 2, bad_rows=0.02, missing=0.05).data
    review = pd.DataFrame({"column": ["(all)"], "start": 5, "end": 5, "decision": "keep"})
    result = unmar.decompose(X, review=review)
    held = np.zeros(X.shape, bool)
    held[*fitting_contents(findings_of(result)).points[["row", "column"]].to_numpy().T] = True
    assert held[result.outliers].all()
    assert not (held & ~result.outliers & ~result.outlier_rows[:, None]).any()


def test_the_report_opens_with_the_events_in_words(report, sensors):
    text = report(unmar.decompose(sensors))
    told = [
        "Found 1 lasting event",
        '"b" was stuck from 2024-03-10 00:00 to 2024-03-11 17:00.',
        "break the pattern",
        "<noscript>",
        "above what was expected at 2024-03-17 16:00.",
        '<figure class="map"',
    ]
    places = [text.index(words) for words in told]
    assert places == sorted(places)
    assert "neighbours in time" in text
    assert "judged by itself" not in text


def test_the_report_says_when_there_are_no_events(report, sensors):
    assert "No lasting events were found" in report(unmar.decompose(sensors[300:]))
    assert "No events were looked for" in report(unmar.decompose(sensors, ordered=False))


@pytest.mark.parametrize(
    ("options", "reason"),
    [({}, "."), ({"repair": "gaps"}, '`repair="gaps"`'), ({"protect": "b"}, 'nothing in "b"')],
)
def test_the_report_counts_what_cleaning_changed(report, sensors, options, reason):
    result = unmar.decompose(sensors, **options)
    changed = ((result.cleaned != sensors) & sensors.notna()).to_numpy().sum()
    line = re.search("Cleaning replaced [^<]*", report(result))[0]
    assert re.match(f"Cleaning replaced {changed or 'no'} bad cells? and filled 3 gaps", line)
    assert reason in line


def test_a_folded_series_is_reported(report, sensors):
    assert "not looked for in a series that is folded" in report(
        unmar.decompose(sensors, period=24)
    )


def test_each_flagged_row_is_listed_with_its_strange_columns(report):
    result = unmar.decompose(make_low_rank(400, 30, 2, bad_rows=0.1).data)
    text = report(result)
    assert len(result.reasons) > 30
    for row, _, columns in result.reasons.itertuples(index=False):
        assert re.search(f'<tr><td class="number">{row}</td>((?!<tr>).)*<td>{columns}</td>', text)


def test_a_single_series_is_told_in_cells_and_midnight_keeps_its_hour(report, sensors):
    series = sensors.iloc[:, :1].copy()
    series.iloc[24 * 5] += 1000
    text = report(unmar.decompose(series))
    assert f"at {series.index[24 * 5]:%Y-%m-%d} 00:00: it holds" in text
    assert "whole row" not in text
    assert "Strangest" not in text


def test_a_table_is_reported_without_importing_matplotlib_or_the_exact_solver(tmp_path):
    make_sensor_table(7).data.to_csv(tmp_path / "in.csv")
    program = (
        "import sys; from unmar._cli.main import main; "
        "sys.exit(main(['decompose', 'in.csv']) or "
        "not sys.modules.keys().isdisjoint(['matplotlib', 'unmar._lowrank.pcp.solver']))"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0


def test_the_page_holds_the_command_that_was_run_with_the_review_added(unmar_cli, sensors):
    sensors[:100].to_csv("-in.csv")
    assert unmar_cli("decompose", "./-in.csv")[0] == 0
    flags = ["-o", "a b", "--missing", "-99", "--missing", "n/a;", "--month-first", "--no-pivot"]
    assert (
        unmar_cli("apply", "--force", *flags, "--", "unmar-results/model.json", "-in.csv")[0] == 0
    )
    command = unescape(
        re.search('"rerun" content="([^"]*)', Path("a b/report.html").read_text())[1]
    )
    assert command == (
        "unmar apply unmar-results/model.json ./-in.csv -o 'a b' --missing -99 --missing 'n/a;' "
        "--month-first --no-pivot --review review.csv --force"
    )


def test_the_demo_ends_with_its_report(unmar_cli):
    status, said = unmar_cli("demo")
    assert status == 0
    assert "--repair all" in said
    page = Path(said.split("Report: ")[1].splitlines()[0]).read_text()
    assert "planted faults were found" in page
    assert "unmar decompose unmar-demo/sensors.csv --review review.csv --force" in page
