"""Which rows does the loss use, and whose labels does it hold them to?"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.checks.loaders.reference import Reference
from workbench.checks.misalignment import ENOUGH_BITS, find_misalignment
from workbench.checks.models.gradients import squared_targets, targets_of
from workbench.checks.models.verdict import ModelVerdict
from workbench.checks.splits import TRAINING_SEEDS, masks_in
from workbench.checks.tensors import TensorRows, misaligned
from workbench.engine.request import HAS_NEIGHBORS
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, places_in
from workbench.graph.attributes import use_of
from workbench.job.batch.tensors import Carried, Lookup, Stored, as_lookup, as_matrix, synonyms_of

LOSS_ROWS, LOSS_LABELS = "the rows of the loss", "the labels of the loss"
MOST_FITTED = 2048
"""How many rows of a gradient are fitted."""
SOME_BITS = 6
"""Less evidence than this is too little to call the labels checked."""


class Backward(NamedTuple):
    """The model's output for a batch's first nodes of one type, and its gradient."""

    sample: Sample
    node_type: str
    outputs: Array | None
    """None if they were changed in place before the gradient came."""
    gradient: Array
    precision: float
    relabelled: Array | None = None
    """The neighbors whose gradient changes with the labels that the batch carries for those."""


class SeedTargets(NamedTuple):
    """What the loss held some seeds to. ``rows`` are their places in their batches."""

    rows: Array
    ids: Array
    targets: Array
    true: Array

    def after(self, earlier: "SeedTargets | None") -> "SeedTargets":
        if earlier is None or earlier.targets.shape[1] != self.targets.shape[1]:
            return self
        pairs = zip(earlier, self, strict=True)
        return SeedTargets(*(np.concatenate(pair)[-MOST_FITTED:] for pair in pairs))


def loss_subject(verdict: ModelVerdict) -> dict[str, str]:
    """A verdict names the whole loss only if its labels were checked too."""
    return {LOSS_ROWS: "the loss" if LOSS_LABELS in verdict.checked else LOSS_ROWS}


def labels_in(stored: Stored, node_type: str) -> list[Lookup]:
    """Return the graph's labels, those with a usual name first."""
    names = [name for t, name in stored.tensors if t == node_type and use_of(name) == "labels"]
    names.sort(key=lambda name: name not in synonyms_of("y"))
    return [as_lookup(stored.tensors[node_type, name]) for name in names]


