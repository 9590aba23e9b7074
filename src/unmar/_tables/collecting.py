"""The last step of the pipeline: from judged blocks to `Findings` in the table's own terms."""

from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.local import LocalBlocks
from unmar._blocks.protocol import Block, Blocks, add_up
from unmar._blocks.read_through import ReadThrough
from unmar._cells.row_scores import ROW_THRESHOLD
from unmar._events.faults import Fault
from unmar._inputs.markers import Markers
from unmar._linalg.arrays import Array, count, like, namespace, to_numpy, type_name
from unmar._lowrank.core.result import BlockArrays
from unmar._lowrank.factor.fitted import FactorFit
from unmar._lowrank.factor.refit import FitState
from unmar._tables.fills import Fills, ValueRange
from unmar._tables.findings import Findings
from unmar._tables.model import TableModel
from unmar._tables.outputs import Cells, Outputs
from unmar._tables.preparation import Preparation, Prepared
from unmar._tables.repair import Repair
from unmar._tables.review import Review
from unmar._tables.state import TableState

_KEPT = ("sites", "limits", "scores", "evidence", "row_scores", "z", "bad", "expected", "kinds")


@dataclass
class _Tally:
    observed: int
    flagged_rows: int
    record: ValueRange


def collect(table: Prepared, model: TableModel, faults: list[Fault]) -> Findings:
    """Collect the findings on a table whose open blocks have been judged by the model."""
    fitted, preparation = model.fitted, table.preparation
    given = ReadThrough(table.stored, table.reading.read_given)
    tally = given.sweep(_keep_data, table.reading, fitted)
    unjudged = np.zeros(table.stored.shape[1], bool)
    if model.cells is not None:
        unjudged = (model.cells.columns.spread == 0) & (model.cells.columns.group >= 0)
        unjudged[fitted.derived.columns] = False

    def arrays(
        blocks: Blocks, reading: Preparation, repair: Repair, record: ValueRange
    ) -> BlockArrays[Cells]:
        own = unjudged if blocks.shape[1] == len(unjudged) else np.zeros(blocks.shape[1], bool)
        outputs = Outputs(fitted, reading, repair, Fills(record, reading.limits), own)
        return BlockArrays(blocks, outputs.view, table.labels, tally.observed)

    def with_known(record: ValueRange) -> ValueRange:
        return record if model.record is None else record + model.record

    notes = preparation.transform.notes()
    if table.folding is None:
        record = with_known(tally.record)
        series = arrays(table.stored, preparation, model.repair, record)
        rows = cells = _in_given_order(series, table)
    else:
        assert table.values is not None
        rows = arrays(table.stored, table.reading, Repair(), tally.record)
        block = _unfolded(table, rows, fitted)
        record = with_known(_range_of(block, slice(None), preparation, fitted))
        cells = arrays(LocalBlocks([block], table.stored.room), preparation, model.repair, record)
        observed = int(np.count_nonzero(~np.isnan(TableState(block).X)))
        series = cells = replace(cells, labels=table.records.labels, n_observed=observed)
        notes += table.folding.notes
    known = None if model.record is None else model.preparation.markers
    model = replace(model, preparation=replace(preparation, review=None), record=record)
    review = preparation.review
    faults = faults if review is None else review.without_decided_gaps(faults)
    timed = model.series is not None or table.folding is not None
    oddities = [*_marker_note(table, known), *table.arrangement.notes]
    return Findings(
        model, cells, series, rows, tally.flagged_rows, notes, oddities, faults, timed, review
    )


def _marker_note(table: Prepared, known: Markers | None) -> list[str]:
    """A reader tells of the markers that it has found, and a model's own are no news."""
    found = table.preparation.markers or Markers()
    told = {*table.records.markers, *(known or Markers()).values}
    return Markers(tuple(value for value in found.values if value not in told)).note()


