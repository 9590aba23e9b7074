"""The augmented Lagrangian iteration for Principal Component Pursuit and its family."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unmar._blocks.checkpoint import Checkpoint, Records, Schema
from unmar._blocks.protocol import Block, Blocks, T
from unmar._convergence import Progress, Recorder, Status
from unmar._linalg.arrays import Array
from unmar._lowrank.core.fused import FUSED_FROM_CELLS, first_precision
from unmar._lowrank.core.svd import SAVED_SVD, Factors, PartialSVD, Products, Spectrum
from unmar._lowrank.core.sweep import Rule, sweep
from unmar._lowrank.pcp import finish, polish
from unmar._lowrank.pcp.best import BestPair
from unmar._lowrank.pcp.certificate import Candidate, Gap, Outcome, certify, estimate_norm, measure
from unmar._lowrank.pcp.penalties import L1, Penalty
from unmar._lowrank.pcp.rules import PursuitState, PursuitStep
from unmar._lowrank.pcp.schedule import MuSchedule
from unmar._lowrank.pcp.warm import WarmStart
from unmar._lowrank.pcp.weights import WeightedBlocks

_SINGLE_NEAR, _SINGLE_DOWN_TO, _MOST_NEAR = 1e-5, 2e-6, 4
"""float32 hands over to float64 at the second gap, or after so many iterations within the first,
as its rounding then keeps the gap from falling."""
_SINGLE_HEIGHT, _ROUGH_HEIGHT = 2e4, 250.0
"""In the first wave, Z is in float32 while mu |L|_2 is below the first, and Z'Z below the second.
Rounding then moves Y by a thousandth at most, which costs the gap the square of that."""
FUSED_IF_SLOW = FUSED_FROM_CELLS // 4
"""A slow problem takes many times the iterations, so it repays loading numba at a smaller size."""
_FINISH_SIDE = 10
"""The finish needs the shorter side to be so many times the rank, or its steps converge slowly."""

SCHEMA = Schema(
    call="pcp",
    sections={
        "run": ("precision", "iteration", "estimate", "near", "next_check", "failures"),
        "parts": ("primal", "dual", "energy", "nu", "next_finish"),
        "mu": ("value", "previous", "opening", "held", "leg", "goal", "reached"),
        "opening": ("growth_steps", "settled", "steady", "fast", "last"),
        "best": ("primal", "dual", "nu", "right", "values"),
        "svd": SAVED_SVD,
        "products": ("gram", "cross"),
        "gaps": ("history",),
    },
    state=(PursuitState.Z, PursuitState.P, PursuitState.left, PursuitState.dual),
    version_1={"run": "position", "mu": "penalty", "opening": "penalty", "svd": "tracker"}
    | {"products": "sums", "gaps.history": "history"},
)

Proof = tuple[Candidate, Gap]


@dataclass
class _Position:
    """How far the run has come."""

    precision: str
    iteration: int = 0
    estimate: float = 1.0
    """Of the gap."""
    near: int = 0
    """The iterations in which that was small."""
    next_check: int = 0
    failures: int = 0
    """How often the certificate has contradicted the estimate."""
    primal: float = 1.0
    dual: float = 1.0
    """The two parts of the estimate."""
    energy: float = math.inf
    """|Y|_F^2."""
    nu: float | None = None
    """The penalty's, where that is a variable."""
    next_finish: float = 2
    """The first iteration at which to try the finish. It doubles after a try in vain."""


