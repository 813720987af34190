"""What the variables of a frame hold, found without running a property or a ``__getattr__``."""

import ast
import inspect
from collections.abc import Callable, Mapping
from typing import Any

_HOLDERS = ("_buffers", "_parameters", "_modules", "_store", "_mapping")
"""Where torch's ``Module`` and PyG's ``Data`` keep their attributes."""


def look_up(node: ast.AST, variables: Mapping[str, Any]) -> Any:
    """Return the value of ``name``, ``name.attribute``, ``name[key]`` or a literal; else None."""
    match node:
        case ast.Name(name):
            return variables.get(name)
        case ast.Attribute(owner, name):
            return attribute(look_up(owner, variables), name)
        case ast.Subscript(owner, index):
            items, key = look_up(owner, variables), look_up(index, variables)
            if type(items) in (list, tuple):
                items = dict(enumerate(items))
            return items.get(key) if type(items) is dict and type(key) in (int, str) else None
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def attribute(owner: Any, name: str) -> Any:
    """Return what an object stores under a name, or None."""
    if type(owner) is dict:
        return owner.get(name)
    holders = (inspect.getattr_static(owner, holder, None) for holder in _HOLDERS)
    for holder in holders:
        if holder is not None and (found := attribute(holder, name)) is not None:
            return found
    found = inspect.getattr_static(owner, name, None)
    return None if inspect.isdatadescriptor(found) else found


def name_of(variables: Mapping[str, Any], fits: Callable[[Any], bool]) -> str | None:
    """Return the first variable whose value fits. IPython's ``_`` and ``_7`` do not count."""
    names = [name for name in variables if not name.startswith("_") and fits(variables[name])]
    return names[0] if names else None
