"""What `pcp` gains from a second thread, what its first call costs, and error against time."""

import os
import subprocess
import sys
import tempfile
import warnings

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import unmar
from benchmarks import bench_pcp, scoring
from benchmarks.common import header, row, timed
from unmar.datasets import make_exact_low_rank

FIRST_CALL = """
import time, numpy
X = numpy.load("X.npy")
start = time.perf_counter()
import unmar
unmar.pcp(X).low_rank
print(time.perf_counter() - start)
"""


def threads():
    header("Problem", "One thread (s)", "Two (s)", "Speed-up")
    for m, n, rank in (2000, 2000, 100), (2000, 2000, 20), (50_000, 400, 5):
        X, seconds = make_exact_low_rank(m, n, rank, random_state=1).data, []
        for count in 1, 2:
            with threadpool_limits(count):
                seconds.append(timed(lambda X=X: bench_pcp.ours(X), 5)[1])
        row(f"{m} x {n}, rank {rank}", *seconds, seconds[0] / seconds[1])


def first_call():
    header("Import and one call (s)", "With no compiled kernels", "In a later process")
    for m, n, rank in (200, 100, 5), (2000, 2000, 20):
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/X.npy", make_exact_low_rank(m, n, rank, random_state=1).data)
            command, clean = [sys.executable, "-c", FIRST_CALL], {"NUMBA_CACHE_DIR": folder}
            seconds = [
                float(subprocess.check_output(command, cwd=folder, env=os.environ | clean))
                for _ in range(2)
            ]
        row(f"{m} x {n}, rank {rank}", *seconds)


def our_curve(X, truth):
    """Each point is a whole call that is cut short, with its certificate."""
    with warnings.catch_warnings(action="ignore", category=unmar.ConvergenceWarning):
        for steps in range(1, unmar.pcp(X).convergence.n_iter + 1, 2):
            (L, _), seconds = timed(lambda steps=steps: bench_pcp.ours(X, max_iter=steps), 3)
            yield seconds, scoring.relative_error(L, truth)
    (L, _), seconds = timed(lambda: bench_pcp.ours(X), 3)
    yield seconds, scoring.relative_error(L, truth)


def peer_curve(peer, X, truth):
    """Each point is a run that is cut short, with twice the iterations of the one before."""
    for steps in 2 ** np.arange(9):
        with warnings.catch_warnings(action="ignore"):
            L, seconds = timed(lambda steps=steps: peer(X, int(steps)), 3 if steps == 1 else 1)
        yield seconds, (error := scoring.relative_error(L, truth))
        if error < 3e-5:
            return


def error_against_time(path):
    problem = make_exact_low_rank(500, 500, 25, random_state=1)
    X, truth = problem.data, problem.low_rank
    curves = {"unmar": list(our_curve(X, truth))}
    for peer in bench_pcp.pyrpca, bench_pcp.skpcp, bench_pcp.sporco:
        curves[peer.__name__] = list(peer_curve(peer, X, truth))
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    ax = figure.subplots()
    for name, points in curves.items():
        ax.loglog(*np.transpose(points), "o-", markersize=4, label=name)
    ax.set(xlabel="seconds", ylabel="relative error in L", title="500 x 500, rank 25, 5% errors")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=110)
    print(f"\nWrote {path}")


def main():
    threads()
    first_call()
    error_against_time("error-against-time.png")
