import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unmar
from benchmarks.scoring import error_over_oracle, f_measure, relative_error
from unmar.datasets import make_low_rank, make_sensor_table

HARD = {"corruption": 0.1, "missing": 0.2, "one_sided": True}


@pytest.mark.parametrize("size", [(1000, 50, 3), (150, 600, 8), (900, 240, 20)])
@pytest.mark.parametrize(
    "faults", [{"noise_std": 0.1}, {"noise_std": 0.05, **HARD}, {"noise_std": 0.3, **HARD}]
)
def test_planted_problems_are_solved_nearly_as_well_as_by_an_oracle(size, faults):
    problem = make_low_rank(*size, mixed_units=True, random_state=21, **faults)
    result = unmar.decompose(problem.data)
    assert result.rank == problem.rank
    assert error_over_oracle(result.low_rank, problem) <= 1.15
    assert f_measure(result.outliers, problem.outliers) >= 0.98
    assert np.median(result.noise_std / problem.noise_std) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("size", [(1000, 60, 4), (120, 700, 6)])
@pytest.mark.parametrize("kind", ["random", "huge", "identical", "shuffled"])
def test_bad_rows_are_flagged_and_do_not_bend_the_components(size, kind):
    problem = make_low_rank(*size, noise_std=0.2, missing=0.1, bad_rows=0.05, random_state=22)
    X, bad, rng = problem.data, problem.outlier_rows, np.random.default_rng(0)
    X[bad] = {
        "random": X[bad],
        "huge": 1e6 * X[bad],
        "identical": rng.normal(size=size[1]) + 0.2 * rng.normal(size=X[bad].shape),
        "shuffled": rng.permuted(problem.low_rank[bad], axis=1) * 2,
    }[kind]
    result = unmar.decompose(X)
    assert result.outlier_rows[bad].all()
    assert result.outlier_rows[~bad].sum() <= 1
    assert result.rank == problem.rank
    assert error_over_oracle(result.low_rank, problem) <= 1.3


@pytest.mark.parametrize("shape", [(4000, 50), (60, 3000), (450, 450)])
@pytest.mark.parametrize("rank", [0, 4])
def test_clean_data_get_their_rank_and_the_documented_false_flag_rate(shape, rank):
    X = make_low_rank(*shape, rank, corruption=0, mixed_units=True, random_state=23).data
    result = unmar.decompose(X)
    assert result.rank == rank
    assert 2e-5 < result.outliers.mean() < 2.5e-4
    assert result.outlier_rows.mean() <= 1e-3


@pytest.mark.parametrize("size", [(100, 80, 3), (600, 400, 12), (2000, 25, 2)])
def test_noise_free_data_are_recovered_exactly(size):
    problem = make_low_rank(*size, noise_std=0, missing=0.1, random_state=24)
    result = unmar.decompose(problem.data)
    assert relative_error(result.low_rank, problem.low_rank) < 1e-5
    assert np.array_equal(result.outliers, problem.outliers)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_units_and_one_huge_cell_change_nothing(scale):
    X = make_low_rank(200, 30, 3).data
    X[3, 3] = 1e3
    plain = unmar.decompose(X)
    X *= scale
    X[3, 3] = 1e300
    scaled = unmar.decompose(X)
    np.testing.assert_allclose(scaled.low_rank / scale, plain.low_rank, atol=1e-6)


def test_awkward_columns_do_not_flood_the_flags():
    rng, n = np.random.default_rng(5), 2000
    X = make_low_rank(n, 30, 3, corruption=0).data
    awkward = {
        "t3": rng.standard_t(3, n),
        "cauchy": rng.standard_cauchy(n),
        "lognormal": rng.lognormal(size=n),
        "70% zeros": rng.exponential(size=n) * (rng.random(n) < 0.3),
        "94% zeros": rng.exponential(size=n) * (rng.random(n) < 0.06),
        "quantised": np.round(X[:, 1] / 2),
        "binary": rng.random(n) < 0.05,
        "constant": np.full(n, 3.3),
        "zeros": np.zeros(n),
    }
    result = unmar.decompose(np.column_stack([X, *awkward.values()]))
    assert result.rank == 3
    assert result.outliers[:, 30:].mean(axis=0).max() < 0.03
    assert not result.outliers[:, -2:].any()


def test_a_second_regime_is_structure_and_not_outliers():
    problem = make_sensor_table(random_state=3)
    result, good = unmar.decompose(problem.data), ~problem.outlier_rows
    assert result.rank == 3
    assert f_measure(result.outliers.to_numpy()[good], problem.outliers[good]) > 0.95


