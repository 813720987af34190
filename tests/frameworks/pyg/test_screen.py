"""PyG's own batches on the screen, with a model."""

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.nn import GraphSAGE, to_hetero
from torch_geometric.utils import to_undirected

import workbench as wb
from tests.frameworks.pyg.graphs import BUYS, plain, typed
from tests.views.driving import click, scene, send


def twigs(twig):
    return [twig, *(below for child in twig["children"] for below in twigs(child))]


def test_predictions_and_influence_are_the_models_own():
    data, model, yielded = plain(), GraphSAGE(5, 8, 2, 4), []
    loader = NeighborLoader(data, [3, 2], batch_size=20, transform=lambda b: yielded.append(b) or b)
    bench = wb.Workbench(loader, model=model)
    bench.batch, batch, console = 1, yielded[1], bench.widget()
    assert bench.sample.node_ids.tolist() == batch.n_id.tolist() and bench.report.ok
    assert model.training and all(weight.grad is None for weight in model.parameters())

    out = model(x := batch.x.clone().requires_grad_(), batch.edge_index)[:20]
    worst = int((out.max(1).values - out[range(20), batch.y[:20]]).argmax())
    click(console, scene(console)["tree"]["wrongest"][0])
    tree, sizes = scene(console)["tree"], torch.autograd.grad(out[worst].max(), x)[0].abs().sum(1)
    assert f"class {out[worst].argmax()}, but its label is {batch.y[worst]}" in tree["prediction"]
    shown = {twig["pin"][3]: twig["influence"] for twig in twigs(tree["root"])}
    assert shown == pytest.approx({n: float(sizes[n] / sizes.sum()) for n in shown}, abs=1e-4)
    assert sum(shown.values()) == pytest.approx(1, abs=1e-3)


def test_influence_through_a_table_of_embeddings_and_on_a_typed_graph():
    class Embedded(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.sage = torch.nn.Embedding(60, 5), GraphSAGE(5, 8, 2, 4)

        def forward(self, n_id, edge_index):
            return self.sage(self.table(n_id), edge_index)

    data = typed()
    del data["shop"]
    for loader, model in [
        (NeighborLoader(plain(), [3, 2], batch_size=20), Embedded()),
        (
            NeighborLoader(data, [2, 2], "user", batch_size=20),
            to_hetero(GraphSAGE(5, 8, 2, 4), data.metadata()),
        ),
    ]:
        root = scene(wb.Workbench(loader, model=model).widget())["tree"]["root"]
        shown = {tuple(twig["pin"][::3]): twig["influence"] for twig in twigs(root)}
        assert len(shown) > 1 and sum(shown.values()) == pytest.approx(1, abs=1e-3)


def test_a_faulty_batch_is_found_and_redrawn_beside():
    def swap(batch):
        batch.x = batch.x.flip(0) if 45 in batch.n_id[: batch.batch_size] else batch.x
        return batch

    bench = wb.Workbench(NeighborLoader(plain(), [-1, -1], batch_size=10, transform=swap))
    console = bench.widget()
    send(console, type="fault")
    assert bench.batch == 4 and "misaligned-data" in bench.report.codes
    bench.id_dtype = "int32"
    assert console.viewer.screen["comparison"]["count"] == 0


@pytest.mark.parametrize("mode", ["binary", "triplet"])
def test_a_link_loaders_targets_and_negatives(mode):
    data, yielded = typed(), []
    options = {"neg_sampling": (mode, 2), "transform": lambda b: yielded.append(b) or b}
    bench = wb.Workbench(LinkNeighborLoader(data, [2], BUYS, batch_size=2, **options))
    table = scene(bench.widget())["links"]
    targets = [
        [int(end["label"]) for end in r["ends"]] for r in table["rows"] if r["role"] == "buys"
    ]
    assert targets == data[BUYS].edge_index[:, :2].T.tolist()
    assert [len(r["negatives"]) for r in table["rows"]] == (
        [2, 2] if mode == "triplet" else [0] * 6
    )
    bench.fanouts = [1]
    assert bench.sample.backend and bench.sample.links.src.tolist() == [t[0] for t in targets]


def test_a_bidirectional_batch_is_shown_with_every_edge_and_its_own_hops():
    data, yielded = plain(), []
    data = Data(x=data.x, edge_index=to_undirected(data.edge_index))
    options = {"subgraph_type": "bidirectional", "transform": lambda b: yielded.append(b) or b}
    sample = wb.Workbench(NeighborLoader(data, [2, 2], batch_size=5, **options)).sample
    shown = [[*pair] for hop in sample.hops for pair in zip(hop.src, hop.dst, strict=True)]
    assert sorted(shown) == sorted(yielded[0].n_id[yielded[0].edge_index].T.tolist())
    assert len(sample.hops) == 2 and sample.report.ok


def test_a_typed_loader_keeps_its_short_list_of_fanouts():
    bench = wb.Workbench(NeighborLoader(typed(), [3, 2], "user", batch_size=20))
    assert bench.fanouts == [3, 2] and not bench.find_seed(0, node_type="item")
    assert "the seed item: 0" in bench.widget().viewer.screen["strip"]["status"]


@pytest.mark.parametrize(("end", "scale"), [("Identity", "logits"), ("Sigmoid", "probabilities")])
def test_logits_that_lie_from_0_to_1_are_told_from_probabilities(end, scale):
    data, linear = plain(), torch.nn.Linear(5, 1)
    data.y = data.y % 2
    torch.nn.init.constant_(linear.weight, 0.01)
    torch.nn.init.constant_(linear.bias, 0.3)
    model = torch.nn.Sequential(linear, getattr(torch.nn, end)())
    loader = NeighborLoader(data, [2], batch_size=2)
    bench = wb.Workbench(loader, model=model, forward=lambda model, batch: model(batch.x))
    tree = scene(bench.widget())["tree"]
    assert f"read as {scale} of class 1" in tree["score"]
    assert tree["prediction"].startswith("Predicts class 1")
