"""The edges of one row's node in the graph, and what became of each."""

from typing import Literal, NamedTuple

import numpy as np

from workbench.engine.request import INDUCED
from workbench.engine.samples import Hop
from workbench.graph.arrays import Array
from workbench.views.scene.messages import ChangeView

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


def candidates(hop: Hop, row: int, most: int, neighbor: int | None = None) -> list[Candidate]:
    """Return up to ``most`` of the node's edges, in stored order; a hub's drawn ones come too.

    Given a ``neighbor``, only the edges to it are returned.
    """
    if not degree(hop, row):
        return []
    edges, way, node = hop.graph.edge_sets[hop.edge_type], hop.batch.direction, hop.frontier[row]
    index, span = edges.index(way, by_time=_timed(hop)), slice(*hop.rows.indptr[row : row + 2])
    slots = slice(*index.spans(node))
    edge_ids = index.edge_ids[slots]
    edge_ids = (edge_ids if neighbor is None else edge_ids[index.neighbors[slots] == neighbor])[
        :most
    ]
    centers, others = edges.ends(way)
    drawn = hop.batch.nodes[hop.edge_type.ends(way)[1]].ids[hop.rows.neighbors[span]]
    ids = np.full(len(drawn), -1) if hop.rows.edge_ids is None else hop.rows.edge_ids[span]
    named = ids.clip(0, edges.count - 1)
    # A cell whose edge id is missing, or names another edge, is known by its neighbor alone.
    is_named = (ids == named) & (centers[named] == node) & (others[named] == drawn)
    own = ids[is_named][: most if neighbor is None else 0]
    edge_ids = np.concatenate([edge_ids, np.setdiff1d(own, edge_ids)])

    neighbors, found = others[edge_ids], []
    near = np.flatnonzero(np.isin(drawn, neighbors))
    for n, status in enumerate(_statuses(hop, row, edge_ids)):
        fits = np.where(is_named[near], ids[near] == edge_ids[n], drawn[near] == neighbors[n])
        columns = near[fits][:most].tolist()
        found.append(
            Candidate(int(edge_ids[n]), int(neighbors[n]), "drawn" if columns else status, columns)
        )
    return found


def ask_about(hop: Hop, row: int, neighbor: int) -> ChangeView:
    """Return the message that asks why a row did not draw a neighbor."""
    node = hop.edge_type.ends(hop.batch.direction)[0], int(hop.frontier[row])
    pinned = {"pinned": node, "pinned_row": row, "pinned_copy": int(hop.rows.frontier[row])}
    return {"type": "view", "changes": {**pinned, "asked": neighbor}}


def seed_time(hop: Hop, row: int) -> Array | None:
    """Return, as an array of one, the time that bounds a row."""
    if hop.request.seed_times is None:
        return None
    if hop.roots is None:  # without copies, only a seed's own row is known to be that seed's
        own = hop.request.seed_times.get(hop.edge_type.ends(hop.batch.direction)[0], np.empty(0))
        local_id = hop.rows.frontier[row]
        return own[[local_id]] if hop.number == 0 and local_id < len(own) else None
    return np.concatenate(list(hop.request.seed_times.values()))[[hop.roots[row]]]


def count_in_time(hop: Hop, row: int) -> int | None:
    """Return how many of the node's edges are early enough, if a time bounds the row."""
    edges, bound = hop.graph.edge_sets[hop.edge_type], seed_time(hop, row)
    if bound is None or edges.times is None or degree(hop, row) is None:
        return None
    index = edges.index(hop.batch.direction, by_time=True)
    edge_ids = index.edge_ids[slice(*index.spans(hop.frontier[row]))]
    return int(hop.request.in_time(edges.times[edge_ids], bound).sum())


def _timed(hop: Hop) -> bool:
    return hop.request.seed_times is not None


def _statuses(hop: Hop, row: int, edge_ids: Array) -> list[Status]:
    request, edges = hop.request, hop.graph.edge_sets[hop.edge_type]
    statuses = np.full(len(edge_ids), "not drawn", dtype=object)
    skips_zeros = request.skips_zero_weights(hop.fanout) and request.scheme != INDUCED
    if skips_zeros and edges.weights is not None:
        statuses[edges.weights[edge_ids] == 0] = "weight 0"
    if hop.edge_type in request.excluded:
        src, dst = request.excluded[hop.edge_type]
        centers, neighbors = (dst, src) if request.direction == "in" else (src, dst)
        barred = neighbors[centers == hop.frontier[row]]
        statuses[np.isin(edges.ends(request.direction)[1][edge_ids], barred)] = "excluded"
    if (bound := seed_time(hop, row)) is not None and edges.times is not None:
        statuses[~request.in_time(edges.times[edge_ids], bound)] = "too late"
    return statuses.tolist()
