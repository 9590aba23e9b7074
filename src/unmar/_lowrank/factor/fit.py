"""Fitting a robust factor model with the sweep of Principal Component Pursuit.

*Approach.* Cheap trimmed gradient steps. After each, every column is rescaled to its shrinking
residual, so the threshold on singular values falls to the noise floor by itself.

*Refit.* Each row is projected exactly on the model without its bad cells, bad rows are left out,
and the rank is tested again. Nothing is clipped or thresholded softly here, so no bias remains.
"""

from dataclasses import dataclass, replace

import numpy as np

from unmar._blocks.checkpoint import Checkpoint, Records, Schema
from unmar._blocks.protocol import Blocks, T
from unmar._cells.row_scores import RowJudge
from unmar._convergence import Progress, Recorder, Status, conclude
from unmar._linalg.arrays import to_numpy
from unmar._linalg.factor import orthonormal, thin_svd
from unmar._linalg.robust import ColumnScales, trimmed_variance
from unmar._lowrank.core.fused import FUSED_FROM_CELLS
from unmar._lowrank.core.survey import Survey
from unmar._lowrank.core.svd import SAVED_SVD, Factors, PartialSVD, Products, Spectrum
from unmar._lowrank.core.sweep import Rule, sweep
from unmar._lowrank.factor import noise
from unmar._lowrank.factor.fitted import FactorFit
from unmar._lowrank.factor.lts_refit import lts_refit
from unmar._lowrank.factor.model import Censoring, FactorModel
from unmar._lowrank.factor.refit import FitState, Refit, judge_rows
from unmar._lowrank.factor.trimmed import TrimmedStep

_MOST_APPROACH_STEPS = 25
"""A step can halve the scales, so this many reach from the spread of a column to its rounding."""
_RANK_PER_CELL = 0.6
"""A little over the half of `highest_rank`, so that a few gaps change nothing."""
_LTS_TRIES = 3
"""Columns that the approach has got wrong show in the first refits, so only those try LTS."""
_FREE_REFITS = 8
"""After so many refits without progress, choices that flip back and forth are held."""
_JUDGED_ROWS = 50_000
"""The rows' judge learns from a sample of this size, which bounds what travels to the host."""

SCHEMA = Schema(
    call="decompose",
    sections={
        "run": ("precision", "noise_share", "origin", "iteration=n_iter", "approaching"),
        "refits": ("adopt", "lts_tries", "stalled", "least_noise"),
        "columns": ("centre", "spread", "floor", "count_noise"),
        "model": ("centre", "scale", "directions", "strengths", "threshold", "t_inflation"),
        "counts": ("n_rows", "coverage"),
        "factors": ("mix", "right", "values"),
        "svd": SAVED_SVD,
        "gaps": ("history",),
    },
    state=(FitState.Z, FitState.P, FitState.occupied, FitState.included, FitState.good, "limits"),
    version_1={"run": "position", "refits": "position", "counts": "model", "svd": "tracker"}
    | {"run.iteration": "position.n_iter", "refits.lts_tries": "position.rescues"}
    | {"model.t_inflation": "model.caution", "gaps.history": "history"},
)


@dataclass(frozen=True)
class Options:
    rank: int | None
    threshold: float
    limits: Censoring
    tol: float
    max_iter: int


@dataclass
class _Position:
    """How far the fit has come."""

    precision: str
    noise_share: float
    origin: np.ndarray
    """The point that the state's zero stands for. The model's centre is the mean instead."""
    n_iter: int = 0
    approaching: bool = True
    adopt: bool = False
    """Whether the next refit takes the rows that were last judged good."""
    lts_tries: int = 0
    stalled: int = 0
    least_noise: float = np.inf


