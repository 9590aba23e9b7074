"""From a table's records to the rows that a model sees.

The blocks keep the values as they were given, and prepare them as they are read. So every back end
prepares alike, and a cell that cleaning leaves alone never goes through exp(log(x)).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from unmar._blocks.placement import Placement
from unmar._blocks.protocol import Block, Blocks, Footprint, Sums, add_up
from unmar._blocks.read_through import ReadThrough
from unmar._checks import float_type
from unmar._errors import InputError
from unmar._inputs import on_host
from unmar._inputs.markers import Extremes, Markers, extremes_of, find_markers, named_gaps
from unmar._inputs.records import Records
from unmar._labels import Labels
from unmar._linalg.arrays import Array, is_a, library, like, namespace, to_numpy
from unmar._lowrank.core.survey import refuse_infinite
from unmar._tables.panel import Panel
from unmar._tables.review import Review
from unmar._tables.sampling import rows_at, spread_places
from unmar._tables.state import TableState
from unmar._tables.times import Arrangement
from unmar._tables.transforms import Transform

if TYPE_CHECKING:
    from unmar._tables.folding import Folding

FOOTPRINT = Footprint(state=15, working=160)
"""Bytes per cell of the factor fit: what it keeps, and the temporaries of a projection."""


@dataclass(frozen=True, eq=False)
class Preparation:
    """What is done to records before a model sees them, in this order. A model stores it."""

    missing: tuple[str, ...] = ()
    """The words and numbers that were named as marks of a gap."""
    markers: Markers | None = None
    """Those that were found, or None if none are looked for."""
    limits: np.ndarray | None = None
    """The lowest and the highest possible value of each column."""
    transform: Transform = field(default_factory=Transform)
    panel: Panel | None = None
    period: str | None = None
    review: Review | None = None
    """Follows the markers. It is of one table's rows, so no model keeps it."""

    def without_words(self, X: Any) -> Any:
        """A frame with NaN for the words that mark a gap. A reader does this for a file."""
        if self.missing and is_a(X, "pandas.DataFrame") and "O" in {x.kind for x in X.dtypes}:
            try:
                return X.mask(X.isin(self.missing)).astype(float)
            except (TypeError, ValueError):
                pass  # `accept` names the columns that hold other text
        return X

    def with_gaps(self, x: Array) -> Array:
        x = named_gaps(x, self.missing)
        return self.markers.with_gaps(x) if self.markers else x

    def reviewed(self, x: Array, first: int = 0) -> Array:
        """The rows from `first` on, as the review leaves them."""
        return x if self.review is None else self.review.applied(self.with_gaps(x), first)

    def outside(self, x: Array) -> Array:
        """Mark the cells beyond their limits, of which there must be some."""
        assert self.limits is not None
        return (x < like(self.limits[0], x)) | (x > like(self.limits[1], x))

    def possible(self, x: Array) -> Array:
        """Records with NaN for the markers, and for the values beyond their limits."""
        x = self.with_gaps(x)
        return x if self.limits is None else namespace(x).where(self.outside(x), np.nan, x)

    def in_model_units(self, x: Array, sites: Array | None = None) -> Array:
        y = self.transform.forward(x)
        return y if self.panel is None or sites is None else self.panel.forward(y, sites)

    def in_table_units(self, y: Array, x: Array, sites: Array | None) -> Array:
        """Values in the model's units for the records x."""
        y = y if self.panel is None or sites is None else self.panel.inverse(y, sites)
        return self.transform.inverse(y, x)

    def forward(self, x: Array, sites: Array | None = None) -> Array:
        return self.in_model_units(self.possible(x), sites)

    def settled_on(self, blocks: Blocks, labels: Labels, known: tuple[float, ...]) -> "Preparation":
        """With the markers of these records, some of them `known`, and the transform learnt."""
        refuse_infinite(ReadThrough(blocks, self.read_given), labels)
        settled = self
        if self.markers is not None:
            found = find_markers(partial(self._extremes, blocks), partial(self._sample, blocks))
            if new := [value for value in known if value not in self.markers.values]:
                found |= Markers.among(new, self._sample(blocks))
            settled = replace(self, markers=self.markers | found)
        if self.transform:
            sums = blocks.sweep(_transform_sums, settled)
            settled = replace(settled, transform=self.transform.settled(sums, labels))
        return settled

    def _extremes(self, blocks: Blocks, found: Markers) -> Extremes:
        assert self.markers is not None
        return blocks.sweep(_extremes, replace(self, markers=self.markers | found))

    def _sample(self, blocks: Blocks) -> np.ndarray:
        return rows_at(ReadThrough(blocks, self.read_given), spread_places(blocks.shape))

    def read_given(self, block: Block, rows: slice) -> Array:
        return self.with_gaps(block.read(rows))

    def read_possible(self, block: Block, rows: slice) -> Array:
        return self.possible(self.reviewed(block.read(rows), block.start + rows.start))

    def read_prepared(self, block: Block, rows: slice) -> Array:
        sites = TableState(block).sites
        return self.in_model_units(
            self.read_possible(block, rows), None if sites is None else sites[rows]
        )