def _keep_data(block: Block, reading: Preparation, fitted: FactorFit) -> _Tally:
    """Replace the solver's state by a copy of X, so that later edits to X cannot reach a result."""
    state = TableState(block)
    reusable = FitState.Z in block.state and type_name(FitState(block).Z) == block.dtype
    copy = block.edit(FitState.Z) if reusable else None
    block.keep_only(*_KEPT)
    copy = block.allocate(block.shape, block.dtype) if copy is None else copy
    xp, observed = namespace(copy), 0
    for rows in block.tiles():
        copy[rows, :] = tile = _reviewed(block, rows, block.read(rows), reading.review)
        seen = count(~xp.isnan(tile), 1)
        block.store(TableState.empty, rows, seen == 0, "bool")
        observed += int(xp.sum(seen))
    state.X = copy
    if state.bad is None:
        state.bad = xp.zeros_like(state.z, dtype=xp.bool)
    record = add_up(_range_of(block, rows, reading, fitted) for rows in block.tiles())
    return _Tally(observed, int(xp.count_nonzero(state.row_scores > ROW_THRESHOLD)), record)


def _reviewed(block: Block, rows: slice, given: Array, review: Review | None) -> Array:
    """The rows as the review leaves them. What they held, and what was decided, is kept."""
    if review is None:
        return given
    codes, offsets = review.at(block.start + rows.start, given.shape)
    block.store(TableState.given, rows, given, block.dtype)
    block.store(TableState.decisions, rows, like(codes, given, "int8"), "int8")
    return given - like(offsets, given)


def _range_of(block: Block, rows: slice, reading: Preparation, fitted: FactorFit) -> ValueRange:
    """Of the cells that are measured, possible and not bad."""
    state = TableState(block)
    x, left_out = reading.possible(state.X[rows, :]), state.bad[rows, :]
    if (limit := fitted.limits.of_tile(block, rows).detection) is not None:
        y = reading.in_model_units(x, None if state.sites is None else state.sites[rows])
        left_out = left_out | (like(y, limit) < limit)
    x, left_out = to_numpy(x), to_numpy(left_out)
    return ValueRange.of(np.where(left_out, np.nan, x) if left_out.any() else x)


def _in_given_order(series: BlockArrays[Cells], table: Prepared) -> BlockArrays[Cells]:
    """The same arrays with their rows back where the table had them, in memory."""
    if table.arrangement.order is None:
        return series
    back = np.argsort(table.arrangement.order)
    parts = list(series.blocks.stream(_state_on_host))
    state = {name: np.concatenate([part[name] for part in parts])[back] for name in parts[0]}
    blocks = LocalBlocks([_block_of(state)], series.blocks.room)
    return replace(series, blocks=blocks, labels=table.records.labels)


def _state_on_host(block: Block) -> dict[str, np.ndarray]:
    return {name: np.array(to_numpy(array)) for name, array in block.state.items()}


def _block_of(state: dict[str, np.ndarray]) -> Block:
    x = state[TableState.X]
    block = Block(x, 0, x.dtype.name)
    block.state.update(state)
    return block


def _unfolded(table: Prepared, periods: BlockArrays[Cells], fitted: FactorFit) -> Block:
    """A block with a row for each record of a folded series."""
    assert table.folding is not None
    assert table.values is not None
    unfold = table.folding.unfold
    # Records that share a timestamp were averaged; each departs from that average.
    values = table.preparation.reviewed(table.values)
    own = table.preparation.forward(values) - unfold(periods.pick(Cells.data))
    z = np.nan_to_num(unfold(periods.pick(Cells.z_scores)) + own / unfold(fitted.model.scale))
    strange = np.broadcast_to(periods.pick(Cells.outlier_rows)[:, None], periods.shape)
    state: dict[str, np.ndarray] = {
        TableState.X: values,
        TableState.z: z.astype(np.float32),
        TableState.bad: unfold(periods.pick(Cells.bad)) & (np.abs(z) > fitted.model.threshold),
        TableState.low_rank: unfold(periods.pick(Cells.low_rank)),
        TableState.strange: unfold(strange),
    }
    if np.isfinite(limits := periods.pick(Cells.detection_limits)).any():
        state[TableState.limits] = unfold(limits)
    block = _block_of(state)
    _reviewed(block, slice(0, len(values)), table.values, table.preparation.review)
    return block
