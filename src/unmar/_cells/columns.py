"""What a column plainly is: its scale, its bounds, its states, and those that it is seen with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unmar._linalg.robust import ColumnScales, sort_columns, sorted_quantile

_PILE = 0.02
"""An extreme value that this share of the cells hold is a bound, as where a sensor saturates."""
_FEWEST_VALUES = 5
_FEWEST_SHARED_ROWS = 8
"""Two columns that meet in fewer rows say nothing of each other."""
_MOST_PAIRED_COLUMNS = 2000
"""Beyond this the p x p counts of shared rows cost more than the fit, and all count as linked."""
_LARGEST = 1e30
"""Standardised cells are clipped here, so that their squares stay finite."""


@dataclass(frozen=True)
class Columns:
    """One entry for each column, but for `states`."""

    centre: np.ndarray
    spread: np.ndarray
    """The standard deviation of the good cells. It is 0 for a column that is constant or empty."""
    floor: np.ndarray
    """The least noise level, from ties."""
    low: np.ndarray
    high: np.ndarray
    """No expected value lies outside these, which may be infinite."""
    group: np.ndarray
    """Columns with the same number are linked by shared rows. A constant column has -1."""
    states: np.ndarray
    """Rows of (column, low, high): ranges of values that are normal, however far out they lie."""

    @classmethod
    def of(
        cls, values: np.ndarray, good: np.ndarray, scales: ColumnScales, states: np.ndarray
    ) -> "Columns":
        """From some rows, with the cells that are taken to be right."""
        counts = good.sum(axis=0)
        offsets = np.where(good, values - scales.centre, 0) / scales.spread
        mean = offsets.sum(axis=0) / np.maximum(counts, 1)
        variance = np.square(offsets).sum(axis=0) / np.maximum(counts, 1) - mean**2
        varies = (counts >= _FEWEST_VALUES) & (variance > 1e-18)
        spread = scales.spread * np.sqrt(np.where(varies, variance, 0))
        low, high = _bounds(sort_columns(np.where(good, values, np.nan)), counts)
        group = _linked(~np.isnan(values), varies | (counts < _FEWEST_VALUES))
        return cls(scales.centre, spread, scales.floor, low, high, group, states)

    @cached_property
    def active(self) -> np.ndarray:
        """The columns that predict and are predicted."""
        return np.flatnonzero(self.spread > 0)

    @cached_property
    def of_active(self) -> np.ndarray | slice:
        """The same as an index, which copies nothing if they are all the columns."""
        return slice(None) if len(self.active) == len(self.spread) else self.active

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """The active columns, in their standard deviations from their centres."""
        active = self.of_active
        with np.errstate(over="ignore"):
            y = values[:, active] - self.centre[active]
            y /= self.spread[active]
        return np.asarray(y.clip(-_LARGEST, _LARGEST, out=y))

    def as_constant(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Expected values and z-scores for the columns that are not active, and room for the rest.

        A column with too few values to be constant or not is neither predicted nor judged.
        """
        expected, z = np.full(values.shape, np.nan), np.zeros(values.shape)
        constant = np.flatnonzero(self.group < 0)
        expected[:, constant] = self.centre[constant]
        with np.errstate(over="ignore"):
            z[:, constant] = (
                np.nan_to_num(values[:, constant] - self.centre[constant]) / self.floor[constant]
            )
        return expected, z

    def unrelated(self, seen: np.ndarray) -> np.ndarray:
        """Mark the cells of which nothing in their row tells, given the cells with a value."""
        unrelated = np.empty(seen.shape, bool)
        for number in np.unique(self.group):
            members = self.group == number
            witnesses = seen if number < 0 or members.all() else seen[:, members]
            unrelated[:, members] = ~witnesses.any(axis=1, keepdims=True)
        return unrelated


def _bounds(ordered: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero, 1 or 100 where the values suggest it, and any extreme at which they pile up."""
    least = sorted_quantile(ordered, 0)
    most = sorted_quantile(ordered, 1)
    low = np.where(least >= 0, 0.0, -np.inf)
    high = np.full(len(low), np.inf)
    for full in 1.0, 100.0:  # a share or a percentage that comes close to its end
        high[(least >= 0) & (0.97 * full < most) & (most <= full)] = full
    pile = np.maximum(_PILE * counts, 3)
    for bound, end in (low, least), (high, most):
        piled = (most > least) & ((ordered == end[:, None]).sum(axis=1) >= pile)
        bound[piled] = end[piled]
    return low, high


def _linked(seen: np.ndarray, varies: np.ndarray) -> np.ndarray:
    counts = seen.sum(axis=0)
    labels = np.zeros(seen.shape[1], int)
    # A column that meets half of the rows of every other links them all.
    fullest = (counts * varies).argmax()
    covering = counts[fullest] >= len(seen) - counts[counts > 0].min(initial=len(seen)) // 2
    if not covering and seen.shape[1] <= _MOST_PAIRED_COLUMNS:
        from scipy.sparse.csgraph import connected_components  # slow to import, and rarely needed

        present = (seen & varies).astype(np.float32)
        enough = np.clip(np.minimum.outer(counts, counts) / 2, 1, _FEWEST_SHARED_ROWS)
        labels = connected_components(present.T @ present >= enough)[1]
        labels[counts == 0] = labels[fullest]  # a sample may miss a column
    return np.where(varies, labels, -1)
