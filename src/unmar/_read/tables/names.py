"""Column names: as the file gives them, and as options refer to them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from unmar._errors import InputError
from unmar._formulas import without_guard
from unmar._labels import listing
from unmar._read.raw import Raw, Reading


def unique_names(names: list[str]) -> list[str]:
    """Number the repeats of a name, as pandas does: x, x.1, x.2."""
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        new = name
        while seen[name] and (new := f"{name}.{seen[name]}") in taken:
            seen[name] += 1
        seen[name] += 1
        taken.add(new)
        result.append(new)
    return result


def twin_warnings(labels: Iterable[str], what: str) -> list[str]:
    """Labels that differ only in case may be a slip, or two things, such as mW and MW."""
    spellings = defaultdict(list)
    for label in dict.fromkeys(labels):
        spellings[unicodedata.normalize("NFKC", label).casefold().strip(". ")].append(f'"{label}"')
    return [
        f"{listing(twins)} are taken as different {what}: if they are the same, spell them alike."
        for twins in [twins for twins in spellings.values() if len(twins) > 1][:1]
    ]


def find_columns(wanted: tuple[str, ...], names: list[str], option: str) -> set[int]:
    """Positions for names, numbers from 1, ranges "first:last", and lists of these with commas."""
    places = {name: place for place, name in enumerate(names)}

    def find(item: str) -> int:
        if item in places:
            return places[item]
        if item.isdigit() and 1 <= int(item) <= len(names):
            return int(item) - 1
        raise InputError(f'`{option}` names "{item}", but the columns are {listing(names, 12)}.')

    found: set[int] = set()
    for group in wanted:
        for item in [group] if group in places else map(str.strip, group.split(",")):
            if item in places or ":" not in item:
                found.add(find(item))
            else:
                first, last = item.split(":", 1)
                found.update(range(find(first or "1"), find(last or str(len(names))) + 1))
    return found


def clean_names(raw: Raw, reading: Reading) -> list[str]:
    given = ((raw.names or []) + [""] * raw.body.shape[1])[: raw.body.shape[1]]
    names = [" ".join(without_guard(name).split()) for name in given]
    asked = {*(reading.wanted or ()), *(reading.columns or ()), *(reading.labels or ())}
    if raw.layout and raw.layout.headings and names[0] not in {*asked, *reading.exclude}:
        names[0] = re.sub(r"^# ?(?=[^\W\d])(?!of )", "", names[0])  # a header written as a comment
    return names
