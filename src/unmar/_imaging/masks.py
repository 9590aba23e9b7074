"""From a frame's evidence to its mask, by spatial coherence."""

import numpy as np
from scipy import ndimage

from unmar._imaging.evidence import Residual
from unmar._imaging.kernels import TILE, edges, flatness, min_cut
from unmar._imaging.planes import grow, pool

_STRONGEST_VOTE = 2.0  # in log evidence; beyond it a pixel would overrule its surroundings
_OUTLINE = 4.0  # the cost of a pixel of outline across flat ground, in the same units
_ON_EDGE = 0.03  # of that cost, along an edge: nearly free, so that thin limbs survive
_SWEEPS = 3  # each carries votes across the whole frame
_LEAST_VOTE = 6.0  # for a region, summed: more than one noisy pixel can give, once smoothed
_STILL = 0.9  # of a ghost's pixels; the rest may be its blurred rim
_GHOST = 1.5  # how much stronger an outline must be in the background than in the frame


def mask_of(evidence: np.ndarray, residual: Residual, floor: float) -> np.ndarray:
    """The cut that best trades log evidence against the length of outlines, with holes filled.

    An outline is cheap where the frame has an edge that the background does not explain (Boykov
    and Jolly 2001; Sun, Zhang, Tang and Shum 2006, "Background cut").
    """
    candidates = evidence > 1
    if not candidates.any():
        return candidates
    for axis in 0, 1:
        starts = np.arange(0, candidates.shape[axis], TILE)
        candidates = np.logical_or.reduceat(candidates, starts, axis)
    odds = np.log(
        evidence.clip(np.exp(-_STRONGEST_VOTE), np.exp(_STRONGEST_VOTE), dtype=np.float32)
    )
    right, below = (
        _OUTLINE * _ON_EDGE
        + _OUTLINE * (1 - _ON_EDGE) * flatness(residual.frame, residual.background, step, floor)
        for step in (1, odds.shape[1])
    )
    mask = min_cut(odds, right, below, grow(candidates, 2), _SWEEPS)
    regions, count = ndimage.label(mask)
    inside = regions[mask]
    mask[mask] = (np.bincount(inside, odds[mask], count + 1) >= _LEAST_VOTE)[inside]
    rest = ndimage.label(np.pad(~mask, 1, constant_values=True))[0]
    return np.asarray(rest != rest[0, 0])[1:-1, 1:-1]


def ghosts(mask: np.ndarray, residual: Residual, still: np.ndarray) -> np.ndarray:
    """The regions of a mask whose outline is drawn in the background, and not in the frame.

    There the model holds something that stood still, and the frame shows what is behind it. That
    must be `still` from frame to frame, or a blurred object before sharp ground would pass.
    """
    return outlined(mask, residual.background, residual.frame, still)


def outlined(mask: np.ndarray, one: np.ndarray, other: np.ndarray, still: np.ndarray) -> np.ndarray:
    """The `still` regions of a mask whose outline is far stronger in one picture than the other.

    Both are blurred first, or the texture of the ground would outweigh a flat object's outline.
    """
    regions, count = ndimage.label(mask)
    if not count:
        return mask
    outline = mask & grow(~mask, 3)
    strong, weak = (
        np.bincount(
            regions[outline], sum(edges(pool(plane))[outline] for plane in image), count + 1
        )
        for image in (one, other)
    )
    resting = np.bincount(regions[mask], still[mask] - _STILL, count + 1) > 0
    return np.asarray(((strong > _GHOST * weak) & resting)[regions])
