"""A workbench's settings: the keywords of one call of ``sample`` or ``sample_links``, as typed.

``parse_*`` and ``spell_*`` go between a setting and the text in its box, where nodes are typed as
the panes name them.
"""

import ast
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from difflib import get_close_matches
from itertools import chain, islice
from typing import Any

import numpy as np

from workbench.engine.comparison import compare
from workbench.engine.conventions import DEFAULT
from workbench.engine.drawing import sample, sample_walks
from workbench.engine.links import sample_links
from workbench.engine.pairs import count_pairs
from workbench.engine.parsing import keywords_of, read_seeds
from workbench.engine.request import ALL, INDUCED, ROWS, WALKS
from workbench.engine.samples import Sample
from workbench.findings import WorkbenchError, one_of, refusal
from workbench.findings.limits import require_memory
from workbench.findings.words import listing
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.elements import Edges, Nodes
from workbench.graph.ids import ID_DTYPES, cast_ids
from workbench.graph.sets import NodeSet, read_nodes
from workbench.views.scene.links import target_times
from workbench.views.scene.window import node_spelled

Settings = Mapping[str, Any]

SEED_DTYPES = (*ID_DTYPES, "float32", "float64")
"""Those on the menu. A sample may bring others, such as ``bool`` for a NumPy mask."""

_DEFAULTS = {
    "scheme": ROWS,
    "like": "default",
    "strategy": "uniform",
    "replace": None,
    "direction": None,
    "seed_times": None,
    "exclude": None,
    "random_state": 0,
    "backend": "auto",
}
_LINK_DEFAULTS = {
    "negatives": 0,
    "negative_strategy": "uniform",
    "strict": None,
    "reverse_types": None,
}
WALK_DEFAULTS = {"length": 4, "p": 1.0, "q": 1.0, "q_direction": "back", "restart": 0.0}
ALL_DEFAULTS = {**_DEFAULTS, **_LINK_DEFAULTS, **WALK_DEFAULTS}
NAMES = ("seeds", "fanouts", "id_dtype", "seed_dtype", "targets", *ALL_DEFAULTS)
_OF_WALKS = ("p", "q", "q_direction", "restart", "strategy", "direction", "random_state", "backend")


def draw(graph: Graph, settings: Settings) -> Sample:
    """With ``targets``, the seeds are not used. Walks use only the settings that they take."""
    graph, fanouts = graph.astype(settings["id_dtype"]), settings["fanouts"]
    if settings["scheme"] == WALKS:
        seeds = typed_seeds(graph, settings)
        return sample_walks(graph, seeds, settings["length"], **options(settings))
    if settings["targets"] is not None:
        return sample_links(graph, settings["targets"], fanouts, **options(settings))
    return sample(graph, typed_seeds(graph, settings), fanouts, **options(settings))


def options(settings: Settings) -> dict[str, Any]:
    """Return the keywords of the call that differ from their defaults."""
    usual: dict[str, Any] = dict(_DEFAULTS)
    if settings["scheme"] == WALKS:
        usual = {name: ALL_DEFAULTS[name] for name in _OF_WALKS}
    elif settings["targets"] is not None:
        usual |= _LINK_DEFAULTS
    elif isinstance(settings["exclude"], str):  # it is about targets, and there are none
        del usual["exclude"]
    return {name: settings[name] for name in usual if repr(settings[name]) != repr(usual[name])}


def typed_seeds(graph: Graph, settings: Settings) -> Any:
    """Return the seeds in ``seed_dtype``. Ids that are bad anyway stay as they were given."""
    seeds, name = settings["seeds"], settings["seed_dtype"]
    if name is None:
        return seeds
    others = ("uint8", "uint16", "uint32", "uint64", "float16", "bool")
    dtype = np.dtype(name if name in others else one_of("seed_dtype", name, SEED_DTYPES))
    try:
        by_type = read_seeds(graph, seeds, DEFAULT).ids
    except WorkbenchError:
        return seeds

    def cast(node_type: str, ids: Array) -> Array:
        if dtype.kind == "b":
            return np.isin(np.arange(graph.node_sets[node_type].count), ids)
        return ids.astype(dtype) if dtype.kind == "f" else cast_ids(ids, dtype, "seed_dtype")

    typed = {node_type: cast(node_type, ids) for node_type, ids in by_type.items()}
    return typed if isinstance(seeds, Mapping) else next(iter(typed.values()))


