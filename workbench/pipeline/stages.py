"""The stages of a ``Pipeline``, and the one loop that runs them.

A stage is immutable, and its rows depend only on its inputs and the epoch. Each remembers the line
that made it, and whether that line kept the result.
"""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice
from types import CodeType, FrameType
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.engine.drawing import sample
from workbench.engine.links import sample_links
from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report, SourceLine, WorkbenchError, finding, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, frozen
from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes, Traversal
from workbench.graph.ids import PLAIN_NODE, as_array, read_ids
from workbench.graph.randomness import Purpose, permutation, stream
from workbench.pipeline.rows import Columns, Row, cast_row, pick, read_row, stack
from workbench.pipeline.steps import located
from workbench.pipeline.streams import Stream
from workbench.registry import is_a
from workbench.usercode.program import PACKAGE, is_library, shown_name, statement_at
from workbench.usercode.syntax import Script, missing_assignment

SEEDS, NODE_TYPE = "seeds", "node_type"
SHUFFLE_WINDOW = 10_000
"""The rows shuffled at a time where the epoch's length is unknown, and may be endless."""


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of a pipeline."""

    origin: Origin
    inputs: tuple[Stage, ...]

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        raise NotImplementedError

    @property
    def length(self) -> int | None:
        """The rows in an epoch, where that is known without reading any."""
        return self.inputs[0].length

    def upstream(self) -> list[Stage]:
        """Return every stage that feeds this one, each after its inputs, and then this one."""
        return [*dict.fromkeys(stage for part in self.inputs for stage in part.upstream()), self]


class EpochReader:
    """One epoch. Stages read their inputs through it, so a fault is pinned on the right stage."""

    peeks = False
    """A source that can be read only once keeps its rows for the next run."""
    like: str | None = None

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self.failed: Stage | None = None

    def read(self, stage: Stage, rows: Iterator[Columns] | None = None) -> Iterator[Columns]:
        rows, origin = rows or stage.rows(self), stage.origin
        for number in count():
            try:
                row = next(rows, None)
            except Exception as error:
                if self.failed:
                    raise
                self.failed = stage
                found = [located(d, origin.line) for d in diagnose(error, origin.name, number)]
                cause = error.__cause__ if isinstance(error, WorkbenchError) else error
                raise WorkbenchError(Report(found)) from cause
            if row is None:
                return
            yield row


def diagnose(error: BaseException, stage: str, row: int, noun: str = "row") -> list[Diagnostic]:
    """Return our own findings as they are, and any other exception as ``stage-failed``."""
    if isinstance(error, WorkbenchError):
        return list(error.report)
    text = " ".join(str(error).split())
    said = f"{type(error).__name__}: {text if len(text) < 400 else f'{text[:400]}…'}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not is_library(f.filename)]
    cause = ""
    if frames:
        last = frames[-1]
        cause = f"It was raised in {shown_name(last.filename)}, line {last.lineno}: {last.line}"
    return [
        finding(
            "stage-failed",
            f"The stage {stage} failed on {noun} {row}: {said.removesuffix(': ').rstrip('.')}.",
            cause=cause.removesuffix(": "),
            rows=[row],
            details={"exception": type(error).__name__, "text": str(error)},
        )
    ]


# Sources


@dataclass(frozen=True, eq=False)
class Indexed(Stage):
    """A source with ``__len__`` and ``__getitem__``, which a shuffle reads in its own order."""

    source: Any = field(repr=False)
    names: tuple[str, ...] | None

    @property
    def length(self) -> int:
        return len(self.source)

    def rows(self, run: EpochReader, order: Iterable[int] | None = None) -> Iterator[Columns]:
        for number in range(self.length) if order is None else order:
            try:
                row = self.row(number)
            except WorkbenchError:
                raise
            except Exception as error:  # named here, where the row's own number is known
                raise WorkbenchError(Report(diagnose(error, self.origin.name, number))) from error
            yield row

    def row(self, number: int) -> Columns:
        return read_row(self.source[number], self.names, number)


@dataclass(frozen=True, eq=False)
class SeedSource(Indexed):
    """Node ids, with each one's node type where they came by type."""

    node_types: Array | None
    untyped: bool
    """They came as a list or a mask, so they take the dtype of the graph they are sampled on."""

    def row(self, number: int) -> Columns:
        if self.node_types is None:
            return {SEEDS: self.source[number]}
        return {SEEDS: self.source[number], NODE_TYPE: self.node_types[number]}


