"""Lay out the diagram: a column of marks for each hop, and the lines between them.

A mark's ``y`` counts lines of text from the top; a line joins two marks by their positions.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.checks.models.predictions import Predictions
from workbench.engine.backends.arrays import copy_of
from workbench.engine.samples import Hop, Sample
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.ids import EdgeType
from workbench.views.scene.inspector import ask_about, candidates, degree
from workbench.views.scene.marks import Marks, node_key
from workbench.views.scene.types import (
    Chip,
    Diagram,
    Mark,
    PlacedNode,
    SeedTree,
    Stroke,
    Twig,
    WalkStep,
    WalkTable,
)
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


MOST_HOPS = 12

Link = tuple[PlacedNode, PlacedNode, Stroke]
"""A parent, a child in the next column, and the line between them."""


def diagram(window: Window, marks: Marks) -> Diagram:
    is_too_deep = len(window.sample.hops) > MOST_HOPS
    spots = [[]] if is_too_deep else grow(window)
    marked = {s: _spot(marks, s, c) for c, column in enumerate(spots) for s in column}
    columns, gaps = [[marked[spot] for spot in spots[0]]], []
    for number, column in enumerate(spots[:-1]):
        ghosts = (
            _ghosts_per_row(window, column, spots[number + 1]) if number == window.hop.number else 0
        )
        gaps.append(
            [link for spot in column for link in _links(window, marks, marked, spot, ghosts)]
        )
        children = [child for _, child, _ in gaps[-1]] + [marked[s] for s in spots[number + 1]]
        columns.append(list({id(child): child for child in children}.values()))

    height = _place(columns, gaps)
    shown = sum(link["kind"] == "drawn" for gap in gaps for _, _, link in gap)
    sample = window.sample
    footer = "Gray line: not drawn. Pale node: met before."
    if shown < sample.num_edges:
        footer = f"Shows {shown:,} of {plural(sample.num_edges, 'edge')}, around the rows in view"
    if is_too_deep:
        footer = f"{len(sample.hops):,} hops are too many to draw"
    return {
        "summary": f"{plural(sample.num_nodes, 'node')}, {plural(sample.num_edges, 'edge')}",
        "direction": sample.batch.direction,
        "height": height,
        "columns": columns,
        "gaps": [[{**line, "start": a["y"], "end": b["y"]} for a, b, line in gap] for gap in gaps],
        "nodeTypes": marks.legend,
        "footer": footer,
    }


def _spot(marks: Marks, spot: TreeNode, column: int) -> PlacedNode:
    node_type, local_id = spot.node_type, spot.local_id
    node = int(marks.window.sample.batch.nodes[node_type].ids[local_id])
    in_view = [b for b in spot.branches if b.hop is marks.window.hop]
    mark = (
        marks.row(in_view[0].hop, in_view[0].row)
        if in_view
        else marks.node(node_type, node, None, local_id)
    )
    mark["keys"].append(marks.spot_key(column, node_type, local_id))
    label, met = marks.label(node_type, node, local_id), marks.hop_met(node_type, local_id)
    return {
        **marks.labeled(mark, node_type, label, "node" if met >= column else "again", met),
        "y": 0,
    }


def _ghosts_per_row(window: Window, column: list[TreeNode], following: list[TreeNode]) -> int:
    """Return how many faint marks each row in view has room for, after the drawn ones."""
    rows = sum(branch.hop is window.hop for spot in column for branch in spot.branches)
    return min(max(MAX_SPOTS - len(following), 0) // max(rows, 1), 5)


def _links(
    window: Window, marks: Marks, marked: dict[TreeNode, PlacedNode], spot: TreeNode, ghosts: int
) -> Iterator[Link]:
    parent = marked[spot]
    if spot.carried:
        yield (
            parent,
            marked[spot.carried],
            _line(parent["keys"][:1], "carried", "the same node, expanded again"),
        )
    hidden = 0
    for branch in spot.branches:
        hop, row = branch.hop, branch.row
        count, seen = int(hop.rows.indptr[row + 1] - hop.rows.indptr[row]), Counter[TreeNode]()
        for column, child in branch.children.items():
            real = column < count
            line = (
                marks.draw(hop, row, column, as_line=True)
                if real
                else marks.padding(hop, row, column)
            )
            line["keys"].append(marks.row_key(hop, row))
            if not real:
                marked[child]["flags"] += line["flags"]
                marked[child]["keys"] += line["keys"][:-1]
            yield (
                parent,
                marked[child],
                {
                    **line,
                    "kind": "drawn" if real else "padding",
                    "start": 0,
                    "end": 0,
                    "bend": seen[child],
                },
            )
            seen[child] += 1
        hidden += count - sum(column < count for column in branch.children)
    if hidden:
        more = "more " if any(branch.children for branch in spot.branches) else ""
        yield parent, _note(f"{hidden:,} {more}drawn"), _line([], "hidden")
    for branch in spot.branches:
        if ghosts and branch.hop is window.hop:
            yield from ((parent, *ghost) for ghost in _ghosts(marks, branch, ghosts - bool(hidden)))


def _ghosts(marks: Marks, branch: Branch, room: int) -> Iterator[tuple[PlacedNode, Stroke]]:
    """Yield faint marks for the edges that were not drawn: first those that could not be."""
    hop, row = branch.hop, branch.row
    node_type = hop.edge_type.ends(hop.batch.direction)[1]
    known = candidates(hop, row, 64)
    passed = sorted(
        (c for c in known if c.status != "drawn"), key=lambda c: c.status == "not drawn"
    )
    drawn = hop.rows.neighbors if hop.rows.edge_ids is None else hop.rows.edge_ids
    drawn = drawn[hop.rows.indptr[row] : hop.rows.indptr[row + 1]]
    total = (degree(hop, row) or 0) - (len(np.unique(drawn)) if hop.request.replace else len(drawn))
    shown = passed[: max(room if total <= room else room - 1, 0)]
    for ghost in shown:
        key, label = marks.edge_key(hop, row, ghost.edge_id), marks.label(node_type, ghost.neighbor)
        kind: Literal["ghost", "barred"] = "ghost" if ghost.status == "not drawn" else "barred"
        title = f"{label}, by edge {ghost.edge_id}: {ghost.status}"
        mark = marks.mark([key, node_key(node_type, ghost.neighbor)], [key], [])
        mark["title"], mark["click"] = title, ask_about(hop, row, ghost.neighbor)
        node = marks.labeled(mark, node_type, label, kind, hop.number + 1)
        note = ghost.status if kind == "barred" else ""
        yield {**node, "note": note, "y": 0}, _line([key], kind, title)
    if room > 0 and total > len(shown):
        yield _note(f"{'+' if shown else ''}{total - len(shown):,} not drawn"), _line([], "ghost")


def _line(
    keys: list[str], kind: Literal["hidden", "carried", "ghost", "barred"], title: str = ""
) -> Stroke:
    return {
        "keys": keys,
        "lights": keys,
        "flags": [],
        "kind": kind,
        "title": title,
        "start": 0,
        "end": 0,
        "bend": 0,
    }


def _note(text: str) -> PlacedNode:
    return {
        "keys": [],
        "lights": [],
        "flags": [],
        "kind": "note",
        "label": text,
        "note": "",
        "hop": 0,
        "shape": 0,
        "y": 0,
    }


def _place(columns: list[list[PlacedNode]], gaps: list[list[Link]]) -> int:
    """Spread the fullest column evenly; center each other mark on the marks it is joined to."""
    fullest = max(range(len(columns)), key=lambda c: len(columns[c]))
    height = max(len(columns[fullest]), 6)
    for c in [fullest, *range(fullest - 1, -1, -1), *range(fullest + 1, len(columns))]:
        joined: dict[int, list[float]] = {}
        for parent, child, _ in [] if c == fullest else gaps[c if c < fullest else c - 1]:
            own, placed = (parent, child) if c < fullest else (child, parent)
            joined.setdefault(id(own), []).append(placed["y"])
        places = np.arange(len(columns[c]))
        wishes = (places + 0.5) * height / max(len(places), 1) - 0.5
        if anchors := [p for p in places if id(columns[c][p]) in joined]:
            centers = [np.median(joined[id(columns[c][p])]) for p in anchors]
            wishes = np.interp(places, anchors, centers)
        for mark, y in zip(columns[c], _spread(wishes, height), strict=True):
            mark["y"] = round(float(y), 2)
    return height


def _spread(wishes: Array, height: int) -> Array:
    """Return places near ``wishes``, in order, a line apart and within the height."""
    steps = np.arange(len(wishes))
    slack = wishes - steps
    level = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return level.clip(0, height - len(wishes)) + steps


MAX_CHILDREN = 25
OPEN_UP_TO, MOST_TWIGS = 110, 500
"""Branches start open up to the first number of nodes, and cannot be opened past the second."""


class Fork(NamedTuple):
    """A row that expands a node of the tree."""

    hop: Hop
    row: int

    @property
    def size(self) -> int:
        return int(self.hop.rows.indptr[self.row + 1] - self.hop.rows.indptr[self.row])


def seed_types(sample: Sample) -> list[str]:
    tables = sample.batch.nodes
    return [t for t in dict.fromkeys([*sample.request.seeds, *tables]) if tables[t].num_seeds]


def seed_number(sample: Sample, node_type: str, local_id: int) -> int:
    """Return the number of a seed, or of the seed that first led to another node."""
    tables, way = sample.batch.nodes, sample.batch.direction
    for whole in reversed(sample.hops):
        for hop in (whole[t] for t in whole if t.ends(way)[1] == node_type):
            is_new = local_id >= sample.batch.known_after(hop.number - 1, node_type)
            if is_new and len(found := np.flatnonzero(hop.rows.neighbors == local_id)):
                row = hop.rows.cell_of(int(found[0]))[0]
                node_type, local_id = hop.edge_type.ends(way)[0], int(hop.rows.frontier[row])
                break
    if local_id >= tables[node_type].num_seeds:
        return 0
    types = seed_types(sample)
    return sum(tables[t].num_seeds for t in types[: types.index(node_type)]) + local_id


def seed_tree(marks: Marks, predictions: Predictions | None) -> SeedTree | None:
    sample, view = marks.window.sample, marks.window.view
    counts = {t: sample.batch.nodes[t].num_seeds for t in seed_types(sample)}
    if not counts:
        return None
    number = local_id = min(max(view.seed, 0), sum(counts.values()) - 1)
    for node_type, count in counts.items():  # noqa: B007
        if local_id < count:
            break
        local_id -= count
    if predictions and predictions.node_type != node_type:
        predictions = None
    influence = predictions.influence(local_id) if predictions else {}
    grower, seed = _Grower(marks, influence), TreeNode(node_type, local_id)
    root = grower.twig(seed, marks.node(node_type, grower.id_of(seed), None, local_id), 0, "")
    footer = "A pale node was met in an earlier hop."
    if predictions:
        footer = (
            predictions.why_no_influence
            or "A node's size is its share of the prediction's gradient, over all its paths."
        )
    return {
        "root": root,
        "nodeTypes": marks.legend,
        "number": number,
        "seeds": sum(counts.values()),
        "prediction": predictions.spell(local_id) if predictions else "",
        "wrongest": [*_wrongest(marks, predictions, number - local_id)] if predictions else [],
        "score": predictions.summary if predictions else "",
        "footer": footer,
    }


def _wrongest(marks: Marks, predictions: Predictions, first: int) -> Iterator[Chip]:
    node_type = predictions.node_type
    for local_id in predictions.wrongest[:8].tolist():
        node = int(marks.window.sample.batch.nodes[node_type].ids[local_id])
        changes = {
            "seed": first + local_id,
            "folds": (),
            "hop": 0,
            "row": local_id,
            "pinned": (node_type, node),
            "pinned_copy": local_id,
        }
        yield {
            **marks.node(node_type, node),
            "click": {"type": "view", "changes": changes},
            "title": predictions.spell(local_id),
            "label": marks.label(node_type, node, local_id),
            "details": "",
            "status": "drawn" if first + local_id == marks.window.view.seed else "",
        }


@dataclass(eq=False)
class _Grower:
    marks: Marks
    influence: dict[str, Array]
    made: int = 0
    opened_unasked: int = 0

    @cached_property
    def _folds(self) -> dict[str, bool]:
        return dict(self.marks.window.view.folds)

    def id_of(self, node: TreeNode) -> int:
        return int(self.marks.window.sample.batch.nodes[node.node_type].ids[node.local_id])

    def twig(self, node: TreeNode, mark: Mark, depth: int, path: str, unasked: bool = True) -> Twig:
        """``unasked`` says that no branch was opened to show it. Only those open by themselves."""
        marks, node_type, local_id = self.marks, node.node_type, node.local_id
        label, met = (
            marks.label(node_type, self.id_of(node), local_id),
            marks.hop_met(node_type, local_id),
        )
        forks, is_carried = self._forks(node, depth), self._is_carried(node, depth)
        below = sum(fork.size for fork in forks) + is_carried
        look = marks.labeled(mark, node_type, label, "node" if met >= depth else "again", met)
        twig: Twig = {**look, "path": path, "below": below, "children": [], "influence": None}
        if node_type in self.influence:
            share = float(self.influence[node_type][local_id])
            twig["influence"], twig["title"] = (
                round(share, 5),
                f"{look['title']}; influence {share:.1%}",
            )
        shown = min(below, MAX_CHILDREN)
        by_default = unasked and self.opened_unasked + shown <= OPEN_UP_TO
        if not self._folds.get(path, by_default) or self.made + shown > MOST_TWIGS:
            return twig
        self.made, self.opened_unasked = self.made + shown, self.opened_unasked + shown * by_default
        children = [*self._children(forks)]
        if is_carried:
            again = marks.node(node_type, self.id_of(node), None, local_id)
            again["title"], again["flags"] = (
                f"{label} itself, expanded again",
                [*again["flags"], "carried"],
            )
            children.append((node, again))
        twig["children"] = [
            self.twig(child, own, depth + 1, f"{path}/{n}", by_default)
            for n, (child, own) in enumerate(children)
        ]
        if hidden := below - len(children):
            twig["note"] = f"and {hidden:,} more in the table"
        return twig

    def _children(self, forks: list[Fork]) -> Iterator[tuple[TreeNode, Mark]]:
        """Yield the first few, or with a model the most influential."""
        room = MAX_CHILDREN
        for hop, row in forks:
            neighbors = hop.rows.neighbors[slice(*hop.rows.indptr[row : row + 2])]
            shares = self.influence.get(hop.edge_type.ends(hop.batch.direction)[1])
            order = (
                np.arange(len(neighbors))
                if shares is None
                else np.argsort(-shares[neighbors], kind="stable")
            )
            for column in order[:room].tolist():
                yield child_at(hop, row, column), self.marks.draw(hop, row, column)
            room = max(room - len(order), 0)

    def _forks(self, node: TreeNode, depth: int) -> list[Fork]:
        """Blocks give each depth its own hop. In a subgraph, a node's one row serves them all."""
        sample, forks = self.marks.window.sample, []
        is_subgraph = sample.request.expands == "new"
        hops = sample.hops[: depth + 1] if is_subgraph else sample.hops[depth : depth + 1]
        if depth >= len(sample.hops):
            return []
        for whole in hops:
            for hop in (
                whole[t] for t in whole if t.ends(whole.batch.direction)[0] == node.node_type
            ):
                row = node.cell if node.cell is not None else _first_rows(hop)[node.local_id]
                forks += [Fork(hop, int(row))] if 0 <= row < len(hop.rows.frontier) else []
        return forks

    def _is_carried(self, node: TreeNode, depth: int) -> bool:
        expands = self.marks.window.sample.request.expands
        return expands == "all" and any(fork.size for fork in self._forks(node, depth + 1))


