"""Each pixel of an image, predicted from the patches that hold it.

A photograph is not low-rank, but the matrix of its patches nearly is. A patch is modelled as a
Gaussian with the covariance C of its tile, times a scale of its own, which is large on edges and
small on flat ground (a Gaussian scale mixture; Portilla, Strela, Wainwright and Simoncelli 2003).
Each pixel gets a mean and a variance given the patch's other trusted pixels, and the patches that
hold a pixel are averaged by their precisions. One step of EM then renews C.

The formulas are those of `_linalg.conditional`, fused into one pass in float32.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unmar._linalg.jit import kernel

SIDE = 5
"""Wide enough to see across a scratch of two pixels, and to follow an edge's direction."""
STRIDE = 2
"""Between patches: a quarter of the work of taking them all, for about 0.1 dB."""
_CELLS = SIDE**2
_LANES = 32  # the cells of a patch, padded to whole vector registers
_ROUNDING = 1 / 12  # the variance of rounding to whole levels, which keeps C invertible
_RESOLVED = 2e-6  # of the largest variance: what float32 can tell from none
_PRIOR = 1.0  # one pixel's worth of the usual scale, as a few pixels may be flat by chance
_SAMPLED = 2  # every second row of patches is plenty for C


@dataclass(frozen=True)
class Prediction:
    mean: np.ndarray
    spread: np.ndarray
    covariance: np.ndarray


def covariance_of(plane: np.ndarray) -> np.ndarray:
    patches = sliding_window_view(plane, (SIDE, SIDE))[:: STRIDE * _SAMPLED, :: STRIDE * _SAMPLED]
    rows = patches.astype(float).reshape(-1, _CELLS)
    return rows.T @ rows / len(rows)


def predict(plane: np.ndarray, trusted: np.ndarray, covariance: np.ndarray) -> Prediction:
    """`plane` is centred float32, and the patches at every STRIDE-th pixel must reach its sides."""
    ridge = _ROUNDING + _RESOLVED * covariance.trace()
    precision = np.eye(_LANES, dtype=np.float32)
    precision[:_CELLS, :_CELLS] = np.linalg.inv(covariance + ridge * np.eye(_CELLS))
    (weighted, weights), scatter = _sweep(plane, trusted, precision)
    counts = np.outer(*map(_patches_over, plane.shape))
    return Prediction(weighted / weights, np.sqrt(counts / weights), scatter[:_CELLS, :_CELLS])


def _patches_over(size: int) -> np.ndarray:
    starts = np.arange(size - SIDE + 1) % STRIDE == 0
    return np.convolve(starts, np.ones(SIDE, np.float32))


@kernel
def _sweep(
    plane: np.ndarray, trusted: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel the sums of w mean and of w over its patches; and their expected scatter."""
    height, width = plane.shape
    rows, columns = (height - SIDE) // STRIDE + 1, (width - SIDE) // STRIDE + 1
    totals, scatter = np.zeros((2, height, width), np.float32), np.zeros((_LANES, _LANES))
    patches, missing = (
        np.zeros((columns, _LANES), np.float32),
        np.empty((columns, _LANES), np.uint8),
    )
    counts = np.empty(columns, np.uint8)
    factor, root = np.zeros((2, _LANES, _LANES), np.float32)
    information, means, weights = np.empty((3, _LANES), np.float32)
    diagonal = np.diag(precision)
    lanes = len(precision)  # not the constant, whose loops would be unrolled and not vectorised
    for row in range(rows):
        top, sampled = row * STRIDE, row % _SAMPLED == 0
        for column in range(columns):
            count = 0
            for i in range(SIDE):
                for j in range(SIDE):
                    y, x = np.uint64(top + i), np.uint64(column * STRIDE + j)
                    patches[column, i * SIDE + j] = plane[y, x] * trusted[y, x]
                    missing[column, np.uint64(count)] = i * SIDE + j
                    count += not trusted[y, x]
            counts[column] = count
        pulls = patches @ precision
        for column in range(columns):
            count = counts[column]
            for cell in range(lanes):
                information[cell] = diagonal[cell]

            # Eliminate the missing cells one by one: `factor` is P_M. over the Cholesky factor
            # L of P_MM, and `root` is the inverse of L, so that V = root' root.
            for k in range(count):
                lost = missing[column, k]
                for cell in range(lanes):
                    factor[k, cell] = precision[lost, cell]
                    root[k, cell] = 0
                root[k, lost] = 1
                for earlier in range(k):
                    overlap = factor[earlier, lost]
                    for cell in range(lanes):
                        factor[k, cell] -= overlap * factor[earlier, cell]
                        root[k, cell] -= overlap * root[earlier, cell]
                least = np.float32(_RESOLVED) * diagonal[lost]
                inverse = np.float32(1) / np.sqrt(max(factor[k, lost], least))
                step = pulls[column, lost] * inverse
                for cell in range(lanes):
                    factor[k, cell] *= inverse
                    root[k, cell] *= inverse
                    information[cell] -= factor[k, cell] * factor[k, cell]
                    pulls[column, cell] -= step * factor[k, cell]
                    patches[column, cell] -= step * root[k, cell]
            for k in range(count):
                lost, variance = missing[column, k], np.float32(0)
                for later in range(k, count):
                    variance += root[later, lost] * root[later, lost]
                information[lost], pulls[column, lost] = np.float32(1) / variance, 0
                for other in range(count * sampled):
                    cell = missing[column, other]
                    for later in range(max(k, other), count):
                        scatter[lost, cell] += root[later, lost] * root[later, cell]

            # A patch's scale is judged without the pixel itself, which would excuse itself.
            distance, known = np.float32(0), np.float32(_CELLS - count + 1)
            for cell in range(lanes):
                distance += pulls[column, cell] * patches[column, cell]
            for cell in range(lanes):
                precise = max(information[cell], np.float32(_RESOLVED) * diagonal[cell])
                error = pulls[column, cell] / precise
                others = max(distance - error * pulls[column, cell], np.float32(0))
                weights[cell] = precise * known / (others + np.float32(_PRIOR))
                means[cell] = weights[cell] * (patches[column, cell] - error)
            for i in range(SIDE):
                for j in range(SIDE):
                    y, x = np.uint64(top + i), np.uint64(column * STRIDE + j)
                    totals[0, y, x] += means[i * SIDE + j]
                    totals[1, y, x] += weights[i * SIDE + j]
        if sampled:
            scatter += patches.T @ patches
    return totals, scatter / (columns * -(-rows // _SAMPLED))
