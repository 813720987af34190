"""``dgl.dataloading.DataLoader``, over nodes or edges."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.batches.options import Options
from workbench.batches.plan import Epoch, Items, Plan, remainder, unknown_rule
from workbench.batches.reading import by_type, edge_type_in, node_type_in
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding
from workbench.frameworks.dgl.batches import DGL_ID
from workbench.graph import Graph
from workbench.graph.ids import as_array
from workbench.readers.conversions import converted
from workbench.registry import is_a
from workbench.sampling.conventions import convention
from workbench.sampling.known_bugs import known_bugs
from workbench.sampling.seeds import read_seeds


def read_loader(loader: Any) -> Plan | None:
    if not is_a(loader, "dgl.dataloading", "DataLoader"):
        return None
    if masks := masks_for_ids(loader):
        raise WorkbenchError(Report(masks))
    outer = loader.graph_sampler
    links = is_a(outer, "dgl", "EdgePredictionSampler")
    sampler = outer.sampler if links else outer
    graph, weighted, notes = _weighed(loader.graph, getattr(sampler, "prob", None))
    options = Options(
        like="dgl",
        strategy="weighted" if weighted else None,
        replace=bool(getattr(sampler, "replace", False)),
    )
    claims: dict[str, Any] = {}
    if is_a(sampler, "dgl", "NeighborSampler"):
        options = replace(options, fanouts=[_fanout(graph, k) for k in sampler.fanouts])
    else:
        claims |= unknown_rule(sampler)
    if links:
        options = replace(options, reverse_types=outer.reverse_etypes)
        claims["excludes_by_id"] = isinstance(outer.exclude, str) and outer.exclude != "self"
        if callable(outer.exclude):
            claims["may_run_short"] = "exclude= is a function, so its edges are unknown"
        elif not isinstance(outer.exclude, str | None):
            options = replace(options, exclude=_pairs(graph, outer.exclude))
    return Plan(
        graph,
        loader.graph,
        options,
        _epoch(loader, graph, sampler, links),
        claims,
        notes=notes,
        bugs=_bugs(graph, sampler, options),
    )


def masks_for_ids(loader: Any) -> list[Diagnostic]:
    """Return the finding, if any, that the loader was given a bool mask. Only PyG takes one."""
    given = by_type(loader.indices).values()
    if not any(str(getattr(ids, "dtype", "")).endswith("bool") for ids in given):
        return []
    dtype = str(loader.graph.idtype).removeprefix("torch.")
    code = "seeds = torch.as_tensor(mask).nonzero().flatten()" + ".int()" * (dtype == "int32")
    mask = finding(
        "id-dtype-mismatch",
        "The seeds are a bool mask, but DGL's DataLoader takes ids.",
        cause="A cast such as .long() would turn the mask into the ids 0 and 1.",
        fixes=[Fix("Turn the mask into ids", code)],
        argument="seeds",
        details={"seeds": "bool", "graph": dtype},
    )
    return [mask]


def _weighed(source: Any, prob: str | None) -> tuple[Graph, bool, tuple[Diagnostic, ...]]:
    try:
        return converted(source, weight=prob), prob is not None, ()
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
    return converted(source), False, (misspelt,)


def _fanout(graph: Graph, given: Any) -> Any:
    if isinstance(given, Mapping):
        return {edge_type_in(graph, name): fanout for name, fanout in given.items()}
    return given


def _pairs(graph: Graph, edge_ids: Any) -> dict[Any, Any]:
    sets = {graph.edge_sets[edge_type_in(graph, t)]: ids for t, ids in by_type(edge_ids).items()}
    return {e.type: (e.src[as_array(ids)], e.dst[as_array(ids)]) for e, ids in sets.items()}


def _epoch(loader: Any, graph: Graph, sampler: Any, links: bool) -> Epoch:
    type_in = edge_type_in if links else node_type_in

    def named(ids: Any) -> Items:
        return {type_in(graph, name): as_array(values) for name, values in by_type(ids).items()}

    def items_in(batch: Any) -> Items:
        return named(batch[1].edata[DGL_ID] if links else batch[1])

    dataset = loader.dataset
    if not hasattr(dataset, "drop_last") or not is_a(
        sampler, "dgl", "BlockSampler", "ShaDowKHopSampler"
    ):
        return Epoch({}, items_in, partial="the loader's indices are not a list of seeds")
    items = named(loader.indices)
    if not links:  # a seed out of range can crash DGL, and one of another dtype is refused
        given = {node_type_in(graph, name): ids for name, ids in by_type(loader.indices).items()}
        read_seeds(graph, given, convention("dgl"))
    return Epoch(
        items,
        items_in,
        "seed edge" if links else "seed",
        remainder(items, dataset.batch_size, dataset.drop_last),
        "each rank gets its own share" if loader.use_ddp else "",
    )


def _bugs(graph: Graph, sampler: Any, options: Options) -> tuple[Diagnostic, ...]:
    direction: Any = getattr(sampler, "edge_dir", "in")
    request = replace(options.request(graph, None, None), direction=direction)
    fused = getattr(sampler, "fused", False)
    return tuple(bug for bug in known_bugs(graph, request) if fused or "fused" not in bug.message)
