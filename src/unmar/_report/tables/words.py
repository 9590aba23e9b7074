"""What `decompose` found and what it changed, as a person would say it."""

import math
from typing import Any

import numpy as np
import pandas as pd

from unmar._cells.ordered import Markov
from unmar._labels import listing
from unmar._report.page import counted, readable, readable_all
from unmar._tables.findings import Findings, names_at

_TOLD_EVENTS = 3
"""The opening lines name so many lasting events. The list below them has more."""
HOLDS = {
    True: "This page draws the series, so it holds their values: share it as you would the table.",
    False: "This page holds the flagged cells and rows, and only the distributions of the rest.",
}
"""By whether the rows are in time order."""


def _column(found: Findings, place: int) -> str:
    names = found.cells.labels.columns
    return f"column {place}" if names is None else f'"{readable(names[place])}"'


def _when(found: Findings, start: int, end: int) -> str:
    near = np.clip([start, end, start - 1, end + 1], 0, found.cells.shape[0] - 1)
    names = names_at(found.series.labels.index, near)
    timed = isinstance(names, pd.DatetimeIndex)
    first, last = readable_all(names.tz_localize(None) if timed else names)[:2]
    if start == end:
        return f"{'at' if timed else 'in row'} {first}"
    row = "" if timed else "row "
    return f"from {row}{first} to {row}{last}"


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def event_sentence(found: Findings, event: Any) -> str:
    """Tell a line of `Findings.event_places`."""
    when, size, high = _when(found, event.start, event.end), abs(event.size), event.size > 0
    if event.column < 0 and event.kind == "empty":
        return _sentence(f"every column was empty {when}")
    if event.column < 0 and event.kind == "outage":
        whole = size >= found.cells.shape[1]
        return _sentence(f"{'everything was' if whole else f'{size:,.0f} columns were'} out {when}")
    if event.column < 0:
        return _sentence(f"the whole {found.row_word} was strange {when}")
    by = f" by about {readable(size)}" if size > 0 else ""
    off = (
        f"{readable(size)} {'above' if high else 'below'} what was expected" if size > 0 else "off"
    )
    told = {
        "stuck": f"was stuck {when}",
        "empty": f"was empty {when}",
        "limit": f"was outside its limits {when}",
        "unusual": f"was unusually {'high' if high else 'low'}{by} {when}",
        "shift": f"was shifted {'up' if high else 'down'}{by} {when}",
        "drift": f"drifted {when}, and ended about {off}",
        "spike": f"was {'up to ' * (event.end > event.start)}{off} {when}",
    }
    return _sentence(f"{_column(found, event.column)} {told[event.kind]}") + " It is bad." * (
        event.grade == "bad"
    )


def spikes_sentence(found: Findings, spikes: pd.DataFrame) -> str:
    """Sum up the events that do not last."""
    columns, counts = np.unique(spikes["column"][spikes["column"] >= 0], return_counts=True)
    where = [f"in {_column(found, column)}" for column in columns[:1]]
    if len(columns) > 1:
        busiest = _column(found, columns[counts.argmax()])
        where = [f"in {len(columns):,} columns, most often {busiest} ({counts.max():,})"]
    if whole := len(spikes) - counts.sum():
        where.append(f"in whole {found.row_word}s" + f" ({whole:,})" * bool(where))
    if spikes.empty:
        return "There were no spikes."
    single = len(spikes) == 1
    what = "was 1 spike or run" if single else f"were {len(spikes):,} spikes or runs"
    return f"There {what} of flags, {', and '.join(where)}."


def undecided_events(found: Findings) -> pd.DataFrame:
    """The lasting ones first, since cleaning leaves them to a person, and each sort worst first."""
    events = found.event_places[found.event_places["decision"] == ""]
    return events.sort_values("kind", key=lambda kinds: kinds == "spike", kind="stable")


def _events(found: Findings) -> list[str]:
    events = undecided_events(found)
    lasting, spikes = (events[(events["kind"] == "spike") == brief] for brief in (False, True))
    if len(lasting):
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in lasting["kind"].value_counts().items())
        lines = [f"Found {counted(len(lasting), 'lasting event')}: {kinds}."]
        lines += [event_sentence(found, x) for x in lasting.head(_TOLD_EVENTS).itertuples()]
    elif found.row_word == "period":
        lines = ["Lasting faults are not looked for in a series that is folded by `period`."]
        return [spikes_sentence(found, spikes), *lines]
    elif found.review is not None:
        lines = ["No lasting events are left to decide."]
    else:
        lines = ["No lasting events were found: nothing stuck, shifted, drifting, empty or out."]
    return [*lines, spikes_sentence(found, spikes)]


