"""``load``: from a file or another library's object to a ``Graph``."""

from os import PathLike
from typing import Any

import numpy as np

from workbench.frameworks.graphs import is_graph, to_graph
from workbench.frameworks.recognition import is_a
from workbench.graph import Graph
from workbench.readers.undirected import with_reverses


def load(source: Any, *, directed: bool | None = None, id_dtype: Any = None) -> Graph:
    """Return the graph that a file or an object holds."""
    if is_a(source, "networkx"):
        names = list(source)
        number = {name: position for position, name in enumerate(names)}
        rows = list(source.edges(data="weight"))
        weighted = any(row[2] is not None for row in rows)
        graph = Graph.from_edges(
            [number[row[0]] for row in rows],
            [number[row[1]] for row in rows],
            num_nodes=len(names),
            weights=[row[2] for row in rows] if weighted else None,
            names=None if names == list(range(len(names))) else names,
        )
        directed = source.is_directed() if directed is None else directed
    elif isinstance(source, str | PathLike):
        graph = to_graph(np.loadtxt(source, dtype=np.int64, usecols=(0, 1), ndmin=2).T)
    else:
        known = isinstance(source, Graph) or is_graph(source)
        graph = to_graph(source if known else np.asarray(source))
    graph = with_reverses(graph) if directed is False else graph
    return graph if id_dtype is None else graph.astype(id_dtype)
