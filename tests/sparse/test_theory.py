import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unmar
from benchmarks import referee
from benchmarks.sparse_cases import oracle_mean
from unmar import theory
from unmar.datasets import make_sparse_mean, make_sparse_spike


def excess(n, d, k, rho, seed=0):
    X = make_sparse_spike(n, d, k, rho=rho, adversary="none", random_state=seed).data
    return X.T @ X / n - np.eye(d)


def assert_brackets(bounds, truth, tol):
    assert bounds.lower - 1e-6 <= truth <= bounds.upper + 1e-6
    assert bounds.upper - bounds.lower <= tol * abs(bounds.upper) + 1e-8


@pytest.mark.parametrize("rho", [0, 2])
@pytest.mark.parametrize("k", [1, 2.5, 12])
def test_cvxpy_lies_inside_the_bounds_of_the_norms(rho, k):
    M = excess(40, 12, 3, rho)
    assert_brackets(theory.xk_norm(M, k), referee.norm(M, k, solver="CLARABEL"), 1e-3)
    assert_brackets(theory.wk_norm(M, k), referee.norm(M, k, "W", solver="CLARABEL"), 1e-3)
    assert_brackets(
        theory.sparse_pca_relaxation(-M, k), referee.relaxation(-M, k, solver="CLARABEL"), 1e-3
    )


@given(st.integers(1, 9), st.integers(1, 4), st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e9]))
def test_maximizers_are_feasible_and_attain_the_lower_bound(d, k, seed, size):
    M = np.random.default_rng(seed).normal(size=(d, d)) * size
    M += M.T
    for bounds, trace, radius in (theory.xk_norm(M, k), 1, k), (theory.wk_norm(M, k), 2, 3 * k):
        values = np.linalg.eigvalsh(bounds.maximizer)
        assert -1e-9 <= values[0] <= values[-1] <= 1 + 1e-9
        assert values.sum() <= trace + 1e-9
        assert np.abs(bounds.maximizer).sum() <= radius + 1e-9
        assert bounds.sign * np.vdot(M, bounds.maximizer) == pytest.approx(
            bounds.lower, abs=1e-9 * size
        )


def test_known_values():
    assert theory.uk_norm([1, -4, 2, 3], 2).lower == pytest.approx(5)
    assert theory.xk_norm(np.diag([0.2, 1.1, 1]) - np.eye(3), 2).lower == pytest.approx(0.8)
    v = np.array([0.6, 0.8, 0, 0])
    assert theory.wk_norm(np.outer(v, v), 2).upper == pytest.approx(1, rel=1e-3)
    assert theory.loss([1, 0], [-1, 1]) == pytest.approx(0.5**0.5)
    assert theory.sample_size("mean", 1000, 10) == pytest.approx(49_000, rel=0.01)


def test_a_spike_among_a_thousand_features_is_certified():
    M = excess(1000, 1000, 10, 2)
    bounds = theory.xk_norm(M, 10)
    assert bounds.converged
    assert theory.sparse_eigenvector(M, 10).lower <= bounds.upper <= 1.001 * bounds.lower


def test_pitprops_optima_are_bounded_and_found(real):
    M = pd.read_csv(real("tables/pitprops.csv"), index_col=0)
    optima = [1.9540, 2.4753, 2.9375, 3.4062, 3.7710, 3.9962, 4.0686, 4.1386, 4.1726]
    for k, optimum in enumerate(optima, 2):
        found = theory.sparse_eigenvector(M, k)
        assert found.upper >= optimum - 5e-5
        assert found.maximizer @ M.to_numpy() @ found.maximizer == pytest.approx(optimum, abs=5e-5)
        assert np.count_nonzero(found.maximizer) == k


@pytest.mark.parametrize("contamination", [0, 0.13, 0.4])
def test_weight_projection_agrees_with_cvxpy(contamination):
    y, w = np.random.default_rng(0).normal(0, 0.05, 30), cp.Variable(30, nonneg=True)
    limits = [cp.sum(w) == 1, w <= 1 / (30 * (1 - contamination))]
    cp.Problem(cp.Minimize(cp.sum_squares(w - y)), limits).solve()
    np.testing.assert_allclose(theory.project_weights(y, contamination), w.value, atol=1e-5)


def test_naive_prune_removes_far_rows_and_no_good_one():
    problem = make_sparse_mean(300, 20, 3, strength=1e200)
    assert np.array_equal(theory.naive_prune(problem.data), ~problem.outlier_rows)


