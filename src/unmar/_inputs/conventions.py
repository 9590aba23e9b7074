"""The CF conventions for packed and missing values, in whichever format an array carries them.

xarray unpacks and masks. It leaves out the valid range (CF 2.5.1), so that is applied here.
"""

import base64
import warnings
from typing import Any

import numpy as np

from unmar._blocks.sources import chunk_shape
from unmar._extras import optional

_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_GAPS = ("_FillValue", "missing_value")
_RANGE = ("valid_range", "valid_min", "valid_max")


def unpacked(stored: Any, default_fill: float = np.nan) -> Any:
    """An array of h5py, Zarr or xarray as its attributes say that it is meant."""
    attrs = {"_FillValue": default_fill, **getattr(stored, "attrs", {})}
    if "_ARRAY_DIMENSIONS" in attrs and stored.fill_value is not None:  # xarray in Zarr 2
        attrs["_FillValue"] = stored.fill_value
    elif isinstance(attrs["_FillValue"], str) and hasattr(stored, "fill_value"):  # and in Zarr 3
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")
    rules = {x: np.squeeze(attrs[x])[()] for x in (*_PACKING, *_GAPS, *_RANGE) if x in attrs}
    rules = {x: rule for x, rule in rules.items() if np.any(rule == rule)}  # NaN is a gap anyway
    return _Unpacked(stored, rules) if rules and stored.dtype.kind in "iuf" else stored


class _Unpacked:
    """An array that stays in its file, and is unpacked a slice at a time."""

    def __init__(self, stored: Any, rules: dict[str, Any]) -> None:
        self._stored = stored
        self._rules = {name: rule for name, rule in rules.items() if name not in _RANGE}
        self.shape, self.chunks = stored.shape, chunk_shape(stored)
        ends = rules.get("valid_range", (rules.get("valid_min"), rules.get("valid_max")))
        self._low, self._high = map(self._limit, ends[:: -1 if self._turns_over() else 1])
        self.is_whole = stored.dtype.kind != "f" and not self._is_scaled()
        self.dtype = self._masked(np.zeros(1, stored.dtype)).dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._masked(np.asarray(self._stored[key]))

    def _turns_over(self) -> bool:
        return bool(self._rules.get("scale_factor", 1) < 0)

    def _limit(self, end: Any) -> float:
        """An end of the valid range is packed like the values, unless its type says otherwise."""
        if end is None:
            return np.nan
        if end.dtype.kind == "f" and self._stored.dtype.kind != "f" and self._is_scaled():
            return float(end)
        packed = np.array([end]).astype(self._stored.dtype)
        return _decoded(packed, {x: self._rules[x] for x in _PACKING if x in self._rules})[0]

    def _is_scaled(self) -> bool:
        return "scale_factor" in self._rules or "add_offset" in self._rules

    def _masked(self, packed: np.ndarray) -> np.ndarray:
        values = _decoded(packed, self._rules)
        if np.isnan(self._low) and np.isnan(self._high):
            return values
        return np.where((values < self._low) | (values > self._high), np.nan, values)


def _decoded(packed: np.ndarray, rules: dict[str, Any]) -> np.ndarray:
    xarray = optional("xarray", "An array with a fill value or a scale factor", "netcdf")
    data = xarray.Dataset({"values": ("cell", packed.ravel(), rules)})
    # It warns where a variable has two marks of a gap, and masks both.
    with warnings.catch_warnings(action="ignore", category=xarray.SerializationWarning):
        return np.asarray(xarray.decode_cf(data)["values"]).reshape(packed.shape)
