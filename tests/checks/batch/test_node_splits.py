"""Splits of nodes and of events, masks as seeds, and held-out nodes."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.batch.support import only

NODES = np.arange(10)
FORMS = {
    "ids": lambda ids: ids,
    "list": lambda ids: ids.tolist(),
    "mask": lambda ids: np.isin(NODES, ids),
    "integer mask": lambda ids: np.isin(NODES, ids).astype(np.uint8),
    "column": lambda ids: ids[:, None],
    "typed": lambda ids: {"paper": ids},
    "several splits": lambda ids: np.stack([np.isin(NODES, ids), np.zeros(10, bool)], axis=1),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_nodes_in_two_parts(form):
    right = wb.audit_split(form(NODES[:3]), form(NODES[3:7]), form(NODES[7:]))
    assert repr(right).startswith("No faults in the split of the nodes.")
    wrong = wb.audit_split(form(NODES[:4]), form(NODES[4:7]), form(NODES[[3, 8, 9]]))
    assert only("split-overlap", wrong).evidence.nodes == (3,)


def test_a_graph_with_masks():
    def graph(**masks):
        return wb.Graph.from_edges([0], [9], node_data=masks)

    assert wb.audit_split(graph(train_mask=NODES < 5, valid_mask=NODES >= 5)).ok
    only("split-overlap", wb.audit_split(graph(train_mask=NODES < 6, test_mask=NODES >= 5)))
    only("invalid-argument", wb.audit_split(graph(train_mask=NODES < 6)))
    masks = {"train_mask": [True, False], "test_mask": [False, True]}
    only("held-out-leak", wb.audit_split(wb.Graph.from_edges([0, 1], [1, 0], edge_data=masks)))


def test_ogbs_dict():
    only("split-overlap", wb.audit_split({"train": [0, 5], "valid": [2], "test": [5]}))


def test_parts_that_do_not_fit():
    only("invalid-argument", wb.audit_split(NODES < 5, NODES[:8] >= 5))
    only("invalid-argument", wb.audit_split(NODES < 5, ([0], [1])))
    only("id-out-of-range", wb.audit_split([0, 1], [-1]))


def test_a_pair_may_meet_again_in_a_split_by_time():
    train, later = ([0, 1], [1, 2], [1, 5]), ([0, 2], [1, 1], [5, 9])
    assert not wb.audit_split(train, later).codes
    assert wb.audit_split(train[:2], later[:2]).codes == {"held-out-leak"}
    only("held-out-leak", wb.audit_split(train, ([1], [2], [5])))
    assert wb.audit_split(train, ([7], [8], [3])).codes == {"future-edge"}


def test_an_integer_mask_as_seeds():
    karate = wb.example("karate")
    report = wb.sample(karate, (np.arange(34) % 3 == 0).astype(int), [2]).report
    assert report.codes == {"mask-as-ids"}
    assert report[0].fixes[0].settings == {"seeds": list(range(0, 34, 3))}
    assert not wb.sample(karate, [0, 1], [2]).report.codes


def test_held_out_nodes_are_kept_with_the_batch(tmp_path):
    graph = wb.Graph.from_edges([1, 2], [0, 0], num_nodes=4)
    assert wb.audit(graph, [{0: [1]}], held_out_nodes=[2, 3]).ok
    sample = wb.as_sample(graph, [{0: [1, 2]}], held_out_nodes=[False, False, True, True])
    sample.save(tmp_path / "batch.npz")
    again = wb.audit(graph, wb.load_sample(tmp_path / "batch.npz", graph=graph))
    assert only("held-out-leak", again).evidence.nodes == (2,)


def test_seeds_without_neighbors():
    star = wb.Graph.from_edges(np.arange(1, 40), np.zeros(39, int))

    def severity(seeds):
        report = wb.audit_loader([wb.sample(star, seeds, [2])])
        return [found.severity for found in report]

    assert [severity(s) for s in ([0], [0, 1], range(40), range(1, 40))] == [
        [],
        ["note"],
        ["warning"],
        ["error"],
    ]


def test_ranks_of_pipelines():
    def rank(seeds):
        return wb.Pipeline.from_seeds(seeds).batch(4).sample(wb.example("karate"), [2])

    assert not wb.audit_loader(rank(range(8)), other_ranks=[rank(range(8, 16))]).codes
    only("uneven-ranks", wb.audit_loader(rank(range(8)), other_ranks=[rank(range(8, 17))]))
    only("epoch-coverage", wb.audit_loader(rank(range(8)), other_ranks=[rank(range(7, 15))]))
    only("invalid-argument", wb.audit_loader(rank(range(8)), other_ranks=rank(range(8))))
