"""Colours, axes and tick labels that the figures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

BLUE, RED, GREY, ORANGE = "#2563a8", "#c8372d", "#8a8f98", "#e08a1e"


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (7, 4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(label: Any, longest: int = 22) -> str:
    """A user's label, shortened, and safe from matplotlib's formula syntax."""
    if isinstance(label, tuple):
        label = " ".join(map(str, label))
    text = " ".join(str(label).removesuffix(" 00:00:00").split())
    if len(text) == 19 and text.endswith(":00") and text[10] == " ":
        text = text[:-3]
    if len(text) > longest:
        text = f"{text[: longest // 2]}\u2026{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def name_at(names: Any, position: int) -> str:
    return str(position) if names is None else plain(names[position])


def name_ticks(axis: Any, names: Any, count: int, most: int) -> None:
    """Label up to `most` evenly spaced positions out of `count`."""
    positions = np.arange(0, count, -(-count // most))
    labels = [name_at(names, int(position)) for position in positions]
    upright = axis.axis_name == "x" and sum(map(len, labels)) > 1.5 * most
    axis.set_ticks(positions, labels, fontsize=8, rotation=90 if upright else 0)
