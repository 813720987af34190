"""Move the window to a node, a row or a finding's evidence."""

from dataclasses import replace

import numpy as np

from workbench.findings import Evidence
from workbench.sampling import Sample
from workbench.sampling.hop import Hop
from workbench.views.scene import View
from workbench.views.scene.window import Window


def find(sample: Sample, view: View, text: str) -> View | None:
    """Go to ``"row 12"``, or to a node spelled as the panes show it. None if there is none."""
    word, _, rest = text.strip().partition(" ")
    if word.lower() == "row" and rest.replace(",", "").isdecimal():
        hop, row = Window(sample, view).hop, int(rest.replace(",", ""))
        return _at_row(view, hop, row) if row < len(hop.frontier) else None
    for node_type, table in sample.batch.nodes.items():
        name = rest if word == node_type and rest else text.strip()
        number = int(name) if name.isdecimal() else -1
        node = {
            "name": sample.graph.node_sets[node_type].find(np.array([name]))[0],
            "global": number,
            "local": table.ids[number] if 0 <= number < len(table.ids) else -1,
        }[view.ids_as]
        if node >= 0 and (table.ids == node).any():
            return _at_node(sample, view, node_type, int(node))
    return None


def show_evidence(sample: Sample, view: View, evidence: Evidence) -> View:
    """Go to the first thing that a finding points at."""
    for hop in _parts(sample, view):
        if evidence.hop not in (None, hop.number) or evidence.edge_type not in (
            None,
            hop.edge_type,
        ):
            continue
        for src, dst in evidence.edges[:1]:
            if len(positions := np.flatnonzero((hop.src == src) & (hop.dst == dst))):
                return _at_value(view, hop, int(positions[0]))
        center_type = hop.edge_type.ends(sample.batch.direction)[0]
        if evidence.hop is not None and evidence.node_type in (None, center_type):
            for row in evidence.rows[:1]:
                if row < len(hop.frontier):
                    return _at_row(view, hop, row)
    if "tensor" in evidence.details and evidence.node_type and evidence.nodes:
        return _at_node(sample, view, evidence.node_type, evidence.nodes[0])
    return view


def _parts(sample: Sample, view: View) -> list[Hop]:
    """Return every hop's every edge type, the one in view first."""
    return [Window(sample, view).hop, *(hop[t] for hop in sample.hops for t in hop)]


def _at_node(sample: Sample, view: View, node_type: str, node: int) -> View:
    pinned = (node_type, node)
    for hop in _parts(sample, view):
        center_type, neighbor_type = hop.edge_type.ends(sample.batch.direction)
        if center_type == node_type and len(rows := np.flatnonzero(hop.frontier == node)):
            return _at_row(view, hop, int(rows[0]))
        if neighbor_type == node_type and len(
            found := np.flatnonzero(hop.sparse_nodes.ids == node)
        ):
            return replace(_at_value(view, hop, int(found[0])), pinned=pinned, pinned_row=None)
    return replace(view, pinned=pinned, pinned_row=None)


def _at_value(view: View, hop: Hop, position: int) -> View:
    row, column = hop.rows.cell_of(position)
    return replace(_at_row(view, hop, row), column=column)


def _at_row(view: View, hop: Hop, row: int) -> View:
    return replace(
        view,
        hop=hop.number,
        edge_type=hop.graph.edge_types.index(hop.edge_type),
        row=row,
        column=0,
        pinned=(hop.edge_type.ends(hop.batch.direction)[0], int(hop.frontier[row])),
        pinned_row=row,
    )
