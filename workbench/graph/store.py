"""The store: one file that holds a graph, and opens by mapping its arrays into memory.

The file is a header, the arrays as they lie in memory, and a JSON manifest. The header is the magic
bytes, then the manifest's offset, length and CRC-32, little-endian. The manifest comes last, so a
file that was cut short anywhere is told from its size alone. Every version keeps this header, and
its number in the manifest.

The manifest lists each node type and edge type with its arrays, indexes included, and in
``checksums`` each array's name, place and CRC-32. A store may lack those. An edge type with far
fewer edges than nodes is indexed on first use instead.

Opening reads the manifest alone. An array is verified when it is first asked for, and there is no
other way to get it.
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache, lru_cache, partial
from os import PathLike
from pathlib import Path
from time import time as now
from typing import Any, BinaryIO, NamedTuple
from uuid import UUID
from weakref import WeakKeyDictionary

import numpy as np

from workbench._files import MALFORMED, MOST_DEPTH, parse_json, replacing
from workbench._progress import progress
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding, refusal
from workbench.findings.limits import memory_limit
from workbench.graph.arrays import Array, Deferred, OnFirstUse, chunks, frozen
from workbench.graph.attributes import Attributes, parse_date
from workbench.graph.core import Graph
from workbench.graph.ids import DIRECTIONS, Direction, EdgeType, as_id_dtype, outside
from workbench.graph.index import Index
from workbench.graph.randomness import below
from workbench.graph.sets import Derived, EdgeSet, NodeSet

VERSION = 1
MAGIC = b"\x89WBGRAPH"
HEADER = struct.Struct("<8sQQI")
_ALIGNMENT = 64
_PLAIN_KINDS = "biufcmMSU"

SETTLED_SECONDS = 2
"""A file's times are coarse, so one that changed this lately may change again and not show it."""

Entry = dict[str, Any]
"""Where an array lies: its ``dtype``, ``shape``, ``offset`` and ``bytes``."""

_PLAIN = (str, int, float, bool, type(None))
_KINDS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "frozenset": (frozenset, list, frozenset),
    "dict": (dict, lambda value: [*map(list, value.items())], dict),
    "array": (np.ndarray, np.ndarray.tolist, np.array),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime64": (np.datetime64, str, parse_date),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}
"""Each kind's class, and the ways to and from its parts."""

_opened: WeakKeyDictionary[Graph, Reader] = WeakKeyDictionary()


def write_store(graph: Graph, path: str | PathLike[str]) -> None:
    """Write ``graph`` to one file. An earlier store there stays whole until the new one is."""
    with replacing(path, "a graph store", is_store) as file:
        writer = Writer(file)
        if reader := _opened.get(graph._cast_from or graph):
            reader.verify()  # or the copy would give good checksums to damage done since first use
        writer.manifest |= {
            "id_dtype": graph.id_dtype.name,
            "nodes": [_write_nodes(nodes, writer) for nodes in graph.node_sets.values()],
            "edges": [_write_edges(edges, writer) for edges in graph.edge_sets.values()],
            "notes": [note.to_dict() for note in graph.notes if note.code != "no-checksums"],
        }
        writer.finish()


def read_store(path: str | PathLike[str], *, verify: bool = False) -> Graph:
    """Map a store into memory. Without ``verify``, this takes the same time at any size."""
    reader = Reader(Path(path))
    manifest = reader.manifest
    try:
        nodes = {part["type"]: _read_nodes(part, reader) for part in manifest["nodes"]}
        edges = [_read_edges(part, nodes, reader) for part in manifest["edges"]]
        notes = [Diagnostic.from_dict(note) for note in manifest["notes"]]
        Report(notes)  # fails on an unknown severity
        texts = [*nodes, *(e.type.relation for e in edges)]
        texts += [text for note in notes for text in (note.code, note.message, note.cause)]
        if not all(type(text) is str for text in texts):
            raise TypeError("a name or a note is no text")
        if not reader.has_checksums:
            message = f"{reader.path.name} has no checksums, so only its edges can be verified."
            cause = "Damage to its weights, times, names or columns would go unnoticed."
            fix = Fix("Save it again, to add them", "graph.save(path)")
            notes.append(finding("no-checksums", message, cause=cause, fixes=[fix]))
        graph = Graph(nodes.values(), edges, as_id_dtype(manifest["id_dtype"]), notes)
    except MALFORMED as error:
        raise _damaged(reader.path, f"its manifest does not fit its arrays ({error})") from error
    if verify:
        reader.verify()
        for edge_set in edges:
            edge_set.ends("in")  # without checksums, this compares them with their indexes
    _opened[graph] = reader
    return graph


