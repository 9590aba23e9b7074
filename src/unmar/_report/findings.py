"""A decomposition in the file's own terms: its rows, its columns and its units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unmar._io.series import Folding
from unmar._io.table import Table
from unmar._lowrank.decomposition import Decomposition
from unmar._lowrank.pcp import PCPResult


@dataclass
class Parts:
    """The low-rank and sparse parts of either method."""

    table: Table
    folding: Folding | None
    result: Decomposition | PCPResult

    def by_record(self, matrix: object) -> np.ndarray:
        values = np.asarray(matrix)
        return values if self.folding is None else self.folding.unfold(values)

    @cached_property
    def expected(self) -> np.ndarray:
        return self.table.to_file_units(self.by_record(self.result.low_rank))

    @cached_property
    def flagged(self) -> np.ndarray:
        return np.asarray((self.by_record(self.result.sparse) != 0) & ~np.isnan(self.table.values))

    @property
    def sparse(self) -> np.ndarray:
        return np.where(self.flagged, self.table.values - self.expected, 0)

    @property
    def row_word(self) -> str:
        return "row" if self.folding is None else "period"


@dataclass
class Findings(Parts):
    """What `decompose` found."""

    result: Decomposition

    @cached_property
    def z(self) -> np.ndarray:
        result = self.result
        z = self.by_record(result._matrix("z_scores"))
        if self.folding is None:
            return z
        # Records that share a timestamp were averaged; each departs from that average.
        noise = self.by_record(np.broadcast_to(result._fitted.model.scale, result._blocks.shape))
        own = self.table.to_model_units(self.table.values) - self.by_record(result._matrix("data"))
        return np.nan_to_num(z + own / noise)

    @cached_property
    def flagged(self) -> np.ndarray:
        return np.asarray(np.abs(self.z) > np.float64(self.result.threshold))

    @property
    def cleaned(self) -> np.ndarray:
        table, result = self.table, self.result
        values = np.where(self.flagged | np.isnan(table.values), self.expected, table.values)
        if result._limits.detection is not None:
            limits = self.by_record(np.broadcast_to(result._limits.detection, result._blocks.shape))
            below = table.to_model_units(table.values) < limits
            values = np.where(below, np.minimum(self.expected, table.to_file_units(limits)), values)
        return values

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The flagged cells, worst first."""
        rows, columns = np.nonzero(self.flagged)
        order = np.argsort(-np.abs(self.z[rows, columns]), kind="stable")
        cells = rows[order], columns[order]
        return pd.DataFrame(
            {
                "row": self.table.row_names()[cells[0]],
                "column": np.array(self.table.columns, object)[cells[1]],
                "observed": self.table.values[cells],
                "expected": self.expected[cells],
                "z": self.z[cells].astype(float).round(2),
            }
        )

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each row or period with its score, in the file's order."""
        result = self.result
        return pd.DataFrame(
            {
                self.row_word: result._labels.index,
                "row_score": result._row_scores.round(3),
                "outlier": result._row_scores > result.row_threshold,
                "flagged_cells": result._evidence[:, 1].astype(int),
            }
        )
