"""A folder from which a run continues after it was killed. docs/large-data.md has the format.

A new state is written beside the old one, and one rename of the manifest switches between them.
"""

import json
import os
import re
import shutil
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from unmar._blocks.protocol import Block, Blocks, Sums, even_edges
from unmar._blocks.scratch import disk_errors
from unmar._errors import InputError
from unmar._labels import listing
from unmar._linalg.arrays import like, to_numpy

_FORMAT = "unmar.checkpoint"
_VERSION = 1
_MANIFEST = "checkpoint.json"
_STATE = re.compile(r"state-[0-9a-f]{32}")
_PIECE_CELLS = 2**20
_WORK_PER_SAVE = 10
"""A save is due after this many times as much work as the last one took."""
_ANOTHER = "name another folder with checkpoint (--checkpoint)"


class Checkpoint:
    """Saves a solver's own numbers with the named arrays of the blocks' state."""

    def __init__(self, folder: Path, blocks: Blocks, identity: dict[str, Any]) -> None:
        self._folder, self._blocks, self._identity = folder, blocks, identity
        self._due = 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def restore(self) -> dict[str, Any] | None:
        """Load the blocks' state and return the solver's numbers, or None if none are saved."""
        if not has_state(self._folder):
            return None
        with self._damage_explained():
            manifest = json.loads((self._folder / _MANIFEST).read_bytes())
            if manifest["format"] != _FORMAT or not _STATE.fullmatch(manifest["state"]):
                raise ValueError("it is not unmar's")
            self._check(manifest)
            state = self._folder / manifest["state"]
            with np.load(state / "solver.npz", allow_pickle=False) as arrays:
                numbers = {**manifest["solver"], **arrays}
            self._blocks.sweep(_load_block, state, manifest["pieces"])
        return numbers

    def save(self, numbers: dict[str, Any], names: tuple[str, ...]) -> None:
        """`numbers` holds arrays, and values that JSON can hold."""
        began, state = time.monotonic(), self._folder / f"state-{uuid.uuid4().hex}"
        arrays = {name: to_numpy(x) for name, x in numbers.items() if getattr(x, "ndim", 0)}
        manifest = {"format": _FORMAT, "version": _VERSION, "identity": self._identity}
        manifest |= {"solver": {k: x for k, x in numbers.items() if k not in arrays}}
        try:
            with disk_errors(self._folder, _ANOTHER):
                state.mkdir()
                pieces = self._blocks.sweep(_save_block, state, names)["pieces"]
                if not all((state / _piece_name(*piece)).exists() for piece in pieces):
                    raise InputError(f"The workers do not share {self._folder}: {_ANOTHER}.")
                with _durable(state / "solver.npz") as file:
                    np.savez(file, allow_pickle=False, **arrays)
                manifest |= {"state": state.name, "pieces": pieces}
                with _durable(state / _MANIFEST) as file:
                    file.write(json.dumps(manifest, default=lambda x: x.item()).encode())
                _sync_folder(state)
        except BaseException:
            shutil.rmtree(state, ignore_errors=True)
            raise
        os.replace(state / _MANIFEST, self._folder / _MANIFEST)
        _sync_folder(self._folder)
        self._blocks.rebase(_load_block, state, pieces)
        for old in self._folder.iterdir():
            if old != state and _STATE.fullmatch(old.name):
                shutil.rmtree(old, ignore_errors=True)
        self._due = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - began)

    def _check(self, manifest: dict[str, Any]) -> None:
        if manifest["version"] != _VERSION:
            raise InputError(
                f"The checkpoint in {self._folder} has format version {manifest['version']}, and "
                f"this unmar reads up to version {_VERSION}: upgrade unmar."
            )
        saved = manifest["identity"]
        if differing := [name for name, now in self._identity.items() if saved.get(name) != now]:
            first = differing[0]
            what = {"call": f"by {saved['call']}", "data": "from other data"}.get(
                first, f"with other options ({listing(differing)})"
            )
            raise InputError(
                f"The checkpoint in {self._folder} was made {what}: repeat that run, or {_ANOTHER}."
            )

    @contextmanager
    def _damage_explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (
            EOFError,
            FileNotFoundError,
            KeyError,
            TypeError,
            ValueError,
            zipfile.BadZipFile,
        ) as error:
            raise InputError(
                f"The checkpoint in {self._folder} is damaged ({error}): delete it to start again."
            ) from None


@contextmanager
def open_checkpoint(
    folder: Any, blocks: Blocks, call: str, options: dict[str, Any], transposed: bool = False
) -> Iterator[Checkpoint | None]:
    """Hold the folder, if one is given, for this call on this data with these options."""
    if folder is None:
        yield None
        return
    folder = Path(folder).resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: {_ANOTHER}.")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("ab") as lock:
        with suppress(ImportError):  # Windows
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another run is using {folder}: wait, or {_ANOTHER}.") from None
        digest = blocks.sweep(_digest_block)["digest"] % 2**64
        rows, columns = blocks.shape[:: -1 if transposed else 1]
        data = f"{rows} x {columns} {blocks.dtype} {digest:016x}"
        yield Checkpoint(folder, blocks, {"call": call, "data": data, **options})


def has_state(folder: str | Path) -> bool:
    return Path(folder, _MANIFEST).exists()


def digest(values: np.ndarray, first: int = 0) -> int:
    """A sum of hashes of cells and their positions, so that the split into blocks is immaterial."""
    bits = np.ascontiguousarray(values, np.float64).reshape(-1).view(np.uint64)
    mixed = np.arange(first + 1, first + 1 + len(bits), dtype=np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= bits
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        mixed ^= mixed >> np.uint64(31)
        mixed *= np.uint64(factor)
    return int((mixed ^ (mixed >> np.uint64(31))).sum())


def _digest_block(block: Block) -> Sums:
    firsts = ((rows, (block.start + rows.start) * block.shape[1]) for rows in block.tiles())
    return {"digest": sum(digest(to_numpy(block.read(rows)), first) for rows, first in firsts)}


def _piece_name(start: int, stop: int) -> str:
    return f"rows-{start:d}-{stop:d}.npz"


def _save_block(block: Block, folder: Path, names: tuple[str, ...]) -> Sums:
    pieces = []
    folder.mkdir(parents=True, exist_ok=True)
    for rows in even_edges(block.shape[0], -(-block.shape[0] * block.shape[1] // _PIECE_CELLS)):
        pieces.append((block.start + rows.start, block.start + rows.stop))
        arrays = {
            name: to_numpy(block.state[name][rows, ...]) for name in names if name in block.state
        }
        with _durable(folder / _piece_name(*pieces[-1])) as file:
            np.savez(file, allow_pickle=False, **arrays)
    return {"pieces": pieces}


def _load_block(block: Block, folder: Path, pieces: list[tuple[int, int]]) -> Sums:
    home, row, end = block.allocate((0,), "float64"), block.start, block.start + block.shape[0]
    for start, stop in pieces:
        if start <= row < min(stop, end):
            rows = slice(row - block.start, min(stop, end) - block.start)
            with np.load(folder / _piece_name(start, stop), allow_pickle=False) as arrays:
                for name, array in arrays.items():
                    part = like(array[row - start : min(stop, end) - start], home, array.dtype.name)
                    block.store(name, rows, part, array.dtype.name)
            row = min(stop, end)
    if row < end:
        raise ValueError("rows are missing")
    return {}


@contextmanager
def _durable(path: Path) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
