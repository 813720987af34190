"""Choose the nodes and edges of the diagram: the rows in view, their way back to the seeds, and
as much of the rest as fits.

Column 0 holds seeds, and column ``h + 1`` what ``hops[h]`` drew. A node that a later hop expands
again is carried into the next column, so every line joins neighboring columns.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.engine.hop import Hop
from workbench.graph.ids import EdgeType
from workbench.views.scene.window import Window

MAX_SPOTS = 26
"""The most nodes in a column, unless the tables in view need more."""


@dataclass(eq=False)
class TreeNode:
    """A node in one column."""

    node_type: str
    local_id: int
    cell: int | None = None
    """Where every cell is expanded, the row of the next hop that this one becomes."""
    carried: "TreeNode | None" = None
    branches: list["Branch"] = field(default_factory=list)

    @property
    def identity(self) -> Hashable:
        return self.node_type, self.local_id, self.cell


class Branch(NamedTuple):
    """One row of a spot: the columns of it that are shown, and where each leads."""

    hop: Hop
    row: int
    children: dict[int, TreeNode]


Wanted = dict[tuple[EdgeType, int], set[int]]
"""The cells of one hop that must be shown: columns, by edge type and row."""


def grow(window: Window) -> list[list[TreeNode]]:
    """Return the columns of spots, each from top to bottom."""
    wanted, needed = _trace_back(window)
    tables = window.sample.batch.nodes
    seeds = [(t, i) for t, table in tables.items() for i in range(min(table.num_seeds, 13))]
    few = len(seeds) <= 12 and window.sample.num_edges <= 2 * MAX_SPOTS
    first = {spot.identity: spot for spot in needed[0]}
    for spot in (TreeNode(*seed) for seed in seeds if few):
        first.setdefault(spot.identity, spot)
    columns = [sorted(first.values(), key=lambda spot: (spot.node_type, spot.local_id))]
    for hop in range(len(window.sample.hops)):
        columns.append(_next_column(window, hop, columns[-1], wanted[hop], needed[hop + 1]))
    return columns


def _trace_back(window: Window) -> tuple[list[Wanted], list[list[TreeNode]]]:
    """Return the cells and the spots that lead from the seeds to the rows in view."""
    hops, focus = window.sample.hops, window.hop
    wanted: list[Wanted] = [{} for _ in hops]
    needed: list[list[TreeNode]] = [[] for _ in range(len(hops) + 1)]
    for row in window.rows:
        wanted[focus.number][focus.edge_type, row] = set(window.drawn_columns(row))
        needed[focus.number].append(_spot_of(window, focus, row))
    for number in range(focus.number - 1, -1, -1):
        for spot in needed[number + 1]:
            if _is_carried(window, number, spot):
                needed[number].append(TreeNode(spot.node_type, spot.local_id))
            elif origin := _origin(window, number, spot):
                hop, row, column = origin
                wanted[number].setdefault((hop.edge_type, row), set()).add(column)
                needed[number].append(_spot_of(window, hop, row))
    return wanted, needed


def _next_column(
    window: Window, number: int, column: list[TreeNode], wanted: Wanted, needed: list[TreeNode]
) -> list[TreeNode]:
    rows = [list(_rows(window, number, spot)) for spot in column]
    carried = [_is_carried(window, number, spot) for spot in column]
    required = {spot.identity for spot in needed}
    only_needed = number < window.hop.number and window.sample.num_edges > 2 * MAX_SPOTS
    if only_needed:
        carried = [c and spot.identity in required for c, spot in zip(carried, column, strict=True)]

    # Rows outside the tables share the room that is left.
    exact = number == window.hop.number
    free = [
        _width(hop, row)
        for spot_rows in rows
        for hop, row in spot_rows
        if not (exact and (hop.edge_type, row) in wanted)
    ]
    room = MAX_SPOTS - sum(carried) - sum(map(len, wanted.values()))
    fits = (c for c in range(MAX_SPOTS, 0, -1) if sum(min(n, c + 1) for n in free) <= room)
    share = 0 if only_needed else next(fits, 0)

    spots: dict[Hashable, TreeNode] = {}
    for spot, spot_rows, is_carried in zip(column, rows, carried, strict=True):
        if is_carried:
            spot.carried = spots.setdefault(spot.identity, TreeNode(spot.node_type, spot.local_id))
        for hop, row in spot_rows:
            columns, width = wanted.get((hop.edge_type, row)), _width(hop, row)
            if not (exact and columns is not None):
                columns = {
                    *(columns or ()),
                    *range(width if width <= share + (share > 0) else share),
                }
            elif next_rows_are_cells(hop):
                columns = {*columns, *(c for c in window.columns if c < width)}
            children = {c: child_at(hop, row, c) for c in sorted(columns)}
            children = {c: spots.setdefault(child.identity, child) for c, child in children.items()}
            spot.branches.append(Branch(hop, row, children))
    for spot in needed:  # a broken batch may expand a node that nothing led to
        spots.setdefault(spot.identity, spot)
    return list(spots.values())


def _rows(window: Window, number: int, spot: TreeNode) -> Iterator[tuple[Hop, int]]:
    """Yield the rows of a hop that expand a spot."""
    whole = window.sample.hops[number]
    for hop in (whole[t] for t in whole if t.ends(whole.batch.direction)[0] == spot.node_type):
        if spot.cell is not None:
            yield hop, spot.cell
            continue
        rows = np.flatnonzero(hop.rows.frontier == spot.local_id).tolist()
        in_view = [row for row in rows if hop is window.hop and row in window.rows]
        yield from ((hop, row) for row in in_view or rows[:2])


def next_rows_are_cells(hop: Hop) -> bool:
    """Whether the next hop has one row for each cell of this one's dense table."""
    following = hop.batch.hops[hop.number + 1 : hop.number + 2]
    return hop.request.expands == "cells" and any(
        len(rows.frontier) == len(hop.rows.frontier) * hop.width > 0
        for drawn in following
        for rows in drawn.values()
    )


