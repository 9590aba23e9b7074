"""The figures of a comparison."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unmar._report.page import Page, readable
from unmar._report.sparse_figures import colours_of, dots, scatter_samples
from unmar._sparse.compare import Study
from unmar._sparse.study.views import Doubt
from unmar.plot._scatter import name_points
from unmar.plot._style import GREY, RED, SMALL, axes_or_new, plain

_PANELS = 6
# More points in a strip would only overlap.
_MOST_IN_STRIP = 300


def add_to(
    page: Page, study: Study, features: pd.DataFrame, samples: pd.DataFrame, names: pd.Index
) -> None:
    """The features come strongest first, and their `names` in the table's order."""
    groups = samples["group"].astype(str)
    every_colour = colours_of(groups)
    colours = {str(name): every_colour.get(str(name), GREY) for name in study.between}
    page.figure(
        partial(_volcano, features, colours),
        "Each feature's effect against its significance. Those above the dashed line differ. "
        + _scale(study.views.transforms),
    )
    values = study.views.values
    for start in range(0, values.shape[1], _PANELS):
        part = slice(start, min(start + _PANELS, values.shape[1]))
        page.figure(
            partial(_strips, features.iloc[part], values[:, part], samples, colours, _pairs(study)),
            f"Features {part.start + 1} to {part.stop} by significance, in each sample. The values "
            f"are {'as given' if study.views.transforms == {None} else 'transformed'}, and not "
            "adjusted. Lines join pairs; rings mark samples set aside.",
            2.8,
            _PANELS,
        )
    page.figure(
        partial(_map, samples, study.views.places),
        "The samples on the first two principal components of the features that vary most. Samples "
        "that lie together are alike: look for batches, and for a sample among the other group.",
    )
    for doubt in study.views.doubts:
        sample = samples.iloc[doubt.row]
        why = (
            "may be mislabelled: in the strongest features, it lies with the other group"
            if sample["mislabelled"]
            else "was set aside: these features show most how it departs from its group"
        )
        page.figure(
            partial(_evidence, doubt, names[doubt.features], samples, every_colour),
            f"Why {readable(sample['sample'])} {why}. On the right, how far out each sample lies "
            "over all features.",
            3,
            2,
        )


def _scale(transforms: set[str | None]) -> str:
    if transforms == {None}:
        return (
            "No transform was asked for, so an effect is a difference of means in the table's own "
            "units. If those are logarithms to base 2, an effect of 1 is a doubling."
        )
    return (
        ("Where a feature was transformed, an" if None in transforms else "An")
        + " effect is the natural logarithm of the fold change, so 0.69 is a doubling"
        + (", unless the values are near 1 or below." if transforms & {"log1p", "counts"} else ".")
    )


def _evidence(
    doubt: Doubt, names: pd.Index, samples: pd.DataFrame, colours: dict[str, str], axes: Any
) -> None:
    """One sample among those that were kept: in some features, and by its score."""
    profile, scores = map(axes_or_new, axes)
    groups, sample = samples["group"].astype(str), samples.iloc[doubt.row]
    others = ~samples["outlier"] & (samples.index != doubt.row)
    values = pd.DataFrame(doubt.values)
    values -= values[others & (groups == groups[doubt.row])].median()
    across = np.arange(len(names))
    for side, (group, colour) in enumerate(colours.items()):
        own = values[others & (groups == group)].head(_MOST_IN_STRIP)
        style: dict[str, Any] = {
            "color": colour,
            "marker": "os^v"[side % 4],
            "s": 10,
            "alpha": 0.6,
            "lw": 0,
        }
        beside = 0.5 * (side + 0.5) / len(colours) - 0.25
        profile.scatter(np.tile(across + beside, len(own)), own, label=plain(group), **style)
        scores.scatter(own.index, samples["row_score"][own.index], **style)
    label = f"{plain(sample['sample'])} ({plain(sample['group'])})"
    profile.plot(across, values.iloc[doubt.row], "X-", color=RED, linewidth=0.6, label=label)
    profile.set_xticks(across, [plain(x, 14) for x in names], rotation=45, ha="right", size=SMALL)
    profile.set(ylabel="less its group's median")
    profile.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=SMALL)
    scores.plot(doubt.row, sample["row_score"], "X", color=RED)
    scores.set(xlabel="sample", ylabel="row score", ylim=(0, None), xticks=[])


