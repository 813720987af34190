"""Which part of a sample is on screen. Its size is bounded, whatever the sample's."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from workbench._forking import cached_property
from workbench.graph.arrays import Array
from workbench.graph.types import EdgeType
from workbench.sampling import Sample
from workbench.sampling.hop import Hop
from workbench.views.scene.values import Shown, choices, spell

MAX_ROWS = 12
MAX_COLUMNS = 8
MAX_CELLS = 42
_LINE_LENGTH = 36
"""The characters of values that fit across the dense pane."""


@dataclass(frozen=True)
class View:
    """What the person has asked to see. A value that does not fit the sample is clamped."""

    hop: int = 0
    edge_type: int | None = None
    """A position in ``graph.edge_types``; None for the busiest."""
    row: int = 0
    column: int = 0
    show: str = "ids"
    ids_as: Literal["name", "global", "local"] = "name"
    pinned: tuple[str, int] | None = None
    """The node type and global id of the node in the inspector."""
    pinned_row: int | None = None
    """Which of the pinned node's rows, where it has several."""


@dataclass(frozen=True, eq=False)
class Window:
    """A view, settled against one sample."""

    sample: Sample
    view: View

    @cached_property
    def hop(self) -> Hop:
        """The hop and edge type that the tables show."""
        hops = [hop for hop in self.sample.hops if hop.edge_types]
        hop = next((h for h in hops if h.number == self.view.hop), hops[-1])
        asked = (t for t in hop if self.sample.graph.edge_types.index(t) == self.view.edge_type)
        busiest = max(hop, key=lambda t: (hop[t].num_edges > 0, len(hop[t].rows.frontier)))
        return hop[next(asked, busiest)]

    @property
    def ends(self) -> tuple[str, str]:
        return self.hop.edge_type.ends(self.sample.batch.direction)

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.hop.rows.indptr)

    @cached_property
    def page_width(self) -> int:
        """How many columns fit, judging by the longest of a few values."""
        nodes, edges = self.sample.graph.node_sets[self.ends[1]], self.sample.graph.num_edges
        column = self.shown.column
        if self.shown.key == "ids" and self.view.ids_as == "name":
            column = nodes.names
        largest = edges if self.shown.owner == "Edges" else nodes.count
        examples = [largest] if column is None else [*column[:8], *column[-8:]]
        longest = max((len(spell(value)) for value in examples), default=1)
        return min(max(_LINE_LENGTH // (longest + 2), 3), MAX_COLUMNS)

    @cached_property
    def columns(self) -> range:
        return _page(self.view.column, self.page_width, self.hop.width)

    @cached_property
    def page_size(self) -> int:
        return min(MAX_ROWS, MAX_CELLS // max(min(self.hop.width, self.page_width), 1))

    @cached_property
    def rows(self) -> range:
        return _page(self.view.row, self.page_size, len(self.counts))

    @cached_property
    def shown(self) -> Shown:
        offered = choices(self.hop)
        return offered.get(self.view.show, offered["ids"])

    def drawn_columns(self, row: int) -> range:
        """Return the columns in view that hold real draws."""
        return range(self.columns.start, min(self.columns.stop, int(self.counts[row])))

    def rows_of(self, hop: int, edge_type: EdgeType, node_type: str, node: int) -> list[int]:
        """Return the rows that expand a node, given by its global id."""
        batch = self.sample.batch
        if edge_type.ends(batch.direction)[0] != node_type:
            return []
        return np.flatnonzero(self.sample.hops[hop][edge_type].frontier == node).tolist()

    def toolbar(self) -> dict[str, Any]:
        graph, whole = self.sample.graph, self.sample.hops[self.hop.number]
        types = [[graph.edge_types.index(t), type_label(t)] for t in whole]
        return {
            "hops": [
                [hop.number, str(hop.number + 1)] for hop in self.sample.hops if hop.edge_types
            ],
            "hop": self.hop.number,
            "edgeTypes": types if len(graph.edge_types) > 1 else [],
            "edgeType": graph.edge_types.index(self.hop.edge_type),
            "shows": [[key, shown.label] for key, shown in choices(self.hop).items()],
            "show": self.shown.key,
            "idsAs": self.view.ids_as,
            "rows": _pager(self.rows, self.page_size, len(self.counts)),
            "columns": _pager(self.columns, self.page_width, self.hop.width),
        }


def type_label(edge_type: EdgeType) -> str:
    return f"{edge_type.src} –{edge_type.relation}→ {edge_type.dst}"


def _page(position: int, size: int, total: int) -> range:
    """Return the page that holds ``position``."""
    start = max(min(position, total - 1), 0) // size * size
    return range(start, min(start + size, total))


def _pager(page: range, size: int, total: int) -> dict[str, int]:
    return {"start": page.start, "stop": page.stop, "size": size, "total": total}
