"""PyTorch Geometric, on pyg-lib or on torch-sparse."""

from workbench.adapters.pyg import (
    batches,
    errors,
    event_loaders,
    inputs,
    loaders,
    redrawing,
    sampler,
    tensors,
    timing,
)
from workbench.adapters.pyg.graph import PygGraphs
from workbench.adapters.pyg.trace import TRACER
from workbench.registry import Framework

FRAMEWORK = Framework(
    "pyg",
    "PyG",
    "torch_geometric",
    parts=[*sampler.PARTS, errors.ERRORS, TRACER, PygGraphs()],
    graph_tensors=tensors.graph_tensors,
    is_batch=batches.is_batch,
    read_batch=batches.read_batch,
    batch_tensors=tensors.batch_tensors,
    read_loader=loaders.read_loader,
    observe=event_loaders.observe,
    time_stages=timing.time_stages,
    redraw=redrawing.redraw,
    edit_batch=inputs.edit_batch,
    model_inputs=inputs.model_inputs,
)
