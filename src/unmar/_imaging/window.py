"""Fitting the model of one window of video.

The background is curves @ images. `start` finds where it is seen, and `light` gives the curves.
Each pixel is regressed on them, over the frames in which it is not masked, which also show its
noise. Masks and fit improve each other for a few rounds, on a sample of frames.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import ndimage

from unmar._imaging.evidence import Residual
from unmar._imaging.kernels import edges
from unmar._imaging.light import light_curves
from unmar._imaging.masks import ghosts, mask_of
from unmar._imaging.model import Model, View, contrasts_of, denoised, view_of
from unmar._imaging.motion import motions_of
from unmar._imaging.palette import palette_of
from unmar._imaging.planes import enlarge, filled, grow, moved, shrink, smooth
from unmar._imaging.regression import regress
from unmar._imaging.shadows import DEPTHS, shadowed_depths
from unmar._imaging.start import BLOCK, blocks_of, gains_of, recognise

Map = Callable[..., Any]

_THUMBNAIL_PIXELS = 8000  # about 20 x 16 blocks
_SAMPLE_FRAMES = 48  # many times the rank, yet few enough to refit in every round
_ROUNDS = 2
_MARGIN = 3  # pixels around a mask that may hold the object's blur
_RELIT = 0.02  # the weight of a block known by its texture alone: it speaks only for unseen light
_UNSEEN = 10  # a leverage that only a strong light reaches, as the ridge bounds a weak one's
_COVERED = 1e-6  # the weight of a masked pixel, for a place that is never seen
_PRIOR_FRAMES = 2  # of typical noise, so that a pixel seen in few frames is not thought quiet
_ROUNDING = 0.3  # the noise of rounding to whole levels
_WOBBLE = 0.7  # of an edge's size, which is what a movement of about a pixel changes
_JOLT = 100  # times the usual tremor: rigid mounts have none, and then need no such floor
_CAP = 1.5  # times the noise of the surroundings
_POOLED = 0.15  # of white noise is left in a pooled size
_FLOOR = 0.2  # of the objects' contrast
_FLOOR_LEVELS = 3  # a smaller change may be a codec's alone
_FLOOR_CAP = 0.12  # of the scene's contrast, so that one glaring object does not hide the others


@dataclass(frozen=True)
class Known:
    """A picture of the ground, and where it holds."""

    pixels: np.ndarray
    where: np.ndarray | None = None
    """None for the user's `background`, which is trusted everywhere and in every round."""


def fit_window(
    frames: Sequence[np.ndarray],
    region: np.ndarray,
    known: Known | None,
    sharp: bool,
    parallel: Map,
) -> Model:
    """Fit frames of shape (height, width, channels). `parallel` maps a function on all cores.

    Only `region` speaks for the objects' contrast. What is `known` joins the frames as their last.
    Unless it must be `sharp`, the background has only the detail that the masks need.
    """
    view = denoised(view_of(frames), frames)
    anchor = len(frames) if known and known.where is None else None
    frames = [*frames, *([known.pixels] if known else [])]
    view = replace(view, motions=np.zeros((len(frames), 2), complex))
    motions = motions_of(
        lambda t: filled(view.reduced(frames[t], t)).mean(axis=0), len(frames), parallel
    )
    view = replace(view, motions=motions)
    inside = shrink(region, view.step) > 0
    curves, ridge, picked, weights = _start(frames, view, inside.shape, anchor, parallel)
    if known and known.where is not None:
        parked = grow(moved(shrink(known.where, view.step), motions[-1]) > 0, _MARGIN)
        weights[:, parked] = 0
        weights[-1, parked] = 1

    small = np.array(list(parallel(lambda t: view.reduced(frames[t], t), picked)))
    present = ~np.isnan(small).any(axis=1)
    sample = np.array([filled(frame) for frame in small])
    revealed = np.zeros_like(present)
    steps = [smooth(np.abs(b - a).mean(axis=0)) for a, b in pairwise(sample)]
    still = list(map(np.minimum, [steps[0], *steps], [*steps, steps[-1]]))
    for remaining in range(_ROUNDS, -1, -1):
        weights = np.maximum(weights * present, np.float32(_COVERED))
        if anchor is not None:
            weights[-1] = 1
        images = regress(sample, curves[picked], ridge, weights)
        model, residuals = _measured(
            view, curves, images, small, picked, weights, inside, remaining > 0, parallel
        )
        if not remaining:
            break
        covered, ghostly = np.stack(
            list(parallel(_look, [model] * len(picked), residuals, picked, still)), 1
        )
        # Where a ghost is seen often enough, those frames alone show the true background.
        revealed |= ghostly & (anchor is None)
        haunted = revealed.sum(axis=0) >= max(2, 0.03 * len(picked))
        revealed &= haunted
        trusted = np.where(grow(haunted, 2), grow(revealed, 2), ~covered)
        # A place that is always masked keeps the frames that it had.
        weights = np.where(trusted.any(axis=0), trusted, weights).astype(np.float32)
        del residuals

    if sharp and (view.step > 1 or view.blur):
        images = _full_size(frames, view, curves[picked], ridge, picked, weights, parallel)
    else:
        images = enlarge(images * np.float32(view.unit), view.step, view.shape)
    return replace(model, images=np.ascontiguousarray(np.moveaxis(images, 1, 3)))


