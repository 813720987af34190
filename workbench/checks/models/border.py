"""Does the model see the batch's border? With every neighbor drawn, only those may count."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from workbench.checks.models.dependence import (
    BACKWARDS,
    ORDER,
    TRANSFORM,
    degrees,
    degrees_or_hops,
    mixing,
)
from workbench.checks.models.depth import MixesRowsError, ReadsBackwardsError, settle
from workbench.checks.models.isolating import features_cause_it, first_to_mix, reading_other_edges
from workbench.checks.models.outputs import Outputs, percent
from workbench.checks.models.probing import MOST_EDGES, Probe, Prober, UntestableError
from workbench.engine.request import ROWS
from workbench.findings import Diagnostic, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array

FEWEST_ALONE = 16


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
    prober: Prober, pair: Pair, depth: int, *, mixes: MixesRowsError | None, knows_hops: bool
) -> Diagnostic | None:
    """``knows_hops`` says that the model reads the features of no more than ``depth`` hops."""
    items, small, large = pair
    count, alone = len(items), prober.outputs(small)
    joined = prober.outputs(large).first(count)
    if not joined.differs_from(alone):
        return None
    again = prober.draw(items, prober.whole(depth))
    is_repeatable = not prober.outputs(again).differs_from(alone)
    is_reordered = not is_repeatable and _differ_only_in_order(prober, small, again)
    if not (is_repeatable or is_reordered or _differ_only_in_negatives(prober, small)):
        raise UntestableError("two draws of every neighbor differ, as with a random transform")
    error, seeds = alone.error(joined), plural(count, "seed")
    message = f"the outputs of {seeds} change by {percent(error)} when their batch grows"
    if isinstance(mixes, ReadsBackwardsError):
        cause = BACKWARDS
    elif features_cause_it(prober, small, large, joined):
        cause = TRANSFORM
    elif is_reordered or (is_repeatable and _minds_the_order(prober, pair, depth, alone)):
        cause = ORDER
    elif mixes:
        cause = mixing(prober, first_to_mix(prober, small, large))
    else:
        if knows_hops or prober.redraw.is_layered:
            cause = degrees(prober, reading_other_edges(prober, small, large, alone))
        else:
            cause = degrees_or_hops(prober, depth)
        error, message = _size(prober, depth) or (error, message)
    return finding(
        "batch-dependent-output",
        f"With every neighbor drawn, {message}.",
        cause=cause.text,
        fixes=cause.fixes,
        details={"error": error, "layers": [*cause.layers]},
    )


def _minds_the_order(prober: Prober, pair: Pair, depth: int, alone: Outputs) -> bool:
    """The same seeds in reverse have the same nodes and edges, under other local ids."""
    turned = prober.outputs(prober.draw(pair.items[::-1], prober.whole(depth)))
    return turned.rows(slice(None, None, -1)).differs_from(alone)


def _differ_only_in_order(prober: Prober, first: Probe, second: Probe) -> bool:
    """DGL may number the nodes of one neighborhood differently from draw to draw."""
    tensors = prober.reference.sample_of(first.batch, spot_check=True).batch.tensors
    if any(tensor.not_compared or tensor.findings for tensor in tensors):
        return False
    return _edges_of(first) == _edges_of(second)


def _edges_of(probe: Probe) -> list[bytes]:
    """Return each hop's edges of each type by their global ids, in one order."""
    parts = (hop[edge_type] for hop in probe.sample.hops for edge_type in hop)
    pairs = (np.c_[part.src, part.dst] for part in parts)
    return [ends[np.lexsort(ends.T)].tobytes() for ends in pairs]


def _differ_only_in_negatives(prober: Prober, probe: Probe) -> bool:
    """Whether it is a link batch, in two draws of which nothing else can differ."""
    if not prober.redraw.of_links:
        return False
    sample = prober.reference.sample_of(probe.batch, spot_check=True)
    changed = any(tensor.is_altered for tensor in sample.batch.tensors)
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
