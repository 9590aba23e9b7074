"""`read_table` with no hints, beside pandas given the right dialect, on files of 100 MB."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import unmar
from benchmarks.common import header, row, timed


def main():
    rng = np.random.default_rng(0)
    values = rng.normal(50, 20, (600_000, 20)).round(4)
    values[rng.random(values.shape) < 0.02] = np.nan
    times = pd.date_range("2020", periods=len(values), freq="min", name="time")
    long = pd.DataFrame(values, times).add_prefix("sensor ")
    wide = pd.DataFrame(values.reshape(-1, 5000)).add_prefix("gene ")
    dated = {"index_col": 0, "parse_dates": True}
    day_first = {"date_format": "%d/%m/%Y %H:%M"}
    header("File", "MB", "pandas (s)", "unmar (s)", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, dialect, hints in [
            ("20 columns", long.reset_index(drop=True), {}, {}),
            ("timestamps and 20 columns", long, {}, dated),
            (
                "the same with semicolons and decimal commas",
                long,
                {"sep": ";", "decimal": ","},
                dated,
            ),
            ("the same with dates such as 13/01/2020 08:00", long, day_first, dated),
            ("5000 columns", wide, {}, {}),
        ]:
            frame.to_csv(path, index=bool(hints), **dialect)
            theirs, their_seconds = timed(
                lambda given=dialect | hints: pd.read_csv(path, **given), 2
            )
            ours, seconds = timed(lambda: unmar.read_table(path), 2)
            np.testing.assert_array_equal(ours, theirs)
            row(name, path.stat().st_size // 10**6, their_seconds, seconds, seconds / their_seconds)
