"""The `cells` section of a saved model: what predicts a cell, and what grades it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from unmar._cells.columns import Columns
from unmar._cells.cycle import Cycle
from unmar._cells.field import Field
from unmar._cells.grades import Grader
from unmar._cells.isolation import Isolation
from unmar._cells.mixture import Component, Shape
from unmar._cells.model import CellModel
from unmar._cells.ordered import Markov
from unmar._cells.row_scores import RowJudge
from unmar._cells.tails import Tails
from unmar._cells.timeline import Timeline
from unmar._cells.trust import Group
from unmar._cells.unordered import Mixtures
from unmar._write.model.fields import Fields, judge_section, lower_triangle, read_judge

Section = dict[str, Any]


def cells_section(cells: CellModel) -> Section:
    columns, predictor, rows, grader = cells.columns, cells.predictor, cells.rows, cells.grader
    return {
        "center": columns.centre,
        "spread": columns.spread,
        "floor": columns.floor,
        "low": columns.low,
        "high": columns.high,
        "group": columns.group,
        "states": columns.states,
        "mixtures": _mixtures_section(predictor) if isinstance(predictor, Mixtures) else None,
        "markov": _markov_section(predictor) if isinstance(predictor, Markov) else None,
        "tails": cells.tails and asdict(cells.tails),
        "grades": grades_section(grader),
        "rows": judge_section(rows) if isinstance(rows, RowJudge) else None,
        "isolation": None
        if not isinstance(rows, Isolation)
        else {"means": rows.means, "nearest": rows.nearest, "laws": rows.laws, "limit": rows.limit},
    }


def read_cells(read: Fields, width: int) -> CellModel:
    columns = Columns(
        centre=read.array("center", width),
        spread=read.array("spread", width),
        floor=read.array("floor", width, positive=True),
        low=read.array("low", width, null=-np.inf),
        high=read.array("high", width, null=np.inf),
        group=read.array("group", width).astype(int),
        states=read.ranges("states", width),
    )
    active = len(columns.active)
    predictor: Markov | Mixtures | None = None
    rows: RowJudge | Isolation | None = None
    if part := read.optional("markov"):
        predictor, rows = _read_markov(part, active), read_judge(read.part("rows"), 0)
    elif part := read.optional("mixtures"):
        predictor = _read_mixtures(part, active)
    if not isinstance(predictor, Markov) and (part := read.optional("isolation")):
        means, laws = part.array("means", -1, active), part.array("laws", 3, 2)
        rows = Isolation(
            means,
            part.count("nearest", 1, len(means) - 1),
            laws,
            part.number("limit", positive=True),
        )
    part = read.part("tails") if predictor else read.optional("tails")
    tails = _read_tails(part, active) if part else None
    return CellModel(columns, predictor, tails, _read_grader(read.part("grades"), active), rows)


def _read_tails(read: Fields, width: int) -> Tails:
    unit = read.array("unit", width, positive=True)
    return Tails(unit, read.array("power", width), read.array("growth", width))


def grades_section(grader: Grader) -> Section:
    return {
        "median": grader.median,
        "bend": grader.bend,
        "tail_lengths": grader.tail_lengths,
        "tail_index": grader.tail_index,
        "rivalry": grader.rivalry,
        "recurring": grader.recurring,
        "flag_rate": grader.flag_rate,
        "mean_square": grader.mean_square,
        "error_rate": grader.error_rate,
    }


def _read_grader(read: Fields, width: int) -> Grader:
    return Grader(
        median=read.array("median", width),
        bend=read.array("bend", width),
        tail_lengths=read.array("tail_lengths", 2, width, positive=True),
        tail_index=read.array("tail_index", width),
        rivalry=read.array("rivalry", width),
        recurring=read.ranges("recurring", width),
        flag_rate=read.number("flag_rate"),
        mean_square=read.number("mean_square", positive=True),
        error_rate=read.number("error_rate"),
    )


def _mixtures_section(model: Mixtures) -> Section:
    return {
        "components": [
            [
                {"weight": x.weight, "mean": x.mean, "covariance": lower_triangle(x.covariance)}
                for x in one
            ]
            for one in model.mixtures
        ],
        "blend": model.blend,
        "residual_scale": model.residual_scale,
        "nu": model.shape.nu,
        "tempering": model.shape.tempering,
    }


def _read_mixtures(read: Fields, width: int) -> Mixtures:
    mixtures = tuple(
        tuple(
            Component(
                x.number("weight", positive=True),
                x.array("mean", width),
                x.definite("covariance", width),
            )
            for x in map(Fields, one)
        )
        for one in read.section["components"]
    )
    if not (mixtures and all(mixtures)):
        raise KeyError("components")
    shape = Shape(read.number("nu", positive=True), read.number("tempering", positive=True))
    scale = read.array("residual_scale", width, positive=True)
    return Mixtures(mixtures, read.array("blend", len(mixtures), width), scale, shape)


def _markov_section(markov: Markov) -> Section:
    return {
        "step": markov.timeline.step,
        "periods": markov.timeline.periods,
        "lags": markov.timeline.lags,
        "bridge": markov.bridge,
        "totals": markov.totals,
        "directions": markov.directions,
        "groups": [
            field_section(group.columns, group.field)
            | {"large_step": group.large_step, "noise": group.noise, "optimism": group.optimism}
            | {"cycle": cycle_section(group.cycle)}
            for group in markov.groups
        ],
    }


def _read_markov(read: Fields, width: int) -> Markov:
    lags = read.places("lags", 10**5)
    if lags[:1].tolist() != [1] or (np.diff(lags) <= 0).any():
        raise KeyError("lags")
    timeline = Timeline(
        read.number("step", positive=True), read.array("periods", -1, positive=True), lags
    )
    totals, directions = read.places("totals", width), read.places("directions", width)
    groups = []
    for part in read.parts("groups"):
        columns = part.places("columns", width)
        series = 2 if columns[0] in directions else len(columns)  # a sine and a cosine
        steps = part.array("large_step", series, positive=True, null=np.inf)
        noise, optimism = (
            part.array("noise", series, positive=True),
            part.number("optimism", positive=True),
        )
        cycle = read_cycle(part, "cycle", series)
        field = read_field(part, series, lags)
        groups.append(Group(columns, field, steps, noise, cycle, optimism))
    check_partition([group.columns for group in groups], width)
    return Markov(timeline, tuple(groups), totals, directions, read.count("bridge", 0, 10**5))


def check_partition(groups: list[np.ndarray], width: int) -> None:
    if sorted(place for group in groups for place in group.tolist()) != list(range(width)):
        raise KeyError("groups")


def field_section(columns: np.ndarray, field: Field) -> Section:
    lagged = {"own": field.own, "cross": field.cross} if len(field.lags) else {}
    return {
        "columns": columns,
        "intercept": field.intercept,
        "precision": lower_triangle(field.precision),
    } | lagged


def read_field(read: Fields, width: int, lags: np.ndarray) -> Field:
    own, cross = np.empty((width, 0)), np.zeros((width, width))
    if len(lags):
        own, cross = read.array("own", width, len(lags)), read.array("cross", width, width)
    return Field(
        lags, own, read.array("intercept", width), cross, read.definite("precision", width)
    )


def cycle_section(cycle: Cycle) -> list[Section]:
    return [{"period": x, "profile": y} for x, y in zip(cycle.periods, cycle.profiles, strict=True)]


def read_cycle(read: Fields, name: str, width: int) -> Cycle:
    parts = read.parts(name)
    periods = np.array([part.number("period", positive=True) for part in parts])
    return Cycle(periods, tuple(part.array("profile", width, -1) for part in parts))
