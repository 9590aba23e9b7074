"""Small histograms of the columns, which stand in for their charts where rows have no order."""

from html import escape

import numpy as np

from unmar._report.page import readable
from unmar._report.tables.marks import key, shapes
from unmar._tables.findings import Findings, names_at
from unmar._views.colours import GREY
from unmar._views.histograms import BINS, histograms
from unmar._views.states import MARKS

_MOST_COLUMNS = 60
_HEIGHT, _BIN_WIDTH, _LINE = 44, 8, 10
"""In pixels: of the bars, of a bin, and of each line of marks below them."""


def distributions(found: Findings) -> str:
    width = found.cells.shape[1]
    columns = np.sort(np.argsort(-found.column_flags, kind="stable")[:_MOST_COLUMNS])
    names = names_at(found.cells.labels.columns, columns)
    low, high, counts = histograms(found.cells, columns)
    figures = "".join(map(_figure, columns, names, low, high, counts.transpose(1, 0, 2)))
    cut = f" These are the {len(columns)} columns with most flags." * (len(columns) < width)
    return (
        '<h2>Distributions</h2><p class="note">The bars count the measured values. Below them, '
        f"shapes show where the others lie; those beyond the axis stand at its ends.{cut}</p>"
        f'{key(lines=False)}<div class="histograms">{figures}</div>'
    )


def _figure(column: int, name: object, low: float, high: float, counts: np.ndarray) -> str:
    measured, *marked = counts
    heights = np.ceil(_HEIGHT * measured / max(measured.max(), 1))
    bars = "".join(
        f"M{_BIN_WIDTH * place} {_HEIGHT}h7v-{height:.0f}h-7z"
        for place, height in enumerate(heights)
        if height
    )
    base = f"M0 {_HEIGHT}h{_BIN_WIDTH * BINS}v1H0z"
    drawn, bottom = [f'<path fill="{GREY}" d="{bars}{base}"/>'], _HEIGHT
    for mark, own in zip(MARKS, marked, strict=True):
        if len(bins := np.flatnonzero(own)):
            bottom += _LINE
            drawn.append(shapes(mark, _BIN_WIDTH * (bins + 0.5), np.full(len(bins), bottom - 3)))
    title = escape(readable(name))
    return (
        f'<figure data-column="{column}" data-low="{low}" data-high="{high}"><b>{title}</b>'
        f'<svg viewBox="0 0 {_BIN_WIDTH * BINS} {bottom + 2}" role="img" aria-label="{title}">'
        f"{''.join(drawn)}</svg><span>{readable(low)}</span><span>{readable(high)}</span></figure>"
    )
