"""A lasting fault of one column, and the cells that some faults cover."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

KINDS = ("spike", "empty", "unusual", "shift", "drift", "stuck", "outage", "limit")
"""A cell's code is the place of its kind here, and where two apply the later one holds.

0, a spike, also stands for no lasting fault. "limit" is a value outside the user's limits.
"""
CODES = {kind: code for code, kind in enumerate(KINDS)}
LEVEL_KINDS = ("unusual", "shift", "drift")
"""Those with a `size`, whose readings still follow the column's course."""
EVERY_COLUMN = -1
"""The place of the column of an event in whole rows."""


class Fault(NamedTuple):
    """The rows from `start` to before `stop`. An outage is one of these for each column."""

    column: int
    start: int
    stop: int
    kind: str
    size: float = 0.0
    """Of a shift, or of a drift at its end, in the model's units."""

    @property
    def length(self) -> int:
        return self.stop - self.start

    def overlap(self, other: "Fault") -> int:
        return max(min(self.stop, other.stop) - max(self.start, other.start), 0)


def shape_of(kind: str, length: int) -> np.ndarray:
    """What a fault of size 1 adds to each of its rows."""
    return np.arange(1, length + 1) / length if kind == "drift" else np.ones(length)


def codes_at(faults: Iterable[Fault], places: np.ndarray, width: int) -> np.ndarray:
    """The code of each cell in the rows at these places, which are in order."""
    codes = np.zeros((len(places), width), np.int8)
    for fault, rows in rows_within(faults, places):
        codes[rows, fault.column] = np.maximum(codes[rows, fault.column], CODES[fault.kind])
    return codes


def offsets_at(faults: Iterable[Fault], places: np.ndarray, width: int) -> np.ndarray:
    """What the faults add to each cell in the rows at these places."""
    offsets = np.zeros((len(places), width))
    for fault, rows in rows_within(faults, places):
        shape = shape_of(fault.kind, fault.length)[places[rows] - fault.start]
        offsets[rows, fault.column] += fault.size * shape
    return offsets


def rows_within(faults: Iterable[Fault], places: np.ndarray) -> list[tuple[Fault, slice]]:
    """The faults that reach the rows at these places, each with its stretch of them."""
    if len(places) == 0:
        return []
    first, last = int(places[0]), int(places[-1])
    near = (fault for fault in faults if fault.start <= last and fault.stop > first)
    return [(fault, slice(*places.searchsorted([fault.start, fault.stop]))) for fault in near]
