"""Small models, and the loop that trains them."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

from tests.frameworks.planted import CLASSES, WIDTH, planted


def planted_data(**options):
    torch.manual_seed(0)
    edges, x, y, masks = planted(**options)
    tensors = {"edge_index": edges, "x": x, "y": y, **masks}
    return Data(**{name: torch.from_numpy(array) for name, array in tensors.items()})


def loader_of(data, fanouts=(5, 5), **options):
    options = {"input_nodes": data.get("train_mask"), "batch_size": 64, "shuffle": True, **options}
    return NeighborLoader(data, list(fanouts), **options)


class Stack(torch.nn.Module):
    def __init__(
        self, layer=gnn.SAGEConv, depth=2, out=CLASSES, between=torch.nn.Identity, **options
    ):
        super().__init__()
        widths = [WIDTH, *[32] * (depth - 1), out]
        self.convs = torch.nn.ModuleList(layer(a, b, **options) for a, b in pairwise(widths))
        self.between, self.dropout = between(32), torch.nn.Dropout(0.2)

    def forward(self, x, edge_index):
        for conv in self.convs[:-1]:
            x = self.dropout(self.between(conv(x, edge_index)).relu())
        return self.convs[-1](x, edge_index)


def on_seeds(out, batch):
    return F.cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size])


def on_every_row(out, batch):
    return F.cross_entropy(out, batch.y)


def usual_call(model, batch):
    return model(batch.x, batch.edge_index)


def train(model, loader, loss=on_seeds, forward=usual_call, epochs=1):
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            loss(forward(model, batch), batch).backward()
            optimizer.step()
    return model
