"""Casts and conventions that change a batch with nothing raised."""

import numpy as np
from scipy.sparse import coo_array

import workbench as wb
from workbench.views.gallery.bug import Bug, Shown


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

BUGS = (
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
