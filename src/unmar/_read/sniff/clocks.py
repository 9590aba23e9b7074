"""Columns of numbers that restate the time, or another axis, in units of their own."""

import numpy as np

_DAY = 86_400
_UNITS = (1e-9, 1e-6, 1e-3, 1, 60, 3600, _DAY, 365.25 * _DAY)
"""In seconds."""
_MOSTLY = 0.9
"""A clock starts again at midnight, at New Year, or with its instrument."""
FEWEST_STEPS = 8
"""Fewer values than this keep step by chance."""


def seldom_turn(matrix: np.ndarray) -> np.ndarray:
    """Which columns move, and nearly always one way. Only those can be clocks."""
    steps = np.diff(matrix, axis=0)
    ups, downs = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return np.asarray(np.maximum(ups, downs) > _MOSTLY * (ups + downs))


def restates(values: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether in some unit of time these stay within one step of the clock, between restarts.

    That allows for the rounding of either. A meter that gains one an hour on average strays.
    """
    known = np.isfinite(values + seconds)
    values, seconds = values[known], seconds[known]
    steps, ticks = np.diff(values), np.diff(seconds)
    if (
        not seldom_turn(values)
        or min(np.count_nonzero(steps), np.count_nonzero(ticks)) < FEWEST_STEPS
    ):
        return False
    step, tick = (np.median(np.abs(x[x != 0])) for x in (steps, ticks))
    length = min(np.ptp(seconds), tick * np.count_nonzero(ticks))  # without its long pauses
    for unit in _UNITS:
        slack = min(max(tick, unit * step), length / FEWEST_STEPS)
        gains = unit * steps - ticks
        running = np.abs(gains) <= slack
        if running.mean() >= _MOSTLY and np.ptp(gains[running].cumsum()) <= slack:
            return True
    return False
