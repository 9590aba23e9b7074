"""PNG, JPEG and the other files that Pillow reads, and writing them back without loss."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile

from unmar._extras import optional
from unmar._imaging.media.pixels import Picture, indexed, plain, turned

_ORIENTATION = ExifTags.Base.Orientation
_OWN_CHANNELS = ("1", "L", "LA", "I", "I;16", "I;16B", "F", "RGB", "RGBA", "CMYK")
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND")  # a PNG's other chunks describe the picture
_DEPTH = 24  # the byte of a PNG that gives the bits of a sample


def read_photo(path: Path) -> Picture | None:
    """None if the file holds several frames."""
    with Image.open(path) as file:
        if getattr(file, "n_frames", 1) > 1 and file.format != "MPO":  # a JPEG with a preview
            return None
        if file.format == "PNG" and file.mode[0] != "I" and ";16" in str(file.tile):
            codecs = optional("imagecodecs", "A colour PNG of 16 bits", "stacks")
            pixels = codecs.png_decode(path.read_bytes())  # Pillow would give 8
            pixels = pixels[..., :3] if file.mode == "RGB" else pixels  # without a key's alpha
        elif file.format == "PPM" and (deep := _deep_pnm(path, file)) is not None:
            pixels = deep
        elif file.mode in _OWN_CHANNELS:
            pixels = np.asarray(file, np.uint16 if file.mode == "I" else None)
        else:
            pixels = np.asarray(file.convert("RGBA" if "transparency" in file.info else "RGB"))
        pixels = turned(np.atleast_3d(pixels), file.getexif().get(_ORIENTATION, 1))
        alphas = int(pixels.shape[2] in (2, 4) and file.mode != "CMYK")
        write = partial(_write_png if file.format == "PNG" else _write, path)
        return Picture(pixels, alphas, write, file.mode == "CMYK")


def _deep_pnm(path: Path, file: ImageFile.ImageFile) -> np.ndarray | None:
    """The levels of a PGM or PPM of over 8 bits, which Pillow would rescale. Otherwise None."""
    decoder, _, start, options = file.tile[0]
    if not (isinstance(options, tuple) and decoder.startswith("ppm") and options[-1] > 255):
        return None
    shape, data = (file.height, file.width, len(file.getbands())), path.read_bytes()[start:]
    levels = np.frombuffer(data, ">u2") if decoder == "ppm" else np.array(data.split(), np.uint16)
    return levels[: np.prod(shape)].reshape(shape)


def _write(source: Path, stem: Path, pixels: np.ndarray) -> None:
    """As PNG, or TIFF for what that cannot hold. It is upright, as few viewers turn a PNG."""
    if pixels.dtype == np.uint16 and pixels.shape[2] == 3:  # which Pillow cannot hold
        tifffile.imwrite(f"{stem}.tif", pixels, photometric="rgb")
        return
    with Image.open(source) as file:
        kept = {key: file.info[key] for key in ("icc_profile", "dpi") if file.info.get(key)}
        exif = file.getexif()
        if exif.pop(_ORIENTATION, 1) > 4 and "dpi" in kept:
            kept["dpi"] = kept["dpi"][::-1]
        image = _image_like(file, pixels)
        suffix = "tif" if image.mode in ("CMYK", "F") else "png"
        image.save(f"{stem}.{suffix}", **kept, exif=exif)


def _write_png(source: Path, stem: Path, pixels: np.ndarray) -> None:
    """New pixels among the chunks of `source`, which hold its profile, resolution and text."""
    original, encoded = source.read_bytes(), io.BytesIO()
    with Image.open(source) as file:
        pixels = turned(pixels, file.getexif().get(_ORIENTATION, 1), back=True)
        if pixels.dtype == np.uint16 and pixels.shape[2] > 1:
            codecs = optional("imagecodecs", "A colour PNG of 16 bits", "stacks")
            encoded.write(codecs.png_encode(np.ascontiguousarray(pixels)))
        else:
            _image_like(file, pixels).save(encoded, "PNG", bits=original[_DEPTH], compress_level=3)
    new = dict.fromkeys(_PIXEL_CHUNKS, b"")
    for kind, chunk in _chunks(encoded.getvalue()):
        if kind in new:
            new[kind] += chunk
    chunks = (
        new.pop(kind, b"") if kind in _PIXEL_CHUNKS else chunk for kind, chunk in _chunks(original)
    )
    Path(f"{stem}.png").write_bytes(original[:8] + b"".join(chunks))


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each one's kind, and the whole of it: length, kind, data and checksum."""
    start, kind = 8, b""
    while start < len(png) and kind != b"IEND":
        stop, kind = start + 12 + int.from_bytes(png[start : start + 4]), png[start + 4 : start + 8]
        yield kind, png[start:stop]
        start = stop


def _image_like(file: Image.Image, pixels: np.ndarray) -> Image.Image:
    """The pixels in the mode of `file`."""
    if file.mode == "CMYK":
        return Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    if file.mode != "P":
        return Image.fromarray(plain(pixels > 127 if file.mode == "1" else pixels))
    image = file.copy()
    entries = image.crop((0, 0, len(image.getpalette() or ()) // 3, 1))
    entries.frombytes(bytes(range(entries.width)))
    palette = np.asarray(entries.convert("RGBA"))[0, :, : pixels.shape[2]]
    image.frombytes(indexed(pixels, palette, np.asarray(file)).tobytes())
    return image
