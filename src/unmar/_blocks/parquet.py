"""A Parquet file, or a folder of parts, as one table that is read page by page."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from unmar._errors import InputError
from unmar._extras import optional
from unmar._linalg.memory import restrain_arrow

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def parquet_parts(folder: Path) -> list[Path]:
    """A folder's files in the order of their numbers, if they are Parquet. Otherwise none."""

    def numbered(path: Path) -> list[Any]:
        return [int(x) if x.isdigit() else x for x in re.split(r"(\d+)", str(path))]

    parts = []
    for path in folder.rglob("*"):
        # Writers keep their checksums and marks of success under such names.
        if path.is_file() and not any(x[0] in "._" for x in path.relative_to(folder).parts):
            with path.open("rb") as file:
                if file.read(4) != b"PAR1":
                    return []
            parts.append(path)
    return sorted(parts, key=numbered)


class ParquetTable:
    """`schema` has the stored columns, then the keys in folder names such as site=7, as text."""

    def __init__(self, content: Any, name: str | None = None) -> None:
        restrain_arrow()
        pyarrow = optional("pyarrow", "Reading Parquet", "parquet")
        self.name = name or str(content)
        content = content.resolve() if isinstance(content, Path) else content
        self._parts: dict[Any, dict[str, str | None]] = {content: {}}
        if isinstance(content, Path) and content.is_dir():
            if (content / "_delta_log").exists():
                raise InputError(f"{self.name} is a Delta table, with old parts: export it first.")
            self._parts = {
                part: _keys(part.relative_to(content)) for part in parquet_parts(content)
            }
        schemas, self._heights = [], []
        for part in self._parts:
            with self._opened(part) as file:
                schemas.append(file.schema_arrow)
                self._heights.append(file.metadata.num_rows)
        self.height = sum(self._heights)
        if len(set(schemas[0].names)) < len(schemas[0].names):
            raise InputError(f"{self.name} has two columns of one name: rename one.")
        with self._explained():
            self.schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
        keys = dict.fromkeys(key for found in self._parts.values() for key in found)
        for key in (key for key in keys if key not in self.schema.names):
            self.schema = self.schema.append(pyarrow.field(key, pyarrow.string()))
        listed = (self.schema.pandas_metadata or {}).get("index_columns", [])
        self.index = [name for name in self.schema.names if name in listed or name in keys]
        """The columns that hold a pandas index or the folders' keys."""
        self.counter = next((x for x in listed if isinstance(x, dict) and len(schemas) == 1), None)
        """The name, start and step of an evenly spaced pandas index, which has no column."""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import pyarrow

        try:
            yield
        except (pyarrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            raise InputError(f"{self.name} cannot be read ({error}): save it again.") from None

    @contextmanager
    def _opened(self, part: Any) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with self._explained(), ParquetFile(part, buffer_size=2**16, pre_buffer=False) as file:
            yield file

    def batches(self, names: Sequence[str], size: int, rows: slice | None = None) -> Iterator[Any]:
        """Some columns, in Arrow batches of at most `size` consecutive rows."""
        import pyarrow

        wanted, row = rows or slice(0, self.height), 0
        schema = pyarrow.schema([self.schema.field(name) for name in names])
        for (part, keys), height in zip(self._parts.items(), self._heights, strict=True):
            first, row = row, row + height
            if not (height and first < wanted.stop and row > wanted.start):
                continue
            with self._opened(part) as file:
                sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
                starts = first + np.cumsum([0, *sizes])
                groups = np.flatnonzero((starts[:-1] < wanted.stop) & (starts[1:] > wanted.start))
                stored = set(file.schema_arrow.names)
                present, at = [name for name in names if name in stored], int(starts[groups[0]])
                for batch in file.iter_batches(size, groups.tolist(), present, False):
                    low, high = max(wanted.start - at, 0), min(wanted.stop - at, len(batch))
                    at += len(batch)
                    if low < high:
                        lines = [
                            batch[x.name][low:high].cast(x.type)
                            if x.name in stored
                            else pyarrow.repeat(
                                pyarrow.scalar(keys.get(x.name), x.type), high - low
                            )
                            for x in schema
                        ]
                        yield pyarrow.RecordBatch.from_arrays(lines, schema=schema)

    def column(self, name: str) -> Any:
        import pyarrow

        pieces = [batch[0] for batch in self.batches([name], 2**20)]
        return pyarrow.chunked_array(pieces, self.schema.field(name).type)


def _keys(path: Path) -> dict[str, str | None]:
    pairs = (unquote(folder).partition("=") for folder in path.parent.parts)
    return {key: None if value == _NULL_KEY else value for key, sign, value in pairs if sign}
