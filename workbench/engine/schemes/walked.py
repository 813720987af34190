"""Walks as a batch: a hop for each step, with a row for each walk that has not ended."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench._forking import cached_property
from workbench.engine.backends.numbering import Numbering
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.request import Request
from workbench.graph.arrays import Array, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType


@dataclass(frozen=True, eq=False)
class Walked:
    """Stands for a ``Batch``, which costs more than the walks and so is made on first use."""

    graph: Graph
    request: Request
    walks: Array
    slots: Array

    @cached_property
    def _batch(self) -> Batch:
        edges, moved = self.graph.edge_set(), self.slots >= 0
        edge_ids = np.full(self.slots.shape, -1)
        edge_ids[moved] = edges.index(self.request.direction).edge_ids[self.slots[moved]]
        steps = [edges.type] * moved.shape[1]
        return batch_of(self.graph, steps, self.request.direction, self.walks, moved, edge_ids)

    @property
    def nodes(self) -> Mapping[str, NodeTable]:
        return self._batch.nodes

    @property
    def hops(self) -> tuple[Mapping[EdgeType, Rows], ...]:
        return self._batch.hops

    def map(self, convert: Callable[[Array], Array]) -> Batch:
        return self._batch.map(convert)


def batch_of(
    graph: Graph,
    steps: Sequence[EdgeType],
    direction: Direction,
    walks: Array,
    moved: Array,
    edge_ids: Array | None,
) -> Batch:
    """``moved`` marks the steps that follow an edge. The first node of every walk is a seed."""
    types = np.array([steps[0].ends(direction)[0], *(t.ends(direction)[1] for t in steps)])
    local_ids, nodes = np.full(walks.T.shape, -1), {}
    local_ids[0] = np.arange(len(walks))
    for node_type, node_set in graph.node_sets.items():
        seeds = walks[: len(walks) * (node_type == types[0]), 0]
        later = (walks.T >= 0) & (types == node_type)[:, None]
        later[0] = False
        table = Numbering(node_set.count, seeds, None)
        local_ids[later] = table.add(walks.T[later], None)
        nodes[node_type] = NodeTable(table.ids, len(seeds))

    hops, met = [], []
    known = {node_type: table.num_seeds for node_type, table in nodes.items()}
    for step, edge_type in enumerate(steps):
        alive, went, reached = walks[:, step] >= 0, moved[:, step], str(types[step + 1])
        ids = None if edge_ids is None else edge_ids[went, step]
        rows = Rows(local_ids[step, alive], pointers(went[alive]), local_ids[step + 1, went], ids)
        known[reached] = max(known[reached], int(rows.neighbors.max(initial=-1)) + 1)
        hops.append({edge_type: rows})
        met.append(dict(known))
    return Batch(nodes, tuple(hops), direction, tuple(met), walks)
