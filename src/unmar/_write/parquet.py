"""Writing a matrix as Parquet, a row group at a time, beside its file's labels."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from unmar._read.tables.streamed import LargeParquet

_CARRIED_ROWS = 4096
"""Labels are copied in batches that stay small beside a row group, even of long text."""


def write_parquet(
    path: Path,
    table: LargeParquet,
    parts: Iterable[np.ndarray],
    whole: bool,
    corrected: Collection[int] = (),
) -> None:
    """Write blocks of rows with the labels.

    A `whole` table keeps all its columns, and the types of those that are not `corrected`.
    """
    import pyarrow.parquet

    others = [*table.labels, *table.unused] if whole else [*table.labels]
    schema, writer = table.stored.schema, None
    try:
        for values, carried in _beside(table, others, _regrouped(parts, table.group_bytes)):
            lines = dict(zip(table.values.columns, values.T, strict=True))
            if whole:
                kept = (x for place, x in enumerate(table.values.columns) if place not in corrected)
                lines |= {x: _as_stored(lines[x], schema.field(x).type) for x in kept}
            lines |= {other: carried[other] for other in others}
            group = pyarrow.table({x: lines[x] for x in schema.names if x in lines})
            # With its own record of the index and the types, pandas restores them.
            group = group.replace_schema_metadata(schema.metadata if whole else None)
            coded = True if values.dtype.kind == "i" else others
            writer = writer or pyarrow.parquet.ParquetWriter(
                path, group.schema, use_dictionary=coded, write_statistics=False
            )
            writer.write_table(group, len(group))
    finally:
        if writer is not None:
            writer.close()


def _beside(
    table: LargeParquet, names: list[str], parts: Iterable[Any]
) -> Iterator[tuple[Any, Any]]:
    """Pair consecutive blocks of rows with the same rows of some stored columns, or None."""
    if not names:
        yield from ((part, None) for part in parts)
        return
    import pyarrow

    batches = table.stored.batches(names, _CARRIED_ROWS)
    waiting: list[Any] = []
    for part in parts:
        while sum(len(batch) for batch in waiting) < len(part):
            waiting.append(next(batches))
        carried = pyarrow.Table.from_batches(waiting)
        yield part, carried.slice(0, len(part))
        waiting = carried.slice(len(part)).to_batches()


def _as_stored(line: np.ndarray, kind: Any) -> Any:
    import pyarrow

    return pyarrow.array(line, from_pandas=True).cast(kind, safe=False)


def _regrouped(parts: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same rows in column-major groups of about `size` bytes. The buffer is reused."""
    group, filled = None, 0
    for part in parts:
        if group is None:
            group = np.empty((max(size // part[0].nbytes, 1), part.shape[1]), part.dtype, "F")
        while len(part):
            taken = min(len(group) - filled, len(part))
            group[filled : filled + taken], part = part[:taken], part[taken:]
            filled = (filled + taken) % len(group)
            if filled == 0:
                yield group
    if group is not None and filled:
        yield group[:filled]
