"""The result of `decompose`, and of applying its model to new rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unmar._blocks.protocol import Block, Blocks
from unmar._convergence import Convergence
from unmar._labels import Labels
from unmar._linalg.arrays import cast, to_numpy
from unmar._lowrank.model import Limits, Model
from unmar._lowrank.row_scores import ROW_THRESHOLD, RowJudge
from unmar._summary import Summarised


@dataclass(frozen=True)
class Fitted:
    """All that is needed to judge new rows."""

    model: Model
    judge: RowJudge
    limits: Limits
    unseen: np.ndarray
    """Marks the columns that had no observed value."""
    spectrum: np.ndarray
    convergence: Convergence


@dataclass(frozen=True, repr=False, eq=False)
class Decomposition(Summarised):
    """X = low_rank + sparse + residual. Arrays of X's shape are built on first use."""

    _fitted: Fitted
    _blocks: Blocks
    _limits: Limits
    _scores: np.ndarray
    _evidence: np.ndarray
    _row_scores: np.ndarray
    _empty_rows: np.ndarray
    _labels: Labels

    @property
    def rank(self) -> int:
        """The number of components, beside the centre."""
        return self._fitted.model.rank

    @property
    def convergence(self) -> Convergence:
        """How the fit ended. Its `gap` is the last step over the fit's statistical error."""
        return self._fitted.convergence

    @property
    def threshold(self) -> float:
        """Cells whose z-score is larger than this in size are outliers."""
        return self._fitted.model.threshold

    @property
    def row_threshold(self) -> float:
        """Rows whose score is above this are outliers."""
        return ROW_THRESHOLD

    @property
    def center(self) -> Any:
        """The robust mean of each column."""
        return self._per_column(self._fitted.model.centre)

    @property
    def noise_std(self) -> Any:
        """The noise level of each column, widened where its tails are heavy."""
        return self._per_column(self._fitted.model.noise_std)

    @property
    def components(self) -> Any:
        """Orthonormal rows in X's units, such that low_rank = center + scores @ components."""
        return self._labels.by_component(self._typed(self._fitted.model.principal[0]))

    @property
    def explained_variance(self) -> np.ndarray:
        """The variance along each component."""
        return np.square(self._fitted.model.principal[1])

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """The same as shares of the variance of X without its outliers."""
        model = self._fitted.model
        spreads, noise = model.principal[1], model.noise_std * np.sqrt(model.freedom)
        unit = max(spreads.max(initial=0.0), noise.max())
        variances = np.square(spreads / unit)
        return np.asarray(variances / (variances.sum() + np.square(noise / unit).sum()))

    @cached_property
    def scores(self) -> Any:
        """The coordinates of each row along the components, unharmed by its bad cells."""
        scores = self._scores @ self._fitted.model.principal[2]
        scores[self._empty_rows] = np.nan
        return self._labels.scores(self._typed(scores))

    @property
    def row_scores(self) -> Any:
        """How strange each row is as a whole; about 2.3 for a typical row."""
        return self._labels.per_row(self._row_scores.copy())

    @property
    def score_distances(self) -> Any:
        """The robust Mahalanobis distance of each row's scores from the bulk of the rows."""
        return self._labels.per_row(
            np.sqrt(self._fitted.judge.shape.squared_distances(self._scores))
        )

    @cached_property
    def orthogonal_distances(self) -> Any:
        """The root mean square of each row's z-scores, each capped at the threshold."""
        capped = np.minimum(np.abs(self._matrix("z_scores")), self.threshold)
        squares = np.einsum("ij,ij->i", capped, capped) / np.maximum(self._evidence[:, 0], 1)
        return self._labels.per_row(np.sqrt(squares))

    @property
    def outlier_rows(self) -> Any:
        """The rows that are bad as a whole. They take no part in the fit."""
        return self._labels.per_row(self._row_scores > ROW_THRESHOLD)

    @cached_property
    def low_rank(self) -> Any:
        """The expected value of every cell, gaps included."""
        return self._cells("low_rank")

    @cached_property
    def sparse(self) -> Any:
        """X - low_rank in the flagged cells, and zero elsewhere."""
        return self._cells("sparse")

    @cached_property
    def residual(self) -> Any:
        """X - low_rank in the other cells: zero in flagged cells and in gaps."""
        return self._cells("residual")

    @cached_property
    def cleaned(self) -> Any:
        """X with its flagged cells, gaps and cells below a detection limit taken from low_rank."""
        return self._cells("cleaned")

    @cached_property
    def z_scores(self) -> Any:
        """How far each cell is from what the rest predicts, in standard deviations; 0 in gaps."""
        return self._cells("z_scores")

    @cached_property
    def outliers(self) -> Any:
        """The flagged cells."""
        return self._cells("outliers")

    def _matrix(self, name: str) -> np.ndarray:
        """One of the arrays of X's shape, or X itself as "data", without labels."""
        return np.asarray(self._blocks.collect(self._part, name))

    def _cells(self, name: str) -> Any:
        return self._labels.cells(self._matrix(name))

    def _part(self, block: Block, name: str) -> np.ndarray:
        x, z = (to_numpy(block.state[key]) for key in ("X", "z"))
        if name in ("data", "z_scores"):
            return np.asarray(cast(x if name == "data" else z, block.dtype))
        flagged = np.abs(z) > np.float64(self.threshold)
        if name == "outliers":
            return np.asarray(flagged)
        rows = slice(block.start, block.start + len(x))
        low = self._fitted.model.expected(self._scores[rows], self._limits.nonnegative)
        low[:, self._fitted.unseen] = np.nan
        low[self._empty_rows[rows]] = np.nan
        low = self._typed(low)
        if name == "low_rank":
            return low
        detection = self._limits.of_rows(rows).detection
        if detection is not None:  # a censored cell counts as its expected value, up to the limit
            x = self._typed(np.where(x < detection, np.minimum(low, detection), x))
        if name == "cleaned":
            below = False if detection is None else to_numpy(block.state["X"]) < detection
            unknown = np.isnan(x) | (flagged & ~np.asarray(below))
            return np.where(unknown, low, x)
        rest = x - low
        return np.where((flagged == (name == "sparse")) & ~np.isnan(rest), rest, 0)

    def _typed(self, array: np.ndarray) -> np.ndarray:
        return array.astype(self._blocks.dtype, copy=False)

    def _per_column(self, values: np.ndarray) -> Any:
        return self._labels.per_column(self._typed(np.where(self._fitted.unseen, np.nan, values)))

    def _facts(self) -> dict[str, object]:
        rows, columns = self._blocks.shape
        cells, flagged = self._evidence[:, :2].sum(axis=0)
        return {
            "shape": f"{rows} x {columns}",
            "rank": f"{self.rank}, explaining {self.explained_variance_ratio.sum():.1%}",
            "flagged cells": f"{flagged:.0f} ({flagged / max(cells, 1):.2%})",
            "flagged rows": np.count_nonzero(self._row_scores > ROW_THRESHOLD),
            "convergence": self.convergence,
        }
