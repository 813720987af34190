import pytest
import torch
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv, SGConv

import workbench as wb
from tests.frameworks.errors import cases_for, prove


@pytest.mark.parametrize("name", cases_for("pyg"))
def test_the_error_is_explained_and_each_fix_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prove(name, tmp_path)


def test_a_tensor_is_blamed_only_for_an_id_that_it_holds():
    conv = SAGEConv(2, 2)
    conv.register_forward_pre_hook(lambda _, given: (given[0], given[1] + 1))
    x, edge_index = torch.ones(161, 2), torch.tensor([[160], [0]])
    with pytest.raises(IndexError) as caught:
        conv(x, edge_index)
    assert "run from 0 to 160" not in wb.explain(caught.value)["id-out-of-range"].cause


def test_cached_features_are_told_from_an_unsliced_output(papers):
    conv, batch = SGConv(12, 5, cached=True), next(iter(NeighborLoader(papers, [2])))
    conv(papers.x, papers.edge_index)
    with pytest.raises(ValueError, match="batch_size") as caught:
        torch.nn.functional.cross_entropy(conv(batch.x, batch.edge_index), batch.y)
    assert wb.explain(caught.value).codes == {"cached-graph"}