def test_cvxpy_lies_inside_the_bounds_of_the_weight_programs():
    X = make_sparse_spike(60, 6, 2, strength=0.5).data
    for result, options in [
        (unmar.detect_spike(X, 2, method="sdp", rule="printed", rho=2), {}),
        (unmar.detect_spike(X, 2, method="sdp"), {"signs": (1,)}),
        (unmar.sparse_pca(X, 2, method="sdp", rho=2), {"rho": 2}),
    ]:
        assert_brackets(
            result.bounds, referee.weights_program(X, 2, 0.1, solver="CLARABEL", **options), 0.01
        )
        assert result.weights.sum() == pytest.approx(1)
        assert 0 <= result.weights.min() <= result.weights.max() <= 1 / 54 + 1e-12


@pytest.mark.parametrize("adversary", ["cluster", "point", "many"])
def test_the_oracle_is_complete_and_its_cuts_are_sound(adversary):
    problem = make_sparse_mean(2000, 12, 2, adversary=adversary, strength=5)
    good, uniform = ~problem.outlier_rows / 1800, np.full(2000, 1 / 2000)
    assert theory.separation_oracle(problem.data, good, 2, threshold=0.3).accepted
    for mix in 0, 0.5:
        weights = mix * good + (1 - mix) * uniform
        answer = theory.separation_oracle(problem.data, weights, 2, threshold=0.3)
        assert not answer.accepted
        assert answer.coefficients @ weights + answer.offset == pytest.approx(0, abs=1e-9)
        assert answer.coefficients @ good + answer.offset < 0


def test_cutting_planes_reach_accepted_weights_or_say_that_there_are_none():
    problem = make_sparse_mean(400, 12, 2, strength=8)
    found = theory.cutting_plane(problem.data, 2, threshold=0.4)
    assert (found.status, found.n_cuts > 0) == ("accepted", True)
    assert found.weights[problem.outlier_rows].sum() < 0.01
    assert theory.cutting_plane(3 * problem.data, 2, threshold=0.4).status == "infeasible"


def test_tournaments_pick_the_truth_and_refuse_large_problems():
    problem = make_sparse_mean(1000, 4, 1, strength=6)
    assert np.linalg.norm(theory.mean_tournament(problem.data, 1).winner - problem.truth) < 0.3
    spiked, null = (make_sparse_spike(1500, 5, 2, rho=rho, contamination=0.03) for rho in (3, 0))
    assert (
        theory.loss(theory.detection_tournament(spiked.data, 2, 3).winner, spiked.truth[0]) < 1e-6
    )
    assert not theory.detection_tournament(null.data, 2, 3).winner.any()
    with pytest.raises(unmar.InputError, match="limit of 2000"):
        theory.mean_tournament(make_sparse_mean(100, 50, 5).data, 5)


def test_algorithm_2_is_near_the_oracle_where_the_printed_rule_and_algorithm_5_are_not():
    errors = []
    for seed in range(4):
        problem = make_sparse_mean(1000, 50, 5, random_state=seed)
        options = [{"method": "sdp"}, {"method": "sdp", "rule": "printed"}, {"method": "threshold"}]
        means = [unmar.sparse_mean(problem.data, 5, **each).mean for each in options]
        errors.append(np.linalg.norm([*means, oracle_mean(problem)] - problem.truth, axis=1))
    calibrated, printed, plain, oracle = np.mean(errors, axis=0)
    assert calibrated <= 1.6 * oracle
    assert min(printed, plain) > 5 * oracle


def test_algorithm_4_recovers_the_spike_beside_a_decoy_without_being_told_rho():
    problems = [make_sparse_spike(1000, 50, 5, random_state=seed) for seed in range(3)]
    results = [unmar.sparse_pca(problem.data, 5, method="sdp") for problem in problems]
    assert (
        np.mean(
            [
                theory.loss(r.components[0], p.truth[0])
                for r, p in zip(results, problems, strict=True)
            ]
        )
        <= 0.12
    )
    assert results[0].rho == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize(("rho", "adversary"), [(2, "decoy"), (0, "decoy"), (0, "inflate")])
def test_algorithm_3_decides_at_ten_percent_contamination(rho, adversary):
    X = make_sparse_spike(1000, 30, 4, rho=rho, adversary=adversary).data
    assert unmar.detect_spike(X, 4, method="sdp").detected == (rho > 0)


def test_the_papers_method_refuses_what_it_cannot_do():
    with pytest.raises(unmar.InputError, match="default method"):
        unmar.sparse_pca(np.zeros((10, 5000)), 3, method="sdp")
    with pytest.raises(unmar.InputError, match="standardise"), pytest.warns(unmar.DataWarning):
        unmar.sparse_mean(100 * make_sparse_mean(100, 10, 2).data, 2, method="sdp")
