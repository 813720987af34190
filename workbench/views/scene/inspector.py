"""The pinned node: its attributes, its candidates, and its draw step by step."""

from itertools import islice

import numpy as np

from workbench.engine.replay import replay
from workbench.engine.request import LABOR, LADIES
from workbench.engine.samples import Hop
from workbench.findings.words import plural
from workbench.graph.sets import NodeSet
from workbench.views.scene.candidates import (
    Candidate,
    ask_about,
    candidates,
    count_in_time,
    degree,
    seed_time,
)
from workbench.views.scene.links import roles_of
from workbench.views.scene.marks import Marks, node_key
from workbench.views.scene.odds import answer, chances, contest_of, odds, scheme_odds
from workbench.views.scene.types import Chip, Inspector
from workbench.views.scene.values import clip, spell
from workbench.views.scene.window import Window

MAX_CANDIDATES = 18


def inspector(window: Window, marks: Marks) -> Inspector | None:
    """Describe the pinned node, or else the first row in view."""
    sample, view = window.sample, window.view
    pinned, copy = view.pinned, view.pinned_copy
    if pinned is None or pinned[0] not in sample.graph.node_sets:
        if not window.rows:
            return None
        pinned = window.ends[0], int(window.hop.frontier[window.rows[0]])
        copy = int(window.hop.rows.frontier[window.rows[0]])
    node_type, node = pinned
    nodes, table = sample.graph.node_sets[node_type], sample.batch.nodes[node_type]
    copies, exists = np.flatnonzero(table.ids == node).tolist(), 0 <= node < nodes.count
    local_id = copy if copy in copies else next(iter(copies), None)
    name = spell(nodes.names[node]) if exists and nodes.names is not None else node
    facts = [f"global id {node}"]
    if local_id is not None:
        facts += [f"local id {local_id}", *_owner(marks, node_type, local_id)]
    facts += [*roles_of(sample, node_type, node), *marks.whose(node_type, node)]
    is_seed = node in sample.request.seeds.get(node_type, ())
    noun = node_type.capitalize() if len(sample.graph.node_types) == 1 else node_type
    described: Inspector = {
        "title": f"{noun} {name}",
        "mark": marks.node(node_type, node, None, local_id),
        "summary": "Not in this sample.",
        "facts": facts + (_attributes(nodes, node) if exists else []),
        "canSeed": exists and not is_seed and not sample.request.targets,
        "hop": 0,
        "candidates": [],
        "steps": [],
        "more": "",
        "canAsk": False,
        "asked": "",
        "answer": [],
    }
    if local_id is None:
        return described
    if found := _row(window, node_type, local_id):
        return _with_draw(described, marks, *found)
    met = marks.hop_met(node_type, local_id)
    return {
        **described,
        "summary": f"{f'Met in hop {met}' if met else 'A seed'}; no hop expands it.",
    }


def _owner(marks: Marks, node_type: str, local_id: int) -> list[str]:
    """Name the seed that a copy of a node belongs to."""
    sample = marks.window.sample
    table = sample.batch.nodes[node_type]
    if table.roots is None or local_id < table.num_seeds:
        return []
    root = int(table.roots[local_id])
    for seed_type, ids in sample.request.seeds.items():
        if 0 <= root < len(ids):
            return [f"the copy under {marks.label(seed_type, ids[root], root)}"]
        root -= len(ids)
    return []


def _attributes(nodes: NodeSet, node: int) -> list[str]:
    columns = islice(nodes.data.outlines.items(), 6)
    shown = {n: nodes.data[n][node] if c.ndim == 1 else c.shape[1:] for n, c in columns}
    return [f"{clip(name, 24)} {clip(spell(value), 32)}" for name, value in shown.items()]


def _row(window: Window, node_type: str, local_id: int) -> tuple[Hop, int] | None:
    """Return the row to explain: in the tables in view if this copy has one there."""
    found = [
        (hop, np.flatnonzero(hop.rows.frontier == local_id).tolist())
        for hop in [window.hop, *(whole[t] for whole in window.sample.hops for t in whole)]
        if hop.edge_type.ends(hop.batch.direction)[0] == node_type
    ]
    asked = window.view.pinned_row
    return next(((hop, asked if asked in rows else rows[0]) for hop, rows in found if rows), None)


