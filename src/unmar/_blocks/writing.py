"""Writing one file so that it appears whole or not at all."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks.scratch import disk_errors
from unmar._errors import InputError


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Yield a draft's path. The draft replaces `path` unless there is an error."""
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}: make it, or write somewhere else.")
    with (
        disk_errors(path.parent, "write somewhere else"),
        tempfile.TemporaryDirectory(prefix=".unmar-", dir=path.parent) as folder,
    ):
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


def write_npy(path: Path, parts: Iterable[np.ndarray], shape: Any, by_column: bool) -> None:
    """Write a matrix from consecutive blocks of its rows, or of its transpose's."""
    with drafted(path) as draft, draft.open("wb") as file:
        for number, part in enumerate(parts):
            if number == 0:
                header = {"descr": part.dtype.str, "fortran_order": by_column, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(part).data)
