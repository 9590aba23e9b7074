"""Weights for the cells, on every back end.

They are joined to X as further columns, so that a back end splits, moves and stores them as it does
the data. `WeightedBlocks` shows the solver the two halves apart.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from unmar._blocks import sources
from unmar._blocks.checkpoint import digest
from unmar._blocks.protocol import Block, Blocks, T
from unmar._checks import float_type
from unmar._errors import InputError
from unmar._inputs import accept
from unmar._labels import Labels
from unmar._linalg.arrays import (
    Array,
    cast,
    library,
    like,
    namespace,
    real_part,
    to_numpy,
    type_name,
)

_GREATEST = 1e15
"""A weight that multiplies the rounding of a cell into something of the cell's own size."""


def spread(weights: Any, shape: tuple[int, ...]) -> Any:
    """Weights for an X of this shape. Numbers and arrays broadcast, as in NumPy."""
    if np.isscalar(weights) or isinstance(weights, list | tuple):
        with suppress(TypeError, ValueError):  # `accept` explains a ragged list, and opens a path
            weights = np.asarray(weights, float)
    given = tuple(getattr(weights, "shape", shape))
    if given == shape:
        return weights
    try:
        return np.broadcast_to(to_numpy(weights), shape)
    except ValueError:
        raise InputError(
            f"`weights` has shape {given}, which does not fit X's {shape}: give one for each cell, "
            f"a vector of {shape[-1]} for the columns, or shape ({shape[-2]}, 1) for the rows."
        ) from None


def accept_weights(weights: Any, shape: tuple[int, int], labels: Labels) -> Any:
    """Check the form of the weights without loading them. They must be in the order of X."""
    columns = getattr(weights, "index", None) if getattr(weights, "ndim", 2) == 1 else None
    weights = spread(weights, shape)
    try:
        matrix, theirs = accept(weights)
    except InputError as error:
        raise InputError(f"`weights` must be a real matrix like X. Taken for X: {error}") from None
    if tuple(matrix.shape) != shape:
        raise InputError(f"`weights` has shape {tuple(matrix.shape)}, and must have X's {shape}.")
    columns = theirs.columns if columns is None else columns
    for ours, other in (labels.index, theirs.index), (labels.columns, columns):
        if ours is not None and other is not None and _is_reordered(list(ours), list(other)):
            raise InputError("`weights` has the labels of X in another order: reindex it like X.")
    return matrix


def _is_reordered(names: list[Any], others: list[Any]) -> bool:
    return names != others and set(names) == set(others)


def beside(matrix: Any, weights: Any) -> Any:
    """[X, weights], as the kind of matrix that X is."""
    dtype, kind = float_type(type_name(matrix)), library(matrix)
    if kind is None:
        return _Beside(_as_source(matrix), _as_source(weights), dtype)
    if library(weights) != kind:
        weights = sources.load(_as_source(weights))
    if kind == "dask.array":
        import dask.array

        return dask.array.concatenate([matrix.astype(dtype), weights.astype(dtype)], axis=1)
    matrix = cast(matrix, dtype.name)
    return namespace(matrix).concat([matrix, like(weights, matrix)], axis=1)


def _as_source(matrix: Any) -> sources.Source:
    if library(matrix) == "dask.array":
        return sources.InDask(matrix)
    on_host = to_numpy(matrix) if library(matrix) else matrix
    return sources.InArray(on_host) if isinstance(on_host, np.ndarray) else on_host


class _Beside(sources.Chunked):
    def __init__(self, left: sources.Source, right: sources.Source, dtype: np.dtype) -> None:
        self._halves, self.dtype = (left, right), dtype
        self.shape = (left.shape[0], 2 * left.shape[1])

    def store(self, put: sources.Put) -> None:
        left, right = self._halves

        def put_right(rows: slice, columns: slice, values: np.ndarray) -> None:
            first, stop, _ = columns.indices(width := left.shape[1])
            put(rows, slice(width + first, width + stop), values)

        sources.store(left, put)
        sources.store(right, put_right)

    def read(self, rows: slice) -> np.ndarray:
        return np.hstack([half.read(rows) for half in self._halves]).astype(self.dtype)


