"""The direct finish of problems with an exact low-rank answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unmar
from benchmarks.pcp_cases import uniform_errors
from benchmarks.scoring import duality_gap, relative_error
from tests.proofs import assert_proved
from unmar._lowrank.pcp import finish, kernels, solution


def test_errors_of_every_size_take_few_passes(backend):
    """Without the finish this takes over 40."""
    X, L = uniform_errors(460, 4, 0.1)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    result = backend.pcp(X)
    assert_proved(X, result)
    assert result.convergence.n_iter < 25
    assert relative_error(result.low_rank, L) < 1e-6


def test_early_steps_read_only_a_cross_and_lose_no_accuracy(monkeypatch):
    (X, L), read, trim = uniform_errors(1200, 2, 0.1), [], kernels.trim
    monkeypatch.setattr(kernels, "trim", lambda x, *rest: read.append(x.size) or trim(x, *rest))
    assert relative_error(unmar.pcp(X).low_rank, L) < 1e-6
    sampled, read[:] = sum(read), []
    monkeypatch.setattr(finish, "_is_typical", lambda *args: False)
    unmar.pcp(X)
    assert sampled < 0.75 * sum(read)


def test_a_tight_tolerance_is_reached_as_directly():
    X, L = uniform_errors(460, 4, 0.1)
    result = unmar.pcp(X, tol=1e-10)
    assert_proved(X, result, 1e-10)
    assert result.convergence.n_iter < 35
    assert relative_error(result.low_rank, L) < 1e-10


def test_the_reported_gap_falls_through_the_finish():
    history = unmar.pcp(uniform_errors(460, 4, 0.1)[0]).convergence.history
    assert np.all(np.diff(history[2:]) <= 0)
    assert history[-1] < 1e-6


@pytest.mark.parametrize("obstacle", ["an infeasible dual", "a faint component"])
def test_the_iteration_goes_on_where_the_finish_fails(obstacle):
    X, L = uniform_errors(460, 4, 0.35 if "dual" in obstacle else 0.05)
    if "component" in obstacle:
        faint = 1e-3 * uniform_errors(460, 1, 0, seed=2)[1]
        X, L = X + faint, L + faint
    result = unmar.pcp(X)
    assert_proved(X, result)
    assert relative_error(result.low_rank, L) < 1e-4


@pytest.mark.parametrize("stop", [5, 13])
def test_a_run_that_is_stopped_in_either_stage_reports_a_true_gap(stop):
    X = uniform_errors(460, 4, 0.1)[0]
    with pytest.warns(unmar.ConvergenceWarning, match="Stopped"):
        result = unmar.pcp(X, callback=lambda now: now.iteration == stop)
    assert result.convergence.n_iter == stop + 1
    assert duality_gap(X, result.low_rank, result.dual, result.lam) <= result.convergence.gap + 1e-9


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from("df"), st.integers(0, 10**6))
def test_the_fused_rules_match_the_portable_ones(m, n, kind, seed):
    rng = np.random.default_rng(seed)
    x, z, low = rng.standard_normal((3, m, n)).astype(kind)
    x[rng.random((m, n)) < 0.1] = np.nan
    x[rng.random((m, n)) < 0.05] = 1e9
    gain, clipped = x.dtype.type(0.5), np.clip(z.astype(float), -0.7, 0.7)
    cuts = [rng.uniform(1, 2, size).astype(kind) for size in (m, n)]
    for rule, rest in [
        (finish.trim, (gain, *cuts, 1000.0)),
        (finish.mark, (low, gain, *cuts)),
        (finish.nudge, (low, 0.75)),
        (solution.pack, (low.astype(float), clipped, 0.5, 0.7, 0.1)),
    ]:
        usual, fused = z.copy(), z.copy()
        sums = rule(x, usual, *rest), getattr(kernels, rule.__name__)(x, fused, *rest)
        np.testing.assert_allclose(fused, usual, rtol=1e-5, atol=1e-6)
        if sums[0] is not None:
            parts = [np.hstack(part if isinstance(part, tuple) else [part]) for part in sums]
            np.testing.assert_allclose(*parts, rtol=1e-4)
