"""Small operations on pictures whose last two axes are height and width."""

import numpy as np
from scipy import ndimage

from unmar._imaging.kernels import COARSE, FINE, blur, box_means, warp


def smooth(image: np.ndarray) -> np.ndarray:
    """The 3 x 3 binomial filter."""
    return np.asarray(blur(np.ascontiguousarray(image, np.float32), FINE))


def pool(image: np.ndarray) -> np.ndarray:
    """The 9 x 9 triangular filter."""
    return np.asarray(blur(np.ascontiguousarray(image, np.float32), COARSE))


def grow(mask: np.ndarray, steps: int) -> np.ndarray:
    """Dilate by a diamond. Shifted slices are far faster than `ndimage` here."""
    for _ in range(steps):
        grown = mask.copy()
        grown[..., 1:] |= mask[..., :-1]
        grown[..., :-1] |= mask[..., 1:]
        grown[..., 1:, :] |= mask[..., :-1, :]
        grown[..., :-1, :] |= mask[..., 1:, :]
        mask = grown
    return mask


def enlarge(image: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """Repeat each pixel `step` times each way, and crop to `shape`."""
    if step == 1:
        return image
    return image.repeat(step, -1)[..., : shape[1]].repeat(step, -2)[..., : shape[0], :]


def shrink(image: np.ndarray, step: int) -> np.ndarray:
    """The float32 means of squares of `step` pixels, passing over NaN."""
    if step == 1:
        return np.ascontiguousarray(image, np.float32)
    if image.dtype.kind == "f" and (lost := np.isnan(image)).any():
        with np.errstate(invalid="ignore"):
            return np.asarray(shrink(np.where(lost, 0, image), step) / shrink(~lost, step))
    # Frames come with their channels interleaved, and then this makes no copy.
    planes = np.moveaxis(image.reshape(-1, *image.shape[-2:]), 0, 2)
    means = box_means(np.ascontiguousarray(planes, "u1" if image.dtype == "u1" else "f4"), step)
    return np.asarray(means.reshape(*image.shape[:-2], *means.shape[1:]))


def moved(
    image: np.ndarray, motion: np.ndarray, back: bool = False, blank: bool = False
) -> np.ndarray:
    """A frame in the usual view, given its `motion`, or `back`. What comes into view may be NaN."""
    if not motion.any():
        return image
    turn, shift = 1 + motion[0], motion[1]
    if back:
        turn, shift = 1 / turn, -shift / turn
    planes = np.ascontiguousarray(image, np.float32).reshape(-1, *image.shape[-2:])
    return np.asarray(warp(planes, turn, shift, blank)).reshape(image.shape)


def blurred(channels: np.ndarray, deviation: float) -> np.ndarray:
    """The Gaussian filter of float32 planes, which keeps NaN where it is."""
    reach = int(2.5 * deviation + 1)
    taps = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / deviation), dtype=np.float32)
    planes = [blur(np.ascontiguousarray(plane), taps / taps.sum()) for plane in filled(channels)]
    return np.where(np.isnan(channels), channels, planes)


def filled(channels: np.ndarray) -> np.ndarray:
    """Each pixel with a NaN takes the values of its nearest whole neighbour."""
    if channels.dtype.kind != "f" or not (lost := np.isnan(channels).any(axis=0)).any():
        return channels
    if lost.all():
        return np.zeros_like(channels)
    rows, columns = ndimage.distance_transform_edt(lost, None, False, True)
    return np.asarray(channels[:, rows, columns])
