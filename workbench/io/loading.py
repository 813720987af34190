"""``load``: from a file or another library's object to a ``Graph``."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from workbench.findings import Fix, refusal
from workbench.graph import Graph
from workbench.graph.ids import as_array, as_id_dtype
from workbench.graph.store import read_store
from workbench.io.edge_lists import read_edge_list, read_typed_lists
from workbench.io.formats import existing, file_options_of, format_of, no_graph_in
from workbench.io.framework_graphs import build_graph
from workbench.io.gexf import read_gexf
from workbench.io.markup import read_gml, read_graphml
from workbench.io.matrices import read_array, read_matrix_market, read_npy
from workbench.io.node_link import is_node_link, read_json, read_networkx_list, read_node_link
from workbench.io.npz import read_npz
from workbench.io.ogb import raw_folder, read_ogb
from workbench.io.options import FILE_OPTIONS, Loaded, Options, require_flag
from workbench.io.pajek import read_pajek
from workbench.io.promotion import promote
from workbench.io.records import read_networkx
from workbench.io.sources import read_table
from workbench.io.sparse_matrices import matrix_graph, sparse_entries
from workbench.io.undirected import with_reverses
from workbench.registry import ask, is_a


def load(
    source: Any,
    *,
    directed: bool | None = None,
    id_dtype: Any = None,
    header: bool | None = None,
    nodes: Any = None,
    node_id: str | int | None = None,
    src: str | int | None = None,
    dst: str | int | None = None,
    weight: str | int | None = None,
    time: str | int | None = None,
    edge_type: str | int | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    comment: str | Literal[False] | None = None,
    sheet: str | int | None = None,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    skip_bad_rows: bool = False,
    keep_footer: bool = False,
    verify: bool = False,
) -> Graph:
    """Return the graph in a file, a folder or another library's object. A str is a path.

    Ids that are exactly ``0..n-1`` are kept; otherwise the nodes are numbered, and ``graph.names``
    holds the originals. ``graph.report`` says how the source was read and what was found in it.

    ``src``, ``dst``, ``weight``, ``time`` and ``edge_type`` pick columns by name or by position
    from 0. Left out, they go by the header; False keeps one of the last three from doing so.
    ``nodes`` is a table of nodes, with their ids in the column ``node_id``. ``directed=False``
    appends the missing reverses, and is the default only where the source says it is undirected.
    For a typed graph, pass ``{(src_type, relation, dst_type): table}``, and ``nodes`` by type.

    Text is UTF-8 unless ``encoding`` says otherwise. ``sep``, ``comment`` (a mark, or False for
    none), ``header`` and ``sheet`` overrule what is read off a table's first lines. ``day_first``
    settles dates such as 01/02/2024, and ``decimal`` numbers such as 1,234. ``skip_bad_rows``
    leaves out the rows that would refuse the file, and reports them. ``keep_footer`` reads a row
    that looks like a total as data. ``verify`` checks all of a store now, not on first use.

    >>> graph = load({"to": ["bo", "cy"], "from": ["al", "bo"]}, directed=False)
    >>> graph, graph.names[graph.neighbors(graph.ids_of("bo")[0])].tolist()
    (Graph(3 nodes, 4 edges, int64 ids), ['al', 'cy'])
    """
    require_flag("directed", directed)
    dtype = None if id_dtype is None else as_id_dtype(id_dtype)
    columns = header, nodes, node_id, src, dst, weight, time, edge_type
    of_rows = day_first, skip_bad_rows or None, keep_footer or None, decimal
    options = Options(*columns, encoding, sep, comment, sheet, *of_rows)
    require_flag("skip_bad_rows", skip_bad_rows)
    _require_applicable(source, options, verify)
    path = existing(source) if isinstance(source, str | os.PathLike) else None
    if path and verify:
        graph, undirected = _read(read_store(path, verify=True), options)
    else:
        graph, undirected = _read_path(path, options) if path else _read(source, options)
    if directed is not None:
        undirected = not directed
    if undirected:
        graph = with_reverses(graph, None if undirected is True else undirected)
    if path:
        graph._origin = path.name
    return graph if dtype is None or dtype == graph.id_dtype else graph.astype(dtype)


def _require_applicable(source: Any, options: Options, verify: bool) -> None:
    """Refuse a keyword about files that none of the files takes."""
    if not verify and all(getattr(options, name) is None for name in FILE_OPTIONS):
        return

    def formats(given: Any) -> list[str]:
        parts = given.values() if isinstance(given, Mapping) else [given]
        paths = (existing(part) for part in parts if isinstance(part, str | os.PathLike))
        return [format_of(path, options.encoding) for path in paths]

    own = formats(source)
    if verify and own != ["a store"]:
        message = "verify applies only to a store, which graph.save writes."
        raise refusal("invalid-argument", message, argument="verify")
    taken = {name for kind in own for name in file_options_of(kind)}
    taken |= {name for kind in formats(options.nodes) for name in file_options_of(kind)} - {
        "sep",
        "sheet",
    }
    what = f"this source ({own[0] if own else 'an object in memory'})"
    options.forbid(what, *(name for name in FILE_OPTIONS if name not in taken))


def _read(source: Any, options: Options) -> Loaded:
    if isinstance(source, Graph):
        options.allow("a Graph", "weight", "time")
        return Loaded(promote(source, options))
    if is_a(source, "workbench", "SparseMatrix"):
        source = source.to_scipy()
    if entries := sparse_entries(source):
        options.allow(type(source).__name__)
        return Loaded(matrix_graph(*entries))
    if stores := ask(lambda framework: framework.read_graph(source)):
        options.allow(type(source).__name__, "weight", "time")
        return Loaded(build_graph(stores, True, options.weight, options.time))
    if is_a(source, "networkx", "Graph"):
        return read_networkx(source, options)
    if is_a(source, "workbench", "Sample"):
        fix = Fix("Take its graph", "graph = sample.graph")
        raise refusal("invalid-argument", "source is a Sample.", fixes=[fix], argument="source")
    if isinstance(source, Mapping) and any(isinstance(key, tuple) for key in source):
        return read_typed_lists(source, options)
    if is_node_link(source):
        return read_node_link("the dict", source, options)
    if hasattr(source, "__array__") and not hasattr(source, "columns"):
        return read_array("the array", as_array(source), options)
    return read_edge_list(read_table(source), options)


def _read_path(path: Path, options: Options) -> Loaded:
    return READERS.get(format_of(path, options.encoding), _read_table)(path, options)


def _read_table(path: Path, options: Options) -> Loaded:
    return read_edge_list(read_table(path, options), options)


def _read_store(path: Path, options: Options) -> Loaded:
    return _read(read_store(path), options)


def _read_folder(folder: Path, options: Options) -> Loaded:
    if raw := raw_folder(folder):
        return read_ogb(raw, options)
    if (edges := folder / "edge_table").is_file():
        if options.nodes is None and (nodes := folder / "node_table").is_file():
            options = replace(options, nodes=nodes)
        return _read_path(edges, options)
    if len(konect := list(folder.glob("out.*"))) == 1:
        return _read_path(konect[0], options)
    raise no_graph_in(folder)


READERS: dict[str, Callable[[Path, Options], Loaded]] = {
    "a folder": _read_folder,
    "a store": _read_store,
    "npy": read_npy,
    "npz": read_npz,
    "Matrix Market": read_matrix_market,
    "GraphML": read_graphml,
    "GEXF": read_gexf,
    "GML": read_gml,
    "Pajek": read_pajek,
    "JSON": read_json,
    "networkx": read_networkx_list,
}
