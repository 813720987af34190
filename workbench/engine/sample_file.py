"""A sample as one small file, to carry a batch out of its framework's environment.

It is a compressed ``.npz`` with no pickle. Its ``workbench_sample`` entry is a JSON manifest
of the request and the findings, which names the other entries. The graph's edges and attributes
are not in it: only its sizes, its fingerprint and the names of the nodes in the batch.

It holds every field of the request and of the batch, and one checksum of all its entries. Version 2
lacks that, and ``q_direction``: its walks looked forward. Version 1 held less, in another layout.
"""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array

from workbench._files import parse_json, replacing
from workbench.engine.batch import Batch, NodeTable, Rows, TensorVerdict
from workbench.engine.conventions import Convention, convention
from workbench.engine.links import Links, Targets
from workbench.engine.request import UNSAVED, Request
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report, WorkbenchError, refusal
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, frozen
from workbench.graph.core import Graph, fingerprint
from workbench.graph.elements import Nodes
from workbench.graph.ids import EdgeType, as_id_dtype, outside
from workbench.graph.sets import EdgeSet, NodeSet

MANIFEST, CHECKSUM = "workbench_sample", "checksum"
VERSION = 3


def is_sample_file(path: Path) -> bool:
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        return f"{MANIFEST}.npy" in archive.namelist()
    return False


def save_sample(sample: Sample, path: str | PathLike[str]) -> None:
    graph, batch, report = sample.graph, sample.batch, sample.report
    links = {} if sample.links is None else sample.links.by_type
    manifest = {
        "version": VERSION,
        "fingerprint": fingerprint(graph),
        "id_dtype": graph.id_dtype.name,
        "node_sets": [_outline(graph.node_sets[t], table) for t, table in batch.nodes.items()],
        "backend": sample.backend,
        "request": sample.request,
        "batch": batch,
        "links": {t: {**vars(x), "negatives": x.negatives.ids} for t, x in links.items()},
        "findings": report.diagnostics,
        "checked": report.checked,
        "unchecked": report.unchecked,
        "subjects": report._subjects,
        "coverage": report.coverage,
    }
    arrays: dict[str, Any] = {}
    text = json.dumps(encode(manifest, arrays), default=str)
    arrays[MANIFEST] = np.frombuffer(text.encode(), np.uint8)
    arrays[CHECKSUM] = np.array(_checksum(arrays))
    with replacing(path, "a sample file", is_sample_file) as file:
        np.savez_compressed(file, **arrays)


