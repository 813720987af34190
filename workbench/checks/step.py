"""The checks of the user's own lines. Each puts into words what the recording has noted."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.checks.batch.table import script_of
from workbench.checks.overlaps import Sharing
from workbench.checks.splits import TRAINING_SEEDS
from workbench.checks.table import Check, Claim, Result, Unchecked
from workbench.findings import Diagnostic, Fix, SourceLine, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.core import spell_pair
from workbench.graph.ids import PLAIN_NODE
from workbench.job.recording import Clash, RecordedStep, Recording, Sighting
from workbench.job.rows import NOBODY, Owners, Space, ends_of, spell_rows
from workbench.job.scores import LabelUse

_CLASHES_OF_TARGETS = ("labels", "broadcast")
_ROLES = ("neighbors", "subgraph", "seeds")
_WRONG_MODES = ("scored in training mode", "trained in eval mode")


@dataclass(eq=False)
class Steps:
    """A run's recorded steps."""

    recording: Recording
    expects_loss: bool = True
    expects_evaluation: bool = False
    is_live: bool = True
    """They are a job's own, and not an experiment's."""
    is_over: bool = True
    """No further step is to come."""
    script: Callable[[Any], str] | None = None

    def __post_init__(self) -> None:
        self.sharing = Sharing(self.recording.scores.usage)

    def of(self, *topics: str) -> Iterator[tuple[str, Any, Sighting]]:
        for (topic, _, which), sighting in [*self.recording.sightings.items()]:
            if topic in topics:
                yield topic, which, sighting

    def held_out(self, step: RecordedStep, space: Space) -> Mapping[str, Array]:
        """Without a split, the nodes that were scored are held out, unless they are the seeds."""
        seeds = step.loader.epoch.items.get(space.type)
        if (masks := step.held_out.get(space.type)) or seeds is None:
            return masks or {}
        scored = np.zeros(space.size, bool)
        for done in self.recording.scores.usage.evaluations.values():
            if done.examples.space == space and done.training and not done.examples.is_everyone:
                scored[done.examples.ids] = done.examples.times is None
        scored[seeds] = False
        return {"scored": scored}

    def told(self, found: Diagnostic, sighting: Sighting) -> Diagnostic:
        """Point a finding at its line, and say how often it occurred."""
        found = replace(found, evidence=replace(found.evidence, source=sighting.line))
        if sighting.sample and self.script is None:
            self.script = script_of(
                sighting.sample, replace(found, evidence=replace(found.evidence, source=None))
            )
        return sighting.occurrences.told(found, f"{plural(self.recording.count, 'step')} recorded")


def line_details(lines: Iterable[SourceLine]) -> dict[str, Any]:
    """Return the details that list all the lines which a finding concerns."""
    return {"lines": [*map(tuple, dict.fromkeys(lines))]}


def our_limit(message: str) -> Diagnostic:
    cause = "This is a limit of the workbench. The job went on as it would have."
    return finding("unsupported-loader", message, severity="note", cause=cause)


def _coverage(area: str, subject: str, never: str, steps: Steps) -> Iterator[Unchecked]:
    checked, gap = steps.recording.checked[area], steps.recording.gaps.get(area)
    if gap:
        where = f", in {gap.line.file}, line {gap.line.line}" if gap.line else ""
        yield Unchecked(f"some of {subject}" if checked else subject, f"{gap.why}{where}")
    elif not checked:
        yield Unchecked(subject, never)


# Rows that are not whose they are taken to be


def lookups(steps: Steps) -> Iterator[Result]:
    for _, kind, sighting in steps.of("clash"):
        if kind not in _CLASHES_OF_TARGETS:
            yield steps.told(_clash(sighting.what, sighting.step), sighting)
    if failure := steps.recording.failure:
        yield our_limit(failure)
    yield from _coverage("model", _MODEL, "no recorded batch's edges or ids were used", steps)


