"""The report on a table or a time series."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from unmar import plot
from unmar._labels import listing
from unmar._report.findings import Findings, Parts
from unmar._report.page import Page, counted, readable
from unmar.plot._charts import draw_series
from unmar.plot._style import axes_or_new

_PARTS = (
    "The data as a sum. The low-rank part is the pattern that the columns share, and the sparse "
    "part is what breaks it. A large table is shown by evenly spaced rows and columns."
)


def finding(found: Findings) -> list[str]:
    """What was found, in plain words."""
    table, result, word = found.table, found.result, found.row_word
    gaps = int(np.isnan(table.values).sum())
    cells, bad = len(found.outliers), found.rows[found.rows["outlier"]]
    lines = [
        f"{counted(cells, 'cell').capitalize()} of {table.values.size - gaps:,} "
        f"({cells / max(table.values.size - gaps, 1):.2%}) and "
        f"{counted(len(bad), 'whole ' + word)} "
        f"of {len(found.rows):,} break the pattern of the data."
    ]
    if cells:
        worst = found.outliers.iloc[0]
        timed = isinstance(worst["row"], pd.Timestamp)
        place = (
            f'"{readable(worst["column"])}" {"at" if timed else "in row"} {readable(worst["row"])}'
        )
        counts = found.outliers["column"].value_counts()
        where = (
            f' Column "{readable(counts.index[0])}" has the most flags ({counts.iloc[0]:,}).'
            * (len(counts) > 1)
        )
        lines.append(
            f"The worst cell is {place}: it "
            f"holds {readable(worst['observed'])} where about {readable(worst['expected'])} is "
            f"expected.{where}"
        )
    chance = 2 * ndtr(-result.threshold) * (table.values.size - gaps)
    if 0 < cells <= 3 * chance:
        lines.append(f"Noise alone would flag about {chance:,.0f} cells, so the data may be clean.")
    if len(bad):
        names = [readable(name) for name in bad.nlargest(3, "row_score")[word]]
        lines.append(
            f"The strangest {word}{'s are' if len(names) > 1 else ' is'} {listing(names)}."
        )
    if result.rank:
        lines.append(
            f"The pattern has {counted(result.rank, 'component')}, accounting for "
            f"{result._fitted.model.explained_share:.0%} of a typical column's variation."
        )
    else:
        lines.append("The columns share no pattern above the noise, so each was judged by itself.")
    if filled := gaps - int(np.isnan(found.expected[np.isnan(table.values)]).sum()):
        lines[-1] += f" The cleaned table has {counted(filled, 'gap')} filled from it."
    return lines


def decomposition_page(found: Findings, notes: list[str], cautions: list[str]) -> Page:
    table, result, word = found.table, found.result, found.row_word
    page = Page(f"unmar report: {table.name}", finding(found), cautions)
    counts = found.flagged.sum(axis=0)
    busiest = np.argsort(-counts, kind="stable")

    def add_series(place: int) -> None:
        vectors = (part[:, place] for part in (table.values, found.expected, found.flagged))
        drawing: Any = (table.row_names(), *vectors, table.columns[place])
        page.figure(
            lambda ax: draw_series(axes_or_new(ax), *drawing),
            f"{readable(table.columns[place])}, beside the values that the pattern expects.",
            3,
        )

    for place in busiest[: 3 if found.folding else 0]:
        add_series(place)
    page.figure(
        partial(plot.flags, result),
        f"Where the flags are. A cell is flagged when it lies more than {result.threshold:g} "
        f"standard deviations from what the rest of its {word} predicts.",
        float(np.clip(1.6 + 0.15 * result._blocks.shape[1], 2.5, 5.5)),
    )
    if not found.folding and counts.any():
        add_series(busiest[0])
    page.figure(partial(plot.parts, result), _PARTS, 5, panels=3)

    def pair(axes: Any) -> None:
        plot.spectrum(result, axes[0])
        plot.outlier_map(result, axes[1])

    page.figure(
        pair,
        f"Components and {word}s. Left: components above the noise floor are kept. Right: {word}s "
        "high up do not fit the pattern, and those far to the right take it to an extreme.",
        panels=2,
    )
    if result.rank:
        page.figure(
            partial(plot.loadings, result), "Which columns move together in each component."
        )
    page.table("Worst cells", found.outliers.head(20), "outliers.csv lists them all.")
    page.table(
        f"Strangest {word}s",
        found.rows.nlargest(15, "row_score").rename(columns=lambda name: name.replace("_", " ")),
        f"A {word} is an outlier above a score of {result.row_threshold:.1f}. scores.csv has all.",
    )
    shown = busiest[: min(10, np.count_nonzero(counts))]
    if len(counts) > 1:
        by_column = {
            "column": [table.columns[place] for place in shown],
            "flagged cells": counts[shown],
        }
        page.table(
            "Columns with most flags",
            pd.DataFrame(by_column),
            "A run of flags often means a faulty source.",
        )
    page.notes("How the file was read and fitted", [*notes, result.convergence.message])
    return page


def exact_finding(parts: Parts) -> list[str]:
    share = parts.flagged.sum() / np.count_nonzero(~np.isnan(parts.table.values))
    lines = [
        f"The low-rank part has rank {parts.result.rank}, and the sparse part touches {share:.1%} "
        "of the cells.",
        parts.result.convergence.message,
    ]
    if share > 0.4:
        lines.append(
            "So full a sparse part means noise in every cell: run without --exact to "
            "find the outliers."
        )
    return lines


def exact_page(parts: Parts, notes: list[str], cautions: list[str]) -> Page:
    page = Page(f"unmar report: {parts.table.name}", exact_finding(parts), cautions)
    page.figure(partial(plot.parts, parts.result), _PARTS, 5, panels=3)
    page.figure(
        partial(plot.convergence, parts.result),
        "The duality gap. It bounds how far the objective is above the best possible.",
        3,
    )
    page.notes("How the file was read", notes)
    return page
