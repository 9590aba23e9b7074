"""Predicting the cells of rows in time order, by a Markov field and only from trusted cells.

Gaps, lasting faults and doubted cells are free, and filled together. Each other cell is predicted
from all the rest. The worst lose their trust, those that agree regain it, and that is repeated.

Real series have calm and stormy spells. So an error is measured by the errors around it: those
near in time, those at the same time of day, and those of the other columns in its row.
"""

from dataclasses import dataclass, replace

import numpy as np

from unmar._cells.cycle import Cycle
from unmar._cells.field import Effort, Field, without_void
from unmar._cells.field_fit import fit_field
from unmar._cells.spikes import find_spikes, large_step
from unmar._cells.tails import Predicted
from unmar._cells.timeline import Timeline, Times

_DISTRUST, _REGAIN = 5.0, 4.0
"""In local standard deviations. At 4 and at 7, bad cells are ranked a little worse."""
_GROSS = 4.0
"""In standard deviations of the column. However stormy, a cell so far off regains no trust."""
_FITS, _REVISIONS = 3, 2
_SETTLED = 1e-3
"""Once a revision changes under this share of the cells, another changes next to none."""
_ROUGH, _FINE = Effort(6, 0.01), Effort(60, 1e-3)
"""While trust is being revised, and at last. The level of a long gap settles last."""
_LEAD = 14
"""Steps further than the short lags from any row hold a level. To fill them changes no score."""
_NEAR, _NEAR_PRIOR = 10, 10.0
"""The rows on each side that show a calm or a storm, and the weight of the column's usual level."""
_ROW_PRIOR = 10.0
_LOUDEST = 8.0
"""What one error counts for at most in those levels, so that bad cells do not hide each other."""
_MEAN_TO_STD = np.sqrt(np.pi / 2)


@dataclass(frozen=True)
class Group:
    """Some related columns, and all that predicts them."""

    columns: np.ndarray
    field: Field
    large_step: np.ndarray
    noise: np.ndarray
    """The errors' usual size, over the deviation that the field predicts."""
    cycle: Cycle
    """Of that size, less one."""
    optimism: float
    """How much larger the errors are in rows that were not fitted."""

    def predict(self, y: np.ndarray, times: Times, timeline: Timeline) -> Predicted:
        """Predict new rows."""
        grid = _Grid(y, times, timeline, self.large_step)
        return grid.settle(replace(self, noise=self.noise * self.optimism), _REVISIONS)


def fit_group(
    y: np.ndarray, columns: np.ndarray, times: Times, timeline: Timeline
) -> tuple[Group, Predicted]:
    """Fit a field to standardised columns, by EM, and predict the same cells."""
    steps = np.array([large_step(x[~np.isnan(x)]) for x in y.T])
    grid = _Grid(y, times, timeline, steps)
    field = None
    for _ in range(_FITS):
        field, absorbed = fit_field(grid.x, ~grid.free, timeline.lags, field)
        grid.predict(field, _ROUGH)
        noise, cycle = grid.learn_noise()
        optimism = np.sqrt((1 + absorbed) / (1 - absorbed))
        group = Group(columns, field, steps, noise, cycle, float(optimism))
        grid.revise(grid.local_deviation(group, grid.seasonal(group)))
        grid.fill(field, _ROUGH)
    return group, grid.settle(group, 1)


