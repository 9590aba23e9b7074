"""A solved program in compact form, from which L, S and Y are built on request.

Under `L1`, S is nonzero only where Y is on the edge of its box, so one array T holds both: clipping
T gives a multiple of Y, and what the clipping removes is S. Other penalties store S beside it. T
takes the place of the state Z, and nothing refers to the input afterwards.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.protocol import Block, Blocks, State, Stored
from unmar._linalg.arrays import (
    Array,
    adjoint,
    cast,
    clip,
    inner,
    like,
    namespace,
    to_numpy,
    type_name,
)
from unmar._linalg.factor import leading_signs
from unmar._lowrank.core.survey import Survey
from unmar._lowrank.pcp.certificate import Candidate, Outcome
from unmar._lowrank.pcp.penalties import L1
from unmar._lowrank.pcp.rules import PursuitState
from unmar._lowrank.pcp.weights import WeightedBlock

_NEGLIGIBLE = {"float64": 1e-5, "float32": 1e-4}
"""The most that is left out of the best S for L, over |L|, which makes S exactly sparse."""


class _Solved(State):
    left = Stored("scores")
    """The left factor of L, with the singular values."""
    T = Stored("T")
    S = Stored("S")
    """Where T does not hold it."""
    weights = Stored("weights")


@dataclass(frozen=True)
class Solution:
    """What all the blocks share."""

    right: np.ndarray
    """Orthonormal columns. The blocks' left factor carries the singular values."""
    values: np.ndarray
    unit: float
    """Where T has this size, Y is on its edge."""
    dual_limit: float
    empty_rows: np.ndarray
    empty_columns: np.ndarray
    packed: bool
    slow: bool
    """Whether the run needed a whole wave of mu."""

    def view(self, block: Block) -> "Parts":
        return Parts(self, block)

    def low_rank(self, left: Array, first: int, dtype: str) -> Array:
        """Rows of L from `first` on, given those of its left factor."""
        low = cast(left @ like(adjoint(self.right), left), dtype)
        for axis, start, empty in (0, first, self.empty_rows), (1, 0, self.empty_columns):
            if len(empty):
                holes = np.where(np.isin(start + np.arange(low.shape[axis]), empty), np.nan, 0.0)
                low += like(np.expand_dims(holes, 1 - axis), low)
        return low


@dataclass(frozen=True)
class Parts:
    """A block's rows of the large arrays, in the input's units."""

    solution: Solution
    block: Block

    def exact_left(self) -> Array:
        return _Solved(self.block).left

    def left(self) -> Array:
        return cast(self.exact_left(), self.block.dtype)

    def left_vectors(self) -> Array:
        left = self.exact_left()
        return cast(left / like(self.solution.values, left), self.block.dtype)

    def low_rank(self) -> Array:
        return self.solution.low_rank(self.exact_left(), self.block.start, self.block.dtype)

    def sparse(self) -> Array:
        state = _Solved(self.block)
        return state.T - self._boxed() if state.S is None else state.S

    def dual(self) -> Array:
        Y = self._boxed() / self.solution.unit * self.solution.dual_limit
        weights = _Solved(self.block).weights
        return Y if weights is None else Y * weights

    def _boxed(self) -> Array:
        T, unit = _Solved(self.block).T, self.solution.unit
        return clip(T, -unit, unit) if self.solution.packed else T


def compact(blocks: Blocks, outcome: Outcome, found: Survey) -> Solution:
    """Turn the solver's state into a solution."""
    answer, real = outcome.answer, np.finfo(blocks.dtype)
    step, values = answer.step, answer.factors.values
    signs = leading_signs(right := to_numpy(answer.factors.right))
    packed = isinstance(step.penalty, L1)
    left_out = blocks.sweep(_compact_block, answer, signs)
    # Rounding must not carry Y out of the feasible set, however a group's length is summed.
    margin = 4 * float(real.eps) + (0.0 if packed else blocks.shape[1] * 2.0**-52)
    limit = step.penalty.lam / outcome.gap.norm * (1 - margin)
    empty = found.empty_rows, found.empty_columns
    unit = 1 / step.gain
    solution = Solution(right * signs, values * unit, unit, limit, *empty, packed, outcome.slow)
    allowed = _NEGLIGIBLE[real.dtype.name] * (math.sqrt(values @ values) or 1.0)
    if left_out > allowed**2:
        size = allowed * step.penalty.typical_size(blocks.shape[1]) / math.prod(blocks.shape) ** 0.5
        blocks.sweep(_complete_errors, answer, solution, size * (outcome.status == "converged"))
    return solution


