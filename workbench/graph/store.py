"""The store: a graph as a manifest of named arrays, which opens by mapping them into memory.

``container`` has the file's layout. The manifest lists each node type and edge type with its
arrays, indexes included, so nothing is read or computed until it is used. An edge type with far
fewer edges than nodes is indexed on first use instead.
"""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, refusal
from workbench.graph.arrays import Array
from workbench.graph.attributes import Attributes
from workbench.graph.chunking import progress
from workbench.graph.container import Entry, Reader, Writer, damaged, is_store, writing
from workbench.graph.core import Graph
from workbench.graph.ids import as_id_dtype
from workbench.graph.index import Index
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.graph.types import DIRECTIONS, EdgeType

__all__ = ["is_store", "read_store", "reference_to", "reopen", "store_of", "write_store"]

_opened: WeakKeyDictionary[Graph, Reader] = WeakKeyDictionary()


def write_store(graph: Graph, path: str | PathLike[str]) -> None:
    """Write ``graph`` to one file. An earlier store there stays whole until the new one is."""
    with writing(Path(path)) as writer:
        if reader := _opened.get(graph._cast_from or graph):
            reader.verify()  # or the copy would give damaged arrays good checksums
        writer.manifest |= {
            "id_dtype": graph.id_dtype.name,
            "nodes": [_write_nodes(nodes, writer) for nodes in graph.node_sets.values()],
            "edges": [_write_edges(edges, writer) for edges in graph.edge_sets.values()],
            "notes": [note.to_dict() for note in graph.notes if note.code != "no-checksums"],
        }


def read_store(path: str | PathLike[str], *, verify: bool = False) -> Graph:
    """Map a store into memory. Without ``verify``, this takes the same time at any size."""
    reader = Reader(Path(path))
    manifest, is_unverified = reader.manifest, verify and not reader.verify()
    try:
        nodes = {part["type"]: _read_nodes(part, reader) for part in manifest["nodes"]}
        edges = [_read_edges(part, nodes, reader) for part in manifest["edges"]]
        notes = [Diagnostic.from_dict(note) for note in manifest["notes"]]
        if is_unverified:
            message = f"{reader.path.name} has no checksums, so its arrays were not verified."
            fix = Fix("Save it again, to add them", "graph.save(path)")
            notes.append(finding("no-checksums", message, fixes=[fix]))
        graph = Graph(nodes.values(), edges, as_id_dtype(manifest["id_dtype"]), notes)
    except WorkbenchError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise damaged(reader.path, f"its manifest does not fit its arrays ({error})") from error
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
    column = None if names is None else reader.column(names, count)
    return NodeSet(part["type"], count, column, _read_data(part, reader))


def _read_edges(part: Mapping[str, Any], nodes: Mapping[str, NodeSet], reader: Reader) -> EdgeSet:
    edge_type, array = EdgeType(*part["type"]), partial(reader.array, rows=part["count"])
    shape = nodes[edge_type.src].count, nodes[edge_type.dst].count
    arrays: dict[str, Any] = {name: array(entry) for name, entry in part["arrays"].items()}
    edges = EdgeSet(edge_type, shape, data=_read_data(part, reader), **arrays)
    for stored in part["indexes"]:
        direction, entries = stored["direction"], stored["arrays"]
        indptr = reader.array(entries["indptr"], shape[direction == "in"] + 1)
        index = Index(indptr, array(entries["neighbors"]), array(entries["edge_ids"]))
        edges.adopt_index(index, direction, by_time=stored["by_time"])
    return edges


def _read_data(part: Mapping[str, Any], reader: Reader) -> Attributes:
    count, entries = part["count"], part["data"]
    columns: dict[str, Any] = {name: reader.column(entry, count) for name, entry in entries.items()}
    return _StoredAttributes(columns)


class _StoredAttributes(Attributes):
    """Columns of which those that hold text are decoded on first use."""

    def __getitem__(self, name: str) -> Array:
        if callable(column := self._columns[name]):
            self._columns[name] = column()
        return self._columns[name]
