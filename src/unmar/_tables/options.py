"""The options of `decompose`: as they were given, and checked against a table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmar._blocks.placement import Placement
from unmar._checks import check_count, check_number
from unmar._convergence import Callback
from unmar._errors import InputError
from unmar._inputs.markers import Markers
from unmar._inputs.records import Records
from unmar._labels import Labels
from unmar._linalg.arrays import library, to_numpy
from unmar._lowrank.factor.fit import Options
from unmar._lowrank.factor.model import Censoring
from unmar._tables.factors import FactorJob
from unmar._tables.preparation import Preparation, in_model_units
from unmar._tables.repair import limits_from
from unmar._tables.transforms import Transform, by_column


@dataclass(frozen=True)
class TableOptions:
    rank: int | None = None
    threshold: float = 4.0
    nonnegative: bool = False
    detection_limit: Any = None
    limits: Any = None
    review: Any = None
    markers: bool = True
    period: int | str | None = None
    transform: str | Mapping[Any, str] | None = None
    ordered: bool | str = "auto"
    repair: Any = "cells"
    protect: Any = ()
    tol: float = 0.1
    max_iter: int = 200
    callback: Callback | None = None
    random_state: int | np.random.Generator | None = 0
    checkpoint: str | os.PathLike[str] | None = None
    placement: Placement = field(default_factory=Placement)
    least_rank: int = 0
    factors_only: bool = False
    """For a caller that wants the components, and no verdict on the cells."""

    def preparation(self, records: Records) -> Preparation:
        width, labels = records.matrix.shape[1], records.labels
        if not isinstance(self.markers, bool | np.bool_):
            raise InputError(f"`markers` must be True or False, not {self.markers!r}.")
        return Preparation(
            missing=records.missing,
            markers=Markers() if self.markers else None,
            limits=limits_from(self.limits, width, labels),
            transform=Transform.named(self.transform, width, labels),
            period=None if self.period is None else str(self.period),
        )

    def censoring(self, shape: tuple[int, ...], labels: Labels, transform: Transform) -> Censoring:
        """What the user has said of the measurements, in the model's units."""
        if self.nonnegative and "log" in transform.kinds and not transform.are("log").all():
            raise InputError("`nonnegative` does not go with log for only some columns: use log1p.")
        clips = bool(self.nonnegative) and "log" not in transform.kinds  # any exp is positive
        limits = _detection_limits(self.detection_limit, shape, labels)
        return Censoring(clips, in_model_units(limits, transform))

    def factor_job(self, shape: tuple[int, int], censoring: Censoring) -> FactorJob:
        options = Options(
            rank=None
            if self.rank is None
            else check_count("rank", self.rank, low=0, high=min(shape)),
            threshold=check_number("threshold", self.threshold, low=2.0, allow_low=True),
            limits=censoring,
            tol=check_number("tol", self.tol, high=1.0),
            max_iter=check_count("max_iter", self.max_iter),
        )
        return FactorJob(
            options, self.least_rank, self.random_state, self.callback, self.checkpoint
        )


def _detection_limits(given: Any, shape: tuple[int, ...], labels: Labels) -> np.ndarray | None:
    """One limit per column or per cell, with NaN where there is none."""
    if given is None:
        return None
    if hasattr(given, "items") and np.ndim(given) < 2:
        given = by_column("detection_limit", given, shape[1], labels, np.nan)
    try:
        limits = np.array(to_numpy(given) if library(given) else given, dtype=np.float64)
    except (TypeError, ValueError):
        limits = np.empty(0)
    if limits.shape not in ((), shape[1:], shape) or np.isposinf(limits).any():
        raise InputError(
            f"`detection_limit` must be one finite number, {shape[1]} (one per column) or an array "
            f"of shape {shape}; use NaN where there is no limit."
        )
    return np.full(shape[1], limits) if limits.ndim == 0 else limits