def _with_draw(described: Inspector, marks: Marks, hop: Hop, row: int) -> Inspector:
    sample, edges, contest = marks.window.sample, degree(hop, row), contest_of(hop, row)
    count = int(hop.rows.indptr[row + 1] - hop.rows.indptr[row])
    kind = f" of type {hop.edge_type.relation}" * (len(hop.graph.edge_types) > 1)
    parts = [] if edges is None else [plural(edges, f"{sample.batch.direction}-edge") + kind]
    in_time = count_in_time(hop, row)
    if in_time is not None:
        bound = spell(np.asarray(seed_time(hop, row))[0])
        parts.append(f"{in_time:,} {hop.request.time_bound} time {bound}")
    if contest and contest.count != (edges if in_time is None else in_time):
        shared = hop.request.shares_fanout(hop.number)
        parts.append(f"{contest.count:,} eligible{' over all edge types' if shared else ''}")
    parts += [
        f"{count:,} drawn",
        *([odds(contest)] if contest and count and sample.backend else []),
    ]
    own = scheme_odds(hop, row, sample.backend is not None)
    parts += [own.summary] if own and sample.backend else []
    summary = f"Hop {hop.number + 1}, row {row}: {', '.join(parts)}."

    listed = candidates(hop, row, MAX_CANDIDATES)
    if (edges or 0) > len(listed) or len(listed) > MAX_CANDIDATES:
        listed = sorted(listed, key=lambda c: c.columns[:1] or [count])[:MAX_CANDIDATES]
    unlisted, whole = (edges or 0) - len(listed), sample.hops[hop.number]
    is_even = contest is None or contest.rule.scores is None or contest.rule.ranks
    spelled = chances(own or (None if is_even else contest), listed)
    steps = (
        replay(sample, hop.number, hop.edge_type, row).steps if contest and sample.backend else ()
    )
    asked, said = answer(marks, hop, row, own or contest)
    return {
        **described,
        "summary": summary,
        "hop": hop.number + 1,
        "candidates": [_chip(marks, hop, row, *pair) for pair in zip(listed, spelled, strict=True)],
        "steps": [
            {
                "text": step.reason,
                "picked": marks.edge_key(whole[step.picked[0]], row, step.picked[1]),
                "rolled": marks.edge_key(whole[step.rolled[0]], row, step.rolled[1]),
            }
            for step in steps
        ],
        "more": f"and {unlisted:,} more" if unlisted > 0 else "",
        "canAsk": True,
        "asked": asked,
        "answer": said,
    }


def _chip(marks: Marks, hop: Hop, row: int, candidate: Candidate, chance: str) -> Chip:
    edges, edge_id = hop.graph.edge_sets[hop.edge_type], candidate.edge_id
    node_type, key = hop.edge_type.ends(hop.batch.direction)[1], marks.edge_key(hop, row, edge_id)
    draws = [marks.draw(hop, row, column) for column in candidate.columns[:8]]
    details = [f"edge {edge_id}"]
    if edges.weights is not None and hop.request.scoring.column == "weights":
        details.append(f"w {spell(edges.weights[edge_id])}")
    if edges.times is not None and (
        hop.request.seed_times or hop.request.scoring.column == "times"
    ):
        details.append(f"t {spell(edges.times[edge_id])}")
    details += [f"chance {chance}"] if chance else []
    if hop.request.scheme in (LABOR, LADIES) and draws and hop.edge_scales is not None:
        details.append(f"scale {hop.edge_scales[hop.rows.indptr[row] + candidate.columns[0]]:.3g}")
    times = len(candidate.columns)
    chip: Chip = {
        "keys": [
            key,
            node_key(node_type, candidate.neighbor),
            *(k for d in draws for k in d["keys"]),
        ],
        "lights": [key, *(k for draw in draws for k in draw["lights"])],
        "flags": [flag for draw in draws[:1] for flag in draw["flags"]],
        "title": f"{', '.join(details)}: {candidate.status}",
        "label": marks.label(node_type, candidate.neighbor) + (f" ×{times}" if times > 1 else ""),
        "details": " · ".join(details),
        "status": candidate.status,
    }
    if draws:
        return {**chip, "pin": draws[0]["pin"]}
    return {**chip, "click": ask_about(hop, row, candidate.neighbor)}
