import numpy as np
import pytest
import torch
from torch_geometric import seed_everything
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToUndirected

from tests.checks.batch.support import BUYS, simple_edges
from tests.frameworks.pyg.models import planted_data


@pytest.fixture
def papers():
    """An undirected graph with every usual tensor, and a right split."""
    seed_everything(0)
    pairs, order = torch.from_numpy(simple_edges(300, 1500)), torch.randperm(300)
    masks = {"train_mask": order < 120, "val_mask": (order >= 120) & (order < 180)}
    return Data(
        x=torch.randn(300, 12),
        y=torch.randint(5, (300,)),
        edge_index=torch.cat([pairs, pairs.flip(0)], 1),
        edge_attr=torch.randn(3000, 3),
        test_mask=order >= 180,
        **masks,
    )


@pytest.fixture
def one_way_shop():
    """Users buy items, and no edge leads back."""
    seed_everything(0)
    data = HeteroData()
    data["user"].x, data["item"].x = torch.randn(60, 8), torch.randn(40, 6)
    data["user"].y = torch.randint(3, (60,))
    pairs = np.random.default_rng(0).choice(2400, 500, replace=False)
    data[BUYS].edge_index = torch.from_numpy(np.stack(np.divmod(pairs, 40)))
    data[BUYS].edge_attr = torch.randn(500, 2)
    return data


@pytest.fixture
def two_way_shop(one_way_shop):
    return ToUndirected()(one_way_shop)


@pytest.fixture
def data():
    return planted_data()
