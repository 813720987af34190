"""Stage 3 of a hop: give the nodes that were drawn local ids, in order of first appearance."""

from typing import Any

import numpy as np

from workbench.graph.arrays import Array, pair_keys


class Numbering:
    """A growing node table of one type. It starts with the seeds as given, repeats and all.

    With ``roots``, a node is a new entry for every seed that reaches it.

    >>> table = Numbering(10, np.array([7, 7]), None)
    >>> table.add(np.array([9, 7, 3, 9]), None).tolist(), table.ids.tolist()
    ([2, 0, 3, 2], [7, 7, 9, 3])
    """

    def __init__(self, num_nodes: int, seeds: Array, roots: Array | None, xp: Any = np) -> None:
        self.num_nodes, self.ids, self.roots, self.xp = num_nodes, seeds, roots, xp

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, ids: Array, roots: Array | None) -> Array:
        """Append the nodes not seen before, and return the local id of every one of ``ids``."""
        xp, known = self.xp, len(self)
        ids = xp.concatenate([self.ids, ids])
        roots = None if roots is None else xp.concatenate([self.roots, roots])
        keys = ids if roots is None else pair_keys(roots, ids, self.num_nodes)
        _, firsts, groups = xp.unique(keys, return_index=True, return_inverse=True)

        kept = xp.arange(len(ids)) < known
        kept[firsts] = True
        self.ids, self.roots = ids[kept], None if roots is None else roots[kept]
        local_ids = xp.cumsum(kept) - 1
        return local_ids[firsts][groups[known:]]

    def close(self) -> None:
        """Say that nothing more will be added, so that any scratch memory can serve again."""