def messages(steps: Steps) -> Iterator[Result]:
    for _, _, sighting in steps.of("sent backwards"):
        found = finding(
            "reversed-edges",
            "Every message flows against the batch's edges, so no seed hears from its neighbors.",
            cause="A batch has only the edges that lead towards its seeds, even in an undirected "
            "graph. An adjacency has a row for each destination.",
            fixes=[Fix("Pass the edges as the batch has them", "conv(x, batch.edge_index)")],
        )
        yield steps.told(found, sighting)
    for _, _, sighting in steps.of("mixed ends"):
        found = finding(
            "misaligned-data",
            f"Pairs of nodes are reshaped to {sighting.what}, so each gets the ends of others.",
            cause="A reshape keeps the values in their order. Only a transpose keeps the pairs.",
            fixes=[Fix("Transpose them", "pairs.t()")],
        )
        yield steps.told(found, sighting)
    for _, _, sighting in steps.of("ids as weights"):
        found = finding(
            "wrong-id-space",
            "The ids of the edges are used as their weights.",
            cause="This sampler keeps each edge's id as its value in adj_t.",
            fixes=[Fix("Drop those values", "adj_t = adj_t.set_value(None)")],
        )
        yield steps.told(found, sighting)


def targets(steps: Steps) -> Iterator[Result]:
    for _, kind, sighting in steps.of("clash"):
        if kind in _CLASHES_OF_TARGETS:
            yield steps.told(_clash(sighting.what, sighting.step), sighting)
    never = "no gradient came back from where labels met the model's outputs"
    yield from _coverage("loss", _LOSS, never, steps)


def evaluation(steps: Steps) -> Iterator[Result]:
    never = "no labels met outputs without a gradient"
    yield from _coverage("evaluation", _EVALUATION, never, steps)


def _clash(clash: Clash, step: RecordedStep) -> Diagnostic:
    held, wanted, places = clash.held, clash.wanted, clash.places
    ours, theirs, noun = held.at(places), wanted.at(places), wanted.space.noun
    example = f"{_name(held, ours[0])} where {_name(wanted, theirs[0])} belongs"
    first, rest = f"Row {places[0]:,} has {example}", ""
    if ours[0] == NOBODY:
        first = f"There is no row {places[0]:,} for {_name(wanted, theirs[0])}"
    if len(places) > 1:
        rest = f", and {len(places) - 1:,} more rows are wrong"
    whose, meant = spell_rows(held), spell_rows(wanted)
    if whose == meant:
        is_ours = held.step is wanted.step or not held.step
        other = (
            "" if is_ours else f"another batch, from {held.step.place.loader or 'another loader'}"
        )
        whose = (
            "the same in another order"
            if clash.is_permutation
            else "as many others"
            if is_ours
            else other
        )
    is_of_size = len(held) == len(wanted) and not held.is_whole and held.space == wanted.space
    is_lookup = clash.kind == "lookup" and not is_of_size
    code = "wrong-id-space" if is_lookup or held.by_counting else "misaligned-data"
    message = {
        "lookup": f"Positions in {meant} are looked up in the rows of {whose}. {first}{rest}.",
        "labels": f"The outputs for {meant} meet the labels of {whose}. {first}{rest}.",
        "mask": f"A mask of {whose} is put on the rows of {meant}. {first}{rest}.",
        "rows": f"Rows of {meant} are combined with rows of {whose}. {first}{rest}.",
        "broadcast": f"Each output for {meant} meets every one of their labels, and not its own.",
    }[clash.kind]
    if clash.kind == "labels" and clash.is_swapped:
        message = f"The outputs for {whose} meet the labels of {meant}. {first}{rest}."
    cause, fix = _cause(clash, step)
    sides = (held,) if held.step is None and wanted.step else (held, wanted)
    picked = [rows.picked_at for rows in sides if rows.picked_at not in clash.lines[:1]]
    lines = [*dict.fromkeys(filter(None, picked))]
    cause += _picked_in(lines)
    if not lines and len(clash.lines) > 1 and clash.kind != "labels":
        cause += f" It was called from line {clash.lines[1].line}: `{clash.lines[1].text}`"
    fixes, usage = [fix], step.recording.scores.usage
    if fix == _store_by_id(step) and step.loader.epoch.shuffled and not step.has_loss:
        fixes, lines = in_order(step), [*lines, *filter(None, [usage.lines.get(step.place.loader)])]
    details = {"owners": ours, "pattern": _pattern(clash)}
    details |= line_details((*clash.lines, *lines))
    if clash.kind in _CLASHES_OF_TARGETS or clash.looks_up_labels:
        details["area"] = "loss" if step.has_loss else "evaluation"
    return finding(
        code,
        message,
        cause=cause,
        fixes=fixes,
        node_type=wanted.space.type if noun == "node" else None,
        rows=places,
        nodes=theirs if noun == "node" else (),
        edge_ids=theirs if noun == "edge" and wanted.space.size > 0 else (),
        count=len(places),
        details=details,
    )


