"""Row blocks on the workers of a Dask cluster.

Every step is a pure task, so the scheduler can compute a lost block again from its history. A
block stays with its worker; only a sweep's arguments and sums travel.
"""

import copy
import math
import pkgutil
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from unmar._blocks.protocol import Block, MemoryBudget, T, add_up, even_edges
from unmar._checks import float_type
from unmar._errors import InputError
from unmar._labels import listing
from unmar._linalg.arrays import Array
from unmar._linalg.memory import budget_bytes
from unmar._linalg.threads import serial_blas

_MOST_BLOCK_CELLS = 2**24
"""128 MiB of float64, Dask's own default size of a chunk."""
_FEWEST_BLOCK_CELLS = 2**10
"""A small matrix is not spread over every worker, as a task costs more than its arithmetic."""
_FAN_IN = 8
"""The client receives at most so many sums; more are first added up on the workers."""
_WAIT_FOR_WORKERS = 60
"""Seconds."""

Held = tuple[dict[str, np.ndarray], Any]
"""What a task leaves on its worker: a block's state, and the sums of the step that made it."""


def active_client() -> Any:
    """The client that the caller has opened, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


class _SharedBlock(Block):
    """A block whose arrays belong to an earlier task, and are copied before they are changed."""

    def __init__(self, data: Any, place: tuple[slice, int, str], held: Held | None) -> None:
        rows, columns, self.dtype = place
        self.data, self.start, self.shape = data, rows.start, (rows.stop - rows.start, columns)
        self.state = {name: array.view() for name, array in (held[0] if held else {}).items()}
        for array in self.state.values():
            array.flags.writeable = False

    def edit(self, name: str) -> Array:
        if not self.state[name].flags.writeable:
            self.state[name] = self.state[name].copy()
        return self.state[name]


class _Call:
    """A function with its arguments, in a form that Dask does not look into."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._function, self._args = function, args

    def __call__(self, block: Block) -> Any:
        with serial_blas():
            return self._function(block, *self._args)


class ClusterBlocks:
    """A Dask array in a few large blocks."""

    def __init__(self, matrix: Any, client: Any) -> None:
        self._client, self._run = client, uuid.uuid4().hex
        self._steps = 0
        self.shape = (int(matrix.shape[0]), int(matrix.shape[1]))
        self.dtype = float_type(matrix.dtype).name
        self.room = MemoryBudget(math.inf, budget_bytes(), advice="use a larger machine as client")
        _make_ready(client)
        slots = self._slots()
        edges = block_edges(self.shape, len(slots))
        self._places = [(part, self.shape[1], self.dtype) for part in edges]
        self._homes = [slots[number % len(slots)] for number in range(len(edges))]
        heights = tuple(part.stop - part.start for part in edges)
        chunks = client.compute(list(matrix.rechunk((heights, -1)).to_delayed().ravel()))
        self._data = self._submit("load", _as_floats, [(chunk, self.dtype) for chunk in chunks])
        self._held: list[Any] = [None] * len(edges)

    def sweep(self, function: Callable[..., T], *args: Any) -> T:
        held = self._submit("step", _step, self._inputs(function, args))
        parts = self._submit("sums", _sums, [(future,) for future in held])
        while len(parts) > _FAN_IN:
            groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
            parts = self._submit("add", _add, groups, pinned=False)
        self._held = held
        return _add(*self._client.gather(parts))

    def stream(self, function: Callable[..., Any], *args: Any) -> Iterator[Any]:
        """Results cross to the client, so each is asked for only when the last has been used."""
        inputs = self._inputs(function, args, with_data=False)
        for number, given in enumerate(inputs):
            yield self._submit("look", _look, [given], first=number)[0].result()

    def collect(self, function: Callable[..., Array], *args: Any) -> Array:
        inputs = self._inputs(function, args, with_data=False)
        meta = self._submit("meta", _no_rows, inputs[:1])[0].result()
        heights = [rows.stop - rows.start for rows, _, _ in self._places]
        return lazy_rows(_look, inputs, heights, meta)

    def present(self, small: np.ndarray) -> Array:
        return small

    def rebase(self, function: Callable[..., object], *args: Any) -> None:
        """Replace each block's history by one task, so that recovery need not replay it."""
        from distributed import wait

        self._held, earlier = [None] * len(self._held), self._held
        self._held = self._submit("base", _step, self._inputs(function, args))
        wait(self._held)
        del earlier

    def close(self, failed: bool = False) -> None:
        self._data = [None] * len(self._data)
        if failed:
            self._held = []

    def _slots(self) -> list[str]:
        """The workers' addresses, each as often as it has threads, interleaved."""
        threads = self._client.nthreads()
        turns = range(max(threads.values()))
        return [worker for turn in turns for worker in sorted(threads) if threads[worker] > turn]

    def _inputs(
        self, function: Callable[..., Any], args: tuple[Any, ...], with_data: bool = True
    ) -> list[tuple[Any, ...]]:
        call: Any = _Call(function, args)
        if len(self._places) > _FAN_IN:  # sent once, and passed on between the workers
            call = self._submit("call", _same, [(call,)], pinned=False)[0]
        data = self._data if with_data else [None] * len(self._places)
        return [(call, *block) for block in zip(data, self._places, self._held, strict=True)]

    def _submit(
        self,
        name: str,
        task: Callable[..., Any],
        inputs: Iterable[Iterable[Any]],
        pinned: bool = True,
        first: int = 0,
    ) -> list[Any]:
        """One task for each input. A pinned one runs on its block's worker while that lives."""
        if self._client.status in ("closing", "closed"):
            raise InputError(
                "The Dask client is closed, and the result was on its workers: compute or save "
                "what you need while it is open."
            )
        self._steps += 1
        return [
            self._client.submit(
                task,
                *given,
                key=(f"unmar_{name}-{self._run}", self._steps, number),
                workers=[self._homes[number]] if pinned else None,
                allow_other_workers=pinned,
            )
            for number, given in enumerate(inputs, first)
        ]


