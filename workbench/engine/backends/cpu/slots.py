"""Kernels that read the index: find each row's run of slots, and gather the slots chosen.

A store's arrays are not read when it opens, so whatever is used as an address is checked here.
"""

from workbench.engine.backends.cpu.primitives import (
    AHEAD,
    DAMAGED,
    count_up_to,
    look_ahead,
    prefetch,
    u64,
)
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel


@kernel
def find_runs(indptr: Array, num_slots: int, nodes: Array, starts: Array, counts: Array) -> None:
    for row in range(len(nodes)):
        look_ahead(indptr, nodes, row)
        node = u64(nodes[row])
        if node >= u64(len(indptr) - 1):
            raise IndexError(DAMAGED)
        start, end = indptr[node], indptr[node + u64(1)]
        if not 0 <= start <= end <= num_slots:
            raise IndexError(DAMAGED)
        starts[row], counts[row] = start, end - start


@kernel
def cut_at_times(ranks: Array, limits: Array, roots: Array, starts: Array, counts: Array) -> None:
    """Shorten each run to the edges early enough for its root. ``ranks`` is by slot."""
    for row in range(len(starts)):
        coming = min(row + AHEAD // 4, len(starts) - 1)
        for quarter in range(1, 4):
            prefetch(ranks, starts[coming] + counts[coming] * quarter // 4)
        start, latest = starts[row], limits[roots[row]] - 1
        counts[row] = count_up_to(ranks, start, start + counts[row], latest) - start


@kernel
def discount(excluded: Array, starts: Array, counts: Array) -> None:
    """Count each run's start and length without the excluded slots."""
    for row in range(len(starts)):
        last = starts[row] + counts[row] - 1
        before = count_up_to(excluded, 0, len(excluded), starts[row] - 1)
        if before < len(excluded) and excluded[before] <= last:
            counts[row] -= count_up_to(excluded, before, len(excluded), last) - before
        starts[row] -= before


@kernel
def step_over(gaps: Array, starts: Array, indptr: Array, slots: Array) -> None:
    """Turn slots counted without the excluded ones into slots of the index."""
    for row in range(len(starts)):
        before = count_up_to(gaps, 0, len(gaps), starts[row])
        for at in range(indptr[row], indptr[row + 1]):
            if before < len(gaps) and gaps[before] <= slots[at]:
                slots[at] += count_up_to(gaps, before, len(gaps), slots[at])
            else:
                slots[at] += before


@kernel
def sort_rows(indptr: Array, slots: Array) -> None:
    """Nearly all rows are short, and for those a call of ``sort`` costs more than the sorting."""
    for row in range(len(indptr) - 1):
        first, last = indptr[row], indptr[row + 1]
        if last - first > 32:
            slots[first:last].sort()
            continue
        for at in range(first + 1, last):
            slot = slots[at]
            while at > first and slots[at - 1] > slot:
                slots[at], at = slots[at - 1], at - 1
            slots[at] = slot


@kernel
def gather(all_neighbors: Array, all_edge_ids: Array, neighbors: Array, slots: Array) -> None:
    """Fill ``neighbors``, and replace each of ``slots`` by its edge id."""
    for at in range(len(slots)):
        look_ahead(all_neighbors, slots, at)
        look_ahead(all_edge_ids, slots, at)
        slot = u64(slots[at])
        neighbors[at], slots[at] = all_neighbors[slot], all_edge_ids[slot]
