"""Sorting a table's columns into measurements and labels."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._labels import listing
from unmar._read.raw import Raw, Reading
from unmar._read.sniff import words
from unmar._read.sniff.calendar import SERIAL_DAYS
from unmar._read.sniff.cells import Cell, choose_decimal, classify
from unmar._read.sniff.keys import Keys, find_keys, names_codes
from unmar._read.sniff.numbers import Parsed, parse_numbers, texts
from unmar._read.tables.names import clean_names, find_columns, unique_names


@dataclass
class Sorted:
    """Columns by their position in the file."""

    names: list[str]
    numbers: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    unused: list[int] = field(default_factory=list)
    """Those that are written back, but neither analysed nor used as labels."""
    empty: list[int] = field(default_factory=list)
    keys: Keys = field(default_factory=Keys)
    parsed: dict[int, Parsed] = field(default_factory=dict)
    """The measurements that came as text."""
    notes: list[str] = field(default_factory=list)


def sort_columns(raw: Raw, reading: Reading) -> Sorted:
    """Decide what each column is, and convert the numeric ones in `raw.body`."""
    body, given = raw.body, clean_names(raw, reading)
    result = Sorted(unique_names([x or f"column {place + 1}" for place, x in enumerate(given)]))
    names, everything = result.names, range(len(given))
    labels = find_columns(reading.labels or (), names, "labels")
    chosen = None if reading.columns is None else find_columns(reading.columns, names, "columns")
    if reading.wanted is not None and raw.names is not None:
        of_model = set(reading.wanted)
        chosen = {place for place in everything if names[place] in of_model} or None
    labels |= set(raw.index) - (chosen or set())
    aside = find_columns(reading.exclude, names, "exclude") | set(raw.aside) - (chosen or set())
    if chosen is None and raw.layout and raw.names:
        aside |= _side_notes(body, given)
    wanted = set(everything if chosen is None else chosen) - aside - labels

    types = [dtype.kind for dtype in body.dtypes]
    texts_or_mixed = [x for x in everything if types[x] not in "iufMmb" and x not in raw.aside]
    looks = {place: words.first_look(body[place], reading.missing) for place in texts_or_mixed}
    parsed, markers = _parse(raw, reading, given, looks, wanted, chosen or set())
    numeric = [
        x for x in everything if types[x] in "iuf" or (x in parsed and parsed[x].words.empty)
    ]
    for place in sorted(wanted - set(numeric)):
        if place not in parsed and chosen is not None:
            parsed[place] = parse_numbers(body[place].astype(object), ".", frozenset())
        if place in parsed and (
            chosen is not None
            or not words.is_label(parsed[place], body[place], given[place], raw.points_may_group)
        ):
            _refuse_words(raw, names[place], body.index, parsed[place])

    def values(place: int) -> np.ndarray:
        known = parsed.get(place)
        return known.values if known else body[place].to_numpy(float, na_value=np.nan)

    present = body.iloc[:100].notna().any().to_numpy()
    filled = [
        x for x in numeric if (present[x] and x not in parsed) or not np.isnan(values(x)).all()
    ]
    keys = set()
    if raw.array_type is None and len(given) > 1 and filled:
        dated = [x for x in everything if types[x] == "M" or looks.get(x) is Cell.DATE]
        coded = {place for place in filled if place in parsed and parsed[place].coded}
        plain = [place for place in filled if place not in parsed]
        large = body.iloc[:100][plain].astype(float).max() >= SERIAL_DAYS[0]
        timelike = {*large.index[large], *(set(filled) & set(parsed)), *np.flatnonzero(~present)}
        titles = None if raw.names is None else given
        result.keys = find_keys(titles, filled, values, dated, coded, timelike & set(filled))
        keys = result.keys.places
        if chosen is not None or reading.labels is not None:
            keys = keys - wanted
        elif not (wanted & set(filled)) - keys:  # then the last ones are all there is to analyse
            times = {filled[0], *result.keys.times, *result.keys.parts.values()}
            keys = keys - ((wanted & keys) - times or {filled[-1]})

    is_numeric, is_filled = set(numeric), set(filled)
    for place in everything:
        unsure = place in parsed and place not in wanted and looks[place] is Cell.NUMBER
        if place in raw.aside and place not in wanted:
            result.unused.append(place)
        elif place in labels or place in keys or not (place in is_numeric or unsure):
            result.labels.append(place)
        elif place in is_numeric and place not in is_filled and raw.array_type is None:
            if chosen and place in wanted:
                result.numbers.append(place)
            elif given[place] or (place in looks and (texts(body[place]) != "").any()):
                result.empty.append(place)
        else:
            (result.numbers if place in wanted else result.unused).append(place)
    if not result.numbers:
        raise InputError("No column of numbers is left to analyse: name some with `columns`.")
    result.parsed = {place: parsed[place] for place in result.numbers if place in parsed}
    result.notes = words.notes(result.parsed, markers, names)
    texts_among = (x for x in result.labels if x in wanted and x in looks)
    if hidden := [names[x] for x in texts_among if words.hides_numbers(body[x])]:
        raw.warnings.append(
            f"The cells of {listing(hidden)} hold numbers with text after them, and are taken as "
            "labels: to have them analysed, leave one number in each cell."
        )
    numeric_keys = (keys - labels) & parsed.keys()
    for place in [*result.parsed, *(x for x in numeric_keys if not parsed[x].coded)]:
        body[place] = parsed[place].values
    return result


def _side_notes(body: pd.DataFrame, names: list[str]) -> set[int]:
    """The last columns, if a blank one sets them off and they are nearly empty."""
    for place in (x for x in reversed(range(2, len(names) - 1)) if not names[x]):
        if (texts(body[place].iloc[:1000]) == "").all():
            beyond = body.iloc[:, place:]
            filled = (beyond.notna() & (beyond != "")).any(axis=1)
            # A table that starts again after a spacer has values all the way down.
            few = not filled.iloc[len(body) // 2 :].any() and filled.mean() < 0.2
            return set(range(place, len(names))) if few and filled.any() else set()
    return set()


def _parse(
    raw: Raw,
    reading: Reading,
    names: list[str],
    looks: dict[int, Cell],
    wanted: set[int],
    chosen: set[int],
) -> tuple[dict[int, Parsed], dict[int, Counter[str]]]:
    """The columns of text that may be numbers, and the words in each that were taken as gaps."""
    places = [x for x, look in looks.items() if look in (Cell.NUMBER, Cell.GAP) or x in chosen]
    voters = (x for x in places if x in wanted and not names_codes(names[x]))
    decimal = raw.decimal or choose_decimal(
        (raw.body[place].tolist() for place in voters), raw.points_may_group
    )
    raw.decimal, missing = decimal, frozenset(reading.missing)
    parsed = {
        # A first column such as "1 a" or "5 mg" names the rows.
        x: parse_numbers(raw.body[x], decimal or ".", missing, suffixed=x > 0 or len(names) == 1)
        for x in places
    }
    measured = [x for x in places if x in chosen or not words.holds_codes(parsed[x], names[x])]
    return parsed, words.take_markers(parsed, measured)


def _refuse_words(raw: Raw, name: str, lines: pd.Index, parsed: Parsed) -> None:
    if parsed.words.empty:
        raise InputError(f'Column "{name}" holds no numbers: leave it out of `columns`.')
    word, line = parsed.words.iloc[0], lines[parsed.words.index[0]] + raw.first_line
    if classify(word) is Cell.NUMBER:
        raise InputError(
            f'Column "{name}" mixes decimal marks: row {line} holds "{word}". Write all numbers '
            "one way, or pass `decimal` if it was guessed wrongly."
        )
    after_blank = line > raw.first_line and line - raw.first_line - 1 not in lines
    raise InputError(
        f'Column "{name}" mixes numbers and text: row {line} holds "{word[:60]}". Pass '
        f"`missing={word[:60]!r}` to treat it as a gap, or `exclude={name!r}` to set the column "
        "aside." + " If another table begins there, give it a file of its own." * after_blank
    )
