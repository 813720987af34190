"""Where a stage came from: the line that made it, and whether that line kept the result."""

from __future__ import annotations

import ast
import dis
import linecache
import sys
import weakref
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from workbench.findings import SourceLine
from workbench.usercode.program import PACKAGE, shown_name, statement_at
from workbench.usercode.syntax import Script, missing_assignment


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
        return Origin(name, arguments, line_of(frame), chained=fate == "chained")
    file = last.f_code.co_filename
    statement = statement_at(Script(file, "".join(linecache.getlines(file))), last.f_lineno, "")
    bare = statement and statement.is_a(ast.Expr) and statement.at(statement.node.value)
    written = bare and missing_assignment(bare)
    return Origin(name, arguments, line_of(last), written or f"ds = ds.{name}({arguments})")


def user_frame() -> FrameType:
    """Return the innermost frame outside the workbench."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return frame


def line_of(frame: FrameType) -> SourceLine:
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