def _checksum(arrays: dict[str, Array]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum


def _outline(nodes: NodeSet, table: NodeTable) -> list[Any]:
    if nodes.names is None:
        return [nodes.type, nodes.count, None, None]
    ids = np.unique(np.delete(table.ids, outside(table.ids, nodes.count)))
    return [nodes.type, nodes.count, ids, nodes.names[ids].tolist()]


def load_sample(path: str | PathLike[str], *, graph: Graph | None = None) -> Sample:
    """Open what ``sample.save`` wrote, with its findings. No framework is needed.

    Pass the ``graph`` to get attributes, and the edges that were not drawn, as well.
    """
    path = os.path.expanduser(path)
    try:
        arrays = _read_arrays(path)
        manifest = parse_json(arrays[MANIFEST].tobytes())
        if manifest["version"] > VERSION:
            message = f"{path} has format {manifest['version']}; this version reads {VERSION}."
            raise refusal("unreadable-file", message, cause="Upgrade the workbench to open it.")
        checksum = arrays.pop(CHECKSUM, None)
        if (checksum is not None or manifest["version"] > 2) and checksum != _checksum(arrays):
            raise ValueError("Its contents fail their checksum.")
        read = _from_version_1 if manifest["version"] == 1 else decode
        return _rebuild(read(manifest, arrays), graph)
    except WorkbenchError:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen kinds between them
        message = f"{path} is not a readable sample file."
        raise refusal("unreadable-file", message, cause=str(error), argument="path") from error


def _read_arrays(path: str) -> dict[str, Array]:
    """Each entry is read to its end, which alone checks its CRC-32. ``np.load`` may stop short."""
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        require_memory(sum(entry.file_size for entry in entries), f"Opening {path}")
        return {
            entry.filename.removesuffix(".npy"): read_array(io.BytesIO(archive.read(entry)))
            for entry in entries
        }


def _from_version_1(saved: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    old = decode(saved["contents"], arrays)
    request = {
        name: old[name] for name in ("edge_types", "seeds", "fanouts", "seed_times", "exclude")
    }
    request |= {"convention": old["like"], **old["options"]}
    request["targets"] = {t: (x["src"], x["dst"]) for t, x in old["links"].items()}
    request["negatives"] = {
        t: (x["src"].repeat(x["negatives"].shape[1]), x["negatives"].ravel())
        for t, x in old["links"].items()
    }
    batch = {
        "nodes": {t: vars(NodeTable(*table)) for t, table in old["nodes"].items()},
        "hops": [{t: vars(Rows(*rows)) for t, rows in hop.items()} for hop in old["hops"]],
        "direction": request["direction"],
    }
    return {**saved, **old, "request": request, "batch": batch}


def _rebuild(saved: dict[str, Any], given: Graph | None) -> Sample:
    if given is not None and fingerprint(given) != saved["fingerprint"]:
        raise refusal(
            "graph-changed", "This sample was drawn from another graph.", argument="graph"
        )
    request = _request_from(saved["request"])
    if saved["version"] < 3 and saved["backend"] and request.q != 1:
        request = replace(request, q_direction="forward")
    graph = _edgeless(saved, request) if given is None else given.astype(saved["id_dtype"])
    links = {}
    for t, parts in saved["links"].items():
        negatives = Nodes(graph, t.dst, parts["negatives"], np.ones_like(parts["negatives"], bool))
        links[t] = Targets(**{**parts, "negatives": negatives})
    findings = map(Diagnostic.from_dict, saved["findings"])
    scope = {
        name: saved[name]
        for name in ("checked", "unchecked", "subjects", "coverage")
        if name in saved
    }
    report = Report(findings, **scope)
    backend = None if given is None else saved["backend"]
    batch = _batch_from(saved["batch"])
    return Sample(graph, request, batch, report, backend, Links(links) if links else None)


def _edgeless(saved: dict[str, Any], request: Request) -> Graph:
    """Return a graph with the right types, node counts and names, but no edges."""
    nodes = {}
    for node_type, count, ids, known in saved["node_sets"]:
        require_memory(8 * count, f"A graph of {count:,} nodes")
        names = None if known is None else np.full(count, "", dtype=object)
        if names is not None:
            names[ids] = np.fromiter(known, dtype=object)
        nodes[node_type] = NodeSet(node_type, count, names)
    none = frozen(np.empty(0, np.int32))
    edges = [
        EdgeSet(t, (nodes[t.src].count, nodes[t.dst].count), none, none) for t in request.edge_types
    ]
    return Graph(nodes.values(), edges, as_id_dtype(saved["id_dtype"]))


# Requests, batches and findings as JSON


_MARKS = ({"array"}, {"by_edge_type"}, {"fields"})
_FINDINGS = ("flaws", "symptoms", "notes", "findings")


def encode(value: Any, arrays: dict[str, Any]) -> Any:
    """Return a value that ``json.dumps`` takes. Its arrays are added to ``arrays``."""
    if isinstance(value, np.ndarray):
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Convention):
        return value.name
    if is_dataclass(value):
        value = {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if field.metadata != UNSAVED
        }
    if isinstance(value, Mapping):
        if any(isinstance(key, tuple) for key in value):
            return {"by_edge_type": [[key, encode(item, arrays)] for key, item in value.items()]}
        encoded = {key: encode(item, arrays) for key, item in value.items()}
        return {"fields": encoded} if set(value) in _MARKS else encoded
    return [encode(item, arrays) for item in value] if isinstance(value, list | tuple) else value


def decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    """Undo ``encode``. Tuples come back as lists, and dataclasses as dicts."""
    match value:
        case {"array": str(name)} if len(value) == 1:
            return frozen(arrays[name])
        case {"by_edge_type": list(items)} if len(value) == 1:
            return {k if isinstance(k, str) else EdgeType(*k): decode(v, arrays) for k, v in items}
        case {"fields": dict(items)} if len(value) == 1:
            return {key: decode(item, arrays) for key, item in items.items()}
        case dict():
            return {key: decode(item, arrays) for key, item in value.items()}
        case list():
            return [decode(item, arrays) for item in value]
    return value


def _request_from(saved: Mapping[str, Any]) -> Request:
    """Rebuild a decoded request. A field that the file lacks stays unknown."""
    typed: dict[str, Any] = {
        "convention": convention(saved["convention"]),
        "edge_types": tuple(EdgeType(*t) for t in saved["edge_types"]),
        "fanouts": tuple(saved["fanouts"]),
        "reverses": {t: EdgeType(*back) for t, back in saved.get("reverses", {}).items()},
    }
    for name in ("targets", "negatives", "exclude", "held_out"):
        typed[name] = {t: (src, dst) for t, (src, dst) in saved.get(name, {}).items()}
    return Request(**{**saved, **typed, **_findings(saved)})


def _batch_from(saved: Mapping[str, Any]) -> Batch:
    typed = {
        "nodes": {node_type: NodeTable(**table) for node_type, table in saved["nodes"].items()},
        "hops": tuple({t: Rows(**rows) for t, rows in hop.items()} for hop in saved["hops"]),
        "met": tuple(saved.get("met", ())),
        "tensors": tuple(TensorVerdict(**t | _findings(t)) for t in saved.get("tensors", ())),
    }
    return Batch(**{**saved, **typed, **_findings(saved)})


def _findings(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {n: tuple(map(Diagnostic.from_dict, saved[n])) for n in _FINDINGS if n in saved}
