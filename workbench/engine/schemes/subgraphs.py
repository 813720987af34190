"""Induced subgraphs: every eligible edge among some nodes.

The nodes are drawn in rows, as in ShaDow, or given. The subgraph is then listed outward from the
seeds, each node once. So it has one hop more than it has fanouts: that of the farthest nodes.
"""

from dataclasses import replace

import numpy as np

from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.batch import Batch, NodeTable
from workbench.engine.engine import draw
from workbench.engine.fanouts import ALL
from workbench.engine.hop import Hop
from workbench.engine.request import ROWS, Request
from workbench.engine.schemes.thinning import Odds, Offer, draw_thinned
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.core import Graph


def draw_induced(graph: Graph, request: Request, backend: ArrayBackend) -> Batch:
    members = draw(graph, replace(request, scheme=ROWS), backend).nodes

    def is_inside(offer: Offer) -> Array:
        table = members[offer.edge_type.ends(request.direction)[1]]
        return holds(table, offer.neighbors, offer.roots)

    every_edge = dict.fromkeys(graph.edge_types, ALL)
    fanouts = (every_edge,) * (len(request.fanouts) + 1)
    return draw_thinned(graph, replace(request, fanouts=fanouts), is_inside)


def holds(table: NodeTable, nodes: Array, roots: Array | None) -> Array:
    """Whether the table has each node; where seeds have their own copies, under that root."""
    if table.roots is None or roots is None:
        return np.isin(nodes, table.ids)
    return np.isin(pair_keys(roots, nodes, 2**32), pair_keys(table.roots, table.ids, 2**32))


def odds(hop: Hop, row: int) -> Odds:
    return Odds(
        "as a row takes every edge within the subgraph",
        lambda _: None,
        lambda _: "Its node is not in the subgraph.",
    )
