"""The entry point, and how a failure reaches the user."""

import atexit
import gc
import io
import os
import signal
import sys

import click

from unmar import __version__
from unmar._cli import options
from unmar._cli.flags import imaging, sparse, tables
from unmar._cli.wording import with_flags
from unmar._errors import InputError
from unmar._linalg.memory import restrain_arrow


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="unmar")
def cli() -> None:
    """Find the structure in corrupted data."""


for command in (*tables.COMMANDS, *imaging.COMMANDS, *sparse.COMMANDS):
    cli.add_command(command)


def main(arguments: list[str] | None = None) -> int:
    """Run a command. Every failure becomes one sentence, unless UNMAR_DEBUG is set."""
    restrain_arrow()
    atexit.register(gc.freeze)  # or Python's last search for cycles takes a tenth of a short run
    gc.set_threshold(50_000)  # and its searches among the imported modules another twentieth
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # a console may lack the letters of a label
            stream.reconfigure(errors="backslashreplace")
    # A kill or a closed terminal ends the run as Ctrl-C does, unless it was started with nohup.
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    endings = [number for number in endings if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, signal.default_int_handler) for number in endings}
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
        command = cli.commands.get((arguments or sys.argv[1:])[0])
        print(f"Error: {options.printable(with_flags(_explain(error), command))}", file=sys.stderr)
        return 1
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out: pass a small --memory, with the table saved as NPY or Parquet."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    return f"unmar failed unexpectedly ({error!r}): set UNMAR_DEBUG=1 to see where, and report it."