def in_one_group(features: pd.DataFrame) -> pd.Series:
    """Marks the features that only one of the groups has."""
    return (features.filter(["seen_a", "seen_b"]) == 0).sum(axis=1) == 1


def _volcano(features: pd.DataFrame, colours: dict[str, str], ax: Any) -> None:
    features = features.dropna(subset="effect")
    heights = -np.log10(np.maximum(features["p_value"], 1e-300))
    points = np.column_stack([features["effect"], heights])
    differ = features["differs"].to_numpy()
    first, second = (plain(readable(name)) for name in colours)
    dots(ax, points[~differ], GREY, "no clear difference")
    for side, colour, name in zip((1, -1), colours.values(), (first, second), strict=True):
        dots(ax, points[differ & (side * points[:, 0] > 0)], colour, f"higher in {name}")
    if (absent := differ & in_one_group(features).to_numpy()).any():
        label = f"seen in one group only ({absent.sum():,})"
        ax.scatter(
            *points[absent].T, 40, "none", marker="D", edgecolors="black", lw=0.6, label=label
        )
    if differ.any():
        ax.axhline(points[differ, 1].min(), color=GREY, linestyle="--", linewidth=0.8)
    axes_or_new(ax).set(title="Volcano plot", xlabel=f"effect: {first} less {second}")
    ax.set(ylabel="-log10 of the p-value")
    ax.margins(0.08)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    name_points(ax, points[differ][:12], [plain(x) for x in features["feature"][differ].head(12)])


def _pairs(study: Study) -> list[np.ndarray]:
    """The two rows of each level, if a covariate has no larger level."""
    for each in study.covariates:
        if each.is_factor:
            levels = [~each.columns.any(axis=1), *each.columns.T]
            if max(level.sum() for level in levels) == 2:
                return [np.flatnonzero(level) for level in levels]
    return []


def _strips(
    features: pd.DataFrame,
    values: np.ndarray,
    samples: pd.DataFrame,
    colours: dict[str, str],
    pairs: list[np.ndarray],
    axes: Any,
) -> None:
    members = [np.flatnonzero(samples["group"].astype(str) == name) for name in colours]
    across = np.full(len(samples), np.nan)
    for side, rows in enumerate(members):
        across[rows] = side + np.linspace(-0.18, 0.18, len(rows))
    bad = samples["outlier"].to_numpy()
    for ax, name, q, column in zip(
        axes, features["feature"], features["q_value"], values.T, strict=False
    ):
        for pair in pairs:
            ax.plot(across[pair], column[pair], color=GREY, linewidth=0.6, zorder=0)
        ticks = []
        for rows, (group, colour) in zip(members, colours.items(), strict=True):
            shown = rows[:: len(rows) // _MOST_IN_STRIP + 1]
            ax.scatter(across[shown], column[shown], 16, colour, alpha=0.8, linewidths=0)
            seen = np.isfinite(column[rows]).sum()
            ticks.append(plain(group, 11) + f"\n{seen} of {len(rows)}" * int(seen < len(rows)))
        ax.scatter(across[bad], column[bad], 50, "none", edgecolors=RED)
        axes_or_new(ax).set_title(f"{plain(name, 17)}\nq = {q:.1g}", fontsize=SMALL + 1)
        ax.set(xlim=(-0.5, 1.5), xticks=[0, 1], xticklabels=ticks)
        ax.tick_params(labelsize=SMALL)
    for ax in axes[len(features) :]:
        ax.set_visible(False)


def _map(samples: pd.DataFrame, places: np.ndarray, ax: Any) -> None:
    ax.set(title="Map of the samples", xlabel="PC1", ylabel="PC2")
    scatter_samples(samples, places, ax)