class _Grid:
    """Rows laid on even steps, with a row for each series, while their trust is being settled."""

    def __init__(self, y: np.ndarray, times: Times, timeline: Timeline, steps: np.ndarray) -> None:
        self._times, self._timeline = times, timeline
        # An unknown past is a gap like any other, and so is a pause. Only their edges are filled.
        lead = min(timeline.longest_lag, _LEAD)
        slots = timeline.slots(times.clock) + lead + 1
        starts, stops = np.append(0, slots[:-1] + lead + 1), slots - lead
        self._void = list(map(slice, starts[starts < stops], stops[starts < stops]))
        even = slots[-1] - slots[0] + 1 == len(slots)
        self._rows = slice(slots[0], None) if even else slots
        self._given = np.full((y.shape[1], slots[-1] + 1), np.nan)
        self._given[:, self._rows] = y.T
        self._gaps = np.isnan(self._given)
        self._given[self._gaps] = 0
        self.free = self._gaps.copy()
        self.x = self._given.copy()
        for series, free, step in zip(self.x, self.free, steps, strict=True):
            _start(series, free, step)

    def fill(self, field: Field, effort: Effort) -> tuple[np.ndarray, np.ndarray]:
        """Return the innovations, and the cells that were filled."""
        filled = without_void(self._void, self.free.copy())
        return field.fill(self.x, filled, effort, self._void), filled

    def predict(self, field: Field, effort: Effort) -> None:
        """Fill the free cells, and predict each of the others from the rest."""
        e, filled = self.fill(field, effort)
        information = field.kept_information(filled)
        correction = field.gradient(e)
        correction /= information
        correction[self.free] = 0
        self.mean = self.x - correction
        self.deviation = 1 / np.sqrt(information, out=information)
        self.errors = np.abs(self._given - self.mean)
        self.errors[self._gaps] = 0

    def _sizes(self, noise: np.ndarray | float) -> np.ndarray:
        """Of the trusted cells' errors, over what is usual for them; zero in the free cells."""
        sizes = (self.errors / self.deviation).astype(np.float32)
        sizes *= np.float32(_MEAN_TO_STD / noise).reshape(-1, 1)
        sizes[self.free] = 0
        return sizes

    def learn_noise(self) -> tuple[np.ndarray, Cycle]:
        trusted = ~self.free
        sizes = self._sizes(1.0)
        noise = sizes.sum(axis=1, dtype=float) / np.maximum(trusted.sum(axis=1), 1) + 1e-9
        sizes = np.minimum(sizes / noise[:, None], _DISTRUST)[:, self._rows]
        timeline = self._timeline
        shortest = timeline.periods[:1]
        cycle = Cycle.fit(sizes, trusted[:, self._rows], self._times.local, shortest, timeline.step)
        return noise, cycle

    def seasonal(self, group: Group) -> np.ndarray:
        """The size of the errors at each cell's time of day, over their usual size."""
        sizes = np.ones(self.x.shape, np.float32)
        sizes[:, self._rows] += np.maximum(group.cycle.at(self._times.local), -0.8)
        return sizes

    def local_deviation(self, group: Group, seasonal: np.ndarray) -> np.ndarray:
        """The deviation of each prediction, given the errors around it but not its own."""
        sizes = self._sizes(group.noise)
        counted = (~self.free).astype(np.float32)
        sizes /= seasonal
        np.minimum(sizes, _LOUDEST, out=sizes)
        near = _sums_around(sizes) + _NEAR_PRIOR
        near /= _sums_around(counted) + _NEAR_PRIOR
        beside = sizes.sum(axis=0) + _ROW_PRIOR - sizes
        beside /= counted.sum(axis=0) + _ROW_PRIOR - counted
        near *= np.sqrt(beside, out=beside)  # the two overlap, so the row counts by half
        near *= seasonal
        return np.asarray(self.deviation * near * group.noise[:, None])

    def revise(self, deviation: np.ndarray) -> int:
        """One bad cell spoils the predictions around it, so only the worst there lose trust.

        Return the number of cells that lose or regain it.
        """
        z = self.errors / deviation
        regained = self.free & ~self._gaps & (z <= _REGAIN) & (self.errors <= _GROSS)
        z[self.free] = 0
        series, steps = np.nonzero(z > _DISTRUST)
        size = z[series, steps]
        before = z[series, np.maximum(steps - 1, 0)]
        after = z[series, np.minimum(steps + 1, z.shape[1] - 1)]
        worst = (size >= np.maximum(before, after)) & (size >= z[:, steps].max(axis=0) / 2)
        self.free[series[worst], steps[worst]] = True
        self.free &= ~regained
        self.x[regained] = self._given[regained]
        return int(np.count_nonzero(worst) + np.count_nonzero(regained))

    def settle(self, group: Group, revisions: int) -> Predicted:
        """Revise the trust so often, and predict from what is then trusted."""
        seasonal = self.seasonal(group)
        for _ in range(revisions):
            self.predict(group.field, _ROUGH)
            if self.revise(self.local_deviation(group, seasonal)) <= _SETTLED * self.x.size:
                break
        self.predict(group.field, _FINE)
        deviation = self.local_deviation(group, seasonal)
        return Predicted(self.mean[:, self._rows].T, deviation[:, self._rows].T)


def _start(series: np.ndarray, free: np.ndarray, step: float) -> None:
    """Free the spikes of one series, and join its other readings by straight lines."""
    known = np.flatnonzero(~free)
    free[known[find_spikes(series[known], step)[0]]] = True
    if free.any() and not free.all():
        known = np.flatnonzero(~free)
        series[free] = np.interp(np.flatnonzero(free), known, series[known])


def _sums_around(values: np.ndarray) -> np.ndarray:
    """Over the `_NEAR` steps on each side of a cell, without the cell."""
    padded = np.pad(values, ((0, 0), (_NEAR, _NEAR)))
    pairs = padded[:, :-1] + padded[:, 1:]
    fours = pairs[:, :-2] + pairs[:, 2:]
    tens = fours[:, :-6] + fours[:, 4:-2] + pairs[:, 8:]
    return np.asarray(tens[:, : -_NEAR - 1] + tens[:, _NEAR + 1 :])