class Fitter:
    """One fit. It holds the current model, in whose units the next sweep writes the state."""

    def __init__(
        self,
        blocks: Blocks,
        found: Survey,
        options: Options,
        rng: np.random.Generator,
        recorder: Recorder,
        checkpoint: Checkpoint | None,
    ) -> None:
        self.blocks, self.found, self.options = blocks, found, options
        self.recorder, self.checkpoint, self.stopped = recorder, checkpoint, False
        self.svd = PartialSVD(blocks.shape, blocks.room, rng)
        self.fused = blocks.shape[0] * blocks.shape[1] >= FUSED_FROM_CELLS
        self.n_rows = blocks.shape[0] - len(found.empty_rows)
        self.n_columns = int(np.count_nonzero(found.column_counts))
        self.most = highest_rank(self.n_rows, self.n_columns, options.rank)
        if options.rank is None:
            # Components that can fit all of a row's observed cells drive its noise to zero.
            in_a_row = found.column_counts.sum() / self.n_rows
            self.most = min(self.most, max(int(_RANK_PER_CELL * in_a_row), 1))
        self.factors: Factors | None = None
        self.offset_scores = np.empty(0)
        if checkpoint is not None and checkpoint.restore(self._restore):
            return
        share, counts = noise.sample_share(blocks), found.column_counts
        self.columns = noise.describe_columns(blocks, counts, options.limits, share)
        self.now = _Position("float32" if self.fused else "float64", share, self.columns.centre)
        centre, spread, none = self.columns.centre, self.columns.spread, np.empty((len(counts), 0))
        self.model = self._model(centre, spread, none, np.empty(0), counts, self.n_rows)

    def fit(self) -> FactorFit:
        """Fit until the model moves by less than `tol` times its own statistical error.

        The blocks are left with the returned model's verdicts on their rows.
        """
        most_steps = min(_MOST_APPROACH_STEPS, self.options.max_iter - 1)
        while self.now.approaching and self.now.n_iter < most_steps and not self.stopped:
            self._approach()
            self._save()
        self.now.approaching = False
        while (fitted := self._refit()) is None:
            if not self.stopped:
                self._save()
        return fitted

    def _approach(self) -> None:
        """Take a trimmed gradient step, and note when the scales and the rank stop changing."""
        model, rows, counts = self.model, self.blocks.shape[0], self.found.column_counts
        rule = TrimmedStep(self.now.origin, model.scale, self.options.limits, self.fused)
        sums, products = self._sweep(rule)
        spectrum, mean = self._spectrum(products, sums.total, rows)
        left = max(1 - (model.rank + 1) / self.n_rows, 0.1)
        variance = sums.squares / np.maximum(sums.inside, 1) / trimmed_variance(TrimmedStep.BOUND)
        change = np.sqrt(variance / left) / np.maximum(model.one_minus_leverage, 0.1)
        change = np.where(sums.inside > 0.5 * counts, change, 1.0)
        level = np.sqrt(max(sums.energy.sum() / left, sums.inside.sum()) / (rows * self.n_columns))
        rank = self._count(spectrum, level * noise.noise_edge(rows, self.n_columns))
        self._update(spectrum, mean, rank, np.clip(change, 0.5, 2), counts, rows)
        moved = float(np.abs(np.log(self.model.scale / model.scale)).mean())
        steady = rank == model.rank and not self.svd.saturated and self.now.n_iter > 2
        self.now.approaching = not (steady and moved < 0.03)
        self._report(moved)

    def _refit(self) -> FactorFit | None:
        """Project every row exactly and factorise the result. Return the fit if it has ended."""
        model, now, options = self.model, self.now, self.options
        shift = (now.origin - model.centre) / model.scale
        judged = min(_JUDGED_ROWS / self.blocks.shape[0], 1.0)
        rule = Refit(model, options.limits, shift, now.adopt, now.noise_share, judged)
        sums, products = self._sweep(rule)
        now.origin, now.adopt = model.centre, False
        if now.lts_tries < _LTS_TRIES and now.n_iter < options.max_iter:
            now.lts_tries += 1
            if (rescued := lts_refit(self.blocks, model, self.columns)) is not None:
                self.model, self.factors = rescued, None
                return None

        count, held = sums.count, now.stalled >= _FREE_REFITS
        judge, members = RowJudge.learn(*map(np.concatenate, (sums.evidence, sums.scores)))
        rows = self.blocks.sweep(judge_rows, judge, members if judged == 1 else None, held)
        now.adopt = rows.good >= 0.5 * self.n_rows

        spectrum, mean = self._spectrum(products, sums.total, count)
        usable = np.sqrt(sums.trusted.sum() / (count * self.n_columns))
        level = usable * noise.keep_level(count, self.n_columns)
        rank = self._count(spectrum, level) if options.rank is None else options.rank
        rank = min(rank, len(spectrum.values), model.rank if held else rank)
        change = noise.recalibrate(sums.sample) * model.t_inflation
        sums.sample.clear()
        change = np.clip(change, 0.1, 10) ** (1 / max(1, now.stalled - _FREE_REFITS / 2))
        self._update(spectrum, mean, rank, change, sums.trusted, count)
        size = float(np.log(self.model.scale).mean())
        now.stalled = 0 if size < now.least_noise - 0.1 else now.stalled + 1
        now.least_noise = min(now.least_noise, size)

        gap = max(
            _movement(model, self.model),
            # To swap a share q of the rows moves a fit by sqrt(q) times its statistical error.
            float(now.adopt and rows.changed > options.tol**2 * count),
            float(self.svd.saturated and rank < self.most),
        )
        self._report(gap)
        if gap > options.tol and not self.stopped and now.n_iter < options.max_iter:
            return None
        unmet: Status = "stopped" if self.stopped else "max_iter"
        status = "converged" if gap <= options.tol else unmet
        ended = conclude(status, now.n_iter, gap, options.tol, self.recorder, "relative step")
        leading = spectrum.values[: model.rank + self.svd.padding] / level
        return FactorFit(
            model, judge, options.limits, self.found.column_counts == 0, leading, ended
        )

    def _report(self, gap: float) -> None:
        progress = Progress(self.now.n_iter, self.model.rank, gap, np.nan)
        self.stopped = self.stopped or bool(self.recorder(progress))

    def _sweep(self, rule: Rule[T]) -> tuple[T, Products]:
        self.now.n_iter += 1
        swept = self.blocks.sweep(sweep, self.factors, rule, self.svd.strategy(self.now.precision))
        return swept.sums, swept.products

    def _save(self) -> None:
        if self.checkpoint is not None and self.checkpoint.due:
            fit = {"columns": self.columns, "model": self.model, "factors": self.factors}
            run = {"run": self.now, "refits": self.now, "gaps": self.recorder}
            self.checkpoint.save(**fit, **run, svd=self.svd, counts=self.model)

    def _restore(self, saved: Records) -> None:
        self.now = _Position(**saved["run"], **saved["refits"])
        self.columns = ColumnScales(**saved["columns"])
        self.model = FactorModel(**saved["model"], **saved["counts"])
        if saved["factors"].get("mix") is not None:
            self.factors = Factors(**saved["factors"])
        self.svd.restore(**saved["svd"])
        self.recorder.history = saved["gaps"]["history"]

    def _spectrum(
        self, products: Products, total: np.ndarray, count: int
    ) -> tuple[Spectrum, np.ndarray]:
        """The spectrum of the state less its mean row, and that mean."""
        mean, basis = total / count, self.svd.basis
        image = mean if basis is None else mean @ basis
        centred = Products(to_numpy(products.gram) - count * np.outer(image, image))
        if basis is not None:
            centred.cross = to_numpy(products.cross) - count * np.outer(mean, image)
        spectrum = self.svd.strategy(self.now.precision).spectrum(centred, 1e-4)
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
        floor = self.columns.floor / np.sqrt(np.maximum(self.model.one_minus_leverage, 0.25))
        scale = np.maximum(old * change, floor)
        if not self.now.approaching and self.columns.count_noise is not None:
            scale = np.fmin(scale, self.columns.count_noise)
        right = spectrum.right * (old / scale)[:, None]
        centre = self.now.origin + old * mean
        self.now.origin = centre - scale * (right[:, :rank] @ (self.offset_scores[:rank] * fitted))
        self.factors = replace(spectrum.with_values(fitted), right=right[:, :rank])
        directions, lengths, _ = thin_svd(right[:, :rank] * values, 0.0)
        strengths = np.maximum(lengths / np.sqrt(n_rows), 1e-3)
        self.model = self._model(centre, scale, directions, strengths, counts, n_rows)
        if strengths.max(initial=0.0) > 1e3:
            self.now.precision = "float64"
        wanted = max(rank, self.options.rank or 0)
        vectors = orthonormal(right[:, : 2 * (wanted + self.svd.padding)])
        self.svd.plan(replace(spectrum, right=vectors), wanted, np.sqrt(n_rows), 1e-4)

    def _model(
        self,
        centre: np.ndarray,
        scale: np.ndarray,
        directions: np.ndarray,
        strengths: np.ndarray,
        counts: np.ndarray,
        n_rows: int,
    ) -> FactorModel:
        threshold = self.options.threshold
        sampled = counts * self.now.noise_share
        t_inflation = noise.t_inflation(threshold, sampled - len(strengths))
        t_inflation = np.maximum(t_inflation, self.columns.floor / scale)
        coverage = np.maximum(counts, 1) / n_rows
        return FactorModel(
            centre, scale, directions, strengths, n_rows, coverage, threshold, t_inflation
        )


def highest_rank(rows: int, columns: int, given: int | None) -> int:
    """Beyond half the shorter side, a bad cell can no longer be told from its neighbours."""
    automatic = min(rows - 1, columns - 1, max(min(rows, columns) // 2, 1))
    return automatic if given is None else given


def _movement(old: FactorModel, new: FactorModel) -> float:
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
