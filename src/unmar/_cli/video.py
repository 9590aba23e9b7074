"""`unmar video`."""

from pathlib import Path
from typing import Any

from unmar._cli.run import Run
from unmar._imaging.export import NAMES, write_separation
from unmar._imaging.media.frames import Clip, open_clip
from unmar._imaging.stream import Settings
from unmar._report.page import Page


def run_video(
    source: str,
    output: Path,
    force: bool,
    start: float | None,
    stop: float | None,
    scale: float,
    **model: Any,
) -> None:
    inputs = filter(None, (source, model["region"], model["background"]))
    run = Run("video", output, force, NAMES, *inputs)
    separate_into(run, open_clip(source, start, stop, scale), **model)


def separate_into(run: Run, clip: Clip, kind: str, **model: Any) -> None:
    settings = Settings(kind, **model)
    finding: list[str] = []
    with run.results(finding) as folder:
        with run.working("Separating") as update:
            digest = write_separation(clip, settings, folder, update)
        finding += digest.finding()
        run.summary |= digest.summary()
        if settings.masks_only:
            report = Page(f"unmar report: {digest.name}", finding, run.cautions)
        else:
            from unmar._report.video import page  # its figures are slow to import and to draw

            report = page(digest, run.cautions, folder)
        report.write(folder / "report.html")
