import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmar._blocks.protocol import Room
from unmar._lowrank.model import Limits
from unmar._lowrank.norm import norm_bound
from unmar._lowrank.rules import Program, PursuitStep, TrimmedStep


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.0, 0.7]),
    st.sampled_from([1.0, 1.5]),
    st.sampled_from([np.float32, np.float64]),
)
def test_fused_pursuit_step_matches_the_portable_one(seed, noise, relax, dtype):
    rng = np.random.default_rng(seed)
    x, z, low = rng.standard_normal((3, *rng.integers(1, 40, 2)))
    x[rng.random(x.shape) < 0.1] = np.nan
    x[rng.random(x.shape) < 0.05] = 1e9
    answers = []
    for fused in False, True:
        step = PursuitStep(Program(0.8, 0.3, noise, 100.0, fused), 0.5, 0.7, relax)
        state = z.astype(dtype)
        answers.append((step.apply(x, state, low.astype(dtype)), state))
    tolerance = 1e3 * float(np.finfo(dtype).eps)
    np.testing.assert_allclose(answers[0][1], answers[1][1], atol=tolerance)
    assert answers[0][0] == pytest.approx(answers[1][0], rel=tolerance, abs=tolerance)


@given(
    st.integers(0, 10**6),
    st.floats(0.1, 1.3),
    st.sampled_from([1e-7, 1e-3, 0.1]),
    st.sampled_from([1e5, 1e6, 3e6, 1e9]),
)
def test_norm_is_bounded_from_above_with_the_gram_matrix_whole_or_in_panels(seed, rest, tilt, room):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((rows, 20)))[0] for rows in (50, 260))
    Y = (left * np.r_[np.ones(3), rest * np.linspace(1, 0, 17)]) @ right.T
    Y += tilt * rng.standard_normal(Y.shape) / 40
    whole = Y.T @ Y

    def gram(columns, precision, vectors):
        image = None if vectors is None else vectors.T @ whole
        return whole[columns.start :, columns].astype(precision), image

    bound, truth = norm_bound(gram, right[:, :3], Room(0, room)), np.linalg.norm(Y, 2)
    assert truth - 1e-14 <= bound <= 1.5 * truth
    if rest < 0.99 and tilt == 1e-7:
        assert bound == pytest.approx(truth, abs=1e-10)


@given(st.integers(0, 10**6), st.sampled_from([np.float32, np.float64]))
def test_fused_trimmed_step_matches_the_portable_one(seed, dtype):
    rng = np.random.default_rng(seed)
    x, low = 2 * rng.standard_normal((2, *rng.integers(1, 40, 2)))
    x[rng.random(x.shape) < 0.1] = np.nan
    x[rng.random(x.shape) < 0.05] = 1e300
    centre, scale = rng.uniform(0.5, 2, (2, x.shape[1]))
    states = np.empty((2, *x.shape), dtype)
    sums = [
        TrimmedStep(centre, scale, Limits(), fused).apply(x, state, low.astype(dtype))
        for fused, state in zip((False, True), states, strict=True)
    ]
    for pair in sums, states:
        np.testing.assert_allclose(*pair, atol=1e4 * np.finfo(dtype).eps)
