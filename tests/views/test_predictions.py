"""A model's outputs are read one way, whichever batch is on the screen."""

import numpy as np
import pytest

import workbench as wb
from tests.views.driving import scene


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.asarray(logits)))


def ring(labels):
    nodes = np.arange(len(labels))
    return wb.Graph.from_edges(nodes, np.roll(nodes, 1), node_data={"y": labels})


@pytest.fixture
def show():
    benches = []

    def show(source, outputs, **settings):
        scores = np.array(outputs)
        benches.append(wb.Workbench(source, model=lambda batch: scores[batch.seeds], **settings))
        return benches[-1]

    yield show
    for bench in benches:
        bench.close()


def tree_of(bench):
    return scene(bench.widget())["tree"]


def wrongest(tree):
    return [int(chip["label"]) for chip in tree["wrongest"]]


def test_several_labels_are_cut_where_their_scale_says(show):
    labels = [[0, 0, 1, 0], [1, 1, 0, 0], [0, 1, 0, np.nan]]
    chances = np.array([[0.001, 0.19, 0.86, 0.001], [0.9, 0.2, 0.1, 0.1], [0.1, 0.9, 0.1, 0.9]])
    for outputs, reading in (
        (chances, "probabilities of 4 labels, each cut at 0.5"),
        (np.log(chances / (1 - chances)), "logits of 4 labels, each cut at 0"),
    ):
        tree = tree_of(show(ring(labels), outputs, seeds=range(3), fanouts=[1]))
        assert tree["prediction"].startswith("Predicts 2; its labels are 2.")
        assert tree["score"].startswith(f"1 of 3 labeled seeds wrong (33%), read as {reading};")
        assert wrongest(tree) == [1]
        assert outputs is not chances or "0.001, 0.19, 0.86, 0.001." in tree["prediction"]


@pytest.mark.parametrize("squash", [sigmoid, np.array])
@pytest.mark.parametrize("no", [0, -1])
def test_false_negatives_and_false_positives_are_ranked_alike(show, squash, no):
    graph, logits = ring([1, no, 1, no, 1]), [-6.0, 1, -0.5, 3, 2]
    tree = tree_of(show(graph, squash(logits), seeds=range(5), fanouts=[1]))
    assert wrongest(tree) == [0, 3, 1, 2]
    assert tree["prediction"].startswith(f"Predicts class {no}, but its label is 1.")


@pytest.mark.parametrize("as_loader", [False, True])
def test_a_logit_has_one_class_in_every_batch(show, as_loader):
    graph, logits, said = ring([1, 1, 0, 0]), [0.21, 0.7, -2, -1], []
    if as_loader:
        loader = wb.Pipeline.from_seeds([0, 1, 0, 2]).batch(2).sample(graph, [1])
        bench, change = show(loader, logits), {"batch": 1}
    else:
        bench, change = show(graph, logits, seeds=[0, 1], fanouts=[1]), {"seeds": [0, 2]}
    said.append(tree_of(bench)["prediction"])
    for name, value in change.items():
        setattr(bench, name, value)
    said.append(tree_of(bench)["prediction"])
    assert said == ["Predicts class 1, which is its label. Logit 0.21."] * 2


def test_a_loader_that_fails_on_other_seeds_still_has_its_predictions(show):
    seeds = wb.Pipeline.from_seeds(range(4)).batch(2)
    loader = seeds.sample(ring([1, 1, 0, 0]), [1]).map(lambda s: [s][len(s.seeds) - 2])
    assert tree_of(show(loader, [0.9, 0.7, 0.1, 0.2]))["score"].startswith("0 of 2 labeled")


def test_the_task_follows_from_all_the_labels_and_not_from_a_batchs(show):
    tree = tree_of(show(ring([0, 1, 7.5]), [0.25, 0.5, 7], seeds=[0, 1], fanouts=[1]))
    assert tree["score"].startswith("Mean absolute error 0.375, read as a regression")
    one_each = ring([[1, 0], [0, 1], [1, 1]])
    tree = tree_of(show(one_each, [[2.0, 1]] * 3, seeds=[0, 1], fanouts=[1]))
    assert tree["prediction"].startswith("Predicts 0 and 1; its labels are 0.")
    tree = tree_of(show(ring([0, 1, 2]), np.ones((3, 64)), seeds=[0], fanouts=[1]))
    assert tree["score"].startswith("No label was found") and "Output 1, 1" in tree["prediction"]


def test_of_many_scores_the_highest_and_the_labels_are_shown(show):
    logs = np.log(np.tile(np.arange(1, 21) / 210, (20, 1)))
    logs[1] = np.nan
    tree = tree_of(show(ring(range(20)), logs, seeds=[0, 1, 19], fanouts=[1]))
    assert "but its label is 0. Log-probabilities 0: -5.347, 13: " in tree["prediction"]
    assert tree["prediction"].endswith("19: -2.351, and 12 more.") and wrongest(tree) == [1, 0]
