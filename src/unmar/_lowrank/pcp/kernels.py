"""The fused forms, for NumPy arrays, of what `pcp` does cell by cell."""

import numba
import numpy as np

from unmar._linalg.jit import kernel

# These keep the order of their operations, where the sums that they feed need not.
_in_order = numba.njit(fastmath=False, error_model="numpy")


@_in_order
def _stepped(
    value: float,
    z: float,
    fit: float,
    carry: float,
    relax: float,
    damping: float,
    bound: float,
    zero: float,
) -> tuple[float, float, float, float]:
    """One cell of R, W, C and the new Z, rounded just as the portable rule rounds them."""
    seen = value == value
    r = value - fit if seen else zero
    w = carry * (z - fit)
    c = damping * (r + w) if seen else zero
    c = bound if c > bound else c
    c = -bound if c < -bound else c
    return r, w, c, fit + (c if relax == 1 else w + relax * (c - w))


@kernel
def pursuit_step(
    x: np.ndarray,
    z: np.ndarray,
    low: np.ndarray,
    gain: float,
    numbers: np.ndarray,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """See `rules.PursuitStep`, with the penalty `L1`."""
    real = z.dtype.type
    carry, relax, largest, damping, edge, knee, curve, usual_cap = numbers
    zero, one = real(0), real(1)
    sums = np.zeros(6)
    for i in range(x.shape[0]):
        step = misfit = excess = slack = overlap = energy = rounding = zero
        for j in range(x.shape[1]):
            weight = one if weights is None else weights[i, j]
            value, fit, bound = real(x[i, j] * gain), low[i, j], weight * edge
            r, w, c, z[i, j] = _stepped(value, z[i, j], fit, carry, relax, damping, bound, zero)
            size = abs(r)
            size = largest if size > largest else size
            cap = weight * knee if weight * knee > usual_cap else usual_cap
            capped = cap if size > cap else size
            step += (c - w) * (c - w)
            misfit += weight * capped
            excess += weight * (size - capped)
            slack += (bound - (c if r > zero else -c)) * size
            overlap += c * fit
            energy += c * c
            if knee > zero:
                core = weight * knee if size > weight * knee else size
                rounding += core * (curve * core - weight)
        sums[0] += step
        sums[1] += misfit + rounding
        sums[2] += excess
        sums[3] += slack + edge * rounding
        sums[4] += overlap
        sums[5] += energy
    return sums


@kernel
def complex_step(
    x: np.ndarray, z: np.ndarray, low: np.ndarray, gain: float, numbers: np.ndarray
) -> np.ndarray:
    """See `rules.PursuitStep`, with the penalty `ComplexL1`."""
    real, limits = numbers.dtype.type, np.finfo(numbers.dtype)
    carry, relax, largest, damping, bound, knee, curve, cap = numbers
    zero, one, nothing = real(0), real(1), complex(real(0), real(0))
    longest, huge, most_weight = largest * 2.0**-20, np.sqrt(largest) / real(2), one / limits.eps
    sums = np.zeros(6)
    for i in range(x.shape[0]):
        step = misfit = excess = slack = overlap = energy = rounding = zero
        for j in range(x.shape[1]):
            value, fit = x[i, j], low[i, j]
            seen = (value.real == value.real) & (value.imag == value.imag)
            scale = min(gain, longest / max(abs(value.real), abs(value.imag)))
            scaled = complex(real(scale * value.real), real(scale * value.imag))
            r = scaled - fit if seen else nothing
            w = _times(carry, z[i, j] - fit)
            t = _times(damping, r + w) if seen else nothing
            size, length = _modulus(r, huge, one), _modulus(t, huge, one)
            direction = _times(one / max(length, bound), t)
            c = _times(bound, direction)
            z[i, j] = fit + w + _times(relax, c - w)
            reach = length * (one / bound) if length < bound else one
            turn = direction - _times(one / max(size, limits.tiny), r)
            core = min(size, knee)
            step += _inner(c - w, c - w)
            misfit += min(size, cap)
            excess += max(size - cap, zero)
            slack += min(size, most_weight) * _misalignment(reach, turn, one)
            overlap += _inner(c, fit)
            energy += _inner(c, c)
            rounding += core * (curve * core - one)
        sums[0] += step
        sums[1] += misfit + rounding
        sums[2] += excess
        sums[3] += bound * (slack / 2 + rounding)
        sums[4] += overlap
        sums[5] += energy
    return sums


@_in_order
def _modulus(value: complex, huge: float, one: float) -> float:
    """`hypot` would not vectorise. A part that is huge is scaled down before it is squared."""
    large = max(abs(value.real), abs(value.imag)) > huge
    value = _times(one / huge if large else one, value)
    return np.sqrt(_inner(value, value)) * (huge if large else one)


@_in_order
def _times(factor: float, value: complex) -> complex:
    return complex(factor * value.real, factor * value.imag)


@_in_order
def _inner(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


@_in_order
def _misalignment(reach: float, turn: complex, one: float) -> float:
    return one - reach * reach + _inner(turn, turn)


@kernel
def trim(
    x: np.ndarray,
    low: np.ndarray,
    gain: float,
    by_row: np.ndarray,
    by_column: np.ndarray,
    cap: float,
) -> tuple[np.ndarray, float, float]:
    """See `finish.trim`."""
    real = low.dtype.type
    zero, one, most = real(0), real(1), real(cap)
    counts, total, total_misfit = np.empty(x.shape[0]), 0.0, 0.0
    for i in range(x.shape[0]):
        count = energy = misfit = zero
        for j in range(x.shape[1]):
            r = real(x[i, j] * gain) - low[i, j]
            size = abs(r)
            small = size < by_row[i] * by_column[j]
            misfit += size if size < most else most if size >= most else zero
            low[i, j] = r = r if small else zero
            count += one if small else zero
            energy += r * r
        counts[i] = count
        total += energy
        total_misfit += misfit
    return counts, total, total_misfit


@kernel
def mark(
    x: np.ndarray,
    z: np.ndarray,
    low: np.ndarray,
    gain: float,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> None:
    """See `finish.mark`."""
    real = z.dtype.type
    zero, one = real(0), real(1)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            r, limit = real(x[i, j] * gain) - low[i, j], by_row[i] * by_column[j]
            z[i, j] = one if r >= limit else -one if r <= -limit else zero


@kernel
def nudge(
    x: np.ndarray,
    z: np.ndarray,
    change: np.ndarray,
    limit: float,
    weights: np.ndarray | None = None,
) -> None:
    """See `finish.nudge`."""
    usual = z.dtype.type(limit)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            old, edge = z[i, j], usual if weights is None else usual * weights[i, j]
            new = old + change[i, j]
            new = edge if new > edge else new
            new = -edge if new < -edge else new
            z[i, j] = new if (abs(old) < edge) & (x[i, j] == x[i, j]) else old


@kernel
def pack(
    x: np.ndarray,
    packed: np.ndarray,
    low: np.ndarray,
    clipped: np.ndarray,
    gain: float,
    bound: float,
    knee: float,
) -> float:
    """See `solution.pack`."""
    unit, scale, left_out = 1 / gain, 1 / bound, 0.0
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            seen = x[i, j] == x[i, j]
            r = x[i, j] - low[i, j] * unit if seen else 0.0
            direction = clipped[i, j] * scale if seen else 0.0
            edge = abs(direction) >= 1 - 1e-9
            sign = 1.0 if direction > 0 else -1.0
            error = r - sign * knee if edge & (sign * r > knee) else 0.0
            packed[i, j] = (sign if edge else direction) * unit + error
            rest = (0.0 if error != 0 else max(abs(r) - knee, 0.0)) * gain
            left_out += rest * rest
    return left_out
