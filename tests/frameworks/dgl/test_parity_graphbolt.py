"""The engine under like="graphbolt" against the real GraphBolt."""

from functools import partial

import dgl
import dgl.graphbolt as gb
import numpy as np
import pytest
import torch

import workbench as wb
from tests.frameworks import parity as p
from tests.support import refused

pytestmark = pytest.mark.filterwarnings("ignore:Unknown item name")

SEEDS = torch.tensor(p.SEEDS)


def fused(src=p.SRC, dst=p.DST, dtype=torch.int64, **columns):
    order = np.argsort(dst, kind="stable")
    indptr = np.searchsorted(dst[order], np.arange(p.NUM_NODES + 1))
    columns = {name: torch.tensor(values[order]) for name, values in columns.items()}
    return gb.fused_csc_sampling_graph(
        torch.tensor(indptr),
        torch.tensor(src[order], dtype=dtype),
        edge_attributes={gb.ORIGINAL_EDGE_ID: torch.tensor(order), **columns},
    )


REAL = fused(weight=p.WEIGHTS, time=p.TIMES)
TYPED = gb.from_dglgraph(dgl.heterograph(p.TYPED_EDGES, p.COUNTS), include_original_edge_id=True)


def batches(seeds):
    if isinstance(seeds, dict):
        items = gb.HeteroItemSet({t: gb.ItemSet(ids, names="seeds") for t, ids in seeds.items()})
        return gb.ItemSampler(items, batch_size=99)
    return gb.ItemSampler(gb.ItemSet(seeds, names="seeds"), batch_size=99)


def hops(pipe):
    """Return GraphBolt's layers, from the seeds outward."""
    return next(iter(pipe)).sampled_subgraphs[::-1]


def triples(layer, edge_type=None):
    csc, edge_ids = layer.sampled_csc, layer.original_edge_ids
    src, dst = layer.original_row_node_ids, layer.original_column_node_ids
    if edge_type:
        csc, edge_ids = csc[":".join(edge_type)], edge_ids[":".join(edge_type)]
        if not len(edge_ids):
            return []
        src, dst = src[edge_type[0]], dst[edge_type[2]]
    return p.rows(src[csc.indices], dst.repeat_interleave(csc.indptr.diff()), edge_ids)


def sample(*arguments, **options):
    return wb.sample(*arguments, like="graphbolt", **options)


def test_full_neighborhoods_are_equal_hop_by_hop():
    real = hops(batches(SEEDS).sample_neighbor(REAL, [-1] * 3))
    for hop, layer in zip(sample(p.GRAPH, p.SEEDS, [-1] * 3).hops, real, strict=True):
        assert p.triples(hop) == triples(layer)
        assert sorted(hop.frontier) == sorted(layer.original_column_node_ids.tolist())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("fanouts", [[2, 3], [5, 1], [7], [-1], [0]])
def test_first_hop_counts(fanouts, replace, weighted):
    everyone, strategy = np.arange(p.NUM_NODES), "weighted" if weighted else None
    ours = sample(p.GRAPH, everyone, fanouts, replace=replace, strategy=strategy)
    pipe = batches(torch.tensor(everyone))
    layer = hops(pipe.sample_neighbor(REAL, fanouts, replace, "weight" if weighted else None))[0]
    assert p.counts(ours.hops[0]) == layer.sampled_csc.indptr.diff().tolist()


@pytest.mark.parametrize(("graph_dtype", "seed_dtype"), [("int32", "int64"), ("int64", "int32")])
def test_the_dtype_refusal_quotes_graphbolt(graph_dtype, seed_dtype):
    seeds = np.array(p.SEEDS, seed_dtype)
    found = refused("id-dtype-mismatch", sample, p.GRAPH.astype(graph_dtype), seeds, [2])
    real = fused(dtype=getattr(torch, graph_dtype))
    with pytest.raises(AssertionError) as caught:
        real.sample_neighbors(torch.tensor(seeds), torch.tensor([2]))
    assert found.evidence.quote == ("GraphBolt", str(caught.value))


