"""The frameworks that the workbench knows, and the questions that it may ask of each.

Every folder under ``frameworks`` defines one ``FRAMEWORK``. Nothing else names a framework's
classes, and no framework is imported to recognize its objects.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from workbench.checks.models.model import Model
    from workbench.engine.request import Request
    from workbench.graph.arrays import Array
    from workbench.graph.core import Graph
    from workbench.job.batch.plan import Plan
    from workbench.job.batch.reading import Reading, Visits
    from workbench.job.batch.redrawing import Edit, Redraw
    from workbench.job.batch.tensors import Carried, Key
    from workbench.pipeline.stopwatch import Stopwatch, TimedLoader

Answer = TypeVar("Answer")
Part = TypeVar("Part")


def _not_mine(*_: Any) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Framework:
    """What is known of one library. A function returns None for an object that is not its own."""

    name: str
    title: str
    package: str
    """The module that its classes come from."""
    parts: Sequence[object] = ()
    """What it brings to each layer, as instances or subclasses of that layer's own classes."""
    is_base: bool = False
    """Other frameworks extend its classes, so it is asked after them."""

    graph_tensors: Callable[[Any, Graph], Mapping[Key, Any] | None] = _not_mine
    """Takes its graph and the converted graph, and returns its features and labels uncopied."""
    read_fanouts: Callable[[Any, Graph, Any], Any] = _not_mine
    """Takes its graph, the converted graph and fanouts, and names the edge types in those."""

    is_batch: Callable[[Any], bool | None] = _not_mine
    read_batch: Callable[[Any, Graph, Request, Any], Reading | None] = _not_mine
    """Takes the batch, the converted graph, what is known of the request, and its own graph."""
    read_visits: Callable[[Any, Graph], Visits | None] = _not_mine
    """For a batch whose neighbors were chosen by walks, and so are no edges of the graph."""
    batch_tensors: Callable[[Any, Graph, Reading, Any], Iterable[Carried] | None] = _not_mine
    """Takes the batch, the converted graph, what ``read_batch`` returned, and its own graph."""
    read_loader: Callable[[Any], Plan | None] = _not_mine
    observe: Callable[[Any, Graph, Callable[[Any], None]], Any] = _not_mine
    """For a sampler that is called rather than iterated: a stand-in that reports each batch."""
    time_stages: Callable[[Any, Stopwatch], TimedLoader | None] = _not_mine

    redraw: Callable[[Plan], Redraw | None] = _not_mine
    edit_batch: Callable[[Any, Graph, Edit], Any] = _not_mine
    """Returns a copy of its batch that shares every tensor that the edit leaves alone."""
    model_inputs: Callable[[Any], Mapping[str, Any] | None] = _not_mine
    """What a model may take from its batch, by the usual names. The usual call comes first."""
    read_model: Callable[[Any], Model | None] = _not_mine
    rounding_in: Callable[[Callable[[], Any]], float | None] = _not_mine
    """Makes a call, and returns the rounding of the coarsest arithmetic in it."""
    trace_gradient: Callable[[Any], Any] = _not_mine
    """Returns a tensor with the same values, by which a gradient can be taken."""
    gradient_sizes: Callable[[Any, tuple[int, int], Sequence[Any]], list[Array] | None] = _not_mine
    """Takes an output, a cell of it and traced tensors. Sums the absolute gradient of each row."""
    borrow_random_state: Callable[[Any], AbstractContextManager[None] | None] = _not_mine
    """Takes a loader. The context seeds the framework's generators, and then puts them back."""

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


def packages() -> set[str]:
    return {framework.package.partition(".")[0] for framework in frameworks()}


def named(name: str) -> Framework:
    return next(framework for framework in frameworks() if framework.name == name)


def ask(question: Callable[[Framework], Answer | None]) -> Answer | None:
    """Return the answer of the first framework that has one."""
    return next((answer for answer in map(question, frameworks()) if answer is not None), None)


def is_a(obj: object, package: str, *names: str) -> bool:
    """Whether the object's class, or a base, comes from ``package`` and has one of ``names``."""
    return any(
        (not names or cls.__name__ in names) and f"{cls.__module__}.".startswith(f"{package}.")
        for cls in type(obj).__mro__
    )
