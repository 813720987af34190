"""Every convolution of ``dgl.nn`` computes on our blocks what it does on DGL's own."""

import inspect

import dgl
import dgl.function as fn
import dgl.nn.pytorch.conv as convolutions
import pytest
import torch

from tests.frameworks.dgl.test_drop_in import UNFUSED, Theirs, graph_of, seeds_of
from workbench.adapters.dgl.drop_in import NeighborSampler

WIDTH = 4
NAMES = [name for name in convolutions.__all__ if not name.startswith(("Dense", "CuGraph"))]
TAKE_NO_BLOCK = {
    *("APPNPConv", "AtomicConv", "ChebConv", "EGNNConv", "GCN2Conv", "GatedGCNConv", "SGConv"),
    *("GatedGraphConv", "GroupRevRes", "TAGConv", "TWIRLSConv", "TWIRLSUnfoldingAndAttention"),
    *("DGNConv", "PNAConv"),
}


def layer_named(name):
    """Any size that it requires is ``WIDTH``."""
    special = {
        "aggregator_type": "mean",
        "aggregators": ["mean", "max"],
        "alpha": 0.5,
        "edge_func": torch.nn.Linear(WIDTH, WIDTH * WIDTH),
        "gnn_module": convolutions.GraphConv(2, 2),
        "interaction_cutoffs": torch.ones(1),
        "rbf_kernel_means": torch.ones(1),
        "rbf_kernel_scaling": torch.ones(1),
        "scalers": ["identity"],
    }
    kind = getattr(convolutions, name)
    wanted = inspect.signature(kind).parameters.values()
    names = [p.name for p in wanted if p.default is p.empty]
    return kind(**{name: special.get(name, WIDTH) for name in names}).eval()


def run(layer, g, block, weighs):
    """Return the output and every gradient, with rows in an order that no sampler decides."""
    torch.manual_seed(1)
    tables = [torch.rand(n, WIDTH, requires_grad=True) for n in (g.num_nodes(), g.num_edges())]
    nodes, edges = block.srcdata[dgl.NID].long(), block.edata[dgl.EID].long()
    x, e = tables[0][nodes], tables[1][edges]
    given = {
        **dict.fromkeys(["feat", "feat_0", "node_feat", "node_feats", "coord_feat", "x", "X"], x),
        **dict.fromkeys(["efeat", "efeats", "edge_feat", "edge_feats", "pseudo"], e),
        **dict.fromkeys(["etype", "etypes"], edges % WIDTH),
        "nfeats": (x, x[: block.num_dst_nodes()]),
        "ntype": nodes % WIDTH,
        "distances": e[:, :1],
        "edge_weight": e[:, 0],
    }
    wanted = [*inspect.signature(layer.forward).parameters.values()][1:]
    names = [p.name for p in wanted if p.default is p.empty or (weighs and p.name == "edge_weight")]
    out = layer(
        block,
        *(given[name] for name in names if name in given and name != "edge_weight"),
        **{n: given[n] for n in names if n == "edge_weight"},
    )
    out = out[0] if isinstance(out, tuple) else out
    out = out[edges.argsort()] if isinstance(layer, convolutions.EdgeWeightNorm) else out
    inputs = [*tables, *layer.parameters()]
    return out, torch.autograd.grad(out.square().sum(), inputs, allow_unused=True)


def blocks_of_both(g):
    samplers = NeighborSampler([-1]), Theirs([-1], **UNFUSED)
    return [sampler.sample(g, seeds_of(g))[2][0] for sampler in samplers]


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("weighs", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_forward_and_backward(name, weighs, dtype):
    g = graph_of(dtype=dtype).add_self_loop()
    layer, (ours, theirs) = layer_named(name), blocks_of_both(g)
    try:
        expected = run(layer, g, theirs, weighs)
    except (dgl.DGLError, AssertionError, RuntimeError, KeyError, TypeError) as error:
        assert name in TAKE_NO_BLOCK, error
        with pytest.raises(type(error)):
            run(layer, g, ours, weighs)
    else:
        torch.testing.assert_close(run(layer, g, ours, weighs), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", ["plain", "typed"])
@pytest.mark.parametrize("reduce", [fn.sum, fn.max, fn.mean])
def test_messages_made_of_edge_features(kind, reduce):
    blocks, relation = blocks_of_both(graph_of(kind)), "knows" if kind == "typed" else None
    for block in blocks:
        block.update_all(fn.copy_e("p", "m"), reduce("m", "h"), etype=relation)
    ours, theirs = (block.dstnodes["user" if relation else "_N"].data["h"] for block in blocks)
    torch.testing.assert_close(ours, theirs)
