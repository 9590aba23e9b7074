"""A folder from which a run continues after it was killed. docs/large-data.md has the format.

A new state is written beside the old one, and one rename of the manifest switches between them.
"""

import errno
import json
import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import IO, Any

import numpy as np

from unmar._blocks.protocol import Block, Blocks, even_edges
from unmar._blocks.scratch import disk_errors
from unmar._errors import InputError
from unmar._labels import listing
from unmar._linalg.arrays import like, to_numpy

_FORMAT = "unmar.checkpoint"
_VERSION = 2
_MANIFEST = "checkpoint.json"
_STATE = re.compile(r"state-[0-9a-f]{32}")
_PIECE_CELLS = 2**20
"""State is saved in pieces of this size, so that a run with other blocks reads little twice."""
_WORK_PER_SAVE = 10
"""A save is due after this many times as much work as the last one took."""
_ANOTHER = "name another folder with `checkpoint`"

Records = dict[str, dict[str, Any]]
"""For each section of a schema, the values of its fields."""


@dataclass(frozen=True)
class Schema:
    """What the checkpoint of one call holds. Its names are the format, and never change."""

    call: str
    sections: dict[str, tuple[str, ...]]
    """The entries of each of the solver's records. "name=field" keeps a renamed field's entry."""
    state: tuple[str, ...]
    """The blocks' arrays, of which those that exist are saved."""
    version_1: dict[str, str]
    """The sections and entries that version 1 had under other names, by their present ones."""

    def entries(self, version: int = _VERSION) -> Iterator[tuple[str, str, str]]:
        """Each entry's name in a file of this version, its section and its field."""
        former = self.version_1 if version == 1 else {}
        for section, entries in self.sections.items():
            for name, _, field in (entry.partition("=") for entry in entries):
                key = former.get(f"{section}.{name}", f"{former.get(section, section)}.{name}")
                yield key, section, field or name


class Checkpoint:
    """Saves a solver's own records with the arrays of the blocks' state."""

    def __init__(
        self, folder: Path, blocks: Blocks, schema: Schema, identity: dict[str, Any]
    ) -> None:
        self._folder, self._blocks, self._schema, self._identity = folder, blocks, schema, identity
        self._due = 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def restore(self, take: Callable[[Records], None]) -> bool:
        """Load the blocks' state and hand the records to `take`. False if none are saved."""
        if not has_state(self._folder):
            return False
        try:
            manifest = json.loads((self._folder / _MANIFEST).read_bytes())
            self._check(manifest)
            state = self._folder / manifest["state"]
            with np.load(state / "solver.npz", allow_pickle=False) as arrays:
                saved = {**manifest["solver"], **arrays}
            records: Records = {section: {} for section in self._schema.sections}
            for key, section, field in self._schema.entries(manifest["version"]):
                if key in saved or manifest["version"] > 1:  # version 1 left out what was None
                    records[section][field] = saved[key]
            self._blocks.sweep(_load_block, state, manifest["pieces"])
            take(records)
        except Exception as error:  # the JSON, ZIP and NPY readers raise a dozen kinds between them
            full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
            if full or isinstance(error, InputError | MemoryError | PermissionError):
                raise
            raise InputError(
                f"The checkpoint in {self._folder} is damaged ({error}): delete it to start again."
            ) from None
        return True

    def save(self, **records: object) -> None:
        """Take one record, or None, for each section. Fields are arrays or what JSON can hold."""
        began, state = time.monotonic(), self._folder / f"state-{uuid.uuid4().hex}"
        numbers = {
            key: None if records[section] is None else getattr(records[section], field)
            for key, section, field in self._schema.entries()
        }
        arrays = {name: to_numpy(x) for name, x in numbers.items() if getattr(x, "ndim", 0)}
        scalars = {name: x for name, x in numbers.items() if name not in arrays}
        manifest = {"format": _FORMAT, "version": _VERSION, "identity": self._identity}
        try:
            with disk_errors(self._folder, _ANOTHER):
                state.mkdir()
                pieces = self._blocks.sweep(_save_block, state, self._schema.state)
                if not all((state / _piece_name(*piece)).exists() for piece in pieces):
                    raise InputError(f"The workers do not share {self._folder}: {_ANOTHER}.")
                with _durable(state / "solver.npz") as file:
                    np.savez(file, allow_pickle=False, **arrays)
                manifest |= {"solver": scalars, "state": state.name, "pieces": pieces}
                with _durable(state / _MANIFEST) as file:
                    file.write(_as_json(manifest | {"checksum": zlib.crc32(_as_json(manifest))}))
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
        if manifest["format"] != _FORMAT:
            raise ValueError("it is not unmar's")
        if manifest["version"] > _VERSION:
            raise InputError(
                f"The checkpoint in {self._folder} has format version {manifest['version']}, and "
                f"this unmar reads up to version {_VERSION}: upgrade unmar."
            )
        checksum, saved = manifest.pop("checksum", None), manifest["identity"]
        expected = None if manifest["version"] == 1 else zlib.crc32(_as_json(manifest))
        if checksum != expected or not _STATE.fullmatch(manifest["state"]):
            raise ValueError(f"{_MANIFEST} has been changed")
        if differing := [name for name, now in self._identity.items() if saved.get(name) != now]:
            first = differing[0]
            what = {"call": f"by {saved['call']}", "data": "from other data"}.get(
                first, f"with other options ({listing(differing)})"
            )
            raise InputError(
                f"The checkpoint in {self._folder} was made {what}: repeat that run, or {_ANOTHER}."
            )


