"""Pictures of whole matrices. Large ones are reduced to about the size of the picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, PowerNorm
from matplotlib.patches import Patch

from unmar._linalg.robust import column_scales
from unmar._lowrank.decomposition import Decomposition
from unmar._lowrank.pcp import PCPResult
from unmar.plot._style import BLUE, ORANGE, RED, axes_or_new, name_ticks

_MOST = 300
_GAP = "#d9dce1"


def parts(result: Decomposition | PCPResult, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Data = low rank + sparse, on three axes, with each column in units of its own spread."""
    if axes is None:
        import matplotlib.pyplot as plt

        axes = plt.subplots(1, 3, figsize=(11, 4.5), layout="constrained")[1]
    low, sparse = np.asarray(result.low_rank), np.asarray(result.sparse)
    data = result._matrix("data") if isinstance(result, Decomposition) else low + sparse
    rows, columns = (slice(None, None, -(-size // _MOST)) for size in low.shape)
    centre, spread, _ = column_scales(data[rows, columns].astype(float))
    spread = np.maximum(spread, np.std(np.nan_to_num(low[rows, columns] - centre), axis=0))
    spread = np.where(spread > 0, spread, 1.0)
    with np.errstate(over="ignore"):
        images = [(matrix[rows, columns] - centre) / spread for matrix in (data, low)]
        images.append(sparse[rows, columns] / spread)
    colours = colormaps["RdBu_r"].with_extremes(bad=_GAP)
    titles = ("Data", f"= low rank ({result.rank})", "+ sparse")
    for place, (ax, image, title) in enumerate(zip(axes, images, titles, strict=True)):
        shown = _show(ax, np.clip(image, -9, 9), low.shape, cmap=colours, vmin=-3, vmax=3)
        ax.set_title(title)
        name_ticks(ax.xaxis, result._labels.columns, low.shape[1], 20)
        name_ticks(ax.yaxis, result._labels.index, low.shape[0], 10)
        ax.tick_params(labelleft=place == 0)
    label = "spreads from the column's median"
    axes[0].figure.colorbar(shown, ax=list(axes), label=label, shrink=0.8, extend="both")
    return axes


def flags(result: Decomposition, ax: Axes | None = None) -> Axes:
    """A map of the flagged cells, with rows running left to right and flagged rows marked above."""
    ax = axes_or_new(ax, (10, 4))
    z, labels = result._matrix("z_scores").T, result._labels
    steps = [-(-z.shape[0] // 120), -(-z.shape[1] // 400)]
    high, low = (_shares(mask, steps) for mask in (z > result.threshold, z < -result.threshold))
    gaps = _shares(np.isnan(result._matrix("data")).T, steps)
    _show(
        ax,
        gaps,
        z.shape,
        cmap=LinearSegmentedColormap.from_list("", ["white", _GAP]),
        vmin=0,
        vmax=1,
    )
    share = high + low
    if np.mean(share > 0) < 0.15:
        signs = np.where(share > 0, high >= low, np.nan)
        _show(ax, signs, z.shape, cmap=ListedColormap([BLUE, RED]), vmin=0, vmax=1)
        legend = [Patch(color=RED, label="too high"), Patch(color=BLUE, label="too low")]
    else:  # nearly every pixel holds a flag, so show how many
        shown = _show(
            ax,
            np.where(share > 0, share, np.nan),
            z.shape,
            cmap="Reds",
            norm=PowerNorm(0.5, 0, max(share.max(), 0.25)),
        )
        ax.figure.colorbar(
            shown, ax=ax, label="share of cells flagged", format=lambda x, _: f"{x:.0%}"
        )
        legend = []
    bad = np.flatnonzero(np.asarray(result.outlier_rows))
    marks = np.unique(bad // steps[1] * steps[1])
    above = ax.plot(
        marks,
        np.full(len(marks), 1.02),
        "v",
        color=ORANGE,
        markersize=4,
        clip_on=False,
        label="flagged row",
        transform=ax.get_xaxis_transform(),
    )
    handles = [*legend, Patch(color=_GAP, label="gap"), *above]
    ax.legend(handles=handles, ncols=4, loc="lower right", bbox_to_anchor=(1, 1.03), frameon=False)
    ax.set_title("Flagged cells", loc="left", pad=18)
    ax.spines[:].set_visible(True)
    name_ticks(ax.yaxis, labels.columns, z.shape[0], 30)
    name_ticks(ax.xaxis, labels.index, z.shape[1], 7)
    ax.tick_params(axis="x", rotation=0)
    return ax


def _shares(mask: np.ndarray, steps: list[int]) -> np.ndarray:
    """The share of true cells in each patch of the given size."""
    shares = mask
    for axis in np.argsort(steps)[::-1]:
        starts = np.arange(0, mask.shape[axis], steps[axis])
        sizes = np.expand_dims(np.diff(starts, append=mask.shape[axis]), 1 - int(axis))
        shares = np.add.reduceat(shares, starts, axis=axis, dtype=np.float32) / sizes
    return shares


def _show(ax: Axes, image: np.ndarray, shape: tuple[int, ...], **style: Any) -> Any:
    extent = (-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5)
    return ax.imshow(image, aspect="auto", interpolation="nearest", extent=extent, **style)
