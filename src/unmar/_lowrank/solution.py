"""A solved program in compact form, from which L, S and Y are built on request.

S is nonzero only where Y is on the edge of its box, so one array T holds both: clipping T gives
a multiple of Y, and what the clipping removes is S. T takes the place of the state Z, and nothing
refers to the input afterwards.
"""

from dataclasses import dataclass

import numpy as np

from unmar._blocks.protocol import Block, Blocks, Sums
from unmar._linalg.arrays import Array, cast, like, namespace
from unmar._lowrank.certificate import coming_iterate
from unmar._lowrank.pursuit import Outcome
from unmar._lowrank.survey import Survey

_NEGLIGIBLE = {"float64": 1e-5, "float32": 1e-4}
"""The largest |X - L - S| / |L| that is left out of S, which makes S exactly sparse."""


@dataclass(frozen=True)
class Solution:
    """Builds the large arrays of a result, in the input's orientation and units."""

    blocks: Blocks
    right: np.ndarray
    bound: float
    dual_limit: float
    transposed: bool

    def low_rank(self) -> Array:
        return self._oriented(self.blocks.collect(_low_rank, self.right))

    def sparse(self) -> Array:
        return self._oriented(self.blocks.collect(_sparse, self.bound))

    def dual(self) -> Array:
        return self._oriented(self.blocks.collect(_dual, self.bound, self.dual_limit))

    def _oriented(self, matrix: Array) -> Array:
        return matrix.T if self.transposed else matrix


def compact(blocks: Blocks, outcome: Outcome, found: Survey, transposed: bool) -> Solution:
    """Turn the solver's state into a solution."""
    program = outcome.step.program
    dense = program.noise == 0 and outcome.gap.residual > _NEGLIGIBLE[blocks.dtype]
    blocks.sweep(_compact_block, outcome, dense, found.empty_rows)
    right = outcome.factors.right / program.gain
    if len(found.empty_rows) or len(found.empty_columns):
        right = np.hstack([right, np.where(found.column_counts == 0, np.nan, 0.0)[:, None]])
    # Rounding must not carry Y out of the feasible set.
    limit = program.lam / outcome.gap.norm * (1 - 2 * float(np.finfo(blocks.dtype).eps))
    return Solution(blocks, right, outcome.step.bound / program.gain, limit, transposed)


def _compact_block(block: Block, outcome: Outcome, dense: bool, empty_rows: np.ndarray) -> Sums:
    step, rank, state = outcome.step, outcome.factors.rank, block.state["Z"]
    xp, gain, height = namespace(state), step.program.gain, state.shape[0]
    reusable = state.dtype == getattr(xp, block.dtype)
    kept = {
        "T": state if reusable else block.allocate(state.shape, block.dtype),
        "left": block.allocate((height, rank + 1), "float64"),
    }
    if dense:
        kept["S"] = block.allocate(state.shape, block.dtype)
    # One more column of the factors carries NaN into the empty rows and columns of L.
    empty = np.isin(np.arange(block.start, block.start + height), empty_rows)
    kept["left"][:, rank] = like(np.where(empty, np.nan, 0.0), kept["left"])
    knee = step.program.noise * step.program.lam / gain
    for rows in block.tiles():
        x = cast(block.read(rows), "float64")
        left, low, dual, _ = coming_iterate(block, rows, outcome.factors, step)
        kept["left"][rows, :rank] = left
        low /= -gain
        low += x
        if dense:
            kept["S"][rows, :] = cast(xp.where(xp.isnan(low), 0.0, low), block.dtype)
        on_edge = xp.nonzero(xp.reshape(xp.abs(dual) >= step.bound * (1 - 1e-9), (-1,)))[0]
        dual /= gain
        flat = xp.reshape(dual, (-1,))
        sign = xp.sign(flat[on_edge])
        beyond = xp.clip(sign * xp.reshape(low, (-1,))[on_edge] - knee, 0.0, None)
        flat[on_edge] = sign * (step.bound / gain + beyond)
        kept["T"][rows, :] = cast(xp.reshape(flat, dual.shape), block.dtype)
    block.state = kept
    return {}


def _low_rank(block: Block, right: np.ndarray) -> Array:
    left = block.state["left"][:, : right.shape[1]]
    return cast(left @ like(right.T, left), block.dtype)


def _sparse(block: Block, bound: float) -> Array:
    if "S" in block.state:
        return block.state["S"]
    both = block.state["T"]
    return both - namespace(both).clip(both, -bound, bound)


def _dual(block: Block, bound: float, limit: float) -> Array:
    both = block.state["T"]
    return namespace(both).clip(both, -bound, bound) / bound * limit
