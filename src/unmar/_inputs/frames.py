"""Adapters for data frames. Results go back as frames of the same library, with the same names."""

import sys
from decimal import Decimal
from typing import Any

import numpy as np

from unmar._errors import InputError
from unmar._inputs.arrays import from_numpy
from unmar._labels import Labels, listing

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
"""What pandas infers for a column of Python objects that are all numbers."""


def from_pandas(X: Any) -> tuple[np.ndarray, Labels]:
    infer = sys.modules["pandas"].api.types.infer_dtype
    text = [
        X.columns[place]
        for place, dtype in enumerate(X.dtypes)
        if dtype.kind not in "biufc"
        and dtype.type is not Decimal
        and not (dtype == np.object_ and infer(X.iloc[:, place].dropna()) in _NUMBERS)
    ]
    _refuse(text, 'move them to the index, or keep the numbers with X.select_dtypes("number")')
    single = all(str(dtype).lower() == "float32" for dtype in X.dtypes)
    plain = (
        X.astype(object).mask(X.isna(), np.nan)
        if any(dtype.kind == "O" for dtype in X.dtypes)
        else X
    )
    kind = "complex" if any(dtype.kind == "c" for dtype in X.dtypes) else "float64"
    values = plain.to_numpy(dtype="float32" if single else kind, na_value=np.nan)
    return from_numpy(values)[0], Labels("pandas", X.index, X.columns)


def from_frame(X: Any) -> tuple[np.ndarray, Labels]:
    """Any other frame that narwhals knows. Polars gets frames back, and the rest get arrays."""
    import narwhals as nw

    frame = nw.from_native(X)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("X is a lazy frame: pass X.collect().")
    schema = frame.schema
    text = [
        name
        for name, kind in schema.items()
        if not (kind.is_numeric() or kind == nw.Boolean or frame[name].is_null().all())
    ]
    polars = frame.implementation.is_polars()
    way_out = " with X.select(polars.selectors.numeric())" * polars
    _refuse(text, f"keep only the numbers{way_out}")
    single = all(kind == nw.Float32 for kind in schema.values())
    values = frame.select(nw.all().cast(nw.Float32 if single else nw.Float64)).to_numpy()
    return from_numpy(values)[0], Labels("polars" if polars else None, None, frame.columns)


def _refuse(names: list[Any], way_out: str) -> None:
    if names:
        quoted = listing([f'"{name}"' for name in names])
        raise InputError(f"These columns do not hold real numbers: {quoted}; {way_out}.")
