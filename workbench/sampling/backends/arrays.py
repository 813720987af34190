"""The array back end: whole-array operations that run on NumPy and on CuPy.

It defines what a draw returns. Read it with ``choosing`` and ``numbering`` to learn how sampling
works; a tuned back end overrides ``draw`` and ``numbering`` and must agree bit for bit.
"""

import weakref
from typing import Any, NamedTuple

import numpy as np

from workbench.findings.limits import require_memory
from workbench.graph.arrays import Array, cells, pointers
from workbench.graph.index import Index
from workbench.sampling.backends.choosing import Rule, choose
from workbench.sampling.backends.numbering import Numbering
from workbench.sampling.eligibility import Eligible

BYTES_PER_DRAW = 96
"""About what one drawn or weighed edge takes at the peak, temporaries included."""

_on_device: dict[int, Array] = {}


class Drawn(NamedTuple):
    """Row pointers, and each drawn edge's neighbor and id, both global."""

    indptr: Array
    neighbors: Array
    edge_ids: Array


class ArrayBackend:
    """Draws with the array module ``xp``."""

    def __init__(self, name: str, xp: Any) -> None:
        self.name, self.xp = name, xp

    def draw(self, eligible: Eligible, rule: Rule) -> Drawn:
        """Choose positions in every row, then gather the edges that stand there."""
        refuse_oversized(eligible, rule)
        counts, positions = choose(eligible, rule)
        indptr = pointers(counts, self.xp)
        slots = eligible.slots(cells(indptr, self.xp)[0], positions)
        return Drawn(indptr, eligible.index.neighbors[slots], eligible.index.edge_ids[slots])

    def numbering(self, num_nodes: int, seeds: Array, roots: Array | None) -> Numbering:
        """Start the node table of one type."""
        return Numbering(num_nodes, seeds, roots, self.xp)

    def resident(self, array: Array) -> Array:
        """Return one of the graph's arrays where this back end reads it, copied at most once."""
        if self.xp is np:
            return array
        if id(array) not in _on_device:
            _on_device[id(array)] = self.xp.asarray(array)
            weakref.finalize(array, _on_device.pop, id(array), None)
        return _on_device[id(array)]

    def resident_index(self, index: Index) -> Index:
        return Index(*map(self.resident, (index.indptr, index.neighbors, index.edge_ids)))


def refuse_oversized(eligible: Eligible, rule: Rule) -> None:
    """Refuse a hop that would pass the memory limit, before anything of its size is allocated."""
    counts = eligible.counts
    if rule.replaces:
        edges = rule.fanout * int((counts > 0).sum())
    else:
        edges = int((counts if rule.fanout < 0 else counts.clip(0, rule.fanout)).sum())
    if rule.scores is not None:  # every eligible edge is weighed
        edges = max(edges, int(counts.sum()))
    require_memory(edges * BYTES_PER_DRAW, f"A hop over {edges:,} edges", argument="fanouts")
