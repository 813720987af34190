"""The engine under like="pyg" against the real PyG, on pyg-lib."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

import workbench as wb
from tests.frameworks import parity as p
from tests.support import refused


def edge_index(src, dst):
    return torch.tensor(np.stack([src, dst]))


REAL = Data(edge_index=edge_index(p.SRC, p.DST), num_nodes=p.NUM_NODES)
REAL.weight, REAL.time = torch.tensor(p.WEIGHTS), torch.tensor(p.TIMES)
TYPED = HeteroData({name: {"num_nodes": count} for name, count in p.COUNTS.items()})
for name, ends in p.TYPED_EDGES.items():
    TYPED[name].edge_index = edge_index(*ends)
SEEDS = torch.tensor(p.SEEDS)


def batch_of(fanouts, seeds=SEEDS, graph=REAL, **options):
    return next(iter(NeighborLoader(graph, fanouts, seeds, batch_size=99, **options)))


def hops(batch, edge_type=None):
    """Cut PyG's one subgraph into its hops."""
    edges = batch[edge_type] if edge_type else batch
    src, dst = (batch[edge_type[0]], batch[edge_type[2]]) if edge_type else (batch, batch)
    columns = torch.stack(
        [src.n_id[edges.edge_index[0]], dst.n_id[edges.edge_index[1]], edges.e_id]
    )
    return [p.rows(*part) for part in columns.split(list(edges.num_sampled_edges), dim=1)]


def first_counts(edges, seeds):
    dst = edges.edge_index[1, : edges.num_sampled_edges[0]]
    return torch.bincount(dst, minlength=seeds).tolist()


def sample(*arguments, **options):
    return wb.sample(*arguments, like="pyg", **options)


@pytest.mark.parametrize("fanouts", [[-1, -1, -1], [99, 99], [-1, 0, -1]])
def test_full_neighborhoods_are_equal_hop_by_hop(fanouts):
    ours, batch = sample(p.GRAPH, p.SEEDS, fanouts), batch_of(fanouts)
    assert [p.triples(hop) for hop in ours.hops] == hops(batch)
    assert sorted(ours.node_ids) == sorted(batch.n_id.tolist())
    assert ours.node_ids[:5].tolist() == batch.n_id[:5].tolist() == p.SEEDS
    assert [len(hop.frontier) for hop in ours.hops] == batch.num_sampled_nodes[:-1]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("fanouts", [[2, 3], [5, 1], [7], [-1], [0]])
def test_first_hop_counts(fanouts, replace):
    ours = sample(p.GRAPH, np.arange(p.NUM_NODES), fanouts, replace=replace)
    batch = batch_of(fanouts, None, replace=replace)
    assert p.counts(ours.hops[0]) == first_counts(batch, p.NUM_NODES)


@pytest.mark.parametrize("fanout", [1, 2, 4, -1])
def test_edges_of_weight_0_only_fill_what_the_others_leave(fanout):
    def per_node(edge_ids):
        drawn = np.asarray(edge_ids)
        some = drawn[p.WEIGHTS[drawn] > 0]
        return [np.bincount(p.DST[ids], minlength=p.NUM_NODES).tolist() for ids in (drawn, some)]

    (hop,) = sample(p.GRAPH, np.arange(p.NUM_NODES), [fanout], strategy="weighted").hops
    assert per_node(hop.edge_ids) == per_node(batch_of([fanout], None, weight_attr="weight").e_id)


def test_with_replacement_an_edge_of_weight_0_is_never_drawn():
    seeds = np.unique(p.DST[p.WEIGHTS > 0])
    (hop,) = sample(p.GRAPH, seeds, [9], strategy="weighted", replace=True).hops
    batch = batch_of([9], torch.tensor(seeds), weight_attr="weight", replace=True)
    assert p.counts(hop) == first_counts(batch, len(seeds))
    assert p.WEIGHTS[hop.edge_ids].all() and p.WEIGHTS[batch.e_id].all()


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_seeds_of_another_dtype_are_cast(dtype):
    seeds = np.array(p.SEEDS, dtype)
    ours = sample(p.GRAPH, seeds, [-1])
    assert ours.report.ok
    assert [p.triples(hop) for hop in ours.hops] == hops(batch_of([-1], torch.tensor(seeds)))


def test_pyg_truncates_a_fraction_that_we_refuse():
    assert batch_of([0], torch.tensor([1.5])).n_id.tolist() == [1]
    refused("id-not-integer", sample, p.GRAPH, [1.5], [0])


