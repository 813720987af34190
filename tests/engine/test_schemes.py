"""Subgraphs and layers, against networkx and against their exact chances."""

from itertools import permutations

import networkx as nx
import numpy as np
import pytest

import workbench as wb
from tests.support import refused

KARATE, TINY, SHOP = map(wb.example, ("karate", "tiny", "shop"))
RUNS = 1500


def edge_ids(sample):
    return sorted(np.concatenate([hop.edge_ids for hop in sample.hops]).tolist())


def among(graph, nodes):
    whole = nx.MultiDiGraph(
        [(u, v, n, {}) for n, (u, v) in enumerate(zip(*graph.edges(), strict=True))]
    )
    return sorted(key for *_, key in whole.subgraph(nodes).edges(keys=True))


@pytest.mark.parametrize("graph", [KARATE, TINY])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"like": "pyg"},
        {"like": "dgl", "direction": "out"},
        {"backend": "numba", "replace": True},
    ],
)
def test_an_induced_sample_has_the_nodes_of_the_rows_and_every_edge_among_them(graph, options):
    for state in range(5):
        rows, induced = (
            wb.sample(graph, [3, 0], [2, 1], scheme=scheme, random_state=state, **options)
            for scheme in ("rows", "induced")
        )
        assert sorted(induced.node_ids) == sorted(rows.node_ids)
        assert induced.node_ids[:2].tolist() == [3, 0]
        assert edge_ids(induced) == among(graph, rows.node_ids.tolist())


def test_the_subgraph_of_a_cluster_of_a_mask_and_of_walks():
    walked = wb.sample_walks(TINY, [8, 2, 2], 3)
    nodes = [*{*walked.walks.ravel().tolist()} - {-1}]
    for given in (nodes * 2, np.isin(np.arange(10), nodes), walked.walks, walked):
        subgraph = wb.sample_subgraph(TINY, given)
        assert sorted(subgraph.seeds) == sorted(nodes) and not subgraph.report.codes
        assert edge_ids(subgraph) == among(TINY, nodes)
    typed = wb.sample_subgraph(SHOP, {"user": [0], "item": [0]})
    assert typed.num_edges == sum(
        ((e.src == 0) & (e.dst == 0)).sum() for e in SHOP.edge_sets.values()
    )
    assert wb.sample_subgraph(TINY, []).num_edges == 0
    refused("id-out-of-range", wb.sample_subgraph, TINY, [10])


def draws(scheme, fanout, graph=KARATE, seeds=(0, 1, 33, 11)):
    return [
        wb.sample(graph, seeds, [fanout], scheme=scheme, random_state=n).hops[0]
        for n in range(RUNS)
    ]


def is_near(means, exact, deviations):
    return (abs(means - exact) <= 4.5 * deviations / np.sqrt(RUNS) + 1e-12).all()


def test_labor_takes_an_edge_with_its_rows_chance_and_needs_fewer_nodes():
    hops, (_, dst) = draws("labor", 3), KARATE.edges()
    exact = np.minimum(3 / KARATE.degrees()[dst], 1) * np.isin(dst, hops[0].frontier)
    seen = np.bincount(np.concatenate([hop.edge_ids for hop in hops]), minlength=len(dst)) / RUNS
    assert is_near(seen, exact, np.sqrt(exact * (1 - exact)))
    dense = wb.example("power_law", num_nodes=500, num_edges=30_000)
    labor, rows = (wb.sample(dense, range(30), [5], scheme=s).num_nodes for s in ("labor", "rows"))
    assert labor < rows


