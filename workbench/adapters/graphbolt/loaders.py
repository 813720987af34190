"""A GraphBolt datapipe, or the ``DataLoader`` around one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.adapters.graphbolt.graph import read_fanouts
from workbench.adapters.graphbolt.seeds import (
    SEED_NAMES,
    copy_seeds,
    refuse_transposed,
    seed_items,
)
from workbench.adapters.graphbolt.tensors import fetched_tensors, listed_labels
from workbench.engine.parsing import read_request
from workbench.graph.arrays import Array, frozen, pair_keys
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.graph.sets import EdgeSet
from workbench.io.frameworks import converted
from workbench.job.batch.plan import Epoch, Items, Plan, remainder
from workbench.job.batch.reading import edge_type_in, node_type_in, positives
from workbench.job.batch.tensors import Stored
from workbench.registry import is_a

_INPUTS = ("dataset", "datapipe", "source_datapipe", "_datapipe")
"""The names under which a stage keeps the stage before it."""


def read_loader(loader: Any) -> Plan | None:
    stages = [*stages_of(loader)]
    layers = [stage for stage in stages if is_a(stage, "dgl.graphbolt", "SamplePerLayer")]
    whole = [
        s for s in stages if is_a(s, "dgl.graphbolt", "SubgraphSampler") and "graph" in vars(s)
    ]
    if not layers and not whole:
        return None
    first = (layers or whole)[0]
    source, settings = first.sampler.__self__ if layers else first.graph, vars(first)
    fanouts = [layer.fanout for layer in layers] or settings.get("fanouts", [])[::-1]
    weight, time = settings.get("prob_name"), settings.get("edge_timestamp_attr_name")
    graph = converted(source, weight=weight, time=time or False)
    if node_time := settings.get("node_timestamp_attr_name"):
        graph = _bounded_by_sources(graph, node_time)
    request = read_request(
        graph,
        like="graphbolt",
        strategy="weighted" if weight else None,
        replace=bool(settings.get("replace", False)),
        reverse_types=_reverse_types(graph, stages),
    )
    if fanouts:
        request = read_request(graph, fanouts=read_fanouts(source, graph, fanouts), known=request)
    request = request.filled(sampler=dict.fromkeys(("disjoint", "timed"), bool(time or node_time)))
    sampler = next(
        s for s in stages if is_a(s, "dgl.graphbolt", "SubgraphSampler", "SamplePerLayer")
    )
    plan = Plan(graph, source, request, epoch := _epoch(graph, stages), type(sampler).__name__)
    plan = replace(plan, stored=_stored(graph, stages, epoch))
    if epoch.noun != "seed" or not epoch.items:
        return plan
    return plan.with_seeds({node_type_in(graph, name): ids for name, ids in epoch.items.items()})


def _stored(graph: Graph, stages: list[Any], epoch: Epoch) -> Stored:
    tensors = {}
    if epoch.noun == "seed" and epoch.items and "labels" in stages[-1]._names:
        tensors = listed_labels(graph, epoch.items, item_column(stages[-1], "labels"))
    for stage in stages[::-1]:
        if is_a(stage, "dgl.graphbolt", "FeatureFetcher"):
            tensors |= fetched_tensors(graph, stage)
    return Stored(tensors)


def item_column(sampler: Any, name: str) -> dict[Any, Array]:
    """Return one column of an ``ItemSampler``'s items, by type."""
    sets, names = getattr(sampler._item_set, "_itemsets", {None: sampler._item_set}), sampler._names
    return {
        t: as_array(s[:][names.index(name)] if len(names) > 1 else s[:]) for t, s in sets.items()
    }


def stages_of(stage: Any) -> Iterator[Any]:
    """Yield the stages, the last first. A loader may be its own dataset, as PyG's SAINT is."""
    seen = set()
    while stage is not None and id(stage) not in seen:
        seen.add(id(stage))
        yield stage
        members = getattr(stage, "__dict__", {}) if is_a(stage, "torch") else {}
        stage = next((members[name] for name in _INPUTS if name in members), None)


def _bounded_by_sources(graph: Graph, name: str) -> Graph:
    """An edge is eligible once both it and its source exist."""

    def bounded(edges: EdgeSet) -> EdgeSet:
        born = graph.node_sets[edges.type.src].data[name][edges.src]
        times = born if edges.times is None else np.maximum(born, edges.times)
        return replace(edges, times=frozen(times), cache={})

    sets = [e.derived(("bounded by", name), partial(bounded, e)) for e in graph.edge_sets.values()]
    return Graph(graph.node_sets.values(), sets, graph.id_dtype)


def _reverse_types(graph: Graph, stages: list[Any]) -> dict[Any, Any] | None:
    """Read the mapping given to ``partial(exclude_seed_edges, ...)``."""
    for stage in stages:
        keywords = getattr(getattr(stage, "__dict__", {}).get("transformer"), "keywords", {})
        if mapping := keywords.get("reverse_etypes_mapping"):
            return {edge_type_in(graph, a): edge_type_in(graph, b) for a, b in mapping.items()}
    return None


def _epoch(graph: Graph, stages: list[Any]) -> Epoch:
    sampler = stages[-1]
    names = (sampler._names or ()) if is_a(sampler, "dgl.graphbolt", "ItemSampler") else ()
    column = next((name for name in names if name in SEED_NAMES), None)
    if column is None or not getattr(sampler, "_use_indexing", True):
        return Epoch(partial="the seeds do not come from an ItemSampler that can list them")
    given = item_column(sampler, column)
    for name, seeds in given.items():
        refuse_transposed(graph, name, seeds)
    ranks = sampler._world_size if sampler._distributed else 0
    drops = bool(sampler._drop_last or (ranks and sampler._drop_uneven_inputs))
    epoch = Epoch(
        given,
        lambda batch: {t: seeds.ids for t, seeds in seed_items(batch).items()},
        may_drop=remainder(given, sampler._batch_size, drops, ranks),
        partial="each rank gets its own share" if ranks else "",
        shuffled=bool(sampler._shuffle),
        ranks=ranks,
        set_aside=copy_seeds,
    )
    if all(seeds.ndim == 1 for seeds in given.values()):
        return epoch

    # A seed edge stands for the first row of the item set that has its two ends.
    known = {name: np.unique(_keys(pairs), return_index=True) for name, pairs in given.items()}
    adds_negatives = any(is_a(stage, "dgl.graphbolt", "NegativeSampler") for stage in stages)
    adds_negatives |= any(name.startswith("negative_") for name in names)

    def rows(name: Any, pairs: Array, labels: Any = None) -> Array:
        own = positives(labels if adds_negatives else None, len(pairs))
        (keys, firsts), wanted = known[name], _keys(pairs[own])
        places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where(keys[places] == wanted, firsts[places], -1)

    def items_in(batch: Any) -> Items:
        return {t: rows(t, *items) for t, items in seed_items(batch).items()}

    items = {t: rows(t, pairs) for t, pairs in given.items()}
    return replace(
        epoch,
        items=items,
        items_in=items_in,
        noun="seed edge",
        identities=lambda name, numbers: _keys(given[name][numbers]),
    )


def _keys(pairs: Array) -> Array:
    return pair_keys(pairs[:, 0], pairs[:, 1], 2**32)
