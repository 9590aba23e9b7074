"""What a model finds in a table, as lists and sums in the table's own rows, columns and units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from unmar._blocks.protocol import add_up
from unmar._events.faults import Fault
from unmar._labels import component_names
from unmar._linalg.arrays import marked_places, to_numpy
from unmar._lowrank.core.result import BlockArrays
from unmar._tables.model import TableModel
from unmar._tables.outputs import Cells
from unmar._tables.review import Review
from unmar._tables.summary import ColumnSums, count_flags, strange_columns

if TYPE_CHECKING:
    import pandas as pd

    from unmar._events.table import FlagRuns

# A listed cell takes some 100 bytes, which a table that is worked on from disk cannot spare for
# each flag. The bound is on the table's size, so that the list does not depend on free memory.
_FULLY_LISTED_SIZE = 2**24
_LISTED_CELLS = 100_000
EVERY_COLUMN_NAME = "(all)"


@dataclass(frozen=True, eq=False)
class Findings:
    """What stands behind a `Decomposition`, for the layers that draw, report and write it."""

    model: TableModel
    cells: BlockArrays[Cells]
    """The arrays of the table's shape."""
    series: BlockArrays[Cells]
    """The same, sorted by site and time. The places of faults and events are among these rows."""
    rows: BlockArrays[Cells]
    """The arrays with a row for each of the model's: records, or periods."""
    flagged_rows: int
    notes: list[str]
    """How the table was prepared."""
    oddities: list[str]
    """What was odd about it: gap markers, and rows out of order."""
    faults: list[Fault]
    timed: bool
    """Whether the rows were judged as series."""
    review: Review | None = None
    applied: bool = False
    """Whether the model was fitted to other rows."""

    @cached_property
    def _counts(self) -> np.ndarray:
        return add_up(self.cells.map(count_flags))

    @property
    def column_flags(self) -> np.ndarray:
        return np.asarray(self._counts[0])

    @property
    def flagged_cells(self) -> int:
        return int(self._counts[0].sum())

    @property
    def bad_cells(self) -> int:
        return int(self._counts[1].sum())

    @property
    def row_word(self) -> str:
        return "row" if self.model.preparation.period is None else "period"

    @cached_property
    def worst_cells(self) -> "pd.DataFrame":
        """The flagged cells, worst first, and in the table's order where they tie."""
        import pandas as pd

        (height, width), labels = self.cells.shape, self.cells.labels
        most = _LISTED_CELLS if height * width > _FULLY_LISTED_SIZE else height * width
        kept = []
        for part in self.cells.map(_flagged_cells, most):
            kept.append(part)
            if sum(map(len, kept)) > 2 * most:
                kept = [_worst(np.concatenate(kept), most)]
        cells = _worst(np.concatenate(kept), most)
        return pd.DataFrame(cells).assign(
            row=names_at(labels.index, cells["row"]),
            column=names_at(labels.columns, cells["column"]),
            grade=np.where(cells["grade"], "bad", "suspect"),
        )

    @cached_property
    def _noise(self) -> np.ndarray:
        fitted = self.model.fitted
        by_step = np.where(fitted.empty, np.nan, fitted.shown.noise_std)
        return np.median(by_step.reshape(self.cells.shape[1], -1), axis=1)

    @property
    def _unit(self) -> np.ndarray:
        """Of about the size of the errors, so that their squares neither vanish nor overflow."""
        own = ~np.isnan(self._noise) & (not self.model.preparation.transform)
        return np.where(own, self._noise, 1.0)

    @cached_property
    def sums(self) -> ColumnSums:
        return add_up(self.cells.map(ColumnSums.of_cells, self._unit))

    @cached_property
    def column_summary(self) -> "pd.DataFrame":
        import pandas as pd

        sums, width = self.sums, self.cells.shape[1]
        compared = np.where(sums.compared > 0, sums.compared, np.nan)
        counts = {"flags": self.column_flags, "changed": sums.changed, "gaps": sums.gaps}
        names = pd.Index(names_at(self.cells.labels.columns, np.arange(width)), name="column")
        error = self._unit * np.sqrt(sums.squared_error / compared)
        return pd.DataFrame(counts, names).astype(int).assign(noise=self._noise, error=error)

    @cached_property
    def event_places(self) -> "pd.DataFrame":
        """The events, with columns by their places, and rows by their places in `series`."""
        import pandas as pd

        from unmar._events.table import list_events

        runs = self.series.map(_event_runs, self.faults) if self.timed else []
        events = list_events(runs, self.faults, self.cells.shape[1]).assign(decision="")
        if self.review is None or not self.timed:
            return events
        # The decided come first, so that in the next review the new decisions are the later ones.
        decided = self.review.lines.assign(alarm=False)
        decided["grade"] = np.where(decided["decision"] == "keep", "suspect", "bad")
        return pd.concat([decided[events.columns], events], ignore_index=True)

    @cached_property
    def events(self) -> "pd.DataFrame":
        events, labels = self.event_places, self.series.labels
        columns = events["column"].to_numpy()
        names = np.asarray(names_at(labels.columns, np.maximum(columns, 0)), object)
        rows = {end: names_at(labels.index, events[end].to_numpy()) for end in ("start", "end")}
        return events.assign(column=np.where(columns < 0, EVERY_COLUMN_NAME, names), **rows)

    def row_tables(self) -> Iterator["pd.DataFrame"]:
        """Block by block, each of the model's rows with its name, its verdict and its scores."""
        import pandas as pd

        labels, width = self.rows.labels, self.rows.shape[1]
        columns = [str(name) for name in names_at(labels.columns, np.arange(width))]
        for places, verdicts, scores, odd in self.rows.map(_judged_rows):
            reasons = np.full(len(places), "", object)
            reasons[verdicts["outlier"]] = [
                "; ".join(columns[j] for j in row if j >= 0) for row in odd
            ]
            names = {self.row_word: names_at(labels.index, places)}
            components = dict(zip(component_names(scores.shape[1]), scores.T, strict=True))
            yield pd.DataFrame(names | verdicts | components | {"strange_columns": reasons})


