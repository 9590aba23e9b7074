"""The report on a restored image."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from unmar._imaging.planes import shrink
from unmar._imaging.restore import Restoration, is_cmyk
from unmar._report.page import Page, counted

_SIDE = 450  # pixels of a panel
_DETAIL = 48  # half the side of the enlarged part


def page(result: Restoration) -> Page:
    count, (height, width) = int(np.count_nonzero(result.mask)), result.mask.shape
    headline = f"Repaired {counted(count, 'pixel')}, {result.mask.mean():.2%} of the image."
    finding = [headline, "All others are as they were."] if count else ["No pixel needed repair."]
    report = Page("unmar report", finding, [])
    after = np.atleast_3d(result.image)
    step = -(-max(height, width) // _SIDE)
    parts: list[tuple[tuple[slice, slice], np.ndarray, str]] = [
        (np.s_[::step, ::step], shrink(result.mask, step) > 0, "The whole image.")
    ]
    if count and max(height, width) > 4 * _DETAIL:
        busy = shrink(result.mask, _DETAIL)
        centre = (np.array(np.unravel_index(busy.argmax(), busy.shape)) + 0.5) * _DETAIL
        rows, columns = (slice(max(int(at) - _DETAIL, 0), int(at) + _DETAIL) for at in centre)
        near = rows, columns
        parts.append((near, result.mask[near], "The part with most repairs, enlarged."))
    for part, mask, caption in parts:
        before = after[part] + np.atleast_3d(result.errors)[part]
        inches = float(np.clip(3.4 * mask.shape[0] / mask.shape[1], 1, 4.5)) + 0.4
        report.figure(
            partial(_draw, before, after[part], mask, is_cmyk(result)),
            caption,
            inches,
            3,
            photo=True,
        )
    return report


def _draw(
    before: np.ndarray, after: np.ndarray, mask: np.ndarray, cmyk: bool, axes: Iterable[Axes]
) -> None:
    low, high = (0, 255) if after.dtype == np.uint8 else (float(after.min()), float(after.max()))
    pictures = []
    for image in before, after:
        shares = np.nan_to_num(image.astype(float) - low).clip(0, high - low) / (high - low or 1)
        if cmyk:
            shares = (1 - shares[..., :3]) * (1 - shares[..., 3:4])
        pictures.append(shares[..., :3] if shares.shape[2] in (3, 4) else shares[..., 0])
    for ax, picture, title in zip(
        axes, [*pictures, ~mask], ("Input", "Restored", "Changed pixels"), strict=True
    ):
        ax.imshow(picture, cmap="gray", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[])
