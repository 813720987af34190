"""``weight=`` and ``time=`` for a source that is a ``Graph`` already."""

from dataclasses import replace

import numpy as np

from workbench.findings import refusal
from workbench.findings.words import listing
from workbench.graph import Graph
from workbench.graph.arrays import frozen
from workbench.graph.attributes import Attributes
from workbench.graph.sets import EdgeSet
from workbench.graph.times import read_times
from workbench.io.options import Options, Pick


def promote(graph: Graph, options: Options) -> Graph:
    """Make the named edge attributes the weights and the times, on the types that have them."""
    if options.weight is None and options.time is None:
        return graph
    known = sorted({name for edges in graph.edge_sets.values() for name in edges.data})
    for argument, name in (("weight", options.weight), ("time", options.time)):
        if name is not None and name is not False and name not in known:
            has = listing(map(repr, known)) or "no attribute"
            message = f"{argument} is {name!r}, but the edges have {has}."
            raise refusal("invalid-argument", message, argument=argument)
    edge_sets = [_promoted(e, options.weight, options.time) for e in graph.edge_sets.values()]
    return Graph(graph.node_sets.values(), edge_sets, graph.id_dtype, graph.notes)


def _promoted(edges: EdgeSet, weight: Pick, time: Pick) -> EdgeSet:
    columns = {
        name: column[:, 0] if column.shape[1:] == (1,) else column
        for name, column in edges.data.items()
        if name in (weight, time)
    }
    weights = None if weight is False else edges.weights
    times = None if time is False else edges.times
    if (column := columns.get(str(weight))) is not None:
        if column.ndim > 1 or column.dtype.kind not in "biuf":
            message = f"weight is {weight!r}, which does not hold one number an edge."
            raise refusal("invalid-weights", message, argument="weight")
        weights = frozen(column, np.float32 if column.dtype == np.float32 else np.float64)
    if (column := columns.get(str(time))) is not None:
        times = read_times(column, edges.count, "time")
    rest = Attributes({name: c for name, c in edges.data.items() if name not in columns})
    return replace(edges, weights=weights, times=times, data=rest, cache={})
