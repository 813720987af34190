"""What ``watch(every=10)`` adds to a real loader's time, with 100 features on every node."""

import os
import subprocess
import sys
from time import perf_counter

import numpy as np

import workbench as wb
from benchmarks.timing import milliseconds, print_table
from benchmarks.workload import HOP_FANOUTS, stored_graph

SCALE, FEATURES, BATCHES, ROUNDS = 0.1, 100, 20, 7


def pyg_loader(edges, x, y, seeds, size):
    from torch_geometric.data import Data
    from torch_geometric.loader import NeighborLoader

    data = Data(x=x, y=y, edge_index=edges)
    return NeighborLoader(data, HOP_FANOUTS, seeds, batch_size=size, shuffle=True)


def dgl_loader(edges, x, y, seeds, size):
    import dgl

    graph = dgl.graph(tuple(edges), num_nodes=len(x))
    graph.ndata.update(feat=x, label=y)
    prefetch = {"prefetch_node_feats": ["feat"], "prefetch_labels": ["label"]}
    sampler = dgl.dataloading.NeighborSampler(HOP_FANOUTS[::-1], **prefetch)
    return dgl.dataloading.DataLoader(graph, seeds, sampler, batch_size=size, shuffle=True)


def epoch(loader):
    began = perf_counter()
    for _ in loader:
        pass
    return perf_counter() - began


def compare(framework):
    """Run in the framework's environment. Plain and watched epochs take turns."""
    import torch

    graph = stored_graph(SCALE)
    edges = torch.from_numpy(np.stack(graph.edges()).astype(np.int64))
    x, y = torch.randn(graph.num_nodes, FEATURES), torch.randint(40, (graph.num_nodes,))
    rows = []
    for size in (1024, 32):
        batches = BATCHES * (1 if size > 100 else 10)
        seeds = torch.randperm(graph.num_nodes)[: batches * size]
        loader = {"pyg": pyg_loader, "dgl": dgl_loader}[framework](edges, x, y, seeds, size)
        began = perf_counter()
        watched = wb.watch(loader, every=10)
        setup = perf_counter() - began
        epoch(watched)
        plain, both = np.median([(epoch(loader), epoch(watched)) for _ in range(ROUNDS)], axis=0)
        assert "No faults in the edges, features and labels" in repr(watched.report)
        added = f"{both / plain - 1:+.0%}"
        rows.append(
            [framework, f"{size:,}", milliseconds(plain / batches), added, f"{setup:.1f} s"]
        )
    print_table(
        f"watch(every=10) on {framework}",
        ["Loader", "Seeds", "A batch", "Watching adds", "Set-up"],
        rows,
    )


def main():
    from tests.frameworks.run import ROOT, environment

    env = {**os.environ, "PYTHONPATH": str(ROOT), "DGLBACKEND": "pytorch"}
    for framework in ("pyg", "dgl"):
        subprocess.run(
            [environment(framework), "-m", __spec__.name, framework], env=env, check=True
        )


if __name__ == "__main__":
    compare(sys.argv[1]) if sys.argv[1:] else main()
