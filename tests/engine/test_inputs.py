"""Each finding about a request, its clean twin, and its fix."""

import numpy as np
import pytest

import workbench as wb
from tests.support import refused

GRAPH = wb.Graph.from_edges([1, 2, 0], [0, 0, 1], weights=[1, 1, 1])
INT32 = GRAPH.astype("int32")


def codes(*args, **options):
    return wb.sample(*args, **options).report.codes


@pytest.mark.parametrize("like", ["default", "dgl", "graphbolt", "pyg", "graphlearn"])
def test_a_clean_request_has_no_finding(like):
    assert codes(GRAPH, np.array([0, 1]), [2, 2], like=like) == set()


@pytest.mark.parametrize("seeds", [np.arange(2), [0, 1]])
def test_dgl_blames_the_seeds_and_offers_the_safe_fix_first(seeds):
    found = refused("id-dtype-mismatch", wb.sample, INT32, seeds, [2], like="dgl")
    assert found.evidence.argument == "seeds"
    assert found.evidence.quote[1].endswith("data type torch.int32. But got torch.int64.")
    assert [fix.settings for fix in found.fixes] == [{"id_dtype": "int64"}, {"seed_dtype": "int32"}]
    for fix, warnings in zip(found.fixes, [set(), {"known-framework-bug"}], strict=True):
        scope = {"np": np, "graph": INT32, "seeds": seeds}
        exec(fix.code, scope)
        assert codes(scope["graph"], scope["seeds"], [2], like="dgl") == warnings


def test_narrow_seeds_are_widened_first():
    found = refused(
        "id-dtype-mismatch", wb.sample, GRAPH, np.array([0], "int32"), [2], like="graphbolt"
    )
    assert found.fixes[0].settings == {"seed_dtype": "int64"}


def test_a_lenient_convention_casts_with_a_note():
    assert [d.severity for d in wb.sample(INT32, np.arange(2), [2]).report] == ["note"]
    assert codes(INT32, [0, 1], [2]) == set()


def test_range_is_checked_before_any_cast():
    refused("id-out-of-range", wb.sample, INT32, np.array([2**32]), [2], like="dgl")
    refused("id-out-of-range", wb.sample, GRAPH, np.array([2**64 - 1], "uint64"), [2])
    found = refused("id-out-of-range", wb.sample, GRAPH, [3, -1], [2])
    assert found.evidence.nodes == (3, -1)
    assert "0 to 2" in found.message


def test_out_of_range_seeds_may_be_one_based_or_names():
    assert refused("id-out-of-range", wb.sample, GRAPH, [1, 3], [2]).fixes[0].settings == {
        "seeds": [0, 2]
    }
    numbered, lettered = (wb.Graph.from_edges([0], [1], names=n) for n in ([30, 45], ["a", "b"]))
    for code, graph, seeds in (
        ("id-out-of-range", numbered, [45]),
        ("id-not-integer", lettered, ["b"]),
    ):
        fix = refused(code, wb.sample, graph, seeds, [2]).fixes[0]
        assert "ids_of" in fix.code
        assert fix.settings == {"seeds": [1]}


@pytest.mark.parametrize(
    "seeds", [[1.5], [np.nan], np.zeros((3, 2)), [[0], [1, 2]], [True], None, "0"]
)
def test_seeds_that_are_no_ids(seeds):
    refused("id-not-integer", wb.sample, GRAPH, seeds, [2])


@pytest.mark.parametrize(
    "seeds", [[0.0, 2.0], [True, False, True], range(0, 3, 2), (0, 2), np.array([0, 2], "uint8")]
)
def test_seeds_in_other_forms(seeds):
    assert wb.sample(GRAPH, seeds, [2]).seeds.tolist() == [0, 2]


def test_seeds_from_a_generator_a_traversal_or_one_number():
    for seeds in (iter([0]), next(GRAPH.node_batches(1)), 0, np.int64(0)):
        assert wb.sample(GRAPH, seeds, [2]).seeds.tolist() == [0]


def test_duplicate_seeds_each_get_a_row():
    sample = wb.sample(GRAPH, [1, 1], [2])
    assert (sample.hops[0].src.tolist(), sample.hops[0].dst.tolist()) == ([0, 0], [1, 1])
    fix = sample.report["duplicate-seeds"].fixes[0]
    exec(fix.code, scope := {"seeds": [1, 1]})
    assert fix.settings["seeds"] == scope["seeds"] == [1]


