import numpy as np
import pytest
import torch

import workbench as wb
from tests.support import refused

BLOCK = ("src_nodes", "dst_nodes", "dst_indices", "indptr", "indices")


def assert_same_hop(tensors, hop):
    for name in ("frontier", "src", "dst", "edge_ids"):
        assert getattr(tensors, name).tolist() == getattr(hop, name).tolist(), name
    for name in BLOCK:
        assert getattr(tensors.block, name).tolist() == getattr(hop.block, name).tolist(), name


@pytest.mark.parametrize("like", ["dgl", "pyg", "graphlearn"])
@pytest.mark.parametrize(
    ("id_dtype", "dtype"), [("int16", torch.int32), ("int32", torch.int32), ("int64", torch.int64)]
)
def test_tensors_hold_the_sample(like, id_dtype, dtype):
    graph = wb.example("karate").astype(id_dtype)
    sample = wb.sample(graph, np.array([0, 11, 16], id_dtype), [3, 2], like=like)
    tensors = sample.to_torch()
    assert tensors.node_ids.tolist() == sample.node_ids.tolist()
    assert tensors.node_ids.dtype == tensors.hops[0].block.indptr.dtype == dtype
    for ours, hop in zip(tensors.hops, sample.hops, strict=True):
        assert_same_hop(ours, hop)
        assert tensors.node_ids[ours.edge_index].tolist() == [hop.src.tolist(), hop.dst.tolist()]
    assert f"{dtype} on cpu" in repr(tensors)


def test_typed_and_temporal():
    edges = {("user", "buys", "item"): ([0, 1, 2], [1, 1, 0]), ("item", "by", "user"): ([1], [0])}
    graph = wb.Graph.from_edges(edges, times={"buys": [1, 2, 3], "by": [1]})
    sample = wb.sample(graph, {"item": [1, 0]}, [2, 2], seed_times=9)
    tensors = sample.to_torch()
    assert tensors.node_ids_of("user").tolist() == sample.node_ids_of("user").tolist()
    for edge_type in tensors.hops[1]:
        assert_same_hop(tensors.hops[1][edge_type], sample.hops[1][edge_type])
    refused("ambiguous-type", lambda: tensors.node_ids)
    refused("ambiguous-type", lambda: tensors.hops[0].src)


def test_writing_to_a_tensor_leaves_the_sample_alone():
    sample = wb.sample(wb.example("karate"), [5], [2])
    sample.to_torch().node_ids.zero_()
    assert sample.node_ids[0] == 5
