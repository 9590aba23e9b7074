"""`pcp` beside its peers and the last release. Our time includes the proof and building L.

`python -m benchmarks.bench_pcp [TABLE ...]` prints some of the tables. `peers` and `scs` take
minutes, and run only by name. Every gap is recomputed from X, L and Y.
"""

import json
import statistics
import sys
from functools import partial

import numpy as np

import unmar
from benchmarks import scoring
from benchmarks.common import header, row, timed
from benchmarks.ircur import ircur
from benchmarks.pcp_cases import real_matrices, small_matrix, uniform_errors, unit_errors
from benchmarks.release import RELEASE, python
from unmar.datasets import make_exact_low_rank

_SMALL = "40 x 36, exact", "80 x 16, noisy"
_SMALL_TOL, _SMALL_SEEDS, _STACK = 1e-4, 20, 1000
_LAM_STEP = 1.02


def pyrpca(X, max_iter=1000):
    from pyrpca import rpca_pcp_ialm

    return rpca_pcp_ialm(X, scoring.default_lam(X), max_iter=max_iter, verbose=False)[0]


def skpcp(X, max_iter=1000):
    from skpcp import PCP

    return PCP(alpha=scoring.default_lam(X), max_iter=max_iter).fit(X).low_rank_


def sporco(X, max_iter=1000):
    from sporco.admm.rpca import RobustPCA

    options = RobustPCA.Options({"Verbose": False, "MaxMainIter": max_iter, "RelStopTol": 1e-6})
    return RobustPCA(X, scoring.default_lam(X), options).solve()[0]


def ours(X, **options):
    result = unmar.pcp(X, **options)
    return result.low_rank, result


def gap_of(X, result):
    """A large L is projected on its components, with a bound on the rest, which spares its SVD."""
    L, Y, lam = result.low_rank, result.dual, result.lam
    if min(X.shape) <= 500:
        return float(scoring.duality_gap(X, L, Y, lam))
    if np.abs(Y).max() > lam or np.linalg.eigvalsh(Y.T @ Y)[-1] > 1 + 1e-11:
        raise ValueError("Y is not a feasible dual point")
    V = np.linalg.qr(result.components.T)[0]
    rest = np.sqrt(min(X.shape)) * np.linalg.norm(L - L @ V @ V.T)
    upper = np.linalg.norm(L @ V, "nuc") + rest + lam * np.abs(X - L).sum()
    return float(1 - np.vdot(Y, X) / upper)


def _run(X, repeats=3, **options):
    (_, result), seconds = timed(lambda: ours(X, **options), repeats)
    return seconds, result.convergence.n_iter, gap_of(X, result)


def _small_matrices(name, count=_SMALL_SEEDS):
    return [small_matrix(name, seed) for seed in range(count)]


def _path(warm):
    """The seconds, the steps and the worst gap of eight values of lam, around the usual one."""
    X, result, runs = dict(real_matrices())["faces"], None, []
    for lam in scoring.default_lam(X) * _LAM_STEP ** np.arange(-3.5, 4):
        options = {"init": result} if warm else {}
        (_, result), seconds = timed(partial(ours, X, lam=float(lam), **options))
        runs.append((seconds, result.convergence.n_iter, gap_of(X, result)))
    seconds, steps, gaps = zip(*runs, strict=True)
    return sum(seconds), sum(steps), max(gaps)


def _figures(table):
    """The seconds, steps and gap of each case of a table, with the unmar that is imported."""
    for _ in range(3):  # loads the compiled loop
        ours(small_matrix(_SMALL[0]))
    if table == "small":
        runs = {x: [_run(X, 5, tol=_SMALL_TOL) for X in _small_matrices(x)] for x in _SMALL}
        return {x: [*np.mean(runs[x], axis=0)[:2], np.max(runs[x], axis=0)[2]] for x in _SMALL}
    if table == "path":
        return {"cold": _path(warm=False)}
    return {name: _run(X) for name, X in _CASES[table]()}