def _start(
    frames: Sequence[np.ndarray],
    view: View,
    shape: tuple[int, ...],
    anchor: int | None,
    parallel: Map,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The curves, their ridge, a sample of frames, and the first weights of its reduced pixels."""
    count, step = len(frames), max(round(np.sqrt(np.prod(shape) / _THUMBNAIL_PIXELS)), 1)
    thumbnails = np.array(
        list(parallel(lambda t: shrink(view.reduced(frames[t], t), step), range(count)))
    )
    blocks = blocks_of(thumbnails)
    seen = np.ones(blocks.shape[:3], bool)
    if np.isnan(thumbnails).any():
        seen = np.isnan(blocks).mean(axis=(3, 4)) < 0.5
        blocks = blocks_of(np.array([filled(thumbnail) for thumbnail in thumbnails]))
    size = min(count, _SAMPLE_FRAMES)  # one frame at random from each stretch: no rhythm can hide
    picked = (
        (np.arange(size) + np.random.default_rng(0).random(size) * (size < count)) * count / size
    ).astype(int)

    gains = gains_of(blocks)  # taken out, so that light does not part a cluster
    near, alike, spread = recognise(blocks / gains[..., None, None], seen, anchor, gains)
    means = np.moveaxis(blocks.mean(axis=4), 2, 0)
    trusted = np.broadcast_to(np.moveaxis(near | alike, 2, 0)[..., None], means.shape)
    # Blurred frames show fainter objects, so their light must be followed more closely. But the
    # wider the blur, the more of their noise is left in a block's mean.
    least = (min(max(view.blur, 1), 3) if view.blur else 2) * max(spread, 0.5)
    curves, ridge = light_curves(means.reshape(count, -1), trusted.reshape(count, -1), least)

    # With the light taken out, brightness can tell a flat object from flat ground.
    values = np.moveaxis(blocks, (2, 3, 4), (0, 1, 2)).reshape(count, -1, *seen.shape[:2])
    lit = regress(values, curves, ridge, np.moveaxis(near + _RELIT * alike + _COVERED, 2, 0))
    light = np.tensordot(curves - curves.mean(axis=0), lit, 1)
    steady = np.moveaxis(values - light, (0, 1), (2, 3)).reshape(blocks.shape)
    near = recognise(steady, seen, anchor, gains_of(steady))[0]

    rare = np.argsort(np.square(curves).sum(axis=1))[-2 * len(ridge) :]  # frames in rare light
    picked = np.union1d(picked, [*rare, count - 1]).astype(int)
    weights = np.maximum(near, _RELIT * alike)[:, :, picked]
    weights = np.maximum(weights, _RELIT * _in_unseen_light(curves[picked], ridge, weights))
    weights = np.moveaxis(weights, 2, 0).astype(np.float32)
    return curves, ridge, picked, enlarge(weights, step * BLOCK, shape)


def _in_unseen_light(curves: np.ndarray, ridge: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Marks the frames of each block whose light the trusted ones do not tell, by their leverage.

    Flat ground has no texture to be known by under a lamp, so these frames must speak for it.
    """
    normal = np.einsum("ijt,tk,tl->ijkl", weights + _COVERED, curves, curves) + np.diag(ridge)
    leverage = np.einsum("tk,ijkl,tl->ijt", curves, np.linalg.inv(normal), curves)
    return np.asarray(leverage > _UNSEEN)


def _measured(
    view: View,
    curves: np.ndarray,
    images: np.ndarray,
    small: np.ndarray,
    picked: np.ndarray,
    weights: np.ndarray,
    inside: np.ndarray,
    capped: bool,
    parallel: Map,
) -> tuple[Model, list[Residual]]:
    """Measure each pixel's noise, the contrast of the objects, and the depths of the shadows."""
    contrasts, unset = contrasts_of(curves, images), np.zeros(0)
    model = Model(
        view, curves, unset, images, contrasts, unset, unset, unset, np.zeros(DEPTHS, bool)
    )
    residuals = list(parallel(model.residual, small, picked))
    # The squared mean of roots: nearly as robust as a median, and it takes weights.
    roots = np.zeros((4, *inside.shape), np.float32)
    for sizes, weight in zip(parallel(lambda one: one.sizes, residuals), weights, strict=True):
        for total, size in zip(roots, sizes, strict=True):
            total += np.sqrt(size) * weight
    roots, counts = np.array([smooth(plane) for plane in roots]), smooth(weights.sum(axis=0))
    typical = np.median((roots / counts)[:, ::3, ::3], axis=(1, 2), keepdims=True)
    freedom = (counts - curves.shape[1]).clip(0)
    own = roots / counts * (counts / np.maximum(freedom, 1)).clip(1) ** 0.25
    noise = np.square((freedom * own + _PRIOR_FRAMES * typical) / (freedom + _PRIOR_FRAMES))
    noise = np.maximum(noise, np.float32(_ROUNDING))
    if capped:  # objects that are not masked yet would pass for noise along their own path
        around = ndimage.median_filter(shrink(noise, 8), (1, 9, 9))
        noise = np.minimum(noise, _CAP * enlarge(around, 8, inside.shape))

    # The objects' contrast is the median size of significant changes, weighted by that size.
    light = contrasts / np.median(contrasts)
    found = np.sort(np.concatenate([
        np.hypot(one.sizes[0], one.sizes[2])[inside & (one.significance(noise) > 1)] / light[t]
        for one, t in zip(residuals[::2], picked[::2], strict=True)
    ]))  # fmt: skip
    totals = np.cumsum(found, dtype=float)
    objects = found[np.searchsorted(totals, totals[-1] / 2)] if len(found) else 0.0
    floors = np.minimum(_FLOOR * objects * light, _FLOOR_CAP * contrasts)
    floors = floors.clip(max(_FLOOR_LEVELS, 2 * float(typical[0, 0, 0]) ** 2))
    slopes = list(parallel(lambda one: one.shade(noise).sums(), residuals[::2]))
    shadowed = shadowed_depths(np.sum(slopes, axis=0))
    usual = np.tensordot((curves / contrasts[:, None]).mean(axis=0), images, 1).astype(np.float32)
    steep = smooth(np.mean([edges(plane) for plane in usual], axis=0))
    wobble = min(_WOBBLE, _JOLT * _tremor(steep * np.median(contrasts), noise[0])) * steep
    swell = (noise[1] - _POOLED * view.grain) / np.median(contrasts)
    palette = palette_of(residuals[::2], weights[::2], noise, swell)
    return replace(
        model, palette=palette, wobble=wobble, noise=noise, floors=floors, shadowed=shadowed
    ), residuals


def _tremor(steep: np.ndarray, noise: np.ndarray) -> float:
    """The share of their size by which edges usually change, beyond the noise of flatter ground."""
    low, high = np.quantile(steep, [0.5, 0.9])
    flat, sharp = steep <= low, steep >= high
    excess = max(np.median(noise[sharp]) ** 2 - np.median(noise[flat]) ** 2, 0)
    return float(np.sqrt(excess) / max(np.median(steep[sharp]), 1))


def _look(model: Model, residual: Residual, place: int, change: np.ndarray) -> np.ndarray:
    """What is not plain background, shadows included, and which of that is a ghost."""
    floor = float(model.floors[place])
    unshaded = replace(model, shadowed=np.zeros(DEPTHS, bool))
    mask = mask_of(unshaded.evidence(residual, place), residual, floor)
    # What floats in one place is calmer than the water, and only its colour gives it away.
    covered = mask | model.palette.foreign(residual) if model.palette else mask
    return np.array([grow(covered, _MARGIN), ghosts(mask, residual, change < floor / 2)])


def _full_size(
    frames: Sequence[np.ndarray],
    view: View,
    curves: np.ndarray,
    ridge: np.ndarray,
    picked: np.ndarray,
    weights: np.ndarray,
    parallel: Map,
) -> np.ndarray:
    """The same regression on the frames themselves, in bands of rows."""
    whole = [filled(view.aligned(frames[t], t)) for t in picked]

    def band(start: int) -> np.ndarray:
        values = np.array(
            [frame[:, start * view.step : (start + 8) * view.step] for frame in whole]
        )
        return regress(
            values,
            curves,
            ridge,
            enlarge(weights[:, start : start + 8], view.step, values.shape[2:]),
        )

    return np.concatenate(list(parallel(band, range(0, weights.shape[1], 8))), axis=2)
