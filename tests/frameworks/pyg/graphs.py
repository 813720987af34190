"""Graphs with every kind of attribute, parallel edges, loops, tied times and isolated nodes."""

import torch
from torch_geometric.data import Data, HeteroData

BUYS, BOUGHT, KNOWS = (
    ("user", "buys", "item"),
    ("item", "rev_buys", "user"),
    ("user", "knows", "user"),
)


def fill_edges(store, sources, destinations, count):
    ends = torch.randint(sources - 2, (count,)), torch.randint(destinations - 2, (count,))
    store.edge_index, store.edge_attr = torch.stack(ends), torch.randn(count, 3)
    store.edge_weight, store.edge_time = torch.rand(count) + 0.1, torch.randint(12, (count,))


def fill_nodes(store, count, width):
    store.x, store.y = torch.randn(count, width), torch.randint(4, (count,))
    store.time = torch.randint(12, (count,))


def plain(nodes=60, edges=300, width=5):
    torch.manual_seed(0)
    fill_nodes(data := Data(title="a graph"), nodes, width)
    fill_edges(data, nodes, nodes, edges)
    return data


def typed(users=50, items=30, edges=140, width=5):
    torch.manual_seed(0)
    data = HeteroData()
    for name, count in {"user": users, "item": items, "shop": 3}.items():
        fill_nodes(data[name], count, width)
    for edge_type in (BUYS, KNOWS, BOUGHT):
        fill_edges(data[edge_type], *(data[end].num_nodes for end in edge_type[::2]), edges)
    return data


def same(ours, theirs, where="batch"):
    """Assert that two batches have the same fields, dtypes and values."""
    if hasattr(theirs, "stores"):
        assert type(ours) is type(theirs)
        ours, theirs = ours.to_dict(), theirs.to_dict()
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for name in theirs:
            same(ours[name], theirs[name], f"{where}[{name!r}]")
    elif isinstance(theirs, torch.Tensor):
        assert ours.dtype == theirs.dtype and torch.equal(ours, theirs), (where, ours, theirs)
    else:
        assert ours == theirs, (where, ours, theirs)


def same_epochs(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        same(one, other)
