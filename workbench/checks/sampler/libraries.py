"""The samplers that ``check_sampler`` knows by name."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from workbench.engine.conventions import convention
from workbench.findings import Fix, one_of, refusal
from workbench.findings.words import listing
from workbench.graph.core import Graph
from workbench.registry import parts

Draw = Callable[[Any], Any]


class Library(NamedTuple):
    """How a framework's own sampler is called, and how the edges of one hop are read back.

    A counterexample's script quotes these functions whole, for a bug report that needs only the
    framework. So they import what they use, and use nothing of the workbench.
    """

    name: str
    """What ``check_sampler`` takes for it."""
    like: str
    modules: tuple[str, ...]
    sampler: Callable[..., Draw]
    edges: Callable[[Any, int], list[tuple[int, int]]]
    setup: Callable[[], None] | None = None
    replacement: Fix | None = None
    """The import that puts the workbench's engine in its place."""


@dataclass(frozen=True)
class Adapter:
    """A ``make_sampler`` for one library. The library is imported where this is unpickled."""

    library: Library
    replace: bool

    def __call__(self, graph: Graph, fanouts: list[int], random_state: int) -> Draw:
        edges = *graph.edges(), graph.weights, graph.num_nodes
        return self.library.sampler(*edges, fanouts, self.replace, random_state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Import while the sampler's process loads, so that the time is not taken for a hang."""
        self.__dict__.update(state)
        for module in self.library.modules:
            import_module(module)
        if self.library.setup:
            self.library.setup()


def adapter(name: str, strategy: str, replace: bool, direction: str | None) -> Adapter:
    """Return the adapter of that name, if its library is installed and has these options."""
    known = {library.name: library for library in parts(Library)}
    library = known[one_of("make_sampler", name, known)]
    one_of("strategy", strategy, ("uniform", "weighted"))
    usual = convention(library.like).direction
    one_of("direction", usual if direction is None else direction, [usual])
    if missing := [module for module in library.modules if not find_spec(module)]:
        raise refusal(
            "backend-unavailable",
            f"The adapter {name!r} needs {listing(missing)}, which this Python does not have.",
            fixes=[Fix(f"Install the workbench in the environment that has {missing[-1]}")],
            argument="make_sampler",
        )
    return Adapter(library, replace)
