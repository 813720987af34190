"""One tensor of a batch as a matrix, and how a finding speaks of its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.graph.arrays import Array
from workbench.graph.attributes import Use, use_of
from workbench.graph.core import Graph, spell_edge, spell_node
from workbench.graph.ids import EdgeType
from workbench.job.batch.tensors import Carried, as_matrix


def size_of(graph: Graph, kind: str | EdgeType) -> int:
    return (
        graph.edge_sets[kind].count if isinstance(kind, EdgeType) else graph.node_sets[kind].count
    )


def is_missing(values: Array) -> Array:
    """Whether each value is not finite, or is the integer that a cast makes of NaN."""
    if values.dtype in (np.int32, np.int64):
        return values == np.iinfo(values.dtype).min
    return ~np.isfinite(values)


@dataclass(eq=False)
class TensorRows:
    graph: Graph
    carried: Carried

    @cached_property
    def values(self) -> Array:
        return as_matrix(self.carried.values)

    @property
    def use(self) -> Use:
        return use_of(self.carried.name)

    @property
    def noun(self) -> str:
        if self.carried.of_links:
            return "link"
        return "edge" if isinstance(self.carried.type, EdgeType) else "node"

    @property
    def label(self) -> str:
        """Its name, and its type where the graph has several."""
        name, kind = self.carried.name, self.carried.type
        if not isinstance(kind, EdgeType):
            return name if len(self.graph.node_types) == 1 else f"{name} of {kind}"
        if len(self.graph.edge_types) > 1:
            return f"{name} of {kind.relation}"
        return name if "edge" in name or self.carried.of_links else f"{name} of the edges"

    @property
    def expected(self) -> int:
        """How many rows it should have."""
        carried = self.carried
        listed = carried.ids if carried.ends is None else carried.ends[0]
        return (0 if listed is None else len(listed)) + carried.edges_added

    def non_finite(self) -> Array:
        """Return the rows with NaN or infinity that matter. A neighbor may well have no label."""
        is_float = self.values.dtype.kind == "f"
        if not (self.use == "labels" or (self.use == "features" and is_float)):
            return np.empty(0, int)
        values = self.values[: self.carried.seeds if self.use == "labels" else None]
        values = values[: self.expected - self.carried.edges_added]
        if is_float and np.isfinite(np.einsum("ij->", values)):  # the quickest pass over them
            return np.empty(0, int)
        return np.flatnonzero(is_missing(values).any(axis=1))

    def spell(self, row: int) -> str:
        """Name the node or the edge that a row stands for."""
        kind, ids, ends = self.carried.type, self.carried.ids, self.carried.ends
        if isinstance(kind, EdgeType) and ends:
            return f"{self.noun} {spell_edge(self.graph, kind, ends[0][row], ends[1][row])}"
        return self.spell_id(int(np.asarray(ids)[row]))

    def spell_id(self, number: int) -> str:
        if isinstance(kind := self.carried.type, EdgeType):
            return f"{self.noun} {number}"
        return f"node {spell_node(self.graph, kind, number)}"

    def evidence(self, rows: Array, /, **details: Any) -> dict[str, Any]:
        """Point at the nodes or edges of some rows."""
        kind, ids, ends = self.carried.type, self.carried.ids, self.carried.ends
        parts: dict[str, Any] = {
            "argument": self.carried.name,
            "details": {"tensor": self.label, **details},
        }
        if not isinstance(kind, EdgeType):
            return parts | {"node_type": kind, "nodes": np.asarray(ids)[rows]}
        pairs = () if ends is None else np.c_[ends[0][rows], ends[1][rows]]
        edge_ids = () if ids is None or self.carried.of_links else ids[rows]
        return parts | {"edge_type": kind, "edges": pairs, "edge_ids": edge_ids}