@dataclass(frozen=True, eq=False)
class Streamed(Stage):
    """A source that can only be read in order."""

    stream: Stream
    names: tuple[str, ...] | None

    @property
    def length(self) -> int | None:
        return self.stream.length

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        for number, row in enumerate(self.stream.peek() if run.peeks else self.stream.take()):
            yield read_row(row, self.names, number)


@dataclass(frozen=True, eq=False)
class Traversed(Stage):
    """A graph's ``node_batches`` or ``edge_batches``, in a fresh order each epoch."""

    traversal: Traversal[Any]
    names: tuple[str, ...] | None

    @property
    def length(self) -> int:
        return len(self.traversal)

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        state = self.traversal.random_state
        state = stream(state, Purpose.ORDER, run.epoch) if run.epoch else state
        for number, batch in enumerate(replace(self.traversal, random_state=state)):
            yield read_row((batch,), self.names or (type(batch).__name__.lower(),), number)


def read_source(origin: Origin, source: Any, names: tuple[str, ...] | None) -> Stage:
    """Return the stage that reads ``source``, without reading any of it."""
    if isinstance(source, Traversal):
        return Traversed(origin, (), source, names)
    if isinstance(source, Mapping) or is_a(source, "pandas", "DataFrame"):
        columns = {name: source[name] for name in source}
        return Indexed(origin, (), _ColumnSource(pick(columns, names) if names else columns), names)
    if is_a(source, "pandas", "Series"):
        source = source.to_numpy()
    if _is_indexable(source):
        return Indexed(origin, (), source, names)
    readable = isinstance(source, Iterable) or hasattr(source, "__getitem__") or callable(source)
    if isinstance(source, str | bytes) or not readable:
        message = f"source is {type(source).__name__}, but must be indexable or iterable rows."
        raise refusal("invalid-argument", message, argument="source")
    return Streamed(origin, (), Stream(source), names)


def _is_indexable(source: Any) -> bool:
    """An iterable dataset may inherit a ``__getitem__`` that only raises, so the nearer wins."""
    if isinstance(source, str | bytes) or not hasattr(source, "__len__"):
        return False
    ways = ({"__getitem__", "__iter__"} & vars(cls).keys() for cls in type(source).__mro__)
    return "__getitem__" in next(filter(None, ways), ())


