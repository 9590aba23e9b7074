"""Delimited text. The dialect is sniffed here from the first and last lines, and pandas parses."""

import csv
import io
import mmap
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import pandas as pd

from unmar._errors import InputError
from unmar._read.formats.aligned import with_aligned_names, with_tabs
from unmar._read.formats.parsing import Dialect, TooManyCells, parse_body
from unmar._read.raw import Raw, Reading
from unmar._read.sniff.cells import GAPS, SUFFIXED, Cell, choose_decimal, classify
from unmar._read.sniff.footer import count_filled, find_end, left_out_warnings
from unmar._read.sniff.keys import names_codes
from unmar._read.sniff.layout import Layout, find_layout
from unmar._read.sniff.spellings import match_date
from unmar._read.source import Source, Text, utf8_bytes

_SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "pipe", " ": "space"}
_DECLARED = re.compile(rb'"?sep=(.)"?[,;]*\r?\n', re.IGNORECASE)
_JSON = re.compile(rb'(\s|#.*|//.*)*+(\[\s*[\[{]|\{\s*["}])')
_JOINED = re.compile(r"[;|\t]|\d,\d")
"""A sign that a cell is several, as a wrong separator leaves them."""
_HEAD_LINES = 300
"""The layout is judged from the last two thirds of these, so a preamble may fill 100 lines."""
_HEAD_BYTES = 200_000
"""Cells of the head are classified in Python, so long lines end it sooner."""
_CHECK_WIDTHS_BELOW = 20 * 10**6
"""Counting the cells of each line is done in Python, and would dominate a larger file's time."""
_LONGEST_CELL = 2**24
"""The csv module stops at 131,072 characters, which a list of identifiers can pass."""


class _Uneven(InputError):
    """A line has more or fewer cells than the table."""


def _uneven(line: int, length: int, usual: int) -> _Uneven:
    return _Uneven(
        f"Line {line} has {length} cells where the table has {usual}: write NA in gaps, put "
        "quotation marks around cells that contain the separator, or pass `separator`."
    )


def read_text(source: Source, reading: Reading) -> Raw:
    """Read CSV, TSV or columns of text."""
    data, encoding = utf8_bytes(source, reading.encoding)
    if _JSON.match(data[:1000]):
        from unmar._read.formats.json_lines import read_json

        return read_json(data[:].decode(), source.name, encoding, reading)
    head = _head(data, reading.header)
    declared = _DECLARED.match(data[:1000])
    given = reading.separator or (declared and declared[1].decode())
    separator = _separator(given) if given else _sniff_separator(head)
    # No-break spaces part the names of a header that was copied from a web page.
    lines = (line.replace(b"\xc2\xa0", b" ") for line in head) if separator == " " else head
    split = list(_split(lines, separator))
    rows, ends = [row for row, _ in split], [end for _, end in split]
    if declared:
        rows[0] = []
    elif separator == " " and reading.header is None and len(rows) == len(head) > 0:
        rows = with_aligned_names(rows, [line.decode().expandtabs() for line in head])
    layout = find_layout(rows, reading.header, frozenset(reading.missing))
    lines_above = ends[layout.start - 1] if layout.start else 0
    start = sum(map(len, head[:lines_above]))

    for reach in 1, 30:  # an instrument may list its settings for each of many samples
        tail = _tail(data, start, separator, reach * _HEAD_LINES)
        tail_rows = [next(_split([record], separator))[0] for record in tail]
        end, kept = (max(count, 1) for count in find_end(tail_rows, layout))
        if 2 * end > len(tail):
            break
    stop, last = (len(data) - sum(map(len, tail[count:])) for count in (end, kept))

    sample = rows[
        layout.start : bisect_right(ends, data[: min(stop, sum(map(len, head)))].count(b"\n"))
    ]
    dialect, decimal = _dialect(layout, [*sample, *tail_rows[:end]], separator, reading)
    padded = any(f"{separator} ".encode() in line or line[:1] == b" " for line in head)
    # pandas is much faster on a file that it opens itself.
    as_it_is = isinstance(data, mmap.mmap) and stop == len(data) and lines_above == layout.start
    text, skip = (source.content, lines_above) if as_it_is else (data[start:stop], 0)
    dialect = replace(dialect, padded=padded)
    tabbed = partial(_fixed_width, source, reading, data, encoding, slice(start, stop))
    try:
        try:
            body = parse_body(text, dialect, skip)
        except TooManyCells:  # which is harmless if they are empty
            width = _widest(data[start:stop], separator, dialect.width, lines_above)
            body = parse_body(text, replace(dialect, width=width), skip).iloc[:, : dialect.width]
        doubts = []
        if stop - start < _CHECK_WIDTHS_BELOW or separator == " ":
            doubts = _short_rows(body, layout, data[start:stop], separator, lines_above)
    except _Uneven:
        if separator == " " and (raw := tabbed()):
            return raw
        raise
    if doubts and separator == " " and (raw := tabbed()):
        return raw
    kind = f"{_SEPARATORS.get(separator, repr(separator))}-separated"
    kind = (kind if body.shape[1] > 1 else "one column") + ", decimal comma" * (decimal == ",")
    return Raw(
        body,
        None if layout.header is None else layout.names,
        f"{encoding} text, {kind}, {layout.describe(count_filled(tail_rows[end:]), 'line')}",
        partial(_written, source, reading.encoding, slice(start, last), separator),
        lines_above + 1,
        layout,
        decimal,
        separator == ";",
        warnings=doubts + left_out_warnings(rows[: layout.start], tail_rows[end:], layout),
    )


