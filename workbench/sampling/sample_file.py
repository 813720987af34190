"""A sample as one small file, to carry a batch out of its framework's environment.

Version 1 is a compressed ``.npz`` with no pickle. Its ``workbench_sample`` entry is a JSON manifest
of the request and the findings, which names the other entries. The graph's edges and attributes
are not in it: only its sizes, its fingerprint and the names of the nodes in the batch.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, Report, WorkbenchError, refusal
from workbench.findings.limits import require_memory
from workbench.graph import Graph, Nodes
from workbench.graph.arrays import Array, frozen
from workbench.graph.fingerprint import fingerprint
from workbench.graph.ids import as_id_dtype, outside
from workbench.graph.sets import EdgeSet, NodeSet
from workbench.graph.types import EdgeType
from workbench.sampling.batch import Batch, NodeTable, Rows
from workbench.sampling.conventions import convention
from workbench.sampling.links import Links, Targets
from workbench.sampling.request import Request
from workbench.sampling.result import Sample

MANIFEST = "workbench_sample"
VERSION = 1
_OPTIONS = ("strategy", "replace", "direction", "sparse", "random_state", "seed_dtype")


def is_sample_file(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return f"{MANIFEST}.npy" in archive.namelist()
    return False


def save_sample(sample: Sample, path: str | PathLike[str]) -> None:
    graph, request, batch, report = sample.graph, sample.request, sample.batch, sample.report
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        """Set arrays aside, and write dicts keyed by edge type as lists of pairs."""
        if isinstance(value, np.ndarray):
            arrays[name := f"a{len(arrays)}"] = value
            return {"array": name}
        if isinstance(value, Mapping):
            if any(isinstance(key, tuple) for key in value):
                return {"by_edge_type": [[key, encode(item)] for key, item in value.items()]}
            return {"fields": {key: encode(item) for key, item in value.items()}}
        return [encode(item) for item in value] if isinstance(value, list | tuple) else value

    links = {} if sample.links is None else sample.links.by_type
    contents = {
        "fingerprint": fingerprint(graph),
        "id_dtype": graph.id_dtype.name,
        "node_sets": [_outline(graph.node_sets[t], table) for t, table in batch.nodes.items()],
        "edge_types": graph.edge_types,
        "backend": sample.backend,
        "like": request.convention.name,
        "seeds": request.seeds,
        "fanouts": request.fanouts,
        "seed_times": request.seed_times,
        "exclude": request.exclude,
        "options": {name: getattr(request, name) for name in _OPTIONS},
        "nodes": {t: [n.ids, n.num_seeds, n.roots] for t, n in batch.nodes.items()},
        "hops": [
            {t: [r.frontier, r.indptr, r.neighbors, r.edge_ids] for t, r in hop.items()}
            for hop in batch.hops
        ],
        "links": {t: {**vars(x), "negatives": x.negatives.ids} for t, x in links.items()},
    }
    manifest = {
        "version": VERSION,
        "contents": encode(contents),
        "findings": [diagnostic.to_dict() for diagnostic in report],
        "checked": report.checked,
        "unchecked": report.unchecked,
    }
    arrays[MANIFEST] = np.frombuffer(json.dumps(manifest, default=str).encode(), np.uint8)
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    Path(path).write_bytes(buffer.getvalue())


def _outline(nodes: NodeSet, table: NodeTable) -> list[Any]:
    if nodes.names is None:
        return [nodes.type, nodes.count, None, None]
    ids = np.unique(np.delete(table.ids, outside(table.ids, nodes.count)))
    return [nodes.type, nodes.count, ids, nodes.names[ids].tolist()]


def load_sample(path: str | PathLike[str], *, graph: Graph | None = None) -> Sample:
    """Open what ``sample.save`` wrote, with its findings. No framework is needed.

    Pass the ``graph`` to get attributes, and the edges that were not drawn, as well.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            require_memory(sum(entry.file_size for entry in archive.infolist()), f"Opening {path}")
        with np.load(path, allow_pickle=False) as arrays:
            manifest = json.loads(arrays[MANIFEST].tobytes())
            if manifest["version"] > VERSION:
                message = f"{path} has format {manifest['version']}; this version reads {VERSION}."
                raise refusal("unreadable-file", message, cause="Upgrade the workbench to open it.")
            return _rebuild(manifest, _decode(manifest["contents"], arrays), graph)
    except WorkbenchError:
        raise
    except (OSError, zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError) as error:
        message = f"{path} is not a readable sample file."
        raise refusal("unreadable-file", message, cause=str(error), argument="path") from error


def _decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case {"array": name}:
            return frozen(arrays[name])
        case {"by_edge_type": items}:
            return {EdgeType(*key): _decode(item, arrays) for key, item in items}
        case {"fields": fields}:
            return {key: _decode(item, arrays) for key, item in fields.items()}
        case list():
            return tuple(_decode(item, arrays) for item in value)
    return value


def _rebuild(manifest: dict[str, Any], saved: dict[str, Any], given: Graph | None) -> Sample:
    if given is not None and fingerprint(given) != saved["fingerprint"]:
        raise refusal(
            "graph-changed", "This sample was drawn from another graph.", argument="graph"
        )
    graph = _edgeless(saved) if given is None else given.astype(saved["id_dtype"])
    request = Request(convention(saved["like"]), saved["seeds"], graph.edge_types, saved["fanouts"])
    request = replace(
        request, seed_times=saved["seed_times"], exclude=saved["exclude"], **saved["options"]
    )
    batch = Batch(
        {node_type: NodeTable(*table) for node_type, table in saved["nodes"].items()},
        tuple({t: Rows(*rows) for t, rows in hop.items()} for hop in saved["hops"]),
        request.direction,
    )
    links = {}
    for t, parts in saved["links"].items():
        negatives = Nodes(graph, t.dst, parts["negatives"], np.ones_like(parts["negatives"], bool))
        links[t] = Targets(**{**parts, "negatives": negatives})
    findings = map(Diagnostic.from_dict, manifest["findings"])
    report = Report(findings, checked=manifest["checked"], unchecked=manifest["unchecked"])
    backend = None if given is None else saved["backend"]
    return Sample(
        graph, request, batch, partial(_saved, report), backend, Links(links) if links else None
    )


def _saved(report: Report, _: Sample) -> Report:
    return report


def _edgeless(saved: dict[str, Any]) -> Graph:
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
        EdgeSet(EdgeType(*t), (nodes[t[0]].count, nodes[t[2]].count), none, none)
        for t in saved["edge_types"]
    ]
    return Graph(nodes.values(), edges, as_id_dtype(saved["id_dtype"]))
