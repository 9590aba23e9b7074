"""The findings and reports of the sparse calls."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from unmar import plot
from unmar._labels import listing
from unmar._report import comparison_figures, sparse_figures
from unmar._report.page import Page, counted, readable
from unmar._sparse.compare import Comparison, study_of
from unmar._sparse.results import (
    Details,
    SparseMeanResult,
    SparsePCAResult,
    SpikeResult,
    details_of,
)

Result = SparseMeanResult | SparsePCAResult | SpikeResult | Comparison


def page(result: Result) -> Page:
    return SparseFindings(result).page()


def _names(labels: Any, count: int) -> pd.Index:
    return pd.RangeIndex(count) if labels is None else pd.Index(labels).to_flat_index()


def _listed(names: Iterable[Any]) -> str:
    """ ": a, b and 3 more", or nothing."""
    shown = listing([readable(name) for name in names], 8)
    return f": {shown}" * bool(shown)


@dataclass
class SparseFindings:
    """A result in words and tables. `descriptions` has a row of text for each feature."""

    result: Result
    descriptions: pd.DataFrame | None = None

    @property
    def _details(self) -> Details:
        return details_of(self.result)

    @cached_property
    def _vectors(self) -> np.ndarray:
        """The result's estimate, with a column for each feature."""
        names = "components", "direction", "mean", "effect"
        return np.atleast_2d(
            next(getattr(self.result, x) for x in names if hasattr(self.result, x))
        )

    @cached_property
    def _columns(self) -> pd.Index:
        return _names(self._details.labels.columns, self._vectors.shape[1])

    @cached_property
    def _ranked(self) -> pd.DataFrame:
        """The chosen features, strongest first. A comparison lists the others after them."""
        result, vectors = self.result, self._vectors
        if isinstance(result, Comparison):
            order = np.argsort(np.asarray(result.p_values), kind="stable")
            every = {
                "effect": vectors[0],
                "p_value": np.asarray(result.p_values),
                "q_value": np.asarray(result.q_values),
                "differs": np.isin(np.arange(len(order)), result.support),
            }
            seen = {"seen_a": np.asarray(result.seen_a), "seen_b": np.asarray(result.seen_b)}
            if any(np.ptp(counts) for counts in seen.values()):
                every |= seen
        elif isinstance(result, SparseMeanResult):
            every = {"mean": vectors[0], "z": np.asarray(result.z_scores)}
            order = result.support[np.argsort(-np.abs(every["z"][result.support]))]
        else:
            rows, columns = np.nonzero(vectors)
            order = np.lexsort([-np.abs(vectors[rows, columns]), rows])
            return pd.DataFrame(
                {
                    "component": [f"PC{row + 1}" for row in rows[order]],
                    "feature": self._columns[columns[order]],
                    "loading": vectors[rows, columns][order],
                }
            )
        return pd.DataFrame({"feature": self._columns, **every}).iloc[order].reset_index(drop=True)

    @property
    def _chosen(self) -> pd.DataFrame:
        return self._ranked.query("differs") if "differs" in self._ranked else self._ranked

    def features(self) -> pd.DataFrame:
        """The features, strongest first, with what the file says of them."""
        ranked, more = self._ranked, self.descriptions
        if more is None:
            return ranked
        more = more.reindex(ranked["feature"]).reset_index(drop=True)
        return pd.concat([ranked, more.drop(columns=ranked.columns, errors="ignore")], axis=1)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Every sample. A weight of 1 is that of a fully trusted one."""
        result, details, flagged = self.result, self._details, np.asarray(self.result.outlier_rows)
        weights = study_of(result).precision if isinstance(result, Comparison) else result.weights
        weights = np.asarray(weights, float)
        columns = {
            "sample": _names(details.labels.index, len(weights)),
            "outlier": flagged,
            "weight": (weights / weights.max()).round(4),
        }
        for name in "row_score", "score_distance", "orthogonal_distance":
            if hasattr(result, f"{name}s"):
                columns[name] = np.asarray(getattr(result, f"{name}s"))
        if isinstance(result, SparsePCAResult):
            columns |= {f"PC{i}": each for i, each in enumerate(np.asarray(result.scores).T, 1)}
        if details.groups is not None:
            columns["group"] = details.groups
        if isinstance(result, Comparison):
            columns["mislabelled"] = np.asarray(result.mislabelled)
        columns["subgroup"] = np.asarray(result.subgroups)
        columns["test"], columns["features"] = np.full((2, len(weights)), "", object)
        for reason in result.reasons:
            columns["test"][reason.row] = reason.test
            columns["features"][reason.row] = ", ".join(map(str, reason.features))
        rows, places = details.wild_cells.T
        cells = pd.Series(self._columns[places].map(str), rows).groupby(level=0).agg(", ".join)
        return (
            pd.DataFrame(columns).assign(wild_cells=cells.astype(object)).fillna({"wild_cells": ""})
        )

    @cached_property
    def _worst(self) -> pd.DataFrame:
        keys = [key for key in ("outlier", "mislabelled", "row_score") if key in self.samples]
        return self.samples.sort_values("weight").sort_values(keys, ascending=False, kind="stable")

    @cached_property
    def _subgroups(self) -> list[tuple[pd.Series, str]]:
        """The samples of each, and the answer without them."""
        samples = self.samples
        return [
            (samples["sample"][samples["subgroup"] == number], answer)
            for number, answer in enumerate(self._details.without, 1)
        ]

    def summary(self) -> dict[str, Any]:
        """The findings for a program to read."""
        facts: dict[str, Any] = {
            "features": self._chosen["feature"].tolist(),
            "flagged_rows": len(self.result.reasons),
            "subgroups": [
                {"samples": list(map(str, members)), "without": answer}
                for members, answer in self._subgroups
            ],
        }
        names = "detected", "p_value", "statistic", "assumptions", "explained_variance_ratio"
        if isinstance(self.result, Comparison):
            study = study_of(self.result)
            facts["between"] = [str(name) for name in study.between]
            facts["fdr"] = study.fdr
            facts["covariates"] = [each.name for each in study.covariates]
        for name in "method", *names:
            if hasattr(self.result, name):
                value = np.asarray(getattr(self.result, name)).tolist()
                facts[name] = value if value == value else None
        return facts

    def _of_features(self) -> list[str]:
        result, chosen = self.result, self._chosen

        def some(part: pd.DataFrame) -> str:
            return f"{counted(len(part), 'feature')} of {len(self._columns):,}"

        names = _listed(chosen["feature"])
        if isinstance(result, Comparison):
            study = study_of(result)
            first, second = map(readable, study.between)
            lines = [
                f"{first} and {second} differ in {some(chosen)}, at a false discovery rate of "
                f"{100 * study.fdr:g}%{names}."
            ]
            up = int((chosen["effect"] > 0).sum())
            lines.append(
                f"A positive effect means higher in {first}. Of these features, {up:,} are higher "
                f"in {first} and {len(chosen) - up:,} in {second}."
                if len(chosen)
                else f"A positive effect means higher in {first}."
            )
            if study.covariates:
                lines.append(f"Adjusted for {listing(study.covariates, 12)}.")
            return lines + self._of_absent()
        if isinstance(result, SparseMeanResult):
            return [f"The mean departs from the reference in {some(chosen)}{names}."]
        if isinstance(result, SparsePCAResult):
            parts = chosen.groupby("component", sort=False)
            return [
                f"{name} rests on {some(part)} and explains {share:.2%} of the "
                f"variance{_listed(part['feature'])}."
                for (name, part), share in zip(parts, result.explained_variance_ratio, strict=False)
            ] or ["No column varies, so there is no component."]
        chance = f" (p = {result.p_value:.2g})" * bool(np.isfinite(result.p_value))
        return [
            f"There is a sparse component{chance}, in {names[2:]}."
            if result.detected
            else f"No sparse component stands out from what noise and bad rows can do{chance}.",
            f"Assumed: {result.assumptions}",
        ]

    def _of_absent(self) -> list[str]:
        """The features of a comparison that only one group has."""
        ranked = self._ranked
        absent = ranked[comparison_figures.in_one_group(ranked)]
        if absent.empty:
            return []
        start = f"Seen in one group only: {counted(len(absent), 'feature')}"
        if absent["effect"].isna().all():
            return [
                f"{start}, which could not be tested. If a gap means that a feature was not "
                'detected, pass the raw values with `transform="intensities"`.'
            ]
        listed = absent[absent["differs"]]["feature"]
        return [f"{start}, of which {len(listed):,} too abundant for chance{_listed(listed)}."]

    def _of_samples(self) -> list[str]:
        samples, n = self._worst, len(self._worst)
        bad = samples.query("outlier")["sample"]
        verb = "was" if len(bad) == 1 else "were"
        lines = [f"{len(bad):,} of {n:,} samples {verb} set aside as bad{_listed(bad)}."]
        if len(bad) >= max(3, 0.05 * n):
            lines.append(
                "A small subtype or batch can look like bad samples: check what these have in "
                "common, and name any known classes with `groups`."
            )
        if "mislabelled" in samples and len(astray := samples.query("mislabelled")["sample"]):
            look = "looks" if len(astray) == 1 else "look"
            lines.append(
                f"{counted(len(astray), 'sample')} {look} like the other group, and may be "
                f"mislabelled{_listed(astray)}."
            )
        option = "covariates" if isinstance(self.result, Comparison) else "groups"
        for number, (members, answer) in enumerate(self._subgroups, 1):
            lines.append(
                f"Subgroup {number} stands apart, and its {len(members):,} samples were kept as a "
                f"subtype or batch{_listed(members)}. Without them, {answer}."
            )
        if self._subgroups:
            lines.append(f"If you know what sets a subgroup apart, name it with `{option}`.")
        if cells := len(self._details.wild_cells):
            lines.append(f"Left out, in samples that were kept: {counted(cells, 'wild cell')}.")
        return lines

    def page(self) -> Page:
        result, samples = self.result, self.samples
        page = Page("unmar report", self._of_features() + self._of_samples())
        if isinstance(result, SparsePCAResult):
            page.figure(partial(plot.loadings, result), "The features of the first components.")
            page.figure(partial(sparse_figures.scores, samples), "The samples on the components.")
            page.figure(
                partial(plot.outlier_map, result),
                "The samples. Those high up do not fit the components, and those far to the right "
                "take them to an extreme; one ordinary sample in a hundred passes each dashed "
                "line. The lines do not decide what is set aside: a subtype may lie beyond them, "
                "and a sample within them may stand out in a few other features.",
            )
        elif isinstance(result, Comparison):
            comparison_figures.add_to(page, study_of(result), self._ranked, samples, self._columns)
        elif len(self._chosen):
            bars = partial(sparse_figures.bars, self._chosen.head(40))
            page.figure(bars, "The chosen features, strongest first.")
        page.figure(partial(sparse_figures.weights, samples), "How much each sample counts.", 3)
        features = self.features()
        if isinstance(result, Comparison):
            first, second = study_of(result).between
            absent = comparison_figures.in_one_group(features) & features["differs"]
            titles = {"seen_a": f"seen in {first}", "seen_b": f"seen in {second}"}
            features = features.rename(columns=titles)
            sides = np.sign(features["effect"]).map({1: str(first), -1: str(second)}).fillna("")
            features.insert(2, "higher in", sides, allow_duplicates=True)
            note = "Those that differ, with the number of samples that have a value."
            page.table("Seen in one group only", _titled(features[absent].head(30)), note)
        page.table("Features", _titled(features.head(30)), "features.csv lists them all.")
        wanted = ["sample", "group", "outlier", "mislabelled", "row_score", "test", "features"]
        worst = _titled(self._worst.head(15).filter(wanted))
        page.table("Strangest samples", worst, "samples.csv lists them all.")
        return page


def _titled(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns=lambda name: str(name).replace("_", " "))
