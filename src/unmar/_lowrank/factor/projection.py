"""The robust projection of rows on a model, despite their gaps and bad cells.

Each cell is judged by its leave-one-out residual: how far it lies from what the row's other trusted
cells predict. The worst cells are dropped, the row is fitted again, and cells that then agree are
taken back, until nothing changes.

In scaled units a row is y = V t + e, with orthonormal directions V, scores t ~ N(0, diag(s^2)) and
unit noise e. With the trusted cells marked in the diagonal W, the posterior of t is that of
probabilistic PCA (Tipping and Bishop, 1999):

    C = (V'WV + diag(s^-2))^-1,    t = C V'W y,    h_j = (V C V')_jj.

The residual y_j - (V t)_j has the variance 1 - h_j if cell j is trusted, and 1 + h_j if it is not.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unmar._blocks.protocol import even_edges
from unmar._linalg.arrays import (
    Array,
    cast,
    clip,
    copied,
    count,
    like,
    masked,
    namespace,
    on_gpu,
    row_index,
    special,
)
from unmar._lowrank.core.fused import FUSED_FROM_CELLS
from unmar._lowrank.factor.model import Censoring, FactorModel

_OPEN_ROUNDS, _MOST_ROUNDS = 14, 20
"""Rows settle in a few rounds. After the open ones, cells may only leave, which ends any cycle."""
_HASTE = 1.6
"""From the fourth round, each reaches so much further below the worst: such a row has many."""
_EXTREME = 30
"""How much wider the prior is for a row that may lie far out: so wide that it hardly pulls."""
_LARGEST = 1e30
"""Scaled cells are clipped here, so that their squares stay finite."""
_PAIR_CELLS = 2**21
"""The most cells in the rows' r x r systems at once: 16 MB, or 2 GB on a GPU."""
_GPU_PAIR_CELLS = 2**28
_ALL = ...


@dataclass
class Projection:
    """Rows as a model sees them, in its scaled units."""

    scores: Array
    z: Array
    """The residuals over their standard deviations; zero in gaps."""
    repaired: Array
    """The rows with every untrusted cell replaced by its expected value."""
    trusted: Array
    measured: Array
    """Cells that are neither missing nor below a detection limit."""


def project(
    model: FactorModel,
    x: Array,
    limits: Censoring,
    fitted: Array | None = None,
    guess: Array | None = None,
) -> Projection:
    """Project the rows `x`.

    `fitted` marks rows that the model was fitted to, whose residuals are smaller than a new row's.
    `guess` is an earlier low-rank part in scaled units, which saves rounds.
    """
    xp = namespace(x)
    fitted = xp.zeros(x.shape[0], dtype=xp.bool, device=x.device) if fitted is None else fitted
    seen = _Rows(model, x, limits, fitted, extreme=False).settle(guess)
    # A row may lie far out along the components rather than off them. Try that reading where
    # several cells were dropped, and take it if it explains enough to pay for a wider prior: a cell
    # gains threshold^2 / 2 of log-likelihood, and the prior costs log(_EXTREME) for each score.
    price = 1 + 2 * model.rank * math.log(_EXTREME) / model.threshold**2
    dropped = count(seen.measured & ~seen.trusted, 1)
    again = dropped >= clip(0.15 * count(seen.measured, 1), max(price, 2.0))
    if model.rank and xp.any(again):
        rows = _Rows(model, x[again], limits.of_rows(again), fitted[again], extreme=True)
        wanted = count(seen.trusted[again], 1) + price
        other = rows.settle(None, wanted)
        better = count(other.trusted, 1) >= wanted
        again[row_index(again)] = better
        among_all, among_tried = row_index(again), row_index(better)
        for name in "scores", "z", "repaired", "trusted":
            getattr(seen, name)[among_all] = getattr(other, name)[among_tried]
    return seen


def _take(array: Array, rows: Any) -> Array:
    return array if rows is _ALL else array[rows]


def _rows_of(matrix: Array, places: Array) -> Array:
    xp = namespace(matrix)
    return xp.reshape(xp.take(matrix, xp.reshape(places, (-1,)), axis=0), (*places.shape, -1))


class _Pairs:
    """The products V_jk V_jl for k <= l, by which V'WV and h of all rows are one product each."""

    def __init__(self, directions: np.ndarray, home: Array) -> None:
        self.xp, self.rank = namespace(home), directions.shape[1]
        first, second = np.triu_indices(self.rank)
        places = np.zeros((self.rank, self.rank), int)
        places[first, second] = places[second, first] = np.arange(len(first))
        self.products = like(directions[:, first] * directions[:, second], home)
        self.repeats = like(2.0 - (first == second), home)
        self.to_square = like(places.ravel(), home, "int64")
        self.to_triangle = like(first * self.rank + second, home, "int64")

    def information(self, weights: Array) -> Array:
        square = self.xp.take(weights @ self.products, self.to_square, axis=1)
        return self.xp.reshape(square, (-1, self.rank, self.rank))

    def leverage(self, covariance: Array) -> Array:
        square = self.xp.reshape(covariance, (-1, self.rank**2))
        return (self.xp.take(square, self.to_triangle, axis=1) * self.repeats) @ self.products.T


