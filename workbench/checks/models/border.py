"""Does the model see the batch's border? With every neighbor drawn, only those may count."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from workbench.batches.redrawing import with_rows
from workbench.batches.tensors import has_numeric_rows
from workbench.checks.models.depth import settle
from workbench.checks.models.model import Arguments
from workbench.checks.models.outputs import Outputs, percent, row_counts
from workbench.checks.models.probing import MOST_EDGES, Probe, Prober, UntestableError
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, places_in
from workbench.readers.framework_graphs import dense_numpy
from workbench.sampling import Sample
from workbench.sampling.request import ROWS

MOST_LAYERS = 48
"""How many layers are tried as the cause."""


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
    layers = _layers_at_fault(prober, pair, alone, joined)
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
        if exact := settle(prober, depth + 1, depth + 2):
            drawn = prober.outputs(prober.draw(exact.items, prober.whole(depth)))
            if drawn.differs_from(exact.outputs):
                error, seeds = drawn.error(exact.outputs), plural(len(exact.items), "seed")
                return error, (
                    f"the outputs of {seeds} differ from the whole graph's by {percent(error)}"
                )
    return None


def _layers_at_fault(prober: Prober, pair: Pair, alone: Outputs, joined: Outputs) -> list[str]:
    """In the larger batch, give one more layer at a time the rows that it had in the smaller.

    A layer is at fault if that moves the seeds' outputs, although those before it were replaced.
    """
    small, large = (_node_outputs(prober, probe) for probe in (pair.alone, pair.joined))
    patches: dict[CallKey, tuple[Array, Array]] = {}
    guilty = []
    for key, (node_type, rows) in small.items():
        if key not in large or len(patches) == MOST_LAYERS or not joined.differs_from(alone):
            continue
        ids = pair.alone.sample.batch.nodes[node_type].ids[: len(rows)]
        among = pair.joined.sample.batch.nodes[node_type].ids[: len(large[key][1])]
        places = places_in(among, ids)
        shared = among[places] == ids
        if np.allclose(large[key][1][places[shared]], rows[shared], rtol=alone.precision, atol=0):
            continue
        patches[key] = places[shared], rows[shared]
        patched = _run_patched(prober, pair.joined, patches).first(len(pair.items))
        if patched.differs_from(joined):
            guilty.append(key[0])
        joined = patched
    return [*dict.fromkeys(guilty)]


CallKey = tuple[str, int]
"""A layer's name, and how often it has been called before."""


def _numbered(calls: dict[str, int], name: str) -> CallKey:
    calls[name] = calls.get(name, -1) + 1
    return name, calls[name]


def _node_outputs(prober: Prober, probe: Probe) -> dict[CallKey, tuple[str, Array]]:
    """Return the output of each layer that takes and gives rows of nodes, inner layers first."""
    found: dict[CallKey, tuple[str, Array]] = {}
    calls: dict[str, int] = {}
    counts = _counts(probe.sample)

    def type_of(tensor: Any) -> str | None:
        types = [t for t in counts if has_numeric_rows(tensor) and len(tensor) in counts[t]]
        return types[0] if len(types) == 1 else None

    def note(name: str, arguments: Arguments, output: Any) -> None:
        key, given = _numbered(calls, name), [*arguments[0], *arguments[1].values()]
        tensors = [
            t for one in given for t in _parts(one) if "float" in str(getattr(t, "dtype", 0))
        ]
        if (node_type := type_of(output)) and tensors and type_of(tensors[0]):
            found[key] = node_type, np.array(dense_numpy(output))

    prober.call(probe, intercept=note)
    return found


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [*value.values()]
    return [*value] if isinstance(value, tuple | list) else [value]


def _counts(sample: Sample) -> dict[str, set[int]]:
    """Copies of a node cannot be matched by their id."""
    tables = sample.batch.nodes
    return {t: row_counts(sample, t) - {0} for t in tables if tables[t].roots is None}


def _run_patched(
    prober: Prober, probe: Probe, patches: Mapping[CallKey, tuple[Array, Array]]
) -> Outputs:
    calls: dict[str, int] = {}

    def patch(name: str, _: Arguments, output: Any) -> Any:
        key = _numbered(calls, name)
        return with_rows(output, *patches[key]) if key in patches else None

    return prober.outputs(probe, intercept=patch)
