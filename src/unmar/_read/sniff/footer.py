"""Telling the last rows of a table from the notes below it."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from unmar._read.sniff.cells import Cell, Row, as_text, classify, is_number
from unmar._read.sniff.layout import Layout

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average)\s*:?", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(mean|average|avg|median|min(imum)?|max(imum)?|count|se|sem|r?sd|cv|std?\.? ?(dev\w*)?"
    r"|standard deviation)[ .:(%)]*",
    re.IGNORECASE,
)
"""Alone, SD is also a state and Max a name, so it takes two such rows."""
_NOTE = re.compile(r"[*#!(\[<>_=\u00a9\u2020-]|(sources?|(foot)?notes?|end)\b|.*:( |$)", re.I)
_DWARFS = 4
"""A sum of this many times the largest number above it is no record."""
_SURE_RECORDS = 8
"""So many full rows are the table itself, and no summary of it."""
_COMPARED = 300, 20
"""The rows above, and their first cells, that a doubtful row is compared with."""


class _Role(Enum):
    BLANK = auto()
    RECORD = auto()
    BARE = auto()
    """A label with at most one number: a record with gaps if it is like those above, or a note."""
    TOTAL = auto()
    NOTE = auto()


def find_end(tail: Sequence[Row], layout: Layout) -> tuple[int, int]:
    """How many of a file's last rows hold records, and how many are rows of the table at all.

    The difference is totals and empty rows, which are written back but not analysed.
    """
    tail = tail[: _before_appendix(tail, layout)]
    roles: dict[int, _Role] = {}
    end = len(tail)
    while end:
        role = _role(tail[end - 1], layout)
        if role in (_Role.RECORD, _Role.BARE) and _sums_up(tail, end - 1, layout):
            role = _Role.TOTAL
        if role is _Role.RECORD:
            break
        end -= 1
        roles[end] = role
    records = tail[:end][-_COMPARED[0] :]
    for line in sorted(roles):
        if roles[line] is _Role.BARE and _is_like(tail[line], records, set_off=line > end):
            end = line + 1
    kept = end
    for line in range(end, len(tail)):
        if roles[line] not in (_Role.BLANK, _Role.TOTAL):
            return end, kept  # blank rows above a note only set it off
        kept = line + 1 if roles[line] is _Role.TOTAL else kept
    # Separators with nothing between them are an empty row, and so is a lone column's "".
    spanning = (x + 1 for x in range(kept, len(tail)) if len(tail[x]) >= min(len(layout.kinds), 2))
    kept = max(spanning, default=kept)
    return kept if len(layout.kinds) == 1 and _Role.TOTAL not in roles.values() else end, kept


def _role(row: Row, layout: Layout) -> _Role:
    texts = [as_text(cell) for cell in row]
    cells = list(zip(texts, (classify(x, layout.missing) for x in row), layout.kinds, strict=False))
    filled = sum(map(bool, texts))
    if not filled:
        return _Role.BLANK
    if any(kind is usual is Cell.DATE for _, kind, usual in cells):
        return _Role.RECORD
    # In the first place, "1 Revised" is a footnote, and no number with a flag.
    readings = [
        (text, Cell.NUMBER if place and is_number(text) else kind)
        for place, (text, kind, usual) in enumerate(cells)
        if usual is Cell.NUMBER
    ]
    numbers = any(kind is Cell.NUMBER for _, kind in readings)
    words = {text for text, kind in readings if kind >= Cell.DATE}
    misplaced = cells[0][1] is Cell.TEXT and cells[0][2] in (Cell.NUMBER, Cell.DATE)
    short = filled <= 2 and (filled < layout.fill or misplaced)
    if not numbers:
        marked = [kind for _, kind in readings if kind is not Cell.EMPTY]
        if marked and not words:
            return _Role.RECORD
        if len(words) == 1 < len(marked) == len(readings) and not misplaced:
            return _Role.RECORD  # one marker all along
        whole = len(row) >= layout.fill and not misplaced
        return _Role.BARE if whole and (not words or len(readings) == 1 < filled) else _Role.NOTE
    if _TOTAL.fullmatch(_label(row)) or (misplaced and cells[0][2] is Cell.DATE and not short):
        return _Role.TOTAL
    if misplaced and (short or len(words) > 2) and filled != layout.fill:
        return _Role.NOTE
    if misplaced and cells[0][2] is Cell.DATE:
        return _Role.NOTE
    if short and cells[0][1] is Cell.NUMBER and texts[:2][-1].count(" ") > 2:  # a footnote
        return _Role.NOTE if words else _Role.BARE
    return _Role.BARE if short and cells[0][1] is Cell.TEXT else _Role.RECORD


def _label(row: Row) -> str:
    return next(filter(None, map(as_text, row)), "")


def _is_like(row: Row, records: Sequence[Row], set_off: bool) -> bool:
    """Whether a bare row is no sentence or note among labels that are not.

    One that is `set_off` from the records must have a label like theirs but for its digits.
    """
    texts, label = [as_text(cell) for cell in row], _label(row)
    place = texts.index(label)
    above = [as_text(other[place]) for other in records if place < len(other)]
    longest = max((len(as_text(x)) for other in records for x in other[: _COMPARED[1]]), default=0)
    if any(len(text) > longest + 8 and text.count(" ") > 1 for text in texts):
        return False
    if _NOTE.match(label) and not any(map(_NOTE.match, above)):
        return False
    return not set_off or re.sub(r"\d+", "0", label) in {re.sub(r"\d+", "0", x) for x in above}


def _sums_up(tail: Sequence[Row], line: int, layout: Layout) -> bool:
    """Whether a row is one of several statistics, or an unlabelled sum of labelled rows."""
    beside = (*tail[line - 1 : line], *tail[line + 1 : line + 2])
    if line >= _SURE_RECORDS and _STATISTIC.fullmatch(_label(tail[line])):
        return any(_STATISTIC.fullmatch(_label(row)) for row in beside)
    if layout.kinds[0] is Cell.NUMBER or as_text(tail[line][0]):
        return False
    above = [row for row in tail[:line][-_COMPARED[0] :] if _label(row)]
    if not all(as_text(row[0]) for row in above):
        return False
    for place in layout.numeric[: _COMPARED[1]] if above else ():
        *sizes, total = (
            _size(row[place]) if place < len(row) else 0 for row in (*above, tail[line])
        )
        if total >= 0.9 * sum(sizes) >= _DWARFS * max(sizes) > 0:
            return True
    return False


def _size(cell: object) -> int:
    """A number's whole part, before the decimal mark is known."""
    whole = re.match(r"\d+", re.sub(r"[ ,.'](?=\d{3}\b)", "", as_text(cell)))
    return int(whole[0]) if whole else 0


