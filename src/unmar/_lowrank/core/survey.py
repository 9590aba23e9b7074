"""A first look at the data: gaps, infinite cells and the size of a typical entry."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from unmar._blocks.protocol import Block, Blocks, add_up
from unmar._checks import infinite_cell
from unmar._errors import DataWarning, InputError
from unmar._labels import Labels, listing
from unmar._linalg.arrays import Array, cast, namespace, to_numpy

_SAMPLE_CELLS = 20_000
"""The typical size only sets the units, so its median need not be known to better than 1%."""


@dataclass(frozen=True)
class Survey:
    """What one pass over the data shows. Rows and columns are those of the blocks."""

    column_counts: np.ndarray
    empty_rows: np.ndarray
    observed_share: float
    typical: float
    """The median size of the nonzero cells."""

    @property
    def empty_columns(self) -> np.ndarray:
        return np.flatnonzero(self.column_counts == 0)

    def warn_of_empty(
        self, labels: Labels, *, transposed: bool = False, depth: int = 3, where: str = ""
    ) -> None:
        empty = (self.empty_rows, self.empty_columns)[:: -1 if transposed else 1]
        for word, name, positions in zip(
            ("row", "column"), (labels.row_name, labels.column_name), empty, strict=True
        ):
            if len(positions):
                names = listing([name(position) for position in positions])
                warnings.warn(
                    f"No value is observed in {word}{'s' * (len(positions) > 1)} {names}{where}: "
                    "`low_rank` has nothing to go on there, and holds NaN.",
                    DataWarning,
                    stacklevel=depth,
                )


@dataclass
class _Seen:
    counts: np.ndarray
    sizes: list[np.ndarray]
    empty_rows: list[int]
    infinite: int = 0


def survey(blocks: Blocks, labels: Labels, *, transposed: bool = False) -> Survey:
    """Survey the data, refusing infinite cells."""
    rows, columns = blocks.shape
    stride = max(1, rows * columns // _SAMPLE_CELLS)
    while math.gcd(stride, columns) > 1:  # visit every column
        stride += 1
    sums = blocks.sweep(_survey_block, stride)
    if sums.infinite:
        refuse_infinite(blocks, labels, transposed)
    if not sums.counts.any():
        raise InputError("Every cell of X is missing: there is nothing to decompose.")
    sizes = np.concatenate(sums.sizes)
    if len(sizes) == 0:
        sizes = np.concatenate(blocks.sweep(_nonzero_block))
    return Survey(
        column_counts=sums.counts,
        empty_rows=np.array(sums.empty_rows, dtype=int),
        observed_share=float(sums.counts.sum()) / (rows * columns),
        typical=_lower_median(sizes) if len(sizes) else 1.0,
    )


def _lower_median(values: np.ndarray) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def refuse_infinite(blocks: Blocks, labels: Labels, transposed: bool = False) -> None:
    """Name the first infinite cell, if there is one."""
    if cells := blocks.sweep(_first_infinite):
        raise infinite_cell(labels, *cells[0][:: -1 if transposed else 1])


def _first_infinite(block: Block) -> list[tuple[int, int]]:
    for rows in block.tiles():
        xp = namespace(tile := block.read(rows))
        if xp.any(infinite := xp.isinf(tile)):
            row, column = (int(axis[0]) for axis in xp.nonzero(infinite))
            return [(block.start + rows.start + row, column)]
    return []


def _survey_block(block: Block, stride: int) -> _Seen:
    return add_up(_survey_tile(block.read(r), block.start + r.start, stride) for r in block.tiles())


def _survey_tile(tile: Array, first: int, stride: int) -> _Seen:
    xp, (rows, columns) = namespace(tile), tile.shape
    sizes = abs(xp.reshape(tile, (-1,))[min(-first * columns % stride, rows * columns) :: stride])
    seen = _Seen(np.full(columns, rows), [to_numpy(cast(sizes[sizes > 0], "float64"))], [])
    if not xp.all(finite := xp.isfinite(tile)):
        seen.infinite = bool(xp.any(xp.isinf(tile)))
        seen.counts = to_numpy(xp.count_nonzero(finite, axis=0)).astype(int)
        seen.empty_rows = (first + np.flatnonzero(~to_numpy(xp.any(finite, axis=1)))).tolist()
    return seen


def _nonzero_block(block: Block) -> list[np.ndarray]:
    """A few nonzero sizes from each tile, for data that are nearly all zeros or gaps."""
    found = []
    for rows in block.tiles():
        sizes = abs(block.read(rows))
        sizes = sizes[sizes > 0]
        found.append(to_numpy(cast(sizes[: min(sizes.shape[0], 8)], "float64")))
    return found
