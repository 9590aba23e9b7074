"""The flags that say where `decompose` and `apply` work: in memory, on disk, a GPU or a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from unmar._blocks.cluster import active_client
from unmar._blocks.device import empty_on
from unmar._blocks.placement import Placement
from unmar._blocks.shared_file import as_dask
from unmar._errors import InputError
from unmar._linalg.arrays import Array

_CONNECT_SECONDS = 15
"""Half of Dask's own wait: a mistyped address should fail while the user still watches."""


@dataclass
class Workplace:
    memory: str | None = None
    scratch: Path | None = None
    device: str | None = None
    scheduler: str | None = None

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> "Workplace":
        """Take its own flags out of `flags`."""
        place = cls(**{item.name: flags.pop(item.name) for item in fields(cls)})
        if place.scheduler and place.device:
            raise InputError("--scheduler and --device do not go together: pass one.")
        if place.device not in (None, "cpu"):
            empty_on(place.device)  # fails before a long read
        return place

    @property
    def placement(self) -> Placement:
        return Placement(self.memory, self.scratch, self.device)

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
            client = Client(self.scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler} ({error}): check the address."
            ) from None
        with client:
            yield

    def spread(self, matrix: Array) -> Array:
        """An array or a source as the solver should get it."""
        if self.scheduler is None:
            return matrix
        import dask.array

        if isinstance(matrix, np.ndarray):
            return dask.array.from_array(matrix)
        return as_dask(matrix, active_client())
