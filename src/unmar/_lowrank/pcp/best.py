"""The best L and the best Y of a slow run, kept apart.

Any L bounds the optimum from above and any feasible Y from below, so the two need not come from one
iteration. In the waves of mu they never do: L is best at the crests, and Y in the troughs.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.protocol import Block, Blocks
from unmar._linalg.arrays import Array, copied, like
from unmar._lowrank.core.svd import Factors
from unmar._lowrank.core.sweep import left_factor
from unmar._lowrank.pcp.certificate import Candidate
from unmar._lowrank.pcp.rules import PursuitState, PursuitStep


@dataclass
class BestPair:
    """What goes with the state's `left` and `dual`."""

    primal: float = math.inf
    dual: float = math.inf
    """L's part of the gap, and the gap that Y has proved. Infinite while there is none."""
    right: Array | None = None
    values: np.ndarray | None = None
    nu: float = 0.0
    """The penalty's when L was kept."""

    def take_primal(self, blocks: Blocks, coming: Candidate, part: float) -> None:
        blocks.sweep(keep_primal, coming)
        self.right, self.values = coming.factors.right, coming.factors.values
        self.primal, self.nu = part, coming.step.penalty.nu

    def take_dual(self, blocks: Blocks, gap: float) -> None:
        """Copy the Y / lam that the polish has left in Z."""
        blocks.sweep(_keep_dual)
        self.dual = gap

    def pair(self, step: PursuitStep, dual: str) -> Candidate:
        """The best L, with the Y in this array of the state."""
        assert self.values is not None
        factors = Factors(like(np.eye(len(self.values)), self.right), self.right, self.values)
        return Candidate.kept(
            factors, replace(step, penalty=replace(step.penalty, nu=self.nu)), dual
        )


def keep_primal(block: Block, coming: Candidate) -> None:
    """Store the left factor of the coming L."""
    for rows in block.tiles():
        left = left_factor(block, coming.factors, rows)
        block.store(PursuitState.left, rows, left, block.typed("float64"))


def _keep_dual(block: Block) -> None:
    state = PursuitState(block)
    state.dual = copied(state.Z)