class _ColumnSource:
    """Columns of one length, read by row."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns = {
            str(name): values.to_numpy() if is_a(values, "pandas") else values
            for name, values in columns.items()
        }
        lengths = {name: len(values) for name, values in self.columns.items()}
        if len(set(lengths.values())) != 1:
            message = f"The columns must have one length, but have {lengths}."
            raise refusal("invalid-argument", message, argument="source")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, number: int) -> Columns:
        return {name: values[number] for name, values in self.columns.items()}


def read_seed_source(origin: Origin, given: Any) -> Stage:
    """Return the stage for ids, a bool mask, ``Nodes``, a dict of ids by type, or a traversal."""
    if isinstance(given, Traversal):
        return Traversed(origin, (), given, None)
    if isinstance(given, Nodes):
        ids = given.ids[given.mask]
        given = ids if given.type == PLAIN_NODE else {given.type: ids}
    by_type = given if isinstance(given, Mapping) and given else {None: given}
    parts, untyped = zip(*map(_seed_ids, by_type.values()), strict=True)
    types = None if None in by_type else np.repeat(list(by_type), [len(p) for p in parts])
    ids = frozen(np.concatenate(parts))
    origin.arguments = plural(len(ids), "id")
    return SeedSource(origin, (), ids, (SEEDS,), types, all(untyped))


def _seed_ids(given: Any) -> tuple[Array, bool]:
    array = as_array(given)
    if array.dtype == bool and array.ndim == 1:
        return np.flatnonzero(array), True
    ids = read_ids(array, "seeds").values
    if hasattr(given, "__array__") and array.dtype.kind in "iuf":
        return np.atleast_1d(array), False
    return ids.astype(np.int64), True


# The stages that follow a source


def epoch_order(length: int, random_state: int, epoch: int, window: int = 0) -> Array:
    """Return the order that one epoch takes its rows in."""
    return permutation(length, stream(random_state, Purpose.ORDER, epoch, window))


def batch_state(random_state: int, epoch: int, batch: int) -> int:
    """Return the random state that one batch of one epoch is sampled with."""
    return stream(random_state, Purpose.BATCH, epoch, batch)


@dataclass(frozen=True, eq=False)
class Shuffle(Stage):
    random_state: int

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        (before,) = self.inputs
        if isinstance(before, Indexed):
            order = epoch_order(before.length, self.random_state, run.epoch)
            yield from run.read(before, before.rows(run, map(int, order)))
            return
        size = SHUFFLE_WINDOW if before.length is None else None
        for window, rows in enumerate(_chunks(run.read(before), size)):
            for position in epoch_order(len(rows), self.random_state, run.epoch, window):
                yield rows[position]


@dataclass(frozen=True, eq=False)
class Batching(Stage):
    size: int
    drop_last: bool

    @property
    def length(self) -> int | None:
        if (rows := self.inputs[0].length) is None:
            return None
        return rows // self.size if self.drop_last else -(-rows // self.size)

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        for number, rows in enumerate(_chunks(run.read(self.inputs[0]), self.size)):
            if len(rows) == self.size or not self.drop_last:
                yield stack(rows, number * self.size)


def _chunks(rows: Iterator[Columns], size: int | None) -> Iterator[list[Columns]]:
    while chunk := list(islice(rows, size and min(size, 2**31 - 1))):
        yield chunk


@dataclass(frozen=True, eq=False)
class Cast(Stage):
    dtype: np.dtype[Any]
    columns: tuple[str, ...] | None

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        for row in run.read(self.inputs[0]):
            yield cast_row(row, self.dtype, self.columns)


@dataclass(frozen=True, eq=False)
class Map(Stage):
    function: Callable[..., Any]
    columns: tuple[str, ...] | None
    names: tuple[str, ...] | None

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        for number, row in enumerate(run.read(self.inputs[0])):
            given = pick(row, self.columns or tuple(row))
            whole = len(given) > 1 and self._takes_one
            result = self.function(Row.of(given)) if whole else self.function(*given.values())
            as_many = (len(result) if isinstance(result, tuple) else 1) == len(given)
            keeps_names = as_many and not isinstance(result, Mapping)
            made = read_row(result, self.names or (tuple(given) if keeps_names else None), number)
            yield {n: v for n, v in row.items() if n in made or n not in given} | made

    @cached_property
    def _takes_one(self) -> bool:
        try:
            inspect.signature(self.function).bind(None, None)
        except TypeError:
            return len(inspect.signature(self.function).parameters) == 1
        except ValueError:  # a builtin with no signature
            pass
        return False


@dataclass(frozen=True, eq=False)
class Zip(Stage):
    @property
    def length(self) -> int | None:
        lengths = [n for stage in self.inputs if (n := stage.length) is not None]
        return min(lengths) if len(lengths) == len(self.inputs) else None

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        for rows in zip(*map(run.read, self.inputs), strict=False):
            joined: Columns = {}
            for row in rows:
                for name, value in row.items():
                    names = (name if n == 1 else f"{name}_{n}" for n in count(1))
                    joined[next(free for free in names if free not in joined)] = value
            yield joined


@dataclass(frozen=True, eq=False)
class Sampling(Stage):
    """Replaces a column of seeds with their sample."""

    graph: Graph
    fanouts: Any
    column: str | None
    times_column: str | None
    like: str | None
    random_state: int
    options: Mapping[str, Any]

    def rows(self, run: EpochReader) -> Iterator[Columns]:
        for number, row in enumerate(run.read(self.inputs[0])):
            name = self.column or next(iter(row))
            seeds = pick(row, [name])[name]
            draw: Callable[..., Sample] = sample
            options = {"like": self.like or run.like, **self.options}
            options["random_state"] = batch_state(self.random_state, run.epoch, number)
            if self.times_column:
                options["seed_times"] = pick(row, [self.times_column])[self.times_column]
            if isinstance(seeds, Edges):
                seeds = {seeds.type: (seeds.src_ids, seeds.dst_ids)}
                draw = sample_links
            elif NODE_TYPE in row:
                types = np.atleast_1d(row[NODE_TYPE])
                seeds = {t: self._typed(ids) for t, ids in _by_type(seeds, types).items()}
                if self.times_column:
                    options["seed_times"] = _by_type(options["seed_times"], types)
            elif isinstance(seeds, np.ndarray | np.generic):
                seeds = self._typed(np.atleast_1d(seeds))
            rest = {n: v for n, v in row.items() if n not in (name, NODE_TYPE, self.times_column)}
            drawn = draw(self.graph, seeds, self.fanouts, **options)
            yield {"sample" if "sample" not in rest else f"sample_{name}": drawn, **rest}

    def _typed(self, ids: Any) -> Any:
        """Hand over seeds that came as a list as a list, so the convention picks their dtype."""
        stage = self.inputs[0]
        while isinstance(stage, Shuffle | Batching | Zip):
            stage = stage.inputs[0]
        return ids.tolist() if isinstance(stage, SeedSource) and stage.untyped else ids


def _by_type(values: Any, types: Any) -> dict[str, Any]:
    values = np.atleast_1d(as_array(values))
    return {node_type: values[types == node_type] for node_type in dict.fromkeys(types.tolist())}


# Where a stage came from


@dataclass(eq=False)
class Origin:
    """What is remembered of a stage after it is gone. It keeps no data or function alive."""

    name: str
    arguments: str
    line: SourceLine
    assignment: str | None = None
    """Where the line threw the stage away, the same line with the assignment it lacks."""
    chained: bool = False
    """The line went straight on to call a method of the stage."""
    used: bool = False
    consumers: list[Origin] = field(default_factory=list)
    stage: weakref.ref[Any] | None = None

    @property
    def alive(self) -> bool:
        return self.stage is not None and self.stage() is not None

    @property
    def discarded(self) -> bool:
        """Whether this stage leads only to results that were thrown away unread."""
        if self.used:
            return False
        if self.chained and self.consumers:
            return all(consumer.discarded for consumer in self.consumers)
        return self.assignment is not None and not self.consumers

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "stage": None, "consumers": []}


def origin_here(name: str, arguments: str) -> Origin:
    """Describe the stage that the user's code is making right now."""
    frame = user_frame()
    fate, last = _fate(frame, name)
    if fate != "dropped":
        return Origin(name, arguments, _line_of(frame), chained=fate == "chained")
    file = last.f_code.co_filename
    statement = statement_at(Script(file, "".join(linecache.getlines(file))), last.f_lineno, "")
    bare = statement and statement.is_a(ast.Expr) and statement.at(statement.node.value)
    written = bare and missing_assignment(bare)
    return Origin(name, arguments, _line_of(last), written or f"ds = ds.{name}({arguments})")