def store_of(graph: Graph) -> Path | None:
    """Return the store that ``graph`` maps, unless that file has since been replaced."""
    reader = _opened.get(graph)
    return reader.path if reader is not None and reader.is_current() else None


def reference_to(graph: Graph) -> tuple[str, tuple[int, int]] | None:
    """Return what ``reopen`` needs to map the same store in another process."""
    path = store_of(graph)
    return None if path is None else (str(path), _opened[graph].stamp)


def reopen(path: str, stamp: tuple[int, int]) -> Graph:
    cause = "A graph that maps a store is pickled as that file's path, size and time."
    if not is_store(path):
        raise refusal("unreadable-file", f"There is no graph store at {path}.", cause=cause)
    graph = read_store(path)
    if _opened[graph].stamp != stamp:
        message = f"The store {path} was written again after this graph was pickled."
        raise refusal("unreadable-file", message, cause=cause)
    return graph


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is a file that starts as a store does. It may still be damaged."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _damaged(path: Path, reason: str) -> WorkbenchError:
    return refusal(
        "unreadable-file",
        f"The store {path} is damaged: {reason}.",
        cause="A copy or a download may have been cut short or corrupted.",
        fixes=[Fix("Copy it again, or load the graph's source and save that", "graph.save(path)")],
    )


# The manifest


def _write_nodes(nodes: NodeSet, writer: Writer) -> dict[str, Any]:
    return {
        "type": nodes.type,
        "count": nodes.count,
        "arrays": writer.add({"names": nodes.names}),
        "data": writer.add(nodes.data),
    }


def _write_edges(edges: EdgeSet, writer: Writer) -> dict[str, Any]:
    arrays = {"src": edges.src, "dst": edges.dst, "weights": edges.weights, "times": edges.times}
    return {
        "type": edges.type,
        "count": edges.count,
        "arrays": writer.add(arrays),
        "data": writer.add(edges.data),
        "indexes": [
            {
                "direction": direction,
                "by_time": by_time,
                "arrays": writer.add(vars(edges.index(direction, by_time=by_time))),
            }
            for direction in DIRECTIONS
            for by_time in (False, True)
            if not edges.is_sparse(direction)
            and (not by_time or edges.has_index(direction, by_time=True))
        ],
    }


def _read_nodes(part: Mapping[str, Any], reader: Reader) -> NodeSet:
    count, names = part["count"], part["arrays"].get("names")
    if type(count) is not int or count < 0:
        raise ValueError(f"{count!r} nodes")
    column = None if names is None else reader.array(names, count)
    return NodeSet(part["type"], count, column, _read_data(part, reader))


