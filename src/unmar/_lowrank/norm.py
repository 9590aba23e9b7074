"""An upper bound on the spectral norm of the dual point Y, from its Gram matrix G = Y'Y."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from unmar._blocks.protocol import Room, even_edges
from unmar._blocks.scratch import ScratchFile
from unmar._linalg.arrays import Array, cast, namespace, to_numpy
from unmar._linalg.factor import cholesky, eigenvalues

Gram = Callable[[slice, str, Array | None], tuple[Array, Array | None]]
"""Given some columns, a precision and V: those columns of G from the diagonal down, and V'G."""

_SPLIT_FROM_COLUMNS = 256


def norm_bound(gram: Gram, vectors: Array, room: Room) -> float:
    """Bound |Y|, given orthonormal vectors V near its leading right singular vectors.

    Split G along V and its complement into [[A, B'], [B, D]]. Near the optimum A is close to I, B
    is tiny and D is well below I. A Cholesky test bounds D, and the top eigenvalue of
    [[|A|, |B|], [|B|, |D|]] then bounds G, with an excess of second order in B. Where that does not
    pay or does not succeed, the top eigenvalue of G is taken, if G fits in memory.
    """
    columns, rank = vectors.shape
    fits = 8 * columns**2 <= room.largest_sum
    splits = int(columns >= max(_SPLIT_FROM_COLUMNS, 6 * rank)) if fits else None
    for precision, tested, claimed in itertools.islice(_levels(), splits):
        image = _image_if_rest_is_below(gram, vectors, precision, tested, room)
        if image is not None:
            along = image @ vectors
            top = float(eigenvalues(along).max(initial=0.0))
            across = image - along @ vectors.T
            coupling = np.sqrt(eigenvalues(across @ across.T).max(initial=0.0))
            return float(np.sqrt((top + claimed) / 2 + np.hypot((top - claimed) / 2, coupling)))
    return float(np.sqrt(max(eigenvalues(gram(slice(0, columns), "float64", None)[0])[-1], 0.0)))


def _levels() -> Iterator[tuple[str, float, float]]:
    """A precision, a level to test D against, and a level that its rounding lets us claim."""
    yield "float32", 0.95, 0.99  # some 300,000 units of rounding apart
    for level in (0.999, 1 + 1e-9, 1.001, 1.1, *(2.0**power for power in range(1, 200))):
        yield "float64", level, level * (1 + 1e-10)
    raise FloatingPointError("The dual point is not finite.")


def _image_if_rest_is_below(
    gram: Gram, vectors: Array, precision: str, level: float, room: Room
) -> Array | None:
    """V'G if level I + VV' - G is positive definite, by a Cholesky factorisation in panels.

    There is one panel unless G is too large for memory; then finished ones wait on disk.
    """
    columns, xp, size = vectors.shape[0], namespace(vectors), np.dtype(precision).itemsize
    panels = even_edges(columns, int(np.ceil(size * columns**2 / room.largest_sum)))
    rounded, image = cast(vectors, precision), None
    finished: list[tuple[slice, int]] = []
    file, offset = ScratchFile(room.scratch) if len(panels) > 1 else None, 0
    for panel in panels:
        width = panel.stop - panel.start
        part, first_image = gram(panel, precision, vectors if image is None else None)
        image = first_image if image is None else image
        test = rounded[panel.start :, :] @ rounded[panel, :].T
        test -= part
        del part
        xp.reshape(test, (-1,))[: width * width : width + 1] += level
        for earlier, start in finished:
            assert file is not None
            lower = np.empty((columns - panel.start, earlier.stop - earlier.start), precision)
            file.read(start + (panel.start - earlier.stop) * lower[0].nbytes, lower)
            test -= lower @ lower[:width].T
        square = cholesky(test[:width, :])
        if square is None:
            return None
        if file is not None and panel.stop < columns:
            below = scipy.linalg.solve_triangular(square, to_numpy(test[width:]).T, lower=True).T
            file.write(offset, below)
            finished.append((panel, offset))
            offset += below.nbytes
    return image
