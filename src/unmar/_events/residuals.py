"""What is left of each series beyond its cycle and what the other series say at the same time.

A column's own past is no guide to a lasting fault, as it has the same fault. So this is the field
of `_cells.field` without its lags.
"""

from dataclasses import dataclass

import numpy as np

from unmar._cells.columns import Columns
from unmar._cells.cycle import Cycle
from unmar._cells.field import Effort, Field
from unmar._cells.field_fit import fit_field, related_groups
from unmar._cells.timeline import Timeline, Times

_WILD = 6.0
"""In standard deviations. A cell so far out says nothing of the others."""
_DETRENDING = 0.7
"""Two slow series are related by chance (Yule, 1926), so this share of the changes that take over
a tenth of the record is left out of the fit. With all, a shared trend seems to drift apart."""
_FITS = 3
_EFFORT = Effort(10, 0.01)
_NO_LAGS = np.empty(0, int)


@dataclass(frozen=True)
class CrossSection:
    """Arrays have an entry for each of the `columns`: those with a level that could shift."""

    columns: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    cycle: Cycle
    groups: tuple[tuple[np.ndarray, Field], ...]

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        described: Columns,
        columns: np.ndarray,
        times: Times,
        timeline: Timeline,
    ) -> "CrossSection":
        """From rows with NaN in their gaps and in the faults that are known."""
        columns = np.intersect1d(columns, described.active)
        centre, spread = described.centre[columns], described.spread[columns]
        y = standardised(values[:, columns], centre, spread)
        seen = np.abs(y) < _WILD
        cycle = Cycle.fit(y, seen, times.local, timeline.periods, timeline.step)
        y = np.where(seen, y - cycle.at(times.local), 0.0)
        members = related_groups(y.T, np.arange(len(columns)))
        groups = tuple((some, _fit_levels(y[some], seen[some])) for some in members)
        return cls(columns, centre, spread, cycle, groups)

    def less_cycle(self, y: np.ndarray, place: int, local: np.ndarray | None) -> np.ndarray:
        """One of the columns, which has been standardised, without its cycle."""
        profiles = tuple(profile[place : place + 1] for profile in self.cycle.profiles)
        return np.asarray(y[None] - Cycle(self.cycle.periods, profiles).at(local))[0]

    def residuals(
        self, values: np.ndarray, faulty: np.ndarray, local: np.ndarray | None
    ) -> np.ndarray:
        """By series and row, with NaN in the gaps. `faulty` cells do not help to predict.

        Where its best predictors are missing, a cell departs further, and is scaled back by that.
        """
        y = standardised(values[:, self.columns], self.centre, self.spread)
        free = ~(np.abs(y) < _WILD) | faulty[:, self.columns].T
        y -= self.cycle.at(local)
        for members, field in self.groups:
            own = free[members]
            x = np.where(own, 0.0, y[members])
            gradient = field.gradient(field.fill(x, own, _EFFORT))
            kept = field.kept_information(own)
            errors = np.where(own, y[members] - x, gradient / kept)
            y[members] = errors * np.sqrt(kept / field.information[:, None])
        return y


def standardised(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """With a row for each series, and clipped so that products stay finite."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.clip((values - centre) / spread, -1e9, 1e9).T)


def _fit_levels(y: np.ndarray, seen: np.ndarray) -> Field:
    field = None
    for _ in range(_FITS):
        slow = _running_mean(y, max(y.shape[1] // 20, 1))
        slow -= slow.mean(axis=1, keepdims=True)
        field = fit_field(y - _DETRENDING * slow, seen, _NO_LAGS, field)[0]
        field.fill(y, ~seen, _EFFORT)
    assert field is not None
    return field


def _running_mean(y: np.ndarray, reach: int) -> np.ndarray:
    sums = np.cumsum(np.pad(y, ((0, 0), (reach + 1, reach)), "reflect"), axis=1)
    return np.asarray((sums[:, 2 * reach + 1 :] - sums[:, : -2 * reach - 1]) / (2 * reach + 1))
