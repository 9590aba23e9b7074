"""JSON lines, or any other sequence of JSON objects. Each is a row, and each path a column."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from unmar._errors import InputError
from unmar._read.raw import Raw, Reading

Record = dict[str, Any]

_START = re.compile(r"(?:[\s,]|#.*|//.*)*+(?=.)")
"""What may lie between records. Loggers put comments there, though JSON has none."""
_EXACT = 2**53
"""A float holds the whole numbers up to this."""


def read_json(text: str, name: str, encoding: str, reading: Reading) -> Raw:
    """Read records such as {"time": ..., "air": {"t": 21.5}}, whose columns are time and air.t."""
    doubts: list[str] = []
    objects = list(_objects(text, name, doubts))
    rows = [row for item in objects for row in _rows(item, "", name)]
    # Other documents hold a table in many ways, as a mapping of columns or of rows.
    nested = len(rows) == 1 and any(isinstance(x, dict | list) for x in objects[0].values())
    if not any(rows) or (nested and not reading.wanted):
        raise _no_records(name)
    frame = pd.DataFrame(rows, dtype=object)
    description = f"{encoding} text, JSON records"
    raw = Raw.of_frame(frame, list(frame), description, decimal=reading.decimal, warnings=doubts)
    raw.drop_remarks(np.flatnonzero(_are_remarks(frame)))
    return raw


def _no_records(name: str) -> InputError:
    return InputError(
        f"{name} is JSON, but no list of records: write an object for each row, as pandas does "
        'with to_json(orient="records", lines=True).'
    )


def _objects(text: str, name: str, doubts: list[str]) -> Iterator[Record]:
    decoder, end = json.JSONDecoder(), 0
    while start := _START.match(text, end):
        try:
            item, end = decoder.raw_decode(text, start.end())
        except RecursionError:
            raise _no_records(name) from None
        except ValueError as error:
            line = text.count("\n", 0, start.end()) + 1
            if end and "\n" not in text[start.end() :]:  # the logger was still writing
                doubts.append(f"Line {line} is cut short, and is left out.")
                return
            raise InputError(
                f"The record from line {line} of {name} is not valid JSON ({error}): mend or "
                "remove it."
            ) from None
        for record in item if isinstance(item, list) else [item]:
            if not isinstance(record, dict):
                raise _no_records(name)
            yield record


def _rows(item: Record, path: str, name: str) -> list[Record]:
    """An object's cells by their paths. A list of objects in it gives a row for each."""
    rows: list[Record] = [{}]
    for key, value in item.items():
        place = f"{path}{key}"
        if isinstance(value, list) and value and all(isinstance(x, dict) for x in value):
            inner = [row for x in value for row in _rows(x, f"{place}.", name)]
        elif isinstance(value, list):
            inner = _rows({str(i): x for i, x in enumerate(value, 1)}, f"{place}.", name)
        elif isinstance(value, dict):
            inner = _rows(value, f"{place}.", name)
        else:
            for row in rows:
                row[place] = str(value) if type(value) is int and abs(value) >= _EXACT else value
            continue
        if len(rows) > 1 < len(inner):
            raise InputError(
                f'A record of {name} has two lists of objects, one under "{place}", so its rows '
                "could be paired in many ways: write each list to a file of its own."
            )
        rows = [row | more for row in rows for more in inner]
    return rows


def _are_remarks(frame: pd.DataFrame) -> np.ndarray:
    """The records with a text that most lack, and no number but those that all have: a time."""
    filled = frame.notna()
    some = frame.loc[:, ~filled.all()]
    numeric = some.apply(pd.to_numeric, errors="coerce").notna()
    worded = (filled[some.columns] & ~numeric).loc[:, filled.mean() < 0.5]
    usual = (numeric.mean() > 0.5).any()  # or else the readings may be those that all have
    return np.asarray(usual & worded.any(axis=1) & ~numeric.any(axis=1))
