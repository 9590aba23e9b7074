"""Starting from an earlier answer: Z = L + Y / mu wherever its data and the new data overlap.

On a path of lam, the start is on the line through the last two answers.
"""

from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.protocol import Block, Blocks, add_up
from unmar._linalg.arrays import Array, like, to_numpy
from unmar._linalg.factor import orthonormal
from unmar._lowrank.core.result import BlockArrays
from unmar._lowrank.core.state import SweepState
from unmar._lowrank.pcp.schedule import MuSchedule
from unmar._lowrank.pcp.solution import Parts, Solution

_OTHER_SCALE = 8.0
"""An answer to data that are so many times as large, or as small, is a worse start than none."""
_SAME_LINE, _NEARER = 1e-4, 20.0
"""In typical cells, L + S is as near to its data as the first. A window has moved if another line
of the earlier data is the second times as near to the new first line as their own first line is."""
_HEIGHT, _HEIGHT_ON_PATH = 2.0, 30.0
"""mu |L|_2 at the start of a slow problem. A step of 2% in lam moves the largest singular vectors
so far that the rise must begin with them, unless the path has foretold that."""
_FARTHEST = 2.0
"""A path is followed for at most so many times its last step."""


@dataclass(frozen=True)
class Earlier:
    """What a run needs of the result that it starts from."""

    arrays: BlockArrays[Parts]
    solution: Solution
    lam: float
    noise_penalty: float
    before: "Earlier | None" = None
    """The answer that it started from in turn, if that was for another lam."""


@dataclass(frozen=True)
class WarmStart:
    """An earlier answer, laid over the blocks of a new run."""

    earlier: Earlier
    gain: float
    lam: float
    moved: tuple[int, int]
    """By how many of the blocks' rows and columns the window has moved on."""

    @classmethod
    def of(cls, earlier: Earlier, blocks: Blocks, gain: float, lam: float) -> "WarmStart | None":
        """None if the earlier answer is of no use."""
        solution = earlier.solution
        if len(solution.values) and 1 / _OTHER_SCALE < solution.unit * gain < _OTHER_SCALE:
            return cls(earlier, gain, lam, _movement(earlier, blocks, gain))
        return None

    @property
    def mu(self) -> float | None:
        """Where the first rise begins, if the earlier problem was slow."""
        solution, height = self.earlier.solution, _HEIGHT_ON_PATH if self._ahead else _HEIGHT
        return height / (float(solution.values[0]) * self.gain) if solution.slow else None

    @property
    def trail(self) -> Earlier | None:
        """What the new result keeps for a further step on the path."""
        on_path = self.lam != self.earlier.lam and self.moved == (0, 0)
        return replace(self.earlier, before=None) if on_path and self.mu else None

    @property
    def _ahead(self) -> float:
        """The step in lam over the one before it, or 0 if there is no path to follow."""
        last, before = self.earlier, self.earlier.before
        if before is None or self.moved != (0, 0):
            return 0.0
        ahead = (self.lam - last.lam) / (last.lam - before.lam)
        return ahead if abs(ahead) <= _FARTHEST else 0.0

    def overwrite(self, blocks: Blocks, mu: MuSchedule) -> None:
        """Set Z where the windows overlap. An earlier answer is read a block at a time."""
        (down, across), ahead, before = self.moved, self._ahead, self.earlier.before
        for start, piece in self.earlier.arrays.map(_state_of, self.gain, mu.value):
            blocks.sweep(_mix_in, start - down, piece[:, across:], 1.0)
        if ahead and before:
            for start, piece in before.arrays.map(_state_of, self.gain, mu.value):
                blocks.sweep(_mix_in, start, piece, -ahead)

    def vectors(self, home: Array) -> Array:
        """The earlier right singular vectors, in the new window."""
        right, across = self.earlier.solution.right, self.moved[1]
        return like(orthonormal(np.pad(right[across:], ((0, across), (0, 0)))), home)


def _state_of(parts: Parts, gain: float, mu: float) -> tuple[int, np.ndarray]:
    """A block's first row, and its L + Y / mu in the new units."""
    low, dual = np.nan_to_num(to_numpy(parts.low_rank())), to_numpy(parts.dual())
    return parts.block.start, gain * low + dual / mu


def _mix_in(block: Block, start: int, piece: np.ndarray, share: float) -> None:
    """Move Z by this share of the way to a piece that begins at row `start`."""
    first, stop = max(start, block.start), min(start + len(piece), block.start + block.shape[0])
    if first < stop:
        Z, rows = block.edit(SweepState.Z), slice(first - block.start, stop - block.start)
        old, new = Z[rows, : piece.shape[1]], like(piece[first - start : stop - start], Z)
        Z[rows, : piece.shape[1]] = (1 - share) * old + share * new


@dataclass
class _Lines:
    """A figure for each row, in pieces, and one for each column."""

    by_row: list[np.ndarray]
    by_column: Array


def _movement(earlier: Earlier, blocks: Blocks, gain: float) -> tuple[int, int]:
    """Look for the first row of the new data, or its first column, among the earlier ones."""
    first = blocks.sweep(_first_lines)
    column, row = np.concatenate(first.by_row), first.by_column
    apart = add_up(earlier.arrays.map(_distances, row, column, gain, earlier.noise_penalty))
    down = _nearest(np.concatenate(apart.by_row) / len(row))
    return (down, 0) if down else (0, _nearest(apart.by_column / len(column)))


def _first_lines(block: Block) -> _Lines:
    column = [np.array(to_numpy(block.read(rows)[:, 0])) for rows in block.tiles()]
    row = np.array(to_numpy(block.read(slice(0, 1))[0, :])) if block.start == 0 else None
    return _Lines(column, row)


def _distances(parts: Parts, row: np.ndarray, column: np.ndarray, gain: float, nu: float) -> _Lines:
    """Of the earlier data L + S + nu Y from those lines. No cell counts for more than 1."""
    with np.errstate(over="ignore", invalid="ignore"):
        data = to_numpy(parts.low_rank() + parts.sparse() + nu * parts.dual())
        column = column[parts.block.start :][: len(data), None]
        apart = [np.minimum(gain * np.abs(data - line), 1.0) for line in (row, column)]
    return _Lines([np.nansum(apart[0], axis=1)], np.nansum(apart[1], axis=0))


def _nearest(distances: np.ndarray) -> int:
    nearest = int(np.argmin(distances))
    return nearest if distances[0] > _NEARER * (distances[nearest] + _SAME_LINE) else 0
