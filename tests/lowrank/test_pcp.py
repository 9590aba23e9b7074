import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from threadpoolctl import threadpool_info

import unmar
from benchmarks import referee
from benchmarks.common import peak_bytes, vtest_matrix
from benchmarks.scoring import default_lam, objective
from tests.proofs import assert_proved
from unmar.datasets import make_exact_low_rank, make_low_rank


@pytest.mark.parametrize(
    ("name", "most"), [("wine", 1500), ("digits", 125), ("breast_cancer", 500)]
)
def test_badly_scaled_tables_reach_the_default_gap(name, most):
    X = getattr(datasets, f"load_{name}")().data
    assert_proved(X, result := unmar.pcp(X))
    assert result.convergence.n_iter < most


def test_queens_with_its_gaps_reaches_the_default_gap(real):
    X = pd.read_csv(real("tables/queens.csv"), index_col=0).to_numpy()
    result = unmar.pcp(X)
    assert result.lam == pytest.approx(default_lam(X))
    assert_proved(X, result)


def test_real_video_is_certified_on_the_fused_path(real):
    X = vtest_matrix(real("video/vtest.avi"), 70, (64, 48))
    assert_proved(X, unmar.pcp(X))


@pytest.mark.parametrize("noise_std", [0.0, 0.2])
@pytest.mark.parametrize("missing", [0.0, 0.15])
def test_small_cases_agree_with_cvxpy(noise_std, missing):
    X = make_low_rank(14, 9, 2, noise_std=0.2, corruption=0.1, missing=missing).data
    result = unmar.pcp(X, noise_std=noise_std, tol=1e-8)
    nu = noise_std * (np.sqrt(14) + 3) * np.sqrt(np.mean(~np.isnan(X)))
    best, L, S = referee.pursuit(X, default_lam(X), nu=nu)
    assert result.objective == pytest.approx(best, rel=1e-6)
    np.testing.assert_allclose(result.low_rank, L, atol=5e-3)
    np.testing.assert_allclose(result.sparse, S, atol=5e-3)
    assert_proved(X, result, 1e-8)


@given(st.integers(1, 12), st.integers(1, 12), st.floats(0.05, 2), st.integers(0, 10**6))
def test_any_small_matrix_is_certified(m, n, lam, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (m, n)) * 10 ** rng.uniform(-1, 1, n) * (rng.random((m, n)) < 0.8)
    result = unmar.pcp(X, lam=lam)
    assert_proved(X, result)
    assert result.objective == pytest.approx(objective(X, result.low_rank, lam))
    assert np.linalg.norm(X - result.low_rank - result.sparse) <= 2e-5 * np.linalg.norm(X)


def test_a_tall_matrix_needs_little_more_than_one_copy():
    X = make_exact_low_rank(45_000, 375, 2).data
    assert peak_bytes(lambda: unmar.pcp(X)) < 1.5 * X.nbytes


def rank_of(seed):
    return unmar.pcp(make_exact_low_rank(600, 400, 5 + seed, random_state=seed).data).rank


def test_threads_may_call_at_once_and_blas_gets_its_threads_back(two_threads):
    rank_of(0)
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(rank_of, range(3))) == [5, 6, 7]
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_a_forked_child_can_solve(two_threads):
    rank_of(0)
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(rank_of(1)), daemon=True)
    child.start()
    assert answers.get(timeout=60) == 6
    child.join()
