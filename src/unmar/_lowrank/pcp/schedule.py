"""The schedule of mu, the weight of the augmented term, on which the speed depends.

*Opening.* mu grows geometrically, which lowers the objective fastest, but holds while the
iteration converges quickly by itself. Problems with an exact low-rank answer end here.

*Waves.* Growth alone would freeze the iterate short of the optimum. One mu suits only one scale of
the singular values and of the residuals, and those of a real table span many orders. So mu then
falls and rises through all of them, as the parameter of an alternating direction method for a
linear system is cycled. Each fall or rise is a *leg*. A rise ends at a crest, where L is best. A
fall ends in a trough, where 1 / mu is about |L|_2, and Y is best. The second fall usually ends the
run. Each later wave is slower than the one before, so in the limit mu is fixed.
"""

import math
from dataclasses import dataclass

from unmar._lowrank.pcp.certificate import Gap

_START_BOUND = 3.0
"""lam / mu at the start, in typical cells: most good cells pass the first clip, and no wild one."""
_GROWTH = 1.6
"""The factor of Lin, Chen and Ma (2010) for the inexact method."""
_MOST_GROWTH_STEPS = 19
"""By then mu has grown 7500-fold, and a problem that is still open needs the waves."""
_SLOW_FROM_STEPS = 7
"""A problem for which mu had to grow so often counts as slow."""
_LONGEST_OPENING = 60
"""Ends an opening in which mu stopped growing early, but the gap has not closed."""
_SETTLING = 10
"""Iterations at the largest mu, in which an exact answer with small errors can still finish."""
_FROZEN_FROM_STEPS = 12
"""Leaving after 7 took a tenth more iterations on six real matrices."""
_FROZEN, _FROZEN_IF_STEADY, _STEADY = 10.0, 1e4, 5
"""Once Y's part of the gap is so many times L's, a larger mu is of no use. A rank that has held for
some iterations promises an exact answer, on which Y catches up by itself."""
_FIRST_FALL, _FIRST_TROUGH, _FIRST_DEPTH = 0.6, 0.03, 7.0
"""The first fall only undoes what the opening has frozen: its change of log mu in a step, its goal,
and the mu |L|_2 at which it may end. Later ones end at 1."""
_RISE, _FALL, _FASTEST = 1.15, 2.2, 0.5
"""To take the gap down by a factor of e^k, a leg changes log mu by these over k in a step. The gap
that a wave leaves grows with about the fourth power of its speed, so there is little to spare."""
_NEAR, _HURRY = 60.0, 2.0
"""Within so many times its goal, a rise goes so many times as fast: all that is left is to clear
the residuals of cells that are known to be free of error. So does the whole second rise, as a
first wave that fails mostly fails narrowly."""
_DROP, _DEEP = 4.6, 0.5
"""The top of a rise does nothing for Y, so log mu first drops by so much, or else half way to the
trough. Below mu |L|_2 = 1 a fall has this share of its speed."""
_CREST, _TROUGH = 0.1, 1e-3
"""The goals: L's part as a share of the gap that is aimed at, and Y's, which the polish removes."""
_FIRST_AIM, _GAIN = 1e-6, 0.03
"""Short of the tolerance, the first wave aims at this gap, and each other at this share of the
last. A higher crest than that only disturbs Y."""
_SLOWING = 0.8
"""From leg to leg, once a second rise has failed."""
_SHORTEST_LEG, _WIDEST_LEG = 4, 20.0
"""In steps, as the gap answers a turn late; and in log mu, for a goal that rounding puts out of
reach."""
_WAVE_RELAX = 1.9
"""With 1.5 a fall left ten times the error on tables. With 2 the run diverged on video."""
_WARM_GAP = 3e-3
"""What a warm start is taken to have reached. At 1e-3 the first wave often fell short."""
_EXTREME = 1e30
"""Keeps the squares of mu and of 1 / mu finite."""


