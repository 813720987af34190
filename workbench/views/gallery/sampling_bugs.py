"""The gallery's bugs in ids, conventions, samplers and pipelines."""

import numpy as np
from scipy.sparse import coo_array

import workbench as wb
from workbench.checks.sampler.faulty import by_weight, floyd, one_hop, sampler, times_drawn
from workbench.views.gallery.card import Bug, Shown

# Errors that are raised, but name the wrong culprit


def int64_seeds() -> Shown:
    graph = wb.example("tiny").astype("int32")
    seeds = np.arange(2)
    yield {"graph": graph.id_dtype, "seeds": seeds.dtype}
    yield wb.sample(graph, seeds, [3], like="dgl")


def int64_graph() -> Shown:
    graph = wb.example("tiny").astype("int64")
    seeds = np.arange(2)
    yield {"graph": graph.id_dtype, "seeds": seeds.dtype}
    yield wb.sample(graph, seeds, [3], like="dgl")


def batch_discarded() -> Shown:
    ds = wb.Pipeline.from_seeds(range(8)).shuffle(0)
    ds.batch(4)
    ds = ds.cast("int32")
    yield wb.trace(ds, like="mindspore")


def batch_kept() -> Shown:
    ds = wb.Pipeline.from_seeds(range(8)).shuffle(0)
    ds = ds.batch(4)
    ds = ds.cast("int32")
    yield wb.trace(ds, like="mindspore")


def brackets() -> Shown:
    yield wb.explain("""
      File "train.py", line 7, in <module>
        part = adj[rows]
    NotImplementedError: Could not run 'aten::index.Tensor'
    with arguments from the 'SparseCPU' backend.
    """)


def index_select() -> Shown:
    adj = wb.SparseMatrix([[0, 1, 0], [2, 0, 3], [0, 4, 0]])
    yield adj.index_select(0, [1, 1, -1])


LOUD = (
    Bug(
        "int32-graph",
        "“Expect … int32. But got int64”",
        "DGL",
        "It reads as if the edges should be int32, but that is the cause. DGL wants seeds of the "
        "graph's dtype, and np.arange makes int64.",
        int64_seeds,
        int64_graph,
        """
        import dgl
        import numpy as np
        from dgl.dataloading import DataLoader, NeighborSampler

        graph = dgl.rand_graph(1000, 10_000).int()

        def seeds_served(graph):
            loader = DataLoader(graph, np.arange(1000), NeighborSampler([64, 32]), batch_size=32)
            return sum(len(seeds) for _, seeds, _ in loader)

        try:
            print("broken:", seeds_served(graph))
        except dgl.DGLError as error:
            print("broken:", error)
        print("fixed:", seeds_served(graph.long()), "seeds")
        """,
    ),
    Bug(
        "not-a-tree",
        "“The data pipeline is not a tree”",
        "MindSpore",
        "batch() returns a new dataset. Thrown away, it still counts as a consumer, so the next "
        "stage is the second. The traceback never shows the line.",
        batch_discarded,
        batch_kept,
        """
        import mindspore.dataset as D
        import numpy as np

        def shapes(ds):
            return [ids.shape for (ids,) in ds.take(8).create_tuple_iterator(num_epochs=1)]

        ds = D.NumpySlicesDataset(np.arange(16).reshape(8, 2), ["ids"])
        ds.batch(4)
        try:
            print("broken:", shapes(ds))
        except ValueError as error:
            print("broken:", error)

        ds = D.NumpySlicesDataset(np.arange(16).reshape(8, 2), ["ids"])
        ds = ds.batch(4)
        print("fixed:", shapes(ds))
        """,
    ),
    Bug(
        "sparse-indexing",
        "“Could not run 'aten::index.Tensor'”",
        "torch",
        "A sparse tensor takes no list, mask or slice in brackets. index_select picks the same "
        "rows, repeats and negatives too, and stays sparse.",
        brackets,
        index_select,
        """
        import torch

        adj = torch.tensor([[0, 1, 0], [2, 0, 3], [0, 4, 0]]).to_sparse()
        rows = torch.tensor([1, 1, -1])
        try:
            print("broken:", adj[rows])
        except NotImplementedError as error:
            print("broken:", str(error).partition(" This could be")[0])
        print("fixed:", adj.index_select(0, rows).to_dense().tolist())
        """,
        caveat="torch is not run here: its error is quoted, and then explained.",
    ),
)


