"""Sets of edges as callers give them: ``(src, dst)``, or a dict of those by edge type."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.findings import Fix, refusal
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.elements import Edges
from workbench.graph.ids import EdgeType
from workbench.graph.sets import read_nodes
from workbench.registry import parts

Pairs = dict[EdgeType, tuple[Array, Array]]


Role = Literal["messages", "targets", "negatives"]


class SplitEntry(NamedTuple):
    """Some pairs of one part of a split, and what they are there for."""

    edge_type: Any
    role: Role
    pairs: Any


class SplitReader(NamedTuple):
    """A framework's way to read one part of its own splits. It returns None for anything else."""

    read: Callable[[Any], Sequence[SplitEntry] | None]


def split_entries(part: Any) -> Sequence[SplitEntry] | None:
    """Return the entries of one part of a framework's split; None for anything else."""
    answers = (reader.read(part) for reader in parts(SplitReader))
    return next((entries for entries in answers if entries is not None), None)


def read_targets(graph: Graph, given: Any, argument: str) -> Pairs:
    """Read pairs, or the edges to predict in one part of a split or in several."""
    several = given if isinstance(given, list | tuple) else [given]
    split = [split_entries(part) for part in several]
    if not split or None in split:
        return read_pairs(graph, given, argument)
    chosen: list[SplitEntry] = []
    for entries in filter(None, split):
        chosen += [entry for entry in entries if entry.role == "targets"] or entries
    return union(read_pairs(graph, {entry.edge_type: entry.pairs}, argument) for entry in chosen)


def read_pairs(graph: Graph, given: Any, argument: str) -> Pairs:
    """Return int64 ``(src, dst)`` by edge type. The pairs need not be edges of the graph."""
    if given is None:
        return {}
    if isinstance(given, Edges):
        given = {given.type: (given.src_ids[given.mask], given.dst_ids[given.mask])}
    pairs = {}
    for name, pair in (given if isinstance(given, Mapping) else {None: given}).items():
        edge_type = graph.edge_set(name).type
        require_two_columns(pair, argument)
        src, dst = (
            read_nodes(ids, graph.node_sets, node_type, argument).values
            for ids, node_type in zip(pair, (edge_type.src, edge_type.dst), strict=True)
        )
        if len(src) != len(dst):
            message = f"{argument} has {len(src):,} sources, but {len(dst):,} destinations."
            raise refusal("invalid-argument", message, argument=argument)
        pairs[edge_type] = (src, dst)
    return pairs


def require_two_columns(pair: Any, argument: str) -> None:
    """Refuse what is not ``(src, dst)``. A list of two pairs would pass for it by its shape."""
    if isinstance(pair, list) and pair and all(isinstance(p, tuple) and len(p) == 2 for p in pair):
        raise refusal(
            "invalid-argument",
            f"{argument} is a list of pairs, but must be (src, dst): two arrays.",
            fixes=[Fix("Turn the pairs into two columns", "tuple(zip(*pairs))")],
            argument=argument,
        )
    sized = (
        hasattr(pair, "__len__") and getattr(pair, "ndim", None) != 0 and not isinstance(pair, str)
    )
    if not sized or len(pair) != 2:
        message = f"{argument} must be (src, dst): two arrays, not this {type(pair).__name__}."
        raise refusal("invalid-argument", message, argument=argument)


def count_pairs(pairs: Pairs) -> int:
    return sum(len(src) for src, _ in pairs.values())


def union(sets: Iterable[Pairs]) -> Pairs:
    """Return all the pairs of several sets."""
    merged: Pairs = {}
    for pairs in sets:
        for edge_type, (src, dst) in pairs.items():
            before = merged.get(edge_type, (src[:0], dst[:0]))
            merged[edge_type] = (np.concatenate([before[0], src]), np.concatenate([before[1], dst]))
    return merged


def reverse_types(graph: Graph, given: Any = None) -> dict[EdgeType, EdgeType]:
    """Return the edge type that holds each type's edges backwards, where there is one.

    That is the type ``given`` for it, else its ``rev_*`` type, else itself within one node type.
    """
    if not isinstance(given, Mapping | None) and not (
        isinstance(given, list | tuple) and not given
    ):
        raise refusal(
            "invalid-argument",
            f"reverse_types is a {type(given).__name__}, but must be a dict.",
            fixes=[Fix("Map each edge type to its reverse", 'reverse_types={"buys": "bought_by"}')],
            argument="reverse_types",
        )
    reverses = {t: t for t in graph.edge_types if t.src == t.dst}
    couples = [(t, EdgeType(t.dst, f"rev_{t.relation}", t.src)) for t in graph.edge_types]
    couples += [(graph.edge_set(a).type, graph.edge_set(b).type) for a, b in (given or {}).items()]
    for forward, backward in couples:
        if (forward.src, forward.dst) != (backward.dst, backward.src):
            message = f"{backward} cannot reverse {forward}: their node types do not swap."
            raise refusal("invalid-argument", message, argument="reverse_types")
        if backward in graph.edge_sets:
            reverses[forward], reverses[backward] = backward, forward
    return reverses


def reversed_pairs(pairs: Pairs, reverses: Mapping[EdgeType, EdgeType]) -> Pairs:
    """Return the pairs backwards: under their reverse type, and their own if it can hold them."""
    return union(
        {backward: (dst, src)}
        for forward, (src, dst) in pairs.items()
        for backward in dict.fromkeys([reverses.get(forward), forward])
        if backward is not None and (backward.src, backward.dst) == (forward.dst, forward.src)
    )
