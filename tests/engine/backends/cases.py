"""Random requests that cross every option, for holding a back end to NumPy's result."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

import workbench as wb
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.conventions import conventions
from workbench.engine.hop_loop import draw
from workbench.engine.parsing import read_request
from workbench.engine.request import STRATEGIES
from workbench.graph.arrays import frozen

PLAIN = [("a", "r", "a")]
TYPED = [("a", "r", "a"), ("b", "s", "a"), ("a", "t", "b"), ("b", "u", "b")]
AWKWARD_WEIGHTS = [0.0, -0.0, 5e-324, 1e-300, 1e-30, 0.5, 1.0, 1.0, 1e30, 1e308]
EVERY_RULE = [(like, strategy) for like in conventions() for strategy in STRATEGIES]

states = st.integers(0, 2**64 - 1)


def random_case(state, like, strategy):
    """Return a graph with a hub, parallel edges, empty rows and ties, and a request on it."""
    rng = np.random.default_rng(state)

    def pick(*options):
        return options[rng.integers(len(options))]

    id_dtype, types = pick("int8", "int16", "int32", "int64"), pick(PLAIN, PLAIN, TYPED)
    sizes = {t[0]: pick(1, 7, 40) for t in types}
    ends, weights, times = {}, {}, {}
    for t in types:
        count = pick(0, 9, 120, 120) if id_dtype == "int8" else pick(0, 30, 200, 900, 900)
        ends[t] = [(rng.random(count) ** 3 * sizes[end]).astype(int) for end in t[::2]]
        weights[t] = pick(
            rng.random(count, np.float32),
            rng.lognormal(sigma=4, size=count) * (rng.random(count) < 0.6),
            rng.choice(AWKWARD_WEIGHTS, count),
        )
        times[t] = rng.integers(0, 12, count)
    graph = wb.Graph.from_edges(
        ends, num_nodes=sizes, id_dtype=id_dtype, weights=weights, times=times
    )

    seeds = {t: rng.integers(0, n, pick(0, 1, 5, 5, 70)).astype(id_dtype) for t, n in sizes.items()}
    options = {"like": like, "strategy": strategy, "random_state": state}
    options |= {"replace": pick(None, False, True), "direction": pick("in", "out")}
    if pick(False, False, True):
        options["seed_times"] = {t: rng.integers(0, 14, len(ids)) for t, ids in seeds.items()}
    if pick(False, False, True):
        options["exclude"] = {t: (src[::9], dst[::9]) for t, (src, dst) in ends.items()}
    fanouts = [pick(-1, 0, 1, 2, 3, 5, 17, 70), pick(1, 2, 5), pick(0, 2, 3)][: pick(1, 2, 3)]
    if conventions()[like].typed_fanout == "one":
        fanouts = [{pick(*types): fanout} for fanout in fanouts]
    elif pick(False, False, True):
        fanouts = [{t: pick(fanout, 2) for t in types} for fanout in fanouts]
    request = read_request(graph, seeds, fanouts, **options)
    if pick(False, False, True):
        request = replace(
            request,
            disjoint=pick(False, True),
            newest_only=graph.edge_types[:2] if request.seed_times else (),
            exclude_ids={t: np.arange(0, e.count, 7) for t, e in graph.edge_sets.items()},
            in_index_order=pick(False, True),
            rereads_weights=strategy == "weighted",
        )
    return graph, request


def every_way(graph):
    """Requests that between them need every kernel and every line of the array path."""
    src, dst = graph.edges()
    options = {"seed_times": range(0, 1000, 50), "exclude": (src[::7], dst[::7])}
    for strategy in STRATEGIES:
        for replaces in (False, True):
            for fanouts, more in (([15, 10, 5], {}), ([-1, 33], options), ([32, 200], {})):
                yield read_request(
                    graph, range(20), fanouts, strategy=strategy, replace=replaces, **more
                )
    yield read_request(graph, range(20), [3, 3], like="graphlearn", **options)
    for fanouts in ([15, 40], [-1]):
        request = read_request(graph, range(20), fanouts, strategy="weighted")
        yield replace(request, in_index_order=True, rereads_weights=True)


def subnormal_cases():
    """A GPU flushes such float32 weights to zero, unless care is taken."""
    weights = np.array([1e-45, 3e-45, 0, 1e-39, 2e-38, -0.0, 5e-42], np.float32)
    for strategy, signs in (("weighted", 1), ("topk", np.float32([1, -1, 1, -1, 1, 1, 1]))):
        graph = wb.Graph.from_edges(range(7), [0] * 7, weights=weights * signs)
        yield graph, read_request(graph, [0] * 50, [6], strategy=strategy)
    weights = [1e-313, 5e-324, 3e-313, 0, 1e-271, 2e-272, 1e300]  # whose race keys would overflow
    graph = wb.Graph.from_edges(range(7), [0] * 7, weights=weights)
    yield graph, read_request(graph, [0] * 50, [6], strategy="weighted")


def arrays_of(batch):
    """Return every array of a batch by name, on the host."""
    arrays = {}
    for node_type, table in batch.nodes.items():
        arrays |= {(node_type, "ids"): table.ids, (node_type, "roots"): table.roots}
    for hop, drawn in enumerate(batch.hops):
        for edge_type, rows in drawn.items():
            arrays |= {(hop, edge_type, name): array for name, array in vars(rows).items()}
    return {name: a.get() if hasattr(a, "get") else a for name, a in arrays.items()}


def assert_same_batch(batch, expected):
    ours, theirs = arrays_of(batch), arrays_of(expected)
    assert list(ours) == list(theirs)
    for name in theirs:
        assert np.array_equal(ours[name], theirs[name]), name


def assert_agrees(backend, graph, request):
    assert_same_batch(draw(graph, request, backend), draw(graph, request, NUMPY))


def skewed_graph(nodes=3_000, edges=60_000):
    rng = np.random.default_rng(0)
    src, dst = (rng.random((2, edges)) ** 2 * nodes).astype(np.int64)
    options = {"weights": rng.random(edges, np.float32), "times": rng.integers(0, 1000, edges)}
    return wb.Graph.from_edges(src, dst, num_nodes=nodes, **options)


def stored_in_64_bits(graph):
    """Give a small graph the indexes that one of over 2**31 nodes and edges would have."""
    for edges in graph.edge_sets.values():
        for way in ("in", "out"):
            for by_time in (False, True):
                index = edges.index(way, by_time=by_time)
                wide = (frozen(a, np.int64) for a in vars(index).values() if a is not None)
                edges.adopt_index(type(index)(*wide), way, by_time=by_time)
    return graph
