"""The few array operations that differ between NumPy and other array libraries."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import scipy.special

Array = Any
"""An array of any library that follows the array API standard."""

_NUMPY = (np.ndarray, np.generic)
_TYPES = {"torch": "Tensor", "cupy": "ndarray", "dask.array": "Array"}
_COMPLEX = {"float32": "complex64", "float64": "complex128"}
_SPECIAL = {"torch": "torch.special", "cupy": "cupyx.scipy.special"}


def is_a(value: Any, kind: Any) -> bool:
    """`isinstance`, which also takes a type's name, as in "torch.Tensor", and imports nothing."""
    if isinstance(kind, str):
        module, _, name = kind.rpartition(".")
        kind = getattr(sys.modules.get(module), name, ())
    return isinstance(value, kind)


def library(array: Any) -> str | None:
    """ "torch", "cupy", "dask.array" or "array_api_strict", or None for anything else."""
    for name, kind in _TYPES.items():
        if is_a(array, f"{name}.{kind}"):
            return name
    return "array_api_strict" if type(array).__module__.startswith("array_api_strict") else None


def namespace(array: Array) -> Any:
    """The functions of the library that an array belongs to."""
    if isinstance(array, _NUMPY):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def type_name(array: Array) -> str:
    """The name of an array's type, as in "float32"."""
    return (
        _name_of(array.dtype)
        if isinstance(array, np.ndarray)
        else _name_of.__wrapped__(array.dtype)
    )


@cache
def _name_of(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2]


def is_complex(array: Array) -> bool:
    return type_name(array).startswith("complex")


def at_precision(dtype: str, precision: str) -> str:
    """The type with this precision, "float32" or "float64", that is complex if `dtype` is."""
    return _COMPLEX.get(precision, precision) if dtype.startswith("complex") else precision


def conjugate(array: Array) -> Array:
    """A real array is returned itself, so that BLAS still recognises A'A as symmetric."""
    return namespace(array).conj(array) if is_complex(array) else array


def adjoint(matrix: Array) -> Array:
    """The conjugate transpose, which the formulas here write as A'."""
    return conjugate(matrix).T


def real_part(array: Array) -> Array:
    return namespace(array).real(array) if is_complex(array) else array


def on_gpu(array: Array) -> bool:
    return not isinstance(array, np.ndarray) and (
        library(array) == "cupy" or getattr(array, "is_cuda", False)
    )


def to_numpy(array: Array) -> np.ndarray:
    """Bring an array to the host."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    kind = library(array)
    if kind == "array_api_strict":
        array = array.to_device(namespace(array).Device("CPU_DEVICE"))
        return np.from_dlpack(array)
    array = array.resolve_conj() if kind == "torch" else array
    return np.asarray(array.get() if kind == "cupy" else array.cpu() if kind == "torch" else array)


def cast(array: Array, dtype: str) -> Array:
    """Give an array the named type, without a copy if it has it already.

    For a complex array, "float32" and "float64" name only the precision.
    """
    dtype = at_precision(type_name(array), dtype)
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    xp = namespace(array)
    return xp.astype(array, getattr(xp, dtype), copy=False)


def like(array: Array, other: Array, dtype: str | None = None) -> Array:
    """Put an array where `other` lives, in its type unless one is named, as for `cast`."""
    dtype = dtype and at_precision(type_name(array), dtype) if hasattr(array, "dtype") else dtype
    if isinstance(other, np.ndarray):
        here = array if isinstance(array, np.ndarray) else to_numpy(array)
        return np.ascontiguousarray(here, dtype or other.dtype)
    xp = namespace(other)
    wanted = other.dtype if dtype is None else getattr(xp, dtype)
    if isinstance(array, np.ndarray):
        return xp.asarray(np.array(array, order="C"), dtype=wanted, device=other.device)
    return xp.astype(array, wanted, copy=False)


def copied(array: Array) -> Array:
    return namespace(array).astype(array, array.dtype, copy=True)


def clip(array: Array, low: Any = None, high: Any = None) -> Array:
    """Limit the cells to numbers or to arrays of the same type. NaN stays."""
    if isinstance(array, np.ndarray) and (low is None or high is None):
        return np.minimum(array, high) if low is None else np.maximum(array, low)
    if isinstance(array, np.ndarray) or library(array) == "cupy":
        return array.clip(low, high)
    return namespace(array).clip(array, low, high)


def count(mask: Array, axis: int) -> Array:
    """How many cells are true along an axis, in float64."""
    if isinstance(mask, np.ndarray) and mask.ndim == 2:  # several times as fast as NumPy's own
        summed = np.einsum("ij->i" if axis else "ij->j", mask.view(np.uint8), dtype=np.uint32)
        return summed.astype(np.float64)
    return cast(namespace(mask).count_nonzero(mask, axis=axis), "float64")


def row_index(marked: Array) -> Array:
    """An index for the marked rows. A GPU waits for the host at each use of a mask, so it is their
    positions, unless the library cannot assign to positions, as the standard allows."""
    if library(marked) == "array_api_strict":
        return copied(marked)
    return namespace(marked).nonzero(marked)[0]


def masked(array: Array, mask: Array) -> Array:
    """A finite array, with zeros outside the mask."""
    return array * (mask if isinstance(mask, np.ndarray) else cast(mask, type_name(array)))


def inner(first: Array, second: Array) -> float:
    """The sum of the products of matching cells; for complex ones, the real part of <A, B>."""
    if isinstance(first, np.ndarray):
        return float(np.vdot(first, second).real)
    xp = namespace(first)
    return float(real_part(xp.reshape(conjugate(first), (-1,)) @ xp.reshape(second, (-1,))))


def special(name: str, array: Array) -> Array:
    """One of SciPy's special functions, on the array's own device where its library has it."""
    if module := _SPECIAL.get(library(array) or ""):
        return getattr(import_module(module), name)(array)
    return like(getattr(scipy.special, name)(to_numpy(array)), array)


def marked_places(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of the marked cells, as `np.nonzero` gives them."""
    return np.divmod(np.flatnonzero(marked), max(marked.shape[1], 1))


def running_sums(x: np.ndarray) -> np.ndarray:
    """From 0, so that `sums[stop] - sums[start]` is the sum of `x[start:stop]`."""
    return np.append(0, np.cumsum(x))