def _low_rank_cases():
    for size, rank, share in (4000, 5, 0.1), (2000, 20, 0.1):
        yield f"{size} x {size}, rank {rank}", uniform_errors(size, rank, share)[0]


def _other_cases():
    for m, n, rank in (200, 100, 5), (500, 500, 25), (2000, 2000, 100), (20_000, 400, 5):
        yield f"{m} x {n}, rank {rank}", make_exact_low_rank(m, n, rank, random_state=1).data
    for rank in 5, 25:
        for kind in float, complex:
            yield f"500 x 500, rank {rank}, {kind.__name__}", unit_errors(500, rank, kind)[0]


_CASES = {"real": real_matrices, "low_rank": _low_rank_cases, "others": _other_cases}


def _in_new_process(program, released):
    return json.loads(python(released, "-c", program))


def _beside_release(table):
    """For each case, the figures of the release and ours."""
    program = f"import json, benchmarks.bench_pcp as b; print(json.dumps(b._figures({table!r})))"
    before, now = (_in_new_process(program, released) for released in (True, False))
    return {name: (before[name], now[name]) for name in now}


def _compared(table, peer, peer_seconds):
    """Print a table, given the peer's time for each case. Return the speed-ups over the release."""
    header("Matrix", f"{peer} (s)", f"{RELEASE} (s)", "Its steps", "Its gap", "Now (s)", "Steps",
           "Gap", f"Speed over {peer}", f"Over {RELEASE}")  # fmt: skip
    gains = []
    for name, (before, now) in _beside_release(table).items():
        theirs = peer_seconds[name]
        gains.append(before[0] / now[0])
        row(name, theirs, *before, *now, theirs / now[0], gains[-1])
    return gains


def small():
    """Means over some seeds, at a tolerance that is about pyrpca's own excess."""
    seconds = {x: [timed(partial(pyrpca, X), 5)[1] for X in _small_matrices(x)] for x in _SMALL}
    _compared("small", "pyrpca", {name: statistics.mean(seconds[name]) for name in _SMALL})


def stack():
    header(f"{_STACK} matrices", "Our loop (s)", "As a stack (s)", "Worst gap", "Speed-up")
    for name in _SMALL:
        X, solve = np.array(_small_matrices(name, _STACK)), partial(ours, tol=_SMALL_TOL)
        solve(X[:10])
        in_loop = timed(lambda X=X, solve=solve: [solve(matrix)[0] for matrix in X])[1]
        (_, result), seconds = timed(partial(solve, X))
        row(name, in_loop, seconds, max(map(gap_of, X, result)), in_loop / seconds)


def real():
    """Default against default, although pyrpca stops short of the optimum."""
    seconds = {name: timed(partial(pyrpca, X), 2)[1] for name, X in real_matrices()}
    gains = _compared("real", "pyrpca", seconds)
    print(f"\nGeometric mean over {RELEASE}: {statistics.geometric_mean(gains):.2f}")


def low_rank():
    """IRCUR is told the rank and the largest entry of L, and proves nothing."""
    seconds = {}
    for size, rank, share in (4000, 5, 0.1), (2000, 20, 0.1):
        X, truth = uniform_errors(size, rank, share)
        solve = partial(ircur, X, rank, np.abs(truth).max())
        seconds[f"{size} x {size}, rank {rank}"] = timed(solve, 3)[1]
    _compared("low_rank", "IRCUR", seconds)


def path():
    if "faces" not in dict(real_matrices()):
        return
    before, cold = _beside_release("path")["cold"]
    header("Eight values of lam, 2% apart, on the faces", "Time (s)", "Steps", "Worst gap",
           "Share of our cold steps")  # fmt: skip
    for name, figures in (f"{RELEASE}, cold", before), ("Cold", cold), ("`init`", _path(True)):
        row(name, *figures, figures[1] / cold[1])


