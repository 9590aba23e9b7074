"""What the estimators share."""

import os
from typing import Any

import numpy as np
import pandas
from sklearn import get_config
from sklearn.utils.validation import validate_data

from unmar._blocks.scratch import is_mapped
from unmar._inputs import accept
from unmar._inputs.adapters import is_container
from unmar._inputs.cubes import is_sparse
from unmar._labels import Labelled, Labels
from unmar._linalg.arrays import library


def validated(estimator: Any, X: Any, **options: Any) -> tuple[Any, Labels]:
    """scikit-learn's checks of the input and its column names, keeping gaps and labels.

    An input that lives elsewhere gets our own checks instead, as scikit-learn's would load it.
    """
    if (
        library(X)
        or is_mapped(X)
        or isinstance(X, Labelled | str | os.PathLike)
        or is_sparse(X)
        or is_container(X)
    ):
        matrix, labels = accept(X)
        header = np.empty((1, matrix.shape[1]))
        if labels.columns is not None:
            header = pandas.DataFrame(header, columns=labels.columns)
        validate_data(estimator, header, reset=options["reset"], skip_check_array=True)
        return matrix, labels
    if isinstance(X, np.ma.MaskedArray):
        X = accept(X)[0]
    labels = accept(X)[1] if hasattr(X, "columns") else Labels()
    matrix = validate_data(
        estimator, X, dtype=(np.float64, np.float32), ensure_all_finite="allow-nan", **options
    )
    return matrix, labels


def gives_pandas(estimator: Any) -> bool:
    """Whether `set_output` or the global setting asks `transform` for a pandas frame."""
    own = getattr(estimator, "_sklearn_output_config", {})
    return bool(own.get("transform", get_config()["transform_output"]) == "pandas")


def seed_from(random_state: Any) -> Any:
    """Accept scikit-learn's RandomState beside what `default_rng` takes."""
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31 - 1)
    return random_state
