"""A ``Sample``, which may have been edited or drawn from another graph."""

from dataclasses import replace

from workbench.engine import Sample
from workbench.engine.batch import Batch
from workbench.engine.request import Request
from workbench.findings import Report, WorkbenchError
from workbench.graph.core import Graph
from workbench.graph.ids import outside
from workbench.job.batch.plain import read_plain
from workbench.job.batch.reading import (
    ANOTHER_GRAPH,
    Reading,
    edge_ids,
    malformed,
    node_ids,
    out_of_bounds,
    row_pointers,
)


def read_sample(sample: Sample, graph: Graph, request: Request) -> Reading:
    """Take a sample's rows as they are, unless it is held to another rule for what they expand."""
    batch, expands = _checked_batch(graph, sample), sample.request.expands
    if (batch.direction, expands) == (
        request.direction,
        request.expands,
    ) or batch.walks is not None:
        return Reading(request, batch)
    regrouped = read_plain(sample.hops, graph, request).batch
    kept = replace(
        regrouped,
        flaws=batch.flaws,
        symptoms=batch.symptoms,
        notes=batch.notes,
        tensors=batch.tensors,
    )
    return Reading(request, kept)


def _checked_batch(graph: Graph, sample: Sample) -> Batch:
    """Hold a sample's batch to the rules of structure. Nothing is copied."""
    batch = sample.batch
    types = [*batch.nodes, *(edge_type for drawn in batch.hops for edge_type in drawn)]
    if strange := [t for t in types if t not in graph.node_sets and t not in graph.edge_sets]:
        message = f"The sample has the type {strange[0]!r}, which the graph does not."
        raise malformed(message, cause=ANOTHER_GRAPH)
    if lacking := [t for t in graph.node_types if t not in batch.nodes]:
        message = f"The graph has the node type {lacking[0]!r}, which the sample does not."
        raise malformed(message, cause=ANOTHER_GRAPH)
    for node_type, table in batch.nodes.items():
        if len(outside(table.ids, graph.node_sets[node_type].count)):
            node_ids(graph, node_type, table.ids, "its node list")
    for hop, drawn in enumerate(batch.hops):
        for edge_type, rows in drawn.items():
            row_pointers(rows.indptr, len(rows.frontier), len(rows.neighbors), hop)
            edge_ids(rows.edge_ids, len(rows.neighbors), hop)
            near, far = (len(batch.nodes[end].ids) for end in edge_type.ends(batch.direction))
            flaws = out_of_bounds(rows.frontier, near, "a frontier", hop=hop)
            flaws += out_of_bounds(rows.neighbors, far, "a row", hop=hop)
            if flaws:
                raise WorkbenchError(Report(flaws[:1]))
    return batch
