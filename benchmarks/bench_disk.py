"""Working from disk: a file beyond an enforced memory cap, and the cost on one that fits."""

import tempfile
from pathlib import Path

import numpy as np

import unmar
from benchmarks.common import header, row, run_capped, timed

CAP, BUDGET, RANK, STEP = 1_200_000_000, "300MB", 5, 10_000


def planted_rows(start, columns, noise):
    """STEP rows of a planted matrix, and of its low-rank part."""
    right = np.random.default_rng(0).standard_normal((RANK, columns)) / np.sqrt(RANK)
    rng = np.random.default_rng(1 + start)
    low = rng.standard_normal((STEP, RANK)) @ right
    errors = (rng.random(low.shape) < 0.05) * rng.choice([-10.0, 10.0], low.shape)
    return low + errors + (noise * rng.standard_normal(low.shape) if noise else 0), low


def write_planted(path, rows, columns, noise):
    parts = (planted_rows(start, columns, noise)[0] for start in range(0, rows, STEP))
    if path.suffix == ".npy":
        whole = np.lib.format.open_memmap(path, "w+", float, (rows, columns))
        for number, part in enumerate(parts):
            whole[number * STEP : (number + 1) * STEP] = part
        return
    import pyarrow.parquet

    names = [f"x{column}" for column in range(columns)]
    schema = pyarrow.schema([(name, "float64") for name in names])
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for part in parts:
            writer.write_table(pyarrow.table(list(part.T), schema))


def last_rows(folder):
    if (folder / "low_rank.npy").exists():
        return np.load(folder / "low_rank.npy", mmap_mode="r")[-STEP:]
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(folder / "low_rank.parquet")
    return file.read_row_groups(range(file.num_row_groups)[-3:]).to_pandas().to_numpy()[-STEP:]


def beyond_the_cap():
    header("4 GB file", "Command", "Time (s)", "Peak resident (GB)", "Error in the last rows")
    for name, rows, columns, flags in [
        ("X.npy", 1_000_000, 500, ["--exact"]),
        ("X.npy", 100_000, 5000, ["--exact"]),
        ("X.parquet", 1_000_000, 500, []),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            path, out, noise = Path(folder, name), Path(folder, "out"), 0.1 * (not flags)
            write_planted(path, rows, columns, noise)
            command = ["decompose", path, "-o", out, "--memory", BUDGET, *flags]
            peak, seconds = timed(lambda command=command: run_capped(command, CAP))
            truth = planted_rows(rows - STEP, columns, noise)[1]
            error = np.linalg.norm(last_rows(out) - truth) / np.linalg.norm(truth)
        words = " ".join(["decompose", *flags])
        row(f"{rows} x {columns}, {path.suffix[1:]}", words, seconds, peak / 1e9, error)


def where_it_fits():
    header("200,000 x 400", "In memory (s)", f"From disk in {BUDGET} (s)", "Ratio")
    for call, noise in (unmar.pcp, 0), (unmar.decompose, 0.1):
        with tempfile.TemporaryDirectory() as folder:
            write_planted(path := Path(folder, "X.npy"), 200_000, 400, noise)
            X = np.load(path)
            usual = timed(lambda call=call, X=X: call(X).rank, 3)[1]
            for form, given in ("file", path), ("memory map", np.load(path, mmap_mode="r")):
                seconds = timed(lambda call=call, X=given: call(X, memory=BUDGET).rank, 3)[1]
                row(f"{call.__name__}, {form}", usual, seconds, seconds / usual)


def main():
    where_it_fits()
    beyond_the_cap()
