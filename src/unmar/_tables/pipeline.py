"""The way from records to findings, step by step. docs/algorithms.md has the method.

1. *Arrange:* find the rows' times and sites, and sort by them.
2. *Prepare:* take markers, and rejected or impossible values, for gaps; then transform, or fold.
3. *Factors:* fit the low-rank part, without the columns that are derived from others.
4. *Cells:* predict each from the trusted others, and grade it. Lasting faults are found first.
5. *Collect* what the blocks hold into `Findings`, in the table's own order and units.

A saved model takes new rows through the same steps, and fits nothing.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from unmar._blocks.placement import Placement
from unmar._blocks.protocol import Blocks
from unmar._cells.derived import Derived
from unmar._cells.model import FEWEST_ROWS
from unmar._cells.ordered import Markov
from unmar._cells.timeline import Times
from unmar._errors import DataWarning, InputError
from unmar._events.faults import Fault
from unmar._inputs.records import Records
from unmar._lowrank.core.survey import survey
from unmar._tables import sampling
from unmar._tables.collecting import collect
from unmar._tables.factors import fit_factors, project_blocks
from unmar._tables.findings import Findings
from unmar._tables.model import TableModel
from unmar._tables.options import TableOptions
from unmar._tables.ordered import fit_ordered, judge_ordered
from unmar._tables.preparation import Preparation, Prepared, prepare
from unmar._tables.record import Past
from unmar._tables.repair import Repair
from unmar._tables.times import (
    Arrangement,
    arrange,
    by_time,
    check_ordered,
    counted_times,
    is_curve,
    stamps_of,
)
from unmar._tables.unordered import fit_unordered, judge_unordered

_BYTES_PER_CELL = 80
"""The measured peak in fitting the cells of a sample."""
_AMPLE_CELLS = 200_000
"""A sample of this size is fitted in any budget."""
_LONGEST_PAUSE = 10
"""In steps. After a longer one, a run or a shift starts anew."""


def fit_table(records: Records, options: TableOptions) -> Findings:
    """Fit a model to records, and judge them by it."""
    shape, ordered = tuple(records.matrix.shape), check_ordered(options.ordered)
    preparation = options.preparation(records)
    repair = Repair.named(options.repair, options.protect, shape[1], records.labels)
    stated = options.censoring(shape, records.labels, preparation.transform)
    plain = options.factors_only or preparation.period is not None

    arrangement = Arrangement() if plain else arrange(records, ordered)
    preparation = _with_review(preparation, options.review, records, arrangement, repair)
    with prepare(records, preparation, arrangement, options.placement) as table:
        blocks = table.blocks
        censoring = replace(stated, detection=table.detection_limits(stated.detection))
        job = options.factor_job(blocks.shape, censoring)
        found = survey(blocks, table.labels)
        roomy = options.factors_only or _has_room(blocks)
        derived = Derived()
        if roomy and not plain and censoring.detection is None:
            derived = Derived.find(sampling.rows_at(blocks, sampling.spread_places(blocks.shape)))
        fitted = fit_factors(blocks, found, derived, job)

        model = TableModel(
            fitted, table.preparation, repair=repair, requested_rank=job.options.rank
        )
        faults: list[Fault] = []
        if roomy and not options.factors_only:
            times = arrangement.times or (
                None if plain or ordered is False else _curve_times(blocks)
            )
            model, faults = fit_cells(table, model, times, plain)
        if model.series is not None:  # time bridges empty rows
            found = replace(found, empty_rows=found.empty_rows[:0])
        elif preparation.review is not None and table.folding is None:
            found = replace(
                found, empty_rows=preparation.review.without_decided_rows(found.empty_rows)
            )
        found.warn_of_empty(table.labels, depth=4)
        findings = collect(table, model, faults)

    # Only limits per column say anything of other rows.
    per_column = None if stated.per_cell or stated.detection is None else stated.detection
    if per_column is not None:
        per_column = np.repeat(per_column, len(fitted.unseen) // len(per_column))
    lasting = replace(fitted, limits=replace(stated, detection=per_column))
    return replace(findings, model=replace(findings.model, fitted=lasting))


def fit_cells(
    table: Prepared, model: TableModel, times: Times | None, plain: bool = False
) -> tuple[TableModel, list[Fault]]:
    """Step 4, on blocks that hold the factor model's verdict."""
    if times is not None and len(times.clock) >= FEWEST_ROWS:
        found = fit_ordered(table, model.fitted, times, model.repair.replaced)
        if found is not None:
            return replace(model, cells=found[0], series=found[1]), found[2]
    return replace(model, cells=fit_unordered(table.blocks, model.fitted, plain), series=None), []


