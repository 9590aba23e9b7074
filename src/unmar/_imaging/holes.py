"""A smooth fill for holes of any size: a thin plate under tension, solved from coarse to fine."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from unmar._imaging.planes import enlarge, grow, shrink

_TENSION = 0.5  # a plate alone carries slopes across a scratch, but overshoots in a wide hole
_STEPS = 30  # of conjugate gradients at each size, which need only mend the last few pixels


def smooth_fill(plane: np.ndarray, holes: np.ndarray, tension: float = _TENSION) -> np.ndarray:
    """The float32 plane x whose holes minimise |Lx|^2 + tension x'Lx, for the Laplacian L."""
    if not holes.any():
        return plane
    coarse = shrink(np.where(holes, np.float32(np.nan), plane), 2)
    coarse = smooth_fill(coarse, np.isnan(coarse), 4 * tension)  # the same plate, at half the size
    start = np.where(holes, enlarge(coarse, 2, plane.shape), plane)
    near = grow(holes, 2)
    laplacian, values, free = _laplacian(near), start[near].astype(float), holes[near]
    energy = (laplacian @ laplacian + tension * laplacian)[free]
    start[holes] -= cg(energy[:, free], energy @ values, maxiter=_STEPS, atol=1e-9)[0]
    return start


def _laplacian(nodes: np.ndarray) -> sparse.csr_array:
    """Of the graph that joins each marked pixel to its marked neighbours down and across."""
    numbers = (np.cumsum(nodes, dtype=np.int32) - 1).reshape(nodes.shape)
    down, across = nodes[:-1] & nodes[1:], nodes[:, :-1] & nodes[:, 1:]
    first = np.r_[numbers[:-1][down], numbers[:, :-1][across]]
    second = np.r_[numbers[1:][down], numbers[:, 1:][across]]
    count = np.count_nonzero(nodes)
    links = sparse.csr_array((np.ones(len(first)), (first, second)), (count, count))
    links += links.T
    return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


def narrow(holes: np.ndarray, side: int) -> np.ndarray:
    """The parts of the holes in which no square of `side` fits."""
    return np.asarray(holes & ~ndimage.grey_opening(holes, (side, side)))
