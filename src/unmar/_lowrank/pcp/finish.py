"""A short way to the answer of a problem whose L has exactly the rank that the iteration shows.

Errors of every size make the iteration slow, as mu must grow until the smallest are told from
zero. But if X is L on most cells, L = U S V' follows from those cells alone, and Y from L:

1. *Gauss-Newton steps.* With R = X - L where that is below a cut and 0 elsewhere, L moves by the
   projection of R on its tangent space, over the share of the cells that are kept. The cut falls
   with the residual, and is wider in the rows and columns where L is large, as its error is too.
2. *The dual.* Y is lam sign(X - L) on the errors, and A V' + U B' on the other cells, with A and B
   such that Y V = U and Y'U = V. That is the least-squares certificate of Candes, Li, Ma and Wright
   (2011), and Richardson's iteration with momentum solves for it.

While the cut still falls through the errors, a Gauss-Newton step need not be exact. At a low rank
it then reads only a cross, as IRCUR does (Cai and others, 2021): some columns to move the left
factor, and some rows to move V.

Both stages invert the map that takes a tangent matrix, zeroes its cells with errors or gaps, and
projects it back. If those cells lie at random, a share p is free, and the tangent space has a share
d of all dimensions, its eigenvalues fill (sqrt(p (1 - d)) +- sqrt(d (1 - p)))^2 (Wachter's law).
Polyak's heavy ball for that range has the step 1 / (p (1 - d)) and the momentum
d (1 - p) / (p (1 - d)).

Each step of either is one pass, and gains about a digit. Neither proves anything: the certificate
judges the pair as it does any other.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.protocol import Block, Blocks, Stored, accumulate
from unmar._linalg.arrays import (
    Array,
    cast,
    clip,
    count,
    inner,
    like,
    namespace,
    to_numpy,
    type_name,
)
from unmar._linalg.factor import eigenvalues, whitener
from unmar._lowrank.core.svd import Factors, Products, SubspaceSVD
from unmar._lowrank.core.sweep import set_precision, thin_tile_rows
from unmar._lowrank.pcp.best import keep_primal
from unmar._lowrank.pcp.certificate import Candidate
from unmar._lowrank.pcp.rules import PursuitState, PursuitStep, scaled_tile, wider

MOST_PASSES = 25
"""For each of the two stages."""
_CUT, _LATE_CUT, _FEW = 4.0, 30.0, 1e-3
"""In root mean squares of the kept residuals: nearly every good cell stays. Once a pass drops only
so small a share of the cells, the residual is in the rows of high leverage, which must stay too."""
_LONG = 1.5
"""The cut widens in rows so many times the usual length. At 1, even problems take 2 more passes."""
_FIRST_CUT = 6.0
"""In typical cells, at most. A cut above all errors would only fit them."""
_SHRINK = 0.6
"""The cut falls at least so fast, or else the errors beneath it would hold it up."""
_STALL = 0.75
"""A residual that falls more slowly than this has met dense noise, or lacks a component."""
_STRIDE, _UNLIKE = 13, 0.4
"""A cross has every so many-th row and column: a prime, which few periods in data share. It is used
if the factors' Gram matrices on it, scaled up, are within the second of the whole ones."""
_FINEST_CUT = 100.0
"""In units of rounding of a typical cell of L, whose largest cells are ten times that."""
_ROOM = 0.01
"""The proof of the norm knows the rest of Y'Y to be so far below 1. See `norm_bound`."""
INSIDE = 1 - 2.0**-20
"""Off the errors Y / lam stops just short of the edge of its box, which marks the support of S."""


class _FinishState(PursuitState):
    lack = Stored("lack")
    """U - Y V."""
    A = Stored("A")
    """That of the last `_Move`."""


@dataclass(frozen=True)
class _Cut:
    """A cell's cut is the product of a factor for its row and one for its column."""

    by_column: Array
    usual_row: float
    """The root mean square of the lengths of L's rows."""

    def of(self, left: Array, other: Array) -> tuple[Array, Array]:
        """Both factors for a block, in the type of `other`."""
        return like(_widening(left, self.usual_row), other), like(self.by_column, other)


