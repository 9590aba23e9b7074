"""A review as a file, however a spreadsheet has saved it."""

from pathlib import Path

import pandas as pd

from unmar._errors import InputError
from unmar._formulas import without_guard
from unmar._read.tables.sheet import grids_of

NEEDED = ("column", "start", "end", "decision")


def read_review(path: Path) -> pd.DataFrame:
    """The file's lines as text under its header, with their numbers in the file as the index."""
    for grid in grids_of(path):
        titles = grid.map(str.casefold)
        is_header = titles.apply(lambda line: set(NEEDED) <= set(line), axis=1)
        if len(grid) and is_header.any():
            header = is_header.idxmax()
            lines = grid.loc[header + 1 :].set_axis(titles.loc[header], axis=1)
            return lines.map(without_guard)
    raise InputError(
        f"{path.name} is no review: it needs a header with {', '.join(NEEDED)}, as events.csv has."
    )
