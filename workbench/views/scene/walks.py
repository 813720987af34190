"""Walks as lines of nodes, in place of the diagram."""

import numpy as np

from workbench.engine.samples import Hop
from workbench.findings.words import plural
from workbench.views.scene.marks import Marks
from workbench.views.scene.types import WalkStep, WalkTable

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
