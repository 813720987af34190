"""Batches for link prediction: seed edges, their negatives, and what must be left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import replace as replaced
from typing import Any

import numpy as np

from workbench.engine.backends.numbering import Numbering
from workbench.engine.conventions import convention
from workbench.engine.drawing import as_graph, draw_sample
from workbench.engine.negatives import draw_negatives, read_strict
from workbench.engine.pairs import Pairs, read_pairs
from workbench.engine.parsing import read_request, read_seed_times, split_times
from workbench.engine.result import Sample
from workbench.findings import one_of
from workbench.findings.words import plural
from workbench.graph.arrays import Array, frozen
from workbench.graph.core import Graph
from workbench.graph.elements import Nodes
from workbench.graph.ids import EdgeType, EdgeTypeName, pick_edge_type

EXCLUDES = ("none", "self", "reverse")


@dataclass(frozen=True, eq=False)
class Targets:
    """The seed edges of one type. Each ``*_index`` holds local ids: rows of the model's output."""

    src: Array
    dst: Array
    negatives: Nodes
    """Other destinations for each ``src``, of shape (edges, negatives)."""
    src_index: Array
    dst_index: Array
    negative_index: Array


@dataclass(frozen=True, eq=False, repr=False)
class Links:
    """``Targets`` by edge type. With one type, its members stand here too: ``links.src``."""

    by_type: Mapping[EdgeType, Targets]

    def __getitem__(self, edge_type: EdgeTypeName | None) -> Targets:
        return self.by_type[pick_edge_type(edge_type, self.by_type)]

    def __getattr__(self, name: str) -> Any:
        if name not in Targets.__annotations__:
            raise AttributeError(f"Links has no attribute {name!r}")
        return getattr(self[None], name)

    @property
    def negative_pairs(self) -> Pairs:
        """The negatives, as an edge set."""
        return {
            edge_type: (np.repeat(t.src, t.negatives.shape[1]), t.negatives.ids.ravel())
            for edge_type, t in self.by_type.items()
        }

    def __repr__(self) -> str:
        targets = sum(len(t.src) for t in self.by_type.values())
        negatives = sum(t.negatives.ids.size for t in self.by_type.values())
        return f"Links({plural(targets, 'target')}, {plural(negatives, 'negative')})"


def sample_links(
    graph: Graph,
    edges: Any,
    fanouts: Any,
    *,
    negatives: int = 0,
    negative_strategy: str = "uniform",
    strict: bool | None = None,
    exclude: Any = None,
    reverse_types: Mapping[Any, Any] | None = None,
    scheme: str = "rows",
    like: str | None = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    seed_times: Any = None,
    random_state: int = 0,
    backend: str = "auto",
) -> Sample:
    """Sample around both ends of ``edges`` and their negatives; ``sample.links`` locates them.

    Args:
        edges: ``(src, dst)``, ``Edges``, or a dict by edge type. They need not be in the graph.
        negatives: How many other destinations to draw for each edge; see ``sample_negatives``.
        strict: No negative is an edge of the graph, one of ``edges``, or a node with itself. That
            is the default, but not like a framework.
        exclude: ``"reverse"`` leaves out the targets, their parallel copies and their reverses;
            ``"self"`` not the reverses; ``"none"`` nothing. An edge set is left out too, both
            ways. The default is ``"reverse"``, but ``"none"`` like a framework, which keeps its
            targets, and with ``seed_times``, where a pair's earlier history is no leak.
        reverse_types: The edge type that holds each type backwards, unless named ``rev_*``.
        seed_times: One time for each edge.

    The other options are those of ``sample``.

    >>> graph = Graph.from_edges([0, 1, 2], [1, 0, 1])
    >>> sample_links(graph, ([0], [1]), [-1]).hops[0].src.tolist()
    [2]
    """
    graph, like = as_graph(graph, like)
    targets = read_pairs(graph, edges, "edges")
    usual = "none" if convention(like).keeps_targets or seed_times is not None else "reverse"
    if isinstance(exclude, bool):
        exclude = "reverse" if exclude else "none"
    mode = one_of("exclude", exclude, EXCLUDES) if isinstance(exclude, str) else usual
    strict = read_strict(strict, convention(like))
    others = {
        t: draw_negatives(
            graph,
            graph.edge_sets[t],
            "out",
            src,
            negatives,
            negative_strategy,
            strict,
            random_state,
            partners=dst,
        )
        for t, (src, dst) in targets.items()
    }
    times = None
    if seed_times is not None:
        shares = split_times(seed_times, {t: len(src) for t, (src, _) in targets.items()})
        by_type = shares if isinstance(shares, Mapping) else dict.fromkeys(targets, shares)
        named = {pick_edge_type(name, targets): values for name, values in by_type.items()}
        times = {
            t: read_seed_times(graph, named.get(t, []), {t.src: src})[t.src]
            for t, (src, _) in targets.items()
        }
    links, seeds, times_by_node = _seed(graph, targets, others, times)
    request = read_request(
        graph,
        {node_type: ids.astype(graph.id_dtype) for node_type, ids in seeds.items()},
        fanouts,
        scheme=scheme,
        like=like,
        strategy=strategy,
        replace=replace,
        direction=direction,
        seed_times=times_by_node,
        exclude=None if isinstance(exclude, str) else exclude,
        reverse_types=reverse_types,
        random_state=random_state,
    )
    request = replaced(
        request,
        targets=targets,
        negatives=links.negative_pairs,
        negative_strategy=negative_strategy,
        strict=strict,
        exclude_targets=mode,
    )
    return replaced(draw_sample(graph, request, backend), links=links)


def _seed(
    graph: Graph,
    targets: Pairs,
    others: Mapping[EdgeType, Nodes],
    times: Mapping[EdgeType, Array] | None,
) -> tuple[Links, dict[str, Array], dict[str, Array] | None]:
    """List each node once as a seed; with times, once for every place where it stands."""
    seeds: dict[str, Array] = {}
    timed: dict[str, list[Array]] = {}

    def place(edge_type: EdgeType, node_type: str, ids: Array) -> Array:
        before = seeds.get(node_type, np.empty(0, np.int64))
        if times is None:
            table = Numbering(graph.node_sets[node_type].count, before, None)
            local_ids, seeds[node_type] = table.add(ids.ravel(), None), table.ids
        else:
            local_ids, seeds[node_type] = len(before) + np.arange(ids.size), np.append(before, ids)
            copies = ids.shape[1] if ids.ndim > 1 else 1
            timed.setdefault(node_type, []).append(np.repeat(times[edge_type], copies))
        return frozen(local_ids.reshape(ids.shape))

    by_type = {}
    for t, (src, dst) in targets.items():
        places = place(t, t.src, src), place(t, t.dst, dst), place(t, t.dst, others[t].ids)
        shown = frozen(src, graph.id_dtype), frozen(dst, graph.id_dtype)
        by_type[t] = Targets(*shown, others[t], *places)
    return Links(by_type), seeds, {t: np.concatenate(parts) for t, parts in timed.items()} or None
