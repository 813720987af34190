"""Trace DGL's ``DataLoader``."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from workbench.findings import Diagnostic
from workbench.findings.words import plural
from workbench.frameworks.dgl.loaders import masks_for_ids
from workbench.frameworks.torch.copies import copy_loader, random_state_kept, run_loader
from workbench.graph.ids import as_array, dtype_name
from workbench.graph.types import PLAIN_NODE
from workbench.pipelines.coverage import COVERAGE, check_coverage
from workbench.pipelines.loader_trace import can_run, check_seeds
from workbench.pipelines.scope import Scope
from workbench.pipelines.steps import Column, Step, Trace, flatten
from workbench.pipelines.streams import Borrowed
from workbench.registry import is_a


def trace(loader: Any, scope: Scope) -> Trace | None:
    if not is_a(loader, "dgl.dataloading", "DataLoader"):
        return None
    with random_state_kept(loader):
        return Trace("a DGL DataLoader", _dgl_steps(loader, scope), scope.checked, scope.unchecked)


def columns(value: Any) -> Column | None:
    if not is_a(value, "dgl", "DGLGraph"):
        return None
    nodes = plural(value.num_nodes(), "node")
    if value.is_block:
        nodes = f"{value.num_src_nodes():,} → {plural(value.num_dst_nodes(), 'node')}"
    return Column(
        "", dtype_name(value.idtype), about=f"{nodes}, {plural(value.num_edges(), 'edge')}"
    )


def _dgl_steps(loader: Any, scope: Scope) -> list[Step]:
    dataset, sampler, ids = loader.dataset, loader.graph_sampler, loader.indices
    links = is_a(sampler, "dgl", "EdgePredictionSampler")
    inner = sampler.sampler if links else sampler
    source = Step("seed edges" if links else "seeds", type(ids).__name__)
    batch = Step("batch", "", (source,), batches=True)
    draw = Step(type(inner).__name__, str(getattr(inner, "fanouts", "")), (batch,))
    names = ["input_nodes", "output_nodes", "blocks"] if is_a(inner, "dgl", "BlockSampler") else []
    if links:
        negatives = ["negatives"] if sampler.negative_sampler else []
        names = ["input_nodes", "pairs", *negatives, "blocks"]
    if not hasattr(dataset, "batch_size"):  # the user's own batches of ids
        borrowed = Borrowed(dataset, scope.rows(True), scope)
        source.mark(borrowed.findings())
        run_loader(_dgl_copy(loader, borrowed.stream.peek()), draw, scope, names)
        return [source, batch, draw]

    options = {"shuffle": loader.shuffle, "drop_last": dataset.drop_last}
    chosen = [f"{name}=True" for name, on in options.items() if on]
    batch.arguments = ", ".join([str(dataset.batch_size), *chosen])
    by_type = dict(ids) if isinstance(ids, Mapping) else {None: ids}
    arrays = {key: as_array(values) for key, values in by_type.items()}
    source.show(flatten(arrays.get(None, arrays), "seeds"))
    source.length = sum(len(values) for values in arrays.values())
    batch.length = draw.length = len(dataset)
    if first := list(islice(dataset, scope.rows(True))):
        batch.show(flatten(first[0], "seeds"))
    draw.mark(masks_for_ids(loader))
    if not can_run(draw, scope):
        return [source, batch, draw]
    if loader.use_ddp or None not in arrays:
        scope.unchecked[COVERAGE] = "they are split by rank or by type"
    else:
        seen = np.concatenate([arrays[None][:0], *map(as_array, dataset)])
        drops = source.length % dataset.batch_size if dataset.drop_last else 0
        cause = "The loader's batches do not add up to its indices."
        batch.mark(check_coverage(arrays[None], seen, cause=cause, may_drop=drops))
        scope.checked.append(COVERAGE)
    if is_a(inner, "dgl", "BlockSampler", "ShaDowKHopSampler"):  # others number their own parts
        draw.mark(_check_dgl_seeds(loader, inner, by_type, links))
        scope.checked.append("the seeds' dtype" if links else "the seeds' dtype and range")
    if can_run(draw, scope):
        run_loader(_dgl_copy(loader, first), draw, scope, names)
    return [source, batch, draw]


def _check_dgl_seeds(
    loader: Any, sampler: Any, by_type: Mapping[Any, Any], links: bool
) -> Iterator[Diagnostic]:
    graph = loader.graph
    counts = {PLAIN_NODE if t == "_N" else t: graph.num_nodes(t) for t in graph.ntypes}
    seeds = {PLAIN_NODE if t == "_N" else t: ids for t, ids in by_type.items()}
    if links:  # they are edge ids, so only their dtype is held to the rules for seeds
        edge_type, ids = next(iter(by_type.items()))
        counts, seeds = {PLAIN_NODE: 1}, {PLAIN_NODE: np.zeros(1, as_array(ids).dtype)}
    fanouts = tuple(k for k in getattr(sampler, "fanouts", ()) if isinstance(k, int))
    way = getattr(sampler, "edge_dir", "in")
    fused = getattr(sampler, "fused", False) and not loader.num_workers
    for found in check_seeds(counts, graph.idtype, seeds, "dgl", fanouts=fanouts, direction=way):
        if links and (quote := found.evidence.quote):
            argument = f'edges["{edge_type or graph.canonical_etypes[0]}"]'
            said = quote[0], quote[1].replace('nodes["_N"]', argument)
            found = replace(found, evidence=replace(found.evidence, quote=said, node_type=None))
        if fused or "fused sampler" not in found.message:
            yield found


def _dgl_copy(loader: Any, batches: Any) -> Any:
    collate = copy.copy(loader.collate_fn)
    collate.sample_func = _unfused(loader.graph_sampler).sample
    quiet = {"cpu_affinity_enabled": True}  # or DGL warns about it
    return copy_loader(loader, dataset=batches, collate_fn=collate, shuffle=False, **quiet)


def _unfused(sampler: Any) -> Any:
    """Copy a sampler. The fused one keeps a table between batches, which a run would alter."""
    copied = copy.copy(sampler)
    if hasattr(copied, "fused"):
        copied.fused = False
    if is_a(copied, "dgl", "EdgePredictionSampler"):
        copied.sampler = _unfused(copied.sampler)
    return copied
