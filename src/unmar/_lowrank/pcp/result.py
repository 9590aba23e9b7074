"""The answer of `pcp`, for a matrix and for a stack of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from unmar._blocks.memory import MemoryBlocks
from unmar._convergence import Convergence
from unmar._errors import InputError
from unmar._labels import listing
from unmar._linalg.arrays import Array, adjoint, library, namespace
from unmar._lowrank.core.result import BlockResult, arrays_of
from unmar._lowrank.pcp.solution import Parts, Solution
from unmar._lowrank.pcp.warm import Earlier


@dataclass(frozen=True, repr=False, eq=False)
class PCPResult(BlockResult):
    """The answer of `pcp`, with its proof. The three matrices are built on first use.

    For a stack, every attribute has a leading axis, and so have the status, gap, iterations and
    `converged` of `convergence`. Factors of a lower rank than the highest are filled up with zeros.
    `result[i]` is the result for one matrix.

    Attributes
    ----------
    low_rank, sparse, dual : array or frame of shape (m, n)
        L, S and the dual point Y that proves them, of the kind that X was.
    scores : array or frame of shape (m, rank)
    components : array or frame of shape (rank, n)
        The factors of L = scores @ components.
    rank : int
        That of `low_rank`.
    singular_values : ndarray of shape (rank,)
        Those of `low_rank`.
    objective : float
        The objective at `low_rank`, with the best sparse part for it.
    lam : float
        The weight of the sparse part.
    noise_penalty : float
        nu in the stable program, or 0 for the exact one.
    convergence : Convergence
        How the run ended, with the certified gap.

    Examples
    --------
    The dual point bounds the objective from below, whatever found it.

    >>> X = unmar.datasets.make_exact_low_rank(60, 50, rank=2).data
    >>> result = unmar.pcp(X)
    >>> Y = result.dual
    >>> bool(np.abs(Y).max() <= result.lam and np.linalg.norm(Y, 2) <= 1 + 1e-12)
    True
    >>> bool(1 - np.vdot(Y, X) / result.objective <= 1e-6)
    True
    """

    rank: int
    singular_values: np.ndarray
    objective: float
    lam: float
    noise_penalty: float
    convergence: Convergence
    _solution: Solution
    _before: Earlier | None = None

    _MATRICES: ClassVar = {"low_rank": Parts.low_rank, "sparse": Parts.sparse, "dual": Parts.dual}

    @cached_property
    def low_rank(self) -> Any:
        """L, with the gaps filled in."""
        arrays = self._arrays
        # In memory one product spares a copy of each block, but float32 would need twice the room.
        in_memory = isinstance(arrays.blocks, MemoryBlocks) and not arrays.blocks.lazy
        if not in_memory or arrays.blocks.dtype != "float64":
            return arrays.labelled(Parts.low_rank)
        whole = self._solution.low_rank(arrays.collect(Parts.exact_left), 0, "float64")
        return arrays.labels.cells(whole.T if arrays.transposed else whole)

    @cached_property
    def sparse(self) -> Any:
        """S, which is zero in the gaps."""
        return self._arrays.labelled(Parts.sparse)

    @cached_property
    def dual(self) -> Any:
        """Y: zero in the gaps, of spectral norm at most 1, with no cell, row or column above lam.

        No L and S have an objective below `Re <Y, X> - noise_penalty |Y|^2 / 2`.
        """
        return self._arrays.labelled(Parts.dual)

    @cached_property
    def components(self) -> Any:
        """Orthonormal rows, such that low_rank = scores @ components.

        The largest entry of each is positive; for a wide X, that of its scores is.
        """
        arrays, solution = self._arrays, self._solution
        if arrays.transposed:
            return arrays.labels.by_component(arrays.collect(Parts.left_vectors).T)
        return arrays.labels.by_component(arrays.present(adjoint(solution.right)))

    @cached_property
    def scores(self) -> Any:
        """The coordinates of each row of low_rank along the components."""
        arrays, solution = self._arrays, self._solution
        if arrays.transposed:
            return arrays.labels.scores(arrays.present(solution.right.conj() * solution.values))
        return arrays.labels.scores(arrays.collect(Parts.left))

    def _facts(self) -> dict[str, object]:
        rows, columns = self._arrays.shape
        return {
            "shape": f"{rows} x {columns}",
            "rank": self.rank,
            "objective": f"{self.objective:.8g}",
            "lam": f"{self.lam:.4g}",
            "convergence": self.convergence,
        }


def earlier_of(result: PCPResult) -> Earlier:
    """What a run needs to start from this result."""
    arrays, solution, before = arrays_of(result), result._solution, result._before  # noqa: SLF001
    return Earlier(arrays, solution, result.lam, result.noise_penalty, before)


class StackResult(PCPResult):
    """The results for the matrices of a stack, along a leading axis."""

    _results: Sequence[PCPResult]

    def __init__(self, results: Sequence[PCPResult]) -> None:
        numbers = {
            name: np.array([getattr(result, name) for result in results])
            for name in ("rank", "objective", "lam", "noise_penalty")
        }
        vars(self).update(numbers, _results=results, convergence=_all_of(results))
        vars(self).update(singular_values=self._stacked("singular_values", axis=0))

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[PCPResult]:
        return iter(self._results)

    def __getitem__(self, index: int | slice) -> PCPResult:
        chosen = self._results[index]
        return chosen if isinstance(chosen, PCPResult) else StackResult(chosen)

    low_rank = cached_property(lambda self: self._stacked("low_rank"))
    sparse = cached_property(lambda self: self._stacked("sparse"))
    dual = cached_property(lambda self: self._stacked("dual"))
    components = cached_property(lambda self: self._stacked("components", axis=0))
    scores = cached_property(lambda self: self._stacked("scores", axis=1))

    @property
    def _arrays(self) -> Any:
        raise InputError("This is the result for a stack: take one matrix's, as in result[0].")

    def _stacked(self, name: str, axis: int | None = None) -> Array:
        """The results' arrays, which they do not keep. Zeros fill `axis` up to the highest rank."""
        build = getattr(getattr(PCPResult, name, None), "func", lambda result: vars(result)[name])
        parts = [build(result) for result in self._results]
        xp = np if library(parts[0]) in (None, "dask.array") else namespace(parts[0])
        if axis is not None:
            parts = [_widened(xp, part, axis, int(np.max(self.rank))) for part in parts]
        return xp.stack(parts)

    def _facts(self) -> dict[str, object]:
        rows, columns = arrays_of(self._results[0]).shape
        return {
            "shape": f"{len(self)} x {rows} x {columns}",
            "rank": f"{np.min(self.rank)} to {np.max(self.rank)}",
            "convergence": self.convergence,
        }


def _widened(xp: Any, part: Array, axis: int, width: int) -> Array:
    shape = [width - size if place == axis else size for place, size in enumerate(part.shape)]
    zeros = xp.zeros(tuple(shape), dtype=part.dtype, device=getattr(part, "device", None))
    return (np.concatenate if xp is np else xp.concat)([part, zeros], axis=axis)


def _all_of(results: Sequence[PCPResult]) -> Convergence:
    ends = [result.convergence for result in results]
    status, n_iter, gap = (
        np.array([getattr(end, name) for end in ends]) for name in ("status", "n_iter", "gap")
    )
    message = f"All {len(ends)} matrices converged, with duality gaps of at most {gap.max():.1e}."
    if unmet := np.flatnonzero(status != "converged").tolist():
        message = (
            f"Of {len(ends)} matrices, these did not converge: {listing(unmet)}. "
            f"Matrix {unmet[0]}: {ends[unmet[0]]}"
        )
    fields: tuple[Any, ...] = status, message, n_iter, gap, tuple(end.history for end in ends)
    return Convergence(*fields)
