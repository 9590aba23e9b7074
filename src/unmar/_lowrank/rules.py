"""The cell-by-cell rules of the sweep, in portable array code.

Large NumPy inputs take the fused versions in `kernels` instead. A property test pins the two
together.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unmar._blocks.protocol import Block, Sums
from unmar._linalg.arrays import Array, cast, inner, like, namespace, to_numpy
from unmar._lowrank.model import Limits

FUSED_FROM_CELLS = 200_000
"""Below this size a run is over before numba has loaded."""

_NAMES = ("step", "dual", "misfit", "excess", "slack", "overlap", "energy")


@dataclass(frozen=True)
class Program:
    """min |L|_* + lam |S|_1 + |X - L - S|^2 / (2 noise), where X is the data times `gain`.

    A `noise` of zero means L + S = X.
    """

    gain: float
    lam: float
    noise: float
    cap: float
    """Residuals count only up to this size in the objective that the gap is judged against."""
    fused: bool


@dataclass(frozen=True)
class PursuitStart:
    """Z = X, with gaps at zero and wild cells clipped so that they cannot steer the start."""

    gain: float
    bound: float

    def __call__(self, block: Block, rows: slice, state: Array, low: None) -> Sums:
        x = block.read(rows)
        xp = namespace(x)
        limit = self.bound / self.gain
        clipped = xp.clip(x, -limit, limit)
        clipped *= self.gain
        gaps = xp.isnan(clipped)
        if xp.any(gaps):
            clipped = xp.where(gaps, 0.0, clipped)
        state[...] = xp.astype(clipped, state.dtype, copy=False)
        return {}


@dataclass(frozen=True)
class PursuitStep:
    """One augmented Lagrangian step on the single state array Z = X - S + Y / mu.

        W = (mu_old / mu) (Z - L)
        C = clip((X - L + W) / (1 + noise mu), -lam / mu, lam / mu),  0 in gaps
        Z = L + W + relax (C - W)

    mu W is a dual point with spectral norm 1, and mu C one inside the box. They meet at the end.
    """

    program: Program
    mu_old: float
    mu: float
    relax: float = 1.0

    @property
    def bound(self) -> float:
        return self.program.lam / self.mu

    def __call__(self, block: Block, rows: slice, state: Array, low: Array) -> Sums:
        return self.apply(block.read(rows), state, low)

    def apply(self, x: Array, state: Array, low: Array) -> Sums:
        """Update `state` and return the sums from which the duality gap follows."""
        program = self.program
        knee = program.noise * program.lam
        numbers = (
            self.mu_old / self.mu,
            1 / (1 + program.noise * self.mu),
            self.bound,
            self.relax,
            knee,
            0.5 / knee if knee else 0.0,
            program.cap,
            float(namespace(state).finfo(state.dtype).max),
        )
        if program.fused and isinstance(state, np.ndarray):
            from unmar._lowrank.kernels import pursuit_step

            sums = pursuit_step(x, state, low, program.gain, np.array(numbers, state.dtype))
        else:
            with np.errstate(over="ignore"):
                sums = _pursuit_step(x, state, low, program.gain, numbers)
        return dict(zip(_NAMES, map(float, sums), strict=True))


def _pursuit_step(
    x: Array, z: Array, low: Array, gain: float, numbers: tuple[float, ...]
) -> tuple[float, ...]:
    carry, damping, bound, relax, knee, curve, cap, largest = numbers
    xp = namespace(z)
    r = xp.astype(x * gain, z.dtype, copy=False) - low
    w = z - low
    if carry != 1:
        w *= carry
    c = r + w if damping == 1 else damping * (r + w)
    gaps = xp.isnan(x)
    if xp.any(gaps):
        r, c = xp.where(gaps, 0.0, r), xp.where(gaps, 0.0, c)
    c = xp.clip(c, -bound, bound)
    step = c - w
    z[...] = low + c if relax == 1 else low + (w + relax * step)
    size = xp.abs(r)
    excess = 0.0
    capped = size
    if xp.max(size) > cap:
        size, capped = xp.clip(size, None, largest), xp.clip(size, None, cap)
        excess = float(xp.sum(size - capped))
    rounding = 0.0
    if knee:
        core = xp.clip(size, None, knee)
        rounding = inner(core, curve * core - 1)
    # Written so that a cell whose dual sits on the box adds exactly zero, however large it is.
    slack = inner(bound - xp.sign(r) * c, size) + bound * rounding
    misfit = float(xp.sum(capped)) + rounding
    return inner(step, step), inner(w, w), misfit, excess, slack, inner(c, low), inner(c, c)


@dataclass(frozen=True)
class TrimmedStep:
    """Z = L + psi(X - L) in scaled units: a gradient step on a bounded loss.

    psi is the identity up to `BOUND` and falls to zero at twice that, so gross errors do not pull.

    A row's step is also limited as a whole, so that a wholly bad row cannot buy a component.
    """

    centre: np.ndarray
    scale: np.ndarray
    limits: Limits
    fused: bool

    BOUND: ClassVar[float] = 2.5
    ROW_BOUND: ClassVar[float] = 1.4

    def __call__(self, block: Block, rows: slice, state: Array, low: Array | None) -> Sums:
        x = block.read(rows)
        xp = namespace(x)
        low = xp.zeros_like(state) if low is None else low
        detection = self.limits.of_rows(
            slice(block.start + rows.start, block.start + rows.stop)
        ).detection
        if detection is not None:  # a censored cell pulls only while the fit is above its limit
            limit = like(detection, x)
            fit = like(self.centre, x) + like(self.scale, x) * xp.astype(low, x.dtype)
            x = xp.where(x < limit, xp.where(fit > limit, limit, xp.nan), x)
        return {"columns": self.apply(x, state, low)}

    def apply(self, x: Array, state: Array, low: Array) -> np.ndarray:
        """Update `state`, and return four sums for each column.

        They are those of Z, of the squared residuals within the bound, of their number, and of the
        squared steps.
        """
        gain = 1 / self.scale
        if self.fused and isinstance(state, np.ndarray):
            from unmar._lowrank.kernels import trimmed_step

            return np.asarray(
                trimmed_step(x, state, low, self.centre, gain, self.BOUND, self.ROW_BOUND)
            )
        xp = namespace(state)
        seen = ~xp.isnan(x)
        with np.errstate(over="ignore"):
            scaled = (cast(x, "float64") - like(self.centre, x, "float64")) * like(
                gain, x, "float64"
            )
            c = xp.where(seen, xp.astype(scaled, state.dtype, copy=False) - low, 0.0)
        c = xp.clip(c, -2 * self.BOUND, 2 * self.BOUND)
        clipped = xp.clip(c, -self.BOUND, self.BOUND)
        counted = xp.astype(seen & (xp.abs(c) < self.BOUND), c.dtype)
        squares = clipped * clipped
        c = 2 * clipped - c
        allowed = self.ROW_BOUND**2 * xp.sum(xp.astype(seen, c.dtype), axis=1)
        c *= xp.sqrt(xp.clip(allowed / (xp.sum(squares, axis=1) + 1e-30), None, 1.0))[:, None]
        state[...] = low + c
        parts = (state, counted * squares, counted, c * c)
        return np.array([to_numpy(xp.sum(part, axis=0)) for part in parts], dtype=np.float64)
