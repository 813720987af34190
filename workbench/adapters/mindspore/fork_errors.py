"""MindSpore's "not a tree": a dataset with two consumers. The traceback shows neither."""

import ast
import weakref
from collections.abc import Iterator
from typing import Any

from workbench.adapters.mindspore.trace import consumed
from workbench.errors.rule import Clue, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import listing
from workbench.registry import is_a
from workbench.usercode.stages import BATCHING, STAGES, missing_assignment, start_of
from workbench.usercode.syntax import Spot
from workbench.usercode.values import attribute, name_of

_REMEMBERED = "A dataset remembers every stage made from it, even one that is gone"
_RERUN = "In a notebook, run again from the line that makes the source."


def not_a_tree(clue: Clue) -> Iterator[Diagnostic]:
    discarded = [_discarded(clue, stage) for stage in _discarded_stages(clue)]
    yield from discarded or list(_forks(clue)) or [_from_objects(clue)]


def unbatched(clue: Clue) -> Iterator[Diagnostic]:
    """A network's complaint about a shape is only explained if a batch was thrown away."""
    for stage in _discarded_stages(clue):
        if stage.called in BATCHING and not _is_batched(clue):
            yield _discarded(clue, stage, "So the network got single rows, with no batch axis.")


# What the code says


def _discarded_stages(clue: Clue) -> list[Spot]:
    stages = dict.fromkeys(stage for _, stage in consumed(clue.program))
    return [stage for stage in stages if stage.called in STAGES and stage.parent.is_a(ast.Expr)]


def _is_batched(clue: Clue) -> bool:
    return any(spot.called in BATCHING for spot in clue.program.inputs)


def _discarded(clue: Clue, stage: Spot, effect: str = "") -> Diagnostic:
    dataset = start_of(stage)
    cause = (
        f"{stage.called}() returns a new dataset, and leaves {quoted(dataset, 'its input')} as is. "
    )
    cause += effect or f"{_REMEMBERED}, so the next stage, or sink mode, is a second consumer."
    fix = Fix("Keep the result")
    if assignment := missing_assignment(stage):
        fix = clue.rewrite(fix.label, stage, {stage: assignment})
    return clue.finding(
        "discarded-stage",
        f"The result of {quoted(stage, f'{stage.called}()')} {_place(stage)} is thrown away.",
        f"{cause} {_RERUN}" if stage.script.cell else cause,
        [fix],
        at=stage,
        argument=dataset.text,
    )


def _forks(clue: Clue) -> Iterator[Diagnostic]:
    by_binding: dict[Spot, list[tuple[Spot, Spot]]] = {}
    for use, stage in consumed(clue.program):
        target = clue.program.binding(use) if use.is_a(ast.Name | ast.Attribute) else None
        if target:
            by_binding.setdefault(target, []).append((use, stage))
    for target, uses in by_binding.items():
        first = uses[0][0]
        loops = set(first.around(ast.For | ast.While)) - set(target.around(ast.For | ast.While))
        if len(uses) > 1:
            yield _fork(clue, target, uses)
        elif loops and not first.statement.text.startswith(f"{target.text} ="):
            yield _fork(clue, target, uses * 2)


def _fork(clue: Clue, target: Spot, uses: list[tuple[Spot, Spot]]) -> Diagnostic:
    last = uses[-1][1]
    consumers = list(
        dict.fromkeys(f"{quoted(stage, stage.called)} {_place(stage)}" for _, stage in uses)
    )
    message = f"{quoted(target)} is consumed more than once, by {listing(consumers)}."
    fix = Fix("Give each consumer a source of its own, or use split()")
    if fresh := _rebuilt(clue, uses[-1][0]):
        changes = {use: fresh for use, _ in uses[1:] if use.statement == last.statement}
        fix = clue.rewrite("Give this consumer a source of its own", last, changes)
    cause = f"{_REMEMBERED}, and MindSpore allows one."
    cause += f" {_RERUN}" if last.script.cell else ""
    return clue.finding("multiple-consumers", message, cause, [fix], at=last, argument=target.text)


def _place(spot: Spot) -> str:
    return f"in {spot.script.name}" if spot.script.cell else f"on line {spot.line}"


def _rebuilt(clue: Clue, spot: Spot) -> str | None:
    """Return one expression that makes the same dataset anew, from its source."""
    if spot.called in STAGES and spot.receiver:
        inner = None if spot.called in ("zip", "concat") else _rebuilt(clue, spot.receiver)
        return inner and spot.edited({spot.receiver: inner})
    if spot.is_a(ast.Call):
        return spot.text
    target = clue.program.binding(spot) if spot.is_a(ast.Name | ast.Attribute) else None
    plain = target and target.parent.is_a(ast.Assign) and target.function == spot.function
    return _rebuilt(clue, target.at(target.parent.node.value)) if target and plain else None


# What the objects say


def _from_objects(clue: Clue) -> Diagnostic:
    """MindSpore fails on a copy of the dataset, which holds the same weak references."""
    frames = clue.failure.frames
    references = _consumers(frames[-1].variables.get("self")) if frames else []
    variables = clue.failure.user_frames[-1].variables if clue.failure.user_frames else {}
    name = name_of(variables, lambda v: any(a is b for a in _consumers(v) for b in references))
    subject, dataset = quoted(name, "A dataset"), name or "ds"
    keep = Fix(
        "Look for a stage whose result is not kept, and keep it",
        f"{dataset} = {dataset}.batch(...)",
    )
    fresh = Fix("Give each consumer a source of its own, or use split()")
    hint = "Pass the script to have the line found."
    if any(reference() is None for reference in references):
        message = f"{subject} has a stage that was made and thrown away."
        return clue.finding(
            "discarded-stage", message, f"{_REMEMBERED}. {hint}", [keep], argument=name
        )
    if references:
        kinds = listing(type(reference()).__name__ for reference in references)
        message = f"{subject} has more than one consumer: {kinds}."
        return clue.finding(
            "multiple-consumers", message, f"{_REMEMBERED}.", [fresh], argument=name
        )
    cause = f"{_REMEMBERED}. The usual one is a .batch() that is not assigned; others are a cell "
    cause += f"run twice, and zip or + of a dataset with itself. {hint}"
    message = "A dataset has two consumers, and the traceback shows neither."
    return clue.finding("multiple-consumers", message, cause, [keep, fresh])


def _consumers(dataset: Any) -> list[weakref.ref[Any]]:
    found = attribute(dataset, "parent") if is_a(dataset, "mindspore", "Dataset") else None
    return [item for item in found or () if isinstance(item, weakref.ref)]
