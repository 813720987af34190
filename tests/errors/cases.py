"""Scripts that fail in a real framework. What follows the failing line checks the fixed output."""

from tests.errors.case import family
from tests.errors.model_cases import MODEL_CASES

dgl = family(
    "dgl",
    """
import dgl
import numpy as np
import torch
from dgl.dataloading import DataLoader, NeighborSampler
net = dgl.graph(([0, 1, 2], [1, 2, 3]), idtype=torch.int32)
""",
)
graphbolt = family(
    "dgl",
    """
import dgl
import dgl.graphbolt as gb
import torch
net = gb.from_dglgraph(dgl.graph(([0, 1, 2], [1, 2, 3])).int(), is_homogeneous=True)
""",
)
pyg = family(
    "pyg",
    """
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCNConv, SAGEConv
x = torch.ones(4, 2)
links = torch.tensor([[0, 1, 2], [1, 2, 3]])
""",
)
torch = family(
    "pyg",
    """
import torch as th
from torch.utils.data import DataLoader
dense = th.arange(20.0).reshape(4, 5)
adj = dense.to_sparse()
""",
)
mindspore = family(
    "mindspore",
    """
import random
import mindspore as ms
import mindspore.dataset as D
import numpy as np
rows = [(np.full(4, n, "float32"), np.array(n % 2, "int32")) for n in range(8)]
random.shuffle(rows)
""",
)


def whole_loop(workers):
    return dgl(
        f"""
        rng = np.random.default_rng(0)
        src, dst = rng.integers(1000, size=(2, 10_000), dtype="int32")
        web = dgl.graph((torch.from_numpy(src), torch.from_numpy(dst)), num_nodes=1000)
        train_nids = np.arange(1000)
        sampler = NeighborSampler([64, 32])
        loader = DataLoader(
            web, train_nids, sampler, batch_size=32, num_workers={workers}
        )
        seen, degrees = [], np.bincount(dst, minlength=1000)
        for _, seeds, blocks in loader:
            seen += seeds.tolist()
            for block, fanout in zip(blocks, [64, 32]):
                u, v = (ends.numpy() for ends in block.edges())
                sources, targets = block.srcdata[dgl.NID].numpy(), block.dstdata[dgl.NID].numpy()
                eids = block.edata[dgl.EID].numpy()
                assert (sources[u] == src[eids]).all() and (targets[v] == dst[eids]).all()
                assert len(set(eids)) == len(eids) == np.minimum(degrees[targets], fanout).sum()
        assert sorted(seen) == list(range(1000))
        """,
        "id-dtype-mismatch",
        "`train_nids` are int64, but the ids of `web` are int32",
        "web = web.long()",
    )


def sparse(key, fix="", *, setup="pass", layout="adj"):
    return torch(
        f"""
        {setup}
        feats = {layout}
        part = feats{key}
        assert th.equal(part.to_dense(), dense{key})
        """,
        "sparse-indexing",
        "`feats`",
        fix,
    )


def ragged(workers, names):
    return torch(
        f"""
        loader = DataLoader([th.ones(2), th.ones(1)], batch_size=2, num_workers={workers})
        assert [len(row) for row in next(iter(loader))] == [2, 1]
        """,
        "ragged-batch",
        names,
    )


