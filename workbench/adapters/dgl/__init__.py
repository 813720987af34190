"""DGL's classic loaders. GraphBolt has a folder of its own."""

from workbench.adapters.dgl import (
    batches,
    bugs,
    errors,
    inputs,
    loaders,
    redrawing,
    sampler,
    tensors,
    timing,
)
from workbench.adapters.dgl.graph import LONE_TYPE, DglGraphs
from workbench.adapters.dgl.trace import TRACER
from workbench.checks.sampler.adapters import Library
from workbench.engine.conventions import Convention
from workbench.registry import Framework

_CONVENTION = Convention(
    "dgl",
    "DGL",
    outermost_first=True,
    dtype_error='Expect argument "nodes["{node_type}"]" to have data type torch.{graph}. '
    "But got torch.{seeds}.",
    list_dtype="int64",
    keeps_targets=True,
    strict_negatives=False,
    excludes_after_drawing=True,
    excludes_targets_with='as_edge_prediction_sampler(sampler, exclude="reverse_id", '
    'reverse_eids=...)\n# typed: exclude="reverse_types", reverse_etypes=...',
    fanouts_with="NeighborSampler({})",
    normalizes_with="ones = torch.ones(graph.num_edges())  # before the loader is made\n"
    'graph.edata["w"] = EdgeWeightNorm("both")(graph, ones)\n'
    'conv = GraphConv(..., norm="none")\n'
    'conv(block, x, edge_weight=block.edata["w"])',
    lone_type=LONE_TYPE,
    widens_graph_with="on a DGLGraph: graph.long()",
)

FRAMEWORK = Framework(
    "dgl",
    "DGL",
    "dgl",
    convention=_CONVENTION,
    bugs=(bugs.FUSED_INT32, bugs.OUT_EDGES, bugs.FUSED_ZERO, bugs.FUSED_NO_EDGES),
    samplers={
        "dgl": Library(
            "dgl",
            ("torch", "dgl"),
            sampler.dgl_sampler,
            sampler.dgl_edges,
            replacement=bugs.DROP_IN,
        )
    },
    parts=[errors.ERRORS, TRACER, DglGraphs()],
    graph_tensors=tensors.graph_tensors,
    is_batch=batches.is_batch,
    read_batch=batches.read_batch,
    read_visits=batches.read_visits,
    batch_tensors=tensors.batch_tensors,
    read_loader=loaders.read_loader,
    time_stages=timing.time_stages,
    redraw=redrawing.redraw,
    edit_batch=inputs.edit_batch,
    model_inputs=inputs.model_inputs,
)
