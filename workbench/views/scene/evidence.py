"""Where in a hop a finding points. The tables, the pictures and a click on it all ask here."""

from typing import NamedTuple

import numpy as np

from workbench.engine.backends.arrays import copy_of
from workbench.engine.samples import Hop
from workbench.findings import Diagnostic, Evidence
from workbench.graph.arrays import Array, pair_keys
from workbench.views.scene.paging import type_number

_NONE = np.empty(0, np.int64)


class Pointed(NamedTuple):
    rows: Array
    edges: Array
    """Positions among the hop's edges."""
    neighbors: Array
    """Positions whose neighbor has faulty features or labels."""
    centers: Array
    """Rows whose own node has."""


def pointed_at(found: Diagnostic, hop: Hop) -> Pointed:
    return copy_of([found, hop], "evidence", lambda: _pointed_at(found.evidence, hop))


def _pointed_at(evidence: Evidence, hop: Hop) -> Pointed:
    center_type, neighbor_type = hop.edge_type.ends(hop.batch.direction)
    rows, edges = _NONE, _edges(evidence, hop)
    if evidence.hop == hop.number - 1 and (grown := evidence.details.get("grown_rows")):
        rows = np.array(grown)  # they expand the padding that the finding is about
        edges = np.flatnonzero(
            np.repeat(np.isin(np.arange(len(hop.frontier)), rows), np.diff(hop.rows.indptr))
        )
    elif (
        evidence.hop == hop.number
        and evidence.edge_type in (None, hop.edge_type)
        and evidence.node_type in (None, center_type)
    ):
        rows = np.array(evidence.rows, np.int64)

    def with_data(node_type: str, local_ids: Array) -> Array:
        if "tensor" not in evidence.details or evidence.node_type != node_type:
            return _NONE
        return np.flatnonzero(np.isin(hop.batch.nodes[node_type].ids, evidence.nodes)[local_ids])

    nodes = with_data(neighbor_type, hop.rows.neighbors), with_data(center_type, hop.rows.frontier)
    return Pointed(rows[rows < len(hop.rows.frontier)], edges, *nodes)


def _edges(evidence: Evidence, hop: Hop) -> Array:
    if "places" in evidence.details:
        here = [hop.number, type_number(hop)]
        return np.array(
            [at for *place, at in evidence.details["places"] if place == here], np.int64
        )
    if evidence.edge_type not in (None, hop.edge_type) or not (evidence.edges or evidence.edge_ids):
        return _NONE
    by_id = np.isin(hop.sparse_edges.edge_ids, evidence.edge_ids)
    if not evidence.edges:
        return np.flatnonzero(by_id)
    src, dst = np.array(evidence.edges).T
    hits = np.isin(pair_keys(hop.src, hop.dst, 2**32), pair_keys(src, dst, 2**32))
    names_each = len(evidence.edge_ids) == len(evidence.edges) and hop.edge_ids is not None
    if names_each and hop.request.seed_times is not None:  # the pair's other meetings are history
        hits &= by_id
    return np.flatnonzero(hits)
