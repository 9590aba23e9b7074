"""Scratches, dust and bad columns.

A mark covers a share of the ground g with white or black. For a white one that share, its opacity,
is (x - g) / (white - g). A picture has thin lines and spots of its own, but few are nearly opaque,
few lie alone on calm ground, and its lines seldom have the same ground on both sides all along.
So a mark is a line or a spot that is opaque, or that stands far out from the details around it.
Dark marks are the light ones of the negative. Sizes are in pixels, and heights in levels of 255.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import ndimage

from unmar._imaging.holes import smooth_fill
from unmar._imaging.planes import enlarge, grow, pool, smooth

_OPAQUE = 0.88  # the top of a soft line two pixels wide reaches this, and few highlights do
_FAINT = 0.2  # the least opacity of a mark on calm ground
_MINOR = 0.4  # of the other shade's marks, in squared height. A scan's dirt is mostly of one shade
_WIDEST = 9  # thinner things are details, and wider ones ground
_BLOCK = 32  # the details are measured in squares this wide
_CROWD = 0.88  # the quantile of their heights: above the joints of a wall, below a few scratches
_DIRECTIONS = 32  # so that a line strays by under a pixel at its ends
_HALF_LENGTH = 15  # longer than most blades and whiskers, yet nearly straight on a curved scratch
_SIDES = 3, -3, 6, -6  # across a line, to its ground
_SHOWING = 0.55  # of a line's length; the rest may cross ground as light as itself
_EVEN = 0.38  # of a line's height: the most by which its ground may vary across it, on average
_RADII = 3, 5, 7  # of the rings around spots
_SPOT, _SHARP = 20, 40  # the least heights of a spot over its ring, and of a hard-edged mark
_STAIN = 8  # levels of hue, summed over the channels: what the eye just sees
_RIM = 0.04  # of a mark's height: a fainter edge is less wrong than its fill would be


def find_marks(colours: np.ndarray, sensitivity: float, parallel: Callable[..., Any]) -> np.ndarray:
    """True on the marks of a picture of shape (height, width, channels)."""
    low, high = float(colours.min()), float(colours.max())
    black = min(low, 0)
    white = 2.0 ** np.ceil(np.log2(max(high, 1e-30)))  # of 8, 12 or 16 bits, or 1 for floats
    white = max(white - (white > 2), high, 255 * (colours.itemsize == 1))
    planes = np.asarray((colours - black) * (255 / (white - black)), np.float32)
    grey = planes.mean(axis=2)
    light, dark = parallel(_light_marks, (grey, 255 - grey), [sensitivity] * 2)
    sizes = np.square(light).sum(), np.square(dark).sum()
    least = _MINOR / sensitivity**2 * max(sizes)
    marks = (light != 0) & (sizes[0] >= least) | (dark != 0) & (sizes[1] >= least)
    if planes.shape[2] > 1:
        marks |= _stained(planes - grey[..., None], marks)
    columns = _bad_columns(planes, sensitivity)
    rows = _bad_columns(planes.swapaxes(0, 1), sensitivity)
    return np.asarray(marks[..., None] | columns | rows[:, None])


def _light_marks(image: np.ndarray, sensitivity: float) -> np.ndarray:
    """The height of each light mark over its ground, and 0 elsewhere."""
    heights = image - ndimage.grey_opening(image, _WIDEST)
    details = _usual(heights)
    spots = _spots(image, details, sensitivity)
    cores = spots | _lines(image, details, sensitivity)
    # What is drawn in pure white, such as a caption, may have any shape and has no soft edge.
    drawn = (image > 254.5) & (image - ndimage.grey_opening(image, 5) > _SHARP / sensitivity)
    near = ndimage.maximum_filter(cores | grow(spots, 1), 3)
    rise = image - smooth_fill(image, near | drawn)
    rims = near & (rise > _RIM * ndimage.maximum_filter(heights * cores, 7) + 0.2 * details)
    return np.where(cores | drawn | rims, rise, 0)


def _stained(hues: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The pixels beside the marks that lost their hue, as JPEG keeps that at half the size."""
    near = grow(marks, 2)
    beside = near & ~marks
    losses = sum((smooth_fill(hue, near) - hue) * np.sign(hue) for hue in np.moveaxis(hues, 2, 0))
    # A loss is the mark's only if it holds all along its side.
    along = pool(losses * beside) > _STAIN * pool(beside)
    return np.asarray(beside & along & (losses > _STAIN / 2))