def apply_model(
    model: TableModel, records: Records, placement: Placement, review: Any = None
) -> Findings:
    """Prepare new records as the model's own were, and judge them by it."""
    preparation = replace(model.preparation, missing=records.missing or model.preparation.missing)
    if preparation.period is None or model.record is not None:
        _check_width(model.width, records.matrix.shape[1], "columns of numbers")
    arrangement = arrange_for(model, records)
    preparation = _with_review(preparation, review, records, arrangement, model.repair)
    with prepare(records, preparation, arrangement, placement) as table:
        _check_width(len(model.fitted.unseen), table.stored.shape[1], "steps in a period")
        limits = model.fitted.limits
        limits = replace(limits, detection=table.detection_limits(limits.detection))
        fitted = replace(model.fitted, limits=limits.settled_in(table.blocks))
        project_blocks(table.blocks, fitted)
        faults: list[Fault] = []
        if model.cells is not None and model.series is not None:
            assert arrangement.times is not None
            past = _leading_up(model.series.past, arrangement.times)
            known, replaced = model.series.thresholds, model.repair.replaced
            faults = judge_ordered(table, fitted, model.cells, known, past, replaced)
        elif model.cells is not None:
            judge_unordered(table.blocks, fitted, model.cells)
        findings = collect(table, replace(model, fitted=fitted), faults)
    return replace(findings, model=model, applied=True)


def arrange_for(model: TableModel, records: Records) -> Arrangement:
    """Step 1 for new rows. Without timestamps they follow the model's own, at its usual step."""
    if model.preparation.panel is not None:
        return by_time(records, model.preparation.panel)
    markov = model.cells and model.cells.predictor
    if model.series is None or not isinstance(markov, Markov):
        return Arrangement()
    past = model.series.past
    if (past is None or past.times.local is not None) and stamps_of(records.index) is not None:
        return by_time(records, None)
    last = 0.0 if past is None else past.times.clock[-1]
    return Arrangement(counted_times(records.matrix.shape[0], last, markov.timeline.step))


def _with_review(
    preparation: Preparation, given: Any, records: Records, arrangement: Arrangement, repair: Repair
) -> Preparation:
    if given is None:
        return preparation
    from unmar._tables.review_lines import settle_review  # needs pandas, which arrays do without

    return replace(preparation, review=settle_review(given, records, arrangement, repair.protected))


def _leading_up(past: Past | None, times: Times) -> Past | None:
    """The remembered rows that came before these, if they are known to lead up to them."""
    if past is None or not (
        past.streamed or (past.times.local is not None and times.local is not None)
    ):
        return None
    before = past.times.clock < times.clock[0]
    if not before.any():
        return None
    earlier = Past(past.values[before], past.times.of_rows(before))
    near = times.clock[0] - earlier.times.clock[-1] <= _LONGEST_PAUSE * past.times.step
    return earlier if near else None


def _curve_times(blocks: Blocks) -> Times | None:
    """A lone column without timestamps counts as ordered if it is smooth."""
    if blocks.shape[1] > 1:
        return None
    column = sampling.rows_at(blocks, sampling.stretch_places(blocks.shape, 0, np.empty(0, int)))
    return counted_times(blocks.shape[0]) if is_curve(column[:, 0]) else None


def _has_room(blocks: Blocks) -> bool:
    """Whether the memory holds a sample of the rows. If not, warn."""
    height, width = blocks.shape
    cells = min(sampling.FEWEST_ROWS, height) * width
    if cells <= max(_AMPLE_CELLS, blocks.room.sums / _BYTES_PER_CELL):
        return True
    warnings.warn(
        f"With {width:,} columns in so little memory, cells are judged by the components alone, "
        f"none is graded as bad, and the order of the rows is not used: {blocks.room.advice}.",
        DataWarning,
        stacklevel=4,
    )
    return False


def _check_width(expected: int, given: int, unit: str) -> None:
    if given != expected:
        raise InputError(
            f"The model has {expected} {unit}, and the table has {given}: fit a new model."
        )
