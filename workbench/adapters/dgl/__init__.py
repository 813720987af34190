"""DGL's classic loaders. GraphBolt has a folder of its own."""

from workbench.adapters.dgl import (
    batches,
    errors,
    graphs,
    inputs,
    loaders,
    model_errors,
    redrawing,
    sampler,
    tensors,
    timing,
    tracing,
)
from workbench.registry import Framework

FRAMEWORK = Framework(
    "dgl",
    "DGL",
    "dgl",
    parts=[*sampler.PARTS],
    errors=errors.RULES,
    read_graph=graphs.read_graph,
    graph_members=graphs.graph_members,
    graph_tensors=tensors.graph_tensors,
    read_matrix=graphs.read_matrix,
    is_batch=batches.is_batch,
    read_batch=batches.read_batch,
    read_visits=batches.read_visits,
    batch_tensors=tensors.batch_tensors,
    read_loader=loaders.read_loader,
    trace=tracing.trace,
    columns=tracing.columns,
    row_counts=model_errors.row_counts,
    time_stages=timing.time_stages,
    redraw=redrawing.redraw,
    edit_batch=inputs.edit_batch,
    model_inputs=inputs.model_inputs,
)