def _fixed_width(
    source: Source, reading: Reading, data: Text, encoding: str, body: slice
) -> Raw | None:
    """Read lines of unequal length by the places of their cells, if these form columns."""
    first = data[: body.start].count(b"\n")
    text = with_tabs(data[:].decode(), first, first + len(data[body].splitlines()))
    if text is None:
        return None
    options = replace(reading, separator="\t", encoding="utf-8")
    raw = read_text(replace(source, content=text.encode()), options)
    where = raw.description.partition("tab-separated")[2]
    return replace(raw, description=f"{encoding} text, columns of fixed width{where}")


def _dialect(
    layout: Layout, sample: list[list[str]], separator: str, reading: Reading
) -> tuple[Dialect, str | None]:
    """How to parse, and the decimal mark if these rows show it."""
    labels, digits = set(reading.labels or ()), {}
    columns = {
        place: [row[place] for row in sample if place < len(row)]
        for place, kind in enumerate(layout.kinds)
        if kind is Cell.NUMBER and layout.names[place] not in labels
    }
    try:
        voters = _voters(columns, layout.names, separator, reading.wanted)
        decimal = reading.decimal or choose_decimal(voters, separator == ";")
    except InputError:  # later rows may decide it: leave all the numbers as text for now
        decimal, columns = None, {}
    numbers = set(columns)
    for place, cells in columns.items():
        filled = (text for cell in cells if (text := cell.strip()) not in GAPS)
        if all(map(str.isdigit, filled)) and (codes := set(map(str.strip, cells)) - GAPS):
            digits[place] = min(map(len, codes))
            if any(re.match(r"0\d|\d{16}", code) for code in codes):
                numbers.remove(place)
    width = len(layout.names)
    return Dialect(
        separator, decimal or ".", width, frozenset(numbers), sorted(GAPS), digits
    ), decimal


def _voters(
    columns: dict[int, list[str]], names: list[str], separator: str, wanted: list[str] | None
) -> list[list[str]]:
    """The columns that decide the decimal mark. Labels do not: cleaned.csv keeps their commas."""
    known = set(wanted or ()) & set(names)
    voting = [x for x in columns if (names[x] in known if known else not names_codes(names[x]))]
    if separator == "," and voting[:1] == [0]:
        rest = "".join(cell for place in voting[1:100] for cell in columns[place])
        if "." in rest and "," not in rest:
            voting = voting[1:]
    return [columns[place] for place in voting]


