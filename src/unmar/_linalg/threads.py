"""Sharing the cores between our own thread pool and BLAS."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


class _BlasHold:
    """Holds BLAS to one thread while any solver runs.

    The limit is process-wide, so concurrent solvers count themselves in and out, and only the
    last one to leave restores it.
    """

    def __init__(self) -> None:
        self._blas: Any = None
        self._limiter: Any = None
        self._threads = 1
        self.reset()

    def reset(self) -> None:
        """Forget the holders, which do not exist in a forked child."""
        self._lock = threading.Lock()
        self._holders = 0
        self._release()

    def enter(self) -> int:
        with self._lock:
            if self._holders == 0:
                if self._blas is None:
                    import scipy.linalg  # noqa: F401  (loads SciPy's own copy of BLAS)

                    self._blas = ThreadpoolController().select(user_api="blas")
                allowed = [library.num_threads for library in self._blas.lib_controllers]
                self._threads = min([_usable_cores(), *allowed])
                self._limiter = self._blas.limit(limits=1)
            self._holders += 1
            return self._threads

    def leave(self) -> None:
        with self._lock:
            self._holders = max(self._holders - 1, 0)
            if self._holders == 0:
                self._release()

    def lend(self, threads: int | None = None) -> None:
        """Give BLAS its threads back, or take them again, if a single solver holds it."""
        with self._lock:
            if self._limiter is not None and (threads == 1 or self._holders == 1):
                self._blas.limit(limits=threads or self._threads)

    def _release(self) -> None:
        if self._limiter is not None:
            self._limiter.restore_original_limits()
            self._limiter = None


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


_HOLD = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_HOLD.reset)


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number of threads that it was allowed.

    Using that many threads of our own respects `OMP_NUM_THREADS` and `threadpool_limits`.
    """
    threads = _HOLD.enter()
    try:
        yield threads
    finally:
        _HOLD.leave()


@contextmanager
def parallel_blas() -> Iterator[None]:
    """Let one large factorisation use the threads that our own pool leaves idle meanwhile."""
    _HOLD.lend()
    try:
        yield
    finally:
        _HOLD.lend(1)
