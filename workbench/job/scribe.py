"""Write transcripts while a job runs, and keep a few of them.

At each operator the stack says which statement is running, so no tracer is set. Nothing here holds
a frame or a tensor, and none of the user's code is run to read a value.
"""

from __future__ import annotations

import ast
import inspect
import sys
import traceback
import weakref
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from workbench.findings.report import Place, headline
from workbench.job.rows import Label, Owners
from workbench.job.transcript import Body, RanLine, Role, Transcript, Value
from workbench.usercode.program import is_library
from workbench.usercode.statements import Named, Statement, running, variables
from workbench.usercode.values import values_in

if TYPE_CHECKING:
    from workbench.job.recording import RecordedStep, Recording
    from workbench.usercode.evaluation import Values

FIRST_STEPS = 3
"""So many steps of each loader are kept, and then only those that show something new."""
MOST_STEPS, MOST_BYTES = 32, 2**27
"""Past these, only a step with a new finding is kept."""
MOST_ROUNDS, MOST_LINES, MOST_VALUES = 4, 400, 24
"""Of one loop, of one step, and of one line. A line with a clash or a crash is always kept."""
_INLINE = frozenset(["<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>", "<lambda>"])
_is_library = cache(is_library)

Stack = Sequence[tuple[FrameType, FrameType | TracebackType]]
"""The user's frames, outermost first, each with what says where it is."""


@dataclass(eq=False)
class _Running:
    """One of the user's frames, and the line that it is at."""

    key: Any
    body: Body
    line: RanLine
    batch_loops: Sequence[Statement] | None
    """Those that it was in when the batch came; None if it was called later."""
    is_kept: bool = False
    at: tuple[Any, int] = (None, -1)
    """Its code and instruction."""
    parts: list[tuple[int, ast.AST | None]] = field(default_factory=list)
    """The line's calls and operators so far, each after the number of its first operator."""
    results: dict[int, Any] = field(default_factory=dict)
    """By its place among the parts, a weak reference to the last tensor that each has made."""
    asked: ast.Call | None = None
    """The last call whose arguments were read."""
    on_line: dict[int, tuple[Any, int]] = field(default_factory=dict)
    """By id, a weak reference to each tensor of the line, and its place among the values."""
    shown: dict[int, tuple[Any, Label | None]] = field(default_factory=dict)
    counters: dict[Statement, list[int]] = field(default_factory=dict)
    rounds: Counter[Statement] = field(default_factory=Counter)


