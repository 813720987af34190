"""The file that holds a store: a header, the arrays as they lie in memory, and a JSON manifest.

The header is the magic bytes, then the manifest's offset, length and CRC-32, little-endian. The
manifest comes last, so a file that was cut short anywhere is told from its size alone. Every
version keeps this header, and its number in the manifest. The manifest's ``checksums`` list each
array's name, place and CRC-32. The first stores had none.

Opening reads the manifest alone. An array is verified when it is first asked for, and there is no
other way to get it.
"""

import json
import mmap
import os
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from workbench._reading import MALFORMED, parse_json
from workbench._writing import replacing
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.findings.limits import memory_limit
from workbench.graph.arrays import Array
from workbench.graph.chunking import chunks, progress
from workbench.graph.deferred import Deferred
from workbench.graph.objects import decode_objects, encode_objects

VERSION = 1
MAGIC = b"\x89WBGRAPH"
HEADER = struct.Struct("<8sQQI")
ALIGNMENT = 64
PLAIN_KINDS = "biufcmMSU"

SETTLED_SECONDS = 2
"""A file's times are coarse, so one that changed this lately may change again and not show it."""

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
        fixes=[Fix("Copy it again, or load the graph's source and save that", "graph.save(path)")],
    )


class Writer:
    """Appends arrays to a new file. Their entries go wherever the caller likes in ``manifest``."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.manifest: dict[str, Any] = {"version": VERSION, "checksums": []}
        file.write(bytes(HEADER.size))

    def add(self, name: str, array: Array) -> Entry:
        plain = array.dtype.kind in PLAIN_KINDS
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


@lru_cache(maxsize=64)
def _verified_in(*identity: int) -> set[tuple[int, int]]:
    """Return the places found whole in a file. A process may open it again for every batch."""
    return set()


class Reader:
    """A mapped store. The mapping lasts as long as any array from it."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        if not is_store(self.path):
            raise refusal("unreadable-file", f"There is no graph store at {path}.")
        with self.path.open("rb") as file:
            self._status = status = os.fstat(file.fileno())
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # In a store that memory cannot hold, reading ahead would only evict pages in use.
        self._usual_advice = "MADV_RANDOM" if status.st_size > memory_limit() else "MADV_NORMAL"
        self._advise(self._usual_advice)
        self._verified: set[tuple[int, int]] = set()
        if time.time() - status.st_ctime > SETTLED_SECONDS:
            identity = status.st_dev, status.st_ino, status.st_ctime_ns, *self.stamp
            self._verified = _verified_in(*identity)
        try:
            self.manifest = self._read_manifest()
            self._checksums = {
                (int(offset), int(size)): (name, checksum)
                for name, offset, size, checksum in self.manifest.get("checksums", [])
            }
        except WorkbenchError:
            raise
        except MALFORMED as error:
            raise damaged(self.path, f"its manifest cannot be read ({error})") from error

    def _read_manifest(self) -> dict[str, Any]:
        size = len(self._mapping)
        if size < HEADER.size:
            raise damaged(self.path, f"it is truncated to {size} bytes")
        _, offset, length, checksum = HEADER.unpack_from(self._mapping)
        if size < offset + length:
            raise damaged(self.path, f"it is truncated to {size:,} of {offset + length:,} bytes")
        if self._crc32(offset, length) != checksum:
            raise damaged(self.path, "its manifest fails its checksum")
        manifest = parse_json(self._mapping[offset : offset + length])
        if (version := int(manifest["version"])) > VERSION:
            raise refusal(
                "unreadable-file",
                f"The store {self.path} is of version {version}, "
                f"but this workbench reads stores up to version {VERSION}.",
                cause="A newer workbench wrote it.",
                fixes=[Fix("Upgrade the workbench")],
            )
        return manifest

    @property
    def has_checksums(self) -> bool:
        return "checksums" in self.manifest

    def verify(self) -> None:
        """Read every array, even one that was whole before, and refuse a damaged one."""
        self._verified.clear()
        for place in self._checksums:
            self._verify(place)

    def array(self, entry: Entry, rows: int) -> Deferred:
        """Return an array that must have that many rows. It is read-only."""
        shape, place = tuple(entry["shape"]), (entry["offset"], entry["bytes"])
        if shape[:1] != (rows,) or not all(type(n) is int and n >= 0 for n in (*shape, *place)):
            raise ValueError(f"shape {entry['shape']} in place of {rows:,} rows")
        if self.has_checksums and place not in self._checksums:
            raise ValueError(f"no checksum for the array at byte {place[0]:,}")
        mapped = np.frombuffer(self._mapping, np.uint8, place[1], place[0])
        if entry["dtype"] == "json":
            return Deferred(np.dtype(object), shape, partial(self._decode, place, mapped, shape))
        if (dtype := np.dtype(entry["dtype"])).kind not in PLAIN_KINDS:
            raise ValueError(f"an array of {dtype}")
        return Deferred(dtype, shape, partial(self._read, place, mapped.view(dtype).reshape(shape)))

    @property
    def stamp(self) -> tuple[int, int]:
        """The file's size and time, which are the same from every machine that shares it."""
        return self._status.st_size, self._status.st_mtime_ns

    def is_current(self) -> bool:
        """Whether the path still names the file that is mapped."""
        return self.path.exists() and os.path.samestat(self._status, self.path.stat())

    def _read(self, place: tuple[int, int], mapped: Array) -> Array:
        self._verify(place)
        return mapped

    def _decode(self, place: tuple[int, int], text: Array, shape: tuple[int, ...]) -> Array:
        self._verify(place)
        try:
            return decode_objects(text.tobytes(), shape)
        except MALFORMED as error:
            raise damaged(self.path, "a column of text cannot be read") from error

    def _verify(self, place: tuple[int, int]) -> None:
        if self._mapping.size() < len(self._mapping):  # to read past the end kills the process
            raise damaged(self.path, "it was truncated while it was open")
        if self.has_checksums and place not in self._verified:
            name, checksum = self._checksums[place]
            if self._crc32(*place) != checksum:
                raise damaged(self.path, f"its array {name!r} fails its checksum")
            self._verified.add(place)

    def _crc32(self, offset: int, size: int) -> int:
        checksum, data = 0, memoryview(self._mapping)[offset : offset + size]
        self._advise("MADV_SEQUENTIAL")
        try:
            with progress("Verifying", len(data), "B", shown_from=2**28) as advance:
                for part in chunks(len(data), 2**24):
                    checksum = zlib.crc32(data[part], checksum)
                    self._advise("MADV_DONTNEED", offset + part.start, offset + part.stop)
                    advance(part.stop - part.start)
        finally:
            self._advise(self._usual_advice)
        return checksum

    def _advise(self, advice: str, start: int = 0, stop: int | None = None) -> None:
        """Tell the system how the pages will be used, where it takes such advice."""
        start -= start % mmap.PAGESIZE
        if hasattr(mmap, advice):
            self._mapping.madvise(
                getattr(mmap, advice), start, (stop or len(self._mapping)) - start
            )
