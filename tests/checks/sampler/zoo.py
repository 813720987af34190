"""Samplers to check: correct ones in many styles, and broken ones with the code each must get."""

import ctypes
import os
import random
import sys
import time
from collections import defaultdict
from functools import partial
from itertools import count

import numpy as np

import workbench as wb

# Parts


def fair(rng, edges, k, weights):
    return edges if k < 0 or k >= len(edges) else rng.permutation(edges)[:k]


def fair_with_replacement(rng, edges, k, weights):
    return edges if k < 0 or not len(edges) else edges[rng.integers(len(edges), size=k)]


def by_weight(rng, edges, k, weights):
    edges = edges[weights[edges] > 0]
    keys = rng.exponential(size=len(edges)) / weights[edges]
    return edges if k < 0 else edges[np.argsort(keys)[:k]]


def loop(graph, fanouts, random_state, choose=fair, finish=None, generator=None, start=None):
    """The sampler that most people write first. Each broken one changes a part of it."""
    src, dst = graph.edges()
    order = np.argsort(dst, kind="stable")
    indptr = np.searchsorted(dst[order], np.arange(graph.num_nodes + 1))
    own, calls, weights = np.random.default_rng(random_state), count(), graph.weights

    def draw(seeds):
        call, hops = next(calls), []
        frontier = start(seeds) if start else seeds
        rng = own
        for hop, k in enumerate(fanouts):
            rows = []
            for row, node in enumerate(frontier.tolist()):
                if generator:
                    rng = generator(rng, state=random_state, call=call, hop=hop, row=row, node=node)
                rows.append(choose(rng, order[indptr[node] : indptr[node + 1]], k, weights))
            ids = np.concatenate([order[:0], *rows])
            hops.append((src[ids], dst[ids], ids))
            frontier = np.array([*dict.fromkeys([*frontier.tolist(), *src[ids].tolist()])], int)
        return finish(hops, seeds=seeds, graph=graph, call=call) if finish else hops

    return draw


def variant(**parts):
    return partial(loop, **parts)


def choosing(choose):
    """Change only how a row with more edges than the fanout chooses positions."""

    def chosen(rng, edges, k, weights):
        return (
            edges[choose(rng, len(edges), k)] if 0 < k < len(edges) else fair(rng, edges, k, None)
        )

    return variant(choose=chosen)


# Correct


def ours(**options):
    def make_sampler(graph, fanouts, random_state):
        states = count(random_state)
        return lambda seeds: wb.sample(
            graph, seeds, fanouts, random_state=next(states), backend="numpy", **options
        )

    return make_sampler


def pure_python_dicts(graph, fanouts, random_state):
    rng, incoming = random.Random(random_state), defaultdict(list)
    for src, dst in zip(*(ids.tolist() for ids in graph.edges()), strict=True):
        incoming[dst].append(src)

    def draw(seeds):
        frontier, hops = seeds.tolist(), []
        if not all(0 <= seed < graph.num_nodes for seed in frontier):
            raise IndexError(seeds)
        for k in fanouts:
            rows = {v: incoming[v] for v in frontier}
            hops.append({v: rng.sample(n, k) if 0 <= k < len(n) else n for v, n in rows.items()})
            frontier += [u for drawn in hops[-1].values() for u in drawn]
        return hops

    return draw


class PaddedTables:
    """GraphLearn's style: out-edges, with replacement, every cell expanded, 0 for no neighbor."""

    def __init__(self, graph, fanouts, random_state):
        src, dst = graph.edges()
        self.degrees = np.bincount(src, minlength=graph.num_nodes)
        self.starts = np.cumsum(self.degrees) - self.degrees
        self.neighbors = np.append(dst[np.argsort(src)], 0)
        self.fanouts, self.rng = fanouts, np.random.default_rng(random_state)

    def __call__(self, seeds):
        tables = [seeds]
        for k in self.fanouts:
            nodes = tables[-1].reshape(-1, 1)
            places = (self.rng.random((len(nodes), k)) * self.degrees[nodes]).astype(int)
            tables.append(
                self.neighbors[np.where(self.degrees[nodes], self.starts[nodes] + places, -1)]
            )
        return tables[1:]


def global_generator(graph, fanouts, random_state):
    np.random.seed(random_state)  # noqa: NPY002
    print("It prints, too.")
    return loop(
        graph,
        fanouts,
        None,
        generator=lambda rng, **_: np.random,
        finish=lambda hops, **_: [h[:2] for h in hops],
    )


