"""Bugs in the frameworks' own samplers. All are silent."""

import workbench as wb
from workbench.checks.sampler.faulty import by_weight, floyd, one_hop, sampler, times_drawn
from workbench.views.gallery.bug import Bug, Shown
from workbench.views.gallery.silent import GRAPHLEARN

_IMITATED = "{} is not run here: a few lines of NumPy imitate it. The script shows the real one."


def stale_numbers() -> Shown:
    graph = wb.Graph.from_edges([1, 1], [0, 2], num_nodes=5).astype("int32")
    kept: dict[int, int] = {}
    one_hop(graph, [2], local=kept)
    batch = one_hop(graph, [0, 4], local=kept)
    yield wb.as_sample(graph, batch, seeds=[0, 4], fanouts=[2])


def fresh_numbers() -> Shown:
    graph = wb.Graph.from_edges([1, 1], [0, 2], num_nodes=5).astype("int32")
    one_hop(graph, [2], local={})
    batch = one_hop(graph, [0, 4], local={})
    yield wb.as_sample(graph, batch, seeds=[0, 4], fanouts=[2])


def seed_twice() -> Shown:
    graph = wb.Graph.from_edges([1], [0])
    batch = one_hop(graph, [0, 0], local={})
    yield wb.as_sample(graph, batch, seeds=[0, 0], fanouts=[1])


def seed_once() -> Shown:
    graph = wb.Graph.from_edges([1], [0])
    batch = one_hop(graph, [0], local={})
    yield wb.as_sample(graph, batch, seeds=[0], fanouts=[1])


def one_short() -> Shown:
    make_sampler = sampler(floyd, miss=1)
    yield times_drawn(make_sampler)
    yield wb.check_sampler(make_sampler, budget=0.02, progress=False)


def to_the_last() -> Shown:
    make_sampler = sampler(floyd, miss=0)
    yield times_drawn(make_sampler)


def last_left_out() -> Shown:
    make_sampler = sampler(by_weight, miss=1)
    yield times_drawn(make_sampler)
    yield wb.check_sampler(
        make_sampler, strategy="weighted", replace=True, budget=0.02, progress=False
    )


def all_weighed() -> Shown:
    make_sampler = sampler(by_weight, miss=0)
    yield times_drawn(make_sampler)


BUGS = (
    Bug(
        "fused-int32",
        "Wrong edges from the second batch on",
        "DGL",
        "On an int32 graph, the fused sampler of DGL 2.3.0 carries local ids over from one batch "
        "to the next. It is the default with no workers. An int64 graph or fused=False is right.",
        stale_numbers,
        fresh_numbers,
        """
        import dgl
        import torch

        torch.set_num_threads(2)  # with one thread, DGL does not fuse
        graph = dgl.graph(([1, 1], [0, 2]), num_nodes=5, idtype=torch.int32)

        def edges_of_second_batch(fused):
            sampler = dgl.dataloading.NeighborSampler([2], fused=fused)
            for seeds in ([2], [0, 4]):
                _, _, (block,) = sampler.sample(graph, torch.tensor(seeds).int())
            src, dst = (ids.tolist() for ids in block.edges())
            nodes = block.srcdata[dgl.NID].tolist()
            return [(nodes[u], nodes[v]) for u, v in zip(src, dst)]

        print("broken:", edges_of_second_batch(fused=True))
        print("fixed:", edges_of_second_batch(fused=False))
        """,
        _IMITATED.format("DGL"),
        (one_hop,),
    ),
    Bug(
        "repeated-seed",
        "A repeated seed shifts the local ids",
        "PyG",
        "pyg-lib 0.4.0 keeps a repeated seed in the node list, but numbers the nodes without it, "
        "so nearly every edge names the node before the one it means.",
        seed_twice,
        seed_once,
        """
        import torch
        from torch_geometric.data import Data
        from torch_geometric.loader import NeighborLoader

        data = Data(edge_index=torch.tensor([[1], [0]]), num_nodes=2)

        def edges(seeds):
            batch = next(iter(NeighborLoader(data, [1], input_nodes=seeds, batch_size=2)))
            return batch.n_id[batch.edge_index].t().tolist()

        seeds = torch.tensor([0, 0])
        print("broken:", edges(seeds))
        print("fixed:", edges(seeds.unique()))
        """,
        _IMITATED.format("pyg-lib"),
        (one_hop,),
    ),
    Bug(
        "torch-sparse-bias",
        "A uniform draw that is not uniform",
        "PyG",
        "Without pyg-lib, PyG samples with torch-sparse. In 0.6.18, with a fanout of 1, that never "
        "draws a node's last neighbor. Every batch is valid; only the counts show it.",
        one_short,
        to_the_last,
        """
        import torch
        import torch_geometric.typing
        from torch_geometric.data import Data
        from torch_geometric.loader import NeighborLoader

        data = Data(edge_index=torch.tensor([[1, 2, 3, 4], [0, 0, 0, 0]]), num_nodes=5)

        def neighbors_ever_drawn(with_pyg_lib):
            torch_geometric.typing.WITH_PYG_LIB = with_pyg_lib  # False falls back to torch-sparse
            loader = NeighborLoader(data, [1], input_nodes=torch.zeros(400, dtype=torch.long))
            return sorted({int(batch.n_id[1]) for batch in loader})

        print("broken:", neighbors_ever_drawn(with_pyg_lib=False))
        print("fixed:", neighbors_ever_drawn(with_pyg_lib=True))
        """,
        _IMITATED.format("torch-sparse"),
        (floyd, sampler, times_drawn),
    ),
    Bug(
        "last-neighbor",
        "The last neighbor is never drawn by weight",
        "GraphLearn",
        "In graph-learn 1.1.0, edge_weight and in_degree never draw a node's last neighbor, even "
        "of two that weigh the same. The strategy random does.",
        last_left_out,
        all_weighed,
        GRAPHLEARN
        + """
        graph = load([(0, 1), (0, 2)])

        def neighbors_ever_drawn(strategy):
            layers = graph.neighbor_sampler(["e"], [1000], strategy=strategy).get(np.array([0]))
            return len(np.unique(layers.layer_nodes(1).ids))

        print("broken:", neighbors_ever_drawn("edge_weight"), "of 2")
        print("fixed:", neighbors_ever_drawn("random"), "of 2")
        graph.close()
        """,
        _IMITATED.format("GraphLearn"),
        (by_weight, sampler, times_drawn),
    ),
)
