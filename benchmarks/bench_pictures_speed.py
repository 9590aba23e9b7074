"""`restore` and `unmar video --masks-only` beside the last release, each run in a fresh process."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_image

from benchmarks.common import data_file, header, row, timed
from benchmarks.image_cases import spoilt
from benchmarks.release import RELEASE, python

_RESTORE = """
import sys, time, numpy, unmar
picture = numpy.load(sys.argv[1])
unmar.restore(picture[:64, :64])
start = time.perf_counter()
unmar.restore(picture)
print(time.perf_counter() - start)
"""


def _restore(released, path):
    return float(python(released, "-c", _RESTORE, path))


def _video(released, folder, *flags):
    """The whole command on 300 frames, after a short run has compiled the kernels."""
    command = "-m", "unmar", "video", data_file("video/vtest.avi"), "-o", folder, "--force", *flags
    python(released, *command, "--stop", 2)
    return timed(lambda: python(released, *command, "--stop", 30))[1]


def main():
    header("Case", f"{RELEASE} (s)", "Now (s)", "Speed-up")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        clean = np.pad(load_sample_image("china.jpg"), ((0, 573), (0, 360), (0, 0)), "symmetric")
        for case, picture in ("clean", clean), ("10% salt", spoilt(clean, "salt")):
            np.save(path := folder / "picture.npy", picture)
            before, now = _restore(True, path), _restore(False, path)
            row(f"`restore`, a colour megapixel, {case}", before, now, before / now)
        if data_file("video/vtest.avi"):
            before, now = (
                _video(True, folder / "out"),
                _video(False, folder / "out", "--masks-only"),
            )
            row("`unmar video` on vtest: all files then, masks now", before, now, before / now)


if __name__ == "__main__":
    main()