def _width(hop: Hop, row: int) -> int:
    """Return how many children a row has: padding counts where it is expanded."""
    count = int(hop.rows.indptr[row + 1] - hop.rows.indptr[row])
    return hop.width if next_rows_are_cells(hop) else count


def child_at(hop: Hop, row: int, column: int) -> TreeNode:
    node_type = hop.edge_type.ends(hop.batch.direction)[1]
    if not next_rows_are_cells(hop):
        return TreeNode(node_type, int(hop.rows.neighbors[hop.rows.indptr[row] + column]))
    rows, cell = next(iter(hop.batch.hops[hop.number + 1].values())), row * hop.width + column
    return TreeNode(node_type, int(rows.frontier[cell]), cell)


def _spot_of(window: Window, hop: Hop, row: int) -> TreeNode:
    before = window.sample.hops[hop.number - 1]
    by_cell = hop.number > 0 and any(next_rows_are_cells(before[t]) for t in before)
    node_type = hop.edge_type.ends(hop.batch.direction)[0]
    return TreeNode(node_type, int(hop.rows.frontier[row]), row if by_cell else None)


def _is_carried(window: Window, number: int, spot: TreeNode) -> bool:
    """Whether a node known before ``hops[number]`` is expanded again by the hop after it."""
    batch = window.sample.batch
    if window.sample.request.expands != "all" or number + 1 >= len(batch.hops):
        return False
    return spot.local_id < batch.known_after(number - 1, spot.node_type)


def _origin(window: Window, number: int, spot: TreeNode) -> tuple[Hop, int, int] | None:
    """Return the hop, row and column that first drew a spot."""
    whole = window.sample.hops[number]
    for hop in (whole[t] for t in whole if t.ends(whole.batch.direction)[1] == spot.node_type):
        if spot.cell is not None:
            return hop, *divmod(spot.cell, hop.width)
        if len(positions := np.flatnonzero(hop.rows.neighbors == spot.local_id)):
            return hop, *hop.rows.cell_of(int(positions[0]))
    return None