def names_at(names: Any, places: np.ndarray) -> Any:
    """The labels at these positions, or the positions where there are no labels."""
    import pandas as pd

    return places if names is None else pd.Index(names)[places].to_flat_index()


def _at(cells: Cells, marked: Any, *arrays: Any) -> tuple[np.ndarray, ...]:
    """The rows and columns of a block's marked cells, and what these arrays hold there."""
    flagged = to_numpy(marked)
    rows, columns = marked_places(flagged)
    picked = (np.broadcast_to(to_numpy(x), flagged.shape)[rows, columns] for x in arrays)
    return cells.block.start + rows, columns, *picked


def _flagged_cells(cells: Cells, most: int) -> np.ndarray:
    fields = _at(
        cells, cells.outliers(), cells.data(), cells.expected(), cells.z_scores(), cells.bad()
    )
    formats = [field.dtype for field in fields]
    names = "row,column,observed,expected,z,grade"
    return _worst(np.rec.fromarrays(fields, formats=formats, names=names), most)


def _worst(cells: np.ndarray, most: int) -> np.ndarray:
    return cells[np.argsort(-np.abs(cells["z"]), kind="stable")[:most]]


def _event_runs(cells: Cells, faults: list[Fault]) -> "FlagRuns":
    from unmar._events.table import Flagged, runs_of

    rows, columns, x, expected, *verdicts = _at(
        cells,
        cells.found(),
        cells.reviewed_data(),
        cells.expected(),
        cells.z_scores(),
        cells.kinds(),
        cells.found_bad(),
        cells.in_strange_rows(),
    )
    return runs_of(Flagged(rows, columns, x.astype(float) - expected, *verdicts), faults)


def _judged_rows(cells: Cells) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray, np.ndarray]:
    verdicts = {
        "row_score": to_numpy(cells.row_scores()),
        "outlier": to_numpy(cells.outlier_rows()),
        "flagged_cells": to_numpy(cells.flag_counts()),
    }
    places = cells.block.start + np.arange(cells.block.shape[0])
    return places, verdicts, to_numpy(cells.scores()), strange_columns(cells)
