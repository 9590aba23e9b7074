"""The papers' programs in cvxpy: the tests' independent truth, and the benchmarks' peer."""

import cvxpy as cp
import numpy as np


def pursuit(X, lam, errors="cells", nu=0.0, weights=1.0):
    """The optimum, L and S of Principal Component Pursuit. nu = "auto" is its square-root form."""
    L, S = (cp.Variable(X.shape, complex=np.iscomplexobj(X)) for _ in range(2))
    weights = np.broadcast_to(weights, X.shape)
    rest = cp.multiply(~np.isnan(X) & (weights > 0), np.nan_to_num(X) - L - S)
    sizes, length = cp.abs(S), cp.norm(cp.abs(rest), "fro")
    if errors != "cells":
        axis = int(errors == "rows")
        sizes, weights = cp.norm(sizes, 2, axis=axis), weights.max(axis=axis)
    cost = cp.normNuc(L) + lam * cp.sum(cp.multiply(np.where(weights > 0, weights, 1), sizes))
    if nu:
        cost += np.sqrt(min(X.shape) / 2) * length if nu == "auto" else length**2 / (2 * nu)
    best = cp.Problem(cp.Minimize(cost), [] if nu else [rest == 0]).solve(solver="CLARABEL")
    return best, L.value, S.value


def relaxation(M, k, body="X", **solver):
    """max <M, X> over X_k or W_k."""
    X = cp.Variable(M.shape, PSD=True)
    if body == "X":
        constraints = [cp.trace(X) == 1, cp.sum(cp.abs(X)) <= k]
    else:
        constraints = [cp.trace(X) <= 2, np.eye(len(M)) - X >> 0, cp.sum(cp.abs(X)) <= 3 * k]
    return cp.Problem(cp.Maximize(cp.sum(cp.multiply(M, X))), constraints).solve(**solver)


def norm(M, k, body="X", **solver):
    return max(relaxation(sign * M, k, body, **solver) for sign in (1, -1))


def weights_program(X, k, contamination, rho=None, signs=(1, -1), **solver):
    """Program (11), or with rho program (12), with the inner maximum replaced by its dual."""
    n, d = X.shape
    w, value, M = cp.Variable(n, nonneg=True), cp.Variable(), cp.Variable((d, d), symmetric=True)
    upper, eye = np.triu_indices(d), np.eye(d)
    moments = (X[:, upper[0]] * X[:, upper[1]]).T
    constraints = [
        cp.sum(w) == 1,
        w <= 1 / ((1 - contamination) * n),
        M[upper] == moments @ w - eye[upper],
    ]
    if rho is not None:
        A = cp.Variable((d, d), PSD=True)
        constraints += [cp.trace(A) == 1, cp.sum(cp.abs(A)) <= k]
        M = M - rho * A
    for sign in signs:
        U, level = cp.Variable((d, d), symmetric=True), cp.Variable()
        constraints.append(cp.abs(U) <= level)
        if rho is None:
            constraints.append((value - k * level) * eye + U - sign * M >> 0)
        else:
            cover, shift = cp.Variable((d, d), PSD=True), cp.Variable(nonneg=True)
            constraints.append(shift * eye + cover + U - sign * M >> 0)
            constraints.append(2 * shift + cp.trace(cover) + 6 * k * level <= value)
    return cp.Problem(cp.Minimize(value), constraints).solve(**solver)