@contextmanager
def open_checkpoint(
    folder: Any, blocks: Blocks, schema: Schema, options: dict[str, Any], transposed: bool = False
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
        digest = blocks.sweep(_digest_block) % 2**64
        rows, columns = blocks.shape[:: -1 if transposed else 1]
        data = f"{rows} x {columns} {blocks.dtype} {digest:016x}"
        yield Checkpoint(folder, blocks, schema, {"call": schema.call, "data": data, **options})


def seed_of(random_state: object) -> int | None:
    """The seed that a checkpoint must agree on. A generator's state is restored instead."""
    return int(random_state) if isinstance(random_state, Integral) else None


def has_state(folder: str | Path) -> bool:
    return Path(folder, _MANIFEST).exists()


def digest(values: np.ndarray, first: int = 0) -> int:
    """A sum of hashes of cells and their positions, so that the split into blocks is immaterial."""
    doubles = np.ascontiguousarray(values, np.result_type(values, np.float64))
    parts, first = doubles.reshape(-1).view(np.float64), first * doubles.itemsize // 8
    return digest_at(parts, np.arange(first, first + len(parts)))


def digest_at(doubles: np.ndarray, places: np.ndarray) -> int:
    """The hash takes its multipliers from the generator SplitMix64."""
    mixed = (places + 1).view(np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= doubles.view(np.uint64)
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        mixed ^= mixed >> np.uint64(31)
        mixed *= np.uint64(factor)
    return int((mixed ^ (mixed >> np.uint64(31))).sum())


def _digest_block(block: Block) -> int:
    firsts = ((rows, (block.start + rows.start) * block.shape[1]) for rows in block.tiles())
    return sum(digest(to_numpy(block.read(rows)), first) for rows, first in firsts)


def _as_json(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest, default=lambda number: number.item()).encode()


def _piece_name(start: int, stop: int) -> str:
    return f"rows-{start:d}-{stop:d}.npz"


def _save_block(block: Block, folder: Path, names: tuple[str, ...]) -> list[tuple[int, int]]:
    pieces = []
    folder.mkdir(parents=True, exist_ok=True)
    for rows in even_edges(block.shape[0], -(-block.shape[0] * block.shape[1] // _PIECE_CELLS)):
        pieces.append((block.start + rows.start, block.start + rows.stop))
        arrays = {
            name: to_numpy(block.state[name][rows, ...]) for name in names if name in block.state
        }
        with _durable(folder / _piece_name(*pieces[-1])) as file:
            np.savez(file, allow_pickle=False, **arrays)
    return pieces


def _load_block(block: Block, folder: Path, pieces: list[tuple[int, int]]) -> None:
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
