"""`RobustPCA`: `decompose` as a scikit-learn transformer."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from unmar._blocks.checkpoint import digest
from unmar._blocks.placement import Placement
from unmar._checks import check_count, check_number
from unmar._convergence import warn_unless_converged
from unmar._errors import InputError
from unmar._estimators.validation import gives_pandas, seed_from, validated
from unmar._inputs import on_host
from unmar._inputs.records import Records, written_limits
from unmar._labels import Labelled, Labels
from unmar._linalg.arrays import clip, library, like
from unmar._tables.cautions import warn_of, warn_of_oddities
from unmar._tables.decomposition import Decomposition
from unmar._tables.findings import Findings
from unmar._tables.model import TableModel
from unmar._tables.opening import open_records
from unmar._tables.options import TableOptions
from unmar._tables.outputs import Cells
from unmar._tables.pipeline import apply_model, fit_table
from unmar._tables.preparation import FOOTPRINT, Preparation
from unmar._tables.repair import Repair
from unmar._tables.sampling import rows_at, spread_places
from unmar._tables.stream import TableStream
from unmar._tables.transforms import Transform
from unmar._write.model.file import load_model, save_model

_SHARED = (
    *("threshold", "nonnegative", "detection_limit", "limits", "markers", "period", "ordered"),
    *("review", "repair", "protect", "tol", "max_iter"),
)
"""The parameters that `decompose` has under the same names."""


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components that bad cells, bad rows and gaps do not disturb.

    The method `transform` is robust too: a new row's scores come from its trustworthy cells alone.

    Parameters
    ----------
    n_components : int, optional
        By default the number of components above the noise, but at least one.
    threshold, nonnegative, detection_limit, period, transform, tol, max_iter, random_state, memory
        As in `decompose`. A detection limit is one number, or one per column. With a period, scores
        have a row for each period. As `transform` is also a method, read and change the parameter
        with `get_params` and `set_params`.
    limits, markers, ordered, repair, protect
        As in `decompose`. The last two may be changed after the fit.
    review : DataFrame or path, optional
        As in `decompose`. It holds for the table that is fitted, whenever that is judged.
    half_life : float, optional
        In `partial_fit`, a row's weight halves after this many more rows; at least 10. By default
        nothing is forgotten.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_columns)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    center_, noise_std_ : ndarray of shape (n_columns,)
    n_components_, n_iter_ : int
    convergence_ : Convergence

    Examples
    --------
    >>> X = unmar.datasets.make_low_rank(200, 10, 2).data
    >>> unmar.RobustPCA().fit(X[:150]).transform(X[150:]).shape
    (50, 2)
    """

    _model: TableModel
    _stream: TableStream | None
    _reviewed: int | None = None
    """The fingerprint of the table that `review` is about."""
    _saved_preparation: Preparation | None
    """That of a model which was loaded to take prepared rows, for when it is saved again."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        threshold: float = 4.0,
        nonnegative: bool = False,
        detection_limit: Any = None,
        limits: Any = None,
        review: Any = None,
        markers: bool = True,
        period: int | str | None = None,
        transform: Any = None,
        ordered: bool | str = "auto",
        repair: Any = "cells",
        protect: Any = (),
        tol: float = 0.1,
        max_iter: int = 200,
        random_state: Any = 0,
        half_life: float | None = None,
        memory: int | str | None = None,
    ) -> None:
        self.n_components = n_components
        self.threshold = threshold
        self.nonnegative = nonnegative
        self.detection_limit = detection_limit
        self.limits = limits
        self.review = review
        self.markers = markers
        self.period = period
        self._transform = transform  # under its own name it would hide the method
        self.ordered = ordered
        self.repair = repair
        self.protect = protect
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.half_life = half_life
        self.memory = memory

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, as everywhere in scikit-learn.

        Parameters
        ----------
        deep : bool
            Has no effect, as no parameter is an estimator.

        Returns
        -------
        dict

        Examples
        --------
        >>> unmar.RobustPCA(transform="log").get_params()["transform"]
        'log'
        """
        return dict(super().get_params(deep), transform=self._transform)

    def set_params(self, **params: Any) -> Self:
        """Change parameters, as everywhere in scikit-learn.

        Parameters
        ----------
        **params
            Any of the constructor's.

        Returns
        -------
        self

        Examples
        --------
        >>> unmar.RobustPCA().set_params(transform="counts")
        RobustPCA(transform='counts')
        """
        self._transform = params.pop("transform", self._transform)
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)
            As in `decompose`.
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> unmar.RobustPCA().fit(unmar.datasets.make_low_rank(100, 10, 2).data).n_components_
        2
        """
        records = self._records(X, reset=True, ensure_min_samples=2)
        if self.n_components is not None:
            most = min(records.matrix.shape) if self.period is None else None
            check_count("n_components", self.n_components, high=most)
        found = fit_table(records, self._options())
        warn_unless_converged(found.model.fitted.convergence)
        warn_of_oddities(found)
        self._stream = self._saved_preparation = None
        self._reviewed = None if found.review is None else self._fingerprint(records)
        return self._adopt(found.model)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Update the model with more rows, in constant memory, also after `fit` or `load`.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)
            A batch of any size. For counts, the first batch gives the reference.
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> model = unmar.RobustPCA()
        >>> for batch in np.split(unmar.datasets.make_low_rank(300, 10, 2).data, 3):
        ...     model = model.partial_fit(batch)
        >>> model.n_components_
        2
        """
        if self.period is not None:
            raise InputError("A batch may end within a period, so `period` needs `fit`.")
        model = getattr(self, "_model", None)
        if self.review is not None and self._reviewed is None:
            raise InputError("`review` is about one table: `fit` that, and then go on from it.")
        records = self._records(X, reset=model is None)
        records = replace(records, matrix=on_host(records.matrix)[0])
        width = records.matrix.shape[1]
        if self.n_components is not None:
            check_count("n_components", self.n_components, high=width)
        if self.half_life is not None:
            check_number("half_life", self.half_life, low=10, allow_low=True)
        stream = getattr(self, "_stream", None) or TableStream.start(width, model)
        self._stream = stream.with_batch(records, self._options(), self.half_life)
        self._saved_preparation = getattr(self, "_saved_preparation", None)
        assert self._stream.model is not None
        return self._adopt(self._stream.model)

    def _options(self) -> TableOptions:
        if np.ndim(self.detection_limit) > 1:
            raise InputError(
                "RobustPCA takes one detection limit per column, to apply to new rows as well: "
                "use unmar.decompose for a limit per cell."
            )
        return TableOptions(
            rank=self.n_components,
            transform=self._transform,
            random_state=seed_from(self.random_state),
            placement=Placement(self.memory),
            least_rank=1,
            **{name: getattr(self, name) for name in _SHARED},
        )

    def _records(self, X: Any, reset: bool, **checks: Any) -> Records:
        """X after scikit-learn's checks of its form and its columns' names."""
        if isinstance(X, str | os.PathLike):
            names = None if reset else getattr(self, "feature_names_in_", None)
            records = open_records(X, self._options(), None if names is None else list(names))
            validated(self, Labelled(records.matrix, records.labels), reset=reset)
            return records
        X = X if reset else self._model.preparation.without_words(X)
        matrix, labels = validated(self, X, reset=reset, **checks)
        return Records(matrix, labels, detection_limits=written_limits(X, matrix, labels))

    def _present(self, labels: Labels) -> TableModel:
        """The model, caught up with the stream and with the options that cleaning goes by."""
        if self._stream is not None:
            self._stream = self._stream.renewed()
            self._model = self._stream.model or self._model
        names = getattr(self, "feature_names_in_", self._model.columns)
        named = labels if names is None else Labels(columns=list(names))
        repair = Repair.named(self.repair, self.protect, self._model.width, named)
        return replace(self._model, repair=repair)

    def _judge(self, X: Any, cells: bool = True, review: Any = None) -> Findings:
        """Without `cells`, by the components alone."""
        check_is_fitted(self)
        records = self._records(X, reset=False)
        model = (
            self._present(records.labels)
            if cells
            else replace(self._model, cells=None, series=None)
        )
        if review is None and self._reviewed and self._reviewed == self._fingerprint(records):
            review = self.review
        return apply_model(model, records, Placement(self.memory), review)

    def _fingerprint(self, records: Records) -> int:
        with Placement(self.memory).blocks(records.matrix, FOOTPRINT) as blocks:
            return digest(rows_at(blocks, spread_places(blocks.shape)), blocks.shape[0])

    def decompose(self, X: Any, *, review: Any = None) -> Decomposition:
        """Judge new rows: their expected values, z-scores, flags and cleaned cells.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)
        review : DataFrame or path, optional
            Decisions about these rows, as in `unmar.decompose`.

        Returns
        -------
        Decomposition

        Examples
        --------
        >>> X = unmar.datasets.make_low_rank(100, 10, 2, missing=0.1).data
        >>> bool(np.isnan(unmar.RobustPCA().fit(X[:80]).decompose(X[80:]).cleaned).any())
        False
        """
        found = self._judge(X, review=review)
        warn_of(found)
        return Decomposition(found.cells, found)

    def transform(self, X: Any) -> Any:
        """The scores of each row along the components, despite its gaps and bad cells.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_components)
            A row with no observed value is put at the centre.

        Examples
        --------
        >>> model = unmar.RobustPCA().fit(unmar.datasets.make_low_rank(100, 10, 2).data)
        >>> model.transform(np.full((1, 10), np.nan))
        array([[0., 0.]])
        """
        rows = self._judge(X, cells=False).rows
        scores = rows.collect(Cells.filled_scores)
        if self.period is not None and gives_pandas(self):  # or it would get the index of X
            return rows.labels.scores(scores)
        return scores

    def inverse_transform(self, X: Any) -> Any:
        """The clean rows that have these scores.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)

        Returns
        -------
        array of shape (n_samples, n_columns)
            In the units that were fitted to. Counts have a size factor of 1; periods stay folded.

        Examples
        --------
        >>> model = unmar.RobustPCA().fit(unmar.datasets.make_low_rank(100, 10, 2).data)
        >>> np.allclose(model.inverse_transform([[0, 0]]), model.center_)
        True
        """
        check_is_fitted(self)
        scores = X if library(X) else check_array(X, dtype=(np.float64, np.float32))
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"X has {scores.shape[1]} columns of scores, but the model has "
                f"{self.n_components_} components."
            )
        home = np.empty(0, scores.dtype) if library(scores) == "dask.array" else scores
        rows = like(self.center_, home) + scores @ like(self.components_, home)
        rows = clip(rows, 0.0) if self._model.fitted.limits.nonnegative else rows
        kinds = self._model.preparation.transform.kinds
        by_step = tuple(kind for kind in kinds for _ in range(rows.shape[1] // len(kinds)))
        return Transform(by_step).inverse(rows)

    def flag_cells(self, X: Any) -> Any:
        """Mark the cells of new rows that disagree with the rest of their row.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)

        Returns
        -------
        boolean array of X's shape

        Examples
        --------
        >>> model = unmar.RobustPCA().fit(unmar.datasets.make_low_rank(100, 10, 2).data)
        >>> np.flatnonzero(model.flag_cells([model.center_ + 50 * np.eye(10)[4]]))
        array([4])
        """
        return self._judge(X).cells.labelled(Cells.outliers)

    def score_samples(self, X: Any) -> Any:
        """Minus each row's `row_scores`: as usual in scikit-learn, lower is stranger.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)

        Examples
        --------
        >>> X = unmar.datasets.make_low_rank(100, 10, 2, corruption=0).data
        >>> X[5] = 9 * np.arange(10)
        >>> int(unmar.RobustPCA().fit(X).score_samples(X).argmin())
        5
        """
        return -self._judge(X).rows.collect(Cells.row_scores)

    def score(self, X: Any, y: Any = None) -> float:
        """How well the components predict each cell from the rest of its row, for cross-validation.

        Parameters
        ----------
        X : array, DataFrame or path, of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float
            The mean Gaussian log-density of those errors, with outliers capped. It is in
            transformed units, so it cannot choose between transforms.

        Examples
        --------
        >>> X = unmar.datasets.make_low_rank(200, 10, 2).data
        >>> one, two = (unmar.RobustPCA(rank).fit(X[:100]).score(X[100:]) for rank in (1, 2))
        >>> two > one
        True
        """
        parts = self._judge(X, cells=False).rows.stream(Cells.log_densities)
        total, cells = np.sum([part.sum(axis=0) for part in parts], axis=0)
        return float(total / cells)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and its preparation as JSON, for `load` and for `unmar apply`.

        Parameters
        ----------
        path : path
            The file appears whole or not at all.

        Examples
        --------
        >>> unmar.RobustPCA().fit(unmar.datasets.make_low_rank(100, 10, 2).data).save("model.json")
        """
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        columns = self._model.columns if names is None else list(names)
        model = replace(self._present(Labels()), requested_rank=self.n_components, columns=columns)
        if self._saved_preparation is not None:
            model = replace(model, preparation=self._saved_preparation, record=None)
        save_model(path, model)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, prepare: bool = True) -> Self:
        """Read a model that `save` or `unmar decompose` wrote. This runs no code of the file's.

        Parameters
        ----------
        path : path
        prepare : bool
            Apply the model's own gap markers, limits, transform and period to new rows, as
            `unmar apply` does. Otherwise the model takes rows that you have prepared.

        Returns
        -------
        RobustPCA

        Examples
        --------
        >>> X = np.exp(unmar.datasets.make_low_rank(100, 10, 2).data)
        >>> model = unmar.RobustPCA(transform="log").fit(X)
        >>> model.save("model.json")
        >>> loaded = unmar.RobustPCA.load("model.json")
        >>> np.allclose(loaded.transform(X), model.transform(X))
        True
        """
        saved = model = load_model(path)
        if not prepare:
            names = None if model.preparation.period else model.columns
            plain = Preparation(panel=model.preparation.panel)
            model = replace(model, preparation=plain, record=None, columns=names)
        estimator = cls(model.requested_rank, **model.options())
        estimator._stream = None
        estimator._saved_preparation = None if prepare else saved.preparation
        if model.columns is not None:
            estimator.feature_names_in_ = np.array(model.columns, dtype=object)
        if model.preparation.period is None:
            estimator.n_features_in_ = model.width
        return estimator._adopt(model)

    def _adopt(self, model: TableModel) -> Self:
        self._model, fitted = model, model.fitted
        components, spreads, _ = fitted.shown.principal
        self.components_ = components.copy()
        self.explained_variance_ = np.square(spreads)
        self.explained_variance_ratio_ = fitted.shown.explained_variance_ratio
        self.center_ = np.where(fitted.empty, np.nan, fitted.shown.centre)
        self.noise_std_ = np.where(fitted.empty, np.nan, fitted.shown.noise_std)
        self.n_components_ = self._n_features_out = fitted.shown.rank
        self.convergence_, self.n_iter_ = fitted.convergence, fitted.convergence.n_iter
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
