"""From one matrix to its result: place it, survey it, set the program, solve, and compact."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmar._blocks.checkpoint import Checkpoint, open_checkpoint, seed_of
from unmar._blocks.local import LocalBlocks
from unmar._blocks.placement import Placement
from unmar._blocks.protocol import Block, Blocks, Footprint, MemoryBudget
from unmar._blocks.scratch import is_mapped
from unmar._checks import float_type
from unmar._convergence import Callback, Recorder, conclude
from unmar._errors import InputError
from unmar._inputs import accept
from unmar._linalg.arrays import is_complex
from unmar._linalg.threads import serial_blas
from unmar._lowrank.core.result import BlockArrays
from unmar._lowrank.core.survey import survey
from unmar._lowrank.pcp.penalties import L1, ComplexL1, Penalty, RowNorms
from unmar._lowrank.pcp.result import PCPResult, earlier_of
from unmar._lowrank.pcp.schedule import first_schedule
from unmar._lowrank.pcp.small import SmallPursuit
from unmar._lowrank.pcp.solution import compact
from unmar._lowrank.pcp.solver import FUSED_IF_SLOW, SCHEMA, Pursuit
from unmar._lowrank.pcp.warm import Earlier, WarmStart
from unmar._lowrank.pcp.weights import WeightedBlocks, accept_weights, beside, check_weights

_FINEST_SINGLE_TOL = 1e-5
"""Rounding L and Y to float32 would spoil a smaller gap."""
_UNTHREADED = 2**18
"""OpenBLAS keeps a product of up to so many multiplications on one thread by itself."""
_MOST_BAD_ROWS, _ROW_MARGIN = 0.2, 0.75
"""In Y a bad row has length lam, so k of them that point anywhere in n columns have a spectral norm
of lam (1 + sqrt(k / n)), which must stay below 1. A good row needs lam above the root of its
leverage. So lam is as large as this share of bad rows allows, less a margin for their likeness."""


@dataclass(frozen=True)
class Options:
    """Those of `pcp` that are not arrays, after their checks."""

    errors: str
    lam: float | None
    noise_std: float | str
    tol: float
    max_iter: int
    callback: Callback | None
    random_state: int | np.random.Generator | None
    placement: Placement
    checkpoint: Any
    where: str = ""
    """Names a matrix of a stack in a warning."""
    meanwhile: Callable[[], AbstractContextManager[None]] = nullcontext
    """Surrounds the part of a small run that does not need the interpreter."""

    @property
    def are_plain(self) -> bool:
        """Whether nothing watches the run, saves it or says where it must work."""
        unwatched = self.callback is None and self.checkpoint is None
        return unwatched and all(value is None for value in vars(self.placement).values())

    def is_small(self, matrix: Any) -> bool:
        """Whether `small` solves this matrix."""
        in_memory = isinstance(matrix, np.ndarray) and not is_mapped(matrix)
        real_cells = self.errors == "cells" and not is_complex(matrix)
        return in_memory and real_cells and matrix.size < FUSED_IF_SLOW and self.are_plain


def solve_matrix(X: Any, weights: Any, init: PCPResult | None, options: Options) -> PCPResult:
    """Solve one matrix, which is not yet checked."""
    (matrix, labels), errors = accept(X, allow_complex=True), options.errors
    shape, is_small = tuple(matrix.shape), options.is_small(matrix)
    # A group of cells must lie in one block. Otherwise the shorter side makes the smaller sums.
    transposed = shape[0] < shape[1] if errors == "cells" else errors == "columns"
    earlier = None if init is None else _earlier(init, shape, transposed, is_complex(matrix))
    halves = [matrix] if weights is None else [matrix, accept_weights(weights, shape, labels)]
    with _placed([half.T if transposed else half for half in halves], options, is_small) as blocks:
        weighed = check_weights(blocks, labels, transposed, errors, options.lam)
        found = survey(blocks, labels, transposed=transposed)
        found.warn_of_empty(labels, transposed=transposed, depth=4, where=options.where)

        real = np.finfo(blocks.dtype)
        gain = 1 / max(found.typical, 16 * float(real.tiny))
        tol = max(options.tol, _FINEST_SINGLE_TOL) if real.bits == 32 else options.tol
        penalty = _penalty(blocks, found.observed_share, options, gain)
        warm = None if earlier is None else WarmStart.of(earlier, blocks, gain, penalty.lam)
        typical_lam = penalty.lam * weighed.typical / penalty.typical_size(blocks.shape[1])
        mu = first_schedule(typical_lam, tol, warm.mu if warm else None)

        recorder, max_iter = Recorder(options.callback), options.max_iter
        if is_small:
            run = SmallPursuit(blocks, penalty, gain, mu, options.meanwhile)
            outcome = run.solve(warm, max_iter, recorder)
        else:
            rng = np.random.default_rng(options.random_state)
            with _checkpoint(blocks, options, weighed.digest, transposed) as saving:
                pursuit = Pursuit(blocks, penalty, gain, mu, rng)
                outcome = pursuit.solve(found.observed_share, warm, max_iter, recorder, saving)
        solution = compact(blocks, outcome, found)
    observed = int(found.column_counts.sum())
    return PCPResult(
        rank=len(solution.values),
        singular_values=solution.values.copy(),
        objective=outcome.gap.objective / gain,
        lam=penalty.lam,
        noise_penalty=outcome.answer.step.penalty.nu / gain,
        convergence=conclude(outcome.status, outcome.n_iter, outcome.gap.relative, tol, recorder),
        _arrays=BlockArrays(blocks, solution.view, labels, observed, transposed),
        _solution=solution,
        _before=warm.trail if warm else None,
    )


def _checkpoint(
    blocks: Blocks, options: Options, weights: int | None, transposed: bool
) -> AbstractContextManager[Checkpoint | None]:
    """`weights` is their digest."""
    identity = {
        "lam": options.lam,
        "noise_std": options.noise_std,
        "tol": options.tol,
        "errors": None if options.errors == "cells" else options.errors,
        "random_state": seed_of(options.random_state),
        "weights": weights,
    }
    return open_checkpoint(options.checkpoint, blocks, SCHEMA, identity, transposed)


def _earlier(init: PCPResult, shape: tuple[int, ...], transposed: bool, complex_: bool) -> Earlier:
    earlier = earlier_of(init)
    if earlier.arrays.shape != shape:
        raise InputError(
            f"`init` is the result for shape {earlier.arrays.shape}, and X has {shape}: leave it "
            "out, or pass one of X's shape."
        )
    if earlier.arrays.transposed != transposed or is_complex(earlier.solution.right) != complex_:
        raise InputError(
            "`init` must have had the same `errors`, and be complex just if X is: leave it out."
        )
    return earlier


@contextmanager
def _placed(halves: list[Any], options: Options, is_small: bool) -> Iterator[Blocks]:
    """The blocks of X, or of X and its weights. A small X needs no look at the free memory."""
    matrix = halves[0] if len(halves) == 1 else beside(*halves)
    if not is_small:
        with options.placement.blocks(matrix, _footprint(matrix, options.errors)) as blocks:
            yield blocks if len(halves) == 1 else WeightedBlocks(blocks)
        return
    dtype = float_type(matrix.dtype)
    matrix = matrix if len(halves) == 1 else matrix.read(slice(0, matrix.shape[0]))
    block = Block(np.ascontiguousarray(matrix, dtype), 0, dtype.name)
    blocks = LocalBlocks([block], MemoryBudget(math.inf, math.inf))
    with serial_blas() if matrix.size * matrix.shape[1] > _UNTHREADED else nullcontext():
        yield blocks if len(halves) == 1 else WeightedBlocks(blocks)
    blocks.close()


def _footprint(matrix: Any, errors: str) -> Footprint:
    """Bytes per cell. Only real cells pack S and Y into one array."""
    if is_complex(matrix):
        return Footprint(state=36, working=240)
    return Footprint(state=10, working=72) if errors == "cells" else Footprint(18, 120)


def _penalty(blocks: Blocks, share: float, options: Options, gain: float) -> Penalty:
    """The penalty for the data times `gain`, of which this share is observed."""
    (rows, columns), lam, noise_std = blocks.shape, options.lam, options.noise_std
    kind: type[Penalty] = ComplexL1 if blocks.dtype.startswith("complex") else L1
    usual = 1 / math.sqrt(share * rows)
    if options.errors != "cells":
        kind, usual = RowNorms, _ROW_MARGIN / (1 + math.sqrt(_MOST_BAD_ROWS * rows / columns))
    if isinstance(noise_std, str):
        return kind(lam or usual, radius=math.sqrt(min(rows, columns) / 2))
    nu = gain * noise_std * (math.sqrt(rows) + math.sqrt(columns)) * math.sqrt(share)
    return kind(lam or usual, nu)
