"""Settings hold ids, and a file that gains a row may renumber its nodes. Names carry them over."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from workbench.engine.conventions import DEFAULT
from workbench.engine.pairs import read_pairs
from workbench.engine.seeds import read_seeds
from workbench.findings import Diagnostic, WorkbenchError, finding
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.views.bench.settings import Settings

Names = dict[str, list[list[Any]]]
"""For each setting that holds nodes, its ``[type, columns]``: one column of seeds, or two of ends.

A name is text. Where the nodes have none, their ids stand there as integers.
"""


def names_in(graph: Graph, settings: Settings) -> Names:
    """Return the names of the nodes in the settings. A setting that is faulty is left out."""

    def spell(node_type: str, ids: Array) -> list[Any]:
        names = graph.node_sets[node_type].names
        return ids.tolist() if names is None else [*map(str, names[ids].tolist())]

    found: Names = {}
    with suppress(WorkbenchError):
        seeds = read_seeds(graph, settings["seeds"], DEFAULT).ids
        found["seeds"] = [[t, [spell(t, ids)]] for t, ids in seeds.items()]
    for name in ("targets", "exclude"):
        with suppress(WorkbenchError):
            if pairs := read_pairs(graph, settings[name], name):
                found[name] = [
                    [[*t], [spell(t.src, src), spell(t.dst, dst)]]
                    for t, (src, dst) in pairs.items()
                ]
    return found


def follow_names(
    graph: Graph, settings: Settings, names: Names
) -> tuple[dict[str, Any], list[Diagnostic]]:
    """Return the settings with the ids that the names have now, and a warning of any that left."""
    followed, present, gone = dict(settings), names_in(graph, settings), list[Any]()
    by_id = False
    for setting, parts in names.items():
        if parts == present.get(setting):
            continue
        if not any(_is_named(graph, *part) for part in parts):
            by_id |= setting in present
            continue
        by_type: dict[Any, Any] = {}
        kept: dict[Any, Any] = {}
        for kind, columns in parts:
            ids = np.array([*map(partial(_find, graph), _node_types(kind), columns)])
            gone += np.array(columns, dtype=object)[ids < 0].tolist()
            key = kind if setting == "seeds" else tuple(kind)
            kept[key] = (ids >= 0).all(axis=0)
            if key in graph.node_sets or key in graph.edge_sets:
                by_type[key] = (ids[0] if setting == "seeds" else ids)[..., kept[key]].tolist()
        is_typed = len(graph.node_types if setting == "seeds" else graph.edge_types) > 1
        value: Any = by_type if is_typed else [*by_type.values(), []][0]
        followed[setting] = value if by_type or setting == "seeds" else None
        if setting == ("seeds" if settings["targets"] is None else "targets"):
            lookup: Any = graph.node_set if setting == "seeds" else graph.edge_set
            followed["seed_times"] = _kept_times(settings["seed_times"], kept, lookup)
    if by_id and not gone:
        message = "The graph's nodes now have other names, so the seeds were taken by position."
        return followed, [finding("graph-changed", message, severity="warning")]
    if not (gone := [*dict.fromkeys(gone)]):
        return followed, []
    message = f"Left out {plural(len(gone), 'node')} that the graph no longer has: {listing(gone)}."
    return followed, [finding("graph-changed", message, severity="warning")]


def _node_types(kind: Any) -> list[str]:
    return [kind] if isinstance(kind, str) else [*EdgeType(*kind)[::2]]


def _is_named(graph: Graph, kind: Any, columns: list[list[Any]]) -> bool:
    """Ids alone stay as they are, unless the graph has since taken those numbers for names."""
    return any(
        isinstance(column[0], str) or _find(graph, node_type, column).max() >= 0
        for node_type, column in zip(_node_types(kind), columns, strict=True)
        if column
    )


def _find(graph: Graph, node_type: str, names: list[Any]) -> Array:
    nodes = graph.node_sets.get(node_type)
    return np.full(len(names), -1) if nodes is None else nodes.find(np.array(names, dtype=object))


def _kept_times(times: Any, kept: Mapping[Any, Array], lookup: Callable[[Any], Any]) -> Any:
    def keep(values: Any, flags: Array) -> Any:
        is_one_each = isinstance(values, list) and len(values) == len(flags)
        return [v for v, flag in zip(values, flags, strict=True) if flag] if is_one_each else values

    with suppress(WorkbenchError, KeyError):
        if isinstance(times, Mapping):
            return {name: keep(values, kept[lookup(name).type]) for name, values in times.items()}
    return keep(times, np.concatenate([*kept.values()]))
