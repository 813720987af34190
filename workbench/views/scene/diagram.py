"""Lay out the diagram: a column of marks for each hop, and the lines between them.

A mark's ``y`` counts lines of text from the top; a line joins two marks by their positions.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np

from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.views.scene.branches import MAX_SPOTS, Branch, TreeNode, grow
from workbench.views.scene.candidates import ask_about, candidates, degree
from workbench.views.scene.marks import Marks, node_key
from workbench.views.scene.types import Diagram, PlacedNode, Stroke
from workbench.views.scene.window import Window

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
