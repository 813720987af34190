"""The ways in which an output can depend on its batch, each with its fixes."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.checks.models.probing import Prober
from workbench.findings import Fix
from workbench.findings.words import listing, plural


class Dependence(NamedTuple):
    text: str
    fixes: Sequence[Fix]
    layers: Sequence[str] = ()


BACKWARDS = Dependence(
    "Messages flow against the batch's edges, so a seed hears from the nodes that drew it.",
    [Fix("Pass the edges as the batch has them; reverse them in the graph, before the loader")],
)
ORDER = Dependence(
    "They also change when the same nodes and edges come in another order. Either rows are "
    "picked by the wrong positions, as when a table of the whole graph is read by local ids, or "
    "neighbors are aggregated in their order, as by an LSTM.",
    [
        Fix(
            "Read a table by global ids",
            "table[batch.n_id]  # of edges: batch.e_id; in DGL: dgl.NID",
        ),
        Fix("Or aggregate in a way that ignores the order, such as a mean or a maximum"),
    ],
)
TRANSFORM = Dependence(
    "The loader gives a node other features in another batch, as a transform does that computes "
    "them from the batch.",
    [Fix("Compute them once on the whole graph, before the loader is made")],
)


def mixing(prober: Prober, layers: Sequence[str]) -> Dependence:
    text = f"{_a_row(prober, layers)} depends on rows that no edge joins it to."
    code = 'torch.nn.LayerNorm(width)  # PyG\'s LayerNorm needs mode="node"'
    fixes = [
        Fix("If that is a norm, normalize each row by itself or by running statistics", code),
        Fix("If it pools or attends over the batch, do so only along edges"),
    ]
    return Dependence(text, fixes, layers)


def degrees(prober: Prober, layers: Sequence[str]) -> Dependence:
    text = (
        f"{_a_row(prober, layers)} depends on what else the batch holds. "
        "The usual cause is normalizing by degrees that are counted in the batch."
    )
    code = prober.redraw.request.convention.normalizes_with
    return Dependence(text, [Fix("Normalize by the whole graph's degrees", code)], layers)


def degrees_or_hops(prober: Prober, depth: int) -> Dependence:
    text = (
        f"Either the model reads more than {plural(depth, 'hop')}, or it normalizes by degrees "
        "that are counted in the batch. No batch of this graph told the two apart."
    )
    code = prober.redraw.request.convention.normalizes_with
    degrees = Fix("If it counts degrees, use the whole graph's", code)
    return Dependence(text, [Fix("Draw more hops"), degrees])


def _a_row(prober: Prober, layers: Sequence[str]) -> str:
    who = listing(map(prober.model.title_of, layers))
    return f"In {who}, a node's row" if who else "A node's row"