@dataclass(frozen=True)
class _Move:
    """A V' + U B', where A is `length` times U - Y V, plus `momentum` times the last A."""

    B: Array
    """None in the first pass, which only marks the errors."""
    length: float = 0.0
    momentum: float = 0.0
    core_only: bool = False
    """Whether A is zero, and B lies in the span of V."""


@dataclass
class _Residual:
    kept: float
    energy: float
    misfit: float
    """|X - L|_1, with the penalty's cap on each cell."""
    gram: Array
    """Of the new left factor."""
    cross: Array
    """The old left factor's transpose times R."""


@dataclass
class _Lack:
    energy: float
    """|Y|_F^2."""
    core: Array
    """I - U'YV."""
    gram: Array
    """Of U - Y V."""
    image: Array
    """U'Y."""


@dataclass
class Finish:
    """`report` takes an estimate of the gap after each pass, and returns True to stop."""

    blocks: Blocks
    step: PursuitStep
    precision: str
    tol: float
    report: Callable[[float], bool]
    cut: float = math.inf
    """For a cell in a row and a column of typical size."""
    free: float = 1.0
    """The share of the cells that are observed and not errors."""
    energy: float = math.inf
    """|Y|_F^2."""
    primal_part: float = math.inf
    """The part of the gap that L accounts for."""

    def primal(self, factors: Factors, observed: float) -> Factors | None:
        """L in terms of the state's `left`, or None if it is not exact. Z stays as it is."""
        self.blocks.sweep(keep_primal, Candidate(factors, self.step))
        factors = replace(factors, mix=like(np.eye(factors.rank), factors.right))
        cells, eps = math.prod(self.blocks.shape), float(np.finfo(self.precision).eps)
        lam = self.step.penalty.lam
        self.cut, before = min(2 * lam / self.step.mu, _FIRST_CUT), math.inf
        reach = _CUT
        for turn in range(MOST_PASSES):
            cross = slice(turn % _STRIDE, None, _STRIDE) if reach == _CUT else None
            given = self.step, self.precision, self._cuts(factors), self._stretch(factors), cross
            sums = self.blocks.sweep(_gauss_newton, factors, *given)
            reach = _CUT if self.free - sums.kept / cells > _FEW else _LATE_CUT
            self.free, rms = sums.kept / cells, math.sqrt(sums.energy / max(sums.kept, 1))
            if self.free < observed / 2 or (moved := self._moved(factors, sums)) is None:
                return None
            factors = moved
            typical = math.sqrt(factors.values @ factors.values / cells)
            self.cut = max(min(_SHRINK * self.cut, reach * rms), _FINEST_CUT * eps * typical)
            # This pass measured the error before its own step, which shrinks it as the last did.
            error = rms * (min(rms / before, 1.0) if before < math.inf else 1.0)
            self.primal_part = lam * sums.kept * error / (factors.values.sum() + lam * sums.misfit)
            if self.report(math.inf):  # there is no new Y yet
                return None
            # Large errors swell the objective, so L itself must be as close as the gap is small.
            if max(4 * self.primal_part, error / typical) < self.tol or rms < 4 * eps * typical:
                # Errors of one sign add a component at first, which has gone with the residual.
                return factors.leading(int(np.sum(factors.values > rms * cells**0.5)))
            if rms > _STALL * before:
                return None
            before = rms
        return None

    def dual(self, factors: Factors) -> Candidate:
        """Overwrite Z with Y / lam for this L.

        The core U'YV - I enters the norm of Y as it is. The rest of U - Y V and V - Y'U enters
        squared, so it is small enough after half the digits. Steps then mend the core alone, which
        takes half the products and, as d is far smaller, gains more digits.
        """
        V, before, across, move = factors.right, math.inf, math.inf, _Move(None, 1 / self.free)
        length = self._stretch(factors) / self.free
        momentum = (self._stretch(factors) - 1) * (1 / self.free - 1)
        cut = self._cuts(factors)
        self.blocks.sweep(set_precision, self.precision)
        for _ in range(MOST_PASSES):
            sums = self.blocks.sweep(_richardson, factors, self.step, cut, move)
            core, self.energy = like(sums.core, V), sums.energy
            if not move.core_only:
                change = V - like(sums.image, V).T - V @ core.T
                squares = like(sums.gram, V) - core.T @ core + change.T @ change
                across = _spectral_norm(squares) / _ROOM
            left = _spectral_norm(core) + across
            if self.report(self.primal_part + left) or not self.tol / 2 < left < _STALL * before:
                break
            if across < self.tol / 4:
                move = _Move(V @ core.T / self.free, core_only=True)
            else:
                carried = 0.0 if move.B is None else momentum
                B = length * change if move.B is None else length * change + momentum * move.B
                move = _Move(B, length, carried)
            before = left
        return Candidate.kept(factors, self.step, PursuitState.Z)

    def _cuts(self, factors: Factors) -> _Cut:
        (rows, columns), size = self.blocks.shape, float(np.linalg.norm(factors.values))
        scaled = factors.right * like(factors.values, factors.right)
        return _Cut(self.cut * _widening(scaled, size / columns**0.5), size / rows**0.5)

    def _stretch(self, factors: Factors) -> float:
        """1 / (1 - d)."""
        rows, columns = self.blocks.shape
        return rows * columns / ((rows - factors.rank) * (columns - factors.rank))

    def _moved(self, factors: Factors, sums: _Residual) -> Factors | None:
        """The SVD of the new left factor times the new V', unless that has lost rank."""
        V, share = factors.right, self.free / self._stretch(factors)
        change = like(sums.cross, V).T / like(share * factors.values**2, V)
        gram = like(sums.gram, V)
        products = Products(gram, (V + change - V @ (V.T @ change)) @ gram)
        spectrum = SubspaceSVD("float64", V).spectrum(products, self.tol / 1000)
        full = np.count_nonzero(spectrum.values) == factors.rank
        return spectrum.with_values(spectrum.values) if full else None


