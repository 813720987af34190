"""Counts, repeats, weights and times, row by row."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.batch.support import clean, only, simple_edges

graph_of = wb.Graph.from_edges
STAR = graph_of([1, 2, 3, 4, 5], [0] * 5, num_nodes=7)

FORMS = {
    "pairs": lambda row: (row, [0] * len(row)),
    "triples": lambda row: (row, [0] * len(row), [node - 1 for node in row]),
    "dict": lambda row: {0: row},
    "padded": lambda row: np.array([[*row, -1]]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("row", "fanout", "codes"),
    [
        ([1, 2], 2, set()),
        ([1, 2, 3], 2, {"fanout-exceeded"}),
        ([1], 2, {"fanout-short"}),
        ([], 2, {"fanout-short"}),
        ([1], 0, {"fanout-exceeded"}),
        ([1, 2, 3, 4, 5], 9, set()),
        ([1, 2, 3, 4], -1, {"fanout-short"}),
        ([1, 1], 2, {"repeated-edge"}),
        ([1, 2, 1], 2, {"repeated-edge"}),
        ([1, 2, 3, 4, 5, 5], 6, {"repeated-edge"}),
    ],
)
def test_one_row(form, row, fanout, codes):
    assert wb.audit(STAR, [FORMS[form](row)], seeds=[0], fanouts=[fanout]).codes == codes


def test_replacement_gives_exactly_the_fanout():
    clean(wb.audit(STAR, [{0: [1] * 9, 6: []}], fanouts=[9], replace=True))
    only("fanout-short", wb.audit(STAR, [{0: [1, 2, 3, 4, 5]}], fanouts=[9], replace=True))


def test_parallel_edges_are_no_repeat():
    graph = graph_of([1, 1, 2], [0, 0, 0])
    clean(wb.audit(graph, [{0: [1, 1]}]))
    clean(wb.audit(graph, [([1, 1], [0, 0], [1, 0])]))
    only("repeated-edge", wb.audit(graph, [([1, 1], [0, 0], [1, 1])]))
    assert only("repeated-edge", wb.audit(graph, [{0: [1, 1, 1]}])).evidence.edges == ((1, 0),)


def test_a_seed_given_twice_has_one_row_or_two():
    def audited(row):
        return wb.audit(STAR, [FORMS["pairs"](row)], seeds=[0, 0], fanouts=[2])

    for row in [1, 2], [1, 2, 1, 2], [1, 1, 2, 2]:
        clean(audited(row))
    only("fanout-short", audited([1, 2, 3]))
    only("fanout-exceeded", audited([1, 2, 3, 4, 5]))
    only("repeated-edge", audited([1, 1]))
    only("repeated-edge", wb.audit(STAR, [np.array([[1, 1], [2, 3]])], seeds=[0, 0], fanouts=[2]))


@pytest.mark.parametrize("like", ["default", "dgl", "pyg", "graphlearn"])
def test_the_reversed_list_is_named_before_other_counts(like):
    karate = wb.example("karate")
    hops = [(h.src, h.dst) for h in wb.sample(karate, [0], [3, 1], like=like, backend="numpy").hops]
    found = only("fanout-order", wb.audit(karate, hops, seeds=[0], fanouts=[1, 3], like=like))
    clean(wb.audit(karate, hops, seeds=[0], like=like, **found.fixes[0].settings))
    only("fanout-exceeded", wb.audit(karate, hops, seeds=[0], fanouts=[1, 1], like=like))


def test_a_phantom_does_not_hide_a_short_row_elsewhere():
    karate, asked = wb.example("karate"), {"seeds": [0, 33], "fanouts": [3]}
    report = wb.audit(karate, [{0: [1, 9, 2], 33: [32]}], **asked)
    assert report.codes == {"phantom-edge", "fanout-short"}
    moved = wb.audit(karate, [{0: [1, 2, 3, 9], 33: [32, 31]}], **asked)
    assert moved.codes == {"phantom-edge"} and "short rows from hop 1 on" in moved.unchecked


def test_a_repeated_seed_inherits_a_later_time():
    graph = wb.Graph.from_edges([0, 2], [1, 0], times=[1, 5])
    hops = [([0], [1]), ([0, 2, 2], [1, 0, 0])]
    clean(wb.audit(graph, hops, seeds=[1, 0, 0], seed_times=[9, 2, 3]))


def test_a_change_in_hop_one_is_not_blamed_on_hop_two():
    graph = graph_of(*simple_edges(200, 3000))
    asked = {"seeds": [190], "fanouts": [3, 2]}
    (src, dst), outer = [(h.src, h.dst) for h in wb.sample(graph, **asked, backend="numpy").hops]
    extra = np.setdiff1d(graph.neighbors(190), src)[-1]
    only("fanout-short", wb.audit(graph, [(src[1:], dst[1:]), outer], **asked))
    only("fanout-exceeded", wb.audit(graph, [([*src, extra], [*dst, 190]), outer], **asked))
    only("repeated-edge", wb.audit(graph, [(src[[0, 0, 1]], dst), outer], **asked))


@pytest.mark.parametrize(
    ("drawn", "held", "code"),
    [("pyg", "default", "fanout-short"), ("default", "pyg", "fanout-exceeded")],
)
def test_another_rule_for_the_frontier_is_suggested(drawn, held, code):
    karate = wb.example("karate")
    hops = [
        (h.src, h.dst) for h in wb.sample(karate, [0], [2, 2], like=drawn, backend="numpy").hops
    ]
    found = only(code, wb.audit(karate, hops, seeds=[0], fanouts=[2, 2], like=held))
    assert found.fixes[0].settings == {"like": drawn}


@pytest.mark.parametrize("fanouts", [None, [1]])
@pytest.mark.parametrize("hop", [{1: [0]}, ([0], [1])])
def test_a_missing_seed(hop, fanouts):
    found = only(
        "missing-seed", wb.audit(graph_of([0, 0], [1, 2]), [hop], seeds=[1, 2], fanouts=fanouts)
    )
    assert found.evidence.nodes == (2,)


def test_an_isolated_seed_keeps_its_row():
    clean(wb.audit(STAR, [([1], [0])], seeds=[0, 6], fanouts=[1]))
    clean(wb.audit(STAR, [{0: [1], 6: []}], seeds=[0, 6], fanouts=[1]))
    only("missing-seed", wb.audit(STAR, [{0: [1]}], seeds=[0, 6], fanouts=[1]))
    only("missing-seed", wb.audit(STAR, wb.sample(STAR, [0], [1], backend="numpy"), seeds=[0, 6]))


def test_zero_weights():
    graph = graph_of([1, 2], [0, 0], weights=[1, 0])

    def audited(row, fanout, **options):
        return wb.audit(graph, [{0: row}], fanouts=[fanout], **{"strategy": "weighted", **options})

    assert only("zero-weight-edge", audited([1, 2], 2)).evidence.edges == ((2, 0),)
    clean(audited([1], 2))
    clean(audited([1, 2], 2, strategy="uniform"))
    clean(audited([1, 2], 2, like="pyg"))
    only("fanout-short", audited([1], 2, like="pyg"))
    only("zero-weight-edge", audited([2], 1, like="pyg"))


def test_a_parallel_edge_of_weight_zero():
    graph = graph_of([1, 1], [0, 0], weights=[0, 1])
    clean(wb.audit(graph, [{0: [1]}], strategy="weighted"))
    only("zero-weight-edge", wb.audit(graph, [{0: [1, 1]}], strategy="weighted"))
    only("zero-weight-edge", wb.audit(graph, [([1], [0], [0])], strategy="weighted"))


@pytest.mark.parametrize(
    ("edge", "seed", "like", "late"),
    [
        (2, 1, None, True),
        (2, 3, None, False),
        (2, 2, None, True),
        (2, 2, "pyg", False),
        (2**53 + 1, 2.0**53, "pyg", True),
        ("2024-01-02", "2024-01-01T23:59", None, True),
    ],
)
def test_a_future_edge(edge, seed, like, late):
    report = wb.audit(graph_of([1], [0], times=[edge]), [([1], [0])], seed_times=[seed], like=like)
    assert report.codes == ({"future-edge"} if late else set())


def test_every_hop_is_bounded_by_its_own_seed():
    graph = graph_of([2, 3, 4, 4], [0, 1, 2, 3], times=[1, 1, 5, 5])
    first, asked = ([2, 3], [0, 1]), {"seeds": [0, 1], "seed_times": [3, 9], "like": "pyg"}
    clean(wb.audit(graph, [first, ([4], [3])], fanouts=[1, 1], **asked))
    found = only("future-edge", wb.audit(graph, [first, ([4, 4], [2, 3])], fanouts=[1, 1], **asked))
    assert (found.evidence.hop, found.evidence.edges) == (1, ((4, 2),))


def test_excluded_edges_shorten_rows_by_the_convention():
    asked = {"fanouts": [2], "exclude": ([1], [0])}
    clean(wb.audit(STAR, [{0: [2]}], like="dgl", **asked))
    only("fanout-short", wb.audit(STAR, [{0: [2]}], **asked))
    only("target-leak", wb.audit(STAR, [{0: [1, 2]}], **asked))


def test_graphlearns_padding():
    graph = graph_of([1, 1, 0], [2, 3, 3], num_nodes=5)
    asked = {"seeds": [1, 4], "like": "graphlearn", "strategy": "random_without_replacement"}

    def audited(*rows):
        return wb.audit(graph, [np.array(rows)], fanouts=[3], **asked)

    assert clean(audited([2, 3, 2], [0, 0, 0]))["padding-collides"].evidence.rows == (1,)
    clean(audited([3, 2, 0], [0, 0, 0]))
    only("repeated-edge", audited([2, 2, 2], [0, 0, 0]))
    only("phantom-edge", audited([2, 3, 2], [3, 0, 0]))


def test_a_report_says_what_it_could_not_check():
    assert {"the counts", "the seeds", "edge ids", "target leaks"} <= set(
        wb.audit(STAR, [{0: [1]}]).unchecked
    )
    report = wb.audit(STAR, [{0: [1]}], fanouts=[2], strategy="weighted", seed_times=3)
    assert report.ok and {"short rows", "zero weights", "times"} <= set(report.unchecked)
