"""`decompose`, the public call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unmar._blocks.placement import Placement
from unmar._convergence import Callback, warn_unless_converged
from unmar._tables.cautions import warn_of
from unmar._tables.decomposition import Decomposition
from unmar._tables.opening import open_records
from unmar._tables.options import TableOptions
from unmar._tables.pipeline import fit_table


def decompose(
    X: Any,
    *,
    rank: int | None = None,
    threshold: float = 4.0,
    nonnegative: bool = False,
    detection_limit: Any = None,
    limits: Any = None,
    review: Any = None,
    markers: bool = True,
    period: int | str | None = None,
    transform: str | Mapping[Any, str] | None = None,
    ordered: bool | str = "auto",
    repair: str | Sequence[str] = "cells",
    protect: Any = (),
    tol: float = 0.1,
    max_iter: int = 200,
    callback: Callback | None = None,
    random_state: int | np.random.Generator | None = 0,
    memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: Any = None,
) -> Decomposition:
    """Find the low-rank structure of a noisy table, and the cells and rows that break it.

    The centre, the noise level of each column and the rank all come from the data, so columns may
    have any units.

    Parameters
    ----------
    X : array, DataFrame or path, of shape (n_samples, n_features)
        NaN marks a missing cell. A path is read as the command reads it. A memory map, an NPY or
        Parquet file or a Dask array need not fit in memory; a GPU array is solved on its device. X
        may also be a pandas series or, with `period` or `ordered=True`, an array of one dimension.
    rank : int, optional
        The number of components beside the centre. By default, those above the noise.
    threshold : float
        The size of z-score above which a cell is flagged. The default flags about 1 in 10,000
        cells of clean Gaussian data.
    nonnegative : bool
        The true values cannot be negative, so no expected value is.
    detection_limit : float, array or mapping, optional
        One limit, one per column (by position, or by name for a frame) or one per cell; NaN for
        none. A value below its limit, whatever it is, only says that the truth is below the limit.
    limits : mapping, optional
        From a column to the (low, high) that its values cannot pass, either of which may be None.
        A value outside is bad, and no fill goes outside. One pair serves for all columns.
    review : DataFrame or path, optional
        Lines like those of `events`, with a `decision`: "keep", "replace", "blank" or "correct".
        The report saves such a file. Cells to replace or blank are left out of the fit. To correct
        subtracts `size` before it: throughout, or if the `kind` is "drift" growing evenly from 0.
    markers : bool
        Take a value such as -9999 for a gap, where it repeats far outside the rest of its column.
    period : int or str, optional
        Fold time series into one row per period, in memory: a number of steps, or with timestamps
        in the index a span such as "6h", "1d", "1w" or "1y".
    transform : {"log", "log1p", "counts"} or mapping, optional
        Fit log(x), log(1 + x), or log(1 + x / s) with a robust size factor s for each row. A
        mapping gives one of these to some columns. Cells come back in the units of X.
    ordered : bool or "auto"
        Whether the rows are in time order. Cells are then also predicted from their neighbours and
        from the daily and weekly cycle, and lasting faults become `events`. "auto" takes the order
        from times among the rows' labels, however they are sorted, or from a smooth lone column.
    repair : {"cells", "gaps", "all", "blank"} or list of kinds
        What `cleaned` changes. "cells" fills the gaps and replaces the bad cells; suspect ones may
        be true, and stay. Kinds of event, such as ["stuck", "outage"], are replaced besides. "all"
        replaces every flagged cell, and "gaps" none. "blank" empties the bad cells, and fills
        nothing.
    protect : column or list of columns
        Columns, by name or position, that predict the others and are never changed.
    tol : float
        Stop when a step moves the fit by less than this share of its statistical error.
    max_iter : int
        The most passes of the fit.
    callback : callable, optional
        Called with a `Progress` after each iteration. Return True to stop.
    random_state : int, Generator or None
        Seeds the starting subspace.
    memory, scratch, checkpoint, device
        As in `pcp`.

    Returns
    -------
    Decomposition

    References
    ----------
    Gavish and Donoho (2014), The optimal hard threshold for singular values is 4 / sqrt(3).

    Examples
    --------
    >>> table = unmar.datasets.make_sensor_table(14).data
    >>> list(unmar.decompose(table).worst_cells.columns)
    ['row', 'column', 'observed', 'expected', 'z', 'grade']

    One series of hourly values, judged by the other days:

    >>> result = unmar.decompose(table.iloc[:, 0], period="1d")
    >>> result.cleaned.shape, result.row_scores.shape
    ((336,), (14,))
    """
    options = TableOptions(
        rank=rank,
        threshold=threshold,
        nonnegative=nonnegative,
        detection_limit=detection_limit,
        limits=limits,
        review=review,
        markers=markers,
        period=period,
        transform=transform,
        ordered=ordered,
        repair=repair,
        protect=protect,
        tol=tol,
        max_iter=max_iter,
        callback=callback,
        random_state=random_state,
        checkpoint=checkpoint,
        placement=Placement(memory, scratch, device),
    )
    records = open_records(X, options)
    findings = fit_table(records, options)
    warn_unless_converged(findings.model.fitted.convergence)
    warn_of(findings)
    return Decomposition(findings.cells, findings)
