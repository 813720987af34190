"""What each strategy weighs or ranks edges by."""

import numpy as np

from workbench.findings import Fix, WorkbenchError, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, compact_dtype, frozen
from workbench.graph.sets import EdgeSet
from workbench.graph.types import opposite
from workbench.sampling.request import Request

_UNIFORM = Fix("Sample uniformly", 'strategy="uniform"', {"strategy": "uniform"})


def edge_scores(edges: EdgeSet, request: Request) -> Array | None:
    """Return a number for each edge id, or None if the draw is uniform.

    ``weighted`` and ``degree`` draw in proportion to it; ``topk`` and ``recent`` take the highest.
    """
    match request.strategy:
        case "uniform":
            return None
        case "degree":  # counted against the direction followed, so it is never 0
            back = opposite(request.direction)
            return edges.derived(
                ("degree scores", back), lambda: edges.degrees(back)[edges.ends(back)[0]]
            )
        case "recent":
            return time_ranks(edges)[1]
        case "topk" if edges.weights is None and not request.convention.topk_needs_weights:
            return edges.derived("equal scores", lambda: np.ones(edges.count, np.float32))
        case strategy:
            return edges.derived(("scores", strategy), lambda: _checked_weights(edges, strategy))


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
        if len(missing := np.flatnonzero(times != times)):
            message = f"There is no time on {plural(len(missing), 'edge')}: {listing(missing)}."
            raise refusal("invalid-times", message, edge_type=edges.type, edge_ids=missing)
        distinct, ranks = np.unique(times, return_inverse=True)
        return distinct, frozen(ranks, compact_dtype(len(distinct)))

    return edges.derived("time ranks", rank)


def _checked_weights(edges: EdgeSet, strategy: str) -> Array:
    if (weights := edges.weights) is None:
        raise refusal(
            "invalid-weights",
            f"The strategy {strategy!r} needs weights, but {_name(edges)} have none.",
            cause="A column is taken for weights only if it is named so, or chosen with weight=.",
            fixes=[_UNIFORM, Fix("Name the weight column", "graph = wb.load(path, weight=2)")],
            argument="strategy",
            edge_type=edges.type,
        )
    valid = weights == weights if strategy == "topk" else np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        raise _bad_weights(edges, weights, np.flatnonzero(~valid), strategy)
    return weights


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
        edges=np.stack([edges.src[bad], edges.dst[bad]], axis=1),
    )


def _name(edges: EdgeSet) -> str:
    return "the edges" if edges.type.relation == "edge" else f"the edges {edges.type}"
