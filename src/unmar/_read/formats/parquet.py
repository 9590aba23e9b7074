"""A Parquet file or folder, whole or by its first rows."""

from typing import Any

import numpy as np
import pandas as pd

from unmar._blocks.parquet import ParquetTable
from unmar._errors import InputError
from unmar._extras import optional
from unmar._inputs.containers import damage_explained
from unmar._read.raw import Raw, Reading
from unmar._read.source import COPIES, Source, check_fits

_SAMPLE_CELLS = 2**18
"""2 MB of numbers, which fit in the smallest useful budget."""
_SAMPLED_COLUMNS = 16
"""Each column that is being read holds buffers of about a megabyte."""


def open_parquet(source: Source) -> ParquetTable:
    # Periods are read as plain numbers until pandas has taught Arrow its types, which this does.
    optional("pyarrow", "Reading Parquet", "parquet").array(pd.array([], "period[D]"))
    content = source.open() if isinstance(source.content, bytes) else source.content
    return ParquetTable(content, source.name)


def read_parquet(source: Source, reading: Reading) -> Raw:
    with damage_explained(source.name):
        stored = open_parquet(source)
        check_fits(source.name, COPIES * 8 * stored.height * len(stored.schema))
        return _raw(stored, {x: as_series(stored.column(x)) for x in stored.schema.names}, reading)


def first_rows(stored: ParquetTable, reading: Reading) -> Raw:
    """Enough rows to tell what each column is."""
    names, columns = stored.schema.names, {}
    height = max(_SAMPLE_CELLS // len(names), 50)
    for start in range(0, len(names), _SAMPLED_COLUMNS):
        some = names[start : start + _SAMPLED_COLUMNS]
        batches = list(stored.batches(some, height, slice(0, height)))
        for name in some:
            columns[name] = pd.concat([as_series(x[name]) for x in batches], ignore_index=True)
            if columns[name].isna().all():
                columns[name] = _first_values(stored, name, columns[name])
    return _raw(stored, columns, reading)


def _first_values(stored: ParquetTable, name: str, blank: pd.Series) -> pd.Series:
    """For a column that starts empty, as a sensor does that came later: rows that have values."""
    for batch in stored.batches([name], _SAMPLE_CELLS // 4):
        if len(values := as_series(batch[name]).dropna()):
            return values.reset_index(drop=True).reindex(blank.index)
    return blank


def as_series(column: Any) -> pd.Series:
    """Integers stay integers beside a null, and decimals keep their digits."""
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if types.is_decimal(column.type):
        column = column.cast("string")
    if types.is_integer(column.type) and column.null_count:
        nullable = pd.UInt64Dtype() if types.is_uint64(column.type) else pd.Int64Dtype()
        return column.to_pandas(types_mapper=lambda _: nullable).rename(None)
    return column.to_pandas().rename(None)


def counter(stored: ParquetTable, height: int) -> tuple[str, pd.Series] | None:
    """An evenly spaced pandas index, unless it just numbers the rows."""
    rule = stored.counter
    if not rule or (rule["name"], rule["start"], rule["step"]) == (None, 0, 1):
        return None
    if len(range(rule["start"], rule["stop"], rule["step"])) != stored.height:
        return None  # rows were filtered since pandas wrote the rule
    return str(rule["name"] or ""), pd.Series(rule["start"] + rule["step"] * np.arange(height))


def stored_order(stored: ParquetTable) -> list[str]:
    """The columns with the index first, as pandas shows them."""
    return sorted(stored.schema.names, key=lambda name: name not in stored.index)


def _raw(stored: ParquetTable, columns: dict[str, pd.Series], reading: Reading) -> Raw:
    order = stored_order(stored)
    names = ["" if name.startswith("__index_level_") else name for name in order]
    lines, marked = [columns[name] for name in order], len(stored.index)
    if not stored.height:
        raise InputError(f"{stored.name} has no rows.")
    if counted := counter(stored, len(lines[0])):
        names, lines, marked = [counted[0], *names], [counted[1], *lines], marked + 1
    frame = pd.concat(lines, axis=1)
    return Raw.of_frame(frame, names, "Parquet", decimal=reading.decimal, index=list(range(marked)))
