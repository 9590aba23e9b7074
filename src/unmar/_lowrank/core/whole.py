"""Letting numba compile ordinary functions and dataclasses, which stay as they are for Python."""

import dataclasses
import functools
import inspect
import zlib
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from numba.core import types
from numba.experimental import structref
from numba.extending import overload, overload_attribute, overload_method

from unmar._linalg.jit import kernel

OPTIONS: Any = {
    "fastmath": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
"""Round as NumPy does, so that compiling changes no answer."""


def share_functions(*functions: Callable[..., Any]) -> None:
    """Compiled code may then call them."""
    for function in functions:
        overload(function, jit_options=OPTIONS)(_always(function))


def share_class(cls: type) -> None:
    """Compiled code may then make this dataclass, from all its fields, and use its methods."""

    def plain(self: Any, fields: Any) -> tuple[Any, ...]:
        return tuple((name, types.unliteral(kind)) for name, kind in fields)

    record = type(cls.__name__, (types.StructRef,), {"preprocess_fields": plain})
    options: Any = {"jit_options": OPTIONS}
    structref.register(record)
    structref.define_constructor(cls, record, [field.name for field in dataclasses.fields(cls)])
    for name, member in inspect.getmembers(cls):
        if isinstance(member, property) and member.fget:
            overload_attribute(record, name, **options)(_always(member.fget))
        elif inspect.isfunction(member) and not name.startswith("__"):
            overload_method(record, name, **options)(_always(member))


def compile_whole(function: Callable[..., Any], *called: ModuleType) -> Any:
    """Compile and cache a function that calls into these modules.

    numba's cache sees only edits to the function's own file, so its name there carries a checksum
    of the others.
    """
    checksum = zlib.crc32("".join(map(inspect.getsource, called)).encode())
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{checksum:08x}"
    compiled = kernel(renamed)
    compiled.targetoptions["fastmath"] = False
    return compiled


def _always(function: Callable[..., Any]) -> Callable[..., Any]:
    """What numba asks for the implementation, given the types of the arguments."""
    return functools.wraps(function)(lambda *types: function)
