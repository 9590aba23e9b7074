"""The arrays of a `Decomposition`, made from the state of a judged block.

This is the one place that says which cells are flagged and how badly (`flags`), what a cell should
hold (`expected`), what cleaning changes (`cleaned`) and why (`reasons`).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unmar._blocks.protocol import Block
from unmar._cells.row_scores import ROW_THRESHOLD
from unmar._events.faults import CODES, KINDS
from unmar._linalg.arrays import Array, cast, clip, count, like, namespace
from unmar._lowrank.factor.fitted import FactorFit
from unmar._lowrank.factor.projection import pull_below
from unmar._tables.fills import Fills
from unmar._tables.preparation import Preparation
from unmar._tables.repair import Repair
from unmar._tables.review import BLANK, CORRECT, KEEP, REPLACE
from unmar._tables.state import TableState

GOOD, NOT_JUDGED, SUSPECT, BAD, MISSING = 1, 2, 3, 4, 9
"""The flags of QARTOD, which sensor networks exchange."""

REASONS = (
    "flagged",
    *KINDS[1:-1],
    "outside the limits",
    "gap",
    "below the detection limit",
    "corrected",
    "rejected",
)
"""Why a cell may be changed, by the codes of `Cells.reasons`."""
SOURCES = {"outside the limits": "limit", "corrected": "reviewer", "rejected": "reviewer"}
"""Who made a change for these reasons. The others are unmar's."""

_NARROWEST_ROW = 3
"""In a narrower row, a bad cell is all there is to be strange about."""
_LARGEST_Z = 1e37


@dataclass(frozen=True, eq=False)
class Outputs:
    """What all the blocks of a result share."""

    fitted: FactorFit
    preparation: Preparation
    repair: Repair
    fills: Fills
    unjudged: np.ndarray
    """Marks the columns with too few values to tell what is usual."""

    def view(self, block: Block) -> "Cells":
        return Cells(self, block)


