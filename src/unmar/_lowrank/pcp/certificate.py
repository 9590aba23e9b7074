"""The duality gap: a cheap estimate at every iteration, and a proof when it looks closed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from unmar._blocks.protocol import Block, Blocks, accumulate, add_up
from unmar._convergence import Status
from unmar._linalg.arrays import Array, adjoint, cast, copied, like, namespace, to_numpy
from unmar._linalg.factor import eigenvalues, orthonormal
from unmar._lowrank.core.svd import Factors, Products
from unmar._lowrank.core.sweep import left_factor, thin_tile_rows
from unmar._lowrank.pcp.norm import Pairs, norm_bound
from unmar._lowrank.pcp.rules import PursuitState, PursuitStep, StepSums

STILL = 1e-60
"""A mu so small that a step leaves Y as it is, and only takes its sums."""
_PANEL_ROWS = 4096
"""Mirroring and adding up a wide Gram matrix takes as long as some 500 rows of its product."""


@dataclass(frozen=True)
class Gap:
    """The objective at (L, X - L), and how far below it the dual point Y / `norm` is."""

    objective: float
    norm: float
    """The least factor, from 1 up, by which Y = mu C must shrink to be feasible."""
    relative: float
    strict: float
    """The gap with huge residuals capped, so that they cannot make a poor L look good."""
    primal: float
    """The part of `strict` that comes from residuals which Y does not answer for."""

    @property
    def dual(self) -> float:
        """The rest, which comes from Y's norm."""
        return max(self.strict - self.primal, 1 - 1 / self.norm)


def measure(step: PursuitStep, sums: StepSums, nuclear: float, norm: float) -> Gap:
    """The gap, given a sweep's sums, the nuclear norm of L and the spectral norm of Y = mu C.

    With R = X - L, the objective is f = |L|_* + g(R), and no L has one below d(Y / norm), where
    d(Y) = <Y, X> - g*(Y). As g* is quadratic,

        f - d(Y / norm) = (1 - 1 / norm) f + (slack - (1 - 1 / norm) g*(Y)) / norm,
        slack = f - d(Y) = (|L|_* - <Y, L>) + (g(R) - <Y, R> + g*(Y)).

    X itself does not appear, so a huge cell cancels exactly. See docs/algorithms.md.
    """
    penalty, mu = step.penalty, step.mu
    energy = mu**2 * sums.energy
    constant, conjugate, overlong = penalty.bound(energy)
    capped = nuclear + penalty.lam * sums.misfit + constant
    objective = capped + penalty.lam * sums.excess
    slack = nuclear + mu * (sums.slack - sums.overlap) + constant + conjugate
    norm = max(norm, overlong, 1.0)
    if not capped > 0:
        return Gap(objective, norm, 0.0, 0.0, 0.0)
    lost = (slack - (1 - 1 / norm) * conjugate) / norm
    relative = max(1 - 1 / norm + lost / objective, 0.0)
    strict = max(1 - 1 / norm + lost / capped, relative)
    primal = max(mu * sums.slack + penalty.nu * energy / 2, 0.0) / capped
    return Gap(objective, norm, relative, strict, primal)


def estimate_norm(step: PursuitStep, factors: Factors, products: Products) -> float:
    """Estimate the spectral norm of Y from the products of Z = L + Y / mu, at no cost.

    With L = U S V', the matrix V'Z'ZV is (S + 1/mu)^2 plus, to first order, a term in U'YV - I.
    """
    rank = factors.rank
    if rank == 0:
        return 1.0
    gram = products.gram
    if products.cross is None:
        right = like(factors.right, gram)
        gram = adjoint(right) @ gram @ right
    expected = factors.values + 1 / step.mu
    change = (to_numpy(gram[:rank, :rank]) - np.diag(expected**2)) / (expected + expected[:, None])
    # The error oscillates in sign, so a negative end also shows that it has not died down.
    ends = eigenvalues(like(change, gram))
    return 1 + step.mu * float(max(-ends[0] / 2, ends[-1])) / step.relax


@dataclass(frozen=True)
class Candidate:
    """An L and a Y = mu C that may be the answer. Its tiles are made in float64 on request.

    By default they are the coming iterate: what `step` would make of `factors` and the state.
    """

    factors: Factors
    step: PursuitStep
    dual: str | None = None
    """Or else the state array that holds Y / lam. The state's `left` then holds L."""

    @classmethod
    def kept(cls, factors: Factors, step: PursuitStep, dual: str) -> "Candidate":
        return cls(factors, replace(step, mu_old=STILL, mu=STILL, relax=1.0), dual)

    @property
    def bound(self) -> float:
        """C over Y / lam."""
        return self.step.penalty.lam / self.step.mu

    def tiles(self, block: Block, of: slice | None = None) -> Iterator[slice]:
        return block.tiles(thin_tile_rows(self.factors.rank), of)

    def parts(self, block: Block, rows: slice) -> tuple[Array, Array, Array]:
        """Some rows of the left factor and of L, and a new Z from which the step gives C."""
        state = PursuitState(block)
        if self.dual is None:
            left, Z, scale = left_factor(block, self.factors, rows), state.Z[rows, :], 1.0
        else:
            left = state.left[rows, :] @ like(self.factors.mix, state.left)
            # A group on the edge must stay there, whatever rounding has done to its length.
            Z, scale = block.state[self.dual][rows, :], self.bound * (1 + 1e-14)
        Z = namespace(Z).astype(Z, left.dtype, copy=True)
        if scale != 1:
            Z *= scale
        return left, left @ like(adjoint(self.factors.right), left), Z

    def arrays(self, block: Block, rows: slice) -> tuple[Array, Array, Array]:
        """Some rows of the left factor, of L and of C. A kept Y needs no step, but for its gaps."""
        return self.stepped(block, rows)[:3] if self.dual is None else self.parts(block, rows)

    def stepped(self, block: Block, rows: slice) -> tuple[Array, Array, Array, StepSums]:
        """Some rows of the left factor, of L and of C, with the step's sums."""
        left, L, C = self.parts(block, rows)
        sums = self.step.at(block, rows).apply(block.read(rows), C, L)
        if self.dual is None:  # beside the C of a kept Y, L is lost in rounding
            C -= L
        return left, L, C, sums


