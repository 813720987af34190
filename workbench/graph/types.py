"""Node and edge types, and how a caller names one."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from workbench.findings import refusal
from workbench.findings.words import listing

Direction = Literal["in", "out"]
DIRECTIONS: tuple[Direction, Direction] = ("in", "out")


def opposite(direction: Direction) -> Direction:
    return "out" if direction == "in" else "in"


class EdgeType(NamedTuple):
    """``(source type, relation, destination type)``; equal to the plain tuple."""

    src: str
    relation: str
    dst: str

    def ends(self, direction: Direction) -> tuple[str, str]:
        """Return the type of the node that is expanded, and the type of its neighbors."""
        return (self.dst, self.src) if direction == "in" else (self.src, self.dst)

    def __repr__(self) -> str:
        return repr(tuple(self))


EdgeTypeName = str | tuple[str, str, str]
"""A triple, or a relation's name where only one edge type has it."""

PLAIN_NODE = "node"
PLAIN_EDGE = EdgeType(PLAIN_NODE, "edge", PLAIN_NODE)


def pick_node_type(name: str | None, known: Collection[str]) -> str:
    """Return the node type that ``name`` means; None means the only one."""
    matches = [node_type for node_type in known if name in (None, node_type)]
    _require_one("node type", name, matches, known)
    return matches[0]


def pick_edge_type(name: Any, known: Collection[EdgeType]) -> EdgeType:
    """Return the edge type that ``name`` means; None means the only one."""
    name = tuple(name) if isinstance(name, list) else name  # as JSON holds a triple
    named = isinstance(name, str | tuple | None)
    matches = [t for t in known if named and name in (None, t, t.relation)]
    _require_one("edge type", name, matches, known)
    return matches[0]


def _require_one(
    kind: str, name: object, matches: Collection[object], known: Collection[object]
) -> None:
    if len(matches) > 1:
        raise refusal(
            "ambiguous-type",
            f"This could mean the {kind} {listing([repr(m) for m in matches], 'or')}.",
            cause=f"Each {kind} has its own ids, so one must be named.",
        )
    if not matches:
        choices = listing([repr(k) for k in known], most=12) or "none"
        raise refusal("unknown-type", f"There is no {kind} {name!r} here, only {choices}.")
