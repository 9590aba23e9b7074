import json
import multiprocessing
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import unmar
from tests.proofs import assert_proved
from unmar._blocks import checkpoint
from unmar.datasets import make_low_rank

RELEASED = Path(__file__).parents[1] / "fixtures" / "checkpoint-v1"


@pytest.fixture(autouse=True)
def save_often(monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)


@pytest.mark.parametrize("call", [unmar.pcp, unmar.decompose])
def test_a_run_killed_again_and_again_ends_on_the_same_bits(call, tmp_path):
    """The kills fall before and after every kind of step that a save takes."""
    X = make_low_rank(90, 24, 2, noise_std=0.3, missing=0.05, bad_rows=0.05).data
    whole = call(X, callback=lambda now: None)  # not the compiled loop, which is not resumed

    def run_until_killed(steps):
        def deadly(function):
            def step(*args, **options):
                nonlocal steps
                if (steps := steps - 1) == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*args, **options)

            return step

        for module, name in (os, "fsync"), (os, "replace"), (np, "savez"), (os, "unlink"):
            setattr(module, name, deadly(getattr(module, name)))
        call(X, checkpoint=tmp_path)

    ends = []
    for steps in range(1, 60):
        child = multiprocessing.get_context("fork").Process(target=run_until_killed, args=[steps])
        child.start()
        child.join()
        ends.append(child.exitcode)
        if child.exitcode != -signal.SIGKILL:
            break
    assert len(ends) > 10
    assert set(ends) <= {0, -signal.SIGKILL}
    seen = []
    resumed = call(X, checkpoint=tmp_path, callback=seen.append)
    assert len(seen) < whole.convergence.n_iter / 2
    assert np.array_equal(resumed.low_rank, whole.low_rank)
    assert resumed.convergence == whole.convergence


def test_a_run_may_continue_with_other_memory_and_more_iterations(base, tmp_path):
    with pytest.warns(unmar.ConvergenceWarning):
        unmar.pcp(base[0], checkpoint=tmp_path, max_iter=6, memory="600kB")
    seen = []
    assert_proved(base[0], unmar.pcp(base[0], checkpoint=tmp_path, callback=seen.append))
    assert seen[0].iteration == 6
    assert len(list(tmp_path.glob("state-*"))) == 1


def test_other_data_options_or_calls_are_refused_and_nothing_is_lost(base, tmp_path):
    X = base[0]
    unmar.pcp(X, checkpoint=tmp_path)
    before = (tmp_path / "checkpoint.json").read_bytes()
    nudged, flipped = X.copy(), X.copy()
    nudged[57, 3] = np.nextafter(X[57, 3], 0)
    flipped[5, :2] *= -1
    for other in nudged, flipped, X[::-1], X[:90], X.T:
        with pytest.raises(unmar.InputError, match="from other data"):
            unmar.pcp(other, checkpoint=tmp_path)
    for option in {"lam": 0.2}, {"tol": 1e-3}, {"noise_std": 1}, {"random_state": 1}:
        with pytest.raises(unmar.InputError, match=rf"other options \({next(iter(option))}\)"):
            unmar.pcp(X, checkpoint=tmp_path, **option)
    with pytest.raises(unmar.InputError, match="by pcp"):
        unmar.decompose(X, checkpoint=tmp_path)
    assert (tmp_path / "checkpoint.json").read_bytes() == before


@pytest.mark.parametrize("name", ["checkpoint.json", "*/solver.npz", "*/rows-*"])
def test_a_damaged_checkpoint_is_refused_unless_the_damage_is_immaterial(tmp_path, name):
    X = make_low_rank(20, 6, 1).data
    whole = unmar.pcp(X, tol=0.1, checkpoint=tmp_path / "whole")
    path = next((tmp_path / "whole").glob(name))
    content, refused = path.read_bytes(), 0
    places = range(0, len(content), len(content) // 60)
    flipped = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in places]
    for number, damaged in enumerate([b"", b"[]", content[:-30], *flipped]):
        path.write_bytes(damaged)
        folder = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        try:
            assert np.array_equal(unmar.pcp(X, tol=0.1, checkpoint=folder).dual, whole.dual)
        except unmar.InputError as error:
            refused += "is damaged" in str(error)
    assert refused > 50


@pytest.mark.parametrize("call", ["pcp", "decompose"])
def test_the_manual_lists_every_entry_of_the_format(call, base, tmp_path):
    """So an entry cannot be renamed by accident with the field that holds it."""
    getattr(unmar, call)(base[0], checkpoint=tmp_path)
    saved = {*json.loads((tmp_path / "checkpoint.json").read_text())["solver"]}
    with np.load(next(tmp_path.glob("*/solver.npz"))) as arrays:
        saved |= set(arrays)
    manual = (Path(__file__).parents[2] / "docs" / "large-data.md").read_text()
    rows = re.findall(rf"^\| (?:`{call}`|Both) \| `(\w+)` \| (.*?) \|", manual, re.MULTILINE)
    assert saved == {f"{part}.{name}" for part, text in rows for name in re.findall(r"\w+", text)}


def test_a_newer_format_and_a_folder_in_use_are_refused(base, tmp_path):
    def second_run(now):
        with pytest.raises(unmar.InputError, match="Another run"):
            unmar.pcp(base[0], checkpoint=tmp_path)

    unmar.pcp(base[0], checkpoint=tmp_path, callback=second_run)
    manifest = tmp_path / "checkpoint.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 3}))
    with pytest.raises(unmar.InputError, match="upgrade unmar"):
        unmar.pcp(base[0], checkpoint=tmp_path)


@pytest.mark.parametrize(("version", "history"), [(1, "history"), (2, "gaps.history")])
@pytest.mark.parametrize("call", ["pcp", "decompose"])
def test_released_checkpoints_still_continue(call, version, history, tmp_path):
    X, seen = np.load(RELEASED / "X.npy"), []
    saved = RELEASED.with_name(f"checkpoint-v{version}") / call
    folder = shutil.copytree(saved, tmp_path / "run")
    resumed = getattr(unmar, call)(X, checkpoint=folder, callback=seen.append)
    assert seen[0].iteration > 3
    np.testing.assert_allclose(resumed.low_rank, getattr(unmar, call)(X).low_rank, atol=0.02)
    earlier = json.loads((saved / "checkpoint.json").read_text())["solver"][history]
    assert list(resumed.convergence.history[: len(earlier)]) == earlier
