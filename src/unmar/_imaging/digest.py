"""What a report tells of a clip, gathered frame by frame in bounded memory."""

import warnings
from array import array

import numpy as np

from unmar._errors import DataWarning
from unmar._imaging.kernels import to_bytes
from unmar._imaging.stream import Separated, background_of
from unmar._summary import Reported

OPENING = 9
"""The first frames, which set the frame rate and the range of shades of what is written."""
_POOR_FIT = 0.75  # wind in trees that fill the picture leaves 0.8, and a slow pan about 0.7
_NOISY = 1.0  # pixels of blur that the frames needed
_KEPT = 12  # twice the examples that a report shows


class Digest(Reported):
    """The activity of every frame, and a few frames as examples."""

    _REPORT = "unmar._report.video"

    def __init__(self, name: str, opening: list[np.ndarray]) -> None:
        self.name, self.stack = name, False
        self.times, self.activity, self.fits = array("d"), array("d"), array("d")
        self._noisy = False
        self.names: list[str] = []
        self._kept: dict[int, Separated] = {}
        self._stride, self._low, self._gain = 1, 0.0, 1.0
        if opening[0].dtype != np.uint8:  # 235 leaves room for later, brighter frames
            self._low = min(float(np.nanmin(np.r_[pixels.ravel(), np.inf])) for pixels in opening)
            high = max(float(np.nanmax(np.r_[pixels.ravel(), -np.inf])) for pixels in opening)
            self._gain = 235 / (high - self._low) if high > self._low else 1.0

    def add(self, item: Separated) -> None:
        """Keep the busiest frame of each stretch, doubling the stretches as the clip goes on."""
        number, self.stack = len(self.times), item.stack
        self.times.append(item.frame.time)
        self.activity.append(float(np.count_nonzero(item.mask)) / item.mask.size)
        self.fits.append(item.fit)
        self._noisy |= item.blend[0][1].view.blur > _NOISY
        self.names += [item.frame.name] if item.frame.name else []
        self._kept[number] = item
        self._stride *= 1 + (number >= _KEPT * self._stride)
        best = {n // self._stride: n for n in sorted(self._kept, key=self.activity.__getitem__)}
        self._kept = {n: self._kept[n] for n in sorted(best.values())}

    def shade(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels in 8 bits, for viewing. Deeper input is stretched by its opening frames."""
        if pixels.shape[2] not in (1, 3):  # bands are shown as their mean
            pixels = pixels.mean(axis=2, keepdims=True, dtype=np.float32)
        if pixels.dtype == np.uint8:
            return pixels
        values = np.ascontiguousarray(pixels, np.float32).ravel()
        return np.asarray(to_bytes(values, self._low, self._gain)).reshape(pixels.shape)

    def examples(self) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """The number, pixels, background and mask of the kept frames, in order."""
        return [
            (n, self.shade(item.frame.pixels), self.shade(background_of(item.blend)), item.mask)
            for n, item in self._kept.items()
        ]

    def still(self) -> np.ndarray:
        """The background at its most typical brightness."""
        backgrounds = sorted((example[2] for example in self.examples()), key=np.mean)
        return backgrounds[len(backgrounds) // 2]

    @property
    def fit(self) -> float:
        return float(np.mean(self.fits))

    def cautions(self) -> list[str]:
        if self.fit >= _POOR_FIT:
            return []
        advice = (
            "The frames are noisy: try a smaller `scale`, which averages the noise."
            if self._noisy
            else "If the camera moves or the scene is cut, choose a steady part with `start` and "
            "`stop`; if the scene is mostly covered, pass its `background`."
        )
        return [
            f"The background explains only {self.fit:.0%} of the picture, so look at the masks "
            f"before you trust them. {advice}"
        ]

    def warn(self) -> None:
        for caution in self.cautions():
            warnings.warn(caution, DataWarning, stacklevel=3)

    def summary(self) -> dict[str, object]:
        share = float(np.mean(self.activity))
        return {
            "input": self.name,
            "frames": len(self.times),
            "foreground_share": share,
            "fit": self.fit,
        }

    def columns(self) -> dict[str, object]:
        columns: dict[str, object] = {
            "frame": range(len(self.times)),
            "seconds": np.round(self.times, 3),
            "foreground_share": np.round(self.activity, 6),
            "fit": np.round(self.fits, 4),
        }
        return columns | ({"file": self.names} if self.names else {})

    def when(self, number: int) -> str:
        if self.names:
            return self.names[number]
        return f"image {number}" if self.stack else f"{self.times[number]:.1f} s"

    def finding(self) -> list[str]:
        count, busy = len(self.times), np.count_nonzero(self.activity)
        peak = int(np.argmax(self.activity))
        extent = (
            f"The masks cover {np.mean(self.activity):.1%} of the picture on average, "
            f"and most, {self.activity[peak]:.1%}, at {self.when(peak)}."
        )
        if self.stack:
            errors = f"{busy:,} had marked errors, such as shadows or highlights"
            headline = f"{count:,} images were repaired; {errors}."
        elif busy:
            headline = f"Something moves in {busy:,} of {count:,} frames."
        elif self.cautions():
            headline = f"No object stands out in these {count:,} frames, but the fit is poor."
        else:
            headline = f"Nothing moves in these {count:,} frames."
        fit = f"The background explains {self.fit:.0%} of the picture."
        return [headline, extent, fit] if busy else [headline, fit]