CASES = {
    "dgl-loop": whole_loop(0),
    "dgl-loop-workers": whole_loop(4),
    "dgl-two-loaders": dgl(
        """
        def make(good, bad):
            first = DataLoader(net, good, NeighborSampler([2]), batch_size=2)
            second = DataLoader(net, indices=bad, graph_sampler=NeighborSampler([2]))
            return first, second
        def run(batches):
            return [seeds.tolist() for _, seeds, _ in batches]
        train, valid = make(torch.tensor([1]).int(), [2, 3])
        run(train)
        assert run(valid) == [[2], [3]]
        """,
        "id-dtype-mismatch",
        "`bad` are int64",
        "DataLoader(net.long(), indices=bad",
    ),
    "dgl-narrow-seeds": dgl(
        """
        ids = torch.arange(3).int()
        for _, seeds, _ in DataLoader(net.long(), ids, NeighborSampler([2]), batch_size=3):
            assert seeds.tolist() == [0, 1, 2]
        """,
        "id-dtype-mismatch",
        "`ids` are int32",
        "ids = ids.long()",
    ),
    "dgl-typed": dgl(
        """
        shop = dgl.heterograph({("user", "buys", "item"): ([0, 1], [1, 2])}).int()
        items = {"item": torch.arange(3)}
        _, _, blocks = next(iter(DataLoader(shop, items, NeighborSampler([2]), batch_size=3)))
        assert blocks[0].num_edges() == 2
        """,
        "id-dtype-mismatch",
        "`items` are int64",
        "shop = shop.long()",
    ),
    "dgl-links": dgl(
        """
        sampler = dgl.dataloading.as_edge_prediction_sampler(NeighborSampler([2]))
        loader = DataLoader(net, torch.arange(3), sampler, batch_size=3)
        assert next(iter(loader))[1].num_edges() == 3
        """,
        "id-dtype-mismatch",
        "edge ids `torch.arange(3)` are int64",
    ),
    "dgl-method": dgl(
        """
        some = torch.arange(2)
        assert net.subgraph(some).num_edges() == 1
        """,
        "id-dtype-mismatch",
        "`some` are int64, but the ids of `net`",
    ),
    "dgl-function": dgl(
        """
        some = torch.arange(3)
        assert dgl.sampling.sample_neighbors(net, some, 2).num_edges() == 2
        """,
        "id-dtype-mismatch",
        "`some` are int64, but the ids of `net`",
    ),
    "dgl-float-edges": dgl(
        """
        u, v = torch.Tensor([0, 1]), torch.Tensor([1, 2])
        assert dgl.graph((u, v)).num_nodes() == 3
        """,
        "id-not-integer",
    ),
    "dgl-mixed-edges": dgl(
        "assert dgl.graph((torch.arange(2).int(), torch.arange(2))).num_edges() == 2",
        "id-dtype-mismatch",
    ),
    "dgl-num-nodes": dgl(
        "assert dgl.graph(([0, 5], [1, 2]), num_nodes=3).num_edges() == 2",
        "id-out-of-range",
        "node 5",
        "num_nodes=6",
    ),
    "dgl-in-edges": dgl("far = [9]\nnet.in_edges(far)", "id-out-of-range", "`far` holds the id 9"),
    "dgl-successors": dgl("net.successors(9)", "id-out-of-range", "9"),
    "dgl-find-edges": dgl("net.find_edges([9])", "id-out-of-range", "9"),
    "dgl-subgraph": dgl("net.subgraph([9])", "id-out-of-range", "9"),
    "dgl-untyped-seeds": dgl(
        """
        shop = dgl.heterograph({("user", "buys", "item"): ([0, 1], [1, 2])})
        items = torch.arange(2)
        list(DataLoader(shop, items, NeighborSampler([2])))
        """,
        "ambiguous-type",
        "`items`",
    ),
    "dgl-zero-degree": dgl(
        """
        class Model(torch.nn.Module):
            def forward(self, g, h):
                return dgl.nn.GraphConv(2, 2)(g, dgl.nn.GraphConv(2, 2)(g, h))
        model, x = Model(), torch.ones(4, 2)
        for epoch in range(2):
            out = model(net, x)
        assert net.num_edges() == 7
        """,
        "no-neighbors",
        "`net`",
    ),
    "dgl-zero-degree-blocks": dgl(
        """
        net, layer = net.long(), dgl.nn.GATConv(2, 2, 1)
        loader = DataLoader(net, torch.arange(4), NeighborSampler([2]), batch_size=4)
        for inputs, _, blocks in loader:
            out = layer(blocks[0], torch.ones(len(inputs), 2))
        assert len(out) == 4
        """,
        "no-neighbors",
        "`net`",
        "add_self_loop",
    ),
    "dgl-other": dgl("net.ndata['missing']", None),
    "graphbolt-dtype": graphbolt(
        """
        ids = torch.arange(4)
        items = gb.ItemSet(ids, names="seeds")
        pipe = gb.ItemSampler(items, batch_size=4).sample_neighbor(net, [2])
        assert next(iter(gb.DataLoader(pipe))).blocks[0].num_edges() == 3
        """,
        "id-dtype-mismatch",
        "`ids` are int64",
        "ids = ids.int()",
    ),
    "graphbolt-range": graphbolt(
        "far = torch.tensor([9]).int()\nnet.sample_neighbors(far, torch.tensor([2]))",
        "id-out-of-range",
        "`far`",
    ),
    "pyg-float": pyg(
        """
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.one, self.two = SAGEConv(2, 2), SAGEConv(2, 2)
            def forward(self, h, pairs):
                h = self.one(h, pairs)
                return self.two(h, pairs)
        data, model = Data(x=x, edge_index=links.double()), Model()
        assert len(model(data.x, data.edge_index)) == 4
        """,
        "id-not-integer",
        "`data.edge_index` is float64",
        "data.edge_index.long()",
    ),
    "pyg-float-constructor": pyg(
        """
        pairs = torch.Tensor([[0, 1], [1, 2]])
        conv = GCNConv(2, 2)
        assert len(conv(x, pairs)) == 4
        """,
        "id-not-integer",
        "`pairs`",
        "pairs = torch.as_tensor([[0, 1], [1, 2]], dtype=torch.long)",
    ),
    "pyg-float-loader": pyg(
        """
        pairs = links.float()
        data = Data(x=x, edge_index=pairs)
        assert next(iter(NeighborLoader(data, [2], batch_size=4))).num_edges == 3
        """,
        "id-not-integer",
        "`pairs`",
    ),
    "pyg-transposed": pyg(
        "conv, pairs = SAGEConv(2, 2), links.t()\nassert len(conv(x, pairs)) == 4",
        "invalid-argument",
        "`pairs` has 3 rows",
    ),
    "pyg-from-one": pyg(
        "conv, pairs = GCNConv(2, 2), links + 1\nassert len(conv(x, pairs)) == 4",
        "id-out-of-range",
        "`pairs` holds the id 4, but the ids end at 3",
        "pairs - 1",
    ),
    "pyg-too-large": pyg("SAGEConv(2, 2)(x, links + 5)", "id-out-of-range", "end at 3"),
    "pyg-destination": pyg("SAGEConv(2, 2)(x, links + 1)", "id-out-of-range", "end at 3"),
    "pyg-negative": pyg("SAGEConv(2, 2)(x, links - 1)", "id-out-of-range", "-1"),
    "pyg-validate": pyg("Data(x=x, edge_index=links + 2).validate()", "id-out-of-range", "id 5"),
    "pyg-no-sampler": pyg(
        """
        from unittest.mock import patch
        with patch.multiple("torch_geometric.typing", WITH_PYG_LIB=False, WITH_TORCH_SPARSE=False):
            list(NeighborLoader(Data(x=x, edge_index=links), [2]))
        """,
        "backend-unavailable",
    ),
    "sparse-rows": sparse(
        "[rows]", "part = feats.index_select(0, rows)", setup="rows = th.tensor([3, 0, 3, -1])"
    ),
    "sparse-columns": sparse(
        "[:, cols]", "feats.index_select(1, cols.long())", setup="cols = th.tensor([4, 1]).int()"
    ),
    "sparse-list": sparse("[[2, -1]]", "th.arange"),
    "sparse-mask": sparse("[keep]", "keep.nonzero()", setup="keep = dense[:, 0] > 3"),
    "sparse-slice": sparse("[1:4:2, -2:]"),
    "sparse-number-and-slice": sparse("[1, 2:]"),
    "sparse-ellipsis": sparse("[..., [1, 1]]"),
    "sparse-chained": sparse("[ids][:, ids]", setup="ids = th.tensor([2, 0])"),
    "sparse-cells": sparse("[ids, ids + 1]", setup="ids = th.tensor([2, 0])"),
    "sparse-csr": sparse("[[0, 2]]", "to_sparse_coo()", layout="dense.to_sparse_csr()"),
    "sparse-csc": sparse("[1:]", "to_sparse_coo()", layout="dense.to_sparse_csc()"),
    "sparse-beside-dense": torch(
        """
        ids = th.tensor([1, 2])
        out = dense[ids] + adj[ids]
        assert th.equal(out, 2 * dense[1:3])
        """,
        "sparse-indexing",
        "`adj`",
        "out = dense[ids] + adj.index_select(0, ids)",
    ),
    "sparse-in-comprehension": torch(
        """
        parts = {"all": adj}
        out = [parts["all"][ids] for ids in th.arange(4).split(2)]
        assert th.equal(th.cat(out).to_dense(), dense)
        """,
        "sparse-indexing",
        '`parts["all"]`',
    ),
    "sparse-csr-select": torch(
        """
        csr = dense.to_sparse_csr()
        assert th.equal(th.index_select(csr, 0, th.tensor([1])).to_dense(), dense[1:2])
        """,
        "sparse-indexing",
        "`csr`",
    ),
    "sparse-int32": torch(
        """
        ids = th.tensor([1]).int()
        assert th.equal(adj.index_select(0, ids).to_dense(), dense[1:2])
        """,
        "sparse-indexing",
        "`ids`",
        "adj.index_select(0, ids.long())",
    ),
    "sparse-range": torch("adj.index_select(0, th.tensor([9]))", "id-out-of-range", "9"),
    "sparse-view": torch("adj.view(20)", None),
    "sparse-stride": torch("dense.to_sparse_csr().stride()", None),
    "torch-float-index": torch(
        "ids = th.ones(1)\nassert dense[ids].sum() == 35", "id-not-integer", "`ids`", "ids.long()"
    ),
    "torch-float-embedding": torch(
        "table, ids = th.nn.Embedding(3, 2), th.ones(1)\ntable(ids)", "id-not-integer", "`ids`"
    ),
    "torch-range": torch("ids = th.tensor([7])\ndense[ids]", "id-out-of-range", "`ids` holds"),
    "torch-embedding": torch(
        "table, ids = th.nn.Embedding(3, 2), th.tensor([7])\ntable(ids)", "id-out-of-range", "`ids`"
    ),
    "torch-ragged": ragged(0, "[2] and [1]"),
    "torch-ragged-workers": ragged(1, "different lengths"),
    "torch-ragged-lists": torch(
        "assert list(DataLoader([[1, 2], [3]], 2)) == [[[1, 2], [3]]]", "ragged-batch"
    ),
    "torch-stack": torch("th.stack([th.ones(2), th.ones(1)])", None),
    "torch-matmul": torch("dense @ dense", None),
    "mindspore-discarded": mindspore(
        """
        def create_dataset():
            data = D.GeneratorDataset(rows, ["x", "y"])
            data.batch(
                4, drop_remainder=True
            )
            return data.repeat(2)
        train = create_dataset()
        assert [x.shape for x, _ in train.create_tuple_iterator(num_epochs=1)] == [(4, 4)] * 4
        """,
        "discarded-stage",
        "line 10",
        "data = data.batch(",
    ),
    "mindspore-sink": mindspore(
        """
        train = D.GeneratorDataset(rows, ["x", "y"])
        train.batch(4)
        train.device_que().create_ir_tree()
        assert train.get_batch_size() == 4
        """,
        "discarded-stage",
        "`train.batch(4)`",
        "train = train.batch(4)",
    ),
    "mindspore-shadowed-module": mindspore(
        """
        import mindspore.dataset as ds
        other = ds.GeneratorDataset(rows, ["x", "y"])
        other.shuffle(2)
        ds = ds.GeneratorDataset(rows, ["x", "y"])
        ds.batch(4)
        assert len(list(ds.repeat(2))) == 4
        """,
        "discarded-stage",
        "`ds.batch(4)`",
        "ds = ds.batch(4)",
    ),
    "mindspore-train": mindspore(
        """
        train = D.GeneratorDataset(rows, ["x", "y"])
        train.batch(4)
        net, loss = ms.nn.Dense(4, 2), ms.nn.SoftmaxCrossEntropyWithLogits(True, "mean")
        before = net.weight.asnumpy().copy()
        ms.Model(net, loss, ms.nn.SGD(net.trainable_params())).train(1, train)
        assert (net.weight.asnumpy() != before).any()
        """,
        "discarded-stage",
        "`train.batch(4)`",
        "train = train.batch(4)",
    ),
    "mindspore-other-shape": mindspore(
        """
        train = D.GeneratorDataset(rows, ["x", "y"]).batch(4)
        net, loss = ms.nn.Dense(5, 2), ms.nn.SoftmaxCrossEntropyWithLogits(True, "mean")
        ms.Model(net, loss, ms.nn.SGD(net.trainable_params())).train(1, train)
        """,
        None,
    ),
    "mindspore-zip": mindspore(
        """
        data = D.GeneratorDataset(rows, ["x", "y"])
        data = data.project(["x"])
        both = D.zip((data, data.rename("x", "z")))
        assert len(list(both)) == 8
        """,
        "multiple-consumers",
        "`data` is consumed more than once",
    ),
    "mindspore-plus": mindspore(
        'data = D.GeneratorDataset(rows, ["x", "y"])\nassert len(list(data + data)) == 16',
        "multiple-consumers",
        "`data`",
    ),
    "mindspore-loop": mindspore(
        """
        data = D.GeneratorDataset(rows, ["x", "y"])
        for size in (2, 4):
            batches = data.batch(size)
            assert len(list(batches)) == 8 // size
        """,
        "multiple-consumers",
        "more than once",
    ),
    "mindspore-columns": mindspore(
        'assert len(list(D.GeneratorDataset(rows, ["x", "y", "z"]))) == 8',
        "column-mismatch",
        "3 names, but a row has 2",
    ),
    "mindspore-ragged": mindspore(
        """
        data = D.GeneratorDataset([(np.ones(2),), (np.ones(1),)], ["x"], shuffle=False).batch(2)
        assert next(iter(data))[0].asnumpy().tolist() == [[1, 1], [1, 0]]
        """,
        "ragged-batch",
        "column 0",
    ),
    "mindspore-labels": mindspore(
        """
        class Source:
            labels = None
            def __len__(self):
                return 8
            def __getitem__(self, n):
                return rows[n][0], self.labels[n]
        list(D.GeneratorDataset(Source(), ["x", "y"]))
        """,
        "stage-failed",
        "'NoneType' object is not subscriptable",
    ),
    **MODEL_CASES,
}
