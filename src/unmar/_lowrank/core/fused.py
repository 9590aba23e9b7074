"""Choosing the fused form of a rule, and pinning it to the portable one.

A package with fused rules has the modules `kernels` (numba) and `gpu_kernels` (CUDA), whose
functions have the same names and arguments.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from unmar._blocks.protocol import Block, Blocks
from unmar._linalg.arrays import Array, library, like, to_numpy, type_name
from unmar._linalg.cuda import can_launch

FUSED_FROM_CELLS = 200_000
"""Below this size a run is over before numba has loaded."""

Examples = Callable[[int], list[Any]]
"""Makes rules for so many columns that between them reach every branch of the kernels. Each is a
dataclass with the field `fused` and the method `apply(x, Z, L)`."""

_TRIED_GPUS: dict[tuple[object, ...], bool] = {}


def first_precision(blocks: Blocks, large_from: int = FUSED_FROM_CELLS) -> str:
    """float32 for a large matrix, unless its device would multiply with fewer bits than that."""
    large = blocks.shape[0] * blocks.shape[1] >= large_from
    return "float32" if large and not blocks.sweep(_rounds_products) else "float64"


def _rounds_products(block: Block) -> bool:
    """A GPU may be set to round the factors of a float32 product to 10 bits (TF32)."""
    home, odd = block.allocate((0,), "float32"), 1 + 2.0**-20
    if isinstance(home, np.ndarray):
        return False
    product = like(np.full((256, 256), odd), home) @ like(np.eye(256), home)
    return float(product[0, 0]) != odd


def kernels_for(Z: Array, package: str, examples: Examples) -> Any:
    """The package's kernels for this array, or None.

    They are compared with the portable rules once on each GPU, as toolkits and cards vary.
    """
    if isinstance(Z, np.ndarray):
        return import_module(f"{package}.kernels")
    if not can_launch(Z):
        return None
    if (place := (package, library(Z), str(Z.device), type_name(Z))) not in _TRIED_GPUS:
        _TRIED_GPUS[place] = True
        try:
            for types in (data + np.dtype(type_name(Z)).char for data in "df"):
                compare_fused(examples, lambda x: like(x, Z, x.dtype.name), (70, 45), types, 0)
        except Exception as error:
            _TRIED_GPUS[place] = False
            message = f"unmar's GPU kernels do not work here ({error}), so it takes a slower path."
            warnings.warn(message, UserWarning, stacklevel=2)
    return import_module(f"{package}.gpu_kernels") if _TRIED_GPUS[place] else None


def compare_fused(
    examples: Examples, move: Callable[..., Array], shape: tuple[int, int], types: str, seed: int
) -> None:
    """Raise unless the fused rules, on arrays placed by `move`, agree with the portable ones.

    `types` holds NumPy's codes for the types of the data and of the state.
    """
    rng = np.random.default_rng(seed)
    x, Z, L = 2 * rng.standard_normal((3, *shape))
    x[rng.random(shape) < 0.1] = np.nan
    x[rng.random(shape) < 0.05] = 1e9
    x, Z, L = x.astype(types[0]), Z.astype(types[1]), L.astype(types[1])
    tolerance = 1e3 * max(float(np.finfo(kind).eps) for kind in types)
    for rule in examples(shape[1]):
        states = Z.copy(), move(Z.copy())
        portable = replace(rule, fused=False).apply(x, states[0], L)
        sums = portable, replace(rule, fused=True).apply(move(x), states[1], move(L))
        for usual, fused in states, [np.hstack([*vars(part).values()]) for part in sums]:
            if not np.allclose(to_numpy(fused), usual, tolerance, tolerance * max(shape)):
                raise ArithmeticError("a fused rule differs from the portable one")
