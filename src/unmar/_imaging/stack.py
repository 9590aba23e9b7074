"""Views in no order, such as a face under many lights. They need a higher rank, which PCP finds."""

import warnings
from collections.abc import Sequence

import numpy as np

from unmar._errors import ConvergenceWarning
from unmar._imaging.model import Model, contrasts_of, view_of
from unmar._imaging.planes import filled, shrink
from unmar._imaging.shadows import DEPTHS
from unmar._linalg.factor import gram_svd

_GLANCE = 40  # pairs of successive frames that the guess looks at
_RESTLESS = 0.1  # of the picture's spread: a median change between frames that video seldom has
_LIGHTS = 9  # a matte object under any light lies near 9 dimensions (Basri and Jacobs 2003)
_UNPREDICTED = 0.4  # of an image's deviation: a dozen faces leave under 0.3, and crowds over 0.5


def looks_unordered(frames: Sequence[np.ndarray]) -> bool:
    """Whether most of the picture changes from each image to the next, as light would change it."""
    step = max(min(frames[0].shape[:2]) // 32, 1)

    def glance(places: np.ndarray) -> np.ndarray:
        small = (filled(shrink(np.moveaxis(frames[t], 2, 0), step)).ravel() for t in places)
        rows = np.array(list(small), float)
        return np.asarray(rows / np.maximum(np.abs(rows).mean(axis=1, keepdims=True), 1e-300))

    places = np.linspace(0, len(frames) - 2, min(len(frames) - 1, _GLANCE), dtype=int)
    images = glance(places)
    changes = glance(places + 1) - images
    if np.median(np.abs(changes)) <= _RESTLESS * np.median(images.std(axis=1)) + 0.02:
        return False
    # Slow change is low-rank too, but then neighbours in time are far more alike than others.
    if np.square(changes).mean() < 0.5 * images.var(axis=0).mean():
        return False
    # A few frames always span themselves, so each is predicted without itself and its neighbours.
    left, gram = [], images @ images.T
    for number, image in enumerate(images):
        others = np.flatnonzero(np.abs(np.arange(len(images)) - number) > 1)
        if not len(others):
            return False
        basis = images[others].T @ gram_svd(gram[np.ix_(others, others)])[1][:, :_LIGHTS]
        left.append(np.median(np.abs(image - basis @ np.linalg.lstsq(basis, image)[0])))
    deviations = np.median(np.abs(images - np.median(images, axis=0)), axis=1)
    return bool(np.median(left - _UNPREDICTED * deviations) < 0)


def fit_stack(frames: Sequence[np.ndarray]) -> Model:
    from unmar._lowrank.pcp.api import pcp  # slow to import, and video does not need it

    view = view_of(frames)
    matrix = np.array(frames, np.float32).reshape(len(frames), -1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        low = pcp(matrix, tol=1e-3, max_iter=300).low_rank.astype(float)
    values, curves = gram_svd(low @ low.T)
    curves = (
        curves[:, values > 1e-5 * values.max(initial=0)] if low.any() else np.ones((len(low), 1))
    )
    curves = curves.astype(np.float32)
    images = (curves.T @ low).astype(np.float32).reshape(-1, *view.shape)
    small = np.array([view.reduced(image, 0) for image in images])
    contrasts = contrasts_of(curves, small)
    # PCP's errors hold the noise too, so their mean size is the scale to stand out from.
    typical = float(np.nanmean(np.abs(matrix[:, ::7] - low[:, ::7]))) / view.unit
    noise = np.full((4, *small.shape[2:]), max(typical, 0.3), np.float32)
    floors = np.maximum(0.12 * contrasts, 3 * noise[0, 0, 0])
    return Model(
        view, curves, images, small, contrasts, noise, floors, 0 * noise[0], np.zeros(DEPTHS, bool)
    )