def settings_of(drawn: Sample) -> dict[str, Any]:
    """Return the settings that draw a sample again, as far as it knows them."""
    graph, request = drawn.graph, drawn.request
    request = replace(request, given_seeds=request.seeds, held_out={}, held_out_nodes={})
    if drawn.backend is None:  # a loader spells its list out for each edge type
        request = replace(request, fanouts=request.short_fanouts)
    if request.targets:
        times: Any = target_times(drawn) or None  # by edge type, as sample_links takes them
        request = replace(request, seed_times=times)
    found = {
        "fanouts": [] if drawn.scheme == INDUCED else [ALL] * len(drawn.hops),
        **keywords_of(graph, request),
        "like": request.convention.name,
        "random_state": request.random_state,
    }
    if drawn.scheme == WALKS:
        found |= {"length": len(found.pop("fanouts")), "p": request.p, "q": request.q}
        found["q_direction"] = request.q_direction
    if dtype := request.seed_dtype or (request.convention.list_dtype and graph.id_dtype):
        found["seed_dtype"] = dtype
    found["negatives"] = count_pairs(request.negatives) // max(count_pairs(request.targets), 1)
    if request.targets:
        is_known = drawn.backend or found["negatives"]
        is_usual = not is_known or request.strict == request.convention.strict_negatives
        found["negative_strategy"] = request.negative_strategy
        found["strict"] = None if is_usual else request.strict
        found.setdefault("exclude", request.exclude_targets or "none")
    return found


def with_seed(drawn: Sample, node_type: str, node: int, local_id: int | None) -> dict[str, Any]:
    """Return the settings that add a seed. It gets the time of the seed that it was drawn for."""
    request, is_typed = drawn.request, len(drawn.graph.node_types) > 1
    if request.targets:  # a link batch has no seeds of its own
        return {}
    seeds, times = plain(request.seeds), plain(request.seed_times)
    seeds.setdefault(node_type, []).append(node)
    changes = {"seeds": seeds}
    if times:
        roots = drawn.batch.nodes[node_type].roots
        every = [time for listed in times.values() for time in listed]
        root = 0 if roots is None or local_id is None else roots[local_id]
        times.setdefault(node_type, []).append(every[root])
        changes["seed_times"] = times
    return {name: value if is_typed else value[node_type] for name, value in changes.items()}


def same_sample(make: Callable[[], Sample], wanted: Sample) -> bool:
    """Whether ``make`` gives a sample with the same edges and the same findings."""
    try:
        made = make()
    except WorkbenchError:
        return False
    return compare(made, wanted).same_edges and made.report.codes == wanted.report.codes


def plain(value: Any) -> Any:
    """Return arrays, tensors, tuples and dates as lists, numbers and text, which JSON holds."""
    if isinstance(value, Nodes):
        ids = value.ids[value.mask]
        return plain(ids if len(value.graph.node_types) == 1 else {value.type: ids})
    if isinstance(value, Edges):
        return plain({value.type: (value.src_ids[value.mask], value.dst_ids[value.mask])})
    if isinstance(value, Mapping):
        return {tuple(k) if isinstance(k, tuple) else k: plain(v) for k, v in value.items()}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        dated = getattr(getattr(value, "dtype", None), "kind", "") == "M"
        return (np.asarray(value).astype(str) if dated else value).tolist()
    if isinstance(value, list | tuple | range | set):
        return [plain(item) for item in value]
    return value


