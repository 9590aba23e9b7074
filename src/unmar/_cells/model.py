"""The model of a table's cells, fitted to some rows, and its verdict on any rows.

1. Predict each cell from the trusted others: by a Markov field if the rows are in time order,
   otherwise by mixtures, or by the factor model where that does as well.
2. Turn the error into a z-score that allows for the column's tails.
3. Among the flagged cells, tell those that are surely bad.
4. Score each row as a whole.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unmar._cells import isolation
from unmar._cells.columns import Columns
from unmar._cells.grades import Evidence, Grader
from unmar._cells.isolation import Isolation
from unmar._cells.normality import normality
from unmar._cells.ordered import Markov, fit_markov
from unmar._cells.row_scores import ROW_THRESHOLD, RowJudge, evidence_of
from unmar._cells.states import in_states, recurring_states
from unmar._cells.tails import Predicted, Tails
from unmar._cells.timeline import Timeline, Times
from unmar._cells.unordered import Mixtures, Start, fit_mixtures
from unmar._cells.verdict import Verdict
from unmar._linalg.robust import ColumnScales

FEWEST_ROWS = 20
"""A shorter table is left to the factor model."""
_SUSPECT = 4.0
"""A cell starts without trust if the factor model's z-score is beyond this."""
_WILD = 30.0
"""In standard deviations of its column. No cell so far out starts with trust."""
_STRAY = 10.0
"""In robust spreads. A reading of a series beyond this says nothing of its column's scale."""
_EXACT = 1e-4
"""Errors below this share of a column's spread are rounding, and have no law to speak of."""
_PASSED = 2.0
"""The largest z-score of a cell that lies in a state: the lowest threshold that can be set."""
_LARGEST = 1e37


class FactorView(NamedTuple):
    """What the factor model says of some rows."""

    expected: np.ndarray
    z: np.ndarray
    row_scores: np.ndarray
    error: np.ndarray
    """The standard deviation of its errors in each column."""


class SeriesView(NamedTuple):
    """What is known of some rows in time order."""

    times: Times
    faulty: np.ndarray
    """The cells of lasting faults, which are predicted but do not predict."""


@dataclass(frozen=True)
class CellModel:
    columns: Columns
    predictor: Markov | Mixtures | None
    """Without one, the factor model predicts."""
    tails: Tails | None
    """Without these, its z-scores stand as they are."""
    grader: Grader
    rows: RowJudge | Isolation | None = None
    """Rows in time order are judged by their cells, and others by the factor model and this."""

    def judge_unordered(self, values: np.ndarray, factors: FactorView, threshold: float) -> Verdict:
        start = _start(values, self.columns, factors)
        mixtures = self.predictor
        predicted = mixtures.predict(start) if isinstance(mixtures, Mixtures) else start.guess
        scored = _Scored.of(self.columns, self.tails, values, predicted, factors)
        return self._unordered_verdict(scored, factors, threshold)

    def judge_ordered(self, values: np.ndarray, series: SeriesView, threshold: float) -> Verdict:
        assert isinstance(self.predictor, Markov)
        sound = np.where(series.faulty, np.nan, values)
        predicted = self.predictor.predict(sound, self.columns, series.times)
        scored = _Scored.of(self.columns, self.tails, values, predicted, series)
        return self._ordered_verdict(scored, series, threshold)

    def bad_by_factors(
        self, values: np.ndarray, z: np.ndarray, error: np.ndarray, threshold: float
    ) -> np.ndarray:
        """The bad cells where the factor model's z-scores stand, which need no prediction."""
        active = self.columns.of_active
        y = self.columns.standardised(values)
        errors = z[:, active] * (error[active] / self.columns.spread[active])
        bad = np.zeros(z.shape, bool)
        evidence = Evidence(z[:, active], errors, y, ~np.isnan(y), False)
        bad[:, active] = self.grader.bad(evidence, threshold)
        return bad

    def _unordered_verdict(
        self, scored: "_Scored", factors: FactorView, threshold: float
    ) -> Verdict:
        scores = factors.row_scores
        if isinstance(self.rows, Isolation):
            scores = self.rows.scores(scored.cleaned(threshold), scores)
        seen = ~np.isnan(scored.values)
        expected = np.where(self.columns.unrelated(seen), np.nan, scored.expected)
        bad = scored.bad(self.grader, threshold)
        return Verdict(expected, scored.z, bad, np.where(seen.any(axis=1), scores, 0.0))

    def _ordered_verdict(self, scored: "_Scored", series: SeriesView, threshold: float) -> Verdict:
        assert isinstance(self.predictor, Markov)
        assert isinstance(self.rows, RowJudge)
        counted = ~np.isnan(scored.values) & ~series.faulty
        scores = self.rows.score(
            _row_evidence(scored.z, counted, threshold), np.empty((len(counted), 0))
        )
        self.predictor.finish(scored.expected, self.columns, scored.values, counted, series.times)
        return Verdict(scored.expected, scored.z, scored.bad(self.grader, threshold), scores)