def sorted_and_unique(graph, fanouts, random_state):
    """Vectorized, with one row for a repeated seed and the edges in sorted order."""
    (src, dst), rng = graph.edges(), np.random.default_rng(random_state)

    def draw(seeds):
        met, hops = np.zeros(graph.num_nodes, bool), []
        met[seeds] = True
        for k in fanouts:
            ids = rng.permutation(np.flatnonzero(met[dst]))
            ids = ids[np.argsort(dst[ids], kind="stable")]
            ranks = np.arange(len(ids)) - np.searchsorted(dst[ids], dst[ids])
            ids = np.sort(ids if k < 0 else ids[ranks < k])
            hops.append((src[ids], dst[ids]))
            met[src[ids]] = True
        return hops

    return draw


WEIGHTED, REPLACING = {"strategy": "weighted"}, {"replace": True}

CORRECT = {
    "a loop": (loop, {}),
    "a loop with replacement": (variant(choose=fair_with_replacement), REPLACING),
    "a loop by weight": (variant(choose=by_weight), WEIGHTED),
    "pure Python with dicts": (pure_python_dicts, {}),
    "padded tables": (PaddedTables, {"like": "graphlearn"}),
    "the global generator": (global_generator, {}),
    "sorted and unique": (sorted_and_unique, {}),
}
for options in (
    {"like": "default", "strategy": "weighted", "replace": True},
    {"like": "default", "strategy": "recent", "direction": "out"},
    {"like": "dgl", "strategy": "degree"},
    {"like": "graphbolt", "strategy": "topk"},
    {"like": "pyg", "strategy": "weighted"},
    {"like": "graphlearn", "strategy": "random_without_replacement"},
):
    CORRECT["ours, {like}, {strategy}".format(**options)] = ours(**options), options


# Broken batches


def local_ids(hops, seeds, **_):
    nodes = dict.fromkeys(np.concatenate([seeds, *(hop[0] for hop in hops)]).tolist())
    local = {node: place for place, node in enumerate(nodes)}
    return [
        tuple(np.array([local[n] for n in ids.tolist()], int) for ids in hop[:2]) for hop in hops
    ]


def loops_for_lonely_seeds(hops, seeds, graph, **_):
    lonely = seeds[graph.degrees()[seeds] == 0]
    return [(np.append(src, lonely), np.append(dst, lonely)) for src, dst, _ in hops]


def without_self_loops(hops, **_):
    return [tuple(ids[hop[0] != hop[1]] for ids in hop) for hop in hops]


def narrow_ids(hops, **_):
    return [(src.astype(np.uint16).astype(int), dst) for src, dst, _ in hops]


def one_too_many_on_hubs(rng, edges, k, weights):
    return fair(rng, edges, k + (len(edges) > 256 and k > 0), weights)


def rarely_twice(rng, edges, k, weights):
    drawn = fair(rng, edges, k, weights)
    return drawn[[0, 0]] if k == 2 < len(edges) and rng.random() < 2e-3 else drawn


def reversed_fanouts(graph, fanouts, random_state):
    return loop(graph, fanouts[::-1], random_state)


def assumes_sorted_edges(graph, fanouts, random_state):
    src, dst = graph.edges()
    wrong = wb.Graph.from_edges(src, np.sort(dst), num_nodes=graph.num_nodes)
    return loop(wrong, fanouts, random_state, finish=lambda hops, **_: [hop[:2] for hop in hops])


def stale_buffer_on_int32(graph, fanouts, random_state):
    draw, kept = loop(graph, fanouts, random_state), []

    def stale(seeds):
        hops = [hop[:2] for hop in draw(seeds)]
        if graph.id_dtype == "int32" and kept and len(hops[0][0]):
            hops[0][0][0] = kept[0]
        kept[:] = hops[0][0][:1]
        return hops

    return stale


# Broken chances


def favoring(factor, place=0):
    """Give one neighbor exactly ``factor`` times its chance, wherever that chance is 0.1 to 0.5."""

    def choose(rng, n, k):
        if not 0.1 <= k / n <= 0.5:
            return rng.permutation(n)[:k]
        others = rng.permutation(np.delete(np.arange(n), place))
        return np.append(others[: k - 1], place) if rng.random() < factor * k / n else others[:k]

    return choosing(choose)


def naive_shuffle(rng, n, k):
    places = np.arange(n)
    for i, j in enumerate(rng.integers(n, size=k)):
        places[[i, j]] = places[[j, i]]
    return places[:k]


