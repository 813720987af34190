"""Graphs that come as matrices: arrays in memory, ``.npy``, ``.npz``, Matrix Market and OGB.

An ``.npz`` archive holds a scipy matrix, the ``adj_*`` layout, or edges beside their attributes.
The ``raw`` folder of an Open Graph Benchmark data set has one headerless CSV for each array.
"""

import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.findings import Fix, finding, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, pointers
from workbench.graph.attributes import read_column
from workbench.graph.core import Graph
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType
from workbench.io.delimited import read_delimited
from workbench.io.edge_lists import NodeRows, read_edge_list
from workbench.io.files import (
    open_bytes,
    open_text,
    parsing,
    pickle_refusal,
    read_whole,
    unreadable,
)
from workbench.io.frameworks import matrix_graph, require_matrix_fits, scipy_entries
from workbench.io.options import Loaded, Options, promote
from workbench.io.sources import table_of_array
from workbench.io.table import ROLE_WORDS, flat, named_ends, table_of
from workbench.io.values import read_attributes

_PICKLED = "holds Python objects, which NumPy pickles"

_EDGE_INDEX = ("edge_index", "edges", "edge_list", "edgelist")
_OF_NODES = ("x", "y", "feat", "features", "label", "labels")


def read_array(origin: str, array: Array, options: Options) -> Loaded:
    """Read an ``edge_index``, rows of edges, or a square adjacency matrix."""
    numeric = array.ndim == 2 and array.dtype.kind in "biuf"
    if numeric and len(array) == array.shape[1] and options.src is None:
        binary = array.dtype == bool or (len(array) > 2 and np.isin(array, (0, 1)).all())
        if binary or (len(array) > 4 and not array.all()):
            options.allow("an adjacency matrix")
            rows, columns = np.nonzero(array)
            weights = None if binary else array[rows, columns]
            note = finding("read-as", f"Read {origin} as an adjacency matrix; rows are sources.")
            return Loaded(matrix_graph(rows, columns, weights, array.shape)).noting(note)
    if array.ndim == 2 and 2 < len(array) < array.shape[1] and options.src is None:
        raise refusal(
            "ambiguous-file",
            f"The shape of {origin} is {array.shape}: its edges could be its rows or its columns.",
            fixes=[
                Fix("If each column is an edge, turn it", "wb.load(array.T)"),
                Fix("If each row is, name the ends", "wb.load(array, src=0, dst=1)"),
            ],
            argument="src",
        )
    return _keeping_dtype(read_edge_list(table_of_array(origin, array), options), array)


def _keeping_dtype(reading: Loaded, ids: Array) -> Loaded:
    """An int32 ``edge_index`` gives an int32 graph, as it would in its framework."""
    return reading._replace(graph=reading.graph.astype("int32")) if ids.dtype == "i4" else reading


def read_npy(path: Path, options: Options) -> Loaded:
    if (array := _read_plain_array(path, partial(open_bytes, path))) is None:
        raise pickle_refusal(path, _PICKLED)
    return read_array(path.name, array, options)


def _read_plain_array(path: Path, opener: Callable[[], Any]) -> Array | None:
    """Return an array unless it is pickled. Its header is read first, for its size."""
    npy = np.lib.format
    with opener() as stream, parsing(path, "NumPy data"):
        old = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        return None
    require_memory(3 * math.prod(shape) * dtype.itemsize, f"An array of shape {shape}")
    with opener() as stream, parsing(path, "NumPy data"):
        return npy.read_array(stream, allow_pickle=False)


# Matrix Market


