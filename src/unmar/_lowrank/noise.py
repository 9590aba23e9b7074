"""Noise levels of columns, and the singular values that noise alone reaches."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from unmar._blocks.protocol import Block, Blocks, Sums, add_up
from unmar._linalg.arrays import to_numpy
from unmar._linalg.robust import column_scales, sort_columns, sorted_quantile, trimmed_std
from unmar._lowrank.model import Limits

_SAMPLE_CELLS = 2**20
_TAIL_SHARE = 0.01
_BAND = 1.6
_GOLDEN = (5**0.5 - 1) / 2
FEWEST_SAMPLED = 200
_RESOLUTION = {"float64": 1e-8, "float32": 1e-6}


@dataclass(frozen=True)
class Columns:
    """Robust statistics of the raw columns."""

    centre: np.ndarray
    spread: np.ndarray
    floor: np.ndarray
    """The least noise level, from ties and from the precision of the numbers."""


def sample_share(shape: tuple[int, int]) -> float:
    """The share of the rows that column statistics are estimated from."""
    return min(max(_SAMPLE_CELLS // shape[1], 2000) / shape[0], 1.0)


def in_sample(start: int, stop: int, share: float) -> np.ndarray:
    """Mark that share of some rows, evenly but out of step with any period in the data."""
    return np.asarray(np.arange(start, stop) * _GOLDEN % 1 < share)


def describe_columns(blocks: Blocks, counts: np.ndarray, limits: Limits) -> Columns:
    """Centres and scales from a sample of the rows. A sparsely observed column is read whole."""
    share = sample_share(blocks.shape)
    statistics = np.zeros((3, blocks.shape[1]))
    scarce = (counts * share < FEWEST_SAMPLED) & (share < 1)
    for columns, part in (np.flatnonzero(~scarce), share), (np.flatnonzero(scarce), 1):
        if len(columns):
            sums = blocks.sweep(_sample, columns, part, limits)
            statistics[:, columns] = _describe(np.concatenate(sums["measured"]))
            if limits.detection is not None:  # a column may lie wholly below its limit
                fallback = np.array(column_scales(np.concatenate(sums["bounds"])))
                statistics[:, columns] = np.where(
                    np.isnan(statistics[0, columns]), fallback, statistics[:, columns]
                )
    centre, spread, floor = np.nan_to_num(statistics)
    eps = float(np.finfo(blocks.dtype).eps)
    floor = np.maximum(floor, _RESOLUTION[blocks.dtype] * spread + 16 * eps * np.abs(centre))
    floor[floor == 0] = floor[floor > 0].min(initial=eps)
    return Columns(centre, np.maximum(spread, floor), floor)


def _describe(sample: np.ndarray) -> np.ndarray:
    """Centre, spread and floor. The spread covers a second regime, such as day beside night."""
    centre, spread, floor = column_scales(sample)
    with np.errstate(over="ignore"):
        upper = sorted_quantile(sort_columns(np.abs(sample - centre)), 0.8) / ndtri(0.9)
    return np.array([centre, np.clip(upper, spread, 30 * spread), floor])


def _sample(block: Block, columns: np.ndarray, share: float, limits: Limits) -> Sums:
    return add_up(_sample_tile(block, rows, columns, share, limits) for rows in block.tiles())


def _sample_tile(
    block: Block, rows: slice, columns: np.ndarray, share: float, limits: Limits
) -> Sums:
    start, stop = block.start + rows.start, block.start + rows.stop
    picked = in_sample(start, stop, share)
    values = to_numpy(block.read(rows))[picked][:, columns].astype(np.float64)
    detection = limits.of_rows(slice(start, stop)).detection
    if detection is not None and detection.ndim == 2:
        detection = detection[picked]
    if detection is None:
        return {"measured": [values]}
    below = values < detection[..., columns]
    return {
        "measured": [np.where(below, np.nan, values)],
        "bounds": [np.where(below, detection[..., columns], np.nan)],
    }


def recalibrate(z: np.ndarray) -> np.ndarray:
    """The factor by which each column's scale should change, given a sample of its z-scores.

    A gross error lies far out, beyond an empty shoulder. A heavy tail fills the shoulder too, and
    thins out steadily from there. So where the shoulder is full, the scale widens band by band
    until the tail is nearly used up, or rises again, which marks the start of the errors.
    """
    scale = trimmed_std(z)
    with np.errstate(over="ignore"):
        sizes = np.abs(z) / np.where(scale > 0, scale, 1).astype(z.dtype)
    count = np.count_nonzero(sizes >= 0, axis=0)
    shoulder = np.count_nonzero((sizes >= 4 / _BAND) & (sizes < 4), axis=0)
    # A short column borrows from the typical one, and must show its tail beyond chance.
    share = (shoulder + 30 * np.median(shoulder / np.maximum(count, 1))) / (count + 30)
    heavy = np.clip((share - np.sqrt(share / (count + 30)) - 0.02) / 0.01, 0, 1)
    bands = np.zeros(len(scale))
    columns = np.flatnonzero(heavy)
    sizes, before, going = sizes[:, columns], shoulder[columns], heavy[columns]
    for edge in 4 * _BAND ** np.arange(12):
        here = np.count_nonzero((sizes >= edge) & (sizes < _BAND * edge), axis=0)
        thins = here <= 1.25 * before + 2 * np.sqrt(before)
        going = going * thins * np.clip(here / (_TAIL_SHARE * count[columns]) - 0.5, 0, 1)
        bands[columns] += going
        before = here
    return np.where(count >= 3, scale * _BAND**bands, 1.0)


def caution(threshold: float, counts: np.ndarray) -> np.ndarray:
    """How much an estimated scale must widen to keep the false-flag rate of a known one."""
    level = min(threshold, 6.0)
    return np.asarray(-stdtrit(np.maximum(counts, 4), ndtr(-level)) / level)


def noise_edge(rows: float, columns: float) -> float:
    """A level that the largest singular value of unit noise rarely passes (Tracy and Widom)."""
    edge = np.sqrt(rows) + np.sqrt(columns)
    return float(edge + (rows**-0.5 + columns**-0.5) ** (1 / 3))


def keep_level(rows: float, columns: float) -> float:
    """Above this a component lowers the error of the fit (Gavish and Donoho, 2014)."""
    ratio = min(rows, columns) / max(rows, columns)
    square = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + np.sqrt(ratio**2 + 14 * ratio + 1))
    return max(float(np.sqrt(square * max(rows, columns))), noise_edge(rows, columns))
