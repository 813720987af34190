"""What can be told of a loader from its graph and its settings, before a batch is drawn."""

from collections.abc import Iterator

import numpy as np

from workbench.checks.loaders.reference import Reference
from workbench.checks.splits import TRAINING_SEEDS, Masks, masks_in, overlapping_nodes
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding
from workbench.findings.words import listing, plural
from workbench.graph.attributes import use_of
from workbench.job.batch.plan import Plan
from workbench.pipeline.trace import seed_advice


def check_settings(reference: Reference) -> Report:
    plan = reference.plan
    found: list[Diagnostic] = []
    checked: list[str] = []
    if plan and plan.refusals:
        return Report([*plan.refusals, *plan.notes])
    if not (plan and (plan.epoch.noun == "seed edge" or plan.request.scheme == "events")):
        masks = {t: m for t, m in masks_in(reference.stored).items() if isinstance(t, str)}
        for node_type, parts in masks.items():
            try:
                found += overlapping_nodes(node_type, parts)
            except WorkbenchError:  # the comparison of the batch's masks will say more
                continue
            checked += ["no node is in two of the graph's masks"] * (len(parts) > 1)
            found += _held_out_seeds(plan, node_type, parts) if plan else ()
    if plan:
        are_misread = any(note.code == "known-framework-bug" for note in plan.notes)
        advice = [] if are_misread else seed_advice(plan)
        found += [*plan.notes, *advice, *_unused_times(plan, reference)]
    return Report(found, checked=checked)


def _held_out_seeds(plan: Plan, node_type: str, masks: Masks) -> Iterator[Diagnostic]:
    """A loader of held-out nodes alone is for evaluation, and so is one that does not shuffle."""
    seeds = plan.request.seeds.get(node_type)
    if seeds is None or not plan.epoch.shuffled or "train" not in masks:
        return
    if any(len(mask) != plan.graph.node_sets[node_type].count for mask in masks.values()):
        return
    trains = masks["train"][seeds].any(axis=1)
    held = {
        name: seeds[masks[name][seeds].any(axis=1) & ~trains] for name in masks if name != "train"
    }
    if trains.any() and len(held.get("test", held.get("val", ()))):
        counts = [plural(len(nodes), f"{name} node") for name, nodes in held.items() if len(nodes)]
        yield finding(
            "held-out-seeds",
            f"The loader shuffles, as for training, but its seeds take in {listing(counts)}.",
            cause="A loss over the seeds would train on their labels.",
            fixes=[Fix("If it trains, give it only the training nodes", TRAINING_SEEDS)],
            argument="seeds",
            node_type=node_type,
            nodes=np.concatenate([*held.values()]),
        )


def _unused_times(plan: Plan, reference: Reference) -> Iterator[Diagnostic]:
    names = [name for _, name in reference.stored.tensors if use_of(name) == "times"]
    if not names and any(edges.times is not None for edges in plan.graph.edge_sets.values()):
        names = ["the graph"]
    if names and not plan.request.sampler.get("timed") and plan.request.scheme != "events":
        yield finding(
            "unused-times",
            f"The loader does not sample by the times in {listing(dict.fromkeys(names))}.",
            cause="So a seed's neighbors may come from its future. That is a leak if the task is "
            "to predict the future, and otherwise no fault.",
            fixes=[Fix("Sample by time", plan.request.convention.samples_by_time_with)],
        )