def test_typed_full_neighborhoods():
    ours, batch = (
        sample(p.TYPED, {"user": p.SEEDS}, [-1] * 3),
        batch_of([-1] * 3, ("user", SEEDS), TYPED),
    )
    for edge_type in p.TYPES:
        assert [p.triples(hop[edge_type]) for hop in ours.hops] == hops(batch, edge_type)


@pytest.mark.parametrize(
    "fanouts", [[2, 9], dict(zip(p.TYPES, [[1, 2], [5, 2], [3, 2]], strict=True))]
)
def test_typed_fanouts_apply_to_each_type(fanouts):
    hop = sample(p.TYPED, {"user": p.SEEDS}, fanouts).hops[0]
    batch = batch_of(fanouts, ("user", SEEDS), TYPED)
    for edge_type in (p.TYPES[0], p.TYPES[2]):
        assert p.counts(hop[edge_type]) == first_counts(batch[edge_type], len(p.SEEDS))


def test_an_edge_may_be_as_late_as_the_root_and_each_seed_has_its_own_copies():
    seeds, times = [3, 3, 17, 8], [2, 5, 4, 3]
    ours = sample(p.GRAPH, seeds, [-1] * 3, seed_times=times)
    batch = batch_of(
        [-1] * 3, torch.tensor(seeds), time_attr="time", input_time=torch.tensor(times)
    )
    assert [p.triples(hop) for hop in ours.hops] == hops(batch)
    assert p.rows(ours.roots, ours.node_ids) == p.rows(batch.batch, batch.n_id)


def test_recent_is_pygs_last():
    times = np.random.default_rng(0).permutation(len(p.SRC))
    graph = wb.Graph.from_edges(p.SRC, p.DST, num_nodes=p.NUM_NODES, times=times)
    real = Data(edge_index=REAL.edge_index, time=torch.tensor(times), num_nodes=p.NUM_NODES)
    ours = sample(graph, p.SEEDS, [2, 2], seed_times=90, strategy="recent")
    options = {"time_attr": "time", "input_time": torch.full((5,), 90), "temporal_strategy": "last"}
    assert [p.triples(hop) for hop in ours.hops] == hops(batch_of([2, 2], graph=real, **options))


def test_a_link_batch_keeps_its_targets():
    real = Data(edge_index=edge_index(p.BOTH_SRC, p.BOTH_DST), num_nodes=p.NUM_NODES)
    batch = next(iter(LinkNeighborLoader(real, [-1, -1], edge_index(*p.TARGETS), batch_size=99)))
    ours = wb.sample_links(p.UNDIRECTED, p.TARGETS, [-1, -1], like="pyg")
    assert [p.triples(hop) for hop in ours.hops] == hops(batch)
    located = ours.node_ids[[ours.links.src_index, ours.links.dst_index]]
    assert located.tolist() == batch.n_id[batch.edge_label_index].tolist()
    assert "target-leak" in ours.report.codes


def test_a_temporal_link_batch_gives_each_end_its_own_copies():
    ends, times = (p.SRC[:4], p.DST[:4]), p.TIMES[:4]
    timing = {"edge_label_time": torch.tensor(times), "time_attr": "time"}
    batch = next(
        iter(LinkNeighborLoader(REAL, [-1, -1], edge_index(*ends), batch_size=9, **timing))
    )
    ours = wb.sample_links(p.GRAPH, ends, [-1, -1], like="pyg", seed_times=times)
    assert [p.triples(hop) for hop in ours.hops] == hops(batch)


# The bugs that the engine warns of, and does not copy


def test_a_repeated_seed_shifts_local_ids():
    batch = batch_of([1], torch.tensor([0, 0]), Data(edge_index=edge_index([1], [0]), num_nodes=2))
    ours = sample(wb.Graph.from_edges([1], [0]), [0, 0], [1])
    assert batch.n_id[batch.edge_index[0]].tolist() != ours.hops[0].src.tolist() == [1, 1]
    assert "known-framework-bug" in ours.report.codes


def test_a_numpy_mask_is_read_as_ids():
    mask = np.arange(p.NUM_NODES) == 7
    assert set(batch_of([0], mask).n_id.tolist()) == {0, 1}
    assert batch_of([0], torch.tensor(mask)).n_id.tolist() == [7]
    assert sample(p.GRAPH, mask, [0]).seeds.tolist() == [7]
    assert p.warns(p.GRAPH, mask, [0], like="pyg")
    assert not p.warns(p.GRAPH, torch.tensor(mask), [0], like="pyg")
