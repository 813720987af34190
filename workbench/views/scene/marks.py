"""The keys that link the panes, and the flags that findings and comparisons put on marks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.findings import Diagnostic
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.spelling import spell_node
from workbench.graph.types import EdgeType
from workbench.sampling import Sample
from workbench.sampling.hop import Hop
from workbench.views.scene.values import spell
from workbench.views.scene.window import Window

Mark = dict[str, Any]


def node_key(node_type: str, node: int) -> str:
    """Lights a node wherever it stands, on both sides of a comparison."""
    return f"node {node} {node_type}"


def finding_key(side: str, position: int) -> str:
    """Lights whatever a finding points at."""
    return f"finding {side} {position}"


@dataclass(frozen=True, eq=False)
class Marks:
    """Makes the marks of one scene."""

    window: Window
    side: str
    other: Sample | None

    @property
    def graph(self) -> Graph:
        return self.window.sample.graph

    def draw_key(self, hop: Hop, position: int) -> str:
        """Lights one drawn edge: its line, its dense cell and its sparse value."""
        return f"draw {self.side} {self._place(hop)} {position}"

    def row_key(self, hop: Hop, row: int) -> str:
        return f"row {self.side} {self._place(hop)} {row}"

    def edge_key(self, hop: Hop, row: int, edge_id: int) -> str:
        """Lights one of a row's candidates, drawn or not."""
        return f"edge {self.side} {self._place(hop)} {row} {edge_id}"

    def spot_key(self, column: int, node_type: str, node: int) -> str:
        """Lights a node in one column of the diagram only."""
        return f"spot {self.side} {column} {node} {node_type}"

    def _place(self, hop: Hop) -> str:
        return f"{hop.number}.{self.graph.edge_types.index(hop.edge_type)}"

    def labels(self, node_type: str, ids: Array, local_ids: Array) -> Array:
        """Return nodes as the person asked to see them. Padding keeps its id."""
        names, ids_as = self.graph.node_sets[node_type].names, self.window.view.ids_as
        if ids_as == "local":
            return local_ids.astype(ids.dtype if local_ids.max(initial=0) < 128 else np.int64)
        if ids_as == "global" or names is None:
            return ids
        named = [names[i] if 0 <= i < len(names) else i for i in ids.tolist()]
        return np.fromiter(named, dtype=names.dtype if names.dtype.kind == "i" else object)

    def label(self, node_type: str, node: int, local_id: int = -1) -> str:
        if self.window.view.ids_as == "local" and local_id < 0:
            found = np.flatnonzero(self.window.sample.batch.nodes[node_type].ids == node)
            return str(found[0]) if len(found) else "·"
        return spell(self.labels(node_type, np.array([node]), np.array([local_id]))[0])

    def hop_met(self, node_type: str, local_id: int) -> int:
        """Return 0 for a seed, else the hop, from 1, that first met the node: its color."""
        return int(np.searchsorted(self._known[node_type], local_id, side="right"))

    @cached_property
    def _known(self) -> dict[str, list[int]]:
        batch = self.window.sample.batch
        return {
            t: [table.num_seeds, *(batch.known_after(h, t) for h in range(len(batch.hops)))]
            for t, table in batch.nodes.items()
        }

    def node(self, node_type: str, node: int, row: int | None = None) -> Mark:
        """Return the mark of a node. Clicking it pins the node."""
        key = node_key(node_type, node)
        hits = [
            i
            for i, d in self._findings
            if node in d.evidence.nodes and d.evidence.node_type in (None, node_type)
        ]
        mark = self._mark([key], [key], hits) | {"pin": [node_type, str(node), row]}
        return mark | {"title": "; ".join(told)} if (told := self.whose(node_type, node)) else mark

    def whose(self, kind: str | EdgeType, item: int | tuple[int, int]) -> list[str]:
        """Say whose row a node or an edge has been given, in each tensor that is misaligned."""
        return self._owners.get((kind, item), [])

    @cached_property
    def _owners(self) -> dict[tuple[Any, Any], list[str]]:
        told: dict[tuple[Any, Any], list[str]] = {}
        for tensor in self.window.sample.batch.tensors:
            for evidence in (found.evidence for found in tensor.findings):
                items, kind = evidence.nodes or evidence.edges, evidence.node_type
                for item, owner in zip(items, evidence.details.get("owners", ()), strict=False):
                    is_named = owner >= 0 and evidence.edge_ids
                    whose = f"the row of edge {owner}" if is_named else "another's row"
                    if owner >= 0 and kind:
                        whose = f"the row of node {spell_node(self.graph, kind, owner)}"
                    text = f"{evidence.argument} holds {whose}"
                    told.setdefault((kind or evidence.edge_type, item), []).append(text)
        return told

    def row(self, hop: Hop, row: int) -> Mark:
        """Return the mark of a row's heading."""
        node_type = hop.edge_type.ends(hop.batch.direction)[0]
        mark, key = self.node(node_type, int(hop.frontier[row]), row), self.row_key(hop, row)
        hits = [i for i, d in self._findings if _names_row(d, hop, row)]
        return mark | self._mark([*mark["keys"], key], [*mark["lights"], key], hits, mark["flags"])

    def draw(self, hop: Hop, row: int, column: int, *, as_line: bool = False) -> Mark:
        """Return the mark of one drawn edge. Clicking it pins the neighbor.

        A cell stands for the edge and the neighbor, but a line for the edge alone.
        """
        batch, rows = hop.batch, hop.rows
        center_type, neighbor_type = hop.edge_type.ends(batch.direction)
        position = int(rows.indptr[row]) + column
        center = int(hop.frontier[row])
        neighbor = int(batch.nodes[neighbor_type].ids[rows.neighbors[position]])
        pair = (neighbor, center) if batch.direction == "in" else (center, neighbor)
        edge_id = -1 if rows.edge_ids is None else int(rows.edge_ids[position])

        own = [self.draw_key(hop, position), self.edge_key(hop, row, edge_id)][
            : 2 if edge_id >= 0 else 1
        ]
        ends = [
            self.spot_key(hop.number, center_type, center),
            self.spot_key(hop.number + 1, neighbor_type, neighbor),
        ]
        hits = [
            i
            for i, d in self._findings
            if d.evidence.edge_type in (None, hop.edge_type)
            and (
                pair in d.evidence.edges
                or (not d.evidence.edges and edge_id in d.evidence.edge_ids)
            )
        ]
        flags = [] if self._other_has(hop, pair) else ["differs"]
        hits += [i for i, d in self._findings if _grew(d, hop, row)]
        if not as_line:
            hits += [i for i, d in self._findings if _names_data_of(d, neighbor_type, neighbor)]
        told = [*self.whose(neighbor_type, neighbor), *self.whose(hop.edge_type, pair)]
        keys = [*own, node_key(neighbor_type, neighbor)]
        lights = [own[0], *ends]
        edge = f"edge {edge_id}: " if edge_id >= 0 else ""
        src, dst = (self.label(t, n) for t, n in zip(hop.edge_type[::2], pair, strict=True))
        return self._mark(keys, lights, hits, flags) | {
            "pin": [neighbor_type, str(neighbor), None],
            "title": "; ".join([f"{edge}{src} → {dst}", *told]),
        }

    def padding(self, hop: Hop, row: int, column: int) -> Mark:
        """Return the mark of a dense cell that is no draw. A cycled one lights what it copies."""
        count = int(hop.rows.indptr[row + 1] - hop.rows.indptr[row])
        copied = self.draw(hop, row, column % count)["lights"] if count and hop.cycles else []
        hits = [i for i, d in self._findings if d.evidence.cells and _names_row(d, hop, row)]
        own = f"{self.row_key(hop, row)} {column}"
        title = "padding: a repeat of an earlier cell" if copied else "padding"
        return self._mark([own], [own, *copied], hits, ["padding"]) | {"title": title}

    @cached_property
    def _findings(self) -> list[tuple[int, Diagnostic]]:
        return list(enumerate(self.window.sample.report))

    def _mark(
        self, keys: list[str], lights: list[str], hits: list[int], flags: list[str] | None = None
    ) -> Mark:
        severities = {self._findings[i][1].severity for i in hits} - {"note"}
        return {
            "keys": [*keys, *(finding_key(self.side, i) for i in hits)],
            "lights": lights,
            "flags": [*(flags or ()), *sorted(severities)[:1]],
        }

    def _other_has(self, hop: Hop, pair: tuple[int, int]) -> bool:
        if self.other is None:
            return True
        theirs = self._their_edges.get((hop.number, hop.edge_type))
        return theirs is not None and bool(
            ((theirs.src == pair[0]) & (theirs.dst == pair[1])).any()
        )

    @cached_property
    def _their_edges(self) -> dict[tuple[int, EdgeType], Hop]:
        hops = () if self.other is None else self.other.hops
        return {(hop.number, t): hop[t] for hop in hops for t in hop}


def _names_data_of(diagnostic: Diagnostic, node_type: str, node: int) -> bool:
    """Whether the finding is about a node's features or label, wherever that node stands."""
    evidence = diagnostic.evidence
    return (
        "tensor" in evidence.details and evidence.node_type == node_type and node in evidence.nodes
    )


def _grew(diagnostic: Diagnostic, hop: Hop, row: int) -> bool:
    """Whether the row expands padding that a finding about the hop before points at."""
    evidence = diagnostic.evidence
    return evidence.hop == hop.number - 1 and row in evidence.details.get("grown_rows", ())


def _names_row(diagnostic: Diagnostic, hop: Hop, row: int) -> bool:
    evidence, center_type = diagnostic.evidence, hop.edge_type.ends(hop.batch.direction)[0]
    return _grew(diagnostic, hop, row) or (
        evidence.hop == hop.number
        and evidence.edge_type in (None, hop.edge_type)
        and evidence.node_type in (None, center_type)
        and row in evidence.rows
    )
