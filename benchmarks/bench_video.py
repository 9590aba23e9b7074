"""`separate` and `unmar video` beside OpenCV's subtractors, the median and pyrpca."""

import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import unmar
from benchmarks.bench_pcp import pyrpca
from benchmarks.common import data_file, header, row, timed
from benchmarks.video_cases import WAYS, pooled_f, relit
from unmar._io.frames import open_clip
from unmar._io.movies import Movie
from unmar.datasets import make_scene


def opencv(subtractor, frames):
    return np.array([subtractor.apply(frame) == 255 for frame in frames])


def best_threshold(frames, background, labels):
    """The F-measure of a background at the threshold that is best in hindsight."""
    sizes = np.abs(frames - background.astype(np.float32))
    return max(pooled_f(sizes > level, labels) for level in (10, 20, 30, 45, 60))


def scores(name, frames, labels, with_pyrpca=False):
    convex = ""
    if with_pyrpca:  # a third of the size, as it is slow
        small, truth = frames[:, ::3, ::3], labels[:, ::3, ::3]
        low = pyrpca(small.reshape(len(small), -1).T.astype(float)).T.reshape(small.shape)
        convex = best_threshold(small, low, truth)
    subtractors = cv2.createBackgroundSubtractorMOG2(), cv2.createBackgroundSubtractorKNN()
    peers = (pooled_f(opencv(subtractor, frames), labels) for subtractor in subtractors)
    ours = pooled_f(unmar.separate(frames).masks, labels)
    row(name, ours, *peers, best_threshold(frames, np.median(frames, axis=0), labels), convex)


def accuracy():
    header("Clip", "unmar", "MOG2", "KNN", "Median", "pyrpca")
    for name in "highway", "ibm_test2", "ca_vignal":
        with np.load(data_file(f"video/{name}.npz")) as clip:
            frames, labels = clip["frames"], clip["masks"]
        scores(name, frames, labels, with_pyrpca=True)
        for way in WAYS * (name != "ca_vignal"):
            scores(f"{name}, {way}", relit(frames, way), labels)
    scene = make_scene(n_objects=2, object_size=0.085, random_state=100)
    grey = scene.frames.mean(axis=3).astype(np.uint8)
    scores(f"generated, {scene.masks.mean():.1%} foreground, relit", grey, scene.masks * 255)


def mog2_files(path, folder):
    """The same four videos as `unmar video` writes, through the same decoder and encoders."""
    subtractor, movies = cv2.createBackgroundSubtractorMOG2(), []
    for frame in open_clip(path).frames():
        mask = (subtractor.apply(frame.pixels) == 255).astype(np.uint8) * 255
        background = subtractor.getBackgroundImage()
        cut_out = cv2.bitwise_and(frame.pixels, frame.pixels, mask=mask)
        pictures = (
            background,
            cut_out,
            np.hstack([frame.pixels, background, cut_out]),
            mask[..., None],
        )
        names = "a.mp4", "b.mp4", "c.mp4", "d.mkv"
        movies = movies or [
            Movie(folder / name, picture.shape, 10, name == "d.mkv")
            for name, picture in zip(names, pictures, strict=True)
        ]
        for movie, picture in zip(movies, pictures, strict=True):
            movie.add(picture, frame.time)
    for movie in movies:
        movie.close()


def command(path, folder):
    """Run `unmar video` and return its peak memory in GB, from the child's own high-water mark."""
    code = (
        "import sys; from unmar._cli.main import main; assert not main(sys.argv[1:]); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    arguments = [sys.executable, "-c", code, "video", path, "-o", folder / "out", "--force"]
    return (
        int(subprocess.run(arguments, capture_output=True, check=True).stdout.split()[-1])
        * 1024
        / 1e9
    )


def speed():
    path = data_file("video/vtest.avi")
    header("vtest.avi (plays for 79.5 s)", "Time (s)", "Over MOG2's", "Peak memory (GB)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        their_seconds = timed(lambda: mog2_files(path, folder))[1]
        row("MOG2, 768 x 576", their_seconds, 1, "")
        memory, seconds = timed(lambda: command(path, folder))
        row("unmar, 768 x 576", seconds, seconds / their_seconds, memory)
        small = [frame.pixels for frame in open_clip(path, scale=1 / 6).frames()]
        for repeats in 1, 10:
            movie = Movie(folder / "long.mp4", small[0].shape, 10)
            for number, pixels in enumerate(small * repeats):
                movie.add(pixels, number / 10)
            movie.close()
            memory, seconds = timed(lambda: command(folder / "long.mp4", folder))
            row(f"unmar, 128 x 96, {len(small) * repeats} frames", seconds, "", memory)


def main():
    if data_file("video") is None:
        print("\nSet UNMAR_DATA to run this.")
        return
    accuracy()
    speed()
