"""Long tables, with a row for each time and series, turned to have a column for each series."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._labels import listing
from unmar._read.source import COPIES, check_fits
from unmar._read.table import Table
from unmar._read.tables.long import (
    WIDEST,
    Columns,
    codes_of,
    count,
    find_long,
    mixed_series,
    series_names,
    value_columns,
)
from unmar._read.tables.names import find_columns, twin_warnings, unique_names


def pivoted(table: Table, how: bool | tuple[str, ...] | None, wanted: list[str] | None) -> Table:
    """`how` names the three columns. True finds them, and None does so only where that is clear.

    `wanted` are the columns of a model, whose series the table's must be matched with.
    """
    index = table.index
    columns = {x: index.get_level_values(x) for x in index.names if x is not None}
    if how is None and (len(table.columns) > WIDEST or (wanted and set(wanted) & {*table.columns})):
        return table
    labels = list(columns)
    columns |= {
        name: pd.Index(line) for name, line in zip(table.columns, table.values.T, strict=True)
    }
    if isinstance(how, tuple):
        return _named(table, columns, how, wanted)
    found = find_long(columns, labels, wanted, sure=bool(how))
    if found is not None:
        when, times, series = found
        measured = [name for name in table.columns if name not in (*when, *series)]
        values = value_columns(columns, measured, codes_of(columns, series))
        if len(values) == 1 or (how and values):
            return _wide(table, columns, when, times, series, values, wanted)
        if values and not wanted:
            table.notes.append(
                f"Each {listing(when)} has a row for every {listing(series)}. To give each series "
                "columns of its own, and so compare them with each other, pass `pivot=True`."
            )
    if how:
        raise InputError(
            f"No columns of {table.name} clearly give each row a time and a series: name the time, "
            f"series and value in `pivot`, from {listing(list(columns), 12)}."
        )
    if not wanted and (label := mixed_series(table)):
        table.warnings.append(
            f"{table.columns[0]} differs much by {label}, but is judged as one series, since no "
            f"time is shared. If each {label} is a series, name the time, series and value in "
            "`pivot`."
        )
    return table


def _named(table: Table, columns: Columns, how: tuple[str, ...], wanted: list[str] | None) -> Table:
    if len(how) < 3 or len(set(how)) < len(how):
        raise InputError(f"`pivot` must name a time, a series and a value, not {listing(how)}.")
    # A date that was joined with its time of day answers to either name.
    joined = {x: y for x in table.labels for y in columns if x not in columns and x in y}
    names = [*table.labels, *table.columns, *columns]
    chosen = [names[min(find_columns((item,), names, "pivot"))] for item in how]
    time, *series, value = (joined.get(name, name) for name in chosen)
    if value not in table.columns:
        raise InputError(f'"{value}" was taken as a label: to pivot it, also name it in `columns`.')
    return _wide(table, columns, [time], codes_of(columns, [time]), series, [value], wanted)


def _wide(
    table: Table,
    columns: Columns,
    when: list[str],
    times: np.ndarray,
    series: list[str],
    values: list[str],
    wanted: list[str] | None,
) -> Table:
    """A record that repeats a time of its series gets a further row, so nothing is averaged."""
    assert table.origin is not None
    codes, time = codes_of(columns, series), columns[when[0]]
    names = series_names(columns, series)
    repeat = pd.Series(times).groupby([times, codes]).cumcount().to_numpy()
    first, rows = np.unique(times * count(repeat) + repeat, return_index=True, return_inverse=True)[
        1:
    ]
    if len(when) == 1 and time.dtype.kind != "O":
        order = np.argsort(time[first], kind="stable")
        first, rows = first[order], np.argsort(order)[rows]
    if len(values) == 1:
        names += [name for name in wanted or () if name not in set(names)]
    check_fits(f"{table.name}, pivoted,", (COPIES + 2) * 8 * len(first) * len(names) * len(values))
    places = [table.columns.index(name) for name in values]

    def spread(cells: np.ndarray, absent: float) -> np.ndarray:
        wide = np.full((len(first), len(places), len(names)), absent, cells.dtype)
        wide[rows, :, codes] = cells[:, places]
        return wide.reshape(len(first), -1)

    labels = pd.DataFrame({name: columns[name][first] for name in when})
    notes = [
        f"Pivoted: a row for each {listing(when)} and a column for each {listing(series)}, with "
        f"the values of {listing(values)}. To take the rows as they are, pass `pivot=False`."
    ]
    if rest := [name for name in table.columns if name not in (*when, *series, *values)]:
        notes.append(f"Left out, and written back as they are: {listing(rest, 8)}.")
    if repeats := np.count_nonzero(repeat):
        notes.append(f"{repeats:,} records repeat a time of their series, and get further rows.")
    return replace(
        table,
        values=spread(table.values, np.nan),
        columns=unique_names([f"{x} {y}" if len(values) > 1 else y for x in values for y in names]),
        labels=labels,
        unused=labels.iloc[:, :0],
        index=labels.set_index(when).index,
        origin=table.origin.moved(lambda cells: spread(cells, -1)),
        limits=None if table.limits is None else spread(table.limits, np.nan),
        named=True,
        notes=[*table.notes, *notes],
        warnings=[*table.warnings, *twin_warnings(names, "series")],
    )
