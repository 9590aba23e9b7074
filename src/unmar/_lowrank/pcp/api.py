"""Principal Component Pursuit: the public call."""

import os
import warnings
from typing import Any, Literal

import numpy as np

from unmar._blocks.placement import Placement
from unmar._checks import check_choice, check_count, check_number
from unmar._convergence import Callback
from unmar._errors import ConvergenceWarning, InputError
from unmar._lowrank.pcp.result import PCPResult
from unmar._lowrank.pcp.run import Options, solve_matrix
from unmar._lowrank.pcp.stack import as_stack, solve_stack

__all__ = ["PCPResult", "pcp"]


def pcp(
    X: Any,
    *,
    errors: Literal["cells", "rows", "columns"] = "cells",
    lam: float | None = None,
    weights: Any = None,
    noise_std: float | Literal["auto"] = 0.0,
    init: PCPResult | None = None,
    tol: float = 1e-6,
    max_iter: int = 10_000,
    callback: Callback | None = None,
    random_state: int | np.random.Generator | None = 0,
    memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: Any = None,
) -> PCPResult:
    """Split X into a low-rank part L and a sparse part S, and prove that the split is optimal.

    Solves Principal Component Pursuit (Candes, Li, Ma and Wright, 2011)::

        minimise |L|_* + lam |S|_1   subject to   L + S = X on the observed cells,

    or, given `noise_std`, the stable program::

        minimise |L|_* + lam |S|_1 + |X - L - S|_F^2 / (2 nu),

    where nu = noise_std (sqrt(m) + sqrt(n)) sqrt(p) is the spectral norm of such noise in an m x n
    matrix with a share p of observed cells. With `noise_std="auto"` it is square-root PCP::

        minimise |L|_* + lam |S|_1 + sqrt(min(m, n) / 2) |X - L - S|_F,

    which needs no noise level. To clean a noisy table, `decompose` is more accurate.

    Parameters
    ----------
    X : array, DataFrame or path, of shape (m, n) or (k, m, n)
        Real or complex, with NaN for a missing cell. float32 gives float32 results. A memory map,
        an NPY or Parquet file or a Dask array need not fit in memory; a GPU array is solved on its
        device. Each matrix of a stack is solved by itself, and the result has a leading axis.
    errors : {"cells", "rows", "columns"}
        What is corrupted. For whole rows or columns, `|S|_1` becomes the sum of their lengths,
        which is outlier pursuit.
    lam : float, optional
        The weight of the sparse part. By default 1 / sqrt(p max(m, n)) for cells, and
        0.75 / (1 + sqrt(0.2 m / n)) for rows, which allows for up to a fifth of them.
    weights : array, optional
        Multiplies `lam` cell by cell: the higher, the more a cell is trusted, and 0 is a gap. Of
        X's shape, or one that broadcasts to it.
    noise_std : float or "auto"
        The standard deviation of the dense noise in every cell.
    init : PCPResult, optional
        An earlier result of the same shape to start from: for another `lam`, for data that have
        changed a little, or for a window that has moved on by some rows or columns.
    tol : float
        The relative duality gap to stop at. With float32 data it is at least 1e-5.
    max_iter : int
        A run that reaches it warns, and reports the gap that it has proved.
    callback : callable, optional
        Called with a `Progress` after each iteration. Return True to stop.
    random_state : int, Generator or None
        Seeds the starting subspace. The answer depends on it only within `tol`.
    memory : str or int, optional
        The most memory to use, such as "300MB"; by default half of what is free. A run that needs
        more works from disk.
    scratch : path, optional
        The folder for that; by default the temporary one.
    checkpoint : path, optional
        A folder to save progress in. The same call continues from it.
    device : str, optional
        "cuda" solves a NumPy array, a frame or a file on a GPU, with torch or CuPy.

    Returns
    -------
    PCPResult
        L, S, the dual point and the certified gap.

    References
    ----------
    .. [1] E. Candes, X. Li, Y. Ma and J. Wright, "Robust principal component analysis?", Journal
       of the ACM 58(3), 2011.
    .. [2] Z. Zhou, X. Li, J. Wright, E. Candes and Y. Ma, "Stable principal component pursuit",
       ISIT, 2010.
    .. [3] H. Xu, C. Caramanis and S. Sanghavi, "Robust PCA via outlier pursuit", NIPS, 2010.
    .. [4] J. Zhang, J. Yan and J. Wright, "Square root principal component pursuit", NeurIPS, 2021.

    Examples
    --------
    >>> problem = unmar.datasets.make_exact_low_rank(100, 80, rank=3)
    >>> result = unmar.pcp(problem.data)
    >>> result.rank, result.convergence.converged
    (3, True)
    >>> np.array_equal(result.sparse != 0, problem.outliers)
    True
    """
    check_choice("errors", errors, ("cells", "rows", "columns"))
    if isinstance(noise_std, str):
        check_choice("noise_std, unless it is a number,", noise_std, ("auto",))
    else:
        noise_std = check_number("noise_std", noise_std, allow_low=True)
    if not isinstance(init, PCPResult | None):
        raise InputError(f"`init` must be an earlier result of pcp, not a {type(init).__name__}.")
    options = Options(
        errors=errors,
        lam=None if lam is None else check_number("lam", lam),
        noise_std=noise_std,
        tol=check_number("tol", tol, high=1.0),
        max_iter=check_count("max_iter", max_iter),
        callback=callback,
        random_state=random_state,
        placement=Placement(memory, scratch, device),
        checkpoint=checkpoint,
    )
    if (stack := as_stack(X)) is None:
        result = solve_matrix(X, weights, init, options)
    else:
        result = solve_stack(stack, weights, init, options)
    if not np.all(result.convergence.converged):
        warnings.warn(result.convergence.message, ConvergenceWarning, stacklevel=2)
    return result