class WeightedBlock(Block):
    """The rows of X in a block of [X, weights]. A cell of weight 0 is read as a gap."""

    def __init__(self, both: Block) -> None:
        self._both, self.shape = both, (both.shape[0], both.shape[1] // 2)
        self.start, self.dtype, self.state = both.start, both.dtype, both.state
        self.tile_cells = both.tile_cells

    def halves(self, rows: slice) -> tuple[Array, Array]:
        """Some rows of X and of the weights, as they were given."""
        both = self._both.read(rows)
        return both[:, : self.shape[1]], real_part(both[:, self.shape[1] :])

    def read(self, rows: slice) -> Array:
        x, weights = self.halves(rows)
        return namespace(x).where(weights == 0, np.nan, x)

    def weights(self, rows: slice) -> Array:
        """0 where X has a gap, whatever was given there."""
        x, weights = self.halves(rows)
        xp = namespace(x)
        return xp.where(xp.isnan(x), 0.0, weights)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self._both.allocate(shape, dtype)

    def edit(self, name: str) -> Array:
        return self._both.edit(name)


class WeightedBlocks:
    """The `Blocks` of X, given those of [X, weights]."""

    def __init__(self, both: Blocks) -> None:
        self.both, self.dtype, self.room = both, both.dtype, both.room
        self.shape = (both.shape[0], both.shape[1] // 2)

    def sweep(self, function: Callable[..., T], *args: Any) -> T:
        return self.both.sweep(partial(_on_weighted, function), *args)

    def stream(self, function: Callable[..., Any], *args: Any) -> Iterator[Any]:
        return self.both.stream(partial(_on_weighted, function), *args)

    def collect(self, function: Callable[..., Array], *args: Any) -> Array:
        return self.both.collect(partial(_on_weighted, function), *args)

    def present(self, small: np.ndarray) -> Array:
        return self.both.present(small)

    def rebase(self, function: Callable[..., object], *args: Any) -> None:
        self.both.rebase(partial(_on_weighted, function), *args)

    def close(self, failed: bool = False) -> None:
        self.both.close(failed)


def _on_weighted(function: Callable[..., T], block: Block, *args: Any) -> T:
    return function(WeightedBlock(block), *args)


@dataclass(frozen=True)
class Weighed:
    """What a run needs to know of its weights, if it has any."""

    typical: float = 1.0
    """Their mean over the observed cells, with none above what makes a cell certain."""
    digest: int | None = None
    """For a checkpoint."""


@dataclass
class _Sums:
    total: float
    count: int
    digest: int
    unusable: list[tuple[int, int, float]]
    """Some cells, each with its weight."""
    uneven: bool
    """Whether the observed cells of some row differ in weight."""


def check_weights(
    blocks: Blocks, labels: Labels, transposed: bool, errors: str, lam: float | None
) -> Weighed:
    """Refuse weights that are unusable, or that differ within what `errors` makes one group."""
    if not isinstance(blocks, WeightedBlocks):
        return Weighed()
    sums = blocks.sweep(_weigh_block, 1 / (lam or blocks.shape[0] ** -0.5))
    if sums.unusable:
        *place, weight = sums.unusable[0]
        row, column = place[:: -1 if transposed else 1]
        raise InputError(
            f"`weights` must be from 0 to {_GREATEST:g}, but is {weight:g} in row "
            f"{labels.row_name(row)}, column {labels.column_name(column)}: use 0 for a gap, and "
            "1 / lam or more for a cell that is certain."
        )
    if sums.uneven and errors != "cells":
        raise InputError(
            f"With `errors` = {errors!r}, `weights` must be the same throughout each of the "
            f"{errors}, but for 0 in a gap."
        )
    return Weighed(sums.total / max(sums.count, 1), sums.digest % 2**64)


def _weigh_block(block: WeightedBlock, certain: float) -> _Sums:
    sums = _Sums(0.0, 0, 0, [], False)
    for rows in block.tiles():
        weights, first = to_numpy(block.weights(rows)), block.start + rows.start
        for row, column in np.argwhere(~((weights >= 0) & (weights <= _GREATEST)))[:1]:
            sums.unusable.append((first + row, column, weights[row, column]))
        sums.total += float(np.minimum(weights, certain).sum())
        sums.count += int(np.count_nonzero(weights))
        sums.digest += digest(weights, first * block.shape[1])
        sums.uneven |= bool(np.any((weights > 0) & (weights < weights.max(axis=1, keepdims=True))))
    return sums
