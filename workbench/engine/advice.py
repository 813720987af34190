"""Warnings about a draw that succeeded, but may not be what was meant."""

from collections.abc import Iterable, Iterator

import numpy as np

from workbench.engine.batch import Batch
from workbench.engine.drawn_targets import drawn_targets
from workbench.engine.fanouts import along_a_path
from workbench.engine.known_bugs import known_bugs
from workbench.engine.request import INDUCED, ROWS, WALKS, Request
from workbench.engine.result import Sample
from workbench.findings import Diagnostic, Fix, Report, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, opposite


def advise(sample: Sample) -> Report:
    graph, request, batch = sample.graph, sample.request, sample.batch
    found = [
        *request.notes,
        *_duplicate_seeds(graph, request),
        *_no_neighbors(graph, request, batch),
        *_padding_collides(request, batch),
        *unreached_types(graph, request.seeds, request.direction),
        *(known_bugs(graph, request) if request.scheme == ROWS else ()),
        *_dead_hops(request, batch),
        *drawn_targets(sample),
    ]
    checked = ["repeated and isolated seeds", "padding", "node types that are never reached"]
    checked += ["targets in the batch"] if request.targets else []
    return Report(found, checked=checked, subjects=["the settings of this draw"])


def _named(graph: Graph, node_type: str, ids: Array) -> str:
    """Spell seeds by name, as the views do, and by id, as the caller gave them."""
    names = graph.node_sets[node_type].names
    shown = listing(ids)
    if names is not None:
        shown = f"{listing(names[ids])} ({'id' if len(ids) == 1 else 'ids'} {shown})"
    return f"Seed {shown}" if len(ids) == 1 else f"Seeds {shown}"


def _duplicate_seeds(graph: Graph, request: Request) -> Iterator[Diagnostic]:
    if request.seed_times is not None or request.scheme == WALKS:  # repeats are the usual thing
        return
    if any(note.code == "mask-as-ids" for note in request.notes):
        return
    for node_type, ids in request.seeds.items():
        distinct, counts = np.unique(ids, return_counts=True)
        if len(repeated := distinct[counts > 1]):
            once = {t: list(dict.fromkeys(s.tolist())) for t, s in request.seeds.items()}
            seeds = once if len(graph.node_types) > 1 else once[node_type]
            verb = "is" if len(repeated) == 1 else "are"
            yield finding(
                "duplicate-seeds",
                f"{_named(graph, node_type, repeated)} {verb} given more than once.",
                cause="Each copy has its own row and its own draw, and counts again in a loss.",
                fixes=[
                    Fix(
                        "Drop the repeats",
                        "seeds = list(dict.fromkeys(map(int, seeds)))",
                        {"seeds": seeds},
                    )
                ],
                argument="seeds",
                hop=0,
                node_type=node_type,
                nodes=repeated,
                rows=np.flatnonzero(np.isin(ids, repeated)),
            )


def _no_neighbors(graph: Graph, request: Request, batch: Batch) -> Iterator[Diagnostic]:
    way, back = request.direction, opposite(request.direction)

    def degree(node_type: str, node: int, direction: Direction) -> int:
        sets = [e for e in graph.edge_sets.values() if e.type.ends(direction)[0] == node_type]
        return sum(int(edges.degrees(direction)[node]) for edges in sets)

    for node_type, ids in request.seeds.items() if request.fanouts else ():
        followed = [t for t in batch.hops[0] if t.ends(way)[0] == node_type]
        if followed and not any(request.hops[0].get(t) for t in followed):
            continue  # nothing was asked for
        drawn = sum((np.diff(batch.hops[0][t].indptr) for t in followed), np.zeros(len(ids)))
        if request.scheme not in (ROWS, INDUCED):  # chance alone may leave a row empty
            drawn = sum((graph.edge_sets[t].index(way).degrees(ids) for t in followed), 0 * drawn)
        if not len(rows := np.flatnonzero(drawn == 0)):
            continue
        distinct = np.array([*dict.fromkeys(ids[rows].tolist())])
        ahead, behind = (degree(node_type, ids[rows[0]], direction) for direction in (way, back))
        edges = f"{plural(ahead, f'{way}-edge')}, {plural(behind, f'{back}-edge')}"
        message = f"{_named(graph, node_type, distinct)} drew no neighbor: "
        cause = f"Sampling follows {way}-edges, so such a seed sees only itself."
        if ahead:
            cause = "None of its edges is eligible: each is too late, excluded or of weight 0."
        turn = Fix(f"Follow {back}-edges", f'direction="{back}"', {"direction": back})
        yield finding(
            "no-neighbors",
            f"{message}{'it' if len(distinct) == 1 else 'the first'} has {edges}.",
            cause=cause,
            fixes=[turn] if behind and not ahead else [],
            argument="seeds",
            hop=0,
            node_type=node_type,
            nodes=ids[rows],
            rows=rows,
        )