def _read_edges(part: Mapping[str, Any], nodes: Mapping[str, NodeSet], reader: Reader) -> EdgeSet:
    def read(entries: Mapping[str, Entry], name: str, rows: int = part["count"]) -> Deferred:
        array, holds_ids = reader.array(entries[name], rows), name not in ("weights", "times")
        if holds_ids and (array.ndim != 1 or array.dtype.kind not in "iu"):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        return array

    edge_type = EdgeType(*part["type"])
    shape = nodes[edge_type.src].count, nodes[edge_type.dst].count
    arrays: dict[str, Any] = {name: read(part["arrays"], name) for name in part["arrays"]}
    indexes = {}
    for stored in part["indexes"]:
        direction, entries = stored["direction"], stored["arrays"]
        indptr = read(entries, "indptr", shape[direction == "in"] + 1)
        index = _StoredIndex(indptr, read(entries, "neighbors"), read(entries, "edge_ids"))
        indexes[direction, stored["by_time"]] = index
    if not reader.has_checksums:
        guard = _guard(reader.path, shape, arrays["src"], arrays["dst"], indexes)
        arrays |= {end: guard(arrays[end]) for end in ("src", "dst")}
        indexes = {key: _StoredIndex(*map(guard, index)) for key, index in indexes.items()}
    adopted: dict[Hashable, Any] = {("index", *key): index for key, index in indexes.items()}
    return _StoredEdges(edge_type, shape, data=_read_data(part, reader), cache=adopted, **arrays)


def _read_data(part: Mapping[str, Any], reader: Reader) -> Attributes:
    return Attributes({name: reader.array(e, part["count"]) for name, e in part["data"].items()})


class _StoredIndex(NamedTuple):
    indptr: Deferred
    neighbors: Deferred
    edge_ids: Deferred

    def read(self) -> Index:
        return Index(self.indptr.read(), self.neighbors.read(), self.edge_ids.read())


class _StoredEdges(EdgeSet):
    """Each array and each index is read on first use."""

    src: Any = OnFirstUse()
    dst: Any = OnFirstUse()
    weights: Any = OnFirstUse()
    times: Any = OnFirstUse()

    @property
    def count(self) -> int:
        return vars(self)["src"].shape[0]

    def derived(self, key: Hashable, build: Callable[[], Derived]) -> Derived:
        if isinstance(stored := self.cache.get(key), _StoredIndex):
            self.cache[key] = stored.read()
        return super().derived(key, build)


def _guard(
    path: Path,
    shape: tuple[int, int],
    src: Deferred,
    dst: Deferred,
    indexes: Mapping[tuple[Direction, bool], _StoredIndex],
) -> Callable[[Deferred], Deferred]:
    """Return what makes an array wait until the edges and their indexes are seen to agree."""

    @cache
    def agree() -> bool:
        listed = [(direction, index.read()) for (direction, _), index in indexes.items()]
        return _are_whole(shape, src.read(), dst.read(), listed)

    def read(array: Deferred) -> Array:
        if not agree():
            raise _damaged(path, "its edges and their indexes disagree")
        return array.read()

    return lambda array: replace(array, read=partial(read, array))


def _are_whole(
    shape: tuple[int, int], src: Array, dst: Array, indexes: Iterable[tuple[Direction, Index]]
) -> bool:
    """Whether every end is a node, and every index holds just these edges.

    An index lists its edges a second time, so damage to either shows without a checksum.
    """
    total = 0
    for part in chunks(len(src)):
        if len(outside(src[part], shape[0])) or len(outside(dst[part], shape[1])):
            return False
        total += _digest(np.arange(part.start, part.stop), src[part], dst[part])
    return all(_holds(index, direction, total) for direction, index in indexes)


def _holds(index: Index, direction: Direction, total: int) -> bool:
    indptr, count = index.indptr, len(index.neighbors)
    if indptr[0] != 0 or indptr[-1] != count or (indptr[1:] < indptr[:-1]).any():
        return False
    for part in chunks(count):
        centers = indptr.searchsorted(np.arange(part.start, part.stop), side="right") - 1
        ends = centers, index.neighbors[part]
        total -= _digest(index.edge_ids[part], *(ends[::-1] if direction == "in" else ends))
    return total % 2**64 == 0


def _digest(edge_ids: Array, src: Array, dst: Array) -> int:
    hashes = below(2**52, 0, below(2**52, 0, edge_ids, src), dst)
    return int(hashes.sum(dtype=np.uint64))


# The file


