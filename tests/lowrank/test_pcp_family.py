"""Complex matrices, outlier pursuit and square-root PCP."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unmar
from benchmarks import referee
from benchmarks.scoring import relative_error
from tests.proofs import assert_proved
from unmar.datasets import make_exact_low_rank


def normal(rng, shape, kind=float):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind is complex else 0)


def bad_cells(m, n, rank, kind=complex):
    rng = np.random.default_rng(0)
    L, bad = normal(rng, (m, rank), kind) @ normal(rng, (rank, n), kind), rng.random((m, n)) < 0.05
    return L + 10 * bad * normal(rng, (m, n), kind), L, bad


def bad_rows(m, n, rank, share):
    """The bad rows are as long as the good ones, so only their direction gives them away."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n))
    bad = rng.permutation(m) < round(share * m)
    X[bad] = np.sqrt(rank) * rng.normal(size=(bad.sum(), n))
    return X, bad


@pytest.mark.parametrize(
    ("kind", "errors", "noise_std"),
    [
        (complex, "cells", 0.0),
        (complex, "rows", 0.2),
        (complex, "cells", "auto"),
        (float, "rows", 0.0),
        (float, "columns", 0.0),
        (float, "cells", "auto"),
        (float, "columns", "auto"),
    ],
)
def test_small_cases_agree_with_cvxpy(kind, errors, noise_std):
    rng = np.random.default_rng(1)
    X = bad_cells(9, 6, 1, kind)[0] + 0.2 * normal(rng, (9, 6), kind)
    X[2, 3] = X[7, 0] = np.nan
    result = unmar.pcp(X, errors=errors, noise_std=noise_std, tol=1e-8)
    nu = "auto" if noise_std == "auto" else result.noise_penalty
    best, L, S = referee.pursuit(X, result.lam, errors, nu)
    assert result.objective == pytest.approx(best, rel=1e-6)
    np.testing.assert_allclose(result.low_rank, L, atol=0.01)
    np.testing.assert_allclose(result.sparse, S, atol=0.01)
    assert_proved(X, result, 1e-8, errors, noise_std)


@settings(max_examples=30)
@given(
    st.tuples(st.integers(1, 10), st.integers(1, 10)),
    st.sampled_from([float, complex]),
    st.sampled_from(["cells", "rows", "columns"]),
    st.sampled_from([0.0, 0.1, "auto"]),
    st.integers(0, 10**6),
)
def test_any_small_matrix_is_certified_under_any_penalty(shape, kind, errors, noise_std, seed):
    rng = np.random.default_rng(seed)
    X = normal(rng, shape, kind) * rng.standard_t(2, shape) * (rng.random(shape) < 0.8)
    result = unmar.pcp(X, errors=errors, noise_std=noise_std)
    assert_proved(X, result, 1e-6, errors, noise_std)
    np.testing.assert_allclose(result.scores @ result.components, result.low_rank, atol=1e-9)
    if noise_std == 0:
        assert np.linalg.norm(X - result.low_rank - result.sparse) <= 2e-5 * np.linalg.norm(X)


def test_a_planted_complex_matrix_is_recovered_with_its_support(backend):
    X, L, bad = bad_cells(70, 90, 2)
    result = backend.pcp(X)
    assert_proved(X, result)
    assert relative_error(result.low_rank, L) < 1e-5
    assert np.array_equal(result.sparse != 0, bad)
    components = result.components
    np.testing.assert_allclose(components @ components.conj().T, np.eye(2), atol=1e-6)


@pytest.mark.parametrize(("dtype", "tol"), [("complex128", 1e-6), ("complex64", 1e-5)])
def test_a_large_complex_file_keeps_its_type_through_a_small_memory(dtype, tol, tmp_path):
    X, L, _ = bad_cells(700, 290, 3)
    np.save(tmp_path / "X.npy", X := X.astype(dtype))
    result = unmar.pcp(tmp_path / "X.npy", memory="4MB", checkpoint=tmp_path / "run")
    assert {part.dtype.name for part in (result.low_rank, result.sparse, result.dual)} == {dtype}
    assert_proved(X, result, 10 * tol if dtype == "complex64" else tol)
    assert relative_error(result.low_rank, L) < 20 * tol


def test_a_complex_frame_comes_back_as_one_and_other_methods_refuse_it():
    frame = pd.DataFrame(bad_cells(40, 30, 1)[0]).add_prefix("coil ")
    assert unmar.pcp(frame).low_rank.equals(
        pd.DataFrame(unmar.pcp(frame.to_numpy()).low_rank, columns=frame.columns)
    )
    with pytest.raises(unmar.InputError, match="only pcp takes"):
        unmar.decompose(frame)


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("size", [(200, 200, 10), (1000, 30, 3), (100, 500, 4)])
def test_the_default_weight_finds_exactly_the_bad_rows(size, share):
    X, bad = bad_rows(*size, share)
    result = unmar.pcp(X, errors="rows")
    assert_proved(X, result, errors="rows")
    assert result.rank == size[2]
    assert np.array_equal(result.sparse.any(axis=1), bad)
    assert relative_error(result.low_rank[~bad], X[~bad]) < 1e-5


def test_bad_columns_are_found_wherever_the_matrix_lives(backend):
    X, bad = bad_rows(70, 160, 2, 0.1)
    result = backend.pcp(X.T, errors="columns")
    assert_proved(X.T, result, errors="columns")
    assert np.array_equal(result.sparse.any(axis=0), bad)


@pytest.mark.parametrize("size", [1e12, 1e300])
@pytest.mark.parametrize("shape", [(100, 60), (700, 300)])
def test_a_huge_row_or_complex_cell_leaves_the_rest_of_low_rank_unchanged(shape, size):
    X, bad = bad_rows(*shape, 2, 0.05)
    X[np.argmax(bad)] *= size
    assert relative_error(unmar.pcp(X, errors="rows").low_rank[~bad], X[~bad]) < 1e-5
    X, L, _ = bad_cells(*shape, 2)
    X[3, 4] = size * (1 - 1j)
    assert relative_error(unmar.pcp(X).low_rank, L) < 1e-5


@pytest.mark.parametrize("noise", [1e-3, 0.1])
def test_square_root_pcp_is_as_good_as_knowing_the_noise_level(noise):
    X, L, _ = bad_cells(200, 120, 3, float)
    X += noise * np.random.default_rng(1).normal(size=X.shape)
    result, told = unmar.pcp(X, noise_std="auto"), unmar.pcp(X, noise_std=noise)
    assert_proved(X, result, noise_std="auto")
    assert relative_error(result.low_rank, L) < 1.2 * relative_error(told.low_rank, L) < noise


@pytest.mark.parametrize("backend", ["memory", "strict"], indirect=True)
def test_square_root_pcp_recovers_a_noise_free_matrix_exactly(backend):
    problem = make_exact_low_rank(100, 80, 2)
    result = backend.pcp(problem.data, noise_std="auto")
    assert_proved(problem.data, result, noise_std="auto")
    assert relative_error(result.low_rank, problem.low_rank) < 1e-4


@pytest.mark.parametrize("option", [{"errors": "row"}, {"noise_std": "guess"}])
def test_an_unknown_word_is_refused_with_the_known_ones(base, option):
    with pytest.raises(unmar.InputError, match=f"{next(iter(option))}.* must be"):
        unmar.pcp(base[0], **option)