def test_ladies_draws_its_budget_by_the_papers_importance():
    seeds, adjacency = [0, 1, 4], TINY.to_scipy().astype(bool).toarray() * 0.0
    np.add.at(adjacency, TINY.edges(), 1)
    matrix = (adjacency / adjacency.sum(axis=0).clip(1)).T[seeds]
    shares = (matrix**2).sum(axis=0) / (matrix**2).sum()
    exact = np.zeros(10)
    for a, b in permutations(np.flatnonzero(shares), 2):
        exact[[a, b]] += shares[a] * shares[b] / (1 - shares[a])
    layers = [np.unique(hop.src) for hop in draws("ladies", 2, TINY, seeds)]
    assert {len(layer) for layer in layers} == {2}
    seen = np.bincount(np.concatenate(layers), minlength=10) / RUNS
    assert is_near(seen, exact, np.sqrt(exact * (1 - exact)))


@pytest.mark.parametrize(("scheme", "fanout"), [("rows", 3), ("labor", 3), ("ladies", 6)])
def test_the_scales_make_a_mean_unbiased(scheme, fanout):
    x, hops = np.random.default_rng(0).normal(2, 1, 34), draws(scheme, fanout)
    sums = np.array([np.bincount(h.dst, h.edge_scales * x[h.src], 34)[h.frontier] for h in hops])
    exact = [x[KARATE.neighbors(seed)].mean() for seed in hops[0].frontier]
    assert is_near(sums.mean(axis=0), exact, sums.std(axis=0))


def test_where_there_are_no_scales():
    foreign = wb.as_sample(KARATE, [([1], [0], [16])], fanouts=[1], scheme="ladies")
    others = [wb.sample(TINY, [0], [2], **o) for o in ({"scheme": "induced"}, {"strategy": "topk"})]
    assert [s.hops[0].edge_scales for s in (foreign, *others)] == [None] * 3


@pytest.mark.parametrize("scheme", ["induced", "labor", "ladies"])
def test_types_times_exclusions_and_links_hold_under_every_scheme(scheme):
    timed = wb.sample(SHOP, {"user": [0, 0, 1]}, [2, 2], scheme=scheme, seed_times=[5, 9, 7])
    links = wb.sample_links(KARATE, ([0, 2], [1, 3]), [4, 4], scheme=scheme, negatives=1)
    for sample in (timed, links):
        report = wb.audit(sample.graph, sample)
        assert (
            report.ok and sample.num_edges and not any("rule" in what for what in report.unchecked)
        )
    everything = wb.sample(KARATE, [0], [-1], scheme=scheme).hops[0]
    assert everything.src.tolist() == KARATE.neighbors(0).tolist()


@pytest.mark.parametrize("scheme", ["labor", "ladies"])
def test_a_back_end_that_lacks_a_scheme_says_so_and_auto_picks_another(scheme, monkeypatch):
    monkeypatch.setattr("workbench.engine.backends.dispatch.LARGE_GRAPH", 0)
    for backend in ("numba", "cupy"):
        found = refused(
            "backend-unavailable", wb.sample, TINY, [0], [2], scheme=scheme, backend=backend
        )
        assert scheme in found.message
    assert wb.sample(TINY, [0], [-1], scheme=scheme).backend == "numpy"
    for options in ({"strategy": "weighted"}, {"replace": True}, {"like": "graphlearn"}):
        fix = refused(
            "invalid-argument", wb.sample, TINY, [0], [2], scheme=scheme, **options
        ).fixes[0]
        assert wb.sample(TINY, [0], [2], scheme=scheme, **fix.settings).scheme == scheme


def test_golden_vectors():
    drawn = {
        scheme: [
            hop.edge_ids.tolist()
            for hop in wb.sample(KARATE, [5, 33], [2, 1], scheme=scheme, random_state=7).hops
        ]
        for scheme in ("induced", "labor", "ladies")
    }
    assert drawn == GOLDEN


GOLDEN = {
    "induced": [
        [4, 115, 116, 51, 70, 74],
        [82, 83, 86, 5, 37, 8, 38, 129, 148, 152],
        [],
    ],
    "labor": [
        [56],
        [44, 70, 74, 133],
    ],
    "ladies": [
        [115, 117],
        [37, 39],
    ],
}