class Scribe:
    """Writes one transcript."""

    def __init__(self, recording: Recording, transcript: Transcript) -> None:
        self._recording, self.transcript = recording, transcript
        self._open: list[_Running] = []
        self._made: dict[int, tuple[Any, int]] = {}
        """By id, a weak reference to each operator's result, and that operator's number."""
        self._counted: set[int] = set()
        self._clashes = {step: len(step.clashes) for step in recording.steps}
        self.operators = self._lines = 0
        self._batch_size = transcript.size
        self._has_begun = self._has_step = False

    def begin(self, stack: Stack) -> None:
        self._move_to(stack)
        self._has_begun = True

    def before(self, stack: Stack, tensors: Sequence[Any]) -> None:
        """A part of a line is named when its result is used, since only then is that known."""
        self._move_to(stack)
        self.operators += 1
        for tensor in tensors if self._open else ():
            reference, number = self._made.get(id(tensor), (None, -1))
            number = number if reference and reference() is tensor else -1
            for frame in self._open:
                if frame.is_kept and frame.parts[0][0] <= number < frame.parts[-1][0]:
                    place = bisect_right(frame.parts, number, key=lambda part: part[0]) - 1
                    self._add(frame, _name_of(frame, frame.parts[place][1]), "made", tensor)
            if (inner := self._open[-1]).is_kept and number < inner.parts[0][0]:
                label = self._recording.known(tensor)
                if label and label.has_rows and not _was_shown(inner, tensor):
                    self._add_arguments(inner, stack[-1][0])
                    self._add(inner, "", "read", tensor)

    def after(self, results: Sequence[Any]) -> None:
        for tensor in results:
            self._made[id(tensor)] = weakref.ref(tensor), self.operators - 1
        for own in self._open if results else ():
            own.results[len(own.parts) - 1] = self._made[id(results[0])][0]
        if len(self._made) > 4096:
            self._made = {key: one for key, one in self._made.items() if one[0]() is not None}
        self._take_clashes()

    def end(self, stack: Stack) -> None:
        self._take_clashes()
        alive = [frame for frame, _ in stack]
        self._leave(0, [f for f, own in zip(alive, self._open, strict=False) if _key(f) == own.key])

    def crash(self, stack: Stack, error: str) -> None:
        """The frames of a traceback still have their variables."""
        self._move_to(stack)
        self._take_clashes()
        self._keep_open_lines(stack)
        for own in self._open:
            self._add_parts(own, own.parts[:-1])
        self.transcript.error = error
        if self._open:
            self._open[-1].line.error = error
        self._open = []

    # Following the stack

    def _move_to(self, stack: Stack) -> None:
        for depth, (frame, place) in enumerate(stack):
            at = frame.f_code, place.tb_lasti if isinstance(place, TracebackType) else frame.f_lasti
            own = self._open[depth] if depth < len(self._open) else None
            if own and own.key != _key(frame):
                own = None
            loop = own and self._loop_gone_round(own, frame)
            if own and own.at == at and not loop:
                continue
            statement, node = running(place)
            if own and not loop and at[0] is own.at[0] and at[1] < own.at[1]:
                last = own.line.statement
                loop = next((one for one in last.loops[::-1] if one in statement.loops), None)
                if not (loop or statement.repeats or statement in last.loops or not last.node):
                    own = None  # it is another call, whose frame has the same address
            if own is None:
                self._leave(depth, [])
                self._open.append(own := self._call(frame, statement))
            elif loop or statement is not own.line.statement:
                self._leave(depth + 1, [])
                loop = loop if loop in statement.loops else None
                passed = [*filter(None, [loop]), *statement.since(loop or own.line.statement)]
                self._close_line(own, frame, _rebound(passed, statement))
                self._open_line(own, frame, statement, passed)
            elif node is not own.parts[-1][1]:
                self._leave(depth + 1, [])
            if not own.parts or node is not own.parts[-1][1]:
                own.parts.append((self.operators, node))
            own.at = at
        self._leave(len(stack), [])

    def _loop_gone_round(self, own: _Running, frame: FrameType) -> Statement | None:
        """A loop around one call of a layer shows no other sign of that than its variables."""
        if not own.counters:
            return None
        names = variables(frame)
        return next((one for one, ids in own.counters.items() if ids != _ids(one, names)), None)

    def _call(self, frame: FrameType, statement: Statement) -> _Running:
        body = Body(frame.f_code.co_qualname.rpartition("<locals>.")[2])
        own = _Running(
            _key(frame),
            body,
            RanLine(statement),
            None if self._has_begun else [*statement.loops, statement],
        )
        is_late = not self._has_begun or body.function == "<module>"
        self._open_line(
            own, frame, statement, statement.around if is_late else statement.since(None)
        )
        return own

    def _leave(self, depth: int, alive: Sequence[FrameType]) -> None:
        while len(self._open) > depth:
            own = self._open.pop()
            self._close_line(own, alive[len(self._open)] if len(self._open) < len(alive) else None)

    # Lines

    def _open_line(
        self, own: _Running, frame: FrameType, statement: Statement, passed: Sequence[Statement]
    ) -> None:
        """Lines that ran no operator are filled in, with the names that still hold their values."""
        names = variables(frame)
        values = values_in(names)
        for number, earlier in enumerate(passed):
            is_header = earlier in statement.around
            is_apart = earlier.source.line != statement.source.line or not is_header
            if (is_header or not earlier.is_compound) and is_apart and not _is_docstring(earlier):
                self._start(own, earlier, is_header=is_header)
                stale = _rebound(passed[number + 1 :], statement)
                if self._has_begun:
                    self._read(own, values, [w for w in earlier.writes if w[0] not in stale], "set")
        self._start(own, statement, is_header=False)
        loops = (loop for loop in statement.loops if loop not in (own.batch_loops or ()))
        own.counters = {loop: _ids(loop, names) for loop in loops if loop.writes}
        if self._has_begun:
            self._read_operands(own, values)

    def _start(self, own: _Running, statement: Statement, *, is_header: bool) -> None:
        own.line = RanLine(statement, has_loop=not self._has_begun)
        own.parts, own.results, own.on_line = [], {}, {}
        if is_header:
            own.line.round = own.rounds[statement]
            own.rounds = Counter({loop: own.rounds[loop] for loop in statement.loops})
            own.rounds[statement] = own.line.round + 1
        loops = [*statement.loops, *[statement] * is_header]
        callers = self._open[: self._open.index(own)] if own in self._open else self._open
        room = 2 if own.batch_loops else 1  # a deep model must leave some for the loss
        own.is_kept = (
            all(own.rounds[loop] <= MOST_ROUNDS for loop in loops)
            and self._lines < room * MOST_LINES
            and self.transcript.size - self._batch_size < room * MOST_BYTES / 2
            and all(caller.is_kept for caller in callers)
            and (bool(own.body.lines) or not callers or len(callers[-1].line.calls) < MOST_VALUES)
        )
        if own.is_kept:
            self._keep(own, callers)
        elif body := next((one.body for one in (own, *callers[::-1]) if one.body.lines), None):
            body.lines[-1].left_out += 1

    def _keep(self, own: _Running, callers: Sequence[_Running]) -> None:
        if not own.body.lines:
            (callers[-1].line.calls if callers else self.transcript.bodies).append(own.body)
        own.body.lines.append(own.line)
        own.is_kept, self._lines = True, self._lines + 1

    def _keep_open_lines(self, stack: Stack) -> None:
        for depth, own in enumerate(self._open):
            if not own.is_kept:
                self._keep(own, self._open[:depth])
            if depth < len(stack) and _key(frame := stack[depth][0]) == own.key:
                self._read_operands(own, values_in(variables(frame)))

    def _close_line(
        self, own: _Running, frame: FrameType | None, stale: Collection[str] = ()
    ) -> None:
        """Where the function has returned, or the line's names are ``stale``, its last operator's
        result is taken for its own.
        """
        if not own.is_kept:
            return
        line, statement = own.line, own.line.statement
        for reference, place in own.on_line.values():
            if line.values[place].label is None and (tensor := reference()) is not None:
                line.values[place] = line.values[place]._replace(label=self._label(tensor))
        is_whole = own.parts[-1][1] is getattr(statement.node, "value", None)
        self._add_parts(own, own.parts[: len(own.parts) - is_whole])
        last = own.results.get(len(own.parts) - 1, _gone)()
        if frame and statement.writes and not any(name in stale for name, _ in statement.writes):
            self._read(own, values_in(variables(frame)), statement.writes, "set")
        elif statement.result and is_whole and last is not None and not statement.repeats:
            self._add(own, statement.result, "set", last)

    def _add_parts(self, own: _Running, parts: Sequence[tuple[int, Any]]) -> None:
        """Add the results that no operator has used, such as one that went into a list."""
        names = {value.name for value in own.line.values}
        for place, (_, node) in enumerate(parts):
            is_one = isinstance(node, ast.Call | ast.Subscript | ast.BinOp | ast.Compare)
            tensor = own.results.get(place, _gone)()
            if is_one and tensor is not None and (name := _name_of(own, node)) not in names:
                self._add(own, name, "made", tensor)

    def _take_clashes(self) -> None:
        for step, count in self._clashes.items():
            self._clashes[step] = len(step.clashes)
            if step.clashes[count:] and self._open:
                self._keep_open_lines(user_stack())
                self._open[-1].line.clashes += step.clashes[count:]

    # Values

    def _read_operands(self, own: _Running, values: Values) -> None:
        if own.is_kept:
            statement = own.line.statement
            self._read(own, values, statement.reads, "read")
            kinds = (type(values.get(callee)) for callee in statement.callees)
            own.line.layers = [kind.__name__ for kind in kinds if hasattr(kind, "forward")][::-1]

    def _add_arguments(self, own: _Running, frame: FrameType) -> None:
        """A computed argument, such as ``batch.x_dict``, is stored only by what received it."""
        call, frames = own.parts[-1][1], (one for one, _ in traceback.walk_stack(sys._getframe()))
        callee = next((one for one in frames if one.f_back is frame), None)
        if isinstance(call, ast.Call) and callee and call is not own.asked:
            own.asked, values = call, values_in(variables(frame))
            values.receive(call, callee)
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            self._read(own, values, [(own.line.statement.text_of(n), n) for n in given], "read")

    def _read(self, own: _Running, values: Values, names: Sequence[Named], role: Role) -> None:
        """Of a list or a dict that is read only for one item, only that item is shown."""
        opened = None
        for name, node in names if own.is_kept else ():
            if getattr(node, "parent", None) is opened is not None and opened.value is node:
                opened = node if isinstance(node, ast.Subscript | ast.Attribute) else None
            elif (value := values.get(node)) is not None:
                opened = node if isinstance(node, ast.Subscript | ast.Attribute) else None
                for title, part in _items(name, value):
                    if self._recording.is_tensor(part):
                        self._add(own, title, role, part)

    def _add(self, own: _Running, name: str, role: Role, tensor: Any) -> None:
        values, key = own.line.values, id(tensor)
        is_there = key in own.on_line and own.on_line[key][0]() is tensor
        if (is_there and role != "set") or sum(one.role == role for one in values) >= MOST_VALUES:
            return
        label, reference = self._label(tensor), weakref.ref(tensor)
        is_new = role != "read" or not _was_shown(own, tensor) or own.shown[key][1] is not label
        own.on_line[key], own.shown[key] = (reference, len(values)), (reference, label)
        dtype = str(tensor.dtype).rpartition(".")[2]
        shape = tuple(tensor.shape)
        values.append(Value(name, role, shape, dtype, str(tensor.device), label, is_new))

    def _label(self, tensor: Any) -> Label | None:
        """The transcript is that of the first batch whose rows it shows."""
        label, transcript = self._recording.known(tensor), self.transcript
        for rows in (*label.axes, label.points_into) if label else ():
            if isinstance(rows, Owners) and id(rows.ids) not in self._counted:
                self._counted.add(id(rows.ids))
                transcript.size += getattr(rows.ids, "nbytes", 0)
                if not self._has_step and rows.step in transcript.samples:
                    transcript.step, transcript.place = rows.step, rows.step.place
                    self._has_step = True
        return label