def read_matrix_market(path: Path, options: Options) -> Loaded:
    """Row ``i`` of the file is node ``i - 1``. A symmetric matrix is undirected."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    options.allow("a Matrix Market file")
    with open_text(path, options.encoding) as stream:
        text = read_whole(path, stream, 4).lstrip("% \t\n")  # Network Repository writes one %
    banner, _, body = text.partition("\n")
    if not banner.lower().startswith("matrixmarket"):
        raise unreadable(path, "does not begin with %%MatrixMarket.", line=1, text=banner)
    kind = banner.lower().split()[1:]
    body = _plain_numbers(path, body)
    if "integer" in kind and re.search("[.eE]", body):  # scipy would cut 1.5 to 1
        kind[kind.index("integer")] = "real"
    data = f"%%MatrixMarket {' '.join(kind)}\n{body}\n".encode()
    with parsing(path, "Matrix Market"):
        height, width, entries = mminfo(io.BytesIO(data))[:3]
        require_matrix_fits(height, width, entries)
        triangle = kind[1] == "coordinate" and kind[-1] == "symmetric"
        data = data.replace(b"symmetric", b"general", 1) if triangle else data
        matrix = coo_array(mmread(io.BytesIO(data), spmatrix=False))
        rows, columns, values, shape = scipy_entries(matrix)
    graph = matrix_graph(rows, columns, None if "pattern" in kind else values, shape)
    return Loaded(graph, triangle)


def _plain_numbers(path: Path, body: str) -> str:
    """Spell Fortran's exponents and decimal commas as scipy does. It stops at either, silently."""
    body = re.sub("%.*", "", body)
    if "D" in body or "d" in body or "," in body:
        body = body.translate(str.maketrans("Dd,", "ee."))
    body = re.sub(r"([-+])(?<=[\d.].)", r"e\1", body)  # Fortran drops the letter past 1e99
    for word in re.finditer(r"[^\d\s.eE+-]+", body):
        if word[0].lower() not in ("inf", "infinity", "nan"):
            line = body.count("\n", 0, word.start())
            text = body.split("\n", line + 1)[line]
            raise unreadable(path, f"has {word[0][:20]!r} in a number.", line=line + 2, text=text)
    return body


# NumPy archives


def read_npz(path: Path, options: Options) -> Loaded:
    """Each layout takes the arrays that it knows; the report names those that are left."""
    arrays, pickled = _read_arrays(path)
    if "workbench_sample" in arrays:
        fix = Fix("Open it as a sample", f"sample = wb.load_sample({str(path)!r})")
        raise unreadable(path, "is a saved sample, not a graph.", fixes=[fix])
    prefixes = [p for p in ("adj_", "adj_matrix.", "") if f"{p}shape" in arrays]
    if prefixes and ("format" in arrays or f"{prefixes[0]}indptr" in arrays):
        options.allow("a sparse matrix")
        reading = _read_sparse(path, arrays, prefixes[0])
    elif ends := _pop_ends(path, arrays, options):
        reading = _read_edges(path, ends, arrays, options)
    elif pickled:
        raise pickle_refusal(path, _PICKLED)
    elif len(arrays) == 1:
        reading = read_array(path.name, arrays.popitem()[1], options)
    else:
        cause = "Edges are edge_index, src and dst, adj_*, or a matrix from scipy's save_npz."
        raise unreadable(path, f"holds {listing(map(repr, arrays))}, but no edges.", cause=cause)
    reasons = "pickles are never loaded", "they have no row for each node or edge"
    notes = (
        finding("read-as", f"Left out the arrays {listing(map(repr, names))}: {reason}.")
        for names, reason in zip((pickled, arrays), reasons, strict=True)
        if names
    )
    return reading.noting(*notes)


def _read_arrays(path: Path) -> tuple[dict[str, Array], list[str]]:
    """Return the plain arrays, and the names of the pickled ones."""
    with parsing(path, "NumPy data"), zipfile.ZipFile(path) as archive:
        require_memory(2 * sum(m.file_size for m in archive.infolist()), f"Reading {path.name}")
        found = {
            member.removesuffix(".npy"): _read_plain_array(path, partial(archive.open, member))
            for member in archive.namelist()
        }
    arrays = {name: array for name, array in found.items() if array is not None}
    return arrays, [name for name in found if name not in arrays]


def _pop_matrix(path: Path, arrays: dict[str, Array], prefix: str) -> Any:
    """Take one sparse matrix's arrays out of an archive's."""
    import scipy.sparse

    own = {
        part: arrays.pop(prefix + part)
        for part in ("shape", "data", "indices", "indptr", "format", "_is_array")
        if prefix + part in arrays
    }
    with parsing(path, "sparse matrix data"):
        shape = tuple(map(int, own["shape"]))
        require_matrix_fits(max(shape), min(shape), own.get("data", own["shape"]).size)
        if "format" in own:
            arrays.clear()
            matrix = scipy.sparse.load_npz(path)
        else:
            data = own.get("data", np.ones(len(own["indices"]), dtype=bool))
            matrix = scipy.sparse.csr_array((data, own["indices"], own["indptr"]), shape)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return matrix.tocoo()


