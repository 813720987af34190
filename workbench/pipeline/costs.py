"""The result of ``profile``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench._late import late
from workbench.findings.words import aligned, byte_size, plural
from workbench.graph import Graph
from workbench.graph.arrays import Array, frozen
from workbench.graph.sets import NodeSet
from workbench.graph.types import pick_node_type
from workbench.pipeline.counting import BatchCounts, Counts


@dataclass(frozen=True, eq=False, repr=False)
class Cost:
    """One epoch under one setting of the fanouts. Arrays have one row for each batch."""

    fanouts: Any
    nodes: Array
    """The seeds, then the nodes that each hop adds."""
    edges: Array
    """The edges of each hop, counted from the seeds."""
    padding: Array
    """The empty cells of each hop's dense table."""
    feature_bytes: Array
    visits: Mapping[str, Array] = field(repr=False)
    """For each node type, how many batches held each node."""

    def never_reached(self, *, node_type: str | None = None) -> Array:
        """Return the nodes that are in no batch."""
        return frozen(np.flatnonzero(self.visits[pick_node_type(node_type, self.visits)] == 0))

    def hubs(self, count: int = 10, *, node_type: str | None = None) -> dict[int, int]:
        """Return the nodes that are in the most batches, each with its number of batches."""
        visits = self.visits[pick_node_type(node_type, self.visits)]
        ids = np.argsort(-visits, kind="stable")[:count]
        return {int(node): int(visits[node]) for node in ids if visits[node]}

    def summary(self) -> dict[str, Any]:
        """Return this setting's row of ``Profile.table``."""
        visits, cells = np.concatenate([*self.visits.values()]), self.edges + self.padding
        return {
            "nodes": self.nodes.sum(axis=1).mean(),
            "most nodes": int(self.nodes.sum(axis=1).max()),
            "edges": self.edges.sum(axis=1).mean(),
            "padding": self.padding.sum() / max(cells.sum(), 1),
            "feature bytes": self.feature_bytes.mean(),
            "never reached": int(np.count_nonzero(visits == 0)),
            "loads per node": visits.sum() / np.count_nonzero(visits),
            "top hub": visits.max() / len(self.nodes),
        }

    def __eq__(self, other: object) -> bool:
        def parts(cost: Cost) -> list[Any]:
            arrays = cost.nodes, cost.edges, cost.padding, cost.feature_bytes, *cost.visits.values()
            return [cost.fanouts, *((array.shape, array.tobytes()) for array in arrays)]

        return isinstance(other, Cost) and parts(self) == parts(other)

    def __repr__(self) -> str:
        batches = plural(len(self.nodes), "batch", "batches")
        return f"Cost({self.fanouts}: {batches} of {self.nodes.sum(axis=1).mean():,.0f} nodes)"


class Totals:
    """Adds up the tallies of one setting, in the order of their batches."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.batches: list[Counts] = []
        self.visits = {t: np.zeros(nodes.count, np.int32) for t, nodes in graph.node_sets.items()}

    def add(self, counted: BatchCounts) -> None:
        self.batches += counted.batches
        for node_type, (ids, counts) in counted.visits.items():
            self.visits[node_type][ids] += counts

    def cost(self, fanouts: Any, feature_bytes: int | None) -> Cost:
        nodes, edges, padding = (np.array(p, np.int64) for p in zip(*self.batches, strict=True))
        sets = self.graph.node_sets.values()
        sizes = [_row_bytes(part) if feature_bytes is None else feature_bytes for part in sets]
        arrays = nodes.sum(axis=1), edges, padding, nodes.sum(axis=2) @ np.array(sizes, np.int64)
        nodes, edges, padding, loaded = map(frozen, arrays)
        visits = {node_type: frozen(counts) for node_type, counts in self.visits.items()}
        return Cost(fanouts, nodes, edges, padding, loaded, visits)


def _row_bytes(nodes: NodeSet) -> int:
    names = [*nodes.data.names_in("int"), *nodes.data.names_in("float")]
    return sum(nodes.data[name][:1].nbytes for name in names)


_FORMATS: dict[str, Any] = {
    "nodes": "{:,.0f}".format,
    "most nodes": "{:,}".format,
    "edges": "{:,.0f}".format,
    "padding": "{:.0%}".format,
    "feature bytes": lambda size: byte_size(size) if size else "none",
    "never reached": "{:,}".format,
    "loads per node": "{:,.1f}".format,
    "top hub": "{:.0%}".format,
}


@dataclass(frozen=True, repr=False)
class Profile:
    """What an epoch costs: one of ``costs`` for each setting of the fanouts."""

    costs: Sequence[Cost]
    like: str
    batch_size: int
    scheme: str = "rows"

    @property
    def table(self) -> Any:
        """A DataFrame with one row for each setting. Sizes are the mean of a batch."""
        import pandas as pd

        index = pd.Index([str(cost.fanouts) for cost in self.costs], name="fanouts")
        return pd.DataFrame([cost.summary() for cost in self.costs], index=index)

    @property
    def title(self) -> str:
        first = self.costs[0].nodes
        batches = f"{plural(len(first), 'batch', 'batches')} of {self.batch_size:,}"
        scheme, seeds = f" ({self.scheme})" * (self.scheme != "rows"), int(first[:, 0].sum())
        return f"An epoch like {self.like}{scheme}: {plural(seeds, 'seed')} in {batches}"

    def spelled(self) -> list[list[str]]:
        """Return ``table`` as text, with its heading as the first row."""
        rows = [
            [str(cost.fanouts), *(_FORMATS[name](n) for name, n in cost.summary().items())]
            for cost in self.costs
        ]
        return [["fanouts", *_FORMATS], *rows]

    def plot(self) -> Any:
        """Return a matplotlib figure of the costs."""
        return late("views.plots:plot_profile")(self)

    def __repr__(self) -> str:
        return "\n".join([self.title, *aligned(self.spelled())])

    def _repr_html_(self) -> str:
        alt = "What each setting of the fanouts costs"
        return late("views.plots:result_html")(self.title, self.spelled(), self.plot(), alt)
