"""Where the user's code builds on a MindSpore dataset. MindSpore itself keeps no lines."""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from workbench.registry import is_a
from workbench.usercode.program import Program
from workbench.usercode.syntax import BATCHING, STAGES, Spot

_LONGEST = 100
"""The most steps that a dataset is followed back."""


def consumed(program: Program) -> list[tuple[Spot, Spot]]:
    """Return each use of a dataset as a stage's input, with that stage.

    Where the running statement leads back to a source, other pipelines are left out.
    """
    inputs = set(program.inputs)  # first, as it reads the user's other modules
    traced = any(spot.called.endswith("Dataset") for spot in inputs)
    feeding = {*_bindings(program, inputs)}

    def is_related(use: Spot) -> bool:
        nearest = next(_bindings(program, _lineage(program, use)), None)
        return not traced or use in inputs or nearest in feeding

    return [
        (use, stage)
        for script in program.scripts
        for stage in script.spots
        for use in _operands(stage)
        if _is_dataset(program, use, stage.called) and is_related(use)
    ]


def _bindings(program: Program, spots: Iterable[Spot]) -> Iterator[Spot]:
    names = (spot for spot in spots if spot.is_a(ast.Name | ast.Attribute))
    return filter(None, map(program.binding, names))


def _lineage(program: Program, spot: Spot) -> Iterator[Spot]:
    """Yield the expressions that a dataset passed through, back to its source."""
    queue = [spot]
    for current in islice(queue, _LONGEST):
        yield current
        stage = current.called in STAGES and current.receiver
        steps = [stage] if stage else program.sources(current)
        queue += [step for step in steps if step not in queue]


def _is_dataset(program: Program, spot: Spot, stage: str) -> bool:
    """``random.shuffle(ids)`` and ``pool.map(work, jobs)`` are no stages."""
    if program.is_imported(spot) and not spot.is_a(ast.Call):
        return False
    value = program.value(spot)
    if value is not None:
        return is_a(value, "mindspore", "Dataset")
    made = {step.called for step in _lineage(program, spot)}
    return bool({stage, *made} & BATCHING) or any(re.search("(?i)dataset|zip", m) for m in made)


def _operands(spot: Spot) -> list[Spot]:
    """Return what an expression would consume, if it were a stage."""
    if spot.is_a(ast.BinOp) and isinstance(spot.node.op, ast.Add):
        return [spot.at(n) for n in (spot.node.left, spot.node.right) if isinstance(n, ast.Name)]
    if spot.called not in STAGES | {"device_que"} or not spot.receiver:
        return []
    joined = spot.node.args if spot.called in ("zip", "concat") else []
    return [spot.receiver, *(spot.at(n) for arg in joined for n in getattr(arg, "elts", [arg]))]
