"""A worker's part of a profile: draw some batches and count them. Every count is an integer."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench.engine import Sample, sample
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.store import read_store


class BatchJob(NamedTuple):
    """One batch to draw."""

    seeds: dict[str, Array]
    random_state: int


class Counts(NamedTuple):
    """The sizes of one batch."""

    nodes: list[list[int]]
    """For each node type: the seeds, then the nodes that each hop adds."""
    edges: list[int]
    padding: list[int]


class BatchCounts(NamedTuple):
    batches: list[Counts]
    visits: dict[str, tuple[Array, Array]]
    """For each node type, the nodes met and how many batches held each."""


def count_batches(
    source: Graph | Path,
    settings: Sequence[Any],
    options: Mapping[str, Any],
    jobs: Sequence[BatchJob],
) -> list[BatchCounts]:
    """Return one tally for each setting of the fanouts."""
    graph = source if isinstance(source, Graph) else read_store(source)
    return [_count_setting(graph, fanouts, options, jobs) for fanouts in settings]


def _count_setting(
    graph: Graph, fanouts: Any, options: Mapping[str, Any], jobs: Sequence[BatchJob]
) -> BatchCounts:
    visits = {name: np.zeros(nodes.count, np.int32) for name, nodes in graph.node_sets.items()}
    batches = []
    for job in jobs:
        seeds = {node_type: ids.astype(graph.id_dtype) for node_type, ids in job.seeds.items()}
        drawn = sample(graph, seeds, fanouts, **{**options, "random_state": job.random_state})
        batches.append(_count(drawn))
        for node_type, table in drawn.batch.nodes.items():
            visits[node_type][table.ids] += 1  # a node that is listed twice counts once
    met = {node_type: np.flatnonzero(counts) for node_type, counts in visits.items()}
    return BatchCounts(batches, {t: (ids, visits[t][ids]) for t, ids in met.items()})


def _count(drawn: Sample) -> Counts:
    batch, nodes = drawn.batch, []
    for node_type in drawn.graph.node_types:
        known = [batch.known_after(hop, node_type) for hop in range(-1, len(batch.hops) - 1)]
        nodes.append(np.diff([0, *known, len(batch.nodes[node_type].ids)]).tolist())
    edges = [hop.num_edges for hop in drawn.hops]
    cells = [sum(len(hop[t].rows.frontier) * hop[t].width for t in hop) for hop in drawn.hops]
    return Counts(nodes, edges, [total - real for total, real in zip(cells, edges, strict=True)])