def _written(
    source: Source, encoding: str | None, body: slice, separator: str
) -> Iterator[list[str]]:
    """The rows once more. Keeping their text from the first reading would treble its cost."""
    data = utf8_bytes(source, encoding)[0][body]
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    # Spaces belong to a label, unless they stand before its quotation mark.
    loose = separator == " " or re.search(rf'[{re.escape(separator)}\n] +"'.encode(), data)
    return csv.reader(lines, delimiter=separator, skipinitialspace=bool(loose))


def _widest(body: bytes, separator: str, width: int, lines_above: int) -> int:
    """The most cells in a line, where those beyond the table's `width` are all empty."""
    widest = width
    for row, line in _split(io.BytesIO(body), separator):
        if any(map(str.strip, row[width:])) and not row[0].startswith("#"):
            raise _uneven(line + lines_above, len(row), width)
        widest = max(widest, len(row))
    return widest


def _separator(given: str) -> str:
    names = {name: mark for mark, name in _SEPARATORS.items()} | {"\\t": "\t"}
    separator = names.get(given, given)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise InputError(f"The separator must be one character, tab or space, not {given!r}.")
    return separator


def _head(data: Text, header: int | bool | None) -> list[bytes]:
    """The first lines: enough to get past a preamble, but few of them if they are long."""
    lines: list[bytes] = []
    size, skip = 0, int(header or 0)  # the lines that do not count
    while line := data[size : data.find(b"\n", size) + 1 or len(data)]:
        lines.append(line)
        size += len(line)
        comment = line[:1] in b"#!%"
        skip += comment and len(lines) < 10 * _HEAD_LINES
        short = len(line) < 0.5 * size / len(lines) or comment
        if len(lines) > skip + (10 * _HEAD_LINES if short else _HEAD_LINES):
            break
        if (
            size > _HEAD_BYTES
            and len(lines) > skip + (8 if size > 4 * _HEAD_BYTES else 150)
            and not short
        ):
            break
    return lines


def _tail(data: Text, start: int, separator: str, most: int) -> list[bytes]:
    """The last records, reaching past any run of blank ones. One may hold quoted line breaks."""
    lines: list[bytes] = []
    stop, filled = len(data), 0
    while stop > start and filled < most and (len(data) - stop < _HEAD_BYTES or filled < 3):
        begin = max(data.rfind(b"\n", start, stop - 1) + 1, start)
        if data[begin:stop].count(b'"') % 2:
            opening = data.rfind(b'"', start, begin)
            while opening >= 0:  # back to the line that makes the marks pair up
                first = max(data.rfind(b"\n", start, opening) + 1, start)
                if data[first:stop].count(b'"') % 2 == 0 or stop - first > _HEAD_BYTES // 10:
                    break
                opening = data.rfind(b'"', start, first)
            if opening >= 0 and len(list(_split(io.BytesIO(data[first:stop]), separator))) == 1:
                begin = first
        lines.append(data[begin:stop])
        filled += bool(lines[-1].strip(b' \t\r\n,;|"'))
        stop = begin
    return lines[::-1]


