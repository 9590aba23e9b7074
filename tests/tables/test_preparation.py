import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import unmar
from unmar import InputError, RobustPCA
from unmar._cli.main import main
from unmar.datasets import make_low_rank


@pytest.fixture
def positive():
    problem = make_low_rank(200, 12, 2, missing=0.05)
    return pd.DataFrame(np.exp(3 + problem.data / 4)).add_prefix("x").add_prefix("r", axis=0)


@pytest.mark.parametrize("transform", ["log", "log1p", "counts", {"x1": "log", "x5": "log1p"}])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unchanged_cells_come_back_bit_for_bit(positive, transform, dtype):
    X = positive.astype(dtype)
    result = unmar.decompose(X, transform=transform, repair="all")
    changed = result.outliers | X.isna()
    assert 0.05 < changed.mean(axis=None) < 0.2
    pd.testing.assert_frame_equal(result.cleaned.mask(changed), X.mask(changed), check_exact=True)
    assert (result.cleaned == result.expected).equals(changed)
    total = result.low_rank + result.sparse + result.residual
    pd.testing.assert_frame_equal(total.mask(X.isna()), X, rtol=1e-4)


def test_a_transform_gives_the_fit_of_the_transformed_table(positive):
    result = unmar.decompose(positive, transform="log", detection_limit={"x2": 15.0})
    by_hand = unmar.decompose(np.log(positive), detection_limit={"x2": np.log(15.0)})
    pd.testing.assert_frame_equal(result.z_scores, by_hand.z_scores)
    # Far below the detection limit, a fill meets the record's margin, which is in the given units.
    same = np.isclose(result.cleaned, np.exp(by_hand.cleaned))
    assert (same | (positive.isna() & (result.cleaned < 15))).all(axis=None)


@pytest.mark.parametrize(
    "options", [{"transform": "counts"}, {"transform": {2: "log"}, "period": 2}]
)
def test_every_back_end_prepares_alike(backend, positive, options):
    X = positive.to_numpy(copy=True)
    decided = {"column": [1, 3, "(all)"], "start": [60, 90, 7], "end": [140, 110, 7], "size": -2}
    review = pd.DataFrame(decided | {"decision": ["correct", "replace", "blank"]})
    options = options | {"review": review}
    here, there = unmar.decompose(X, **options), unmar.decompose(backend.put(X), **options)
    np.testing.assert_allclose(backend.take(there.cleaned, check=False), here.cleaned, rtol=1e-3)
    pd.testing.assert_frame_equal(there.worst_cells[:20], here.worst_cells[:20], rtol=1e-2)


def test_nonnegative_lets_logarithms_go_below_zero(positive):
    result = unmar.decompose(positive / 1000, transform="log", nonnegative=True)
    assert 0 < result.low_rank.min(axis=None) < result.low_rank.max(axis=None) < 1


def test_worst_cells_are_the_flagged_cells_by_their_labels(positive):
    result = unmar.decompose(positive, transform="log")
    cells = result.worst_cells
    assert len(cells) == result.outliers.sum().sum()
    assert cells["z"].abs().is_monotonic_decreasing
    for row, column, *values, grade in cells.itertuples(index=False):
        assert result.flags.loc[row, column] == {"suspect": 3, "bad": 4}[grade]
        assert values == [x.loc[row, column] for x in (positive, result.expected, result.z_scores)]


@pytest.mark.parametrize("kind", ["series", "frame", "zoned", "array"])
def test_a_folded_series_comes_back_in_its_own_shape(kind):
    times = pd.date_range("2024-03-01 05:00", periods=24 * 40, freq="h")
    truth = 20 + 10 * np.sin(times.hour.to_numpy() / 4)
    series = pd.Series(
        truth + np.random.default_rng(0).normal(0, 0.1, len(times)), times, name="kW"
    )
    series.iloc[[100, 200]] = 90, np.nan
    X = {
        "series": series,
        "frame": series.to_frame(),
        "zoned": series.tz_localize("Asia/Tokyo"),
        "array": series.to_numpy(),
    }[kind]
    result = unmar.decompose(X, period=24 if kind == "array" else "1d", transform="log")
    assert (type(result.cleaned), result.cleaned.shape) == (type(X), X.shape)
    np.testing.assert_allclose(np.ravel(result.cleaned), truth, atol=0.5)
    assert result.worst_cells["row"][0] == (100 if kind == "array" else X.index[100])
    assert len(result.row_scores) == (40 if kind == "array" else 41)


@pytest.mark.parametrize(
    "options", [{"transform": "counts"}, {"period": 4, "transform": {"x1": "log"}}]
)
def test_a_model_from_python_prepares_new_rows_everywhere(positive, tmp_path, options):
    model = clone(RobustPCA(**options)).fit(positive[:160])
    model.save(path := tmp_path / "model.json")
    expected = model.decompose(later := positive[160:]).cleaned
    loaded = pickle.loads(pickle.dumps(RobustPCA.load(path)))
    pd.testing.assert_frame_equal(loaded.decompose(later).cleaned, expected)
    np.testing.assert_allclose(clone(loaded).fit(positive[:160]).center_, model.center_)
    later.to_csv(file := tmp_path / "later.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unmar._report.page.Page.figure", lambda *args, **options: None)
        assert main(["apply", str(path), str(file), "-o", str(tmp_path / "out")]) == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/cleaned.csv", index_col=0), expected)


def test_a_stream_is_transformed_as_a_whole_table_is(positive):
    model, by_hand = RobustPCA(transform="log"), RobustPCA()
    for batch in positive[:120], positive[120:]:
        model.partial_fit(batch)
        by_hand.partial_fit(np.log(batch))
    scores = model.transform(positive)
    np.testing.assert_allclose(scores, by_hand.transform(np.log(positive)))
    np.testing.assert_allclose(
        model.inverse_transform(scores), np.exp(by_hand.inverse_transform(scores))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "sqrt"}, "must be one of"),
        ({"transform": {"y": "log"}}, "`transform` names columns that X lacks: y"),
        ({"transform": "counts", "detection_limit": 1}, "no detection limit"),
        ({"transform": {"x1": "log"}, "nonnegative": True}, "use log1p"),
        ({"period": "1d"}, "needs timestamps"),
        ({"period": 1}, "`period` must be"),
    ],
)
def test_a_preparation_that_cannot_work_is_explained(positive, options, message):
    with pytest.raises(InputError, match=message):
        unmar.decompose(positive, **options)


@pytest.mark.parametrize("method", [unmar.decompose, unmar.pcp])
def test_a_result_writes_its_own_report(tmp_path, method):
    method(make_low_rank(60, 8, 2).data).to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") >= 2
    assert ("break the pattern" if method is unmar.decompose else "sparse part touches") in page
