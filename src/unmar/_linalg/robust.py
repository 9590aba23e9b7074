"""Robust centres and scales. NaN cells are left out, and every scale is 1 for a standard normal.

| Scale | From | Suits |
|---|---|---|
| `column_scales` | The median absolute deviation (MAD) | Any column; half may be outliers |
| `ColumnScales` | The MAD, or the 80% quantile | Raw columns, which may have two regimes |
| `trimmed_std` | The MAD, then the cells within 3 of it | Residuals, efficiently |
| `quantile_scale` | One quantile of the sizes | Residuals with many ties |
| `winsorized_std` | The capped root mean square | One series that wanders |
| `upper_normal_fit` | The 30% and 75% quantiles | Scores whose upper tail is in question |
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from unmar._linalg.arrays import Array, cast, clip, count, namespace

MAD_TO_STD = 1.482602218505602
_TRIM = 3.0
_LONGEST_TAIL = 30.0
"""Where the decile is the median, as with rain, the ratio has no meaning but "very long"."""
_COUNT_FLOOR = 0.8
"""Among zeros a count of 1, 2 or 3 is no error, however rare."""
_RESOLUTION = {"float64": 1e-8, "float32": 1e-6}
"""The least noise, as a share of a column's spread: below it, residuals are rounding errors."""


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


@dataclass(frozen=True)
class ColumnScales:
    """Robust statistics of raw columns."""

    centre: np.ndarray
    spread: np.ndarray
    floor: np.ndarray
    """The least noise level, from ties and from the precision of the numbers."""
    count_noise: np.ndarray | None = None
    """The far smaller noise of a column of mostly zero counts, by which it is weighed; or NaN."""

    @classmethod
    def of(cls, rows: np.ndarray) -> "ColumnScales":
        return cls.floored(raw_scales(rows), "float64")

    @classmethod
    def floored(cls, statistics: np.ndarray, dtype: str) -> "ColumnScales":
        """From `raw_scales`, with no scale below what numbers of this type can resolve."""
        centre, spread, floor = np.nan_to_num(statistics[:3])
        eps = float(np.finfo(dtype).eps)
        floor = np.maximum(floor, _RESOLUTION[dtype] * spread + 16 * eps * np.abs(centre))
        floor[floor == 0] = floor[floor > 0].min(initial=eps)
        return cls(centre, np.maximum(spread, floor), floor, statistics[3])


def raw_scales(rows: np.ndarray) -> np.ndarray:
    """The fields of `ColumnScales`, one to a row, with NaN for an empty column."""
    centre, spread, floor = column_scales(rows)
    # The 80% quantile sees a second regime, such as day beside night, that holds over a fifth of
    # the rows. Its say is limited, as that many cells may also be gross errors.
    with np.errstate(over="ignore"):
        spread = np.clip(quantile_scale(rows - centre, 0.8), spread, 30 * spread)
    counts = np.flatnonzero(centre == 0)
    x = np.nan_to_num(rows[:, counts])
    counts = counts[((x >= 0) & (x % 1 == 0)).all(axis=0) & (x == 1).any(axis=0)]
    floor[counts] = np.maximum(floor[counts], _COUNT_FLOOR)
    count_noise = np.full(len(centre), np.nan)
    count_noise[counts] = np.nanstd(np.minimum(rows[:, counts], 4 * floor[counts]), axis=0)
    return np.array([centre, spread, floor, count_noise])


def quantile_scale(residuals: np.ndarray, level: float) -> np.ndarray:
    """The scale about zero of each column, from this quantile of its sizes."""
    return np.asarray(
        sorted_quantile(sort_columns(np.abs(residuals)), level) / ndtri(0.5 + level / 2)
    )


def tail_lengths(ordered: np.ndarray) -> np.ndarray:
    """How much longer than a Gaussian's the lower and the upper tail are, for `sort_columns`.

    A tail's length is the distance from the median to its percentile, over that to its decile.
    """
    median = sorted_quantile(ordered)
    near, far = (
        np.abs([sorted_quantile(ordered, level) - median for level in (share, 1 - share)])
        for share in (0.1, 0.01)
    )
    ratios = far / np.maximum(near, 1e-12) * ndtri(0.1) / ndtri(0.01)
    return np.asarray(np.fmax(np.minimum(ratios, _LONGEST_TAIL), 1))


def order_statistic(values: np.ndarray, level: float) -> float:
    """The value nearest to a quantile, at a tenth of the overhead of `np.quantile`."""
    place = int(level * (len(values) - 1) + 0.5)
    return float(np.partition(values, place)[place])


def winsorized_std(values: np.ndarray) -> float:
    """The standard deviation of a series without gaps, of which a quarter may lie anywhere."""
    sizes = np.abs(values - order_statistic(values, 0.5))
    capped = np.minimum(sizes, 3 * order_statistic(sizes, 0.75))
    return float(np.sqrt(np.mean(capped**2))) + 1e-12


def upper_normal_fit(values: np.ndarray, least_spread: float) -> tuple[float, float]:
    """The centre and spread of a normal law that matches the values' 30% and 75% quantiles.

    A skewed but unbroken upper half so widens the spread, and a quarter may be outliers.
    """
    low, middle, high = np.quantile(values, [0.3, 0.5, 0.75])
    spread = max((high - middle) / ndtri(0.75), (high - low) / (ndtri(0.75) - ndtri(0.3)))
    return float(middle), float(max(spread, least_spread))