def user_frame() -> FrameType:
    """Return the innermost frame outside the workbench."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return frame


def _line_of(frame: FrameType) -> SourceLine:
    file, number = frame.f_code.co_filename, frame.f_lineno
    return SourceLine(shown_name(file), number, linecache.getline(file, number).strip())


def _fate(frame: FrameType, name: str, code: CodeType | None = None) -> tuple[str, FrameType]:
    """Say what happens to the value that the function ``name`` returns to ``frame``, and where.

    The bytecode tells even where there is no source. A returned value is followed to the caller.
    """
    steps, resume = list(dis.get_instructions(frame.f_code)), frame.f_lasti + 1
    called = _called_name([step for step in steps if step.offset < resume])
    if called != name and not (code and _names_code(frame, called, code)):
        return "kept", frame  # compiled code such as map made the call, and has the value
    for step in steps:
        if step.offset < resume:
            continue
        if step.opname == "JUMP_FORWARD":
            resume = step.argval
        elif step.opname == "RETURN_VALUE" and frame.f_back:
            return _fate(frame.f_back, frame.f_code.co_name, frame.f_code)
        elif step.opname in ("POP_TOP", "PRINT_EXPR") or step.argrepr == "INTRINSIC_PRINT":
            return "dropped", frame
        elif step.opname != "EXTENDED_ARG":
            return "chained" if step.opname in ("LOAD_METHOD", "LOAD_ATTR") else "kept", frame
    return "kept", frame


def _names_code(frame: FrameType, variable: str, code: CodeType) -> bool:
    """Whether a variable holds this function under another name, as for a lambda or a wrapper."""
    function = frame.f_locals.get(variable, frame.f_globals.get(variable))
    return getattr(function, "__code__", None) is code


def _called_name(steps: list[dis.Instruction]) -> str:
    """Return the name that the last instruction calls. It is loaded where that call starts."""
    *before, call = steps
    start = call.positions and call.positions[::2]
    loads = (
        step
        for step in reversed(before)
        if step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST"
    )
    return next((str(s.argval) for s in loads if s.positions and s.positions[::2] == start), "")
