import os

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks.common import data_file, two_workers
from tests.backends import BACKENDS, open_backend

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_thread_for_each_test_process():
    """Side by side, the processes' BLAS threads would spin against each other."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)

    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield


@pytest.fixture(scope="session", autouse=True)
def small_matrices_wait_for_no_compiler():
    """Each process would compile the loop for itself. Its own tests turn it on."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unmar._lowrank.pcp.small._INTERPRETED_RUNS", 10**9)
        yield


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        yield


@pytest.fixture(scope="session")
def real():
    """Find a real data file, or skip the test."""
    return lambda name: data_file(name) or pytest.skip(f"{name} is not under UNMAR_DATA")


@pytest.fixture
def base():
    """X and its true L: 100 x 80, rank 3, entries of order 1, 5% of the cells moved by 10."""
    rng = np.random.default_rng(0)
    low = rng.standard_normal((100, 3)) @ rng.standard_normal((3, 80)) / np.sqrt(3)
    return low + (rng.random(low.shape) < 0.05) * rng.choice([-10.0, 10.0], low.shape), low


@pytest.fixture(scope="session")
def scheduler():
    """A real cluster of two worker processes on loopback."""
    with two_workers() as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=BACKENDS)
def backend(request, tmp_path, monkeypatch):
    """Calls the solvers on one back end, with NumPy arrays in and out."""
    if request.param in ("memory", "disk"):
        request.getfixturevalue("two_threads")
    with open_backend(request, tmp_path, monkeypatch) as opened:
        yield opened
