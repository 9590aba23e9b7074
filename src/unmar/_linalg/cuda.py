"""Compiling CUDA source at run time and launching it on torch tensors or CuPy arrays.

Each thread of a kernel adds up its own cells, and the array library adds the threads' sums, so that
results do not depend on timing.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from unmar._linalg.arrays import Array, library, on_gpu, type_name

THREADS, _MOST_GROUPS = 256, 1024
"""Groups of eight warps, and about as many threads in all as a large card runs at once."""
_C_TYPES = {"float32": "float", "float64": "double"}
_PRELUDE = r"""
__device__ real limited(real value, real bound) {
    return value > bound ? bound : value < -bound ? -bound : value;
}

template <typename T> __device__ T warp_sum(T value) {
    for (int lane = 16; lane; lane /= 2) value += __shfl_xor_sync(~0u, value, lane);
    return value;
}
"""


def can_launch(array: Array) -> bool:
    """CuPy has its own compiler; torch needs NVIDIA's `cuda-bindings`, which it now installs."""
    return on_gpu(array) and (library(array) == "cupy" or _bindings() is not None)


def contiguous(array: Array) -> Array:
    if library(array) == "torch":
        return array.contiguous()
    return array if array.flags.c_contiguous else array.copy(order="C")


def grid_size(tasks: int) -> int:
    """How many threads, in whole groups, should share so many tasks."""
    return min(-(-tasks // THREADS), _MOST_GROUPS) * THREADS


def launch(source: str, name: str, threads: int, arguments: Sequence[Any]) -> None:
    """Run a kernel with at least so many threads, on the library's current stream.

    The first two arguments are arrays, whose types the source knows as `cell` and `real`. Arrays
    must be contiguous. An int is passed as long long, and a float as double.
    """
    _run(complete(source, *map(type_name, arguments[:2])), name, -(-threads // THREADS), arguments)


def complete(source: str, cell: str, real: str) -> str:
    """A source as it is compiled, for data and a state of these types."""
    return f"typedef {_C_TYPES[cell]} cell;\ntypedef {_C_TYPES[real]} real;\n{_PRELUDE}{source}"


def _run(source: str, name: str, groups: int, arguments: Sequence[Any]) -> None:
    if library(arguments[0]) == "cupy":
        scalars = {int: np.int64, float: np.float64}
        given = tuple(scalars.get(type(item), lambda array: array)(item) for item in arguments)
        _cupy_module(source).get_function(name)((groups,), (THREADS,), given)
        return
    import torch

    driver, device = _bindings()[0], arguments[0].device
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream(device)
        stream.query()  # makes the device's context current in this thread
        kernel = _torch_kernel(source, name, device.index)
        sizes = (groups, 1, 1, THREADS, 1, 1)
        _checked(
            driver.cuLaunchKernel(kernel, *sizes, 0, stream.cuda_stream, c_arguments(arguments), 0)
        )


def c_arguments(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The values of numbers and tensors as a kernel takes them, and their C types."""
    kinds = {int: ctypes.c_longlong, float: ctypes.c_double}
    values = tuple(item if type(item) in kinds else item.data_ptr() for item in arguments)
    return values, tuple(kinds.get(type(item), ctypes.c_void_p) for item in arguments)


@cache
def _bindings() -> Any:
    import torch

    try:
        from cuda.bindings import driver, nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError):
        return None
    return (driver, nvrtc) if torch.version.cuda else None


@cache
def _cupy_module(source: str) -> Any:
    import cupy

    return cupy.RawModule(code=source)


@cache
def _torch_kernel(source: str, name: str, device: int) -> Any:
    return _checked(
        _bindings()[0].cuModuleGetFunction(_torch_module(source, device), name.encode())
    )


@cache
def _torch_module(source: str, device: int) -> Any:
    import torch

    binary = compiled(source, "sm_{}{}".format(*torch.cuda.get_device_capability(device)))
    return _checked(_bindings()[0].cuModuleLoadData(binary))


def compiled(source: str, architecture: str) -> bytes:
    """Machine code for one kind of GPU."""
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"unmar.cu", 0, [], []))
    try:
        _checked(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch={architecture}".encode()]))
        binary = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, binary))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return bytes(binary)


def _checked(answer: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then their result if they have one."""
    if answer[0].value:
        raise RuntimeError(f"CUDA reported {answer[0].name} for one of unmar's kernels.")
    return answer[-1]
