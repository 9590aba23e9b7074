"""A clip of any length, separated in overlapping windows that are cross-faded."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from unmar._checks import check_choice, check_number
from unmar._errors import InputError
from unmar._imaging.evidence import Residual
from unmar._imaging.masks import mask_of, outlined
from unmar._imaging.media.frames import Clip, Timed, colour_channels, resized
from unmar._imaging.media.images import Image, load_picture
from unmar._imaging.model import Model
from unmar._imaging.planes import filled, moved
from unmar._imaging.stack import fit_stack, looks_unordered
from unmar._imaging.window import Known, fit_window
from unmar._linalg.threads import serial_blas

_WINDOW_FRAMES = 440  # long enough to see behind what pauses, short enough to follow the day
_WINDOW_BYTES = 6e8  # bounds the memory that large frames take
_BATCH = 32  # frames in flight: enough to keep the threads busy
_LEAST_BARE = 0.25  # of a frame: a mask that leaves less may be a cut, and lowers the fit
# How much more of the edges is masked than of flat ground: by chance, and where no mask is right.
_UNEVEN = 0.08, 0.4
_PARKED_LOOKS = 4  # frames of an overlap, in all of which a parked object is masked
_MOST_PARKED = 0.4  # of a frame: more is a cut or a new light, which the next window must learn

Blend = list[tuple[float, Model, int]]
"""For the one or two windows that hold a frame: the share, the model and the frame's place."""


@dataclass(frozen=True)
class Settings:
    """The options of `separate` that concern the model."""

    kind: str = "auto"
    sensitivity: float = 1.0
    region: Image | None = None
    background: Image | None = None
    masks_only: bool = False

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("auto", "video", "stack"))
        check_number("sensitivity", self.sensitivity)
        if self.kind == "stack" and self.background is not None:
            raise InputError(
                'A stack has no one `background`: leave it out, or pass `kind="video"`.'
            )


@dataclass(frozen=True)
class Judge:
    """Turns a frame and its models into evidence and a mask."""

    sensitivity: float
    region: np.ndarray

    def _reduced(self, pixels: np.ndarray, blend: Blend) -> tuple[np.ndarray, Residual]:
        """The evidence and the residual, as the first model of the blend views them."""
        (share, model, place), *others = blend
        residual = model.residual(model.view.reduced(pixels, place), place)
        evidence = model.evidence(residual, place) * np.float32(share * self.sensitivity)
        for share, other, its_place in others:
            its = other.evidence(
                other.residual(other.view.reduced(pixels, its_place), its_place), its_place
            )
            its = moved(its, other.view.motions[its_place], back=True)
            evidence += moved(its, model.view.motions[place]) * np.float32(share * self.sensitivity)
        return evidence, residual

    def _watched(self, pixels: np.ndarray) -> np.ndarray:
        return (
            self.region & ~np.isnan(pixels).any(axis=2) if pixels.dtype.kind == "f" else self.region
        )

    def evidence(self, pixels: np.ndarray, blend: Blend) -> np.ndarray:
        _, model, place = blend[0]
        return model.view.restored(self._reduced(pixels, blend)[0], place) * self._watched(pixels)

    def mask(self, pixels: np.ndarray, blend: Blend) -> tuple[np.ndarray, float]:
        """The mask, and the share of the unmasked pixels that the background explains."""
        (_, model, place), watched = blend[0], self._watched(pixels)
        evidence, residual = self._reduced(pixels, blend)
        small = mask_of(evidence, residual, float(model.floors[place]))
        counted = watched[:: model.view.step, :: model.view.step]
        bare = counted & ~small
        expected = max(np.count_nonzero(bare), _LEAST_BARE * np.count_nonzero(counted))
        fit = np.count_nonzero(bare & residual.explained()) / expected if expected else 1.0
        # An object covers sharp and flat ground alike, but a camera that moves unsettles edges.
        sharp, flat = (counted & part for part in (model.sharp, ~model.sharp))
        on_sharp, on_flat = (
            (np.count_nonzero(bare & part) + 1) / (np.count_nonzero(part) + 1)
            for part in (sharp, flat)
        )
        fit *= np.interp(on_flat - on_sharp, _UNEVEN, (1, 0))
        return model.view.restored(small, place) & watched, float(fit)


