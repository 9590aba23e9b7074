"""Writing video that ordinary players open, and lossless masks."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from unmar._extras import optional

_TICK = Fraction(1, 1000)
_BT709 = 1  # FFmpeg's number for the colours that players assume for large pictures


class Movie:
    """H.264 in MP4, or with `lossless` FFV1 in Matroska. Frames are uint8, grey or RGB.

    MPEG-4 stands in where FFmpeg was built without H.264.
    """

    def __init__(self, path: Path, shape: tuple[int, ...], rate: float, lossless: bool = False):
        self._av = optional("av", "Video", "video")
        self._file = path.open("wb")
        self._container = self._av.open(self._file, "w", format="matroska" if lossless else "mp4")
        codec, options = "libx264", {"preset": "ultrafast", "crf": "23"}
        if lossless:
            codec, options = "ffv1", {}
        elif codec not in self._av.codecs_available:
            codec, options = "mpeg4", {"qmax": "5"}
        stream = self._container.add_stream(
            codec,
            rate=Fraction(rate).limit_denominator(1001),
            options=options,
        )
        # Players need 4:2:0, which needs even sizes.
        self._padding = [(0, size % 2 * (not lossless)) for size in shape[:2]]
        context = stream.codec_context
        context.height, context.width = (
            size + pad for size, (_, pad) in zip(shape, self._padding, strict=False)
        )
        context.pix_fmt = "gray" if lossless else "yuv420p"
        stream.time_base = context.time_base = _TICK
        if not lossless:
            context.colorspace = context.color_primaries = context.color_trc = _BT709
            context.color_range = 1  # levels 16 to 235
        self._stream, self._last, self._lossless = stream, -1, lossless
        self._converter = self._av.video.reformatter.VideoReformatter()

    def add(self, pixels: np.ndarray, time: float) -> None:
        if any(pad for _, pad in self._padding):
            pixels = np.pad(pixels, [*self._padding, (0, 0)], mode="edge")
        grey = pixels.shape[2] == 1
        plain = np.ascontiguousarray(pixels[..., 0] if grey else pixels)
        frame = self._av.VideoFrame.from_numpy_buffer(plain, format="gray" if grey else "rgb24")
        if not self._lossless:
            frame = self._converter.reformat(
                frame,
                format="yuv420p",
                dst_colorspace="ITU709",
                src_color_range="JPEG",
                dst_color_range="MPEG",
            )
        self._last = max(round(time / _TICK), self._last + 1)
        frame.pts, frame.time_base = self._last, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file:
            self._container.mux(self._stream.encode())
            self._container.close()
