"""The last release beside the present code, each in processes of its own.

The release is taken from this repository's history; `UNMAR_RELEASE` names another commit.
"""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

RELEASE = os.environ.get("UNMAR_RELEASE", "38b5807")
_ROOT = Path(__file__).parents[1]


@cache
def _installed():
    """A folder with both sources, compiled as after an install."""
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=_ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
        packed.extractall(folder.name, filter="data")
    shutil.copytree(_ROOT / "src", Path(folder.name, "now"))
    compileall.compile_dir(folder.name, quiet=1)
    return folder


def python(released, *arguments):
    """Run Python with the release or with the present code, and return what it prints."""
    source = Path(_installed().name, "src" if released else "now")
    paths = {"PYTHONPATH": os.pathsep.join(map(str, [source, _ROOT]))}
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | paths, text=True)
