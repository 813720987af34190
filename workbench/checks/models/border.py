"""Does the model see the batch's border? With every neighbor drawn, only those may count."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.checks.models.depth import MixesRowsError, ReadsBackwardsError, settle
from workbench.checks.models.isolating import first_to_mix, reading_other_edges
from workbench.checks.models.outputs import Outputs, percent
from workbench.checks.models.probing import MOST_EDGES, Probe, Prober, UntestableError
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.sampling.request import ROWS

FEWEST_ALONE = 16


class Dependence(NamedTuple):
    text: str
    fix: Fix
    layers: Sequence[str] = ()


_BACKWARDS = Dependence(
    "Messages flow against the batch's edges, so a seed hears from the nodes that drew it.",
    Fix("Pass the edges as the batch has them; reverse them in the graph, before the loader"),
)
_LOCAL_IDS = Dependence(
    "They also change with the seeds' order, as when a table of the whole graph is read by "
    "positions in the batch.",
    Fix("Read it by global ids", "table[batch.n_id]  # of edges: batch.e_id; in DGL: dgl.NID"),
)


class Pair(NamedTuple):
    """The same seeds with every neighbor: by themselves, and first in a larger batch."""

    items: Array
    alone: Probe
    joined: Probe


def draw_pair(prober: Prober, depth: int) -> Pair:
    is_layered = prober.redraw.is_layered
    fitting = prober.seeds_that_fit(depth, thin=0 if is_layered else 1)
    count = min(-(-len(fitting) // 2), max(prober.redraw.batch_size, FEWEST_ALONE))
    items, others = fitting[:count], fitting[count:]
    if is_layered and prober.redraw.of_links:
        items, others = _apart(prober, fitting, depth)
    if is_layered and not len(others):
        raise UntestableError("no two seeds fit in one batch with all their neighbors")
    larger = prober.whole(depth, thin=0 if is_layered else 1)
    joined = prober.draw(np.concatenate([items, others]), larger)
    return Pair(items, prober.draw(items, prober.whole(depth)), joined)


def _apart(prober: Prober, links: Array, depth: int) -> tuple[Array, Array]:
    """Return some links, and others far from them.

    A link may be left out of its batch, which rightly changes what the nodes near it compute.
    """
    count = len(links)
    while True:
        count = max(count // 2, 1)
        expanded, others = (
            prober.neighborhoods.expanded(links[:count], depth, MOST_EDGES),
            links[count:],
        )
        assert expanded
        touches = [expanded[node_type][ids[others]] for node_type, ids in prober.redraw.ends]
        if len(others := others[~np.any(touches, axis=0)]) >= count or count == 1:
            return links[:count], others


def check_border(
    prober: Prober, pair: Pair, depth: int, *, mixes: MixesRowsError | None
) -> Diagnostic | None:
    count, alone = len(pair.items), prober.outputs(pair.alone)
    joined = prober.outputs(pair.joined).first(count)
    if not joined.differs_from(alone):
        return None
    again = prober.outputs(prober.draw(pair.items, prober.whole(depth)))
    if again.differs_from(alone) and not (prober.redraw.of_links and _is_as_stored(prober, pair)):
        raise UntestableError("two draws of every neighbor differ, as with a random transform")
    error, seeds = alone.error(joined), plural(count, "seed")
    message = f"the outputs of {seeds} change by {percent(error)} when their batch grows"
    if isinstance(mixes, ReadsBackwardsError):
        cause = _BACKWARDS
    elif not again.differs_from(alone) and _minds_the_order(prober, pair, depth, alone):
        cause = _LOCAL_IDS
    elif mixes:
        cause = _mixing(prober, pair, alone)
    else:
        cause = _degrees(prober, pair, alone)
        error, message = _size(prober, depth) or (error, message)
    return finding(
        "batch-dependent-output",
        f"With every neighbor drawn, {message}.",
        cause=cause.text,
        fixes=[cause.fix],
        details={"error": error, "layers": [*cause.layers]},
    )


def _minds_the_order(prober: Prober, pair: Pair, depth: int, alone: Outputs) -> bool:
    """The same seeds in reverse have the same nodes and edges, under other local ids."""
    turned = prober.outputs(prober.draw(pair.items[::-1], prober.whole(depth)))
    return replace(turned, values=turned.values[::-1]).differs_from(alone)


def _mixing(prober: Prober, pair: Pair, alone: Outputs) -> Dependence:
    layers = first_to_mix(prober, pair.alone, pair.joined, alone.precision)
    text = f"In {_who(prober, layers)}, a node's row depends on rows that no edge joins it to."
    code = 'torch.nn.LayerNorm(width)  # PyG\'s LayerNorm needs mode="node"'
    return Dependence(
        text, Fix("Normalize each row by itself, or by running statistics", code), layers
    )


def _degrees(prober: Prober, pair: Pair, alone: Outputs) -> Dependence:
    layers = reading_other_edges(prober, pair.alone, pair.joined, alone)
    text = (
        f"In {_who(prober, layers)}, a node's row depends on which other edges the batch holds. "
        "That is the mark of normalizing by degrees that are counted in the batch."
    )
    code = prober.redraw.request.convention.normalizes_with
    return Dependence(text, Fix("Normalize by the whole graph's degrees", code), layers)


def _who(prober: Prober, layers: Sequence[str]) -> str:
    return listing(map(prober.model.title_of, layers)) or "the model"


def _is_as_stored(prober: Prober, pair: Pair) -> bool:
    """Whether nothing but its negatives can differ between two draws of a link batch."""
    sample = prober.reference.sample_of(pair.alone.batch, spot_check=True)
    changed = any("differs" in tensor.not_compared for tensor in sample.batch.tensors)
    return sample.request.scheme == ROWS and not changed


def _size(prober: Prober, depth: int) -> tuple[float, str] | None:
    """Measure against the whole graph's outputs, where a deeper batch gives those."""
    request = prober.redraw.request
    if prober.redraw.is_layered or request.sampler.get("timed"):
        return None
    with suppress(UntestableError):
        if settled := settle(prober, depth + 1, depth + 2):
            drawn, exact = prober.shallow_and_deep(settled.items, depth, settled.depth)
            if drawn.differs_from(exact):
                error, seeds = drawn.error(exact), plural(len(exact.values), "seed")
                return error, (
                    f"the outputs of {seeds} differ from the whole graph's by {percent(error)}"
                )
    return None
