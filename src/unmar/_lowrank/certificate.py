"""The duality gap: a cheap estimate at every iteration, and a proof when it looks closed."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from unmar._blocks.protocol import Block, Blocks, Sums, accumulate
from unmar._linalg.arrays import Array, cast, like, namespace, to_numpy
from unmar._linalg.factor import orthonormal
from unmar._lowrank.rules import PursuitStep
from unmar._lowrank.spectrum import Factors
from unmar._lowrank.sweep import left_factor

_SPLIT_FROM_COLUMNS = 256
# The rest of the spectrum is tested against the first level in float32 and claimed below the
# second. The margin is some 300,000 units of float32 rounding.
_REST_TESTED, _REST_CLAIMED = 0.95, 0.99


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
    gram = factors.right.T @ sums["gram"] @ factors.right if gram_only else sums["gram"]
    expected = factors.values + 1 / step.mu
    change = (gram[:rank, :rank] - np.diag(expected**2)) / (expected + expected[:, None])
    # The error oscillates in sign, so a negative end also shows that it has not died down.
    ends = np.linalg.eigvalsh(change)[[0, -1]] * [-0.5, 1.0]
    return 1 + step.mu * float(ends.max()) / step.relax


def certify(blocks: Blocks, factors: Factors, step: PursuitStep) -> Gap:
    """Compute the true gap of the coming iterate in float64, leaving the state as it is."""
    columns = blocks.shape[1]
    norm = None
    if columns >= max(_SPLIT_FROM_COLUMNS, 6 * factors.rank):
        vectors = orthonormal(factors.right)
        sums = blocks.sweep(_certify_block, factors, step, vectors)
        norm = _split_norm(sums["gram"], sums["image"], vectors)
    if norm is None:
        sums = blocks.sweep(_certify_block, factors, step, None)
        norm = float(np.sqrt(max(np.linalg.eigvalsh(sums["gram"])[-1], 0.0)))
    # The triangle inequality makes this an upper bound on |L|_*, whatever rounding did to the
    # orthogonality of the factors.
    values = np.sqrt(sums["lengths"]) * np.linalg.norm(factors.right, axis=0)
    return measure(step, sums, values, norm)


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
    block: Block, factors: Factors, step: PursuitStep, vectors: np.ndarray | None
) -> Sums:
    total: Sums = {}
    arrays: Sums = {}
    for rows in block.tiles(min(block.data.shape[1], 1024)):
        left, _, dual, sums = coming_iterate(block, rows, factors, step)
        accumulate(total, sums)
        dual *= step.mu
        accumulate(arrays, {"lengths": namespace(left).sum(left * left, axis=0)})
        if vectors is not None:
            accumulate(arrays, {"image": (dual @ like(vectors, dual)).T @ dual})
            dual = cast(dual, "float32")
        accumulate(arrays, {"gram": dual.T @ dual})
    return total | {name: to_numpy(array) for name, array in arrays.items()}


def _split_norm(gram: np.ndarray, image: np.ndarray, vectors: np.ndarray) -> float | None:
    """Bound |Y| from G = Y'Y in float32 and image = V'G in float64, or return None.

    Split G along V and its complement into [[A, B'], [B, D]]. Near the optimum A is close to I, B
    is tiny and D is well below I. A Cholesky test bounds D, and the top eigenvalue of
    [[|A|, |B|], [|B|, |D|]] then bounds G, with an excess of second order in B.
    """
    test = gram.T  # symmetric, and in the layout that LAPACK overwrites
    test *= -1
    if vectors.shape[1]:
        test = scipy.linalg.blas.ssyrk(
            1.0, vectors.astype(np.float32), beta=1.0, c=test, lower=True, overwrite_c=True
        )
    test[np.diag_indices_from(test)] += _REST_TESTED
    if scipy.linalg.lapack.spotrf(test, lower=True, clean=False, overwrite_a=True)[1]:
        return None
    along = image @ vectors
    top = float(np.linalg.eigvalsh(along).max(initial=0.0))
    across = image - along @ vectors.T
    coupling = float(np.sqrt(np.linalg.eigvalsh(across @ across.T).max(initial=0.0)))
    middle, half = (top + _REST_CLAIMED) / 2, (top - _REST_CLAIMED) / 2
    return float(np.sqrt(middle + np.hypot(half, coupling)))
