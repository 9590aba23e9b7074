"""Numbers, text and the labels of rows, packed without loss. `web/data.js` unpacks them."""

import base64
import json
import zlib
from typing import Any

import numpy as np
import pandas as pd

from unmar._tables.findings import names_at

_FASTEST = 1
"""zlib's default level takes several times as long, to save a few per cent."""


def _deflated(raw: bytes) -> str:
    return base64.b64encode(zlib.compress(raw, _FASTEST)).decode()


def _by_planes(values: np.ndarray) -> str:
    """All the first bytes, then all the second ones, and so on: the high ones hardly vary."""
    return _deflated(values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes())


def packed_numbers(values: Any) -> dict[str, Any]:
    """The distinct values in order, and the steps from each cell's place among them to the next's.

    A sensor gives few distinct readings, each near the last, so a cell takes about a byte.
    """
    distinct, codes = np.unique(np.asarray(values, "<f8"), return_inverse=True)
    kind = np.min_scalar_type(len(distinct)).newbyteorder("<")
    steps = np.diff(codes, prepend=0).astype(kind)  # these wrap around, and so does their sum
    return {"distinct": _by_planes(distinct), "steps": _by_planes(steps), "size": kind.itemsize}


def packed_rising(values: Any) -> dict[str, Any]:
    """Whole numbers, such as rows and seconds, as their differences."""
    return packed_numbers(np.diff(values, prepend=0))


def packed_json(value: Any) -> str:
    return _deflated(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


def packed_labels(index: Any, rows: np.ndarray, timed: bool) -> dict[str, Any]:
    """The labels of these rows: as a count, as rising times, or as the text of events.csv."""
    if index is None or isinstance(index, pd.RangeIndex):
        counted = range(0) if index is None else index
        return {"first": counted.start, "step": counted.step}
    labels = names_at(index, rows)
    if timed and isinstance(labels, pd.DatetimeIndex) and labels.is_monotonic_increasing:
        wall = labels.tz_localize(None).to_numpy()
        instants = wall if labels.tz is None else labels.tz_convert(None).to_numpy()
        seconds = instants.astype("M8[s]")
        return {
            "seconds": packed_rising(seconds.astype(np.int64)),
            "nanoseconds": packed_numbers((instants - seconds) // np.timedelta64(1, "ns")),
            "offsets": packed_numbers((wall - instants) // np.timedelta64(1, "s")),
            "zoned": labels.tz is not None,
        }
    return {"texts": packed_json(pd.Series(labels).astype(str).fillna("").tolist())}
