"""A ``Sample``, which may have been edited or drawn from another graph."""

from workbench.findings import Report, WorkbenchError
from workbench.frameworks.batches.reading import (
    edge_ids,
    edge_type_in,
    node_ids,
    node_type_in,
    out_of_bounds,
    row_pointers,
)
from workbench.graph import Graph
from workbench.graph.ids import outside
from workbench.sampling import Sample
from workbench.sampling.batch import Batch


def checked_batch(graph: Graph, sample: Sample) -> Batch:
    """Hold a sample's batch to the rules of structure. Nothing is copied."""
    batch = sample.batch
    for name, table in batch.nodes.items():
        if len(outside(table.ids, graph.node_sets[node_type_in(graph, name)].count)):
            node_ids(graph, name, table.ids, "its node list")
    for hop, drawn in enumerate(batch.hops):
        for name, rows in drawn.items():
            near, far = edge_type_in(graph, name).ends(batch.direction)
            row_pointers(rows.indptr, len(rows.frontier), len(rows.neighbors), hop)
            edge_ids(rows.edge_ids, len(rows.neighbors), hop)
            for local, end in ((rows.frontier, near), (rows.neighbors, far)):
                if flaws := out_of_bounds(
                    local, len(batch.nodes[end].ids), f"hop {hop + 1}", hop=hop
                ):
                    raise WorkbenchError(Report(flaws))
    return batch
