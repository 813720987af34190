"""The pinned node: its attributes, its candidates, and its draw step by step."""

from itertools import islice
from typing import Any

import numpy as np

from workbench.findings.words import plural
from workbench.graph.sets import NodeSet
from workbench.sampling.hop import Hop
from workbench.sampling.replay import Replay, replay
from workbench.views.scene.candidates import Candidate, candidates, degree, seed_time
from workbench.views.scene.marks import Mark, Marks, node_key
from workbench.views.scene.values import clip, spell
from workbench.views.scene.window import Window

MAX_CANDIDATES = 18


def inspector(window: Window, marks: Marks) -> dict[str, Any] | None:
    """Describe the pinned node, or else the first row in view."""
    graph, pinned = window.sample.graph, window.view.pinned
    if pinned is None or pinned[0] not in graph.node_sets:
        if not window.rows:
            return None
        pinned = window.ends[0], int(window.hop.frontier[window.rows.start])
    node_type, node = pinned
    nodes, table = graph.node_sets[node_type], window.sample.batch.nodes[node_type]
    local_ids, exists = np.flatnonzero(table.ids == node), 0 <= node < nodes.count
    name = spell(nodes.names[node]) if exists and nodes.names is not None else node
    facts = [
        f"global id {node}",
        *(f"local id {i}" for i in local_ids[:1]),
        *marks.whose(node_type, node),
    ]
    described = {
        "title": f"{node_type.capitalize() if len(graph.node_types) == 1 else node_type} {name}",
        "mark": marks.node(node_type, node),
        "facts": facts + (_attributes(nodes, node) if exists else []),
        "canSeed": exists and node not in window.sample.request.seeds.get(node_type, ()),
        "candidates": [],
        "steps": [],
        "more": "",
    }
    if found := _row(window, node_type, node):
        return described | _draw(window, marks, *found)
    if not len(local_ids):
        return described | {"summary": "Not in this sample."}
    met = marks.hop_met(node_type, local_ids[0])
    return described | {
        "summary": f"{f'Met in hop {met}' if met else 'A seed'}; no hop expands it."
    }


def _attributes(nodes: NodeSet, node: int) -> list[str]:
    shown = {n: c[node] if c.ndim == 1 else c.shape[1:] for n, c in islice(nodes.data.items(), 6)}
    return [f"{clip(name, 24)} {clip(spell(value), 32)}" for name, value in shown.items()]


def _row(window: Window, node_type: str, node: int) -> tuple[Hop, int] | None:
    """Return the row to explain: in the tables in view if the node has one there."""
    for hop in [window.hop, *(whole[t] for whole in window.sample.hops for t in whole)]:
        if rows := window.rows_of(hop.number, hop.edge_type, node_type, node):
            asked = window.view.pinned_row
            return hop, asked if asked is not None and asked in rows else rows[0]
    return None


def _draw(window: Window, marks: Marks, hop: Hop, row: int) -> dict[str, Any]:
    sample, edges = window.sample, degree(hop, row)
    played = None if sample.backend is None else replay(sample, hop.number, hop.edge_type, row)
    count = int(hop.rows.indptr[row + 1] - hop.rows.indptr[row])
    parts = [] if edges is None else [plural(edges, f"{sample.batch.direction}-edge")]
    if played and played.eligible != edges:
        shared = hop.request.shares_fanout(hop.number)
        parts.append(f"{played.eligible:,} eligible{' over all edge types' if shared else ''}")
    if (bound := seed_time(hop, row)) is not None:
        word = "up to" if hop.request.convention.includes_seed_time else "before"
        parts[-1:] = [f"{''.join(parts[-1:])} {word} time {spell(bound[0])}"]
    parts += [f"{count:,} drawn", *([_odds(hop, played)] if played and count else [])]

    listed = candidates(hop, row, MAX_CANDIDATES)
    steps = [
        {
            "text": step.reason,
            "picked": marks.edge_key(sample.hops[hop.number][step.picked[0]], row, step.picked[1]),
            "rolled": marks.edge_key(sample.hops[hop.number][step.rolled[0]], row, step.rolled[1]),
        }
        for step in (played.steps if played else ())
    ]
    if (unlisted := (edges or 0) - len(listed)) > 0:
        listed = sorted(listed, key=lambda c: c.columns[:1] or [count])[:MAX_CANDIDATES]
        unlisted = (edges or 0) - len(listed)
    return {
        "summary": f"Hop {hop.number + 1}, row {row}: {', '.join(parts)}.",
        "hop": hop.number + 1,
        "candidates": [_chip(marks, hop, row, candidate, played) for candidate in listed],
        "steps": steps,
        "more": f"and {unlisted:,} more" if unlisted > 0 else "",
    }


def _odds(hop: Hop, played: Replay) -> str:
    fanout, count, request = hop.fanout or 0, played.eligible, hop.request
    if request.scoring.odds:
        return request.scoring.odds
    if request.replaces(fanout):
        return (
            f"with replacement: a roll hits an edge with chance {f'1/{count}' if count > 1 else 1}"
        )
    return f"each with chance {f'{fanout}/{count}' if 0 <= fanout < count else 1}"


def _chip(marks: Marks, hop: Hop, row: int, candidate: Candidate, played: Replay | None) -> Mark:
    edges, edge_id = hop.graph.edge_sets[hop.edge_type], candidate.edge_id
    node_type, key = hop.edge_type.ends(hop.batch.direction)[1], marks.edge_key(hop, row, edge_id)
    draws = [marks.draw(hop, row, column) for column in candidate.columns[:8]]
    details = [f"edge {edge_id}"]
    if edges.weights is not None:
        details.append(f"w {spell(edges.weights[edge_id])}")
    if edges.times is not None and (
        hop.request.seed_times or hop.request.scoring.column == "times"
    ):
        details.append(f"t {spell(edges.times[edge_id])}")
    if played and played.total_score and candidate.status in ("drawn", "not drawn"):
        score = np.asarray(hop.request.scores(edges))[edge_id]
        details.append(f"{score / played.total_score:.0%}")
    times = len(candidate.columns)
    return {
        "keys": [
            key,
            node_key(node_type, candidate.neighbor),
            *(k for d in draws for k in d["keys"]),
        ],
        "lights": [key, *(k for draw in draws for k in draw["lights"])],
        "flags": [flag for draw in draws[:1] for flag in draw["flags"]],
        "pin": [node_type, str(candidate.neighbor), None],
        "title": f"{', '.join(details)}: {candidate.status}",
        "label": marks.label(node_type, candidate.neighbor) + (f" ×{times}" if times > 1 else ""),
        "details": " · ".join(details),
        "status": candidate.status,
    }