def test_a_seed_out_of_range_is_refused():
    refused("id-out-of-range", sample, p.GRAPH, [p.NUM_NODES], [2])
    with pytest.raises(RuntimeError, match="range"):
        REAL.sample_neighbors(torch.tensor([p.NUM_NODES]), torch.tensor([2]))


def test_typed_full_neighborhoods():
    real = hops(batches({"user": SEEDS}).sample_neighbor(TYPED, [-1, -1]))
    for hop, layer in zip(sample(p.TYPED, {"user": p.SEEDS}, [-1, -1]).hops, real, strict=True):
        assert [p.triples(hop[t]) for t in p.TYPES] == [triples(layer, t) for t in p.TYPES]


def typed_counts(layer):
    return [layer.sampled_csc[":".join(t)].indptr.diff().tolist() for t in (p.TYPES[0], p.TYPES[2])]


@pytest.mark.parametrize("through_a_pipe", [False, True])
def test_one_fanout_is_shared_by_the_edge_types(through_a_pipe):
    layer = TYPED.sample_neighbors({"user": SEEDS}, torch.tensor([3]))
    if through_a_pipe:
        (layer,) = hops(batches({"user": SEEDS}).sample_neighbor(TYPED, [3]))
    (hop,) = sample(p.TYPED, {"user": p.SEEDS}, [3]).hops
    ours = np.add(p.counts(hop["rev_buys"]), p.counts(hop["follows"]))
    assert ours.tolist() == np.add(*typed_counts(layer)).tolist()


def test_a_fanout_for_each_edge_type():
    fanouts = {"rev_buys": 1, "buys": 9, "follows": 3}
    (layer,) = hops(batches({"user": SEEDS}).sample_neighbor(TYPED, [torch.tensor([1, 9, 3])]))
    (hop,) = sample(p.TYPED, {"user": p.SEEDS}, [fanouts]).hops
    assert [p.counts(hop["rev_buys"]), p.counts(hop["follows"])] == typed_counts(layer)


def test_an_edge_must_be_strictly_earlier_and_each_seed_has_its_own_copies():
    seeds, times = [3, 3, 17, 8], [2, 5, 4, 3]
    items = gb.ItemSet((torch.tensor(seeds), torch.tensor(times)), names=("seeds", "timestamp"))
    pipe = gb.TemporalNeighborSampler(
        gb.ItemSampler(items, batch_size=99), REAL, [-1, -1], edge_timestamp_attr_name="time"
    )
    ours = sample(p.GRAPH, seeds, [-1, -1], seed_times=times)
    assert [p.triples(hop) for hop in ours.hops] == [triples(layer) for layer in hops(pipe)]


@pytest.mark.parametrize("exclude", [None, "self", "reverse"])
def test_link_batches(exclude):
    pairs = torch.tensor(np.stack(p.TARGETS, axis=1))
    pipe = batches(pairs).sample_neighbor(fused(p.BOTH_SRC, p.BOTH_DST), [-1, -1])
    if exclude:
        both = exclude == "reverse"
        pipe = pipe.transform(partial(gb.exclude_seed_edges, include_reverse_edges=both))
    ours = wb.sample_links(p.UNDIRECTED, p.TARGETS, [-1, -1], like="graphbolt", exclude=exclude)
    assert [p.triples(hop) for hop in ours.hops] == [triples(layer) for layer in hops(pipe)]


def test_exclusion_is_by_pair_so_a_parallel_copy_goes_too():
    pipe = batches(torch.tensor([[5, 17]])).sample_neighbor(REAL, [-1])
    (layer,) = hops(pipe.transform(gb.exclude_seed_edges))
    ours = wb.sample_links(p.GRAPH, ([5], [17]), [-1], like="graphbolt", exclude="self")
    assert p.triples(ours.hops[0]) == triples(layer)
