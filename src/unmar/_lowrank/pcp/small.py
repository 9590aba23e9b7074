"""The run of `solver.Pursuit` for a small real matrix, in a form that numba compiles whole.

On a few thousand cells, blocks and strategies cost several times the arithmetic. Here are the same
iteration, polish and certificate on plain arrays, with the same schedule, penalty and `measure`.
Tests hold the two runs together.

Loading numba takes as long as a hundred such runs. So a process's first runs are interpreted, and
later ones go through `compiled`, which rounds alike. Vectors are rows here, with the smallest
singular value first.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import scipy.linalg

from unmar._blocks.protocol import Block, Blocks
from unmar._convergence import Recorder, Status
from unmar._linalg.arrays import Array, inner
from unmar._lowrank.core.svd import Factors
from unmar._lowrank.pcp import polish
from unmar._lowrank.pcp.certificate import STILL, Candidate, Gap, Outcome, measure
from unmar._lowrank.pcp.finish import INSIDE, nudge
from unmar._lowrank.pcp.penalties import L1, Penalty
from unmar._lowrank.pcp.rules import PursuitState, PursuitStep, StepSums
from unmar._lowrank.pcp.schedule import MuSchedule
from unmar._lowrank.pcp.warm import WarmStart

_SPARE, _LEAST_SPARE = 5, 2
"""In the opening, the SVD is taken in the span of so many vectors beyond the rank, if there are."""
_WORST_CONDITION = 1e6
"""Of mu |Z|_2. Z'Z squares it, so beyond this the SVD is taken of Z itself."""
_INTERPRETED_RUNS = 2
"""A script that compares two calls need not wait for numba. A third is likely to be one of many."""

_RUNS = itertools.count()


@dataclass
class SmallPursuit:
    """One run on a matrix that is one block. `meanwhile` surrounds the loop."""

    blocks: Blocks
    penalty: Penalty
    gain: float
    mu: MuSchedule
    meanwhile: Callable[[], AbstractContextManager[None]]

    def solve(self, warm: WarmStart | None, max_iter: int, recorder: Recorder) -> Outcome:
        """Iterate until the certified gap is within the tolerance."""
        penalty, mu = self.penalty, self.mu
        block, rows = self.blocks.sweep(lambda block: block), slice(0, self.blocks.shape[0])
        step = PursuitStep(penalty, self.gain, False, mu.previous, mu.value)
        Z = PursuitState(block).Z = np.empty(block.shape)
        step.start(block, rows, Z, None)
        if warm is not None:
            warm.overwrite(self.blocks, mu)
        x = np.require(block.read(rows), float, ["C", "W"])
        weights = np.full(x.shape, step.at(block, rows).penalty.weights)
        program, schedule = (penalty.lam, penalty.nu, penalty.radius), tuple(vars(mu).values())
        interpreted = next(_RUNS) < _INTERPRETED_RUNS
        run = pursue if interpreted else import_module(f"{__package__}.compiled").pursue
        with self.meanwhile():
            proof, history, slow = run(x, weights, Z, self.gain, program, schedule, max_iter)

        (left, vectors, values, nu), C, numbers = proof
        gap, recorder.history = Gap(*numbers), [*map(float, history)]
        still = PursuitStep(replace(penalty, nu=nu), self.gain, False, STILL, STILL)
        answer = _Answer(
            Factors(None, vectors[::-1].T, values[::-1]), still, None, left[:, ::-1], C
        )
        status: Status = "converged" if gap.strict <= mu.tol else "max_iter"
        return Outcome(answer, gap, status, len(history) + 1, slow)


@dataclass(frozen=True)
class _Answer(Candidate):
    """A candidate whose arrays are at hand."""

    left: Array = None
    C: Array = None

    def arrays(self, block: Block, rows: slice) -> tuple[Array, Array, Array]:
        left = self.left[rows]
        return left, left @ self.factors.right.T, self.C[rows]


Low = tuple[np.ndarray, np.ndarray, np.ndarray, float]
"""The left factor of L, its right vectors and its singular values, and the nu that went with it."""
Proof = tuple[Low, np.ndarray, tuple[float, ...]]
"""That, C at the mu `STILL`, and the fields of the `Gap`."""


