"""The cells within a lasting fault that is kept: their gaps, and their spikes."""

import numpy as np

from unmar._cells.verdict import Verdict
from unmar._events.faults import CODES, LEVEL_KINDS, Fault, codes_at, offsets_at, rows_within

_GROSS = 10.0
"""At 4, the gusts of a turbid spell were taken for errors."""
_LEVEL_CODES = [CODES[kind] for kind in LEVEL_KINDS]


def with_faults(
    verdict: Verdict,
    values: np.ndarray,
    places: np.ndarray,
    faults: list[Fault],
    spread: np.ndarray,
    replaced: tuple[str, ...],
) -> tuple[Verdict, np.ndarray]:
    """The verdict on rows that may lie in lasting faults, and the kind of fault of each cell.

    Unless its kind is `replaced`, a fault's level goes into what is written within it, to match
    the cells around. A fault may be noisier than its sensor used to be, so a spike within one
    must stand alone, and miss that level by many of the column's spreads and of the shift.
    """
    codes = codes_at(faults, places, values.shape[1])
    gaps = np.isnan(values)
    levelled = np.isin(codes, _LEVEL_CODES) if codes.any() else None
    if levelled is not None and levelled.any():
        offsets = offsets_at(faults, places, values.shape[1])
        reach = _GROSS * (spread + np.abs(offsets))
        with np.errstate(over="ignore"):
            misses = np.nan_to_num(np.abs(values - verdict.expected - offsets) / (reach + 1e-300))
        spikes = levelled & (codes != CODES["unusual"]) & (misses > 1)
        echo = np.pad(misses > 0.1, ((1, 1), (0, 0)))
        spikes &= ~echo[:-2] & ~echo[2:]
        kept = ~np.isin(codes, [CODES[kind] for kind in replaced])
        expected = verdict.expected + offsets * (levelled & kept & (gaps | spikes))
        verdict = verdict._replace(expected=expected, bad=verdict.bad | spikes)
        gaps |= spikes
    held = [x for x in faults if x.kind in ("stuck", "outage") and x.kind not in replaced]
    if held and codes.any():
        verdict = verdict._replace(expected=_held(verdict.expected, values, places, held))
    codes[gaps] = 0
    return verdict, codes


def _held(
    expected: np.ndarray, values: np.ndarray, places: np.ndarray, runs: list[Fault]
) -> np.ndarray:
    """With the value of each stuck run in the gaps within it."""
    expected = expected.copy()
    for fault, rows in rows_within(runs, places):
        own = values[rows, fault.column]
        gaps = np.isnan(own)
        if gaps.any() and not gaps.all():
            expected[rows, fault.column][gaps] = np.median(own[~gaps])
    return expected
