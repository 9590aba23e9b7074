"""`unmar decompose` and `unmar apply`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks.checkpoint import has_state
from unmar._cli.alarms import Alarms
from unmar._cli.run import Run, by_column, reading_from, transform_from
from unmar._cli.workplace import Workplace
from unmar._convergence import Callback
from unmar._errors import InputError
from unmar._inputs.markers import Markers, markers_in
from unmar._labels import Labelled, Labels
from unmar._lowrank.core.result import arrays_of
from unmar._read.table import Table
from unmar._read.tables.large import open_table
from unmar._read.tables.streamed import LargeTable
from unmar._report.tables import page
from unmar._tables.cautions import warn_of
from unmar._tables.decompose import decompose
from unmar._tables.decomposition import Decomposition, findings_of
from unmar._tables.findings import Findings
from unmar._tables.model import TableModel
from unmar._tables.pipeline import apply_model
from unmar._tables.preparation import Preparation
from unmar._tables.repair import Repair, limits_from
from unmar._write.model.file import HOLDS_ROWS, load_model, save_model
from unmar._write.results import NAMES, write_findings, write_matrix

_NOISY_ONLY = (
    "rank",
    "threshold",
    "nonnegative",
    "detection_limit",
    "limit",
    "repair",
    "protect",
    "review",
)
_EXACT_ONLY = ("lam", "weights", "noise_std", "errors")
_SHARED = ("tol", "max_iter", "checkpoint", "period")


def run_decompose(file: str, output: Path, force: bool, exact: bool, **flags: Any) -> None:
    place = Workplace.from_flags(flags)
    options = {
        name: flags[name]
        for name in (*_NOISY_ONLY, *_EXACT_ONLY, *_SHARED)
        if flags[name] not in (None, ()) and flags[name] is not False
    }
    if flags["ordered"] is not None:
        options["ordered"] = flags["ordered"]
    for name in options.keys() & ((*_NOISY_ONLY, "ordered") if exact else _EXACT_ONLY):
        raise InputError(f"`{name}` {'does not go with' if exact else 'needs'} --exact.")
    run = Run("decompose", output, force, [*NAMES, "model.json"], file, *_side_files(flags))
    with place.connected():
        with run.working("Reading"):
            table = open_table(file, reading_from(flags), place.memory, flags["period"])
        run.describe(table)
        options |= asdict(place.placement) | {"transform": transform_from(flags, table.columns)}
        if "checkpoint" in options and has_state(options["checkpoint"]):
            run.note([f"Continuing from the checkpoint in {options['checkpoint']}."])
        if "weights" in options:
            options["weights"] = _weights(table, flags, place)
        if exact:
            _solve(run, table, place, options, flags["markers"] is not False)
        else:
            _fit(run, table, place, options | {"markers": flags["markers"] is not False})


def _side_files(flags: dict[str, Any]) -> list[str]:
    """These are inputs too, which no result may replace."""
    return [flags[name] for name in ("review", "weights") if flags.get(name)]


def _weights(table: Table, flags: dict[str, Any], place: Workplace) -> Labelled:
    if flags["period"] is not None:
        raise InputError("`weights` does not go with `period`: fold both tables yourself.")
    names = table.columns if table.named and not table.transposed else None
    reading = replace(reading_from(flags), markers=False, wanted=names)
    weights = open_table(flags["weights"], reading, place.memory, None)
    weights = weights.matched(table.columns) if table.named and weights.named else weights
    return Labelled(place.spread(weights.values), weights.records().labels)


def _fit(run: Run, table: Table, place: Workplace, options: dict[str, Any]) -> None:
    if options["transform"] is None:
        run.suggest_log(table)
    given = options.pop("detection_limit", ())
    options["detection_limit"] = by_column("detection_limit", given, table.columns, float)
    options["limits"] = _limits(options.pop("limit", ()), table)
    options["repair"] = options.get("repair", "cells").split(",")
    records = table.records(place.spread(table.values))
    with run.working("Fitting") as update:
        result = decompose(records, callback=_show(update, "step"), **options)
    finish(run, table, result)


def _limits(given: tuple[str, ...], table: Table) -> Any:
    return by_column("limit", given, table.columns, _low_and_high, "LOW:HIGH")


def _low_and_high(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high


def _solve(
    run: Run, table: Table, place: Workplace, options: dict[str, Any], markers: bool
) -> None:
    from unmar._lowrank.pcp.api import pcp
    from unmar._tables import exact

    transform, period = exact.cellwise(options.pop("transform")), options.pop("period", None)
    if period is not None and options.get("errors", "cells") != "cells":
        raise InputError("`errors` must be cells with `period`, which folds the rows.")
    missing = table.missing
    if markers and isinstance(table, LargeTable):  # the reader has seen only its first rows
        found = markers_in(table.sample())
        missing += tuple(map(repr, found.values))
        run.note(found.note())
    with run.working("Solving") as update:
        program = exact.Program.of(
            table.records(), Preparation(missing, transform=transform, period=period)
        )
        run.note(transform.notes() + (program.folding.notes if program.folding else []))
        matrix = Labelled(place.spread(program.matrix), program.labels)
        result = pcp(matrix, callback=_show(update, "gap"), **options)
    run.record(result.convergence)
    run.summary |= {
        name: getattr(result, name) for name in ("rank", "objective", "lam", "noise_penalty")
    }
    arrays, parts = program.restored(arrays_of(result))
    with run.reported(page(result), table.name) as folder:
        for name, part in parts.items():
            write_matrix(folder, table, name, arrays, part)


def run_apply(model: str, file: str, output: Path, force: bool, **flags: Any) -> int:
    """Return the number of events that the job is to fail on."""
    place, saved = Workplace.from_flags(flags), load_model(model)
    alarms, preparation = Alarms.from_flags(flags, saved), saved.preparation
    run = Run("apply", output, force, NAMES, model, file, *_side_files(flags))
    wanted = None if flags["columns"] or flags["transpose"] else saved.columns
    flags |= {"missing": flags["missing"] + preparation.missing, "wanted": wanted}
    if flags["markers"] is None:
        flags["markers"] = preparation.markers is not None
    with place.connected():
        with run.working("Reading"):
            table = open_table(file, reading_from(flags), place.memory, preparation.period)
        run.describe(table)
        if alarms is not None and table.date_doubt:
            raise InputError(table.date_doubt)
        with run.working("Applying"):
            table = table.matched(saved.columns)
            records = table.records(place.spread(table.values))
            adjusted = _with_flags(saved, table, flags)
            found = apply_model(adjusted, records, place.placement, flags["review"])
            warn_of(found)
        failing = 0 if alarms is None else alarms.count(found, table.columns)
        finish(run, table, Decomposition(found.cells, found))
    return failing


def _with_flags(saved: TableModel, table: Table, flags: dict[str, Any]) -> TableModel:
    """The model with what the flags add to it, for this run alone."""
    width, labels, preparation = (
        len(table.columns),
        Labels(columns=table.columns),
        saved.preparation,
    )
    option = flags["repair"].split(",") if flags["repair"] else saved.repair.option
    repair = Repair.named(option, flags["protect"], width, labels)
    repair = replace(repair, protected=tuple({*repair.protected, *saved.repair.protected}))
    limits = limits_from(_limits(flags["limit"], table), width, labels)
    if limits is not None and preparation.limits is not None:
        limits = np.where(np.isfinite(limits).any(axis=0), limits, preparation.limits)
    markers = (preparation.markers or Markers()) if flags["markers"] else None
    limits = preparation.limits if limits is None else limits
    return replace(
        saved, repair=repair, preparation=replace(preparation, limits=limits, markers=markers)
    )


def finish(run: Run, table: Table, result: Decomposition, source: bytes | None = None) -> None:
    """Write a decomposition's files and its report, and the table's `source` if it is given."""
    found = findings_of(result)
    run.record(result.convergence)
    run.summary |= {
        "method": result.method,
        "rank": result.rank,
        "explained_variance_ratio": result.explained_variance_ratio.tolist(),
        "threshold": result.threshold,
        "flagged_cells": found.flagged_cells,
        "bad_cells": found.bad_cells,
        "flagged_rows": found.flagged_rows,
        "events": found.events["kind"].value_counts().to_dict(),
        "alarms": int(found.events["alarm"].sum()),
    }
    run.note(_sharing_note(found))
    with run.reported(page(result), table.name) as folder:
        run.note(found.notes)
        write_findings(folder, table, found)
        if not found.applied:
            columns = table.columns if table.named else None
            save_model(folder / "model.json", replace(found.model, columns=columns))
        if source is not None:
            (folder / table.name).write_bytes(source)


def _sharing_note(found: Findings) -> list[str]:
    """Which files give away values that are not flagged, beside the tables themselves."""
    series = found.model.series
    if series is None:
        return []
    if series.past is None or found.applied:
        return ["report.html draws the series: share it only with those who may see them."]
    held = HOLDS_ROWS.format(len(series.past.values))
    return [f"report.html draws the series, and model.json {held}."]


def _show(update: Any, measure: str) -> Callback:
    return lambda now: update(
        f"iteration {now.iteration}, rank {now.rank}, {measure} {now.gap:.1e}"
    )