# The text in a box


_MAX_SHOWN = 4000
"""The most seeds that a box spells out."""
_MAX_SEARCHED = 1_000_000
"""The most names of a type that a completion reads."""

_QUOTED = r'"(?:[^"]|"")*"'
_FIELD = re.compile(rf"(?:{_QUOTED}|[^,])+")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_SPAN = re.compile(r"(\d+)\.\.(\d+)")
_NUMBERS = re.compile(r"[\d.\s]*")
"""Numbers and ranges, with spaces between them."""


def parse_seeds(graph: Graph, text: str, usual: str | None = None) -> Any:
    """Read ``0, 11, 16``, ``0..99``, names, or ``user: u0, u1, item: tea``.

    A name that only one node type has needs no type before it.

    >>> parse_seeds(Graph.from_edges([0], [9]), "[1 2, 5..7]")
    [1, 2, 5, 6, 7]
    """
    node_type, seeds = usual or graph.node_types[0], dict[str, list[Any]]()
    is_told = usual is not None
    for field in _fields(text):
        told, name = _split_type(graph, field)
        node_type, is_told = told or node_type, is_told or told is not None
        own = told or _type_of(graph, name, node_type, is_told)
        seeds.setdefault(own, []).extend(_nodes(graph, own, name))
    return seeds.get(node_type, []) if len(graph.node_types) == 1 else seeds


def parse_node(graph: Graph, text: str, usual: str | None) -> tuple[str, int]:
    """Read one node, of the ``usual`` type unless it says or shows another."""
    seeds = parse_seeds(graph, text, usual)
    by_type = seeds if isinstance(seeds, dict) else {graph.node_types[0]: seeds}
    nodes = [(t, node) for t, ids in by_type.items() for node in ids]
    if len(nodes) != 1:
        raise refusal("invalid-argument", f"{text!r} is not one node.", argument="seeds")
    node_type, node = nodes[0]
    return node_type, int(read_nodes([node], graph.node_sets, node_type, "The box").values[0])


def complete_seeds(graph: Graph, text: str) -> list[str]:
    """Return the text with its last name completed, in up to a dozen ways.

    >>> complete_seeds(Graph.from_edges([0], [1], names=["Doe, J", "dove"]), "dove, do")
    ['dove, "Doe, J"', 'dove, dove']
    """
    last = _FIELD.findall(text)[-1] if text and not text.rstrip().endswith(",") else ""
    told, begun = _split_type(graph, last.strip())
    before, begun = text[: len(text.rstrip()) - len(last.strip())], begun.strip('"').lower()
    names = (
        f"{before}{f'{nodes.type}: ' * (len(graph.node_types) > 1)}{_quoted(name)}"
        for nodes in graph.node_sets.values()
        if begun and told in (None, nodes.type)
        for name in chain(
            () if nodes.names is None else map(str, nodes.names[:_MAX_SEARCHED]), nodes.ids_by_label
        )
        if name.lower().startswith(begun)
    )
    return [*islice(names, 12)]


def _split_type(graph: Graph, field: str) -> tuple[str | None, str]:
    """Take the type off ``user: u0``, unless the whole is a name, as ``user:7`` often is."""
    prefix, colon, rest = (name := _unquoted(field)).partition(":")
    if not colon or len(graph.node_types) == 1 or prefix.strip() not in graph.node_sets:
        return None, field
    may_be_a_name = name != field or not rest.startswith(" ")
    if may_be_a_name and any(node_spelled(nodes, name) >= 0 for nodes in graph.node_sets.values()):
        return None, field
    return prefix.strip(), rest.strip()


