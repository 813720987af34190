"""Trace a MindSpore dataset without changing it.

``children`` holds a dataset's inputs, and ``parent`` a weak reference to each consumer it ever had.
Its getters write caches and a failed build clears ``parent``, so only copies are ever run.
"""

import ast
import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count, islice
from typing import Any

import numpy as np

from workbench.findings import Diagnostic
from workbench.job.loader import GraphLoader
from workbench.pipeline.rows import column_mismatch, ragged, require_values
from workbench.pipeline.stages import diagnose, user_frame
from workbench.pipeline.steps import GONE, Scope, Trace, Tracer, TraceStep, function_name
from workbench.pipeline.streams import Borrowed
from workbench.pipeline.trace import check_structure
from workbench.registry import is_a
from workbench.usercode.program import Program, Traceback, live_frame
from workbench.usercode.syntax import BATCHING, STAGES, Spot, end_of, missing_assignment, start_of

_BATCHING = ("BatchDataset", "PaddedBatchDataset", "BucketBatchByLengthDataset")
_LONGEST = 100
"""The most steps that a dataset is followed back."""


def _trace(root: Any, read: GraphLoader | None, scope: Scope) -> Trace | None:
    if not is_a(root, "mindspore", "Dataset"):
        return None
    nodes, calls, steps, step_of = _upstream(root), _calls_so_far(), [], dict[int, TraceStep]()
    inside = {id(node) for node in nodes}
    for node in nodes:
        step = TraceStep(*_call_of(node), tuple(step_of[id(child)] for child in node.children))
        step.batches, step_of[id(node)] = _batches(node), step
        consumers = [reference() for reference in node.parent]  # None for one that is gone
        strays = [other for other in consumers if id(other) not in inside]
        steps += [step, *_branches(step, strays, calls, is_root=node is root)]
    _run(nodes, step_of, scope)
    check_structure(steps, scope, tree_only=True)
    return Trace("a MindSpore dataset", steps, scope)


TRACER = Tracer(_trace)


def _upstream(dataset: Any) -> list[Any]:
    """Return every dataset that feeds this one, each after its inputs, and then this one."""
    found = {id(node): node for child in dataset.children for node in _upstream(child)}
    return [*found.values(), dataset]


def _batches(dataset: Any) -> bool:
    return is_a(dataset, "mindspore", *_BATCHING) or getattr(dataset, "has_batch_sampler", False)


def _call_of(dataset: Any) -> tuple[str, str]:
    """Return the name and the main argument of the call that made a dataset."""
    name = type(dataset).__name__
    if not dataset.children:
        source = getattr(dataset, "source", None)
        given = "" if source is None or is_a(source, "mindspore") else function_name(source)
        return name, ", ".join(filter(None, [given, _order_of(dataset)]))
    name = re.sub("(?<=.)(?=[A-Z])", "_", name.removesuffix("Dataset")).lower()
    if name == "map":
        return name, ", ".join(map(function_name, dataset.operations))
    settings = ("batch_size", "buffer_size", "count", "columns")
    argument = next((vars(dataset)[key] for key in settings if key in vars(dataset)), "")
    return "device_que" if name == "transfer" else name, str(argument)


def _order_of(source: Any) -> str:
    """A source that can be indexed is shuffled unless it is told not to be."""
    sampler = vars(source).get("sampler")
    if sampler is None or is_a(sampler, "mindspore", "SequentialSampler"):
        return ""
    is_shuffled = is_a(sampler, "mindspore", "RandomSampler")
    return "shuffle=True" if is_shuffled else f"sampler={type(sampler).__name__}"


def _branches(
    step: TraceStep, strays: list[Any], calls: list[Spot], is_root: bool
) -> Iterator[TraceStep]:
    """Name the consumers that lead nowhere.

    MindSpore keeps no lines, and a consumer that is gone may have been thrown away, or used and
    then replaced. The user's source tells which; where it is silent, it was thrown away.
    """
    for stray in strays:
        name, arguments = (GONE, "") if stray is None else _call_of(stray)
        fitting = [call for call in calls if stray is None or call.called == name]
        if first := next((call for call in fitting if missing_assignment(end_of(call))), None):
            calls.remove(first)
            bare = end_of(first)
            written = ", ".join(map(ast.unparse, [*bare.node.args, *bare.node.keywords]))
            yield TraceStep(
                bare.called, written, (step,), bare.source, "discarded", missing_assignment(bare)
            )
        elif stray is None and all(map(_rebinds, fitting)):
            yield TraceStep(name, arguments, (step,), role="discarded")
        elif not is_root:
            yield TraceStep(name, arguments, (step,), role="other")


