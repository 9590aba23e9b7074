"""The worst events in words and the worst columns as still charts, for pages without scripts."""

from html import escape

import numpy as np
import pandas as pd

from unmar._report.page import readable
from unmar._report.tables import words
from unmar._report.tables.contents import Contents
from unmar._report.tables.maps import axis
from unmar._report.tables.marks import key, shapes
from unmar._tables.findings import Findings, names_at
from unmar._views.colours import BLUE, GREY, INK
from unmar._views.states import MARKS, SUSPECT

_WIDTH, _HEIGHT = 900, 200
_EVENTS, _CHARTS = 20, 3
_MARK_ROOM = 8
"""In pixels. Marks that are closer would only overlap."""


def stills(contents: Contents) -> str:
    found, points = contents.found, contents.points
    events = words.undecided_events(found).head(_EVENTS).itertuples()
    told = "".join(f"<li>{escape(words.event_sentence(found, event))}</li>" for event in events)
    charts = (_chart(found, points[points["column"] == j]) for j in contents.ranked[:_CHARTS])
    return f"<ol>{told}</ol>{''.join(charts)}{key()}"


def _chart(found: Findings, points: pd.DataFrame) -> str:
    labels, height = found.series.labels, found.series.shape[0]
    values = points[["given", "expected", "cleaned"]].astype(float)
    low, high = values.min(axis=None), values.max(axis=None)
    y = _HEIGHT * ((high / 2 - values / 2) / (high / 2 - low / 2 or 1))
    x = _WIDTH * points["row"] // height

    drawn = [
        f'<path d="{_line(x, y["given"])}" stroke="{GREY}" stroke-width=".5"/>',
        f'<path d="{_line(x, y["expected"])}" stroke="{BLUE}" stroke-dasharray="3 1.5"/>',
        f'<path d="{_line(x, y["given"].where(points["state"] <= SUSPECT))}" stroke="{INK}"/>',
    ]
    for mark in MARKS:
        places = pd.concat([x, y[mark.at]], axis=1)[points["state"].isin(mark.states)]
        places = places[~(places // _MARK_ROOM).duplicated()]
        drawn.append(shapes(mark, *places.to_numpy().T))
    name = escape(readable(names_at(labels.columns, points["column"].to_numpy()[:1])[0]))
    return (
        f'<figure class="map" style="--panels:1"><i></i><b>{name}</b>'
        f'<div class="down ends"><span>{readable(high)}</span><span>{readable(low)}</span></div>'
        f'<svg viewBox="0 -4 {_WIDTH} {_HEIGHT + 8}" fill="none" stroke-width=".8" role="img">'
        f"{''.join(drawn)}</svg><i></i>{axis(labels.index, height, 6)}</figure>"
    )


def _line(x: pd.Series, y: pd.Series) -> str:
    """Through the lowest and the highest value at each pixel, with a break at each gap."""
    steps, pen = [], "M"
    for across, low, high in y.groupby(x).agg(["min", "max"]).itertuples():
        if not np.isnan(low):
            steps.append(f"{pen}{across} {low:.0f}V{high:.0f}")
        pen = "M" if np.isnan(low) else "L"
    return "".join(steps)
