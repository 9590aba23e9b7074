"""`RobustPCA`: `decompose` as a scikit-learn transformer."""

import os
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from unmar._checks import check_count, float_type
from unmar._errors import DataWarning, InputError
from unmar._estimators.validation import seed_from, validated
from unmar._io.models import SavedModel, load_model, save_model
from unmar._labels import Labels
from unmar._lowrank.decompose import apply_model, decompose, detection_limits
from unmar._lowrank.decomposition import Decomposition, Fitted


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components that bad cells, bad rows and gaps do not disturb.

    `transform` is robust too: a new row's scores come from its trustworthy cells alone.

    Parameters
    ----------
    n_components : int, optional
        By default the number of components above the noise, but at least one.
    threshold, nonnegative, detection_limit, tol, max_iter, random_state
        As in `decompose`. A detection limit is one number, or one per column.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
    center_, noise_std_ : ndarray of shape (n_features_in_,)
    n_components_, n_iter_ : int
    convergence_ : Convergence
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        threshold: float = 4.0,
        nonnegative: bool = False,
        detection_limit: Any = None,
        tol: float = 0.1,
        max_iter: int = 200,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.threshold = threshold
        self.nonnegative = nonnegative
        self.detection_limit = detection_limit
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model. `y` is ignored."""
        matrix, labels = validated(self, X, reset=True, ensure_min_samples=2)
        if np.ndim(self.detection_limit) > 1:
            raise InputError(
                "RobustPCA takes one detection limit per column, to apply to new rows as well: "
                "use unmar.decompose for a limit per cell."
            )
        options = self.get_params() | {
            "detection_limit": detection_limits(self.detection_limit, matrix.shape, labels),
            "random_state": seed_from(self.random_state),
        }
        rank = options.pop("n_components")
        if rank is not None:
            check_count("n_components", rank, high=min(matrix.shape))
        result = decompose(matrix, rank=rank, **options)
        if result.rank == 0:
            result = decompose(matrix, rank=1, **options)
        return self._adopt(result._fitted)

    def decompose(self, X: Any) -> Decomposition:
        """Judge new rows: their expected values, z-scores, flags and cleaned cells."""
        check_is_fitted(self)
        return apply_model(self._fitted, *validated(self, X, reset=False))

    def transform(self, X: Any) -> np.ndarray:
        """The scores of each row along the components, despite its gaps and bad cells.

        A row with no observed value is put at the centre.
        """
        return np.nan_to_num(np.asarray(self.decompose(X).scores))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The clean rows that have these scores."""
        check_is_fitted(self)
        scores = check_array(X, dtype=(np.float64, np.float32))
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"X has {scores.shape[1]} columns of scores, but the model has "
                f"{self.n_components_} components."
            )
        rows = (self.center_ + scores @ self.components_).astype(float_type(scores.dtype))
        return np.asarray(np.maximum(rows, 0) if self._fitted.limits.nonnegative else rows)

    def flag_cells(self, X: Any) -> Any:
        """Mark the cells of new rows that disagree with the rest of their row."""
        return self.decompose(X).outliers

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus each row's `row_scores`: as usual in scikit-learn, lower is stranger."""
        return -np.asarray(self.decompose(X).row_scores)

    def score(self, X: Any, y: Any = None) -> float:
        """How well each cell is predicted by the rest of its row, for cross-validation.

        This is the mean Gaussian log-density of those errors, with outliers capped.
        """
        result, model = self.decompose(X), self._fitted.model
        observed = ~np.isnan(result._matrix("data")) & ~self._fitted.unseen
        squares = np.minimum(np.square(result._matrix("z_scores")), model.threshold**2)
        density = -squares / 2 - np.log(np.sqrt(2 * np.pi) * model.scale * model.caution)
        return float(density[observed].mean())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load` and for `unmar apply`."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        columns = None if names is None else list(names)
        save_model(path, SavedModel(self._fitted, columns, self.n_components))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` or `unmar decompose` wrote."""
        saved = load_model(path)
        if saved.log or saved.period:
            step = "the natural logarithms of the data" if saved.log else "a folded time series"
            warnings.warn(
                f"This model was fitted to {step} and expects the same; `unmar apply` takes the "
                "raw file.",
                DataWarning,
                stacklevel=2,
            )
        limits = saved.fitted.limits
        estimator = cls(
            saved.requested_rank,
            threshold=saved.fitted.model.threshold,
            nonnegative=limits.nonnegative,
            detection_limit=limits.detection,
        )
        estimator.n_features_in_ = len(saved.fitted.unseen)
        if saved.columns is not None and not saved.period:
            estimator.feature_names_in_ = np.array(saved.columns, dtype=object)
        return estimator._adopt(saved.fitted)

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        blank = apply_model(fitted, np.full((1, len(fitted.unseen)), np.nan), Labels())
        self.components_ = blank.components
        self.explained_variance_ = blank.explained_variance
        self.explained_variance_ratio_ = blank.explained_variance_ratio
        self.center_, self.noise_std_ = blank.center, blank.noise_std
        self.n_components_ = self._n_features_out = blank.rank
        self.convergence_, self.n_iter_ = fitted.convergence, fitted.convergence.n_iter
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
