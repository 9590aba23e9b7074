"""Timing, tables and the real data."""

import logging
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np


def data_file(name):
    """A file under UNMAR_DATA, or None."""
    root = os.environ.get("UNMAR_DATA")
    return Path(root, name) if root and Path(root, name).exists() else None


def timed(call, repeats=1):
    """The result of a call and its median time. With repeats, one more call warms up first."""
    if repeats > 1:
        call()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def peak_bytes(call):
    """The most memory that a call holds at once, as NumPy reports it to tracemalloc."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


_CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
from unmar._cli.main import main
status = main(sys.argv[2:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(status)
"""


def run_capped(arguments, cap=-1):
    """Run an unmar command that the kernel lets allocate `cap` bytes. Return its peak in bytes."""
    command = [sys.executable, "-c", _CAPPED, *map(str, [cap, *arguments])]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return 1024 * int(done.stdout.split()[-1])


def two_workers():
    """A Dask cluster of two processes that listens on loopback alone."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )


def header(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def vtest_matrix(path, frames=200, size=(160, 120)):
    """The first frames of a video in grey, one per column."""
    import av

    with av.open(str(path)) as video:
        columns = [
            frame.reformat(*size, "gray", interpolation="AREA").to_ndarray().ravel()
            for _, frame in zip(range(frames), video.decode(video=0), strict=False)
        ]
    return np.column_stack(columns).astype(float)
