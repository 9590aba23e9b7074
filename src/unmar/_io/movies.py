"""Writing video that ordinary players open, and lossless masks."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from unmar._io.frames import import_av

_TICK = Fraction(1, 1000)


class Movie:
    """H.264 in MP4, or with `lossless` FFV1 in Matroska. Frames are uint8, grey or RGB."""

    def __init__(self, path: Path, shape: tuple[int, ...], rate: float, lossless: bool = False):
        self._av = import_av()
        self._file = path.open("wb")
        self._container = self._av.open(self._file, "w", format="matroska" if lossless else "mp4")
        stream = self._container.add_stream(
            "ffv1" if lossless else "libx264",
            rate=Fraction(rate).limit_denominator(1001),
            options={} if lossless else {"preset": "ultrafast", "crf": "23"},
        )
        # Players need 4:2:0, which needs even sizes.
        self._padding = [(0, size % 2 * (not lossless)) for size in shape[:2]]
        stream.height, stream.width = (
            size + pad for size, (_, pad) in zip(shape, self._padding, strict=False)
        )
        stream.pix_fmt = "gray" if lossless else "yuv420p"
        stream.time_base = stream.codec_context.time_base = _TICK
        self._stream, self._last = stream, -1

    def add(self, pixels: np.ndarray, time: float) -> None:
        if any(pad for _, pad in self._padding):
            pixels = np.pad(pixels, [*self._padding, (0, 0)], mode="edge")
        grey = pixels.shape[2] == 1
        plain = np.ascontiguousarray(pixels[..., 0] if grey else pixels)
        frame = self._av.VideoFrame.from_ndarray(plain, format="gray" if grey else "rgb24")
        self._last = max(round(time / _TICK), self._last + 1)
        frame.pts, frame.time_base = self._last, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file:
            self._container.mux(self._stream.encode())
            self._container.close()
