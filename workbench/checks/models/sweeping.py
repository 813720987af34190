"""``sweep``: what each setting of the fanouts costs, and how far it is from exact inference."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from workbench._progress import meter
from workbench.checks.loaders.reference import reference_for, require_iterable, training_loader
from workbench.checks.models.border import draw_pair
from workbench.checks.models.caches import check_memory, make_ready
from workbench.checks.models.depth import MOST_SETTLING_HOPS, MixesRowsError, find_depth, settle
from workbench.checks.models.model import read_model, require_function
from workbench.checks.models.noise import calibrate
from workbench.checks.models.outputs import Outputs, percent
from workbench.checks.models.probing import ModelError, Prober, UntestableError, probing
from workbench.checks.models.sweep_result import Setting, Sweep
from workbench.checks.models.task import Task, settle_task
from workbench.checks.models.tolerance import FAINT
from workbench.checks.models.verdict import explained
from workbench.engine.parsing import read_fanouts
from workbench.engine.request import WALKS, Fanout
from workbench.engine.schemes import require_drawable
from workbench.findings import Fix, Report, WorkbenchError, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, places_in
from workbench.graph.randomness import read_whole
from workbench.job.batch.reading import unsupported
from workbench.pipeline.profile import read_settings
from workbench.registry import ask

MOST_EXACT_EDGES = 8_000_000
MOST_EXACT_PARTS = 8
"""A batch's exact outputs are computed in at most so many parts. Its other seeds are left out."""
_NOT_THE_WHOLE_GRAPH = 'For this model "exact" is not the whole graph\'s'


def sweep(
    model: Any,
    loader: Any,
    fanouts: Any,
    *,
    forward: Callable[[Any, Any], Any] | None = None,
    batches: int | None = 5,
    repeats: int = 3,
) -> Sweep:
    """Answer "what fanout do I need?" for a trained model. The result shows a table and a plot.

    Every setting is tried on the same seeds, with the loader's own sampler and a copy of the model
    in eval mode. *Exact* means every neighbor, for as many hops as change the outputs.

    Args:
        model: As for ``audit_model``, and so is ``forward``.
        fanouts: A list of settings, each in the loader's own order.
        batches: How many batches of seeds, chosen at random. None takes all the seeds.
        repeats: How often each is drawn.

    >>> from workbench import Pipeline, example
    >>> loader = Pipeline.from_seeds(range(6)).batch(3).sample(example(), [2])
    >>> sum_of_ids = lambda batch: batch.to_scipy().T @ batch.node_ids
    >>> sweep(sum_of_ids, loader, [[1], [-1]]).recommend(error=0.001)
    [-1]
    """
    count = None if batches is None else read_whole(batches, "batches", least=1)
    repeats = read_whole(repeats, "repeats", least=1)
    require_function(forward=forward)
    original = read_model(model, must_be_callable=forward is None)
    require_iterable(loader := training_loader(loader))
    reference = reference_for(loader, None, {})
    if reference.plan and reference.plan.refusals:
        raise WorkbenchError(Report(reference.plan.refusals))
    with probing(original, loader, reference, forward) as prober:
        if not prober.can_redraw:
            raise unsupported(
                "sweep cannot make this loader draw chosen seeds with other fanouts.",
                Fix("Pass a neighbor loader of PyG, DGL or GraphBolt, or a Pipeline"),
                argument="loader",
            )
        given = read_settings(fanouts)
        settings = [(listed, _read_setting(prober, listed)) for listed in given]
        try:
            return _sweep(prober, settings, count or len(prober.items), repeats)
        except ModelError as error:
            assert error.__cause__
            raise WorkbenchError(Report(explained(error.__cause__))) from error.__cause__
        except UntestableError as error:
            message = f"The exact outputs cannot be had, since {error}."
            raise refusal("invalid-argument", message, argument="model") from None


def _read_setting(prober: Prober, listed: Any) -> list[Fanout]:
    graph, source = prober.reference.graph, prober.reference.source
    assert graph
    named = ask(lambda framework: framework.read_fanouts(source, graph, listed)) or listed
    request = prober.redraw.request
    fanouts = read_fanouts(graph, named, request.convention)
    if request.scheme == WALKS:
        require_drawable(graph, replace(request, fanouts=tuple(fanouts)))
    return fanouts


def _sweep(
    prober: Prober, settings: Sequence[tuple[Any, list[Fanout]]], count: int, repeats: int
) -> Sweep:
    groups = prober.item_batches(count)
    with meter("Sweeping", 1 + len(groups) * (1 + len(settings)), "batch") as advance:
        notes = _prepare(prober, groups[0], settings[0][1])
        depth = _exact_depth(prober, settings, notes)
        exact = []
        for items in groups:
            exact.append(_exact(prober, items, depth))
            advance(1 + len(exact))
        if not (
            kept := np.concatenate(
                [items[rows] for items, (rows, _) in zip(groups, exact, strict=True)]
            )
        ).size:
            raise UntestableError("no seed's whole neighborhood fits the memory limit")
        if missing := sum(map(len, groups)) - len(kept):
            notes.append(
                f"The errors leave out {plural(missing, 'seed')}, whose neighborhoods of "
                f"{plural(depth, 'hop')} were too large to compute."
            )
        whole = Outputs.stacked([outputs for _, found in exact for outputs in found])
        whole.measure_noise()
        first = prober.draw(kept[:1], prober.whole(depth))
        task = settle_task(prober, first).seeing(whole.values)
        measured, rows = [], [positions for positions, _ in exact]
        for listed, hops in settings:
            measured.append(_measure(prober, listed, hops, groups, rows, whole, task, repeats))
            advance(1 + len(groups) * (1 + len(measured)))
    if prober.tolerance.noise > FAINT and not prober.is_random:
        notes.append(
            f"Two runs on one batch differ by up to {percent(prober.tolerance.noise)} of the "
            "largest output, which no fanout removes."
        )
    measure, reading = "flips", f"The outputs are read as {task}."
    if task.goal in ("numbers", "embeddings"):
        measure, reading = "error", f"The outputs are read as {task}, so flips say little."
    elif task.width == 1 and not np.ptp(task.predicted(whole.values)):
        measure = "error"
        notes.append("No two exact outputs differ in class, as in a regression: flips say little.")
    degrees = _degrees(prober, kept)
    return Sweep(measured, whole.lengths, degrees, depth, len(groups), notes, measure, reading)


