"""Write a user's sampler back out as source, with everything of theirs that it refers to."""

import ast
import base64
import builtins
import inspect
import math
import site
import symtable
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class _NoSource(Exception):
    """The object cannot be told as source."""


def sampler_source(make_sampler: Callable[..., Any], pickled: Callable[[], bytes]) -> str:
    """Return code that defines ``make_sampler``."""
    writer = _Writer()
    try:
        writer.define("make_sampler", make_sampler)
    except Exception:  # the objects are the user's, and may raise anything when inspected
        lines = textwrap.wrap(base64.b64encode(pickled()).decode(), 88)
        return (
            "import base64\nimport pickle\n\n"
            "# The sampler has no source to quote, so this is a pickle of it, for Python "
            f"{sys.version_info.major}.{sys.version_info.minor}.\n"
            "# Put its definition here before you share the script.\n"
            'make_sampler = pickle.loads(base64.b64decode("""\n' + "\n".join(lines) + '\n"""))'
        )
    return "\n\n\n".join(filter(None, ["\n".join(sorted(writer.imports)), *writer.blocks]))


def plain_source(function: Callable[..., Any]) -> str:
    """Return a function's source without its annotations, so that it needs no imports for them."""
    tree = ast.parse(inspect.getsource(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Name("list")
    return ast.unparse(tree)


class _Writer:
    """Collects definitions, each after those that it needs. A closure's cells become globals."""

    def __init__(self) -> None:
        self.bound: dict[str, object] = {}
        self.imports: set[str] = set()
        self.blocks: list[str] = []

    def define(self, name: str, value: Any) -> None:
        if name in self.bound:
            if self.bound[name] is not value:
                raise _NoSource
            return
        self.bound[name] = value
        own_name = getattr(value, "__name__", name)
        if isinstance(value, ModuleType):
            if not _is_installed(value):
                raise _NoSource
            self.imports.add(f"import {own_name}" + f" as {name}" * (name != own_name))
        elif home := _installed_home(value):
            self.imports.add(f"from {home} import {own_name}" + f" as {name}" * (name != own_name))
        elif own_name == name and (inspect.isfunction(value) or inspect.isclass(value)):
            self.blocks.append(self._definition(value))
        else:
            self.blocks.append(f"{name} = {self._expression(value)}")

    def _expression(self, value: Any) -> str:
        if isinstance(value, partial):
            self.define("partial", partial)
            parts = [*map(self._expression, (value.func, *value.args))]
            parts += [f"{key}={self._expression(part)}" for key, part in value.keywords.items()]
            return f"partial({', '.join(parts)})"
        if inspect.isfunction(value) and value.__name__ == "<lambda>":
            return self._definition(value)
        if inspect.isfunction(value) or inspect.isclass(value):
            self.define(value.__name__, value)
            return value.__name__
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        with suppress(ValueError, SyntaxError):
            if type(copy := ast.literal_eval(repr(value))) is type(value) and copy == value:
                return repr(value)
        raise _NoSource

    def _definition(self, value: Any) -> str:
        try:
            source = (
                _lambda_source(value)
                if value.__name__ == "<lambda>"
                else textwrap.dedent(inspect.getsource(value))
            )
            table = symtable.symtable(source, "<sampler>", "exec")
        except (OSError, TypeError, SyntaxError) as error:
            raise _NoSource from error
        scope = _scope(inspect.unwrap(value))
        for name in dict.fromkeys(_global_names(table)):
            if name in scope:
                self.define(name, scope[name])
            elif name != value.__name__ and not hasattr(builtins, name):
                raise _NoSource  # such as a default that was a local of the enclosing function
        return source.rstrip()


def _lambda_source(function: Any) -> str:
    text = "".join(inspect.findsource(function)[0])
    code = function.__code__
    found = [
        node
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and tuple(arg.arg for arg in node.args.args) == code.co_varnames[: code.co_argcount]
    ]
    if len(found) != 1:
        raise _NoSource
    return ast.unparse(found[0])


def _scope(value: Any) -> dict[str, Any]:
    """Return the names that a function, or the methods of a class, can see."""
    if inspect.isclass(value):
        scope = dict(vars(sys.modules.get(value.__module__, builtins)))
        for method in filter(inspect.isfunction, vars(value).values()):
            scope |= inspect.getclosurevars(method).nonlocals
        return scope
    return value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _global_names(child)


def _is_installed(module: ModuleType | None) -> bool:
    name, file = getattr(module, "__name__", "__main__"), getattr(module, "__file__", None)
    if name.partition(".")[0] in ("workbench", *sys.builtin_module_names):
        return True
    return name != "__main__" and bool(file) and str(file).startswith(_INSTALLED)


def _installed_home(value: Any) -> str | None:
    """Return the outermost installed module that offers an object under its own name."""
    parts = str(getattr(value, "__module__", "")).split(".")
    for name in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
        module = sys.modules.get(name)
        if _is_installed(module) and getattr(module, getattr(value, "__name__", ""), None) is value:
            return name
    return None
