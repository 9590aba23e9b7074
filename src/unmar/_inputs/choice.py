"""Which of a file's sheets or arrays is the table."""

import warnings
from collections.abc import Mapping

from unmar._errors import DataWarning, InputError
from unmar._labels import listing

CLEAR_LEAD = 3
"""A sheet or array is the table if it has this many times the numbers of any other."""


def choose(
    sizes: Mapping[str, float], wanted: str | int | None, file: str, word: str
) -> tuple[str, str]:
    """The one that was asked for, or else the one with most of the numbers.

    With its name comes a clause on those that were passed over unasked, if there are any.
    """
    names = list(sizes)
    if wanted is not None:
        if (name := str(wanted).lstrip("/")) in sizes:
            return name, ""
        if name.isdigit() and 1 <= int(name) <= len(names):
            return names[int(name) - 1], ""
        raise InputError(f'{file} has no {word} "{wanted}": choose from {_quoted(names)}.')
    if not any(sizes.values()):
        raise InputError(f"{file} has no {word} with a table of numbers.")
    best = max(sizes, key=sizes.__getitem__)
    others = [name for name in names if name != best and sizes[name]]
    if any(CLEAR_LEAD * sizes[name] > sizes[best] for name in others):
        raise InputError(
            f"{file} has several {word}s with data: pass `sheet` with one of {_quoted(names)}."
        )
    if not others:
        return best, ""
    return best, f'{file} holds {_quoted(others)} beside "{best}"'


def as_notes(passed_over: str) -> list[str]:
    """What `choose` passed over, with the way to it."""
    return [f"{passed_over}: to read another, name it in `sheet`."] if passed_over else []


def warn_of_choice(passed_over: str) -> None:
    """For a call that takes a path, and has neither notes nor a `sheet`."""
    if passed_over:
        message = f"{passed_over}, which is used: to use another, load it and pass that."
        warnings.warn(message, DataWarning, stacklevel=4)


def _quoted(names: list[str]) -> str:
    return listing([f'"{name}"' for name in names], 12)
