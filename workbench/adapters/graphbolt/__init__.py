"""GraphBolt, the datapipes of DGL 2."""

from workbench.adapters.graphbolt import (
    batches,
    bugs,
    errors,
    inputs,
    loaders,
    redrawing,
    tensors,
    timing,
)
from workbench.adapters.graphbolt.graph import GraphBoltGraphs, read_fanouts
from workbench.adapters.graphbolt.sampler import graphbolt_edges, graphbolt_sampler
from workbench.checks.sampler.adapters import Library
from workbench.engine.conventions import Convention
from workbench.pipeline.steps import Tracer
from workbench.registry import Framework

_CONVENTION = Convention(
    "graphbolt",
    "GraphBolt",
    outermost_first=True,
    dtype_error="Data type of nodes must be consistent with "
    "indices.dtype(torch.{graph}), but got torch.{seeds}.",
    typed_fanout="total",
    keeps_targets=True,
    strict_negatives=False,
    samples_by_time_with="datapipe.temporal_sample_neighbor(graph, fanouts, ...)",
    fanouts_with="datapipe.sample_neighbor(graph, {})",
    excludes_after_drawing=True,
    excludes_targets_with="datapipe = datapipe.transform("
    "partial(gb.exclude_seed_edges, include_reverse_edges=True))",
)
_SAMPLER = Library("graphbolt", ("torch", "dgl"), graphbolt_sampler, graphbolt_edges)

FRAMEWORK = Framework(
    "graphbolt",
    "GraphBolt",
    "dgl.graphbolt",
    convention=_CONVENTION,
    bugs=(bugs.SHARED_FANOUT, bugs.CROSSED_TIMES),
    samplers={"graphbolt": _SAMPLER},
    read_fanouts=read_fanouts,
    is_batch=batches.is_batch,
    read_batch=batches.read_batch,
    batch_tensors=tensors.batch_tensors,
    read_loader=loaders.read_loader,
    parts=[GraphBoltGraphs(), errors.ERRORS, Tracer(columns=batches.columns)],
    time_stages=timing.time_stages,
    redraw=redrawing.redraw,
    edit_batch=inputs.edit_batch,
    model_inputs=inputs.model_inputs,
)