@dataclass(frozen=True)
class Separated:
    """One frame. Its background is built from `blend` on request."""

    frame: Timed
    mask: np.ndarray
    fit: float
    blend: Blend
    judge: Judge
    stack: bool


def background_of(blend: Blend) -> np.ndarray:
    parts = (model.background(place, share) for share, model, place in blend)
    return np.asarray(sum(parts, next(parts)))


def separate_frames(clip: Clip, settings: Settings) -> Generator[Separated, None, None]:
    """Only one window of frames is held at a time."""
    source = clip.frames()
    held = list(islice(source, 1))
    region, given = _given_images(settings, held[0].pixels.shape, clip.scale)
    judge = Judge(settings.sensitivity, region)
    length = int(np.clip(_WINDOW_BYTES // held[0].pixels.nbytes, 24, _WINDOW_FRAMES))
    overlap, done, stack = length // 10, 0, None
    fading: list[tuple[Model, int]] = []
    known = None if given is None else Known(given)
    with serial_blas() as threads, ThreadPoolExecutor(threads) as pool:
        while True:
            # The window always fills up, so a short last one reaches back for its context.
            for frame in islice(source, length + 1 - len(held) + done):
                held.append(frame)
                if len(held) > length + 1:
                    held.pop(0)
                    done -= 1
            last = len(held) <= length or done > 0
            pixels = [frame.pixels for frame in (held if last else held[:length])]
            if stack is None:
                guess = settings.kind == "auto" and known is None
                stack = settings.kind == "stack" or (guess and looks_unordered(pixels))
            if stack:
                model = fit_stack(pixels)
            else:
                model = fit_window(pixels, region, known, not settings.masks_only, pool.map)
            stop = len(pixels) if last else length - overlap

            finish = partial(_finish, model, judge, held, fading, done, stack)
            for start in range(done, stop, _BATCH):
                yield from pool.map(finish, range(start, min(start + _BATCH, stop)))
            if last:
                return
            fading, done = [(model, place) for place in range(stop, length)], stop
            if given is None and not stack:
                known = _under_parked(model, judge, pixels, range(stop, length))
            del pixels


def _under_parked(
    model: Model, judge: Judge, frames: list[np.ndarray], places: range
) -> Known | None:
    """The ground beneath what stands still at a window's end, which the next may never see."""
    some, last = places[:: len(places) // _PARKED_LOOKS + 1], places[-1]
    masks = [judge.mask(frames[t], [(1.0, model, t)])[0] for t in (last, *some)]
    now, ground = (np.moveaxis(image, 2, 0) for image in (frames[last], model.background(last)))
    parked = outlined(masks[0], filled(now), ground, np.logical_and.reduce(masks))
    if not parked.any() or parked.mean() > _MOST_PARKED:
        return None
    return Known(np.moveaxis(np.where(parked, ground, now), 0, 2), parked)


def _finish(
    model: Model,
    judge: Judge,
    held: list[Timed],
    fading: list[tuple[Model, int]],
    first: int,
    stack: bool,
    place: int,
) -> Separated:
    blend = [(1.0, model, place)]
    if place - first < len(fading):
        share = (place - first + 1) / (len(fading) + 1)
        blend = [(share, model, place), (1 - share, *fading[place - first])]
    return Separated(held[place], *judge.mask(held[place].pixels, blend), blend, judge, stack)


def _given_images(
    settings: Settings, shape: tuple[int, ...], scale: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """The region and the known background, at the working scale."""

    def load(name: str, source: Image) -> np.ndarray:
        image = np.atleast_3d(load_picture(source, f"`{name}`").pixels)
        image = image if image.shape[:2] == shape[:2] else resized(image, scale)
        if image.shape[:2] != shape[:2]:
            raise InputError(f"`{name}` must have the height and width of the frames.")
        return image if image.shape[2] == shape[2] else image[..., : colour_channels(image)]

    region, known = np.ones(shape[:2], bool), None
    if settings.region is not None:
        region = np.asarray((load("region", settings.region) > 0).any(axis=2))
        if not region.any():
            raise InputError("`region` is zero everywhere: make it nonzero where objects count.")
    if settings.background is not None:
        known = load("background", settings.background)
        if known.shape != shape:
            raise InputError(
                f"`background` has {known.shape[2]} channels, and the frames {shape[2]}."
            )
    return region, known
