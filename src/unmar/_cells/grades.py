"""Which flagged cells are errors beyond reasonable doubt, and which may be true extremes.

No bar on size tells them apart: at every one, real tables lose true values. So a flagged cell is
given the log odds of being an error, as a sum:

    + (alpha / 2) log(z / 4)     how fast the tail of its column's errors falls off
    + log of its error           in its column's spreads, on a scale that undoes the column's skew
    - log of the tail's length   rain and income have long ones, on one side
    - the echoes                 a real event shows beside it, in time or in its row
    + log of the table's rate    where plain errors are common, one more is no surprise

The weights are those of a logistic regression, rounded: of errors planted in 28 real tables,
against the flags that those tables and four labelled rivers came with.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unmar._cells.states import NO_STATES, clusters, in_states
from unmar._linalg.arrays import marked_places
from unmar._linalg.robust import sort_columns, sorted_quantile, tail_lengths

_FLAG = 4.0
_SURE = 5.6
"""The log odds from which a cell is bad: about 270 to 1."""
_PLAIN = 1.2
"""Those from which it counts towards the table's rate of errors."""
_SIZE, _TAIL, _IN_TIME, _IN_ROW, _NOISY_ROW, _RATE = 1.2, 2.0, 7.0, 3.0, 1.5, 1.65
_USUAL_RATE = 2e-4
"""Of plain errors, in tables that people publish."""
_WITHIN_SKEW = 1.5
"""A z-score that shrinks below this once the skew is undone is the column's own tail."""
_BLAME = 3.0
"""Of two columns that disagree either may be wrong, so a cell must be this far off alone."""
_FEWEST_VALUES = 20
"""Fewer say nothing of a column's tail."""
_DECILE = 1.2816
"""Of the standard normal law."""


class Evidence(NamedTuple):
    """On the cells of some standardised rows."""

    z: np.ndarray
    error: np.ndarray
    y: np.ndarray
    counted: np.ndarray
    """Without the gaps and the lasting faults."""
    ordered: bool