def pursue(
    x: np.ndarray,
    weights: np.ndarray,
    Z: np.ndarray,
    gain: float,
    program: tuple[float, float, float],
    schedule: tuple[Any, ...],
    max_iter: int,
) -> tuple[Proof, list[float], bool]:
    """Iterate from Z. Return the best proof, the estimates of the gap, and whether it was slow."""
    (lam, nu, radius), mu = program, MuSchedule(*schedule)
    history, nothing = [0.0 for _ in range(0)], Z[:0]
    basis, P, gram = nothing, Z, _gram(Z)
    best, best_dual, best_primal, best_gap = (Z, Z, Z[0], nu), nothing, math.inf, math.inf
    estimate, primal, next_check, failures = 1.0, 1.0, 0, 0
    while True:
        left, values, vectors = _shrink(Z, P, gram, basis, 1 / mu.previous)
        rank, count, penalty = len(values), len(history) + 1, L1(lam, nu, radius, 1.0)
        right = vectors[len(vectors) - rank :]
        L, coming = left @ right, (left, right, values, nu)
        step = PursuitStep(penalty, gain, False, mu.previous, mu.value, 1.0)

        if count >= max_iter or (count >= next_check and estimate <= mu.tol):
            proof = _certify(x, weights, step, coming, _dual(x, weights, step, Z, L))
            if count >= max_iter and best_gap < _strict(proof):
                proof = _certify(x, weights, step, best, best_dual)
            if count >= max_iter or _strict(proof) <= mu.tol:
                return proof, history, mu.leg > 2
            failures += 1
            next_check = count + min(failures, 10)

        if mu.turned and mu.leg > 2:
            if mu.rising:
                best_dual, nu = _dual(x, weights, step, Z, L), best[3]
                program, most = (lam, nu, radius), max_iter - count
                for _ in range(_polish(x, weights, best_dual, right, program, mu.tol, most)):
                    history.append(history[-1])
            else:
                best, best_primal = coming, primal
            if len(best_dual):
                proof = _certify(x, weights, step, best, best_dual)
                best_gap = _strict(proof)
                if best_gap <= mu.tol or len(history) + 1 >= max_iter:
                    return proof, history, True
            if mu.rising:
                Z = best[0] @ best[1] + best_dual * (lam / mu.previous)
                basis, P, gram = nothing, Z, _gram(Z)
                mu.go_on(best_gap)
                continue

        step = PursuitStep(penalty, gain, False, mu.previous, mu.value, mu.relax)
        sums = apply(step, x, weights, Z, L)
        saturated, width = 0 < len(basis) <= rank + 1, min(rank + _SPARE, len(vectors))
        basis, P, along = nothing, Z, right
        if mu.opening and rank + _LEAST_SPARE <= width and 3 * width <= Z.shape[1]:
            basis = vectors[len(vectors) - width :]
            P, along = Z @ basis.T, right @ basis.T
        gram = _gram(P)

        norm = _estimate_norm(step, values, along @ gram @ along.T)
        gap = measure(step, sums, values.sum(), norm)
        estimate, primal = math.inf if saturated else gap.strict, gap.primal
        nu = penalty.next_nu(mu.value**2 * sums.energy, mu.value)
        mu.update(gap, rank, values[-1] if rank else 0.0, math.sqrt(sums.step), saturated)
        hope = min(primal, best_primal) + min(gap.dual, best_gap)
        history.append(min(gap.relative, max(hope, mu.tol)))


def _strict(proof: Proof) -> float:
    return proof[2][3]


def apply(step: PursuitStep, x: Array, weights: Array, Z: Array, L: Array) -> StepSums:
    """The step, with these weights. `compiled` puts the fused kernel in its place."""
    return replace(step, penalty=replace(step.penalty, weights=weights)).apply(x, Z, L)


