"""The flags that say where `decompose` and `apply` work: in memory, on disk, a GPU or a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks.cluster import as_dask
from unmar._blocks.device import empty_on
from unmar._blocks.files import block_format
from unmar._blocks.placement import Placement
from unmar._cli.run import Run
from unmar._errors import InputError
from unmar._io.large import count_cells
from unmar._linalg.memory import budget_bytes

_WHOLE_BYTES_PER_CELL = 80
"""What a run takes that holds the table, its parts and their text."""
_CONNECT_SECONDS = 15


@dataclass
class Workplace:
    memory: str | None = None
    scratch: Path | None = None
    device: str | None = None
    scheduler: str | None = None
    _client: Any = None

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> "Workplace":
        """Take its own flags out of `flags`."""
        place = cls(**{item.name: flags.pop(item.name) for item in fields(cls)[:-1]})
        if place.scheduler and place.device:
            raise InputError("--scheduler and --device do not go together: pass one.")
        if place.device not in (None, "cpu"):
            empty_on(place.device)  # fails before a long read
        return place

    @property
    def budget(self) -> int:
        return budget_bytes(self.memory)

    @property
    def placement(self) -> Placement:
        return Placement(self.memory, self.scratch, self.device)

    def reads_in_blocks(self, run: Run, file: str, flags: dict[str, Any]) -> bool:
        """Whether the file is too large to read whole, and can be read otherwise."""
        budget, cells = self.budget, count_cells(file)
        if cells is None:
            if self.memory and Path(file).is_file() and 8 * Path(file).stat().st_size > budget:
                run.caution(
                    ["Only NPY and Parquet are read in blocks, so --memory limits just the solver."]
                )
            return False
        if cells * _WHOLE_BYTES_PER_CELL <= budget:
            return False
        parquet = block_format(Path(file)) == "parquet"
        whole_only = (
            ("period", "transpose") if parquet else ("period", "columns", "exclude", "labels")
        )
        given = [name for name in whole_only if flags.get(name)]
        if given and self.memory:
            raise InputError(f"--{given[0]} needs the whole table in memory: raise --memory.")
        return not given

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Hold the connection to the scheduler, if one is named."""
        if self.scheduler is None:
            yield
            return
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                '--scheduler needs Dask: run `pip install "dask[array,distributed]"`.'
            ) from None
        try:
            self._client = Client(self.scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler} ({error}): check the address."
            ) from None
        with self._client:
            yield

    def spread(self, matrix: Any) -> Any:
        """An array or a source as the solver should get it."""
        if self._client is None:
            return matrix
        import dask.array

        if isinstance(matrix, np.ndarray):
            return dask.array.from_array(matrix)
        return as_dask(matrix, self._client)
