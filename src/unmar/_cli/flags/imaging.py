"""The commands for video and images."""

from typing import Any

import click

from unmar._cli import options


@click.command()
@click.argument("source", metavar="INPUT")
@options.output()
@click.option(
    "--start", type=float, help="Where to begin: seconds in a video, or an image's position from 0."
)
@click.option("--stop", type=float, help="Where to end, likewise.")
@click.option(
    "--scale",
    type=float,
    default=1.0,
    show_default=True,
    help="Shrink the frames by this factor first.",
)
@click.option(
    "--kind",
    type=click.Choice(["auto", "video", "stack"]),
    default="auto",
    show_default=True,
    help="A stack is a set of views in no order.",
)
@click.option(
    "--sensitivity",
    type=float,
    default=1.0,
    show_default=True,
    help="Above 1, find fainter objects.",
)
@click.option("--region", metavar="IMAGE", help="An image that is not black where objects count.")
@click.option("--background", metavar="IMAGE", help="An image of the empty scene.")
@click.option("--masks-only", is_flag=True, help="Write no other films or pictures: far faster.")
def video(**flags: Any) -> None:
    """Split a video into background and foreground, or repair a stack of images.

    INPUT is a video, a folder of images, or a TIFF, HDF5, NPY, NPZ or MAT file.
    """
    from unmar._cli.video import run_video

    run_video(**flags)


@click.command()
@click.argument("source", metavar="INPUT")
@options.output()
@click.option(
    "--defects",
    type=click.Choice(["pixels", "scratches"]),
    default="pixels",
    show_default=True,
    help="Scratches adds thin lines, dust and bad columns, and may take details like them.",
)
@click.option("--mask", metavar="IMAGE", help="An image that is not black on pixels to fill.")
@click.option(
    "--sensitivity",
    type=float,
    default=1.0,
    show_default=True,
    help="Above 1, find fainter defects. At 0, fill only the mask.",
)
def image(**flags: Any) -> None:
    """Remove specks and hot pixels from one image, and on request scratches and dust.

    INPUT is an image or an NPY file. No other pixel changes, nor the colour space or resolution.
    """
    from unmar._cli.image import run_image

    run_image(**flags)


COMMANDS = (video, image)
