"""The part of a refit that runs on the blocks: exact robust projections, and the rows' verdicts."""

from dataclasses import dataclass

import numpy as np

from unmar._blocks.protocol import Block, State, Stored
from unmar._cells.row_scores import ROW_THRESHOLD, RowJudge, evidence_of
from unmar._linalg.arrays import Array, cast, clip, count, like, namespace, to_numpy
from unmar._lowrank.core.state import SweepState
from unmar._lowrank.factor.model import Censoring, FactorModel
from unmar._lowrank.factor.noise import in_sample
from unmar._lowrank.factor.projection import Projection, project


class ProjectedState(State):
    """What a projection leaves of each row."""

    z = Stored("z")
    scores = Stored("scores")
    evidence = Stored("evidence")
    row_scores = Stored("row_scores")


class FitState(ProjectedState, SweepState):
    """Marks of rows: those with any value, those of the fit, and those last judged good."""

    occupied = Stored("occupied")
    included = Stored("included")
    good = Stored("good")


@dataclass
class RefitSums:
    """Over the included rows, and the samples that the judge and the noise levels learn from."""

    total: np.ndarray
    trusted: np.ndarray
    count: int
    scores: list[np.ndarray]
    evidence: list[np.ndarray]
    sample: list[Array]


@dataclass
class RowCounts:
    good: int
    changed: int


@dataclass(frozen=True)
class Refit:
    """Z = the repaired rows, or zero for those that are left out.

    With `adopt`, the rows that were last judged good first become the included ones.
    """

    model: FactorModel
    limits: Censoring
    shift: np.ndarray
    """From the units of the sweep's L to the model's."""
    adopt: bool
    noise_share: float
    """Of the rows, to estimate noise levels from."""
    judge_share: float
    """Of the rows, to learn what a usual row is from."""

    def __call__(self, block: Block, rows: slice, state: Array, low: Array | None) -> RefitSums:
        kept = FitState(block)
        if rows.start == 0:
            self._choose_rows(kept)
        model, x, included = self.model, block.read(rows), kept.included[rows]
        xp = namespace(x)
        # Where leverage is high, an earlier fit may have swallowed a bad cell: start afresh.
        guess = None
        if low is not None and model.has_low_leverage:
            guess = cast(low, "float64") + like(self.shift, low, "float64")
        seen = project(model, x, self.limits.of_tile(block, rows), included, guess)
        seen.repaired[~included] = 0.0
        state[...] = like(seen.repaired, state)
        keep_projection(block, rows, seen, model.threshold)

        for_noise, for_judge = (
            like(in_sample(block.start, rows, share), x, "bool")
            for share in (self.noise_share, self.judge_share)
        )
        counted = seen.measured[for_noise] & included[for_noise][:, None]
        return RefitSums(
            total=to_numpy(xp.sum(seen.repaired, axis=0)),
            trusted=to_numpy(count(seen.trusted[included], 0)),
            count=int(xp.count_nonzero(included)),
            scores=[to_numpy(seen.scores[for_judge])],
            evidence=[to_numpy(kept.evidence[rows, :][for_judge])],
            sample=[xp.where(counted, kept.z[rows, :][for_noise], xp.nan)],
        )

    def _choose_rows(self, kept: FitState) -> None:
        if self.adopt:
            kept.included = kept.good
        elif kept.included is None:
            for rows in kept.block.tiles():
                xp = namespace(x := kept.block.read(rows))
                kept.block.store(FitState.occupied, rows, ~xp.all(xp.isnan(x), axis=1), "bool")
            kept.included = kept.occupied


def keep_projection(block: Block, rows: slice, seen: Projection, threshold: float) -> None:
    """Store what a projection says of one tile."""
    block.store(FitState.z, rows, clip(seen.z, -1e37, 1e37), "float32")
    block.store(FitState.scores, rows, seen.scores, "float64")
    block.store(FitState.evidence, rows, evidence_of(seen.z, seen.measured, threshold), "float64")


def judge_rows(block: Block, judge: RowJudge, members: np.ndarray | None, held: bool) -> RowCounts:
    """Score the rows and mark the "good" ones. With `held`, none that is out comes back in.

    `members` marks the rows that the judge learnt from, unless they were only a sample of many.
    """
    kept = FitState(block)
    if members is not None:
        members = like(members[block.start : block.start + block.shape[0]], kept.scores, "bool")
    kept.row_scores = judge.score(kept.evidence, kept.scores, members)
    kept.good = (kept.included if held else kept.occupied) & (kept.row_scores <= ROW_THRESHOLD)
    tally = namespace(kept.scores).count_nonzero
    return RowCounts(int(tally(kept.good)), int(tally(kept.good != kept.included)))
