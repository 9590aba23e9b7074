"""Timing, tables and the real data."""

import os
import statistics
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
