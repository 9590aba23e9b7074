"""Cells of unequal trust."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import unmar
from benchmarks import referee
from benchmarks.pcp_cases import unit_errors
from benchmarks.scoring import relative_error
from tests.proofs import assert_proved
from unmar.datasets import make_exact_low_rank, make_low_rank


def uneven(shape, seed=0):
    """From a third to 3, and 0 in a twentieth of the cells."""
    rng = np.random.default_rng(seed)
    return 3 ** rng.uniform(-1, 1, shape) * (rng.random(shape) > 0.05)


@pytest.mark.parametrize(
    ("kind", "errors", "noise_std", "shape"),
    [
        (float, "cells", 0.0, (9, 6)),
        (float, "cells", 0.2, (6,)),
        (float, "cells", "auto", (9, 6)),
        (complex, "cells", 0.2, (9, 6)),
        (float, "rows", 0.0, (9, 1)),
        (float, "columns", 0.2, (6,)),
    ],
)
def test_small_cases_agree_with_cvxpy(kind, errors, noise_std, shape):
    X = 9 * unit_errors(9, 1, kind)[0][:, :6] + np.random.default_rng(1).normal(0, 0.2, (9, 6))
    X[2, 3], weights = np.nan, uneven(shape, 5) + 0.2 * (shape != X.shape)
    result = unmar.pcp(X, weights=weights, errors=errors, noise_std=noise_std, tol=1e-8)
    nu = "auto" if noise_std == "auto" else result.noise_penalty
    best, L, S = referee.pursuit(X, result.lam, errors, nu, weights)
    assert result.objective == pytest.approx(best, rel=1e-6)
    np.testing.assert_allclose(result.low_rank, L, atol=0.01)
    np.testing.assert_allclose(result.sparse, S, atol=0.01)
    if noise_std != "auto":
        assert_proved(X, result, 1e-8, errors, weights=weights)


def test_weights_are_certified_wherever_they_and_the_matrix_live(backend):
    X, weights = make_low_rank(24, 90, 2, missing=0.05).data, uneven((24, 90))
    assert_proved(X, backend.pcp(X, weights=backend.put(weights), tol=2e-3), 2e-3, weights=weights)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_weights_are_certified_on_the_fused_path(dtype):
    problem, weights = make_exact_low_rank(700, 300, 3), uneven((700, 300)) ** 0.3
    result = unmar.pcp(problem.data.astype(dtype), weights=weights)
    assert relative_error(result.low_rank, problem.low_rank) < 1e-4
    assert np.all(np.abs(result.dual) <= result.lam * weights)
    if dtype == "float64":
        assert_proved(problem.data, result, weights=weights)


def test_a_weight_of_zero_is_a_gap_and_a_constant_one_scales_lam(base):
    X, gaps = base[0], np.random.default_rng(1).random(base[0].shape) < 0.1
    usual = unmar.pcp(np.where(gaps, np.nan, X))
    masked = unmar.pcp(np.where(gaps, np.inf, X), weights=~gaps)
    doubled = unmar.pcp(np.where(gaps, np.nan, X), weights=2, lam=usual.lam / 2)
    for result in masked, doubled:
        assert result.objective == pytest.approx(usual.objective, rel=1e-6)
        np.testing.assert_allclose(result.sparse, usual.sparse, atol=1e-4)


@pytest.mark.parametrize("certain", [1e2, 1e6])
def test_a_certain_cell_is_no_error_and_a_faint_one_does_not_count(base, certain):
    X, weights = base[0][:40, :30], np.ones((40, 30))
    cell = np.unravel_index(np.argmax(np.abs(base[0] - base[1])[:40, :30]), X.shape)
    weights[cell], weights[0, 0] = certain, 1e-200
    result = unmar.pcp(X, weights=weights)
    assert_proved(X, result, weights=weights)
    assert result.low_rank[cell] == pytest.approx(X[cell], abs=1e-4)


def test_a_sparse_matrix_is_completed_by_weighing_its_stored_cells(base):
    stored = scipy.sparse.csr_array(base[1] * (np.random.default_rng(1).random((100, 80)) < 0.5))
    result = unmar.pcp(stored, weights=stored != 0, lam=1)
    assert relative_error(result.low_rank, base[1]) < 1e-5


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([[1, 1, 1], [1, 1, -2]], 'is -2 in row 1, column "c"'),
        ([1, np.nan, 1], 'is nan in row 0, column "b"'),
        (np.inf, "is inf"),
        ([1, 2], r"shape \(2, 1\) for the rows"),
        (np.full((2, 3), 1j), "real matrix"),
        (pd.Series([1, 2, 3], list("cba")), "another order"),
        (pd.DataFrame(np.ones((2, 3)), [1, 0]), "another order"),
    ],
)
def test_unusable_weights_are_refused_with_their_place(weights, message):
    with pytest.raises(unmar.InputError, match=f"`weights`.*{message}"):
        unmar.pcp(pd.DataFrame(np.eye(2, 3), columns=list("abc")), weights=weights)


def test_a_row_that_is_one_error_takes_one_weight(base):
    with pytest.raises(unmar.InputError, match="the same throughout each of the rows"):
        unmar.pcp(base[0], errors="rows", weights=np.arange(80))


def test_a_checkpoint_belongs_to_its_weights(base, tmp_path):
    weights, seen = uneven(base[0].shape) ** 0.3, []
    unmar.pcp(base[0], weights=weights, checkpoint=tmp_path)
    with pytest.raises(unmar.InputError, match=r"other options \(weights\)"):
        unmar.pcp(base[0], weights=2 * weights, checkpoint=tmp_path)
    resumed = unmar.pcp(base[0], weights=weights, checkpoint=tmp_path, callback=seen.append)
    assert_proved(base[0], resumed, weights=weights)
    assert len(seen) < resumed.convergence.n_iter - 1