class Writer:
    """Appends arrays to a new file. Their entries go wherever the caller likes in ``manifest``."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.manifest: dict[str, Any] = {"version": VERSION, "checksums": []}
        file.write(bytes(HEADER.size))

    def add(self, arrays: Mapping[str, Array | None]) -> dict[str, Entry]:
        present = {name: array for name, array in arrays.items() if array is not None}
        entries = {}
        with progress("Saving", sum(array.size for array in present.values()), "value") as advance:
            for name, array in present.items():
                entries[name] = self._append(name, array)
                advance(array.size)
        return entries

    def _append(self, name: str, array: Array) -> Entry:
        plain = array.dtype.kind in _PLAIN_KINDS
        data = array.ravel().view(np.uint8).data if plain else _encode_objects(array, name)
        self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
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
        if now() - status.st_ctime > SETTLED_SECONDS:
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
            raise _damaged(self.path, f"its manifest cannot be read ({error})") from error

    def _read_manifest(self) -> dict[str, Any]:
        size = len(self._mapping)
        if size < HEADER.size:
            raise _damaged(self.path, f"it is truncated to {size} bytes")
        _, offset, length, checksum = HEADER.unpack_from(self._mapping)
        if size < offset + length:
            raise _damaged(self.path, f"it is truncated to {size:,} of {offset + length:,} bytes")
        if self._crc32(offset, length) != checksum:
            raise _damaged(self.path, "its manifest fails its checksum")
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
        if (dtype := np.dtype(entry["dtype"])).kind not in _PLAIN_KINDS:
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
            raise _damaged(self.path, "a column of text cannot be read") from error

    def _verify(self, place: tuple[int, int]) -> None:
        if self._mapping.size() < len(self._mapping):  # to read past the end kills the process
            raise _damaged(self.path, "it was truncated while it was open")
        if self.has_checksums and place not in self._verified:
            name, checksum = self._checksums[place]
            if self._crc32(*place) != checksum:
                raise _damaged(self.path, f"its array {name!r} fails its checksum")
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
            length = (stop or len(self._mapping)) - start
            self._mapping.madvise(getattr(mmap, advice), start, length)


# Python objects as JSON


def _encode_objects(column: Array, name: str) -> bytes:
    """Return the values of the column called ``name``, or refuse one that would not come back.

    A store holds no pickle. A value that JSON lacks is written as ``{kind: parts}``.

    >>> column = np.array(["a", None, (0, b"x")], dtype=object)
    >>> decode_objects(_encode_objects(column, "names"), (3,)).tolist()
    ['a', None, (0, b'x')]
    """

    def plain(value: Any, depth: int) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if depth > MOST_DEPTH:
            raise unkept(f"a value nested more than {MOST_DEPTH} levels deep")
        if isinstance(value, list):
            return [plain(item, depth + 1) for item in value]
        if type(value).__name__ in ("NAType", "NaTType"):  # missing, in pandas
            return None
        for kind, (cls, to_parts, _) in _KINDS.items():
            if isinstance(value, cls):
                return {kind: plain(to_parts(value), depth)}
        if isinstance(value, np.integer | np.floating | np.bool_):
            return value.item()
        raise unkept(f"a {type(value).__name__}")

    def unkept(what: str) -> WorkbenchError:
        return refusal(
            "invalid-argument",
            f"The column {name!r} holds {what}, which a store cannot keep.",
            cause="A store holds numbers, text, dates and containers of them, and never a pickle.",
            fixes=[Fix("Turn the column into text", "column = [str(value) for value in column]")],
        )

    return json.dumps(plain(column.ravel().tolist(), 0), separators=(",", ":")).encode()


def decode_objects(text: bytes, shape: tuple[int, ...]) -> Array:
    def rebuild(tagged: dict[str, Any]) -> Any:
        ((kind, parts),) = tagged.items()
        return _KINDS[kind][2](parts)

    values = json.loads(text, object_hook=rebuild)
    return frozen(np.fromiter(values, dtype=object, count=len(values)).reshape(shape))