# Running a copy


def _run(nodes: list[Any], step_of: dict[int, TraceStep], scope: Scope) -> None:
    """Run the pipeline up to each stage in turn. The first that fails is at fault."""
    nodes = [node for node in nodes if not is_a(node, "mindspore", "TransferDataset")]
    limit = scope.rows(step_of[id(nodes[-1])].batched)
    wanted = _rows_wanted(nodes, limit)
    spies, sources = [], dict[int, Any]()
    for node in nodes:
        if (source := _python_source(node)) is not None:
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
            for row in _read(node, wanted[id(node)], sources):
                if not seen:
                    step.show(row)
                seen.append({name: np.shape(value) for name, value in row.items()})
        except Exception as error:
            if spy_at_fault := next((spy for spy in spies if spy.fault), None):
                spy_at_fault.step.mark(spy_at_fault.fault)
            else:
                stacks = node.children and step.batches and "shape" in str(error).lower()
                found = _ragged(shapes[id(node.children[0])]) if stacks else []
                reworded = type(error)(_reason(error))
                step.mark(found or diagnose(reworded, step.name, len(seen)))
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


def _ragged(rows: list[dict[str, tuple[int, ...]]]) -> list[Diagnostic]:
    for name in rows[0] if rows else ():
        if found := ragged(name, [row[name] for row in rows], count()):
            return [found]
    return []


def _read(dataset: Any, most: int, sources: Mapping[int, Any]) -> Iterator[dict[str, Any]]:
    """Yield up to ``most`` rows of a copy. ``sources`` replaces Python sources, by ``id``."""
    rows = _fresh_tree(dataset, sources).create_dict_iterator(num_epochs=1, output_numpy=True)
    try:
        yield from islice(rows, most)
    finally:
        rows.stop()


def _fresh_tree(dataset: Any, sources: Mapping[int, Any]) -> Any:
    """Copy a pipeline as a true tree, which remembers no consumers and starts no processes."""
    copied = copy.copy(dataset)
    copied.parent, copied.children = [], [_fresh_tree(child, sources) for child in dataset.children]
    copied.num_parallel_workers, copied.python_multiprocessing = 1, False
    if "datasets" in vars(copied):  # concat keeps a second list of its inputs
        copied.datasets = copied.children
    if id(dataset) in sources:
        copied.source = sources[id(dataset)]
    return copied


def _reason(error: Exception) -> str:
    """Return the heart of one of MindSpore's errors, without its banners and C++ locations."""
    lines = [line.strip() for line in str(error).split("- C++ Call Stack")[0].splitlines()]
    return " ".join(line for line in lines if line and not line.startswith("-"))


def _python_source(dataset: Any) -> Any:
    """Return the object that a ``GeneratorDataset`` reads; None for any other dataset."""
    if not is_a(dataset, "mindspore", "GeneratorDataset"):
        return None
    if is_a(dataset.source, "mindspore", "_GeneratorWrapper"):  # MindSpore replays a generator
        return lambda: copy.copy(dataset.source.generator)
    return dataset.source


def _values_of(row: Any) -> tuple[Any, ...]:
    """Split a source's row into columns as MindSpore does: a list is several, an array one."""
    lone = isinstance(row, str | bytes | dict | np.ndarray) or is_a(row, "mindspore")
    return (row,) if lone or not hasattr(row, "__iter__") else tuple(row)


class _Spy:
    """Stands in for a Python source, to catch a fault before MindSpore rewords it."""

    def __init__(self, names: list[str], step: TraceStep) -> None:
        self.names, self.step = names, step
        self.fault: list[Diagnostic] = []

    def fetch(self, number: int, get: Any) -> Any:
        try:
            values = _values_of(row := get())
            if self.names and len(values) != len(self.names):
                raise column_mismatch(self.names, len(values), number)
            require_values(dict(zip(self.names, values, strict=False)))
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
        rows = self.borrowed.stream.peek()
        with suppress(StopIteration):
            for number in count():
                yield self.spy.fetch(number, rows.__next__)


# Where the user's code builds on a dataset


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
