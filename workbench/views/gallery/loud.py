"""Errors that are raised, but name the wrong culprit."""

import numpy as np

import workbench as wb
from workbench.views.gallery.bug import Bug, Shown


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


BUGS = (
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