def _usual(heights: np.ndarray) -> np.ndarray:
    """The height of the taller details around each pixel, and a few levels for noise."""
    padded = np.pad(heights, [(0, -size % _BLOCK) for size in heights.shape], "symmetric")
    blocks = padded.reshape(len(padded) // _BLOCK, _BLOCK, -1, _BLOCK)[:, ::2, :, ::2]
    usual = ndimage.median_filter(np.quantile(blocks, _CROWD, axis=(1, 3)), 3, mode="mirror")
    return enlarge(usual + 3, _BLOCK, heights.shape)


def _shifted(image: np.ndarray, offsets: np.ndarray, mode: Any = "constant") -> list[np.ndarray]:
    """What lies at each offset, down and right, from every pixel."""
    margin, (height, width) = np.abs(offsets).max(), image.shape
    padded = np.pad(image, margin, mode)
    return [padded[i : i + height, j : j + width] for i, j in offsets + margin]


def _lines(image: np.ndarray, details: np.ndarray, sensitivity: float) -> np.ndarray:
    found = np.zeros(image.shape, bool)
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        along = np.array([np.sin(angle), np.cos(angle)])
        steps = np.arange(-_HALF_LENGTH, _HALF_LENGTH + 1) / np.abs(along).max()
        segment = np.rint(np.outer(steps, along)).astype(int)
        sides = np.rint(np.outer(_SIDES, [along[1], -along[0]])).astype(int)
        one, other = _shifted(image, sides[:2], "edge")
        ground, slant = (one + other) / 2, np.abs(one - other)
        rise, room = image - ground, 255 - ground
        calm = _FAINT * room + 1.2 * details
        raised = rise > slant / 2
        ridge = raised & (
            sensitivity * rise > np.minimum(_OPAQUE * room + 0.1 * slant, calm + 2 * slant)
        )
        # A line may lie half a pixel off the segment.
        beside = np.roll(ridge, 1, axis=int(abs(along[0]) > abs(along[1])))
        votes = sum(_shifted((ridge | beside).view(np.uint8), segment))
        rows, columns = _evenly_flanked(
            image, ridge & (votes >= _SHOWING * len(steps)), segment, sides
        )
        # Along a line that is found, far less will do.
        bar = 0.4 * np.minimum(room[rows, columns], calm[rows, columns] + 60)
        found[rows, columns] |= raised[rows, columns] & (rise[rows, columns] > bar)
    return found


def _evenly_flanked(
    image: np.ndarray, centres: np.ndarray, segment: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The pixels of the segments around `centres` whose mean ground is alike at all `sides`."""
    points = np.argwhere(centres)[:, None] + segment

    def places(offset: np.ndarray | int) -> tuple[np.ndarray, ...]:
        return tuple(np.moveaxis((points + offset).clip(0, np.array(image.shape) - 1), 2, 0))

    grounds = np.array([image[places(side)].mean(axis=1) for side in sides])
    heights = image[places(0)].mean(axis=1) - grounds.mean(axis=0)
    return tuple(part[np.ptp(grounds, axis=0) < _EVEN * heights] for part in places(0))


def _spots(image: np.ndarray, details: np.ndarray, sensitivity: float) -> np.ndarray:
    found, soft = np.zeros(image.shape, bool), smooth(image)
    for radius in _RADII:
        angles = np.linspace(0, 2 * np.pi, 4 * radius, endpoint=False)
        offsets = np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)])).astype(int)
        ring = _shifted(image, offsets, "reflect")
        ground, top = reduce(np.add, ring) / len(ring), reduce(np.maximum, ring)
        rise, room, rough = soft - ground, 255 - ground, top - ground
        # Smoothing takes a tenth off a spot's top. A large one costs more if it is wrong.
        opaque = 0.9 * _OPAQUE * room + (radius - 2) / 10 * rough
        # A spot has no length to vouch for it, so its ground must be calmer than a line's.
        calm = _FAINT * room + 2 * details + 4 * rough
        tops = (sensitivity * rise > np.minimum(opaque, calm)) & (soft - top > _SPOT / sensitivity)
        shoulders = ndimage.maximum_filter(np.where(tops, ground + 0.7 * rise, 0), 5)
        found |= tops | (shoulders > 0) & (image > shoulders)
    return found


def _bad_columns(planes: np.ndarray, sensitivity: float) -> np.ndarray:
    """For each column and channel, whether it is stuck, or mostly beyond both of its sides."""
    some = planes[:: len(planes) // 400 + 1]
    padded = np.pad(some, ((0, 0), (1, 1), (0, 0)), "reflect")
    left, right = padded[:, :-2], padded[:, 2:]
    beyond = some - some.clip(np.minimum(left, right), np.maximum(left, right))
    constant = np.ptp(some, axis=0) == 0
    stuck = constant & ~ndimage.grey_opening(constant, (_WIDEST // 2, 1))  # and no plain margin
    sizes = np.abs(beyond).mean(axis=0)
    usual = ndimage.median_filter(sizes, (_BLOCK + 1, 1), mode="mirror") + 0.1
    low, high = np.quantile(beyond, [0.25, 0.75], axis=0)
    offset = sensitivity * np.maximum(low, -high) > usual
    return np.asarray(stuck | offset) & (len(planes) >= 2 * _HALF_LENGTH)
