"""Solving each matrix of a k x m x n array."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks.protocol import TILE_CELLS, even_edges
from unmar._errors import InputError
from unmar._linalg.arrays import Array, library
from unmar._linalg.threads import serial_blas
from unmar._lowrank.pcp.result import PCPResult, StackResult
from unmar._lowrank.pcp.run import Options, solve_matrix
from unmar._lowrank.pcp.solver import FUSED_IF_SLOW
from unmar._lowrank.pcp.weights import spread

_BATCH = 16
"""Matrices in a task: few enough to share out evenly, and to stop soon on Ctrl-C."""


def as_stack(X: Any) -> Array | None:
    """X, if it is an array of three dimensions or a list of matrices."""
    if isinstance(X, list | tuple) and X and all(map(_is_matrix, X)):
        if len(shapes := {np.shape(matrix) for matrix in X}) > 1:
            raise InputError(
                f"The matrices of a stack must have one shape, and these have {len(shapes)}: "
                "call pcp for each, or fill them up with NaN."
            )
        X = np.ma.stack(X) if any(map(np.ma.isMaskedArray, X)) else np.asarray(X)
    return X if (isinstance(X, np.ndarray) or library(X)) and X.ndim == 3 else None


def _is_matrix(item: Any) -> bool:
    try:
        return np.ndim(item) == 2
    except ValueError:  # a ragged list
        return False


def solve_stack(X: Array, weights: Any, init: PCPResult | None, options: Options) -> StackResult:
    """Matrices that are too small to share out by rows go to the cores whole."""
    count, cells = X.shape[0], math.prod(X.shape[1:])
    if count == 0:
        raise InputError(f"X has shape {tuple(X.shape)}: a stack needs at least one matrix.")
    if isinstance(init, StackResult) and len(init) != count:
        raise InputError(f"`init` has {len(init)} matrices, and X has {count}: leave it out.")
    if isinstance(weights, list | tuple) or getattr(weights, "ndim", 0) == 3:
        weights = spread(weights, tuple(X.shape))
    own_weights = getattr(weights, "ndim", 0) == 3
    seeds = [options.random_state] * count
    if isinstance(options.random_state, np.random.Generator):  # which threads must not share
        seeds = list(options.random_state.spawn(count))

    def matrix(index: int) -> Array:
        """A small one is read from a map whole."""
        is_short = isinstance(X, np.ndarray) and cells < TILE_CELLS
        return X[index].copy() if is_short else X[index, ...]

    def solve(index: int, options: Options = options) -> PCPResult:
        folder = options.checkpoint and Path(options.checkpoint, str(index))
        where = f" of matrix {index}"
        try:
            return solve_matrix(
                matrix(index),
                weights[index, ...] if own_weights else weights,
                init[index] if isinstance(init, StackResult) else init,
                replace(options, random_state=seeds[index], checkpoint=folder, where=where),
            )
        except InputError as error:
            raise InputError(f"In matrix {index} of the stack: {error}") from None

    if options.is_small(matrix(0)):
        turn = _Turn()
        in_turns = replace(options, meanwhile=turn.given_up)
        return _in_threads(partial(turn.take, solve, in_turns), count)
    if isinstance(X, np.ndarray) and options.are_plain and FUSED_IF_SLOW <= cells < TILE_CELLS:
        return _in_threads(solve, count)
    return StackResult([solve(index) for index in range(count)])


def _in_threads(solve: Callable[[int], PCPResult], count: int) -> StackResult:
    def solve_some(some: slice) -> list[PCPResult]:
        return [solve(index) for index in range(count)[some]]

    with serial_blas() as threads, ThreadPoolExecutor(threads, "unmar") as pool:
        batches = even_edges(count, max(count // _BATCH, 8 * threads))
        return StackResult([result for batch in pool.map(solve_some, batches) for result in batch])


class _Turn:
    """Lets one thread at a time run the Python around the compiled loops.

    They would otherwise pass the interpreter's own lock back and forth at every call of NumPy.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def take(self, solve: Callable[..., PCPResult], options: Options, index: int) -> PCPResult:
        with self._lock:
            return solve(index, options)

    @contextmanager
    def given_up(self) -> Iterator[None]:
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
