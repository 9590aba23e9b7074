"""Scoring masks, and relighting clips."""

import numpy as np
from scipy import ndimage

from benchmarks.scoring import f_measure


def pooled_f(masks, labels):
    """In `labels`, 255 is foreground, up to 50 is background, and the rest is not scored."""
    scored = (labels == 255) | (labels <= 50)
    return f_measure(masks & scored, labels == 255)


def relit(frames, way):
    n, height, width = frames.shape
    time, values = np.linspace(0, 1, n)[:, None, None], frames.astype(np.float32)
    if way == "drift and shade":
        values *= (0.75 + 0.25 * np.sin(4 * np.pi * time)) * np.where(
            time > 0.5, np.linspace(1, 0.5, width), 1
        )
    elif way == "flicker":
        values *= np.random.default_rng(0).uniform(0.5, 1, time.shape)
    elif way == "lamp":
        down, across = np.ogrid[:height, :width]
        glow = np.exp(-((down / height - 0.4) ** 2 + (across / width - 0.6) ** 2) / 0.15)
        values *= 0.45 + 0.55 * glow * (np.sin(6 * np.pi * time) > 0)
    elif way == "gamma and haze":
        values = 200 * (values / 255) ** (1 + 0.4 * np.sin(3 * np.pi * time)) + 50 * time
    return np.rint(values).clip(0, 255).astype(np.uint8)


def upset(frames, labels, way):
    """Grey frames and their labels, after a mishap of the camera or at night."""
    count = len(frames)
    if way.endswith("photons"):  # in a white pixel
        photons = int(way.split()[0])
        counts = np.random.default_rng(0).poisson(frames * (photons / 255))
        return np.rint(counts * (255 / photons)).clip(0, 255).astype(np.uint8), labels

    def seen(picture, t, order):
        if way == "bump":
            return np.roll(picture, 4 * (t >= 0.6 * count), 1)
        if way == "drift":
            return ndimage.shift(picture, (2 * t / count, 6 * t / count), order=order)
        return ndimage.rotate(picture, 3 * t / count, reshape=False, order=order)

    return tuple(
        np.array([seen(picture, t, order)[10:-10, 10:-10] for t, picture in enumerate(clip)])
        for clip, order in ((frames, 1), (labels, 0))
    )


UPSETS = ("bump", "drift", "roll of 3 degrees", "20 photons", "5 photons")
WAYS = ("drift and shade", "flicker", "lamp", "gamma and haze")