@dataclass
class MuSchedule:
    """mu, and the value that the state Z was last scaled with."""

    value: float
    previous: float
    tol: float
    opening: bool = True
    held: int = 0
    """The iterations of the opening, or of the present leg."""
    growth_steps: int = 0
    settled: int = 0
    fast: bool = False
    """Whether the rank held and the residual fell by a quarter in the last iteration."""
    last: tuple[int, float] = (-1, math.inf)
    """That iteration's rank and residual."""
    leg: int = 0
    """Counted from 1. mu falls in the odd ones."""
    goal: float = 1.0
    """For the part of the gap that the present leg works on."""
    steady: int = 0
    """For how many iterations of the opening the rank has held."""
    reached: float = 0.0
    """The gap at the start of the first rise."""

    @property
    def slow(self) -> bool:
        return self.growth_steps >= _SLOW_FROM_STEPS or not self.opening

    @property
    def rising(self) -> bool:
        return self.leg % 2 == 0

    @property
    def turned(self) -> bool:
        """Whether a leg has just ended."""
        return self.leg > 1 and self.held == 0

    @property
    def relax(self) -> float:
        """Over-relaxation helps a slow problem and hinders a fast one."""
        if self.opening:
            return 1.5 if self.slow and not self.fast else 1.0
        return _WAVE_RELAX

    def update(self, gap: Gap, rank: int, top: float, residual: float, saturated: bool) -> None:
        """Choose mu for the next sweep. `top` was |L|_2 in the last, `residual` |X - L - S|."""
        self.previous = self.value
        self.held += 1
        if self.opening:
            self._open(gap, rank, self.value * residual, saturated)
        if self.opening:
            return
        height = self.value * top
        if self.leg == 0 or self._has_ended(gap, height):
            self._turn()
            self.reached = gap.strict if self.leg == 2 else self.reached
        rate = self._rise(gap.primal) if self.rising else -self._fall(height)
        self.value = min(max(self.value * math.exp(rate), 1 / _EXTREME), _EXTREME)

    def go_on(self, gap: float) -> None:
        """Rise from a trough in which this gap was proved."""
        self.held, self.goal = 1, _CREST * max(self.tol, _GAIN * gap)

    def _turn(self) -> None:
        self.opening, self.leg, self.held = False, self.leg + 1, 0
        if self.rising:
            self.goal = _CREST * max(self.tol, _FIRST_AIM)
        elif self.leg == 1:
            self.goal = _FIRST_TROUGH
        else:
            self.goal = _TROUGH * self._pace**4.0

    def _has_ended(self, gap: Gap, height: float) -> bool:
        if self.rising:
            met, rate = gap.primal < self.goal, self._rise(math.inf)
        else:
            depth = _FIRST_DEPTH if self.leg == 1 else self._pace
            met, rate = gap.dual < self.goal and height < depth, self._fall(0.0)
        return (met and self.held >= _SHORTEST_LEG) or self.held * rate > _WIDEST_LEG

    @property
    def _pace(self) -> float:
        return _SLOWING ** float(max(self.leg - 4, 0))

    @property
    def _needed(self) -> int:
        """k. It is a whole number, so that the rounding of a sum does not steer the run."""
        return max(round(math.log(max(self.reached / max(self.tol, _FIRST_AIM), 1.0))), 3)

    def _rise(self, primal: float) -> float:
        hurry = _HURRY if primal < _NEAR * self.goal or self.leg == 4 else 1.0
        return self._pace * min(hurry * _RISE / self._needed, _FASTEST)

    def _fall(self, height: float) -> float:
        """`height` is mu |L|_2."""
        rate = _FIRST_FALL if self.leg == 1 else self._pace * _FALL / self._needed
        if height <= 1:
            return _DEEP * rate
        return min(self._pace * _DROP, math.log(height) / 2) if self.turned else rate

    def _open(self, gap: Gap, rank: int, residual: float, saturated: bool) -> None:
        last_rank, last_residual = self.last
        self.last = (rank, residual)
        self.steady = self.steady + 1 if rank == last_rank else 0
        self.fast = rank == last_rank and residual < 0.75 * last_residual
        ratio = _FROZEN if self.steady < _STEADY else _FROZEN_IF_STEADY
        frozen = self.growth_steps >= _FROZEN_FROM_STEPS and gap.dual > ratio * gap.primal
        frozen = frozen and not (self.fast or saturated)
        if frozen or self.settled >= _SETTLING or self.held >= _LONGEST_OPENING:
            self.opening = self.fast = False
        elif self.growth_steps >= _MOST_GROWTH_STEPS:
            self.settled += 1
        elif not (self.fast or saturated):
            self.value *= _GROWTH
            self.growth_steps += 1


def first_schedule(lam: float, tol: float, warm: float | None) -> MuSchedule:
    """`lam` is that of a typical group, over its typical size.

    `warm` is the mu from which to rise at once, in a run that starts from a slow problem's answer.
    """
    if warm is None:
        return MuSchedule(lam / _START_BOUND, lam / _START_BOUND, tol)
    goal = _CREST * max(tol, _FIRST_AIM)
    return MuSchedule(warm, warm, tol, opening=False, held=1, leg=2, goal=goal, reached=_WARM_GAP)
