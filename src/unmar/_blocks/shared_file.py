"""A file whose rows the workers of a cluster read for themselves.

A worker may find another file at the path, or only part of a store, and Zarr reads a chunk that
is absent as zeros. So the client reads the file once, and each worker must match its digest.
"""

from typing import Any

import numpy as np

from unmar._blocks.checkpoint import digest_at
from unmar._blocks.cluster import block_edges, lazy_rows
from unmar._blocks.sources import InArray, Source, store
from unmar._errors import InputError
from unmar._linalg.arrays import Array

_WAY_OUT = "put the file where all of them find it at the same path, or leave out `scheduler`."


def as_dask(source: Source, client: Any) -> Array:
    """The file as a Dask array, with the chunks that it is solved in."""
    from distributed.protocol.pickle import dumps

    edges = block_edges(source.shape, sum(client.nthreads().values()))
    # Unpacking may open the file. Outside a task, a failure to do so would hang the run.
    packed = dumps(source)
    inputs = [(packed, *block) for block in zip(edges, _digests(source, edges), strict=True)]
    heights = [rows.stop - rows.start for rows in edges]
    return lazy_rows(_read_proved, inputs, heights, np.empty((0, source.shape[1]), source.dtype))


def _digests(source: Source, edges: list[slice]) -> list[int]:
    totals = [0] * len(edges)

    def add(rows: slice, columns: slice, values: np.ndarray) -> None:
        for number, block in enumerate(edges):
            first, stop = max(rows.start, block.start), min(rows.stop, block.stop)
            if first < stop:
                part = values[first - rows.start : stop - rows.start]
                # Places count from the start of the block, as they do for its worker.
                starts = np.arange(first - block.start, stop - block.start) * source.shape[1]
                places = np.add.outer(starts, np.arange(columns.start, columns.stop))
                totals[number] += digest_at(part.astype(np.float64), places)

    store(source, add)
    return [total % 2**64 for total in totals]


def _read_proved(packed: bytes, rows: slice, expected: int) -> np.ndarray:
    from distributed.protocol.pickle import loads

    try:
        values: np.ndarray = loads(packed).read(rows)
    except OSError as error:
        raise InputError(f"A worker cannot read the input ({error}): {_WAY_OUT}") from None
    if _digests(InArray(values), [slice(0, len(values))]) != [expected]:
        raise InputError(
            f"A worker finds other data in rows {rows.start + 1:,} to {rows.stop:,} of the input "
            f"than this machine does: {_WAY_OUT}"
        )
    return values
