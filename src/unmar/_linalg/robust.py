"""Robust statistics of columns. NaN cells are left out."""

import numpy as np
from scipy.special import ndtr

from unmar._linalg.arrays import Array, cast, clip, count, namespace

MAD_TO_STD = 1.482602218505602
_TRIM = 3.0


def column_median(matrix: Array) -> Array:
    """The median of each column, or NaN for an empty one."""
    if isinstance(matrix, np.ndarray):
        return sorted_quantile(sort_columns(matrix))
    xp = namespace(matrix)
    counts = cast(xp.count_nonzero(~xp.isnan(matrix), axis=0), "int64")[None, :]
    ordered, last = xp.sort(matrix, axis=0), clip(counts - 1, 0)
    low, high = (xp.take_along_axis(ordered, place // 2, axis=0) for place in (last, last + 1))
    return (low / 2 + high / 2)[0, :]


def sort_columns(matrix: np.ndarray) -> np.ndarray:
    """Each column as a sorted, contiguous row, with NaN last. Far faster than `np.nanmedian`."""
    ordered = np.array(matrix.T, order="C")
    ordered.sort(axis=1)
    return ordered


def sorted_quantile(ordered: np.ndarray, level: float = 0.5) -> np.ndarray:
    """A quantile, by default the median, of each row that `sort_columns` returned."""
    counts = np.full(len(ordered), ordered.shape[1])
    ragged = np.isnan(ordered[:, -1])
    counts[ragged] -= np.isnan(ordered[ragged]).sum(axis=1)
    rows = np.arange(len(ordered))
    place = level * np.maximum(counts - 1, 0)
    return (
        ordered[rows, np.floor(place).astype(int)] / 2
        + ordered[rows, np.ceil(place).astype(int)] / 2
    )


def trimmed_variance(cut: float) -> float:
    """The variance of a standard normal variable, given that it lies within `cut` of zero."""
    density = np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)
    return float(1 - 2 * cut * density / (2 * ndtr(cut) - 1))


def trimmed_std(residuals: Array) -> Array:
    """The standard deviation about zero of each column, without its outliers.

    It starts from the median absolute value, and gains efficiency by taking the root mean square
    of the cells within three standard deviations. An empty column gives NaN.
    """
    xp, sizes = namespace(residuals), abs(residuals)
    scale = MAD_TO_STD * column_median(sizes)
    for _ in range(2):
        inside = sizes <= _TRIM * scale
        kept = xp.where(inside, sizes, 0.0) / xp.where(scale > 0, scale, 1.0)
        squares = cast(xp.sum(kept * kept, axis=0), "float64") / clip(count(inside, 0), 1.0)
        scale = scale * xp.astype(xp.sqrt(squares / trimmed_variance(_TRIM)), scale.dtype)
    return cast(scale, "float64")


def tie_floor(ordered: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The least noise level that repeated values allow, for each row of `sort_columns`.

    Ties pull robust scales to zero, which would make every other value an outlier.

    - A quantised column has at least its rounding noise, the step over sqrt(12).
    - In a column with one dominant value (mostly zeros, say), the typical departure from that
      value is normal too, unless departures are so rare (2%) that the column is constant.
    """
    floor = np.zeros(len(ordered))
    repeats = np.count_nonzero(ordered[:, 1:] == ordered[:, :-1], axis=1)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    for column in np.flatnonzero(repeats >= np.maximum(0.25 * counts, 1)):
        values, weights = np.unique(ordered[column, : counts[column]], return_counts=True)
        others = counts[column] - weights.max()
        if others <= max(1, 0.02 * counts[column]):
            continue
        common = values[weights > 1]
        if weights[weights > 1].sum() >= 0.75 * counts[column] and len(common) > 1:
            floor[column] = np.median(np.diff(common)) / np.sqrt(12)
        dominance = np.clip((weights.max() / counts[column] - 0.3) / 0.2, 0, 1)
        departures = np.abs(ordered[column, : counts[column]] - centre[column])
        floor[column] = max(floor[column], dominance * np.median(departures[departures > 0]))
    return floor


def column_scales(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The median, the robust standard deviation and the `tie_floor` of each column."""
    ordered = sort_columns(matrix)
    centre = sorted_quantile(ordered)
    floor = tie_floor(ordered, centre)
    with np.errstate(over="ignore"):
        ordered -= centre[:, None]
        np.abs(ordered, out=ordered)
        ordered.sort(axis=1)
        return centre, np.maximum(MAD_TO_STD * sorted_quantile(ordered), floor), floor
