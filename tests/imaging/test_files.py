"""A picture's file comes back as it was, but for the mended pixels."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import unmar
from unmar._imaging.media.images import load_picture

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
CLEAN = (np.add.outer(np.arange(24), np.arange(32))[..., None] + [20, 60, 90, 40]).astype("u1")
SPOILT = CLEAN.copy()
SPOILT[9, 13] = 255


def mended(path):
    """The file that `unmar image` would write."""
    pixels = np.atleast_3d(unmar.restore(path).image)
    load_picture(path, "The image").write(path.with_name("out"), pixels)
    return next(path.parent.glob("out.*"))


def planes(pixels):
    return np.moveaxis(pixels, 2, 0)


TIFFS = {
    "cmyk": (np.array, {"photometric": "separated", "compression": "lzw", "iccprofile": PROFILE}),
    "lab": (lambda x: x[..., :3] ^ np.uint8([0, 128, 128]), {"photometric": "cielab"}),
    "inverted": (lambda x: x[..., 0], {"photometric": "miniswhite", "byteorder": ">"}),
    "12 bits": (lambda x: x[..., 0] * np.uint16(16), {"bitspersample": 12}),
    "planar": (lambda x: planes(x[..., :3]), {"photometric": "rgb", "planarconfig": "separate"}),
    "turned": (lambda x: x[..., 0] / np.float32(255), {"extratags": [(274, "H", 1, 6, True)]}),
    "palette": (
        lambda x: x[..., 0],
        {"colormap": np.outer([257, 100, 0], range(256)).astype("u2")},
    ),
    "imagej": (
        lambda x: planes(x[..., :2]),
        {"imagej": True, "metadata": {"axes": "CYX", "unit": "um", "Labels": ["DAPI", "GFP"]}},
    ),
    "ome": (
        lambda x: planes(x) * np.uint16(9),
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX", "PhysicalSizeX": 2}},
    ),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiff_keeps_its_layout_and_tags(kind, tmp_path):
    stored, options = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored(SPOILT), resolution=(600, 300), **options)
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as before,
        tifffile.TiffFile(mended(tmp_path / "a.tif")) as after,
    ):
        assert after.series[0].axes == before.series[0].axes
        np.testing.assert_allclose(after.asarray(), stored(CLEAN), rtol=0.04)
        for tag in before.pages[0].tags:
            if not tag.name.startswith("Strip"):
                np.testing.assert_equal(after.pages[0].tags[tag.code].value, tag.value, tag.name)


def test_alpha_of_16_bits_is_not_mended(tmp_path):
    deep = SPOILT * np.uint16(257)
    tifffile.imwrite(tmp_path / "a.tif", deep, photometric="rgb", extrasamples=["unassalpha"])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    for name in "a.tif", "a.png":
        out = mended(tmp_path / name)
        pixels = imagecodecs.imread(out)
        out.unlink()
        assert np.array_equal(pixels[..., 3], deep[..., 3])
        np.testing.assert_allclose(pixels[..., :3] / 257, CLEAN[..., :3], atol=2)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB"])
def test_a_png_keeps_its_mode_and_chunks(mode, tmp_path):
    notes, exif = PngImagePlugin.PngInfo(), Image.Exif()
    notes.add_text("Author", "A. Nonymous")
    notes.add(b"gAMA", (45455).to_bytes(4))
    exif[274] = 8
    image = Image.fromarray(SPOILT[..., 0]).convert(mode, dither=Image.Dither.NONE)
    image.save(tmp_path / "a.png", pnginfo=notes, exif=exif, dpi=(600, 300), icc_profile=PROFILE)
    with Image.open(tmp_path / "a.png") as before, Image.open(mended(tmp_path / "a.png")) as after:
        assert (after.mode, after.info) == (before.mode, before.info)
        changed = np.atleast_3d(np.asarray(after) != np.asarray(before)).any(axis=2)
    assert np.argwhere(changed).tolist() == [[9, 13]]


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", ".png"), ("CMYK", ".tif")])
@pytest.mark.parametrize("orientation", [2, 5, 6, 7])
def test_a_jpeg_is_written_upright_without_loss(mode, suffix, orientation, tmp_path):
    exif = Image.Exif()
    exif[274], exif[315] = orientation, "A. Nonymous"
    image = Image.fromarray(CLEAN[..., :3]).convert(mode)
    image.save(tmp_path / "a.jpg", exif=exif, dpi=(300, 300), icc_profile=PROFILE)
    out = mended(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as before, Image.open(out) as after:
        assert (out.suffix, after.mode, after.info["icc_profile"]) == (suffix, mode, PROFILE)
        assert (round(after.info["dpi"][0]), after.getexif()[315]) == (300, "A. Nonymous")
        assert np.array_equal(ImageOps.exif_transpose(after), ImageOps.exif_transpose(before))
