import numpy as np
import pytest

from benchmarks.scoring import duality_gap, group_sizes


def assert_proved(X, result, tol=1e-6, errors="cells", noise_std=None, weights=None):
    nu = "auto" if noise_std == "auto" else result.noise_penalty
    if weights is None:
        gap = duality_gap(X, result.low_rank, result.dual, result.lam, nu, errors)
    else:
        gap = weighted_gap(X, result, np.broadcast_to(weights, X.shape), errors)
    assert result.convergence.converged
    assert -1e-12 <= gap <= tol
    if nu == "auto":  # the solver's nu is only nearly the best one for its L
        assert gap - 0.01 * tol <= result.convergence.gap <= tol
    else:
        assert result.convergence.gap == pytest.approx(gap, abs=0.01 * tol)


def weighted_gap(X, result, weights, errors):
    """The relative gap of the exact or the stable program, from X, L and Y alone."""
    L, Y, nu = (np.asarray(result.low_rank), np.asarray(result.dual), result.noise_penalty)
    seen = ~np.isnan(X) & (weights > 0)
    axis = {"cells": (), "rows": 1, "columns": 0}[errors]
    lam = result.lam * np.where(seen, weights, 0).max(axis=axis).ravel()
    assert not Y[~seen].any()
    assert np.all(group_sizes(Y, errors) <= lam)
    assert np.linalg.norm(Y, 2) <= 1 + 1e-11
    size = group_sizes(np.where(seen, X - L, 0), errors)
    noise = np.minimum(size, nu * lam)
    upper = (
        np.linalg.norm(L, "nuc") + lam @ (size - noise) + (noise @ noise / (2 * nu) if nu else 0)
    )
    return 1 - (np.vdot(Y[seen], X[seen]).real - nu * np.vdot(Y, Y).real / 2) / upper
