"""A table that has been read: its numbers, its labels and what was set aside."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from unmar._errors import DataWarning, InputError
from unmar._inputs.records import Records
from unmar._labels import Labels, listing
from unmar._linalg.arrays import Array

_DISTINCT_SHARE = 0.9
"""Labels tell the rows apart despite a few repeats, such as the hour when the clocks go back."""


@dataclass(frozen=True)
class Origin:
    """A file's own cells, and where each of a table's numbers stands among them."""

    header: dict[int, str]
    """The file's column names, by their places. A column with neither name nor cell is gone."""
    written: Callable[[], Iterator[list[str]]]
    """Gives the rows as text, with the numbers in plain notation."""
    rows: np.ndarray
    columns: np.ndarray
    """Both have the table's shape. The row is -1 where a long table has no record."""
    units: dict[int, str] = field(default_factory=dict)
    """What to write after a new number, in the columns whose other cells keep their units."""

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Origin":
        return replace(self, rows=move(self.rows), columns=move(self.columns))


@dataclass
class Table:
    """The numbers of a file, what was set aside, and how it was read."""

    name: str
    values: Array
    """In the file's units; a cell written "<limit" holds half its limit."""
    columns: list[str]
    labels: pd.DataFrame
    """The label columns, as text or as numbers."""
    unused: pd.DataFrame
    index: pd.Index
    origin: Origin | None = None
    limits: np.ndarray | None = None
    missing: tuple[str, ...] = ()
    """The gap markers that it was read with."""
    markers: tuple[float, ...] = ()
    """Those that were found in it."""
    has_text: bool = False
    """Whether it comes from a text file or a workbook."""
    named: bool = True
    array_type: np.dtype | None = None
    """The type of an array whose results are written as NPY."""
    transposed: bool = False
    descriptions: pd.DataFrame | None = None
    """After transposing: what the other label columns said of each column."""
    date_doubt: str | None = None
    passed_over: str = ""
    """A clause on the file's other sheets or arrays, if this one was not asked for."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def sample(self) -> np.ndarray:
        """The values that are at hand, with their gaps marked."""
        return np.asarray(self.values)

    def frame(self) -> pd.DataFrame:
        """The numbers under all their labels."""
        return pd.DataFrame(self.values, self.index, self.columns, copy=False)

    def records(self, values: Array = None) -> Records:
        """The table as `decompose` takes it. `values` stands for its own, as on a cluster."""
        labels = Labels("pandas", self.row_names(), self.columns)
        values = self.values if values is None else values
        return Records(
            values, labels, self.missing, self.limits, self.index, self.date_doubt, self.markers
        )

    def row_names(self) -> pd.Index:
        """A short name for each row: as few labels as tell it apart, or its number."""
        levels = [self.index.get_level_values(level) for level in range(self.index.nlevels)]
        numbers = pd.RangeIndex(1, len(self.index) + 1, name="row")
        if self.index.names == [None]:
            return numbers
        timed = [level for level in levels if isinstance(level, pd.DatetimeIndex)]
        for level in *timed, levels[0]:
            if _tells_apart(level):
                return level.rename(level.name or "row")
        names = None
        for level in [level for level in levels if level.nunique() > 1][:3]:
            text = level.astype(str).fillna("")
            names = text if names is None else names + " " + text
            if _tells_apart(names):
                return names.rename("row")
        if isinstance(levels[0], pd.DatetimeIndex):
            return levels[0]
        both = numbers.astype(str) + " (" + levels[0].astype(str).fillna("") + ")"
        return both.str.removesuffix(" ()").rename("row")

    def matched(self, columns: list[str] | None) -> "Table":
        """The table with a model's columns, all of which it must have if they go by name."""
        if columns is None or not self.named:
            message = (
                "The model or the file has no column names, so columns are matched by position."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
            return self
        present = set(self.columns)
        if absent := [name for name in columns if name not in present]:
            raise InputError(
                f"{self.name} lacks the model's column{'s' * (len(absent) > 1)} {listing(absent)}: "
                "rename its columns to match, or add them, empty, to have them estimated."
            )
        return self if columns == self.columns else self.select(columns)

    def select(self, columns: list[str]) -> "Table":
        """The table with these columns in this order. The others are set aside."""
        places = pd.Index(self.columns).get_indexer(columns)
        rest = pd.DataFrame(self.values, columns=self.columns).drop(columns=columns)
        return replace(
            self,
            values=self.values[:, places],
            columns=columns,
            unused=pd.concat([self.unused, rest], axis=1),
            limits=None if self.limits is None else self.limits[:, places],
            origin=self.origin and self.origin.moved(lambda cells: cells[:, places]),
            array_type=None,
        )


def _tells_apart(names: pd.Index) -> bool:
    rising = names.is_monotonic_increasing and names.is_unique  # known without a hash table
    return bool(rising or names.nunique() >= _DISTINCT_SHARE * len(names))
