import warnings

import numpy as np
import pandas as pd
import pytest

import unmar
from unmar._cli.main import main

FIELDS = ["column", "start", "end", "kind", "size", "decision"]


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    hours = np.arange(600)
    common = np.sin(2 * np.pi * hours / 24) + 0.1 * rng.normal(size=600).cumsum()
    values = 20 + np.outer(common, [1, 2, -1, 3]) + 0.05 * rng.normal(size=(600, 4))
    times = pd.date_range("2025-03-01", periods=600, freq="h", name="time")
    return pd.DataFrame(values.round(3), times, ["a", "b", "=c", "Flow rate"])


@pytest.fixture(scope="module")
def table(truth):
    table = truth.copy()
    table.iloc[100:140, 0] = table.iloc[100, 0]
    table.iloc[200:280, 1] += 3
    table.iloc[350:450, 2] += 4 * np.arange(1, 101) / 100
    table.iloc[[48, 500], 3] += 40
    return table


def lines(table, *rows):
    at = table.index
    return pd.DataFrame([(c, at[i], at[j], *rest) for c, i, j, *rest in rows], columns=FIELDS)


@pytest.fixture(scope="module")
def review(table):
    return lines(
        table,
        ("a", 100, 139, "stuck", np.nan, "replace"),
        ("b", 200, 279, "shift", 3, "correct"),
        ("=c", 350, 449, "drift", 4, "correct"),
        ("Flow rate", 48, 48, "spike", 40, "keep"),
        ("(all)", 550, 559, "", np.nan, "blank"),
    )


@pytest.fixture(scope="module")
def reviewed(table, review):
    with warnings.catch_warnings(action="error"):
        return unmar.decompose(table, review=review)


def test_each_decision_does_what_it_says(truth, table, reviewed):
    cleaned, flags = reviewed.cleaned, reviewed.flags
    assert (cleaned - truth).iloc[100:140, 0].abs().max() < 0.3
    np.testing.assert_allclose(cleaned.iloc[:550, 1:3], truth.iloc[:550, 1:3], atol=1e-12)
    assert (cleaned.iloc[48, 3], flags.iloc[48, 3]) == (table.iloc[48, 3], 1)
    assert abs(cleaned.iloc[500, 3] - truth.iloc[500, 3]) < 1
    assert cleaned.isna().to_numpy().sum() == cleaned.iloc[550:560].isna().to_numpy().sum() == 40
    assert (cleaned != table).equals(flags == 4)
    assert reviewed.outliers.equals(flags >= 3)
    parts = reviewed.low_rank + reviewed.sparse + reviewed.residual
    np.testing.assert_allclose(parts[:550], table[:550])


def test_rejected_values_do_not_reach_the_fit(table, review, reviewed):
    other = table.copy()
    other.iloc[100:140, 0] = np.arange(40)
    assert unmar.decompose(other, review=review).cleaned.equals(reviewed.cleaned)


def test_decided_events_raise_no_alarm_and_can_be_given_again(table, review, reviewed):
    events = reviewed.events
    assert list(events["decision"][:5]) == list(review["decision"])
    assert list(events.loc[events["alarm"], "start"]) == [table.index[500]]
    assert unmar.decompose(table, review=events).cleaned.equals(reviewed.cleaned)


def test_the_found_events_corrected_come_close_to_the_truth(truth, table):
    events = unmar.decompose(table).events
    events.loc[events["kind"].isin(["shift", "drift"]), "decision"] = "correct"
    errors = (unmar.decompose(table, review=events).cleaned - truth).iloc[:, 1:3]
    assert errors.abs().mean().max() < 0.05


SPELLINGS = {
    "german": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M", "encoding": "cp1252"},
    "american": {"date_format": "%m/%d/%Y %I:%M %p", "encoding": "utf-8-sig"},
    "british": {"sep": "\t", "date_format": "%d/%m/%y %H:%M", "encoding": "utf-16"},
}


@pytest.mark.parametrize("spelling", [*SPELLINGS, "workbook"])
def test_a_review_saved_by_a_spreadsheet_gives_the_same(
    table, review, reviewed, spelling, tmp_path
):
    saved = review.rename(columns=str.title).assign(Decision=review["decision"].str.upper())
    saved["Column"] = saved["Column"].replace({"=c": "'=c", "Flow rate": "flow rate "})
    path = tmp_path / ("review.xlsx" if spelling == "workbook" else "review.csv")
    if spelling == "workbook":
        saved.to_excel(path, index=False)
    else:
        saved.to_csv(path, index=False, **SPELLINGS[spelling])
    assert unmar.decompose(table, review=path).cleaned.equals(reviewed.cleaned)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("z,2025-03-02,2025-03-03,,,blank", 'names the column "z"'),
        ("a,2024-03-02,2024-03-03,,,blank", "covers no row"),
        ("a,2025-03-41,2025-03-03,,,blank", 'the row "2025-03-41"'),
        ("a,2025-03-04,2025-03-03,,,blank", "ends before it starts"),
        ("a,2025-03-02,2025-03-03,,,drop", 'decides "drop"'),
        ("a,2025-03-02,2025-03-03,shift,,correct", "give a number"),
        ('a,2025-03-02,2025-03-03,shift,"1,234",correct', "thousands mark"),
        ("(all),2025-03-02,2025-03-03,shift,1,correct", "a line of its own"),
        ("b,2025-03-02,2025-03-03,,,blank", "protect"),
    ],
)
def test_a_line_that_cannot_be_followed_is_refused_by_its_number(table, line, message, tmp_path):
    path = tmp_path / "review.csv"
    path.write_text(",".join(FIELDS) + f"\na,2025-03-05,2025-03-05,,,keep\n\n{line}\n")
    with pytest.raises(unmar.InputError, match=f"Line 4 of review.csv .*{message}"):
        unmar.decompose(table, review=path, protect="b")