def fit_unordered(
    values: np.ndarray,
    factors: FactorView,
    loadings: np.ndarray,
    uniqueness: np.ndarray,
    threshold: float,
    plain: bool,
) -> tuple[CellModel, Verdict]:
    """Fit rows in no order, and judge them, each held out.

    The factor model's covariance is `loadings @ loadings.T + diag(uniqueness)`. With `plain`, its
    predictions and z-scores stand whatever their law.
    """
    columns = describe_unordered(values, factors)
    active, start = columns.active, _start(values, columns, factors)
    plain = plain or len(values) < FEWEST_ROWS or len(active) == 0
    gaussian, non_gaussian = (True, False) if plain else _normality(values, columns, factors)
    fitted = None
    if not plain and len(active) <= len(values):
        fitted = fit_mixtures(start, _correlations(loadings[active], uniqueness[active]), gaussian)
    mixtures, predicted = fitted or (None, start.guess)
    tails = None
    if mixtures is not None or not gaussian:
        tails = Tails.fit(start.y, predicted, ~np.isnan(start.y) & ~start.exempt)
    scored = _Scored.of(columns, tails, values, predicted, factors)
    if mixtures is None:
        rivalry = _rivalry_among_factors(loadings[active], uniqueness[active])
    else:
        rivalry = _rivalry(mixtures.precision)
        mixtures = mixtures.for_new_rows()
    model = CellModel(columns, mixtures, tails, scored.grader(rivalry))
    occupied = ~np.isnan(start.y).all(axis=1)
    if tails is not None and occupied.sum() >= isolation.FEWEST_ROWS and len(active) > 1:
        rows = scored.cleaned(threshold)[occupied]
        model = replace(model, rows=Isolation.fit(rows, factors.row_scores[occupied], non_gaussian))
    return model, model._unordered_verdict(scored, factors, threshold)  # noqa: SLF001


def fit_ordered(
    values: np.ndarray, series: SeriesView, columns: Columns, timeline: Timeline, threshold: float
) -> tuple[CellModel, Verdict]:
    """Fit rows in time order, and judge them."""
    sound = np.where(series.faulty, np.nan, values)
    markov, predicted = fit_markov(sound, columns, series.times, timeline)
    y = columns.standardised(sound)
    counted = ~np.isnan(y) & ~in_states(sound, columns.states)[:, columns.active]
    tails = Tails.fit(y, predicted, counted)
    scored = _Scored.of(columns, tails, values, predicted, series)
    grader = scored.grader(markov.squared_partial_correlations)
    evidence = _row_evidence(scored.z, ~np.isnan(sound), threshold)
    model = CellModel(
        columns, markov, tails, grader, RowJudge.learn(evidence, np.empty((len(y), 0)))[0]
    )
    return model, model._ordered_verdict(scored, series, threshold)  # noqa: SLF001


def describe_unordered(values: np.ndarray, factors: FactorView) -> Columns:
    """The columns, without the cells that the factor model flags, unless those form a state."""
    flagged = ~np.isnan(values) & (np.abs(factors.z) > _SUSPECT)
    states = recurring_states(values, values - factors.expected, flagged)
    good = ~np.isnan(values) & (~flagged | in_states(values, states))
    return Columns.of(values, good, ColumnScales.of(values), states)


def describe_ordered(values: np.ndarray, states: np.ndarray) -> Columns:
    """The columns of series, which have NaN in their gaps and lasting faults."""
    scales = ColumnScales.of(values)
    with np.errstate(over="ignore"):
        good = np.abs(values - scales.centre) <= _STRAY * scales.spread
    return Columns.of(values, good | in_states(values, states), scales, states)


def _start(values: np.ndarray, columns: Columns, factors: FactorView) -> Start:
    active, y = columns.active, columns.standardised(values)
    exempt = in_states(values, columns.states)[:, active]
    trusted = exempt | ((np.abs(y) < _WILD) & (np.abs(factors.z[:, active]) <= _SUSPECT))
    deviation = np.broadcast_to(factors.error[active] / columns.spread[active], y.shape)
    guess = Predicted(np.nan_to_num(columns.standardised(factors.expected)), deviation)
    return Start(y, trusted, exempt, guess)


