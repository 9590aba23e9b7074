"""Sharing the cores between our own thread pool and BLAS."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

from threadpoolctl import ThreadpoolController

from unmar._linalg.memory import control_groups


class _BlasHold:
    """Holds BLAS to one thread while any solver runs.

    The limit is process-wide, so concurrent solvers count themselves in and out, and only the
    last one to leave restores it.
    """

    def __init__(self) -> None:
        self._libraries: list[Any] | None = None
        self._original: list[int] = []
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
                if self._libraries is None:
                    import scipy.linalg  # noqa: F401  (loads SciPy's own copy of BLAS)

                    self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
                self._original = [library.num_threads for library in self._libraries]
                self._threads = min([usable_cores(), *(self._original or _stated_threads())])
                self._set(repeat(1))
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
            if self._original and (threads == 1 or self._holders == 1):
                self._set(repeat(threads or self._threads))

    def _release(self) -> None:
        self._set(self._original)
        self._original = []

    def _set(self, counts: Iterable[int]) -> None:
        """Newer threadpoolctl ignores all but the thread that first set OpenBLAS's limit.

        Any thread may be the first to enter or the last to leave, so that claim is dropped both
        before and after.
        """
        for library, threads in zip(self._libraries or (), counts, strict=False):
            disown = getattr(library, "clear_controlling_thread", lambda force: None)
            disown(force=True)
            library.set_num_threads(threads)
            disown(force=True)


def _stated_threads() -> list[int]:
    """For a BLAS that threadpoolctl does not know, such as Apple's Accelerate."""
    stated = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"))
    return [int(count) for count in stated if count.isdigit() and int(count)]


def usable_cores() -> int:
    """The cores that this process may run on, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """Each control group's microseconds of CPU time in a period, as whole cores."""
    for folder, first_version in control_groups("cpu"):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if first_version else ("cpu.max",)
        with suppress(OSError, ValueError):  # without a quota it says "max", or -1
            quota, period = map(int, " ".join((folder / x).read_text() for x in names).split())
            if quota > 0:
                yield -(-quota // period)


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
