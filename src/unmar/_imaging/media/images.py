"""Single images and folders of them."""

import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL.Image import DecompressionBombError, fromarray

from unmar._errors import DataWarning, InputError
from unmar._imaging.media.photos import read_photo
from unmar._imaging.media.pixels import Damaged, Frame, Picture, as_pixels, plain
from unmar._imaging.media.tiff import read_tiff_picture
from unmar._labels import listing
from unmar._read.formats.arrays import load_array
from unmar._read.source import open_source

Image = np.ndarray | str | os.PathLike[str]
TIFF = {".tif", ".tiff", ".btf", ".tf8"}
_IMAGES = {".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pnm", ".bmp", ".webp", *TIFF}
_FITS = {".fits", ".fit", ".fts"}


def refuse_fits(path: Path) -> None:
    """FFmpeg and Pillow both open FITS, but drop its scaling or its further planes."""
    with path.open("rb") as file:
        if file.read(9) == b"SIMPLE  =" or _FITS & {
            suffix.lower() for suffix in path.suffixes[-2:]
        }:
            raise InputError(
                f"{path.name} is a FITS file, which unmar does not read: pass the array from "
                "astropy.io.fits.getdata, or save that as NPY or TIFF."
            )


def load_picture(source: Image, name: str) -> Picture:
    """One image, from an array or a file. A grey file's pixels have no channel axis."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.suffix.lower() != ".npy":
            try:
                return _read_picture(path)
            except Damaged as error:
                raise InputError(
                    f"{path.name} cannot be read ({error}): give a PNG, TIFF or JPEG."
                ) from None
        source, name = load_array(open_source(path), None)[0], path.name
    pixels = as_pixels(source, name)
    alphas = int(pixels.shape[2] in (2, 4) and pixels.dtype == np.uint8)
    return Picture(pixels.reshape(np.shape(source)), alphas, write_image)


def load_mask(source: Image, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """True where an image is neither black nor transparent."""
    picture = load_picture(source, name)
    marked = np.abs(np.atleast_3d(picture.pixels)) > 0
    if marked.shape[:2] != shape:
        raise InputError(
            f"{name} must have the image's height and width, {shape}, not {marked.shape[:2]}."
        )
    colours = marked.shape[2] - picture.alphas
    return np.asarray(marked[..., :colours].any(axis=2) & marked[..., colours:].all(axis=2))


def _read_picture(path: Path) -> Picture:
    if not path.is_file():
        raise InputError(f"There is no file {path}: check the name.")
    refuse_fits(path)
    try:
        picture = (read_tiff_picture if path.suffix.lower() in TIFF else read_photo)(path)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, RuntimeError, DecompressionBombError) as error:
        raise Damaged(error) from None
    if picture is None:
        raise InputError(
            f"{path.name} holds several frames: give it to `unmar video` or `separate`."
        )
    return replace(picture, pixels=plain(as_pixels(picture.pixels, path.name)))


def read_folder(folder: Path) -> Iterator[Frame]:
    """The images in natural order: 2.png comes before 10.png."""

    def natural(path: Path) -> list[int | str]:
        parts = re.split(r"(\d+)", path.name.lower())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)]

    files = [path for path in folder.iterdir() if path.name[0] != "." and path.is_file()]
    paths = [path for path in files if path.suffix.lower() in _IMAGES]
    paths = paths or [path for path in files if path.suffix.lower() in _FITS]
    skipped = []
    for path in sorted(paths, key=natural):
        try:
            yield Frame(_read_picture(path).pixels, name=path.name)
        except Damaged:
            skipped.append(path.name)
    if skipped:
        message = f"These images cannot be read and are left out: {listing(skipped)}."
        warnings.warn(message, DataWarning, stacklevel=2)


def write_image(stem: Path, pixels: np.ndarray) -> None:
    """Write without loss, as PNG where Pillow can and otherwise as TIFF, adding the suffix."""
    channels = pixels.shape[2]
    if (pixels.dtype == np.uint8 and channels <= 4) or (
        pixels.dtype == np.uint16 and channels == 1
    ):
        fromarray(plain(pixels)).save(f"{stem}.png", compress_level=1)
    else:
        photometric = "rgb" if channels == 3 else "minisblack"
        layout = "contig" if channels > 1 else None
        tifffile.imwrite(f"{stem}.tif", plain(pixels), photometric=photometric, planarconfig=layout)