def _normality(values: np.ndarray, columns: Columns, factors: FactorView) -> tuple[bool, bool]:
    noisy = (factors.error > _EXACT * columns.spread) & (columns.spread > 0)
    counted = ~np.isnan(values) & (np.abs(factors.z) <= _SUSPECT) & noisy
    counted &= (factors.row_scores <= ROW_THRESHOLD)[:, None]
    found = normality(factors.z, counted)
    return found.all_gaussian and len(columns.states) == 0, found.mostly_non_gaussian


def _correlations(loadings: np.ndarray, uniqueness: np.ndarray) -> np.ndarray:
    covariance = loadings @ loadings.T + np.diag(uniqueness)
    spreads = np.sqrt(np.diag(covariance))
    return np.asarray(covariance / np.outer(spreads, spreads))


def _rivalry(precision: np.ndarray) -> np.ndarray:
    """Each column's largest squared partial correlation with another."""
    squares = precision**2 / np.outer(np.diag(precision), np.diag(precision))
    return np.asarray((squares - np.eye(len(squares))).max(axis=1, initial=0))


def _rivalry_among_factors(loadings: np.ndarray, uniqueness: np.ndarray) -> np.ndarray:
    if len(loadings) > 20 * (loadings.shape[1] + 1):  # so many share each factor that none leads it
        return np.zeros(len(loadings))
    return _rivalry(
        np.linalg.inv(_correlations(loadings, uniqueness) + 1e-12 * np.eye(len(loadings)))
    )


def _row_evidence(z: np.ndarray, counted: np.ndarray, threshold: float) -> np.ndarray:
    """The cells of a lasting fault speak of their column, and not of their rows."""
    return np.asarray(evidence_of(z * counted, counted, threshold))


class _Scored(NamedTuple):
    """Rows with their expected values and z-scores, in all columns."""

    columns: Columns
    values: np.ndarray
    expected: np.ndarray
    z: np.ndarray
    evidence: Evidence

    @classmethod
    def of(
        cls,
        columns: Columns,
        tails: Tails | None,
        values: np.ndarray,
        predicted: Predicted,
        view: FactorView | SeriesView,
    ) -> "_Scored":
        active, spread = columns.of_active, columns.spread[columns.active]
        y = columns.standardised(values)
        low, high = columns.standardised(np.array([columns.low, columns.high]))
        mean = predicted.mean.clip(low, high)
        # New values may have left the old bounds, which then say nothing of their errors.
        errors = y - np.where((y < low) | (y > high), predicted.mean, mean)
        counted = ~np.isnan(y)
        errors[~counted] = 0
        if isinstance(view, FactorView):  # a censored cell keeps the z-score that it has there
            expected, z = view.expected.copy(), view.z.copy()
        else:  # a constant column is expected to stay so
            expected, z = columns.as_constant(values)
        expected[:, active] = (columns.centre[active] + spread * mean).clip(
            columns.low[active], columns.high[active]
        )
        if tails is not None:
            units = np.maximum(tails.units(predicted), columns.floor[active] / spread)
            if isinstance(view, SeriesView):  # within a lasting fault, no neighbour can be trusted
                units[view.faulty[:, active]] = 1
            z[:, active] = np.where(counted, errors / units, z[:, active])
        if len(columns.states):
            z = np.where(in_states(values, columns.states), z.clip(-_PASSED, _PASSED), z)
        z = z.clip(-_LARGEST, _LARGEST, out=z)
        if isinstance(view, SeriesView):
            counted &= ~view.faulty[:, active]
        evidence = Evidence(z[:, active], errors, y, counted, isinstance(view, SeriesView))
        return cls(columns, values, expected, z, evidence)

    def cleaned(self, threshold: float) -> np.ndarray:
        """The standardised rows, with predictions for their gaps and flagged cells."""
        kept = self.evidence.counted & (np.abs(self.evidence.z) <= threshold)
        return np.where(
            kept, self.evidence.y, np.nan_to_num(self.columns.standardised(self.expected))
        )

    def grader(self, rivalry: np.ndarray) -> Grader:
        zero = self.columns.standardised(np.zeros((1, self.values.shape[1])))[0]
        return Grader.fit(self.evidence, rivalry, zero)

    def bad(self, grader: Grader, threshold: float) -> np.ndarray:
        bad = np.zeros(self.z.shape, bool)
        bad[:, self.columns.of_active] = grader.bad(self.evidence, threshold)
        return bad