class _Rows:
    """A batch of rows in scaled units. A censored cell holds its detection limit.

    `extreme` widens the prior on the scores.
    """

    def __init__(
        self, model: FactorModel, x: Array, limits: Censoring, fitted: Array, extreme: bool
    ) -> None:
        xp = self.xp = namespace(x)
        self.model, self.fitted = model, fitted
        self.usual = model.strengths * (_EXTREME if extreme else 1)
        self.observed = ~xp.isnan(x)
        self.y = x = cast(x, "float64")
        self.censored = None
        if limits.detection is not None:
            self.censored = x < limits.detection
            x = xp.where(self.censored, limits.detection, x)
        self.zero = self.here(-model.centre / model.scale) if limits.nonnegative else None
        with np.errstate(over="ignore"):
            y = x - self.here(model.centre)
            y /= self.here(model.scale)
        self.y = clip(y, -_LARGEST, _LARGEST)
        self.complete = bool(xp.all(self.observed))
        if not self.complete:
            self.y[~self.observed] = 0.0
        self.counts = count(self.observed, 1)
        self.directions = self.here(model.directions)
        self.strengths, self.prior = self.here(model.strengths), self.here(np.diag(self.usual**-2))
        self.least_variance = self.here(1e-3 * model.one_minus_leverage)
        self.scarcity = self.here(1 / model.coverage)
        self.inflation = self.here(model.one_minus_leverage * model.t_inflation**2)
        self.most_pairs = _GPU_PAIR_CELLS if on_gpu(x) else _PAIR_CELLS
        shared = 1 / (1 + self.usual**-2)
        self.shared, self.shared_leverage = (
            self.here(shared),
            self.here(model.directions**2 @ shared),
        )

    @cached_property
    def pairs(self) -> _Pairs | None:
        small = self.model.rank * self.model.directions.size <= self.most_pairs
        return _Pairs(self.model.directions, self.y) if small else None

    @cached_property
    def hat(self) -> Array | None:
        """V S V', where looking up its rows costs less than computing them."""
        small = len(self.model.centre) <= min(self.y.shape[0], 10 * self.model.rank)
        return (self.directions * self.shared) @ self.directions.T if small else None

    @cached_property
    def compiled(self) -> np.ndarray | None:
        """What `kernels.leave_out` needs, for a large table whose rows need many small systems."""
        model, width = self.model, len(self.model.centre)
        large = model.n_rows * width >= FUSED_FROM_CELLS and width**2 <= self.most_pairs
        if not (large and isinstance(self.y, np.ndarray)) or model.has_low_leverage:
            return None
        weighted = self.directions * self.shared
        return np.hstack([weighted @ self.directions.T, weighted])

    def here(self, small: np.ndarray) -> Array:
        return like(small, self.y)

    def settle(self, guess: Array | None, wanted: Array | None = None) -> Projection:
        """Fit and revise until the trusted cells stop changing, or are fewer than `wanted`."""
        xp, trusted = self.xp, self.first_trust(guess)
        scores, fit, z = self.solve(_ALL, trusted, guess)
        now: Any = _ALL
        moving = xp.ones(trusted.shape[0], dtype=xp.bool, device=trusted.device)
        regained = ~moving
        for round_number in range(_MOST_ROUNDS):
            before = _take(trusted, now)
            revised = self.revise(now, before, _take(z, now), _take(regained, now), round_number)
            regained[now] = _take(regained, now) | xp.any(revised & ~before, axis=1)
            moved = xp.any(revised != before, axis=1)
            if self.censored is not None and round_number < 4:
                moved |= xp.any(_take(self.censored, now), axis=1)
            if wanted is not None:
                moved &= count(before, 1) >= _take(wanted, now)
            if not xp.any(moved):
                break
            trusted[now], moving[now] = revised, moved
            now = row_index(moving)
            earlier = None if self.censored is None else fit[now]
            scores[now], fit[now], z[now] = self.solve(now, trusted[now], earlier)
        measured = self.observed if self.censored is None else self.observed & ~self.censored
        return Projection(scores, z, self.repair(trusted, fit), trusted, measured)

    def first_trust(self, guess: Array | None) -> Array:
        """Trust what agrees with the guess or, where that is too little, what is not wild."""
        xp, model = self.xp, self.model
        wild = model.threshold * np.sqrt(1 + np.square(model.directions) @ self.usual**2)
        if guess is None:
            trusted = self.observed & (xp.abs(self.y) <= self.here(wild))
            guess = self._rough_fit(trusted) if model.has_low_leverage else None
        if guess is not None:
            trusted = self.observed & (xp.abs(self.y - guess) <= model.threshold)
            # A guess that misses 30% of a row is more likely wrong than the row is.
            cold = count(trusted, 1) < 0.7 * self.counts
            trusted[cold] = self.observed[cold] & (xp.abs(self.y[cold]) <= self.here(wild))
        return trusted if self.censored is None else trusted | self.censored

    def _rough_fit(self, trusted: Array) -> Array:
        """Two plain projections, the second with the first in place of the far cells."""
        xp, y = self.xp, self.y

        def projected(rows: Array) -> Array:
            return rows @ self.directions * self.shared @ self.directions.T

        first = projected(xp.where(trusted, y, 0.0))
        near = self.observed & (xp.abs(y - first) <= 3 * self.model.threshold)
        return projected(xp.where(near, y, first))

    def solve(self, rows: Any, trusted: Array, guess: Array | None) -> tuple[Array, Array, Array]:
        """The scores, the fit and the z-scores of some rows, from their trusted cells."""
        xp, y = self.xp, _take(self.y, rows)
        weights = cast(trusted, "float64")
        targets = weights * y
        if self.censored is not None:
            # One Newton step on the likelihood of lying below the limit.
            cells = _take(self.censored, rows) & trusted
            before = y[cells] if guess is None else guess[cells]
            pull = pull_below(y[cells] - before)
            weights[cells] = curvature = clip(pull * (y[cells] - before + pull), 0.0, 1.0)
            targets[cells] = curvature * before - pull
        scores, leverage = self._posterior(weights, targets @ self.directions)
        fit = scores @ self.directions.T
        z = y - (fit if self.zero is None else xp.maximum(fit, self.zero))
        if self.censored is not None:
            z = xp.where(_take(self.censored, rows), clip(z, None, 0.0), z)
        z /= self._deviation(weights, leverage, scores, _take(self.fitted, rows))
        return scores, fit, z if self.complete else masked(z, _take(self.observed, rows))

    def _deviation(self, weights: Array, leverage: Array, scores: Array, fitted: Array) -> Array:
        """The standard deviation of each residual. Overwrites `weights` and `leverage`.

        A cell in the fit has a smaller residual than the noise, and one outside it a larger. The
        same holds for a row, by its leverage on the directions.
        """
        xp, model = self.xp, self.model
        reach = (1 + xp.sum((scores / self.strengths) ** 2, axis=1)) / model.n_rows
        sign, variance = weights, leverage
        sign *= -2
        sign += 1
        variance *= sign
        variance += 1
        variance = xp.maximum(variance, self.least_variance)
        if xp.any(fitted):
            sign[~fitted] = 1.0
            sign *= xp.where(fitted, reach, clip(reach, None, 1.0))[:, None]
            sign *= self.scarcity
            sign += 1
            variance *= clip(sign, 0.1)
            variance *= self.inflation
        else:
            variance *= (
                clip(reach, None, 1.0)[:, None] * (self.scarcity * self.inflation) + self.inflation
            )
        return xp.sqrt(variance)

    def _posterior(self, weights: Array, pulls: Array) -> tuple[Array, Array]:
        """Each row's scores, and the variance that their uncertainty gives each cell's fit.

        All complete rows share one diagonal C, so only the others need a system of their own.
        """
        xp = self.xp
        scores = pulls * self.shared
        leverage = xp.zeros_like(weights) + self.shared_leverage
        lost = count(weights < 1, 1)
        fewest, most = 1, int(xp.max(lost)) if self.model.rank else 0
        if self.compiled is not None:
            from unmar._lowrank.factor.kernels import leave_out

            # A row that has lost more than the rank is solved sooner by the system of its scores.
            fewest = self.model.rank + 1
            leave_out(
                weights, pulls, self.compiled, np.flatnonzero(lost < fewest), scores, leverage
            )
        while fewest <= most:  # rows that have lost about as many cells go together
            limit = most if 3 * fewest > self.model.rank else int(1.5 * fewest)
            rows = row_index((lost >= fewest) & (lost <= limit))
            if (some := weights[rows]).shape[0]:
                scores[rows], leverage[rows] = self._incomplete(some, pulls[rows], limit)
            fewest = limit + 1
        return scores, leverage

    def _incomplete(self, weights: Array, pulls: Array, lost: int) -> tuple[Array, Array]:
        """The posterior of rows that have lost up to so many cells, by the smaller system."""
        xp, (height, width), rank = self.xp, weights.shape, self.model.rank
        by_scores = 2 * lost > rank and self.pairs is not None
        row_cells = rank * rank if by_scores else min(lost, rank) * width
        pieces = even_edges(height, -(-height * row_cells // self.most_pairs))
        if len(pieces) > 1:
            answers = [self._incomplete(weights[rows, :], pulls[rows, :], lost) for rows in pieces]
            return xp.concat([one[0] for one in answers]), xp.concat([one[1] for one in answers])
        if by_scores and self.pairs is not None:
            covariance = xp.linalg.inv(self.pairs.information(weights) + self.prior)
            return (covariance @ pulls[:, :, None])[:, :, 0], self.pairs.leverage(covariance)
        columns = xp.argsort(weights, axis=1, stable=False)[:, :lost]
        roots = xp.sqrt(1 - xp.take_along_axis(weights, columns, axis=1))[:, :, None]
        U = _rows_of(self.directions, columns) * roots
        if lost > rank:
            # A high rank, and still more gaps: each column's leverage is taken to grow evenly.
            whole = self.prior + xp.eye(rank, dtype=U.dtype, device=U.device)
            covariance = xp.linalg.inv(whole - xp.matrix_transpose(U) @ U)
            leverage = xp.linalg.diagonal(covariance) @ (self.directions**2).T
            return (covariance @ pulls[:, :, None])[:, :, 0], leverage
        # Woodbury's identity: C = S + S U' (I - U S U')^-1 U S, where S is the complete rows' C.
        US = U * self.shared
        # A cell that alone carries a strong component would cancel the identity to the last digit.
        identity = (1 + 1e-13) * xp.eye(lost, dtype=U.dtype, device=U.device)
        core = identity - US @ xp.matrix_transpose(U)
        inverse = 1 / core if lost == 1 else xp.linalg.inv(core)
        moved = xp.matrix_transpose(inverse @ (US @ pulls[:, :, None])) @ US
        if self.hat is None:
            across = xp.reshape(xp.reshape(US, (-1, rank)) @ self.directions.T, (height, lost, -1))
        else:
            across = _rows_of(self.hat, columns)
            inverse = inverse * roots * xp.matrix_transpose(roots)
        gained = inverse @ across
        gained *= across
        return pulls * self.shared + moved[:, 0, :], self.shared_leverage + xp.sum(gained, axis=1)

    def revise(self, rows: Any, trusted: Array, z: Array, regained: Array, number: int) -> Array:
        """Drop the worst trusted cells, or take back those that agree."""
        xp, model, counts = self.xp, self.model, _take(self.counts, rows)
        size, final = xp.abs(z), number >= _OPEN_ROUNDS
        worst = xp.max(masked(size, trusted), axis=1)
        # One bad cell raises the others' residuals by about the leverage, so where that is
        # high, only the very worst go at a time.
        near_worst = clip(0.5 + 2 * model.rank / clip(counts, 1.0), None, 0.98)
        near_worst = clip(near_worst ** (_HASTE ** max(number - 2, 0)), 0.5)
        # Two cells that contradict each other would leave and return together for ever.
        near_worst = xp.where(regained, 1 - 1e-12, near_worst)
        cut = clip(worst * (0.5 if final else near_worst), model.threshold)
        # With under 40% of its cells left, a row no longer says which of them are right.
        hopeless = count(trusted, 1) <= xp.where(counts > 8, 0.4 * counts, 1.0)
        revised = trusted & (size <= xp.where(hopeless, xp.inf, cut)[:, None])
        if not final:
            settled = (worst <= model.threshold)[:, None]
            revised |= settled & _take(self.observed, rows) & (size <= model.threshold)
        return revised

    def repair(self, trusted: Array, fit: Array) -> Array:
        expected = fit
        if self.censored is not None:
            cells, expected = self.censored & trusted, copied(fit)
            expected[cells] -= pull_below(self.y[cells] - fit[cells])
            trusted = trusted & ~self.censored
        if self.zero is not None:
            expected = self.xp.maximum(expected, self.zero)
        return self.xp.where(trusted, self.y, expected)


def pull_below(limit: Array) -> Array:
    """Minus the mean of a standard normal variable, given that it lies below `limit`.

    This is the inverse Mills ratio phi(a) / Phi(a) = sqrt(2 / pi) / erfcx(-a / sqrt(2)).
    """
    return math.sqrt(2 / math.pi) / special("erfcx", -clip(limit, -1e6, 30.0) / math.sqrt(2))