@pytest.mark.parametrize("rank", [0, 1, 7, 29])
def test_a_given_rank_is_kept(rank):
    result = unmar.decompose(make_low_rank(200, 30, 3).data, rank=rank)
    assert result.components.shape == (rank, 30)


def test_too_high_a_rank_is_refused(base):
    with pytest.raises(unmar.InputError, match="`rank` must be a whole number from 0 to 80"):
        unmar.decompose(base[0], rank=81)


@pytest.mark.parametrize("form", ["columns", "names", "cells"])
def test_detection_limits_beat_substitution(form):
    problem = make_low_rank(800, 30, 3, corruption=0.02)
    truth, X = problem.low_rank + 4, problem.data + 4
    limits = np.quantile(truth, 0.25, axis=0)
    below = limits > X
    X = pd.DataFrame(np.where(below, limits / 2, X)).add_prefix("c")
    given = {
        "columns": limits,
        "names": dict(zip(X.columns, limits, strict=True)),
        "cells": np.where(below, limits, np.nan),
    }[form]
    result = unmar.decompose(X, detection_limit=given)
    assert result.rank == 3
    assert np.median(np.abs(result.low_rank - truth).to_numpy()[below]) < 0.06
    assert np.median(np.abs(unmar.decompose(X).low_rank - truth).to_numpy()[below]) > 0.12
    assert (result.cleaned <= limits).to_numpy()[below].all()


@pytest.mark.parametrize("limit", [[1, 2], {"nowhere": 1}, "low"])
def test_a_bad_detection_limit_is_refused(base, limit):
    with pytest.raises(unmar.InputError, match="detection_limit"):
        unmar.decompose(base[0], detection_limit=limit)


def test_frames_and_float32_come_back_as_they_came():
    frame = make_sensor_table(10).data.astype("float32")
    result = unmar.decompose(frame)
    assert (result.low_rank.dtypes == "float32").all()
    assert result.z_scores.index.equals(frame.index)
    assert result.row_scores.index.equals(frame.index)
    assert result.components.columns.equals(frame.columns)
    assert unmar.decompose(pl.from_pandas(frame)).outliers.columns == list(frame.columns)
    assert "<table>" in result._repr_html_()
    flagged = result.outliers.to_numpy().sum()
    assert f"{flagged} ({flagged / frame.count().sum():.2%})" in repr(result)


@pytest.mark.filterwarnings("ignore::unmar.DataWarning")
@given(st.integers(1, 14), st.integers(1, 9), st.integers(0, 10**6), st.booleans())
def test_any_small_table_gives_finite_answers(m, n, seed, whole):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (m, 2)) @ rng.normal(size=(2, n)) + rng.normal(size=(m, n)) * (seed % 2)
    X = np.round(X) if whole else X
    X.ravel()[1:][rng.random(m * n - 1) < 0.15] = np.nan
    result = unmar.decompose(X)
    assert np.isfinite(result.low_rank[~np.isnan(X)]).all()
    assert np.isfinite(result.z_scores).all()
    assert np.isfinite(result.row_scores).all()


def test_fireworks_lead_the_potassium_outliers_in_queens(real):
    result = unmar.decompose(unmar.read_table(real("tables/queens.csv")))
    days = result.sparse["K"].nlargest(10).index
    assert ((days.month == 7) & (days.day >= 3) & (days.day <= 7)).sum() >= 8
    assert result.outliers.to_numpy().mean() < 0.1


def test_the_weight_of_the_peugeot_107_is_flagged(real):
    result = unmar.decompose(unmar.read_table(real("tables/topgear.csv")))
    assert result.outliers["Weight"].sort_index().loc["Peugeot", "107"].all()


def test_the_six_alcohol_spectra_score_highest(real):
    result = unmar.decompose(unmar.read_table(real("tables/octane.csv"), exclude="y"))
    assert sorted(result.row_scores.nlargest(6).index + 1) == [25, 26, 36, 37, 38, 39]


def test_the_compiled_projection_gives_the_portable_one(monkeypatch):
    X = unmar.datasets.make_low_rank(300, 24, 6, missing=0.1, random_state=1).data
    X[:10, :12] = np.nan
    model = unmar.RobustPCA(detection_limit=-2.0).fit(X)
    portable = model.transform(X)
    monkeypatch.setattr("unmar._lowrank.factor.projection.FUSED_FROM_CELLS", 0)
    compiled = model.transform(X)
    assert not np.array_equal(compiled, portable)
    np.testing.assert_allclose(compiled, portable, atol=1e-8)