def _picked_in(lines: Sequence[SourceLine]) -> str:
    places = [f"line {line.line}, `{line.text}`" for line in lines]
    return f" The rows were picked in {', and in '.join(places)}." if lines else ""


def _pattern(clash: Clash) -> str:
    """Name the ids that the rows were gathered by, as the audit of a batch does."""
    if clash.wanted.are_inputs:
        return "input_id"
    if isinstance(clash.held.ids, range):
        return "local ids"
    if not clash.is_permutation:
        return ""
    return "sorted ids" if (np.diff(clash.held.array) >= 0).all() else "shuffled"


def _name(rows: Owners, owner: int) -> str:
    space = rows.space
    if space.noun == "link":
        return f"link {spell_pair(space.type, *ends_of(owner))}"
    return (
        f"{space.type if space.noun == 'node' and space.type != PLAIN_NODE else space.noun} {owner}"
    )


def _store_by_id(step: RecordedStep) -> Fix:
    return Fix("Store each output under its id", f"table[{step.idioms.seed_ids}] = out")


def in_order(step: RecordedStep) -> list[Fix]:
    """Return the ways to keep a shuffled loader's outputs in order."""
    return [Fix("Do not shuffle a loader for evaluation", "shuffle=False"), _store_by_id(step)]


def _cause(clash: Clash, step: RecordedStep) -> tuple[str, Fix]:
    held, wanted, idioms = clash.held, clash.wanted, step.idioms
    store_by_id = _store_by_id(step)
    if clash.kind == "broadcast":
        cause = "One has the shape (n, 1) and the other (n,), so they are broadcast to (n, n)."
        return cause, Fix("Give both one shape", "loss = criterion(out.view(-1), labels.view(-1))")
    if held.space != wanted.space:
        cause = "Each node type numbers its nodes from 0, so one type's ids fit another's rows."
        code = f"rows[{wanted.space.type!r}][index]"
        return cause, Fix(f"Use them on the rows of {wanted.space.type!r}", code)
    if wanted.are_inputs:
        cause = "input_id counts through the seeds that the loader was given, and not the graph."
        return cause, Fix("Use the seeds' global ids", f"table[{idioms.seed_ids}]")
    if clash.kind == "lookup" and wanted.by_numbering:
        cause = "The positions were numbered by another list of nodes than the table was read by."
        code = "local[n_id] = torch.arange(len(n_id))\nz = table[n_id]"
        return cause, Fix("Number the nodes in the order of the table's rows", code)
    if clash.kind == "lookup" and wanted.is_whole:
        if held.step is None:
            cause = "The table's rows are not in the graph's order, as after a shuffled loader."
            return cause, store_by_id
        cause = "Those are global ids, but a batch numbers its nodes anew from 0."
        if not step.link_sets:
            code = f"of_seeds = rows[: len({idioms.seed_ids})]"
            return cause, Fix("Use positions in the batch, whose seeds come first", code)
        return cause, Fix("Use the batch's local ids", f"index = {idioms.local_links}")
    if held.step is None and (isinstance(held.ids, range) or wanted.step):
        is_of_seeds = np.array_equal(wanted.ids, step.seeds.get(wanted.space.type, ()))
        ids = (
            idioms.edge_ids
            if held.space.noun == "edge"
            else idioms.seed_ids
            if is_of_seeds
            else idioms.ids
        )
        if wanted.step is None:
            cause = "The outputs are not in the graph's order, as after a shuffled loader."
            return cause, store_by_id
        table = "labels" if clash.kind == "labels" and not clash.is_swapped else "table"
        cause = (
            f"A batch has other {held.space.noun}s than the graph's first, in an order of its own."
        )
        return cause, Fix("Gather the graph's rows by the batch's global ids", f"{table}[{ids}]")
    if step.has_roots:
        cause = "The roots of a ShaDow batch lie among its nodes, and not at their start."
        return cause, Fix("Take the roots' rows", "out[batch.root_n_id]")
    if held.step is None and wanted.step is None:
        cause = "The outputs are not in the order of the labels, as after a shuffled loader."
        return cause, store_by_id
    if clash.kind == "labels" and held.space.noun == "link":
        cause = "The scores are those of other pairs than the labels are, or in another order."
        return cause, Fix("Score the batch's own links", idioms.link_ends)
    if clash.kind == "labels":
        cause = "The two were cut or ordered differently. A batch's seeds are its first rows."
        return cause, Fix("Take the same rows of both", idioms.loss)
    if clash.kind == "rows" and len(held) in step.row_counts.get(held.space.type, ()):
        cause = "A batch lists its nodes hop by hop, so a layer's destinations are its first rows."
        return cause, Fix("Take the first rows", "h_dst = h[:num_dst_nodes]")
    cause = "One of the two was cut, sorted or filtered, and the other was not."
    return cause, Fix("Pick both with the same index or mask", "a, b = a[keep], b[keep]")


