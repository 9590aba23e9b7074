"""The paper's programs beside cvxpy with SCS, which is asked for 1e-4 and timed with its set-up."""

import numpy as np

import unmar
from benchmarks import referee
from benchmarks.common import header, row, timed
from unmar import theory
from unmar.datasets import make_sparse_spike

COLUMNS = ("Program", "Our bounds", "Our time (s)", "SCS value", "SCS time (s)", "Speed-up")
SCS = {"solver": "SCS", "eps": 1e-4}


def compare(name, ours, theirs=None):
    bounds, seconds = timed(ours, 3 if theirs else 1)
    value, their_seconds = timed(theirs) if theirs else ("", "")
    interval = f"{bounds.lower:.4f} to {bounds.upper:.4f}"
    row(
        name,
        interval,
        seconds,
        value and f"{value:.4f}",
        their_seconds,
        (theirs and their_seconds / seconds) or "",
    )


def norms():
    header(*COLUMNS)
    cases = [(100, 5, rho, seed) for rho in (2, 0) for seed in (100, 101, 102)]
    for d, k, rho, seed in [*cases, (1000, 10, 2, 100)]:
        X = make_sparse_spike(1000, d, k, rho=rho, adversary="none", random_state=seed).data
        M = X.T @ X / 1000 - np.eye(d)
        peer = (lambda M=M, k=k: referee.norm(M, k, **SCS)) if d == 100 else None
        compare(
            f"X_k norm, d = {d}, {'spike' if rho else 'noise'}, seed {seed}",
            lambda M=M, k=k: theory.xk_norm(M, k),
            peer,
        )


def programs():
    header(*COLUMNS)
    for n, d in (500, 40), (1000, 300):
        X = make_sparse_spike(n, d, 4, random_state=100).data
        compare(
            f"(11), n = {n}, d = {d}",
            lambda X=X: unmar.detect_spike(X, 4, method="sdp", rule="printed", rho=2).bounds,
            (lambda X=X: referee.weights_program(X, 4, 0.1, **SCS)) if d == 40 else None,
        )
        compare(
            f"(12), n = {n}, d = {d}",
            lambda X=X: unmar.sparse_pca(X, 4, method="sdp", rho=2).bounds,
            (lambda X=X: referee.weights_program(X, 4, 0.1, 2, **SCS)) if d == 40 else None,
        )


def main():
    norms()
    programs()
