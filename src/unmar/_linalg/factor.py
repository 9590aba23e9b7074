"""Factorisations of small matrices, and of thin ones wherever they live."""

import numpy as np
import scipy.linalg

from unmar._linalg.arrays import Array, library, like, namespace, to_numpy

_HOST_SIZE = 256
"""Up to this size the host's eigensolver is as quick as a GPU's."""


def whitener(gram: np.ndarray, eps: float) -> np.ndarray:
    """Return W such that P @ W has orthonormal columns, given gram = P' P.

    Columns are equilibrated first, so their lengths cost no accuracy. Directions lost in
    rounding at the relative precision `eps` are dropped.
    """
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0))
    lengths = np.where(lengths > 0, lengths, 1.0)
    unit = gram / lengths / lengths[:, None]
    lower, failed = scipy.linalg.lapack.dpotrf(unit, lower=True)
    if not failed and lower.diagonal().min() > 0.05:
        return np.asarray(scipy.linalg.lapack.dtrtri(lower, lower=True)[0].T / lengths[:, None])
    values, vectors = np.linalg.eigh(unit)
    keep = values > 100 * eps * max(values[-1], 1.0)
    return np.asarray(vectors[:, keep] / np.sqrt(values[keep]) / lengths[:, None])


def gram_svd(gram: Array) -> tuple[np.ndarray, Array]:
    """The nonzero singular values of A, largest first, and its right vectors, given A' A."""
    near = to_numpy(gram) if gram.shape[0] <= _HOST_SIZE else gram
    xp = namespace(near)
    squares, vectors = xp.linalg.eigh(near)
    squares = to_numpy(squares)[::-1]
    count = int(np.count_nonzero(squares > 4e-16 * squares.max(initial=0.0)))
    return np.sqrt(squares[:count]), like(xp.flip(vectors, axis=1)[:, :count], gram)


def eigenvalues(symmetric: Array) -> np.ndarray:
    """In ascending order."""
    near = to_numpy(symmetric) if symmetric.shape[0] <= _HOST_SIZE else symmetric
    return to_numpy(namespace(near).linalg.eigvalsh(near))


def cholesky(symmetric: Array) -> Array | None:
    """The lower factor, or None unless the matrix is positive definite. May overwrite it."""
    if isinstance(symmetric, np.ndarray):
        (factorise,) = scipy.linalg.get_lapack_funcs(["potrf"], [symmetric])
        upper, failed = factorise(symmetric.T, lower=False, overwrite_a=True)
        return None if failed or not np.isfinite(upper.diagonal()).all() else upper.T
    xp = namespace(symmetric)
    refusal = xp.linalg.LinAlgError if library(symmetric) == "torch" else np.linalg.LinAlgError
    try:
        if library(symmetric) == "cupy":  # which by default ignores a failure
            import cupyx

            with cupyx.errstate(linalg="raise"):
                lower = xp.linalg.cholesky(symmetric)
        else:
            lower = xp.linalg.cholesky(symmetric)
    except refusal:
        return None
    return lower if xp.all(xp.linalg.diagonal(lower) > 0) else None


def thin_svd(tall: Array, accuracy: float) -> tuple[Array, np.ndarray, Array]:
    """Return U, s, V with tall = U diag(s) V', through the Gram matrix where that is accurate."""
    if tall.shape[0] >= 4 * tall.shape[1] > 0:
        values, right = gram_svd(tall.T @ tall)
        if len(values) == tall.shape[1] and 2e-16 * (values[0] / values[-1]) ** 2 < accuracy:
            return tall @ (right / like(values, right)), values, right
    if not isinstance(tall, np.ndarray):
        frame, square = namespace(tall).linalg.qr(tall) if tall.shape[1] else (tall, tall[:0, :])
        left, values, right = thin_svd(to_numpy(square), accuracy)
        return frame @ like(left, frame), values, like(right, frame)
    try:
        left, values, right = np.linalg.svd(tall, full_matrices=False)
    except np.linalg.LinAlgError:  # the divide-and-conquer driver fails on rare inputs
        left, values, right = scipy.linalg.svd(tall, full_matrices=False, lapack_driver="gesvd")
    return left, values, right.T


def orthonormal(columns: Array) -> Array:
    """An orthonormal basis of well-conditioned columns whose leading spans are the same."""
    if columns.shape[1] == 0:
        return columns
    return columns @ like(whitener(to_numpy(columns.T @ columns), 1e-16), columns)


def extend_basis(basis: Array, width: int, rng: np.random.Generator) -> Array:
    """Cut an orthonormal basis to `width` columns, or fill it up with random directions."""
    rows, have = basis.shape
    if have >= width:
        return basis[:, :width]
    xp, fresh = namespace(basis), like(rng.standard_normal((rows, width - have)), basis)
    if 2 * width > rows:
        fresh = xp.linalg.qr(xp.concat([basis, fresh], axis=1))[0][:, have:]
    else:
        fresh = orthonormal(fresh - basis @ (basis.T @ fresh))
    return xp.concat([basis, fresh], axis=1)