def _make_ready(client: Any) -> None:
    """See to it that the cluster has a thread to give, and that its processes have this unmar."""
    from distributed import secede

    with suppress(KeyError, ValueError):  # if this is not a task, or has left the pool before
        secede()  # a task that waits for other tasks must not hold one of their threads
    if not client.nthreads():
        try:  # an adaptive cluster starts a worker only for a task
            client.submit(int, pure=False).result(timeout=_WAIT_FOR_WORKERS)
        except TimeoutError:
            raise InputError("The Dask cluster has no workers: start some.") from None
    ask = pkgutil.resolve_name, "unmar:__version__"
    versions = client.run(*ask, on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(*ask)
    except ImportError:
        versions["the scheduler"] = None
    ours = pkgutil.resolve_name(ask[1])
    if lacking := [place for place, version in versions.items() if version != ours]:
        raise InputError(
            f"Every process of the Dask cluster needs unmar {ours}, which is missing on "
            f"{listing(lacking)}: install it there, and restart the cluster."
        )


def lazy_rows(
    task: Callable[..., np.ndarray], inputs: Iterable[Any], heights: list[int], meta: np.ndarray
) -> Array:
    """A Dask array with one chunk of rows for each input of the task."""
    import dask.array

    return dask.array.concatenate(
        [
            dask.array.from_delayed(
                dask.delayed(task, pure=False)(*(given if isinstance(given, tuple) else [given])),
                (height, *meta.shape[1:]),
                meta=meta,
            )
            for given, height in zip(inputs, heights, strict=True)
        ]
    )


def block_edges(shape: tuple[int, int], slots: int) -> list[slice]:
    """The same number of blocks for each worker thread."""
    cells, slots = shape[0] * shape[1], max(slots, 1)
    count = slots * math.ceil(cells / (slots * _MOST_BLOCK_CELLS))
    return even_edges(shape[0], min(count, math.ceil(cells / _FEWEST_BLOCK_CELLS)))


def _as_floats(chunk: Any, dtype: str) -> np.ndarray:
    return np.ascontiguousarray(chunk, dtype)


def _step(call: _Call, data: Any, place: tuple[slice, int, str], held: Held | None) -> Held:
    block = _SharedBlock(data, place, held)
    sums = call(block)
    return dict(block.state), sums


def _look(call: _Call, data: Any, place: tuple[slice, int, str], held: Held) -> Any:
    return call(_SharedBlock(data, place, held))


def _no_rows(call: _Call, data: Any, place: tuple[slice, int, str], held: Held) -> np.ndarray:
    """The type and width of a result, from its first row."""
    first = {name: array[:1] for name, array in held[0].items()}
    return np.array(_look(call, data, (slice(0, 1), *place[1:]), (first, {}))[:0])


def _sums(held: Held) -> Any:
    return held[1]


def _add(first: T, *rest: T) -> T:
    return add_up([copy.deepcopy(first), *rest])


def _same(value: Any) -> Any:
    return value
