"""The three parts of a split, as pairs by edge type. No graph is needed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from workbench.findings import refusal
from workbench.frameworks.batches.reading import positives
from workbench.frameworks.conversions import converted
from workbench.frameworks.recognition import convention_of, is_a
from workbench.graph import Edges, Graph
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array, read_ids
from workbench.graph.types import PLAIN_EDGE, PLAIN_NODE, EdgeType, pick_edge_type
from workbench.sampling.pairs import Pairs, union

Role = Literal["messages", "targets", "negatives"]


@dataclass
class Part:
    """Edges that carry messages, edges to predict, and pairs labelled 0."""

    name: str
    messages: Pairs = field(default_factory=dict)
    targets: Pairs = field(default_factory=dict)
    negatives: Pairs = field(default_factory=dict)
    labelled: bool = False
    """The part says itself which edges play which role, as PyG's do."""


def read_parts(given: Mapping[str, Any]) -> list[Part]:
    """Read the parts, the training one first. Plain edges are its messages, and others' targets."""
    if all(isinstance(part, Graph) for part in given.values()):
        given = _by_name(given)
    entries = {name: [*_entries(part, name)] for name, part in given.items()}
    named = [key for items in entries.values() for key, _, _ in items]
    triples = dict.fromkeys(EdgeType(*key) for key in named if isinstance(key, tuple))

    def edge_type(key: Any) -> EdgeType:
        if triples:
            return pick_edge_type(key, triples)
        return PLAIN_EDGE if key is None else EdgeType(PLAIN_NODE, key, PLAIN_NODE)

    parts: list[Part] = []
    for name, items in entries.items():
        part = Part(name, labelled=any(role == "targets" for _, role, _ in items))
        for key, role, pair in items:
            role = role if part.labelled or not parts else "targets"
            setattr(part, role, union([getattr(part, role), {edge_type(key): _ends(pair, name)}]))
        parts.append(part)
    return parts


def _entries(part: Any, name: str) -> Iterator[tuple[Any, Role, Any]]:
    if is_a(part, "torch_geometric", "Data", "HeteroData"):
        typed = is_a(part, "torch_geometric", "HeteroData")
        for key, store in part.edge_items() if typed else [(None, part.stores[0])]:
            yield from ((key, role, pair) for role, pair in _pyg_entries(store))
    elif isinstance(part, Graph) or convention_of(part):
        for edge_type, edges in converted(part).edge_sets.items():
            yield edge_type, "messages", (edges.src, edges.dst)
    elif isinstance(part, Edges):
        yield part.type, "messages", (part.src_ids[part.mask], part.dst_ids[part.mask])
    else:
        for key, pair in (part if isinstance(part, Mapping) else {None: part}).items():
            if not (isinstance(key, str | None) or (isinstance(key, tuple) and len(key) == 3)):
                message = f"{name} has the key {key!r}, but must be keyed by edge type."
                raise refusal("invalid-argument", message, argument=name)
            yield key, "messages", pair


def _pyg_entries(store: Any) -> Iterator[tuple[Role, Any]]:
    """``RandomLinkSplit`` writes ``KEY_index`` and ``KEY``, or else ``pos_`` and ``neg_`` ones."""
    if "edge_index" in store:
        yield "messages", store["edge_index"]
    for key, value in store.items():
        labels = key.removesuffix("_index")
        known = labels in store or labels.endswith("edge_label")
        if key != "edge_index" and labels != key and known:
            pairs = as_array(value)
            positive = positives(store.get(labels), pairs.shape[-1]) | key.startswith("pos_")
            positive &= not key.startswith("neg_")
            yield "targets", pairs[:, positive]
            yield "negatives", pairs[:, ~positive]


def _by_name(graphs: Mapping[str, Graph]) -> dict[str, Any]:
    """Graphs loaded from separate files number their nodes apart, so match the nodes by name."""
    ids: dict[str, dict[Any, int]] = {}
    parts = {}
    for name, graph in graphs.items():
        shared = {}
        for node_type, nodes in graph.node_sets.items():
            known = ids.setdefault(node_type, {})
            labels = range(nodes.count) if nodes.names is None else nodes.names.tolist()
            shared[node_type] = np.array([known.setdefault(n, len(known)) for n in labels], int)
        sets = graph.edge_sets.items()
        parts[name] = {t: (shared[t.src][e.src], shared[t.dst][e.dst]) for t, e in sets}
    return parts


def _ends(pair: Any, name: str) -> tuple[Array, Array]:
    if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
        message = f"{name} must be a split of PyG, (src, dst), or a dict of those by edge type."
        raise refusal("invalid-argument", message, argument=name)
    src, dst = (read_ids(ids, name).values.astype(np.int64) for ids in pair)
    if len(src) != len(dst):
        message = f"{name} has {len(src):,} sources, but {len(dst):,} destinations."
        raise refusal("invalid-argument", message, argument=name)
    return src, dst
