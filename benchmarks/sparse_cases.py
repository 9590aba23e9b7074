"""The attacks and the oracles that the sparse benchmarks and tests share."""

import numpy as np

from unmar.datasets import make_sparse_mean


def keep_top(vector, k):
    return np.where(np.abs(vector) >= np.sort(np.abs(vector))[-k], vector, 0)


def oracle_mean(problem, X=None):
    """The mean of the good rows, on the true support."""
    X = problem.data if X is None else X
    return np.nanmean(X[~problem.outlier_rows], axis=0) * (problem.truth != 0)


def oracle_component(problem):
    """The top eigenvector of the good rows, on the true support."""
    support = np.flatnonzero(problem.truth[0])
    rows = problem.data[~problem.outlier_rows][:, support]
    vector = np.zeros(problem.data.shape[1])
    vector[support] = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    return vector


def outside_the_model(kind, n, d, k, seed, adversary="cluster", strength=5):
    """A mean problem whose noise is not N(0, I): the problem, its data, and each column's unit."""
    problem = make_sparse_mean(n, d, k, adversary=adversary, strength=strength, random_state=seed)
    rng, attack = np.random.default_rng([seed, 1]), problem.data - problem.clean
    noise, units = problem.clean - problem.truth, np.ones(d)
    if kind == "t5 cells":
        noise = rng.standard_t(5, (n, d)) * np.sqrt(3 / 5)
    elif kind == "t5 rows":
        noise = noise * np.sqrt(3 / rng.chisquare(5, (n, 1)))
    elif kind == "common factor":
        noise = noise + np.outer(rng.standard_normal(n), rng.uniform(0.3, 0.8, d))
    elif kind == "unequal variances":
        units = 10 ** rng.uniform(-1, 1, d)
    elif kind == "gaps":
        noise = np.where(rng.random((n, d)) < 0.1, np.nan, noise)
    return problem, (problem.truth + noise + attack) * units, units


def decoy_rows(X, seed, size=4.0, k=10):
    """Replace 10% of the rows by other rows plus a sparse decoy of `size` deviations per cell."""
    rng, X = np.random.default_rng(seed), np.array(X)
    bad = rng.permutation(len(X)) < round(0.1 * len(X))
    genes = rng.choice(X.shape[1], k, replace=False)
    decoy = np.zeros(X.shape[1])
    decoy[genes] = size * X.std(axis=0).max() * rng.choice([-1, 1], k)
    X[bad] = X[rng.choice(np.flatnonzero(~bad), bad.sum())] + np.outer(
        rng.choice([-1, 1], bad.sum()), decoy
    )
    return X, bad