def skewed_hubs(rng, n, k):
    speeds = np.where(np.arange(n) < n // 2, 1 + 0.6 * (n > 200), 1)
    return np.argsort(rng.exponential(size=n) / speeds)[:k]


def underflowing_keys(rng, edges, k, weights):
    edges = edges[weights[edges] > 0]
    keys = rng.random(len(edges)) ** (1 / weights[edges])
    return edges if k < 0 else edges[np.argsort(-keys)[:k]]


def scaled_keys(rng, edges, k, weights):
    edges = edges[weights[edges] > 0]
    return edges if k < 0 else edges[np.argsort(-rng.random(len(edges)) * weights[edges])[:k]]


def ignoring_weights(rng, edges, k, weights):
    return fair(rng, edges[weights[edges] > 0], k, weights)


class Stuck:
    def permutation(self, edges):
        return edges


def seeded_by(*names):
    """Start a new generator whenever one of these changes, from these alone."""

    def generator(rng, **place):
        starts = "row" in names or "node" in names or place["row"] == 0
        return np.random.default_rng([place[name] for name in names]) if starts else rng

    return variant(generator=generator)


def same_for_equal_degrees(graph, fanouts, random_state):
    def generator(rng, call, hop, row, **_):
        return rng if row else Shared(np.random.default_rng([random_state, call, hop]))

    return loop(graph, fanouts, random_state, generator=generator)


class Shared:
    def __init__(self, rng):
        self.orders = defaultdict(lambda: None)
        self.rng = rng

    def permutation(self, edges):
        if self.orders[len(edges)] is None:
            self.orders[len(edges)] = self.rng.permutation(len(edges))
        return edges[self.orders[len(edges)]]


def in_an_order_of_its_own(choose):
    """As after an unstable sort: each node keeps its edges in another order."""

    def chosen(rng, edges, k, weights):
        edges = np.random.default_rng(edges[:1]).permutation(edges)
        return (
            edges[choose(rng, len(edges), k)] if 0 < k < len(edges) else edges[: None if k else 0]
        )

    return variant(choose=chosen)


def round_robin(graph, fanouts, random_state):
    turns = count(random_state)

    def choose(rng, edges, k, weights):
        is_choice = k == 1 < len(edges)
        return edges[[next(turns) % len(edges)]] if is_choice else fair(rng, edges, k, weights)

    return loop(graph, fanouts, random_state, choose=choose)


def skips_isolated_seeds(graph, fanouts, random_state):
    draw = pure_python_dicts(graph, fanouts, random_state)
    return lambda seeds: [{v: row for v, row in hop.items() if row} for hop in draw(seeds)]


def one_hop_only(graph, fanouts, random_state):
    return ours()(graph, fanouts[:1], random_state)


def sometimes_cached(graph, fanouts, random_state):
    draw, rng, cache = loop(graph, fanouts, random_state), np.random.default_rng(random_state), {}

    def cached(seeds):
        if (key := seeds.tobytes()) not in cache or rng.random() < 0.5:
            cache[key] = draw(seeds)
        return cache[key]

    return cached


def shuffled_order(hops, **_):
    orders = [np.random.default_rng().permutation(len(hop[0])) for hop in hops]
    last = tuple(ids[orders[-1]] for ids in hops[-1])
    return [*hops[:-1], last]


# Crashes


def on_empty_rows(action):
    return variant(
        choose=lambda rng, edges, k, w: fair(rng, edges, k, w) if len(edges) else action()
    )


def segfault():
    ctypes.c_char.from_address(8).value = b"x"


def sleeps_on_repeats(seeds):
    while len(set(seeds.tolist())) < len(seeds):
        time.sleep(1)
    return seeds


BROKEN = {
    "edges backwards": (
        "reversed-edges",
        variant(finish=lambda hops, **_: [(d, s) for s, d, _ in hops]),
        {},
    ),
    "local ids": ("local-ids", variant(finish=local_ids), {}),
    "self-loops for isolated seeds": ("phantom-edge", variant(finish=loops_for_lonely_seeds), {}),
    "assumes sorted edges": ("phantom-edge", assumes_sorted_edges, {}),
    "stale buffer on int32": ("phantom-edge", stale_buffer_on_int32, {}),
    "ids in 16 bits": ("phantom-edge", variant(finish=narrow_ids), {}),
    "edge ids off by one": (
        "wrong-edge-id",
        variant(finish=lambda hops, **_: [(s, d, e + 1) for s, d, e in hops]),
        {},
    ),
    "edge ids in the batch": (
        "wrong-edge-id",
        variant(finish=lambda hops, **_: [(s, d, np.arange(len(e))) for s, d, e in hops]),
        {},
    ),
    "one too many on hubs": ("fanout-exceeded", variant(choose=one_too_many_on_hubs), {}),
    "drops self-loops": ("fanout-short", variant(finish=without_self_loops), {}),
    "-1 as a slice": (
        "fanout-short",
        variant(choose=lambda rng, e, k, _: rng.permutation(e)[:k]),
        {},
    ),
    "skips isolated seeds": ("missing-seed", skips_isolated_seeds, {}),
    "one hop only": ("malformed-batch", one_hop_only, {}),
    "fanouts reversed": ("fanout-order", reversed_fanouts, {}),
    "replaces": ("repeated-edge", choosing(lambda rng, n, k: rng.integers(n, size=k)), {}),
    "rarely an edge twice": ("repeated-edge", variant(choose=rarely_twice), {}),
    "returns nothing": ("malformed-batch", variant(finish=lambda hops, **_: None), {}),
    "draws zero weights": (
        "zero-weight-edge",
        variant(choose=lambda r, e, k, w: by_weight(r, e, k, np.where(w > 0, w, 1e-3))),
        WEIGHTED,
    ),
    "always the first": ("biased-draws", choosing(lambda rng, n, k: np.arange(k)), {}),
    "never the last": ("biased-draws", choosing(lambda rng, n, k: rng.permutation(n - 1)[:k]), {}),
    "the first, in its own order": (
        "biased-draws",
        in_an_order_of_its_own(lambda rng, n, k: np.arange(k)),
        {},
    ),
    "never the last, in its own order": (
        "biased-draws",
        in_an_order_of_its_own(lambda rng, n, k: rng.permutation(n - 1)[:k]),
        {},
    ),
    "a window of neighbors": (
        "biased-draws",
        choosing(lambda rng, n, k: (rng.integers(n) + np.arange(k)) % n),
        {},
    ),
    "a naive shuffle": ("biased-draws", choosing(naive_shuffle), {}),
    "only 256 of a hub": (
        "biased-draws",
        choosing(lambda rng, n, k: rng.permutation(max(min(n, 256), k))[:k]),
        {},
    ),
    "half of a hub is favored": ("biased-draws", choosing(skewed_hubs), {}),
    "a neighbor 1.1 times as often": ("biased-draws", favoring(1.1), {}),
    "the second hop is stuck": (
        "biased-draws",
        variant(generator=lambda rng, hop, **_: Stuck() if hop == 1 else rng),
        {},
    ),
    "the first row is stuck": (
        "biased-draws",
        variant(
            generator=lambda rng, row, **p: (
                np.random.default_rng([*p.values()]) if row == 1 else rng if row else Stuck()
            )
        ),
        {},
    ),
    "ignores weights": ("biased-draws", variant(choose=ignoring_weights), WEIGHTED),
    "keys u * w": ("biased-draws", variant(choose=scaled_keys), WEIGHTED),
    "keys that underflow": ("biased-draws", variant(choose=underflowing_keys), WEIGHTED),
    "replaces only when it must": (
        "biased-draws",
        variant(
            choose=lambda r, e, k, w: (fair if k <= len(e) else fair_with_replacement)(r, e, k, w)
        ),
        REPLACING,
    ),
    "top-k at random": ("not-top-ranked", loop, {"strategy": "topk"}),
    "equal degrees, equal positions": ("correlated-draws", same_for_equal_degrees, {}),
    "every call the same": ("correlated-draws", seeded_by("state", "hop"), {}),
    "every row and call the same": (
        "correlated-draws",
        variant(generator=lambda _, state, **__: np.random.default_rng(state)),
        {},
    ),
    "seeded by node": ("correlated-draws", seeded_by("state", "node", "hop"), {}),
    "every call seeded with 0": ("correlated-draws", seeded_by("hop"), {}),
    "half the calls are cached": ("correlated-draws", sometimes_cached, {}),
    "a round robin": ("correlated-draws", round_robin, {}),
    "every hop the same": ("correlated-draws", seeded_by("state", "call"), {}),
    "ignores the random state": (
        "correlated-draws",
        lambda graph, fanouts, _: loop(graph, fanouts, 7),
        {},
    ),
    "unseeded": ("not-reproducible", lambda graph, fanouts, _: loop(graph, fanouts, None), {}),
    "state 0 means unseeded": (
        "not-reproducible",
        lambda graph, fanouts, state: loop(graph, fanouts, state or None),
        {},
    ),
    "order by chance": ("not-reproducible", variant(finish=shuffled_order), {}),
    "seeded by process": (
        "not-reproducible",
        lambda graph, fanouts, state: loop(graph, fanouts, state + os.getpid()),
        {},
    ),
    "raises on isolated nodes": ("sampler-crashed", on_empty_rows(lambda: 1 / 0), {}),
    "exits on isolated nodes": ("sampler-crashed", on_empty_rows(lambda: sys.exit(3)), {}),
    "segfaults on isolated nodes": ("sampler-crashed", on_empty_rows(segfault), {}),
    "hangs on repeated seeds": (
        "sampler-crashed",
        variant(start=sleeps_on_repeats),
        {"timeout": 3},
    ),
}
