"""Following a stream of rows with a table's model: the state of `RobustPCA.partial_fit`.

The factor model follows the stream by itself. The model of the cells is fitted afresh to a window
of the latest rows, but only when it is needed, and once a quarter of that window is new.
"""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.placement import Placement
from unmar._cells.ordered import Markov
from unmar._cells.timeline import Times
from unmar._convergence import warn_unless_converged
from unmar._errors import InputError
from unmar._inputs.records import Records
from unmar._labels import Labels
from unmar._lowrank.factor.fitted import FactorFit
from unmar._lowrank.factor.stream import Stream
from unmar._tables.factors import project_blocks
from unmar._tables.fills import ValueRange
from unmar._tables.model import TableModel
from unmar._tables.options import TableOptions
from unmar._tables.ordered import past_rows
from unmar._tables.pipeline import fit_cells, fit_table
from unmar._tables.preparation import FOOTPRINT, Preparation, prepare
from unmar._tables.record import Past
from unmar._tables.times import (
    Arrangement,
    arrange,
    by_time,
    check_ordered,
    counted_times,
    stamps_of,
)

_WINDOW_ROWS, _WINDOW_CELLS = 3000, 2**18
"""A window of this size is fitted in under a second, and takes 2 MB."""
_BATCH_CELLS = 2**18
"""A large batch is taken in pieces of this size, so that the memory stays constant."""


@dataclass(frozen=True)
class TableStream:
    model: TableModel | None
    factors: Stream
    window: np.ndarray
    """The latest rows, in the model's units."""
    times: Times | None
    fitted_rows: int
    """How many rows the present model of the cells has seen."""
    new_rows: int = 0

    @classmethod
    def start(cls, width: int, model: TableModel | None) -> "TableStream":
        if model is None:
            return cls(None, Stream(width), np.empty((0, width)), None, 0)
        past = model.series and model.series.past
        window, times = (past.values, past.times) if past else (np.empty((0, width)), None)
        return cls(model, Stream(width, model.fitted), window, times, model.fitted.model.n_rows)

    def with_batch(
        self, records: Records, options: TableOptions, half_life: float | None
    ) -> "TableStream":
        """The stream after more rows. An error or an interruption leaves this one as it was."""
        preparation = options.preparation(records) if self.model is None else self.model.preparation
        arrangement = self._arranged(records, options)
        with Placement().blocks(records.matrix, FOOTPRINT) as blocks:
            preparation = preparation.settled_on(blocks, records.labels, ())
        censoring = options.censoring(records.matrix.shape, records.labels, preparation.transform)
        plain = replace(
            options,
            nonnegative=censoring.nonnegative,
            detection_limit=censoring.detection,
            factors_only=True,
        )
        plain = replace(
            plain,
            transform=None,
            limits=None,
            review=None,
            markers=False,
            repair="cells",
            protect=(),
        )

        def fit(rows: np.ndarray) -> FactorFit:
            rank = plain.rank and min(plain.rank, len(rows))
            fitted = fit_table(Records(rows, Labels()), replace(plain, rank=rank)).model.fitted
            warn_unless_converged(fitted.convergence)
            return fitted

        stream = replace(self, factors=copy(self.factors))
        height, width = records.matrix.shape
        record = (self.model and self.model.record) or ValueRange.unknown(width)
        for start in range(0, height, step := max(_BATCH_CELLS // width, 256)):
            rows = slice(start, start + step)
            given = records.matrix[rows if arrangement.order is None else arrangement.order[rows]]
            given = np.asarray(given, np.float64)
            record += ValueRange.of(preparation.possible(given))
            values = preparation.forward(given)
            hidden = values if self.model is None else self.model.fitted.derived.hidden(values)
            stream.factors.add(hidden, fit, options.rank, half_life)
            stream = stream.with_rows(values, arrangement.times and arrangement.times.of_rows(rows))
        if (fitted := stream.factors.fitted) is None:
            raise InputError("Every cell of X is missing: start with some observed rows.")
        model = self.model or TableModel(fitted, preparation)
        return replace(
            stream, model=replace(model, fitted=fitted, preparation=preparation, record=record)
        )

    def _arranged(self, records: Records, options: TableOptions) -> Arrangement:
        """The first batch decides whether there are times."""
        if self.model is None:
            arrangement = arrange(records, check_ordered(options.ordered))
        elif self.times is None:
            arrangement = Arrangement(panel=self.model.preparation.panel)
        elif self.times.local is not None and stamps_of(records.index) is not None:
            arrangement = by_time(records, None)
        else:
            count, last = len(records.matrix), self.times.clock[-1]
            arrangement = Arrangement(counted_times(count, last, self.times.step))
        if arrangement.panel is not None:
            raise InputError(
                "These rows are of several sites, each a series of its own, which needs `fit`: or "
                "follow each site with a model of its own."
            )
        return arrangement

    def with_rows(self, rows: np.ndarray, times: Times | None) -> "TableStream":
        """With these rows at the end of the window."""
        kept = slice(-min(_WINDOW_ROWS, max(_WINDOW_CELLS // rows.shape[1], 200)), None)
        window = self.window
        if times is not None and self.times is not None:
            before = self.times.clock < times.clock[0]  # a batch that is sent again replaces itself
            window, times = window[before], Times.joined([self.times.of_rows(before), times])
        times = times and times.of_rows(np.arange(len(times.clock))[kept])
        window = np.concatenate([window, rows])[kept].copy()
        return replace(self, window=window, times=times, new_rows=self.new_rows + len(rows))

    def renewed(self) -> "TableStream":
        """With an up-to-date model of the cells, and with the latest rows as its past."""
        assert self.model is not None
        stream, model, height = self, self.model, len(self.window)
        if self.new_rows >= height / 4 and height >= min(self.fitted_rows, _WINDOW_ROWS) / 2:
            model = refit_cells(model, self.window, self.times)
            stream = replace(self, fitted_rows=height, new_rows=0)
        markov = model.cells and model.cells.predictor
        if model.series is not None and isinstance(markov, Markov) and self.times is not None:
            last = slice(-past_rows(self.window.shape[1], markov.timeline), None)
            past = Past(self.window[last], self.times.of_rows(last), streamed=True)
            model = replace(model, series=replace(model.series, past=past))
        return replace(stream, model=model)


def refit_cells(model: TableModel, rows: np.ndarray, times: Times | None) -> TableModel:
    """The model with its cells fitted to rows in its own units, on top of its factors."""
    with prepare(Records(rows, Labels()), Preparation(), Arrangement(times), Placement()) as table:
        project_blocks(table.blocks, model.fitted)
        return fit_cells(table, model, times)[0]
