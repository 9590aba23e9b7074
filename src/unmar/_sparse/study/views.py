"""The little of the table that the report of a comparison draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unmar._linalg.robust import column_median
from unmar._sparse.features import Features
from unmar._sparse.filter.sample import LOW_COUNT, chunks
from unmar._sparse.filter.weights import RowWeights
from unmar._sparse.vectors import largest, oriented, top_eigenpairs

# Three rows of four panels.
_TOP = 12
# As in limma's plotMDS and DESeq2's plotPCA.
_MAPPED = 500
# Bounds the memory. As many rows fix two components well.
_MOST_ROWS = 2000
# Each takes a figure of its own.
_DOUBTS = 6


class Doubt(NamedTuple):
    """A row that was set aside or looks mislabelled, and the features that show it."""

    row: int
    features: np.ndarray
    values: np.ndarray
    """Of all rows, with a column for each of those features."""


@dataclass(frozen=True)
class Views:
    values: np.ndarray
    """The transformed values of the strongest features, a column for each."""
    places: np.ndarray
    """Each row on the first two principal components of the features that vary most."""
    doubts: list[Doubt]
    transforms: set[str | None]
    """Those that the features had, with None for none."""


def views_of(
    features: Features, rows: RowWeights, mislabelled: np.ndarray, order: np.ndarray
) -> Views:
    """`order` ranks the features. The components are those of the rows that were kept."""

    def values_of(columns: np.ndarray) -> np.ndarray:
        values = features.sparse.dense(columns) if features.sparse else features.matrix[:, columns]
        return np.array(values, float)

    top, kept = order[:_TOP], np.flatnonzero(rows.weights >= 0.5)
    telling = dict.fromkeys(np.flatnonzero(mislabelled).tolist(), top)
    for row in sorted(rows.reasons, key=lambda row: -rows.distances[row]):
        if rows.weights[row] < 0.5:
            telling.setdefault(row, features.chosen[rows.reasons[row][1]])
    doubts = [Doubt(row, own, values_of(own)) for row, own in list(telling.items())[:_DOUBTS]]
    places = _places(features.matrix, kept, features.are("counts")[features.chosen])
    return Views(values_of(top), places, doubts, set(features.transform.kinds or [None]))


def _places(matrix: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    centre, spread = np.empty((2, matrix.shape[1]))
    for part in chunks(len(rows), len(centre)):
        centre[part] = column_median(matrix[rows, part])
        # An upper quartile, so that no feature is chosen for one wild cell.
        sizes = np.nan_to_num(np.abs(matrix[rows, part] - centre[part]))
        spread[part] = np.quantile(sizes, 0.75, axis=0, method="lower")
    # The logarithms of low counts vary most, and by chance alone.
    spread[
        counts & (centre < min(np.log1p(LOW_COUNT), np.quantile(np.nan_to_num(centre), 0.75)))
    ] = 0
    chosen = largest(spread, _MAPPED)
    reach = 5 * spread[chosen]
    centred = np.nan_to_num(matrix[:, chosen] - centre[chosen]).clip(-reach, reach)
    centred -= centred[rows].mean(axis=0)
    vectors = top_eigenpairs(centred[rows].T @ centred[rows], 2)[1]
    places = np.zeros((len(matrix), 2))
    for axis, vector in enumerate(vectors.T[:2]):
        places[:, axis] = centred @ oriented(vector)
    return places