@pytest.mark.parametrize("pairs", [[(1, 0)], [(1, 0), (2, 0)], [(1, 0), (2, 0), (0, 1)]])
def test_a_list_of_pairs_is_never_read_as_two_columns(pairs):
    refused("invalid-argument", wb.sample, GRAPH, [0], [-1], exclude=pairs)
    assert 1 not in wb.sample(GRAPH, [0], [-1], exclude=tuple(zip(*pairs, strict=True))).hops[0].src


def test_no_neighbors_offers_the_other_direction():
    graph = wb.Graph.from_edges([0], [1])
    found = wb.sample(graph, [0], [2]).report["no-neighbors"]
    assert "0 in-edges, 1 out-edge" in found.message
    assert codes(graph, [0], [2], **found.fixes[0].settings) == set()
    assert codes(GRAPH, [0], [0]) == set()


@pytest.mark.parametrize("fanouts", [[-2], [1.5], [], 3, "3", [None], [True], [2**63]])
def test_invalid_fanouts(fanouts):
    refused("invalid-fanout", wb.sample, GRAPH, [0], fanouts)


def test_an_invalid_fanout_is_named_by_its_hop_from_the_seeds():
    found = refused("invalid-fanout", wb.sample, GRAPH, [0], [-2, 3], like="dgl")
    assert "hop 2" in found.message
    assert wb.sample(GRAPH, [0], like="dgl", **found.fixes[0].settings).hop_fanouts == [3, -1]


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], None])
def test_invalid_weights_load_but_are_not_drawn_by(weights):
    graph = wb.Graph.from_edges([1, 2], [0, 0], weights=weights)
    assert codes(graph, [0], [1]) == set()
    found = refused("invalid-weights", wb.sample, graph, [0], [1], strategy="weighted")
    assert found.evidence.edge_ids == (() if weights is None else (1,))


def test_a_huge_weight_does_not_starve_the_others():
    graph = wb.Graph.from_edges([1, 2, 3], [0, 0, 0], weights=[1, 1, 1e10])
    assert sorted(wb.sample(graph, [0], [3], strategy="weighted").hops[0].src) == [1, 2, 3]


def test_padding_that_collides_with_node_0():
    graph = wb.Graph.from_edges([0], [1], node_data={"x": [7, 8]})
    sample = wb.sample(graph, [1], [2, 1], like="graphlearn")
    evidence = sample.report["padding-collides"].evidence
    assert (evidence.cells, evidence.details["grown_edges"]) == (((0, 0), (0, 1)), 2)
    assert sample.hops[0].nodes.int_attrs.ravel().tolist() == [7, 7]
    assert not sample.hops[0].nodes.mask.any()
    assert "padding-collides" not in codes(graph, [1], [2, 1], direction="out")


@pytest.mark.parametrize("options", [{"like": "graphlearn"}, {"replace": True}])
def test_too_large_is_refused_before_allocating(options):
    fanouts = [1000] * 4 if "like" in options else [10**12]
    assert (
        "WORKBENCH_MEMORY_GB"
        in refused("too-large", wb.sample, GRAPH, [0], fanouts, **options).fixes[-1].code
    )


def test_a_huge_fanout_costs_nothing_until_the_dense_table_is_asked_for():
    hop = wb.sample(GRAPH, [0], [10**12]).hops[0]
    assert hop.src.tolist() == [1, 2]
    refused("too-large", lambda: hop.nodes)


@pytest.mark.parametrize(
    ("graph", "seeds", "options"),
    [
        (INT32, np.array([0], "int32"), {"like": "dgl"}),
        (GRAPH, [0], {"like": "dgl", "direction": "out"}),
        (GRAPH, [0, 0], {"like": "pyg"}),
        (GRAPH, np.array([True, False, False]), {"like": "pyg"}),
        (GRAPH, [0], {"like": "graphlearn", "strategy": "edge_weight"}),
        (GRAPH, np.array([0], "int32"), {"like": "graphlearn"}),
    ],
)
def test_known_framework_bugs(graph, seeds, options):
    assert "known-framework-bug" in codes(graph, seeds, [2], **options)
    assert "known-framework-bug" not in codes(graph, seeds, [2])


def test_a_misspelt_option_gets_the_nearest():
    found = refused("invalid-argument", wb.sample, GRAPH, [0], [2], strategy="wieghted")
    assert found.fixes[0].settings == {"strategy": "weighted"}
    for option in ({"like": "jax"}, {"direction": "up"}, {"random_state": -1}, {"replace": "no"}):
        refused("invalid-argument", wb.sample, GRAPH, [0], [2], **option)


def test_row_pointers_never_wrap_on_a_narrow_graph():
    hop = wb.sample(GRAPH.astype("int8"), [0], [300], replace=True).hops[0]
    assert hop.block.indptr.tolist() == [0, 300]
    assert hop.sparse_nodes.offsets.tolist() == [300]