def others():
    header("Planted", f"{RELEASE} (s)", "Its steps", "Its gap", "Now (s)", "Steps", "Gap",
           "Speed-up", "Time over real")  # fmt: skip
    figures = _beside_release("others")
    for name, (before, now) in figures.items():
        over_real = now[0] / figures[name.replace("complex", "float")][1][0]
        row(name, *before, *now, before[0] / now[0], over_real if "complex" in name else "")


def first_call():
    header("`import unmar` and one call", f"{RELEASE} (s)", "Now (s)")
    for name in _SMALL:
        program = (
            "import time; from benchmarks.pcp_cases import small_matrix; "
            f"X = small_matrix({name!r}); start = time.perf_counter(); "
            "import unmar; unmar.pcp(X).low_rank; print(time.perf_counter() - start)"
        )
        turns = [[_in_new_process(program, old) for old in (True, False)] for _ in range(7)]
        row(name, *map(float, np.median(turns, axis=0)))


def peers():
    header("Problem", "Peer", "Its time (s)", "Its error", "Our time (s)", "Our error",
           "Our gap", "Speed-up")  # fmt: skip
    for m, n, rank, solvers in [
        (200, 100, 5, [pyrpca]),
        (500, 500, 25, [pyrpca, skpcp, sporco]),
        (2000, 2000, 100, [pyrpca]),
        (2000, 2000, 20, [pyrpca]),
    ]:
        problem = make_exact_low_rank(m, n, rank, random_state=1)
        X, truth = problem.data, problem.low_rank
        (L, result), seconds = timed(lambda X=X: ours(X), 5)
        gap = gap_of(X, result)
        for peer in solvers:
            theirs, their_seconds = timed(lambda X=X, peer=peer: peer(X), 5 if m < 500 else 1)
            row(f"{m} x {n}, rank {rank}", peer.__name__, their_seconds,
                scoring.relative_error(theirs, truth), seconds, scoring.relative_error(L, truth),
                gap, their_seconds / seconds)  # fmt: skip


def scs(X, eps):
    """L and a feasible Y, from cvxpy with SCS."""
    import cvxpy as cp

    L, S, lam = cp.Variable(X.shape), cp.Variable(X.shape), scoring.default_lam(X)
    split = L + S == X
    program = cp.Problem(cp.Minimize(cp.normNuc(L) + lam * cp.sum(cp.abs(S))), [split])
    program.solve(solver="SCS", eps=eps, max_iters=10**6)
    Y = np.clip(-split.dual_value, -lam, lam)
    return L.value, Y / max(np.linalg.norm(Y, 2), 1)


def against_scs():
    """SCS is timed only on the first tolerance, of ever tighter ones, that gives the gap."""
    from sklearn import datasets

    header("Table", "SCS (s)", "Its gap", "unmar (s)", "Our gap", "Speed-up")
    for name, rows in ("wine", 60), ("wine", 178), ("digits", 100), ("breast_cancer", 100):
        X = getattr(datasets, f"load_{name}")().data[:rows]
        lam = scoring.default_lam(X)
        for eps in 1e-6, 3e-7, 1e-7, 3e-8, 1e-8:
            answer, their_seconds = timed(lambda X=X, eps=eps: scs(X, eps))
            if (their_gap := scoring.duality_gap(X, *answer, lam)) <= 1e-6:
                break
        (L, result), seconds = timed(lambda X=X: ours(X), 3)
        gap = scoring.duality_gap(X, L, result.dual, lam)
        row(f"{name}, {rows} rows", their_seconds, their_gap, seconds, gap, their_seconds / seconds)


_TABLES = {
    table.__name__: table for table in (small, stack, real, low_rank, path, others, first_call)
}
_ON_REQUEST = {"peers": peers, "scs": against_scs}


def main(*names):
    known = _TABLES | _ON_REQUEST
    if unknown := set(names) - set(known):
        sys.exit(f"No table is called {', '.join(unknown)}: choose from {', '.join(known)}.")
    for name in names or _TABLES:
        known[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
