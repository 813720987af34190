"""Find the layer that makes a seed's output differ between a small batch and a large one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.batches.redrawing import with_rows
from workbench.batches.tensors import has_numeric_rows
from workbench.checks.models.calling import leaves
from workbench.checks.models.model import Arguments
from workbench.checks.models.outputs import Outputs, row_counts
from workbench.checks.models.probing import Probe, Prober
from workbench.graph.arrays import Array, places_in
from workbench.readers.framework_graphs import dense_numpy

MOST_LAYERS = 48
"""How many layers are tried as the cause."""

LayerCall = tuple[str, int]
"""A layer's name, and the number of its call."""


class LayerRows(NamedTuple):
    """The output of a layer that takes and gives rows of nodes."""

    ids: Array
    values: Array
    seeds: int
    takes_more: bool
    """It was given something beside those rows, such as the edges."""


def first_to_mix(prober: Prober, small: Probe, large: Probe, precision: float) -> list[str]:
    """The seeds have all their neighbors in both batches, so no right layer changes their rows."""
    for (name, _), rows, places, others in _matched(prober, small, large):
        seeds = slice(rows.seeds)
        here, there = (Outputs(v, precision) for v in (rows.values[seeds], others[places[seeds]]))
        if rows.seeds and here.differs_from(there):
            return [name]
    return []


def reading_other_edges(prober: Prober, small: Probe, large: Probe, alone: Outputs) -> list[str]:
    """In the large batch, give one more layer at a time the rows that it had in the small one.

    A layer is at fault if that moves the seeds' outputs, although those before it were replaced.
    """
    count, guilty = len(alone.values), []
    patches: dict[LayerCall, tuple[Array, Array]] = {}
    before = prober.outputs(large).first(count)
    for call, rows, places, _ in _matched(prober, small, large):
        if len(patches) == MOST_LAYERS or not before.differs_from(alone):
            break
        if rows.takes_more:
            patches[call] = places[places >= 0], rows.values[places >= 0]
            after = _run_patched(prober, large, patches).first(count)
            guilty += [call[0]] * after.differs_from(before)
            before = after
    return [*dict.fromkeys(guilty)]


def _matched(
    prober: Prober, small: Probe, large: Probe
) -> Iterator[tuple[LayerCall, LayerRows, Array, Array]]:
    """Yield a layer's rows on the small batch, their places or -1, and its rows on the large."""
    others = _node_rows(prober, large)
    for call, rows in _node_rows(prober, small).items():
        if other := others.get(call):
            places = places_in(other.ids, rows.ids)
            yield call, rows, np.where(other.ids[places] == rows.ids, places, -1), other.values


def _node_rows(prober: Prober, probe: Probe) -> dict[LayerCall, LayerRows]:
    """An inner layer comes before the one that holds it. Copies of a node cannot be matched."""
    found: dict[LayerCall, LayerRows] = {}
    calls, tables = Counter[str](), probe.sample.batch.nodes
    counts = {t: row_counts(probe.sample, t) - {0} for t in tables if tables[t].roots is None}

    def type_of(tensor: Any) -> str | None:
        types = [t for t in counts if has_numeric_rows(tensor) and len(tensor) in counts[t]]
        return types[0] if len(types) == 1 else None

    def note(name: str, arguments: Arguments, output: Any) -> None:
        calls[name] += 1
        given = [part for _, part in leaves(arguments) if part is not None]
        floats = [part for part in given if "float" in str(getattr(part, "dtype", ""))]
        if (node_type := type_of(output)) and floats and type_of(floats[0]):
            table, values = tables[node_type], np.array(dense_numpy(output))
            rows = LayerRows(table.ids[: len(values)], values, table.num_seeds, len(given) > 1)
            found[name, calls[name]] = rows

    prober.call(probe, intercept=note)
    return found


def _run_patched(
    prober: Prober, probe: Probe, patches: Mapping[LayerCall, tuple[Array, Array]]
) -> Outputs:
    calls = Counter[str]()

    def patch(name: str, _: Arguments, output: Any) -> Any:
        calls[name] += 1
        rows = patches.get((name, calls[name]))
        return rows and with_rows(output, *rows)

    return prober.outputs(probe, intercept=patch)
