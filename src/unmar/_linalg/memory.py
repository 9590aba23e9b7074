"""How much memory there is to use."""

import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = (
    ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.stat", "rss"),
)


def free_bytes() -> int:
    """The memory that is free for this process, within a container's or the user's limit."""
    limits = []
    with suppress(OSError, ValueError):
        limits.append(_entry("/proc/meminfo", "MemAvailable:") * 1024)
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for limit, statistics, used in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(limit).read_text()) - _entry(statistics, used))
    with suppress(ImportError, OSError, ValueError):
        import resource

        for kind, used in (resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:"):
            if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                limits.append(most - _entry("/proc/self/status", used) * 1024)
    return max(min(limits, default=2**33), 0)


def _entry(path: str, name: str) -> int:
    words = Path(path).read_text().split()
    return int(words[words.index(name) + 1])


def in_words(size: float) -> str:
    """A number of bytes, as in "1.2 GB"."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
