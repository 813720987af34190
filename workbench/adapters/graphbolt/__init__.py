"""GraphBolt, the datapipes of DGL 2."""

from workbench.adapters.graphbolt import (
    batches,
    errors,
    graphs,
    inputs,
    loaders,
    redrawing,
    sampler,
    tensors,
    timing,
)
from workbench.registry import Framework

FRAMEWORK = Framework(
    "graphbolt",
    "GraphBolt",
    "dgl.graphbolt",
    parts=[*sampler.PARTS],
    errors=errors.RULES,
    read_graph=graphs.read_graph,
    graph_members=graphs.graph_members,
    read_fanouts=graphs.read_fanouts,
    is_batch=batches.is_batch,
    read_batch=batches.read_batch,
    batch_tensors=tensors.batch_tensors,
    read_loader=loaders.read_loader,
    columns=batches.columns,
    time_stages=timing.time_stages,
    redraw=redrawing.redraw,
    edit_batch=inputs.edit_batch,
    model_inputs=inputs.model_inputs,
)
