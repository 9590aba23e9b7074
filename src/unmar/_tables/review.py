"""What a person has decided about stretches of a table, and what that does to its rows.

Cells to replace or blank are gaps to the fit, and corrections are made before it. To keep a cell
changes only its own flag, so it never moves the verdict on another.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unmar._events.faults import EVERY_COLUMN, Fault
from unmar._linalg.arrays import Array, like

if TYPE_CHECKING:
    import pandas as pd

DECISIONS = ("", "keep", "correct", "replace", "blank")
"""A cell's code is the place of its decision here. From `CORRECT` on, the given value is wrong."""
UNDECIDED, KEEP, CORRECT, REPLACE, BLANK = range(len(DECISIONS))
_SHORTEST_GAP = 3
"""What is left of a long gap beside a decided stretch is still an event, from this length on."""


class Line(NamedTuple):
    column: int
    """Or `EVERY_COLUMN`."""
    rows: np.ndarray
    """Their places in the order of the analysis, ascending."""
    kind: str
    size: float
    decision: str
    note: str
    offsets: np.ndarray
    """What a correction subtracts from each of the rows."""
    window: tuple[str, str] | None
    """Its times, if they reach beyond the table, for a review that is saved again."""


@dataclass(frozen=True, eq=False)
class Review:
    decided: tuple[Line, ...]
    """Where two cover a cell, the later one holds."""

    def at(self, first: int, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """For the rows from `first` on: each cell's code, and what to subtract (NaN to reject)."""
        codes, offsets = np.zeros(shape, np.int8), np.zeros(shape)
        for line in self.decided:
            within = slice(*line.rows.searchsorted([first, first + shape[0]]))
            columns = slice(None) if line.column == EVERY_COLUMN else [line.column]
            cells = line.rows[within, None] - first, np.arange(shape[1])[columns]
            codes[cells] = DECISIONS.index(line.decision)
            offsets[cells] = line.offsets[within, None]
        offsets[codes >= REPLACE] = np.nan
        return codes, offsets

    def applied(self, x: Array, first: int) -> Array:
        """The rows from `first` on, corrected, and with gaps for what is rejected."""
        return x - like(self.at(first, x.shape)[1], x)

    @property
    def corrected_columns(self) -> set[int]:
        return {line.column for line in self.decided if line.decision == "correct"}

    def without_decided_rows(self, rows: np.ndarray) -> np.ndarray:
        whole = (line.rows for line in self.decided if line.column == EVERY_COLUMN)
        return rows[~np.isin(rows, np.concatenate([[], *whole]))]

    def without_decided_gaps(self, faults: list[Fault]) -> list[Fault]:
        """A rejected stretch was a gap to the search, but is no event of the kind "empty"."""
        gaps = [x for x in self.decided if x.decision in DECISIONS[REPLACE:] or x.kind == "empty"]
        left = [fault for fault in faults if fault.kind != "empty"]
        for fault in (fault for fault in faults if fault.kind == "empty"):
            own = (x.rows for x in gaps if x.column in (fault.column, EVERY_COLUMN))
            rows = np.setdiff1d(np.arange(fault.start, fault.stop), np.concatenate([[], *own]))
            if len(rows) >= min(_SHORTEST_GAP, fault.length):
                left.append(fault._replace(start=int(rows[0]), stop=int(rows[-1]) + 1))
        return left

    @property
    def lines(self) -> "pd.DataFrame":
        """With the places of the column, and of the first and last row, of each unbroken run."""
        import pandas as pd

        fields = ["column", "start", "end", "kind", "size", "decision", "note", "window"]
        lines = [
            (x.column, run[0], run[-1], x.kind, x.size, x.decision, x.note, x.window)
            for x in self.decided
            for run in np.split(x.rows, np.flatnonzero(np.diff(x.rows) > 1) + 1)
        ]
        return pd.DataFrame(lines, columns=fields)
