"""The one scorer that judges every solver. It uses nothing from unmar."""

import numpy as np


def default_lam(X):
    return 1 / np.sqrt(np.mean(~np.isnan(X)) * max(X.shape))


def objective(X, L, lam, nu=0.0):
    """The objective of Principal Component Pursuit at L, with the best S for that L."""
    X, L = np.asarray(X, float), np.nan_to_num(np.asarray(L, float))
    size = np.abs(X - L)[~np.isnan(X)]
    noise = np.minimum(size, nu * lam)
    dense = (noise @ noise) / (2 * nu) if nu else 0.0
    return np.linalg.svd(L, compute_uv=False).sum() + lam * (size - noise).sum() + dense


def duality_gap(X, L, Y, lam, nu=0.0):
    """The relative gap that Y proves for L. Raises if Y is not feasible."""
    slack = 1e-6 if np.asarray(Y).dtype == np.float32 else 1e-11
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    gaps = np.isnan(X)
    if np.abs(Y).max() > lam or Y[gaps].any() or np.linalg.norm(Y, 2) > 1 + slack:
        raise ValueError("Y is not a feasible dual point")
    upper = objective(X, L, lam, nu)
    lower = Y[~gaps] @ X[~gaps] - nu * np.vdot(Y, Y) / 2
    return (upper - lower) / upper if upper else 0.0


def relative_error(estimate, truth):
    return float(np.linalg.norm(np.asarray(estimate) - truth) / np.linalg.norm(truth))


def f_measure(found, truth):
    return float(2 * np.sum(found & truth) / (np.sum(found) + np.sum(truth)))


def error_over_oracle(L, problem):
    """The error of L on the good rows, in units of each column's noise, over the oracle's.

    An oracle that knows the rank and the bad cells has a squared error of rank (m + n - rank)
    divided by the share of good cells.
    """
    good = ~problem.outlier_rows
    error = np.linalg.norm(((np.asarray(L) - problem.low_rank) / problem.noise_std)[good])
    usable = (~np.isnan(problem.data) & ~problem.outliers)[good]
    freedom = problem.rank * (sum(usable.shape) - problem.rank)
    return float(error / np.sqrt(freedom / usable.mean()))
