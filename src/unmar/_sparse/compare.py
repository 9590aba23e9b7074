"""`compare`."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from unmar._checks import check_number
from unmar._errors import DataWarning, InputError
from unmar._inputs import on_host
from unmar._labels import listing
from unmar._sparse.features import Features, stacked
from unmar._sparse.groups import Groups, split_off
from unmar._sparse.paper.weights import check_contamination
from unmar._sparse.request import Request
from unmar._sparse.results import Filtered
from unmar._sparse.study.design import Covariate, Design, are_names, covariate, split_covariates
from unmar._sparse.study.dropout import absence_test
from unmar._sparse.study.moderated import Tests, moderated_t
from unmar._sparse.study.screening import screen
from unmar._sparse.study.views import Views, views_of

# Among fewer features, most may well have moved one way.
_FEWEST_FOR_LOADING = 50


@dataclass(frozen=True)
class Study:
    """What the report of a comparison needs, beyond its public attributes."""

    between: tuple[Any, Any]
    fdr: float
    covariates: list[Covariate]
    precision: np.ndarray
    """Each row's weight in the tests."""
    views: Views


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Filtered):
    """The result of `compare`.

    Its rows are those of A followed by those of B, or those of the one table.

    Attributes
    ----------
    support : int ndarray
        The positions of the features whose q-value is at most `fdr`.
    effect : array of shape (n_features,)
        The mean in the first group less that in the second, at equal covariates. After a
        transform, it is the natural logarithm of the fold change. For a feature that is absent
        from one group, it is how far the other lies above the level at which features drop out.
    p_values, q_values : arrays of shape (n_features,)
        Both are 1 for a feature that cannot be tested, such as a constant one.
    seen_a, seen_b : int arrays of shape (n_features,)
        How many of each group's kept rows have a value for the feature.
    outlier_rows_a, outlier_rows_b : bool arrays
        `outlier_rows`, for the rows of each group.
    mislabelled : bool array of shape (n_samples,)
        The rows that look like the other group. They are set aside, unless they are many.
    outlier_rows, row_scores, subgroups, reasons
        As in `SparseMeanResult`.

    Examples
    --------
    >>> A, B = np.random.default_rng(0).normal(size=(2, 20, 100))
    >>> A[0, 50:] += 10
    >>> np.flatnonzero(unmar.compare(A, B).outlier_rows_a)
    array([0])
    """

    support: np.ndarray
    effect: Any
    p_values: Any
    q_values: Any
    seen_a: Any
    seen_b: Any
    outlier_rows_a: Any
    outlier_rows_b: Any
    mislabelled: Any
    row_scores: Any
    _study: Study

    def _facts(self) -> dict[str, object]:
        study = self._study
        facts: dict[str, object] = {"effect": "{} less {}".format(*study.between)}
        if study.covariates:
            facts["adjusted for"] = ", ".join(map(str, study.covariates))
        order = np.argsort(np.asarray(self.p_values)[self.support], kind="stable")
        facts[f"differ at q <= {study.fdr:g}"] = self._names(self.support[order])
        if absent := np.sum((np.asarray(self.seen_a) == 0) != (np.asarray(self.seen_b) == 0)):
            facts["seen in one group only"] = int(absent)
        facts["look mislabelled"] = int(np.sum(np.asarray(self.mislabelled)))
        return facts | super()._facts()


def study_of(result: Comparison) -> Study:
    return result._study  # noqa: SLF001


