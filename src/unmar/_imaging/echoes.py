"""Whether a pixel that surprises is an error, or a detail of the picture.

An error owes nothing to its neighbours, while a stroke, a star or a glint has an echo in them. So
pixels are sorted into classes by the shape of their echo. Decoys, which are errors imagined at
regular places, show how errors spread over the classes by chance. A class with more surprises than
that holds details too, and the share of errors in it is

    rate x decoys in the class / surprises in the class,

where the rate is that of the classes with the least echo, which hold no details.
"""

from itertools import product

import numpy as np

REACH = 3
"""Pixels: as far as the dot of an i lies from its stem."""
_ECHO = 0.45  # of a pixel's height over the ground: what a spot 2 pixels wide gives its neighbours
_HALO = 0.08  # the same for a spot of one pixel, which is known by having it both down and across
_SHAPE = (5, 3, 5, 2, 3)  # echoing sides and corners, the longest run, a far echo, axes of halo
_CLASSES = int(np.prod(_SHAPE))
_FAIR = 0.03  # of a tile: fewer places are no fair sample of it
_FEWEST = 1500  # places, likewise: among fewer, errors that are common may be absent by chance
_DENSE = 0.03  # a higher rate than any grid of errors has that never touch
_PATTERN = 0.6  # a colour that takes more of the lone places is a pattern, and no error
_FEWEST_TOUCHING = 300  # enough where errors are dense
_REFUTED = 3  # times a bound: chance alone may put a rate at twice that of a small set
_SLACK = 1.25  # the least of many counts runs low by about this
_DETAILS = 0.002  # the rate of errors above which they outnumber a photograph's sharpest details
_IMAGINED = 4  # surprises in each class that follow its prior
_CLUMPED = 300  # more of them for each unit of rate, as dense errors fall into a class in clumps


def echo_classes(
    padded: np.ndarray, ground: np.ndarray, values: np.ndarray | float, step: int = 1
) -> np.ndarray:
    """The class of each pixel in every `step`-th row, if it held `values`.

    `padded` is the tile with REACH more pixels on each side, and `ground` its local median.
    """
    height, width = ground.shape[1:]
    ground = ground[:, ::step]
    rise = values - ground
    upward = rise > 0

    def echoes(share: float, reach: int) -> dict[tuple[int, int], np.ndarray]:
        bar, found = ground + np.float32(share) * rise, {}
        for i, j in product(range(-reach, reach + 1), repeat=2):
            others = padded[:, REACH + i :, REACH + j :][:, :height:step, :width]
            found[i, j] = ((others > bar) == upward).view(np.uint8)
        return found

    at, faint = echoes(_ECHO, REACH), echoes(_HALO, 1)
    sides = at[0, 1] + at[0, -1] + at[1, 0] + at[-1, 0]
    corners = np.minimum(at[1, 1] + at[1, -1] + at[-1, 1] + at[-1, -1], 2)
    run = np.maximum.reduce([
        at[i, j] * (1 + at[2 * i, 2 * j]) + at[-i, -j] * (1 + at[-2 * i, -2 * j])
        for i, j in ((0, 1), (1, 0), (1, 1), (1, -1))
    ])  # fmt: skip
    far = np.bitwise_or.reduce([echo for (i, j), echo in at.items() if max(abs(i), abs(j)) > 1])
    halo = (faint[0, 1] | faint[0, -1]) + (faint[1, 0] | faint[-1, 0])
    classes = np.zeros(ground.shape, np.uint16)
    for feature, size in zip((sides, corners, run, far, halo), _SHAPE, strict=True):
        classes = classes * size + feature
    return classes


def tally(classes: np.ndarray, gross: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The surprises, by whether they are far off their prediction, by echoing sides and class."""
    places = classes + gross * np.uint16(_CLASSES)
    return np.bincount(places.ravel(), chances.ravel(), 2 * _CLASSES).reshape(2, _SHAPE[0], -1)


def error_shares(surprises: np.ndarray, decoys: np.ndarray, pixels: int) -> np.ndarray:
    """The share of errors by ink, grossness and class, from the `tally` of each ink.

    `decoys` are the surprises that there would be if every one of the `pixels` were an error.
    """
    rates = _rates(surprises, decoys, pixels)[:, None, None, None]
    errors = rates * decoys
    imagined = _IMAGINED + _CLUMPED * rates
    # A small class leans on the whole tile, or on the classes with as many echoing sides.
    overall = errors[:, 1].sum() / (surprises[:, 1].sum() + 1)
    alike = errors.sum(axis=3, keepdims=True) / (surprises.sum(axis=3, keepdims=True) + 1)
    prior = np.maximum(overall, alike).clip(rates / (rates + _DETAILS), 1)
    shares = ((errors + imagined * prior) / (surprises + imagined)).clip(max=1)
    # To have no far echo is no sign of a detail, though errors on a grid lack it more than decoys.
    wrong, seen, shares = (x.reshape(len(rates), 2, *_SHAPE) for x in (errors, surprises, shares))
    either = wrong.sum(axis=-2) / (seen.sum(axis=-2) + 1)
    shares[..., 0, :] = np.maximum(shares[..., 0, :], either.clip(max=1))
    return np.reshape(shares, (len(rates), 2, _CLASSES))


def _rates(surprises: np.ndarray, decoys: np.ndarray, pixels: int) -> np.ndarray:
    """Each ink's rate of errors. The lone pixels bound it, in sets from the least echo up."""
    counts, chances = (tallies[:, 1, 0].cumsum(axis=1) for tallies in (surprises, decoys))
    # The set is chosen by its upper Poisson limit, or a small one would win by chance.
    upper = (counts + 3 * np.sqrt(counts) + 2) / (chances + 1)
    lone = chances[:, -1]
    fair = chances >= np.minimum(max(_FAIR * pixels, _FEWEST), 0.9 * lone[:, None])
    chosen = np.where(fair, upper, np.inf).argmin(axis=1, keepdims=True)
    rates = np.take_along_axis((_SLACK * counts + 1.5) / (chances + 1), chosen, 1)[:, 0]
    # Where errors are common, all lone pixels are the better sample, unless that set refutes them.
    whole = _SLACK * counts[:, -1] / (lone + 1)
    rates = np.where(
        (rates > _DETAILS) & (whole < _REFUTED * rates), np.maximum(whole, rates), rates
    )
    # Dense errors often touch, and the dots of a halftone do not.
    touching, planted = (
        tallies.sum(axis=1).reshape(len(rates), _SHAPE[0] * _SHAPE[1], -1).sum(axis=2)
        for tallies in (surprises, decoys)
    )
    bounds = (_SLACK * touching + 1.5) / (planted + 1)
    bound = bounds.min(axis=1, where=planted > _FEWEST_TOUCHING, initial=1).clip(_DENSE)
    rates = np.where(rates > _REFUTED * bound, bound, rates)
    rates[rates > _PATTERN] = 0
    # Salt shows on little of a white page. There it is taken to be no more common than pepper.
    shown = lone > _FAIR * pixels
    borrowed = np.minimum(upper.min(axis=1), rates[shown].max(initial=0))
    return np.where(shown, rates, borrowed)
