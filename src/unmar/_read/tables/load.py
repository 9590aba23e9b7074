"""The way from a file to a `Table` in memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unmar._checks import check_choice, check_count, float_type
from unmar._errors import InputError
from unmar._inputs.choice import as_notes
from unmar._inputs.markers import markers_in, named_gaps
from unmar._inputs.records import stand_in
from unmar._labels import listing
from unmar._read.formats.arrays import read_array
from unmar._read.formats.parquet import read_parquet
from unmar._read.formats.text import read_text
from unmar._read.formats.workbook import read_workbook
from unmar._read.raw import Raw, Reading
from unmar._read.source import Source, open_source
from unmar._read.table import Table
from unmar._read.tables.columns import Sorted, sort_columns
from unmar._read.tables.index import label_column, set_index, take_clocks
from unmar._read.tables.names import unique_names
from unmar._read.tables.origin import origin_of
from unmar._read.tables.pivot import pivoted
from unmar._read.tables.rows import drop_filler_rows

_READERS = {"text": read_text, "workbook": read_workbook, "parquet": read_parquet}
_LARGEST_CSV = 2**22
"""A labelled array of more cells gets its results as NPY: each CSV would pass 80 MB."""


def load_table(path: Any, reading: Reading) -> Table:
    """Read a file, keeping all that is needed to write it back."""
    if reading.decimal is not None:
        check_choice("decimal", reading.decimal, (".", ","))
    if not isinstance(reading.header, bool | None):
        check_count("header", reading.header)
    source = path if isinstance(path, Source) else open_source(path)
    if reading.feature_axis is not None and source.kind in _READERS:
        raise InputError("`feature_axis` is for arrays: to turn a table, pass `transpose=True`.")
    raw = _READERS.get(source.kind, read_array)(source, reading)
    drop_filler_rows(raw, frozenset(reading.missing))
    kinds = sort_columns(raw, reading)
    take_clocks(raw, kinds, reading)
    table = _assemble(source.name, raw, kinds, reading)
    if reading.pivot or (
        reading.pivot is None and raw.array_type is None and not reading.transpose
    ):
        table = pivoted(table, reading.pivot, reading.wanted)
    if reading.transpose:
        table = _transposed(table)
    table.has_text = source.kind in ("text", "workbook")
    if reading.markers and (markers := markers_in(table.values)):
        table.values, table.markers = markers.with_gaps(table.values), markers.values
        table.notes += markers.note()
    gaps = int(np.isnan(table.values).sum())
    rows, width = table.values.shape
    table.notes.insert(
        1, f"{rows:,} rows and {width:,} column{'s' * (width > 1)} of numbers, with {gaps:,} gaps."
    )
    return table


def _assemble(name: str, raw: Raw, kinds: Sorted, reading: Reading) -> Table:
    body, names = raw.body.reset_index(drop=True), kinds.names
    dtype = np.float64 if raw.array_type is None else float_type(raw.array_type)
    values = body[kinds.numbers].to_numpy(dtype, na_value=np.nan)
    values.flags.writeable = True  # the body is ours, and is not used for these columns again
    values = named_gaps(values, reading.missing)
    labels = {place: label_column(body[place]) for place in kinds.labels}
    aside = sorted(kinds.unused + kinds.empty)
    bare = raw.names is None or values.size > _LARGEST_CSV
    table = Table(
        name,
        values,
        [names[place] for place in kinds.numbers],
        pd.DataFrame({names[place]: x for place, x in labels.items()}, index=body.index),
        body[aside].set_axis([names[place] for place in aside], axis=1),
        body.index,
        origin_of(raw, kinds, values),
        missing=reading.missing,
        named=raw.names is not None,
        array_type=raw.array_type
        if bare and aside == raw.aside and labels.keys() <= {*raw.index}
        else None,
        passed_over=raw.passed_over,
        notes=[
            f"{name}: {raw.description}.",
            *as_notes(raw.passed_over),
            *raw.notes,
            *column_notes(kinds),
        ],
        warnings=raw.warnings,
    )
    set_index(table, labels, kinds, reading.day_first)
    below = {x: y.below for x, y in kinds.parsed.items() if y.below.any()}
    if below:
        table.limits = np.full(values.shape, np.nan)
        for place, cells in below.items():
            column = kinds.numbers.index(place)
            table.limits[cells, column] = values[cells, column]
            values[cells, column] = stand_in(values[cells, column])
        table.notes.append(
            f'{np.count_nonzero(~np.isnan(table.limits)):,} cells are written as "<limit": '
            "decompose takes them as lying below it, and all else as half of it."
        )
    return table


def column_notes(kinds: Sorted) -> list[str]:
    """What was set aside, and what was dropped from cells."""
    keys = [place for place in kinds.labels if place in kinds.keys.places]
    groups = {"Labels": kinds.labels, "Left out": kinds.unused, "Empty": kinds.empty}
    notes = [
        f"{title}: {listing([kinds.names[place] for place in places], 8)}."
        for title, places in groups.items()
        if places
    ]
    if keys:
        shown = listing([kinds.names[place] for place in keys], 12)
        notes.append(
            f"Numbers taken as keys, and not analysed: {shown}. "
            "To decide this yourself, pass `labels` or `columns`."
        )
    return notes + kinds.notes


def _transposed(table: Table) -> Table:
    columns = unique_names(list(table.row_names().astype(str)))
    labels = (
        pd.DataFrame({"name": table.columns})
        if table.named
        else pd.DataFrame(index=range(len(table.columns)))
    )
    return replace(
        table,
        values=table.values.T,
        columns=columns,
        labels=labels,
        unused=labels.iloc[:, :0],
        index=pd.Index(table.columns, name="name") if table.named else labels.index,
        origin=table.origin and table.origin.moved(np.transpose),
        limits=None if table.limits is None else table.limits.T,
        named=table.labels.shape[1] > 0,
        transposed=True,
        descriptions=table.labels.iloc[:, 1:].set_axis(columns),
        notes=[*table.notes, "Transposed: the file's columns are the samples."],
    )
