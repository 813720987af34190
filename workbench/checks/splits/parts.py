"""The three parts of a split, as pairs by edge type. No graph is needed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.engine.pairs import Pairs, Role, require_two_columns, split_entries, union
from workbench.findings import refusal
from workbench.graph.arrays import Array
from workbench.graph.attributes import read_times
from workbench.graph.core import Graph, spell_pair
from workbench.graph.elements import Edges
from workbench.graph.ids import PLAIN_EDGE, PLAIN_NODE, EdgeType, pick_edge_type, read_ids
from workbench.io.frameworks import converted
from workbench.registry import convention_of


@dataclass
class SplitPart:
    """Edges that carry messages, edges to predict, and pairs labelled 0."""

    name: str
    messages: Pairs = field(default_factory=dict)
    targets: Pairs = field(default_factory=dict)
    negatives: Pairs = field(default_factory=dict)
    labelled: bool = False
    """The part says itself which edges play which role, as PyG's do."""
    times: dict[EdgeType, Array] = field(default_factory=dict)
    """Each edge's time, where the part has them."""
    names: Mapping[str, list[Any]] = field(default_factory=dict)
    """By node type, the name behind each id, where the parts are graphs."""

    def spell(self, edge_type: EdgeType, src: int, dst: int) -> str:
        if not self.names:
            return spell_pair(edge_type, src, dst)
        return spell_pair(edge_type, self.names[edge_type.src][src], self.names[edge_type.dst][dst])


def read_parts(given: Mapping[str, Any]) -> list[SplitPart]:
    """Read the parts, the training one first. Plain edges are its messages, and others' targets."""
    names: dict[str, list[Any]] = {}
    if all(isinstance(part, Graph) for part in given.values()):
        given, names = _by_name(given)
    entries = {name: [*_entries(part, name)] for name, part in given.items()}
    named = [key for items in entries.values() for key, _, _ in items]
    triples = dict.fromkeys(EdgeType(*key) for key in named if isinstance(key, tuple))

    def edge_type(key: Any) -> EdgeType:
        if triples:
            return pick_edge_type(key, triples)
        return PLAIN_EDGE if key is None else EdgeType(PLAIN_NODE, key, PLAIN_NODE)

    parts: list[SplitPart] = []
    for name, items in entries.items():
        part = SplitPart(name, labelled=any(role == "targets" for _, role, _ in items), names=names)
        for key, role, pair in items:
            role = role if part.labelled or not parts else "targets"
            is_timed = isinstance(pair, tuple) and len(pair) == 3
            ends = _ends(pair[:2] if is_timed else pair, name)
            setattr(part, role, union([getattr(part, role), {edge_type(key): ends}]))
            if is_timed and pair[2] is not None:
                part.times[edge_type(key)] = read_times(pair[2], len(ends[0]), name)
        parts.append(part)
    return parts


def _entries(part: Any, name: str) -> Iterator[tuple[Any, Role, Any]]:
    entries = split_entries(part)
    if entries is not None and any(entry.role != "messages" for entry in entries):
        yield from entries
    elif isinstance(part, Graph) or entries is not None or convention_of(part):
        for edge_type, edges in converted(part).edge_sets.items():
            yield edge_type, "messages", (edges.src, edges.dst, edges.times)
    elif isinstance(part, Edges):
        yield (
            part.type,
            "messages",
            (
                part.src_ids[part.mask],
                part.dst_ids[part.mask],
                None if part.times is None else part.times[part.mask],
            ),
        )
    else:
        for key, pair in (part if isinstance(part, Mapping) else {None: part}).items():
            if not (isinstance(key, str | None) or (isinstance(key, tuple) and len(key) == 3)):
                message = f"{name} has the key {key!r}, but must be keyed by edge type."
                raise refusal("invalid-argument", message, argument=name)
            yield key, "messages", pair


def _by_name(graphs: Mapping[str, Graph]) -> tuple[dict[str, Any], dict[str, list[Any]]]:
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
        parts[name] = {t: (shared[t.src][e.src], shared[t.dst][e.dst], e.times) for t, e in sets}
    return parts, {node_type: [*known] for node_type, known in ids.items()}


def _ends(pair: Any, name: str) -> tuple[Array, Array]:
    require_two_columns(pair, name)
    src, dst = (read_ids(ids, name).values.astype(np.int64) for ids in pair)
    if len(src) != len(dst):
        message = f"{name} has {len(src):,} sources, but {len(dst):,} destinations."
        raise refusal("invalid-argument", message, argument=name)
    return src, dst
