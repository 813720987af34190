"""The strategies, and what each weighs or ranks edges by."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from workbench.findings import Fix, WorkbenchError, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, array_module, compact_dtype, frozen
from workbench.graph.ids import on_host, opposite
from workbench.graph.sets import EdgeSet

if TYPE_CHECKING:
    from workbench.engine.request import Request

_UNIFORM = Fix("Sample uniformly", 'strategy="uniform"', {"strategy": "uniform"})


class Strategy(NamedTuple):
    """A row draws in proportion to its edges' scores, or ranks them and takes the highest."""

    scores: Callable[[EdgeSet, Request], Array] | None
    """Returns a number for each edge id. None draws uniformly."""
    odds: str = ""
    """How a row draws, as the inspector says it."""
    unit: str = ""
    """What one score is called, where it means something to the reader."""
    ranks: bool = False
    column: Literal["weights", "times"] | None = None
    """What it reads of the edges. Only a weight may make a chance of 0."""


def _degrees(edges: EdgeSet, request: Request) -> Array:
    back = opposite(request.direction)  # against the direction followed, so it is never 0
    return edges.derived(("degree scores", back), lambda: edges.degrees(back)[edges.ends(back)[0]])


def _weights(edges: EdgeSet, request: Request) -> Array:
    if edges.weights is None and request.ranks and not request.convention.topk_needs_weights:
        return edges.derived("equal scores", lambda: edges.xp.ones(edges.count, "f4"))
    return edges.derived(
        ("scores", request.strategy), lambda: require_valid_weights(edges, request)
    )


STRATEGIES = {
    "uniform": Strategy(None),
    "weighted": Strategy(_weights, "in proportion to weight", "weight", column="weights"),
    "degree": Strategy(_degrees, "in proportion to the neighbor's degree", "degree"),
    "topk": Strategy(_weights, "heaviest first", "weight", ranks=True, column="weights"),
    "recent": Strategy(lambda e, _: time_ranks(e)[1], "newest first", ranks=True, column="times"),
}


def time_ranks(edges: EdgeSet) -> tuple[Array, Array]:
    """Return the distinct times in order, and each edge's place among them."""
    if (times := edges.times) is None:
        raise refusal(
            "invalid-times",
            f"Sampling by time needs a time on every edge, but {_name(edges)} have none.",
            fixes=[Fix("Name the time column", "graph = wb.load(path, time=2)"), _UNIFORM],
            edge_type=edges.type,
        )

    def rank() -> tuple[Array, Array]:
        if (times != times).any():
            missing = np.flatnonzero(on_host(times != times))
            message = f"There is no time on {plural(len(missing), 'edge')}: {listing(missing)}."
            raise refusal("invalid-times", message, edge_type=edges.type, edge_ids=missing)
        distinct, ranks = array_module(times).unique(times, return_inverse=True)
        return distinct, frozen(ranks, compact_dtype(len(distinct)))

    return edges.derived("time ranks", rank)


def require_valid_weights(edges: EdgeSet, request: Request) -> Array:
    """Return the weights, if they are there and the request's strategy can use them all."""
    strategy = request.strategy
    if (weights := edges.weights) is None:
        raise refusal(
            "invalid-weights",
            f"The strategy {strategy!r} needs weights, but {_name(edges)} have none.",
            cause="A column is taken for weights only if it is named so, or chosen with weight=.",
            fixes=[_UNIFORM, Fix("Name the weight column", "graph = wb.load(path, weight=2)")],
            argument="strategy",
            edge_type=edges.type,
        )
    valid = weights == weights if request.ranks else are_chances(weights)
    if not valid.all():
        raise _bad_weights(edges, on_host(weights), np.flatnonzero(on_host(~valid)), strategy)
    return weights


def are_chances(weights: Array) -> Array:
    return array_module(weights).isfinite(weights) & (weights >= 0)


def _bad_weights(edges: EdgeSet, weights: Array, bad: Array, strategy: str) -> WorkbenchError:
    shown = listing([f"edge {edge} has {weights[edge]:g}" for edge in bad[:3]])
    return refusal(
        "invalid-weights",
        f"The strategy {strategy!r} cannot use the weight of {plural(len(bad), 'edge')}: {shown}.",
        cause="A chance needs a finite weight of 0 or more; a ranking needs one that is not NaN.",
        fixes=[_UNIFORM, Fix("Zero them", "weights = np.nan_to_num(weights, posinf=0).clip(0)")],
        argument="weights",
        edge_type=edges.type,
        edge_ids=bad,
        edges=np.stack([on_host(end)[bad] for end in (edges.src, edges.dst)], axis=1),
    )


def _name(edges: EdgeSet) -> str:
    return "the edges" if edges.type.relation == "edge" else f"the edges {edges.type}"
