"""TIFF files, read by their axes: plain pages, ImageJ hyperstacks and OME."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from unmar._errors import InputError
from unmar._extras import optional
from unmar._imaging.media.pixels import (
    Damaged,
    Frame,
    Picture,
    arranged,
    frame_axis,
    indexed,
    turned,
)

_KIND = tifffile.PHOTOMETRIC
_NO_DATA = 42113  # GDAL's tag for the value of pixels that were not measured
_LOSSLESS = {1, 5, 8, 32773, 32946}  # none, LZW, Deflate, PackBits, and Deflate's older number
# Tags on how the pixels are stored, or where other things lie in the file. The writer sets its own.
_STORAGE = {*range(254, 260), 262, 266, 270, 273, *range(277, 285), 292, 293, 296, 305, 317, 320}
_STORAGE |= {*range(322, 326), 330, 338, 339, 347, 400, *range(512, 533), 34665, 34853, 40965}


def read_tiff(path: Path) -> Iterator[Frame]:
    """One frame is in memory at a time."""
    try:
        with tifffile.TiffFile(path) as file:
            first = file.series[0]
            if first.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
                optional("imagecodecs", f"The compression of {path.name}", "stacks")
            # Frames saved one by one are a series each. Other series are previews or other scenes.
            alike = [one for one in file.series if one.shape[-2:] == first.shape[-2:]]
            if file.is_ome and len(alike) > 1 and first.ndim > 2 + ("S" in first.axes):
                raise InputError(f"{path.name} holds {len(alike)} scenes: save each on its own.")
            for series in alike:
                for pixels in _frames(path, file, series):
                    page = series.keyframe
                    pixels = _with_gaps(_as_shown(_in_rgb(pixels, page), page), page)
                    yield Frame(turned(pixels, page.tags.valueof(274, 1)))
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise Damaged(error) from None


def _frames(
    path: Path, file: tifffile.TiffFile, series: tifffile.TiffPageSeries
) -> Iterator[np.ndarray]:
    axis, axes = frame_axis(series.axes, series.shape, path.name)
    if axis is None:
        yield arranged(series.asarray(), axes)
    elif series.is_truncated:  # ImageJ's layout for large files lists only the first page
        dtype = series.dtype.newbyteorder(file.byteorder)
        whole = np.memmap(path, dtype, "r", series.dataoffset or 0, series.shape)
        yield from (arranged(np.array(frame), axes) for frame in np.moveaxis(whole, axis, 0))
    elif series.keyframe.imagedepth > 1:  # a volume in one page
        yield from (arranged(frame, axes) for frame in np.moveaxis(series.asarray(), axis, 0))
    else:
        pages = np.arange(len(series)).reshape(*series.shape[: axis + 1], -1)
        shape = series.shape[:axis] + series.shape[axis + 1 :]
        for numbers in np.moveaxis(pages, axis, 0):
            planes = file.asarray(key=numbers.ravel().tolist(), series=series)
            yield arranged(planes.reshape(shape), axes)


def read_tiff_picture(path: Path) -> Picture | None:
    """None if the file holds several frames. A few planes that are called channels are one."""
    planes = [frame.pixels for frame in islice(read_tiff(path), 6)]
    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.series[0].keyframe
        if len(planes) > 1 and (series.axes != "CYX" or len(planes) > 5):
            return None
    alphas = sum(sample != tifffile.EXTRASAMPLE.UNSPECIFIED for sample in page.extrasamples)
    cmyk = page.photometric == tifffile.PHOTOMETRIC.SEPARATED
    return Picture(np.dstack(planes), alphas, partial(_write_like, path), cmyk)


def _write_like(source: Path, stem: Path, pixels: np.ndarray) -> None:
    """With the layout and the tags of `source`. Lossy compression gives way to Deflate."""
    with tifffile.TiffFile(source) as file:
        series, page = file.series[0], file.series[0].keyframe
        stored = series.asarray()
        view = np.moveaxis(stored, (series.axes.index("Y"), series.axes.index("X")), (0, 1))
        values = turned(pixels, page.tags.valueof(274, 1), back=True)
        if (palette := _palette(page)) is not None:
            shown = values.reshape(*view.shape, -1)
            view[:] = indexed(shown, palette, view.astype(int))
        else:  # each way of showing is its own inverse
            values = values if stored.dtype.kind == "f" else np.rint(np.nan_to_num(values))
            values = _as_shown(values.astype(stored.dtype), page).reshape(view.shape)
            np.copyto(view, values, where=view != page.nodata if _NO_DATA in page.tags else True)
        tifffile.imwrite(
            f"{stem}.tif",
            stored,
            byteorder=file.byteorder,
            photometric=_KIND.RGB if page.photometric == _KIND.YCBCR else page.photometric,
            planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
            extrasamples=page.extrasamples or None,
            colormap=page.colormap if palette is not None else None,
            compression=page.compression if page.compression in _LOSSLESS else "zlib",
            resolution=(page.tags.valueof(282, 1), page.tags.valueof(283, 1)),
            resolutionunit=page.resolutionunit if 282 in page.tags else "none",
            description=page.description.encode(),
            software=page.software.encode(),
            bitspersample=page.bitspersample if page.compression == 1 else None,
            metadata=None,
            extratags=[tag.astuple() for tag in page.tags if tag.code not in _STORAGE],
        )


def _palette(page: tifffile.TiffPage) -> np.ndarray | None:
    """A row for each index: of three colours, or of one grey."""
    if page.photometric != _KIND.PALETTE or page.colormap is None:
        return None
    colours = (page.colormap >> 8 * (page.colormap.max() > 255)).astype(np.uint8).T
    return np.asarray(colours if np.ptp(colours, axis=1).any() else colours[:, :1])


def _in_rgb(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Only the JPEG decoder turns YCbCr into RGB by itself."""
    if page.photometric != _KIND.YCBCR or page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS:
        return pixels
    image = Image.frombytes("YCbCr", pixels.shape[1::-1], pixels.tobytes())
    return np.asarray(image.convert("RGB"))


def _with_gaps(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if _NO_DATA not in page.tags:
        return pixels
    return np.where(pixels == page.nodata, np.float32(np.nan), pixels)


def _as_shown(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if page.photometric == _KIND.MINISWHITE and pixels.dtype.kind in "bu":
        return ~pixels if pixels.dtype == bool else 2**page.bitspersample - 1 - pixels
    if page.photometric == _KIND.CIELAB and pixels.dtype.kind == "u":  # a* and b* have a sign
        signs = np.isin(np.arange(pixels.shape[2]), (1, 2)) << (page.bitspersample - 1)
        return np.asarray(pixels ^ signs.astype(pixels.dtype))
    if (palette := _palette(page)) is not None:
        return np.asarray(palette[pixels.astype(int)].reshape(*pixels.shape[:2], -1))
    return pixels
