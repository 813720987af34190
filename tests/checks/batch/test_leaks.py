"""Targets, held-out edges and negatives."""

import pytest

import workbench as wb
from tests.checks.batch.support import BUYS, REV, clean, only, real_graph

graph_of = wb.Graph.from_edges
PATH = graph_of([1, 0, 2, 1], [0, 1, 1, 2])


@pytest.mark.parametrize(("hop", "way"), [({0: [1]}, "itself"), ({1: [0]}, "reversed")])
def test_a_target_leaks_either_way(hop, way):
    found = only("target-leak", wb.audit(PATH, [hop], targets=([1, 0], [0, 2])))
    assert found.evidence.details["ways"] == {way: 1} and "1 of 2 target edges" in found.message


def test_rows_may_lack_their_targets():
    report = wb.audit(PATH, [([2], [1])], seeds=[0, 1], fanouts=[-1], targets=([1], [0]))
    assert "no target is in the batch" in clean(report).checked
    only("missing-seed", wb.audit(PATH, [{0: []}], seeds=[0, 1], targets=([1], [0])))


@pytest.mark.parametrize("name", ["rev_buys", "bought_by"])
def test_a_target_under_its_reverse_type(name):
    shop = graph_of({BUYS: ([1], [1]), ("item", name, "user"): ([1], [0])})
    options = {"targets": {"buys": ([0], [1])}}
    if name == "bought_by":
        assert wb.audit(shop, [{name: {0: [1]}}], **options).ok
        options["reverse_types"] = {"buys": name}
    found = only("target-leak", wb.audit(shop, [{name: {0: [1]}}], **options))
    assert found.evidence.details["ways"] == {"reverse_type": 1} and found.evidence.edges == (
        (1, 0),
    )


def test_earlier_history_is_no_leak():
    graph, asked = graph_of([1, 1], [0, 0], times=[3, 7]), {"targets": ([1], [0]), "like": "pyg"}
    clean(wb.audit(graph, [([1], [0], [0])], seed_times=[7], **asked))
    clean(wb.audit(graph, [([1], [0])], seed_times=[7], **asked))
    only("target-leak", wb.audit(graph, [([1], [0], [1])], seed_times=[7], **asked))
    only("target-leak", wb.audit(graph, [([1, 1], [0, 0])], seed_times=[7], **asked))
    only("target-leak", wb.audit(graph, [([1], [0], [0])], **asked))


def test_a_held_out_edge():
    found = only("held-out-leak", wb.audit(PATH, [([1], [2])], held_out=([2], [1])))
    assert found.evidence.edges == ((1, 2),)
    clean(wb.audit(PATH, [([1], [0])], held_out=([2], [1])))


def test_a_held_out_edge_that_the_training_graph_lacks():
    only("held-out-leak", wb.audit(PATH, [{2: [1, 0]}], held_out=([0], [2])))


def test_ids_of_two_node_types_do_not_swap():
    shop = graph_of({BUYS: ([0, 1], [1, 0]), REV: ([1, 0], [0, 1])})
    held_out = {"buys": ([0], [1])}
    clean(wb.audit(shop, [{"buys": ([1], [0]), "rev_buys": ([0], [1])}], held_out=held_out))
    only("held-out-leak", wb.audit(shop, [{"rev_buys": ([1], [0])}], held_out=held_out))


def test_a_false_negative_warns_with_its_share():
    report = clean(wb.audit(PATH, [{0: []}], negatives=([0, 0, 2, 2], [1, 2, 0, 2])))
    found = report["false-negative"]
    assert (found.evidence.count, found.evidence.details["share"]) == (1, 0.25)
    assert not wb.audit(PATH, [{0: []}], negatives=([0], [2])).codes


@pytest.mark.parametrize("name", ["karate", "shop"])
def test_a_link_sample_names_its_own_targets(name):
    graph = wb.example(name)
    edges = next(iter(graph.edge_batches(4, edge_type=graph.edge_types[0])))

    def audited(exclude):
        options = {"negatives": 1, "strict": True, "exclude": exclude, "backend": "numpy"}
        return wb.audit(graph, wb.sample_links(graph, edges, [-1, 2], **options))

    assert not audited("reverse").codes
    assert "itself" not in only("target-leak", audited("self")).evidence.details["ways"]
    assert only("target-leak", audited("none")).evidence.count == 4


@pytest.mark.parametrize("name", ["konect-crime", "umls", "collegemsg"])
def test_leaks_on_real_graphs(real_graphs, name):
    graph = real_graph(real_graphs, name)
    edge_type = max(graph.edge_types, key=lambda t: graph.edge_set(t).count)
    edges = next(iter(graph.edge_batches(64, order="shuffle", edge_type=edge_type)))
    kept, left_out = (
        wb.sample_links(graph, edges, [-1], exclude=mode, backend="numpy")
        for mode in ("none", "reverse")
    )
    only("target-leak", wb.audit(graph, kept))
    assert not wb.audit(graph, left_out, held_out=edges).codes
    if (times := graph.edge_set(edge_type).times) is not None:
        timed = {"seed_times": times[edges.edge_ids], "backend": "numpy"}
        assert not wb.audit(graph, wb.sample_links(graph, edges, [5, 5], **timed)).codes
        only(
            "target-leak", wb.audit(graph, wb.sample_links(graph, edges, [-1], like="pyg", **timed))
        )
