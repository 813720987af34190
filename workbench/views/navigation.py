"""Move the window: to a node, a row, a cell, a point of a picture, or a finding's evidence."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from workbench.engine.samples import Hop, Sample
from workbench.findings import Diagnostic
from workbench.views.scene.evidence import pointed_at
from workbench.views.scene.links import lines_of_false_negatives
from workbench.views.scene.overview import ROW_BINS, num_sources
from workbench.views.scene.paging import Paging, type_number
from workbench.views.scene.seed_tree import seed_number
from workbench.views.scene.values import node_named
from workbench.views.scene.view import View

MAX_MATCHES = 500

Place = tuple[Sample, Hop, int, int | None]
"""A sample, one of its parts, a row, and a column or None for the row's heading."""


def go_to(paging: Paging, sample: Sample, hop: Hop, row: int, column: int | None = None) -> View:
    """Show a row, pin its node, and turn the tree to a seed that leads there."""
    view = replace(paging.view, hop=hop.number, edge_type=type_number(hop))
    line = int(np.argmax(Paging(paging.samples, view).rows_by_line(hop) == row))
    node_type, local_id = hop.edge_type.ends(hop.batch.direction)[0], int(hop.rows.frontier[row])
    view = replace(
        view, row=line, column=column or 0, pinned_row=row, pinned_copy=local_id, asked=""
    )
    view = with_seed(view, seed_number(sample, node_type, local_id))
    return replace(view, pinned=(node_type, int(hop.frontier[row])))


def with_seed(view: View, seed: int) -> View:
    return view if seed == view.seed else replace(view, seed=seed, folds=())


def find(paging: Paging, text: str) -> tuple[View | None, str]:
    """Go to ``"row 12"``, or to a node spelled as the panes show it. Say which match that is.

    A node's rows come first, and then the cells that hold it. Asking again moves on.
    """
    word, _, rest = (text := text.strip()).partition(" ")
    if word.lower() == "row" and rest.replace(",", "").isdecimal():
        row, parts = int(rest.replace(",", "")), [(s, paging.part_of(s)) for s in paging.samples]
        places: list[Place] = [(s, p, row, None) for s, p in parts if p and row < len(p.frontier)]
    else:

        def named(sample: Sample, node_type: str) -> int:
            names = [text, rest] if word.removesuffix(":") == node_type and rest else [text]
            nodes = (node_named(sample, paging.view.ids_as, node_type, name) for name in names)
            return next((node for node in nodes if node >= 0), -1)

        places = [*islice(_places(paging, named), MAX_MATCHES)]
    if not places:
        return None, ""
    match = (paging.view.match + 1) % len(places) if text == paging.view.sought else 0
    sample, hop, row, column = places[match]
    view = replace(go_to(paging, sample, hop, row, column), sought=text, match=match)
    side = f"{'AB'[paging.samples.index(sample)]}, " * (len(paging.samples) > 1)
    what = f"{side}row {row:,}" + ("" if column is None else f", column {column:,}")
    return view, f"{match + 1:,} of {len(places):,}{'+' * (len(places) >= MAX_MATCHES)}: {what}"


def at_node(paging: Paging, node_type: str, node: int) -> View:
    places = _places(paging, lambda _, kind: node if kind == node_type else -1)
    return next((go_to(paging, *place) for place in places), paging.view)


def _places(paging: Paging, wanted: Callable[[Sample, str], int]) -> Iterator[Place]:
    """``wanted`` takes a sample and a node type, and returns a global id or -1."""
    parts = [(s, whole[t]) for s in paging.samples for whole in s.hops for t in whole]
    for in_cells, (sample, hop) in product((False, True), sorted(parts, key=lambda p: p[1].number)):
        if (node := wanted(sample, hop.edge_type.ends(hop.batch.direction)[in_cells])) < 0:
            continue
        found = np.flatnonzero((hop.sparse_nodes.ids if in_cells else hop.frontier) == node)
        for at in found[:MAX_MATCHES].tolist():
            yield (sample, hop, *hop.rows.cell_of(at)) if in_cells else (sample, hop, at, None)


def at_point(paging: Paging, sample: Sample, picture: str, x: float, y: float) -> View:
    """Go to the cell under a click, or in the block to the nearest edge."""
    hop = paging.part_of(sample)
    if hop is None or not (count := len(hop.frontier)):
        return paging.view
    row, indptr = min(max(int(y * count), 0), count - 1), hop.rows.indptr
    if picture == "dense":
        return go_to(paging, sample, hop, row, max(int(x * hop.width), 0))
    reach = count // ROW_BINS
    near = np.arange(indptr[max(row - reach, 0)], indptr[min(row + reach + 1, count)])
    if not len(near):
        return go_to(paging, sample, hop, row)
    nearest = near[np.argmin(np.abs(hop.rows.neighbors[near] + 0.5 - x * num_sources(hop)))]
    return go_to(paging, sample, hop, *hop.rows.cell_of(int(nearest)))


def show_evidence(paging: Paging, sample: Sample, found: Diagnostic) -> View:
    """Go to the first thing that a finding points at, in the hop in view if it points there."""
    if found.code == "false-negative" and (lines := lines_of_false_negatives(sample)):
        return replace(paging.view, link=next((n for n in lines if n > paging.view.link), lines[0]))
    evidence, in_view = found.evidence, paging.part_of(sample)
    parts = [whole[t] for whole in sample.hops for t in whole]
    for hop in sorted(
        parts, key=lambda p: (evidence.hop not in (None, p.number), p is not in_view)
    ):
        at = pointed_at(found, hop)
        for position in at.edges[:1].tolist():
            return go_to(paging, sample, hop, *hop.rows.cell_of(position))
        for row in [*at.rows[:1].tolist(), *at.centers[:1].tolist()]:
            return go_to(paging, sample, hop, row)
        for position in at.neighbors[:1].tolist():
            view = go_to(paging, sample, hop, *hop.rows.cell_of(position))
            node = str(evidence.node_type), int(hop.sparse_nodes.ids[position])
            return replace(
                view, pinned=node, pinned_row=None, pinned_copy=int(hop.rows.neighbors[position])
            )
    return paging.view
