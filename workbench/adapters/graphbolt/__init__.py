"""GraphBolt, the datapipes of DGL 2."""

from workbench.adapters.graphbolt import (
    batches,
    errors,
    inputs,
    loaders,
    redrawing,
    sampler,
    tensors,
    timing,
)
from workbench.adapters.graphbolt.graph import GraphBoltGraphs, read_fanouts
from workbench.pipeline.steps import Tracer
from workbench.registry import Framework

FRAMEWORK = Framework(
    "graphbolt",
    "GraphBolt",
    "dgl.graphbolt",
    read_fanouts=read_fanouts,
    is_batch=batches.is_batch,
    read_batch=batches.read_batch,
    batch_tensors=tensors.batch_tensors,
    read_loader=loaders.read_loader,
    parts=[*sampler.PARTS, GraphBoltGraphs(), errors.ERRORS, Tracer(columns=batches.columns)],
    time_stages=timing.time_stages,
    redraw=redrawing.redraw,
    edit_batch=inputs.edit_batch,
    model_inputs=inputs.model_inputs,
)
