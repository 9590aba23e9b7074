"""Principal Component Pursuit: the public call and its result."""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unmar._blocks.memory import MemoryBlocks
from unmar._checks import as_matrix, check_count, check_number
from unmar._convergence import Callback, Convergence, Recorder, conclude, warn_unless_converged
from unmar._labels import Labels
from unmar._lowrank.pursuit import solve
from unmar._lowrank.rules import FUSED_FROM_CELLS, Program
from unmar._lowrank.solution import Solution, compact
from unmar._lowrank.survey import survey
from unmar._summary import Summarised

_FINEST_SINGLE_TOL = 1e-5
_RESIDUAL_CAP = 1000.0


@dataclass(frozen=True, repr=False, eq=False)
class PCPResult(Summarised):
    """The answer of `pcp`, with its proof. The three matrices are built on first use.

    Attributes
    ----------
    rank : int
    singular_values : ndarray of shape (rank,)
        Those of `low_rank`.
    objective : float
        The objective at `low_rank`, with the best sparse part for it.
    lam : float
        The weight of the sparse part.
    noise_penalty : float
        nu in the stable program, or 0 for the exact one.
    convergence : Convergence
    """

    rank: int
    singular_values: np.ndarray
    objective: float
    lam: float
    noise_penalty: float
    convergence: Convergence
    _solution: Solution
    _labels: Labels

    @cached_property
    def low_rank(self) -> Any:
        """L, with the gaps filled in."""
        return self._labels.cells(self._solution.low_rank())

    @cached_property
    def sparse(self) -> Any:
        """S, which is zero in the gaps."""
        return self._labels.cells(self._solution.sparse())

    @cached_property
    def dual(self) -> Any:
        """Y, with |Y_ij| <= lam, zero in the gaps, and spectral norm at most 1.

        No L and S have an objective below <Y, X> - noise_penalty |Y|^2 / 2.
        """
        return self._labels.cells(self._solution.dual())

    def _facts(self) -> dict[str, object]:
        rows, columns = self._solution.blocks.shape[:: -1 if self._solution.transposed else 1]
        return {
            "shape": f"{rows} x {columns}",
            "rank": self.rank,
            "objective": f"{self.objective:.8g}",
            "lam": f"{self.lam:.4g}",
            "convergence": self.convergence,
        }


def pcp(
    X: Any,
    *,
    lam: float | None = None,
    noise_std: float = 0.0,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    callback: Callback | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> PCPResult:
    """Split X into a low-rank part L and a sparse part S, and prove that the split is optimal.

    Solves Principal Component Pursuit (Candes, Li, Ma and Wright, 2011),

        minimise |L|_* + lam |S|_1   subject to   L + S = X on the observed cells,

    or, given `noise_std`, the stable program

        minimise |L|_* + lam |S|_1 + |X - L - S|_F^2 / (2 nu),

    where nu = noise_std (sqrt(m) + sqrt(n)) sqrt(p) is the spectral norm of such noise in an m x n
    matrix with a share p of observed cells. For noisy data of unknown level, use `decompose`.

    Parameters
    ----------
    X : array or DataFrame of shape (m, n)
        NaN marks a missing cell. float32 gives float32 results.
    lam : float, optional
        The weight of the sparse part; by default 1 / sqrt(p max(m, n)).
    noise_std : float
        The standard deviation of the dense noise in every cell.
    tol : float
        The relative duality gap to stop at. With float32 data it is at least 1e-5.
    max_iter : int
    callback : callable, optional
        Called with a `Progress` after each iteration. Return True to stop.
    random_state : int, Generator or None
        Seeds the starting subspace. The answer depends on it only within `tol`.

    Returns
    -------
    PCPResult
    """
    matrix, labels = as_matrix(X)
    noise_std = check_number("noise_std", noise_std, allow_low=True)
    tol = check_number("tol", tol, high=1.0)
    max_iter = check_count("max_iter", max_iter)
    recorder = Recorder(callback)
    transposed = matrix.shape[0] < matrix.shape[1]
    with closing(MemoryBlocks(matrix.T if transposed else matrix)) as blocks:
        rows, columns = blocks.shape
        found = survey(blocks, labels, transposed=transposed)
        share = found.observed_share
        lam = 1 / math.sqrt(share * rows) if lam is None else check_number("lam", lam)
        noise = noise_std * (math.sqrt(rows) + math.sqrt(columns)) * math.sqrt(share)
        if blocks.dtype == "float32":
            tol = max(tol, _FINEST_SINGLE_TOL)
        gain = 1 / max(found.typical, 16 * float(np.finfo(blocks.dtype).tiny))
        cap = max(_RESIDUAL_CAP, noise * gain * lam)
        program = Program(gain, lam, noise * gain, cap, rows * columns >= FUSED_FROM_CELLS)
        outcome = solve(
            blocks, program, tol, max_iter, recorder, np.random.default_rng(random_state)
        )
        solution = compact(blocks, outcome, found, transposed)
    convergence = conclude(outcome.status, outcome.n_iter, outcome.gap.relative, tol, recorder)
    warn_unless_converged(convergence)
    return PCPResult(
        rank=outcome.factors.rank,
        singular_values=outcome.factors.values / gain,
        objective=outcome.gap.objective / gain,
        lam=lam,
        noise_penalty=noise,
        convergence=convergence,
        _solution=solution,
        _labels=labels,
    )
