"""What a block keeps of its rows once they are judged."""

import numpy as np

from unmar._blocks.protocol import Block, Stored
from unmar._cells.verdict import Verdict
from unmar._linalg.arrays import like
from unmar._lowrank.factor.refit import ProjectedState


class TableState(ProjectedState):
    """Those that not every table has are None."""

    X = Stored("X")
    """A copy of the table, in its units and with its gaps marked."""
    empty = Stored("empty")
    """Marks the rows without any value."""
    given = Stored("given")
    decisions = Stored("decisions")
    """After a review, X has its corrections and gaps. These are the given values and its codes."""
    sites = Stored("sites")
    limits = Stored("limits")
    """The detection limits, where they differ from cell to cell."""

    bad = Stored("bad")
    expected = Stored("expected")
    """In the model's units, unless the factor model gives it."""
    kinds = Stored("kinds")
    """Of lasting fault, as in `_events.faults`."""

    low_rank = Stored("low_rank")
    strange = Stored("strange")
    """The records of a folded series have no scores. They hold these two, from their periods."""

    residuals = Stored("residuals")
    """While faults are searched for."""


def keep_verdict(block: Block, rows: slice, verdict: Verdict, prefix: str = "") -> None:
    """Store the verdict on some rows, which must come in order."""
    types = block.dtype, "float32", "bool", "float64"
    for name, part, dtype in zip(Verdict._fields, verdict, types, strict=True):
        with np.errstate(over="ignore"):
            block.store(prefix + name, rows, like(part, block.allocate((0,), dtype)), dtype)
