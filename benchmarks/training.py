"""Real loaders and a three-layer GraphSAGE, in a framework's own environment."""

import os
import subprocess
from itertools import pairwise

import numpy as np

from benchmarks.workload import HOP_FANOUTS, stored_graph

FEATURES, HIDDEN, CLASSES = 100, 128, 40


def tensors(scale):
    """Return the edges, the features and the labels."""
    import torch

    graph = stored_graph(scale)
    edges = torch.from_numpy(np.stack(graph.edges()).astype(np.int64))
    return edges, torch.randn(graph.num_nodes, FEATURES), torch.randint(CLASSES, (graph.num_nodes,))


class PyG:
    def __init__(self, edges, x, y, trims=True):
        from torch_geometric.data import Data
        from torch_geometric.nn import GraphSAGE

        self.data, self.trims = Data(x=x, y=y, edge_index=edges), trims
        self.model = GraphSAGE(FEATURES, HIDDEN, len(HOP_FANOUTS), CLASSES)

    def loader(self, seeds, size, kind=None):
        from torch_geometric.loader import NeighborLoader

        return (kind or NeighborLoader)(
            self.data, HOP_FANOUTS, seeds, batch_size=size, shuffle=True
        )

    def features(self, batch):
        return batch.x

    def forward(self, model, batch):
        """Each layer is trimmed to the hops that it needs, as DGL's blocks are."""
        hops = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        return model(batch.x, batch.edge_index, **(hops if self.trims else {}))

    def loss(self, out, batch):
        from torch.nn.functional import cross_entropy

        return cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size])


class DGL:
    def __init__(self, edges, x, y):
        import dgl
        import torch

        class Sage(torch.nn.ModuleList):
            def forward(self, blocks, h):
                for layer, block in zip(self, blocks, strict=False):
                    h = layer(block, h) if layer is self[-1] else layer(block, h).relu()
                return h

        self.graph = dgl.graph(tuple(edges), num_nodes=len(x))
        self.graph.ndata.update(feat=x, label=y)
        widths = pairwise([FEATURES, *[HIDDEN] * (len(HOP_FANOUTS) - 1), CLASSES])
        self.model = Sage(dgl.nn.SAGEConv(a, b, "mean") for a, b in widths)

    def loader(self, seeds, size, kind=None, prefetches=True):
        from dgl.dataloading import DataLoader, NeighborSampler

        prefetch = {"prefetch_node_feats": ["feat"], "prefetch_labels": ["label"]}
        sampler = (kind or NeighborSampler)(HOP_FANOUTS[::-1], **(prefetch if prefetches else {}))
        return DataLoader(self.graph, seeds, sampler, batch_size=size, shuffle=True)

    def features(self, batch):
        return batch[2][0].srcdata["feat"]

    def forward(self, model, batch):
        return model(batch[2], self.features(batch))

    def loss(self, out, batch):
        from torch.nn.functional import cross_entropy

        return cross_entropy(out, batch[2][-1].dstdata["label"])


JOBS = {"pyg": PyG, "dgl": DGL}


def stepper(job):
    """Return the function that trains on one batch."""
    import torch

    optimizer = torch.optim.Adam(job.model.parameters())

    def step(batch):
        optimizer.zero_grad()
        job.loss(job.forward(job.model, batch), batch).backward()
        optimizer.step()

    return step


def in_each_framework(module):
    from tests.frameworks.run import ROOT, environment

    env = {**os.environ, "PYTHONPATH": str(ROOT), "DGLBACKEND": "pytorch"}
    for framework in JOBS:
        subprocess.run([environment(framework), "-m", module, framework], env=env, check=True)
