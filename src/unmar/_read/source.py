"""Getting at a file's bytes, and refusing what cannot fit in memory before trying."""

import bz2
import gzip
import io
import lzma
import mmap
import os
import re
import sys
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from unmar._blocks.files import SIGNATURES, block_format
from unmar._errors import InputError
from unmar._inputs import containers
from unmar._linalg.memory import free_bytes, in_words

Kind = Literal["text", "workbook", "parquet", "npy", "npz", "mat", "container"]
Text = bytes | mmap.mmap

SWELLING = 200
"""A compressed file may unpack to this many times its size, or to `ANY_SWELLING` bytes."""
ANY_SWELLING = 128 * 10**6
COPIES = 4
"""A run holds about this many float64 copies of its input."""

_PACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
_BROKEN = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
_KINDS: dict[bytes, Any] = {
    b"\xd0\xcf\x11\xe0": "workbook",
    b"MATLAB ": "mat",
    **SIGNATURES,
}
_UNREAD = {
    rb"%PDF-": "a PDF document",
    rb"SQLite format": "an SQLite database",
    rb"ARROW1|FEA1": "an Arrow or Feather file",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"\0{12}\xc2\xea|HEADER RECORD\*{7}": "a SAS file",
    rb"RDX\d\n|X\n\0\0": "an R data file",
    rb"\x80[\x02-\x05]": "a Python pickle, which could run code",
    rb"SIMPLE  =": "a FITS file",
    rb"GRIB[\0-\x08\xff]": "a GRIB file",
    rb"\x0e\x03\x13\x01": "an HDF4 file",
    rb"TDSm": "a TDMS file",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*": "an image",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "XML or HTML",
}
"""Formats that people try, so that the refusal can say what the file is."""
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
_MOST_MESS = 1.5
"""The detector's default of 0.2 rejects short Western headers, whose capitals scored up to 1.2."""
_OTHER_SCRIPT = re.compile(
    rb"[\xa1-\xff]{4}|[\x81-\x9f][^\n][\x81-\x9f][^\n][\x81-\x9f][\x40-\xff]"
)
"""Words of Korean, Chinese, Cyrillic or Japanese. The detector's score for these falls with the
file's length, as the numbers dilute it, and Western words have no such runs."""


@dataclass(frozen=True)
class Source:
    """A file or folder on disk, or bytes that came from a pipe or were unpacked."""

    name: str
    kind: Kind
    content: Path | bytes

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def open(self) -> IO[bytes]:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb")


