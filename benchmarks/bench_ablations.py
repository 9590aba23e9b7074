"""What each mechanism of `decompose` buys: the scores with one at a time switched off.

`python -m benchmarks.bench_ablations [GROUP ...]` runs some of the groups.
"""

import sys
import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

import unmar
from benchmarks.bench_tables import real_tables
from benchmarks.common import data_file, header, row
from benchmarks.rivers import against_labels, by_unmar
from benchmarks.table_scores import detection, error_removed, fault_recall, filling, long_gaps
from unmar._cells.tails import Tails

_SEEDS = [0]
_DAILY = ("chicago", "london_air", "metro", "transformer")
_SLOW = ("meats", "musk")


def _mean(score, *folders):
    tables = (pair for folder in folders for pair in real_tables(folder, ()).items())
    return np.mean([score(table) for name, table in tables if name not in _SLOW], axis=0)


def _cleaned(table):
    return unmar.decompose(table).cleaned


def _ranking(table):
    return detection(unmar.decompose, table, _SEEDS)[0]


def _rivers():
    return against_labels(by_unmar, real_tables("rivers", ()).values())


def _series():
    def whole_days(table):
        hidden = np.any(list(long_gaps(table, pd.Timedelta("1D"), True)), axis=0)
        return filling(_cleaned, table, table, hidden)[0]

    precision, _, _, brief, _ = _rivers()
    return {
        "Average precision": _mean(_ranking, "ordered"),
        "Fill of empty days": np.mean([*map(whole_days, real_tables("ordered", _DAILY).values())]),
        "Rivers: precision": precision,
        "Brief faults": brief,
    }


def _events():
    precision, recall, *_ = _rivers()
    shifts = _mean(lambda x: fault_recall(unmar.decompose, x, "long_shift", _SEEDS), "ordered")
    return {"Rivers: precision": precision, "Recall": recall, "Long shifts": shifts}


def _unordered():
    def strange_rows(table):
        return roc_auc_score(table.pop("outlier"), unmar.decompose(table).row_scores)

    return {
        "Average precision": _mean(_ranking, "unordered"),
        "Rows: AUC": _mean(strange_rows, "rows"),
    }


def _true_extremes(seed):
    """Floods, rain and incomes beside a plain column, and a few rows that are large all over."""
    random, shape = np.random.default_rng(seed), (1000, 2)
    rain = (random.random(shape) < 0.02) * random.lognormal(1, 1.5, shape)
    floods = (3 + lfilter([1], [1, -0.7], rain, axis=0)) * random.lognormal(0, 0.03, shape)
    drizzle = (random.random(shape) < 0.2) * random.gamma(0.6, 8, shape)
    weather = np.column_stack([floods, drizzle, random.lognormal(0, 1, shape)])
    return weather, random.standard_normal((1000, 6)) / np.sqrt(random.chisquare(3, (1000, 1)))


def _grades():
    changed = sum(
        np.count_nonzero(unmar.decompose(table, ordered=ordered).cleaned != table)
        for seed in range(10)
        for table, ordered in zip(_true_extremes(seed), (True, False), strict=True)
    )
    removed = _mean(lambda table: error_removed(_cleaned, table, 0.03, _SEEDS), "unordered")
    return {"True extremes replaced": changed, "Many": removed}


def _as_predicted(sizes, *_):
    return Tails(*np.outer([1, 1, 0], np.ones(sizes.shape[1])))


_GROUPS = {
    "series": (_series, {
        "Hampel's first doubts": ("_cells.spikes._FAR", 1e9),
        "Revising the trust": ("_cells.trust._DISTRUST", np.inf),
        "Seasonal lags and cycles": ("_cells.timeline._CALENDAR", ()),
        "Other series' last values": ("_cells.field_fit._RIDGES", np.array([1e9])),
        "Calm and stormy spells": ("_cells.trust._NEAR_PRIOR", 1e9),
        "The noise of the row": ("_cells.trust._ROW_PRIOR", 1e9),
    }),
    "events": (_events, {
        "Rests": ("_events.runs._rests", lambda _: np.empty((0, 3))),
        "Abrupt edges": ("_events.accept._ABRUPT", 1e-9),
        "The bar for weather": ("_events.levels._weather_bar", lambda *_: 0.0),
        "Leaving out shared trends": ("_events.residuals._DETRENDING", 0.0),
        "Searching again": ("_events.search._ROUNDS", 1),
    }),
    "unordered": (_unordered, {
        "Mixtures of 3 and 10": ("_cells.unordered._SIZES", ()),
        "Revising the trust": ("_cells.unordered._DISTRUST", np.inf),
        "Errors that grow with the level": ("_cells.tails._fit_spread", _as_predicted),
        "Distance from other rows": ("_cells.isolation._WEIGHTS", np.array([1.0, 0.0])),
    }),
    "grades": (_grades, {
        "The length of the tail": ("_cells.grades._TAIL", 0.0),
        "The echo in time": ("_cells.grades._IN_TIME", 0.0),
        "The echo in the row": ("_cells.grades.Grader._echo_in_row", lambda *_: 0.0),
        "Undoing the skew": ("_cells.grades._bend", lambda below, _: 0 * below),
        "The table's rate of errors": ("_cells.grades._RATE", 0.0),
    }),
}  # fmt: skip


def main(*groups):
    if data_file("rivers") is None:
        print("Skipped: UNMAR_DATA has no real tables.")
        return
    for measure, mechanisms in (_GROUPS[name] for name in groups or _GROUPS):
        for name, off in ({"Nothing": None} | mechanisms).items():
            switch = patch(f"unmar.{off[0]}", off[1]) if off else nullcontext()
            with switch, warnings.catch_warnings(action="ignore"):
                scores = measure()
            if off is None:
                header("Without", *scores)
            row(name, *map(float, scores.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