def _type_of(graph: Graph, field: str, usual: str, is_told: bool) -> str:
    if len(graph.node_types) == 1:
        return usual
    name = _unquoted(field)
    owners = [t for t, n in graph.node_sets.items() if n.names is not None and _has(n, name)]
    if graph.node_sets[usual].names is None and _NUMBERS.fullmatch(name):
        owners.insert(0, usual)
    if not owners or (is_told and usual in owners):
        return usual
    if len(owners) > 1:
        advice = f"Write {owners[0]}: {field}."
        message = f"{field} names a node of the types {listing(owners)}. {advice}"
        raise refusal("wrong-node-type", message, argument="seeds")
    return owners[0]


def _has(nodes: NodeSet, text: str) -> bool:
    """Whether the text is a node's name, or lists numbers and ranges that take in a name."""
    words = text.split() if _NUMBERS.fullmatch(text) else []
    spans = [map(int, span.groups()) for span in map(_SPAN.fullmatch, words) if span]
    return any(node_spelled(nodes, name) >= 0 for name in (text, *words)) or any(
        _between(_numbers_in(nodes), *span) for span in spans
    )


def spell_seeds(graph: Graph, seeds: Any) -> str:
    by_type = seeds if isinstance(seeds, Mapping) else {graph.node_types[0]: seeds}
    fields = []
    for node_type, ids in by_type.items():
        ids = ids if isinstance(ids, list) else [ids]
        if len(ids) > _MAX_SHOWN:
            return ""
        names = [_name(graph, node_type, node) for node in ids]
        if names and len(graph.node_types) > 1:
            names[0] = f"{node_type}: {names[0]}"
        fields += names
    return ", ".join(fields)


def parse_targets(graph: Graph, text: str) -> Any:
    """Read ``1 > 0, 2 > 0``; on a typed graph, ``buys: u0 > tea``. Nothing gives None."""
    edge_type, targets = graph.edge_types[0], dict[Any, list[list[Any]]]()
    for field in _fields(text):
        prefix, colon, rest = (field := _unquoted(field)).partition(":")
        if colon and len(graph.edge_types) > 1 and '"' not in prefix:
            edge_type, field = graph.edge_set(prefix.strip()).type, rest
        ends = [end.strip() for end in re.split(r'(?:-?>|→)(?=(?:[^"]*"[^"]*")*[^"]*$)', field)]
        if len(ends) != 2:
            message = f"The target {field!r} must be a source and a destination, as in 1 > 0."
            raise refusal("invalid-argument", message, argument="targets")
        src, dst = targets.setdefault(tuple(edge_type), [[], []])
        src += _nodes(graph, edge_type.src, ends[0])
        dst += _nodes(graph, edge_type.dst, ends[1])
        if len(src) != len(dst):
            message = f"The target {field!r} must have as many sources as destinations."
            raise refusal("invalid-argument", message, argument="targets")
    return (targets if len(graph.edge_types) > 1 else targets.get(edge_type)) or None


def spell_targets(graph: Graph, targets: Any) -> str:
    by_type = targets if isinstance(targets, Mapping) else {None: targets}
    fields = []
    with suppress(ValueError, TypeError):  # malformed targets are a finding, not a crash
        for name, (src, dst) in by_type.items():
            t = graph.edge_set(name).type
            pairs = zip(src[:_MAX_SHOWN], dst, strict=False)
            links = [f"{_name(graph, t.src, a)} > {_name(graph, t.dst, b)}" for a, b in pairs]
            if links and len(graph.edge_types) > 1:
                links[0] = f"{t.relation}: {links[0]}"
            fields += links
    return ", ".join(fields)


def parse_times(text: str) -> Any:
    """Read one time for all seeds, or one each. Nothing gives None."""
    times = [_number(_unquoted(field)) for field in _fields(text)]
    return times[0] if len(times) == 1 else times or None


def spell_times(times: Any) -> str:
    if isinstance(times, Mapping):
        return ", ".join(map(spell_times, times.values()))
    listed = times if isinstance(times, list) else [] if times is None else [times]
    return ", ".join(map(str, listed[:_MAX_SHOWN]))