@dataclass(frozen=True)
class Outcome:
    """How a run ended. The answer is in terms of the blocks' state."""

    answer: Candidate
    gap: Gap
    status: Status
    n_iter: int
    slow: bool
    """Whether it took a whole wave of mu."""


def certify(blocks: Blocks, candidate: Candidate, energy: float, direct: bool = False) -> Gap:
    """Compute the true gap in float64, leaving the state as it is.

    `energy` and `direct` are hints for `norm_bound`.
    """
    dual, right = _Dual(blocks, candidate, blocks.shape), candidate.factors.right
    norm = norm_bound(dual, orthonormal(right), blocks.room, energy, direct)
    # The triangle inequality makes this an upper bound on |L|_*, whatever rounding did to the
    # orthogonality of the factors.
    lengths = to_numpy(dual.last.lengths) * to_numpy(_squared_lengths(right))
    return measure(candidate.step, dual.last.sums, float(np.sqrt(lengths).sum()), norm)


@dataclass
class _DualProducts:
    sums: StepSums
    lengths: Array
    """The squared lengths of the columns of the left factor."""
    image: Array | None = None
    grams: dict[int, Array] = field(default_factory=dict)
    columns: list[Array] = field(default_factory=list)


@dataclass
class _Dual:
    """The products of a candidate's Y that `norm_bound` asks for."""

    blocks: Blocks
    candidate: Candidate
    shape: tuple[int, int]
    last: _DualProducts = field(init=False)

    def grams(
        self, pairs: Pairs, precision: str, vectors: Array | None, deflate: bool = False
    ) -> tuple[list[Array], Array]:
        last = self.last = self.blocks.sweep(
            _grams_of_block, self.candidate, pairs, precision, vectors, deflate
        )
        home = self.candidate.factors.right
        grams = [like(last.grams.pop(place), home, precision) for place in range(len(pairs))]
        return grams, None if vectors is None else like(last.image, home)

    def columns(self, columns: slice) -> Array:
        self.last = self.blocks.sweep(_columns_of_block, self.candidate, columns)
        return namespace(self.last.columns[0]).concat(self.last.columns, axis=0)


def _dual_tile(block: Block, rows: slice, candidate: Candidate) -> tuple[Array, _DualProducts]:
    left, _, Y, sums = candidate.stepped(block, rows)
    Y *= candidate.step.mu
    return Y, _DualProducts(sums, _squared_lengths(left))


def _columns_of_block(block: Block, candidate: Candidate, columns: slice) -> _DualProducts:
    tiles = (_dual_tile(block, rows, candidate) for rows in candidate.tiles(block))
    return add_up(replace(found, columns=[copied(Y[:, columns])]) for Y, found in tiles)


def _grams_of_block(
    block: Block,
    candidate: Candidate,
    pairs: Pairs,
    precision: str,
    vectors: Array | None,
    deflate: bool,
) -> _DualProducts:
    """Y is made in tiles that stay in cache, and gathered in taller panels for its Gram matrix."""
    total: Array = None
    V = None if vectors is None else like(vectors, block.allocate((0,), block.typed("float64")))
    for rows in block.tiles(min(block.shape[1], _PANEL_ROWS)):
        panel = block.allocate((rows.stop - rows.start, block.shape[1]), block.typed(precision))
        for tile in candidate.tiles(block, rows):
            Y, found = _dual_tile(block, tile, candidate)
            if V is not None:
                along = Y @ V
                found.image = adjoint(along) @ Y
            Y = cast(Y, precision)
            if deflate:
                Y -= cast(along, precision) @ adjoint(cast(V, precision))
            panel[tile.start - rows.start : tile.stop - rows.start, :] = Y
            total = accumulate(total, found)
        grams = (adjoint(panel[:, first]) @ panel[:, second] for first, second in pairs)
        accumulate(total.grams, dict(enumerate(grams)))
    return total


def _squared_lengths(columns: Array) -> Array:
    sizes = abs(columns)
    return namespace(sizes).sum(sizes * sizes, axis=0)
