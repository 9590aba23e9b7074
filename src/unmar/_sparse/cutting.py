"""Algorithm 1, the separation oracle, and a cutting-plane method over it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import linprog

from unmar._checks import check_count, check_number
from unmar._errors import InputError
from unmar._sparse.bodies import SetX
from unmar._sparse.norms import Bounds, solve_norm
from unmar._sparse.rates import eta
from unmar._sparse.sdp import Stop
from unmar._sparse.vectors import as_vector
from unmar._sparse.weights import complete_rows, weight_cap
from unmar._summary import Summarised

_TOL = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class OracleAnswer(Summarised):
    """YES, or a hyperplane l(z) = coefficients @ z + offset.

    The hyperplane is zero at the weights asked about. Given enough rows for the threshold, it is
    negative at uniform weights on the good rows. `norm` bounds |covariance - I| in the X_k norm.
    """

    accepted: bool
    norm: Bounds
    coefficients: np.ndarray | None = None
    offset: float | None = None

    def _facts(self) -> dict[str, object]:
        return {
            "accepted": self.accepted,
            "norm": f"{self.norm.lower:.4g} to {self.norm.upper:.4g}",
        }


@dataclass(frozen=True, repr=False, eq=False)
class CuttingPlaneResult(Summarised):
    """The weights with the smallest norm seen. "infeasible": the cuts left none to try."""

    weights: np.ndarray
    norm: Bounds
    status: Literal["accepted", "infeasible", "max_cuts"]
    n_cuts: int

    def _facts(self) -> dict[str, object]:
        return {
            "status": self.status,
            "cuts": self.n_cuts,
            "norm": f"at most {self.norm.upper:.4g}",
        }


def printed_threshold(contamination: float) -> float:
    """The level at which the paper's Algorithm 1 answers YES."""
    return 20 * eta(contamination)


def _threshold(threshold: float | None, contamination: float) -> float:
    if threshold is None:
        return printed_threshold(contamination)
    return check_number("threshold", threshold)


def separation_oracle(
    X: Any, weights: Any, k: int, contamination: float = 0.1, *, threshold: float | None = None
) -> OracleAnswer:
    """Algorithm 1: accept weights under which no sparse direction has a variance far from 1.

    `threshold` defaults to the printed 20 eps sqrt(log 1/eps). The norm is found to 1%, so weights
    that close to the threshold may be accepted.
    """
    matrix = complete_rows(X)
    weights = as_vector("weights", weights, len(matrix))
    if abs(weights.sum() - 1) > 1e-6 or not -1e-9 <= weights.min() <= weights.max() <= weight_cap(
        len(matrix), contamination
    ) * (1 + 1e-6):
        raise InputError(
            "The weights are outside the weight set: pass them through project_weights."
        )
    level = _threshold(threshold, contamination)
    centred = matrix - weights @ matrix
    excess = (centred.T * weights) @ centred - np.eye(matrix.shape[1])
    body = SetX(check_count("k", k, high=matrix.shape[1]) - 1)
    norm = solve_norm(body, excess, (1, -1), Stop(_TOL, 5000, below=level))
    if norm.lower < level and norm.converged:
        return OracleAnswer(True, norm)
    coefficients = norm.sign * np.einsum("ij,ij->i", centred @ norm.maximizer, centred)
    return OracleAnswer(False, norm, coefficients, -norm.sign - norm.lower)


def cutting_plane(
    X: Any,
    k: int,
    contamination: float = 0.1,
    *,
    threshold: float | None = None,
    max_cuts: int = 200,
) -> CuttingPlaneResult:
    """Find weights that the oracle accepts, by Kelley's method on its hyperplanes.

    A linear program finds the weights that lie deepest inside all the cuts. After progress, the
    next query lies halfway to them, which keeps the method from zigzagging.
    """
    matrix = complete_rows(X)
    n = len(matrix)
    cap, weights = weight_cap(n, contamination), np.full(n, 1 / n)
    cuts, limits = [], []
    best: tuple[np.ndarray, Bounds] | None = None
    for count in range(check_count("max_cuts", max_cuts) + 1):
        answer = separation_oracle(matrix, weights, k, contamination, threshold=threshold)
        if answer.coefficients is None:
            return CuttingPlaneResult(weights, answer.norm, "accepted", count)
        progress = best is None or answer.norm.upper < best[1].upper
        if best is None or progress:
            best = weights, answer.norm
        # In units of the cap: l(z) <= t times the norm, where t is the last variable.
        cuts.append(np.append(answer.coefficients * cap, -answer.norm.lower))
        limits.append(answer.norm.sign + answer.norm.lower)
        lowest = linprog(
            np.append(np.zeros(n), 1), cuts, limits, [np.append(np.ones(n), 0)], [1 / cap],
            bounds=[(0, 1)] * n + [(None, None)], method="highs",
        )  # fmt: skip
        if not lowest.success or lowest.fun > -_TOL:
            return CuttingPlaneResult(*best, "infeasible", count + 1)
        vertex = np.clip(lowest.x[:n], 0, 1)
        vertex /= vertex.sum()
        weights = (weights + vertex) / 2 if progress else vertex
    assert best is not None
    return CuttingPlaneResult(*best, "max_cuts", max_cuts)
