"""The seam between the solvers and the places where a matrix can live."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from unmar._linalg.arrays import Array, namespace

Sums = dict[str, Any]
"""Small numbers, arrays and lists by name. Those of different blocks are joined with `+`."""

TILE_CELLS = 2**17
_FEWEST_TILE_ROWS = 512


@dataclass
class Block:
    """Consecutive rows of the matrix, and whatever a solver keeps for those rows."""

    data: Array
    start: int
    dtype: str
    state: dict[str, Array] = field(default_factory=dict)

    def tiles(self, fewest_rows: int = _FEWEST_TILE_ROWS) -> Iterator[slice]:
        """Split the rows into pieces that stay in cache, yet keep matrix products efficient."""
        rows, columns = self.data.shape
        wanted = max(TILE_CELLS // columns, min(fewest_rows, 64 * TILE_CELLS // columns), 1)
        count = -(-rows // wanted)
        for tile in range(count):
            yield slice(tile * rows // count, (tile + 1) * rows // count)

    def read(self, rows: slice) -> Array:
        """Some rows of the data, as contiguous floats. Do not write to them."""
        tile = self.data[rows, :]
        if isinstance(tile, np.ndarray):
            return np.ascontiguousarray(tile, dtype=self.dtype)
        xp = namespace(tile)
        return xp.astype(tile, getattr(xp, self.dtype), copy=False)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        """An uninitialised array in the place where this block keeps its state."""
        xp = namespace(self.data)
        return xp.empty(shape, dtype=getattr(xp, dtype), device=self.data.device)


class Blocks(Protocol):
    """A matrix split into row blocks."""

    shape: tuple[int, int]
    dtype: str
    spare_bytes: int
    """How much state a solver may keep beyond one array of the matrix's size."""

    def sweep(self, function: Callable[..., Sums], *args: Any) -> Sums:
        """Call `function(block, *args)` on every block and add up what it returns.

        The function may change `block.state`. Arguments and sums must be small.
        """

    def collect(self, function: Callable[..., Array], *args: Any) -> Array:
        """Stack the rows that `function(block, *args)` returns. It must not change the state."""

    def close(self) -> None:
        """Let go of the data and the workers. `collect` can still read the state."""


def accumulate(total: Sums, part: Sums) -> Sums:
    """Add `part` to `total`, taking over its arrays."""
    for name, value in part.items():
        if name in total:
            total[name] += value
        else:
            total[name] = value
    return total


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add sums in the given order, so that rounding does not depend on timing."""
    total: Sums = {}
    for part in parts:
        accumulate(total, part)
    return total
