"""How strange a whole row is.

Three things speak against a row: more flagged cells than scattered errors explain, large residuals
in its other cells, and scores far from the other rows'. Each is measured against the bulk of the
rows, and Fisher's method joins the three p-values.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, log_ndtr, xlogy

from unmar._linalg.distances import Ellipsoid, bulk, upper_normal_fit
from unmar._lowrank.projection import Projection

ROW_THRESHOLD = float(np.sqrt(chdtri(6, 1e-4)))
_BULK = 0.75
_LEAST_CELL_RATE = 0.1


def row_evidence(projection: Projection, threshold: float) -> np.ndarray:
    """For each row: its number of cells, of flagged cells, and a bounded sum of squared z."""
    squares = np.square(projection.z)
    flagged = squares > threshold**2
    # Cells just past the threshold still speak of a noisy row; gross errors do not.
    past = np.abs(projection.z[flagged]) / threshold
    squares[flagged] = threshold**2 * np.maximum(1.5 - past / 2, 0)
    cells = np.count_nonzero(projection.measured | flagged, axis=1)
    return np.column_stack([cells, flagged.sum(axis=1), squares.sum(axis=1)])


@dataclass(frozen=True)
class RowJudge:
    """What is usual for a row, learnt from the training rows."""

    cell_rate: float
    residual_law: tuple[float, float]
    shape: Ellipsoid
    distance_law: tuple[float, float]

    @classmethod
    def learn(cls, evidence: np.ndarray, scores: np.ndarray) -> tuple["RowJudge", np.ndarray]:
        """Return the judge, and the rows that its ellipsoid was fitted to."""
        usable = evidence[:, 0] > 0
        rank = scores.shape[1]
        shares = evidence[usable, 1] / evidence[usable, 0]
        width = np.median(evidence[usable, 0])
        rate = np.clip(
            1.25 * np.quantile(shares, 0.6), _LEAST_CELL_RATE * width / (width + 12), 0.5
        )
        residual_law = upper_normal_fit(_residual_z(evidence[usable], rank), 1.0)
        members = usable.copy()
        shape, law = Ellipsoid(np.zeros(rank), np.zeros((rank, rank)), 1), (0.0, 1.0)
        if rank and usable.sum() >= 2 * rank + 6:
            members[usable] = bulk(scores[usable], _BULK)
            for refit in True, False:  # the second fit takes back all but the far rows
                shape = Ellipsoid.around(scores[members])
                roots = np.cbrt(shape.squared_distances(scores, members))
                least = np.median(roots[usable]) * _root_spread(rank, shape.count)
                law = upper_normal_fit(roots[usable], max(least, 1e-6))
                if refit:
                    members = usable & (roots <= law[0] + 4 * law[1])
        return cls(float(rate), residual_law, shape, law), members

    def score(
        self, evidence: np.ndarray, scores: np.ndarray, members: np.ndarray | bool = False
    ) -> np.ndarray:
        """Row scores. Those above `ROW_THRESHOLD` mark an outlier."""
        residual = _residual_z(evidence, scores.shape[1])
        distance = np.cbrt(self.shape.squared_distances(scores, members))
        signs = (
            _count_z(evidence, self.cell_rate),
            (residual - self.residual_law[0]) / self.residual_law[1],
            (distance - self.distance_law[0]) / self.distance_law[1],
        )
        total = -2 * sum(log_ndtr(-sign) for sign in signs)
        return np.where(evidence[:, 0] > 0, np.sqrt(np.maximum(total, 0)), 0.0)


def _root_spread(freedom: np.ndarray | int, count: float = np.inf) -> np.ndarray:
    """The relative spread of the cube root of a chi-square or F variable (Wilson and Hilferty)."""
    variance = 2 / (9 * freedom) + 2 / (9 * np.maximum(count - freedom, 1))
    return np.asarray(np.sqrt(variance) / (1 - 2 / (9 * freedom)))


def _residual_z(evidence: np.ndarray, rank: int) -> np.ndarray:
    kept = np.maximum(evidence[:, 0] - evidence[:, 1], 1)
    freedom = np.maximum(kept - rank, 1)
    root = np.cbrt(evidence[:, 2] / kept) / (1 - 2 / (9 * freedom))
    return np.asarray((root - 1) / _root_spread(freedom))


def _count_z(evidence: np.ndarray, rate: float) -> np.ndarray:
    """The signed root of the binomial likelihood ratio."""
    cells, flagged = np.maximum(evidence[:, 0], 1), evidence[:, 1]
    share = flagged / cells
    ratio = xlogy(flagged, share / rate) + xlogy(cells - flagged, (1 - share) / (1 - rate))
    return np.asarray(np.sign(share - rate) * np.sqrt(np.maximum(2 * ratio, 0)))
