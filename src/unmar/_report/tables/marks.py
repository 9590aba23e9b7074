"""The shapes of the cells' states in SVG, and their key."""

import numpy as np

from unmar._views.colours import BLUE, GREY, INK
from unmar._views.states import MARKS, Mark


def shapes(mark: Mark, x: np.ndarray, y: np.ndarray) -> str:
    """The mark at each of these places."""
    paths = "".join(
        f'<path transform="translate({across:.0f} {down:.0f})" d="{mark.path}"/>'
        for across, down in zip(x, y, strict=True)
    )
    fill = mark.colour if mark.solid else "none"
    return f'<g stroke="{mark.colour}" stroke-width="1.4" fill="{fill}">{paths}</g>'


def key(lines: bool = True) -> str:
    """What each shape means, and each line of a chart over time."""
    icons = {}
    if lines:
        icons["measured"] = f'<path d="M-6 0H6" stroke="{INK}" stroke-width="1.5"/>'
        icons["before cleaning"] = f'<path d="M-6 0H6" stroke="{GREY}" stroke-width=".6"/>'
        icons["expected"] = f'<path d="M-6 0H6" stroke="{BLUE}" stroke-dasharray="3 1.5"/>'
    icons |= {mark.name: shapes(mark, np.zeros(1), np.zeros(1)) for mark in MARKS}
    entries = "".join(
        f'<span><svg viewBox="-6 -6 12 12">{icon}</svg>{name}</span>'
        for name, icon in icons.items()
    )
    return f'<p class="key">{entries}</p>'