def _read_sparse(path: Path, arrays: dict[str, Array], prefix: str) -> Loaded:
    entries = scipy_entries(_pop_matrix(path, arrays, prefix))
    for features in ("attr_", "attr_matrix."):
        if f"{features}indptr" in arrays:
            matrix = _pop_matrix(path, arrays, features)
            size = 2 * math.prod(matrix.shape) * matrix.dtype.itemsize
            require_memory(size, f"The dense features of {path.name}")
            arrays["features"] = matrix.toarray()
    if entries.shape[0] != entries.shape[1]:
        return Loaded(matrix_graph(*entries))
    arrays.pop("class_names", None)
    data = _pop_rows(arrays, entries.shape[0])
    names = data.pop("node_names", None)
    return Loaded(matrix_graph(*entries, names=names, node_data={"node": data}))


def _pop_rows(arrays: dict[str, Array], count: int) -> dict[str, Array]:
    """Take out the arrays that have ``count`` rows."""
    usual = {"y": "label", "labels": "label", "node_labels": "label", "attr_matrix": "features"}
    names = [name for name, array in arrays.items() if array.shape[:1] == (count,)]
    renamed = {n: usual[n] for n in names if n in usual and usual[n] not in arrays}
    return {renamed.get(name, name): arrays.pop(name) for name in names}


def _pop_ends(path: Path, arrays: dict[str, Array], options: Options) -> dict[str, Array]:
    """Take out the sources and the destinations, if the archive has them."""
    if name := next((name for name in _EDGE_INDEX if name in arrays), None):
        index = arrays.pop(name)
        if index.ndim != 2 or 2 not in index.shape:
            raise unreadable(path, f"has {name} of shape {index.shape}, but needs (2, edges).")
        return dict(zip(("src", "dst"), index if len(index) == 2 else index.T, strict=True))
    names = [name for name, array in arrays.items() if array.ndim == 1]
    pairs = [[names[position] for position in pair] for pair in named_ends(names)]
    if options.src in names and options.dst in names and options.src != options.dst:
        pairs = [[str(options.src), str(options.dst)]]
    return {name: arrays.pop(name) for name in pairs[0]} if len(pairs) == 1 else {}


def _read_edges(
    path: Path, ends: dict[str, Array], arrays: dict[str, Array], options: Options
) -> Loaded:
    """An array belongs to the edges or to the nodes by its length, and by its name in a tie."""
    ids = next(iter(ends.values()))
    role_words = {word for words in ROLE_WORDS.values() for word in words}
    asked = (options.weight, options.time, options.edge_type)

    def pop_edge_rows(names: list[str]) -> dict[str, Array]:
        fitting = [n for n in names if arrays[n].shape[:1] == ids.shape and arrays[n].ndim <= 2]
        return {name: arrays.pop(name) for name in fitting}

    columns = ends | pop_edge_rows(
        [n for n in arrays if n.startswith("edge") or flat(n) in role_words or n in asked]
    )
    counts = [len(a) for n, a in arrays.items() if a.ndim and (n in _OF_NODES or n[:4] == "node")]
    with parsing(path, "NumPy data"):
        counts = [int(arrays.pop("num_nodes").sum())] if "num_nodes" in arrays else counts
    listed = None
    if counts:
        require_memory(32 * counts[0], f"A graph of {plural(counts[0], 'node')}")
        of_nodes = _pop_rows(arrays, counts[0])
        data = {name: read_column(rows, counts[0], name) for name, rows in of_nodes.items()}
        listed = NodeRows(pa.chunked_array([np.arange(counts[0])]), data)
    table = table_of(path.name, (columns | pop_edge_rows(list(arrays))).items())
    table.ends_first = True
    return _keeping_dtype(read_edge_list(table, options, listed), ids)


# Open Graph Benchmark


def raw_folder(folder: Path) -> Path | None:
    """Return the folder, or its ``raw`` subfolder, if it has OGB's layout."""
    marks = ("num-node-list", "num-node-dict")
    return next((f for f in (folder, folder / "raw") if any(_file(f, m) for m in marks)), None)


def read_ogb(folder: Path, options: Options) -> Loaded:
    """A data set of many graphs, whose ids each start at 0, becomes their disjoint union."""
    options.allow("an OGB folder", "weight", "time")
    if by_type := _file(folder, "num-node-dict"):
        counted = _read_csv(by_type, header=True)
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


def _read_csv(path: Path, *, header: bool) -> dict[str, Array]:
    table = read_delimited(path, Options(header=header))
    return read_attributes(table, range(len(table.columns)))


def _matrix(path: Path) -> Array:
    values = np.column_stack([*_read_csv(path, header=False).values()])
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
        if name == "feat":
            yield "features", values
        else:
            yield name, values if values.shape[1] > 1 else values[:, 0]
