"""The pairs that a link batch of PyG asks about: labelled, or as triplets."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.pairs import Pairs
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.attributes import read_times
from workbench.graph.core import Graph, spell_edge
from workbench.graph.ids import EdgeType, as_array
from workbench.job.batch.reading import out_of_bounds, pair_of, positives, whole


class Labelled(NamedTuple):
    """The targets and negatives; by node type, how many nodes are seeds, and their times."""

    targets: Pairs
    negatives: Pairs
    seeds: dict[str, int]
    times: dict[str, Array] | None
    notes: tuple[Diagnostic, ...]


def read_links(
    graph: Graph,
    ids: Mapping[str, Array],
    node_stores: Mapping[str, Any],
    edge_stores: Mapping[EdgeType, Any],
    own_stores: Mapping[EdgeType, Any],
) -> Labelled | None:
    """Read the edge type that was sampled for. Another may carry the whole graph's labels."""
    marked = [
        t for key in ("input_id", "edge_label_index") for t, s in edge_stores.items() if key in s
    ]
    if not marked:
        return None
    edge_type = marked[0]
    store, first, last = edge_stores[edge_type], *(node_stores[end] for end in edge_type[::2])
    if "src_index" in first:
        src, dst, labels, times = _triplets(first, last)
    elif "edge_label_index" in store:
        src, dst = pair_of(store["edge_label_index"], "edge_label_index")
        labels, times = store.get("edge_label"), store.get("edge_label_time")
    else:
        return None

    ends = [(edge_type.src, src), (edge_type.dst, dst)]
    seeds: dict[str, int] = {}
    for end, local in ends:
        if flaws := out_of_bounds(local, len(ids[end]), "edge_label_index", edge_type=edge_type):
            raise WorkbenchError(Report(flaws))
        seeds[end] = max(seeds.get(end, 0), int(local.max(initial=-1)) + 1)
    seed_times = None
    if times is not None and len(src):
        stamps = read_times(times, len(src), "edge_label_time")
        seed_times = {end: np.full(count, stamps.min()) for end, count in seeds.items()}
        for end, local in ends:
            np.maximum.at(seed_times[end], local, stamps)

    def pairs(mask: Array) -> dict[EdgeType, tuple[Array, Array]]:
        return {edge_type: (ids[edge_type.src][src[mask]], ids[edge_type.dst][dst[mask]])}

    positive = positives(labels, len(src))
    suspect = _maybe_shifted(labels, own_stores.get(edge_type, {}).get("edge_label"))
    notes = () if suspect is None else _shifted_labels(graph, edge_type, *pairs(suspect)[edge_type])
    return Labelled(pairs(positive), pairs(~positive), seeds, seed_times, tuple(notes))


def _triplets(first: Any, last: Any) -> tuple[Array, Array, Array, Array | None]:
    """Return triplets as labelled pairs, with their times."""
    src, dst = whole(first["src_index"], "src_index"), whole(last["dst_pos_index"], "dst_pos_index")
    others = as_array(last["dst_neg_index"]).reshape(len(src), -1)
    owners = np.concatenate([np.arange(len(src)), np.arange(len(src)).repeat(others.shape[1])])
    times = as_array(first["seed_time"])[owners] if "seed_time" in first else None
    ends = np.concatenate([dst, whole(others.ravel(), "dst_neg_index")])
    return src[owners], ends, np.arange(len(owners)) < len(src), times


def _maybe_shifted(labels: Any, own: Any) -> Array | None:
    """Mark label 1, if the batch has a label above any that the graph's own ``edge_label`` has."""
    if labels is None or (values := as_array(labels)).ndim != 1 or not (values == 0).any():
        return None
    if own is None or not len(own):
        shifted = values.max() == 2 and np.isin(values, (0, 1, 2)).all()
    else:
        shifted = values.max() == float(own.max()) + 1
    return values == 1 if shifted else None


def _shifted_labels(
    graph: Graph, edge_type: EdgeType, src: Array, dst: Array
) -> Iterator[Diagnostic]:
    """Classes 1 and 2 are fine if both are edges; old negatives under label 1 are not edges."""
    if len(src) and graph.edge_sets[edge_type].holds(src, dst).mean() < 0.5:
        yield finding(
            "shifted-labels",
            f"The labels are 0, 1 and 2, and label 1 marks {plural(len(src), 'old negative')}, "
            f"such as {spell_edge(graph, edge_type, src[0], dst[0])}.",
            cause="Negatives were sampled twice. When edge_label holds a 0, PyG's link loader "
            "adds 1 to every label to make room for its own negatives.",
            fixes=[
                Fix(
                    "Let only the loader sample negatives",
                    "RandomLinkSplit(..., add_negative_train_samples=False)",
                ),
                Fix("Or only the split", "LinkNeighborLoader(..., neg_sampling=None)"),
            ],
            edge_type=edge_type,
            edges=np.c_[src, dst],
        )
