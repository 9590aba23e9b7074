"""Video files, through FFmpeg."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unmar._errors import DataWarning
from unmar._extras import optional
from unmar._imaging.media.pixels import Damaged, Frame

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer


def read_video(path: Path) -> Iterator[Frame]:
    """Times start at 0. A damaged packet is passed over, with a warning."""
    av = optional("av", "Video", "video")
    converter, lost = av.video.reformatter.VideoReformatter(), 0
    try:
        # A playlist must not make the decoder open anything but the file itself.
        with (
            path.open("rb") as file,
            av.open(file, options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.video:
                raise Damaged("it has no video stream")
            stream = container.streams.video[0]
            step, origin, time, count = 1 / float(stream.average_rate or 25), None, -np.inf, 0
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    frames, lost = [], lost + 1
                for frame in frames:
                    stamp = count * step if frame.time is None else frame.time
                    origin = stamp if origin is None else origin
                    time = stamp - origin if stamp - origin > time else time + step
                    count += 1
                    grey, bits = (
                        frame.format.name.startswith("gray"),
                        frame.format.components[0].bits,
                    )
                    form = [["rgb24", "rgb48le"], ["gray", "gray16le"]][grey][bits > 8]
                    # Nothing is scaled, and this way of not scaling is three times as fast.
                    shown = converter.reformat(frame, format=form, interpolation="FAST_BILINEAR")
                    yield Frame(_upright(shown.to_ndarray(), frame), time)
            promised = _promised_seconds(container, stream, origin or 0.0, step)
            if time + step < 0.97 * promised - 3 * step:  # containers round their durations
                raise Damaged(f"it ends after {max(time + step, 0):.1f} of {promised:.1f} seconds")
    except av.FFmpegError as error:
        raise Damaged(error.strerror) from None
    if lost:
        message = (
            f"{path.name} is damaged: {lost} of its packets cannot be decoded and are left out."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _promised_seconds(
    container: "InputContainer", stream: "VideoStream", origin: float, step: float
) -> float:
    if stream.duration and stream.time_base:
        seconds = float(stream.duration * stream.time_base)
    else:  # Matroska counts from time 0, wherever the first frame lies
        seconds = (container.duration or 0) / 1e6 * (len(container.streams) == 1) - origin
    return max(seconds, stream.frames * step * (container.format.name == "avi"))


def _upright(pixels: np.ndarray, frame: "VideoFrame") -> np.ndarray:
    """Apply the display matrix, which takes (x, y) to (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
