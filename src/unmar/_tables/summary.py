"""What was found in each column, what cleaning does to it, and what makes a row strange."""

from dataclasses import dataclass

import numpy as np

from unmar._linalg.arrays import count, to_numpy
from unmar._tables.outputs import Cells

_NAMED_COLUMNS = 3


def count_flags(cells: Cells) -> np.ndarray:
    """For each column, how many cells are flagged, and how many of those are bad."""
    return np.array([to_numpy(count(x, 0)) for x in (cells.outliers(), cells.bad())], int)


@dataclass
class ColumnSums:
    """One entry for each column, in the table's units."""

    gaps: np.ndarray
    unfilled: np.ndarray
    left_empty: np.ndarray
    """Those, and the cells that cleaning empties."""
    censored: np.ndarray
    changed: np.ndarray
    """Flagged cells that cleaning replaces or empties."""
    compared: np.ndarray
    squared_error: np.ndarray
    """Of the `compared` cells, which lie in no flag and no flagged row, in squared `unit`s."""

    @classmethod
    def of_cells(cls, cells: Cells, unit: np.ndarray) -> "ColumnSums":
        x, cleaned, expected = map(to_numpy, (cells.data(), cells.cleaned(), cells.expected()))
        flagged, censored = to_numpy(cells.outliers()), to_numpy(cells.censored())
        gaps = np.isnan(x)
        with np.errstate(over="ignore"):
            squares = np.square((x - expected) / unit)
        left_out = flagged | censored | to_numpy(cells.in_strange_rows()) | np.isnan(squares)
        squares[left_out] = 0
        empty = np.isnan(cleaned)
        return cls(
            gaps=_count(gaps),
            unfilled=_count(to_numpy(cells.gaps_to_fill()) & empty),
            left_empty=_count(empty),
            censored=_count(censored),
            changed=_count(flagged & (cleaned != x)),
            compared=_count(~left_out),
            squared_error=squares.sum(axis=0, dtype=float),
        )


def _count(marked: np.ndarray) -> np.ndarray:
    return np.asarray(marked.sum(axis=0, dtype=np.uint32), int)


def strange_columns(cells: Cells) -> np.ndarray:
    """For each flagged row, the few columns that stand out most, with -1 for none.

    A cell stands out by its z-score, and by its distance from the centre of its column.
    """
    rows, model = to_numpy(cells.outlier_rows()), cells.outputs.fitted.shown
    if not rows.any():
        return np.empty((0, _NAMED_COLUMNS), int)
    x, z = to_numpy(cells.model_data())[rows], to_numpy(cells.z_scores())[rows]
    with np.errstate(over="ignore"):
        sizes = np.nan_to_num(np.hypot(z, (x - model.centre) / model.spread))
    sizes = np.pad(sizes, ((0, 0), (0, _NAMED_COLUMNS)))
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :_NAMED_COLUMNS]
    top = np.take_along_axis(sizes, order, axis=1)
    return np.where((top > 0) & (top >= np.minimum(top[:, :1] / 2, 4)), order, -1)
