"""The ``raw`` folder of an Open Graph Benchmark data set: one headerless CSV for each array."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from workbench.findings import finding
from workbench.findings.limits import require_memory
from workbench.findings.words import plural
from workbench.graph import Graph
from workbench.graph.arrays import Array, pointers
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType
from workbench.io.delimited import read_delimited
from workbench.io.files import unreadable
from workbench.io.options import Loaded, Options
from workbench.io.promotion import promote
from workbench.io.values import read_attributes

_NAMES = {"feat": "features"}


def raw_folder(folder: Path) -> Path | None:
    """Return the folder, or its ``raw`` subfolder, if it has OGB's layout."""
    marks = ("num-node-list", "num-node-dict")
    return next((f for f in (folder, folder / "raw") if any(_file(f, m) for m in marks)), None)


def read_ogb(folder: Path, options: Options) -> Loaded:
    """A data set of many graphs, whose ids each start at 0, becomes their disjoint union."""
    options.allow("an OGB folder", "weight", "time")
    if by_type := _file(folder, "num-node-dict"):
        table = read_delimited(by_type, Options(header=True))
        counted = read_attributes(table, range(len(table.columns)))
        sizes = {node_type: _whole(by_type, size) for node_type, size in counted.items()}
        places = {
            EdgeType(*place.name.split("___", 2)): place
            for place in sorted((folder / "relations").glob("*___*___*"))
        }
        if lacking := {end for t in places for end in (t.src, t.dst)} - sizes.keys():
            raise unreadable(by_type, f"does not count the nodes of the type {min(lacking)!r}.")
    else:
        sizes, places = {PLAIN_NODE: _read(folder, "num-node-list")[:, 0]}, {PLAIN_EDGE: folder}
    counts = {node_type: sum(size.tolist()) for node_type, size in sizes.items()}
    require_memory(32 * sum(counts.values()), f"A graph of {plural(sum(counts.values()), 'node')}")

    ends = {t: _read_ends(place, sizes[t.src], sizes[t.dst]) for t, place in places.items()}
    edge_data = {t: dict(_columns(p, "edge", len(ends[t][0]))) for t, p in places.items()}
    node_data = {}
    for node_type, size in sizes.items():
        own = [folder / kind / node_type for kind in ("node-feat", "node-label")]
        data = node_data[node_type] = {
            name: column
            for place in (own if by_type else [folder])
            for name, column in _columns(place, "node", counts[node_type])
        }
        if len(size) > 1:
            data["graph"] = np.repeat(np.arange(len(size)), size)
    graph = Graph.from_edges(ends, num_nodes=counts, node_data=node_data, edge_data=edge_data)
    reading = Loaded(promote(graph, options))
    if (graphs := max(map(len, sizes.values()))) == 1:
        return reading
    message = f"Joined {graphs:,} graphs, each of whose ids start at 0 in the file."
    cause = "The node attribute 'graph' says which one a node came from."
    return reading.noting(finding("renumbered", message, cause=cause))


def _file(folder: Path, stem: str) -> Path | None:
    return next((p for end in (".csv.gz", ".csv") if (p := folder / (stem + end)).is_file()), None)


def _read(folder: Path, stem: str) -> Array:
    """Return a required file of whole numbers."""
    if (path := _file(folder, stem)) is None:
        raise unreadable(folder, f"is an OGB folder, but has no {stem}.csv.gz.")
    return _whole(path, _matrix(path))


def _whole(path: Path, values: Array) -> Array:
    if values.dtype.kind != "i" or not values.size or values.min() < 0:
        raise unreadable(path, "must hold whole numbers from 0 up.")
    return values


def _matrix(path: Path) -> Array:
    table = read_delimited(path, Options(header=False))
    columns = list(read_attributes(table, range(len(table.columns))).values())
    values = np.column_stack(columns)
    return values.astype(np.float32) if values.dtype.kind == "f" and values.shape[1] > 1 else values


def _read_ends(folder: Path, src_sizes: Array, dst_sizes: Array) -> tuple[Array, Array]:
    edges, counts = _read(folder, "edge"), _read(folder, "num-edge-list")[:, 0]
    if edges.shape != (counts.sum(), 2) or len(counts) != len(src_sizes):
        problem = f"counts {plural(int(counts.sum()), 'edge')} in {plural(len(counts), 'graph')},"
        has = f"{plural(len(edges), 'edge')} and {plural(len(src_sizes), 'graph')}"
        raise unreadable(folder, f"{problem} but holds {has}.")
    ends = []
    for ids, sizes in zip(edges.T, (src_sizes, dst_sizes), strict=True):
        if len(outside := np.flatnonzero(ids >= np.repeat(sizes, counts))):
            problem = f"names the node {ids[outside[0]]}, which its graph does not have."
            raise unreadable(_file(folder, "edge") or folder, problem, line=int(outside[0]) + 1)
        ends.append(ids + np.repeat(pointers(sizes)[:-1], counts))
    return ends[0], ends[1]


def _columns(folder: Path, owner: str, rows: int) -> Iterator[tuple[str, Array]]:
    """Yield the attributes in files such as ``node-feat.csv.gz`` and ``edge_year.csv.gz``."""
    for path in sorted(folder.glob(f"{owner}[-_]*.csv*")):
        name, values = path.name[len(owner) + 1 :].partition(".")[0], _matrix(path)
        if len(values) != rows:
            raise unreadable(path, f"has {len(values):,} rows for {plural(rows, owner)}.")
        yield (
            _NAMES.get(name, name),
            values if name == "feat" or values.shape[1] > 1 else values[:, 0],
        )
