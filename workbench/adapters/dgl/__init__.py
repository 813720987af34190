"""DGL's classic loaders. GraphBolt has a folder of its own."""

from workbench.adapters.dgl import (
    batches,
    errors,
    inputs,
    loaders,
    redrawing,
    sampler,
    tensors,
    timing,
)
from workbench.adapters.dgl.graph import DglGraphs
from workbench.adapters.dgl.trace import TRACER
from workbench.registry import Framework

FRAMEWORK = Framework(
    "dgl",
    "DGL",
    "dgl",
    parts=[*sampler.PARTS, errors.ERRORS, TRACER, DglGraphs()],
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
