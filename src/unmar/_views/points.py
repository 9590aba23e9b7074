"""The cells that a chart draws, picked in one pass.

A long column is thinned to the lowest and the highest value in each bin of rows, which with a bin
to a pixel draw the same picture as all would. Each point is a true cell, in its own row.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from unmar._linalg.arrays import to_numpy
from unmar._lowrank.core.result import BlockArrays
from unmar._tables.outputs import Cells
from unmar._tables.summary import strange_columns
from unmar._views.states import MEASURED, states_of

POINTS_IN_A_BIN = 3
TELLING_COLUMNS = 5
"""A close-up of whole rows takes so many columns: those that are furthest off in them."""


class Wanted(NamedTuple):
    columns: np.ndarray
    """Ascending."""
    step: int | None
    """The rows in a bin. None leaves out every cell that is neither flagged nor strange."""
    events: np.ndarray = np.empty((0, 3), int)
    """The column, first row and last row of each event whose ends are wanted in full."""
    reach: int = 0
    """How many rows to each side of those ends."""
    least_z: float = np.inf
    most_flags: int = 0
    """Up to so many flagged cells of each block are wanted, if they reach `least_z`."""


def points_of(cells: BlockArrays[Cells], wanted: Wanted) -> pd.DataFrame:
    """The `row`, `column`, `given`, `expected`, `cleaned`, `state` and `z` of the wanted cells.

    They are sorted by column and row. `z` is NaN unless the cell is flagged, or without a `step`
    is one of those that make its row strange.
    """
    points = pd.concat(cells.map(_block_points, wanted))
    return points.sort_values("column", kind="stable", ignore_index=True)


def _block_points(cells: Cells, wanted: Wanted) -> pd.DataFrame:
    cleaned, telling = to_numpy(cells.cleaned()), to_numpy(cells.outliers())
    if wanted.step is None:
        telling = telling | _in_strange_columns(cells)
    arrays = {
        "given": to_numpy(cells.data()),
        "expected": to_numpy(cells.expected()),
        "cleaned": cleaned,
        "state": states_of(cells, cleaned),
        "z": np.where(telling, to_numpy(cells.z_scores()).astype(np.float32), np.nan),
    }
    picked = _picked(cells.block.start, arrays["given"], arrays["state"], arrays["z"], wanted)
    places, rows = np.nonzero(picked[:, wanted.columns].T)
    columns = wanted.columns[places]
    values = {name: array[rows, columns] for name, array in arrays.items()}
    return pd.DataFrame({"row": cells.block.start + rows, "column": columns, **values})


def _in_strange_columns(cells: Cells) -> np.ndarray:
    """Marks the cells that make their row strange, which need not be flagged."""
    marked, columns = np.zeros(cells.block.shape, bool), strange_columns(cells)
    rows = np.flatnonzero(to_numpy(cells.outlier_rows()))
    marked[rows[np.nonzero(columns >= 0)[0]], columns[columns >= 0]] = True
    return marked


def _picked(
    first: int, given: np.ndarray, states: np.ndarray, z: np.ndarray, wanted: Wanted
) -> np.ndarray:
    if wanted.step == 1:
        return np.ones(given.shape, bool)
    sizes = np.fmax(np.abs(z), -1)
    picked = _close_ups(first, sizes, wanted)
    picked.flat[np.flatnonzero(sizes >= np.float32(wanted.least_z))[: wanted.most_flags]] = True
    if wanted.step is None:
        return picked & (sizes >= 0)
    columns, step = wanted.columns, wanted.step
    given = given[:, columns]
    # The third point of a bin is its worst flag, or else any cell that is not as it was measured.
    notable = np.where(states[:, columns] == MEASURED, np.nan, sizes[:, columns])
    for heights in given, -given, notable:
        rows, places = _highest_in_bins(heights, step)
        picked[rows, columns[places]] = True
    picked[[0, -1]] = True
    return picked


def _highest_in_bins(heights: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of the highest value in each bin that has one."""
    step = min(step, len(heights))
    padded = np.full((-(-len(heights) // step) * step, heights.shape[1]), -np.inf, heights.dtype)
    np.fmax(heights, -np.inf, out=padded[: len(heights)])
    bins = padded.reshape(-1, step, heights.shape[1])
    rows = step * np.arange(len(bins))[:, None] + bins.argmax(axis=1)
    found = np.take_along_axis(padded, rows, axis=0) > -np.inf
    return rows[found], np.nonzero(found)[1]


def _close_ups(first: int, sizes: np.ndarray, wanted: Wanted) -> np.ndarray:
    picked = np.zeros(sizes.shape, bool)
    events = wanted.events - [0, first, first]
    near = (events[:, 1] - wanted.reach < len(sizes)) & (events[:, 2] + wanted.reach >= 0)
    for column, start, end in events[near].tolist():
        if column < 0:
            worst = sizes[max(start, 0) : max(end + 1, 0)].max(axis=0, initial=-1)
            column = np.argsort(-worst, kind="stable")[:TELLING_COLUMNS]
        for row in start, end:
            picked[max(row - wanted.reach, 0) : max(row + wanted.reach + 1, 0), column] = True
    return picked