# Whose labels the loss uses


def labels_used(steps: Steps) -> Iterator[Result]:
    uses = [*steps.of(*_ROLES)]
    for role, space, sighting in uses:
        use, step = sighting.what, sighting.step
        held, leaked = steps.held_out(step, space), use.leaked
        if not step.held_out.get(space.type) and role == "neighbors":
            leaked = {name: np.flatnonzero(use.used & mask) for name, mask in held.items()}
        counts = [_spell_leak(name, len(ids), held) for name, ids in leaked.items() if len(ids)]
        if not counts and role != "neighbors":
            continue
        leak = f" It has used {listing(counts)}." if counts else ""
        nodes = np.concatenate([*leaked.values()]) if counts else np.flatnonzero(use.used)
        code, message, fix = _misuse(role, use, step)
        cause = "A neighbor has only a part of its own neighborhood in the batch."
        if leak:
            cause = "The model trains on the labels that it will be scored on."
        lines = (
            [use.picked_at]
            if role != "seeds" and use.picked_at not in (None, sighting.line)
            else []
        )
        found = finding(
            code,
            f"{message}{leak}",
            severity="error" if leak and not _is_retraining(steps, role, leaked) else "warning",
            cause=cause + _picked_in(lines),
            fixes=[fix],
            argument="loss",
            node_type=space.type,
            nodes=nodes,
            details={
                "held_out": {name: len(ids) for name, ids in leaked.items()},
                **line_details(lines),
            },
        )
        yield steps.told(found, sighting)
    yield Claim(f"which rows the loss uses, in {plural(steps.recording.count, 'step')}")


def _is_retraining(steps: Steps, role: str, leaked: Mapping[str, Array]) -> bool:
    """A job may end by training on its validation nodes too, if it scores them no more."""
    evaluations = steps.recording.scores.usage.evaluations.values()
    if role == "neighbors" or any(len(ids) for t, ids in leaked.items() if t != "validation"):
        return False
    scored = (done.examples.ids[done.trained] for done in evaluations)
    return bool(evaluations) and not any(np.isin(leaked["validation"], ids).any() for ids in scored)


