"""The way in for whatever the caller passes. A path is opened as the command opens it."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from unmar._blocks.files import block_format
from unmar._errors import DataWarning
from unmar._inputs.choice import warn_of_choice
from unmar._inputs.records import Records
from unmar._labels import Labels
from unmar._tables.options import TableOptions


def open_records(X: Any, options: TableOptions, wanted: list[str] | None = None) -> Records:
    """Accept any input. `wanted` are the columns of a model that is to judge it."""
    if not isinstance(X, str | os.PathLike) or block_format(Path(X)) == "npy":  # it has no labels
        return Records.of(X, options.period is not None or options.ordered is True)
    from unmar._read.raw import Reading  # the readers need pandas, which arrays do without
    from unmar._read.tables.large import open_table

    reading = Reading(markers=options.markers, wanted=wanted)
    period = None if options.period is None else str(options.period)
    table = open_table(os.fspath(X), reading, options.placement.memory, period)
    for warning in table.warnings:
        warnings.warn(warning, DataWarning, stacklevel=3)
    warn_of_choice(table.passed_over)
    records = (table if wanted is None else table.matched(wanted)).records()
    if table.has_text:
        return records
    # A binary file may be too large for a frame, so it gives arrays whatever its size.
    index = None if table.index.names == [None] else records.labels.index
    return replace(records, labels=Labels(None, index, table.columns if table.named else None))
