"""Trace a real MindSpore dataset."""

import ast
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.adapters.mindspore import tree
from workbench.adapters.mindspore.stages import consumed
from workbench.findings import Diagnostic, WorkbenchError
from workbench.job.batch.plan import Plan
from workbench.pipeline.origins import user_frame
from workbench.pipeline.rows import Columns, column_mismatch, require_one_shape
from workbench.pipeline.running import diagnose
from workbench.pipeline.scope import Scope
from workbench.pipeline.steps import GONE, Step, Trace
from workbench.pipeline.streams import Borrowed
from workbench.pipeline.structure import CHECKED, check_structure
from workbench.registry import is_a
from workbench.usercode.program import Program, Traceback, live_frame
from workbench.usercode.syntax import Spot, end_of, missing_assignment, start_of


def trace(root: Any, plan: Plan | None, scope: Scope) -> Trace | None:
    if not is_a(root, "mindspore", "Dataset"):
        return None
    nodes, calls, steps, step_of = tree.upstream(root), _calls_so_far(), [], dict[int, Step]()
    inside = {id(node) for node in nodes}
    for node in nodes:
        step = Step(*tree.call_of(node), tuple(step_of[id(child)] for child in node.children))
        step.batches, step_of[id(node)] = tree.batches(node), step
        strays = [other for other in tree.consumers(node) if id(other) not in inside]
        steps += [step, *_branches(step, strays, calls, is_root=node is root)]
    _run(nodes, step_of, scope)
    check_structure(steps, tree_only=True)
    return Trace("a MindSpore dataset", steps, [*CHECKED, *scope.checked], scope.unchecked)


def _calls_so_far() -> list[Spot]:
    """Return the first operation of each chain that the caller's code has built on its dataset."""
    frame = user_frame()
    program = Program(Traceback("", (live_frame(frame, frame.f_lineno),)), [])
    here = program.innermost

    def has_run(call: Spot) -> bool:
        beside = here and (call.script, call.function) == (here.script, here.function)
        return not beside or call.line <= frame.f_lineno

    firsts = (call for use, call in consumed(program) if start_of(use) == use and call.called)
    return [*filter(has_run, dict.fromkeys(firsts))]


def _rebinds(call: Spot) -> bool:
    """Whether the result is given to the variable itself, so it is part of what that now holds."""
    return call.statement.text.startswith(f"{start_of(call).text} =")


def _branches(step: Step, strays: list[Any], calls: list[Spot], is_root: bool) -> Iterator[Step]:
    """Name the consumers that lead nowhere.

    MindSpore keeps no lines, and a consumer that is gone may have been thrown away, or used and
    then replaced. The user's source tells which; where it is silent, it was thrown away.
    """
    for stray in strays:
        name, arguments = (GONE, "") if stray is None else tree.call_of(stray)
        fitting = [call for call in calls if stray is None or call.called == name]
        if first := next((call for call in fitting if missing_assignment(end_of(call))), None):
            calls.remove(first)
            bare = end_of(first)
            written = ", ".join(map(ast.unparse, [*bare.node.args, *bare.node.keywords]))
            yield Step(
                bare.called, written, (step,), bare.source, "discarded", missing_assignment(bare)
            )
        elif stray is None and all(map(_rebinds, fitting)):
            yield Step(name, arguments, (step,), role="discarded")
        elif not is_root:
            yield Step(name, arguments, (step,), role="other")


class _Spy:
    """Stands in for a Python source, to catch a fault before MindSpore rewords it."""

    def __init__(self, names: list[str], step: Step) -> None:
        self.names, self.step = names, step
        self.fault: list[Diagnostic] = []

    def fetch(self, number: int, get: Any) -> Any:
        try:
            values = tree.values_of(row := get())
            if self.names and len(values) != len(self.names):
                raise column_mismatch(self.names, len(values), number)
            for name, value in zip(self.names, values, strict=False):
                if value is None:
                    raise TypeError(f"the column {name!r} is None")
        except StopIteration:
            raise
        except Exception as error:
            self.fault = self.fault or diagnose(error, self.step.name, number)
            raise
        return values if isinstance(row, Iterator) else row


class _Indexed:
    def __init__(self, source: Any, spy: _Spy) -> None:
        self.source, self.spy = source, spy

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, number: int) -> Any:
        return self.spy.fetch(int(number), lambda: self.source[number])


class _Streamed:
    def __init__(self, borrowed: Borrowed, spy: _Spy) -> None:
        self.borrowed, self.spy = borrowed, spy

    def __iter__(self) -> Iterator[Any]:
        rows, number = self.borrowed.stream.peek(), 0
        while True:
            try:
                yield self.spy.fetch(number, rows.__next__)
            except StopIteration:
                return
            number += 1


def _run(nodes: list[Any], step_of: dict[int, Step], scope: Scope) -> None:
    """Run the pipeline up to each stage in turn. The first that fails is at fault."""
    nodes = [node for node in nodes if not is_a(node, "mindspore", "TransferDataset")]
    limit = scope.rows(step_of[id(nodes[-1])].batched)
    wanted = _rows_wanted(nodes, limit)
    spies, sources = [], dict[int, Any]()
    for node in nodes:
        if (source := tree.python_source(node)) is not None:
            spies.append(spy := _Spy(node.column_names, step_of[id(node)]))
            if node.sampler is not None and hasattr(source, "__getitem__"):
                sources[id(node)] = _Indexed(source, spy)
            else:
                borrowed = Borrowed(source, wanted[id(node)], scope)
                sources[id(node)] = _Streamed(borrowed, spy)
                spy.step.mark(borrowed.findings())

    shapes: dict[int, list[dict[str, tuple[int, ...]]]] = {}
    for node in nodes:
        step, seen = step_of[id(node)], shapes.setdefault(id(node), [])
        try:
            for row in tree.read(node, wanted[id(node)], sources):
                if not seen:
                    step.show(row)
                seen.append(_shapes(row))
        except Exception as error:
            if spy_at_fault := next((spy for spy in spies if spy.fault), None):
                spy_at_fault.step.mark(spy_at_fault.fault)
            else:
                ragged = _ragged(shapes[id(node.children[0])]) if _stacks(node, error) else []
                reworded = type(error)(tree.reason(error))
                step.mark(ragged or diagnose(reworded, step.name, len(seen)))
            scope.stopped()
            return
        step.length = len(seen) if len(seen) < wanted[id(node)] else None
    scope.ran(len(seen), limit, step)


def _rows_wanted(nodes: list[Any], limit: int) -> dict[int, int]:
    """Return how many rows of each stage go into ``limit`` rows of the last."""
    wanted = {id(nodes[-1]): limit}
    for node in nodes[::-1]:
        for child in node.children:
            needed = min(wanted[id(node)] * getattr(node, "batch_size", 1), 2**30)
            wanted[id(child)] = max(wanted.get(id(child), 0), needed)
    return wanted


def _shapes(row: Columns) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(value) for name, value in row.items()}


def _stacks(node: Any, error: Exception) -> bool:
    return bool(node.children) and tree.batches(node) and "shape" in str(error).lower()


def _ragged(rows: list[dict[str, tuple[int, ...]]]) -> list[Diagnostic]:
    try:
        for name in rows[0] if rows else ():
            require_one_shape(name, [row[name] for row in rows], range(len(rows)))
    except WorkbenchError as error:
        return list(error.report)
    return []
