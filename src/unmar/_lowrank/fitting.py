"""Fitting a robust factor model with the sweep of Principal Component Pursuit.

*Approach.* Cheap trimmed gradient steps. After each, every column is rescaled to its shrinking
residual, so the threshold on singular values falls to the noise floor by itself.

*Refit.* Each row is projected exactly on the model without its bad cells, bad rows are left out,
and the rank is tested again. Nothing is clipped or thresholded softly here, so no bias remains.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.protocol import Block, Blocks, Sums
from unmar._convergence import Callback, Progress, Status
from unmar._linalg.arrays import Array, like, to_numpy
from unmar._linalg.factor import orthonormal
from unmar._linalg.robust import trimmed_variance
from unmar._lowrank import noise
from unmar._lowrank.model import Limits, Model
from unmar._lowrank.projection import project
from unmar._lowrank.rescue import rescue_columns
from unmar._lowrank.row_scores import ROW_THRESHOLD, RowJudge, row_evidence
from unmar._lowrank.rules import FUSED_FROM_CELLS, TrimmedStep
from unmar._lowrank.spectrum import Factors, Spectrum, Tracker
from unmar._lowrank.survey import Survey
from unmar._lowrank.sweep import Plan, Rule, sweep

_MOST_APPROACH_STEPS = 25
_RESCUES = 3
_FREE_REFITS = 8
"""After so many refits without progress, choices that flip back and forth are held."""


@dataclass(frozen=True)
class Options:
    rank: int | None
    threshold: float
    limits: Limits
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Fit:
    """The model, and the training rows as it sees them. The blocks hold their z-scores."""

    model: Model
    judge: RowJudge
    scores: np.ndarray
    evidence: np.ndarray
    row_scores: np.ndarray
    spectrum: np.ndarray
    """The leading singular values of the repaired, scaled data, over the level that is kept."""
    status: Status
    n_iter: int
    gap: float


def fit_model(
    blocks: Blocks,
    found: Survey,
    options: Options,
    callback: Callback,
    rng: np.random.Generator,
) -> Fit:
    """Fit until the model moves by less than `tol` times its own statistical error."""
    fitter = _Fitter(blocks, found, options, rng)
    stopped = False

    def report(gap: float) -> bool:
        nonlocal stopped
        progress = Progress(fitter.n_iter, fitter.model.rank, gap, np.nan)
        stopped = stopped or bool(callback(progress))
        return stopped

    fitter.approach(report)
    fit = fitter.refit(report)
    return replace(fit, status="stopped") if stopped and fit.status != "converged" else fit


class _Fitter:
    """Holds the current model, in whose units the next sweep writes the state."""

    def __init__(
        self, blocks: Blocks, found: Survey, options: Options, rng: np.random.Generator
    ) -> None:
        self.blocks, self.found, self.options = blocks, found, options
        self.columns = noise.describe_columns(blocks, found.column_counts, options.limits)
        self.tracker = Tracker(blocks.shape, rng)
        self.fused = blocks.shape[0] * blocks.shape[1] >= FUSED_FROM_CELLS
        self.precision = "float32" if self.fused else "float64"
        self.n_iter = 0
        self.n_rows = blocks.shape[0] - len(found.empty_rows)
        self.n_columns = int(np.count_nonzero(found.column_counts))
        # Beyond half the shorter side, a bad cell can no longer be told from its neighbours.
        self.most = min(self.n_rows - 1, max(min(self.n_rows, self.n_columns) // 2, 1))
        self.most = min(self.most, self.n_columns - 1) if options.rank is None else options.rank
        empty = np.empty((blocks.shape[1], 0))
        self.factors: Factors | None = None
        self.offset_scores = np.empty(0)
        self.origin = self.columns.centre
        """The point that the state's zero stands for. The model's centre is the mean instead."""
        self.model = self._model(
            self.origin, self.columns.spread, empty, np.empty(0), found.column_counts, self.n_rows
        )

    def approach(self, report: Callable[[float], bool]) -> None:
        """Take trimmed gradient steps until the columns' scales and the rank stop changing."""
        rows = self.blocks.shape[0]
        for _ in range(min(_MOST_APPROACH_STEPS, self.options.max_iter - 1)):
            model = self.model
            sums = self._sweep(
                TrimmedStep(self.origin, model.scale, self.options.limits, self.fused)
            )
            total, squares, inside, energy = sums["columns"]
            spectrum, mean = self._spectrum(sums, total, rows)
            left = max(1 - (model.rank + 1) / self.n_rows, 0.1)
            variance = squares / np.maximum(inside, 1) / trimmed_variance(TrimmedStep.BOUND)
            change = np.sqrt(variance / left) / np.maximum(model.freedom, 0.1)
            change = np.where(inside > 0.5 * self.found.column_counts, change, 1.0)
            level = np.sqrt(max(energy.sum() / left, inside.sum()) / (rows * self.n_columns))
            rank = self._count(spectrum, 1.1 * level * noise.noise_edge(rows, self.n_columns))
            self._update(
                spectrum, mean, rank, np.clip(change, 0.5, 2), self.found.column_counts, rows
            )
            moved = float(np.abs(np.log(self.model.scale / model.scale)).mean())
            steady = rank == model.rank and not self.tracker.saturated and self.n_iter > 2
            if report(moved) or (steady and moved < 0.03):
                break

    def refit(self, report: Callable[[float], bool]) -> Fit:
        """Alternate exact robust projections with the singular value decomposition."""
        options, share = self.options, noise.sample_share(self.blocks.shape)
        occupied = np.ones(self.blocks.shape[0], bool)
        occupied[self.found.empty_rows] = False
        included, stalled, best, rescues = occupied, 0, np.inf, 0
        while True:
            model = self.model
            shift = (self.origin - model.centre) / model.scale
            sums = self._sweep(_Refit(model, options.limits, included, shift, share))
            self.origin = model.centre
            scores, evidence = np.concatenate(sums["scores"]), np.concatenate(sums["evidence"])
            judge, members = RowJudge.learn(evidence, scores)
            row_scores = judge.score(evidence, scores, members)

            if rescues < _RESCUES and self.n_iter < options.max_iter:
                rescued = rescue_columns(self.blocks, model, self.columns, scores, included)
                rescues += 1
                if rescued is not None:
                    self.model, self.factors = rescued, None
                    continue

            count, held = int(included.sum()), stalled >= _FREE_REFITS
            spectrum, mean = self._spectrum(sums, sums["total"], count)
            usable = np.sqrt(sums["trusted"].sum() / (count * self.n_columns))
            level = usable * noise.keep_level(count, self.n_columns)
            rank = self._count(spectrum, level) if options.rank is None else options.rank
            rank = min(rank, len(spectrum.values), model.rank if held else rank)
            change = noise.recalibrate(np.concatenate(sums["sample"])) * model.caution
            change = np.clip(change, 0.1, 10) ** (1 / max(1, stalled - _FREE_REFITS / 2))
            self._update(spectrum, mean, rank, change, sums["trusted"], count)

            good = occupied & (row_scores <= ROW_THRESHOLD) & (included | (not held))
            good = good if good.sum() >= 0.5 * self.n_rows else included
            gap = max(
                _movement(model, self.model),
                float(np.count_nonzero(good != included) > 0.002 * count),
                float(self.tracker.saturated and rank < self.most),
            )
            stopped = report(gap)
            if gap <= options.tol or stopped or self.n_iter >= options.max_iter:
                status: Status = "converged" if gap <= options.tol else "max_iter"
                leading = spectrum.values[: model.rank + self.tracker.padding] / level
                return Fit(
                    model, judge, scores, evidence, row_scores, leading, status, self.n_iter, gap
                )
            size = float(np.log(self.model.scale).mean())
            included, stalled, best = good, 0 if size < best - 0.1 else stalled + 1, min(best, size)

    def _sweep(self, rule: Rule) -> Sums:
        self.n_iter += 1
        return self.blocks.sweep(
            sweep, self.factors, rule, Plan(self.tracker.basis, self.precision)
        )

    def _spectrum(self, sums: Sums, total: np.ndarray, count: int) -> tuple[Spectrum, np.ndarray]:
        """The spectrum of the state less its mean row, and that mean."""
        mean, basis = total / count, self.tracker.basis
        image = mean if basis is None else mean @ basis
        sums["gram"] -= count * np.outer(image, image)
        if basis is not None:
            sums["cross"] -= count * np.outer(mean, image)
        spectrum = self.tracker.spectrum(sums, self.precision, 1e-4)
        self.offset_scores = image @ spectrum.to_left
        return spectrum, mean

    def _count(self, spectrum: Spectrum, level: float) -> int:
        return min(int(np.count_nonzero(spectrum.values > max(level, 1e-3))), self.most)

    def _update(
        self,
        spectrum: Spectrum,
        mean: np.ndarray,
        rank: int,
        change: np.ndarray,
        counts: np.ndarray,
        n_rows: int,
    ) -> None:
        """Keep `rank` components, rescale the columns by `change`, and plan the next sweep."""
        old, values = self.model.scale, spectrum.values[:rank]
        # The fit of a row is its posterior mean, as in `project`; only weak components feel it.
        fitted = values**3 / (values**2 + n_rows)
        floor = self.columns.floor / np.sqrt(np.maximum(self.model.freedom, 0.25))
        scale = np.maximum(old * change, floor)
        right = spectrum.right * (old / scale)[:, None]
        centre = self.origin + old * mean
        self.origin = centre - scale * (right[:, :rank] @ (self.offset_scores[:rank] * fitted))
        self.factors = replace(spectrum.with_values(fitted), right=right[:, :rank])
        directions, lengths, _ = np.linalg.svd(right[:, :rank] * values, full_matrices=False)
        strengths = np.maximum(lengths / np.sqrt(n_rows), 1e-3)
        self.model = self._model(centre, scale, directions, strengths, counts, n_rows)
        if strengths.max(initial=0.0) > 1e3:
            self.precision = "float64"
        wanted = max(rank, self.options.rank or 0)
        vectors = orthonormal(right[:, : 2 * (wanted + self.tracker.padding)])
        self.tracker.plan(replace(spectrum, right=vectors), wanted, np.sqrt(n_rows), 1e-4)

    def _model(
        self,
        centre: np.ndarray,
        scale: np.ndarray,
        directions: np.ndarray,
        strengths: np.ndarray,
        counts: np.ndarray,
        n_rows: int,
    ) -> Model:
        threshold = self.options.threshold
        sampled = counts * noise.sample_share(self.blocks.shape)
        caution = noise.caution(threshold, sampled - len(strengths))
        coverage = np.maximum(counts, 1) / n_rows
        return Model(centre, scale, directions, strengths, n_rows, coverage, threshold, caution)