def open_source(path: Any) -> Source:
    """Recognise a path, "-" for standard input, or an open file by its content."""
    if hasattr(path, "read") or os.fspath(path) == "-":
        stream = path if hasattr(path, "read") else sys.stdin.buffer
        name = Path(str(getattr(stream, "name", "input"))).name.replace("<stdin>", "standard input")
        return _recognise(name, _read_limited(stream, name, None))
    path = Path(path)
    if not path.exists():
        raise InputError(f"There is no file {path}: check the name and the folder.")
    if containers.is_zarr(path):
        return Source(path.name, "container", path)
    if path.is_dir() and block_format(path):
        return Source(path.name, "parquet", path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, but not of Parquet or Zarr: name a file in it.")
    if path.is_file():
        return _recognise(path.name, path)
    with path.open("rb") as pipe:
        return _recognise(path.name, _read_limited(pipe, path.name, None))


def _recognise(name: str, content: Path | bytes, packed: bool = False) -> Source:
    source = Source(name, "text", content)
    with source.open() as file:
        start = file.read(16)
        file.seek(0)
        try:
            for magic, unpack in _PACKERS.items():
                if start.startswith(magic) and not packed:
                    return _recognise(name, _read_limited(unpack(file), name, source.size), True)
            if start.startswith(b"PK\x03\x04"):
                return _recognise_zip(source, zipfile.ZipFile(file), packed)
        except _BROKEN as error:
            raise InputError(f"{name} cannot be unpacked ({error}): get a whole copy.") from None
    if not start:
        raise InputError(f"{name} is empty.")
    if containers.is_container(content):
        return Source(name, "container", content)
    kind: Kind = next((kind for magic, kind in _KINDS.items() if start.startswith(magic)), "text")
    return Source(name, kind, content)


def _recognise_zip(source: Source, archive: zipfile.ZipFile, packed: bool) -> Source:
    members = [item for item in archive.infolist() if not item.is_dir()]
    members = [item for item in members if not item.filename.startswith("__MACOSX")]
    names = [item.filename for item in members]
    check_swelling(source.name, sum(item.file_size for item in members), source.size)
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        check_fits(source.name, 3 * sum(item.file_size for item in members))
        return Source(source.name, "workbook", source.content)
    if all(name.endswith(".npy") for name in names):
        return Source(source.name, "npz", source.content)
    if len(members) > 1 or packed:
        raise InputError(f"{source.name} is an archive of {len(members)} files: unpack the table.")
    unpacked = _read_limited(archive.open(members[0]), source.name, source.size)
    return _recognise(source.name, unpacked, True)


def _read_limited(stream: Any, name: str, packed_size: int | None) -> bytes:
    whole, free = io.BytesIO(), free_bytes()
    while chunk := stream.read(2**24):
        whole.write(chunk.encode() if isinstance(chunk, str) else chunk)
        if packed_size is not None:
            check_swelling(name, whole.tell(), packed_size)
        check_fits(name, 4 * whole.tell(), free)
    return whole.getvalue()


def check_swelling(name: str, size: float, packed_size: int) -> None:
    """Refuse a compressed file that unpacks to far more than its size."""
    limit = max(SWELLING * packed_size, ANY_SWELLING)
    if size > limit:
        raise InputError(
            f"{name} unpacks to more than the limit of {in_words(limit)} ({SWELLING} times its "
            f"size, and at least {in_words(ANY_SWELLING)}): if you trust it, unpack it or save it "
            "uncompressed first."
        )


def check_fits(name: str, need: float, free: int | None = None) -> None:
    """Refuse an input that needs more memory than is free."""
    free = free_bytes() if free is None else free
    if need > free:
        raise InputError(
            f"{name} needs at least {in_words(need)} of memory, and {in_words(free)} is free: "
            "save it as NPY or Parquet, which `unmar decompose`, `pcp` and `decompose` "
            "read in blocks."
        )


def utf8_bytes(source: Source, encoding: str | None) -> tuple[Text, str]:
    """The text as UTF-8 with "\\n" or "\\r\\n" line ends, and the encoding that it had.

    A large file that needs no change is mapped, not read.
    """
    check_fits(source.name, 4 * source.size)
    with source.open() as file:
        mapped = isinstance(source.content, Path) and source.size > 2**22
        data: Text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mapped else file.read()
    for signature, kind in _UNREAD.items():
        if re.match(signature, data[:64]):
            raise _not_a_table(source.name, f"is {kind}")
    if encoding is None and data.find(b"\0") < 0 and np.frombuffer(data, np.uint8).max() < 128:
        encoding = "ASCII"
    else:
        text, encoding = _decoded(data[:], encoding, source.name)
        # Instruments pad their fields with zero bytes, as do loggers that lose power.
        data = text.lstrip("\ufeff").replace("\0", "").encode()
    start = data[: 2**20]
    if start.count(b"\r") > 2 * start.count(b"\n"):
        data = data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, encoding


def _decoded(data: bytes, encoding: str | None, name: str) -> tuple[str, str]:
    if encoding is not None:
        try:
            return data.decode(encoding), encoding
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{name} cannot be read as {encoding} ({error}): pass another `encoding`."
            ) from None
    with suppress(UnicodeError):
        if data.count(0, 0, 2**16) < 0.2 * min(len(data), 2**16):  # UTF-16 digits are half zeros
            return _unless_binary(data.decode(), name), "UTF-8"
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=_ENCODINGS, threshold=_MOST_MESS).best()
    found = best.encoding.replace("latin_1", "cp1252") if best else "cp1252"
    text = _unless_binary(data.decode(found, "replace"), name)
    if not best or not re.search(r"\d", text) or (found == "cp1252" and _OTHER_SCRIPT.search(data)):
        if 0 in data:
            raise _not_a_table(name, "holds binary data")
        raise InputError(
            f"{name} is not in UTF-8, UTF-16 or a Western encoding: pass its `encoding`, such as "
            "cp949 for Korean, cp932 for Japanese, gbk for Chinese or cp1251 for Cyrillic."
        )
    return text, found.upper().replace("_", "-") if "utf" in found else found


def _unless_binary(text: str, name: str) -> str:
    start = text[: 2**16]
    if len(re.findall("[\x01-\x08\x0e-\x19]", start)) > 0.01 * len(start):  # random bytes: 8%
        raise _not_a_table(name, "holds binary data")
    return text


def _not_a_table(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} {cause}, and not a table that unmar can read: save it as CSV, xlsx, Parquet, NPY, "
        "HDF5 or NetCDF."
    )
