"""What holds for every draw, checked against a plain reading of the rules."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.engine.conventions import conventions
from workbench.engine.replay import replay
from workbench.engine.request import STRATEGIES


@st.composite
def samples(draw):
    nodes = st.integers(0, (count := draw(st.integers(1, 8))) - 1)
    edges = draw(
        st.lists(
            st.tuples(nodes, nodes, st.sampled_from([0, 1, 2.5]), st.integers(0, 4)), max_size=40
        )
    )
    src, dst, weights, times = (
        (list(column) for column in zip(*edges, strict=True)) if edges else [[]] * 4
    )
    dtype = draw(st.sampled_from(["int8", "int16", "int32", "int64"]))
    graph = wb.Graph.from_edges(
        src, dst, num_nodes=count, id_dtype=dtype, weights=weights, times=times
    )
    seeds = draw(st.lists(nodes, max_size=4))
    excluded = draw(st.lists(st.tuples(nodes, nodes), max_size=4))
    return wb.sample(
        graph,
        np.array(seeds, dtype),
        draw(st.lists(st.integers(-1, 4), min_size=1, max_size=3)),
        like=draw(st.sampled_from(list(conventions()))),
        strategy=draw(st.sampled_from([*STRATEGIES])),
        replace=draw(st.sampled_from([None, True, False])),
        direction=draw(st.sampled_from([None, "in", "out"])),
        seed_times=draw(st.none() | st.tuples(*[st.integers(0, 5)] * len(seeds))),
        exclude=([s for s, _ in excluded], [d for _, d in excluded]),
        random_state=draw(st.integers(0, 2**64 - 1)),
    )


def eligible(sample, hop, row):
    graph, request, rules = sample.graph, sample.request, sample.request.convention
    excluded = set(zip(*(ids.tolist() for ids in request.exclude[hop.edge_type]), strict=True))
    found = []
    for edge, pair in enumerate(zip(*(ids.tolist() for ids in graph.edges()), strict=True)):
        if pair[request.direction == "in"] != hop.frontier[row] or pair in excluded:
            continue
        if request.seed_times is not None:
            bound = request.seed_times["node"][hop.roots[row]]
            if graph.times[edge] >= bound + rules.includes_seed_time:
                continue
        fills = rules.fills_with_zero_weights and not (request.replace and hop.fanout >= 0)
        if request.strategy != "weighted" or graph.weights[edge] or fills:
            found.append(edge)
    return found


@given(samples())
@settings(max_examples=400)
def test_each_row_draws_the_right_number_of_its_eligible_edges(sample):
    graph, request = sample.graph, sample.request
    for hop, fanout in zip(sample.hops, sample.hop_fanouts, strict=True):
        assert hop.src.tolist() == graph.edges()[0][hop.edge_ids].tolist()
        assert hop.dst.tolist() == graph.edges()[1][hop.edge_ids].tolist()
        for row, drawn in enumerate(hop.sparse_edges):
            allowed, drawn = eligible(sample, hop, row), drawn.edge_ids.tolist()
            assert set(drawn) <= set(allowed)
            if request.replace and fanout >= 0:
                assert len(drawn) == fanout * bool(allowed)
            else:
                assert (
                    len(set(drawn))
                    == len(drawn)
                    == len(allowed if fanout < 0 else allowed[:fanout])
                )
            if ranking := {"topk": "weights", "recent": "times"}.get(request.strategy):
                scores = getattr(graph, ranking)
                assert scores[drawn].tolist() == sorted(scores[allowed], reverse=True)[: len(drawn)]


@given(samples())
@settings(max_examples=150)
def test_dense_sparse_and_block_hold_the_same_edges(sample):
    for hop in sample.hops:
        neighbors, centers = (hop.src, hop.dst)[:: 1 if sample.request.direction == "in" else -1]
        block, mask = hop.block, hop.nodes.mask
        assert hop.nodes.ids[mask].tolist() == hop.sparse_nodes.ids.tolist() == neighbors.tolist()
        assert hop.edges.edge_ids[mask].tolist() == hop.edge_ids.tolist()
        assert np.argwhere(mask).tolist() == hop.sparse_nodes.indices.tolist()
        assert block.src_nodes[block.indices].tolist() == neighbors.tolist()
        assert np.repeat(block.dst_nodes, np.diff(block.indptr)).tolist() == centers.tolist()
        assert block.src_nodes[block.dst_indices].tolist() == block.dst_nodes.tolist()
        assert hop.nodes.ids.dtype == hop.src.dtype == sample.graph.id_dtype
        assert hop.fanout < 0 or hop.nodes.shape == (len(hop.frontier), hop.fanout)
        assert not any(a.flags.writeable for a in (hop.src, hop.nodes.ids, mask, block.indices))


@given(samples())
@settings(max_examples=150)
def test_each_hop_expands_what_the_convention_says(sample):
    table, expands = sample.node_ids.tolist(), sample.request.convention.expands
    assert sample.hops[0].frontier.tolist() == sample.seeds.tolist() == table[: len(sample.seeds)]
    known = len(sample.seeds)
    for hop, following in zip(sample.hops, sample.hops[1:], strict=False):
        met = len(hop.block.src_nodes)
        cells = hop.sparse_nodes.ids if hop.fanout < 0 else hop.nodes.ids
        expected = {"all": table[:met], "new": table[known:met], "cells": cells.ravel().tolist()}
        assert following.frontier.tolist() == expected[expands]
        known = met
    roots = [0] * len(table) if sample.roots is None else sample.roots.tolist()
    copies = Counter(zip(roots, table, strict=True))
    assert all(
        copies[pair] == 1 for pair in list(zip(roots, table, strict=True))[len(sample.seeds) :]
    )


@given(samples())
def test_replaying_a_row_alone_gives_the_same_draw(sample):
    for hop in sample.hops:
        for row, drawn in list(enumerate(hop.sparse_edges))[-3:]:
            steps = replay(sample, hop.number, hop.edge_type, row).steps
            assert [step.picked[1] for step in steps] == drawn.edge_ids.tolist()
