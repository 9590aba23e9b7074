"""Writing a separation as movies and images, each frame as soon as it is done."""

import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np
import pandas as pd

from unmar._errors import DataWarning, InputError
from unmar._extras import optional
from unmar._imaging.digest import OPENING, Digest
from unmar._imaging.media.frames import Clip
from unmar._imaging.media.images import write_image
from unmar._imaging.media.movies import Movie
from unmar._imaging.stream import Separated, Settings, background_of, separate_frames
from unmar._linalg.threads import serial_blas
from unmar._write.output import write_csv

_MOVIES = ("masks.mkv", "background.mp4", "foreground.mp4", "side_by_side.mp4")
_FOLDERS = ("masks", "repaired", "errors")
NAMES = (*_MOVIES, *_FOLDERS, "background.png", "activity.csv")
_BACKLOG_FRAMES, _BACKLOG_BYTES = 200, 250_000_000
"""Writing may lag so far behind, and then fills the cores that the next fit leaves idle."""


def write_separation(
    clip: Clip, settings: Settings, folder: Path, tell: Callable[[str], None]
) -> Digest:
    """Write the files of `NAMES` that suit the clip. `tell` hears of the progress."""
    with ExitStack() as files:
        stream = files.enter_context(closing(separate_frames(clip, settings)))
        first = list(islice(stream, OPENING))
        digest = Digest(clip.name, [item.frame.pixels for item in first])
        movies = _open_movies(folder, first, settings.masks_only, files)
        origin = first[0].frame.time
        encoders = files.enter_context(ThreadPoolExecutor(files.enter_context(serial_blas())))
        writer = ThreadPoolExecutor(1)  # one, so that the frames stay in order
        files.callback(writer.shutdown, cancel_futures=True)
        # One buffer for all frames side by side: a fresh one costs ten times the copy to map.
        wide = np.hstack([digest.shade(first[0].frame.pixels)] * 3)

        def write(number: int, item: Separated) -> None:
            mask = item.mask[..., None] * np.uint8(255)
            background = None if settings.masks_only else background_of(item.blend)
            shown = [mask]
            if movies and background is not None:
                frame, behind = digest.shade(item.frame.pixels), digest.shade(background)
                cut_out = _cut_out(frame, item.mask)
                shown += behind, cut_out, np.concatenate([frame, behind, cut_out], 1, out=wide)
            list(encoders.map(Movie.add, movies, shown, repeat(item.frame.time - origin)))
            if item.stack or item.frame.name or not (clip.timed or movies):
                _write_images(folder, number, item, mask, background)

        waiting: deque[Future[None]] = deque()
        most = min(_BACKLOG_FRAMES, _BACKLOG_BYTES // first[0].frame.pixels.nbytes)
        for number, item in enumerate(chain(first, stream), 1):
            digest.add(item)
            waiting.append(writer.submit(write, number, item))
            while waiting and (len(waiting) > most or waiting[0].done()):
                waiting.popleft().result()
            tell(f"frame {number}")
        for written in waiting:
            written.result()
    digest.warn()
    if not settings.masks_only:
        write_image(folder / "background", digest.still())
    write_csv(folder / "activity.csv", pd.DataFrame(digest.columns()))
    return digest


def _cut_out(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    kept = np.zeros(pixels.shape, pixels.dtype)
    rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
    kept[rows, columns] = pixels[rows, columns]
    return kept


def _open_movies(
    folder: Path, first: list[Separated], masks_only: bool, files: ExitStack
) -> list[Movie]:
    try:
        optional("av", "Video", "video")
    except InputError as error:  # images can be read and written without it
        warnings.warn(f"No videos are written. {error}", DataWarning, stacklevel=2)
        return []
    height, width, _ = first[0].frame.pixels.shape
    rate = 1 / float(np.median(np.diff([item.frame.time for item in first])))
    sizes = [(height, width)] * 3 + [(height, 3 * width)]
    return [
        files.enter_context(
            closing(Movie(folder / name, size, rate, lossless=name.endswith("mkv")))
        )
        for name, size in zip(_MOVIES, sizes[:1] if masks_only else sizes, strict=False)
    ]


def _write_images(
    folder: Path, number: int, item: Separated, mask: np.ndarray, background: np.ndarray | None
) -> None:
    """The mask, and the repaired image and the size of its error at the input's depth."""
    pixels = item.frame.pixels
    stem = f"{number:05d}" if item.frame.name is None else Path(item.frame.name).stem
    images = [mask] if background is None else [mask, background, np.abs(pixels - background)]
    for name, image in zip(_FOLDERS, images, strict=False):
        if name != "masks" and pixels.dtype.kind != "f":
            limits = np.iinfo(pixels.dtype)
            image = np.rint(image).clip(limits.min, limits.max).astype(pixels.dtype)
        (folder / name).mkdir(exist_ok=True)
        taken = any((folder / name / f"{stem}.{suffix}").exists() for suffix in ("png", "tif"))
        write_image(folder / name / (f"{stem}-{number}" if taken else stem), image)
