"""Pictures of whole matrices. Large ones are reduced to about the size of the picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from unmar._lowrank.core.result import arrays_of
from unmar._lowrank.pcp.api import PCPResult
from unmar._lowrank.pcp.solution import Parts
from unmar._tables.decomposition import Decomposition, findings_of
from unmar._views.colours import GAP, INK
from unmar._views.matrices import NOISY_PARTS, scaled_parts
from unmar._views.state_map import BARS, state_map
from unmar.plot._style import SMALL, axes_or_new, name_ticks, new_axes


def parts(result: Decomposition | PCPResult, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Data = low rank + sparse, with each column in units of its own spread.

    The data are shown as the model saw them: transformed, and folded by any period.

    Parameters
    ----------
    result : Decomposition or PCPResult
    axes : sequence of three Axes, optional
        By default those of a new figure.

    Returns
    -------
    sequence of three Axes

    Examples
    --------
    >>> result = unmar.decompose(unmar.datasets.make_sensor_table(7).data)
    >>> data, low_rank, sparse = unmar.plot.parts(result)
    """
    axes = new_axes((11, 4.5), 3) if axes is None else axes
    if isinstance(result, Decomposition):
        arrays = findings_of(result).rows
        images = scaled_parts(arrays, *NOISY_PARTS)
    else:
        arrays = arrays_of(result)
        images = scaled_parts(arrays, Parts.low_rank, Parts.sparse)
    shape = arrays.shape
    colours = colormaps["RdBu_r"].with_extremes(bad=GAP)
    titles = ("Data", f"= low rank ({result.rank})", "+ sparse")
    for place, (ax, image, title) in enumerate(zip(axes, images, titles, strict=True)):
        shown = _show(ax, np.clip(image, -9, 9), shape, cmap=colours, vmin=-3, vmax=3)
        ax.set_title(title)
        name_ticks(ax.xaxis, arrays.labels.columns, shape[1], 20)
        name_ticks(ax.yaxis, arrays.labels.index, shape[0], 10)
        ax.tick_params(labelleft=place == 0)
    label = "spreads from the column's median"
    axes[0].figure.colorbar(shown, ax=list(axes), label=label, shrink=0.8, extend="both")
    return axes


def flags(result: Decomposition, ax: Axes | None = None) -> Axes:
    """A map of the suspect, changed and filled cells, with flagged rows marked above.

    Rows run from left to right.

    Parameters
    ----------
    result : Decomposition
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = unmar.decompose(unmar.datasets.make_sensor_table(7).data)
    >>> ax = unmar.plot.flags(result)
    """
    ax = axes_or_new(ax, (10, 4))
    arrays = findings_of(result).rows
    shape, labels = arrays.shape[::-1], arrays.labels
    image, strange, step = state_map(arrays)
    _show(ax, image, shape).set_interpolation("antialiased")
    marks = np.flatnonzero(strange) * step
    above = ax.plot(
        marks,
        np.full(len(marks), 1.02),
        "v",
        color=INK,
        markersize=4,
        clip_on=False,
        label="flagged row",
        transform=ax.get_xaxis_transform(),
    )
    ax.legend(
        handles=[*(Patch(color=bar.colour, label=bar.name) for bar in BARS[::-1]), *above],
        ncols=3,
        loc="lower right",
        bbox_to_anchor=(1, 1.03),
        frameon=False,
        fontsize=SMALL,
    )
    ax.set_title("Flagged cells", loc="left", pad=18)
    ax.spines[:].set_visible(True)
    name_ticks(ax.yaxis, labels.columns, shape[0], 30)
    name_ticks(ax.xaxis, labels.index, shape[1], 7, level=True)
    return ax


def _show(ax: Axes, image: np.ndarray, shape: tuple[int, ...], **style: Any) -> AxesImage:
    extent = (-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5)
    return ax.imshow(image, aspect="auto", interpolation="nearest", extent=extent, **style)
