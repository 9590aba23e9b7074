"""The groups and the covariates of the samples, from columns of their table or a sample sheet."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unmar._errors import DataWarning, InputError
from unmar._labels import listing
from unmar._read.sniff.cells import GAPS
from unmar._read.table import Table
from unmar._read.tables.names import twin_warnings
from unmar._read.tables.sheet import read_sheet


@dataclass(frozen=True)
class Samples:
    """What is known of the samples, and their `table` without those columns."""

    table: Table
    groups: np.ndarray | None
    covariates: dict[str, np.ndarray]
    notes: list[str]
    unused: list[str]
    """Columns that sort the samples into classes, and were not asked for."""


def read_samples(
    table: Table,
    groups: str | None,
    covariates: Sequence[str] = (),
    between: Sequence[str] = (),
    plain: Callable[[str], str] = str,
) -> Samples:
    """`groups` is a column, a sheet, or SHEET:COLUMN. `plain` shortens the names in a sheet."""
    own = [*table.columns, *table.labels, *table.unused]
    sheet, notes = pd.DataFrame(), []
    if groups is not None and groups not in own:
        path, named = _sheet_and_column(groups, table)
        names = list(table.row_names().astype(str))
        sheet = read_sheet(path, names, plain, table.columns).reset_index(drop=True)
    covariates = _split(covariates, [*sheet, *own])
    if not sheet.empty:
        groups = _group_column(sheet, named, covariates, between)
        notes.append(f'{path.name}: the groups are in the column "{groups}".')
        if others := [name for name in sheet if name not in (groups, *covariates)]:
            notes.append(f"{path.name}: not used: {listing(others, 20)}.")
            if named is None and any(_has_classes(sheet[name]) for name in others):
                notes.append(f"To take the groups from another column, give {path.name}:COLUMN.")

    asked = [name for name in (groups, *covariates) if name is not None and name not in sheet]
    if set(asked) & set(table.columns):
        table = table.select([name for name in table.columns if name not in asked])
    labels = pd.concat(
        [table.labels, table.unused[[x for x in asked if x in table.unused]]], axis=1
    )
    known = {name: _as_text(column) for name, column in labels.items()} | dict(sheet.items())
    for name in filter(None, (groups, *covariates)):
        for message in twin_warnings(known[name], f'classes of "{name}"'):
            warnings.warn(message, DataWarning, stacklevel=2)
    unused = [
        name
        for name, column in known.items()
        if name not in (groups, *covariates) and _has_classes(column, known.get(groups))
    ]
    return Samples(
        table,
        None if groups is None else known[groups].to_numpy(object),
        {name: _typed(name, known[name]) for name in covariates},
        notes,
        unused,
    )


def _sheet_and_column(given: str, table: Table) -> tuple[Path, str | None]:
    if Path(given).is_file():
        return Path(given), None
    file, _, column = given.rpartition(":")
    if file and Path(file).is_file():
        return Path(file), column
    raise InputError(
        f'`groups` takes a column or a sample sheet, and "{given}" is neither. The columns of '
        f"labels are: {listing([*table.labels, *table.unused], 12) or 'none'}."
    )


def _split(given: Sequence[str], known: list[str]) -> list[str]:
    """Names, of which several may be joined by commas."""
    names = [x for item in given for x in ([item] if item in known else item.split(","))]
    names = list(dict.fromkeys(name.strip() for name in names))
    if absent := [name for name in names if name not in known]:
        raise InputError(
            f"`covariates` names {listing(absent)}, which neither the sample sheet nor the table "
            f"has. The columns are {listing(known, 8)}."
        )
    return names


def _group_column(
    sheet: pd.DataFrame, named: str | None, covariates: list[str], between: Sequence[str]
) -> str:
    """The one named; or the first that is no covariate, and holds the groups to be compared."""
    if named is not None:
        if named not in sheet:
            raise InputError(
                f'The sample sheet has no column "{named}": use {listing(list(sheet))}.'
            )
        return named
    free = [name for name in sheet if name not in covariates]
    if not free:
        raise InputError(
            "`covariates` names all of the sample sheet: leave out the groups' column."
        )
    fitting = (
        name for name in free if set(between) <= set(sheet[name]) and _has_classes(sheet[name])
    )
    return str(next(fitting, free[0]))


def _has_classes(column: pd.Series, groups: pd.Series | None = None) -> bool:
    """Whether the column sorts the samples, in another way than the groups do."""
    count = column.nunique()
    repeats_groups = groups is not None and column.groupby(groups).nunique().max() == 1
    return 1 < count < len(column) and not repeats_groups


def _as_text(column: pd.Series) -> pd.Series:
    """Codes that were read as numbers go by the names that the file has for them."""
    texts = [f"{x:.15g}" if isinstance(x, float) else str(x) for x in column.tolist()]
    return pd.Series(texts).mask(column.isna().to_numpy(), "")


def _typed(name: str, texts: pd.Series) -> np.ndarray:
    """Numbers if all are, with None in the gaps."""
    gaps = texts.isin(GAPS - {"None", "none"})
    numbers = pd.to_numeric(texts[~gaps].str.replace(",", "."), errors="coerce")
    words = texts[~gaps][numbers.isna()]
    if 0 < words.nunique() < numbers.nunique() / 2:
        raise InputError(
            f'The covariate "{name}" mixes numbers and text, such as "{words.iloc[0]}": write a '
            "number there, or a letter before each number to make them classes."
        )
    values = texts.to_numpy(object, copy=True)
    if words.empty:
        values[~gaps] = [int(x) if float(x).is_integer() else x for x in numbers]
    values[gaps] = None
    return values