class Transcripts:
    """Those that are kept of a run. A fault of ours costs one of them, and nothing else."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._scribe: Scribe | None = None
        self._kept: list[Transcript] = []
        self._recent: list[Transcript] = []
        """A finding may yet be noted in these."""
        self._seen: set[tuple[str, Any]] = set()
        self.failure = ""

    @property
    def all(self) -> list[Transcript]:
        writing = [self._scribe.transcript] if self._scribe and self._scribe.operators else []
        return [*self._kept, *self._recent, *writing]

    def begin(self, step: RecordedStep) -> None:
        self.end()
        with self._never_failing():
            samples = {one: one.sample for one in self._recording.steps if one.sample}
            size = sum(48 * (one.num_nodes + one.num_edges) for one in samples.values())
            transcript = Transcript(step.place, step, samples, size=size)
            self._scribe = Scribe(self._recording, transcript)
            self._scribe.begin(user_stack())

    def before(self, tensors: Sequence[Any]) -> None:
        """An operator is about to run on these."""
        if self._scribe:
            with self._never_failing():
                self._scribe.before(user_stack(), tensors)

    def after(self, results: Sequence[Any]) -> None:
        if self._scribe:
            with self._never_failing():
                self._scribe.after(results)

    def end(self) -> None:
        if scribe := self._scribe:
            with self._never_failing():
                scribe.end(user_stack())
                if scribe.operators:
                    self._settle()
                    self._recent.append(scribe.transcript)
            self._scribe = None

    def crashed(self, error: BaseException, place: Place | None) -> None:
        """``place`` is that of the latest batch, which may not have been recorded."""
        entries, entry = [], error.__traceback__
        while entry:
            entries.append((entry.tb_frame, entry))
            entry = entry.tb_next
        raising = [one for one in entries if _is_users(one[0])]
        frames = [frame for frame, _ in raising]
        stack = [*(one for one in user_stack() if one[0] not in frames), *raising]
        scribe = self._scribe or Scribe(self._recording, Transcript(place))
        with self._never_failing():
            if not self._scribe:
                scribe.begin(stack[: -len(raising)])
            scribe.crash(stack, headline(error))
            self._recent.append(scribe.transcript)
        self._scribe = None

    def _settle(self) -> None:
        """Keep or drop each transcript whose step is over."""
        recording = self._recording
        noted = {sighting.step for sighting in recording.sightings.values()}
        while self._recent and (
            self._recent[0].step not in recording.steps or len(self._recent) > FIRST_STEPS
        ):
            one = self._recent.pop(0)
            loader = one.place.loader if one.place else ""
            report = one.sample.report if one.sample else ()
            faults = {(loader, found.code) for found in report if found.severity != "note"}
            lines = {(loader, line.statement.source) for line in one.lines()}
            siblings = sum(bool(kept.place and kept.place.loader == loader) for kept in self._kept)
            size = sum(kept.size for kept in self._kept) + one.size * bool(siblings)
            has_room = len(self._kept) < MOST_STEPS and size < MOST_BYTES
            is_new = siblings < FIRST_STEPS or not lines <= self._seen
            if one.step in noted or not faults <= self._seen or (has_room and is_new):
                self._kept.append(one)
                self._seen |= faults | lines

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._scribe = None
            self.failure = f"A step is missing, since the workbench failed with {headline(error)}"


def user_stack() -> Stack:
    stack, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if _is_users(frame):
            stack.append((frame, frame))
    return stack[::-1]


def _is_users(frame: FrameType) -> bool:
    """A comprehension or a lambda is a part of its statement. Nobody wrote a dataclass's."""
    code = frame.f_code
    is_generated = code.co_filename == "<string>" and code.co_name.startswith("__")
    return not (_is_library(code.co_filename) or code.co_name in _INLINE or is_generated)


