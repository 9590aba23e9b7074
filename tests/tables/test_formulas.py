"""The fast formulas against dense linear algebra."""

import numpy as np
import pytest
from scipy.linalg import toeplitz

from unmar._cells import mixture
from unmar._cells.field import Effort, Field
from unmar._events.faults import shape_of
from unmar._events.scan import Scan

SERIES, STEPS = 3, 60


@pytest.fixture(params=[(), (1, 2, 7), (1, 3, 20)], ids=str)
def field(request):
    rng, lags = np.random.default_rng(0), np.array(request.param, int)
    root = rng.normal(size=(SERIES, SERIES)) + 2 * np.eye(SERIES)
    own = rng.uniform(0.1, 0.3, (SERIES, len(lags)))
    cross = 0.1 * rng.normal(size=(SERIES, SERIES)) * bool(len(lags))
    return Field(lags, own, rng.normal(size=SERIES), cross, root @ root.T)


def dense(field):
    """Q and b of the density exp(-x'Q x / 2 + b'x) of all cells, series after series."""

    def shift(lag):
        return np.eye(STEPS)[np.maximum(np.arange(STEPS) - lag, 0)]

    A = np.eye(SERIES * STEPS) - np.kron(field.cross, shift(1))
    for lag, weights in zip(field.lags, field.own.T, strict=True):
        A -= np.kron(np.diag(weights), shift(lag))
    P = np.kron(field.precision, np.eye(STEPS))
    return A.T @ P @ A, A.T @ P @ np.repeat(field.intercept, STEPS)


def test_a_cell_is_predicted_by_its_conditional_mean_given_all_others(field):
    Q, b = dense(field)
    x = np.random.default_rng(1).normal(size=(SERIES, STEPS))
    others = Q - np.diag(np.diag(Q))
    expected = ((b - others @ x.ravel()) / np.diag(Q)).reshape(x.shape)
    found = x - field.gradient(field.innovations(x)) / field.information[:, None]
    np.testing.assert_allclose(found[:, 1:-20], expected[:, 1:-20])


def test_a_fill_is_the_joint_conditional_mean(field):
    (Q, b), rng = dense(field), np.random.default_rng(2)
    x, free = rng.normal(size=(SERIES, STEPS)), rng.random((SERIES, STEPS)) < 0.15
    free[1, 20:35] = free[:, 40:44] = True
    free[:, 0] = False
    F = free.ravel()
    expected = np.linalg.solve(Q[np.ix_(F, F)], b[F] - Q[np.ix_(F, ~F)] @ x[~free])
    innovations = field.fill(x, free, Effort(200, 1e-18))
    np.testing.assert_allclose(x[free], expected, atol=1e-6)
    np.testing.assert_allclose(innovations, field.innovations(x), atol=1e-9)


def test_a_cell_beside_a_gap_has_the_variance_of_the_dense_law():
    chain = Field(np.array([1]), np.full((3, 1), 0.9), np.zeros(3), np.zeros((3, 3)), np.eye(3))
    free = np.zeros((SERIES, STEPS), bool)
    free[0, 20:26] = True
    Q, kept = dense(chain)[0], chain.kept_information(free)
    for step in 19, 22, 26, 40:
        unknown = np.union1d(np.arange(20, 26), step)
        variances = np.diag(np.linalg.inv(Q[np.ix_(unknown, unknown)]))
        assert 1 / kept[0, step] == pytest.approx(variances[unknown == step][0])


def test_a_fitted_row_is_predicted_as_if_it_had_been_left_out():
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(25, 4)) @ rng.normal(size=(4, 4))
    whole = mixture.Component(1.0, np.zeros(4), rows.T @ rows / 25, np.full(25, 1 / 25))
    trusted = np.ones(rows.shape, bool)
    found = mixture.predict((whole,), rows, trusted, mixture.Shape(), np.arange(25)).mean
    for i, j in np.ndindex(5, 4):
        rest, others = np.delete(rows, i, axis=0), np.arange(4) != j
        slopes = np.linalg.lstsq(rest[:, others], rest[:, j])[0]
        assert found[i, j] == pytest.approx(rows[i, others] @ slopes)


@pytest.mark.parametrize("kind", ["shift", "drift"])
def test_the_scan_is_generalised_least_squares(kind):
    e, a = np.random.default_rng(4).normal(size=200), np.array([1, -0.6, -0.2])
    whiten = toeplitz(np.pad(a, (0, 197)), np.eye(200)[0])
    starts, stops = np.array([10, 50, 90]), np.array([13, 150, 120])
    found = Scan(e, a).fitted(kind, starts, stops)
    for start, stop, size, statistic in zip(*found, strict=True):
        shape = whiten @ np.pad(shape_of(kind, stop - start), (start, 200 - stop))
        (best,), (left,), *_ = np.linalg.lstsq(shape[:, None], whiten @ e)
        assert size == pytest.approx(best)
        assert statistic == pytest.approx(np.sum((whiten @ e) ** 2) - left)


@pytest.mark.parametrize("seed", range(5))
def test_the_scan_finds_the_best_of_all_stretches(seed):
    rng = np.random.default_rng(seed)
    e, start = rng.normal(size=300), rng.integers(20, 200)
    e[start : start + rng.integers(8, 80)] += 2.5
    scan = Scan(e, np.array([1, -0.2]))
    every = scan.fitted("shift", *np.triu_indices(301, 5))
    proposed = scan.proposals(1.0, np.empty(0, int), 150)["shift"]
    best = proposed.statistic.argmax()
    found = scan.refined("shift", proposed.start[best], proposed.stop[best])
    assert found == (every.start[every.statistic.argmax()], every.stop[every.statistic.argmax()])
