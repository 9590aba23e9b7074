"""Row blocks in memory, swept by a thread pool."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

from unmar._blocks.protocol import TILE_CELLS, Block, Sums, add_up
from unmar._checks import float_type
from unmar._linalg.arrays import Array
from unmar._linalg.threads import serial_blas

_BLOCK_CELLS = 2**22
_COPY_BELOW_BYTES = 2**27
_SPARE_BYTES = 2**29


class MemoryBlocks:
    """Views of a NumPy array. Small inputs in an awkward layout or type are converted once."""

    def __init__(self, matrix: np.ndarray) -> None:
        dtype = float_type(matrix.dtype)
        self.shape = (matrix.shape[0], matrix.shape[1])
        self.dtype = dtype.name
        self.spare_bytes = _SPARE_BYTES
        if matrix.size * dtype.itemsize < _COPY_BELOW_BYTES:
            matrix = np.ascontiguousarray(matrix, dtype=dtype)
        self._resources = ExitStack()
        threads = self._resources.enter_context(serial_blas())
        edges = _edges(*self.shape, threads)
        self._blocks = [
            Block(matrix[start:stop], start, self.dtype)
            for start, stop in zip(edges[:-1], edges[1:], strict=True)
        ]
        self._pool: ThreadPoolExecutor | None = None
        if threads > 1 and len(self._blocks) > 1:
            self._pool = ThreadPoolExecutor(threads, "unmar")
            self._resources.callback(self._pool.shutdown, cancel_futures=True)

    def sweep(self, function: Callable[..., Sums], *args: Any) -> Sums:
        return add_up(self._map(function, args))

    def collect(self, function: Callable[..., Array], *args: Any) -> Array:
        whole = None
        for block, part in zip(self._blocks, self._map(function, args), strict=True):
            if whole is None:
                whole = np.empty((self.shape[0], *part.shape[1:]), part.dtype)
            whole[block.start : block.start + len(part)] = part
        return whole

    def close(self) -> None:
        self._resources.close()
        self._pool = None
        for block in self._blocks:
            block.data = None

    def _map(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Iterator[Any]:
        mapper = map if self._pool is None else self._pool.map
        return mapper(lambda block: function(block, *args), self._blocks)


def _edges(rows: int, columns: int, threads: int) -> list[int]:
    """Equal blocks, the same number for each thread, and tall enough to outweigh their sums."""
    busy = max(1, min(threads, rows * columns // (TILE_CELLS // 2), rows))
    most_rows = max(_BLOCK_CELLS // columns, min(columns, 4096))
    count = min(rows, busy * -(-rows // (busy * most_rows)))
    return [block * rows // count for block in range(count + 1)]
