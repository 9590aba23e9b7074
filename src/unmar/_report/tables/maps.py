"""Heat maps as small PNG images, with their labels as the page's own text."""

import base64
import io
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from unmar._lowrank.core.result import BlockArrays
from unmar._report.page import readable
from unmar._tables.findings import Findings, names_at
from unmar._tables.outputs import Cells
from unmar._views.colours import BLUE, GAP, INK, RED
from unmar._views.matrices import NOISY_PARTS, correlations, scaled_parts
from unmar._views.state_map import BARS, LANE_HEIGHT, state_map

PARTS = (
    "The data as a sum. The low-rank part is the pattern that the columns share, and the sparse "
    "part is what breaks it. A large table is shown by evenly spaced rows and columns."
)
_SHADES = 31
"""Of each sign. The eye tells no more apart, and fewer shades make a smaller file."""
_MOST_NAMES, _LINE_HEIGHT = 30, 15
_MOST_COMPONENTS = 8


def _image(values: np.ndarray, height: int, title: str, colour: str = RED) -> str:
    """Values from -1 (blue) through white to 1, with NaN in grey."""
    stops = np.array([ImageColor.getrgb(name) for name in (BLUE, "white", colour)])
    ramp = [np.interp(np.linspace(-1, 1, 2 * _SHADES + 1), [-1, 0, 1], rgb) for rgb in stops.T]
    codes = np.nan_to_num(np.rint(_SHADES * (values.clip(-1, 1) + 1)), nan=2 * _SHADES + 1)
    image = Image.fromarray(codes.astype(np.uint8))
    image.putpalette(np.vstack([np.transpose(ramp), ImageColor.getrgb(GAP)]).astype("u1").tobytes())
    return _inline(image, height, title)


def _inline(image: Image.Image, height: int, title: str) -> str:
    file = io.BytesIO()
    image.save(file, "png")
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<img src="{source}" alt="{title}" style="height:{height}px">'


def axis(names: Any, count: int, most: int, down: bool = False) -> str:
    """Up to `most` evenly spaced labels. Each has the room from its own position to the next's."""
    step = -(-count // most)
    places, side = list(range(0, count, step)), "height" if down else "width"
    labels = "".join(
        f'<span style="{side}:{min(step, count - place) / count:.3%}">'
        f"{escape(readable(name))}</span>"
        for place, name in zip(places, names_at(names, np.array(places)), strict=True)
        if 2 * (count - place) >= step
    )
    return f'<div class="{"down" if down else "across"}{" each" * (step == 1)}">{labels}</div>'


def _height(count: int) -> int:
    return max(_LINE_HEIGHT * min(count, _MOST_NAMES), 60)


def _figure(names: Any, count: int, panels: Sequence[Sequence[str]], caption: str) -> str:
    """Panels side by side, each a heading, an image and an axis, after the names of their lines."""
    top, middle, bottom = ("".join(parts) for parts in zip(*panels, strict=True))
    return (
        f'<figure><div class="wide"><div class="map" style="--panels:{len(panels)}"><i></i>{top}'
        f"{axis(names, count, _MOST_NAMES, down=True)}{middle}<i></i>{bottom}</div></div>"
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _in_time_order(found: Findings) -> BlockArrays[Cells]:
    """The model's rows."""
    return found.series if found.row_word == "row" else found.rows


def flag_map(found: Findings) -> str:
    arrays = _in_time_order(found)
    (height, width), labels = arrays.shape, arrays.labels
    pixels, strange, _ = state_map(arrays)
    marks = _image(1.0 * strange[None], 8, f"Flagged {found.row_word}s", INK)
    tall = max(_height(width), len(pixels))
    image = _inline(Image.fromarray(pixels), tall, "Flagged and changed cells")
    # Rows in no order go by their numbers, so that the page names none that is not flagged.
    names = labels.index if found.timed else range(1, height + 1)
    caption = (
        f"A cell is flagged when it lies more than {found.model.fitted.shown.threshold:g} standard "
        f"deviations from its expected value{', or in a lasting event' * bool(found.faults)}. "
        f"The strip above marks flagged {found.row_word}s."
    )
    key = "".join(
        f'<span><svg viewBox="0 0 {LANE_HEIGHT} {LANE_HEIGHT}"><path fill="{bar.colour}" '
        f'd="M2 {bar.pixels.start}h3V{bar.pixels.stop}H2z"/></svg>{bar.name}</span>'
        for bar in BARS[::-1]
    )
    figure = _figure(labels.columns, width, [(marks, image, axis(names, height, 6))], caption)
    return f'<h2>Where the flags are</h2><p class="key">{key}</p>{figure}'


def parts_map(found: Findings) -> str:
    arrays = _in_time_order(found)
    (height, width), labels = arrays.shape, arrays.labels
    titles = "Data", f"= low rank ({found.model.fitted.shown.rank})", "+ sparse"
    rows = axis(labels.index, height, 2)
    panels = [
        (f"<b>{title}</b>", _image(part.T / 3, _height(width), title), rows)
        for title, part in zip(titles, scaled_parts(arrays, *NOISY_PARTS), strict=True)
    ]
    key = " Full red and blue are three spreads above and below a column's median."
    return _figure(labels.columns, width, panels, PARTS + key)


def loadings_map(found: Findings) -> str:
    width, names = found.rows.shape[1], found.rows.labels.columns
    values = correlations(found.model.fitted.shown, _MOST_COMPONENTS)
    shares = [f"PC{k} ({share:.1%})" for k, share in enumerate(np.mean(values**2, axis=1), 1)]
    image = _image(values.T[:: -(-width // _height(width))], _height(width), "Loadings")
    caption = (
        "Which columns move together: their correlations with the first components, from -1 (blue) "
        "to 1 (red), under the share of a typical column that each explains."
    )
    return _figure(names, width, [(axis(shares, len(shares), len(shares)), image, "")], caption)
