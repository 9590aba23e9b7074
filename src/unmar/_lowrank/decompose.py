"""`decompose`, and applying its model to new rows."""

from contextlib import closing
from typing import Any

import numpy as np

from unmar._blocks.memory import MemoryBlocks
from unmar._blocks.protocol import Block, Sums, accumulate
from unmar._checks import as_matrix, check_count, check_number, infinite_cell
from unmar._convergence import Callback, Recorder, conclude, warn_unless_converged
from unmar._errors import InputError
from unmar._labels import Labels, listing
from unmar._linalg.arrays import namespace
from unmar._lowrank.decomposition import Decomposition, Fitted
from unmar._lowrank.fitting import Options, fit_model, keep_z_scores
from unmar._lowrank.model import Limits
from unmar._lowrank.projection import project
from unmar._lowrank.row_scores import row_evidence
from unmar._lowrank.survey import survey


def decompose(
    X: Any,
    *,
    rank: int | None = None,
    threshold: float = 4.0,
    nonnegative: bool = False,
    detection_limit: Any = None,
    tol: float = 0.1,
    max_iter: int = 200,
    callback: Callback | None = None,
    random_state: int | np.random.Generator | None = 0,
) -> Decomposition:
    """Find the low-rank structure of a noisy table, and the cells and rows that break it.

    The centre, the noise level of each column and the rank all come from the data, so columns may
    have any units.

    Parameters
    ----------
    X : array or DataFrame of shape (n_samples, n_features)
        NaN marks a missing cell.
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
    tol : float
        Stop when a step moves the fit by less than this share of its statistical error.
    max_iter : int
    callback : callable, optional
        Called with a `Progress` after each iteration. Return True to stop.
    random_state : int, Generator or None

    Returns
    -------
    Decomposition
    """
    matrix, labels = as_matrix(X)
    options = Options(
        rank=None if rank is None else check_count("rank", rank, low=0, high=min(matrix.shape)),
        threshold=check_number("threshold", threshold, low=2.0, allow_low=True),
        limits=Limits(bool(nonnegative), detection_limits(detection_limit, matrix.shape, labels)),
        tol=check_number("tol", tol, high=1.0),
        max_iter=check_count("max_iter", max_iter),
    )
    recorder = Recorder(callback)
    with closing(MemoryBlocks(matrix)) as blocks:
        found = survey(blocks, labels)
        fit = fit_model(blocks, found, options, recorder, np.random.default_rng(random_state))
        blocks.sweep(_keep_data)
    convergence = conclude(fit.status, fit.n_iter, fit.gap, options.tol, recorder, "relative step")
    warn_unless_converged(convergence)
    limits, unseen = options.limits, found.column_counts == 0
    per_cell = limits.detection is not None and limits.detection.ndim == 2
    lasting = Limits(limits.nonnegative) if per_cell else limits
    fitted = Fitted(fit.model, fit.judge, lasting, unseen, fit.spectrum, convergence)
    empty = np.isin(np.arange(len(matrix)), found.empty_rows)
    return Decomposition(
        fitted, blocks, limits, fit.scores, fit.evidence, fit.row_scores, empty, labels
    )


def apply_model(
    fitted: Fitted, matrix: np.ndarray, labels: Labels, limits: Limits | None = None
) -> Decomposition:
    """Decompose new rows with a fitted model."""
    limits = limits or fitted.limits
    if np.isinf(matrix).any():
        raise infinite_cell(labels, *np.argwhere(np.isinf(matrix))[0])
    with closing(MemoryBlocks(matrix)) as blocks:
        sums = blocks.sweep(_apply_block, fitted, limits)
        blocks.sweep(_keep_data)
    scores, evidence = np.concatenate(sums["scores"]), np.concatenate(sums["evidence"])
    row_scores, empty = fitted.judge.score(evidence, scores), np.isnan(matrix).all(axis=1)
    return Decomposition(fitted, blocks, limits, scores, evidence, row_scores, empty, labels)


def detection_limits(given: Any, shape: tuple[int, ...], labels: Labels) -> np.ndarray | None:
    """One limit per column or per cell, with -inf where there is none."""
    if given is None:
        return None
    if hasattr(given, "items") and np.ndim(given) < 2:
        names = list(range(shape[1]) if labels.columns is None else labels.columns)
        by_name = dict(given.items())
        if unknown := [name for name in by_name if name not in names]:
            raise InputError(f"detection_limit names columns that X lacks: {listing(unknown)}.")
        given = [by_name.get(name, np.nan) for name in names]
    try:
        limits = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        limits = np.empty(0)
    if limits.shape not in ((), shape[1:], shape) or np.isposinf(limits).any():
        raise InputError(
            f"detection_limit must be one finite number, {shape[1]} (one per column) or an array "
            f"of shape {shape}; use NaN where there is no limit."
        )
    limits = np.where(np.isnan(limits), -np.inf, limits)
    return np.full(shape[1], limits) if limits.ndim == 0 else limits


def _apply_block(block: Block, fitted: Fitted, limits: Limits) -> Sums:
    total: Sums = {}
    for rows in block.tiles():
        x = block.read(rows)
        if fitted.unseen.any():
            x = np.where(fitted.unseen, np.nan, x)
        seen = project(
            fitted.model,
            x,
            limits.of_rows(slice(block.start + rows.start, block.start + rows.stop)),
        )
        keep_z_scores(block, rows, seen.z)
        evidence = row_evidence(seen, fitted.model.threshold)
        accumulate(total, {"scores": [seen.scores], "evidence": [evidence]})
    return total


def _keep_data(block: Block) -> Sums:
    """Replace the solver's state by a copy of X, so that later edits to X cannot reach a result."""
    copy = block.state.get("Z")
    block.state = {"z": block.state["z"]}
    if copy is None or copy.dtype != getattr(namespace(copy), block.dtype):
        copy = block.allocate(block.data.shape, block.dtype)
    for rows in block.tiles():
        copy[rows, :] = block.read(rows)
    block.state["X"] = copy
    return {}
