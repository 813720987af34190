"""Trace a loader. DGL's and PyG's have their seeds checked before a batch is drawn."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, WorkbenchError
from workbench.frameworks.loaders.dgl import masks_for_ids
from workbench.frameworks.recognition import is_a
from workbench.graph import Graph
from workbench.graph.ids import as_array, as_id_dtype
from workbench.graph.sets import NodeSet
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE
from workbench.pipelines.coverage import COVERAGE, check_coverage, given_twice
from workbench.pipelines.loader_copies import copy_loader, random_state_kept, run_loader
from workbench.pipelines.scope import Scope
from workbench.pipelines.steps import Step, Trace, flatten
from workbench.pipelines.streams import Borrowed
from workbench.pipelines.torch_trace import plan, torch_steps
from workbench.sampling.conventions import convention
from workbench.sampling.known_bugs import known_bugs
from workbench.sampling.request import Request
from workbench.sampling.seeds import read_seeds


def trace_loader(loader: Any, scope: Scope) -> Trace:
    title, steps_of = "a torch DataLoader", torch_steps
    if is_a(loader, "dgl.dataloading", "DataLoader"):
        title, steps_of = "a DGL DataLoader", _dgl_steps
    elif is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader"):
        title, steps_of = f"PyG's {type(loader).__name__}", _pyg_steps
    with random_state_kept(loader):
        return Trace(title, steps_of(loader, scope), scope.checked, scope.unchecked)


def _check_seeds(
    counts: Mapping[str, int], id_dtype: Any, seeds: Any, like: str, **settings: Any
) -> list[Diagnostic]:
    """Hold seeds to the rules of ``sample``. Those need no edges, so none are copied."""
    graph = Graph([NodeSet(t, count) for t, count in counts.items()], [], as_id_dtype(id_dtype))
    try:
        given = read_seeds(graph, seeds, convention(like))
    except WorkbenchError as error:
        return list(error.report)
    request = Request(
        convention(like), given.ids, (PLAIN_EDGE,), numpy_mask=given.numpy_mask, **settings
    )
    repeats = [] if request.seed_times is not None else map(given_twice, given.ids.values())
    return [*given.notes, *chain(*repeats), *known_bugs(graph, request)]


def _can_run(step: Step, scope: Scope) -> bool:
    """A seed out of range can crash the framework, and the kernel with it."""
    if refused := any(found.severity == "error" for found in step.findings):
        scope.unchecked["batches"] = "none was drawn, because of the error"
    return not refused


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
    if not _can_run(draw, scope):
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
    if _can_run(draw, scope):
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
    for found in _check_seeds(counts, graph.idtype, seeds, "dgl", fanouts=fanouts, direction=way):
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


def _pyg_steps(loader: Any, scope: Scope) -> list[Step]:
    given, links = loader.input_data, is_a(loader, "torch_geometric", "LinkLoader")
    sampler = loader.link_sampler if links else loader.node_sampler
    columns = {"src": given.row, "dst": given.col} if links else {"seeds": given.node}
    source = Step("edge_label_index" if links else "input_nodes", str(given.input_type or ""))
    source.show(columns)
    source.length = len(loader.dataset)
    order, copied, batches = plan(loader, source, scope, None if links else as_array(given.node))
    size = f"{loader.batch_size or ''}{', drop_last=True' if loader.drop_last else ''}"
    batch = Step("batch", size, (order,), batches=True, length=len(batches))
    if batches:
        rows = np.clip(as_array(batches[0]), 0, source.length - 1)
        batch.show({name: as_array(values)[rows] for name, values in columns.items()})
    fanouts = getattr(getattr(sampler, "num_neighbors", None), "values", "")
    draw = Step(type(sampler).__name__, str(fanouts), (batch,), length=len(batches))
    if not links and is_a(loader.data, "torch_geometric", "BaseData"):
        node_type = given.input_type or PLAIN_NODE
        store = loader.data[node_type] if given.input_type else loader.data
        typed = (
            loader.input_nodes[1] if isinstance(loader.input_nodes, tuple) else loader.input_nodes
        )
        seeds = typed if isinstance(typed, np.ndarray) else given.node
        times: Any = (
            {} if getattr(sampler, "disjoint", False) else None
        )  # every seed has its own copy
        draw.mark(
            _check_seeds({node_type: store.num_nodes}, "int64", seeds, "pyg", seed_times=times)
        )
        scope.checked.append("the seeds' dtype and range")
    if _can_run(draw, scope):
        run_loader(copied, draw, scope)
    return [source, order, batch, draw]
