"""What a frame, an object or an operation holds. No code is run to get it.

``evaluation`` is imported on first use, so that a draw needs none of its libraries.
"""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.usercode.evaluation import Values


def values_in(variables: Mapping[str, Any]) -> Values:
    from workbench.usercode.evaluation import Values

    return Values(variables)


def operands_of(node: ast.AST) -> list[ast.expr]:
    """Return the expressions that an operation or a statement's header is made of.

    >>> [ast.unparse(part) for part in operands_of(ast.parse("f(a, b=c[0])").body[0].value)]
    ['f', 'a', 'c[0]']
    """
    match node:
        case ast.Lambda():
            return []
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return [node.generators[0].iter]  # the other names are its own
        case ast.For() | ast.comprehension():
            return [node.iter]
        case ast.Assign(targets, value):
            return [*(target for target in targets if not _is_names(target)), value]
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            assigned = getattr(getattr(node, "parent", None), "value", None)
            stored = [assigned] if assigned else []
        case _:
            stored = []
    parts = [*ast.iter_child_nodes(node), *stored]
    parts = [part.value if isinstance(part, ast.keyword) else part for part in parts]
    return [part for part in parts if isinstance(part, ast.expr)]


def _is_names(target: ast.expr) -> bool:
    return isinstance(target, ast.Name | ast.Tuple | ast.List)


def attribute(owner: Any, name: str) -> Any:
    """Return what an object stores under a name, or None. No property or ``__getattr__`` runs."""
    return values_in({"owner": owner}).get(ast.Attribute(ast.Name("owner"), name))


def variables_of(frame: FrameType) -> Mapping[str, Any]:
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def name_of(variables: Mapping[str, Any], fits: Callable[[Any], bool]) -> str | None:
    """Return the first variable whose value fits. IPython's ``_`` and ``_7`` do not count."""
    names = [name for name in variables if not name.startswith("_") and fits(variables[name])]
    return names[0] if names else None
