"""`restore` and `unmar video --masks-only` beside the last release, each run in a fresh process.

The release is taken from this repository's history; `UNMAR_RELEASE` names another commit.
"""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_image

from benchmarks.common import data_file, header, row, timed
from benchmarks.image_cases import spoilt

_ROOT = Path(__file__).parents[1]
_RELEASE = os.environ.get("UNMAR_RELEASE", "38b5807")
_RESTORE = """
import sys, time, numpy, unmar
picture = numpy.load(sys.argv[1])
unmar.restore(picture[:64, :64])
start = time.perf_counter()
unmar.restore(picture)
print(time.perf_counter() - start)
"""


def _python(source, *arguments):
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


def _restore(source, path):
    return float(_python(source, "-c", _RESTORE, path))


def _video(source, folder, *flags):
    """The whole command on 300 frames, after a short run has compiled the kernels."""
    command = "-m", "unmar", "video", data_file("video/vtest.avi"), "-o", folder, "--force", *flags
    _python(source, *command, "--stop", 2)
    return timed(lambda: _python(source, *command, "--stop", 30))[1]


def main():
    archive = subprocess.check_output(["git", "archive", _RELEASE, "src"], cwd=_ROOT)
    header("Case", f"{_RELEASE} (s)", "Now (s)", "Speed-up")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
            packed.extractall(folder, filter="data")
        old, new = folder / "src", _ROOT / "src"
        for source in old, new:  # as after an install
            compileall.compile_dir(source, quiet=1)
        clean = np.pad(load_sample_image("china.jpg"), ((0, 573), (0, 360), (0, 0)), "symmetric")
        for case, picture in ("clean", clean), ("10% salt", spoilt(clean, "salt")):
            np.save(path := folder / "picture.npy", picture)
            before, now = _restore(old, path), _restore(new, path)
            row(f"`restore`, a colour megapixel, {case}", before, now, before / now)
        if data_file("video/vtest.avi"):
            before, now = _video(old, folder / "out"), _video(new, folder / "out", "--masks-only")
            row("`unmar video` on vtest: all files then, masks now", before, now, before / now)


if __name__ == "__main__":
    main()
