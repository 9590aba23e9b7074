"""Run the named benchmarks, or all of them, and print their tables in Markdown."""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path

KNOWN = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)

names = sys.argv[1:] or KNOWN
if unknown := set(names) - set(KNOWN):
    sys.exit(f"No benchmark is called {', '.join(unknown)}: choose from {', '.join(KNOWN)}.")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in names:
    print(f"\n## {name}", flush=True)
    import_module(f"benchmarks.bench_{name}").main()
