import csv
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unmar
from tests.report.actions import decided, drag, hover, open_event, save, type_into, view
from unmar._cli.main import main
from unmar._formulas import as_plain_text
from unmar.datasets import make_low_rank

MARKUP = "</script><img src=x onerror=document.title='x'><!--<script> $x ${y}"
FORMULA = '=HYPERLINK("a","b"), c'


def read_cleaned(folder):
    return pd.read_csv(Path(folder, "cleaned.csv"), index_col=0, parse_dates=True)


def test_decisions_in_the_page_reach_the_cleaned_file(visit, sensors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sensors.to_csv("it's $HOME.csv")
    assert main(["decompose", "it's $HOME.csv", "-o", "my out", "--limit", "T=-20:20"]) == 0
    page = visit(Path("my out/report.html"))
    open_event(page, "flow", "stuck")
    page.keyboard.press("b")
    type_into(page, "#note", "the pump was off")
    open_event(page, "2024-03-19 16:00", "limit")
    page.keyboard.press("k")
    open_event(page, "level", "drift")
    type_into(page, "#size", "7.5")
    page.keyboard.press("c")
    view(page, "2024-03-16 00:00", "2024-03-16 02:00")
    previewed = float(hover(page, 0.5).split("corrected to ")[1].split(". ")[0])
    page.select_option("#column", label="wind")
    view(page, "2024-03-07 00:00", "2024-03-07 10:00")
    drag(page, 0.25, 0.55)
    page.keyboard.press("r")
    assert "replaced by" in hover(page, 0.4)

    page.reload()
    page.wait_for_selector("#review")
    first_review = save(page, "review.csv").read_text()
    command = shlex.split(page.inner_text("#command"))
    assert command[-5:] == ["--limit", "T=-20:20", "--review", "review.csv", "--force"]
    assert main(command[1:]) == 0

    cleaned = read_cleaned("my out")
    assert cleaned["flow"].isna().equals(sensors["flow"] == 0.25)
    assert cleaned.loc["2024-03-19 16:00", "T"] == sensors.loc["2024-03-19 16:00", "T"]
    assert cleaned.loc["2024-03-16 01:00", "level"] == pytest.approx(previewed, abs=5e-3)
    assert 4 < sensors.loc["2024-03-16 01:00", "level"] - previewed < 6
    changed = (cleaned != sensors).loc["2024-03-07", "wind"]
    assert changed.index[changed].hour.tolist() == [3, 4, 5]

    page = visit(Path("my out/report.html"))
    open_event(page, "flow", "blank")
    assert page.input_value("#note") == "the pump was off"
    assert "blanked" in hover(page, 0.5)
    assert save(page, "again.csv").read_text() == first_review
    assert shlex.split(page.inner_text("#command")) == command
    page.keyboard.press("x")
    assert "0.25, measured" in hover(page, 0.45)


def test_the_chart_shows_a_decision_at_once_and_undo_takes_it_back(visit, sensor_report):
    page = visit(sensor_report)
    open_event(page, "flow", "stuck")
    pictures = []
    for key, told in ("u", "suspect"), ("k", "measured"), ("r", "replaced by"), ("b", "blanked"):
        page.keyboard.press(key)
        assert f"0.25, {told}" in hover(page, 0.5)
        pictures.append(page.evaluate("document.querySelector('canvas').toDataURL()"))
    assert len(set(pictures)) == 4
    for picture in pictures[-2::-1]:
        page.keyboard.press("u")
        assert page.evaluate("document.querySelector('canvas').toDataURL()") == picture
    assert decided(page) == 0


def test_many_events_are_decided_at_once_and_overrule_none(visit, sensors, sensor_report, tmp_path):
    events = unmar.decompose(sensors).events
    page = visit(sensor_report)
    open_event(page, "2024-03-19 16:00")
    page.keyboard.press("b")
    page.select_option("#of-kind", "spike")
    page.click("#many [value=keep]")
    assert decided(page) == (events["kind"] == "spike").sum() > 1
    page.click("#undo")
    assert decided(page) == 1
    page.select_option("#of-kind", "")
    page.select_option("#of-column", "flow")
    page.fill("#many-note", "a new meter")
    page.click("#many [value=replace]")
    review = pd.read_csv(save(page, tmp_path / "review.csv")).fillna("")
    assert review[["column", "decision", "note"]].to_numpy().tolist() == [
        *[["flow", "replace", "a new meter"]] * (events["column"] == "flow").sum(),
        ["T", "blank", ""],
    ]


def test_a_correction_needs_a_number(visit, sensor_report):
    page = visit(sensor_report)
    open_event(page, "level", "drift")
    type_into(page, "#size", "a lot")
    page.keyboard.press("c")
    assert decided(page) == 0


def test_names_and_notes_stay_text_in_the_page_and_in_the_review(report_on, tmp_path):
    labels = [f"@row {number} {MARKUP}" for number in range(60)]
    table = pd.DataFrame(make_low_rank(60, 4, 1, corruption=0).data, labels)
    table.columns = [MARKUP, FORMULA, "x" * 200, "-5 \N{DEGREE SIGN}C"]
    for column in range(4):
        table.iloc[10 + 10 * column, column] = 1e4
    page = report_on(table, ordered=True)
    assert page.locator("#column option").all_text_contents() == list(table)
    notes = ["=1+1", "+a", "-1.5e3", " @\N{GREEK SMALL LETTER ALPHA}"]
    for note in notes:
        type_into(page, "#note", note)
        page.keyboard.press("b")
        page.keyboard.press("n")
    assert (page.title(), page.locator("img[src=x]").count()) == ("unmar report", 0)

    review = save(page, tmp_path / "review.csv")
    lines = list(csv.DictReader(review.read_text("utf-8").splitlines()))
    assert {line["column"] for line in lines} == set(map(as_plain_text, table))
    assert [line["note"] for line in lines] == list(map(as_plain_text, notes))
    assert all(line["start"].startswith("'@row") for line in lines)
    cleaned = unmar.decompose(table, ordered=True, review=review).cleaned
    assert cleaned.isna()[table == 1e4].sum().sum() == 4


def test_cells_and_rows_in_no_order_are_decided_too(report_on, tmp_path):
    X = make_low_rank(150, 10, 2, corruption=0).data
    X[7, 3] = 50.125
    X[20] = np.random.default_rng(0).normal(0, 3, 10)
    table = pd.DataFrame(X, [f"p{number}" for number in range(150)]).add_prefix("x")
    page = report_on(table)
    open_event(page, "row, p20")
    page.keyboard.press("b")
    open_event(page, "cell, p7")
    assert "given: 50.125" in page.inner_text("#histogram")
    page.keyboard.press("k")
    review = save(page, tmp_path / "review.csv")
    assert page.inner_text("#command").startswith('unmar.decompose(table, review="review.csv")')
    cleaned = unmar.decompose(table, review=review).cleaned
    assert (cleaned.loc["p20"].isna().all(), cleaned.loc["p7", "x3"]) == (True, 50.125)

    page = report_on(table, review=review)
    assert page.locator("#events [data-decision=keep]").count() == 1
    assert save(page, tmp_path / "again.csv").read_text() == review.read_text()


def test_each_site_of_a_panel_is_decided_by_itself(visit, sensors, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sites = {"up": sensors[200:300], "down": sensors[:100].set_axis(sensors.index[200:300])}
    pd.concat(sites, names=["site"]).swaplevel().sort_index().to_csv("sites.csv")
    assert main(["decompose", "sites.csv"]) == 0
    page = visit(Path("unmar-results/report.html"))
    open_event(page, "flow", "stuck")
    page.keyboard.press("b")
    save(page, "review.csv")
    assert main(shlex.split(page.inner_text("#command"))[1:]) == 0
    cleaned = read_cleaned("unmar-results")
    assert cleaned["site"][cleaned["flow"].isna()].tolist() == ["up"] * 42


def test_a_drift_that_began_before_the_table_is_saved_again_whole(report_on, sensors, tmp_path):
    line = {"column": "rain", "start": "2024-02-20", "end": "2024-03-04", "kind": "drift"}
    review = pd.DataFrame([line | {"size": 0.5, "decision": "correct"}])
    again = save(report_on(sensors, review=review), tmp_path / "review.csv")
    first, second = (unmar.decompose(sensors, review=x).cleaned for x in (review, again))
    assert first.equals(second)
    assert (sensors - first)["rain"].iloc[0] == pytest.approx(0.5 * 10 / 14, abs=0.01)
