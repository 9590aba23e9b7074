"""Fused numba versions of the cell-by-cell rules.

They are serial and release the GIL: numba's own `parallel=True` does not survive a fork or two
calling threads. All kernels stay in this file, because numba's cache misses edits elsewhere.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
}


def _compile(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # a read-only install with no writable cache folder
        return numba.njit(**_OPTIONS)(function)


@_compile
def pursuit_step(
    x: np.ndarray, z: np.ndarray, low: np.ndarray, gain: float, numbers: np.ndarray
) -> np.ndarray:
    """See `rules.PursuitStep`."""
    real = z.dtype.type
    carry, damping, bound, relax, knee, curve, cap, largest = numbers
    zero = real(0)
    sums = np.zeros(7)
    for i in range(x.shape[0]):
        step = dual = misfit = excess = slack = overlap = energy = zero
        for j in range(x.shape[1]):
            value, fit = x[i, j], low[i, j]
            seen = value == value
            r = real(value * gain) - fit if seen else zero
            w = carry * (z[i, j] - fit)
            c = damping * (r + w) if seen else zero
            c = bound if c > bound else c
            c = -bound if c < -bound else c
            z[i, j] = fit + (w + relax * (c - w))
            size = abs(r)
            size = largest if size > largest else size
            core = knee if size > knee else size
            capped = cap if size > cap else size
            rounding = core * (curve * core - real(1))
            step += (c - w) * (c - w)
            dual += w * w
            misfit += capped + rounding
            excess += size - capped
            slack += (bound - (c if r > zero else -c)) * size + bound * rounding
            overlap += c * fit
            energy += c * c
        sums[0] += step
        sums[1] += dual
        sums[2] += misfit
        sums[3] += excess
        sums[4] += slack
        sums[5] += overlap
        sums[6] += energy
    return sums
