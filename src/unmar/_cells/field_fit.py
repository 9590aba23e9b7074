"""One M step for a `Field`: weighted least squares on series whose free cells have been filled."""

import numpy as np

from unmar._cells.field import Field

_NU = 4.0
"""Steps are weighed as by Student's t, at half strength: in full, storms are fitted too little."""
_RIDGES = np.geomspace(1e-4, 10, 11)
"""For B, as shares of the number of steps. Generalised cross-validation chooses."""
_SHRINKAGE = 2.0
"""Times series over steps: the share of the innovations' covariance that its factors supply."""
_LARGEST_GROUP = 100
"""Columns in one field. It costs their square, and more predictors than this add little."""


def related_groups(y: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """Split columns into groups that are small enough, keeping like ones together.

    The columns are halved along the second principal component of their correlations, in turn.
    """
    if len(columns) <= _LARGEST_GROUP:
        return [columns] if len(columns) else []
    x = np.nan_to_num(y[:: len(y) // 500 + 1, columns]).clip(-3, 3)
    x -= x.mean(axis=0)
    rows = np.linalg.eigh(x @ x.T)[1]
    loadings = rows[:, -2:].T @ x
    order = np.argsort(np.arctan(loadings[0] / (loadings[1] + 1e-300)), kind="stable")
    halves = np.array_split(columns[order], 2)
    return [group for half in halves for group in related_groups(y, np.sort(half))]


def fit_field(
    x: np.ndarray, counted: np.ndarray, lags: np.ndarray, earlier: Field | None
) -> tuple[Field, float]:
    """Fit the `counted` cells. Also return the share of their errors that the fit has absorbed.

    The own lags are regressed given the other series' innovations, as that is how a cell will be
    predicted. That needs a first fit, so without an `earlier` one there are two rounds.
    """
    width = len(x)
    field = earlier or Field(
        lags, np.zeros((width, len(lags))), np.zeros(width), np.zeros((width, width)), np.eye(width)
    )
    e = x if earlier is None else earlier.innovations(x)
    weights = counted.mean(axis=0) > 0.25  # a step that is mostly filled only repeats the model
    weights = weights * (1.0 if earlier is None else _step_weights(earlier, e, counted))
    if weights.sum() < 1:
        weights = np.ones(x.shape[1])
    for _ in range(2 if earlier is None and len(lags) else 1):
        own, intercept = _own_lags(field, x, e, weights * counted)
        rest = Field(lags, own, intercept, 0 * field.cross, field.precision).innovations(x)
        cross, freedom = field.cross, 0.0
        if len(lags) and width > 1:
            cross, freedom = _cross_lag(x, rest, weights)
            rest -= cross @ _lagged(x, 1)
        precision, share = _precision(rest, counted, weights)
        field, e = Field(lags, own, intercept, cross, precision), rest
    parameters = 1 + len(lags) + freedom + (1 - share) * (width - 1)
    return field, float(min(parameters / weights.sum(), 0.6))


def _step_weights(field: Field, e: np.ndarray, counted: np.ndarray) -> np.ndarray:
    cells = counted.sum(axis=0)
    distances = np.einsum("jt,jt->t", field.precision @ e, e) * (cells > 0)
    distances = distances / max(distances.sum(), 1e-300) * cells.sum()
    weights = (_NU + cells) / (_NU + distances)
    return np.asarray(np.sqrt(weights / weights.mean()))


def _lagged(x: np.ndarray, lag: int) -> np.ndarray:
    return np.concatenate([np.repeat(x[..., :1], lag, axis=-1), x[..., :-lag]], axis=-1)


def _own_lags(
    field: Field, x: np.ndarray, e: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move a and c by a ridge regression of what the other series leave of each innovation."""
    lags, length = field.lags, x.shape[1]
    unexplained = field.precision @ e / np.diag(field.precision)[:, None]
    coefficients = np.column_stack([field.own, field.intercept])
    longest = lags.max(initial=0)
    past = np.ones((len(lags) + 1, length))
    for j, series in enumerate(x):
        padded = np.concatenate([np.full(longest, series[0]), series])
        for k, lag in enumerate(lags):
            past[k] = padded[longest - lag : longest - lag + length]
        weighted = past * weights[j]
        target = unexplained[j] + coefficients[j] @ past
        # The prior on a coefficient has unit variance, so the ridge is the noise's variance.
        steps = np.diff(series)
        ridge = weights[j, 1:] @ (steps * steps) / max(weights[j].sum(), 1) + 1e-12
        normal = weighted @ past.T + ridge * np.eye(len(past))
        coefficients[j] = np.linalg.solve(normal, weighted @ target)
    return coefficients[:, :-1], coefficients[:, -1]


def _cross_lag(x: np.ndarray, rest: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """B, and its degrees of freedom for each series (Golub, Heath and Wahba, 1979)."""
    before = _lagged(x, 1)
    weighted = before * weights
    count = weights.sum()
    values, vectors = np.linalg.eigh(weighted @ before.T)
    values = np.maximum(values, 0)
    along = vectors.T @ (weighted @ rest.T)
    inverses = 1 / (values + count * _RIDGES[:, None])
    freedom = inverses @ values
    explained = (2 * inverses - values * inverses**2) @ along**2
    left = np.maximum((rest * rest) @ weights - explained, 1e-300)
    scores = np.log(left).mean(axis=1) - 2 * np.log(np.maximum(1 - freedom / count, 0.01))
    best = scores.argmin()
    return ((vectors * inverses[best]) @ along).T, float(freedom[best])


def _precision(e: np.ndarray, counted: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of a covariance that is shrunk towards its own factor model, and that share."""
    width, count = len(e), weights.sum()
    covariance = (e * weights) @ e.T / count
    spreads = np.sqrt(np.diag(covariance) + 1e-18)
    correlation = covariance / np.outer(spreads, spreads)
    # Filled cells have no noise of their own, which EM adds back: for each, 1 / P_jj.
    filled = 1 - np.clip(counted @ weights / count, 0.2, 1)
    alone = 1 / np.diag(np.linalg.inv(correlation + 1e-9 * np.eye(width)))
    correlation += np.diag(alone * filled / (1 - filled))
    values, vectors = np.linalg.eigh(correlation)
    above_noise = values > (1 + np.sqrt(width / count)) ** 2  # the edge of Marchenko and Pastur
    common = (vectors * values * above_noise) @ vectors.T
    target = common + np.diag(np.diag(correlation - common))
    share = min(_SHRINKAGE * width / count, 1.0)
    shrunk = (1 - share) * correlation + share * target + 1e-7 * np.eye(width)
    return np.linalg.inv(shrunk) / np.outer(spreads, spreads), share
