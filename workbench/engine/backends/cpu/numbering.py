"""Node tables that relabel in one pass: by direct address where that fits, else by hashing."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from workbench.engine.backends.arrays import Numbering
from workbench.engine.backends.cpu.buffers import empty
from workbench.engine.backends.cpu.kernels import AHEAD, DAMAGED, fold, look_ahead, prefetch, u64
from workbench.graph.arrays import Array
from workbench.graph.jit import kernel

MOST_DIRECT = 2**27
"""The most nodes that get a direct table, which takes 4 bytes a node for each thread."""


@dataclass
class NodeMarks:
    """A node's mark is ``base`` plus its local id. One below ``base`` is from an earlier batch.

    So nothing is cleared between batches, and the same marks serve any graph.
    """

    marks: Array
    base: int = 1


_idle: list[NodeMarks] = []
"""Marks that no batch is using. An interrupted batch never hands its own back."""


def borrow(num_nodes: int) -> NodeMarks:
    with suppress(IndexError):
        found = _idle.pop()  # atomic, so there is no lock for a fork to inherit
        if len(found.marks) >= num_nodes and found.base < 2**31:
            return found
    return NodeMarks(np.zeros(num_nodes, np.uint32))


def give_back(borrowed: NodeMarks, used: int) -> None:
    borrowed.base += used
    _idle.append(borrowed)


class DirectNumbering(Numbering):
    """Looks a node up at its own address."""

    def __init__(self, num_nodes: int, seeds: Array) -> None:
        super().__init__(num_nodes, seeds, None)
        self._room, self._borrowed = seeds, borrow(num_nodes + 1)
        mark_seeds(self._borrowed.marks, self._borrowed.base, seeds)

    def reserve(self, more: int) -> None:
        """Make room to add that many ids, in any number of calls."""
        size = len(self) + min(more, self.num_nodes + 1) + 1
        if size > len(self._room):
            self._room = empty(size)
            self._room[: len(self)] = self.ids

    def add(self, ids: Array, roots: Array | None) -> Array:
        local_ids = ids.astype(np.int64)
        self.reserve(len(ids))
        self.relabel(local_ids)
        return local_ids

    def relabel(self, ids: Array) -> None:
        """Replace ids, for which room is reserved, by local ids."""
        marks, base = self._borrowed.marks[: max(self.num_nodes, 1)], self._borrowed.base
        self.ids = self._room[: relabel_directly(marks, base, self._room, len(self), ids)]

    def close(self) -> None:
        give_back(self._borrowed, len(self))
        del self._borrowed


@kernel
def mark_seeds(marks: Array, base: int, seeds: Array) -> None:
    for local in range(len(seeds) - 1, -1, -1):  # backward, so a repeated seed keeps its first
        marks[seeds[local]] = base + local


@kernel
def relabel_directly(marks: Array, base: int, nodes: Array, count: int, ids: Array) -> int:
    """Whether a node is new is a coin toss, so it is never branched on. Return the new count."""
    for at in range(len(ids)):
        look_ahead(marks, ids, at)
        node = u64(ids[at])
        if node >= u64(len(marks)):
            raise IndexError(DAMAGED)
        seen = np.int64(marks[node]) - base
        local = np.int64(min(u64(seen), u64(count)))
        marks[node], nodes[u64(count)], ids[at] = base + local, node, local
        count += int(seen < 0)
    return count


class HashedNumbering(Numbering):
    """Looks a node, or a (root, node) pair, up in a hash table of local ids."""

    def add(self, ids: Array, roots: Array | None) -> Array:
        known, nodes = len(self), np.concatenate([self.ids, ids], dtype=np.int64)
        owners = nodes[:0]
        if self.roots is not None and roots is not None:
            owners = np.concatenate([self.roots, roots])
        size = 1 << (2 * len(nodes)).bit_length()
        cells = np.zeros(size, np.uint32 if size <= 2**32 else np.int64)
        local_ids = empty(len(ids))
        count = _relabel_by_hash(cells, nodes, owners, known, local_ids)
        self.ids, self.roots = nodes[:count], None if roots is None else owners[:count]
        return local_ids


@kernel
def _relabel_by_hash(cells: Array, nodes: Array, roots: Array, known: int, local_ids: Array) -> int:
    """Move the new nodes up behind the ``known`` ones. A cell holds a local id plus one."""
    mask, count, paired = u64(len(cells) - 1), 0, len(roots) > 0
    for at in range(len(nodes)):
        coming = min(at + AHEAD, len(nodes) - 1)
        prefetch(cells, fold(u64(roots[coming] if paired else 0), nodes[coming]) & mask)
        node, root = nodes[at], roots[at] if paired else 0
        cell = fold(u64(root), node) & mask
        while True:
            local = np.int64(cells[cell]) - 1
            if local < 0 or (nodes[local] == node and (not paired or roots[local] == root)):
                break
            cell = (cell + u64(1)) & mask
        if local < 0:
            cells[cell] = count + 1
        if at >= known:
            local_ids[at - known] = count if local < 0 else local
        if local < 0 or at < known:
            nodes[count] = node
            if paired:
                roots[count] = root
            count += 1
    return count
