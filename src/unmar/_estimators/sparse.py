"""`RobustSparseMean` and `RobustSparsePCA`: the sparse calls as scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from unmar._estimators.validation import seed_from, validated
from unmar._inputs import on_host
from unmar._labels import Labelled
from unmar._sparse.filter.components import project
from unmar._sparse.mean import sparse_mean
from unmar._sparse.pca import sparse_pca


class _SparseEstimator(BaseEstimator):
    method: str

    def _options(self) -> dict[str, Any]:
        options = self.get_params()
        return options | {"random_state": seed_from(options["random_state"])}

    def _adopt(self, result: Any, *names: str) -> None:
        for name in (*names, "weights", "outlier_rows", "row_scores", "subgroups", "reasons"):
            setattr(self, f"{name}_", getattr(result, name))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.method != "sdp"
        tags.input_tags.sparse = True
        return tags


class RobustSparseMean(_SparseEstimator):
    """`sparse_mean` as a scikit-learn estimator.

    Parameters
    ----------
    n_nonzero : int or "auto"
        How many features differ from the reference.
    contamination : float
        An upper bound on the share of bad rows, below 0.5.
    method : {"filter", "sdp", "threshold"}
    reference : float, array of shape (n_features,) or table of controls, optional
    random_state : int, RandomState, Generator or None
        All as in `sparse_mean`.

    Attributes
    ----------
    mean_, support_, z_scores_, weights_, outlier_rows_, row_scores_, subgroups_ : ndarray
    reasons_ : list
        As in `SparseMeanResult`.

    Examples
    --------
    >>> problem = unmar.datasets.make_sparse_mean(200, 30, 3, strength=8)
    >>> len(unmar.RobustSparseMean().fit(problem.data).support_)
    3
    """

    def __init__(
        self,
        n_nonzero: int | str = "auto",
        *,
        contamination: float = 0.1,
        method: str = "filter",
        reference: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_nonzero = n_nonzero
        self.contamination = contamination
        self.method = method
        self.reference = reference
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the mean. `y` is ignored."""
        matrix, labels = validated(self, X, reset=True)
        result = sparse_mean(Labelled(matrix, replace(labels, library=None)), **self._options())
        self._adopt(result, "mean", "support", "z_scores")
        return self


class RobustSparsePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _SparseEstimator):
    """`sparse_pca` as a scikit-learn transformer.

    Parameters
    ----------
    n_nonzero : int or "auto"
        The features in each component.
    n_components : int
    contamination : float
        An upper bound on the share of bad rows, below 0.5.
    method : {"filter", "sdp"}
    scale : bool or "auto"
    random_state : int, RandomState, Generator or None
        All as in `sparse_pca`.

    Attributes
    ----------
    components_, center_, explained_variance_, explained_variance_ratio_ : ndarray
    score_distances_, orthogonal_distances_, weights_, outlier_rows_, row_scores_ : ndarray
    subgroups_ : ndarray
    reasons_ : list
        As in `SparsePCAResult`.

    Examples
    --------
    >>> problem = unmar.datasets.make_sparse_spike(300, 30, 3, rho=4)
    >>> unmar.RobustSparsePCA(3).fit_transform(problem.data).shape
    (300, 1)
    """

    components_: np.ndarray
    center_: np.ndarray

    def __init__(
        self,
        n_nonzero: int | str = "auto",
        *,
        n_components: int = 1,
        contamination: float = 0.1,
        method: str = "filter",
        scale: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_nonzero = n_nonzero
        self.n_components = n_components
        self.contamination = contamination
        self.method = method
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. `y` is ignored."""
        result = sparse_pca(validated(self, X, reset=True)[0], **self._options())
        self._adopt(result, "components", "center", "score_distances", "orthogonal_distances")
        self._adopt(result, "explained_variance", "explained_variance_ratio")
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The scores of each row. A gap counts as the centre."""
        check_is_fitted(self)
        return project(
            on_host(validated(self, X, reset=False)[0])[0], self.center_, self.components_
        )

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows in the span of the components that have these scores."""
        check_is_fitted(self)
        return np.asarray(self.center_ + check_array(X) @ np.linalg.pinv(self.components_).T)