def product(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """A @ B by the routine that numba takes. NumPy has others for A'A and for one column."""
    return np.asarray(scipy.linalg.blas.dgemm(1.0, B.T, A.T).T)


def _gram(A: np.ndarray) -> np.ndarray:
    return product(A.T, A)


def _eigen(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots of the eigenvalues, which are kept above zero, and the vectors."""
    squares, vectors = np.linalg.eigh(symmetric)
    return np.sqrt(np.maximum(squares, 1e-16 * squares[-1] + 1e-300)), np.ascontiguousarray(
        vectors.T
    )


def _shrink(
    Z: np.ndarray, P: np.ndarray, gram: np.ndarray, basis: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The left factor and the singular values of Z shrunk by the threshold, and Z's right vectors.

    That is `GramSVD` without a basis, and `SubspaceSVD` with one.
    """
    values, vectors = _eigen(gram)
    to_left = _scale_rows(vectors, 1 / values)
    if values[-1] > _WORST_CONDITION * threshold:
        _, values, vectors = np.linalg.svd(Z, False)
        values, vectors = np.maximum(values[::-1], threshold), vectors[::-1].copy()
        P, to_left = Z, _scale_rows(vectors, 1 / values)
    elif len(basis):
        image = to_left @ (P.T @ Z)
        values, rotation = _eigen(product(image, image.T))
        vectors, to_left = _scale_rows(rotation @ image, 1 / values), rotation @ to_left
    first = len(values)
    while first and values[first - 1] > threshold:
        first -= 1
    shrunk = values[first:] - threshold
    return product(P, _scale_rows(to_left[first:], shrunk).T), shrunk, vectors


def _scale_rows(matrix: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return matrix * factors.reshape(len(factors), 1)


def _estimate_norm(step: PursuitStep, values: np.ndarray, gram: np.ndarray) -> float:
    """See `certificate.estimate_norm`."""
    if len(values) == 0:
        return 1.0
    expected = values + 1 / step.mu
    sums = expected.reshape(len(values), 1) + expected
    ends = np.linalg.eigvalsh((gram - np.diag(expected * expected)) / sums)
    return 1 + step.mu * max(-ends[0] / 2, ends[-1]) / step.relax


def _norm(gram: np.ndarray) -> float:
    return math.sqrt(max(np.linalg.eigvalsh(gram)[-1], 0.0))


def _dual(x: Array, weights: Array, step: PursuitStep, Z: Array, L: Array) -> np.ndarray:
    """The coming Y / lam. The step is taken with L at zero, so that it leaves C unrounded."""
    C = Z - L
    apply(step, x - L / step.gain, weights, C, np.zeros(L.shape))
    return C / (step.penalty.lam / step.mu)


def _certify(x: Array, weights: Array, step: PursuitStep, low: Low, dual: np.ndarray) -> Proof:
    """See `certificate.certify`, for a kept L and Y / lam."""
    (left, right, values, nu), lam = low, step.penalty.lam
    still = PursuitStep(L1(lam, nu, step.penalty.radius, 1.0), step.gain, False, STILL, STILL, 1.0)
    C = dual * (lam / STILL * (1 + 1e-14))
    sums = apply(still, x, weights, C, left @ right)
    nuclear, by_left, by_right = 0.0, _gram(left), right @ right.T
    for k in range(len(values)):
        nuclear += math.sqrt(by_left[k, k] * by_right[k, k])
    gap = measure(still, sums, nuclear, STILL * _norm(_gram(C)))
    return low, C, (gap.objective, gap.norm, gap.relative, gap.strict, gap.primal)


def _polish(
    x: Array,
    weights: Array,
    Y: Array,
    right: Array,
    program: tuple[float, float, float],
    tol: float,
    most: int,
) -> int:
    """See `polish.polish`. Y is Y / lam. Return the number of sweeps, which is at most `most`."""
    free = (np.abs(Y) < polish.FREE_BELOW * weights) & (x == x)
    (lam, nu, radius), share, used = program, free.sum() / free.size, _gram(right)
    last_newton = last_move = used
    for count in range(min(polish.MOST_STEPS + 1, most)):
        gram, energy = lam**2 * _gram(Y), lam**2 * inner(Y, Y)
        excess, overlong = _norm(gram) - 1, polish.too_long(energy, radius, nu)
        done = max(excess, abs(overlong)) < polish.GOAL * tol
        if done or count == min(polish.MOST_STEPS, most - 1) or share == 0:
            break
        lift = polish.LIFT * abs(excess) * used
        values, vectors = _eigen(gram + lift)
        beyond = vectors.T @ _scale_rows(vectors, np.maximum(values * values - 1, 0.0))
        newton = (beyond - lift) / (2 * share)
        move = polish.secant(newton, last_newton, last_move) if count else newton
        shrink = polish.shrinkage(overlong, energy, len(right), share)
        nudge(x, Y, Y @ (shrink * used - move) - shrink * Y, INSIDE, weights)
        last_newton, last_move = newton, move
    return count + 1


COMPILED = (
    _gram,
    _eigen,
    _shrink,
    _strict,
    _scale_rows,
    _estimate_norm,
    _norm,
    _dual,
    _certify,
    _polish,
)
"""What `compiled` must know."""