def _padding_collides(request: Request, batch: Batch) -> Iterator[Diagnostic]:
    if (default := request.convention.default_id) < 0:
        return
    for hop, drawn in enumerate(batch.hops):
        ((edge_type, rows),) = drawn.items()
        fanout, empty = request.hops[hop][edge_type], np.flatnonzero(np.diff(rows.indptr) == 0)
        if not (len(empty) and fanout and request.pads(fanout)):
            continue
        grid = np.meshgrid(empty[:200], np.arange(min(fanout, 200)), indexing="ij")
        cells = np.stack(grid, axis=-1).reshape(-1, 2)
        cause = f"The padding carries the features of node {default}."
        details = {}
        if hop + 1 < len(batch.hops):
            (following,) = batch.hops[hop + 1].values()
            counts = np.diff(following.indptr)
            grown = int(counts.reshape(-1, fanout)[empty].sum()) if len(counts) else 0
            cause += f" Hop {hop + 2} grew {plural(grown, 'edge')} from it."
            details = {"grown_edges": grown, "grown_rows": (cells[:200] @ [fanout, 1]).tolist()}
        yield finding(
            "padding-collides",
            f"Hop {hop + 1} pads {plural(len(empty), 'empty row')} with id {default}, "
            "which is a real node.",
            cause=cause,
            fixes=[
                Fix("Mask the padding", "x = x * hop.nodes.mask[..., None]"),
                Fix("Use the default convention", 'like="default"', {"like": "default"}),
            ],
            hop=hop,
            edge_type=edge_type,
            rows=empty,
            cells=cells,
            count=len(empty) * fanout,
            details=details,
        )


def unreached_types(
    graph: Graph, seed_types: Iterable[str], way: Direction
) -> Iterator[Diagnostic]:
    steps = [t.ends(way) for t, edges in graph.edge_sets.items() if edges.count]
    reached = set(seed_types)
    while more := {far for near, far in steps if near in reached} - reached:
        reached |= more
    for node_type, nodes in graph.node_sets.items():
        if reached and nodes.count and node_type not in reached:
            back = opposite(way)
            yield finding(
                "unreached-type",
                f"No path of {way}-edges leads from the seeds to the node type {node_type!r}.",
                cause="Its nodes are in no batch, so the model never sees them.",
                fixes=[
                    Fix("Add the reverse edge types", "graph = wb.load(source, directed=False)"),
                    Fix(f"Follow {back}-edges", f'direction="{back}"', {"direction": back}),
                ],
                node_type=node_type,
            )


def _dead_hops(request: Request, batch: Batch) -> Iterator[Diagnostic]:
    """Where each hop follows one edge type, it may start from nodes that no hop before led to."""
    if request.convention.typed_fanout != "one":
        return
    for hop in range(1, len(batch.hops)):
        (before,), (edge_type,) = batch.hops[hop - 1], batch.hops[hop]
        reached, needed = before.ends(request.direction)[1], edge_type.ends(request.direction)[0]
        if reached != needed:
            sizes = [next(iter(fanouts.values())) for fanouts in request.hops]
            path = along_a_path(request.edge_types, request.direction, request.seeds, sizes)
            yield finding(
                "no-neighbors",
                f"Hop {hop + 1} draws nothing: it follows {edge_type.relation} from {needed} "
                f"nodes, but hop {hop} ends at {reached} nodes.",
                cause=f"{request.convention.title} expands only what the hop before has drawn.",
                fixes=[path] if path else [],
                argument="fanouts",
                hop=hop,
                edge_type=edge_type,
            )
            return
