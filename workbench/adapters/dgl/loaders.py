"""``dgl.dataloading.DataLoader``, over nodes or edges."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.adapters.dgl.batches import DGL_ID
from workbench.adapters.dgl.reverses import wrong_reverse_ids
from workbench.engine.parsing import read_request
from workbench.engine.request import INDUCED, LABOR, ROWS, SCHEMES, Request
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.io.frameworks import converted
from workbench.job.batch.plan import Epoch, Items, Plan, remainder
from workbench.job.batch.reading import by_type, edge_type_in, node_type_in, unsupported
from workbench.registry import is_a


def is_loader(loader: Any) -> bool:
    return is_a(loader, "dgl.dataloading", "DataLoader")


def samples_links(sampler: Any) -> bool:
    return is_a(sampler, "dgl", "EdgePredictionSampler")


def read_loader(loader: Any) -> Plan | None:
    if not is_loader(loader):
        return None
    outer, links = loader.graph_sampler, samples_links(loader.graph_sampler)
    sampler = outer.sampler if links else outer
    source = loader.graph
    if is_a(sampler, "workbench") and sampler.edge_dir == "out":  # its blocks are turned around
        if links:
            raise unsupported('Link batches drawn with edge_dir="out" cannot be read.')
        source = source.reverse(copy_edata=True)
    prob = getattr(sampler, "prob", None)  # SAINT keeps a tensor of its own under this name
    graph, weighted, notes = _weighed(source, prob if isinstance(prob, str) else None)
    strategy, replaces = "weighted" if weighted else None, bool(getattr(sampler, "replace", False))
    request = read_request(graph, like="dgl", strategy=strategy, replace=replaces)
    request = replace(request, scheme=_scheme(sampler))
    if request.scheme in SCHEMES and hasattr(sampler, "fanouts"):
        fanouts = [_fanout(graph, k) for k in sampler.fanouts]
        request = read_request(graph, fanouts=fanouts, known=request)
    request = request.filled(sampler=_settings(loader, sampler))
    if links:
        request = _with_exclusion(graph, request, outer)
    epoch = Epoch(partial="the loader's indices are not a list of seeds")
    plan = Plan(graph, source, request, epoch, type(sampler).__name__, notes=notes)
    lists_seeds = is_a(sampler, "dgl", "BlockSampler", "ShaDowKHopSampler")  # others list parts
    if not (lists_seeds and hasattr(loader.dataset, "drop_last")):
        return plan
    plan = replace(plan, epoch=_epoch(loader, graph, links))
    if any(ids.dtype == bool for ids in plan.epoch.items.values()):
        return replace(plan, refusals=[_mask_for_ids(graph)])
    if links:
        notes = [*notes, *wrong_reverse_ids(graph, outer, plan.epoch.items)]
        return replace(plan, refusals=[*_edge_dtypes(loader, plan)], notes=notes)
    return plan.with_seeds(
        {node_type_in(graph, t): ids for t, ids in by_type(loader.indices).items()}
    )


def _scheme(sampler: Any) -> str:
    if is_a(sampler, "dgl", "NeighborSampler"):
        return ROWS
    if is_a(sampler, "dgl", "ShaDowKHopSampler", "SAINTSampler", "ClusterGCNSampler"):
        return INDUCED
    if is_a(sampler, "dgl", "LaborSampler") and not (sampler.importance_sampling or sampler.prob):
        return LABOR
    return type(sampler).__name__


def _settings(loader: Any, sampler: Any) -> dict[str, Any]:
    """From DGL 2 on, the fused sampler needs threads, which a worker does not have."""
    if is_a(sampler, "workbench"):
        return {"fused": False, "drop_in": True}
    threaded = not loader.num_workers or sys.modules["dgl"].__version__.startswith("1.")
    fused = bool(getattr(sampler, "fused", False)) and threaded
    return {"fused": fused, "edge_dir": getattr(sampler, "edge_dir", "in")}


def _with_exclusion(graph: Graph, request: Request, sampler: Any) -> Request:
    request = read_request(graph, known=request, reverse_types=sampler.reverse_etypes)
    if isinstance(sampler.exclude, str):
        return replace(request, exclude_targets="self" if sampler.exclude == "self" else "reverse")
    if callable(sampler.exclude):
        return replace(request, unknown_limit="exclude= is a function, so its edges are unknown")
    if sampler.exclude is None:
        return request
    return read_request(graph, known=request, exclude=_pairs(graph, sampler.exclude))


def _weighed(source: Any, prob: str | None) -> tuple[Graph, bool, list[Diagnostic]]:
    try:
        return converted(source, weight=prob), prob is not None, []
    except WorkbenchError as error:
        if error.report[0].evidence.argument != "weight":
            raise
    misspelt = finding(
        "invalid-weights",
        f"The sampler has prob={prob!r}, but no edge attribute has that name.",
        cause="DGL ignores the name and samples uniformly.",
        fixes=[Fix("Store the weights under that name", f"graph.edata[{prob!r}] = weights")],
        argument="prob",
    )
    return converted(source), False, [misspelt]


def _fanout(graph: Graph, given: Any) -> Any:
    if isinstance(given, Mapping):
        return {edge_type_in(graph, name): fanout for name, fanout in given.items()}
    return given


def _pairs(graph: Graph, edge_ids: Any) -> dict[Any, Any]:
    sets = {graph.edge_sets[edge_type_in(graph, t)]: ids for t, ids in by_type(edge_ids).items()}
    return {e.type: (e.src[as_array(ids)], e.dst[as_array(ids)]) for e, ids in sets.items()}


def _epoch(loader: Any, graph: Graph, links: bool) -> Epoch:
    type_in = edge_type_in if links else node_type_in

    def named(ids: Any) -> Items:
        return {type_in(graph, name): as_array(values) for name, values in by_type(ids).items()}

    def set_aside(batch: Any) -> Any:
        seeds = batch[1].edata[DGL_ID] if links else batch[1]
        return {name: ids.clone() for name, ids in by_type(seeds).items()}

    items, dataset = named(loader.indices), loader.dataset
    ranks = dataset.num_replicas if loader.use_ddp else 0
    return Epoch(
        items,
        named,
        "seed edge" if links else "seed",
        remainder(items, dataset.batch_size, dataset.drop_last, ranks),
        "each rank gets its own share" if ranks else "",
        bool(loader.shuffle),
        ranks,
        set_aside=set_aside,
    )


def _mask_for_ids(graph: Graph) -> Diagnostic:
    code = "seeds = torch.as_tensor(mask).nonzero().flatten()"
    return finding(
        "id-dtype-mismatch",
        "The seeds are a bool mask, but DGL's DataLoader takes ids.",
        cause="A cast such as .long() would turn the mask into the ids 0 and 1.",
        fixes=[
            Fix("Turn the mask into ids", f"{code}.int()" if graph.id_dtype == "int32" else code)
        ],
        argument="seeds",
        details={"seeds": "bool", "graph": graph.id_dtype.name},
    )


def _edge_dtypes(loader: Any, plan: Plan) -> Iterator[Diagnostic]:
    """Edge ids must have the graph's dtype too, so one node of their dtype is tried."""
    name, ids = next(iter(by_type(loader.indices).items()))
    node_type = edge_type_in(plan.graph, name).src
    argument = f'edges["{name or loader.graph.canonical_etypes[0]}"]'
    for found in plan.with_seeds({node_type: np.zeros(1, as_array(ids).dtype)}).refusals:
        if quote := found.evidence.quote:
            said = quote[0], re.sub(r'nodes\[".*?"\]', lambda _: argument, quote[1])
            yield replace(found, evidence=replace(found.evidence, quote=said, node_type=None))