def _flags(found: Findings, worst_rows: pd.DataFrame) -> list[str]:
    word, cells, observed = found.row_word, found.flagged_cells, found.cells.n_observed
    wide = found.rows.shape[1] > 1  # the row of a single series is its cell
    rows = f" and {found.flagged_rows:,} of {found.rows.shape[0]:,} whole {word}s" * wide
    lines = [
        f"{cells:,} of {observed:,} cells ({cells / max(observed, 1):.2%}){rows} break the pattern "
        "of the data."
    ]
    if cells:
        worst = found.worst_cells.head(1).to_dict("records")[0]
        opening = names_at(found.cells.labels.index, np.arange(min(found.cells.shape[0], 2)))
        row = readable_all([worst["row"], *opening])[0]
        at = "at" if isinstance(worst["row"], pd.Timestamp) else "in row"
        expected = readable(worst["expected"])
        lines.append(
            f'The worst cell is "{readable(worst["column"])}" {at} {row}: it '
            f"holds {readable(worst['observed'])}"
            + (f" where about {expected} is expected." if expected else ".")
        )
    chance = math.erfc(found.model.fitted.shown.threshold / math.sqrt(2)) * observed
    if 0 < cells <= 3 * chance and not found.faults:
        lines.append(f"Noise alone would flag about {chance:,.0f} cells, so the data may be clean.")
    if wide and (names := readable_all(worst_rows[word])[: min(found.flagged_rows, 3)]):
        lines.append(f"The strangest {word}{'s are' if names[1:] else ' is'} {listing(names)}.")
    return lines


def _cleaning(found: Findings) -> str:
    """What differs between the table and `cleaned`, and what is flagged and yet the same."""
    repair, sums = found.model.repair, found.sums
    changed, empty = int(sums.changed.sum()), int(sums.unfilled.sum())
    noun = "flagged cell" if repair.replaced else "bad cell"
    if repair.mode == "blank":
        text = f"Cleaning emptied {counted(changed, noun)}, and filled nothing."
    else:
        verb = "replaced" if found.review is None else "replaced, corrected or blanked"
        filled = counted(int(sums.gaps.sum()) - empty, "gap")
        text = f"Cleaning {verb} {counted(changed, noun)} and filled {filled}."
        text += " Values below a detection limit were estimated." * bool(sums.censored.any())
        text += f" It left {counted(empty, 'gap')} empty." * bool(empty)
    if kept := int(np.delete(found.column_flags - sums.changed, repair.protected).sum()):
        if repair.mode == "gaps":
            text += f' It kept {counted(kept, "flagged cell")}, as `repair="gaps"` asks.'
        elif repair.mode == "all":
            text += f" It kept {counted(kept, 'flagged cell')}, for want of a better value."
        else:
            text += (
                f" It kept {counted(kept, 'suspect cell')}, which may be true: "
                '`repair="all"` replaces those too.'
            )
    if repair.protected:
        names = listing([_column(found, place) for place in repair.protected])
        text += f" It changed nothing in {names}, as `protect` asks."
    return text


def _review(found: Findings) -> list[str]:
    if found.review is None:
        return []
    decisions = found.review.lines["decision"]
    counts = ", ".join(f"{n:,} {decision}" for decision, n in decisions.value_counts().items())
    return [f"Followed the review's {counted(len(decisions), 'decision')}: {counts}."]


def finding(found: Findings, worst_rows: pd.DataFrame) -> list[str]:
    """The opening lines. `worst_rows` has the strangest first."""
    lines = [*_flags(found, worst_rows), *_review(found), _cleaning(found)]
    if found.timed:
        return [*_events(found), *lines]
    return [
        *lines,
        "No events were looked for, as the rows were not taken to be in time order: if they are, "
        "pass `ordered=True`.",
    ]


def prediction(found: Findings) -> list[str]:
    """Where the expected values come from, and how much the components explain."""
    model, word = found.model.fitted.shown, found.row_word
    cells, others = found.model.cells, found.cells.shape[1] > 1
    if cells is not None and isinstance(cells.predictor, Markov):
        sources = ["the other columns"] * others + ["its neighbours in time"]
        sources += ["the same time of other days, weeks or years"] * bool(
            len(cells.predictor.timeline.periods)
        )
        how = f"Each cell was predicted from {', from '.join(sources)}, by a Markov field."
    elif cells is not None and cells.predictor is not None and others:
        how = "Each cell was predicted from the other columns, by mixtures of t distributions."
    elif model.rank:
        how = f"Each cell was predicted from the rest of its {word}, by the components."
    else:
        how = "Nothing else predicts a cell, so each column was judged by itself."
    pattern = "The columns share no component above the noise."
    if model.rank:
        pattern = (
            f"The {'saved ' * found.applied}low-rank part has {counted(model.rank, 'component')}, "
            f"accounting for {model.explained_share:.0%} of a typical column's variation"
            f"{' in the rows that it was fitted to' * found.applied}."
        )
    return [how, pattern]
