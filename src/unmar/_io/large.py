"""NPY and Parquet files that are too large to read whole, and results in the same formats."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmar._blocks.files import InParquet, block_format, index_columns, open_npy, open_parquet
from unmar._blocks.sources import Changed, Source
from unmar._errors import InputError
from unmar._io.columns import sort_columns
from unmar._io.numbers import likely_marker, marker_warning, numeric_markers
from unmar._io.raw import Raw, Reading
from unmar._io.table import Units
from unmar._labels import listing

_SAMPLE_CELLS = 2**18
_SAMPLED_COLUMNS = 16
_CARRIED_ROWS = 4096


@dataclass
class LargeTable(Units):
    """A file's numbers as a source of rows, and what a `Table` would say of them."""

    path: Path
    source: Source
    """In the model's units."""
    columns: list[str]
    stored: list[str] | None
    """The same columns' names in a Parquet file; None for an array."""
    labels: list[str]
    unused: list[str]
    order: list[str]
    """The stored names of all of these in the file's order."""
    log: bool
    key: list[str]
    """The first label column that tells the first rows apart, if there is one."""
    sample: np.ndarray
    """The first rows, in the file's units."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.name

    def with_unchanged_cells(
        self, parts: Iterable[np.ndarray], scratch: Path | None
    ) -> Iterator[np.ndarray]:
        """Fill the NaN cells of consecutive blocks from the file, where it has a usable value."""
        assert isinstance(self.source, Changed)
        source, start = self.source.staged(scratch), 0
        for part in parts:
            given = source.source.read(slice(start, start := start + len(part)))
            usable = ~np.isnan(source.change(given.astype(source.dtype)))
            yield np.where(np.isnan(part) & usable, given, part).astype(part.dtype, copy=False)

    def beside(self, names: list[str], parts: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Pair consecutive blocks of rows with the same rows of some stored columns, or None."""
        if not names:
            yield from ((part, None) for part in parts)
            return
        import pyarrow

        with open_parquet(self.path) as file:
            batches = file.iter_batches(_CARRIED_ROWS, columns=names)
            waiting: list[Any] = []
            for part in parts:
                while sum(len(batch) for batch in waiting) < len(part):
                    waiting.append(next(batches))
                carried = pyarrow.Table.from_batches(waiting).select(names)
                yield part, carried.slice(0, len(part))
                waiting = carried.slice(len(part)).to_batches()

    def write_parquet(
        self, path: Path, parts: Iterable[np.ndarray], whole: bool, group_bytes: int
    ) -> None:
        """Write values of the table's shape with its labels and, if `whole`, its other columns."""
        import pyarrow.parquet

        assert self.stored is not None
        others, writer = self.labels + self.unused * whole, None
        try:
            for values, carried in self.beside(others, _regrouped(parts, group_bytes)):
                arrays = dict(zip(self.stored, values.T, strict=True))
                arrays |= {name: carried[name] for name in others}
                group = pyarrow.table({name: arrays[name] for name in self.order if name in arrays})
                writer = writer or pyarrow.parquet.ParquetWriter(
                    path, group.schema, use_dictionary=others, write_statistics=False
                )
                writer.write_table(group, len(group))
        finally:
            if writer is not None:
                writer.close()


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


def count_cells(file: str) -> int | None:
    """The size of a plain NPY or Parquet table on disk, or None for any other input."""
    if file == "-" or (kind := block_format(Path(file))) is None:
        return None
    try:
        if kind == "npy":
            return int(np.prod(open_npy(Path(file), True).shape))
        with open_parquet(Path(file)) as stored:
            return int(stored.metadata.num_rows * stored.metadata.num_columns)
    except InputError:  # the ordinary reader takes more, and explains the rest
        return None


