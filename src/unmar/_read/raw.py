"""What a reader hands over, before columns are sorted into numbers and labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unmar._labels import listing
from unmar._read.sniff.layout import Layout

_CELLS_AT_ONCE = 2**18
"""As Python objects, these take some 10 MB."""


@dataclass(frozen=True)
class Reading:
    """The options of `read_table`."""

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | bool | None = None
    labels: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    markers: bool = True
    day_first: bool | None = None
    transpose: bool = False
    pivot: bool | tuple[str, ...] | None = None
    """None pivots a table only where it is clearly long."""
    feature_axis: int | str | None = None
    wanted: list[str] | None = None
    """Exact names of the columns to analyse, as a saved model has them. Some may be absent."""


@dataclass
class Raw:
    """The body of a table. Columns are numbered, and hold floats where parsing has succeeded."""

    body: pd.DataFrame
    names: list[str] | None
    description: str
    written: Callable[[], Iterator[list[str]]]
    """Gives the rows again with each cell's own text, for writing them back."""
    first_line: int = 1
    """The line or row of the file that the body's index counts from."""
    layout: Layout | None = None
    """That of a format which may have blank rows, comments and remarks in its body."""
    decimal: str | None = None
    points_may_group: bool = False
    array_type: np.dtype | None = None
    """The type of an array, whose columns are all measurements."""
    index: list[int] = field(default_factory=list)
    """The columns that the file itself marks as labels."""
    aside: list[int] = field(default_factory=list)
    """Those that it marks as neither labels nor measurements."""
    warnings: list[str] = field(default_factory=list)
    passed_over: str = ""
    """A clause on the file's other sheets or arrays, if this one was not asked for."""
    notes: list[str] = field(default_factory=list)

    def drop_remarks(self, lines: Any) -> None:
        """Keep these lines of the body out of the analysis. They are still written back."""
        if len(lines):
            self.body = self.body.drop(index=lines)
            shown = listing([str(line + self.first_line) for line in lines])
            self.notes.append(f"Rows that hold remarks, and are not analysed: {shown}.")

    @classmethod
    def of_frame(
        cls, frame: pd.DataFrame, names: list[str] | None, description: str, **more: Any
    ) -> "Raw":
        """A table whose columns have types of their own, and so no text."""
        frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        body = frame.copy(deep=False)
        for place, dtype in enumerate(frame.dtypes):
            if dtype.kind in "iu" and (frame[place].astype(float).abs() >= 2**53).any():
                body[place] = _column_text(frame[place])
        return cls(body, names, description, partial(_frame_rows, frame), **more)


def _frame_rows(frame: pd.DataFrame) -> Iterator[list[str]]:
    # Whether a time of day is written depends on the whole column.
    timed = {x: _column_text(frame[x]) for x, dtype in enumerate(frame.dtypes) if dtype.kind == "M"}
    height = max(_CELLS_AT_ONCE // frame.shape[1], 1)
    for start in range(0, len(frame), height):
        part = frame.iloc[start : start + height]
        cells = part.to_numpy(object, copy=True)
        cells[part.isna().to_numpy()] = ""
        for place, text in timed.items():
            cells[:, place] = text.iloc[start : start + height]
        for place in (x for x, dtype in enumerate(part.dtypes) if dtype.kind in "iu"):
            cells[:, place] = _column_text(part[place])
        yield from ([str(cell) for cell in row] for row in cells.tolist())


def _column_text(column: pd.Series) -> pd.Series:
    return column.astype(str).where(column.notna(), "")
