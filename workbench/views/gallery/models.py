"""Faults where the model meets the batch. A few lines of NumPy stand in for the model."""

from collections.abc import Callable

import numpy as np

import workbench as wb
from workbench.graph.arrays import Array
from workbench.views.gallery.bug import Bug, Shown

GRAPH = wb.Graph.from_edges(*wb.example("karate").edges(), node_data={"y": np.arange(34) % 5})
FEATURES = np.random.default_rng(0).normal(size=(34, 5))
LABELS = GRAPH.node_sets["node"].data["y"]
TRAIN, TEST = range(20), range(20, 34)


def loader(fanouts: list[int]) -> wb.Pipeline:
    return wb.Pipeline.from_seeds(TRAIN).batch(10).sample(GRAPH, fanouts, like="pyg")


def gnn(layers: int, degrees: Callable[[wb.Sample], Array] | None = None) -> Callable[..., Array]:
    """Each layer adds up a node's neighbors. Given ``degrees``, it divides by those as GCN does."""

    def model(batch: wb.Sample) -> Array:
        h, edges = FEATURES[batch.node_ids], batch.to_scipy().T
        scale = (1 + degrees(batch))[:, None] ** -0.5 if degrees else 0.5
        for _ in range(layers):
            h = scale * (scale * h + edges @ (scale * h))
        return h

    return model


def cross_entropy(out: Array, nodes: Array) -> float:
    return float(np.mean(np.log(np.exp(out).sum(axis=1)) - out[np.arange(len(out)), LABELS[nodes]]))


def loss_on_every_row() -> Shown:
    def loss(out: Array, batch: wb.Sample) -> float:
        return cross_entropy(out, batch.node_ids)

    yield wb.audit_model(gnn(1), loader([-1]), loss=loss, held_out_nodes=TEST)


def loss_on_seeds() -> Shown:
    def loss(out: Array, batch: wb.Sample) -> float:
        return cross_entropy(out[: len(batch.seeds)], batch.seeds)

    yield wb.audit_model(gnn(1), loader([-1]), loss=loss, held_out_nodes=TEST)


def one_hop() -> Shown:
    batches = loader([-1])
    yield wb.audit_model(gnn(layers=3), batches)


def three_hops() -> Shown:
    batches = loader([-1, -1, -1])
    yield wb.audit_model(gnn(layers=3), batches)


def degrees_in_batch() -> Shown:
    model = gnn(1, degrees=lambda batch: batch.to_scipy().sum(axis=0))
    yield wb.audit_model(model, loader([-1]))


def degrees_in_graph() -> Shown:
    model = gnn(1, degrees=lambda batch: GRAPH.to_scipy().sum(axis=0)[batch.node_ids])
    yield wb.audit_model(model, loader([-1]))


_KARATE = """
import torch
from torch_geometric.datasets import KarateClub
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import {imports}

data = KarateClub()[0]
"""
_DISTANCE = """
def compare({parameters}):
    seeds = torch.arange(4, 8)
    batch = next(iter(NeighborLoader(data, {fanouts}, batch_size=4, input_nodes=seeds)))
    drawn = model(batch.x, batch.edge_index{weights})[:4]
    same = torch.allclose(drawn, whole[seeds], atol=1e-6)
    return f"{{'equals' if same else 'differs from'}} the whole graph"
"""
_CAVEAT = "A few lines of NumPy on the karate club stand in for the model."

BUGS = (
    Bug(
        "loss-on-neighbors",
        "The loss trains on the neighbors' labels",
        "PyG",
        "A batch holds a label for every node, and the model returns a row for each. Without a "
        "slice, the loss takes in the test nodes that were drawn as neighbors.",
        loss_on_every_row,
        loss_on_seeds,
        _KARATE.format(imports="GraphSAGE")
        + """loader = NeighborLoader(data, [-1], batch_size=4, input_nodes=data.train_mask)
batch = next(iter(loader))

def leaked(rows):
    out = GraphSAGE(34, 4, 1)(batch.x, batch.edge_index)
    out.retain_grad()
    torch.nn.functional.cross_entropy(out[rows], batch.y[rows]).backward()
    return f"{int(out.grad[~batch.train_mask].any(1).sum())} held-out labels are used"

print("broken:", leaked(slice(None)))
print("fixed:", leaked(slice(batch.batch_size)))
""",
        _CAVEAT,
        (loader, gnn, cross_entropy),
    ),
    Bug(
        "too-few-hops",
        "Three layers on one hop",
        "PyG",
        "Every layer runs on the whole batch, so nothing fails. But the outermost nodes come "
        "without neighbors, and the model computes something else than on the whole graph.",
        one_hop,
        three_hops,
        _KARATE.format(imports="GraphSAGE")
        + "model = GraphSAGE(34, 16, num_layers=3)\nwhole = model(data.x, data.edge_index)\n"
        + _DISTANCE.format(parameters="fanouts", fanouts="fanouts", weights="")
        + '\nprint("broken:", compare([-1]))\nprint("fixed:", compare([-1, -1, -1]))\n',
        _CAVEAT,
        (loader, gnn),
    ),
    Bug(
        "degree-normalization",
        "GCN counts degrees in the batch",
        "PyG",
        "GCN divides each message by the degrees of both its ends. The outermost nodes have no "
        "edges in the batch, so even with every neighbor drawn, their messages are too large.",
        degrees_in_batch,
        degrees_in_graph,
        _KARATE.format(imports="GCNConv")
        + "model = GCNConv(34, 4)\nwhole = model(data.x, data.edge_index)\n"
        + _DISTANCE.format(parameters="data", fanouts="[-1]", weights=", batch.edge_weight")
        + """
print("broken:", compare(data))
from torch_geometric.transforms import GCNNorm
model.normalize = False
print("fixed:", compare(GCNNorm()(data)))
""",
        _CAVEAT,
        (loader, gnn),
    ),
)
