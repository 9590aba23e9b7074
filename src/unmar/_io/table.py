"""A table that has been read: its numbers, its labels and what was set aside."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from unmar._checks import infinite_cell
from unmar._labels import Labels


class Units:
    """Converts between a file's values and what is analysed, which may be their logarithms."""

    log: bool

    def to_model_units(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.log else values

    def to_file_units(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values) if self.log else values


@dataclass
class Table(Units):
    """The numbers of a file, what was set aside, and how it was read."""

    name: str
    values: np.ndarray
    """In the file's units; a cell written "<limit" holds half its limit."""
    columns: list[str]
    labels: pd.DataFrame
    """The label columns as the file has them."""
    unused: pd.DataFrame
    order: list[str]
    """The names of all of these in the file's order."""
    index: pd.Index
    limits: np.ndarray | None = None
    log: bool = False
    named: bool = True
    is_array: bool = False
    descriptions: pd.DataFrame | None = None
    """After transposing: what the other label columns said of each column."""
    date_doubt: str | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def frame(self, index: pd.Index | None = None) -> pd.DataFrame:
        """The numbers to analyse, by default under all their labels."""
        index = self.index if index is None else index
        return pd.DataFrame(self.to_model_units(self.values), index, self.columns, copy=False)

    def row_names(self) -> pd.Index:
        """A short name for each row: as few labels as tell it apart, or its number."""
        levels = [self.index.get_level_values(level) for level in range(self.index.nlevels)]
        numbers = pd.RangeIndex(1, len(self.index) + 1, name="row")
        if self.labels.shape[1] == 0:
            return numbers
        names = None
        for level in levels[:3]:
            timed = isinstance(level, pd.DatetimeIndex)
            if (names is None or timed) and level.nunique() >= 0.9 * len(level):
                return level.rename(level.name or "row")
            text = level.astype(str).fillna("")
            names = text if names is None else names + " " + text
            if names.nunique() >= 0.9 * len(names):
                return names.rename("row")
        if isinstance(levels[0], pd.DatetimeIndex):
            return levels[0]
        both = numbers.astype(str) + " (" + levels[0].astype(str).fillna("") + ")"
        return both.str.removesuffix(" ()").rename("row")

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
        )

    def refuse_infinite(self) -> None:
        if np.isinf(self.values).any():
            labels = Labels("pandas", self.row_names(), self.columns)
            raise infinite_cell(labels, *np.argwhere(np.isinf(self.values))[0])

    def timestamps(self) -> pd.DatetimeIndex | None:
        levels = (self.index.get_level_values(level) for level in range(self.index.nlevels))
        return next((level for level in levels if isinstance(level, pd.DatetimeIndex)), None)