def open_large(path: Path, reading: Reading) -> LargeTable:
    """Sort the columns by the first rows, as `load_table` would, and read nothing else."""
    is_array = block_format(path) == "npy"
    if is_array:
        source: Source = open_npy(path, flatten=True)
        source = source.T if reading.transpose else source
        first = slice(0, min(max(_SAMPLE_CELLS // source.shape[1], 1), source.shape[0]))
        sample, stored = source.read(first), None
        names = order = [f"column {place + 1}" for place in range(source.shape[1])]
        places, labels, unused = list(range(len(names))), [], []
        key: list[str] = []
    else:
        body, order, index = _first_rows(path)
        kinds = sort_columns(Raw(body.copy(deep=False), order, "Parquet"), reading)
        kinds.numbers = [place for place in kinds.numbers if place not in index]
        kinds.labels = [*index, *(place for place in kinds.labels if place not in index)]
        numeric = [place for place, dtype in enumerate(body.dtypes) if dtype.kind in "iuf"]
        if worded := [order[place] for place in sorted(set(kinds.numbers) - set(numeric))]:
            raise InputError(
                f"{path.name} holds numbers as text in {listing(worded)}, which cannot be read in "
                "blocks: store them as numbers, or pass --exclude."
            )
        names, places = kinds.names, kinds.numbers
        if reading.wanted is not None:
            places = [names.index(name) for name in reading.wanted if name in names]
        stored, sample = [order[place] for place in places], body[places].to_numpy(float)
        source = InParquet(path, stored)
        labels = [order[place] for place in kinds.labels]
        key = [order[x] for x in kinds.labels if body[x].nunique() >= 0.9 * len(body)][:1]
        unused = [name for name in order if name not in {*labels, *stored}]
    markers = numeric_markers(reading.missing)
    if markers or reading.log:
        source = Changed(source, partial(_prepared, markers, reading.log))
    table = LargeTable(
        path,
        source,
        [names[place] for place in places],
        stored,
        labels,
        unused,
        order,
        reading.log,
        key,
        _prepared(markers, False, sample.astype(float)),
    )
    table.notes = [
        f"{path.name}: {'NPY array' if is_array else 'Parquet'}, read and written in blocks.",
        f"{source.shape[0]:,} rows and {source.shape[1]:,} columns of numbers.",
        *(
            f"{title}: {listing(x, 8)}."
            for title, x in (("Labels", labels), ("Left out", unused))
            if x
        ),
        *["Analysed in natural logarithms."] * reading.log,
    ]
    if marker := likely_marker(table.sample):
        table.warnings.append(marker_warning(*marker, f" of the first {len(sample):,} rows"))
    return table


def _first_rows(path: Path) -> tuple[pd.DataFrame, list[str], list[int]]:
    """With the columns' names, and the places of a pandas index. Each open column has buffers."""
    with open_parquet(path) as file:
        names = file.schema_arrow.names
        lines: dict[int, pd.Series] = {}
        if file.metadata.num_rows == 0 or len(set(names)) < len(names):
            raise InputError(f"{path.name} has no rows, or two columns of one name: mend it.")
        height = max(_SAMPLE_CELLS // len(names), 50)
        for start in range(0, len(names), _SAMPLED_COLUMNS):
            some = names[start : start + _SAMPLED_COLUMNS]
            batch = next(file.iter_batches(height, columns=some, use_threads=False))
            for place, name in enumerate(some, start):
                lines[place] = _as_series(batch[name])
                if lines[place].isna().all():
                    lines[place] = _first_values(file, name, lines[place])
        index = index_columns(file.schema_arrow)
    return pd.DataFrame(lines), names, [names.index(name) for name in index]


def _as_series(column: Any) -> pd.Series:
    return (
        column.cast("float64") if str(column.type).startswith("decimal") else column
    ).to_pandas()


def _first_values(file: Any, name: str, blank: pd.Series) -> pd.Series:
    """For a column that starts empty, as a sensor does that came later: rows that have values."""
    for batch in file.iter_batches(_SAMPLE_CELLS // 4, columns=[name], use_threads=False):
        if len(values := _as_series(batch[name]).dropna()):
            return values.reset_index(drop=True).reindex(blank.index)
    return blank


def _prepared(markers: list[float], log: bool, values: np.ndarray) -> np.ndarray:
    values = np.where(np.isin(values, np.array(markers, values.dtype)), np.nan, values)
    if log and (values <= 0).any():
        raise InputError(
            f"The table holds {values[values <= 0][0]:g}, which has no logarithm: pass --missing 0 "
            "if zeros are gaps, exclude the column, or leave out --log."
        )
    return np.log(values) if log else values
