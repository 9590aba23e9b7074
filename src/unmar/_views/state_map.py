"""A picture of what cleaning made of the whole table, with a lane for each column."""

from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from unmar._linalg.arrays import to_numpy
from unmar._lowrank.core.result import BlockArrays
from unmar._tables.outputs import Cells
from unmar._views.colours import BLUE, GAP, ORANGE, RED
from unmar._views.states import BLANKED, CORRECTED, EMPTY, FILLED, REPLACED, SUSPECT, states_of

_MOST_LANES, _MOST_PATCHES, LANE_HEIGHT = 60, 400, 7
_CROWDED = 0.15
"""Where a state is in more than this share of the patches, its colour deepens with its cells."""
_SHADES = 8
"""The eye tells few more apart, and fewer make a smaller file."""


class Bar(NamedTuple):
    name: str
    states: tuple[int, ...]
    colour: str
    pixels: slice
    """Its place in the lane, from the top, tells it apart without colour."""


BARS = (
    Bar("left empty", (EMPTY,), GAP, slice(1, 7)),
    Bar("filled (low bar)", (FILLED,), BLUE, slice(5, 7)),
    Bar("suspect (high bar)", (SUSPECT,), ORANGE, slice(1, 4)),
    Bar("changed (full bar)", (REPLACED, CORRECTED, BLANKED), RED, slice(1, 7)),
)
"""The later ones are painted over the earlier."""


class StateMap(NamedTuple):
    image: np.ndarray
    """RGB, with the table's rows running from left to right."""
    strange: np.ndarray
    """Whether each patch of rows holds a flagged one."""
    step: int
    """The rows in a patch."""


def state_map(arrays: BlockArrays[Cells]) -> StateMap:
    rows, columns = arrays.shape
    steps = -(-rows // _MOST_PATCHES), -(-columns // _MOST_LANES)
    heights = np.diff(np.arange(0, rows, steps[0]), append=rows)
    widths = np.diff(np.arange(0, columns, steps[1]), append=columns)
    counts = np.zeros((len(BARS) + 1, len(heights), len(widths)))
    for first, part in arrays.map(_count_patches, steps):
        counts[:, first : first + part.shape[1]] += part
    *shares, strange = (counts / np.outer(heights, widths)).transpose(0, 2, 1)

    image = np.full((len(widths), LANE_HEIGHT, len(heights), 3), 255.0)
    image[1:, 0] = 240  # a rule between the lanes
    for bar, share in zip(BARS, shares, strict=True):
        depth = 1.0 * (share > 0)
        if depth.mean() > _CROWDED:
            depth = np.ceil(_SHADES * np.sqrt(share / max(share.max(), 0.25))) / _SHADES
        under = image[:, bar.pixels]
        under += depth[:, None, :, None] * (ImageColor.getrgb(bar.colour) - under)
    return StateMap(np.concatenate(image).round().astype(np.uint8), strange[0] > 0, steps[0])


def _count_patches(cells: Cells, steps: tuple[int, int]) -> tuple[int, np.ndarray]:
    states, start = states_of(cells, to_numpy(cells.cleaned())), cells.block.start
    masks = [np.any([states == state for state in bar.states], axis=0) for bar in BARS]
    masks.append(np.broadcast_to(to_numpy(cells.outlier_rows())[:, None], states.shape))
    rows = np.arange(-(start % steps[0]), len(states), steps[0]).clip(0)
    bands = (np.add.reduceat(mask, rows, dtype=np.int32) for mask in masks)
    columns = np.arange(0, states.shape[1], steps[1])
    return start // steps[0], np.array([np.add.reduceat(x, columns, 1) for x in bands])
