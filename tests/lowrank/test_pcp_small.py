"""The compiled loop for small matrices, stacks, and starting from an earlier result."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits

import unmar
from benchmarks.pcp_cases import small_matrix
from benchmarks.scoring import duality_gap
from tests.proofs import assert_proved
from unmar._lowrank.pcp import small
from unmar.datasets import make_exact_low_rank, make_low_rank

EXACT, NOISY = "40 x 36, exact", "80 x 16, noisy"


def watched(X, **options):
    """A callback keeps a small matrix in the solver for all sizes."""
    return unmar.pcp(X, callback=lambda now: None, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"tol": 1e-9}, {"noise_std": 0.03}, {"noise_std": "auto"}, {"weights": [1, 2] * 4}],
    ids=str,
)
def test_the_compiled_loop_takes_the_steps_of_the_solver(options, monkeypatch):
    """With so few columns both take exact SVDs, so only rounding differs."""
    monkeypatch.setattr(small, "_INTERPRETED_RUNS", 0)
    X = make_low_rank(60, 8, 2, missing=0.05).data
    compiled, usual = unmar.pcp(X, **options), watched(X, **options)
    np.testing.assert_allclose(compiled.convergence.history, usual.convergence.history, 1e-3, 1e-11)
    for name in "low_rank", "sparse", "dual":
        np.testing.assert_allclose(getattr(compiled, name), getattr(usual, name), atol=1e-7)


@pytest.mark.parametrize("name", [EXACT, NOISY])
def test_compiling_changes_no_answer(name, monkeypatch):
    monkeypatch.setattr(small, "_RUNS", itertools.count(small._INTERPRETED_RUNS - 1))
    interpreted, compiled = (unmar.pcp(small_matrix(name)) for _ in range(2))
    assert_proved(small_matrix(name), compiled)
    assert interpreted.convergence.n_iter == compiled.convergence.n_iter
    np.testing.assert_allclose(interpreted.low_rank, compiled.low_rank, atol=1e-10)


def test_a_first_small_call_does_not_load_numba():
    program = "import sys, unmar; unmar.pcp([[1, 2], [3, 4]]); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.filterwarnings("ignore::unmar.ConvergenceWarning")
@pytest.mark.parametrize("solve", [unmar.pcp, watched])
def test_a_run_that_ends_in_any_phase_reports_a_true_gap(solve):
    X = small_matrix(NOISY)
    steps = solve(X, tol=1e-4).convergence.n_iter
    for most in 1, 20, *range(steps - 24, steps, 3):
        result = solve(X, tol=1e-4, max_iter=most)
        gap = duality_gap(X, result.low_rank, result.dual, result.lam)
        assert result.convergence.n_iter == most
        assert result.convergence.gap == pytest.approx(gap, rel=1e-4)


def test_each_matrix_of_a_stack_gets_the_answer_that_it_gets_alone(two_threads):
    X = np.array([make_exact_low_rank(30, 40, 1 + k % 2, random_state=k).data for k in range(20)])
    X[3, 4, 5] = np.nan
    result = unmar.pcp(X)
    assert result.convergence.converged.tolist() == [True] * 20
    for index, matrix in enumerate(X):
        alone = unmar.pcp(matrix)
        assert_proved(matrix, result[index])
        assert result.convergence.gap[index] == result[index].convergence.gap
        for name in "low_rank", "sparse", "dual", "rank", "objective", "lam":
            np.testing.assert_allclose(
                getattr(result, name)[index], getattr(alone, name), atol=1e-9
            )
    assert result.singular_values.shape == (20, result.rank.max())
    np.testing.assert_allclose(result.scores @ result.components, result.low_rank, atol=1e-12)
    assert "20 x 30 x 40" in repr(result)


def test_a_stack_comes_back_as_the_kind_of_array_that_it_was(backend):
    X = np.array([make_exact_low_rank(40, 30, rank, corruption=0.01).data for rank in (1, 2)])
    result = unmar.pcp(backend.put(X), weights=np.ones((2, 1, 1)), tol=1e-2)
    L, Y = (backend.take(x, backend.name != "disk") for x in (result.low_rank, result.dual))
    assert max(map(duality_gap, X, L, Y, result.lam)) <= 1e-2
    scores, components = (backend.take(x, False) for x in (result.scores, result.components))
    np.testing.assert_allclose(scores @ components, L, atol=1e-12)


def test_a_stack_takes_a_list_weights_a_start_and_a_checkpoint(tmp_path):
    X, weights = [small_matrix(NOISY, seed) for seed in range(2)], np.linspace(1, 2, 16)
    first = unmar.pcp(X, weights=weights, tol=1e-3, checkpoint=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]
    for matrix, result in zip(X, unmar.pcp(X, weights=weights, init=first), strict=True):
        assert_proved(matrix, result, weights=weights)


def test_trouble_in_a_stack_is_named_by_its_matrix(tmp_path):
    X = np.array([np.zeros((80, 16)), small_matrix(NOISY)])
    X[1, 7] = np.nan
    unmet = pytest.warns(unmar.ConvergenceWarning, match="did not converge: 1\\. ")
    with unmet, pytest.warns(unmar.DataWarning, match="row 7 of matrix 1"):
        result = unmar.pcp(X, max_iter=5)
    assert result.convergence.status.tolist() == ["converged", "max_iter"]
    with pytest.raises(unmar.InputError, match=r"result\[0\]"):
        result.to_npy("sparse", tmp_path / "S.npy")
    X[1, 2, 3] = np.inf
    with pytest.raises(unmar.InputError, match="matrix 1.*row 2, column 3 is infinite"):
        unmar.pcp(X)
    with pytest.raises(unmar.InputError, match="one shape"):
        unmar.pcp([np.eye(2), np.eye(3)])


def test_a_path_of_lam_takes_fewer_steps_from_the_last_answers():
    X, result = load_digits().data[:700, ::2], None
    for lam in 1.02 ** np.arange(3) / np.sqrt(700):
        result = unmar.pcp(X, lam=lam, init=result)
        assert_proved(X, result)
    assert result.convergence.n_iter < 0.9 * unmar.pcp(X, lam=lam).convergence.n_iter


@pytest.mark.parametrize(("down", "across"), [(0, 0), (3, 0), (0, 2)])
def test_a_window_is_followed_as_it_moves(down, across):
    X = make_exact_low_rank(103, 122, 3).data
    first, moved = unmar.pcp(X[:100, :120]), X[down:, across:][:100, :120]
    warm = unmar.pcp(moved, init=first)
    assert_proved(moved, warm)
    assert warm.convergence.n_iter < first.convergence.n_iter
    assert warm.convergence.history[0] < first.convergence.history[0] / 3


def test_a_start_may_come_from_any_back_end(backend, base):
    first = backend.pcp(base[0][:-2], tol=1e-3)
    warm = backend.pcp(base[0][2:], init=first.result, tol=1e-3)
    assert_proved(base[0][2:], warm, 1e-3)
    assert warm.convergence.history[0] < first.convergence.history[0] / 3


@pytest.mark.parametrize("scale", [0.0, 1.0, 1e200])
def test_a_start_from_unrelated_data_does_no_harm(scale):
    X = small_matrix(NOISY)
    assert_proved(X, unmar.pcp(X, init=unmar.pcp(scale * small_matrix(NOISY, 1))))


def test_a_start_that_does_not_fit_is_refused(base):
    result = unmar.pcp(base[0])
    for X, init, message in [
        (base[0], result.low_rank, "an earlier result"),
        (base[0].T, result, r"shape \(100, 80\)"),
        (base[0] * 1j, result, "complex"),
        ([base[0]] * 3, unmar.pcp([base[0]] * 2), "2 matrices"),
    ]:
        with pytest.raises(unmar.InputError, match=f"`init`.*{message}"):
            unmar.pcp(X, init=init)
