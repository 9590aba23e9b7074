"""The duality gap: a cheap estimate at every iteration, and a proof when it looks closed."""

from dataclasses import dataclass

import numpy as np

from unmar._blocks.protocol import Block, Blocks, Sums, accumulate
from unmar._linalg.arrays import Array, cast, like, namespace, to_numpy
from unmar._linalg.factor import eigenvalues, orthonormal
from unmar._lowrank.norm import norm_bound
from unmar._lowrank.rules import PursuitStep
from unmar._lowrank.spectrum import Factors
from unmar._lowrank.sweep import left_factor


@dataclass(frozen=True)
class Gap:
    """The objective at (L, X - L), and how far below it the dual point Y / `norm` is."""

    objective: float
    norm: float
    """The spectral norm of Y = mu C, or 1 if that is larger."""
    relative: float
    strict: float
    """The gap with huge residuals capped, so that they cannot make a poor L look good."""
    residual: float
    """|X - L - S| / |L|, where S is the sparse iterate."""


def measure(step: PursuitStep, sums: Sums, values: np.ndarray, norm: float) -> Gap:
    """The gap, given a sweep's sums, the singular values of L and the spectral norm of Y."""
    program, mu, nuclear = step.program, step.mu, float(values.sum())
    capped = nuclear + program.lam * sums["misfit"]
    objective = capped + program.lam * sums["excess"]
    penalty = program.noise * mu**2 * sums["energy"] / 2
    slack = nuclear + mu * (sums["slack"] - sums["overlap"]) + penalty
    norm = max(norm, 1.0)
    lost = (slack - (1 - 1 / norm) * penalty) / norm
    relative, strict = (
        max(1 - 1 / norm + lost / total, 0.0) if total > 0 else 0.0 for total in (objective, capped)
    )
    size = float(np.linalg.norm(values)) or 1.0
    return Gap(objective, norm, relative, max(strict, relative), np.sqrt(sums["step"]) / size)


def estimate_norm(step: PursuitStep, factors: Factors, sums: Sums, gram_only: bool) -> float:
    """Estimate the spectral norm of Y from the products of Z = L + Y / mu, at no cost.

    With L = U S V', the matrix V'Z'ZV is (S + 1/mu)^2 plus, to first order, a term in U'YV - I.
    """
    rank = factors.rank
    if rank == 0:
        return 1.0
    gram = sums["gram"]
    if gram_only:
        right = like(factors.right, gram)
        gram = right.T @ gram @ right
    expected = factors.values + 1 / step.mu
    change = (to_numpy(gram[:rank, :rank]) - np.diag(expected**2)) / (expected + expected[:, None])
    # The error oscillates in sign, so a negative end also shows that it has not died down.
    ends = eigenvalues(like(change, gram))[[0, -1]] * [-0.5, 1.0]
    return 1 + step.mu * float(ends.max()) / step.relax


def certify(blocks: Blocks, factors: Factors, step: PursuitStep) -> Gap:
    """Compute the true gap of the coming iterate in float64, leaving the state as it is."""
    sums: Sums = {}

    def gram(columns: slice, precision: str, vectors: Array | None) -> tuple[Array, Array | None]:
        sums.update(blocks.sweep(_certify_block, factors, step, columns, precision, vectors))
        image = None if vectors is None else like(sums.pop("image"), factors.right)
        return like(sums.pop("gram"), factors.right, precision), image

    right = factors.right
    norm = norm_bound(gram, orthonormal(right), blocks.room)
    # The triangle inequality makes this an upper bound on |L|_*, whatever rounding did to the
    # orthogonality of the factors.
    lengths = to_numpy(sums["lengths"]) * to_numpy(namespace(right).sum(right * right, axis=0))
    return measure(step, sums, np.sqrt(lengths), norm)


def coming_iterate(
    block: Block, rows: slice, factors: Factors, step: PursuitStep
) -> tuple[Array, Array, Array, Sums]:
    """Some rows of the left factor, of L and of C, in float64, with the step's sums."""
    left = left_factor(block, factors, rows)
    low = left @ like(factors.right.T, left)
    xp = namespace(low)
    state = xp.astype(block.state["Z"][rows, :], xp.float64, copy=True)
    sums = step.apply(block.read(rows), state, low)
    state -= low
    return left, low, state, sums


def _certify_block(
    block: Block,
    factors: Factors,
    step: PursuitStep,
    columns: slice,
    precision: str,
    vectors: Array | None,
) -> Sums:
    total: Sums = {}
    for rows in block.tiles(min(block.shape[1], 1024)):
        left, _, dual, sums = coming_iterate(block, rows, factors, step)
        dual *= step.mu
        sums["lengths"] = namespace(left).sum(left * left, axis=0)
        if vectors is not None:
            sums["image"] = (dual @ like(vectors, dual)).T @ dual
        dual = cast(dual[:, columns.start :], precision)
        sums["gram"] = dual.T @ dual[:, : columns.stop - columns.start]
        accumulate(total, sums)
    return total
