"""The rows inside a table that are no records."""

import pandas as pd

from unmar._read.raw import Raw
from unmar._read.sniff.cells import Cell, classify
from unmar._read.sniff.layout import Layout
from unmar._read.sniff.numbers import texts


def drop_filler_rows(raw: Raw, missing: frozenset[str]) -> None:
    """Leave blank rows, comments, remarks and repeats of the header out of the analysis."""
    body, layout = raw.body, raw.layout
    if layout is None:
        return
    # These spoil the columns that they have words in, and leave most of the others empty.
    numeric = [place for place, dtype in enumerate(body.dtypes) if dtype.kind != "O"]
    suspects = body[body[numeric[-1]].isna()] if numeric else body
    suspects = suspects[2 * suspects[numeric].count(axis=1) <= len(numeric)]
    if suspects.empty:
        return
    worded = [place for place in body if place not in set(numeric)]
    cells = pd.DataFrame({x: texts(suspects[x]) for x in worded}, index=suspects.index)
    filled = (cells != "").sum(axis=1) + suspects[numeric].count(axis=1)
    filler = (filled == 0) & (body.shape[1] > 1)  # in a single column, a blank line is a gap
    if worded[:1] == [0]:
        filler[_comments(suspects[cells[0].str.startswith("#")].apply(texts))] = True
    numberless = suspects[numeric].count(axis=1) == 0
    headers = _headers(cells[~filler & numberless], layout, raw)
    filler[headers] = True
    lines = _remarks(suspects[~filler & (filled < layout.fill)], cells, layout, missing)
    # Above another table, whose numbers may mean other things, stand its names or its title.
    lines = [x for x in lines if filled[x] == 1 or filled.get(x + 1) != filled[x] or x + 1 in lines]
    raw.drop_remarks([x for x in lines if Cell.DATE in layout.kinds or x + 1 not in headers])
    if filler.any():
        raw.body = raw.body.drop(index=filler.index[filler])


def _comments(marked: pd.DataFrame) -> pd.Index:
    """Of the rows that begin with "#", those in which it begins no label and no "#N/A"."""
    if marked.empty:
        return marked.index
    kinds = marked.map(classify)
    numberless = (kinds != Cell.NUMBER).all(axis=1) & (kinds[0] != Cell.GAP)
    return marked.index[marked[0].str.match("#( |$)") | (numberless & (marked.shape[1] > 1))]


def _remarks(
    short: pd.DataFrame, cells: pd.DataFrame, layout: Layout, missing: frozenset[str]
) -> pd.Index:
    """Only rows that lack their key, or have a word for a number or date, are read one by one."""
    odd = pd.Series(False, short.index)
    for place in (x for x in cells if layout.kinds[x] in (Cell.NUMBER, Cell.DATE)):
        column = cells[place][short.index]
        odd |= _are_words(column) | ((column == "") & (place == layout.key))
    rows = short[odd].apply(texts).itertuples()
    return pd.Index([line for line, *row in rows if layout.is_remark(row, missing)], int)


def _are_words(column: pd.Series) -> pd.Series:
    """Cells that differ only in their digits are of one kind, so only one of them is classified."""
    shapes = column.str.replace(r"\d", "0", regex=True)
    firsts = ~shapes.duplicated()
    return shapes.isin(shapes[firsts][[classify(x) is Cell.TEXT for x in column[firsts]]])


def _headers(cells: pd.DataFrame, layout: Layout, raw: Raw) -> pd.Index:
    """The rows that repeat the header. Each station's block may name its series after itself."""
    found = cells.index[:0]
    for heading in layout.headings:
        wanted = [(heading + [""] * len(layout.kinds))[place] for place in cells]
        if not any(wanted):
            continue
        same = cells == wanted
        found = found.union(cells.index[same.all(axis=1)])
        alike = cells[2 * (same & (cells != "")).sum(axis=1) > raw.body.shape[1]]
        renamed = alike.index[(alike.map(classify) != Cell.NUMBER).all(axis=1)].difference(found)
        if len(renamed):
            raw.warnings.append(
                f"Row {renamed[0] + raw.first_line} repeats the header with some other names: "
                "the rows below it are taken to hold the same columns. If not, split the file."
            )
        found = found.union(renamed)
    return found
