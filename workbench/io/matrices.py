"""Matrix Market and ``.npy`` files, and arrays in memory."""

import io
import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench.findings import Fix, finding, refusal
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array
from workbench.io.edge_lists import read_edge_list
from workbench.io.files import (
    open_bytes,
    open_text,
    parsing,
    pickle_refusal,
    read_whole,
    unreadable,
)
from workbench.io.options import Loaded, Options
from workbench.io.sources import table_of_array
from workbench.io.sparse_matrices import matrix_graph, require_matrix_fits, scipy_entries

PICKLED = "holds Python objects, which NumPy pickles"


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
        rows, columns, values, shape = scipy_entries(
            coo_array(mmread(io.BytesIO(data), spmatrix=False))
        )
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
    return keeping_dtype(read_edge_list(table_of_array(origin, array), options), array)


def keeping_dtype(reading: Loaded, ids: Array) -> Loaded:
    """An int32 ``edge_index`` gives an int32 graph, as it would in its framework."""
    return reading._replace(graph=reading.graph.astype("int32")) if ids.dtype == "i4" else reading


def read_npy(path: Path, options: Options) -> Loaded:
    if (array := read_plain_array(path, partial(open_bytes, path))) is None:
        raise pickle_refusal(path, PICKLED)
    return read_array(path.name, array, options)


def read_plain_array(path: Path, opener: Callable[[], Any]) -> Array | None:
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
