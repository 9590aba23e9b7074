"""The robust projection of rows on a model, despite their gaps and bad cells.

Each cell is judged by its leave-one-out residual: how far it lies from what the row's other trusted
cells predict. The worst cells are dropped, the row is fitted again, and cells that then agree are
taken back, until nothing changes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx

from unmar._lowrank.model import Limits, Model

_MOST_ROUNDS = 30
_EXTREME = 30
_LARGEST = 1e30
_PAIR_CELLS = 2**21


@dataclass
class Projection:
    """Rows as a model sees them, in its scaled units."""

    scores: np.ndarray
    z: np.ndarray
    """The residuals over their standard deviations; zero in gaps."""
    repaired: np.ndarray
    """The rows with every untrusted cell replaced by its expected value."""
    trusted: np.ndarray
    measured: np.ndarray
    """Cells that are neither missing nor below a detection limit."""


def project(
    model: Model,
    x: np.ndarray,
    limits: Limits,
    fitted: np.ndarray | bool = False,
    guess: np.ndarray | None = None,
) -> Projection:
    """Project the rows `x`.

    `fitted` marks rows that the model was fitted to, whose residuals are smaller than a new row's.
    `guess` is an earlier low-rank part in scaled units, which saves rounds.
    """
    fitted = np.broadcast_to(fitted, len(x))
    seen = _Rows(model, x, limits, fitted, extreme=False).settle(guess)
    # A row may lie far out along the components rather than off them. Try that reading where
    # several cells were dropped, and take it if it explains enough to pay for a wider prior.
    dropped = np.count_nonzero(seen.measured & ~seen.trusted, axis=1)
    again = np.flatnonzero(dropped >= np.maximum(2, 0.15 * seen.measured.sum(axis=1)))
    if model.rank and len(again):
        other = _Rows(model, x[again], limits.of_rows(again), fitted[again], extreme=True).settle(
            None
        )
        gained = other.trusted.sum(axis=1) - seen.trusted[again].sum(axis=1)
        better = gained >= 1 + 2 * model.rank * np.log(_EXTREME) / model.threshold**2
        for name in "scores", "z", "repaired", "trusted":
            getattr(seen, name)[again[better]] = getattr(other, name)[better]
    return seen


class _Rows:
    """A batch of rows in scaled units. A censored cell holds its detection limit.

    `extreme` widens the prior on the scores.
    """

    def __init__(
        self, model: Model, x: np.ndarray, limits: Limits, fitted: np.ndarray, extreme: bool
    ) -> None:
        self.model, self.fitted = model, fitted
        self.usual = model.strengths * (_EXTREME if extreme else 1)
        self.observed = ~np.isnan(x)
        self.censored = None
        if limits.detection is not None:
            self.censored = x < limits.detection
            x = np.where(self.censored, limits.detection, x)
        self.zero = -model.centre / model.scale if limits.nonnegative else None
        with np.errstate(over="ignore"):
            self.y = x - model.centre
            self.y /= model.scale
        np.clip(self.y, -_LARGEST, _LARGEST, out=self.y)
        if not self.observed.all():
            self.y[~self.observed] = 0
        self.pairs = None
        if model.rank * model.directions.size <= _PAIR_CELLS:
            pairs = model.directions[:, :, None] * model.directions[:, None, :]
            self.pairs = pairs.reshape(len(pairs), -1)
        self.counts = self.observed.sum(axis=1)

    def settle(self, guess: np.ndarray | None) -> Projection:
        """Fit and revise until the trusted cells stop changing."""
        trusted = self.first_trust(guess)
        scores, fit, z = self.solve(slice(None), trusted, guess)
        active = np.arange(len(trusted))
        now: slice | np.ndarray = slice(None)
        for round_number in range(_MOST_ROUNDS):
            revised = self.revise(now, trusted[now], z[now], final=round_number > _MOST_ROUNDS - 8)
            moved = (revised != trusted[now]).any(axis=1)
            if self.censored is not None and round_number < 4:
                moved |= self.censored[now].any(axis=1)
            if not moved.any():
                break
            now = active = active[moved]
            trusted[now] = revised[moved]
            scores[now], fit[now], z[now] = self.solve(now, trusted[now], fit[now])
        measured = self.observed if self.censored is None else self.observed & ~self.censored
        return Projection(scores, z, self.repair(trusted, fit), trusted, measured)

    def first_trust(self, guess: np.ndarray | None) -> np.ndarray:
        """Trust what agrees with the guess or, where that is too little, what is not wild."""
        model, trusted = self.model, self.observed.copy()
        cold: slice | np.ndarray = slice(None)
        if guess is not None:
            trusted &= np.abs(self.y - guess) <= model.threshold
            cold = np.flatnonzero(trusted.sum(axis=1) < 0.7 * self.counts)
        spread = np.sqrt(1 + np.square(model.directions) @ self.usual**2)
        trusted[cold] = self.observed[cold] & (np.abs(self.y[cold]) <= model.threshold * spread)
        if self.censored is not None:
            trusted |= self.censored
        return trusted

    def solve(
        self, rows: slice | np.ndarray, trusted: np.ndarray, guess: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, the fit and the z-scores of some rows, from their trusted cells."""
        model, y = self.model, self.y[rows]
        weights = trusted.astype(np.float64)
        targets = weights * y
        if self.censored is not None:
            # One Newton step on the likelihood of lying below the limit.
            cells = self.censored[rows] & trusted
            before = y[cells] if guess is None else guess[cells]
            pull = _pull_below(y[cells] - before)
            weights[cells] = curvature = np.clip(pull * (y[cells] - before + pull), 0, 1)
            targets[cells] = curvature * before - pull
        covariance, leverage = self._posterior(weights)
        scores = np.einsum("ijk,ik->ij", covariance, targets @ model.directions)
        fit = scores @ model.directions.T
        z = y - (fit if self.zero is None else np.maximum(fit, self.zero))
        if self.censored is not None:
            z = np.where(self.censored[rows], np.minimum(z, 0), z)

        # A cell in the fit has a smaller residual than the noise, and one outside it a larger.
        # The same holds for a row, by its leverage on the directions.
        reach = (1 + np.square(scores / model.strengths).sum(axis=1)) / model.n_rows
        reach = np.where(self.fitted[rows], reach, np.minimum(reach, 1))
        sign = 1 - 2 * weights
        variance = np.multiply(sign, leverage, out=leverage)
        variance += 1
        np.maximum(variance, 1e-3 * model.freedom, out=variance)
        sign[~self.fitted[rows]] = 1
        sign *= reach[:, None]
        sign /= model.coverage
        sign += 1
        variance *= np.maximum(sign, 0.1, out=sign)
        variance *= model.freedom * model.caution**2
        z /= np.sqrt(variance, out=variance)
        z *= self.observed[rows]
        return scores, fit, z

    def _posterior(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of each row's scores, and the variance that it gives each cell's fit."""
        directions, rank = self.model.directions, self.model.rank
        prior = np.diag(self.usual**-2)
        if self.pairs is not None:
            precision = (weights @ self.pairs).reshape(len(weights), rank, rank)
            covariance = np.linalg.inv(precision + prior)
            return covariance, covariance.reshape(len(weights), -1) @ self.pairs.T
        # A high rank: most cells are trusted, so correct the identity for the others, row by row,
        # and take each column's leverage to grow evenly with the loss of information.
        covariance = np.empty((len(weights), rank, rank))
        for row, lost in enumerate(1 - weights):
            part = directions[lost > 0] * np.sqrt(lost[lost > 0])[:, None]
            covariance[row] = np.eye(rank) + prior - part.T @ part
        covariance = np.linalg.inv(covariance)
        return covariance, np.einsum("ijj->ij", covariance) @ np.square(directions).T

    def revise(
        self, rows: slice | np.ndarray, trusted: np.ndarray, z: np.ndarray, final: bool
    ) -> np.ndarray:
        """Drop the worst trusted cells, or take back those that agree."""
        model, counts = self.model, self.counts[rows]
        size = np.abs(z)
        worst = (size * trusted).max(axis=1)
        # One bad cell raises the others' residuals by about the leverage, so where that is
        # high, only the very worst go at a time.
        near_worst = np.minimum(0.5 + 2 * model.rank / np.maximum(counts, 1), 0.98)
        cut = np.maximum(worst * (0.5 if final else near_worst), model.threshold)
        hopeless = trusted.sum(axis=1) <= np.where(counts > 8, 0.4 * counts, 1)
        revised = trusted & (size <= np.where(hopeless, np.inf, cut)[:, None])
        if not final:
            settled = (worst <= model.threshold)[:, None]
            revised |= settled & self.observed[rows] & (size <= model.threshold)
        return np.asarray(revised)

    def repair(self, trusted: np.ndarray, fit: np.ndarray) -> np.ndarray:
        expected = fit
        if self.censored is not None:
            cells, expected = self.censored & trusted, fit.copy()
            expected[cells] -= _pull_below(self.y[cells] - fit[cells])
            trusted = trusted & ~self.censored
        if self.zero is not None:
            expected = np.maximum(expected, self.zero)
        return np.where(trusted, self.y, expected)


def _pull_below(limit: np.ndarray) -> np.ndarray:
    """Minus the mean of a standard normal variable, given that it lies below `limit`."""
    return np.asarray(np.sqrt(2 / np.pi) / erfcx(-np.clip(limit, -1e6, 30) / np.sqrt(2)))
