"""The user's code as syntax trees, and new code written from them. None of it is ever run."""

from __future__ import annotations

import ast
import io
import json
import re
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

from workbench._forking import cached_property
from workbench.findings import SourceLine, refusal

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_MAGIC = re.compile(r"^([ \t]*)[%!][%\w].*", re.MULTILINE)


class Script:
    """A file, a notebook's cell, or the one statement that a traceback shows."""

    def __init__(self, name: str, text: str, *, first_line: int = 1, cell: bool = False) -> None:
        self.name, self.first_line, self.cell = name, first_line, cell
        self.text = text.replace("\r\n", "\n")
        self.problem = ""
        """Why the text could not be parsed."""
        try:
            try:
                self.tree = _parse(self.text)
            except SyntaxError:
                self.text, added = _as_pasted(self.text)
                self.first_line -= added
                self.tree = _parse(self.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            self.tree, self.problem = ast.Module([], []), f"it is not valid Python: {error}"

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {kid: node for node in ast.walk(self.tree) for kid in ast.iter_child_nodes(node)}

    @cached_property
    def bytes(self) -> bytes:
        """Columns in a syntax tree count UTF-8 bytes."""
        return self.text.encode(errors="replace")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.bytes.splitlines(keepends=True)))]

    def span(self, node: Any) -> tuple[int, int]:
        first, last = self._line_starts[node.lineno - 1], self._line_starts[node.end_lineno - 1]
        return first + node.col_offset, last + node.end_col_offset

    @cached_property
    def spots(self) -> list[Spot]:
        """Every statement and expression, in the order of the text."""
        nodes = [node for node in ast.walk(self.tree) if isinstance(node, ast.stmt | ast.expr)]
        return [Spot(self, node) for node in sorted(nodes, key=lambda node: self.span(node)[0])]


@dataclass(frozen=True)
class Spot:
    """An expression or a statement, in its script. A compound statement is just its header."""

    script: Script
    node: Any

    def at(self, node: ast.AST) -> Spot:
        return Spot(self.script, node)

    def is_a(self, kind: Any) -> bool:
        return isinstance(self.node, kind)

    @property
    def parent(self) -> Spot:
        return self.at(self.script.parents[self.node])

    def around(self, kind: Any) -> Iterator[Spot]:
        """Yield the nodes of a kind that enclose this one, innermost first."""
        node = self.node
        while node := self.script.parents.get(node):
            if isinstance(node, kind):
                yield self.at(node)

    def within(self, kind: Any = ast.expr) -> list[Spot]:
        """Return this node and those inside it that are of a kind, outermost first."""
        return [self.at(n) for top in self._tops for n in ast.walk(top) if isinstance(n, kind)]

    @property
    def _tops(self) -> list[Any]:
        if not (self.is_a(ast.stmt) and (hasattr(self.node, "body") or self.is_a(ast.Match))):
            return [self.node]
        children = ast.iter_child_nodes(self.node)
        return [child for child in children if isinstance(child, ast.expr | ast.withitem)]

    @property
    def statement(self) -> Spot:
        return self if self.is_a(ast.stmt) else next(self.around(ast.stmt))

    @property
    def function(self) -> Spot | None:
        return next(self.around(Function), None)

    @property
    def line(self) -> int:
        return self.node.lineno + self.script.first_line - 1

    @property
    def span(self) -> tuple[int, int]:
        start, end = self.script.span(self.node)
        if self._tops == [self.node]:
            return start, end
        last = max((self.script.span(part.node)[1] for part in self.within()), default=start)
        return start, self.script.bytes.index(b":", max(start, last)) + 1

    @property
    def text(self) -> str:
        return self.node.id if self.is_a(ast.Name) else self.edited({})

    @property
    def operand(self) -> str:
        """The text, in brackets where ``.method()`` would otherwise bind to a part of it."""
        tight = self.is_a(ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.List)
        return self.text if tight else f"({self.text})"

    @property
    def source(self) -> SourceLine:
        return SourceLine(self.script.name, self.statement.line, self.statement.text)

    def edited(self, changes: Mapping[Spot, str]) -> str:
        """Return the text with parts replaced, its later lines dedented as far as the first."""
        (position, end), pieces = self.span, []
        indent = re.compile(f"\n[ \t]{{0,{self.statement.node.col_offset}}}")
        edits = [(spot.span, new) for spot, new in changes.items()]
        for (start, stop), new in sorted([*edits, ((end, end), "")]):
            pieces += [indent.sub("\n", self.script.bytes[position:start].decode()), new]
            position = stop
        return "".join(pieces)

    # Calls

    @property
    def called(self) -> str:
        """The last part of the name that a call calls; empty for anything else."""
        target = self.node.func if self.is_a(ast.Call) else None
        return getattr(target, "attr", None) or getattr(target, "id", "")

    @property
    def receiver(self) -> Spot | None:
        method = self.is_a(ast.Call) and isinstance(self.node.func, ast.Attribute)
        return self.at(self.node.func.value) if method else None

    def argument(self, position: int, *keywords: str) -> Spot | None:
        named = [keyword.value for keyword in self.node.keywords if keyword.arg in keywords]
        starred = any(isinstance(arg, ast.Starred) for arg in self.node.args[: position + 1])
        given = named or ([] if starred else self.node.args[position : position + 1])
        return self.at(given[0]) if given else None

    def with_keyword(self, name: str, value: str) -> str:
        """Return a call's text with one keyword set."""
        for keyword in self.node.keywords:
            if keyword.arg == name:
                return self.edited({self.at(keyword.value): value})
        if not (given := [*self.node.args, *(keyword.value for keyword in self.node.keywords)]):
            return f"{self.text[:-1]}{name}={value})"
        last = max(map(self.at, given), key=lambda spot: spot.span)
        if self.script.bytes[last.span[1] : self.span[1]].count(b")") > 1:  # it is in brackets
            return f"{self.text[:-1].rstrip().rstrip(',')}, {name}={value})"
        return self.edited({last: f"{last.text}, {name}={value}"})