def _compact_block(block: Block, answer: Candidate, signs: np.ndarray) -> float:
    """Return the squared norm of what S leaves out, in the solver's units."""
    gain, Z = answer.step.gain, PursuitState.Z
    block.keep_only(Z, PursuitState.P, PursuitState.left, answer.dual or Z)
    reusable = type_name(PursuitState(block).Z) == block.dtype
    T = block.edit(Z) if reusable else block.allocate(block.shape, block.dtype)
    left_out = 0.0
    for rows in answer.tiles(block):
        left, L, C = answer.arrays(block, rows)
        block.store(_Solved.left, rows, left * like(signs / gain, left), block.typed("float64"))
        x, step = block.read(rows), answer.step.at(block, rows)
        penalty, edge = step.penalty, step.penalty.edge(step.mu)
        if isinstance(block, WeightedBlock):
            block.store(
                _Solved.weights, rows, block.weights(rows), np.finfo(block.dtype).dtype.name
            )
        if isinstance(penalty, L1):
            rule = pack if penalty.weighted else step.fastest(pack, T)
            left_out += rule(x, T[rows, :], L, C, gain, edge, penalty.knee / gain)
            continue
        R, direction = _residual_and_direction(x, L, C, gain, edge)
        best = replace(penalty, nu=penalty.nu / gain).errors(R)
        on_edge = penalty.sizes(direction) >= 1 - 1e-9
        S = namespace(R).where(on_edge, best, 0.0)
        block.store(_Solved.S, rows, S, block.dtype)
        direction = replace(penalty, nu=0.0, weights=1.0).project(direction, penalty.lam)
        T[rows, :] = cast(direction * (1 / gain), block.dtype)
        left_out += _scaled_energy(best - S, gain)
    block.keep_only(_Solved.left, _Solved.S, _Solved.weights)
    _Solved(block).T = T
    return left_out


def _residual_and_direction(
    x: Array, L: Array, C: Array, gain: float, bound: Array
) -> tuple[Array, Array]:
    """X - L in the input's units, and Y / lam. Rounding may have left a trace of C in the gaps."""
    xp, R, direction = namespace(L), cast(x, "float64") - L * (1 / gain), C * (1 / bound)
    if xp.any(gaps := xp.isnan(R)):
        return xp.where(gaps, 0.0, R), xp.where(gaps, 0.0, direction)
    return R, direction


def _scaled_energy(R: Array, gain: float) -> float:
    with np.errstate(over="ignore"):
        return inner(scaled := R * gain, scaled)


def pack(x: Array, T: Array, L: Array, C: Array, gain: float, bound: Array, knee: Array) -> float:
    """T = Y / (lam gain) + S. Return what `_compact_block` does."""
    xp, (R, direction) = namespace(L), _residual_and_direction(x, L, C, gain, bound)
    edge = abs(direction) >= 1 - 1e-9
    sign = xp.sign(direction) * cast(edge, "float64")
    S = sign * clip(sign * R - knee, 0.0)
    T[...] = like(xp.where(edge, sign, direction) * (1 / gain) + S, T)
    return _scaled_energy(xp.where(S == 0, clip(abs(R) - knee, 0.0), 0.0), gain)


def _complete_errors(block: Block, answer: Candidate, solution: Solution, size: float) -> None:
    """Let S take in the other groups of the best S for L that are above `size`, too."""
    state = _Solved(block)
    for rows in answer.tiles(block):
        left, penalty = state.left[rows, :], answer.step.at(block, rows).penalty
        R = cast(block.read(rows), "float64") - left @ like(adjoint(solution.right), left)
        xp = namespace(R)
        S = replace(penalty, nu=penalty.nu * solution.unit).errors(xp.where(xp.isnan(R), 0.0, R))
        S = xp.where(penalty.sizes(S) > size * solution.unit, S, 0.0)
        block.store(_Solved.S, rows, S, block.dtype)