def _misuse(role: str, use: LabelUse, step: RecordedStep) -> tuple[str, str, Fix]:
    if role == "seeds":
        fix = Fix("Give the loader only the training nodes", TRAINING_SEEDS)
        return "held-out-seeds", "The loss uses the labels of seeds that are held out.", fix
    if role == "subgraph":
        code = "loss = criterion(out[batch.train_mask], batch.y[batch.train_mask])"
        message = "The loss uses the labels of held-out nodes in the subgraph."
        return "loss-on-neighbors", message, Fix("Mask the loss", code)
    others = f" beside {plural(use.seeds, 'seed')}" if use.seeds else ", and of no seed"
    message = f"The loss uses the labels of {plural(use.rows, 'neighbor')}{others}."
    return (
        "loss-on-neighbors",
        message,
        Fix("Cut the output and the labels to the seeds", step.idioms.loss),
    )


def _spell_leak(title: str, count: int, held: Mapping[str, Array]) -> str:
    total = int(held[title].sum()) if title in held else 0
    if count > total:  # of several splits
        return plural(count, f"{title} label")
    return f"{count:,} of {plural(total, f'{title} label')}"


def empty_losses(steps: Steps) -> Iterator[Result]:
    for _, _, sighting in steps.of("empty loss"):
        found = finding(
            "non-finite-data",
            "The loss is NaN, since it is the mean over no row.",
            cause="The batch has no node that the mask keeps, as a cluster without training nodes.",
            fixes=[Fix("Skip such a batch", "if not batch.train_mask.any():\n    continue")],
        )
        yield steps.told(found, sighting)


def modes(steps: Steps) -> Iterator[Result]:
    said = set()
    for topic, _, sighting in steps.of(*_WRONG_MODES):
        if topic in said:
            continue
        said.add(topic)
        if topic == "scored in training mode":
            message = "The model is scored while dropout or a batch's own statistics are live."
            cause = "So the score is noisy, and mostly too low."
            fixes = [
                Fix("Switch the mode before scoring", "model.eval()"),
                Fix("Tell F.dropout the mode", "F.dropout(x, p, training=self.training)"),
            ]
        else:
            message = "The model trains in eval mode, though it began in training mode."
            cause = "Its dropout and batch statistics have been off since an evaluation."
            fixes = [Fix("Switch back at the start of each epoch", "model.train()")]
        details = line_details(sighting.what)
        found = finding("wrong-mode", message, cause=cause, fixes=fixes, details=details)
        yield steps.told(found, sighting)


_MODEL, _LOSS, _EVALUATION = "the model's rows", "the loss", "the evaluation"


def _has(area: str, steps: Steps) -> bool:
    return bool(steps.recording.checked[area] or area in steps.recording.gaps)


CHECKS: list[Check[Steps]] = [
    Check(
        lookups,
        "model",
        _MODEL,
        "each lookup is in the table that its index points into",
        "wrong-id-space misaligned-data unsupported-loader",
        when=lambda steps: steps.is_live or _has("model", steps) or any(steps.of("clash")),
    ),
    Check(
        messages,
        "model",
        "the messages",
        "",
        "reversed-edges wrong-id-space misaligned-data",
    ),
    Check(
        targets,
        "loss",
        _LOSS,
        "the loss's targets against the rows of its outputs",
        "misaligned-data wrong-id-space",
        when=lambda steps: (
            steps.expects_loss or any(k in _CLASHES_OF_TARGETS for _, k, _ in steps.of("clash"))
        ),
    ),
    Check(
        labels_used,
        "loss",
        "the rows of the loss",
        "which rows the loss uses",
        "loss-on-neighbors held-out-seeds",
        when=lambda steps: any(steps.of(*_ROLES)),
    ),
    Check(
        empty_losses,
        "loss",
        "an empty loss",
        "the loss has rows",
        "non-finite-data",
        when=lambda steps: any(steps.of("empty loss")),
    ),
    Check(
        evaluation,
        "evaluation",
        _EVALUATION,
        "the outputs that are scored against the rows of their labels",
        "misaligned-data",
        when=lambda steps: steps.expects_evaluation or _has("evaluation", steps),
    ),
    Check(
        modes,
        "model",
        "the mode",
        "dropout and batch statistics are live only in training",
        "wrong-mode",
        when=lambda steps: (
            steps.is_live and (steps.recording.checked["model"] or any(steps.of(*_WRONG_MODES)))
        ),
    ),
]
