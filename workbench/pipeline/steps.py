"""A traced pipeline as plain data, whichever library it came from, and its text form."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench import registry
from workbench._late import late
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report, SourceLine
from workbench.findings.words import plural
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ids import dtype_name
from workbench.job.loader import GraphLoader

GONE = "?"
"""The name of a stage that a framework remembers only by a dead reference."""
ROWS_PER_BATCH = 32
"""Where nothing is batched, this many rows count as one batch."""


class Column(NamedTuple):
    """A column, as the first row through a stage had it."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None = None
    about: str = ""
    """What a value that is not an array holds."""
    was: str | None = None
    """The dtype on the way in, where this stage changed it."""

    @property
    def size(self) -> str:
        return self.about if self.shape is None else str(self.shape or "scalar")


@dataclass(eq=False)
class TraceStep:
    """One stage of a traced pipeline."""

    name: str
    arguments: str = ""
    inputs: tuple["TraceStep", ...] = field(default=(), repr=False)
    line: SourceLine | None = None
    role: Literal["main", "discarded", "other"] = "main"
    """On the way to the output, thrown away, or another consumer of a stage on the way."""
    assignment: str | None = None
    """For a discarded stage, the statement that would have kept it."""
    batches: bool = False
    length: int | None = None
    columns: tuple[Column, ...] = ()
    findings: list[Diagnostic] = field(default_factory=list)

    @property
    def label(self) -> str:
        return "a stage that is gone" if self.name == GONE else f"{self.name}({self.arguments})"

    @property
    def place(self) -> str:
        return f"{PurePath(self.line.file).name}, line {self.line.line}" if self.line else ""

    @property
    def batched(self) -> bool:
        return self.batches or any(step.batched for step in self.inputs[:1])

    @property
    def count(self) -> str:
        return "" if self.length is None else self.spell_count(self.length)

    def spell_count(self, count: int) -> str:
        return plural(count, "batch", "batches") if self.batched else plural(count, "row")

    def mark(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Pin findings on this stage, and on its line where they have none."""
        for found in diagnostics:
            self.findings.append(located(found, self.line, stage=self.label))

    def show(self, row: Mapping[str, Any]) -> None:
        """Take the columns from a row, noting each dtype that differs from an input's."""
        before = {c.name: c.dtype for step in self.inputs[::-1] for c in step.columns}
        columns = [describe(name, value) for name, value in row.items()]
        self.columns = tuple(
            c if before.get(c.name, c.dtype) == c.dtype else c._replace(was=before[c.name])
            for c in columns
        )


@dataclass
class Scope:
    """How much of a pipeline a trace runs, and the account that it gives of that."""

    batches: int
    """How many to run; -1 for the whole epoch."""
    checked: list[str] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)

    def rows(self, batched: bool) -> int:
        """Return how many of the last stage's rows to read."""
        wanted = self.batches * (1 if batched else ROWS_PER_BATCH)
        return sys.maxsize if self.batches < 0 else min(wanted, sys.maxsize)

    def ran(self, count: int, limit: int, last: TraceStep) -> None:
        read = last.spell_count(count)
        if count < limit or count == last.length:
            self.checked.append(f"a whole epoch of {read}")
        else:
            self.checked.append(f"the first {read}")
            self.unchecked["the rest of the epoch"] = "batches=-1 runs all of it"

    def refused(self) -> None:
        self.unchecked["batches"] = "none was drawn, because of the error"

    def stopped(self) -> None:
        self.unchecked["the rest of the epoch"] = "the run stopped at the error"

    def restart(self) -> None:
        if "a second epoch" not in self.checked:
            self.checked.append("a second epoch")

    def restart_unknown(self, *, rows_kept: bool) -> None:
        risk = "" if rows_kept else "; if it does not, the rows traced are used up"
        self.unchecked["whether the source starts again"] = f"its first epoch did not end{risk}"


class Trace:
    """What ``trace`` saw: ``stages``, each after its inputs, and the findings in ``report``."""

    def __init__(self, title: str, stages: Sequence[TraceStep], scope: Scope) -> None:
        self.title, self.stages = title, tuple(stages)
        found = [diagnostic for step in stages for diagnostic in step.findings]
        found.sort(key=lambda d: d.code == "multiple-consumers")  # after what caused the fork
        self.report = Report(found, checked=scope.checked, unchecked=scope.unchecked)

    def __repr__(self) -> str:
        return f"Trace of {self.title}\n{steps_text(self.stages)}\n{self.report}"

    def _repr_html_(self) -> str:
        return late("views.html:trace_html")(self)


