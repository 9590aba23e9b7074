"""The commands and their flags. The work is imported only once a command runs."""

import os
import signal
import sys
from typing import Any

import click

from unmar import __version__
from unmar._cli import options
from unmar._errors import InputError
from unmar._linalg.memory import restrain_arrow


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="unmar")
def cli() -> None:
    """Find the structure in corrupted data."""


@cli.command()
@click.argument("file")
@options.output()
@click.option(
    "--rank", type=click.IntRange(0), help="The number of components; by default from the data."
)
@click.option(
    "--threshold", type=float, help="Flag cells with a z-score beyond this.  [default: 4]"
)
@click.option(
    "--period", metavar="N|SPAN", help="Fold a time series: a number of steps, or 1d, 1w and so on."
)
@click.option("--nonnegative", is_flag=True, help="True values cannot be negative.")
@click.option(
    "--detection-limit",
    multiple=True,
    metavar="[COLUMN=]X",
    help="Values below X are only known to be below it; may be repeated.",
)
@click.option("--exact", is_flag=True, help="Solve Principal Component Pursuit, with a proof.")
@click.option("--lam", type=float, help="With --exact: the weight of the sparse part.")
@click.option("--noise-std", type=float, help="With --exact: the level of the dense noise.")
@click.option("--tol", type=float, help="The tolerance.  [default: 0.1, or 1e-6 with --exact]")
@click.option("--max-iter", type=click.IntRange(1), help="The most iterations.")
@click.option("--checkpoint", metavar="DIR", help="Save progress here, and continue from it.")
@options.workplace
@options.reading
def decompose(**flags: Any) -> None:
    """Find the bad cells and rows of a table, and clean it.

    FILE is CSV or other text, a workbook, Parquet, NPY, NPZ or MAT, or - for standard input.
    """
    from unmar._cli.tables import run_decompose

    run_decompose(**flags)


@cli.command()
@click.argument("model")
@click.argument("file")
@options.output()
@options.workplace
@options.reading
def apply(**flags: Any) -> None:
    """Judge the rows of a new table with a saved model.

    MODEL is the model.json of an earlier run. Columns are matched by name.
    """
    from unmar._cli.tables import run_apply

    run_apply(**flags)


@cli.command()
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
def video(**flags: Any) -> None:
    """Split a video into background and foreground, or repair a stack of images.

    INPUT is a video, a folder of images, a multi-page TIFF, or an NPY, NPZ or MAT file.
    """
    from unmar._cli.video import run_video

    run_video(**flags)


@cli.command("sparse-mean")
@options.sparse("filter", "sdp", "threshold")
@click.option(
    "--reference", metavar="X|FILE", help="The usual value, or a table of controls.  [default: 0]"
)
@options.reading
def sparse_mean(**flags: Any) -> None:
    """Find the few features whose mean has moved, despite bad samples."""
    _run_sparse("sparse-mean", flags)


@cli.command("sparse-pca")
@options.sparse("filter", "sdp")
@click.option("--n-components", type=click.IntRange(1), default=1, show_default=True)
@click.option(
    "--scale/--no-scale", default=None, help="Use correlations or covariances; by default chosen."
)
@click.option("--rho", type=float, help="With sdp: the component's excess variance.")
@options.reading
def sparse_pca(**flags: Any) -> None:
    """Find the leading features and the bad samples of a table."""
    _run_sparse("sparse-pca", flags)


@cli.command()
@options.sparse("count", "sdp")
@click.option("--alpha", type=float, default=0.05, show_default=True, help="The false-alarm rate.")
@options.reading
def detect(**flags: Any) -> None:
    """Test whether a table has a sparse component at all."""
    _run_sparse("detect", flags)


def _run_sparse(command: str, flags: dict[str, Any]) -> None:
    from unmar._cli.sparse import run_sparse

    run_sparse(command, **flags)


@cli.command()
@options.output()
@click.option(
    "--full/--quick", default=False, help="The full sizes take many minutes.  [default: quick]"
)
@click.option(
    "--only", multiple=True, metavar="NAME", help="Run just this experiment; may be repeated."
)
def reproduce(**flags: Any) -> None:
    """Draw the claims of the two source papers, with their numbers."""
    from unmar._cli.reproduce import run_reproduce

    run_reproduce(**flags)


@cli.command()
@options.output("unmar-demo")
@click.option("--video", is_flag=True, help="Separate a generated street scene instead.")
def demo(**flags: Any) -> None:
    """Clean a generated sensor table and write its report."""
    from unmar._cli.demo import run_demo

    run_demo(**flags)


def main(arguments: list[str] | None = None) -> int:
    """Run a command. Every failure becomes one sentence, unless UNMAR_DEBUG is set."""
    restrain_arrow()
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(cli.main(arguments, "unmar", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        print("Interrupted: no results were written.", file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get("UNMAR_DEBUG"):
            raise
        print(f"Error: {options.printable(_explain(error))}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out: pass a small --memory, with the table saved as NPY or Parquet."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    return f"unmar failed unexpectedly ({error!r}): set UNMAR_DEBUG=1 to see where, and report it."
