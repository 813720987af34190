"""The statement that a running frame is at: its text, the names in it, and what came before it."""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from workbench._forking import cached_property
from workbench.findings import SourceLine
from workbench.usercode.program import shown_name
from workbench.usercode.values import operands_of, variables_of

if TYPE_CHECKING:
    from executing import Source

Named = tuple[str, ast.expr]
"""An expression, after its text."""
_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Module
_LOOPS = ast.For | ast.AsyncFor | ast.While
_PATHS = ast.Name | ast.Attribute | ast.Subscript
_SEES_ITS_LOCALS = frozenset(["locals", "vars", "exec", "eval"])


@dataclass(frozen=True, eq=False)
class Statement:
    """Of a compound statement, only the header. Without its source, only a line's number."""

    source: SourceLine
    node: Any = None
    script: Any = field(default=None, repr=False)

    def at(self, node: ast.AST) -> Statement:
        return _statement_in(self.source.file, self.script, node)

    def text_of(self, node: ast.AST) -> str:
        return _text(self.script, node)

    def covers(self, line: SourceLine | None) -> bool:
        file, first, text = self.source
        return line is not None and line.file == file and 0 <= line.line - first <= text.count("\n")

    @cached_property
    def around(self) -> list[Statement]:
        """The compound statements of its function that it lies in, outermost first."""
        node = getattr(self.node, "parent", None)
        if node is None or isinstance(node, _SCOPES):
            return []
        outer = self.at(node)
        return [*outer.around, outer] if isinstance(node, ast.stmt) else outer.around

    @cached_property
    def loops(self) -> list[Statement]:
        return [outer for outer in self.around if isinstance(outer.node, _LOOPS)]

    @cached_property
    def reads(self) -> list[Named]:
        """The names, attributes and items in it, each before those that it is made of."""
        parts = (part for whole in self._expressions for part in _paths(whole))
        return [*{self.text_of(part): part for part in parts}.items()]

    @cached_property
    def writes(self) -> list[Named]:
        targets = [*getattr(self.node, "targets", ()), getattr(self.node, "target", None)]
        return [(self.text_of(part), part) for one in targets for part in _unpacked(one)]

    @cached_property
    def callees(self) -> list[ast.expr]:
        parts = (part for whole in self._expressions for part in ast.walk(whole))
        return [part.func for part in parts if isinstance(part, ast.Call)]

    @cached_property
    def rebinds(self) -> frozenset[str]:
        """The names that it or its body may give another value."""
        names = (n for n in ast.walk(self.node) if isinstance(n, ast.Name)) if self.node else ()
        return frozenset(name.id for name in names if not isinstance(name.ctx, ast.Load))

    @cached_property
    def reassigned(self) -> frozenset[str]:
        """The same, of its body alone."""
        return frozenset[str]().union(*(self.at(inner).rebinds for inner in self.node.body))

    @cached_property
    def repeats(self) -> bool:
        """Whether it has a loop of its own, as a comprehension is."""
        parts = (part for whole in self._expressions for part in ast.walk(whole))
        return any(isinstance(part, ast.comprehension) for part in parts)

    @property
    def is_compound(self) -> bool:
        return hasattr(self.node, "body") or hasattr(self.node, "cases")

    @property
    def result(self) -> str:
        """What its value is called, if it gives one away whole."""
        if isinstance(self.node, ast.Return):
            return "returned"
        if isinstance(self.node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            return self.writes[0][0] if len(self.writes) == 1 else ""
        return "" if self.node else "result"

    @property
    def _expressions(self) -> list[ast.expr]:
        return operands_of(self.node) if self.node else []

    def since(self, last: Statement | None) -> list[Statement]:
        """Return what has been passed on the way from ``last``, or from the function's start.

        Those are the headers that it lies under, and the statements before it in their blocks.
        """
        behind = {one.node for one in (*last.around, last)} if last else set()
        passed: list[Statement] = []
        for inner in (self, *self.around[::-1]) if self.node else ():
            if inner.node in behind:
                break
            passed += [] if inner is self else [inner]
            blocks = (b for _, b in ast.iter_fields(inner.node.parent) if isinstance(b, list))
            block = next(block for block in blocks if inner.node in block)
            for node in block[: block.index(inner.node)][::-1]:
                if node in behind:
                    return passed[::-1]
                passed.append(self.at(node))
        return passed[::-1]


def running(place: FrameType | TracebackType) -> tuple[Statement, ast.AST | None]:
    """Return the statement, and the call or operator in it that is under way."""
    from executing import Source

    found = Source.executing(place)
    node: Any = found.node or min(found.statements or (), key=_start, default=None)
    if node is None:
        line = place.tb_lineno if isinstance(place, TracebackType) else place.f_lineno
        return _unread(shown_name(found.frame.f_code.co_filename), line), None
    while not isinstance(node, ast.stmt):
        node = node.parent
    return _statement(found.source, node), found.node


def assignment_of(name: str, frame: FrameType, kind: type) -> SourceLine:
    """Return the last statement so far that assigns to a name or its items, or else the frame's.

    One in the frame's own function comes first. Branches may make values of different classes, so
    next comes one that names the ``kind``.
    """
    from executing import Source

    script, here = Source.for_frame(frame), running(frame)[0]
    nodes = _assignments(script, name)
    nodes = [node for node in nodes if _function_of(node) is _function_of(here.node)] or nodes
    found = [_statement(script, node).source for node in nodes]
    found = [line for line in found if f"{kind.__name__}(" in line.text] or found
    earlier = [line for line in found if line.line <= frame.f_lineno]
    return next(iter(earlier[::-1] or found), here.source)


def _function_of(node: ast.AST | None) -> ast.AST | None:
    while node and not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        node = getattr(node, "parent", None)
    return node


@lru_cache(256)
def _assignments(script: Source, name: str) -> list[ast.AST]:
    nodes = (node for node in ast.walk(script.tree or ast.Pass()) if isinstance(node, ast.Assign))
    statements = (_statement(script, node) for node in sorted(nodes, key=_start))
    return [one.node for one in statements if name in dict(one.writes)]


def variables(frame: FrameType) -> Mapping[str, Any]:
    """Before Python 3.13, a function keeps the copy that is made of its variables, and so keeps
    alive what it has let go since. A debugger writes that copy back, so there it must stay.
    """
    found, code = variables_of(frame), frame.f_code
    is_copy = sys.version_info < (3, 13) and code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.gettrace() is None and _SEES_ITS_LOCALS.isdisjoint(code.co_names):
        frame.f_locals.clear()
    return found


def _statement(script: Source, node: Any) -> Statement:
    """A cell that is run again keeps its file, and gets a new number."""
    return _statement_in(shown_name(script.filename), script, node)


@lru_cache(4096)
def _statement_in(name: str, script: Source, node: Any) -> Statement:
    last, inner = getattr(node, "end_lineno", 0), getattr(node, "body", None)
    if inner or hasattr(node, "cases"):
        parts = [*operands_of(node), *(item.context_expr for item in getattr(node, "items", ()))]
        last = max([_start(node)[0], *(part.end_lineno or 0 for part in parts)])
    first = _start(node)[0]
    text = textwrap.dedent("\n".join(script.lines[first - 1 : last]))
    return Statement(SourceLine(name, first, text), node, script)


@lru_cache(4096)
def _unread(file: str, line: int) -> Statement:
    return Statement(SourceLine(file, line))


@lru_cache(4096)
def _text(script: Source, node: Any) -> str:
    if node.lineno != node.end_lineno:
        return ast.unparse(node)
    return str(
        script.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset],
        "utf-8",
        "replace",
    )


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _paths(node: ast.expr) -> Iterator[ast.expr]:
    """A method is no value, but its object is."""
    if isinstance(node, _PATHS) and not any(isinstance(n, ast.Call) for n in ast.walk(node)):
        parent = getattr(node, "parent", None)
        if getattr(parent, "func", None) is not node and isinstance(node.ctx, ast.Load):
            yield node
    for part in operands_of(node):
        yield from _paths(part)


def _unpacked(target: ast.AST | None) -> Iterator[ast.expr]:
    """A write to some of a tensor's rows, or to a dict's item, is a write to the whole."""
    match target:
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                yield from _unpacked(part)
        case ast.Starred(whole) | ast.Subscript(whole):
            yield from _unpacked(whole)
        case ast.Name() | ast.Attribute():
            yield target