def _before_appendix(tail: Sequence[Row], layout: Layout) -> int:
    """Where a blank row and a title begin an appendix, such as an instrument's settings.

    A section of the table begins so too, but its rows are mostly as full as the others.
    """
    full, end = 0, len(tail)
    if count_filled(tail) == end:
        return end
    lines = (line for line in reversed(range(1, len(tail))) if _label(tail[line]))
    for filled, line in enumerate(lines, 1):
        role, cells = _role(tail[line], layout), sum(map(bool, map(as_text, tail[line])))
        full += role is _Role.RECORD and 2 * cells > layout.fill
        if full > _SURE_RECORDS:
            break
        if role is _Role.NOTE and not _label(tail[line - 1]) and 3 * full < filled:
            end = line
    return end


def left_out_warnings(above: Sequence[Row], below: Sequence[Row], layout: Layout) -> list[str]:
    """Warn where more rows that look like records lie outside the table than a summary has."""

    def is_full(row: Row) -> bool:
        numbers = (x < len(row) and is_number(row[x]) for x in layout.numeric[: _COMPARED[1]])
        return all(numbers) and sum(map(bool, map(as_text, row))) == layout.fill > 2

    counts = {"above": sum(map(is_full, above)), "below": sum(map(is_full, below))}
    return [
        f"{count:,} rows of numbers {side} the table are left out, as their labels are unlike the "
        "table's: if they belong to it, label them alike."
        for side, count in counts.items()
        if count > _SURE_RECORDS
    ]


def count_filled(rows: Sequence[Row]) -> int:
    """How many of these rows are not blank."""
    return sum(bool(_label(row)) for row in rows)