@dataclass(eq=False)
class LossAudit:
    """Adds up what many batches show of the loss."""

    reference: Reference
    held_out_nodes: Mapping[str, Array]
    verdict: ModelVerdict
    batches: int = 0
    _used: dict[tuple[str, str], Array] = field(default_factory=dict)
    """The ``neighbors`` and the ``seeds`` of each type whose labels were used, as masks."""
    _recent: dict[str, SeedTargets] = field(default_factory=dict)
    """The last batches' seeds of each type, since one small batch shows too little."""

    def add(self, step: Backward) -> None:
        self.batches += 1
        table = step.sample.batch.nodes[step.node_type]
        rows = np.flatnonzero(step.gradient.any(axis=1))
        has_seeds = step.sample.request.scheme in HAS_NEIGHBORS
        first = table.num_seeds if has_seeds else len(table.ids)
        seeds, neighbors = rows[rows < first], rows[rows >= first]
        if len(seeds) and self._check_targets(step, seeds):
            self._note_use(step, seeds, "seeds")
        if step.relabelled is not None and len(step.relabelled):
            self._note_use(step, step.relabelled, "neighbors")
        elif len(neighbors) and self._follow_own_labels(step, neighbors):
            self._note_use(step, neighbors, "neighbors")
        elif len(neighbors) and step.relabelled is None:
            why = "neighbors get a gradient that does not show their labels, as from a regularizer"
            self.verdict.unchecked[LOSS_ROWS] = why
            return
        if has_seeds or LOSS_LABELS in self.verdict.checked:
            batches = plural(self.batches, "batch", "batches")
            self.verdict.checked[LOSS_ROWS] = f"which rows the loss uses, in {batches}"

    def _targets(self, step: Backward, rows: Array, labels: Lookup) -> tuple[Array, Array] | None:
        """Return the targets of some rows, and their true labels."""
        if step.outputs is None:
            return None
        ids = step.sample.batch.nodes[step.node_type].ids
        true, outputs, gradient = (
            as_matrix(labels.read(ids[rows])),
            step.outputs[rows],
            step.gradient[rows],
        )
        targets = targets_of(outputs, gradient, step.precision)
        if targets is None:
            every = np.arange(labels.length) if labels.length < 2**20 else np.r_[ids, : len(ids)]
            targets = squared_targets(outputs, gradient, true, as_matrix(labels.read(every)))
        return None if targets is None else (targets, true)

    def _check_targets(self, step: Backward, seeds: Array) -> bool:
        """Return whether the seeds are held to their own labels."""
        rows, unchecked = seeds[:MOST_FITTED], self.verdict.unchecked
        candidates = labels_in(self.reference.stored, step.node_type)
        fitted = [self._targets(step, rows, labels) for labels in candidates]
        own = None
        if candidates and fitted[0]:
            own = SeedTargets(rows, step.sample.batch.nodes[step.node_type].ids[rows], *fitted[0])
            self._recent[step.node_type] = own.after(self._recent.get(step.node_type))
        if not candidates:
            unchecked[LOSS_LABELS] = "the graph has no labels to compare with"
        elif not any(fitted):
            unchecked[LOSS_LABELS] = (
                "its gradient is that of no cross-entropy, binary or squared loss"
            )
        elif (bits := max(_bits(*fit) for fit in fitted if fit)) >= 0:
            unchecked[LOSS_LABELS] = "too few seeds share a class to tell"
            if bits >= SOME_BITS:
                self.verdict.checked[LOSS_LABELS] = "the loss's targets against the graph's labels"
            return bits >= SOME_BITS
        elif not (own and self._report_own_or_recent(step, candidates[0], own)):
            unchecked[LOSS_LABELS] = (
                "its targets differ from the labels, as after noise or in another task"
            )
        return False

    def _report_own_or_recent(self, step: Backward, labels: Lookup, own: SeedTargets) -> bool:
        if self._report_misaligned(step, labels, own):
            return True
        recent = self._recent[step.node_type]
        is_news = recent is not own and _contradict(recent)
        return is_news and self._report_misaligned(step, labels, recent)

    def _report_misaligned(self, step: Backward, labels: Lookup, held: SeedTargets) -> bool:
        rows, ids, targets, true = held
        if targets.shape != true.shape:
            return False
        targets = targets.astype(true.dtype)
        differs = (targets != true).any(axis=1)
        mistakes = {"local ids": rows}
        if (plan := self.reference.plan) and len(
            given := plan.request.seeds.get(step.node_type, ())
        ):
            mistakes["input_id"] = places_in(np.asarray(given), ids)
        wrong = find_misalignment(targets, ids, labels, differs, len(rows), mistakes)
        if wrong is None or (not wrong.pattern and _lack_classes(self._recent[step.node_type])):
            return False
        code = "labels = all_labels[seed_ids]  # PyG: batch.y[: batch.batch_size]"
        carried = Carried(step.node_type, "labels", targets, ids, gathered_with=code)
        found = misaligned(TensorRows(step.sample.graph, carried), wrong, int(differs.sum()))
        message = found.message.replace("labels", "The loss's target", 1)
        if not wrong.pattern:
            found = replace(found, cause=f"{found.cause} Or the loss is that of another task.")
        some = wrong.rows[:16]
        excerpt = {"ids": ids[some], "batch": targets[some, :8], "graph": true[some, :8]}
        self.verdict.add(replace(found, message=message), step.sample, excerpt, name="the targets")
        self.verdict.checked[LOSS_LABELS] = "the loss's targets against the graph's labels"
        return True

    def _follow_own_labels(self, step: Backward, neighbors: Array) -> bool:
        """Pseudo-labels follow the true ones too, but never against the model's own prediction."""
        rows = neighbors[:MOST_FITTED]
        for labels in labels_in(self.reference.stored, step.node_type):
            if (fit := self._targets(step, rows, labels)) and _bits(*fit) >= ENOUGH_BITS:
                assert step.outputs is not None
                outputs, targets = step.outputs[rows], fit[0]
                if targets.shape == outputs.shape:  # logits or probabilities
                    return all(((outputs > cut) != targets).any() for cut in (0, 0.5))
                return bool((outputs.argmax(axis=1)[:, None] != targets).any())
        return False

    # Saying so

    @cached_property
    def _held_out(self) -> dict[str, dict[str, Array]]:
        """Masks by node type and name. A node that some split trains on is not held out."""
        graph, found = self.reference.graph, dict[str, dict[str, Array]]()
        for node_type, masks in masks_in(self.reference.stored).items():
            trains = masks["train"].any(axis=1) if "train" in masks else False
            for name, title in (("test", "test"), ("val", "validation")):
                if name in masks and isinstance(node_type, str):
                    found.setdefault(node_type, {})[title] = masks[name].any(axis=1) & ~np.array(
                        trains
                    )
        for node_type, ids in self.held_out_nodes.items():
            assert graph
            given = np.bincount(ids, minlength=graph.node_sets[node_type].count) > 0
            found[node_type] = {"held-out": given}
        return found

    def _note_use(self, step: Backward, rows: Array, role: str) -> None:
        sample, node_type = step.sample, step.node_type
        table, count = sample.batch.nodes[node_type], sample.graph.node_sets[node_type].count
        used = self._used.setdefault((role, node_type), np.zeros(count, bool))
        used[table.ids[rows]] = True
        held = {n: m for n, m in self._held_out.get(node_type, {}).items() if len(m) == count}
        leaked = {name: np.flatnonzero(used & mask) for name, mask in held.items()}
        counts = [
            f"{len(nodes):,} of {plural(int(held[name].sum()), f'{name} label')}"
            for name, nodes in leaked.items()
            if len(nodes)
        ]
        leak = f"In {plural(self.batches, 'batch', 'batches')}, it used {listing(counts)}."
        nodes = np.concatenate([*leaked.values()]) if counts else table.ids[rows]
        evidence: dict[str, Any] = {"argument": "loss", "node_type": node_type, "nodes": nodes}
        evidence["details"] = {"held_out": {name: len(ids) for name, ids in leaked.items()}}
        if role == "neighbors":
            seeds = int(step.gradient[: table.num_seeds].any(axis=1).sum())
            found = _on_neighbors(len(rows), seeds, leak * bool(counts), evidence)
        elif counts and sample.request.scheme not in HAS_NEIGHBORS:
            found = _on_neighbors(len(rows), None, leak, evidence)
        elif counts:
            found = _on_held_out_seeds(leak, evidence)
        else:
            return
        excerpt = {"ids": table.ids[rows[:16]], "batch": step.gradient[rows[:16], :8]}
        self.verdict.add(found, sample, excerpt, name="the gradient")


