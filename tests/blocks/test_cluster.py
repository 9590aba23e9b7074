import os
import signal

import h5py
import numpy as np
import pytest
import zarr

import unmar
from benchmarks.bench_cluster import Meter
from benchmarks.common import two_workers
from tests.proofs import assert_proved
from unmar._blocks.shared_file import as_dask
from unmar._inputs import accept
from unmar.datasets import make_low_rank

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture
def client(scheduler):
    with distributed.Client(scheduler) as connected:
        yield connected


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("call", [unmar.pcp, unmar.decompose])
def test_blocks_stay_on_the_workers(client, call, monkeypatch):
    monkeypatch.setattr("unmar._tables.factors._FITTED_ROWS", 20_000)  # no sample stands in
    monkeypatch.setattr("unmar._lowrank.factor.fit._JUDGED_ROWS", 500)
    monkeypatch.setattr("unmar._lowrank.factor.noise._SAMPLE_CELLS", 1)
    X = make_low_rank(20_000, 100, 3, noise_std=0.1 * (call is unmar.decompose)).data
    meter = Meter(client)
    result = call(da.from_array(X, chunks=(3000, -1)), callback=meter)
    assert result.rank == 3
    assert all(client.has_what().values())
    assert 0 < meter.bytes_per_iteration < 0.04 * X.nbytes
    assert 4 <= meter.tasks_per_iteration <= 8


def test_many_blocks_add_up_in_a_tree(client, base, monkeypatch):
    monkeypatch.setattr("unmar._blocks.cluster._MOST_BLOCK_CELLS", 1500)
    monkeypatch.setattr("unmar._blocks.cluster._FAN_IN", 2)
    assert_proved(base[0], unmar.pcp(da.from_array(base[0]), tol=1e-2), 1e-2)


def test_killed_workers_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("unmar._blocks.checkpoint._WORK_PER_SAVE", 0)
    X = make_low_rank(300, 80, 3, noise_std=0).data
    noisy = make_low_rank(300, 80, 3).data
    with two_workers() as cluster, distributed.Client(cluster) as client:
        for call, data, folder in (unmar.pcp, X, None), (unmar.decompose, noisy, tmp_path):
            client.wait_for_workers(2, timeout=60)
            processes = client.run(os.getpid)

            def kill_one(now, processes=processes):
                if now.iteration == 5:
                    holder = next(worker for worker, keys in client.has_what().items() if keys)
                    os.kill(processes.pop(holder), signal.SIGKILL)

            result = call(da.from_array(data), callback=kill_one, checkpoint=folder)
            assert len(processes) == 1
            unharmed = call(data, callback=lambda now: None)  # and so not by the compiled loop
            np.testing.assert_allclose(result.low_rank, unharmed.low_rank, atol=1e-7)


def test_a_checkpoint_cuts_the_history_that_recovery_would_replay(
    client, base, tmp_path, monkeypatch
):
    monkeypatch.setattr("unmar._blocks.checkpoint._WORK_PER_SAVE", 0)

    def known_tasks(**options):
        counts = []

        def count(now):
            counts.append(client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))

        unmar.pcp(da.from_array(base[0]), callback=count, **options)
        return counts[-1]

    assert known_tasks(checkpoint=tmp_path) < 20 < known_tasks()


def test_a_worker_that_sees_other_data_says_so(client, base, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=base[0], chunks=(30, 30))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"] = base[0]
    store, single = (as_dask(accept(tmp_path / name)[0], client) for name in ("a.zarr", "a.h5"))
    (tmp_path / "a.zarr/c/3/2").unlink()  # Zarr reads it as zeros
    (tmp_path / "a.h5").unlink()
    np.testing.assert_array_equal(store[:50], base[0][:50])
    for matrix, cause in (store, "other data in rows 51 to 100"), (single, "cannot read"):
        with pytest.raises(unmar.InputError, match=cause):
            unmar.pcp(matrix)


def test_unusable_dask_input_is_explained(base):
    X = da.from_array(base[0])
    with pytest.raises(unmar.InputError, match="compute_chunk_sizes"):
        unmar.pcp(X[X[:, 0] > 0])
    with pytest.raises(unmar.InputError, match="save it as an NPY file"):
        unmar.sparse_mean(da.zeros((10**7, 10**6), chunks=(10**6, -1)), 3)


@pytest.mark.parametrize("memory", [None, "700kB"])
@pytest.mark.parametrize("flip", [False, True])
def test_without_a_cluster_a_dask_array_is_solved_here_and_results_are_lazy(base, memory, flip):
    X = base[0].T if flip else base[0]
    result = unmar.pcp(da.from_array(X, chunks=(33, 47)), memory=memory)
    assert isinstance(result.low_rank, da.Array)
    assert_proved(X, result)
    np.testing.assert_allclose(result.scores @ result.components, result.low_rank, atol=1e-12)


def test_masked_cells_are_gaps(base):
    X = da.ma.masked_greater(da.from_array(base[0]), 5)
    assert_proved(np.where(base[0] > 5, np.nan, base[0]), unmar.pcp(X))


def test_a_result_says_that_its_client_is_closed(scheduler, base):
    with distributed.Client(scheduler):
        result = unmar.pcp(da.from_array(base[0]), tol=0.1)
    with pytest.raises(unmar.InputError, match="client is closed"):
        result.low_rank.compute()
