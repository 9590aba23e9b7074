"""The few array operations that differ between NumPy and other array libraries."""

from typing import Any

import numpy as np

Array = Any
"""An array of any library that follows the array API standard."""


def namespace(array: Array) -> Any:
    """The library that an array belongs to."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_numpy(array: Array) -> np.ndarray:
    """Bring a small array to the host."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    if hasattr(array, "get"):  # CuPy
        return np.asarray(array.get())
    return np.from_dlpack(array.cpu() if hasattr(array, "cpu") else array)


def cast(array: Array, dtype: str) -> Array:
    """Give an array the named type, without a copy if it has it already."""
    xp = namespace(array)
    return xp.astype(array, getattr(xp, dtype), copy=False)


def like(small: np.ndarray, other: Array, dtype: str | None = None) -> Array:
    """Put a host array where `other` lives, in its type unless one is named."""
    xp = namespace(other)
    wanted = other.dtype if dtype is None else getattr(xp, dtype)
    return xp.asarray(np.ascontiguousarray(small), dtype=wanted, device=other.device)


def inner(first: Array, second: Array) -> float:
    """The sum of the products of matching cells."""
    xp = namespace(first)
    return float(xp.reshape(first, (-1,)) @ xp.reshape(second, (-1,)))
