"""The solvers' tests that run wherever a matrix can live."""

import dataclasses
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import unmar
from benchmarks.scoring import duality_gap, error_over_oracle, relative_error
from tests.proofs import assert_proved
from unmar._views.state_map import LANE_HEIGHT
from unmar.datasets import make_exact_low_rank, make_low_rank


@pytest.mark.parametrize("shape", [(460, 460, 23), (120, 1700, 4)])
def test_planted_matrix_is_recovered_with_its_exact_support(backend, shape):
    problem = make_exact_low_rank(*shape)
    result = backend.pcp(problem.data)
    assert_proved(problem.data, result)
    assert result.rank == problem.rank
    assert relative_error(result.low_rank, problem.low_rank) < 1e-5
    assert np.array_equal(result.sparse != 0, problem.outliers)
    np.testing.assert_allclose(result.scores @ result.components, result.low_rank, atol=1e-12)
    np.testing.assert_allclose(
        result.components @ result.components.T, np.eye(result.rank), atol=1e-6
    )
    short = result.components if shape[0] >= shape[1] else result.scores.T
    assert (short.max(axis=1) > -short.min(axis=1)).all()
    truth = np.linalg.svd(problem.low_rank, compute_uv=False)[: problem.rank]
    np.testing.assert_allclose(result.singular_values, truth, rtol=1e-5)


def test_stable_program_is_certified_on_the_fused_path(backend):
    X = make_low_rank(700, 300, 5, missing=0.1).data
    result = backend.pcp(X, noise_std=0.1, tol=1e-4)
    assert_proved(X, result, 1e-4)
    assert result.rank == 5


def test_callback_sees_progress_and_can_stop_the_run(backend, base):
    seen = []
    with pytest.warns(unmar.ConvergenceWarning, match="callback"):
        result = backend.pcp(base[0], callback=lambda now: seen.append(now) or now.iteration == 3)
    assert [now.iteration for now in seen] == [1, 2, 3]
    assert result.convergence.status == "stopped"


def test_result_is_frozen_repeatable_and_independent_of_later_edits_to_the_input(backend, base):
    X = base[0]
    first, second = backend.pcp(X, tol=1e-2), backend.pcp(X.copy(), tol=1e-2)
    X[:] = 0
    for name in "low_rank", "sparse", "dual":
        assert np.array_equal(getattr(first, name), getattr(second, name))
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.result.rank = 1
    assert "rank         3" in repr(first.result)


def test_a_sentinel_in_many_cells_leaves_low_rank_unchanged(backend, problem):
    X, truth = problem
    X[np.abs(X - truth) > 1] = 9.96921e36
    assert relative_error(backend.pcp(X).low_rank, truth) < 1e-5


@pytest.mark.parametrize("flip", [False, True])
def test_an_empty_row_and_column_are_named_and_the_rest_is_solved(backend, base, flip):
    X, truth = (part.T.copy() for part in base) if flip else base
    X[5], X[:, 9] = np.nan, np.nan
    with pytest.warns(unmar.DataWarning) as caught:
        L = backend.pcp(X).low_rank
    assert ["row 5" in str(caught[0].message), "column 9" in str(caught[1].message)] == [True] * 2
    assert np.array_equal(np.isnan(L), np.isnan(X))
    assert np.nanmax(np.abs(L - truth)) < 1e-4


def test_ones_with_one_odd_cell(backend):
    X = np.ones((5, 10))
    X[2, 3] = 2
    result = backend.pcp(X)
    np.testing.assert_allclose(result.low_rank, 1, atol=1e-5)
    np.testing.assert_allclose(result.sparse, X - 1, atol=1e-5)


def test_float32_stays_float32_and_states_its_tolerance(backend, problem):
    X = problem[0].astype(np.float32)
    result = backend.pcp(X)
    assert {part.dtype.name for part in (result.low_rank, result.sparse, result.dual)} == {
        "float32"
    }
    assert "tolerance 1e-05" in result.convergence.message
    assert duality_gap(X, result.low_rank, result.dual, result.lam) <= 1e-5
    assert relative_error(result.low_rank, problem[1]) < 1e-4


