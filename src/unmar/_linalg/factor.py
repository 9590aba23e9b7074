"""Factorisations of small matrices."""

import numpy as np
import scipy.linalg


def whitener(gram: np.ndarray, eps: float) -> np.ndarray:
    """Return W such that P @ W has orthonormal columns, given gram = P' P.

    Columns are equilibrated first, so their lengths cost no accuracy. Directions lost in
    rounding at the relative precision `eps` are dropped.
    """
    lengths = np.sqrt(gram.diagonal())
    lengths = np.where(lengths > 0, lengths, 1.0)
    unit = gram / lengths / lengths[:, None]
    lower, failed = scipy.linalg.lapack.dpotrf(unit, lower=True)
    if not failed and lower.diagonal().min() > 0.05:
        return np.asarray(scipy.linalg.lapack.dtrtri(lower, lower=True)[0].T / lengths[:, None])
    values, vectors = np.linalg.eigh(unit)
    keep = values > 100 * eps * max(values[-1], 1.0)
    return np.asarray(vectors[:, keep] / np.sqrt(values[keep]) / lengths[:, None])


def gram_svd(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nonzero singular values of A, largest first, and its right vectors, given A' A."""
    squares, vectors = np.linalg.eigh(gram)
    count = int(np.count_nonzero(squares > 4e-16 * squares.max(initial=0.0)))
    return np.sqrt(squares[::-1][:count]), vectors[:, ::-1][:, :count]


def thin_svd(tall: np.ndarray, accuracy: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return U, s, V with tall = U diag(s) V', through the Gram matrix where that is accurate."""
    if tall.shape[0] >= 4 * tall.shape[1] > 0:
        values, right = gram_svd(tall.T @ tall)
        if len(values) == tall.shape[1] and 2e-16 * (values[0] / values[-1]) ** 2 < accuracy:
            return tall @ (right / values), values, right
    try:
        left, values, right = np.linalg.svd(tall, full_matrices=False)
    except np.linalg.LinAlgError:  # the divide-and-conquer driver fails on rare inputs
        left, values, right = scipy.linalg.svd(tall, full_matrices=False, lapack_driver="gesvd")
    return left, values, right.T


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis of well-conditioned columns whose leading spans are the same."""
    if columns.shape[1] == 0:
        return columns
    return np.asarray(columns @ whitener(columns.T @ columns, 1e-16))


def extend_basis(basis: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Cut an orthonormal basis to `width` columns, or fill it up with random directions."""
    rows, have = basis.shape
    if have >= width:
        return basis[:, :width]
    fresh = rng.standard_normal((rows, width - have))
    if 2 * width > rows:
        return np.hstack([basis, np.linalg.qr(np.hstack([basis, fresh]))[0][:, have:]])
    return np.hstack([basis, orthonormal(fresh - basis @ (basis.T @ fresh))])