@dataclass(frozen=True)
class Prepared:
    """Records in open blocks, which have a row for each of the model's."""

    records: Records
    preparation: Preparation
    arrangement: Arrangement
    stored: Blocks
    """As they were given, or if they are folded in the model's units."""
    labels: Labels
    sites: np.ndarray | None = None
    """The number of each row's site."""
    folding: "Folding | None" = None
    values: np.ndarray | None = None
    """The records of a folded series, with their gaps marked."""

    @property
    def reading(self) -> Preparation:
        """What is still to be done to the stored rows."""
        return Preparation() if self.folding else self.preparation

    @property
    def blocks(self) -> Blocks:
        """The rows in the model's units."""
        return ReadThrough(self.stored, self.reading.read_prepared)

    def detection_limits(self, stated: np.ndarray | None) -> np.ndarray | None:
        """The higher of the `stated` limits and those written in the cells, for the model's rows.

        `stated` has been transformed, and has -inf for none.
        """
        written = in_model_units(self.records.detection_limits, self.preparation.transform)
        if written is not None and stated is not None and len(stated.T) != len(written.T):
            stated = stated[:: len(stated) // len(written.T)]  # a folded model's, for each step
        limits = (
            stated if written is None else np.fmax(written, -np.inf if stated is None else stated)
        )
        if limits is None:
            return None
        if self.folding is not None and limits.ndim == 1:
            return np.repeat(limits, self.stored.shape[1] // len(limits))
        if self.folding is not None:
            return np.fmax(self.folding.fold(np.where(limits > -np.inf, limits, np.nan)), -np.inf)
        if limits.ndim == 2 and self.arrangement.order is not None:
            limits = limits[self.arrangement.order]
        panel = self.preparation.panel
        return limits if panel is None else panel.forward(limits, self.sites)


def in_model_units(limits: np.ndarray | None, transform: Transform) -> np.ndarray | None:
    """Detection limits, per column or per cell, transformed and with -inf for none."""
    if limits is None:
        return None
    limits = np.where(limits > -np.inf, limits, np.nan)
    if "counts" in transform.kinds and (~np.isnan(limits) & transform.are("counts")).any():
        raise InputError('Counts have no detection limit: pass `transform="log1p"`.')
    return np.asarray(np.fmax(replace(transform, reference=None).forward(limits), -np.inf))


@contextmanager
def prepare(
    records: Records, preparation: Preparation, arrangement: Arrangement, placement: Placement
) -> Iterator[Prepared]:
    """Open the records as blocks, sorted or folded, and settle their preparation."""
    if preparation.period is not None:
        preparation, folding, values = fold(records, preparation)
        matrix = folding.fold(preparation.forward(preparation.reviewed(values)))
        labels = folding.labels(records.labels, values.shape[1])
        if library(records.matrix) == "dask.array":
            matrix = namespace(records.matrix).asarray(matrix)
        with placement.blocks(matrix, FOOTPRINT) as blocks:
            yield Prepared(records, preparation, arrangement, blocks, labels, None, folding, values)
        return
    matrix, labels, sites = records.matrix, records.labels, None
    if (order := arrangement.order) is not None:
        matrix = on_host(matrix)[0][order]
        labels = replace(labels, index=None if labels.index is None else labels.index[order])
    with placement.blocks(matrix, FOOTPRINT) as blocks:
        preparation = preparation.settled_on(blocks, labels, records.markers)
        if arrangement.panel is not None and arrangement.sites is not None:
            unscaled = preparation.forward(preparation.reviewed(matrix.astype(float)))
            panel, sites = arrangement.panel.with_sites(arrangement.sites, unscaled)
            preparation = replace(preparation, panel=panel)
            blocks.sweep(_keep_sites, sites)
        yield Prepared(records, preparation, arrangement, blocks, labels, sites)


def fold(records: Records, preparation: Preparation) -> tuple[Preparation, "Folding", np.ndarray]:
    """The settled preparation of series that are folded in memory, their folding and values."""
    from unmar._tables.folding import plan_folding  # needs pandas, which arrays do without

    assert preparation.period is not None
    values = on_host(records.matrix)[0]
    values = values.astype(float_type(values.dtype))
    with Placement().blocks(values, FOOTPRINT) as blocks:
        settled = preparation.settled_on(blocks, records.labels, records.markers)
    index, doubt = records.labels.index, records.date_doubt
    folding = plan_folding(preparation.period, len(values), index, records.full_index, doubt)
    return settled, folding, settled.with_gaps(values)


def _extremes(block: Block, preparation: Preparation) -> Extremes:
    parts = np.array(
        add_up(extremes_of(to_numpy(preparation.read_given(block, rows))) for rows in block.tiles())
    )
    ends = np.array([np.fmin.reduce(parts[:, 0]), np.fmax.reduce(parts[:, 1])])
    return [np.concatenate([ends, (parts[:, 2:] * (parts[:, :2] == ends)).sum(axis=0)])]


def _transform_sums(block: Block, preparation: Preparation) -> Sums:
    return add_up(
        preparation.transform.sums(
            to_numpy(preparation.read_possible(block, rows)), block.start + rows.start
        )
        for rows in block.tiles()
    )


def _keep_sites(block: Block, sites: np.ndarray) -> None:
    own = sites[block.start : block.start + block.shape[0]]
    TableState(block).sites = like(own, block.allocate((0,), "int64"))