def _first_rows(hop: Hop) -> Array:
    """Return each local id's first row in a hop, or -1."""

    def build() -> Array:
        frontier = hop.rows.frontier
        rows = np.full(len(hop.batch.nodes[hop.edge_type.ends(hop.batch.direction)[0]].ids), -1)
        rows[frontier[::-1]] = np.arange(len(frontier))[::-1]
        return rows

    return copy_of([hop], "first rows", build)


STEPS = 5


def walk_table(marks: Marks) -> WalkTable | None:
    sample, in_view = marks.window.sample, marks.window.hop
    if (walks := sample.walks) is None:
        return None
    first, length = in_view.number // STEPS * STEPS, len(sample.hops)
    hops = sample.hops[first : first + STEPS]
    alive = [np.flatnonzero(walks[:, hop.number] >= 0) for hop in hops]
    numbers = alive[in_view.number - first][marks.window.rows].tolist()

    def steps(walk: int) -> list[WalkStep]:
        rows = [(hop, int(own.searchsorted(walk))) for hop, own in zip(hops, alive, strict=True)]
        later = [_arrival(marks, *at, walk) for at in rows if walks[walk, at[0].number + 1] >= 0]
        return [_start(marks, *rows[0]), *later]

    ended = int((walks[:, -1] < 0).sum())
    return {
        "first": first,
        "hop": in_view.number,
        "numbers": numbers,
        "walks": [*map(steps, numbers)],
        "footer": f"{plural(len(walks), 'walk')} of {plural(length, 'step')}"
        + f"; {ended:,} ended early" * (ended > 0),
    }


def _start(marks: Marks, hop: Hop, row: int) -> WalkStep:
    node_type = hop.edge_type.ends(hop.batch.direction)[0]
    label = marks.label(node_type, hop.frontier[row], hop.rows.frontier[row])
    mark = marks.labeled(marks.row(hop, row), node_type, label, "node", hop.number)
    return {"node": {**mark, "click": marks.go_to(hop, row)}, "restarts": False}


def _arrival(marks: Marks, hop: Hop, row: int, walk: int) -> WalkStep:
    node_type, (start, stop) = (
        hop.edge_type.ends(hop.batch.direction)[1],
        hop.rows.indptr[row : row + 2],
    )
    node = int(np.asarray(hop.batch.walks)[walk, hop.number + 1])
    label = marks.label(node_type, node)
    if stop > start:
        mark = marks.labeled(marks.draw(hop, row, 0), node_type, label, "node", hop.number + 1)
    else:
        mark = marks.labeled(marks.node(node_type, node), node_type, label, "again", 0)
    return {"node": {**mark, "click": marks.go_to(hop, row)}, "restarts": bool(stop == start)}
