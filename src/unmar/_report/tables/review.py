"""The section of the report in which people decide: the files of `web`, inlined with the data."""

from html import escape
from importlib.resources import files
from string import Template

from unmar._report.tables.contents import Contents
from unmar._report.tables.marks import key
from unmar._report.tables.still import stills

_SCRIPTS = (
    *("data", "text", "rows", "decisions", "effects", "saving"),
    *("chart", "gestures", "viewer", "evidence", "queue", "review"),
)
"""They run as one module, and each uses only those before it."""


def link(column: int) -> str:
    """The attributes of a link to the chart of a column."""
    return f'href="#review" data-show="{column}"'


def _read(path: str) -> str:
    return files(__package__).joinpath(f"web/{path}").read_text("utf-8")


def section(contents: Contents) -> str:
    timed = contents.found.timed
    library = f"/*\n{_read('uplot/LICENSE')}\n*/\n{_read('uplot/uPlot.iife.min.js')}"
    return Template(_read("review.html")).substitute(
        style=_read("uplot/uPlot.min.css") * timed + _read("style.css"),
        key=key(lines=timed),
        cuts=escape(" ".join(contents.cuts())),
        stills=stills(contents) if timed else "",
        data=contents.packed,
        library=library * timed,
        scripts="\n".join(_read(f"{name}.js") for name in _SCRIPTS),
    )
