"""Find what makes a seed's output differ between a small batch and a large one.

The finding names the first layer whose output differs, although its input does not.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.experiments.experiment import Experiment
from workbench.checks.experiments.outputs import MARGIN, RERUNS, Outputs, Tolerance
from workbench.graph.arrays import Array, places_in
from workbench.io.frameworks import dense_numpy
from workbench.job.batch.formats import Edit, with_rows
from workbench.job.batch.tensors import has_numeric_rows, leaves
from workbench.job.model import Arguments
from workbench.job.step import Step

MOST_LAYERS = 48
"""How many layers are tried as the cause."""
LayerCall = tuple[str, int]
"""A layer's name, and the number of its call."""


class RowsById(NamedTuple):
    """A tensor with a row for each of a batch's first nodes of one type."""

    ids: Array
    values: Array

    @classmethod
    def of(cls, tensor: Any, step: Step, node_type: str, only_seeds: bool = False) -> "RowsById":
        table = step.sample.batch.nodes[node_type]
        values = np.array(dense_numpy(tensor)[: table.num_seeds if only_seeds else None])
        return cls(table.ids[: len(values)], values)

    def placed_in(self, other: "RowsById") -> tuple[Array, Array]:
        """Return where ``other`` has these nodes, and their values here."""
        if not len(other.ids):
            return other.ids, other.values
        places = places_in(other.ids, self.ids)
        is_shared = other.ids[places] == self.ids
        return places[is_shared], self.values[is_shared]

    def gap(self, other: "RowsById") -> float:
        places, values = self.placed_in(other)
        return Tolerance().gap(values.astype(float), other.values[places].astype(float))


class LayerRows(NamedTuple):
    """One call of a layer that takes and gives rows of nodes."""

    given: RowsById
    output: RowsById
    weights: list[Array]
    """The vectors of floats that it was given beside those rows, with a weight for each edge."""

    def has_weights_of(self, small: "LayerRows") -> bool:
        """Edges cannot be matched here, but a larger batch must hold the same weights and more."""
        pairs = zip(small.weights, self.weights, strict=False)
        return all(Counter(few.tolist()) <= Counter(many.tolist()) for few, many in pairs)


def features_cause_it(experiment: Experiment, small: Step, large: Step, joined: Outputs) -> bool:
    """Whether the seeds' outputs in the large batch, ``joined``, move with the small's features."""
    if any(table.roots is not None for table in small.sample.batch.nodes.values()):
        return False
    carried: list[RowsById] = []

    def note(node_type: str, tensor: Any) -> Any:
        carried.append(RowsById.of(tensor, small, node_type))
        return tensor

    def patch(node_type: str, tensor: Any) -> Any:
        return with_rows(tensor, *next(in_turn).placed_in(RowsById.of(tensor, large, node_type)))

    small.edited(Edit(("features",), note))
    in_turn = cycle(carried)
    patched = experiment.outputs(large, Edit(("features",), patch))
    return patched.first(len(joined.values)).differs_from(joined)


def first_to_mix(experiment: Experiment, small: Step, large: Step) -> list[str]:
    """The seeds have all their neighbors in both batches, so no right layer changes their rows."""
    heres, theres = (_run(experiment, step, {}, only_seeds=True)[0] for step in (small, large))
    tolerance = _tolerance_of(theres, experiment, large, only_seeds=True)
    for call, here in heres.items():
        there = theres.get(call)
        if there and here.given.gap(there.given) <= tolerance < here.output.gap(there.output):
            return [call[0]]
    return []


def reading_other_edges(
    experiment: Experiment, small: Step, large: Step, alone: Outputs
) -> list[str]:
    """In the large batch, give one more layer at a time the rows that it had in the small one.

    A layer is at fault if that moves the seeds' outputs, although those before it were replaced.
    """
    count, guilty = len(alone.values), []
    patches: dict[LayerCall, tuple[Array, Array]] = {}
    layers, before = _run(experiment, large, patches)
    tolerance = _tolerance_of(layers, experiment, large)
    for call, here in _run(experiment, small, {})[0].items():
        if len(patches) == MOST_LAYERS or not before.first(count).differs_from(alone):
            break
        if (there := layers.get(call)) is None or not there.has_weights_of(here):
            continue
        if here.given.gap(there.given) <= tolerance:
            patches = {**patches, call: here.output.placed_in(there.output)}
            layers, after = _run(experiment, large, patches)
            if after.first(count).differs_from(before.first(count)):
                guilty.append(call[0])
            before = after
    return [*dict.fromkeys(guilty)]


def _tolerance_of(
    layers: Mapping[LayerCall, LayerRows],
    experiment: Experiment,
    step: Step,
    *,
    only_seeds: bool = False,
) -> float:
    """A layer may be noisier than the output, in which its noise is averaged away."""
    gaps = [
        rows.output.gap(layers[call].output)
        for _ in range(RERUNS)
        for call, rows in _run(experiment, step, {}, only_seeds=only_seeds)[0].items()
        if call in layers
    ]
    return max(experiment.tolerance.share, MARGIN * max(gaps, default=0))


def _run(
    experiment: Experiment,
    step: Step,
    patches: Mapping[LayerCall, tuple[Array, Array]],
    *,
    only_seeds: bool = False,
) -> tuple[dict[LayerCall, LayerRows], Outputs]:
    """Run the model, with some rows of some layers' outputs replaced.

    Return the seeds' rows of every layer, or all rows of those that take more, such as the edges.
    An inner layer comes before the one that holds it. Copies of a node cannot be matched.
    """
    found: dict[LayerCall, LayerRows] = {}
    calls, tables = Counter[str](), step.sample.batch.nodes
    counts = {t: step.row_counts(t) - {0} for t in tables if tables[t].roots is None}

    def rows_of(tensor: Any) -> RowsById | None:
        types = [t for t in counts if has_numeric_rows(tensor) and len(tensor) in counts[t]]
        return RowsById.of(tensor, step, types[0], only_seeds) if len(types) == 1 else None

    def note(name: str, arguments: Arguments, output: Any) -> Any:
        calls[name] += 1
        if patch := patches.get((name, calls[name])):
            return with_rows(output, *patch)
        parts = [part for _, part in leaves(arguments) if part is not None]
        floats = [p for p in parts if has_numeric_rows(p) and "float" in str(p.dtype)]
        is_wanted = floats and (only_seeds or len(parts) > 1)
        if is_wanted and (given := rows_of(floats[0])) and (rows := rows_of(output)):
            weights = [np.array(dense_numpy(part)) for part in floats[1:] if len(part.shape) == 1]
            found[name, calls[name]] = LayerRows(given, rows, weights)
        return None

    def run() -> Array:
        calls.clear()
        return experiment.values(step, intercept=note)

    outputs = experiment.outputs_of(run)
    return dict(found), outputs
