"""Inputs that break other Robust PCA tools."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import unmar
from benchmarks.scoring import duality_gap, relative_error
from unmar.datasets import make_low_rank


@pytest.mark.parametrize("size", [1e6, 1e12, 1e300, -np.finfo(float).max])
def test_one_huge_cell_leaves_low_rank_unchanged(problem, size):
    X, truth = problem
    X[4, 7] = size
    result = unmar.pcp(X)
    assert relative_error(result.low_rank, truth) < 1e-5
    assert result.sparse[4, 7] == pytest.approx(size, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-8, 1e8, 1e-150, 1e150])
def test_the_answer_scales_with_the_input(problem, scale):
    X, truth = problem
    result = unmar.pcp(X * scale)
    assert relative_error(result.low_rank / scale, truth) < 1e-5
    assert duality_gap(X, result.low_rank / scale, result.dual, result.lam) <= 1e-6


def test_transposed_input_gives_the_transposed_answer(base):
    X = base[0] + 0.1 * np.random.default_rng(1).standard_normal(base[0].shape)
    np.testing.assert_allclose(unmar.pcp(X.T).low_rank.T, unmar.pcp(X).low_rank, atol=1e-9)


@pytest.mark.parametrize("form", ["nan", "masked", "pandas", "object", "polars"])
def test_gaps_are_filled_and_have_no_sparse_part(base, form):
    X, truth = base
    gaps = np.random.default_rng(1).random(X.shape) < 0.1
    given = {
        "nan": lambda: np.where(gaps, np.nan, X),
        "masked": lambda: np.ma.array(X, mask=gaps),
        "pandas": lambda: pd.DataFrame(X).astype("Float64").mask(gaps, pd.NA),
        "object": lambda: pd.DataFrame(X).astype(object).mask(gaps, pd.NA),
        "polars": lambda: pl.DataFrame(np.where(gaps, np.nan, X)).fill_nan(None),
    }[form]()
    result = unmar.pcp(given)
    assert relative_error(result.low_rank, truth) < 1e-5
    assert not np.asarray(result.sparse)[gaps].any()


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)])
def test_an_infinite_cell_is_named(shape):
    X = pd.DataFrame(np.ones(shape)).add_prefix("c")
    X.iloc[1, 2] = -np.inf
    with pytest.raises(unmar.InputError, match='row 1, column "c2" is infinite'):
        unmar.pcp(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda X: 0 * X,
        lambda X: X[:1],
        lambda X: X[:, :1],
        lambda X: X[:1, :1],
        lambda X: np.eye(30),
        lambda X: np.column_stack([X, np.full(len(X), 7.0)]),
        lambda X: np.column_stack([X, np.arange(len(X)) % 10 == 0]),
        lambda X: np.column_stack([X, 1e6 * X[:, 0]]),
        lambda X: make_low_rank(300, 40, 2, noise_std=0).data,
    ],
    ids=["zeros", "row", "column", "cell", "eye", "constant", "MAD 0", "huge column", "thin"],
)
def test_degenerate_matrices_reach_the_optimum(base, make):
    X = make(base[0])
    result = unmar.pcp(X)
    assert duality_gap(X, result.low_rank, result.dual, result.lam) <= 1e-6


@pytest.mark.parametrize("form", ["int", "uint8", "bool", "read-only", "fortran", "strided"])
def test_types_and_layouts_give_the_float64_answer(base, form):
    counts = np.rint(10 * base[0][:30, :20] + 125).clip(0, 255)
    X = {
        "int": counts.astype(">i4"),
        "uint8": counts.astype(np.uint8),
        "bool": counts > 125,
        "read-only": np.broadcast_to(counts, counts.shape),
        "fortran": np.asfortranarray(counts),
        "strided": np.repeat(counts, 2, axis=1)[::-1, ::2],
    }[form]
    before = X.copy()
    assert np.array_equal(unmar.pcp(X).low_rank, unmar.pcp(before.astype(float)).low_rank)
    assert np.array_equal(X, before)


@pytest.mark.parametrize(
    ("X", "way_out"),
    [
        (np.array([["a", "b"]]), "astype"),
        ([[1, 2], [3]], "NaN"),
        (np.ones((2, 3, 4, 5)), "reshape"),
        (np.ones(4), "reshape"),
        (np.ones((0, 4)), "at least one row"),
        (np.full((3, 3), np.nan), "Every cell"),
        (pd.DataFrame({"x": [1.0], "site": ["a"]}), '"site".*select_dtypes'),
        ("data.csv", "read_table"),
    ],
)
def test_unusable_input_is_refused_with_the_way_out(X, way_out):
    with pytest.raises(unmar.InputError, match=way_out):
        unmar.pcp(X)


@pytest.mark.parametrize(
    "option", [{"lam": 0}, {"lam": np.nan}, {"tol": -1}, {"max_iter": 0}, {"noise_std": -1}]
)
def test_a_bad_option_is_named(base, option):
    with pytest.raises(unmar.InputError, match=next(iter(option))):
        unmar.pcp(base[0], **option)


def test_frames_come_back_with_their_labels(base):
    frame = pd.DataFrame(base[0], index=pd.date_range("2020", periods=100)).add_prefix("s")
    result = unmar.pcp(frame)
    for part in result.low_rank, result.sparse, result.dual:
        assert part.index.equals(frame.index)
        assert part.columns.equals(frame.columns)
    assert unmar.pcp(pl.from_pandas(frame)).sparse.columns == list(frame.columns)