def test_running_out_of_iterations_warns_and_reports_a_true_gap(backend, problem):
    X = problem[0]
    with pytest.warns(unmar.ConvergenceWarning, match="max_iter"):
        result = backend.pcp(X, max_iter=2)
    assert not result.convergence.converged
    assert result.convergence.n_iter == 2
    gap = duality_gap(X, result.low_rank, result.dual, result.lam)
    assert result.convergence.gap == pytest.approx(gap, rel=1e-4)
    np.testing.assert_allclose(result.low_rank + result.sparse, X, atol=1e-12)


def test_parts_add_up_and_agree_with_each_other(backend):
    X = make_low_rank(300, 30, 3, missing=0.1, mixed_units=True).data
    before, result = X.copy(), backend.decompose(X)
    seen = ~np.isnan(X)
    assert np.array_equal(X, before, equal_nan=True)
    np.testing.assert_allclose((result.low_rank + result.sparse + result.residual)[seen], X[seen])
    np.testing.assert_allclose(result.center + result.scores @ result.components, result.low_rank)
    np.testing.assert_allclose(result.components @ result.components.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(result.scores.var(axis=0), result.explained_variance, rtol=0.02)
    assert np.array_equal(result.outliers, np.abs(result.z_scores) > result.threshold)
    assert np.array_equal(result.outliers, result.sparse != 0)
    assert np.array_equal(result.cleaned, np.where(result.flags < 4, X, result.expected))
    np.testing.assert_allclose(result.expected[~seen], result.low_rank[~seen], rtol=0.05, atol=0.05)


@pytest.mark.parametrize("backend", ["memory"], indirect=True)
def test_noisy_base_has_rank_three_and_about_five_percent_flagged(backend, base):
    result = backend.decompose(base[0] + 0.1 * np.random.default_rng(1).normal(size=(100, 80)))
    assert result.rank == 3
    assert result.outliers.mean() == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize("backend", ["memory", "disk"], indirect=True)
def test_a_broken_relation_is_flagged_though_each_series_stays_in_range(backend):
    rng = np.random.default_rng(0)
    wave = np.sin(np.arange(400) / 7)
    X = np.outer(wave, [1, 2, -1, 0.5]) + 0.02 * rng.normal(size=(400, 4))
    X[123, 1] *= -1
    assert np.argwhere(backend.decompose(X).outliers).tolist() == [[123, 1]]


@pytest.mark.parametrize("backend", ["strict"], indirect=True)
def test_nonnegative_keeps_expected_values_from_going_below_zero(backend):
    rng = np.random.default_rng(2)
    truth = rng.exponential(size=(400, 3)) ** 2 @ rng.random((3, 20)) ** 3
    X = np.where(rng.random(truth.shape) < 0.1, np.nan, truth + 0.2 * rng.normal(size=truth.shape))
    free, bounded = (backend.decompose(X, nonnegative=flag).low_rank for flag in (False, True))
    assert free.min() < 0 == bounded.min()
    assert relative_error(bounded, truth) < relative_error(free, truth) < 0.05


def test_decompose_warns_when_it_runs_out_of_iterations(backend, base):
    with pytest.warns(unmar.ConvergenceWarning):
        assert not backend.decompose(base[0], max_iter=2).convergence.converged


def test_a_slow_problem_is_certified_through_the_waves_and_the_polish(backend):
    X = make_low_rank(90, 24, 2, noise_std=0.3, missing=0.05).data
    result = backend.pcp(X, tol=2e-4)
    assert_proved(X, result, 2e-4)
    assert result.convergence.n_iter > 35


def test_whole_numbers_are_solved_in_float64(backend, base):
    X = np.rint(1000 * base[0]).astype(np.int16)
    assert_proved(X, backend.pcp(X, tol=1e-3), 1e-3)


@pytest.mark.parametrize("call", ["pcp", "decompose"])
def test_an_infinite_cell_is_refused(backend, base, call):
    X = base[0].T.copy()
    X[70, 91] = np.inf
    with pytest.raises(unmar.InputError, match="row 70, column 91 is infinite"):
        getattr(backend, call)(X)


@pytest.mark.parametrize("size", [(1100, 200, 5), (70, 400, 3)])
def test_decompose_gives_the_answer_that_it_gives_in_memory(backend, size):
    problem = make_low_rank(*size, missing=0.1, bad_rows=0.03, mixed_units=True, random_state=4)
    result, usual = backend.decompose(problem.data), unmar.decompose(problem.data)
    assert error_over_oracle(result.low_rank, problem) < 1.2
    assert np.array_equal(result.outlier_rows, problem.outlier_rows)
    good = ~problem.outlier_rows
    assert np.mean(result.outliers[good] != usual.outliers[good]) < 1e-4
    assert np.abs((result.low_rank - usual.low_rank) / problem.noise_std)[good].max() < 0.1
    for name in "row_scores", "score_distances", "orthogonal_distances":
        np.testing.assert_allclose(getattr(result, name)[good], getattr(usual, name)[good], 0.02)
    assert repr(result.result).splitlines()[4] == repr(usual).splitlines()[4]


def test_detection_limits_per_cell_and_rank_zero_match_memory(backend, tmp_path):
    X = make_low_rank(300, 20, 2, corruption=0.02).data + 4
    limits = np.where(X < 3.3, 3.3, np.nan)
    for options in {"detection_limit": limits}, {"detection_limit": 3.3, "rank": 0}:
        result = backend.decompose(X, **options, checkpoint=tmp_path / str(len(options)))
        usual = unmar.decompose(X, **options)
        np.testing.assert_allclose(result.cleaned, usual.cleaned, atol=1e-6)


def test_the_estimator_takes_the_same_input_without_loading_it(backend):
    X = make_low_rank(300, 30, 3, missing=0.05).data
    given, usual = backend.put(X), unmar.RobustPCA().fit(X)
    model = unmar.RobustPCA().fit(given)
    scores = model.transform(given)
    np.testing.assert_allclose(backend.take(scores), usual.transform(X), atol=1e-6)
    rows = backend.take(model.inverse_transform(scores), check=backend.name != "disk")
    np.testing.assert_allclose(rows, usual.decompose(X).low_rank, atol=1e-6)
    assert model.score(given) == pytest.approx(usual.score(X))


@pytest.mark.parametrize("call", ["pcp", "decompose"])
def test_an_interrupted_run_continues_from_its_checkpoint(
    backend, base, call, tmp_path, monkeypatch
):
    monkeypatch.setattr("unmar._blocks.checkpoint._WORK_PER_SAVE", 0)
    X = base[0] + (call == "decompose") * 0.1 * np.random.default_rng(1).normal(size=(100, 80))
    solve, seen = getattr(backend, call), []

    def interrupt(now):
        if now.iteration == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solve(X, checkpoint=tmp_path / "run", callback=interrupt)
    resumed = solve(X, checkpoint=tmp_path / "run", callback=seen.append)
    whole = solve(X, callback=lambda now: None)
    assert seen[0].iteration == 5
    assert resumed.convergence.n_iter == whole.convergence.n_iter
    np.testing.assert_allclose(resumed.low_rank, whole.low_rank, atol=1e-9)


def test_results_are_written_block_by_block_and_drawn(backend, base, tmp_path):
    for answer in backend.pcp(base[0].T, tol=1e-2), backend.decompose(base[0][:, :40]):
        answer.result.to_npy("sparse", tmp_path / "S.npy")
        assert np.array_equal(np.load(tmp_path / "S.npy"), answer.sparse)
        axes = unmar.plot.parts(answer.result, Figure().subplots(1, 3))
        assert np.array_equal(axes[2].images[0].get_array() != 0, answer.sparse != 0)
    shown = unmar.plot.flags(answer.result, Figure().subplots()).images[0].get_array()
    high_bars = shown[1::LANE_HEIGHT].min(axis=2) < 255
    assert np.array_equal(high_bars, answer.outliers.T)


def test_results_survive_pickling_as_between_processes(backend, base):
    if backend.name in ("cluster", "strict"):
        pytest.skip("these arrays are bound to a client, or cannot be pickled themselves")
    for answer in backend.pcp(base[0], tol=1e-2), backend.decompose(base[0]):
        copy = pickle.loads(pickle.dumps(answer.result))
        assert np.array_equal(backend.take(copy.sparse, check=False), answer.sparse)