@dataclass(frozen=True)
class Tracer:
    """What a framework brings to ``trace``. A function returns None for another's object."""

    trace: Callable[[Any, GraphLoader | None, Scope], Trace | None] = lambda *_: None
    """Without one, a loader that says how it draws is traced as its seeds and their batches."""
    columns: Callable[[Any], Mapping[Any, Any] | Column | None] = lambda _: None
    """How a trace shows one of its objects: as named parts, or as one column."""


def located(found: Diagnostic, line: SourceLine | None, **details: str) -> Diagnostic:
    """Point a finding at a line, unless it has one."""
    source, merged = found.evidence.source or line, {**details, **found.evidence.details}
    return replace(found, evidence=replace(found.evidence, source=source, details=merged))


def function_name(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__)).strip("<>")


def describe(name: str, value: Any) -> Column:
    """Return a value's dtype and shape, without copying it."""
    if isinstance(value, Sample):
        size = f"{plural(value.num_nodes, 'node')}, {plural(value.num_edges, 'edge')}"
        return Column(name, value.graph.id_dtype.name, about=size)
    if isinstance(own := _own_columns(value), Column):
        return own._replace(name=name)
    if isinstance(value, Nodes | Edges):
        value = value.ids if isinstance(value, Nodes) else value.edge_ids
    if isinstance(value, int | float | str):
        value = np.asarray(value)
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        text = getattr(value.dtype, "kind", "") in ("U", "S")
        dtype = "str" if text else dtype_name(value.dtype).lower()
        return Column(name, dtype, tuple(value.shape))
    about = plural(len(value), "item") if isinstance(value, list | tuple | dict) else ""
    return Column(name, type(value).__name__, about=about)


def flatten(value: Any, name: str = "") -> dict[str, Any]:
    """Name the parts of whatever a framework's loader yields."""
    if isinstance(own := _own_columns(value), Mapping):
        value = own
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        keys = ["__".join(key) if isinstance(key, tuple) else str(key) for key in value]
        parts = {f"{name}.{k}" if name else k: v for k, v in zip(keys, value.values(), strict=True)}
    elif isinstance(value, list | tuple) and not all(isinstance(v, int | float) for v in value):
        if name and (len(value) > 8 or isinstance(value[0], str)):
            return {name: value}
        parts = {f"{name}[{n}]" if name else f"column_{n}": v for n, v in enumerate(value)}
    elif isinstance(value, tuple) and not name:
        parts = {f"column_{n}": v for n, v in enumerate(value)}
    else:
        return {name or "column_0": value}
    return {key: leaf for part, v in parts.items() for key, leaf in flatten(v, part).items()}


def _own_columns(value: Any) -> Mapping[Any, Any] | Column | None:
    answers = (tracer.columns(value) for tracer in registry.parts(Tracer))
    return next((answer for answer in answers if answer is not None), None)


def steps_text(steps: Sequence[TraceStep]) -> str:
    """Return one numbered line for each stage, with its columns and findings under it."""
    numbers = {step: number for number, step in enumerate(steps, 1)}
    lines, previous = [], steps[0]
    for step in steps:
        notes = [step.count, step.place]
        if step.inputs and step.inputs != (previous,):
            notes.insert(0, f"from {' and '.join(str(numbers[part]) for part in step.inputs)}")
        if step.role != "main":
            notes.insert(0, "discarded" if step.role == "discarded" else "another consumer")
        label = step.label if step.role == "main" else f"╰╌ {step.label}"
        lines.append(f"{numbers[step]:>3}  {label:<34} {' · '.join(filter(None, notes))}".rstrip())
        for column in step.columns:
            dtype = f"{column.was} → {column.dtype}" if column.was else column.dtype
            lines.append(f"       {column.name}: {dtype} {column.size}".rstrip())
        lines += [f"       ! {found.severity} {found.code}" for found in step.findings]
        previous = step if step.role == "main" else previous
    return "\n".join(lines)
