"""Between the text in a control's box and a setting. Nodes are typed as the panes name them."""

import ast
import csv
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.findings import refusal
from workbench.findings.limits import require_memory
from workbench.graph import Graph
from workbench.graph.sets import NodeSet

MAX_SHOWN = 4000
"""The most seeds that a box spells out."""


def read_seeds(graph: Graph, text: str) -> Any:
    """Read ``0, 11, 16``, ``0..99``, names, or ``user: u0, u1, item: tea``.

    >>> read_seeds(Graph.from_edges([0], [9]), "[1 2, 5..7]")
    [1, 2, 5, 6, 7]
    """
    node_type, seeds = graph.node_types[0], dict[str, list[Any]]()
    for field in _fields(text):
        prefix, colon, rest = field.partition(":")
        if colon and len(graph.node_types) > 1 and prefix.strip() in graph.node_sets:
            node_type, field = prefix.strip(), rest.strip()
        seeds.setdefault(node_type, []).extend(_nodes(graph, node_type, field))
    return seeds.get(node_type, []) if len(graph.node_types) == 1 else seeds


def spell_seeds(graph: Graph, seeds: Any) -> str:
    by_type = seeds if isinstance(seeds, Mapping) else {graph.node_types[0]: seeds}
    fields = []
    for node_type, ids in by_type.items():
        ids = ids if isinstance(ids, list) else [ids]
        if len(ids) > MAX_SHOWN:
            return ""
        names = [_name(graph, node_type, node) for node in ids]
        if names and len(graph.node_types) > 1:
            names[0] = f"{node_type}: {names[0]}"
        fields += names
    return ", ".join(map(_quoted, fields))


def read_targets(graph: Graph, text: str) -> Any:
    """Read ``1 > 0, 2 > 0``; on a typed graph, ``buys: u0 > tea``. Nothing gives None."""
    edge_type, targets = graph.edge_types[0], dict[Any, list[list[Any]]]()
    for field in _fields(text):
        prefix, colon, rest = field.partition(":")
        if colon and len(graph.edge_types) > 1:
            edge_type, field = graph.edge_set(prefix.strip()).type, rest
        ends = [end.strip() for end in re.split(r"-?>|→", field)]
        if len(ends) != 2:
            message = f"The target {field!r} must be a source and a destination, as in 1 > 0."
            raise refusal("invalid-argument", message, argument="targets")
        src, dst = targets.setdefault(tuple(edge_type), [[], []])
        src += _nodes(graph, edge_type.src, ends[0])
        dst += _nodes(graph, edge_type.dst, ends[1])
    return (targets if len(graph.edge_types) > 1 else targets.get(edge_type)) or None


def spell_targets(graph: Graph, targets: Any) -> str:
    fields = []
    with suppress(ValueError, TypeError):  # malformed targets are a finding, not a crash
        for name, (src, dst) in (
            targets if isinstance(targets, Mapping) else {None: targets}
        ).items():
            t = graph.edge_set(name).type
            pairs = zip(src[:MAX_SHOWN], dst, strict=False)
            links = [f"{_name(graph, t.src, a)} > {_name(graph, t.dst, b)}" for a, b in pairs]
            if links and len(graph.edge_types) > 1:
                links[0] = f"{t.relation}: {links[0]}"
            fields += links
    return ", ".join(map(_quoted, fields))


def read_times(text: str) -> Any:
    """Read one time for all seeds, or one each. Nothing gives None."""
    times = [_number(field) for field in _fields(text)]
    return times[0] if len(times) == 1 else times or None


def spell_times(times: Any) -> str:
    if isinstance(times, Mapping):
        return ", ".join(map(spell_times, times.values()))
    listed = times if isinstance(times, list) else [] if times is None else [times]
    return ", ".join(map(str, listed[:MAX_SHOWN]))


def read_fanouts(text: str) -> Any:
    """Read a Python list or dict, without running it."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError) as error:
        message = f"The fanouts {text!r} are not a Python list or dict."
        raise refusal("invalid-fanout", message, argument="fanouts") from error


def _fields(text: str) -> list[str]:
    text = text.strip()
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return [
        f.strip() for row in csv.reader([text], skipinitialspace=True) for f in row if f.strip()
    ]


def _quoted(field: str) -> str:
    return '"{}"'.format(field.replace('"', '""')) if re.search(r'[,"\[]', field) else field


def _nodes(graph: Graph, node_type: str, field: str) -> list[Any]:
    """Return a field's ids. Where nodes have no names, the engine is left to judge them."""
    nodes = graph.node_sets[node_type]
    if nodes.names is not None and nodes.find(np.array([field]))[0] >= 0:
        return graph.ids_of([field], node_type=node_type).tolist()
    ids: list[Any] = []
    for word in field.split():
        if span := re.fullmatch(r"(\d+)\.\.(\d+)", word):
            ids += _span(nodes, *map(int, span.groups()))
        elif nodes.names is None:
            ids.append(_number(word))
        else:  # an unknown word is more likely part of a name with spaces
            known = nodes.find(np.array([word]))[0] >= 0
            ids += graph.ids_of([word if known else field], node_type=node_type).tolist()
    return ids


def _span(nodes: NodeSet, first: int, last: int) -> list[int]:
    """Return the nodes from ``first`` to ``last``: by name, where the names are numbers."""
    if nodes.names is not None and nodes.names.dtype.kind in "iu":
        return np.flatnonzero((nodes.names >= first) & (nodes.names <= last)).tolist()
    require_memory(400 * (last - first), f"The seeds {first}..{last}", argument="seeds")
    return list(range(first, last + 1))


def _number(word: str) -> Any:
    with suppress(ValueError):
        if isinstance(number := json.loads(word), int | float) and not isinstance(number, bool):
            return number
    return int(word) if word.isdecimal() else word


def _name(graph: Graph, node_type: str, node: Any) -> str:
    names = graph.node_sets[node_type].names if node_type in graph.node_sets else None
    return str(
        names[node] if names is not None and type(node) is int and 0 <= node < len(names) else node
    )
