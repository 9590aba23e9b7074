"""One column over time."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from unmar._errors import InputError
from unmar._tables.decomposition import Decomposition, findings_of
from unmar._views.colours import INK
from unmar._views.points import Wanted, points_of
from unmar._views.states import MARKS, SUSPECT
from unmar.plot._style import BLUE, GREY, ORANGE, SMALL, axes_or_new, name_ticks, plain

_LONGEST_LINE, _BINS = 20_000, 1000
"""A longer column would only blacken its pixels, of which a figure has about `_BINS` across."""


def series(result: Decomposition, column: Hashable = None, ax: Axes | None = None) -> Axes:
    """One column in the table's own units, with its expected values, its flags and its events.

    Suspect, replaced and filled values each have a shape, and lasting events are shaded. A long
    column is drawn by its extremes in each pixel.

    Parameters
    ----------
    result : Decomposition
    column : label or int, optional
        A name, or a position from 0. By default the column with the most flags.
    ax : Axes, optional
        By default those of a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = unmar.decompose(unmar.datasets.make_sensor_table(7).data)
    >>> ax = unmar.plot.series(result, "south CO2 (ppm)")
    """
    found = findings_of(result)
    labels = found.series.labels
    names = [] if labels.columns is None else list(labels.columns)
    if column is None:
        place = int(found.column_flags.argmax())
    elif column in names:
        place = names.index(column)
    elif isinstance(column, int | np.integer) and 0 <= column < found.series.shape[1]:
        place = int(column)
    else:
        raise InputError(f"There is no column {column!r}: give a name or a position from 0.")
    height, index = found.series.shape[0], labels.index
    step = 1 if height <= _LONGEST_LINE else -(-height // _BINS)
    points = points_of(found.series, Wanted(np.array([place]), step))
    timed = getattr(getattr(index, "dtype", None), "kind", "") == "M" and not index.hasnans

    def x_at(rows: np.ndarray) -> np.ndarray:
        return np.asarray(index[rows].tz_localize(None)) if timed else rows

    ax = axes_or_new(ax, (10, 3))
    points = points.assign(x=x_at(points["row"].to_numpy())).sort_values("x", kind="stable")
    measured = points["given"].where(points["state"] <= SUSPECT)
    ax.plot(points["x"], points["given"], color=GREY, linewidth=0.4)
    ax.plot(points["x"], points["expected"], "--", color=BLUE, linewidth=0.6, label="expected")
    ax.plot(points["x"], measured, color=INK, linewidth=0.7, label="measured")
    for mark in MARKS:
        if len(own := points[points["state"].isin(mark.states)]):
            ax.plot(
                own["x"],
                own[mark.at],
                mark.marker,
                color=mark.colour,
                fillstyle="full" if mark.solid else "none",
                markersize=2.5 if len(own) > 500 else 4,
                label=mark.name,
            )
    events = found.event_places
    lasting = events[(events["kind"] != "spike") & events["column"].isin([place, -1])]
    for number, rows in enumerate(lasting[["start", "end"]].to_numpy()):
        label = ", ".join(lasting["kind"].unique()) if number == 0 else ""
        ax.axvspan(*x_at(rows), color=ORANGE, alpha=0.2, zorder=0, label=label)
    if timed:
        locator = AutoDateLocator()
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        name_ticks(ax.xaxis, index, height, 7, level=True)
    ax.set_title(plain(names[place] if names else place, 44), loc="left")
    ax.legend(ncols=4, loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize=SMALL)
    ax.margins(x=0.01)
    return ax