def parse_fanouts(text: str) -> Any:
    """Read a Python list or dict, without running it."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError) as error:
        message = f"The fanouts {text!r} are not a Python list or dict."
        raise refusal("invalid-fanout", message, argument="fanouts") from error


def _fields(text: str) -> list[str]:
    """Split at the commas that stand outside quotes. The quotes stay."""
    text = text.strip()
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return [field.strip() for field in _FIELD.findall(text) if field.strip()]


def _unquoted(field: str) -> str:
    field = field.strip()
    return field[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, field) else field


def _quoted(field: str) -> str:
    is_plain = not re.search(r'[,:"\[>→]|^\s|\s$|^$', field)
    return field if is_plain else '"{}"'.format(field.replace('"', '""'))


def _nodes(graph: Graph, node_type: str, field: str) -> list[Any]:
    """Return a field's ids. Where nodes have no names, the engine is left to judge them."""
    nodes, name = graph.node_sets[node_type], _unquoted(field)
    if (node := node_spelled(nodes, name)) >= 0:
        return [node]
    if nodes.names is not None and not _NUMBERS.fullmatch(name):
        raise _unknown(nodes, name)
    ids: list[Any] = []
    for word in name.split():
        if span := _SPAN.fullmatch(word):
            ids += _span(nodes, *map(int, span.groups()))
        elif nodes.names is None:
            ids.append(_number(word))
        elif (node := node_spelled(nodes, word)) >= 0:
            ids.append(node)
        else:
            raise _unknown(nodes, word)
    return ids


def _unknown(nodes: NodeSet, name: str) -> Exception:
    assert nodes.names is not None
    near = get_close_matches(name, [*map(str, nodes.names[:5000])], n=3)
    cause = f"Did you mean {listing(map(repr, near), 'or')}?" if near else ""
    if " " in name and nodes.find(np.array(name.split())).min() >= 0:
        cause = "Each of its words is a node's name. Put commas between names."
    return refusal("id-out-of-range", f"No node is named {name!r}.", cause=cause, argument="seeds")


def _span(nodes: NodeSet, first: int, last: int) -> list[int]:
    """Return the nodes from ``first`` to ``last``: by name, where any name is a number."""
    if first > last:
        message = f"The range {first}..{last} runs backwards. Write {last}..{first}."
        raise refusal("invalid-argument", message, argument="seeds")
    if len((numbers := _numbers_in(nodes))[0]):
        if not (ids := _between(numbers, first, last)):
            message = f"No node is named by a number from {first} to {last}."
            raise refusal("id-out-of-range", message, argument="seeds")
        return ids
    require_memory(400 * (last - first), f"The seeds {first}..{last}", argument="seeds")
    return list(range(first, last + 1))


def _numbers_in(nodes: NodeSet) -> tuple[Array, Array]:
    """Return the nodes whose names are numbers, also as text such as ``007``, and those numbers."""
    if nodes.names is not None and nodes.names.dtype.kind in "iuf":
        return np.arange(nodes.count), nodes.names
    names = enumerate(map(str, () if nodes.names is None else nodes.names))
    numbers = {node: Decimal(name) for node, name in names if _NUMBER.fullmatch(name)}
    return np.array([*numbers], int), np.array([*numbers.values()], object)


def _between(numbers: tuple[Array, Array], first: int, last: int) -> list[int]:
    ids, values = numbers
    inside = (values >= first) & (values <= last)
    return ids[inside][np.argsort(values[inside], kind="stable")].tolist()


def _number(word: str) -> Any:
    with suppress(ValueError):
        if isinstance(number := json.loads(word), int | float) and not isinstance(number, bool):
            return number
    return int(word) if word.isdecimal() else word


def _name(graph: Graph, node_type: str, node: Any) -> str:
    names = graph.node_sets[node_type].names if node_type in graph.node_sets else None
    if names is not None and type(node) is int and 0 <= node < len(names):
        node = names[node]
    return _quoted(str(node))
