"""Making Y feasible at no first-order cost.

In a trough of the waves, Y is as good as it need be but for its norm: Y'Y = I + E on the right
singular vectors of L. Dividing Y by its norm costs |E| of the whole objective. A move on the *free*
cells, which are inside the box and where X - L is zero, costs only the square of it. So Newton's
method is applied to Y'Y = I over those cells:

    Y <- Y - P(Y M),    M = E / (2 p),

where P zeroes the other cells, and the Jacobian is taken to be that of a share p of random cells.
Singular values that L does not use are only kept from passing 1. Anderson's secant step (1965), on
the small matrix M, makes up for the error of the Jacobian. Each step is one sweep, and divides E by
about 3. Where |Y|_F is limited too, the free cells are also scaled, but for their part along L.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unmar._blocks.protocol import Block, Blocks
from unmar._linalg.arrays import Array, adjoint, inner, like, namespace
from unmar._linalg.factor import eigenvalues, gram_svd
from unmar._lowrank.core.svd import Factors, Strategy, SubspaceSVD
from unmar._lowrank.core.sweep import sweep
from unmar._lowrank.pcp.certificate import Candidate
from unmar._lowrank.pcp.finish import INSIDE, nudge
from unmar._lowrank.pcp.penalties import L1
from unmar._lowrank.pcp.rules import PursuitStep

MOST_STEPS = 15
GOAL = 0.07
"""For the excess of the norm, in tolerances."""
LIFT = 10.0
"""L's vectors are lifted by so many times that excess, so a shortfall along them counts too."""
FREE_BELOW = (1 + INSIDE) / 2
"""Of the edge. Free groups stop at `INSIDE`, give or take rounding."""


def polish(
    blocks: Blocks,
    coming: Candidate,
    strategy: Strategy,
    nu: float,
    tol: float,
    report: Callable[[], bool],
) -> None:
    """Overwrite Z with the coming Y / lam, and polish it for an L that was found with this nu.

    `report` follows each sweep, and returns True to stop.
    """
    step, vectors = coming.step, coming.factors.right
    basis = strategy.basis if isinstance(strategy, SubspaceSVD) else np.eye(blocks.shape[1])
    lam, basis = step.penalty.lam, like(basis, vectors)
    along = adjoint(basis) @ vectors
    swept = blocks.sweep(sweep, coming.factors, partial(_take_dual, step=step), strategy)
    share, used, last = swept.sums.free / math.prod(blocks.shape), along @ adjoint(along), None
    for count in range(MOST_STEPS + 1):
        gram, energy = lam**2 * like(swept.products.gram, vectors), lam**2 * swept.sums.energy
        excess = math.sqrt(max(eigenvalues(gram)[-1], 0.0)) - 1
        overlong = too_long(energy, step.penalty.radius, nu)
        if report() or max(excess, abs(overlong)) < GOAL * tol or count == MOST_STEPS or share == 0:
            break
        newton = _beyond_identity(gram, LIFT * abs(excess) * used) / (2 * share)
        move = newton if last is None else secant(newton, *last)
        shrink, last = shrinkage(overlong, energy, vectors.shape[1], share), (newton, move)
        change = Factors(shrink * used - move, basis, np.zeros(basis.shape[1]))
        swept = blocks.sweep(sweep, change, partial(_move_free, step=step, shrink=shrink), strategy)


def too_long(energy: float, radius: float, nu: float) -> float:
    """|Y|_F / radius - 1, given |Y|_F^2. Without noise in the answer, Y may be shorter."""
    excess = math.sqrt(energy) / radius - 1
    return excess if excess > 0 or (nu > 0 and radius < math.inf) else 0.0


def shrinkage(overlong: float, energy: float, rank: int, share: float) -> float:
    """By how much to shrink the free cells. Y's part along L, of energy `rank`, must stay."""
    return overlong / (share * max(1 - rank / energy, 0.1)) if overlong else 0.0


def secant(newton: Array, last_newton: Array, last_move: Array) -> Array:
    """The move for this approximate Newton step, given the last one and the move that followed."""
    change = newton - last_newton
    weight = inner(change, newton) / max(inner(change, change), 1e-300)
    return newton - weight * (last_move + change)


def _beyond_identity(gram: Array, lift: Array) -> Array:
    """E: the positive part of gram + lift - I, less the lift."""
    values, vectors = gram_svd(gram + lift)
    return (vectors * like(np.maximum(values**2 - 1, 0.0), vectors)) @ adjoint(vectors) - lift


@dataclass
class _Sums:
    energy: float
    """|Z|_F^2."""
    free: float = 0.0
    """The number of free cells, at the start."""


def _take_dual(block: Block, rows: slice, Z: Array, L: Array, *, step: PursuitStep) -> _Sums:
    """The rule Z = Y / lam."""
    step, x = step.at(block, rows), block.read(rows)
    Z[...] = step.clipped(x, Z, L) / (step.penalty.lam / step.mu)
    return _Sums(inner(Z, Z), float(namespace(Z).count_nonzero(_free(step, x, Z))))


def _move_free(
    block: Block, rows: slice, Z: Array, change: Array, *, step: PursuitStep, shrink: float
) -> _Sums:
    """The rule that shrinks and changes the free cells of Z = Y / lam, and keeps them inside."""
    step, x, xp = step.at(block, rows), block.read(rows), namespace(Z)
    if shrink:
        change = change - shrink * Z
    if isinstance(step.penalty, L1):
        weights = step.penalty.weights if step.penalty.weighted else None
        step.fastest(nudge, Z)(x, Z, change, INSIDE, weights)
    else:
        free, box = _free(step, x, Z), replace(step.penalty, lam=INSIDE, nu=0.0)
        Z[...] = xp.where(free, box.project(xp.where(free, Z + change, 0.0), 1.0), Z)
    return _Sums(inner(Z, Z))


def _free(step: PursuitStep, x: Array, Z: Array) -> Array:
    return (step.penalty.sizes(Z) < FREE_BELOW * step.penalty.weights) & ~namespace(x).isnan(x)
