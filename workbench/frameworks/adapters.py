"""The samplers that ``check_sampler`` knows by name."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from workbench.findings import Fix, one_of, refusal
from workbench.findings.words import listing
from workbench.frameworks import adapters_calls as calls
from workbench.graph import Graph


class Library(NamedTuple):
    like: str
    modules: tuple[str, ...]
    sampler: Callable[..., calls.Draw]
    edges: Callable[[Any, int], list[tuple[int, int]]]
    setup: Callable[[], None] | None = None


LIBRARIES = {
    "dgl": Library("dgl", ("torch", "dgl"), calls.dgl_sampler, calls.dgl_edges),
    "graphbolt": Library(
        "graphbolt", ("torch", "dgl"), calls.graphbolt_sampler, calls.graphbolt_edges
    ),
    "pyg": Library(
        "pyg", ("torch", "torch_geometric", "pyg_lib"), calls.pyg_sampler, calls.pyg_edges
    ),
    "torch_sparse": Library(
        "pyg",
        ("torch", "torch_geometric", "torch_sparse"),
        calls.pyg_sampler,
        calls.pyg_edges,
        calls.without_pyg_lib,
    ),
}


@dataclass(frozen=True)
class Adapter:
    """A ``make_sampler`` for one library. The library is imported where this is unpickled."""

    name: str
    replace: bool

    @property
    def library(self) -> Library:
        return LIBRARIES[self.name]

    def __call__(self, graph: Graph, fanouts: list[int], random_state: int) -> calls.Draw:
        edges = *graph.edges(), graph.weights, graph.num_nodes
        return self.library.sampler(*edges, fanouts, self.replace, random_state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Import while the sampler's process loads, so that the time is not taken for a hang."""
        self.__dict__.update(state)
        for module in self.library.modules:
            import_module(module)
        if self.library.setup:
            self.library.setup()


def adapter(name: str, strategy: str, replace: bool, direction: str) -> Adapter:
    """Return the adapter of that name, if its library is installed and has these options."""
    library = LIBRARIES[one_of("make_sampler", name, LIBRARIES)]
    one_of("strategy", strategy, ("uniform", "weighted"))
    one_of("direction", direction, ("in",))
    if missing := [module for module in library.modules if not find_spec(module)]:
        raise refusal(
            "backend-unavailable",
            f"The adapter {name!r} needs {listing(missing)}, which this Python does not have.",
            fixes=[Fix(f"Install the workbench in the environment that has {missing[-1]}")],
            argument="make_sampler",
        )
    return Adapter(name, replace)
