"""The file that holds a store: a header, the arrays as they lie in memory, and a JSON manifest.

The header is the magic bytes, then the manifest's offset, length and CRC-32, little-endian. The
manifest comes last, so a file that was cut short anywhere is told from its size alone. Every
version keeps this header, and its number in the manifest. The manifest's ``checksums`` list each
array's name, place and CRC-32. A store without them is as valid, but cannot be verified.
"""

import json
import math
import mmap
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from workbench._writing import replacing
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.findings.limits import memory_limit
from workbench.graph.arrays import Array
from workbench.graph.chunking import progress
from workbench.graph.objects import decode_objects, encode_objects

VERSION = 1
MAGIC = b"\x89WBGRAPH"
HEADER = struct.Struct("<8sQQI")
ALIGNMENT = 64

Entry = dict[str, Any]
"""Where an array lies: its ``dtype``, ``shape``, ``offset`` and ``bytes``."""


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is a file that starts as a store does. It may still be damaged."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def damaged(path: Path, reason: str) -> WorkbenchError:
    return refusal(
        "unreadable-file",
        f"The store {path} is damaged: {reason}.",
        cause="A copy or a download may have been cut short or corrupted.",
        fixes=[Fix("Copy it again, or save the graph again", f"graph.save({str(path)!r})")],
    )


class Writer:
    """Appends arrays to a new file. Their entries go wherever the caller likes in ``manifest``."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.manifest: dict[str, Any] = {"version": VERSION, "checksums": []}
        file.write(bytes(HEADER.size))

    def add(self, name: str, array: Array) -> Entry:
        plain = array.dtype.kind in "biufcmMSU"
        data = array.ravel().view(np.uint8).data if plain else encode_objects(array, name)
        self.file.write(bytes(-self.file.tell() % ALIGNMENT))
        offset = self.file.tell()
        self.file.write(data)
        self.manifest["checksums"].append([name, offset, len(data), zlib.crc32(data)])
        dtype = array.dtype.str if plain else "json"
        return {"dtype": dtype, "shape": array.shape, "offset": offset, "bytes": len(data)}

    def finish(self) -> None:
        text, offset = json.dumps(self.manifest).encode(), self.file.tell()
        self.file.write(text)
        self.file.seek(0)
        self.file.write(HEADER.pack(MAGIC, offset, len(text), zlib.crc32(text)))


@contextmanager
def writing(path: Path) -> Iterator[Writer]:
    """Write beside ``path``, and take its place only once the file is complete."""
    with replacing(path, "a graph store", is_store) as file:
        yield (writer := Writer(file))
        writer.finish()


class Reader:
    """A mapped store. The mapping lasts as long as any array from it."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        if not is_store(self.path):
            raise refusal("unreadable-file", f"There is no graph store at {path}.")
        with self.path.open("rb") as file:
            self._status = os.fstat(file.fileno())
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if len(self._mapping) > memory_limit() and hasattr(mmap, "MADV_RANDOM"):
            self._mapping.madvise(mmap.MADV_RANDOM)  # reading ahead would only evict pages in use
        self.manifest = self._read_manifest()

    def _read_manifest(self) -> dict[str, Any]:
        size = len(self._mapping)
        if size < HEADER.size:
            raise damaged(self.path, f"it is truncated to {size} bytes")
        _, offset, length, checksum = HEADER.unpack_from(self._mapping)
        if size < offset + length:
            raise damaged(self.path, f"it is truncated to {size:,} of {offset + length:,} bytes")
        text = self._mapping[offset : offset + length]
        try:
            manifest = json.loads(text)
            version = int(manifest["version"])
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(self.path, "its manifest cannot be read") from error
        if version > VERSION:
            raise refusal(
                "unreadable-file",
                f"The store {self.path} is of version {version}, "
                f"but this workbench reads stores up to version {VERSION}.",
                cause="A newer workbench wrote it.",
                fixes=[Fix("Upgrade the workbench")],
            )
        if zlib.crc32(text) != checksum:
            raise damaged(self.path, "its manifest fails its checksum")
        return manifest

    def verify(self) -> bool:
        """Read every array and refuse a damaged one. Return whether there were checksums."""
        checksums = self.manifest.get("checksums", [])
        with progress("Verifying", sum(entry[2] for entry in checksums), "B") as advance:
            for name, offset, size, checksum in checksums:
                if zlib.crc32(memoryview(self._mapping)[offset : offset + size]) != checksum:
                    raise damaged(self.path, f"its array {name!r} fails its checksum")
                advance(size)
        return "checksums" in self.manifest

    def array(self, entry: Entry, rows: int) -> Array:
        """Return a read-only view of an array that must have that many rows."""
        shape = self._shape(entry, rows)
        flat = np.frombuffer(self._mapping, entry["dtype"], math.prod(shape), entry["offset"])
        return flat.reshape(shape)

    def column(self, entry: Entry, rows: int) -> Array | Callable[[], Array]:
        """Return an array, or where it holds Python objects, the function that decodes it."""
        if entry["dtype"] != "json":
            return self.array(entry, rows)
        text = np.frombuffer(self._mapping, np.uint8, entry["bytes"], entry["offset"])
        return partial(_decode, self.path, text, self._shape(entry, rows))

    @property
    def stamp(self) -> tuple[int, int]:
        """The file's size and time, which are the same from every machine that shares it."""
        return self._status.st_size, self._status.st_mtime_ns

    def is_current(self) -> bool:
        """Whether the path still names the file that is mapped."""
        return self.path.exists() and os.path.samestat(self._status, self.path.stat())

    def _shape(self, entry: Entry, rows: int) -> tuple[int, ...]:
        if entry["shape"][:1] != [rows]:
            raise ValueError(f"shape {entry['shape']} in place of {rows:,} rows")
        return tuple(entry["shape"])


def _decode(path: Path, text: Array, shape: tuple[int, ...]) -> Array:
    try:
        return decode_objects(text.tobytes(), shape)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(path, "a column of text cannot be read") from error
