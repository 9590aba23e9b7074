"""`separate` and `unmar video` beside OpenCV's subtractors and the median."""

import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np

import unmar
from benchmarks.common import data_file, header, row, run_capped, timed
from benchmarks.video_cases import UPSETS, WAYS, pooled_f, relit, upset
from unmar._imaging.media.frames import open_clip
from unmar._imaging.media.movies import Movie
from unmar.datasets import make_scene


def opencv(subtractor, frames):
    """As it is commonly tuned: no shadows, a median of 5, and a closing of 9."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    masks = (cv2.medianBlur(subtractor.apply(frame), 5) for frame in frames)
    return np.array([cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc) > 0 for mask in masks])


def best_threshold(frames, labels):
    """The F-measure of the median frame at the threshold that is best in hindsight."""
    sizes = np.abs(frames - np.median(frames[::4], axis=0).astype(np.int16))
    sizes = sizes.reshape(*labels.shape, -1).max(axis=3)
    return max(pooled_f(sizes > level, labels) for level in (10, 20, 30, 45, 60))


def scores(name, frames, labels):
    makers = cv2.createBackgroundSubtractorMOG2, cv2.createBackgroundSubtractorKNN
    peers = [pooled_f(opencv(make(detectShadows=False), frames), labels) for make in makers]
    with warnings.catch_warnings(action="ignore", category=unmar.DataWarning):
        result = unmar.separate(frames)
    figures = [pooled_f(result.masks, labels), *peers, best_threshold(frames, labels)]
    row(name, *figures, result.fit)
    return figures


def accuracy():
    for title, folders in ("Clip", ("video", "clips")), ("Restless clip", ("restless",)):
        header(title, "unmar", "MOG2", "KNN", "Median", "Our fit")
        paths = (path for name in folders for path in sorted(data_file(name).glob("*.npz")))
        row("mean", *np.mean([scores(path.stem, *labelled(path)) for path in paths], axis=0), "")
    header("Altered clip", "unmar", "MOG2", "KNN", "Median", "Our fit")
    for name in "highway", "ibm_test2":
        frames, labels = labelled(data_file(f"video/{name}.npz"))
        for way in WAYS:
            scores(f"{name}, {way}", relit(frames, way), labels)
        for way in UPSETS:
            scores(f"{name}, {way}", *upset(frames, labels, way))
    scene = make_scene(n_objects=2, object_size=0.085, random_state=100)
    scores(f"generated, {scene.masks.mean():.1%} foreground", scene.frames, scene.masks * 255)


def labelled(path):
    """The frames, from the archive or the video beside it, and their masks."""
    with np.load(path) as clip:
        masks = clip["masks"]
        if "frames" in clip:
            return clip["frames"], masks
    frames = np.array([frame.pixels for frame in open_clip(path.with_suffix(".mkv")).frames()])
    return np.ascontiguousarray(frames[:, : masks.shape[1], : masks.shape[2]]), masks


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
    """Run `unmar video`, and return its peak memory in GB."""
    return run_capped(["video", path, "-o", folder / "out", "--force"]) / 1e9


def speed():
    path = data_file("video/vtest.avi")
    header("vtest.avi (plays for 79.5 s)", "Time (s)", "Over MOG2's", "Peak memory (GB)")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        turns = [
            (timed(lambda: mog2_files(path, folder))[1], *timed(lambda: command(path, folder)))
            for _ in range(3)
        ]
        their_seconds, memory, seconds = np.median(turns, axis=0)
        row("MOG2, 768 x 576", their_seconds, 1, "")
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
