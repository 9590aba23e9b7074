"""Every kind of time index gives events."""

import numpy as np
import pandas as pd
import pytest
import xarray

import unmar

RNG = np.random.default_rng(0)
STUCK = np.sin(np.arange(120)[:, None] / [9, 13]) @ RNG.normal(size=(2, 4))
STUCK += RNG.normal(0, 0.02, STUCK.shape)
STUCK[70:95, 2] = STUCK[70, 2]
DAYS = pd.date_range("2001-01-01", periods=120)
MODEL_DAYS = xarray.date_range("2001", periods=120, calendar="360_day", use_cftime=True)
INDEXES = {
    "dates": pd.Index(DAYS.date),
    "text": DAYS.strftime("%F"),
    "categories": pd.CategoricalIndex(DAYS),
    "intervals": pd.IntervalIndex.from_arrays(DAYS, DAYS + pd.Timedelta(days=1)),
    "arrow": pd.Index(DAYS, dtype="timestamp[us][pyarrow]"),
    "cftime": MODEL_DAYS,
}


def stuck_start(result):
    [start] = result.events.start[result.events.kind == "stuck"]
    return start


@pytest.mark.parametrize("kind", INDEXES)
def test_a_stuck_run_is_found_and_weeks_are_folded(kind):
    frame = pd.DataFrame(STUCK, INDEXES[kind])
    assert stuck_start(unmar.decompose(frame)) in list(frame.index[70:72])
    assert len(unmar.decompose(frame, period="1w", rank=1).scores) in (18, 19)


def test_a_file_keeps_a_calendar_with_30_february(tmp_path):
    xarray.DataArray(STUCK, {"time": MODEL_DAYS}, ("time", "site")).to_netcdf(tmp_path / "a.nc")
    assert stuck_start(unmar.decompose(tmp_path / "a.nc")) in list(MODEL_DAYS[70:72])
