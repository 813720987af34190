"""PyTorch Geometric, on pyg-lib or on torch-sparse."""

from workbench.adapters.pyg import (
    batches,
    bugs,
    errors,
    event_loaders,
    inputs,
    loaders,
    redrawing,
    splits,
    tensors,
    timing,
)
from workbench.adapters.pyg.graph import PygGraphs
from workbench.adapters.pyg.sampler import pyg_edges, pyg_sampler, without_pyg_lib
from workbench.adapters.pyg.trace import TRACER
from workbench.checks.sampler.adapters import Library
from workbench.engine.conventions import Convention
from workbench.registry import Framework

_CONVENTION = Convention(
    "pyg",
    "PyG",
    expands="new",
    includes_seed_time=True,
    fills_with_zero_weights=True,
    keeps_targets=True,
    strict_negatives=False,
    samples_by_time_with='NeighborLoader(..., time_attr="time", input_time=times)',
    excludes_targets_with="RandomLinkSplit(..., disjoint_train_ratio=0.3)",
    fanouts_with="num_neighbors={}",
    normalizes_with="data = T.GCNNorm()(data)  # before the loader is made\n"
    "conv = GCNConv(..., normalize=False)\n"
    "conv(x, batch.edge_index, batch.edge_weight)",
)
_MODULES = ("torch", "torch_geometric")
_PYG_LIB = Library("pyg", (*_MODULES, "pyg_lib"), pyg_sampler, pyg_edges, replacement=bugs.DROP_IN)
_TORCH_SPARSE = _PYG_LIB._replace(modules=(*_MODULES, "torch_sparse"), setup=without_pyg_lib)

FRAMEWORK = Framework(
    "pyg",
    "PyG",
    "torch_geometric",
    convention=_CONVENTION,
    bugs=(bugs.REPEATED_SEEDS, bugs.RESAMPLED_SEEDS, bugs.NUMPY_MASK, bugs.TWO_WAY_IDS),
    samplers={"pyg": _PYG_LIB, "torch_sparse": _TORCH_SPARSE},
    parts=[errors.ERRORS, TRACER, PygGraphs()],
    graph_tensors=tensors.graph_tensors,
    read_split=splits.read_split,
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
