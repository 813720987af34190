"""Does the model see the batch's border? With every neighbor drawn, only those may count."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from workbench.checks.models.depth import settle
from workbench.checks.models.isolating import first_to_mix, reading_other_edges
from workbench.checks.models.outputs import percent
from workbench.checks.models.probing import MOST_EDGES, Probe, Prober, UntestableError
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.sampling.request import ROWS


class Pair(NamedTuple):
    """The same seeds with every neighbor: by themselves, and first in a larger batch."""

    items: Array
    alone: Probe
    joined: Probe


def draw_pair(prober: Prober, depth: int) -> Pair:
    is_layered = prober.redraw.is_layered
    fitting = prober.seeds_that_fit(depth, thin=0 if is_layered else 1)
    items, others = np.array_split(fitting, 2)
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


def check_border(prober: Prober, pair: Pair, depth: int, *, mixes: bool) -> Diagnostic | None:
    count, alone = len(pair.items), prober.outputs(pair.alone)
    joined = prober.outputs(pair.joined).first(count)
    if not joined.differs_from(alone):
        return None
    again = prober.outputs(prober.draw(pair.items, prober.whole(depth)))
    if again.differs_from(alone) and not (prober.redraw.of_links and _is_as_stored(prober, pair)):
        raise UntestableError("two draws of every neighbor differ, as with a random transform")
    if mixes:
        layers = first_to_mix(prober, pair.alone, pair.joined, alone.precision)
    else:
        layers = reading_other_edges(prober, pair.alone, pair.joined, alone)
    error, message = _size(prober, depth, mixes) or (
        alone.error(joined),
        f"the outputs of {plural(count, 'seed')} change by {percent(alone.error(joined))} "
        "when their batch grows",
    )
    who = listing(map(prober.model.title_of, layers)) or "the model"
    if mixes:
        cause = f"In {who}, a node's row depends on rows that no edge joins it to."
        fix = Fix("Normalize each row by itself, or by running statistics", "LayerNorm(width)")
    else:
        cause = (
            f"In {who}, a node's row depends on which other edges the batch holds. That is the "
            "mark of normalizing by degrees that are counted in the batch."
        )
        code = prober.redraw.request.convention.normalizes_with
        fix = Fix("Normalize by the whole graph's degrees", code)
    return finding(
        "batch-dependent-output",
        f"With every neighbor drawn, {message}.",
        cause=cause,
        fixes=[fix],
        details={"error": error, "layers": layers},
    )


def _is_as_stored(prober: Prober, pair: Pair) -> bool:
    """Whether nothing but its negatives can differ between two draws of a link batch."""
    sample = prober.reference.sample_of(pair.alone.batch, spot_check=True)
    changed = any("differs" in tensor.not_compared for tensor in sample.batch.tensors)
    return sample.request.scheme == ROWS and not changed


def _size(prober: Prober, depth: int, mixes: bool) -> tuple[float, str] | None:
    """Measure against the whole graph's outputs, where a deeper batch gives those."""
    request = prober.redraw.request
    if mixes or prober.redraw.is_layered or request.sampler.get("timed"):
        return None
    with suppress(UntestableError):
        if settled := settle(prober, depth + 1, depth + 2):
            drawn, exact = (
                prober.outputs(prober.draw(settled.items, prober.whole(hops)))
                for hops in (depth, settled.depth)
            )
            if drawn.differs_from(exact):
                error, seeds = drawn.error(exact), plural(len(settled.items), "seed")
                return error, (
                    f"the outputs of {seeds} differ from the whole graph's by {percent(error)}"
                )
    return None
