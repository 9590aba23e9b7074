"""The fused forms of `TrimmedStep` and of the posterior in `project`, for NumPy arrays."""

import numpy as np

from unmar._linalg.jit import kernel


@kernel
def trimmed_step(
    x: np.ndarray, z: np.ndarray, low: np.ndarray, units: np.ndarray, bound: float, row_bound: float
) -> np.ndarray:
    """See `trimmed.TrimmedStep`. `units` holds the centres and the gains."""
    real, centre, gain = z.dtype.type, units[0], units[1]
    zero, one, limit, far = real(0), real(1), real(bound), real(2 * bound)
    total = np.zeros(x.shape[1], z.dtype)
    squares, inside, energy = total.copy(), total.copy(), total.copy()
    for i in range(x.shape[0]):
        length = cells = zero
        for j in range(x.shape[1]):
            value = x[i, j]
            seen = value == value
            c = real((value - centre[j]) * gain[j]) - low[i, j] if seen else zero
            c = far if c > far else c
            c = -far if c < -far else c
            z[i, j] = c
            length += min(c * c, limit * limit)
            cells += one if seen else zero
        weight = real(min(1.0, row_bound**2 * cells / (length + 1e-30)) ** 0.5)
        for j in range(x.shape[1]):
            c = z[i, j]
            counted = one if (x[i, j] == x[i, j]) & (abs(c) < limit) else zero
            squares[j] += counted * c * c
            inside[j] += counted
            c = c if abs(c) < limit else (far - c if c > zero else -far - c)
            c *= weight
            energy[j] += c * c
            z[i, j] = c = low[i, j] + c
            total[j] += c
    return np.stack((total, squares, inside, energy)).astype(np.float64)


@kernel
def leave_out(
    weights: np.ndarray,
    pulls: np.ndarray,
    shared: np.ndarray,
    chosen: np.ndarray,
    scores: np.ndarray,
    leverage: np.ndarray,
) -> None:
    """Turn the posterior of complete rows into that of the `chosen` rows, a lost cell at a time.

    `shared` is V C [V' I] of a complete row. By Sherman and Morrison's formula, to take the weight
    d from cell j adds u u' to it, where u is its row j times sqrt(d / (1 - d h_j)).
    """
    width = weights.shape[1]
    updates = np.empty(shared.shape)
    for i in chosen:
        done = 0
        for j in range(width):
            if weights[i, j] == 1:
                continue
            u, taken = updates[done], 1 - weights[i, j]
            for k in range(len(u)):
                u[k] = shared[j, k]
            for earlier in range(done):
                v, share = updates[earlier], updates[earlier, j]
                for k in range(len(u)):
                    u[k] += share * v[k]
            u *= np.sqrt(taken / max(1 - taken * u[j], 1e-13))
            for k in range(width):
                leverage[i, k] += u[k] * u[k]
            along = 0.0
            for k in range(pulls.shape[1]):
                along += u[width + k] * pulls[i, k]
            for k in range(pulls.shape[1]):
                scores[i, k] += along * u[width + k]
            done += 1
