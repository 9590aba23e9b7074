import pytest

from benchmarks.scoring import duality_gap


def assert_proved(X, result, tol=1e-6):
    gap = duality_gap(X, result.low_rank, result.dual, result.lam, result.noise_penalty)
    assert result.convergence.converged
    assert -1e-12 <= gap <= tol
    assert result.convergence.gap == pytest.approx(gap, abs=0.01 * tol)
