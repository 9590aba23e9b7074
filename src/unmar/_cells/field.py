"""Series side by side as one Gaussian Markov random field (Rue and Held, 2005).

Arrays here have a row for each series and a column for each step. The series follow a vector
autoregression in which each has its own lags, and all are linked at lag one:

    e[t] = x[t] - c - sum over the lags l of a[l] * x[t - l] - B x[t - 1],    e[t] ~ N(0, P^-1).

Write that as e = A x - c. All the cells together then have the banded precision Q = A' P A, and
with the gradient g = A' P e:

- A cell given all the others has the mean x - g / diag(Q), and the variance 1 / diag(Q).
- The free cells F given the others minimise e' P e, so they move by the solution of Q_FF d = -g_F.

With no lags, this is the conditional Gaussian of independent rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpbtrf, dtbtrs

_CACHED_CELLS = 2**15
"""The filters take so many cells at a time, which stay in cache for all the lags."""
_LONGEST_RUN = 256
"""Beyond so many free cells in a row, the cell on their far side tells next to nothing."""
_LEAST_SHARE = 0.2
"""Bounds the sum of what the free cells of a row take away, as it counts their overlap twice."""
_BANDWIDTH = 14


class Effort(NamedTuple):
    """When a fill ends."""

    most_steps: int
    tolerance: float
    """On the squared error of all its cells in their deviations, over the root of their number."""


@dataclass(frozen=True)
class Field:
    lags: np.ndarray
    """Rising from 1, or none."""
    own: np.ndarray
    """a: by series and lag."""
    intercept: np.ndarray
    cross: np.ndarray
    """B."""
    precision: np.ndarray
    """P."""

    def innovations(self, x: np.ndarray) -> np.ndarray:
        """e. Before its first step, a series is taken to have stood still."""
        e = x - self.intercept[:, None]
        if len(self.lags) == 0:
            return e
        linked = self.cross @ x
        e[:, 1:] -= linked[:, :-1]
        e[:, 0] -= linked[:, 0]
        for series in _pieces(x.shape):
            for lag, weight in zip(self.lags, self.own[series].T[:, :, None], strict=True):
                e[series, lag:] -= weight * x[series, :-lag]
                e[series, :lag] -= weight * x[series, :1]
        return e

    def gradient(self, e: np.ndarray) -> np.ndarray:
        """g, from the innovations."""
        pull = self.precision @ e
        if len(self.lags) == 0:
            return pull
        g = pull.copy()
        g[:, :-1] -= (self.cross.T @ pull)[:, 1:]
        for series in _pieces(e.shape):
            for lag, weight in zip(self.lags, self.own[series].T[:, :, None], strict=True):
                g[series, :-lag] -= weight * pull[series, lag:]
        return g

    @cached_property
    def _same_step(self) -> np.ndarray:
        """The block of Q between the cells of one step."""
        if len(self.lags) == 0:
            return self.precision
        later = self.own[:, 1:]
        through_first = self._first_lag.T @ self.precision @ self._first_lag
        return np.asarray(self.precision * (1 + later @ later.T) + through_first)

    @cached_property
    def _first_lag(self) -> np.ndarray:
        return np.diag(self.own[:, 0]) + self.cross

    @cached_property
    def information(self) -> np.ndarray:
        """diag(Q), for each series."""
        return np.diag(self._same_step).copy()

    @cached_property
    def squared_partial_correlations(self) -> np.ndarray:
        """Between the cells of one step, given all else. The diagonal is zero."""
        squares = self._same_step**2 / np.outer(self.information, self.information)
        return np.asarray(squares - np.eye(len(squares)))

    @cached_property
    def scaled_covariance(self) -> np.ndarray:
        """The inverse of P at a unit diagonal. Series move together far more freely than alone."""
        roots = np.sqrt(np.diag(self.precision))
        return np.linalg.inv(self.precision / np.outer(roots, roots))

    @cached_property
    def own_kernel(self) -> np.ndarray:
        """Nearly Q between the cells of one series, by series and distance up to the short lags."""
        short = self.lags[self.lags <= _BANDWIDTH]
        filters = np.zeros((len(self.own), short.max(initial=0) + 1))
        filters[:, short] = -self.own[:, : len(short)]
        filters[:, 0] = 1
        if len(short):
            filters[:, 1] -= np.diag(self.precision @ self.cross) / np.diag(self.precision)
            filters[:, -1] -= self.own[:, len(short) :].sum(axis=1)  # keeps the sum of all lags
        kernel = np.array([np.correlate(a, a, "full")[len(a) - 1 :] for a in filters])
        kernel *= np.diag(self.precision)[:, None]
        # What the other series say of a cell's level holds it in place, however long its gap.
        beside = self.cross - np.diag(
            np.diag(self.precision @ self.cross) / np.diag(self.precision)
        )
        kernel[:, 0] += (
            np.einsum("kj,kj->j", beside, self.precision @ beside) + 1e-10 * kernel[:, 0]
        )
        return np.asarray(kernel)

    @cached_property
    def _coupling(self) -> np.ndarray:
        """Of a cell with the next, were its series a Markov chain: from 0, to 1/2 for a walk."""
        if len(self.lags) == 0:
            return np.zeros(len(self.precision))
        coupling = np.diag(self.precision @ self._first_lag) / self.information
        return np.asarray(np.clip(coupling, 0, 0.49999))

    @cached_property
    def _lost_to_runs(self) -> np.ndarray:
        """By series and k: the share of a cell's information that k free cells on one side take.

        In a chain with the coupling c, the Schur complement gives L[k] = c^2 / (1 - L[k - 1]).
        With r the smaller root of c r^2 - r + c, that is c r (1 - r^2k) / (1 - r^(2k + 2)).
        """
        c = self._coupling[:, None]
        r = 2 * c / (1 + np.sqrt(1 - 4 * c * c))
        powers = (r * r) ** np.arange(_LONGEST_RUN + 1)
        return np.asarray(c * r * (1 - powers) / (1 - powers * r * r))

    def kept_information(self, free: np.ndarray) -> np.ndarray:
        """One over each cell's variance, given just the other cells that are not free.

        That is exact with no free cell near. Otherwise the free cells before, after and beside a
        cell each take their share of diag(Q).
        """
        kept = np.ones(free.shape)
        if len(self.lags):
            cells = np.flatnonzero(free)
            series, steps = np.divmod(cells, free.shape[1])
            starts = np.flatnonzero((np.diff(cells, prepend=-2) != 1) | (steps == 0))
            lengths = np.diff(starts, append=len(cells))
            so_far = np.arange(len(cells)) - np.repeat(starts, lengths) + 1
            from_here = np.repeat(lengths, lengths) - so_far + 1
            for run, side in (so_far, 1), (from_here, -1):
                inside = (steps + side >= 0) & (steps + side < free.shape[1])
                lost = self._lost_to_runs[series, np.minimum(run, _LONGEST_RUN)]
                kept.ravel()[cells[inside] + side] -= lost[inside]
            kept[:, -1] -= self._lost_to_runs[:, -1]  # the future is free too
        steps = np.flatnonzero(free.any(axis=0))
        beside = 1 - self.squared_partial_correlations @ free[:, steps]
        kept[:, steps] *= np.maximum(beside, _LEAST_SHARE)
        kept *= self.information[:, None]
        return kept

    def fill(
        self, x: np.ndarray, free: np.ndarray, effort: Effort, void: Sequence[slice] = ()
    ) -> np.ndarray:
        """Move the free cells of x to their conditional means, and return the innovations.

        This is the method of conjugate gradients, preconditioned by each series' own band of Q, so
        that a long gap takes few steps. The `void` steps have no innovations: they are only a past.
        """
        e = without_void(void, self.innovations(x))
        cells = np.flatnonzero(free)
        if len(cells) == 0:
            return e
        operator = _OnFreeCells(self, cells, x.shape[1])
        residual = -operator.gradient(e)
        direction = solved = operator.preconditioned(residual)
        size = residual @ solved
        moved = np.zeros(len(cells))
        for _ in range(effort.most_steps):
            if size <= effort.tolerance * np.sqrt(len(cells)):
                break
            change = without_void(void, operator.innovations(direction))
            curved = operator.gradient(change)
            length = size / (direction @ curved)
            moved += length * direction
            change *= length
            e += change
            residual -= length * curved
            solved = operator.preconditioned(residual)
            earlier, size = size, residual @ solved
            direction = solved + size / earlier * direction
        x.ravel()[cells] += moved
        return e


class _OnFreeCells:
    """The columns of A that belong to some cells. The lags cost only as much as there are cells."""

    def __init__(self, field: Field, cells: np.ndarray, length: int) -> None:
        self._field, self._cells = field, cells
        self._shape = (len(field.precision), length)
        series, steps = np.divmod(cells, length)
        # By lag and cell: the innovation that the cell enters, and its weight there.
        self._reached = field.lags[:, None] + cells
        self._weights = field.own.T.take(series, axis=1)
        late = np.flatnonzero(steps + field.lags.max(initial=0) >= length)
        within = field.lags[:, None] + steps[late] < length
        self._reached[:, late] *= within
        self._weights[:, late] *= within
        self._has_next = steps + 1 < length
        whole = np.bincount(steps)[steps] == self._shape[0]
        self._whole = np.flatnonzero(whole).reshape(self._shape[0], -1)
        self._factor = dpbtrf(
            _band(field.own_kernel, series, steps), lower=True, overwrite_ab=True
        )[0]

    def innovations(self, values: np.ndarray) -> np.ndarray:
        """A_F v."""
        e = np.zeros(self._shape)
        e.ravel()[self._cells] = values
        if len(self._field.lags):
            e[:, 1:] -= (self._field.cross @ e)[:, :-1]
            np.subtract.at(e.ravel(), self._reached.ravel(), (self._weights * values).ravel())
        return e

    def gradient(self, e: np.ndarray) -> np.ndarray:
        """A_F' P e."""
        pull = self._field.precision @ e
        g = pull.take(self._cells)
        if len(self._field.lags):
            g -= np.einsum("kc,kc->c", self._weights, pull.take(self._reached))
            linked = (self._field.cross.T @ pull).take(self._cells + self._has_next)
            g -= linked * self._has_next
        return np.asarray(g)

    def preconditioned(self, residual: np.ndarray) -> np.ndarray:
        """(L M L')^-1 r, with the bands L L', and for M the scaled P in wholly free steps."""
        half = dtbtrs(self._factor, residual[:, None], uplo="L")[0]
        half[self._whole, 0] = self._field.scaled_covariance @ half[self._whole, 0]
        return np.asarray(dtbtrs(self._factor, half, uplo="L", trans="T")[0][:, 0])


def without_void(void: Sequence[slice], cells: np.ndarray) -> np.ndarray:
    """Clear these steps of an array by series and step, in place."""
    for steps in void:
        cells[:, steps] = 0
    return cells


def _band(kernel: np.ndarray, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each series' kernel between these cells, in LAPACK's storage for a lower band."""
    reach = kernel.shape[1] - 1
    places = series * (steps.max() + reach + 1) + steps
    kernel, first = np.pad(kernel, ((0, 0), (0, 1))), series * (reach + 2)
    band = [kernel.take(first)]
    for k in range(1, min(reach + 1, len(places))):
        apart = np.minimum(places[k:] - places[:-k], reach + 1)
        if apart.min() > reach:
            break
        band.append(np.append(kernel.take(first[:-k] + apart), np.zeros(k)))
    return np.array(band, order="F")


def _pieces(shape: tuple[int, ...]) -> list[slice]:
    count = max(_CACHED_CELLS // shape[1], 1)
    return [slice(first, first + count) for first in range(0, shape[0], count)]
