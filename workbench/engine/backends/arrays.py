"""The array back end: whole-array operations that run on NumPy and on CuPy.

With ``choosing`` and ``numbering`` it defines what a draw returns; ``plain_loops`` is the gentler
way in. A tuned back end overrides the stages or the whole, and must agree with them bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.choosing import HopRule, choose
from workbench.engine.backends.copies import copy_of
from workbench.engine.backends.numbering import Numbering
from workbench.engine.batch import Batch
from workbench.engine.eligibility import Eligible, Filter
from workbench.engine.request import Request
from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, gpu_bytes, is_on_gpu, pointers, upload
from workbench.graph.core import Graph
from workbench.graph.index import Index

BYTES_PER_DRAW = 96
"""About what one drawn or weighed edge takes at the peak, temporaries included."""


class Drawn(NamedTuple):
    """Row pointers, and each drawn edge's neighbor and id."""

    indptr: Array
    neighbors: Array
    edge_ids: Array


class ArrayBackend:
    """Draws with the array module ``xp``. The ids in its batches have the type ``dtype``."""

    def __init__(self, name: str, xp: Any, dtype: Any = np.int64) -> None:
        self.name, self.xp, self.dtype = name, xp, dtype

    def draw_at_once(self, graph: Graph, request: Request) -> Batch | None:
        """Return the whole batch, if this back end has a way that skips the stages."""
        return None

    def eligible(self, limits: Filter, nodes: Array, roots: Array | None) -> Eligible:
        """Find the edges that each of ``nodes`` may draw."""
        return limits.eligible(nodes, roots)

    def draw(self, eligible: Eligible, rule: HopRule) -> Drawn:
        """Choose positions in every row, then gather the edges that stand there."""
        require_hop_fits(_edges_touched(eligible, rule), self.xp)
        counts, positions = choose(eligible, rule)
        indptr, index = pointers(counts, self.xp), eligible.index
        slots = eligible.slots(cells(indptr, self.xp)[0], positions)
        return Drawn(indptr, index.neighbors[slots], index.edge_ids[slots].astype(self.dtype))

    def numbering(self, num_nodes: int, seeds: Array, roots: Array | None) -> Numbering:
        """Start the node table of one type."""
        return Numbering(num_nodes, seeds, roots, self.xp)

    def relabel(self, drawn: Drawn, table: Numbering, roots: Array | None) -> Drawn:
        """Turn the neighbors into local ids of ``table``. Each inherits its row's root."""
        inherited = None if roots is None else roots[cells(drawn.indptr, self.xp)[0]]
        return Drawn(drawn.indptr, table.add(drawn.neighbors, inherited), drawn.edge_ids)

    def draw_into(
        self, table: Numbering, eligible: Eligible, rule: HopRule, roots: Array | None
    ) -> Drawn:
        """Draw and relabel, which a tuned back end may overlap."""
        return self.relabel(self.draw(eligible, rule), table, roots)

    def resident(self, array: Array) -> Array:
        """Return one of the graph's arrays where this back end reads it, copied at most once."""
        if self.xp is np or is_on_gpu(array):
            return array
        device = self.xp, self.xp.cuda.runtime.getDevice()
        return copy_of([array], device, lambda: upload(array, self.xp))

    def resident_index(self, index: Index) -> Index:
        if self.xp is np:
            return index
        return Index(*(self.resident(array) for array in vars(index).values() if array is not None))


def _edges_touched(eligible: Eligible, rule: HopRule) -> int:
    counts = eligible.counts
    if rule.replaces:
        edges = rule.fanout * int((counts > 0).sum())
    else:
        edges = int((counts if rule.fanout < 0 else counts.clip(0, rule.fanout)).sum())
    if rule.scores is not None:  # every eligible edge is weighed
        edges = max(edges, int(counts.sum()))
    return edges


def require_hop_fits(edges: int, xp: Any = np) -> None:
    """Refuse a hop that would pass the memory limit, before anything of its size is allocated."""
    size, what = edges * BYTES_PER_DRAW, f"A hop over {edges:,} edges"
    require_memory(size, what, argument="fanouts", gpu_bytes=gpu_bytes(xp))
