"""What ``load`` was asked for, and what a reader hands back."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from workbench.findings import Diagnostic, refusal
from workbench.graph import Graph
from workbench.graph.arrays import Array

Pick = str | int | bool | None
"""A column: its name, its position from 0, False for none, or None to go by the header."""

ROLES = ("src", "dst", "weight", "time", "edge_type")


@dataclass(frozen=True)
class Options:
    """The keywords of ``load`` that say what a source's columns mean."""

    header: bool | None = None
    nodes: Any = None
    node_id: Pick = None
    src: Pick = None
    dst: Pick = None
    weight: Pick = None
    time: Pick = None
    edge_type: Pick = None

    def __post_init__(self) -> None:
        require_flag("header", self.header)
        for name in ("node_id", *ROLES):
            value = getattr(self, name)
            needed = name in ("node_id", "src", "dst")
            wrong = value is True or (value is False and needed)
            if wrong or not isinstance(value, str | int | np.integer | None):
                message = f"{name} is {value!r}, but must be a column's name or its position."
                raise refusal("invalid-argument", message, argument=name)
        if self.node_id is not None and self.nodes is None:
            message = "node_id names a column of the node table, but nodes is not given."
            raise refusal("invalid-argument", message, argument="node_id")

    def allow(self, what: str, *names: str) -> None:
        """Refuse every option but ``names``, rather than ignore it."""
        for option in fields(self):
            if option.name not in names and getattr(self, option.name) is not None:
                message = f"{option.name} does not apply to {what}."
                raise refusal("invalid-argument", message, argument=option.name)


class Loaded(NamedTuple):
    """A source's own rows as a graph, and whether the source calls them undirected."""

    graph: Graph
    undirected: bool | dict[Any, Array] = False
    """For a source with edges of both kinds, a mask for each edge type."""

    def noting(self, *notes: Diagnostic) -> "Loaded":
        """Return the reading with more notes, ahead of those it has."""
        graph = self.graph
        sets = graph.node_sets.values(), graph.edge_sets.values()
        return self._replace(graph=Graph(*sets, graph.id_dtype, (*notes, *graph.notes)))


def require_flag(argument: str, value: object) -> None:
    """Refuse anything but True, False and None: pandas's ``header=0`` means the opposite here."""
    if not isinstance(value, bool | np.bool_ | None):
        message = f"{argument} is {value!r}, but must be True or False."
        raise refusal("invalid-argument", message, argument=argument)
