"""Scripts that fail where a model meets a batch."""

from tests.errors.case import family

pyg = family(
    "pyg",
    """
import torch
import torch.nn.functional as F
from torch_geometric import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NeighborLoader
ring = torch.stack([torch.arange(50), (torch.arange(50) + 20) % 50])
data = Data(x=torch.ones(50, 2), y=torch.arange(50) % 2, edge_index=ring)
loader = NeighborLoader(data, [2, 2], batch_size=4)
shop, BUYS = HeteroData(), ("user", "buys", "item")
shop["user"].x, shop["item"].x = torch.ones(6, 2), torch.ones(4, 2)
shop[BUYS].edge_index = torch.tensor([[0, 1, 5], [0, 1, 3]])
""",
)
dgl = family(
    "dgl",
    """
import dgl
import dgl.graphbolt as gb
import torch
import torch.nn.functional as F
from dgl import nn
from dgl.dataloading import DataLoader, NeighborSampler
net = dgl.graph((torch.arange(50), (torch.arange(50) + 20) % 50 // 5 * 5 + torch.arange(50) % 5))
x, y, conv = torch.ones(50, 2), torch.arange(50) % 2, nn.SAGEConv(2, 2, "mean")
loader = DataLoader(net, torch.arange(4), NeighborSampler([2, 2]), batch_size=4)
inputs, seeds, blocks = next(iter(loader))
""",
)
ROWS, LAYER, RANGE = "row-mismatch", "unsuitable-layer", "id-out-of-range"

MODEL_CASES = {
    "rows-unsliced": pyg(
        """
        for batch in loader:
            out = nn.SAGEConv(2, 2)(batch.x, batch.edge_index)
            loss = F.cross_entropy(out, batch.y[: batch.batch_size])
            assert loss > 0
        """,
        ROWS,
        "output has 12 rows (the batch's nodes), but the labels have 4 rows (the batch's seeds)",
        "F.cross_entropy(out[: batch.batch_size], batch.y",
    ),
    "rows-unsliced-labels": pyg(
        """
        batch = next(iter(loader))
        out = batch.x[:4, 0]
        assert F.binary_cross_entropy_with_logits(out, batch.y.float()) > 0
        """,
        ROWS,
        "labels have 12 rows (the batch's nodes)",
        "batch.y.float()[: batch.batch_size]",
    ),
    "rows-whole-graph": pyg(
        "batch = next(iter(loader))\nbatch.x[data.y > 0]", ROWS, "whole graph's nodes", "batch.n_id"
    ),
    "rows-other": pyg("batch = next(iter(loader))\ntorch.ones(3, 2) + torch.ones(3, 7)", None),
    "rows-skip": dgl(
        "h = x[inputs]\nh = conv(blocks[0], h) + h",
        ROWS,
        "8 rows (the sources of blocks[1])",
        "num_dst",
    ),
    "rows-dstdata": dgl("blocks[0].dstdata['h'] = x[inputs]", ROWS, "the first block", "num_dst"),
    "rows-seed-features": dgl(
        "conv(blocks[0], x[seeds])", ROWS, "seeds) was given", "[input_nodes]"
    ),
    "rows-input-labels": dgl(
        "out = conv(blocks[1], conv(blocks[0], x[inputs]))\nF.cross_entropy(out, y[inputs])",
        ROWS,
        "labels have 12 rows",
        "y[output_nodes]",
    ),
    "rows-reversed": dgl(
        "conv(blocks[1], x[inputs])", ROWS, "given for 8 rows", "zip(layers, blocks)"
    ),
    "rows-spare-block": dgl(
        "F.cross_entropy(conv(blocks[0], x[inputs]), y[seeds])", ROWS, "output has 8 rows"
    ),
    "rows-of-graph": dgl("net.ndata['x'] = x[:3]", ROWS, "50 rows (the whole graph's nodes)"),
    "cached-edges": pyg(
        """
        conv = nn.GCNConv(2, 2, cached=True)
        conv(data.x, data.edge_index)
        for batch in loader:
            assert len(conv(batch.x, batch.edge_index)) == batch.num_nodes
        """,
        "cached-graph",
        "GCNConv",
        "nn.GCNConv(2, 2, cached=False)",
    ),
    "links-on-nodes": pyg(
        """
        data.edge_label_index = ring[:, :7]
        for batch in NeighborLoader(data, [2], batch_size=4):
            src, dst = batch.edge_label_index
            (batch.x[src] * batch.x[dst]).sum(1)
        """,
        RANGE,
        "edge_label_index still holds",
        "LinkNeighborLoader",
    ),
    "typed-offset": pyg(
        "shop[BUYS].edge_index[1] += 6\nshop.validate()", RANGE, "item ids run from 6 to 9"
    ),
    "typed-offset-layer": pyg(
        """
        shop[BUYS].edge_index[1] += 6
        nn.SAGEConv(2, 2)((shop["user"].x, shop["item"].x), shop[BUYS].edge_index)
        """,
        RANGE,
        "offset by 6",
    ),
    "typed-offset-dgl": dgl(
        "dgl.heterograph({('u', 'buys', 'i'): ([0, 5], [6, 9])}, {'u': 6, 'i': 4})",
        RANGE,
        "offset by 6",
    ),
    "no-hop-counts": pyg(
        """
        batch = next(iter(NeighborLoader(data, [2], subgraph_type="induced")))
        batch.num_sampled_nodes
        """,
        "backend-unavailable",
        "only pyg-lib",
    ),
    "layer-bipartite": pyg(
        'nn.GCNConv(2, 2)((shop["user"].x, shop["item"].x), shop[BUYS].edge_index)',
        LAYER,
        "GCNConv",
    ),
    "layer-bipartite-unsaid": pyg("nn.SGConv(2, 2)((data.x, data.x), ring)", LAYER, "SGConv"),
    "layer-self-loops": pyg(
        "nn.HeteroConv({BUYS: nn.GATConv(2, 2)})", LAYER, "GATConv", "add_self_loops=False"
    ),
    "layer-typed": pyg(
        "nn.SAGEConv(2, 2)(shop.x_dict, shop.edge_index_dict)", LAYER, "SAGEConv", "to_hetero"
    ),
    "layer-one-row": pyg("nn.BatchNorm(2)(data.x[:1])", LAYER, "single row", "LayerNorm"),
    "layer-block": dgl(
        "nn.SGConv(2, 2)(blocks[0], x[inputs])", LAYER, "SGConv cannot take a block"
    ),
    "layer-block-appnp": dgl("nn.APPNPConv(2, 0.1)(blocks[0], x[inputs])", LAYER, "APPNPConv"),
    "binary-labels": pyg(
        "assert F.binary_cross_entropy_with_logits(data.x[:, 0], data.y) > 0",
        "data-dtype",
        "`data.y` is int64",
        "data.y.float()",
    ),
    "graphbolt-transposed": dgl(
        """
        fused, pairs = gb.from_dglgraph(net, is_homogeneous=True), torch.stack(net.edges())
        items = gb.ItemSet(pairs, names="seeds")
        pipe = gb.ItemSampler(items, 10).sample_uniform_negative(fused, 1)
        assert len(list(pipe)) == 5
        """,
        "invalid-argument",
        "(2, 50), but must be (50, 2)",
        "pairs.T",
    ),
}
