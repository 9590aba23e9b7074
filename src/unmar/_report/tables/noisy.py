"""The parts of the report on a `Decomposition`, in their order."""

import numpy as np
import pandas as pd

from unmar._report.page import Page, counted
from unmar._report.tables import maps, review, words
from unmar._report.tables.contents import Contents, fitting_contents
from unmar._report.tables.distributions import distributions
from unmar._tables.decomposition import Decomposition, findings_of
from unmar._tables.findings import Findings, names_at
from unmar._views.states import STATES

_WORST_CELLS = 20
_FEWEST_ROWS, _LONGEST_TABLE = 10, 300
"""Longer lists belong in the files beside the report."""
_CALLS = {
    False: 'unmar.decompose(table, review="review.csv")  # with your other options as before',
    True: 'model.decompose(table, review="review.csv")',
}
"""What follows a review, by whether the model was fitted earlier."""


def noisy_page(result: Decomposition) -> Page:
    """A series is drawn. Of rows in no order the page holds the flagged ones, and distributions."""
    found = findings_of(result)
    rows = _strangest_rows(found)
    page = Page("unmar report", words.finding(found, rows))
    page.rerun = _CALLS[found.applied]
    page.markup(f'<p class="note">{words.HOLDS[found.timed]}</p>')
    contents = fitting_contents(found)
    page.markup(review.section(contents))
    _add_worst_cells(page, contents)
    if not found.timed:
        page.markup(distributions(found))
    page.markup(maps.flag_map(found))
    _add_columns(page, found, contents.columns if found.timed else np.empty(0))
    if found.rows.shape[1] > 1:
        _add_rows(page, found, rows, result.row_threshold)
    ended = "The model was fitted earlier: " * found.applied + result.convergence.message
    page.notes("How the model was fitted", [*words.prediction(found), *result.notes, ended])
    if found.timed:
        page.markup(maps.parts_map(found))
    if result.rank:
        page.markup(maps.loadings_map(found))
    return page


def _add_worst_cells(page: Page, contents: Contents) -> None:
    found, labels = contents.found, contents.found.series.labels
    cells = contents.flagged.head(_WORST_CELLS)
    table = cells[["row", "column", "given", "expected", "cleaned", "z"]].assign(
        row=names_at(labels.index, cells["row"].to_numpy()),
        column=names_at(labels.columns, cells["column"].to_numpy()),
        state=np.take(STATES, cells["state"]),
    )
    listed = len(found.worst_cells)
    extent = "them all" if listed == found.flagged_cells else f"the worst {listed:,}"
    page.table("Worst cells", table, f"outliers.csv, or worst_cells in Python, lists {extent}.")


def _strangest_rows(found: Findings) -> pd.DataFrame:
    """The flagged rows, strangest first, and in a series the next ones if those are few."""
    count = int(np.clip(found.flagged_rows, _FEWEST_ROWS * found.timed, _LONGEST_TABLE))
    kept = [found.row_word, "row_score", "outlier", "flagged_cells", "strange_columns"]
    worst = None
    for rows in found.row_tables():
        worst = pd.concat([worst, rows[kept]]).nlargest(count, "row_score")
    assert worst is not None
    return worst


def _add_rows(page: Page, found: Findings, rows: pd.DataFrame, threshold: float) -> None:
    word, flagged = found.row_word, found.flagged_rows
    cut = f" These are the strangest {len(rows):,}." * (flagged > len(rows))
    page.table(
        f"Strangest {word}s",
        rows.rename(columns=lambda name: name.replace("_", " ")),
        f"A {word} is an outlier above a score of {threshold:.1f}, which holds for "
        f"{counted(flagged, word)}.{cut} scores.csv, or reasons in Python, has all.",
    )


def _add_columns(page: Page, found: Findings, linked: np.ndarray) -> None:
    places = np.argsort(-found.column_flags, kind="stable")[:_LONGEST_TABLE]
    cut = len(places) < len(found.column_flags)
    units = " (in transformed units)" * bool(found.model.preparation.transform)
    summary = found.column_summary
    summary = summary.assign(
        suspect=summary["flags"] - summary["changed"],
        filled=found.sums.gaps - found.sums.unfilled,
    )[["suspect", "changed", "gaps", "filled", "noise", "error"]]
    page.table(
        "Columns",
        summary.iloc[places].reset_index(),
        "Suspect cells are flagged and kept. Changed ones are flagged, and were replaced, "
        "corrected or blanked. Noise is what the components "
        f"leave{units}. Error is the root mean square error in predicting a held-out cell, and so "
        "what the fill of a lone gap is likely to be off by."
        + f" These {len(places)} have the most flags: column_summary in Python has all."
        * cut,
        [review.link(place) if place in linked else "" for place in places],
    )