class Pursuit:
    """One run. The data times `gain` is of order 1, and the penalty is in those units."""

    def __init__(
        self,
        blocks: Blocks,
        penalty: Penalty,
        gain: float,
        mu: MuSchedule,
        rng: np.random.Generator,
    ) -> None:
        self._blocks, self._penalty, self._gain, self._tol = blocks, penalty, gain, mu.tol
        self._svd = PartialSVD(blocks.shape, blocks.room, rng)
        self._mu, self._best, self._cells = mu, BestPair(), math.prod(blocks.shape)
        self._single = first_precision(blocks, FUSED_IF_SLOW)
        self._now = _Position(self._single if self._cells >= FUSED_FROM_CELLS else "float64")
        itemsize = np.result_type(blocks.dtype, float).itemsize
        self._can_keep = blocks.room.spare >= 2 * itemsize * self._cells
        self._stopped, self._objective = False, math.nan

    def solve(
        self,
        observed: float,
        warm: WarmStart | None,
        max_iter: int,
        recorder: Recorder,
        checkpoint: Checkpoint | None,
    ) -> Outcome:
        """Iterate until the certified gap is within the tolerance.

        `observed` is the share of the cells that have a value.
        """
        self._recorder, self._max_iter = recorder, max_iter
        if checkpoint is None or not checkpoint.restore(self._restore):
            self._start(warm)
        now, mu, svd = self._now, self._mu, self._svd
        while True:
            spectrum = svd.strategy(now.precision).spectrum(self._products, self._accuracy)
            coming = Candidate(spectrum.shrink(1 / mu.previous), self._step)
            if proved := self._prove(coming):
                break
            if short_way := self._short_way(coming.factors.rank):
                if proved := short_way(coming, observed):
                    break
                continue
            self._advance(spectrum, coming.factors)
            if checkpoint is not None and checkpoint.due:
                run = {"run": now, "parts": now, "mu": mu, "opening": mu, "best": self._best}
                checkpoint.save(**run, svd=svd, products=self._products, gaps=recorder)

        answer, gap = proved
        unmet: Status = "stopped" if self._stopped else "max_iter"
        status: Status = "converged" if gap.strict <= self._tol else unmet
        return Outcome(answer, gap, status, now.iteration + 1, mu.leg > 2)

    def _start(self, warm: WarmStart | None) -> None:
        self._sweep(None, self._step.start)
        if warm is not None:
            warm.overwrite(self._blocks, self._mu)
            self._svd.start_from(warm.vectors(self._products.gram))
            self._sweep(None, _leave_as_it_is)

    @property
    def _step(self) -> PursuitStep:
        mu, nu = self._mu, self._now.nu
        fused = self._cells >= (FUSED_IF_SLOW if mu.slow else FUSED_FROM_CELLS)
        penalty = self._penalty if nu is None else replace(self._penalty, nu=nu)
        return PursuitStep(penalty, self._gain, fused, mu.previous, mu.value)

    @property
    def _accuracy(self) -> float:
        """How well the singular values must be known: to a part of the gap."""
        return (0.02 if self._mu.opening else 0.5) * min(max(self._now.estimate, self._tol), 1e-2)

    @property
    def _must_end(self) -> bool:
        return self._stopped or self._now.iteration + 1 >= self._max_iter

    def _advance(self, spectrum: Spectrum, factors: Factors) -> None:
        """Sweep once, estimate the gap, and choose the next mu."""
        now, mu, svd = self._now, self._mu, self._svd
        top = float(factors.values.max(initial=0.0))
        height = mu.value * top
        now.near += now.estimate < _SINGLE_NEAR
        now.precision = self._opening_precision() if mu.opening else self._wave_precision(height)
        # Z'Z is mostly taken in float64, and the waves change the rank faster than a basis follows.
        bias = 2.0 if not mu.opening else 0.5 if now.precision == "float32" else 1.0
        svd.plan(spectrum, factors.rank, 1 / mu.value, self._accuracy, bias, mu.fast)
        step = replace(self._step, relax=mu.relax)
        sums = self._sweep(factors, step, rough=not mu.opening and height < _ROUGH_HEIGHT)

        norm = estimate_norm(step, factors, self._products)
        gap = measure(step, sums, float(factors.values.sum()), norm)
        now.estimate = math.inf if svd.saturated else gap.strict
        now.primal, now.dual, now.energy = gap.primal, gap.dual, step.mu**2 * sums.energy
        now.nu = step.penalty.next_nu(now.energy, step.mu)
        mu.update(gap, factors.rank, top, math.sqrt(sums.step), svd.saturated)
        self._objective = gap.objective / self._gain
        self._report(factors.rank, min(gap.relative, max(self._hope, self._tol)))

    def _opening_precision(self) -> str:
        now = self._now
        stay_single = np.finfo(self._blocks.dtype).bits == 32 and now.failures < 3
        spent = now.estimate < _SINGLE_DOWN_TO or now.near > _MOST_NEAR
        # A large mu magnifies the rounding in Y, which then hides how near L has come.
        spent = spent or (self._mu.slow and now.primal < _SINGLE_NEAR)
        return "float64" if spent and not stay_single else now.precision

    def _wave_precision(self, height: float) -> str:
        now, mu = self._now, self._mu
        near_crest = mu.rising and now.primal < 2 * _SINGLE_DOWN_TO
        exact = mu.leg > 3 or near_crest or height > _SINGLE_HEIGHT
        return "float64" if exact else self._single

    def _sweep(self, factors: Factors | None, rule: Rule[T], rough: bool = False) -> T:
        strategy = self._svd.strategy(self._now.precision, rough)
        swept = self._blocks.sweep(sweep, factors, rule, strategy)
        self._products: Products = swept.products
        return swept.sums

    def _report(self, rank: int, gap: float) -> bool:
        self._now.iteration += 1
        progress = Progress(self._now.iteration, rank, gap, self._objective)
        self._stopped = bool(self._recorder(progress))
        return self._stopped

    @property
    def _hope(self) -> float:
        """An estimate of the gap between the best L and the best Y."""
        return min(self._now.primal, self._best.primal) + min(self._now.dual, self._best.dual)

    def _prove(self, coming: Candidate) -> Proof | None:
        """Certify what may close the gap. Return it if it does, or if the run must end."""
        now, tol, best, last = self._now, self._tol, self._best, self._must_end
        if crest := self._mu.turned and not self._mu.rising:
            best.take_primal(self._blocks, coming, now.primal)
        hopeful = now.iteration + 1 >= now.next_check and now.estimate <= tol
        candidates = [coming] * (last or hopeful)
        if (last or crest) and best.values is not None and best.dual < math.inf:
            candidates.append(best.pair(coming.step, PursuitState.dual))
        if not candidates:
            return None
        proofs = [(pair, certify(self._blocks, pair, now.energy)) for pair in candidates]
        answer, gap = min(proofs, key=lambda proof: proof[1].strict)
        if last or gap.strict <= tol:
            return answer, gap
        if answer is not coming:
            best.dual = gap.strict
        now.failures += hopeful
        now.next_check = now.iteration + 1 + min(now.failures, 10)
        if answer is coming and gap.strict > 10 * max(now.estimate, tol):
            # The basis may be missing a direction.
            self._svd.padding = min(2 * self._svd.padding, self._blocks.shape[1])
        return None

    def _short_way(self, rank: int) -> Callable[[Candidate, float], Proof | None] | None:
        """The finish or the polish, if either is due."""
        now, mu, penalty = self._now, self._mu, self._penalty
        if mu.turned and mu.rising and self._best.values is not None:
            return self._polish
        exact = isinstance(penalty, L1) and penalty.nu == 0 and penalty.radius == math.inf
        # The first trough of the waves shows the rank again, without what a large mu had added.
        settled = rank == mu.last[0] if mu.opening else mu.turned and mu.leg == 2
        due = (
            exact
            and settled
            and not self._svd.saturated
            and not isinstance(self._blocks, WeightedBlocks)
            and self._cells >= FUSED_FROM_CELLS
            and 0 < _FINISH_SIDE * rank <= min(self._blocks.shape)
            and now.next_finish <= now.iteration + 1 < self._max_iter - 2 * finish.MOST_PASSES
        )
        return self._finish if due else None

    def _polish(self, coming: Candidate, observed: float) -> Proof | None:
        """Pair the polished Y with the L of the last crest. If that fails, go on from the two."""
        now, mu, best = self._now, self._mu, self._best
        known, now.precision = self._recorder.history[-1], "float64"

        def report() -> bool:
            return self._report(coming.factors.rank, known) or self._must_end

        polish.polish(
            self._blocks, coming, self._svd.strategy("float64"), best.nu, self._tol, report
        )
        found = best.pair(coming.step, PursuitState.Z)
        gap = certify(self._blocks, found, now.energy)
        if gap.strict <= self._tol or self._must_end:
            return found, gap
        if self._can_keep:
            best.take_dual(self._blocks, gap.strict)
        mu.go_on(gap.strict)
        now.nu = best.nu
        self._sweep(None, partial(finish.resume, found=found, mu=mu.previous))
        return None

    def _finish(self, coming: Candidate, observed: float) -> Proof | None:
        """Try the short way. If it does not end the run, the iteration can go on."""
        now, mu, rank = self._now, self._mu, coming.factors.rank
        precision = now.precision if self._tol >= _SINGLE_DOWN_TO / 2 else "float64"
        known = self._recorder.history[-1]  # stands until the finish has a better pair

        def report(gap: float) -> bool:
            return self._report(rank, min(gap, known))

        way = finish.Finish(self._blocks, coming.step, precision, self._tol, report)
        factors = way.primal(coming.factors, observed)
        now.next_finish = 2 * now.iteration if factors is None else math.inf
        if factors is None:
            return None
        found, now.precision = way.dual(factors), precision
        gap = certify(self._blocks, found, way.energy, direct=not self._stopped)
        if gap.strict <= self._tol or self._stopped:
            return found, gap
        near = Spectrum(factors.values, factors.right, factors.mix)
        self._svd.plan(near, factors.rank, 1 / mu.value, self._accuracy)
        self._sweep(None, partial(finish.resume, found=found, mu=mu.previous))
        return None

    def _restore(self, saved: Records) -> None:
        self._now, self._best = (
            _Position(**saved["run"], **saved["parts"]),
            BestPair(**saved["best"]),
        )
        self._mu = replace(self._mu, **saved["mu"], **saved["opening"])
        self._svd.restore(**saved["svd"])
        self._products = Products(**saved["products"])
        self._recorder.history = saved["gaps"]["history"]


def _leave_as_it_is(block: Block, rows: slice, Z: Array, L: None) -> None:
    """The rule of a sweep that only takes the products."""
