"""``.npz`` archives: a scipy matrix, the ``adj_*`` layout, or edges beside their attributes."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.attributes import read_column
from workbench.io.edge_lists import read_edge_list
from workbench.io.files import (
    parsing,
    pickle_refusal,
    unreadable,
)
from workbench.io.headers import ROLE_WORDS, flat, named_ends
from workbench.io.matrices import PICKLED, keeping_dtype, read_array, read_plain_array
from workbench.io.node_rows import NodeRows
from workbench.io.options import Loaded, Options
from workbench.io.sparse_matrices import matrix_graph, require_matrix_fits, scipy_entries
from workbench.io.table import table_of

_EDGE_INDEX = ("edge_index", "edges", "edge_list", "edgelist")
_OF_NODES = ("x", "y", "feat", "features", "label", "labels")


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
        raise pickle_refusal(path, PICKLED)
    elif len(arrays) == 1:
        reading = read_array(path.name, arrays.popitem()[1], options)
    else:
        cause = "Edges are edge_index, src and dst, adj_*, or a matrix from scipy's save_npz."
        raise unreadable(path, f"holds {listing(map(repr, arrays))}, but no edges.", cause=cause)
    notes = [_left_out(pickled, "pickles are never loaded")] if pickled else []
    if arrays:
        notes.append(_left_out(list(arrays), "they have no row for each node or edge"))
    return reading.noting(*notes)


def _read_arrays(path: Path) -> tuple[dict[str, Array], list[str]]:
    """Return the plain arrays, and the names of the pickled ones."""
    with parsing(path, "NumPy data"), zipfile.ZipFile(path) as archive:
        require_memory(2 * sum(m.file_size for m in archive.infolist()), f"Reading {path.name}")
        found = {
            member.removesuffix(".npy"): read_plain_array(path, partial(archive.open, member))
            for member in archive.namelist()
        }
    arrays = {name: array for name, array in found.items() if array is not None}
    return arrays, [name for name in found if name not in arrays]


def _left_out(names: list[str], reason: str) -> Diagnostic:
    return finding("read-as", f"Left out the arrays {listing(map(repr, names))}: {reason}.")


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
        data = {
            name: read_column(rows, counts[0], name)
            for name, rows in _pop_rows(arrays, counts[0]).items()
        }
        listed = NodeRows(pa.chunked_array([np.arange(counts[0])]), data)
    table = table_of(path.name, (columns | pop_edge_rows(list(arrays))).items())
    table.ends_first = True
    return keeping_dtype(read_edge_list(table, options, listed), ids)
