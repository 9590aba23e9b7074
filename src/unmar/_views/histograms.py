"""The distribution of each column, which says nothing of any one row."""

from typing import NamedTuple

import numpy as np

from unmar._blocks.protocol import add_up
from unmar._linalg.arrays import to_numpy
from unmar._lowrank.core.result import BlockArrays
from unmar._tables.outputs import Cells
from unmar._views.states import MARKS, MEASURED, states_of

BINS = 24


class Histograms(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    """Round numbers, so that neither is one row's value."""
    counts: np.ndarray
    """Of the measured cells and then of each of `MARKS`, by column and by bin.

    The end bins take all beyond.
    """


def histograms(cells: BlockArrays[Cells], columns: np.ndarray) -> Histograms:
    ends = np.array(list(cells.map(_unflagged_range, columns)))
    low, high = np.nan_to_num(np.fmin.reduce(ends[:, 0])), np.nan_to_num(np.fmax.reduce(ends[:, 1]))
    half_span = np.where(high > low, high / 2 - low / 2, np.where(low != 0, np.abs(low), 1.0))
    unit = 10 ** np.floor(np.log10(half_span / 2))
    low, high = (np.ceil(low / unit) - 1) * unit, (np.floor(high / unit) + 1) * unit
    return Histograms(low, high, add_up(cells.map(_counts, columns, low, high)))


def _unflagged_range(cells: Cells, columns: np.ndarray) -> np.ndarray:
    x = np.where(to_numpy(cells.outliers())[:, columns], np.nan, to_numpy(cells.data())[:, columns])
    return np.array([np.fmin.reduce(x), np.fmax.reduce(x)], float)


def _counts(cells: Cells, columns: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    values = {"given": to_numpy(cells.data()), "cleaned": to_numpy(cells.cleaned())}
    states = states_of(cells, values["cleaned"])[:, columns]
    counts = []
    for shown, at in [((MEASURED,), "given"), *((mark.states, mark.at) for mark in MARKS)]:
        rows, places = np.nonzero(np.any([states == state for state in shown], axis=0))
        with np.errstate(over="ignore", invalid="ignore"):
            shares = (values[at][rows, columns[places]] - low[places]) / (high - low)[places]
            bins = np.nan_to_num(BINS * shares).clip(0, BINS - 1).astype(int)
        counts.append(np.bincount(BINS * places + bins, minlength=BINS * len(columns)))
    return np.reshape(counts, (-1, len(columns), BINS))
