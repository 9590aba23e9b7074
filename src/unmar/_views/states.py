"""What cleaning made of each cell, and the shape that shows it in every chart."""

from typing import NamedTuple

import numpy as np

from unmar._linalg.arrays import to_numpy
from unmar._tables.outputs import Cells
from unmar._views.colours import BLUE, ORANGE, PURPLE, RED

STATES = ("measured", "suspect", "replaced", "corrected", "blanked", "filled", "empty")
"""A cell's code is the place of its state here. A suspect value is flagged, and yet kept."""
MEASURED, SUSPECT, REPLACED, CORRECTED, BLANKED, FILLED, EMPTY = range(len(STATES))


class Mark(NamedTuple):
    name: str
    states: tuple[int, ...]
    at: str
    """Whether it stands at the value as "given", or at the "cleaned" one."""
    colour: str
    solid: bool
    marker: str
    """For matplotlib."""
    path: str
    """The same shape for SVG and canvas, in pixels around the origin."""


_CIRCLE = "M-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0"
MARKS = (
    Mark("suspect", (SUSPECT,), "given", ORANGE, False, "^", "M0-4L4 3H-4z"),
    Mark("removed", (REPLACED, BLANKED), "given", RED, True, "x", "M-3-3L3 3M-3 3L3-3"),
    Mark("replaced", (REPLACED,), "cleaned", BLUE, True, "D", "M0-3L3 0 0 3-3 0z"),
    Mark("filled", (FILLED,), "cleaned", BLUE, False, "o", _CIRCLE),
    Mark("corrected", (CORRECTED,), "cleaned", PURPLE, True, "s", "M-2-2H2V2H-2z"),
)


def states_of(cells: Cells, cleaned: np.ndarray) -> np.ndarray:
    """The code of each cell of a block, of which `cleaned` holds the cleaned values."""
    given = to_numpy(cells.data())
    absent = np.isnan(given) | to_numpy(cells.censored())
    changed, empty = cleaned != given, np.isnan(cleaned)
    states = np.full(given.shape, MEASURED, np.int8)
    states[to_numpy(cells.outliers())] = SUSPECT
    states[changed] = REPLACED
    states[changed & (cleaned == to_numpy(cells.reviewed_data()))] = CORRECTED
    states[empty] = BLANKED
    states[absent & changed] = FILLED
    states[absent & empty] = EMPTY
    return states
