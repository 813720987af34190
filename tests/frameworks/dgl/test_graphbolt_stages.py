"""However a release of GraphBolt cuts a datapipe into stages, it is read the same."""

import multiprocessing
from functools import partial

import dgl
import dgl.graphbolt as gb
import numpy as np
import pytest
import torch

import workbench as wb
from tests import conformance
from tests.checks.batch.support import BUYS, REV, clean, only, simple_edges
from tests.frameworks.dgl.test_releases import (
    COUNTS,
    COVERAGE,
    RELEASE,
    items,
    passes_everywhere,
    undirected,
)
from workbench.job.batch.formats import inputs_of
from workbench.job.loader import loader_of
from workbench.job.stopwatch import GATHERING, SAMPLING, Stopwatch

NEW = pytest.mark.skipif(RELEASE < (2, 4), reason="It came with DGL 2.4")
SEEDS = "seeds" if RELEASE >= (2, 2) else "seed_nodes"
X = torch.rand(undirected().num_nodes(), 4)


def fused():
    graph = undirected()
    graph.edata["at"] = torch.arange(800) % 20
    return gb.from_dglgraph(graph, True)


def shop():
    users, things = torch.from_numpy(simple_edges())
    return dgl.heterograph({BUYS: (users, things), REV: (things, users)})


def fetched(pipe, feature=None, **options):
    store = gb.BasicFeatureStore({("node", None, "x"): feature or gb.TorchBasedFeature(X)})
    return gb.DataLoader(pipe.fetch_feature(store, ["x"]).copy_to("cpu"), **options)


def nodes(method="sample_neighbor", times=None, **options):
    source = items(gb, torch.arange(60), SEEDS, times=times)
    return getattr(source, method)(fused(), [2, 3], **options)


def timed(method):
    return nodes(method, 5 + torch.arange(60) % 15, edge_timestamp_attr_name="at")


def links(**options):
    graph, pairs = fused(), torch.from_numpy(simple_edges()).T[:48].contiguous()
    pipe = items(gb, pairs, "seeds").sample_neighbor(graph, [4, 4], **options)
    return pipe.exclude_seed_edges(include_reverse_edges=True, **options)


def typed():
    source = items(gb, torch.arange(60), SEEDS, "user")
    return source.sample_neighbor(gb.from_dglgraph(shop()), [torch.tensor([2, 3])] * 2)


def cached():
    return gb.cpu_cached_feature(gb.TorchBasedFeature(X), 2 * X.nbytes)


PIPES = [
    pytest.param(lambda: fetched(nodes()), id="plain"),
    pytest.param(lambda: fetched(nodes(), num_workers=1, persistent_workers=False), id="workers"),
    pytest.param(lambda: fetched(nodes("sample_layer_neighbor")), id="LABOR"),
    pytest.param(lambda: fetched(timed("temporal_sample_neighbor")), id="temporal"),
    pytest.param(typed, id="typed"),
    pytest.param(lambda: timed("temporal_sample_layer_neighbor"), id="temporal LABOR", marks=NEW),
    pytest.param(lambda: fetched(nodes(asynchronous=True)), id="asynchronous", marks=NEW),
    pytest.param(lambda: fetched(nodes(), cached()), id="cached features", marks=NEW),
    pytest.param(lambda: fetched(links()), id="links", marks=NEW),
    pytest.param(lambda: fetched(links(asynchronous=True)), id="asynchronous links", marks=NEW),
]


@pytest.mark.parametrize("make", PIPES)
def test_it_conforms(make):
    for check in conformance.CHECKS:
        check(make)
    passes_everywhere(make())


@pytest.mark.parametrize("make", PIPES)
def test_other_fanouts_reach_every_hop(make):
    loader = loader_of(make()).hold_to()
    batch = loader.draw(np.arange(16), [1, 0, -1])
    clean(wb.audit(loader.graph, loader.read(batch, [1, 0, -1])))
    third, second, first = (block.num_edges() for block in batch.blocks)
    assert first <= 32 and second == 0 and third > 32


@pytest.mark.parametrize("make", PIPES)
def test_a_look_in_the_middle_of_an_epoch_takes_no_batch(make):
    loader = loader_of(own := make()).hold_to()
    expected = [conformance.seeds_of(loader.read(batch)) for batch in own]
    seen = []
    for batch in own:
        seen.append(conformance.seeds_of(loader.read(batch)))
        wb.audit_loader(own, batches=1)
    assert seen == expected


@pytest.mark.parametrize("make", PIPES)
def test_record_sees_each_batch_once(make):
    own = make()
    with wb.record() as run:
        assert [*own]
    assert run.report.ok and {COUNTS, COVERAGE} <= set(run.report.checked), run.report


@pytest.mark.skipif(RELEASE < (2, 2), reason="batch_dependency came with DGL 2.2")
def test_labors_own_random_numbers_are_left_alone():
    pipe = nodes("sample_layer_neighbor", batch_dependency=3)
    before = [*pipe.cnt], pipe.random_seed.tolist()
    wb.audit_loader(pipe), wb.time_loader(pipe, batches=2)
    loader_of(pipe).hold_to().draw(np.arange(4), [1])
    assert (pipe.cnt, pipe.random_seed.tolist()) == before


@NEW
def test_our_own_reads_go_round_a_feature_cache():
    loader = loader_of(fetched(nodes(), feature := cached())).hold_to()
    batch = loader.draw(np.arange(60), [-1, -1])
    assert torch.equal(batch.node_features["x"], X[batch.input_nodes])
    assert feature._feature.total_queries == 0
    batch = next(loader.batches())
    assert feature._feature.total_queries == len(batch.input_nodes)  # nothing was read ahead


def test_no_worker_outlives_a_look():
    before = set(multiprocessing.active_children())
    wb.audit_loader(fetched(nodes(), num_workers=1), batches=1)
    assert set(multiprocessing.active_children()) <= before


def test_workers_and_the_names_of_stages():
    assert loader_of(nodes()).workers is None
    assert [loader_of(fetched(nodes(), num_workers=n)).workers for n in (0, 1)] == [0, 1]
    [*loader_of(fetched(nodes())).timed(stopwatch := Stopwatch())]
    assert {SAMPLING, GATHERING} <= set(stopwatch.lap())


@pytest.mark.parametrize("source", [undirected, shop])
def test_positions_in_the_matrix_are_not_taken_for_edge_ids(source):
    graph = source()
    is_plain = graph.is_homogeneous
    convert = partial(gb.from_dglgraph, graph, is_plain)
    seeds = items(gb, torch.arange(60), SEEDS, None if is_plain else "user")
    fanouts = [torch.full((len(graph.etypes),), 3)] * 2
    batch = next(iter(seeds.sample_neighbor(convert(), fanouts)))
    for against in (graph, convert()):
        clean(wb.audit(against, batch)), clean(wb.audit(against, batch.blocks))

    batch = next(iter(seeds.sample_neighbor(convert(include_original_edge_id=True), fanouts)))
    assert "edge ids" in clean(wb.audit(graph, batch)).checked
    ids = batch.sampled_subgraphs[-1].original_edge_ids
    (ids if is_plain else ids[":".join(REV)])[0] += 1
    only("wrong-edge-id", wb.audit(graph, batch))


def test_the_users_edges_keep_their_dtype():
    batch = next(iter(nodes()))
    assert len(inputs_of(batch)["blocks"]) == 2
    assert batch.sampled_subgraphs[0].sampled_csc.indices.dtype == torch.int64