def _prepare(prober: Prober, items: Array, fanouts: list[Fanout]) -> list[str]:
    probe = prober.draw(items[:64], fanouts)
    make_ready(prober, probe)
    prober.measure_width(probe)
    notes = []
    if error := calibrate(prober, probe):
        notes.append(
            f"The model is random in eval mode: two calls on one batch differ by "
            f"{percent(error)}, which no fanout removes."
        )
    if check_memory(prober, prober.draw(prober.items[-63:], fanouts), probe):
        notes.append("The model remembers a batch, so each was given to a fresh copy of it.")
    return notes


def _exact_depth(
    prober: Prober, settings: Sequence[tuple[Any, list[Fanout]]], notes: list[str]
) -> int:
    depth, is_shown = max(len(hops) for _, hops in settings), True
    with suppress(UntestableError, ModelError):
        try:
            found = find_depth(prober)
        except MixesRowsError as error:  # more hops would only grow the batch
            notes.append(f"{_NOT_THE_WHOLE_GRAPH}, since {error}. wb.audit_model says more.")
            return depth
        is_shown = found.is_exact
        depth = max(found.hops, 1 if is_shown else prober.hops, 1)
    if prober.is_random:
        return depth
    if not prober.redraw.is_layered:
        is_shown = False
        with suppress(UntestableError):
            if settled := settle(prober, depth):
                depth, is_shown = settled.depth, True
    if not is_shown:
        notes.append(
            f'"Exact" is every neighbor for {plural(depth, "hop")}. It could not be shown, '
            f"within {MOST_SETTLING_HOPS} hops and the memory limit, that more change nothing."
        )
    with suppress(UntestableError):
        pair = draw_pair(prober, depth)
        alone, joined = (
            prober.outputs(pair.alone),
            prober.outputs(pair.joined).first(len(pair.items)),
        )
        if joined.differs_from(alone):
            notes.append(
                f"{_NOT_THE_WHOLE_GRAPH}: with every neighbor drawn, outputs still vary by "
                f"{percent(alone.error(joined))} with the batch. wb.audit_model says why."
            )
    return depth


def _exact(prober: Prober, items: Array, depth: int) -> tuple[Array, list[Outputs]]:
    """Return the positions of the seeds that could be computed, and their outputs in parts."""
    most = min(MOST_EXACT_EDGES, prober.edges_in_memory)
    parts = [*islice(prober.neighborhoods.groups(items, depth, most), MOST_EXACT_PARTS)]
    outputs = [prober.outputs(prober.draw(part, prober.whole(depth))) for part in parts]
    return places_in(items, np.concatenate([items[:0], *parts])), outputs


def _measure(
    prober: Prober,
    listed: Any,
    fanouts: list[Fanout],
    groups: Sequence[Array],
    kept: Sequence[Array],
    exact: Outputs,
    task: Task,
    repeats: int,
) -> Setting:
    sizes, distances, flips = [], [], []
    for _ in range(repeats):
        parts = []
        for items, rows in zip(groups, kept, strict=True):
            probe = prober.draw(items, fanouts)
            sizes.append((probe.sample.num_nodes, probe.sample.num_edges))
            parts.append(prober.values(probe, repeatable=False)[rows])
        drawn = replace(exact, values=np.vstack(parts))
        if drawn.values.shape != exact.values.shape:
            widths = drawn.values.shape[1], exact.values.shape[1]
            raise refusal(
                "invalid-fanout",
                f"On {listed} the model's output is {widths[0]:,} wide, and not {widths[1]:,}.",
                cause="It needs one fanout for each of its layers.",
                argument="fanouts",
            )
        distances.append(drawn.distances(exact))
        flips.append(drawn.flips(exact, task.predicted))
    nodes, edges = np.mean(sizes, axis=0)
    return Setting(listed, nodes, edges, np.mean(distances, axis=0), np.mean(flips, axis=0))


def _degrees(prober: Prober, items: Array) -> Array:
    """Return how many neighbors each seed has to draw from. For a link, its two ends together."""
    graph, direction = prober.neighborhoods.graph, prober.redraw.request.direction
    degrees = np.zeros(len(items), int)
    for node_type, ids in prober.redraw.ends:
        for edge_type in (t for t in prober.followed if t.ends(direction)[0] == node_type):
            degrees += graph.edge_sets[edge_type].degrees(direction)[ids[items]]
    return degrees
