"""`small.pursue` as machine code, with the classes and functions that it shares with the solver."""

import sys
from typing import Any

import numpy as np
from numba.extending import overload

from unmar._linalg.arrays import inner
from unmar._lowrank.core.whole import OPTIONS, compile_whole, share_class, share_functions
from unmar._lowrank.pcp import (
    certificate,
    finish,
    kernels,
    penalties,
    polish,
    rules,
    schedule,
    small,
)

_LARGEST = float(np.finfo(float).max)

for shared in certificate.Gap, penalties.L1, rules.PursuitStep, rules.StepSums, schedule.MuSchedule:
    share_class(shared)
share_functions(certificate.measure, polish.secant, polish.shrinkage, polish.too_long)
share_functions(*small.COMPILED)


@overload(inner, jit_options=OPTIONS, strict=False)
def _inner(first: Any, second: Any) -> Any:
    def by_blas(first: Any, second: Any) -> float:
        return np.vdot(first.ravel(), second.ravel())

    return by_blas


@overload(small.product, jit_options=OPTIONS, strict=False)
def _product(A: Any, B: Any) -> Any:
    return lambda A, B: A @ B


@overload(small.apply, jit_options=OPTIONS, strict=False)
def _apply(step: Any, x: Any, weights: Any, Z: Any, L: Any) -> Any:
    def fused(step: Any, x: Any, weights: Any, Z: Any, L: Any) -> rules.StepSums:
        own = step.mu_old / step.mu, step.relax, _LARGEST
        numbers = (*own, *step.penalty.kernel_numbers(step.mu))
        sums = kernels.pursuit_step(x, Z, L, step.gain, numbers, weights)
        return rules.StepSums(sums[0], sums[1], sums[2], sums[3], sums[4], sums[5])

    return fused


@overload(finish.nudge, jit_options=OPTIONS, strict=False)
def _nudge(x: Any, z: Any, change: Any, limit: Any, weights: Any) -> Any:
    def fused(x: Any, z: Any, change: Any, limit: Any, weights: Any) -> None:
        kernels.nudge(x, z, change, limit, weights)

    return fused


_CALLED = certificate, finish, kernels, penalties, polish, rules, schedule, sys.modules[__name__]
pursue = compile_whole(small.pursue, *_CALLED)
