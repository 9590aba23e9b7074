"""A page of findings, figures and tables. Text is escaped, and nothing is loaded from outside."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._blocks.writing import drafted

_STYLE = """
body{font:16px/1.5 system-ui,sans-serif;color:#1c2330;background:#fff;margin:2rem auto;
max-width:1040px;padding:0 1rem;overflow-wrap:anywhere}
h1{font-size:1.5rem;margin-bottom:.5rem}h2{font-size:1.15rem;margin:2rem 0 .3rem}
.finding{background:#f1f5fa;border-left:4px solid #2563a8;padding:.2rem 1rem}
.finding p{margin:.45rem 0}.finding p:first-child{font-size:1.15rem;font-weight:600}
.warning{background:#fdf3e3;border-left:4px solid #e08a1e;padding:.5rem 1rem}
figure{margin:1.5rem 0}img{max-width:100%}figcaption,.note{color:#555e6c;font-size:.9rem}
.table{overflow-x:auto}table{border-collapse:collapse;font-size:.9rem;overflow-wrap:normal}
th,td{padding:.2rem .8rem;border-bottom:1px solid #e3e6ea;text-align:left}
.number{text-align:right;font-variant-numeric:tabular-nums}video{width:100%}
@media screen{.table:has(tr:nth-child(27)){max-height:30rem}
th{position:sticky;top:0;background:#fff}.wide{overflow-x:auto}.wide>img{min-width:880px}}
@media screen and (max-width:900px){td{white-space:nowrap}
.wide:has(>img)+figcaption::before{content:"Scroll sideways for the rest. ";font-weight:600}}
@media print{body{font-size:10pt;margin:0;print-color-adjust:exact}.table{overflow:visible}
th,td{padding:.1rem .3rem}td:not(.number){overflow-wrap:break-word}
.table:has(th:nth-child(8)) td:not(.number){overflow-wrap:anywhere}
figure,tr{break-inside:avoid}h2,h2+p{break-after:avoid}}
"""
_LARGEST_PICTURE = 350_000
"""In bytes. Eight such pictures in base64 keep a report under 5 MB, which mail accepts."""


def readable(value: Any, timed: bool = False) -> str:
    """A number, timestamp or label, as in a sentence. If `timed`, midnight keeps its hour."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    if isinstance(value, pd.Timestamp):
        whole_day = not timed and value == value.normalize()
        return str(value).removesuffix(" 00:00:00" if whole_day else ":00")
    text = str(value)
    return text if len(text) <= 80 else f"{text[:79]}\u2026"


def readable_all(values: Iterable[Any]) -> list[str]:
    """`readable`, but midnight keeps its hour among times of day: alone it reads as a whole day."""
    values = list(values)
    timed = any(isinstance(x, pd.Timestamp) and x != x.normalize() for x in values)
    return [readable(value, timed) for value in values]


def counted(count: int, noun: str) -> str:
    """ "1 row", "2 rows" or "no rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"


class Page:
    """Collects the parts of a report in order."""

    def __init__(self, title: str, finding: Iterable[str], cautions: Iterable[str] = ()) -> None:
        self.title, self.finding, self.cautions = title, list(finding), list(cautions)
        self.rerun = ""
        """The call or the command that follows a review, if the page can save one."""
        self._parts: list[str] = []

    def figure(
        self,
        draw: Callable[[Any], object],
        caption: str,
        height: float = 4,
        panels: int = 1,
        photo: bool = False,
    ) -> None:
        """Add what `draw` puts on one axes, or on a row of `panels` axes."""
        from matplotlib.figure import Figure  # slow to import, and not every report needs it

        figure = Figure(figsize=(10.4, height), layout="constrained")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(figure.subplots(1, panels))
            for form in ("png", "jpeg")[photo:]:  # a busy picture is far smaller as JPEG
                picture = io.BytesIO()
                figure.savefig(picture, format=form, dpi=130)
                if picture.tell() < _LARGEST_PICTURE:
                    break
        source = f"data:image/{form};base64,{base64.b64encode(picture.getvalue()).decode()}"
        self._parts.append(
            '<figure><div class="wide">'
            f'<img src="{source}" alt="{escape(caption.split(". ")[0])}"></div>'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def markup(self, html: str) -> None:
        """Add HTML as it is. The caller has escaped any text in it."""
        self._parts.append(html)

    def table(self, title: str, frame: pd.DataFrame, note: str, links: Sequence[str] = ()) -> None:
        """Add a table, unless it is empty. `links` holds attributes for each row's first cell."""
        if frame.empty:
            return
        styles = [' class="number"' * (dtype.kind in "iuf") for dtype in frame.dtypes]

        def line(tag: str, cells: Iterable[str], link: str | None = None) -> str:
            texts = [escape(cell) for cell in cells]
            texts[0] = f"<a {link}>{texts[0]}</a>" if link else texts[0]
            pairs = zip(styles, texts, strict=True)
            return "".join(f"<{tag}{style}>{text}</{tag}>" for style, text in pairs)

        columns = (readable_all(column) for _, column in frame.items())
        linked = zip_longest(zip(*columns, strict=True), links)
        rows = "".join(f"<tr>{line('td', cells, link)}</tr>" for cells, link in linked)
        self._parts.append(
            f'<h2>{escape(title)}</h2><p class="note">{escape(note)}</p><div class="table"><table>'
            f"<thead><tr>{line('th', readable_all(frame.columns))}</tr></thead>{rows}</table></div>"
        )

    def notes(self, title: str, lines: Iterable[str]) -> None:
        if items := "".join(f"<li>{escape(line)}</li>" for line in lines):
            self._parts.append(f'<h2>{escape(title)}</h2><ul class="note">{items}</ul>')

    def write(self, path: Path) -> None:
        title, finding = escape(self.title), "".join(f"<p>{escape(x)}</p>" for x in self.finding)
        warned = [f'<p class="warning">{escape(line)}</p>' for line in self.cautions]
        text = (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width,initial-scale=1">'
            + f'<meta name="rerun" content="{escape(self.rerun)}">'
            * bool(self.rerun)
            + f"<title>{title}</title><style>{_STYLE}</style></head><body>\n"
            f'<h1>{title}</h1>\n<div class="finding">{finding}</div>\n'
            + "\n".join(warned + self._parts)
            + "\n</body></html>\n"
        )
        with drafted(path) as draft:
            draft.write_text(text, encoding="utf-8")
