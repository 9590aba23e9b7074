"""What the estimators share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from unmar._checks import as_matrix
from unmar._labels import Labels, unlabel


def validated(estimator: Any, X: Any, **options: Any) -> tuple[np.ndarray, Labels]:
    """scikit-learn's checks of the input and its column names, keeping gaps and labels."""
    if isinstance(X, np.ma.MaskedArray):
        X = as_matrix(X)[0]
    labels = unlabel(X)[1]
    matrix = validate_data(
        estimator, X, dtype=(np.float64, np.float32), ensure_all_finite="allow-nan", **options
    )
    return matrix, labels


def seed_from(random_state: Any) -> Any:
    """Accept scikit-learn's RandomState beside what `default_rng` takes."""
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31 - 1)
    return random_state
