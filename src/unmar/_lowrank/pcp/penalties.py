"""The penalty g on the errors R = X - L, in the program: minimise |L|_* + g(X - L).

The rest of the solver knows g only through the methods of `Penalty`. docs/algorithms.md derives
their roles. All are in units in which a typical cell is 1.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from unmar._linalg.arrays import Array, cast, clip, inner, namespace, real_part

_CAP = 1000.0
"""A run must also close the gap with residuals capped at so many typical cells. Otherwise one huge
cell would swell the objective until any L was within the tolerance."""
_HEADROOM = 2.0**-20
"""Groups are kept this far below the largest float, so that sums of their sizes stay finite."""


@dataclass(frozen=True)
class Penalty(ABC):
    """g(R) = min over S of lam sum |S_k| + |R - S|_F^2 / (2 nu), where k runs over groups of cells.

    Group by group that is lam times Huber's function of |R_k|, with its knee at nu lam, and at
    nu = 0 it is lam sum |R_k|. Its conjugate is g*(Y) = nu |Y|_F^2 / 2 where every |Y_k| <= lam,
    and infinite elsewhere.

    With a `radius`, the second term is radius |R - S|_F instead (Zhang, Yan and Wright, 2021). That
    is the least, over nu, of the first form plus nu radius^2 / 2, so nu is then a variable. g* is
    zero where also |Y|_F <= radius.

    `weights` multiplies lam, group by group, in the tile that the penalty is applied to.
    """

    lam: float
    nu: float = 0.0
    radius: float = math.inf
    weights: Array = 1.0

    @abstractmethod
    def sizes(self, A: Array) -> Array:
        """The length of each group, in a shape that broadcasts against A."""

    def typical_size(self, columns: int) -> float:
        """That of a group of typical cells."""
        return 1.0

    @property
    def weighted(self) -> bool:
        return not isinstance(self.weights, float)

    @property
    def knee(self) -> Array:
        return self.weights * (self.nu * self.lam)

    @property
    def cap(self) -> Array:
        return clip(self.knee, _CAP) if self.weighted else max(_CAP, self.knee)

    def edge(self, mu: float) -> Array:
        """The greatest length of a group of C = Y / mu."""
        return self.weights * (self.lam / mu)

    def kernel_numbers(self, mu: float) -> tuple[float, float, float, float, float]:
        """What a fused step needs in place of `project` and `value`, for a weight of 1."""
        knee = self.nu * self.lam
        curve = 0.5 / knee if knee else 0.0
        return 1 / (1 + self.nu * mu), self.lam / mu, knee, curve, max(_CAP, knee)

    def scaled(self, x: Array, gain: float, precision: str) -> Array:
        """The data times the gain. A group that would overflow is shortened, but not turned."""
        x, limit = cast(x, "float64"), float(np.finfo(precision).max) * _HEADROOM / max(gain, 1.0)
        xp = namespace(x)
        if xp.any(abs(x) > limit):
            small = self.sizes(xp.where(xp.isnan(x), 0.0, x) * _HEADROOM)
            x = x * (limit * _HEADROOM / clip(small, limit * _HEADROOM))
        return cast(x * gain, precision)

    def project(self, T: Array, mu: float) -> Array:
        """The C that minimises g*(mu C) / mu + |C - T|_F^2 / 2, so that g* allows Y = mu C."""
        bound = self.edge(mu)
        return T * (bound / clip(self.sizes(T), bound * (1 + self.nu * mu)))

    def value(self, R: Array, T: Array, C: Array, mu: float) -> tuple[float, float, float]:
        """g(R) / lam in two parts, up to the cap and beyond it, and (g(R) - <Y, R>) / mu.

        C is the projection of T, and Y = mu C. A `radius` is left to `bound`.
        """
        xp, size = namespace(R), self.sizes(R)
        capped, excess, rounding = size, 0.0, 0.0
        if float(xp.max(size)) > _CAP:
            largest = float(xp.finfo(size.dtype).max)
            size = clip(size, None, largest)
            capped = clip(size, None, self.cap if self.weighted else min(self.cap, largest))
            excess = self._total(size - capped)
        if self.nu:  # what Huber's parabola takes off |R|
            core = clip(size, None, self.knee)
            rounding = self._total(core * (0.5 / self.knee * core - 1))
        slack = self._misalignment(R, size, T, C, mu) + self.lam / mu * rounding
        return self._total(capped) + rounding, excess, slack

    def bound(self, energy: float) -> tuple[float, float, float]:
        """What the duality gap needs, given |Y|_F^2.

        That is the term that `value` leaves out, g*(Y), and the factor by which Y is too long.
        """
        if self.radius == math.inf:
            return 0.0, self.nu * energy / 2, 1.0
        return self.nu * self.radius**2 / 2, 0.0, math.sqrt(energy) / self.radius

    def next_nu(self, energy: float, mu: float) -> float:
        """The nu whose projection would have put the last Y on the sphere of the `radius`."""
        if self.radius == math.inf:
            return self.nu
        return max((1 + self.nu * mu) * math.sqrt(energy) / self.radius - 1, 0.0) / mu

    def errors(self, R: Array) -> Array:
        """The best S for R."""
        if not self.nu:
            return R
        size = self.sizes(R)
        return R * (clip(size - self.knee, 0.0) / clip(size, float(np.finfo(float).tiny)))

    def _total(self, sizes: Array) -> float:
        return inner(self.weights, sizes) if self.weighted else float(namespace(sizes).sum(sizes))

    def _misalignment(self, R: Array, size: Array, T: Array, C: Array, mu: float) -> float:
        """The sum of b |R_k| - <C_k, R_k>, where b is the edge.

        With c = C_k / b and r = R_k / |R_k|, a term is b |R_k| (1 - |c|^2 + |c - r|^2) / 2. For a
        gross error the first part is exactly zero and the second is rounding squared.
        """
        bound, real = self.edge(mu), namespace(R).finfo(size.dtype)
        reach = clip(self.sizes(T), None, bound * (1 + self.nu * mu)) / (bound * (1 + self.nu * mu))
        turn = self.sizes(C * (1 / bound) - R * (1 / clip(size, float(real.smallest_normal))))
        weight = clip(size, None, 1 / float(real.eps))
        return inner(bound / 2 * weight, 1 - reach * reach + turn * turn)


class ComplexL1(Penalty):
    """Each cell is a group, and its size is its modulus."""

    def sizes(self, A: Array) -> Array:
        return abs(A)


class RowNorms(Penalty):
    """Each row is a group: outlier pursuit (Xu, Caramanis and Sanghavi, 2012)."""

    def sizes(self, A: Array) -> Array:
        xp = namespace(A)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = real_part(xp.vecdot(A, A))[:, None]
        if xp.all(xp.isfinite(squares)):
            return xp.sqrt(squares)
        largest = clip(xp.max(abs(A), axis=1, keepdims=True), 1.0)
        return largest * xp.linalg.vector_norm(A / largest, axis=1, keepdims=True)

    def typical_size(self, columns: int) -> float:
        return math.sqrt(columns)


class L1(ComplexL1):
    """Real cells, for which the projection is a clip."""

    def scaled(self, x: Array, gain: float, precision: str) -> Array:
        """A cell that overflows still has its sign."""
        return cast(x if gain == 1 else cast(x, "float64") * gain, precision)

    def project(self, T: Array, mu: float) -> Array:
        damped = T * (1 / (1 + self.nu * mu)) if self.nu else T
        bound = self.edge(mu)
        return clip(damped, -bound, bound)

    def _misalignment(self, R: Array, size: Array, T: Array, C: Array, mu: float) -> float:
        return inner(self.edge(mu) - namespace(R).sign(R) * C, size)
