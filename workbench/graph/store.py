"""The store: a graph as a manifest of named arrays, which opens by mapping them into memory.

``container`` has the file's layout. The manifest lists each node type and edge type with its
arrays, indexes included, so nothing is read, verified or computed until it is used. An edge type
with far fewer edges than nodes is indexed on first use instead.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from workbench._reading import MALFORMED
from workbench.findings import Diagnostic, Fix, Report, finding, refusal
from workbench.graph.arrays import Array
from workbench.graph.attributes import Attributes
from workbench.graph.chunking import progress
from workbench.graph.container import Entry, Reader, Writer, damaged, is_store, writing
from workbench.graph.core import Graph
from workbench.graph.deferred import Deferred, OnFirstUse
from workbench.graph.ids import as_id_dtype
from workbench.graph.index import Index
from workbench.graph.redundancy import are_whole
from workbench.graph.sets import Derived, EdgeSet, NodeSet
from workbench.graph.types import DIRECTIONS, Direction, EdgeType

__all__ = ["is_store", "read_store", "reference_to", "reopen", "store_of", "write_store"]

_opened: WeakKeyDictionary[Graph, Reader] = WeakKeyDictionary()


def write_store(graph: Graph, path: str | PathLike[str]) -> None:
    """Write ``graph`` to one file. An earlier store there stays whole until the new one is."""
    with writing(Path(path)) as writer:
        if reader := _opened.get(graph._cast_from or graph):
            reader.verify()  # or the copy would give good checksums to damage done since first use
        writer.manifest |= {
            "id_dtype": graph.id_dtype.name,
            "nodes": [_write_nodes(nodes, writer) for nodes in graph.node_sets.values()],
            "edges": [_write_edges(edges, writer) for edges in graph.edge_sets.values()],
            "notes": [note.to_dict() for note in graph.notes if note.code != "no-checksums"],
        }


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
        raise damaged(reader.path, f"its manifest does not fit its arrays ({error})") from error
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


def _write_nodes(nodes: NodeSet, writer: Writer) -> dict[str, Any]:
    return {
        "type": nodes.type,
        "count": nodes.count,
        "arrays": _write_arrays({"names": nodes.names}, writer),
        "data": _write_arrays(nodes.data, writer),
    }


def _write_edges(edges: EdgeSet, writer: Writer) -> dict[str, Any]:
    arrays = {"src": edges.src, "dst": edges.dst, "weights": edges.weights, "times": edges.times}
    return {
        "type": edges.type,
        "count": edges.count,
        "arrays": _write_arrays(arrays, writer),
        "data": _write_arrays(edges.data, writer),
        "indexes": [
            {
                "direction": direction,
                "by_time": by_time,
                "arrays": _write_arrays(vars(edges.index(direction, by_time=by_time)), writer),
            }
            for direction in DIRECTIONS
            for by_time in (False, True)
            if not edges.is_sparse(direction)
            and (not by_time or edges.has_index(direction, by_time=True))
        ],
    }


def _write_arrays(arrays: Mapping[str, Array | None], writer: Writer) -> dict[str, Entry]:
    present = {name: array for name, array in arrays.items() if array is not None}
    entries = {}
    with progress("Saving", sum(array.size for array in present.values()), "value") as advance:
        for name, array in present.items():
            entries[name] = writer.add(name, array)
            advance(array.size)
    return entries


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
        return are_whole(shape, src.read(), dst.read(), listed)

    def read(array: Deferred) -> Array:
        if not agree():
            raise damaged(path, "its edges and their indexes disagree")
        return array.read()

    return lambda array: replace(array, read=partial(read, array))
