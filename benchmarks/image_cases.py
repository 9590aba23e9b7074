"""Spoiling a picture of 8 bits, and scoring its repair."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

FAULTS = ("salt", "random", "hot pixels", "scratches", "text")


def spoilt(clean, fault, seed=0):
    """Salt and random values strike 10% of the pixels, and hot pixels 0.5%."""
    rng, (height, width) = np.random.default_rng(seed), clean.shape[:2]
    if fault in ("salt", "random"):
        levels = np.array([0, 255] if fault == "salt" else range(256), np.uint8)
        hit = rng.random(clean.shape, np.float32) < 0.1
        return np.where(hit, rng.choice(levels, clean.shape), clean)
    draw = ImageDraw.Draw(ink := Image.new("1", (width, height)))
    if fault == "scratches":
        for _ in range(8):
            draw.line((rng.random(4) * ([width, height] * 2)).tolist(), 1)
    elif fault == "text":
        for top in range(5, height, 30):
            draw.text((5, top), "Sample copy, not for sale. " * 9, 1)
    given = clean.copy()
    given[rng.random((height, width)) < 0.005 if fault == "hot pixels" else np.asarray(ink)] = 255
    return given


def cover_of(shape, mark, seed=0, width=2.0):
    """The share of each pixel that "soft scratches" or "dust" hide, with the edges a lens gives."""
    rng, (height, breadth) = np.random.default_rng(seed), shape[:2]
    if mark == "dust":
        points = np.zeros((height, breadth))
        points.flat[rng.integers(points.size, size=points.size // 1500)] = 1
        return (3.5 * width**2 * gaussian_filter(points, 0.6 * width)).clip(0, 1)
    draw = ImageDraw.Draw(lines := Image.new("L", (4 * breadth, 4 * height)))
    along = np.linspace(0, 1, 30)[:, None]
    for start, stop in rng.random((5, 2, 2)) * lines.size:
        bend = rng.normal(0, 0.1, 2) * np.hypot(*(stop - start))
        path = start + along * (stop - start) + along * (1 - along) * bend
        draw.line(path.ravel().tolist(), 255, round(4 * width), "curve")
    return np.asarray(lines.reduce(4)) / 255


def page(size=12, smooth=True, side=200):
    """Lines of black text on white."""
    draw = ImageDraw.Draw(sheet := Image.new("L", (side, side), 255))
    draw.fontmode = "L" if smooth else "1"
    words = "In line 4, mix 1.25 ml of it with water; wait a minute. Is the quick brown fox hazy? "
    for top in range(2, side - size, round(1.4 * size)):
        draw.text((3, top), (words * 9)[top % 50 :], 0, ImageFont.load_default(size))
    return np.asarray(sheet)


def star_field(width=1.9, side=128):
    """Stars of that full width at half their height, in 16 bits with photon noise."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:side, :side]
    light = np.full((side, side), 200.0)
    for row, column, power in rng.random((side**2 // 250, 3)) * [side, side, 2]:
        light += 100 * 10**power * 0.5 ** (4 * ((y - row) ** 2 + (x - column) ** 2) / width**2)
    return rng.poisson(light).astype(np.uint16)


def covered(clean, cover, ink=255):
    cover = cover[..., None] if clean.ndim == 3 else cover
    return np.rint(clean * (1 - cover) + ink * cover).astype(np.uint8)


def psnr(image, clean):
    return 10 * np.log10(255**2 / max(np.mean(np.square(image - clean.astype(float))), 1e-9))
