"""The commands for tables."""

from typing import Any

import click

from unmar._cli import options


class _FloatOrAuto(click.types.FloatParamType):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return value if value == "auto" else super().convert(value, param, ctx)


_cleaning = options.together(
    click.option(
        "--repair",
        metavar="WHAT",
        help="What cleaning changes. cells: gaps and bad cells. gaps: only those. all: every "
        "flagged cell too. blank: empty the bad cells and fill nothing. Or kinds of event to "
        "replace beside the bad cells, such as stuck,outage.  [default: cells, or the model's]",
    ),
    click.option(
        "--review",
        metavar="FILE",
        help="Follow these decisions: a CSV saved from the report, or events.csv with its "
        "decision column filled in.",
    ),
    click.option(
        "--limit",
        multiple=True,
        metavar="[COLUMN=]LOW:HIGH",
        help="Values outside are bad, and no fill goes outside, as in ph=0:14 or flow=0:. May be "
        "repeated.",
    ),
    click.option(
        "--protect",
        multiple=True,
        metavar="COLUMN",
        help="Never change this column; may be repeated.",
    ),
)


@click.command()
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
@options.transform
@click.option(
    "--ordered/--no-ordered",
    default=None,
    help="Whether the rows are in time order.  [default: if their labels are times]",
)
@_cleaning
@click.option("--nonnegative", is_flag=True, help="True values cannot be negative.")
@click.option(
    "--detection-limit",
    multiple=True,
    metavar="[COLUMN=]X",
    help="Values below X are only known to be below it; may be repeated.",
)
@click.option("--exact", is_flag=True, help="Solve Principal Component Pursuit, with a proof.")
@click.option("--lam", type=float, help="With --exact: the weight of the sparse part.")
@click.option(
    "--weights",
    metavar="FILE",
    help="With --exact: a table like FILE, of the trust in each cell. 0 is a gap.",
)
@click.option(
    "--errors",
    type=click.Choice(["cells", "rows", "columns"]),
    help="With --exact: what is corrupted as a whole.  [default: cells]",
)
@click.option(
    "--noise-std",
    type=_FloatOrAuto(),
    metavar="X|auto",
    help="With --exact: the level of the dense noise, or auto if it is unknown.",
)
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


@click.command()
@click.argument("model")
@click.argument("file")
@options.output()
@_cleaning
@click.option("--fail-on-events", is_flag=True, help="Exit with status 3 if an event is an alarm.")
@click.option(
    "--alarm-kinds",
    metavar="KINDS",
    help="With --fail-on-events: fail on all events of just these kinds, such as stuck,empty.",
)
@click.option(
    "--alarm-columns",
    multiple=True,
    metavar="COLUMNS",
    help="With --fail-on-events: fail only on events in these columns.",
)
@options.workplace
@options.reading
def apply(**flags: Any) -> int:
    """Judge the rows of a new table with a saved model.

    MODEL is the model.json of an earlier run. Columns are matched by name.
    """
    from unmar._cli.tables import run_apply

    return 3 if run_apply(**flags) else 0


@click.command()
@options.output("unmar-demo")
@click.option("--video", is_flag=True, help="Separate a generated street scene instead.")
def demo(**flags: Any) -> None:
    """Clean a generated sensor table and write its report."""
    from unmar._cli.demo import run_demo

    run_demo(decompose, **flags)


COMMANDS = (decompose, apply, demo)
