"""`unmar decompose` and `unmar apply`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._cli import table_files
from unmar._cli.run import Run
from unmar._convergence import Callback
from unmar._errors import InputError
from unmar._io.models import SavedModel, load_model, save_model
from unmar._io.series import Folding, plan_folding
from unmar._io.table import Table
from unmar._labels import listing, unlabel
from unmar._lowrank.decompose import apply_model, decompose
from unmar._lowrank.model import Limits
from unmar._lowrank.pcp import pcp
from unmar._report import tables as report
from unmar._report.findings import Findings, Parts

_NOISY_ONLY = ("rank", "threshold", "nonnegative", "detection_limit")
_EXACT_ONLY = ("lam", "noise_std")


def run_decompose(
    file: str, output: Path, force: bool, exact: bool, period: str | None, **flags: Any
) -> None:
    popped = {name: flags.pop(name) for name in (*_NOISY_ONLY, *_EXACT_ONLY, "tol", "max_iter")}
    options = {
        name: value
        for name, value in popped.items()
        if value not in (None, ()) and value is not False
    }
    for name in options.keys() & (_NOISY_ONLY if exact else _EXACT_ONLY):
        relation = "does not go with" if exact else "needs"
        raise InputError(f"--{name.replace('_', '-')} {relation} --exact.")
    run = Run("decompose", output, force, [*table_files.NAMES, "model.json"], file)
    table = run.read(file, flags)
    folding, frame = _prepare(run, table, period)
    if exact:
        _run_exact(run, table, folding, frame, options)
        return
    if frame.shape[1] == 1:
        run.caution(
            [
                "With one column, values are only compared with its median: for a time "
                "series, pass --period."
            ]
        )
    lasting = _limits_by_column(table, options.pop("detection_limit", ()))
    with run.working("Fitting") as update:
        limits = _limits(table, folding, lasting)
        result = decompose(frame, detection_limit=limits, callback=_show(update, "step"), **options)
    per_column = (
        None
        if lasting is None
        else np.repeat(np.nan_to_num(lasting, nan=-np.inf), frame.shape[1] // len(lasting))
    )
    saved = SavedModel(
        replace(result._fitted, limits=Limits(result._limits.nonnegative, per_column)),
        table.columns if table.named else None,
        options.get("rank"),
        table.log,
        flags["missing"],
        period,
    )
    finish(run, Findings(table, folding, result), saved)


def run_apply(model: str, file: str, output: Path, force: bool, **flags: Any) -> None:
    saved = load_model(model)
    if flags["log"] and not saved.log:
        raise InputError("The model was not fitted to logarithms: leave out --log.")
    run = Run("apply", output, force, table_files.NAMES, model, file)
    wanted = None if flags["columns"] or flags["transpose"] else saved.columns
    flags |= {"missing": flags["missing"] + saved.missing, "log": saved.log, "wanted": wanted}
    table = _match_columns(run, run.read(file, flags), saved)
    folding, frame = _prepare(run, table, saved.period)
    fitted, width = saved.fitted, len(saved.fitted.unseen)
    if frame.shape[1] != width:
        what = "steps in a period" if folding else "columns of numbers"
        raise InputError(
            f"The model has {width} {what}, and {table.name} has {frame.shape[1]}: fit a new model."
        )
    limits = fitted.limits
    if table.limits is not None:
        written = np.nan_to_num(np.asarray(_limits(table, folding, None)), nan=-np.inf)
        limits = replace(
            limits,
            detection=written
            if limits.detection is None
            else np.maximum(written, limits.detection),
        )
    with run.working("Applying"):
        result = apply_model(fitted, *unlabel(frame), limits)
    finish(run, Findings(table, folding, result), None)


def finish(run: Run, found: Findings, saved: SavedModel | None, *extra: tuple[str, bytes]) -> None:
    """Write a decomposition's files, with the model and any `extra` ones."""
    result = found.result
    run.record(result.convergence)
    run.summary |= {
        "rank": result.rank,
        "explained_variance_ratio": result.explained_variance_ratio.tolist(),
        "threshold": result.threshold,
        "flagged_cells": len(found.outliers),
        "flagged_rows": int(found.rows["outlier"].sum()),
    }
    with run.results(report.finding(found)) as folder:
        table_files.write_findings(folder, found)
        if saved is not None:
            save_model(folder / "model.json", saved)
        for name, content in extra:
            (folder / name).write_bytes(content)
        report.decomposition_page(found, run.notes, run.cautions).write(folder / "report.html")


def _run_exact(
    run: Run, table: Table, folding: Folding | None, frame: pd.DataFrame, options: dict[str, Any]
) -> None:
    with run.working("Solving") as update:
        result = pcp(frame, callback=_show(update, "gap"), **options)
    parts = Parts(table, folding, result)
    run.record(result.convergence)
    run.summary |= {
        name: getattr(result, name) for name in ("rank", "objective", "lam", "noise_penalty")
    }
    with run.results(report.exact_finding(parts)) as folder:
        table_files.write_parts(folder, parts)
        table_files.write_matrix(folder, "dual", table, parts.by_record(result.dual))
        report.exact_page(parts, run.notes, run.cautions).write(folder / "report.html")


def _show(update: Any, measure: str) -> Callback:
    return lambda now: update(
        f"iteration {now.iteration}, rank {now.rank}, {measure} {now.gap:.1e}"
    )


def _prepare(run: Run, table: Table, period: str | None) -> tuple[Folding | None, pd.DataFrame]:
    """The matrix to analyse: the table itself, or its series folded."""
    if period is None:
        return None, table.frame(table.row_names())
    table.refuse_infinite()
    folding = plan_folding(table, period)
    run.note(folding.notes)
    return folding, folding.fold(table.to_model_units(table.values), table.columns)


def _limits_by_column(table: Table, given: tuple[str, ...]) -> np.ndarray | None:
    limits = np.full(len(table.columns), np.nan)
    for item in sorted(given, key=lambda item: "=" in item):
        name, _, number = item.rpartition("=")
        try:
            limits[table.columns.index(name) if name else slice(None)] = float(number)
        except ValueError:
            raise InputError(
                f'--detection-limit takes a number or COLUMN=number, not "{item}"; the columns '
                f"are {listing(table.columns, 12)}."
            ) from None
    return table.to_model_units(limits) if given else None


def _limits(table: Table, folding: Folding | None, by_column: np.ndarray | None) -> Any:
    """The detection limits of the flags and of the cells written as "<limit", for each cell."""
    if table.limits is None and by_column is None:
        return None
    written = (
        np.full(table.values.shape, np.nan)
        if table.limits is None
        else table.to_model_units(table.limits)
    )
    limits = written if by_column is None else np.fmax(written, by_column)
    return limits if folding is None else folding.fold(limits, table.columns).to_numpy()


def _match_columns(run: Run, table: Table, saved: SavedModel) -> Table:
    """The table with the model's columns in the model's order."""
    if saved.columns is None or not table.named:
        run.caution(
            ["The model or the file has no column names, so columns are matched by position."]
        )
        return table
    present = set(table.columns)
    absent = [name for name in saved.columns if name not in present]
    if absent:
        raise InputError(
            f"{table.name} lacks the model's column{'s' * (len(absent) > 1)} {listing(absent)}: "
            "rename its columns to match, or add them, empty, to have them estimated."
        )
    return table.select(saved.columns)
