"""The three stages of a hop, as kernel launches.

A hop waits for the device twice: to learn how many edges it draws, and how many nodes are new.
No scratch memory outlives a call, so threads and streams share only the graph.
"""

from functools import partial
from typing import Any

import numpy as np

from workbench.findings import Fix, refusal
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.sampling.backends.arrays import ArrayBackend, Drawn, require_hop_fits
from workbench.sampling.backends.choosing import HopRule
from workbench.sampling.backends.cuda.program import launch
from workbench.sampling.backends.numbering import Numbering
from workbench.sampling.eligibility import Eligible, Filter

FEW = 32
"""Up to this fanout a roll is compared with every earlier choice; past it, choices are hashed."""


class CudaBackend(ArrayBackend):
    """Draws in the graph's id dtype, so that torch can take the arrays as they are."""

    def __init__(self, xp: Any, graph: Graph) -> None:
        narrow = graph.id_dtype.itemsize < 8 and graph.num_edges < 2**31
        super().__init__("cupy", xp, np.int32 if narrow else np.int64)
        self._launch = partial(launch, xp, Id=self.dtype)
        self._empty = partial(xp.empty, dtype=np.int64)

    def eligible(self, limits: Filter, nodes: Array, roots: Array | None) -> Eligible:
        index, rows, ranks = limits.index, len(nodes), limits.time_ranks
        runs = self._empty(rows), self._empty(rows)
        own = index.rows_of(nodes, self.xp).astype(self.dtype, copy=False)
        self._launch("find_runs", rows, own, index.indptr, *runs)
        if ranks is not None:
            times = index.edge_ids, ranks, limits.time_limits, roots
            types = {"Edge": index.edge_ids.dtype, "Rank": ranks.dtype}
            self._launch("cut_at_times", rows, *times, *runs, **types)
        if limits.excluded is not None:
            self._launch("discount", rows, limits.excluded, len(limits.excluded), *runs)
        return Eligible(index, *runs, limits.gaps, self.xp)

    def draw(self, eligible: Eligible, rule: HopRule) -> Drawn:
        index, indptr = eligible.index, self._count(eligible, rule)
        size, rows = int(indptr[-1]), len(eligible.counts)
        require_hop_fits(size, self.xp)
        _require_countable(size, self.dtype)
        positions = self._empty(size)
        if size:
            choose = self._choose_uniformly if rule.scores is None else self._choose_by_score
            choose(eligible, rule, indptr, positions)
        drawn = self._empty(size, dtype=self.dtype), self._empty(size, dtype=self.dtype)
        chosen = indptr, rows, eligible.starts, positions, *_gaps(eligible)
        types = {"Node": index.neighbors.dtype, "Edge": index.edge_ids.dtype}
        self._launch("gather", size, *chosen, index.neighbors, index.edge_ids, *drawn, **types)
        return Drawn(indptr.astype(self.dtype, copy=False), *drawn)

    def numbering(self, num_nodes: int, seeds: Array, roots: Array | None) -> Numbering:
        return CudaNumbering(num_nodes, seeds, roots, self.xp)

    def _count(self, eligible: Eligible, rule: HopRule) -> Array:
        """Return the row pointers."""
        counts, fanout = eligible.counts, rule.fanout if rule.fanout >= 0 else 2**63 - 1
        if rule.skips_zero_weights:
            counts = self._empty(len(counts))
            self._scored("count_positive", eligible, rule, 1 if rule.replaces else fanout, counts)
        if rule.replaces and fanout * len(counts) >= 2**63:  # the sum could overflow
            require_hop_fits(fanout * int(self.xp.count_nonzero(counts)), self.xp)
        taken = self._empty(len(counts) + 1)
        self._launch("count_taken", len(taken), counts, fanout, int(rule.replaces), taken)
        return self.xp.cumsum(taken)

    def _choose_uniformly(
        self, eligible: Eligible, rule: HopRule, indptr: Array, out: Array
    ) -> None:
        counts, rows, key = eligible.counts, len(eligible.counts), np.uint64(rule.key)
        if rule.fanout < 0:
            self._launch("take_all", len(out), indptr, rows, out)
        elif rule.replaces:
            self._launch("with_replacement", len(out), indptr, rows, counts, key, out)
        elif rule.fanout <= FEW:
            self._launch("floyd", rows, indptr, counts, key, out)
        else:
            sets = self.xp.zeros(2 * len(out), dtype=np.int64)
            self._launch("floyd_by_hash", rows, indptr, counts, key, out, sets)

    def _choose_by_score(
        self, eligible: Eligible, rule: HopRule, indptr: Array, out: Array
    ) -> None:
        key = np.uint64(rule.key)
        if rule.replaces:
            ends = self.xp.cumsum(eligible.counts)
            sold = self._empty(int(ends[-1]))
            self._scored("raffle", eligible, rule, indptr, key, ends, sold, out)
        else:
            keys = self._empty(len(out), dtype=np.float64)
            self._scored("lowest_keys", eligible, rule, indptr, key, int(rule.ranks), keys, out)

    def _scored(self, name: str, eligible: Eligible, rule: HopRule, *arguments: Any) -> None:
        """Launch a kernel that takes ``ROWS_WITH_SCORES``."""
        assert rule.scores is not None
        edge_ids, runs = eligible.index.edge_ids, (eligible.starts, eligible.counts)
        arguments = *runs, *_gaps(eligible), edge_ids, rule.scores, *arguments
        self._launch(name, len(runs[0]), *arguments, Edge=edge_ids.dtype, Score=rule.scores.dtype)


def _gaps(eligible: Eligible) -> tuple[Array, int]:
    """Return the gaps and their number. Where there are none, any array stands in unread."""
    return (eligible.starts, 0) if eligible.gaps is None else (eligible.gaps, len(eligible.gaps))


def _require_countable(count: int, dtype: Any) -> None:
    if dtype == np.int32 and count >= 2**31:
        raise refusal(
            "id-overflow",
            f"The batch would hold {count:,} entries, which int32 cannot count.",
            fixes=[Fix("Make the graph int64", 'graph.astype("int64")', {"id_dtype": "int64"})],
            argument="fanouts",
        )


class CudaNumbering(Numbering):
    """Hashes the known nodes and the drawn ones together; see ``numbering.cuh``."""

    def add(self, ids: Array, roots: Array | None) -> Array:
        xp, known, size, dtype = self.xp, len(self), len(ids), self.ids.dtype
        if not size:
            return ids
        total, run = known + size, partial(launch, xp, Id=dtype)
        _require_countable(total, dtype)
        firsts, is_new = xp.empty(size, dtype=np.int64), xp.empty(size, dtype=np.int64)
        owners = (0, firsts, firsts) if roots is None else (1, self.roots, roots)
        entries = known, self.ids, ids, *owners

        cells = xp.zeros(1 << (3 * total // 2).bit_length(), dtype=np.uint64)
        run("claim_cells", total, *entries, cells, np.uint64(len(cells) - 1), firsts)
        run("find_firsts", size, known, cells, firsts, is_new)
        new_so_far = xp.cumsum(is_new)

        local_ids, table_ids = xp.empty(size, dtype=dtype), xp.empty(total, dtype=dtype)
        table_roots = is_new if roots is None else xp.empty(total, dtype=np.int64)
        run(
            "assign_local_ids",
            total,
            *entries,
            firsts,
            new_so_far,
            local_ids,
            table_ids,
            table_roots,
        )
        count = known + int(new_so_far[-1])
        self.ids, self.roots = table_ids[:count], None if roots is None else table_roots[:count]
        return local_ids
