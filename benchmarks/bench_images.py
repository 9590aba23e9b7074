"""`restore` beside a 3 x 3 median filter, and beside OpenCV's inpainting given the true mask."""

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import median_filter
from sklearn.datasets import load_sample_image

import unmar
from benchmarks.common import data_file, header, row
from benchmarks.image_cases import FAULTS, cover_of, covered, page, psnr, spoilt, star_field


def harm(photographs):
    header("Clean picture", "Pixels changed")
    made = {"page": page(12, side=600), "page of one bit": page(16, False, 600)}
    made |= {f"stars {width} pixels wide": star_field(width, 256) for width in (1.3, 1.9)}
    colour = {name: load_sample_image(f"{name}.jpg") for name in ("china", "flower")}
    for name, clean in (made | colour | photographs).items():
        row(name, f"{unmar.restore(clean).mask.mean():.4%}")


def faults(photographs):
    header("Photograph", *(f"{fault}: dB (median's)" for fault in FAULTS))
    for name, clean in photographs.items():
        cells = []
        for fault in FAULTS:
            given, drawn = spoilt(clean, fault), fault in ("scratches", "text")
            ours = unmar.restore(given, defects="scratches" if drawn else "pixels").image
            cells.append(f"{psnr(ours, clean):.1f} ({psnr(median_filter(given, 3), clean):.1f})")
        row(name, *cells)


def marks(photographs):
    header("Mean dB", "Damaged", "No mask", "Given the mask", "Telea, given the mask")
    for mark in "soft scratches", "dust":
        for ink, opacity in (255, 1), (0, 1), (255, 0.6):
            figures = []
            for seed, clean in enumerate(photographs.values(), 100):
                cover = opacity * cover_of(clean.shape, mark, seed)
                given, mask = covered(clean, cover, ink), cover > 0.05
                images = (
                    given,
                    unmar.restore(given, defects="scratches").image,
                    unmar.restore(given, mask=mask).image,
                    cv2.inpaint(given, mask.view(np.uint8), 3, cv2.INPAINT_TELEA),
                )
                figures.append([psnr(image, clean) for image in images])
            shade = "white" if ink else "black"
            row(f"{mark}, {shade}, {opacity:.0%} opaque", *np.mean(figures, axis=0))


def main():
    if (folder := data_file("images")) is None:
        print("\nSet UNMAR_DATA to run this.")
        return
    photographs = {path.stem: np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))}
    harm(photographs)
    faults(photographs)
    marks(photographs)
