"""`unmar image`."""

from pathlib import Path

import numpy as np

from unmar._cli.run import Run
from unmar._imaging.media.images import load_picture, write_image
from unmar._imaging.restore import restore_picture
from unmar._report.image import page

_NAMES = ("restored.png", "restored.tif", "mask.png")


def run_image(
    source: str, output: Path, force: bool, defects: str, mask: str | None, sensitivity: float
) -> None:
    run = Run("image", output, force, _NAMES, *filter(None, (source, mask)))
    name = Path(source).name
    with run.working("Restoring") as update:
        picture = load_picture(source, "The image")
        result = restore_picture(picture, defects, mask, sensitivity, update)
    run.summary |= {
        "input": name,
        "shape": result.image.shape,
        "changed_pixels": int(result.mask.sum()),
    }
    with run.reported(page(result), name) as folder:
        picture.write(folder / "restored", np.atleast_3d(result.image))
        write_image(folder / "mask", result.mask[..., None] * np.uint8(255))