def compare(
    A: Any,
    B: Any = None,
    *,
    groups: Any = None,
    between: tuple[Any, Any] | None = None,
    covariates: Any = None,
    fdr: float = 0.05,
    contamination: float = 0.2,
    transform: Any = None,
    random_state: int | np.random.Generator | None = 0,
) -> Comparison:
    """Find the features that differ between two groups of samples, despite bad samples.

    Samples are judged by their residuals from the design, and bad ones are set aside. Each feature
    then gets a moderated t-test in a linear model, and the false discovery rate is controlled.

    Parameters
    ----------
    A, B : arrays, DataFrames or sparse matrices of shape (n_samples, n_features)
        The two groups, whose features are matched by name; or, with `groups`, only A.
    groups : array of shape (n_samples,) or str, optional
        The group of each row of A, or the name of the column that holds it.
    between : pair of labels, optional
        Which two of the `groups` to compare. By default there must be two, in sorted order.
    covariates : DataFrame with a row for each sample, or names of columns of A, optional
        Pairs, batches and numbers to allow for. Text is a factor, so a subject's id gives pairs;
        so are integers that all repeat. With pandas, samples are matched by name.
    fdr : float
        The expected share of the reported features that do not truly differ.
    contamination : float
        An upper bound on the share of bad rows, below 0.5.
    transform : {"log", "log1p", "counts", "intensities"} or mapping from columns to these, optional
        "counts" and "intensities" even out the rows' sizes and take logarithms. With "log" and
        "intensities", a gap means not detected, and so does a zero with the latter.
    random_state : int, Generator or None

    Returns
    -------
    Comparison

    References
    ----------
    Smyth, G. K. (2004). Linear models and empirical Bayes methods for assessing differential
    expression in microarray experiments. Statistical Applications in Genetics and Molecular
    Biology 3.

    Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate. Journal of the
    Royal Statistical Society B 57.

    Examples
    --------
    >>> A, B = np.random.default_rng(0).normal(size=(2, 20, 100))
    >>> A[:, :3] += 3
    >>> unmar.compare(A, B, fdr=0.01).support
    array([0, 1, 2])
    """
    fdr, eps = check_number("fdr", fdr, high=1), check_contamination(contamination)
    if (B is None) == (groups is None):
        raise InputError("A comparison takes either two tables, or one table and `groups`.")
    if B is None:
        A, groups = split_off(A, groups)
        A, covariates = split_covariates(A, covariates)
        table, labels = on_host(A, keep_sparse=True)
        known = Groups.of(groups, labels, table.shape[0])
    else:
        A, B, covariates = _split_from_both(A, B, covariates)
        table, labels, count = stacked(A, B, "The second table")
        known = Groups(["A", "B"], (np.arange(table.shape[0]) >= count).astype(int))
    pair = _two_of(known, between)
    terms = [covariate(name, given, labels, table.shape[0]) for name, given in covariates.items()]
    design = Design.of(known, pair, terms)
    features = Features.prepare(table, labels, transform)
    request = Request(features, known, None, eps, "filter", np.random.default_rng(random_state))

    rows, precision, mislabelled = screen(request, design)
    kept = precision > 0
    if design.rows(kept & design.compared).is_confounded:
        raise InputError(
            "Without the samples that look bad, the groups cannot be told from the covariates, or "
            "one is empty: pass `contamination=0` to keep all samples."
        )
    found = _test(features, design, precision)
    support = np.flatnonzero(found.q_values <= fdr)
    if len(support) and not features.are("counts").any():
        _check_loading(found.tests)
    without = tuple(
        _without(features, design, precision * ~members, support, fdr) for members in rows.members
    )

    shared = request.filtered(rows, None, None, wild_cells=found.tests.wild_cells, without=without)
    flagged = np.asarray(shared["outlier_rows"])
    a, b = (known.rows[code] for code in pair)
    names = known.names[pair[0]], known.names[pair[1]]
    views = views_of(features, rows, mislabelled, np.argsort(found.p_values, kind="stable"))
    return Comparison(
        support=support,
        effect=labels.per_column(found.effect),
        p_values=labels.per_column(found.p_values),
        q_values=labels.per_column(found.q_values),
        seen_a=labels.per_column(found.seen[0]),
        seen_b=labels.per_column(found.seen[1]),
        outlier_rows_a=request.labels_at(a).per_row(flagged[a]),
        outlier_rows_b=request.labels_at(b).per_row(flagged[b]),
        mislabelled=labels.per_row(mislabelled),
        row_scores=labels.per_row(rows.distances),
        _study=Study(names, fdr, terms, precision, views),
        **shared,
    )


class _Found(NamedTuple):
    tests: Tests
    effect: np.ndarray
    p_values: np.ndarray
    q_values: np.ndarray
    seen: np.ndarray


def _test(features: Features, design: Design, precision: np.ndarray) -> _Found:
    """The t-test of each feature, or the test of its absence from one group."""
    tests = moderated_t(features, design, precision)
    effect, p_values = tests.effect.copy(), tests.p_values.copy()
    members = np.array([(precision > 0) & (design.codes == code) for code in (0, 1)])
    sizes = members.sum(axis=1)
    seen = np.repeat(sizes[:, None], features.width, axis=1)
    if features.sparse is None:
        for columns, block in features.column_blocks():
            seen[:, columns] = members.astype(float) @ ~np.isnan(block)

    logs = np.flatnonzero(features.are("log"))
    height, p_absent = absence_test(tests.level[logs], seen[:, logs], sizes)
    absent = np.isfinite(p_absent)
    effect[logs[absent]] = height[absent]
    p_values[logs[absent]] = p_absent[absent]

    tested = np.isfinite(p_values)
    q_values = np.ones(len(tested))
    if tested.any():
        q_values[tested] = false_discovery_control(p_values[tested])
    return _Found(tests, effect, np.where(tested, p_values, 1), q_values, seen)


def _without(
    features: Features, design: Design, precision: np.ndarray, support: np.ndarray, fdr: float
) -> str:
    """The answer with these other weights, in words."""
    if design.rows((precision > 0) & design.compared).is_confounded:
        return "the groups cannot be compared"
    differ = _test(features, design, precision).q_values <= fdr
    return f"{differ.sum():,} features differ, {differ[support].sum():,} of them in this list"


def _check_loading(tests: Tests) -> None:
    """Warn if five features in six lean one way, as when a group had more material."""
    z = tests.z[np.isfinite(tests.p_values)]
    if len(z) >= _FEWEST_FOR_LOADING and abs(np.sign(z).mean()) > 2 / 3:
        warnings.warn(
            "Nearly all features are higher in the same group, as they are when the samples were "
            "loaded unequally. If that is the cause, pass the raw values with "
            '`transform="intensities"`, or read counts with `transform="counts"`.',
            DataWarning,
            stacklevel=3,
        )


def _split_from_both(A: Any, B: Any, covariates: Any) -> tuple[Any, Any, dict[Any, Any]]:
    """Covariates are given for the rows of both tables at once, or name columns that both have."""
    rest, first = split_covariates(A, covariates)
    if not are_names(covariates):
        return A, B, first
    B, second = split_covariates(B, covariates)
    return rest, B, {name: [*first[name], *second[name]] for name in first}


def _two_of(known: Groups, between: Any) -> tuple[int, int]:
    """The codes of the two groups."""
    texts = [str(name) for name in known.names]
    wanted = texts if between is None else [str(name) for name in between]
    if len(set(wanted)) != 2 or len(wanted) != 2 or not set(wanted) <= set(texts):
        raise InputError(f"The groups are {listing(texts, 12)}: name two of them with `between`.")
    first, second = (texts.index(name) for name in wanted)
    for code in first, second:
        if len(known.rows[code]) < 2:
            raise InputError(
                f"Group {texts[code]} has one sample: a comparison takes two or more in each."
            )
    return first, second
