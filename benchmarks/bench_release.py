"""Tables beside the last release, in turns, each run in a fresh process.

`python -m benchmarks.bench_release [CASE ...]` runs some of the cases.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import unmar
from benchmarks.common import data_file, header, row, run_capped, timed
from benchmarks.release import RELEASE, python
from benchmarks.rivers import split_labels

_TURNS = {"river": 3, "100k": 1, "1M": 1, "musk": 1, "planted": 3, "demo": 3, "parquet": 1}
_FILES = {"river": "rivers/TonyGrove2019.csv.gz", "musk": "rows/musk.csv.gz"}
_PARQUET_ROWS = 100_000


def long_table(height, width=20):
    """Sensors read each minute, which follow the day and three slow causes. The first sticks."""
    random = np.random.default_rng(0)
    causes = lfilter([0.14], [1, -0.99], random.standard_normal((height, 4)), axis=0)
    causes[:, 0] = np.sin(2 * np.pi * np.arange(height) / 1440)
    values = causes @ random.standard_normal((4, width))
    for column in values.T:  # one at a time, so that this is not the peak of memory
        column += 0.2 * random.standard_normal(height) + 5 * (random.random(height) < 0.001)
    values[height // 2 : height // 2 + height // 50, 0] = values[height // 2, 0]
    return pd.DataFrame(values, pd.date_range("2024", periods=height, freq="min"), copy=False)


def _table(case):
    if case == "river":
        record = pd.read_csv(data_file(_FILES[case]), index_col=0, parse_dates=True)
        return split_labels(record)[0]
    if case == "musk":
        return pd.read_csv(data_file(_FILES[case])).drop(columns="outlier")
    if case == "planted":
        return pd.DataFrame(unmar.datasets.make_low_rank(20_000, 500, 10).data)
    return long_table({"100k": 100_000, "1M": 1_000_000}[case])


def _measure(case, folder):
    """Seconds and peak bytes: of a whole command, or of a call up to its events after a warm-up."""
    if case in ("demo", "parquet"):
        flags = ["--memory", "300MB"] * (case == "parquet")
        command = ["decompose", Path(folder, case), "-o", Path(folder, "out"), "--force", *flags]
        return timed(lambda: run_capped(command))[::-1]
    table = _table(case)
    unmar.decompose(unmar.datasets.make_low_rank(1500, 140, 3).data)  # loads the kernels
    unmar.decompose(long_table(300, 4))
    seconds = timed(lambda: unmar.decompose(table).events)[1]
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return seconds, peak


def _run(released, case, folder):
    program = (
        "import sys; from benchmarks.bench_release import _measure; print(*_measure(*sys.argv[1:]))"
    )
    printed = python(released, "-c", program, case, folder)
    return [float(word) for word in printed.split()]


def main(*cases):
    from benchmarks.bench_disk import write_planted

    header("Case", f"{RELEASE} (s)", "Its peak (GB)", "Now (s)", "Our peak (GB)", "Speed-up")
    with tempfile.TemporaryDirectory() as folder:
        unmar.datasets.make_sensor_table().data.to_csv(Path(folder, "demo"))
        for case in cases or _TURNS:
            if case in _FILES and data_file(_FILES[case]) is None:
                continue
            if case == "parquet":
                write_planted(Path(folder, case), _PARQUET_ROWS, 500, 0.1)
            turns = [[_run(x, case, folder) for x in (True, False)] for _ in range(_TURNS[case])]
            before, now = (
                [statistics.median(figures) for figures in zip(*runs, strict=True)]
                for runs in zip(*turns, strict=True)
            )
            row(case, before[0], before[1] / 1e9, now[0], now[1] / 1e9, before[0] / now[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
