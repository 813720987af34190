"""Batches for link prediction: seed edges, their negatives, and what must be left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import replace as replaced
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.arrays import Numbering, bisect
from workbench.engine.conventions import Convention, convention
from workbench.engine.drawing import as_graph, draw_sample
from workbench.engine.pairs import Pairs, read_pairs
from workbench.engine.parsing import read_request, read_seed_times, read_seeds, split_times
from workbench.engine.samples import Sample
from workbench.findings import Fix, one_of, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, frozen, pair_keys, pointers
from workbench.graph.core import Graph
from workbench.graph.elements import Nodes
from workbench.graph.ids import (
    DIRECTIONS,
    Direction,
    EdgeType,
    EdgeTypeName,
    opposite,
    pick_edge_type,
)
from workbench.graph.randomness import Purpose, below, read_whole, stream
from workbench.graph.sets import EdgeSet

_STRATEGIES = {
    "uniform": "uniform",
    "degree": "degree",
    "weighted": "weighted",
    "random": "uniform",
    "in_degree": "degree",
    "node_weight": "weighted",
}


def sample_negatives(
    graph: Graph,
    seeds: Any,
    count: int,
    *,
    strategy: str = "uniform",
    strict: bool | None = None,
    edge_type: EdgeTypeName | None = None,
    direction: str = "out",
    like: str | None = None,
    random_state: int = 0,
) -> Nodes:
    """Draw ``count`` destinations for each seed, with replacement, as ``(seeds, count)`` Nodes.

    Args:
        strategy: ``"uniform"``, ``"degree"`` or ``"weighted"`` (by the nodes' ``weight`` column);
            or GraphLearn's ``"random"``, ``"in_degree"`` and ``"node_weight"``.
        strict: Never draw the seed itself or a node it has an edge to. That is the default,
            but like a framework a negative can be a real edge.
        edge_type: Left out, the one type that starts at the seeds' node type.
        direction: ``"in"`` draws sources for seeds that are destinations.

    >>> graph = Graph.from_edges([0, 0], [1, 2], num_nodes=4)
    >>> sample_negatives(graph, [0], 3).ids.tolist()
    [[3, 3, 3]]
    """
    graph, like = as_graph(graph, like)
    way = one_of("direction", direction, DIRECTIONS)
    if edge_type is not None and not isinstance(seeds, dict | Nodes):
        seeds = {graph.edge_set(edge_type).type.ends(way)[0]: seeds}
    given = read_seeds(graph, seeds, convention(like)).ids
    starting = [t for t in graph.edge_types if [t.ends(way)[0]] == list(given)]
    edges = graph.edge_set(starting[0] if edge_type is None and len(starting) == 1 else edge_type)
    if edges.type not in starting:
        message = f"The seeds are of type {listing(given)}, but {edges.type} needs "
        raise refusal("wrong-node-type", f"{message}{edges.type.ends(way)[0]}.", argument="seeds")
    (ids,) = given.values()
    strict = read_strict(strict, convention(like))
    return draw_negatives(graph, edges, way, ids, count, strategy, strict, random_state)


def read_strict(strict: object, rules: Convention) -> bool:
    if not isinstance(strict, int | np.bool_ | np.integer | None):
        message = f"strict is a {type(strict).__name__}, but must be True or False."
        raise refusal("invalid-argument", message, argument="strict")
    return rules.strict_negatives if strict is None else bool(strict)


def draw_negatives(
    graph: Graph,
    edges: EdgeSet,
    way: Direction,
    seeds: Array,
    count: int,
    strategy: str,
    strict: bool,
    random_state: int,
    partners: Array | None = None,
) -> Nodes:
    """``partners`` has a node for each seed that it is linked to, though the graph may lack that.

    A strict draw that hits one of them is made again, which leaves the rest in proportion.
    """
    count, state = read_whole(count, "count"), read_whole(random_state, "random_state")
    require_memory(64 * len(seeds) * count, f"{len(seeds) * count:,} negatives", argument="count")
    strategy = _STRATEGIES[one_of("strategy", strategy, _STRATEGIES)]
    sold = edges.per_node(
        ("tickets", way, strategy), opposite(way), lambda: _tickets(graph, edges, way, strategy)
    )
    key = stream(state, Purpose.NEGATIVES, graph.edge_types.index(edges.type))
    rows, slots = np.repeat(np.arange(len(seeds)), count), np.tile(np.arange(count), len(seeds))
    width = max(edges.shape)

    barred = _barred(edges, way, seeds if strict and count else seeds[:0], width)
    ids = _Raffle(sold, barred, width).draw(seeds, key, rows, slots)
    if strict and partners is not None:
        links = pair_keys(seeds, partners, width)
        if (hit := np.isin(pair_keys(seeds[rows], ids, width), links)).any():
            again = _Raffle(sold, np.union1d(barred, links), width)
            ids[hit] = again.draw(seeds, key, rows[hit], count + slots[hit])
    ids = frozen(ids.reshape(len(seeds), count), graph.id_dtype)
    return Nodes(graph, edges.type.ends(way)[1], ids, frozen(np.ones(ids.shape, dtype=bool)))


class _Raffle(NamedTuple):
    """A raffle among the nodes, in which a seed steps over the tickets of those that it bars."""

    sold: Array
    barred: Array
    """Each ``seed * width + node`` in order. A hub is the seed of many links, but listed once."""
    width: int

    def draw(self, seeds: Array, key: int, rows: Array, slots: Array) -> Array:
        """Return a node for each (row, slot), where a row is a position in ``seeds``."""
        sold, (owners, barred) = self.sold, np.divmod(self.barred, self.width)
        first, stop = (owners.searchsorted(seeds, side)[rows] for side in ("left", "right"))
        withheld = pointers(sold[barred + 1] - sold[barred])
        left = sold[-1] - (withheld[stop] - withheld[first])
        if len(stuck := np.unique(rows[left == 0])):
            allow = Fix("Allow real edges", "strict=False", {"strict": False})
            raise refusal(
                "no-negatives",
                f"There is no negative for seed {listing(seeds[stuck])}.",
                cause="Every other node that could be drawn is linked to it." if sold[-1] else "",
                fixes=[allow] if sold[-1] else [],
                argument="seeds",
                nodes=seeds[stuck],
                rows=stuck,
            )
        tickets = np.minimum(below(left, key, rows, slots), left - 1)
        gaps, skipped = sold[barred] - withheld[:-1], withheld[first]
        passed = bisect(first, stop, lambda draws, i: gaps[i] + skipped[draws] <= tickets[draws])
        return np.searchsorted(sold, tickets + withheld[passed] - skipped, side="right") - 1


def _tickets(graph: Graph, edges: EdgeSet, way: Direction, strategy: str) -> Array:
    """Return the number of each node's first ticket, and the total."""
    nodes = graph.node_sets[edges.type.ends(way)[1]]
    if strategy == "uniform":
        return np.arange(nodes.count + 1)
    if strategy == "degree":
        return pointers(edges.degrees(opposite(way)))
    if (weights := nodes.weights) is None:
        message = "Negatives by weight need a node column named 'weight', but there is none."
        raise refusal("invalid-weights", message, argument="strategy", node_type=nodes.type)
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        message = f"The weight of node {listing(bad)} is negative, infinite or NaN."
        raise refusal("invalid-weights", message, node_type=nodes.type, nodes=bad)
    shares = weights.astype(np.float64) / (weights.max(initial=0) or 1)
    return pointers(np.ceil(shares * 2.0**32).astype(np.int64))


def _barred(edges: EdgeSet, way: Direction, seeds: Array, width: int) -> Array:
    """Return the pairs of a seed with itself and with its neighbors, sorted, once each."""
    if not len(seeds := np.unique(seeds)):
        return np.empty(0, np.int64)
    index = edges.index(way)
    rows, slots = index.slots(seeds)
    keys = pair_keys(seeds[rows], index.neighbors[slots], width)
    if edges.type.src == edges.type.dst:
        keys = np.append(keys, pair_keys(seeds, seeds, width))
    return np.unique(keys)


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
