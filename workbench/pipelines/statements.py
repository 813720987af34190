"""Read the user's source for statements that build on a dataset. Nothing here runs it."""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from workbench.findings import SourceLine

OPERATIONS = frozenset(
    {"batch", "cast", "map", "sample", "shuffle", "zip"}
    | {"bucket_batch_by_length", "concat", "filter", "padded_batch", "project", "rename"}
    | {"repeat", "skip", "take"}
)
"""The methods that return a new dataset: a ``Pipeline``'s, and MindSpore's others."""


class Call(NamedTuple):
    """A chain of operations on a variable, such as ``ds.shuffle(0).batch(32)``."""

    variable: str
    first: str
    """The first operation of the chain; ``name`` and ``arguments`` are the last one's."""
    name: str
    arguments: str
    line: SourceLine
    assignment: str | None
    """Where the result is thrown away, the statement with the assignment it lacks."""
    rebinds: bool
    """The result is given to the variable itself, so it is part of what that now holds."""


def shown_name(file: str) -> str:
    """Name a notebook's cell as its tracebacks do, and leave a file's path alone."""
    shell = _shell()
    label = shell and shell.compile.format_code_name(file)
    return " ".join(label) if label else file


def assignment_at(file: str, number: int) -> str | None:
    """Return the bare call on that line, as the assignment that was meant."""
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Expr) and node.lineno <= number <= (node.end_lineno or 0):
            target = _receiver(node.value)
            if target is node.value and isinstance(target, ast.Call) and target.args:
                target = target.args[0]  # prepare(ds)
            if isinstance(target, ast.Name | ast.Attribute | ast.Subscript):
                return f"{ast.unparse(target)} = {ast.unparse(node.value)}"
    return None


def calls_before(frame: FrameType) -> list[Call]:
    """Return the operations that led up to a frame's line, oldest first.

    They come from the frame's own function, script or earlier cells, and from the functions of the
    same source that those call. Giving a variable a fresh value forgets what was done to it.
    """
    here = frame.f_code.co_filename
    files = [*(cell for cell in _cells() if cell != here), here] if here in _cells() else [here]
    trees = {file: _parse(file) for file in files}
    functions = {
        node.name: (file, node)
        for file, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    scopes: list[tuple[str, ast.AST]] = list(trees.items())
    if frame.f_code.co_name in functions:
        scopes = [functions.pop(frame.f_code.co_name)]
    calls: list[Call] = []

    def visit(file: str, node: ast.AST, last: float, parent: ast.AST | None = None) -> None:
        if isinstance(node, ast.Call) and (receiver := _receiver(node)) is not node:
            calls.append(_call(file, node, receiver, parent))
            return
        if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Name):
            read = {
                ast.unparse(part) for part in ast.walk(node.value) if isinstance(part, ast.expr)
            }
            fresh = {ast.unparse(target) for target in node.targets} - read
            calls[:] = [call for call in calls if call.variable not in fresh]
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in functions:
            visit(*functions.pop(name), float("inf"))
        for child in _parts(node, last):
            visit(file, child, last, node)

    for file, scope in scopes:
        visit(file, scope, frame.f_lineno if file == here else float("inf"))
    return calls


def _parts(node: ast.AST, last: float) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        defines = isinstance(child, ast.FunctionDef | ast.ClassDef)
        if not defines and getattr(child, "lineno", 0) <= last:
            yield child


def _call(file: str, node: ast.Call, receiver: ast.expr, parent: ast.AST | None) -> Call:
    assert isinstance(node.func, ast.Attribute)
    variable, text = ast.unparse(receiver), linecache.getline(file, node.lineno).strip()
    links = [part for part in ast.walk(node) if isinstance(part, ast.Attribute)]
    targets = parent.targets if isinstance(parent, ast.Assign) else []
    return Call(
        variable,
        next(link.attr for link in links if link.value is receiver),
        node.func.attr,
        ", ".join(ast.unparse(argument) for argument in [*node.args, *node.keywords]),
        SourceLine(shown_name(file), node.lineno, text),
        f"{variable} = {ast.unparse(node)}" if isinstance(parent, ast.Expr) else None,
        variable in map(ast.unparse, targets),
    )


def _receiver(node: ast.expr) -> ast.expr:
    """Strip the operations off a chain: ``ds`` of ``ds.shuffle(0).batch(32)``."""
    while (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in OPERATIONS
    ):
        node = node.func.value
    return node


def _parse(file: str) -> ast.Module:
    source, shell = "".join(linecache.getlines(file)), _shell()
    try:
        return ast.parse(shell.transform_cell(source) if file in _cells() else source)
    except SyntaxError:  # the file was edited since it ran
        return ast.Module([], [])


def _cells() -> list[str]:
    """Return the file names of the cells run so far, in the order they last ran."""
    numbers = getattr(getattr(_shell(), "compile", None), "_filename_map", {})
    return sorted(numbers, key=numbers.__getitem__)


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()
