"""Pictures whose stored numbers are not simply their levels."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from unmar._imaging.media.frames import open_clip
from unmar._imaging.media.images import load_picture

LEVELS = np.random.default_rng(0).integers(1, 4096, (16, 32, 3)).astype(np.uint16)


@pytest.mark.parametrize(("magic", "channels"), [("P5", 1), ("P6", 3), ("P3", 3)])
def test_a_pnm_of_twelve_bits_keeps_its_levels(tmp_path, magic, channels):
    levels = LEVELS[..., :channels]
    data = (
        " ".join(map(str, levels.flat)).encode()
        if magic == "P3"
        else levels.astype(">u2").tobytes()
    )
    (tmp_path / "a.pnm").write_bytes(f"{magic} 32 16 4095\n".encode() + data)
    picture = load_picture(tmp_path / "a.pnm", "")
    picture.write(tmp_path / "b", levels)
    for pixels in picture.pixels, load_picture(next(tmp_path.glob("b.*")), "").pixels:
        np.testing.assert_array_equal(pixels, levels.squeeze())


def test_ycbcr_is_read_as_rgb(tmp_path):
    colours = (LEVELS >> 4).astype(np.uint8)
    Image.fromarray(colours).convert("YCbCr").save(tmp_path / "a.tif")
    np.testing.assert_allclose(load_picture(tmp_path / "a.tif", "").pixels, colours * 1.0, atol=3)


def test_pixels_without_data_are_gaps_and_stay_so(tmp_path):
    levels = LEVELS[..., 0] * ~np.eye(16, 32, dtype=bool)
    tifffile.imwrite(tmp_path / "a.tif", levels, extratags=[(42113, "s", 0, "0", True)])
    picture = load_picture(tmp_path / "a.tif", "")
    np.testing.assert_array_equal(np.isnan(picture.pixels), levels == 0)
    picture.write(tmp_path / "b", np.nan_to_num(picture.pixels, nan=7)[..., None])
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), levels)


def test_a_volume_in_one_page_gives_frames(tmp_path):
    volume = np.tile(np.moveaxis(LEVELS, 2, 0), (2, 1, 1))
    tifffile.imwrite(tmp_path / "a.tif", volume, volumetric=True, tile=(2, 16, 16))
    frames = [frame.pixels[..., 0] for frame in open_clip(tmp_path / "a.tif").frames()]
    np.testing.assert_array_equal(frames, volume)