def _split(lines: Iterable[bytes], separator: str) -> Iterator[tuple[list[str], int]]:
    """Rows of cells, each with the number of lines read so far."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    texts = (line.decode().replace("\r", "") for line in lines)
    if separator == " ":
        texts = (text.replace("\t", " ").strip() for text in texts)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield row, reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} cannot be split into cells ({error}): look above it for a "
            "quotation mark that is not closed."
        ) from None


def _sniff_separator(head: list[bytes]) -> str:
    """The separator under which most digits land in numbers and dates, in rows of one length."""
    plain = [line for line in head if line[:1] not in b"#!%"] or head
    later = plain[len(plain) // 3 :]
    sample = later[:: max(len(later) // 60, 1)]
    scores = {}
    for separator in _SEPARATORS:
        digits: Counter[int] = Counter()
        lengths: Counter[int] = Counter()
        for line in sample:
            whole = line.count(b'"') % 2 == 0  # and not the start or end of a quoted line break
            row = next(_split([line if whole else line.replace(b'"', b"")], separator))[0]
            numbers = filter(_is_value, row[:: max(len(row) // 100, 1)])
            count = sum(sum(map(str.isdigit, cell)) for cell in numbers)
            digits[len(row)] += count * max(len(row) // 100, 1)
            lengths[len(row)] += 1
        # Lists in cells split into rows of many lengths, so agreement counts for much.
        # A separator must separate something. Spaces occur inside labels too, as do commas and
        # semicolons inside lists, but a tab only separates, unless it pads another separator.
        sure = separator == "\t" and not any(re.search(rb"[,;]\t[^\t]*[,;]\t", x) for x in sample)
        weight = 0.6 if separator == " " else 10 if sure else 1
        scores[separator] = max(
            (n * lengths[x] ** 2 * (weight if x > 1 else 0.01) for x, n in digits.items()),
            default=0,
        )
    best = max(scores, key=scores.__getitem__)
    if best == "," and all(classify(line.decode()) <= Cell.NUMBER for line in sample):
        worded = (line for line in reversed(head) if classify(line.decode()) is Cell.TEXT)
        first = next(worded, b",")
        if b"," not in first or len({line.count(b",") for line in sample if line.strip()}) > 1:
            return ";"  # one column with decimal commas
    return best


def _is_value(cell: str) -> bool:
    """Whether a cell is a number or a whole date. A bare hour after it may be another column."""
    kind, text = classify(cell), cell.strip()
    if kind is Cell.DATE and not _JOINED.search(text) and (date := match_date(text)):
        parts = date.groupdict()
        return bool(parts.get("minute") or not parts.get("hour"))
    unit = kind is Cell.TEXT and SUFFIXED.fullmatch(text)
    return kind is Cell.NUMBER or bool(unit and unit[2][0] == " ")


def _short_rows(
    parsed: pd.DataFrame, layout: Layout, body: bytes, separator: str, lines_above: int
) -> list[str]:
    """Rows of unequal length may have slipped: warn, or refuse where there is no telling."""
    last = parsed.iloc[:, -1]
    if not (last.isna() | last.isin(["", " "])).any():
        return []
    width = len(layout.kinds)
    plain = separator != " " and b'"' not in body
    if plain and body.count(separator.encode()) == len(parsed) * (width - 1):
        return []
    split = _split(io.BytesIO(body), separator)
    rows = ((row, line) for row, line in split if len(row) > 1 and not row[0].startswith("#"))
    rows = (x for x in rows if len(x[0]) >= width or not layout.is_remark(x[0], frozenset()))
    lengths = [
        (len(row), line + lines_above, bool(row[-1].strip())) for row, line in islice(rows, 10**6)
    ]
    if not lengths:
        return []
    usual = Counter(length for length, _, _ in lengths).most_common(1)[0][0]
    named = max((place + 1 for place, name in enumerate(layout.names) if name), default=0)
    for length, line, filled in lengths:
        surplus = filled and length > max(usual, named)
        if surplus or (length < usual and separator == " "):
            raise _uneven(line, length, usual)
    # Between spaces, a blank cell anywhere moves the rest of its line.
    full = max(lengths)[0] if separator == " " else min(usual, named or usual)
    if short := [line for length, line, _ in lengths if length < full]:
        return [
            f"Line {short[0]} has too few cells"
            + f", as have {len(short) - 1:,} more" * (len(short) > 1)
            + ": the last ones are taken as gaps."
        ]
    return []
