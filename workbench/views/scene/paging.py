"""The page of the tables that is on screen. Two samples that are compared share one."""

from dataclasses import dataclass

import numpy as np

from workbench._forking import cached_property
from workbench.engine import Sample
from workbench.engine.backends.copies import copy_of
from workbench.engine.differences import occurrences
from workbench.engine.hop import Hop
from workbench.graph.arrays import Array, pair_keys, places_in
from workbench.graph.ids import EdgeType
from workbench.views.scene.types import Pager, Toolbar
from workbench.views.scene.values import Shown, choices, spell
from workbench.views.scene.view import View

MAX_ROWS, MAX_COLUMNS = 12, 16
FEW_EDGES = 150
"""The graph pane starts on the rows in view up to this many edges, and past it on one seed."""


@dataclass(frozen=True, eq=False)
class Paging:
    """Its size is bounded, whatever the samples' are."""

    samples: tuple[Sample, ...]
    view: View

    @cached_property
    def _all_parts(self) -> list[Hop]:
        return [whole[t] for sample in self.samples for whole in sample.hops for t in whole]

    @cached_property
    def lead(self) -> Hop:
        """The hop and edge type in view, in the first sample that has them."""
        numbers = {part.number for part in self._all_parts}
        number = self.view.hop if self.view.hop in numbers else max(numbers)
        parts = [part for part in self._all_parts if part.number == number]
        asked = (part for part in parts if type_number(part) == self.view.edge_type)
        return next(asked, max(parts, key=lambda p: (p.num_edges > 0, len(p.rows.frontier))))

    def part_of(self, sample: Sample) -> Hop | None:
        """Return the sample's own part of what is in view, if it has one."""
        hops = sample.hops[self.lead.number : self.lead.number + 1]
        parts = (whole[t] for whole in hops for t in whole)
        return next((p for p in parts if type_number(p) == type_number(self.lead)), None)

    @cached_property
    def _parts(self) -> list[Hop]:
        return [part for part in map(self.part_of, self.samples) if part is not None]

    def rows_by_line(self, part: Hop) -> Array:
        """Return the part's row in each line, or -1. Two parts' rows of one node share a line."""
        if len(self._parts) < 2:
            return np.arange(len(part.rows.frontier))
        both = copy_of(self._parts, "lines", lambda: _aligned(*self._parts))
        return both[self._parts.index(part)]

    @cached_property
    def _total_lines(self) -> int:
        return len(self.rows_by_line(self._parts[0]))

    @cached_property
    def _width(self) -> int:
        return max(part.width for part in self._parts)

    def shown_in(self, part: Hop) -> Shown:
        offered = choices(part)
        return offered.get(self.view.show, offered["ids"])

    @cached_property
    def _page_width(self) -> int:
        """How many columns fit, judging by the longest of a few values."""
        part, shown = self.lead, self.shown_in(self.lead)
        nodes = part.graph.node_sets[part.edge_type.ends(part.batch.direction)[1]]
        column = nodes.names if shown.key == "ids" and self.view.ids_as == "name" else shown.column
        largest = part.graph.num_edges if shown.owner == "Edges" else nodes.count
        examples = [largest] if column is None else [*column[:8], *column[-8:]]
        longest = min(max((len(spell(value)) for value in examples), default=1), 23)
        return min(max(self.view.line_length // (longest + 1), 3), MAX_COLUMNS)

    @cached_property
    def columns(self) -> Pager:
        return page_at(self.view.column, self._page_width, self._width)

    @cached_property
    def lines(self) -> Pager:
        size = min(
            MAX_ROWS, self.view.line_length * 3 // 4 // max(min(self._width, self._page_width), 1)
        )
        return page_at(self.view.row, size, self._total_lines)

    def toolbar(self, prefers_tree: bool = False) -> Toolbar:
        lead, parts = self.lead, self._all_parts
        types = {type_number(p): type_label(p.edge_type) for p in parts if p.number == lead.number}
        is_large = prefers_tree or any(sample.num_edges > FEW_EDGES for sample in self.samples)
        return {
            "hops": [
                (n, str(n + 1))
                for n in sorted({p.number for p in parts})
                if abs(n - lead.number) < 100
            ],
            "hop": lead.number,
            "edgeTypes": [*types.items()] if len(lead.graph.edge_types) > 1 else [],
            "edgeType": type_number(lead),
            "shows": [(key, shown.label) for key, shown in choices(lead).items()],
            "show": self.shown_in(lead).key,
            "idsAs": self.view.ids_as,
            "pane": self.view.pane or ("tree" if is_large else "rows"),
            "rows": self.lines,
            "columns": self.columns,
        }


def _aligned(a: Hop, b: Hop) -> tuple[Array, Array]:
    """A's rows stand in their order, and then those that only B has."""
    width = len(a.frontier) + len(b.frontier)
    own, theirs = (pair_keys(p.frontier, occurrences(p.frontier), width) for p in (a, b))
    in_b = np.full(len(own), -1)
    if (
        len(theirs)
        and a.edge_type.ends(a.batch.direction)[0] == b.edge_type.ends(b.batch.direction)[0]
    ):
        places = places_in(theirs, own)
        in_b = np.where(theirs[places] == own, places, -1)
    only_b = np.setdiff1d(np.arange(len(theirs)), in_b)
    return np.r_[np.arange(len(own)), np.full(len(only_b), -1)], np.r_[in_b, only_b]


def type_number(part: Hop) -> int:
    return part.graph.edge_types.index(part.edge_type)


def type_label(edge_type: EdgeType) -> str:
    return f"{edge_type.src} –{edge_type.relation}→ {edge_type.dst}"


def page_at(position: int, size: int, total: int) -> Pager:
    """Return the page that holds ``position``."""
    start = max(min(position, total - 1), 0) // size * size
    return {"start": start, "stop": min(start + size, total), "size": size, "total": total}