@dataclass(frozen=True)
class Grader:
    """Arrays have an entry for each column."""

    median: np.ndarray
    bend: np.ndarray
    """b, such that log(1 + b x) / b undoes the skew on its long side (Tukey's g distribution)."""
    tail_lengths: np.ndarray
    """Of the lower and the upper tail, over a Gaussian's."""
    tail_index: np.ndarray
    """alpha, the power at which the tail of z falls off; 0 where that is not known."""
    rivalry: np.ndarray
    """The largest squared partial correlation with another column."""
    recurring: np.ndarray
    """Ranges in which flagged values gather, as a heater's full load does. As in `states`."""
    flag_rate: float
    """In a typical column."""
    mean_square: float
    """Of the z-scores that are not flagged."""
    error_rate: float

    @classmethod
    def fit(cls, cells: Evidence, rivalry: np.ndarray, zero: np.ndarray) -> "Grader":
        """`zero` is each column's 0, standardised."""
        sizes = np.abs(cells.z)
        flagged = cells.counted & (sizes > _FLAG)
        sound = cells.counted & ~flagged
        counts = cells.counted.sum(axis=0)
        low, median, high = _quantiles(cells.y, cells.counted, (0.1, 0.5, 0.9))
        usual, rare = _quantiles(sizes, sound, (0.8, 0.99))
        # A fifth of the cells pass `usual`, and 20 times fewer `rare`. Few cells show little.
        index = np.log(20) / np.log(np.maximum(rare / np.maximum(usual, 1e-9), 1.5))
        index = np.clip(np.minimum(index, 2 * np.log10(counts + 1) - 1), 1, 6)
        gathered = clusters(cells.y, cells.error, flagged)
        grader = cls(
            median=median,
            bend=_bend(median - low, high - median),
            tail_lengths=tail_lengths(sort_columns(np.where(sound, cells.y, np.nan))),
            tail_index=np.where(counts >= _FEWEST_VALUES, index, 0.0),
            rivalry=rivalry,
            recurring=gathered[~_holds(gathered, zero)],  # a dropout recurs too
            flag_rate=float(np.median(flagged.sum(axis=0) / np.maximum(counts, 1)))
            if len(counts)
            else 0.0,
            mean_square=float(np.square(sizes * sound).sum() / max(sound.sum(), 1)) + 1e-12,
            error_rate=0.0,
        )
        rate = grader._rate_of_errors(cells)
        # Where errors are common, so are slips of the decimal point, which gather too.
        recurring = grader.recurring if rate < 10 * _USUAL_RATE else NO_STATES
        return replace(grader, error_rate=rate, recurring=recurring)

    @classmethod
    def gaussian(cls, width: int) -> "Grader":
        """For columns of which no more is known than that they were fitted as Gaussian."""
        zeros = np.zeros(width)
        return cls(zeros, zeros, np.ones((2, width)), zeros + 3, zeros, NO_STATES, 0.0, 1.0, 0.0)

    def bad(self, cells: Evidence, threshold: float) -> np.ndarray:
        rows, columns = marked_places(cells.counted & (np.abs(cells.z) > max(threshold, _FLAG)))
        odds, unskewed_z = self._log_odds(cells, rows, columns)
        odds += _RATE * np.log1p(self.error_rate / _USUAL_RATE)
        alone = np.abs(cells.z[rows, columns]) * np.sqrt(np.maximum(1 - self.rivalry[columns], 0))
        sure = (odds > _SURE) & (unskewed_z > _WITHIN_SKEW) & (alone > _BLAME)
        bad = np.zeros(cells.z.shape, bool)
        bad[rows[sure], columns[sure]] = True
        return bad & ~in_states(cells.y, self.recurring) if len(self.recurring) else bad

    def _rate_of_errors(self, cells: Evidence) -> float:
        """Errors strike many columns, or both sides. What only a few show is their nature."""
        rows, columns = marked_places(cells.counted & (np.abs(cells.z) > _FLAG))
        odds, unskewed_z = self._log_odds(cells, rows, columns)
        plain = (odds > _PLAIN) & (unskewed_z > _FLAG)
        if not plain.any():
            return 0.0
        sides = 2 * columns + (cells.error[rows, columns] > 0)
        counts = np.bincount(sides[plain], minlength=2 * len(self.median))
        counts = np.minimum(counts, np.quantile(counts, 0.75, method="lower") + 1)
        return float((counts.sum() - 1) / (cells.counted.sum() + 300))  # one error is no rate

    def _log_odds(
        self, cells: Evidence, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of these cells, but for the table's rate; and their z-scores once the skew is undone."""
        z = np.abs(cells.z[rows, columns]).astype(float)
        error = cells.error[rows, columns]
        value = cells.y[rows, columns] - self.median[columns]
        bend = self.bend[columns]
        unskewed = np.abs(_unskewed(value, bend) - _unskewed(value - error, bend))
        shrinkage = np.clip(unskewed / np.maximum(np.abs(error), 1e-300), 1e-3, 1)
        # Beyond 20 spreads or a z of 40,000, more adds nothing, so an echo can always save a cell.
        odds = self.tail_index[columns] / 2 * np.log(np.minimum(z / _FLAG, 1e4))
        odds += _SIZE * np.log(np.clip(np.abs(error) * shrinkage, 1e-6, 20))
        odds -= _TAIL * np.log(self.tail_lengths[(error > 0).astype(int), columns])
        odds -= self._echo_in_row(cells, rows)
        if cells.ordered:
            odds -= _IN_TIME * _echo_in_time(cells, rows, columns)
        return np.where(self.tail_index[columns] > 0, odds, -np.inf), z * shrinkage

    def _echo_in_row(self, cells: Evidence, rows: np.ndarray) -> np.ndarray:
        """More flags than scattered errors explain, and larger errors than usual in the rest."""
        distinct, places = np.unique(rows, return_inverse=True)
        counted = cells.counted[distinct]
        sizes = np.abs(cells.z[distinct]) * counted
        flagged = sizes > _FLAG
        flags = flagged.sum(axis=1)
        excess = flags / (1 + self.flag_rate * counted.shape[1])
        sizes[flagged] = 0
        noise = np.square(sizes).sum(axis=1) / np.maximum(counted.sum(axis=1) - flags, 1)
        echo = _IN_ROW * np.log(np.maximum(excess, 1))
        echo += _NOISY_ROW * np.log(np.maximum(noise / self.mean_square, 1))
        return np.asarray(echo[places])


def _echo_in_time(cells: Evidence, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The larger error of the rows before and after, as a share of the cell's own.

    The first and the last row may be the end of something that lasts, and count as a half.
    """
    beside = rows + np.array([[-1], [1]])
    inside = (beside >= 0) & (beside < len(cells.z))
    beside = beside.clip(0, len(cells.z) - 1)
    shares = np.abs(cells.error[beside, columns]) / np.maximum(
        np.abs(cells.error[rows, columns]), 1e-300
    )
    return np.asarray(np.where(inside, np.minimum(shares, 1), 0.5).max(axis=0))


def _quantiles(
    values: np.ndarray, counted: np.ndarray, levels: tuple[float, ...]
) -> list[np.ndarray]:
    ordered = sort_columns(np.where(counted, values, np.nan))
    return [np.nan_to_num(sorted_quantile(ordered, level)) for level in levels]


def _bend(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """From the distances of the two deciles to the median, as in Hoaglin (1985)."""
    below, above = np.maximum(below, 0.02), np.maximum(above, 0.02)
    g = np.log(np.clip(above / below, 1 / 30, 30)) / _DECILE
    return np.asarray(np.sign(g) * np.expm1(np.abs(g) * _DECILE) / np.maximum(below, above))


def _unskewed(x: np.ndarray, bend: np.ndarray) -> np.ndarray:
    long_side = bend * x > 0
    return np.where(long_side, np.log1p(np.abs(bend * x)) / np.where(long_side, bend, 1), x)


def _holds(ranges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each range takes in its column's value."""
    own = values[ranges[:, 0].astype(int)]
    return np.asarray((ranges[:, 1] <= own) & (own <= ranges[:, 2]))