def first_call(spots: Iterable[Spot], pattern: str) -> Spot | None:
    """Return the first call of a function whose name matches."""
    return next((s for s in spots if s.called and re.fullmatch(pattern, s.called)), None)


def read_scripts(script: str | PathLike[str]) -> list[Script]:
    """Read ``script=``: a path to a script or a notebook, or source text."""
    if isinstance(script, str) and not _names_a_file(script):
        return [Script("script", script)]
    if not isinstance(script, str | PathLike):
        message = f"script is a {type(script).__name__}, but must be a path or source text."
        raise refusal("invalid-argument", message, argument="script")
    try:
        text = Path(script).read_text(encoding="utf-8-sig", errors="replace")
        if Path(script).suffix != ".ipynb":
            return [Script(str(script), text)]
        listed = json.loads(text)["cells"]
        cells = ["".join(cell["source"]) for cell in listed if cell["cell_type"] == "code"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        message = f"The script {str(script)!r} cannot be read: {error}."
        raise refusal("unreadable-file", message, argument="script") from None
    return [Script(f"{script}, cell {n}", cell, cell=True) for n, cell in enumerate(cells, 1)]


def _names_a_file(text: str) -> bool:
    """One line that ends like a script's name, or that calls and assigns nothing, is a path."""
    one_line = "\n" not in text and bool(text.strip())
    return one_line and (text.endswith((".py", ".ipynb")) or not re.search(r"[(\[=]", text))


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text)
        except SyntaxError:
            return ast.parse(_MAGIC.sub(r"\1...", text))


def _as_pasted(text: str) -> tuple[str, int]:
    """Undo a web page's spaces, and put an excerpt inside the blocks that it was cut from.

    Returns the text, and how many lines now stand before it.

    >>> _as_pasted("\\xa0 a = 1\\nb = 2")
    ('if ...:\\n  a = 1\\nb = 2', 1)
    """
    text = re.sub(r"[^\S\n\t]", " ", text).replace("\u200b", "").replace("\ufeff", "")
    indents = re.findall(r"^([ \t]*)[^\s#]", text, re.MULTILINE)
    outer = sorted({indent for indent in ["", *indents] if indents and indent < indents[0]})
    return _closed("".join(f"{indent}if ...:\n" for indent in outer) + text), len(outer)


