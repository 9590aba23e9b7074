"""Scoring masks, and relighting clips."""

import numpy as np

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


WAYS = ("drift and shade", "flicker", "lamp", "gamma and haze")
