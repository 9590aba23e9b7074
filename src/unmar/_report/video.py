"""The report on a video or a stack of images."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from unmar._imaging.digest import Digest
from unmar._report.page import Page
from unmar.plot._style import BLUE, axes_or_new, plain

_MOVIE = "side_by_side.mp4"
_PLAYER = (
    f'<figure><video src="{_MOVIE}" controls muted playsinline preload="metadata"></video>'
    f'<figcaption>The video, its background and its foreground. <a href="{_MOVIE}">{_MOVIE}</a> '
    "plays here as long as it lies beside this page.</figcaption></figure>"
)


def page(digest: Digest, cautions: Iterable[str] | None = None, folder: Path | None = None) -> Page:
    """`folder` holds the other results, and will hold the page."""
    report = Page(f"unmar report: {digest.name}", digest.finding(), cautions or digest.cautions())
    if folder is not None and (folder / _MOVIE).exists():
        report.markup(_PLAYER)
    report.figure(partial(_draw_activity, digest), "The share of each frame that is masked.", 2.8)
    examples = digest.examples()
    for number, frame, background, mask in examples[:: -(-len(examples) // 6)]:
        when = digest.when(number)
        panels = [
            (plain(when, 30), frame),
            ("Repaired" if digest.stack else "Background", background),
        ]
        if digest.stack:
            panels.append(("Size of the error", np.abs(frame.astype(int) - background)))
        else:
            panels.append(("Foreground", np.where(mask[..., None], frame, 235)))
        inches = float(np.clip(3.4 * mask.shape[0] / mask.shape[1], 1, 3.6)) + 0.4
        report.figure(partial(_draw_panels, panels), f"At {when}.", inches, 3, photo=True)
    return report


def _draw_activity(digest: Digest, ax: Axes) -> None:
    numbered = digest.stack or digest.names
    x = np.arange(len(digest.times)) if numbered else digest.times
    axes_or_new(ax).fill_between(x, 100 * np.array(digest.activity), color=BLUE, linewidth=0)
    ax.set(title="Activity", xlabel="image" if numbered else "seconds")
    ax.set(ylabel="% of the picture", ylim=(0, None))


def _draw_panels(panels: list[tuple[str, np.ndarray]], axes: Iterable[Axes]) -> None:
    for ax, (title, image) in zip(axes, panels, strict=True):
        ax.imshow(image[..., 0] if image.shape[2] == 1 else image, cmap="gray", vmin=0, vmax=255)
        ax.set(title=title, xticks=[], yticks=[])
