"""Text in columns of fixed width, where a cell's place on its line says which column it is in.

Splitting at spaces is enough for most such files. It fails on blank cells, on names of several
words and on remarks at the end of a line.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unmar._read.sniff.cells import Cell, classify, is_number

_WORD = re.compile(r"\S+")
_COMMENT_MARKS = "#%!*@~"
_LINES_SAMPLED = 2000
_HEADER_LINES = 3
"""Names, a second line of them, and units."""
_FEWEST_LINES = 6
"""Fewer lines, of short numbers, line up by chance."""


@dataclass(frozen=True)
class Ruler:
    """Column j covers the characters from `starts[j]` up to `ends[j]`."""

    starts: list[int]
    ends: list[int]

    def names(self, line: str) -> list[str]:
        """Each word under the column that it overlaps most, or is nearest to."""
        cells = [""] * len(self.starts)
        for word in _WORD.finditer(line.replace("#", " ", line.startswith("#"))):
            overlap = np.minimum(self.ends, word.end()) - np.maximum(self.starts, word.start())
            place = int(overlap.argmax())
            cells[place] = f"{cells[place]} {word[0]}".strip()
        return cells

    def cells(self, line: str) -> list[str] | None:
        """A record's cells, then any remark. None if it does not keep to the columns."""
        cells = [""] * (len(self.starts) + 1)
        for word in _WORD.finditer(line):
            place = bisect_right(self.ends, word.start())
            touched = bisect_left(self.starts, word.end()) - place
            remark = place == len(self.starts) and (cells[-1] or not is_number(word[0]))
            if not remark and (touched != 1 or is_number(cells[place])):
                return None
            cells[place] = f"{cells[place]} {word[0]}".strip()
        return cells

    def fits(self, line: str) -> bool:
        """Whether a line begins in the first column, and each word at an edge of its own."""
        words = list(_WORD.finditer(line))
        flush = all(word.start() in self.starts or word.end() in self.ends for word in words)
        return bool(words) and flush and words[0].start() < self.ends[0]


def find_ruler(lines: Sequence[str]) -> Ruler | None:
    """The columns of some lines of data: the stretches between the places that all leave blank."""
    step = max(len(lines) // _LINES_SAMPLED, 1)
    words = [list(_WORD.finditer(line)) for line in lines[::step] if line[:1] != "#"]
    numbers = [[is_number(word[0]) for word in line] for line in words]
    # Titles and repeated headers have no say, and a remark ends before the last number.
    records = [
        line[: len(found) - found[::-1].index(True)]
        for line, found in zip(words, numbers, strict=True)
        if 3 * sum(found) >= len(found) > 1
    ]
    if len(records) < _FEWEST_LINES:
        return None
    usual = Counter(map(len, records)).most_common(1)[0][0]
    used = np.zeros(max(line[-1].end() for line in records) + 2, bool)
    for word in (word for line in records if 2 * len(line) > usual for word in line):
        used[word.start() + 1 : word.end() + 1] = True
    edges = np.flatnonzero(np.diff(used)).tolist()
    return Ruler(edges[::2], edges[1::2]) if len(edges) > 2 else None


def with_aligned_names(rows: Sequence[list[str]], lines: Sequence[str]) -> list[list[str]]:
    """Rows split at spaces, with a header of too few or too many words split by their places.

    Comments that cannot be the header are emptied, since any sentence splits into cells.
    """
    later = len(rows) // 2
    width = Counter(map(len, rows[later:])).most_common(1)[0][0]
    comments = [line[:1] in _COMMENT_MARKS for line in lines]
    usual = max(sum(map(is_number, rows[later])), 1)
    records = (len(row) == width and 2 * sum(map(is_number, row)) > usual for row in rows)
    first = next((x for x, found in enumerate(records) if found and not comments[x]), 0)
    result = [[] if x < first and comments[x] else row for x, row in enumerate(rows)]
    above = [x for x in range(first) if any(map(str.isalnum, lines[x]))][-_HEADER_LINES:]
    for line in (x for x in above if comments[x]):
        result[line] = _commented_names(rows[line], width)
    miscounted = [x for x in above if len(rows[x]) - (rows[x][0] in _COMMENT_MARKS) != width]
    ruler = find_ruler(lines[later:]) if above and above[-1] in miscounted else None
    if ruler is None or len(ruler.starts) != width:
        return result
    # Prose has no gaps, and a header that ignores the columns runs out before they do.
    placed = {x: ruler.names(lines[x]) for x in miscounted if "  " in lines[x].strip()}
    placed = {x: y for x, y in placed.items() if y[-1] and 2 * sum(map(bool, y)) > width}
    for line in above if placed else ():
        result[line] = placed.get(line, result[line] if "  " in lines[line] else [])
    return result


def _commented_names(words: list[str], width: int) -> list[str]:
    """The names in a comment, or nothing if it has not one for each column."""
    if words[0] == "@" or "=" in words:  # a setting
        return []
    if len(words) == width + 1 and len(words[0]) <= 2:  # a mark, such as "%" or "~A"
        words = words[1:]
    joined = len(words) == width - 1 and "time" in " ".join(words).lower()  # date and time as one
    return [word.rstrip(",") for word in words] if len(words) == width or joined else []


def with_tabs(text: str, first: int, last: int) -> str | None:
    """The text with tabs between its columns, or None if it has no such columns.

    The records lie among lines `first` to `last`. Notes above and below them become comments.
    """
    lines = text.replace("\r", "").expandtabs().split("\n")
    ruler = find_ruler(lines[first:last])
    if ruler is None:
        return None
    rows, width = [ruler.cells(line) for line in lines], len(ruler.starts)
    full = [x for x in range(first, last) if 2 * sum(map(is_number, rows[x] or ())) >= width]
    if not full:
        return None
    for place, line in enumerate(lines):
        inside = full[0] <= place <= full[-1]
        if rows[place] and (inside or (place >= first and ruler.fits(line))):
            continue
        words = line.split()
        if full[0] - _HEADER_LINES <= place < full[-1] and Cell.NUMBER not in map(classify, words):
            names = words if len(words) == width else ruler.names(line)
            rows[place] = [*names, ""] if len(words) == width or "  " in line.strip() else None
        elif line[:1] != "#" and (inside or (first <= place < last and 2 * len(words) > width)):
            return None
        else:
            rows[place] = None
    return "\n".join(
        "\t".join(row) if row and any(row) else f"# {line}" if line.strip() else ""
        for row, line in zip(rows, lines, strict=True)
    )