def resume(block: Block, rows: slice, Z: Array, L: None, *, found: Candidate, mu: float) -> None:
    """The rule Z = L + Y / mu, from which the iteration goes on if the gap is still open."""
    low = found.parts(block, rows)[1]
    Z[...] = like(low, Z) + Z * (found.step.penalty.lam / mu)
    block.drop(_FinishState.lack, _FinishState.A)


def _gauss_newton(
    block: Block,
    factors: Factors,
    step: PursuitStep,
    precision: str,
    cut: _Cut,
    stretch: float,
    cross: slice | None,
) -> _Residual:
    state, whole = PursuitState(block), slice(None)
    left = state.left @ like(factors.mix, state.left)
    rounded, V = cast(left, precision), like(factors.right, left, precision)
    by_row, by_column = cut.of(left, rounded)
    if cross is None or not (_is_typical(V, cross) and _is_typical(left, cross)):
        cross = whole
    stride = cross.step or 1

    def trimmed(x: Array, low: Array, gain: float, *cuts: Array) -> tuple[Array, float, float]:
        given = like(x, x), low, wider(x, low, gain), *(like(part, low) for part in cuts)
        return step.fastest(trim, low)(*given, step.penalty.cap)

    total: Array = None
    some, every = like(V[cross, :], V), like(V.T, V)
    for rows in block.tiles(stride * thin_tile_rows(factors.rank)):
        x, gain = scaled_tile(block, rows, precision, step.gain)
        R = rounded[rows, :] @ (every if cross is whole else some.T)
        counts, energy, misfit = trimmed(x[:, cross], R, gain, by_row[rows], by_column[cross])
        # A row's step makes up for its own missing cells, unless so few are left that it is noisy.
        share = clip(counts / block.shape[1], 0.25 / stride)[:, None] / stretch
        left[rows, :] += cast(R @ some, "float64") / share
        scale, taken = block.shape[1] / R.shape[1], rows
        sums = scale * float(namespace(R).sum(counts)), scale * energy, scale * misfit
        if cross is not whole:
            first = min((cross.start - rows.start) % stride, rows.stop - rows.start)
            taken = slice(rows.start + first, rows.stop, stride)
            R = rounded[taken, :] @ every
            trimmed(x[first::stride, :], R, gain, by_row[taken], by_column)
        total = accumulate(total, _Residual(*sums, None, stride * rounded[taken, :].T @ R))
    state.left, total.gram = left, left.T @ left
    return total


