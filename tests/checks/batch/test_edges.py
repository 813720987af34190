"""Edges that the graph lacks or names otherwise: each reading, its twin, and which one wins."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.batch.support import BUYS, REV, clean, messy_edges, only, simple_edges

graph_of = wb.Graph.from_edges


def triples(sample):
    return [(hop.src.copy(), hop.dst.copy(), hop.edge_ids.copy()) for hop in sample.hops]


@pytest.fixture(scope="module")
def graph():
    return graph_of(*simple_edges(200, 2000))


@pytest.fixture(scope="module")
def asked():
    return {"seeds": [150, 199, 120, 180], "fanouts": [4, 3]}


@pytest.fixture
def hops(graph, asked):
    return triples(wb.sample(graph, **asked, backend="numpy"))


def test_a_phantom_edge():
    found = only("phantom-edge", wb.audit(graph_of([0], [1]), [([1], [1])], seeds=[1], fanouts=[1]))
    assert (found.evidence.edges, found.evidence.hop, found.evidence.rows) == (((1, 1),), 0, (0,))
    assert not wb.audit(graph_of([0], [1]), [([0], [1])], seeds=[1], fanouts=[1]).codes


@pytest.mark.parametrize("hop", [0, 1])
@pytest.mark.parametrize("columns", [2, 3])
def test_one_phantom_is_not_also_a_wrong_count(graph, asked, hops, hop, columns):
    hops[hop][0][0] = hops[hop][1][0]
    found = only("phantom-edge", wb.audit(graph, [h[:columns] for h in hops], **asked))
    assert found.evidence.hop == hop and found.evidence.count == 1


@pytest.mark.parametrize("seeds", [None, [0]])
def test_reversed_edges(seeds):
    graph = graph_of([1, 2], [0, 0])
    found = only("reversed-edges", wb.audit(graph, [([0, 0], [1, 2])], seeds=seeds))
    assert "phantom-edge" in found.cause and found.evidence.edges == ((0, 1), (0, 2))
    clean(wb.audit(graph, [([1, 2], [0, 0])], seeds=seeds))


def test_a_whole_batch_backwards_is_said_once(graph, asked, hops):
    assert len(wb.audit(graph, [(dst, src, ids) for src, dst, ids in hops], **asked)) == 1
    only("reversed-edges", wb.audit(graph, [(dst, src) for src, dst, _ in hops], **asked))


def test_backwards_on_an_undirected_graph():
    karate = wb.example("karate")
    hops = triples(wb.sample(karate, [5, 20], [2, 2], backend="numpy"))
    only("reversed-edges", wb.audit(karate, [(dst, src) for src, dst, _ in hops], seeds=[5, 20]))


def test_the_other_direction_is_offered(graph):
    hops = triples(wb.sample(graph, [3, 9], [2, 2], direction="out", backend="numpy"))
    found = only("reversed-edges", wb.audit(graph, hops, seeds=[3, 9]))
    clean(wb.audit(graph, hops, seeds=[3, 9], **found.fixes[-1].settings))


def test_a_keyword_overrides_what_a_sample_says(graph):
    sample = wb.sample(graph, [93, 99], [2, 2], direction="out", backend="numpy")
    clean(wb.audit(graph, sample))
    only("reversed-edges", wb.audit(graph, sample, direction="in"))
    only("fanout-exceeded", wb.audit(graph, sample, like="pyg"))


def test_local_ids(graph, asked):
    only("local-ids", wb.audit(graph_of([7], [2]), [([1], [0])], seeds=[2]))
    clean(wb.audit(graph_of([7], [2]), [([7], [2])], seeds=[2]))
    blocks = [hop.block for hop in wb.sample(graph, **asked, backend="numpy").hops]
    local = [(b.indices, np.repeat(b.dst_indices, np.diff(b.indptr))) for b in blocks]
    only("local-ids", wb.audit(graph, local, **asked))
    only("local-ids", wb.audit(graph, local))


def test_local_ids_that_happen_to_be_edges():
    only("local-ids", wb.audit(graph_of([7, 1], [2, 0]), [([1], [0])], seeds=[2]))


def test_reversed_wins_over_local_ids_and_mentions_it():
    found = only("reversed-edges", wb.audit(graph_of([7, 0], [2, 1]), [([1], [0])], seeds=[2]))
    assert found.evidence.details["also_fits"] == ["local-ids", "phantom-edge"]


def test_a_wrong_edge_id():
    graph = graph_of([0, 0], [2, 1])
    found = only("wrong-edge-id", wb.audit(graph, [([0], [1], [0])]))
    assert "0→2" in found.message and "sorted" in found.cause and "off by one" in found.cause
    assert "edge ids" in clean(wb.audit(graph, [([0], [1], [1])])).checked
    assert "edge ids" in clean(wb.audit(graph, [([0], [1])])).unchecked


@pytest.mark.parametrize(
    ("pattern", "slip"),
    [
        ("shifted", lambda ids, _: ids + 1),
        ("shifted", lambda ids, _: ids + 5000),
        ("positions", lambda ids, _: np.arange(len(ids))),
        ("shuffled", lambda ids, _: ids[::-1]),
        ("sorted", lambda ids, ends: np.argsort(np.argsort(ends[1], kind="stable"))[ids]),
        ("sorted", lambda ids, ends: np.argsort(np.lexsort(ends[::-1]))[ids]),
    ],
)
def test_a_slip_in_every_id_is_named(graph, asked, hops, pattern, slip):
    batch = [(src, dst, slip(ids, graph.edges())) for src, dst, ids in hops]
    found = only("wrong-edge-id", wb.audit(graph, batch, **asked))
    assert pattern in found.evidence.details["patterns"]


@pytest.mark.parametrize("value", [0, -1, 10**12])
def test_one_id_for_all_is_no_graphs(graph, asked, hops, value):
    only("wrong-edge-id", wb.audit(graph, [(s, d, ids * 0 + value) for s, d, ids in hops], **asked))


@pytest.mark.parametrize("keeps_order", [False, True])
def test_a_batch_of_the_training_split(graph, asked, keeps_order):
    kept = np.random.default_rng(0).permutation(2000)[:1600]
    train = graph_of(
        *(ids[np.sort(kept) if keeps_order else kept] for ids in graph.edges()), num_nodes=200
    )
    sample = wb.sample(train, **asked, backend="numpy")
    assert len(wb.audit(graph, sample)) == 1
    only("wrong-graph", wb.audit(graph, triples(sample), **asked))
    clean(wb.audit(train, sample))


def test_a_hop_that_expands_a_stranger(graph, asked, hops):
    src, dst = graph.edges()
    stranger = np.flatnonzero(~np.isin(dst, np.concatenate([hops[0][0], asked["seeds"]])))[0]
    hops[1] = tuple(
        np.append(a, b)
        for a, b in zip(hops[1], (src[stranger], dst[stranger], stranger), strict=True)
    )
    assert only("malformed-batch", wb.audit(graph, hops, **asked)).evidence.nodes == (
        dst[stranger],
    )


def test_hops_listed_outermost_first(graph, asked, hops):
    assert "outward" in only("malformed-batch", wb.audit(graph, hops[::-1], **asked)).cause


def test_each_node_type_has_its_own_ids():
    shop = graph_of({BUYS: ([0, 1], [1, 1]), REV: ([1, 1], [0, 1])})
    clean(wb.audit(shop, [{"buys": ([0], [1])}], seeds={"item": [1]}))
    found = only("phantom-edge", wb.audit(shop, [{"rev_buys": ([0], [0])}], seeds={"user": [0, 1]}))
    assert found.evidence.edge_type == REV
    only("malformed-batch", wb.audit(shop, [([0], [1])]))
    only("malformed-batch", wb.audit(shop, [{"sells": ([0], [1])}]))


def test_a_wrong_batch_opens_as_a_sample():
    graph = graph_of(*messy_edges(), num_nodes=60)
    sample = wb.as_sample(graph, [{59: [3], 0: graph.neighbors(0)[:2]}])
    assert sample.backend is None and sample.seeds.tolist() == [59, 0]
    assert sample.hops[0].nodes.mask.tolist() == [[True, False], [True, True]]
    assert only("phantom-edge", sample.report).evidence.edges == ((3, 59),)
