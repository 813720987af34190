"""What ``load`` was asked for, and what a reader hands back.

A reader of tables applies ``weight=`` and ``time=`` to columns. One that builds a ``Graph`` by
itself calls ``promote``.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.findings import Diagnostic, Fix, refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array, frozen
from workbench.graph.attributes import Attributes, read_times
from workbench.graph.core import Graph
from workbench.graph.sets import EdgeSet, weight_dtype

Pick = str | int | bool | None
"""A column: its name, its position from 0, False for none, or None to go by the header."""

ROLES = ("src", "dst", "weight", "time", "edge_type")
FILE_OPTIONS = ("encoding", "sep", "comment", "sheet", "decimal")
"""The keywords that say how a file's bytes make a table."""


@dataclass(frozen=True)
class Options:
    """The keywords of ``load`` that say how a source is read, and what its columns mean."""

    header: bool | None = None
    nodes: Any = None
    node_id: Pick = None
    src: Pick = None
    dst: Pick = None
    weight: Pick = None
    time: Pick = None
    edge_type: Pick = None
    encoding: str | None = None
    sep: str | None = None
    comment: str | Literal[False] | None = None
    sheet: str | int | None = None
    day_first: bool | None = None
    skip_bad_rows: bool | None = None
    keep_footer: bool | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for name in ("header", "day_first", "skip_bad_rows", "keep_footer"):
            require_flag(name, getattr(self, name))
        self._require_file_options()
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

    def _require_file_options(self) -> None:
        def is_mark(value: object) -> bool:
            return isinstance(value, str) and not {*value} & {*'"\r\n'}

        for name, is_right, wanted in (
            ("encoding", _is_encoding(self.encoding), "an encoding that Python knows, as 'cp1252'"),
            ("sep", is_mark(self.sep) and self.sep != "", "the text between two cells, as ';'"),
            ("comment", is_mark(self.comment) or self.comment is False, "a mark, as '#', or False"),
            ("decimal", self.decimal in (".", ","), "'.' or ','"),
            ("sheet", type(self.sheet) in (str, int), "a sheet's name or its position"),
        ):
            if not is_right and (value := getattr(self, name)) is not None:
                message = f"{name} is {value!r}, but must be {wanted}."
                raise refusal("invalid-argument", message, argument=name)

    def allow(self, what: str, *names: str) -> None:
        """Refuse every option about columns but ``names``, rather than ignore it."""
        self.forbid(what, *(f.name for f in fields(self) if f.name not in (*names, *FILE_OPTIONS)))

    def forbid(self, what: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                message = f"{name} does not apply to {what}."
                raise refusal("invalid-argument", message, argument=name)

    def for_nodes(self, header: bool | None = None) -> "Options":
        """Return the options that hold for the table of nodes as well."""
        shared = ("encoding", "comment", "decimal", "skip_bad_rows", "keep_footer")
        return Options(header, **{name: getattr(self, name) for name in shared})


def _is_encoding(name: Any) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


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


def option_fix(label: str, **options: Any) -> Fix:
    """Make the fix that loads the source again with these keywords."""
    keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return Fix(label, f"wb.load(source, {keywords})", options)


def promote(graph: Graph, options: Options) -> Graph:
    """Make the named edge attributes the weights and the times, on the types that have them."""
    if options.weight is None and options.time is None:
        return graph
    known = sorted({name for edges in graph.edge_sets.values() for name in edges.data})
    for argument, name in (("weight", options.weight), ("time", options.time)):
        if name is not None and name is not False and name not in known:
            has = listing(map(repr, known)) or "no attribute"
            message = f"{argument} is {name!r}, but the edges have {has}."
            raise refusal("invalid-argument", message, argument=argument)
    edge_sets = [_promoted(e, options.weight, options.time) for e in graph.edge_sets.values()]
    return Graph(graph.node_sets.values(), edge_sets, graph.id_dtype, graph.notes)


def _promoted(edges: EdgeSet, weight: Pick, time: Pick) -> EdgeSet:
    columns = {
        name: column[:, 0] if column.shape[1:] == (1,) else column
        for name, column in edges.data.items()
        if name in (weight, time)
    }
    weights = None if weight is False else edges.weights
    times = None if time is False else edges.times
    if (column := columns.get(str(weight))) is not None:
        if column.ndim > 1 or column.dtype.kind not in "biuf":
            message = f"weight is {weight!r}, which does not hold one number an edge."
            raise refusal("invalid-weights", message, argument="weight")
        weights = frozen(column, weight_dtype(column))
    if (column := columns.get(str(time))) is not None:
        times = read_times(column, edges.count, "time")
    rest = Attributes({name: c for name, c in edges.data.items() if name not in columns})
    return replace(edges, weights=weights, times=times, data=rest, cache={})
