"""What every command does around its work: read, show progress, and keep notes for the report."""

import csv
import shlex
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from rich.console import Console
from rich.text import Text

from unmar import __version__
from unmar._blocks.scratch import disk_errors
from unmar._cli.options import printable
from unmar._cli.wording import with_flags
from unmar._convergence import Convergence
from unmar._errors import ConvergenceWarning, DataWarning, InputError
from unmar._labels import listing
from unmar._read.raw import Reading
from unmar._read.sniff.calendar import is_whole
from unmar._read.sniff.hints import suits_logarithms
from unmar._read.table import Table
from unmar._read.tables.load import load_table
from unmar._report.page import Page
from unmar._write.output import ResultFolder


def reading_from(flags: dict[str, Any]) -> Reading:
    """The reading flags as options."""
    flags = dict(flags)
    if flags.pop("no_header", False):
        if flags.get("header"):
            raise InputError("--header and --no-header contradict each other: pass one.")
        flags["header"] = False
    if (pivot := flags.get("pivot")) is not None:
        if flags.get("no_pivot"):
            raise InputError("--pivot and --no-pivot contradict each other: pass one.")
        flags["pivot"] = tuple(map(str.strip, next(csv.reader([pivot])))) or True
    elif flags.get("no_pivot"):
        flags["pivot"] = False
    flags["markers"] = flags.get("markers") is not False
    flags["columns"] = flags.get("columns") or None
    flags["labels"] = () if flags.get("labels") == ("none",) else flags.get("labels") or None
    return Reading(
        **{item.name: flags[item.name] for item in fields(Reading) if item.name in flags}
    )


def transform_from(flags: dict[str, Any], columns: list[str]) -> Any:
    """--log and --transform as the option `transform`."""
    return by_column(
        "transform", (*["log"] * flags["log"], *flags["transform"]), columns, str, "a name"
    )


def by_column(
    name: str,
    given: Iterable[str],
    columns: list[str],
    kind: Callable[[str], Any],
    form: str = "a number",
) -> Any:
    """The values [COLUMN=]X of a repeated flag as an option: None, one for all, or a mapping."""
    values = {}
    for item in given:
        column, _, value = item.rpartition("=")
        try:
            values[columns[columns.index(column)] if column else None] = kind(value)
        except ValueError:
            raise InputError(
                f"`{name}` takes {form}, alone or after "
                f'COLUMN=, not "{item}"; the columns are {listing(columns, 12)}.'
            ) from None
    if (usual := values.pop(None, None)) is None or not values:
        return values or usual
    return dict.fromkeys(columns, usual) | values


def _as_typed(context: click.Context, without: set[str]) -> list[str]:
    """The words of the command that is running, less some of its options."""
    words = ["unmar", str(context.info_name)]
    for parameter in context.command.params:
        name, flag = str(parameter.name), parameter.opts[0]
        if name in without or context.get_parameter_source(name) != ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        if isinstance(parameter, click.Argument):
            words.append(f"./{value}" if value[0] == "-" and value != "-" else value)
        elif isinstance(value, bool):
            words.append(flag if value else parameter.secondary_opts[0])
        else:
            for text in map(str, value if parameter.multiple else [value]):
                words += [flag, text]
    return words


