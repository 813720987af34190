"""The schemes that the engine draws, and what each takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.engine import engine
from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.batch import Batch
from workbench.engine.hop import Hop
from workbench.engine.request import INDUCED, LABOR, LADIES, ROWS, WALKS, Request
from workbench.engine.schemes import labor, ladies, subgraphs, walks
from workbench.engine.schemes.thinning import Odds, draw_thinned
from workbench.engine.schemes.walked import Walked
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.graph.arrays import Array
from workbench.graph.core import Graph


class Scheme(NamedTuple):
    draw: Callable[[Graph, Request, ArrayBackend], Batch | Walked]
    backends: tuple[str, ...]
    odds: Callable[[Hop, int], Odds] | None = None
    """None for rows, whose draws ``contest`` replays."""
    edge_scales: Callable[[Hop], Array | None] = lambda _: None


def _row_scales(hop: Hop) -> Array | None:
    counts = np.diff(hop.rows.indptr)
    return 1 / np.repeat(counts, counts) if hop.request.strategy == "uniform" else None


BY_NAME = {
    ROWS: Scheme(engine.draw, ("numpy", "numba", "cupy"), edge_scales=_row_scales),
    INDUCED: Scheme(subgraphs.draw_induced, ("numpy", "numba"), subgraphs.odds),
    LABOR: Scheme(
        lambda graph, request, _: draw_thinned(graph, request, labor.keep),
        ("numpy",),
        labor.odds,
        labor.edge_scales,
    ),
    LADIES: Scheme(
        lambda graph, request, _: draw_thinned(graph, request, ladies.keep),
        ("numpy",),
        ladies.odds,
        ladies.edge_scales,
    ),
    WALKS: Scheme(walks.draw_walks, ("numpy", "numba"), walks.odds),
}


def edge_scales(hop: Hop) -> Array | None:
    scheme, request = BY_NAME.get(hop.request.scheme), hop.request
    is_known = request.scheme == ROWS or (hop.fanout is not None and not request.unknown_limit)
    is_known &= request.scheme == ROWS or bool(hop.graph.num_edges) or not hop.num_edges
    return scheme.edge_scales(hop) if scheme and is_known else None


def require_drawable(graph: Graph, request: Request) -> None:
    """Refuse a setting that the scheme would ignore."""
    scheme = request.scheme

    def refused(argument: str, reason: str, /, **instead: object) -> WorkbenchError:
        fixes = [Fix(f"Use {k}={v!r}", f"{k}={v!r}", instead) for k, v in instead.items()]
        message = f"The scheme {scheme!r} {reason}."
        return refusal("invalid-argument", message, fixes=fixes, argument=argument)

    if scheme != ROWS and request.convention.expands == "cells":
        raise refused(
            "like", f"cannot expand padding, as {request.convention.title} does", like="default"
        )
    if scheme in (LABOR, LADIES) and request.strategy != "uniform":
        raise refused("strategy", "sets its own chances", strategy="uniform")
    if scheme in (LABOR, LADIES, WALKS) and request.replace:
        raise refused("replace", "has no draw with replacement", replace=False)
    if scheme != WALKS:
        return
    if len(graph.edge_types) > 1 or len(graph.node_types) > 1:
        raise refused("graph", "needs one node type and one edge type: use graph.to_homogeneous()")
    if request.ranks:
        raise refused("strategy", "steps at random, so it cannot rank edges", strategy="uniform")
    if request.seed_times is not None or request.excluded:
        raise refused("seed_times", "takes no times and excludes no edges")
    if any(fanout != 1 for hop in request.hops for fanout in hop.values()):
        raise refused("fanouts", "takes one edge at each step", fanouts=[1] * len(request.hops))