def _on_neighbors(
    rows: int, seeds: int | None, leak: str, evidence: Mapping[str, Any]
) -> Diagnostic:
    """``seeds`` counts those that the loss uses, and is None in a subgraph that has none."""
    others = f" beside {plural(seeds, 'seed')}" if seeds else ", and of no seed"
    message = f"The loss uses the labels of {plural(rows, 'neighbor')}{others}."
    cause = "A neighbor has only a part of its own neighborhood in the batch."
    fix = Fix(
        "Cut the output and the labels to the seeds",
        "loss = criterion(out[: batch.batch_size], batch.y[: batch.batch_size])",
    )
    if seeds is None:
        message = "The loss uses the labels of held-out nodes in the subgraph."
        fix = Fix(
            "Mask the loss", "loss = criterion(out[batch.train_mask], batch.y[batch.train_mask])"
        )
    return finding(
        "loss-on-neighbors",
        f"{message} {leak}".strip(),
        severity="error" if leak else "warning",
        cause="The model trains on the labels that it will be scored on." if leak else cause,
        fixes=[fix],
        **evidence,
    )


def _on_held_out_seeds(leak: str, evidence: Mapping[str, Any]) -> Diagnostic:
    return finding(
        "held-out-seeds",
        f"The loss uses the labels of seeds that are held out. {leak}",
        severity="error",
        cause="The model trains on the labels that it will be scored on.",
        fixes=[Fix("Give the loader only the training nodes", TRAINING_SEEDS)],
        **evidence,
    )


def _lack_classes(held: SeedTargets) -> bool:
    """Whether frequent labels are never a target. Other nodes' labels would hold them too."""
    if held.true.shape[1] > 1 or held.targets.shape[1] > 1:
        return False
    labels, counts = np.unique(held.true, return_counts=True)
    return bool(counts[(counts >= 5) & ~np.isin(labels, held.targets)].sum() >= 12)


def _contradict(held: SeedTargets) -> bool:
    """Whether the labels repeat often enough to show that the targets are no function of them."""
    repeat = 2 * len(np.unique(held.true, axis=0)) <= len(held.true)
    return repeat and _bits(held.targets, held.true) < 0


def _bits(targets: Array, true: Array) -> float:
    """Return the evidence that the targets are a function of the true labels; -1 if they are not.

    Classes may have been renumbered or merged, so only a label's later rows tell anything.
    """
    _, firsts, label_of = np.unique(true, axis=0, return_index=True, return_inverse=True)
    _, target_of, counts = np.unique(targets, axis=0, return_inverse=True, return_counts=True)
    label_of, target_of = label_of.ravel(), target_of.ravel()
    surprise = -np.log2(counts[target_of] / len(targets))
    if targets.shape == true.shape and (targets == true).all():
        return float(surprise.sum())
    if (target_of != target_of[firsts][label_of]).any() or len(firsts) > len(true) / 2 > 4:
        return -1
    return float(surprise.sum() - surprise[firsts].sum())
