"""The errors of MindSpore that ``explain`` knows.

The hardest is "not a tree": a dataset has two consumers, and the traceback shows neither.
"""

import ast
import re
import weakref
from collections.abc import Iterator
from typing import Any

from workbench.adapters.mindspore.trace import consumed
from workbench.errors.crash import Describer
from workbench.errors.rules import RAGGED_CAUSE, Clue, Errors, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import listing, plural
from workbench.registry import is_a
from workbench.usercode.syntax import (
    BATCHING,
    STAGES,
    Spot,
    first_call,
    missing_assignment,
    start_of,
)
from workbench.usercode.values import attribute, name_of

_REMEMBERED = "A dataset remembers every stage made from it, even one that is gone"
_OWN_SOURCE = Fix("Give each consumer a source of its own, or use split()")
_RERUN = "In a notebook, run again from the line that makes the source."


def _not_a_tree(clue: Clue) -> Iterator[Diagnostic]:
    discarded = [_discarded(clue, stage) for stage in _discarded_stages(clue)]
    yield from discarded or list(_forks(clue)) or [_from_objects(clue)]


def _unbatched(clue: Clue) -> Iterator[Diagnostic]:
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
    name = quoted(dataset, "its input")
    cause = f"{stage.called}() returns a new dataset, and leaves {name} as is. "
    cause += effect or f"{_REMEMBERED}, so the next stage, or sink mode, is a second consumer."
    fix = Fix("Keep the result")
    if assignment := missing_assignment(stage):
        fix = clue.substitute(fix.label, stage, assignment)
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
    consumers = dict.fromkeys(f"{quoted(stage, stage.called)} {_place(stage)}" for _, stage in uses)
    message = f"{quoted(target)} is consumed more than once, by {listing(consumers)}."
    fix = _OWN_SOURCE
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
    held = {*map(id, references)}
    name = name_of(clue.variables, lambda value: bool(held & {*map(id, _consumers(value))}))
    subject, dataset = quoted(name, "A dataset"), name or "ds"
    code = f"{dataset} = {dataset}.batch(...)"
    keep = Fix("Look for a stage whose result is not kept, and keep it", code)
    cause, hint = f"{_REMEMBERED}.", "Pass the script to have the line found."
    if any(reference() is None for reference in references):
        message = f"{subject} has a stage that was made and thrown away."
        return clue.finding("discarded-stage", message, f"{cause} {hint}", [keep], argument=name)
    if references:
        kinds = listing(type(reference()).__name__ for reference in references)
        message = f"{subject} has more than one consumer: {kinds}."
        return clue.finding("multiple-consumers", message, cause, [_OWN_SOURCE], argument=name)
    cause += " The usual one is a .batch() that is not assigned; others are a cell run twice, and "
    cause += f"zip or + of a dataset with itself. {hint}"
    message = "A dataset has two consumers, and the traceback shows neither."
    return clue.finding("multiple-consumers", message, cause, [keep, _OWN_SOURCE])


def _consumers(dataset: Any) -> list[weakref.ref[Any]]:
    found = attribute(dataset, "parent") if is_a(dataset, "mindspore", "Dataset") else None
    return [item for item in found or () if isinstance(item, weakref.ref)]


# Rows and sources


def _ragged(clue: Clue) -> Iterator[Diagnostic]:
    batch, label = first_call(clue.program.inputs, "batch"), "Pad the rows to the longest, with 0"
    fix = Fix(label, "dataset = dataset.padded_batch(batch_size, pad_info={})")
    if batch and batch.receiver:
        call = batch.with_keyword("pad_info", "{}")
        padded = re.sub(r"(?s)(.*)\.batch\(", r"\1.padded_batch(", call)
        fix = clue.substitute(label, batch, padded)
    shapes = f"({clue.get('first')}) and ({clue.get('second')})"
    yield clue.finding(
        "ragged-batch",
        f"Two rows of one batch have the shapes {shapes} in column {clue.get('column')}.",
        f"{RAGGED_CAUSE} If they hold node ids, padding with 0 collides with node 0.",
        [fix],
        at=batch,
    )


def _column_count(clue: Clue) -> Iterator[Diagnostic]:
    named, given = int(clue.get("named")), int(clue.get("given"))
    source = first_call(clue.program.inputs, "GeneratorDataset")
    names, label = source and source.argument(1, "column_names"), f"Name {plural(given, 'column')}"
    fix = Fix(label)
    if names and names.is_a(ast.List | ast.Tuple):
        old = [names.at(name).text for name in names.node.elts]
        new = [*old, *(f'"column_{n}"' for n in range(named, given))][:given]
        fix = clue.substitute(label, names, f"[{', '.join(new)}]")
    yield clue.finding(
        "column-mismatch",
        f"column_names has {plural(named, 'name')}, but a row has {plural(given, 'value')}.",
        "A GeneratorDataset takes a tuple with one value per column, and checks only on iteration.",
        [fix, Fix(f"Or make the source return a tuple of {plural(named, 'value')}")],
        at=source,
        argument="column_names",
    )


def _numpy_2(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "known-framework-bug",
        "NumPy 2 refuses np.array(x, copy=False) where it has to make a copy.",
        "MindSpore's GeneratorDataset calls that on every scalar and list in a row. "
        "Seen in MindSpore 2.10.0.",
        [
            Fix("Install NumPy 1", "pip install numpy==1.26.4"),
            Fix("Or make the source return arrays", "return tuple(map(np.asarray, row))"),
        ],
    )


def _source_raised(clue: Clue) -> Iterator[Diagnostic]:
    error = " ".join(clue.get("error").split())
    cause = "MindSpore reads the source only on iteration, and wraps whatever it raises."
    owners = {spot.at(spot.node.value).text for spot in clue.failing(ast.Subscript)}
    if "'NoneType' object is not subscriptable" in error and owners:
        cause += f" {' or '.join(map(quoted, sorted(owners)))} is None."
    fix = Fix("Call the source by itself to see the error plainly", "next(iter(source))")
    yield clue.finding("stage-failed", f"The dataset's own code raised {error}", cause, [fix])


def _describe(value: Any) -> str | None:
    is_tensor = is_a(value, "mindspore", "Tensor")
    return f"{type(value).__name__} {value.shape} {value.dtype}" if is_tensor else None


_RULES = (
    Rule(
        r"Cannot batch tensors with different shapes in column (?P<column>\d+)\. First element had "
        r"shape <(?P<first>[\d,]*)> and this element had shape <(?P<second>[\d,]*)>",
        _ragged,
    ),
    Rule(
        r"the size of column_names is: (?P<named>\d+) and number of returned NumPy array is: "
        r"(?P<given>\d+)",
        _column_count,
    ),
    Rule(r"Unable to avoid copy( while creating an array as requested)?", _numpy_2, "mindspore"),
    Rule(
        r"Exception thrown from user defined Python function in dataset"
        r"(?=[\s\S]{0,2000}?(?P<error>\b\w*(Error|Exception):[^\n]{0,300}?)(\n|-----|$))",
        _source_raised,
    ),
    Rule(r"The data pipeline is not a tree( \(i\.e\.,? one node has 2 consumers\))?", _not_a_tree),
    Rule(r"(?<=Error:)[^\n]{0,300}?(?i:shape|\bdim|\brank)[^\n]{0,200}", _unbatched, "mindspore"),
)
ERRORS = Errors(_RULES)
DESCRIBER = Describer(_describe)