def _movement(old: Model, new: Model) -> float:
    """How far the model moved, relative to the error that the noise leaves in it."""
    if old.rank != new.rank:
        return 1.0
    ratio = new.scale / old.scale
    parts = np.column_stack(
        [new.directions * new.strengths * ratio[:, None], (new.centre - old.centre) / old.scale]
    )
    parts -= old.directions @ (old.directions.T @ parts)
    error = (old.rank + 1) * (1 + len(ratio) / old.n_rows)
    return max(
        float(np.sqrt(np.square(parts).sum() / error)), float(np.abs(np.log(ratio)).mean()) * 4
    )


def keep_z_scores(block: Block, rows: slice, z: np.ndarray) -> np.ndarray:
    """Store some rows' z-scores in the block, in float32, and return them so."""
    if "z" not in block.state:
        block.state["z"] = block.allocate(block.data.shape, "float32")
    z = np.clip(z, -1e37, 1e37).astype(np.float32)
    block.state["z"][rows, :] = like(z, block.state["z"])
    return z


@dataclass(frozen=True)
class _Refit:
    """Z = the repaired rows, or zero for those that are left out."""

    model: Model
    limits: Limits
    included: np.ndarray
    shift: np.ndarray
    share: float

    def __call__(self, block: Block, rows: slice, state: Array, low: Array | None) -> Sums:
        start, stop = block.start + rows.start, block.start + rows.stop
        model, included = self.model, self.included[start:stop]
        # Where leverage is high, an earlier fit may have swallowed a bad cell: start afresh.
        guess = None
        if low is not None and 10 * model.rank <= len(model.centre):
            guess = to_numpy(low) + self.shift
        x = to_numpy(block.read(rows))
        seen = project(model, x, self.limits.of_rows(slice(start, stop)), included, guess)
        seen.repaired[~included] = 0
        state[...] = like(seen.repaired, state)
        z = keep_z_scores(block, rows, seen.z)
        picked = noise.in_sample(start, stop, self.share)
        counted = seen.measured[picked] & included[picked, None]
        return {
            "total": seen.repaired.sum(axis=0),
            "trusted": seen.trusted[included].sum(axis=0),
            "scores": [seen.scores],
            "evidence": [row_evidence(seen, model.threshold)],
            "sample": [np.where(counted, z[picked], np.float32(np.nan))],
        }