def _closed(text: str) -> str:
    """Add the brackets that an excerpt's last statement lacks.

    >>> _closed("f(a, [b,")
    'f(a, [b,\\n])'
    """
    closing: list[str] = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.string in _BRACKETS:
                closing.insert(0, _BRACKETS[token.string])
            elif closing[:1] == [token.string]:
                del closing[0]
    return f"{text.rstrip()}\n{''.join(closing)}" if closing else text


class Names:
    """What the names of a script stand for, or of a notebook's cells in the order they ran."""

    def __init__(self, scripts: list[Script]) -> None:
        self._order = {script: number for number, script in enumerate(scripts)}
        self.imports: dict[str, str] = {}
        """The full name behind each name that is imported."""
        self.functions: dict[str, Spot] = {}
        self.calls: dict[str, list[Spot]] = defaultdict(list)
        self._returns: dict[Spot | None, list[Spot]] = defaultdict(list)
        self._targets: dict[str, dict[Spot | None, list[Spot]]] = defaultdict(dict)
        for script in scripts:
            for spot in script.spots:
                self._add(spot)

    def _add(self, spot: Spot) -> None:
        node = spot.node
        if spot.is_a(ast.Import | ast.ImportFrom):
            package = f"{node.module}." if spot.is_a(ast.ImportFrom) else ""
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                self.imports[alias.asname or name] = package + name
        elif spot.is_a(Function):
            self.functions[node.name] = spot
        elif spot.is_a(ast.Call):
            self.calls[spot.called].append(spot)
        elif spot.is_a(ast.Return) and node.value:
            self._returns[spot.function].append(spot.at(node.value))
        elif spot.is_a(ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            self._targets[spot.text].setdefault(spot.function, []).append(spot)

    def returned(self, name: str) -> list[Spot]:
        """Return what the function of that name returns."""
        return self._returns[self.functions[name]] if name in self.functions else []

    def binding(self, use: Spot) -> Spot | None:
        """Return the target that last gave a name or an attribute its value."""
        by_function, function = self._targets[use.text], use.function
        for target in reversed(by_function.get(function, ())):
            if self._position(target) < self._position(use):
                return target
        if not function or is_parameter(use):
            return None
        if use.is_a(ast.Name):
            return by_function[None][-1] if None in by_function else None
        others = [targets[-1] for owner, targets in by_function.items() if owner != function]
        return others[-1] if others else None  # self.graph, set in another method

    def _position(self, spot: Spot) -> tuple[int, int, int]:
        node = spot.statement.node
        return self._order[spot.script], node.lineno, node.col_offset


def is_parameter(name: Spot) -> bool:
    arguments = ast.walk(name.function.node.args) if name.function else ()
    return any(isinstance(arg, ast.arg) and arg.arg == name.text for arg in arguments)


# Chains of operations on a dataset, such as ds.shuffle(0).batch(32)


BATCHING = {"batch", "padded_batch", "bucket_batch_by_length"}
STAGES = BATCHING | {
    *("shuffle", "map", "flat_map", "filter", "repeat", "skip", "take"),
    *("zip", "concat", "rename", "project", "sync_wait", "cast", "sample"),
}
"""The methods that return a new dataset, of MindSpore or of a ``Pipeline``."""


def start_of(chain: Spot) -> Spot:
    """Strip the operations off a chain."""
    while chain.called in STAGES and chain.receiver:
        chain = chain.receiver
    return chain


def end_of(stage: Spot) -> Spot:
    """Return the whole chain that a stage is part of."""
    longer = [call for call in stage.around(ast.Call) if start_of(call) == start_of(stage)]
    return longer[-1] if longer else stage


def missing_assignment(call: Spot) -> str | None:
    """Return a call whose result is thrown away as the assignment that was meant."""
    if not (call.is_a(ast.Call) and call.parent.is_a(ast.Expr)):
        return None
    target = start_of(call) if start_of(call) != call else call.argument(0)  # as in prepare(ds)
    if target and target.is_a(ast.Name | ast.Attribute | ast.Subscript):
        return f"{target.text} = {ast.unparse(call.node)}"
    return None
