"""A batch under audit: what the checks share, each computed once and only if asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from workbench._forking import cached_property
from workbench.checks.matching import PairIndex, edge_index
from workbench.engine.batch import Batch, Rows
from workbench.engine.request import ROWS, Request
from workbench.findings import Diagnostic
from workbench.graph.arrays import Array
from workbench.graph.core import Graph, spell_edge
from workbench.graph.sets import EdgeSet, ends_at

Shared = TypeVar("Shared")


@dataclass(eq=False)
class Audit:
    """A batch, what it is held to, and what the checks have found so far."""

    graph: Graph
    request: Request
    batch: Batch
    found: list[Diagnostic] = field(default_factory=list)
    computed: dict[Any, Any] = field(default_factory=dict)

    def has_found(self, *codes: str) -> bool:
        return any(found.code in codes for found in self.found)

    @cached_property
    def parts(self) -> list["HopPart"]:
        """Every hop along every edge type, from the seeds outward."""
        tables = self.batch.nodes
        reached = {t: np.arange(len(table.ids)) < table.num_seeds for t, table in tables.items()}
        parts = []
        for hop, drawn in enumerate(self.batch.hops):
            parts += [HopPart(self, hop, self.graph.edge_sets[t], drawn[t], reached) for t in drawn]
            if hop + 1 < len(self.batch.hops):
                reached = {node_type: mask.copy() for node_type, mask in reached.items()}
                for edge_type, rows in drawn.items():
                    near, far = edge_type.ends(self.batch.direction)
                    reached[near][rows.frontier] = reached[far][rows.neighbors] = True
        return parts

    @cached_property
    def drawn(self) -> list["HopPart"]:
        """The parts that have edges."""
        return [part for part in self.parts if len(part.rows.neighbors)]

    @property
    def timed(self) -> bool:
        return self.request.seed_times is not None


def once(compute: Callable[[Audit], Shared]) -> Callable[[Audit], Shared]:
    """Make a function that several checks call run only once for each audit."""

    def shared(audit: Audit) -> Shared:
        if compute not in audit.computed:
            audit.computed[compute] = compute(audit)
        return audit.computed[compute]

    return shared


@dataclass(eq=False)
class HopPart:
    """One hop along one edge type. Arrays have one value for each edge, unless they say rows."""

    audit: Audit
    hop: int
    edges: EdgeSet
    rows: Rows
    reached: dict[str, Array]
    """By node type, whether each local id was met before this hop."""

    def __post_init__(self) -> None:
        tables, rows = self.audit.batch.nodes, self.rows
        self.type, self.direction = self.edges.type, self.audit.batch.direction
        self.near, self.far = self.type.ends(self.direction)
        """The types of the rows' nodes, and of their neighbors."""
        self.fanout = self.audit.request.fanout(self.hop, self.type)
        self.nodes = tables[self.near].ids[rows.frontier]
        """Each row's node."""
        self.counts = rows.indptr[1:] - rows.indptr[:-1]
        self.row = np.repeat(np.arange(len(self.nodes)), self.counts)
        self.centers = self.nodes[self.row]
        self.neighbors = tables[self.far].ids[rows.neighbors]
        ends = self.neighbors, self.centers
        self.src, self.dst = ends if self.direction == "in" else ends[::-1]

    @property
    def index(self) -> PairIndex:
        return edge_index(
            self.edges, self.direction, timed=self.audit.timed, weighted=self.audit.request.weighted
        )

    @cached_property
    def places(self) -> Array:
        """Where ``index`` has each edge's pair, or -1."""
        return self.index.find(self.centers, self.neighbors)

    def names(self, ids: Array) -> Array:
        """Whether each of ``ids`` is the id of the edge that it stands beside."""
        edges = self.edges
        if not edges.count:
            return np.zeros(len(ids), bool)
        src, dst = ends_at(edges, ids)
        return (src == self.src) & (dst == self.dst) & (ids >= 0) & (ids < edges.count)

    @cached_property
    def named(self) -> Array:
        """Whether each edge comes with an id that is right."""
        ids = self.rows.edge_ids
        return np.zeros(len(self.row), bool) if ids is None else self.names(ids)

    @cached_property
    def ids(self) -> Array | None:
        """The batch's edge ids, if all of them can be trusted."""
        return self.rows.edge_ids if self.named.all() else None

    @cached_property
    def real(self) -> Array:
        """Whether the graph has each edge. With right ids, no pair is looked up."""
        return self.named if self.ids is not None else self.places >= 0

    @cached_property
    def stray_rows(self) -> Array:
        """Whether each row expands a node that is no seed, and that no earlier hop reached."""
        request = self.audit.request
        stray = ~self.reached[self.near][self.rows.frontier] & (request.scheme == ROWS)
        return stray & (self.nodes != request.convention.default_id) if self.hop else stray

    @cached_property
    def new_rows(self) -> Array:
        """Whether each row's node has had no turn in an earlier hop."""
        before = next((p.reached for p in self.audit.parts if p.hop == self.hop - 1), None)
        if before is None:
            return np.ones(len(self.nodes), bool)
        return ~before[self.near][self.rows.frontier]

    def spell(self, edge: int) -> str:
        return spell_edge(self.audit.graph, self.type, self.src[edge], self.dst[edge])


class FaultyEdges:
    """The edges that one check objects to, over all hops, so that it can speak once."""

    def __init__(self, masks: Iterable[tuple[HopPart, Array]]) -> None:
        self.masks = {part: mask for part, mask in masks if mask.any()}
        self.count = sum(int(mask.sum()) for mask in self.masks.values())

    def __bool__(self) -> bool:
        return bool(self.masks)

    def __iter__(self) -> Iterator[tuple[HopPart, Array]]:
        return iter(self.masks.items())

    @property
    def first(self) -> tuple[HopPart, int]:
        part, mask = next(iter(self))
        return part, int(mask.argmax())

    def example(self) -> str:
        """Spell the first edge, as the end of a sentence about all of them."""
        part, edge = self.first
        lead = ":" if self.count == 1 else ", such as"
        return f"{lead} {part.spell(edge)} in hop {part.hop + 1}"

    def evidence(self, **details: Any) -> dict[str, Any]:
        """Point at the first hop and edge type, and list that type's edges from every hop."""
        first, _ = self.first
        alike = [(part, mask) for part, mask in self if part.type == first.type]
        ids = [part.rows.edge_ids[mask] for part, mask in alike if part.rows.edge_ids is not None]
        return {
            "hop": first.hop,
            "edge_type": first.type,
            "rows": np.unique(first.row[self.masks[first]]),
            "edges": np.concatenate(
                [np.c_[part.src[mask], part.dst[mask]] for part, mask in alike]
            ),
            "edge_ids": np.concatenate(ids) if ids else (),
            "count": self.count,
            "details": {"hops": sorted({part.hop for part in self.masks}), **details},
        }


def explained_codes(found: Diagnostic) -> Sequence[str]:
    return found.evidence.details.get("explains", ())


def with_causes(
    symptoms: Iterable[Diagnostic], causes: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """A symptom that has its cause's own code would say the same thing twice, and is left out."""
    for found in symptoms:
        cause = next((cause for cause in causes if found.code in explained_codes(cause)), None)
        if cause is None:
            yield found
        elif cause.code != found.code:
            yield replace(found, cause=cause.message, fixes=cause.fixes)
