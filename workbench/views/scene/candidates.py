"""The edges of one row's node in the graph, and what became of each."""

from typing import Literal, NamedTuple

import numpy as np

from workbench.graph.arrays import Array
from workbench.sampling.hop import Hop

Status = Literal["drawn", "not drawn", "too late", "excluded", "weight 0"]


class Candidate(NamedTuple):
    edge_id: int
    neighbor: int
    status: Status
    columns: list[int]
    """The cells of the row that drew it."""


def degree(hop: Hop, row: int) -> int | None:
    """Return how many edges the row's node has; None where the graph does not know the node."""
    edges, node = hop.graph.edge_sets[hop.edge_type], int(hop.frontier[row])
    if not (edges.count and 0 <= node < edges.shape[hop.batch.direction == "in"]):
        return None if hop.num_edges or edges.count else 0
    index = edges.index(hop.batch.direction, by_time=_timed(hop))
    return int(index.degrees(node))


def candidates(hop: Hop, row: int, most: int) -> list[Candidate]:
    """Return up to ``most`` of the node's edges, in stored order; a hub's drawn ones come too."""
    if not (count := degree(hop, row)):
        return []
    edges, way, node = hop.graph.edge_sets[hop.edge_type], hop.batch.direction, hop.frontier[row]
    index, span = edges.index(way, by_time=_timed(hop)), slice(*hop.rows.indptr[row : row + 2])
    edge_ids = index.edge_ids[index.spans(node)[0] :][: min(count, most)]
    if hop.rows.edge_ids is None:
        drawn = hop.batch.nodes[hop.edge_type.ends(way)[1]].ids[hop.rows.neighbors[span]]
    else:
        drawn = hop.rows.edge_ids[span]
        own = drawn[:most]
        own = own[(own >= 0) & (own < edges.count)]
        beyond = np.setdiff1d(own[edges.ends(way)[0][own] == node], edge_ids)
        edge_ids = np.concatenate([edge_ids, beyond])

    neighbors, drawn = edges.ends(way)[1][edge_ids], drawn[:4096]
    found = []
    for edge_id, neighbor, status in zip(
        edge_ids.tolist(), neighbors.tolist(), _statuses(hop, row, edge_ids), strict=True
    ):
        columns = np.flatnonzero(drawn == (neighbor if hop.rows.edge_ids is None else edge_id))
        found.append(
            Candidate(
                edge_id, neighbor, "drawn" if len(columns) else status, columns[:most].tolist()
            )
        )
    return found


def seed_time(hop: Hop, row: int) -> Array | None:
    """Return, as an array of one, the time that bounds a row."""
    if hop.request.seed_times is None or hop.roots is None:
        return None
    return np.concatenate(list(hop.request.seed_times.values()))[[hop.roots[row]]]


def _timed(hop: Hop) -> bool:
    return hop.request.seed_times is not None


def _statuses(hop: Hop, row: int, edge_ids: Array) -> list[Status]:
    request, edges = hop.request, hop.graph.edge_sets[hop.edge_type]
    statuses = np.full(len(edge_ids), "not drawn", dtype=object)
    if request.skips_zero_weights(hop.fanout) and edges.weights is not None:
        statuses[edges.weights[edge_ids] == 0] = "weight 0"
    if hop.edge_type in request.excluded:
        src, dst = request.excluded[hop.edge_type]
        centers, neighbors = (dst, src) if request.direction == "in" else (src, dst)
        barred = neighbors[centers == hop.frontier[row]]
        statuses[np.isin(edges.ends(request.direction)[1][edge_ids], barred)] = "excluded"
    if (bound := seed_time(hop, row)) is not None and edges.times is not None:
        statuses[~request.in_time(edges.times[edge_ids], bound)] = "too late"
    return statuses.tolist()
