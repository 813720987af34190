"""What a model predicts for a batch's seeds, and which nodes each prediction rests on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.batches.redrawing import Edit
from workbench.batches.tensors import as_lookup, as_matrix, synonyms_of
from workbench.checks.models.model import Arguments
from workbench.checks.models.outputs import classes_of, main_part, percent, read_outputs
from workbench.checks.models.probing import ModelError, Probe, Prober
from workbench.findings.words import listing, number, plural
from workbench.graph.arrays import Array
from workbench.graph.ids import as_array
from workbench.graph.uses import use_of
from workbench.registry import ask


@dataclass(eq=False)
class Predictions:
    """Making it runs a copy of the model in eval mode. A seed goes by its local id."""

    prober: Prober
    probe: Probe
    why_no_influence: str = ""
    _influences: dict[int, dict[str, Array]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        output, sample, ends = self.prober.call(self.probe)[0], self.probe.sample, self.probe.ends
        self.values = read_outputs(output, sample, ends)
        is_of_links = len(ends) > 1
        self.node_type = "" if is_of_links else ends[0][0]
        self.link_scores = self.values[:, 0] if is_of_links and self.values.shape[1] == 1 else None

    @cached_property
    def labels(self) -> Array | None:
        """The graph's own labels of the seeds, which a faulty batch may not carry."""
        stored = self.prober.reference.stored.tensors
        names = [n for t, n in stored if t == self.node_type and use_of(n) == "labels"]
        names.sort(key=lambda name: name not in synonyms_of("y"))
        if not names:
            return None
        ids = self.probe.ends[0][1][: len(self.values)]
        return as_matrix(as_lookup(stored[self.node_type, names[0]]).read(ids))

    @cached_property
    def task(self) -> str:
        """``classes``, ``tags`` for several at once, ``numbers``, or nothing if it is not known."""
        labels, width = self.labels, self.values.shape[1]
        if labels is None:
            return ""
        known = labels[np.isfinite(labels)]
        is_binary = np.isin(known, (-1, 0, 1)).all()
        if labels.shape[1] == 1 and (
            is_binary if width == 1 else (known % 1 == 0).all() and (known < width).all()
        ):
            return "classes"
        if labels.shape[1] != width:
            return ""
        if is_binary:
            return "classes" if (labels.sum(axis=1) == 1).all() else "tags"
        return "numbers"

    @cached_property
    def _classes(self) -> Array:
        assert self.labels is not None
        return self.labels[:, 0] if self.labels.shape[1] == 1 else self.labels.argmax(axis=1)

    @cached_property
    def errors(self) -> Array:
        """How wrong each seed is: 0 if it is right, and NaN if it has no label."""
        values, labels = self.values, self.labels
        if labels is None or not self.task:
            return np.full(len(values), np.nan)
        if self.task != "classes":
            return np.abs(
                (values > 0 if self.task == "tags" else values) - labels.astype(float)
            ).sum(axis=1)
        has_label = self._classes >= 0
        own = np.where(has_label, self._classes, 0).astype(int)
        logits = values if values.shape[1] > 1 else np.c_[0 * values, values]
        margins = logits.max(axis=1) - logits[np.arange(len(own)), own]
        return np.where(has_label, np.maximum(margins, 1e-30) * (classes_of(values) != own), np.nan)

    @property
    def wrongest(self) -> Array:
        wrong = np.flatnonzero(self.errors > 0)
        return wrong[np.argsort(-self.errors[wrong], kind="stable")]

    @property
    def summary(self) -> str:
        if not (known := int(np.isfinite(self.errors).sum())):
            return "No label was found that fits the model's output."
        if self.task == "numbers":
            return f"Mean absolute error {np.nanmean(self.errors):.3g}; furthest off:"
        wrong = len(self.wrongest)
        said = f"{wrong:,} of {plural(known, 'labeled seed')} wrong"
        return f"{said} ({percent(wrong / known)}); most of all:" if wrong else f"{said}."

    def spell(self, seed: int) -> str:
        if seed >= len(self.values):
            return "The model gives this seed no row."
        values, labels = self.values[seed], self.labels
        if not np.isfinite(values).all():
            return "The output holds NaN or infinity."
        if labels is None or not self.task or self.task == "numbers":
            label = f", label {_numbers(labels[seed])}" if labels is not None and self.task else ""
            return f"Output {_numbers(values)}{label}."
        if self.task == "tags":
            own, true = (
                listing(np.flatnonzero(row > 0)) or "none" for row in (values, labels[seed])
            )
            return f"Predicts {own}; its labels are {true}."
        predicted, label = int(classes_of(self.values)[seed]), self._classes[seed]
        if not label >= 0:
            return f"Predicts class {predicted}; it has no label."
        if predicted == label:
            return f"Predicts class {predicted}, which is its label."
        scores = (
            f"scores {_numbers(values[[predicted, int(label)]])}"
            if len(values) > 1
            else f"score {_numbers(values)}"
        )
        return f"Predicts class {predicted}, but its label is {int(label)} ({scores})."

    def influence(self, seed: int) -> dict[str, Array]:
        """Return each node's share of the gradient of the seed's highest output, by node type."""
        if seed not in self._influences and seed < len(self.values):
            try:
                self._influences = {seed: self._gradient_shares(seed)}
            except (ModelError, RuntimeError) as error:
                self._influences = {seed: {}}
                self.why_no_influence = (
                    f"No influence: the gradient failed ({error.__cause__ or error!s:.120})."
                )
        return self._influences.get(seed, {})

    def _gradient_shares(self, seed: int) -> dict[str, Array]:
        tables, inputs = self.probe.sample.batch.nodes, list[tuple[str, Any]]()

        def traced(node_type: str, tensor: Any) -> Any:
            if (leaf := ask(lambda framework: framework.trace_gradient(tensor))) is None:
                return tensor
            inputs.append((node_type, leaf))
            return leaf.clone()

        def embedding(_: str, arguments: Arguments, output: Any) -> Any:
            """A layer that takes the nodes' ids gives what stands for their features."""
            given = next(iter(arguments[0]), None)
            for node_type, table in tables.items() if len(arguments[0]) == 1 else ():
                is_ids = tuple(getattr(given, "shape", ())) == table.ids.shape
                if is_ids and np.array_equal(as_array(given), table.ids):
                    return traced(node_type, output)
            return None

        edit = Edit(("features",), traced)
        output = self.prober.call(self.probe, edit, intercept=embedding, gradients=True)[0]
        scores, column = main_part(output, self.node_type), int(self.values[seed].argmax())
        leaves = [leaf for _, leaf in inputs]
        found = ask(lambda framework: framework.gradient_sizes(scores, (seed, column), leaves))
        sizes = {node_type: np.zeros(len(table.ids)) for node_type, table in tables.items()}
        for (node_type, _), rows in zip(inputs, found or (), strict=False):
            sizes[node_type][: len(rows)] += rows
        if not 0 < (total := sum(part.sum() for part in sizes.values())) < np.inf:
            self.why_no_influence = (
                "No influence: no gradient leads from this output to the batch's features."
            )
            return {}
        self.why_no_influence = ""
        return {node_type: part / total for node_type, part in sizes.items()}


def _numbers(values: Array) -> str:
    return listing([number(float(value)) for value in values], most=4)