class Cells:
    """One block's rows of each array, in the table's units unless its name says otherwise."""

    def __init__(self, outputs: Outputs, block: Block) -> None:
        self.block, self.outputs = block, outputs
        self._state, self._fitted = TableState(block), outputs.fitted
        self._xp = namespace(self._state.z)

    def data(self) -> Array:
        return self._state.X if self._state.given is None else self._state.given

    def reviewed_data(self) -> Array:
        return self._state.X

    def model_data(self) -> Array:
        return self.outputs.preparation.forward(self._state.X, self._state.sites)

    def _in_units(self, values: Array) -> Array:
        values = self.outputs.preparation.in_table_units(values, self._state.X, self._state.sites)
        return cast(values, self.block.dtype)

    def _mark(self, columns: np.ndarray) -> Array:
        return like(columns, self._state.z, "bool")

    # What is wrong

    @cached_property
    def _outside(self) -> Array | None:
        preparation = self.outputs.preparation
        return None if preparation.limits is None else preparation.outside(self._state.X)

    @cached_property
    def _limit(self) -> Array | None:
        """Of detection, in the model's units."""
        return self._fitted.limits.of_tile(self.block, slice(None)).detection

    @cached_property
    def _censored(self) -> Array | None:
        return None if self._limit is None else cast(self.model_data(), "float64") < self._limit

    def detection_limits(self) -> Array:
        limit = like(np.full(1, -np.inf), self._state.X) if self._limit is None else self._limit
        return self._xp.broadcast_to(limit, self.block.shape)

    def z_scores(self) -> Array:
        z = cast(self._state.z, self.block.dtype)
        if self._outside is None:
            return z
        # The model saw a gap there. What is impossible is measured in the table's own units.
        predicted, xp = self._predicted, self._xp
        error = like(self._fitted.error, predicted) if self._state.low_rank is None else 1.0
        unit = xp.abs(self._in_units(predicted + error) - self._in_units(predicted))
        with np.errstate(all="ignore"):
            sizes = clip(
                (self._state.X - self._in_units(predicted)) / unit, -_LARGEST_Z, _LARGEST_Z
            )
        return xp.where(self._outside, xp.where(xp.isnan(sizes), _LARGEST_Z, sizes), z)

    def _unless_kept(self, marked: Array) -> Array:
        decisions = self._state.decisions
        return marked if decisions is None else marked & (decisions != KEEP)

    def _or_overruled(self, marked: Array) -> Array:
        """With the values that a reviewer has corrected or rejected."""
        if (decisions := self._state.decisions) is None:
            return marked
        return marked | ((decisions >= CORRECT) & ~self._xp.isnan(self._state.given))

    def found_bad(self) -> Array:
        """By the model or by a limit."""
        bad = self._state.bad
        return self._unless_kept(bad if self._outside is None else bad | self._outside)

    def bad(self) -> Array:
        return self._or_overruled(self.found_bad())

    def kinds(self) -> Array:
        """The kind of event of each cell, were it flagged, as in `faults.KINDS`."""
        kinds = self._state.kinds
        if kinds is None:
            kinds = self._xp.zeros_like(self._state.z, dtype=self._xp.int8)
        return kinds if self._outside is None else self._coded(kinds, self._outside, CODES["limit"])

    def _coded(self, codes: Array, marked: Array, code: int) -> Array:
        return self._xp.where(marked, like(np.full(1, code), codes), codes)

    @cached_property
    def _flagged(self) -> Array:
        # z is float32, so the threshold is rounded down to one: that needs no wider copy of z.
        threshold = self._fitted.model.threshold
        bound = np.float32(threshold)
        bound = bound if float(bound) <= threshold else np.nextafter(bound, np.float32(0))
        flagged = (abs(self._state.z) > float(bound)) | self.found_bad()
        flagged = flagged if self._state.kinds is None else flagged | (self._state.kinds > 0)
        return self._unless_kept(flagged if self._censored is None else flagged & ~self._censored)

    def found(self) -> Array:
        """The cells that the model or a limit flags."""
        return self._flagged

    def outliers(self) -> Array:
        return self._or_overruled(self._flagged)

    def flags(self) -> Array:
        usual = like(np.where(self.outputs.unjudged, NOT_JUDGED, GOOD), self._state.z, "int8")
        flags = self._coded(usual, self._flagged, SUSPECT)
        flags = self._coded(flags, self.bad(), BAD)
        absent = self._xp.isnan(self.data())
        return self._coded(
            flags, absent if self._censored is None else absent | self._censored, MISSING
        )

    # What should be there

    def model_low_rank(self) -> Array:
        if self._state.low_rank is not None:
            return self._state.low_rank
        return self._where_known(self._fitted.low_rank(self._state.scores))

    def low_rank(self) -> Array:
        return self._in_units(self.model_low_rank())

    def _where_known(self, values: Array) -> Array:
        values[self._state.empty] = np.nan
        return values

    @cached_property
    def _predicted(self) -> Array:
        """`expected` in the model's units, and not yet bounded."""
        state = self._state
        if state.expected is not None or state.low_rank is not None:
            values = state.low_rank if state.expected is None else state.expected
        else:
            x = self.model_data()
            x = x if self._censored is None else self._xp.where(self._censored, np.nan, x)
            values = self._where_known(self._fitted.held_out(x, state.z, state.scores))
        return clip(values, 0.0) if self._fitted.limits.nonnegative else values

    @cached_property
    def _expected(self) -> Array:
        expected = self.outputs.fills.bounded(self._in_units(self._predicted))
        if self._censored is None or self._limit is None:
            return expected
        # The mean of the prediction, given that it lies below the limit.
        xp, mean = self._xp, cast(self._predicted, "float64")
        limit = xp.where(self._censored, self._limit, 0.0)
        mean = xp.where(xp.isnan(mean), limit, mean)
        error = like(self._detection_error, mean)
        below = self._in_units(mean - error * pull_below((limit - mean) / error))
        return xp.where(
            self._censored, self.outputs.fills.below(below, self._in_units(limit)), expected
        )

    @property
    def _detection_error(self) -> np.ndarray:
        """A folded model has an error for each step of each column."""
        return np.median(self._fitted.error.reshape(self.block.shape[1], -1), axis=1)

    def expected(self) -> Array:
        return self._expected

    def cleaned(self) -> Array:
        xp, x, repair = self._xp, self._state.X, self.outputs.repair
        if repair.mode == "blank":
            cleaned = xp.where(self.found_bad(), np.nan, x)
        else:
            written = self.outputs.fills.rounded(self._expected)
            changed = xp.isnan(x) if repair.mode == "gaps" else xp.isnan(x) | self.found_bad()
            if repair.replaced:  # a doubtful value is still better than none
                changed |= self._chosen(repair.replaced) & ~xp.isnan(written)
            cleaned = xp.where(changed, written, x)
            if self._censored is not None:
                cleaned = xp.where(self._censored, self._expected, cleaned)
        if (decisions := self._state.decisions) is not None:
            written = self.outputs.fills.rounded(self._expected)
            cleaned = xp.where(decisions == REPLACE, written, cleaned)
            cleaned = xp.where(decisions == BLANK, np.nan, cleaned)
        if repair.protected:
            protected = self._mark(np.isin(np.arange(x.shape[1]), repair.protected))
            cleaned = xp.where(protected, self.data(), cleaned)
        return cleaned

    def gaps_to_fill(self) -> Array:
        gaps, decisions = self._xp.isnan(self._state.X), self._state.decisions
        return gaps if decisions is None else gaps & (decisions != BLANK)

    def _chosen(self, names: tuple[str, ...]) -> Array:
        kinds = self.kinds()
        chosen = kinds == CODES[names[0]]
        for name in names[1:]:
            chosen |= kinds == CODES[name]
        return chosen & self._flagged

    def reasons(self) -> Array:
        """Why cleaning would change each cell, as a place in `REASONS`."""
        codes = self.kinds()
        if (decisions := self._state.decisions) is not None:
            as_corrected = (decisions == CORRECT) & (self.cleaned() == self._state.X)
            codes = self._coded(codes, as_corrected, REASONS.index("corrected"))
            codes = self._coded(codes, decisions >= REPLACE, REASONS.index("rejected"))
        codes = self._coded(codes, self._xp.isnan(self.data()), REASONS.index("gap"))
        below = REASONS.index("below the detection limit")
        return codes if self._censored is None else self._coded(codes, self._censored, below)

    def censored(self) -> Array:
        return self._xp.zeros_like(self._state.bad) if self._censored is None else self._censored

    # The parts of X

    def sparse(self) -> Array:
        return self._departures(self.outliers())

    def residual(self) -> Array:
        return self._departures(~self.outliers())

    def _departures(self, chosen: Array) -> Array:
        xp, x, low = self._xp, self.data(), self.low_rank()
        if self._censored is not None:
            x = xp.where(self._censored, xp.minimum(low, self._in_units(self._limit)), x)
        rest = x - low
        return xp.where(chosen & ~xp.isnan(rest), rest, 0.0)

    def model_sparse(self) -> Array:
        rest = self.model_data() - self.model_low_rank()
        return self._xp.where(self._flagged & ~self._xp.isnan(rest), rest, 0.0)

    # Whole rows

    def scores(self, fill: float = np.nan) -> Array:
        scores = self._state.scores
        scores = scores @ like(self._fitted.shown.principal[2], scores)
        scores[self._state.empty] = fill
        return cast(scores, self.block.dtype)

    def filled_scores(self) -> Array:
        return self.scores(0.0)

    def row_scores(self) -> Array:
        return self._state.row_scores

    def outlier_rows(self) -> Array:
        return self._state.row_scores > ROW_THRESHOLD

    def in_strange_rows(self) -> Array:
        if self._state.strange is not None:
            return self._state.strange
        return self.outlier_rows()[:, None] & (self.block.shape[1] >= _NARROWEST_ROW)

    def flag_counts(self) -> Array:
        return cast(count(self._flagged, 1), "int64")

    def score_distances(self) -> Array:
        return self._fitted.judge.shape.squared_distances(self._state.scores) ** 0.5

    def orthogonal_distances(self) -> Array:
        capped = clip(abs(self.z_scores()), None, self._fitted.model.threshold)
        squares = cast(self._xp.sum(capped * capped, axis=1), "float64")
        return (squares / clip(self._state.evidence[:, 0], 1.0)) ** 0.5

    def log_densities(self) -> Array:
        """For each row, the sum of its cells' capped Gaussian log-densities, and their number."""
        xp, model, z = self._xp, self._fitted.model, cast(self._state.z, "float64")
        unit = np.log(np.sqrt(2 * np.pi) * model.scale * model.t_inflation)
        seen = ~xp.isnan(self._state.X) & self._mark(~self._fitted.unseen)
        density = xp.where(seen, -clip(z * z, None, model.threshold**2) / 2 - like(unit, z), 0.0)
        return xp.stack([xp.sum(part, axis=1) for part in (density, cast(seen, "float64"))], axis=1)
