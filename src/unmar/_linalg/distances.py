"""Robust distances of points in a few dimensions."""

from dataclasses import dataclass

import numpy as np

from unmar._linalg.arrays import Array, clip, like, masked, namespace
from unmar._linalg.robust import MAD_TO_STD

_MOST_POINTS = 2000
_CONCENTRATIONS = 10
"""With 4 or 6, a cluster of labelled outliers stayed in the bulk, and fewer of them were found."""


@dataclass(frozen=True)
class Ellipsoid:
    """A centre and a whitening map fitted to the bulk of some points."""

    centre: np.ndarray
    whiten: np.ndarray
    count: int

    @classmethod
    def around(cls, points: np.ndarray) -> "Ellipsoid":
        """The ordinary mean and covariance."""
        centre = points.mean(axis=0)
        centred = points - centre
        values, vectors = np.linalg.eigh(centred.T @ centred / len(points))
        values = np.maximum(values, max(1e-12 * values[-1], 1e-300))
        return cls(centre, vectors / np.sqrt(values), len(points))

    def squared_distances(self, points: Array, members: Array | None = None) -> Array:
        """Squared Mahalanobis distances. A member of the fit is measured as if left out of it."""
        whitened = (points - like(self.centre, points, "float64")) @ like(
            self.whiten, points, "float64"
        )
        squares = namespace(points).vecdot(whitened, whitened)
        if members is None:
            return squares
        return squares / clip(1 - masked(1 + squares, members) / self.count, 1e-6)


def bulk(points: np.ndarray, share: float) -> np.ndarray:
    """Mark the given share of the points that is most concentrated.

    These are the concentration steps of the minimum covariance determinant (Rousseeuw and Van
    Driessen, 1999), from two deterministic starts.
    """
    if len(points) > _MOST_POINTS:
        sample = points[:: -(-len(points) // _MOST_POINTS)]
        squares = Ellipsoid.around(sample[bulk(sample, share)]).squared_distances(points)
        return np.asarray(squares <= np.quantile(squares, share))
    size = int(np.ceil(share * len(points)))
    offsets = np.abs(points - np.median(points, axis=0))
    spread = np.maximum(MAD_TO_STD * np.median(offsets, axis=0), 1e-12 * offsets.max() + 1e-300)
    starts = (
        np.square(offsets / spread).sum(axis=1),
        Ellipsoid.around(points).squared_distances(points, np.ones(len(points), bool)),
    )
    best, smallest = np.ones(len(points), bool), np.inf
    for squares in starts:
        members = np.zeros(len(points), bool)
        for _ in range(_CONCENTRATIONS):
            previous, members = members, squares <= np.partition(squares, size - 1)[size - 1]
            shape = Ellipsoid.around(points[members])
            if np.array_equal(previous, members):
                break
            squares = shape.squared_distances(points, members)
        volume = -np.linalg.slogdet(shape.whiten)[1]
        if volume < smallest:
            best, smallest = members, volume
    return best
