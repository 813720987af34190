"""The operation that failed in a frame, and the values that met there. No code is run to get them.

``executing`` finds the operation, and ``pure_eval`` reads whatever is stored. An argument that was
computed, such as ``y[mask]``, is stored only in the frame of the function that received it.
"""

import ast
import dis
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType, TracebackType
from typing import Any, Self, cast

from executing import Source
from pure_eval import CannotEval, Evaluator

from workbench.usercode.values import attribute, operands_of, variables_of

_ATTRIBUTES = ("_buffers", "_parameters", "_modules", "_store", "_mapping")
_ITEMS = ("_modules", "_node_store_dict", "_edge_store_dict", "_store", "_mapping")
"""Where torch's ``Module`` and PyG's ``Data`` keep what a dot, and what brackets, give."""


class Values(Evaluator):
    """What the expressions of one frame hold.

    >>> Values({"sizes": {"user": [4, 5]}}).get(ast.parse("sizes['user'][-1]").body[0].value)
    5
    """

    def __init__(self, variables: Mapping[str, Any]) -> None:
        super().__init__(variables)
        self.failing: ast.AST | None = None
        """The call or operator that raised the error, or else its statement."""
        self._received: dict[str, Any] = {}

    @classmethod
    def at(cls, entry: TracebackType, error: BaseException | None) -> Self:
        values, running = cls(variables_of(entry.tb_frame)), Source.executing(entry)
        values.failing = running.node or next(iter(running.statements or ()), None)
        if isinstance(values.failing, ast.Call) and entry.tb_next:
            values.receive(values.failing, entry.tb_next.tb_frame)
        elif isinstance(node := values.failing, ast.Attribute) and isinstance(
            error, AttributeError
        ):
            is_its_own = error.name == node.attr and not entry.tb_next
            values._received = {ast.unparse(node.value): error.obj} if is_its_own else {}
        return values

    def __getitem__(self, node: ast.expr) -> Any:
        if self._received and (text := ast.unparse(node)) in self._received:
            return self._received[text]
        try:
            return super().__getitem__(node)
        except CannotEval:
            if isinstance(node, ast.Attribute):
                return _held(self[node.value], node.attr, _ATTRIBUTES)
            if isinstance(node, ast.Subscript):
                return _held(self[node.value], self[node.slice], _ITEMS)
            raise

    def get(self, node: ast.AST) -> Any:
        """Return None for what cannot be read."""
        with suppress(CannotEval):
            return self[node] if isinstance(node, ast.expr) else None
        return None

    def operands(self) -> dict[str, Any]:
        """Return the operands that can be read, by their text. Of any other, return its parts."""
        return dict(self._parts(self.failing)) if self.failing else {}

    def _parts(self, whole: ast.AST) -> Iterator[tuple[str, Any]]:
        for node in operands_of(whole):
            is_named = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
            is_computed = isinstance(node, ast.Call | ast.BinOp | ast.Compare | ast.UnaryOp)
            text = ast.unparse(node)
            try:
                if not (is_named or (is_computed and text in self._received)):
                    raise CannotEval
                value = self[node]
            except CannotEval:
                yield from self._parts(node)
                continue
            if inspect.isroutine(value) or inspect.isclass(value):
                yield from self._parts(node)  # for a method, its object
            elif not inspect.ismodule(value):
                yield text, value

    def receive(self, call: ast.Call, callee: FrameType) -> None:
        """Read a call's arguments from its function's parameters, unless it has rebound them."""
        function, code = self.get(call.func), callee.f_code
        runs = [function, *(attribute(function, name) for name in ("__call__", "__init__"))]
        runs = [run.__func__ if inspect.ismethod(run) else run for run in runs]
        if not any(inspect.isfunction(run) and run.__code__ is code for run in runs):
            return  # compiled code stands between the two frames
        names, more, keywords, variables = inspect.getargvalues(callee)
        kept = {name: value for name, value in variables.items() if name not in _rebound_in(code)}
        unknown = object()
        given = [kept.get(name, unknown) for name in names[: code.co_argcount]]
        given = [*given, *kept.get(more or "", ())][0 if inspect.isfunction(function) else 1 :]
        for node, value in zip(call.args, given, strict=False):
            if isinstance(node, ast.Starred):
                break
            if value is not unknown:
                self._received[ast.unparse(node)] = value
        by_name = {name: kept[name] for name in names if name in kept}
        by_name |= kept.get(keywords or "", {})
        for keyword in call.keywords:
            if keyword.arg in by_name:
                self._received[ast.unparse(keyword.value)] = by_name[keyword.arg]


@lru_cache(256)
def _rebound_in(code: CodeType) -> set[Any]:
    rebound = {op.argval for op in dis.get_instructions(code) if op.opname.startswith("STORE")}
    return rebound | {name for pair in rebound if type(pair) is tuple for name in pair}


def _held(owner: Any, key: Any, holders: tuple[str, ...]) -> Any:
    has_dict = type(key) in (str, int, tuple) and _has_plain_dict(cast(Any, type(owner)))
    stored = object.__getattribute__(owner, "__dict__") if has_dict else {}
    for name in (name for name in holders if name in stored):
        with suppress(CannotEval, KeyError, TypeError):
            if name == "_store":
                return _held(stored[name], key, holders)
            if isinstance(holder := stored[name], dict):
                if name == "_modules" and type(key) is int:
                    key = str(key if key >= 0 else key + dict.__len__(holder))
                return dict.__getitem__(holder, key)
    raise CannotEval


@lru_cache(256)
def _has_plain_dict(kind: Any) -> bool:
    """A proxy may have put a property in its place."""
    found = (vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base))
    return inspect.isgetsetdescriptor(next(found, None))
