"""Sort the rows of many batches into tables: one for each hop and law."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from workbench._forking import cached_property
from workbench.checks.sampler.cases import Case
from workbench.checks.sampler.laws import Law
from workbench.checks.sampler.worker import HopRows
from workbench.engine.request import Request
from workbench.graph.arrays import Array, pair_keys

_shared_law = lru_cache(256)(Law)  # a law keeps what it has computed


@dataclass(frozen=True, eq=False)
class DrawTable:
    """Rows that should be independent draws by one law."""

    law: Law
    hop: int
    nodes: Array
    """``(calls, rows)``: the node that each row expands."""
    drawn: Array
    """``(calls, rows, fanout)``: the positions that each row drew, sorted."""
    neighbors: Array
    """The first row's neighbor at each position, to name it by."""

    @property
    def title(self) -> str:
        return f"degree {self.law.degree}, fanout {self.law.fanout}, hop {self.hop + 1}"

    def by_node(self) -> "DrawTable":
        """Return the table with each call's rows in order of node id."""
        cells = np.arange(len(self.nodes))[:, None], np.argsort(self.nodes, axis=1)
        return replace(self, nodes=self.nodes[cells], drawn=self.drawn[cells])

    @property
    def rows(self) -> Array:
        return self.drawn.reshape(-1, self.law.fanout)

    @cached_property
    def counts(self) -> Array:
        """``(calls, rows, degree)``: in how many of a row's trials each neighbor came up."""
        rows, degree = self.rows, self.law.degree
        cells = (np.arange(len(rows))[:, None] * degree + rows).ravel()
        counts = np.bincount(cells, minlength=len(rows) * degree).reshape(*self.nodes.shape, degree)
        return np.minimum(counts, self.law.trials_per_row).astype(np.int16)

    @cached_property
    def outcomes(self) -> Array:
        """``(calls, rows)``: a hash that is equal where two rows drew the same positions."""
        return hashed(self.drawn)


def hashed(rows: Array) -> Array:
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[-1], dtype=np.uint64)
    return rows.astype(np.uint64) @ factors


def tabulate(case: Case, request: Request, batches: Sequence[Sequence[HopRows]]) -> list[DrawTable]:
    """Return the tables of batches that passed the audit, leaving out rows that had no choice."""
    edges_of = _edges_by_node(case)
    keys = pair_keys(case.centers, case.neighbors, case.num_nodes)
    keys, first_edges = np.unique(keys, return_index=True)
    places = np.zeros(len(case.centers), dtype=np.int64)
    for edges in edges_of.values():
        places[edges] = np.arange(len(edges))

    tables = []
    for hop, fanout in enumerate(case.fanouts):
        for law, members in _laws(case, request, edges_of, fanout):
            found = [_rows_of(batch[hop], members, fanout) for batch in batches]
            if width := min(len(nodes) for nodes, _ in found):
                nodes, ids = (
                    np.stack([part[:width] for part in p]) for p in zip(*found, strict=True)
                )
                wanted = pair_keys(nodes[..., None], ids, case.num_nodes)
                drawn = np.sort(places[first_edges[np.searchsorted(keys, wanted)]])
                tables.append(
                    DrawTable(law, hop, nodes, drawn, case.neighbors[edges_of[nodes[0, 0]]])
                )
    return tables


def _edges_by_node(case: Case) -> dict[int, list[int]]:
    edges_of = defaultdict(list)
    for edge, node in enumerate(case.centers.tolist()):
        edges_of[node].append(edge)
    return edges_of


def _laws(
    case: Case, request: Request, edges_of: dict[int, list[int]], fanout: int
) -> Iterator[tuple[Law, Array]]:
    """Yield each law by which some nodes draw, with a mask of those nodes."""
    scores = request.scores(case.graph(request).edge_set())
    scores = np.ones(len(case.centers)) if scores is None else scores

    nodes_by_shape = defaultdict(list)
    for node, edges in edges_of.items():
        first: dict[int, int] = {}
        neighbors = case.neighbors[edges].tolist()
        positions = tuple(first.setdefault(n, place) for place, n in enumerate(neighbors))
        nodes_by_shape[positions, tuple(scores[edges].tolist())].append(node)

    for (positions, weights), nodes in nodes_by_shape.items():
        if np.count_nonzero(weights) > (1 if request.replace else fanout):
            members = np.zeros(case.num_nodes, dtype=bool)
            members[nodes] = True
            yield _shared_law(positions, weights, fanout, request.replace), members


def _rows_of(hop: HopRows, members: Array, fanout: int) -> tuple[Array, Array]:
    rows = np.flatnonzero(members[hop.frontier] & (np.diff(hop.indptr) == fanout))
    return hop.frontier[rows], hop.neighbors[hop.indptr[rows, None] + np.arange(fanout)]