def blanked(table, start, end, kind="", **options):
    review = pd.DataFrame([(table.columns[0], start, end, kind, "", "blank")], columns=FIELDS)
    cleaned = unmar.decompose(table, review=review, **options).cleaned
    return list(np.flatnonzero(cleaned.iloc[:, 0].isna()))


def test_a_window_takes_in_its_last_day_and_a_spike_only_its_midnight(truth):
    assert blanked(truth, "2025-03-02", "2025-03-02") == list(range(24, 48))
    assert blanked(truth, "2025-03-02", "2025-03-02", "spike") == [24]
    assert blanked(truth, "2025-03-02 00:30", "2025-03-02T02:10") == [25, 26]


def test_times_that_a_spreadsheet_has_made_doubtful_are_refused(truth):
    seconds = truth.set_axis(pd.date_range("2025-03-01", periods=600, freq="10s"))
    with pytest.raises(unmar.InputError, match="dropped the seconds"):
        blanked(seconds, "2025-03-01 00:05", "2025-03-01 00:05", "spike")
    days = truth.set_axis(pd.date_range("2025-01-01", periods=600))
    with pytest.raises(unmar.InputError, match="day first"):
        blanked(days, "03/04/2025", "03/04/2025")


@pytest.mark.filterwarnings("ignore:Each site")
def test_lines_find_their_rows_however_the_table_is_arranged(truth):
    at = truth.index
    with pytest.warns(unmar.DataWarning, match="newest first"):
        assert blanked(truth[::-1], at[5], at[7]) == [592, 593, 594]
    assert blanked(truth, at[5], at[7], period="1d") == [5, 6, 7]
    assert blanked(truth.reset_index(drop=True), 5, "7.0") == [5, 6, 7]
    autumn = truth.set_axis(pd.date_range("2025-10-26", periods=600, freq="h", tz="Europe/Paris"))
    assert blanked(autumn, autumn.index[3], autumn.index[3]) == [3]
    sites = pd.concat({"x": truth, "y": truth + 1}, names=["site"])
    assert blanked(sites, ("y", at[5]), ("y", at[6])) == [605, 606]
    assert blanked(sites, at[5], at[6]) == [5, 6, 605, 606]
    window = lines(truth, ("a", 5, 6, "", np.nan, "blank"))
    listed = unmar.decompose(sites, review=window).events[:2]
    assert list(listed["end"]) == [("x", at[6]), ("y", at[6])]
    with pytest.raises(unmar.InputError, match="2 rows are called"):
        blanked(truth.set_axis([f"p{i % 599}" for i in range(600)]), "p0", "p0")


def test_a_drift_between_calibrations_may_begin_before_the_new_rows(truth, table, review):
    model = unmar.RobustPCA().fit(truth[:340])
    cleaned = model.decompose(table[400:440], review=review[2:3]).cleaned
    np.testing.assert_allclose(cleaned, truth[400:440], atol=1e-12)


def test_an_estimator_follows_its_review_on_its_own_table_alone(table, review, reviewed):
    model = unmar.RobustPCA(review=review).fit(table)
    assert model.decompose(table).flags.iloc[100:140, 0].eq(4).all()
    assert model.decompose(table[:90]).flags.iloc[48, 3] == 4


def test_the_commands_say_who_made_each_change(table, review, reviewed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.mask(table == table.iloc[20, 0], 99).to_csv("table.csv")
    review.to_csv("review.csv", index=False)
    flags = ["table.csv", "--review", "review.csv", "--limit", "a=0:50", "-o"]
    for command in ["decompose", *flags, "one"], ["apply", "one/model.json", *flags, "two"]:
        assert main(command) == 0
        changes = pd.read_csv(f"{command[-1]}/changes.csv")
        counts = changes.groupby(["source", "reason"]).size().to_dict()
        assert counts == {
            ("limit", "outside the limits"): 1,
            ("reviewer", "corrected"): 180,
            ("reviewer", "rejected"): 80,
            ("unmar", "flagged"): 1,
        }


def test_a_correction_is_not_cut_to_a_file_of_whole_numbers(truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = (10 * truth).astype("uint8").set_axis(list("abcd"), axis=1)
    counts.to_parquet("counts.parquet")
    lines(counts, ("b", 5, 9, "shift", 300.5, "correct")).to_csv("review.csv")
    assert main(["decompose", "counts.parquet", "--review", "review.csv", "--memory", "150kB"]) == 0
    cleaned = pd.read_parquet("unmar-results/cleaned.parquet")
    assert cleaned["a"].dtype == "uint8"
    assert (counts - cleaned)["b"].iloc[6:9].eq(300.5).all()
