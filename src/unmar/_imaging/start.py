"""Where each frame shows the background, before there is any model of it.

A median fails wherever something covers a place for half of the time. But whatever moves, even a
person standing, differs more from itself than the background does. So in each block of a thumbnail
the background is the tightest cluster of frames, however few.
"""

import numpy as np
from scipy import ndimage

BLOCK = 5
"""The side of a block in a thumbnail: enough for a texture, yet it fits between people."""
_CANDIDATES = 100  # frames that may be a cluster's centre; the work grows with their square
_GAP = 2.5  # a distance this many times the cluster's median lies outside it
_SAME_TEXTURE = 0.9  # a correlation that unrelated blocks of 25 pixels seldom reach
_SAME_LOOK = 0.02  # of the brightness; ground without texture changes less under uneven light
_SURPRISE = 0.22  # flat blocks match by chance, textured ones do not; at 0.5 still people win
_FLAT = 0.5  # per cent of the brightness: less texture than this is none
_MAJORITY = 0.01  # among equally tight clusters, as in footage without noise, the largest wins
_ROUNDING = 0.3  # the standard deviation of rounding to whole levels


def blocks_of(thumbnails: np.ndarray) -> np.ndarray:
    """From (time, channels, height, width) to (rows, columns, time, channels, pixels)."""
    short = [(0, 0), (0, 0), *((0, -size % BLOCK) for size in thumbnails.shape[2:])]
    padded = np.pad(thumbnails, short, "symmetric") if np.any(short) else thumbnails
    count, channels, height, width = padded.shape
    split = padded.reshape(count, channels, height // BLOCK, BLOCK, width // BLOCK, BLOCK)
    return split.transpose(2, 4, 0, 1, 3, 5).reshape(*split.shape[2::2], count, channels, -1)


def recognise(
    blocks: np.ndarray, seen: np.ndarray, anchor: int | None, glare: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Which blocks lie in the background's cluster, which keep its texture, and its usual spread.

    Light keeps the texture beneath it, and an object does not. `anchor` may name the frame that is
    the centre of every cluster. `seen`, `glare` and the masks have the shape (rows, columns, time).
    """
    vectors = blocks.reshape(*blocks.shape[:3], -1)
    if anchor is None:
        sample = np.linspace(0, seen.shape[2] - 1, min(seen.shape[2], _CANDIDATES), dtype=int)
        centres = sample[_tightest(blocks[:, :, sample], seen[:, :, sample], glare[:, :, sample])]
    else:
        centres = np.full(blocks.shape[:2], anchor)
    centres = centres[:, :, None, None]
    distances = _distances(vectors, centres, seen)
    textures = (blocks - blocks.mean(axis=4, keepdims=True)).reshape(vectors.shape)
    textures /= np.sqrt(np.square(textures).mean(axis=3, keepdims=True) + _ROUNDING**2)
    correlations = (textures * np.take_along_axis(textures, centres, 2)).mean(axis=3)
    slight = distances < _SAME_LOOK * np.sqrt(np.square(vectors).mean(axis=3))
    alike = seen & ((correlations > _SAME_TEXTURE) | slight)
    radius = _radius(distances)
    if anchor is not None:
        # Where the anchor is not in its nearest frame's own cluster, no frame shows the ground.
        nearest = np.argsort(distances, axis=2)[..., 1:2]
        around = _distances(vectors, nearest[..., None], seen)
        shown = (around[..., anchor, None] <= _radius(around)) | np.take_along_axis(
            alike, nearest, 2
        )
        radius = np.where(shown, radius, 0)
    spread = float(np.median(np.where(np.isfinite(radius), radius, 0))) / _GAP
    return seen & (distances <= radius), alike, spread


def _distances(vectors: np.ndarray, centres: np.ndarray, seen: np.ndarray) -> np.ndarray:
    offsets = vectors - np.take_along_axis(vectors, centres, 2)
    return np.where(seen, np.sqrt(np.square(offsets).mean(axis=3)), np.inf)


def gains_of(blocks: np.ndarray) -> np.ndarray:
    """The brightness of each block, over the mean brightness of its place."""
    brightness = np.sqrt(np.square(blocks).mean(axis=(3, 4)) + 1)
    return np.asarray(brightness / brightness.mean(axis=2, keepdims=True))


def _fewest(count: int) -> int:
    """The neighbours that make a cluster: more than repeated frames or a slow passer-by give."""
    return round(0.6 * count**0.5)


def _tightest(blocks: np.ndarray, seen: np.ndarray, glare: np.ndarray) -> np.ndarray:
    """For each block, the frame whose nearest neighbours are nearest, given its texture."""
    vectors = blocks.reshape(*blocks.shape[:3], -1)
    squares = np.square(vectors).mean(axis=3)
    distances = np.empty((*seen.shape, seen.shape[2]), np.float32)
    for row, square, out in zip(vectors, squares[..., None], distances, strict=True):
        np.matmul(row, row.swapaxes(1, 2) * np.float32(-2 / row.shape[2]), out=out)
        out += square
        out += square.swapaxes(1, 2)
        out *= 100**2 / (square + 1)  # in per cent of the brightness, or dark objects would win
        np.sqrt(np.abs(out, out=out), out=out)
    if not seen.all():
        distances[~(seen[..., None] & seen[..., None, :])] = distances.max()
    # A flat object is calm in its middle, but not at its edges: so neighbouring blocks count too.
    distances = _pooled(distances)
    distances.sort(axis=3)
    logs = np.log(np.add(distances, _ROUNDING, out=distances), out=distances)
    texture = np.log(100 * np.sqrt(blocks.var(axis=4).mean(axis=3) / (squares + 1)) + _FLAT)
    spread = logs[..., 1 : 1 + _fewest(seen.shape[2])].mean(axis=3) - _SURPRISE * _pooled(texture)
    # The same noise is a smaller share of a bright object, which must not make that look calmer.
    spread += np.log(glare.clip(1))
    return np.asarray(_pooled(spread + _MAJORITY * logs.mean(axis=3)).argmin(axis=2))


def _pooled(values: np.ndarray) -> np.ndarray:
    """A Gaussian mean over neighbouring blocks, as two products: the other axes are long.

    Overwrites `values`, as fresh memory of that size is slow to map.
    """
    down, across = (
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), 1, axis=0, truncate=2)
        for size in values.shape[:2]
    )
    pooled = (down @ values.reshape(len(down), -1)).reshape(len(down), len(across), -1)
    into = values.reshape(pooled.shape)
    return np.asarray(np.matmul(across, pooled, out=into)).reshape(values.shape)


def _radius(distances: np.ndarray) -> np.ndarray:
    """Admit frames from the centre outwards, up to the first that is far beyond those admitted.

    Water and leaves leave no such gap, so all of their frames are admitted. This is the selective
    scale estimator of Bab-Hadiashar and Suter (1999), with a median.
    """
    ordered = np.sort(distances, axis=2)[..., 1:]
    admitted = np.arange(1, ordered.shape[2] + 1)
    limits = _GAP * np.maximum(ordered[..., (admitted - 1) // 2], _ROUNDING)
    stops = (np.roll(ordered, -1, axis=2) > limits) & (admitted >= _fewest(len(admitted)))
    stops[..., -1] = True
    return np.take_along_axis(limits, stops.argmax(axis=2)[..., None], 2)
