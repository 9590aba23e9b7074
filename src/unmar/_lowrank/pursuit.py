"""The augmented Lagrangian iteration for Principal Component Pursuit."""

import math
from dataclasses import dataclass

import numpy as np

from unmar._blocks.protocol import Blocks
from unmar._convergence import Callback, Progress, Status
from unmar._lowrank.anderson import Anderson
from unmar._lowrank.certificate import Gap, certify, estimate_norm, measure
from unmar._lowrank.penalty import Penalty, WithMotion
from unmar._lowrank.rules import Program, PursuitStart, PursuitStep
from unmar._lowrank.spectrum import Factors, Tracker
from unmar._lowrank.sweep import Plan, Rule, sweep

_START_BOUND = 3.0
"""lam / mu at the start, in units of a typical cell."""
_SINGLE_DOWN_TO = 1e-5
"""The gap at which float32 iterations hand over to float64."""
_CHECK_ANYWAY = 100
"""The estimate can miss a closed gap on a degenerate problem."""


@dataclass(frozen=True)
class Outcome:
    """The iterate that the gap certifies is `step` applied to `factors` and the blocks' state."""

    factors: Factors
    step: PursuitStep
    gap: Gap
    status: Status
    n_iter: int


def solve(
    blocks: Blocks,
    program: Program,
    tol: float,
    max_iter: int,
    callback: Callback,
    rng: np.random.Generator,
) -> Outcome:
    """Iterate until the certified gap is within `tol`. The data times the gain is of order 1."""
    penalty = Penalty(program.lam / _START_BOUND, program.lam / _START_BOUND)
    tracker = Tracker(blocks.shape, rng)
    anderson = Anderson(blocks)
    probes = rng.standard_normal((blocks.shape[1], 8))
    precision = "float32" if program.fused else "float64"
    start = PursuitStart(program.gain, 2 * _START_BOUND)
    sums = blocks.sweep(sweep, None, start, Plan(tracker.basis, precision))
    estimate, stopped, next_check, failures = 1.0, False, 0, 0

    for iteration in range(1, max_iter + 1):
        accuracy = 0.02 * min(max(estimate, tol), 1e-2)
        spectrum = tracker.spectrum(sums, precision, accuracy)
        factors = spectrum.shrink(1 / penalty.previous)

        last = stopped or iteration == max_iter
        due = iteration % _CHECK_ANYWAY == 0 or (estimate <= tol and iteration >= next_check)
        if last or due:
            step = PursuitStep(program, penalty.previous, penalty.value)
            gap = certify(blocks, factors, step)
            if last or gap.strict <= tol:
                break
            failures += estimate <= tol
            next_check = iteration + min(failures, 10)
            if gap.strict > 10 * max(estimate, tol):  # the basis may be missing a direction
                tracker.padding = min(2 * tracker.padding, blocks.shape[1])

        stay_single = blocks.dtype == "float32" and failures < 3
        if not penalty.opening or (estimate < _SINGLE_DOWN_TO and not stay_single):
            precision = "float64"
        bias = 0.5 if precision == "float32" else 1.0 if penalty.opening else 2.0
        tracker.plan(spectrum, factors.rank, 1 / penalty.value, accuracy, bias)
        plan = Plan(tracker.basis, precision)
        accelerate = anderson.available and not penalty.opening
        relax = 1.0 if accelerate else penalty.relax
        step = PursuitStep(program, penalty.previous, penalty.value, relax)
        rule: Rule = WithMotion(step, probes) if penalty.needs_motion else step
        if penalty.changed or not accelerate:
            anderson.restart()
            sums = blocks.sweep(sweep, factors, rule, plan)
        else:
            sums = anderson.advance(factors, rule, plan, extrapolate=not penalty.needs_motion)

        norm = estimate_norm(step, factors, sums, plan.basis is None)
        gap = measure(step, sums, factors.values, norm)
        estimate = math.inf if tracker.saturated else gap.strict
        progress = Progress(iteration, factors.rank, gap.relative, gap.objective / program.gain)
        stopped = bool(callback(progress))
        penalty.update(sums, factors.values, tracker.saturated)

    status: Status = "converged" if gap.strict <= tol else "stopped" if stopped else "max_iter"
    return Outcome(factors, step, gap, status, iteration)
