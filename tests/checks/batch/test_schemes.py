"""Each scheme is held to its own rule: clean batches pass, and each kind of fault is named."""

import numpy as np
import pytest

import workbench as wb

KARATE, TINY = wb.example("karate"), wb.example("tiny")
LARGE = wb.example("power_law", num_nodes=3000, num_edges=60_000)


def arrays(sample):
    return [(hop.src, hop.dst) for hop in sample.hops]


@pytest.mark.parametrize("like", ["default", "dgl", "pyg", "graphbolt"])
@pytest.mark.parametrize("scheme", ["induced", "labor", "ladies"])
def test_right_batches_pass_with_their_rule_checked(scheme, like):
    for state in range(12):
        graph, asked = (
            (TINY, KARATE)[state % 2],
            {"seeds": [0, 3, 9], "fanouts": [3, 2], "like": like},
        )
        sample = wb.sample(graph, scheme=scheme, random_state=state, **asked)
        for report in (
            wb.audit(graph, sample),
            wb.audit(graph, arrays(sample), scheme=scheme, **asked),
        ):
            assert not report.codes, report
            assert not [what for what in report.unchecked if "rule" in what or "counts" in what]


def test_an_induced_subgraph_as_one_list_of_edges():
    src, dst = map(
        np.concatenate,
        zip(*arrays(wb.sample(KARATE, [0, 5], [2, 2], scheme="induced")), strict=True),
    )
    assert not wb.audit(KARATE, [(src, dst)], seeds=[0, 5]).codes
    short = [(src[1:], dst[1:])]
    found = wb.audit(KARATE, short, seeds=[0, 5], scheme="induced")["missing-edge"]
    assert found.evidence.details["missing"] == [[src[0], dst[0]]]
    assert wb.audit(KARATE, short, seeds=[0, 5], scheme="induced", exclude=(src[:1], dst[:1])).ok
    [untold] = wb.audit(KARATE, short, seeds=[0, 5])
    assert [fix.code for fix in untold.fixes] == ['scheme="induced"']


def test_a_lost_parallel_edge_is_missing():
    assert wb.audit(TINY, [([2, 2], [1, 1])], scheme="induced").ok
    assert wb.audit(TINY, [([2], [1])], scheme="induced").codes == {"missing-edge"}


def test_labor_with_rolls_of_its_own_for_each_row_or_another_fanout():
    asked = {"seeds": range(300), "scheme": "labor"}
    rows, labor = (arrays(wb.sample(LARGE, range(300), [5], scheme=s)) for s in ("rows", "labor"))
    assert wb.audit(LARGE, rows, fanouts=[5], **asked).codes == {"missing-edge"}
    assert wb.audit(LARGE, labor, fanouts=[5], **asked).ok
    star = wb.Graph.from_edges(np.arange(1, 3001), np.zeros(3000, int))
    drawn = arrays(wb.sample(star, [0], [500], scheme="labor"))
    for fanout, codes in ((500, set()), (200, {"fanout-exceeded"}), (1000, {"fanout-short"})):
        assert wb.audit(star, drawn, fanouts=[fanout], scheme="labor").codes == codes


def test_ladies_with_another_budget_or_a_lost_edge():
    [(src, dst)] = drawn = arrays(wb.sample(KARATE, [0, 1, 2], [4], scheme="ladies"))
    asked = {"seeds": [0, 1, 2], "scheme": "ladies"}
    assert wb.audit(KARATE, drawn, fanouts=[3], **asked).codes == {"fanout-exceeded"}
    assert wb.audit(KARATE, drawn, fanouts=[5], **asked).codes == {"fanout-short"}
    kept = np.arange(len(src)) != np.argmax(np.bincount(src)[src] > 1)
    assert wb.audit(KARATE, [(src[kept], dst[kept])], fanouts=[4], **asked).codes == {
        "missing-edge"
    }


def test_a_table_of_walks():
    walks = np.array(wb.sample_walks(KARATE, [0, 5, 9, 33], 6).walks)
    assert not wb.audit(KARATE, walks).codes
    assert np.array_equal(wb.as_sample(KARATE, walks.tolist(), scheme="walks").walks, walks)
    assert wb.audit(KARATE, walks, seeds=[0, 5, 9, 8]).codes == {"missing-seed"}
    for column, value, code in (
        (6, -1, "fanout-short"),
        (3, -1, "malformed-batch"),
        (6, 34, "malformed-batch"),
    ):
        (edited := walks.copy())[1, column] = value
        assert wb.audit(KARATE, edited, scheme="walks").codes == {code}
    (edited := walks.copy())[1, 6] = walks[1, 5]
    found = wb.audit(KARATE, edited)["phantom-edge"]
    assert (found.evidence.hop, found.evidence.rows) == (5, (1,))


def test_restarts_must_be_declared_and_staying_at_a_dead_end_is_a_note():
    walks = wb.sample_walks(KARATE, [16] * 9, 6, restart=0.4).walks
    assert "phantom-edge" in wb.audit(KARATE, walks, scheme="walks").codes
    assert not wb.audit(KARATE, walks, scheme="walks", restart=0.4).codes
    report = wb.audit(wb.Graph.from_edges([0], [1]), [[0, 1, 1]], scheme="walks")
    assert report.ok and report.codes == {"no-neighbors"}


def test_walks_and_subgraphs_are_held_to_the_seeds_and_fanouts_given():
    walks = wb.sample_walks(KARATE, [0, 1, 2], 2).walks
    assert wb.audit(KARATE, walks, seeds=[0, 1, 2], fanouts=[1, 1]).ok
    assert wb.audit(KARATE, walks, seeds=[2, 1, 0]).codes == {"seed-order"}
    assert wb.audit(KARATE, walks, fanouts=[1] * 5).codes == {"malformed-batch"}
    whole = wb.audit(KARATE, [KARATE.edges()], seeds=[0], fanouts=[1], scheme="induced")
    assert whole.codes == {"fanout-exceeded"}