class Run:
    """One run of a command. Results go to standard output, and progress to standard error."""

    def __init__(
        self, command: str, output: Path, force: bool, names: Iterable[str], *inputs: str
    ) -> None:
        self.folder = ResultFolder(output, [*names, "report.html"], map(Path, inputs), force)
        self.summary: dict[str, Any] = {"unmar": __version__, "command": command}
        self.advises: click.Command | None = None
        """The command whose flags the messages name, if it is not the one that runs."""
        self.notes: list[str] = []
        self.cautions: list[str] = []
        self._out, self._err = Console(soft_wrap=True), Console(stderr=True, soft_wrap=True)

    def _worded(self, lines: Iterable[str]) -> list[str]:
        command = self.advises or click.get_current_context().command
        return [with_flags(line, command) for line in lines]

    def say(self, line: str, style: str = "") -> None:
        self._out.print(Text(printable(line), style))

    def note(self, lines: Iterable[str]) -> None:
        for line in self._worded(lines):
            self.notes.append(line)
            self.say(line, "dim")

    def caution(self, lines: Iterable[str]) -> None:
        for line in self._worded(lines):
            self.cautions.append(line)
            self._err.print(Text(f"Warning: {printable(line)}", "yellow"))

    def read(self, file: Any, flags: dict[str, Any]) -> Table:
        """Read a table by the reading flags, and say how it was read."""
        with self.working("Reading"):
            table = load_table(file, reading_from(flags))
        self.describe(table)
        return table

    def describe(self, table: Table) -> None:
        """Say what the input is."""
        self.note(table.notes)
        self.caution(table.warnings)
        self.summary |= {"input": table.name, "shape": table.values.shape}

    def suggest_log(self, table: Table) -> None:
        """Warn of skewed values, and name the transform that can take them."""
        values = table.sample()
        if not suits_logarithms(values):
            return
        flag = "--transform log1p" if (values == 0).any() else "--log"
        line = (
            "The values are strongly skewed, so the large ones will look like outliers: "
            f"{flag} probably suits them better."
        )
        if is_whole(values[:1000]):
            line += " For counts with a sample in each row, --transform counts also evens totals."
        self.caution([line])

    @contextmanager
    def working(self, title: str) -> Iterator[Callable[[str], None]]:
        """Show a spinner, or now and then a line in a log, and turn warnings into cautions."""
        last = -float("inf")
        with warnings.catch_warnings(record=True) as caught, self._err.status(title) as status:
            warnings.simplefilter("always")

            def update(detail: str) -> None:
                nonlocal last
                if self._err.is_terminal:
                    status.update(Text(f"{title}: {detail}"))
                elif time.monotonic() > last + 5:
                    last = time.monotonic()
                    self._err.print(Text(f"{title}: {detail}"))

            yield update
        ours = (ConvergenceWarning, DataWarning)
        messages = (str(item.message) for item in caught if issubclass(item.category, ours))
        self.caution(dict.fromkeys(messages))

    def record(self, convergence: Convergence) -> None:
        fields = {name: value for name, value in asdict(convergence).items() if name != "history"}
        self.summary["convergence"] = {"converged": convergence.converged, **fields}

    def _with_review(self, name: str) -> str:
        """This command again, to follow the review that its page saves."""
        if self.advises is None:
            words = _as_typed(click.get_current_context(), without={"review", "force"})
        else:  # the demo, which saves its table with the results
            words = ["unmar", str(self.advises.name), str(self.folder.path / name)]
        return shlex.join([*words, "--review", "review.csv", "--force"])

    @contextmanager
    def reported(self, page: Page, name: str) -> Iterator[Path]:
        """`results` for the page of a result: add the input's name, the notes and the cautions."""
        page.title, page.finding = f"unmar report: {name}", self._worded(page.finding)
        page.cautions = [*self.cautions, *self._worded(page.cautions)]
        page.rerun = page.rerun and self._with_review(name)
        page.notes("How the file was read", self.notes)
        with self.results(page.finding) as folder:
            yield folder
            page.write(folder / "report.html")

    @contextmanager
    def results(self, finding: list[str]) -> Iterator[Path]:
        """Yield the folder to write to, then state the finding and where the report is.

        The lines of `finding` may be added while writing.
        """
        self.summary |= {"finding": finding, "notes": self.notes, "warnings": self.cautions}
        with (
            disk_errors(self.folder.path, "give -o a folder on another disk"),
            self.folder.writing(self.summary) as draft,
        ):
            yield draft
            finding[:] = self._worded(finding)
        self.say("")
        for number, line in enumerate(finding):
            self.say(line, "" if number else "bold")
        self.say("")
        self.say(f"Results are in {self.folder.path}")
        self.say(f"Report: {(self.folder.path / 'report.html').resolve()}")
