"""The cell-by-cell rules of Principal Component Pursuit, in portable array code.

Large NumPy inputs take the fused version in `kernels` instead, and GPU arrays that in
`gpu_kernels`. Property tests pin them together.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmar._blocks.protocol import Block, Stored, T
from unmar._linalg.arrays import Array, cast, clip, inner, namespace, type_name
from unmar._lowrank.core.fused import kernels_for
from unmar._lowrank.core.state import SweepState
from unmar._lowrank.pcp.penalties import L1, ComplexL1, Penalty, RowNorms
from unmar._lowrank.pcp.weights import WeightedBlock

_LEAST_WEIGHT = 1e-20
"""As good as 0 for the objective, and still safe to divide by."""


class PursuitState(SweepState):
    """An L and a Y that are kept apart from the iterate, as the best so far."""

    left = Stored("left")
    """Stands for P in that L's `Factors`."""
    dual = Stored("dual")
    """Y / lam."""


@dataclass
class StepSums:
    """What a step adds up over the cells. R is X - L, and the other symbols are the step's."""

    step: float
    """|C - W|^2, which is also the squared primal residual |X - L - S|^2."""
    misfit: float
    excess: float
    slack: float
    """These three are the penalty's `value`."""
    overlap: float
    """<C, L>."""
    energy: float
    """|C|^2."""


def scaled_tile(block: Block, rows: slice, precision: str, gain: float) -> tuple[Array, float]:
    """Some rows of the data, and the gain that they still need.

    On the CPU, float32 iterations read a float32 copy, in the room that the state has yet to take.
    """
    state = SweepState(block)
    if precision != "float32" or block.dtype != "float64" or not isinstance(state.Z, np.ndarray):
        return block.read(rows), gain
    if state.single is None:
        state.single = block.allocate(block.shape, "float32")
        with np.errstate(over="ignore"):
            for tile in block.tiles():
                np.multiply(block.read(tile), gain, out=state.single[tile], casting="same_kind")
    return state.single[rows, :], 1.0


@dataclass(frozen=True)
class PursuitStep:
    """One step of the augmented Lagrangian method (Lin, Chen and Ma, 2010) on a single array.

    X is the data times `gain`, Z = X - S + Y / mu_old, and L is Z with its singular values shrunk
    by 1 / mu_old. Then

        W = (mu_old / mu) (Z - L)
        C = penalty.project(X - L + W),  0 in gaps
        Z = L + W + relax (C - W)

    mu W is a dual point with spectral norm 1, and mu C one that the penalty allows. They meet at
    the end.
    """

    penalty: Penalty
    gain: float
    fused: bool
    mu_old: float
    mu: float
    relax: float = 1.0

    def __call__(self, block: Block, rows: slice, Z: Array, L: Array) -> StepSums:
        x, gain = self._read(block, rows, Z)
        return self.at(block, rows, _precision(Z)).apply(x, Z, L, gain)

    def at(self, block: Block, rows: slice, precision: str = "float64") -> "PursuitStep":
        """The step for some rows of a block, whose penalty has their weights."""
        if not isinstance(block, WeightedBlock):
            return self
        weights = cast(clip(block.weights(rows), _LEAST_WEIGHT), precision)
        if isinstance(self.penalty, RowNorms):
            weights = namespace(weights).max(weights, axis=1, keepdims=True)
        return replace(self, penalty=replace(self.penalty, weights=weights))

    def start(self, block: Block, rows: slice, Z: Array, L: None) -> None:
        """The rule Z = X, with gaps at zero and wild groups cut down, so that they cannot steer."""
        xp, penalty = namespace(Z), replace(self.at(block, rows, _precision(Z)).penalty, nu=0.0)
        with np.errstate(over="ignore"):
            X = penalty.scaled(*self._read(block, rows, Z), _precision(Z))
        if xp.any(gaps := xp.isnan(X)):
            X = xp.where(gaps, 0.0, X)
        Z[...] = penalty.project(X, self.mu / 2)

    def apply(self, x: Array, Z: Array, L: Array, gain: float | None = None) -> StepSums:
        """Update Z, and return the sums from which the duality gap follows."""
        gain, penalty = self.gain if gain is None else gain, self.penalty
        if self.fused and (sums := self._fused(x, Z, L, gain)) is not None:
            return StepSums(*map(float, sums))
        with np.errstate(over="ignore"):
            R, W, T = self.parts(x, Z, L, gain)
            C = penalty.project(T, self.mu)
            step = C - W
            Z[...] = L + C if self.relax == 1 else L + (W + self.relax * step)
            value = penalty.value(R, T, C, self.mu)
        return StepSums(inner(step, step), *value, inner(C, L), inner(C, C))

    def _fused(self, x: Array, Z: Array, L: Array, gain: float) -> np.ndarray | None:
        """The step by a kernel, if there is one for this penalty where Z lives."""
        penalty, on_host, real = self.penalty, isinstance(Z, np.ndarray), np.finfo(type_name(Z))
        numbers = self.mu_old / self.mu, self.relax, real.max, *penalty.kernel_numbers(self.mu)
        given = x, Z, L, wider(x, Z, gain), np.array(numbers, real.dtype)
        if type(penalty) is ComplexL1 and on_host and not penalty.weighted:
            return kernels_for(Z, __package__, examples).complex_step(*given)
        if type(penalty) is L1 and on_host and penalty.weighted:
            return kernels_for(Z, __package__, examples).pursuit_step(*given, penalty.weights)
        if type(penalty) is L1 and not penalty.weighted:
            kernels = kernels_for(Z, __package__, examples)
            return kernels and kernels.pursuit_step(*given)
        return None

    def parts(self, x: Array, Z: Array, L: Array, gain: float) -> tuple[Array, Array, Array]:
        """R = X - L, W, and T = R + W. R and T are zero in the gaps."""
        xp, R = namespace(Z), self.penalty.scaled(x, gain, _precision(Z)) - L
        W = Z - L if self.mu_old == self.mu else (Z - L) * (self.mu_old / self.mu)
        if xp.any(gaps := xp.isnan(x)):
            return xp.where(gaps, 0.0, R), W, xp.where(gaps, 0.0, R + W)
        return R, W, R + W

    def clipped(self, x: Array, Z: Array, L: Array) -> Array:
        """C, without the step."""
        with np.errstate(over="ignore"):
            return self.penalty.project(self.parts(x, Z, L, self.gain)[2], self.mu)

    def fastest(self, rule: Callable[..., T], array: Array) -> Callable[..., T]:
        """A portable function on tiles, or its namesake in `kernels` if that suits this array."""
        if self.fused and isinstance(array, np.ndarray):
            rule = getattr(kernels_for(array, __package__, examples), rule.__name__)
        return rule

    def _read(self, block: Block, rows: slice, Z: Array) -> tuple[Array, float]:
        if isinstance(self.penalty, L1):
            return scaled_tile(block, rows, type_name(Z), self.gain)
        return block.read(rows), self.gain


def wider(x: Array, other: Array, gain: float) -> Any:
    """The gain in the finer precision of two arrays, so that a kernel keeps to it."""
    return np.finfo(np.promote_types(type_name(x), type_name(other))).dtype.type(gain)


def _precision(Z: Array) -> str:
    return "float32" if type_name(Z) in ("float32", "complex64") else "float64"


def examples(columns: int) -> list[PursuitStep]:
    """Rules on which the kernels are checked."""
    return [PursuitStep(L1(0.3, nu), 0.8, True, 0.5, 0.7, 1.5 - nu) for nu in (0.0, 0.5)]