def _key(frame: FrameType) -> Any:
    """IPython runs each statement of a cell in a frame of its own."""
    code = frame.f_code
    return code.co_filename if code.co_name == "<module>" else (id(frame), id(code))


def _rebound(passed: Sequence[Statement], now: Statement) -> set[str]:
    """Of the statements that ``now`` lies in, only the headers have run."""
    headers = {name for one in passed if one in now.around for name, _ in one.writes}
    return headers.union(*(one.rebinds for one in passed if one not in now.around))


def _ids(loop: Statement, names: Any) -> list[int]:
    return [id(names.get(name)) for name, _ in loop.writes if name not in loop.reassigned]


def _gone() -> None:
    """Stands for a weak reference to nothing."""


def _was_shown(own: _Running, tensor: Any) -> bool:
    return id(tensor) in own.shown and own.shown[id(tensor)][0]() is tensor


def _is_docstring(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Expr) and isinstance(statement.node.value, ast.Constant)


def _name_of(own: _Running, node: Any) -> str:
    """What gave a tuple or a dict is named with the item that was taken of it."""
    ran = [part for _, part in own.parts]
    while isinstance(parent := getattr(node, "parent", None), ast.Subscript | ast.Attribute):
        is_method = getattr(getattr(parent, "parent", None), "func", None) is parent
        if parent.value is not node or parent in ran or is_method:
            break
        node = parent
    return own.line.statement.text_of(node) if node else ""


def _items(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a value, or what a plain list or dict holds."""
    if isinstance(value, dict):
        for key, item in islice(dict.items(value), MOST_VALUES):
            if type(key) in (str, int, tuple):
                yield f"{name}[{key!r}]", item
    elif type(value) in (list, tuple):
        if len(value) <= MOST_ROUNDS:
            yield from ((f"{name}[{place}]", item) for place, item in enumerate(value))
    else:
        yield name, value
