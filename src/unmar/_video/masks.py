"""From a frame's residual to its mask, by spatial coherence."""

import numpy as np
from scipy import ndimage

HIGH = 2.6
"""A region is foreground where its evidence exceeds 1, if somewhere it exceeds this."""
_EDGE = 0.45
_CLOSING = 2
_FEWEST_STRONG = 4


def difference(residual: np.ndarray) -> np.ndarray:
    """The smoothed size of a residual of shape (channels, height, width)."""
    size = np.abs(residual[0]) if len(residual) == 1 else np.sqrt(np.square(residual).mean(axis=0))
    return np.asarray(ndimage.gaussian_filter(size, 0.8, radius=2))


def grow(mask: np.ndarray, steps: int) -> np.ndarray:
    """Dilate the last two axes by a diamond. Shifted slices are far faster than `ndimage` here."""
    for _ in range(steps):
        grown = mask.copy()
        grown[..., 1:] |= mask[..., :-1]
        grown[..., :-1] |= mask[..., 1:]
        grown[..., 1:, :] |= mask[..., :-1, :]
        grown[..., :-1, :] |= mask[..., 1:, :]
        mask = grown
    return mask


def _nearby_peak(image: np.ndarray) -> np.ndarray:
    """The maximum within two pixels."""
    padded = np.pad(image, 2)
    rows = np.maximum.reduce([padded[i : i + image.shape[0]] for i in range(5)])
    return np.asarray(np.maximum.reduce([rows[:, i : i + image.shape[1]] for i in range(5)]))


def mask_of(evidence: np.ndarray) -> np.ndarray:
    """Hysteresis, closing and hole filling."""
    strong = evidence > HIGH
    if not strong.any():
        return strong
    # Smoothing spreads a strong object past its edge, which lies near half its height.
    regions, count = ndimage.label((evidence > 1) & (evidence > _EDGE * _nearby_peak(evidence)))
    seeded = np.bincount(regions[strong], minlength=count + 1) >= _FEWEST_STRONG
    seeded[0] = False
    padded = np.pad(seeded[regions], _CLOSING)
    outside = np.pad(
        grow(~grow(padded, _CLOSING), _CLOSING)[_CLOSING:-_CLOSING, _CLOSING:-_CLOSING],
        1,
        constant_values=True,
    )
    rest = ndimage.label(outside)[0]
    return np.asarray(rest != rest[0, 0])[1:-1, 1:-1]


def ghosts(mask: np.ndarray, frame: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The regions of a mask whose outline is drawn in the background, and not in the frame.

    There the model holds something that stood still, and the frame shows what is behind it.
    """
    regions, count = ndimage.label(mask)
    if not count:
        return mask
    outline = mask & grow(~mask, 3)
    seen, held = (
        np.bincount(regions[outline], _edges(image)[outline], count + 1)
        for image in (frame, background)
    )
    return np.asarray((held > 1.5 * seen)[regions])


def _edges(image: np.ndarray) -> np.ndarray:
    size = np.zeros(image.shape[1:], np.float32)
    size[1:-1] += np.abs(image[:, 2:] - image[:, :-2]).sum(axis=0)
    size[:, 1:-1] += np.abs(image[:, :, 2:] - image[:, :, :-2]).sum(axis=0)
    return size