# Casts and conventions that change a batch with nothing raised


def labels_by_node() -> wb.SparseMatrix:
    """Node 2**24 has the label 7, and the next one has 9."""
    nodes = [2**24, 2**24 + 1]
    return wb.SparseMatrix(coo_array(([7, 9], (nodes,)), shape=(2**25,)))


def through_float32() -> Shown:
    original = [16777216, 16777217]
    ids = np.array(original, dtype="float32")
    labels = labels_by_node()[ids.astype("int64")]
    yield {"ids": ids.astype("int64"), "labels": labels.toarray()}
    yield labels_by_node()[ids]


def in_integers() -> Shown:
    original = [16777216, 16777217]
    ids = np.array(original, dtype="int64")
    labels = labels_by_node()[ids.astype("int64")]
    yield {"ids": ids.astype("int64"), "labels": labels.toarray()}
    yield labels_by_node()[ids]


def too_narrow() -> Shown:
    src = np.array([127, 128, 256])
    cast = src.astype("int8")
    yield {"src": src, "cast": cast}
    graph = wb.Graph.from_edges(src, [1, 1, 1], id_dtype="int8")
    yield wb.sample(graph, [1], [3])


def wide_enough() -> Shown:
    src = np.array([127, 128, 256])
    cast = src.astype("int16")
    yield {"src": src, "cast": cast}
    graph = wb.Graph.from_edges(src, [1, 1, 1], id_dtype="int16")
    yield wb.sample(graph, [1], [3])


def padded_with_0() -> Shown:
    graph = wb.example("tiny")
    like = "graphlearn"  # pads with 0
    yield wb.sample(graph, [7, 9], [2, 2], like=like, direction="out")


def padded_with_minus_1() -> Shown:
    graph = wb.example("tiny")
    like = "default"  # pads with -1
    yield wb.sample(graph, [7, 9], [2, 2], like=like, direction="out")


def same_list() -> Shown:
    graph = wb.example("karate")
    fanouts = [1, 4]
    batch = wb.sample(graph, [0], fanouts)  # the seeds get the first
    yield wb.as_sample(graph, batch, fanouts=[1, 4], like="dgl")  # as meant


def reversed_list() -> Shown:
    graph = wb.example("karate")
    fanouts = [4, 1]
    batch = wb.sample(graph, [0], fanouts)  # the seeds get the first
    yield wb.as_sample(graph, batch, fanouts=[1, 4], like="dgl")  # as meant


def as_cited() -> Shown:
    citing, cited = [0, 0, 0, 1], [1, 2, 3, 2]
    graph = wb.Graph.from_edges(citing, cited)
    yield wb.sample(graph, [0], [3], like="pyg")


def turned_around() -> Shown:
    citing, cited = [0, 0, 0, 1], [1, 2, 3, 2]
    graph = wb.Graph.from_edges(cited, citing)
    yield wb.sample(graph, [0], [3], like="pyg")


GRAPHLEARN = """
        import tempfile

        import graphlearn as gl
        import numpy as np

        def load(edges):
            table = tempfile.mkdtemp() + "/edges.tsv"
            with open(table, "w") as file:
                file.write("src_id:int64\\tdst_id:int64\\tweight:float\\n")
                file.writelines(f"{src}\\t{dst}\\t1.0\\n" for src, dst in edges)
            graph = gl.Graph().edge(table, ("v", "v", "e"), gl.Decoder(weighted=True))
            return graph.init()
"""

