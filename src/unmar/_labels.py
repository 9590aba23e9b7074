"""Row and column names: taken off a frame on the way in, put back on the results."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from unmar._errors import InputError


@dataclass(frozen=True)
class Labels:
    """The labels of an input, and the library that its results should come back in."""

    library: Literal["pandas", "polars"] | None = None
    index: Any = None
    columns: Any = None

    def cells(self, matrix: Any) -> Any:
        """Label a matrix of the input's shape."""
        return self._frame(matrix, self.index, self.columns)

    def by_component(self, matrix: Any) -> Any:
        """Label a matrix with one row per component and one column per feature."""
        return self._frame(matrix, component_names(matrix.shape[0]), self.columns)

    def scores(self, matrix: Any) -> Any:
        """Label a matrix with one row per sample and one column per component."""
        return self._frame(matrix, self.index, component_names(matrix.shape[1]))

    def per_row(self, vector: Any) -> Any:
        """Label one value per sample."""
        return self._series(vector, self.index)

    def per_column(self, vector: Any) -> Any:
        """Label one value per feature."""
        return self._series(vector, self.columns)

    def row_name(self, position: int) -> str:
        """Name a row in a message."""
        return _name(self.index, position)

    def column_name(self, position: int) -> str:
        """Name a column in a message."""
        return _name(self.columns, position)

    def _frame(self, matrix: Any, index: Any, columns: Any) -> Any:
        if self.library is None:
            return matrix
        library = sys.modules.get(self.library) or __import__(self.library)
        matrix = np.asarray(matrix)
        if self.library == "pandas":
            return library.DataFrame(matrix, index=index, columns=columns, copy=False)
        return library.DataFrame(dict(zip(columns, matrix.T, strict=True)))

    def _series(self, vector: Any, index: Any) -> Any:
        if self.library is None:
            return vector
        library = sys.modules.get(self.library) or __import__(self.library)
        if self.library == "pandas":
            return library.Series(np.asarray(vector), index=index)
        return library.Series(np.asarray(vector))


class Labelled(NamedTuple):
    """An input of any kind that brings its own labels."""

    matrix: Any
    labels: Labels


def component_names(count: int) -> list[str]:
    """PC1, PC2 and so on."""
    return [f"PC{number + 1}" for number in range(count)]


def listing(names: Sequence[Any], most: int = 5) -> str:
    """Join names for a message, cutting a long list short."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def unlabel(X: Any) -> tuple[Any, Labels]:
    """Split a pandas or polars frame into an array and its labels. Other input passes through."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        kinds = [dtype.kind for dtype in X.dtypes]
        _refuse_text(
            [
                name
                for position, (name, kind) in enumerate(zip(X.columns, kinds, strict=True))
                if kind not in "biuf" and not _holds_numbers(X.iloc[:, position], pandas)
            ],
            'move them to the index, or keep the numbers with X.select_dtypes("number")',
        )
        single = all(str(dtype).lower() == "float32" for dtype in X.dtypes)
        if "O" in kinds:
            X = X.mask(X.isna(), np.nan)
        values = X.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan)
        return values, Labels("pandas", X.index, X.columns)
    if polars is not None and isinstance(X, polars.DataFrame):
        usable = (polars.Boolean, polars.Null)
        _refuse_text(
            [name for name, kind in X.schema.items() if not (kind.is_numeric() or kind in usable)],
            "keep the numbers with X.select(polars.selectors.numeric())",
        )
        single = all(dtype == polars.Float32 for dtype in X.dtypes)
        values = X.cast(polars.Float32 if single else polars.Float64).to_numpy()
        return values, Labels("polars", None, X.columns)
    return X, Labels()


def _holds_numbers(column: Any, pandas: Any) -> bool:
    numeric = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
    return column.dtype == object and pandas.api.types.infer_dtype(column.dropna()) in numeric


def _refuse_text(names: list[Any], way_out: str) -> None:
    if names:
        quoted = listing([f'"{name}"' for name in names])
        raise InputError(f"These columns do not hold real numbers: {quoted}; {way_out}.")


def _name(names: Any, position: int) -> str:
    if names is None:
        return str(position)
    name = names[position]
    return f'"{name}"' if isinstance(name, str) else str(name)