def _is_typical(factor: Array, rows: slice) -> bool:
    """Whether these rows can stand for all."""
    if factor.shape[0] < _STRIDE * factor.shape[1] / _UNLIKE**2:  # not even at random
        return False
    whiten = whitener(to_numpy(cast(factor.T @ factor, "float64")), 1e-7)
    sample = to_numpy(factor[rows, :]) @ whiten
    return _spectral_norm(_STRIDE * sample.T @ sample - np.eye(whiten.shape[1])) < _UNLIKE


def _richardson(block: Block, factors: Factors, step: PursuitStep, cut: _Cut, move: _Move) -> _Lack:
    """Mark the errors in Z = Y / lam, or add the move to Y off them."""
    state, Z, lam = _FinishState(block), block.edit(PursuitState.Z), step.penalty.lam
    left = state.left @ like(factors.mix, state.left)
    U, xp = left / like(factors.values, left), namespace(Z)
    rounded, V = like(U, Z), like(factors.right, Z)
    if move.B is None:
        first, second = like(left, Z), like(factors.right.T, Z)
        by_row, by_column = cut.of(left, Z)
    elif move.core_only:
        first, second = rounded, like(move.B.T / lam, Z)
    else:
        A = move.length * state.lack
        state.A = A = A + move.momentum * state.A if move.momentum else A
        first = like(xp.concat([A, U], axis=1) / lam, Z)
        second = like(xp.concat([V, like(move.B, Z)], axis=1).T, Z)
    lack, energy = block.allocate(tuple(U.shape), "float64"), 0.0
    image: Array = None
    for rows in block.tiles(thin_tile_rows(factors.rank)):
        (x, gain), Y = scaled_tile(block, rows, type_name(Z), step.gain), Z[rows, :]
        if move.B is None:
            L = first[rows, :] @ second
            step.fastest(mark, Z)(x, Y, L, wider(x, Z, gain), by_row[rows], by_column)
            # Errors of one sign would give Y a large constant part: let the other cells cancel it.
            L[...] = xp.mean(Y, axis=1, keepdims=True) * -move.length
            step.fastest(nudge, Z)(x, Y, L, INSIDE)
        else:
            step.fastest(nudge, Z)(x, Y, first[rows, :] @ second, INSIDE)
        lack[rows, :] = U[rows, :] - lam * cast(Y @ V, "float64")
        if not move.core_only:
            image = accumulate(image, lam * cast(rounded[rows, :].T @ Y, "float64"))
        energy += inner(Y, Y)
    state.lack = lack
    return _Lack(lam**2 * energy, U.T @ lack, lack.T @ lack, image)


def _widening(factor: Array, usual: float) -> Array:
    return clip(namespace(factor).linalg.vector_norm(factor, axis=1) / (_LONG * usual), 1.0)


def _spectral_norm(square: Array) -> float:
    return math.sqrt(max(eigenvalues(square.T @ square)[-1], 0.0))


def _residual(x: Array, low: Array, gain: float) -> Array:
    with np.errstate(over="ignore"):
        return like(cast(x, "float64") * float(gain), low) - low


def trim(
    x: Array, low: Array, gain: float, by_row: Array, by_column: Array, cap: float
) -> tuple[Array, float, float]:
    """Overwrite L with R. Return each row's count of kept cells, |R|_F^2 and the capped misfit."""
    xp, R = namespace(low), _residual(x, low, gain)
    sizes = abs(R)
    low[...] = xp.where(small := sizes < by_row[:, None] * by_column, R, 0.0)
    misfit = xp.sum(xp.where(xp.isnan(R), 0.0, clip(sizes, None, cap)))
    return count(small, 1), inner(low, low), float(misfit)


def mark(x: Array, z: Array, low: Array, gain: float, by_row: Array, by_column: Array) -> None:
    """Z = the signs of the residuals from the cut up, and 0 elsewhere."""
    xp, R = namespace(z), _residual(x, low, gain)
    z[...] = xp.where(abs(R) >= by_row[:, None] * by_column, xp.sign(R), 0.0)


def nudge(x: Array, z: Array, change: Array, limit: float, weights: Array | None = None) -> None:
    """Add `change` to the observed cells of Z that are within the limit, without passing it."""
    xp, edge = namespace(z), limit if weights is None else weights * limit
    z[...] = xp.where((abs(z) < edge) & ~xp.isnan(x), clip(z + change, -edge, edge), z)