SILENT = (
    Bug(
        "float32-ids",
        "Ids rounded through float32",
        "torch",
        "torch.Tensor(ids).long() passes through float32, which has no odd number above 2**24. "
        "Such a node silently becomes its neighbor in the numbering, and gets that one's label.",
        through_float32,
        in_integers,
        """
        import torch

        ids = [16777216, 16777217]
        print("broken:", torch.Tensor(ids).long().tolist())
        print("fixed:", torch.tensor(ids, dtype=torch.long).tolist())
        """,
        helpers=(labels_by_node,),
    ),
    Bug(
        "int8-overflow",
        "Ids that overflow their dtype",
        "torch",
        "A narrowing cast wraps around, and a negative id then reads features from the far end. "
        "int8 fits on a screen; int32 does the same at 2**31.",
        too_narrow,
        wide_enough,
        """
        import torch

        features, ids = torch.arange(300), torch.tensor([127, 128, 256])
        print("broken:", features[ids.to(torch.int8).long()].tolist())
        print("fixed:", features[ids.to(torch.int16).long()].tolist())
        """,
    ),
    Bug(
        "padding-collides",
        "Padding that collides with node 0",
        "GraphLearn",
        "A node with no neighbors gets a row of zeros. Where node 0 is real, that row carries its "
        "features, and the next hop samples its neighbors.",
        padded_with_0,
        padded_with_minus_1,
        GRAPHLEARN
        + """
        graph = load([(0, 5), (1, 2)])  # node 2 has no out-edge

        def two_hops(seed):
            layers = graph.neighbor_sampler(["e", "e"], [2, 1]).get(np.array([seed]))
            return [layers.layer_nodes(hop).ids.ravel().tolist() for hop in (1, 2)]

        print("broken:", two_hops(2))
        gl.set_default_neighbor_id(-1)
        print("fixed:", two_hops(2))
        graph.close()
        """,
    ),
    Bug(
        "fanout-order",
        "Fanouts in the other order",
        "PyG",
        "DGL gives the seeds the last fanout of the list, and PyG the first. A list copied from "
        "one to the other still makes valid batches, of another shape.",
        same_list,
        reversed_list,
        """
        import torch
        from torch_geometric.data import Data
        from torch_geometric.loader import NeighborLoader

        data = Data(edge_index=torch.ones(9, 9).nonzero().t().contiguous(), num_nodes=9)

        def neighbors_of_the_seed(fanouts):
            batch = next(iter(NeighborLoader(data, fanouts, input_nodes=torch.tensor([0]))))
            return int((batch.edge_index[1] == 0).sum())

        from_dgl = [1, 4]  # there, the seed gets 4 neighbors
        print("broken:", neighbors_of_the_seed(from_dgl))
        print("fixed:", neighbors_of_the_seed(from_dgl[::-1]))
        """,
        caveat="The default convention stands in for PyG: it reads the list in the same order.",
    ),
    Bug(
        "edge-direction",
        "Edges that point the other way",
        "PyG",
        "Sampling follows in-edges, because messages flow along an edge. Stored as citing → "
        "cited, a new paper has no neighbors, however many it cites.",
        as_cited,
        turned_around,
        """
        import torch
        from torch_geometric.data import Data
        from torch_geometric.loader import NeighborLoader

        cites = torch.tensor([[0, 0, 0, 1], [1, 2, 3, 2]])

        def neighbors_of_0(edge_index):
            data = Data(edge_index=edge_index, num_nodes=4)
            batch = next(iter(NeighborLoader(data, [3], input_nodes=torch.tensor([0]))))
            return sorted(batch.n_id[1:].tolist())

        print("broken:", neighbors_of_0(cites))
        print("fixed:", neighbors_of_0(cites.flip(0)))
        """,
    ),
)


# Bugs in the frameworks' own samplers. All are silent.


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


LIVE = (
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
