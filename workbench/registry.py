"""The frameworks that the workbench knows.

Every module under ``adapters`` defines one ``FRAMEWORK``. Each layer has a class for what it needs
of a framework, such as ``Loader``, and asks here for the parts of that class. So nothing else names
a framework's classes, and no framework is imported to recognize its objects.
"""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TypeVar, cast

Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Framework:
    name: str
    title: str
    package: str
    """The module that its classes come from."""
    parts: Sequence[object] = ()
    """What it brings to each layer, as instances or subclasses of that layer's own classes."""
    is_base: bool = False
    """Other frameworks extend its classes, so it is asked after them."""

    def each(self, kind: Callable[..., Part]) -> list[Part]:
        """Return its parts that are instances of the class ``kind``."""
        return [part for part in self.parts if isinstance(part, cast(type[Part], kind))]


_REGISTERED: list[Framework] = []


def register(framework: Framework) -> None:
    """Add a framework from outside the package. It is asked before the built-in ones."""
    _REGISTERED.append(framework)


def frameworks() -> list[Framework]:
    """Return every framework, in the order they are asked."""
    return [*_REGISTERED, *_built_in()]


@cache
def _built_in() -> list[Framework]:
    folder = import_module("workbench.adapters")
    names = [module.name for module in pkgutil.iter_modules(folder.__path__)]
    found = [import_module(f"{folder.__name__}.{name}").FRAMEWORK for name in names]
    return sorted(found, key=lambda framework: framework.is_base)


def parts(kind: Callable[..., Part]) -> list[Part]:
    """Return every framework's instances of the class ``kind``, in the order they are asked."""
    return [part for framework in frameworks() for part in framework.each(kind)]


def subclasses(base: type[Part]) -> list[type[Part]]:
    """Return every framework's subclasses of ``base``, in the order they are asked."""
    return [part for part in parts(type) if issubclass(part, base)]


def packages() -> set[str]:
    return {framework.package.partition(".")[0] for framework in frameworks()} - {"workbench"}


def named(name: str) -> Framework:
    return next(framework for framework in frameworks() if framework.name == name)


def is_a(obj: object, package: str, *names: str) -> bool:
    """Whether the object's class, or a base, comes from ``package`` and has one of ``names``."""
    return any(
        (not names or cls.__name__ in names) and f"{cls.__module__}.".startswith(f"{package}.")
        for cls in type(obj).__mro__
    )
