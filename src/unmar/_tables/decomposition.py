"""The result of `decompose`, and of applying its model to new rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from unmar._cells.row_scores import ROW_THRESHOLD
from unmar._convergence import Convergence
from unmar._lowrank.core.result import BlockResult, Part
from unmar._lowrank.factor.fitted import FactorFit
from unmar._tables.findings import Findings
from unmar._tables.outputs import Cells

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Decomposition(BlockResult):
    """The answer of `decompose`: X = low_rank + sparse + residual, and what is wrong in X.

    The large arrays are built on first use, and are of the kind that came in. Cells have the shape,
    units and labels of X. The model is in transformed units, and with a `period` its rows are the
    periods and its columns the steps of each series.

    Attributes
    ----------
    low_rank, sparse, residual, expected, cleaned, z_scores, outliers, flags : array of X's shape
    worst_cells : DataFrame
        The flagged cells, worst first.
    events, column_summary, reasons : DataFrame
        What went wrong and when; a line for each column; what makes each flagged row strange.
    row_scores, outlier_rows, score_distances, orthogonal_distances : array of shape (n_rows,)
    scores : array of shape (n_rows, rank)
    components : array of shape (rank, n_columns)
    center, noise_std : array of shape (n_columns,)
    explained_variance, explained_variance_ratio : ndarray of shape (rank,)
    rank : int
    method : str
    notes : list of str
    threshold, row_threshold : float
    convergence : Convergence

    Examples
    --------
    >>> X = unmar.datasets.make_low_rank(100, 10, 2, corruption=0).data
    >>> X[7, 3] += 50
    >>> result = unmar.decompose(X)
    >>> result.worst_cells.loc[0, ["row", "column"]].astype(int).tolist()
    [7, 3]
    >>> np.allclose(result.low_rank + result.sparse + result.residual, X)
    True
    """

    _findings: Findings

    _MATRICES: ClassVar = {
        "low_rank": Cells.low_rank,
        "sparse": Cells.sparse,
        "residual": Cells.residual,
        "expected": Cells.expected,
        "cleaned": Cells.cleaned,
        "z_scores": Cells.z_scores,
        "outliers": Cells.outliers,
        "flags": Cells.flags,
    }

    @property
    def _fitted(self) -> FactorFit:
        return self._findings.model.fitted

    @property
    def rank(self) -> int:
        """The number of components, beside the centre."""
        return self._fitted.shown.rank

    @property
    def method(self) -> str:
        """What predicted the cells: "markov field" in time order, else "mixtures" or "factors"."""
        return self._findings.model.method

    @property
    def notes(self) -> list[str]:
        """How the table was taken: its gap markers, its order, its transform and its period."""
        return [*self._findings.oddities, *self._findings.notes]

    @property
    def convergence(self) -> Convergence:
        """How the fit ended. Its `gap` is the last step over the fit's statistical error."""
        return self._fitted.convergence

    @property
    def threshold(self) -> float:
        """Cells whose z-score is larger than this in size are outliers."""
        return self._fitted.shown.threshold

    @property
    def row_threshold(self) -> float:
        """Rows whose score is above this are outliers."""
        return ROW_THRESHOLD

    @property
    def center(self) -> Any:
        """The robust mean of each column."""
        return self._per_column(self._fitted.shown.centre)

    @property
    def noise_std(self) -> Any:
        """The noise level of each column, widened where its tails are heavy."""
        return self._per_column(self._fitted.shown.noise_std)

    @property
    def components(self) -> Any:
        """Orthonormal rows: center + scores @ components is low_rank, as transformed and folded."""
        rows = self._findings.rows
        return rows.labels.by_component(rows.present(self._fitted.shown.principal[0]))

    @property
    def explained_variance(self) -> np.ndarray:
        """The variance along each component."""
        return np.square(self._fitted.shown.principal[1])

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """The same as shares of the variance of X without its outliers."""
        return self._fitted.shown.explained_variance_ratio

    @cached_property
    def scores(self) -> Any:
        """The coordinates of each row along the components, unharmed by its bad cells."""
        return self._findings.rows.labels.scores(self._findings.rows.collect(Cells.scores))

    @cached_property
    def row_scores(self) -> Any:
        """How strange each row is as a whole; about 2.3 for a typical row."""
        return self._per_row(Cells.row_scores)

    @cached_property
    def score_distances(self) -> Any:
        """The robust Mahalanobis distance of each row's scores from the bulk of the rows."""
        return self._per_row(Cells.score_distances)

    @cached_property
    def orthogonal_distances(self) -> Any:
        """The root mean square of each row's z-scores, each capped at the threshold."""
        return self._per_row(Cells.orthogonal_distances)

    @cached_property
    def outlier_rows(self) -> Any:
        """The rows that are strange as a whole."""
        return self._per_row(Cells.outlier_rows)

    @cached_property
    def low_rank(self) -> Any:
        """The part of every cell that the components explain, gaps included."""
        return self._arrays.labelled(Cells.low_rank)

    @cached_property
    def expected(self) -> Any:
        """The best prediction of each cell from all else; NaN where nothing tells of it."""
        return self._arrays.labelled(Cells.expected)

    @cached_property
    def sparse(self) -> Any:
        """X - low_rank in the flagged cells, and zero elsewhere."""
        return self._arrays.labelled(Cells.sparse)

    @cached_property
    def residual(self) -> Any:
        """X - low_rank in the other cells: zero in flagged cells and in gaps."""
        return self._arrays.labelled(Cells.residual)

    @cached_property
    def cleaned(self) -> Any:
        """X with `expected` in its gaps and its bad cells, unless `repair` says otherwise."""
        return self._arrays.labelled(Cells.cleaned)

    @cached_property
    def z_scores(self) -> Any:
        """How far each cell is from what the rest predicts, in standard deviations; 0 in gaps."""
        return self._arrays.labelled(Cells.z_scores)

    @cached_property
    def outliers(self) -> Any:
        """The flagged cells, suspect or bad: those beyond the threshold or in an event."""
        return self._arrays.labelled(Cells.outliers)

    @cached_property
    def flags(self) -> Any:
        """Each cell's code in QARTOD: 1 good, 2 not judged, 3 suspect, 4 bad and 9 missing."""
        return self._arrays.labelled(Cells.flags)

    @property
    def worst_cells(self) -> "pd.DataFrame":
        """The flagged cells, worst first: `row`, `column`, `observed`, `expected`, `z`, `grade`.

        Rows and columns go by their labels, or by position. Of a table with more than 2^24 cells,
        the worst 100,000 are listed.
        """
        return self._findings.worst_cells.copy()

    @property
    def column_summary(self) -> "pd.DataFrame":
        """A line for each column: `flags`, `changed`, `gaps`, `noise` and `error`.

        `changed` counts the flagged cells that cleaning replaces, and `noise` is `noise_std`.
        `error` is the root mean square of X - expected in the other cells, in the units of X. No
        cell helps to predict itself, so this is what a filled gap is likely to be off by.
        """
        return self._findings.column_summary.copy()

    @property
    def events(self) -> "pd.DataFrame":
        """What went wrong and when, worst first: a line for each run of flags or fault.

        `start` and `end` are the labels of its first and last row. Its `kind` is "spike", "stuck",
        "outage", "shift", "drift", "unusual", "empty" or "limit". `size` is observed minus
        expected: the mean for a shift, the last for a drift, and otherwise the largest. An outage
        or a flagged row has the `column` "(all)", and its number of columns as size. `grade` is
        "suspect" or "bad", and `alarm` marks what should wake someone. `decision` is for a reviewer
        to fill in; the lines of a `review` come first. Rows in no order have no events.
        """
        return self._findings.events.copy()

    @cached_property
    def reasons(self) -> "pd.DataFrame":
        """The flagged rows, strangest first, with their `row_score` and `strange_columns`."""
        import pandas as pd

        kept = [self._findings.row_word, "row_score", "strange_columns"]
        rows = pd.concat(part.loc[part["outlier"], kept] for part in self._findings.row_tables())
        return rows.sort_values("row_score", ascending=False, kind="stable", ignore_index=True)

    def _per_row(self, part: Part[Cells]) -> Any:
        return self._findings.rows.labels.per_row(self._findings.rows.collect(part))

    def _per_column(self, values: np.ndarray) -> Any:
        rows = self._findings.rows
        return rows.labels.per_column(rows.present(np.where(self._fitted.empty, np.nan, values)))

    def _facts(self) -> dict[str, object]:
        (rows, columns), found = self._arrays.shape, self._findings
        share = found.flagged_cells / max(self._arrays.n_observed, 1)
        return {
            "shape": f"{rows} x {columns}",
            "rank": f"{self.rank}, explaining {self.explained_variance_ratio.sum():.1%}",
            "method": self.method,
            "flagged cells": f"{found.flagged_cells} ({share:.2%}), of which {found.bad_cells} bad",
            f"flagged {found.row_word}s": found.flagged_rows,
            **({"lasting events": (self.events["kind"] != "spike").sum()} if found.faults else {}),
            "convergence": self.convergence,
        }


def findings_of(result: Decomposition) -> Findings:
    """What stands behind a result, for the layers that draw, report and write it."""
    return result._findings
