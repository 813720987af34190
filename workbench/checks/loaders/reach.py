"""Do a loader's seeds have any neighbors to draw?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from workbench.engine.advice import unreached_types
from workbench.engine.request import HAS_NEIGHBORS, Request
from workbench.findings import Diagnostic, Fix, Severity, finding
from workbench.findings.report import MAX_EVIDENCE
from workbench.findings.words import listing, plural
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, opposite
from workbench.graph.sets import EdgeSet

NEARLY_ALL = 0.9
FEWEST_FOR_A_VERDICT = 20
"""Fewer seeds than this may all be isolated by chance."""
_ADD_REVERSES = Fix(
    "Add the reverse edges", "data = T.ToUndirected()(data)  # DGL: dgl.AddReverse()(graph)"
)


class Reach:
    """Counts the audited seeds that the graph has no edge for, over all batches."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._direction: Direction = "in"
        self._seeds: Counter[str] = Counter()
        self._isolated: Counter[str] = Counter()
        self._examples: dict[str, list[int]] = {}
        self._edges = 0

    def add(self, graph: Graph, request: Request, edges_drawn: int) -> None:
        if request.scheme not in HAS_NEIGHBORS:
            return
        if request.hops and not any(request.hops[0].values()):  # nothing was asked for
            return
        self._graph, self._direction = graph, request.direction
        self._edges += edges_drawn
        for node_type, seeds in request.seeds.items():
            degrees = sum(
                (e.degrees(self._direction)[seeds] for e in self._into(node_type)), 0 * seeds
            )
            self._seeds[node_type] += len(seeds)
            self._isolated[node_type] += len(isolated := seeds[degrees == 0])
            known = self._examples.setdefault(node_type, [])
            known += np.setdiff1d(isolated, known)[: MAX_EVIDENCE - len(known)].tolist()

    def _into(self, node_type: str) -> list[EdgeSet]:
        sets = self._graph.edge_sets.values() if self._graph else ()
        return [e for e in sets if e.count and e.type.ends(self._direction)[0] == node_type]

    def findings(self) -> Iterator[Diagnostic]:
        if self._graph is None or not (types := [t for t, count in self._seeds.items() if count]):
            return
        for found in unreached_types(self._graph, types, self._direction):
            yield replace(found, fixes=(_ADD_REVERSES,))
        worst = max(types, key=lambda t: self._isolated[t] / self._seeds[t])
        if self._isolated[worst] or (
            self._seeds[worst] >= FEWEST_FOR_A_VERDICT and not self._edges
        ):
            yield self._no_neighbors(self._graph, worst)

    def _no_neighbors(self, graph: Graph, node_type: str) -> Diagnostic:
        """Some isolated seeds are a note, nearly all a warning, and all of them an error."""
        count, total = self._isolated[node_type], self._seeds[node_type]
        way, back, examples = self._direction, opposite(self._direction), self._examples[node_type]
        seeds = plural(total, "seed" if len(graph.node_types) == 1 else f"{node_type} seed")
        message = f"{count:,} of {seeds} audited have no {way}-edge: {listing(examples, most=5)}."
        if count > len(examples):
            message = f"{count:,} of {seeds} audited have no {way}-edge, such as {examples[0]}."
        is_telling = total >= FEWEST_FOR_A_VERDICT or not self._into(node_type)
        severity: Severity = "warning" if is_telling and count > NEARLY_ALL * total else "note"
        cause, fixes = "Such a seed sees only itself.", []
        if is_telling and not self._edges:
            severity, message = "error", "No batch that was audited has any edge."
            cause = f"No seed has an {way}-edge."
            if count < total:
                severity = "warning"
                cause = "The seeds have edges, but none is eligible. Check their times."
        away = [e for e in graph.edge_sets.values() if e.type.ends(back)[0] == node_type]
        into = {edges.type.ends(way)[1] for edges in self._into(node_type)} - {node_type}
        one_way = [edges for edges in away if edges.type.ends(way)[0] not in into]
        if any(edges.degrees(back)[examples].any() for edges in one_way):
            cause += f" Sampling follows {way}-edges, and does not turn their {back}-edges round."
            fixes = [_ADD_REVERSES]
        return finding(
            "no-neighbors",
            message,
            severity=severity,
            cause=cause,
            fixes=fixes,
            node_type=node_type,
            nodes=examples,
            count=count,
        )
