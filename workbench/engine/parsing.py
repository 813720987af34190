"""The one parser of a draw's keywords, for ``sample``, ``audit`` and all that builds on them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NoReturn, TypeVar

import numpy as np

from workbench.engine import pairs
from workbench.engine.conventions import DEFAULT, Alias, Convention, convention
from workbench.engine.known_bugs import known_bugs
from workbench.engine.request import ALL, INDUCED, SCHEMES, STRATEGIES, WALKS, Fanout, Request
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, one_of, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, LeftOnGpu, frozen, in_place, is_gpu_vector, pointers
from workbench.graph.attributes import read_times
from workbench.graph.core import Graph
from workbench.graph.elements import Nodes
from workbench.graph.ids import DIRECTIONS, PLAIN_NODE, Direction, EdgeType, Ids, as_array
from workbench.graph.randomness import read_whole
from workbench.graph.sets import NodeSet, read_nodes

MASK_TO_IDS = Fix("Turn the mask into ids", "seeds = torch.as_tensor(mask).nonzero().flatten()")


@dataclass
class Seeds:
    """Checked int64 seeds by node type, and the form they came in."""

    ids: Mapping[str, Array] = field(default_factory=dict)
    dtype: str | None = None
    notes: list[Diagnostic] = field(default_factory=list)


def read_seeds(graph: Graph, given: Any, rules: Convention, argument: str = "seeds") -> Seeds:
    """Read ids, a bool mask or ``Nodes``, or a dict of those by node type."""
    if isinstance(given, Nodes):
        given = {given.type: given.ids[given.mask]}
    by_type = given if isinstance(given, Mapping) else {None: given}
    seeds, read = Seeds(), {}
    stay_on_gpu = bool(by_type) and all(_may_stay(v, graph.node_set(t)) for t, v in by_type.items())
    for name, values in by_type.items():
        nodes = graph.node_set(name)
        values = values if hasattr(values, "__len__") else as_array(values).tolist()
        if stay_on_gpu:
            ids = Ids(values.astype(np.int64), values.dtype)
        elif (mask := as_array(values)).dtype == bool and mask.ndim == 1:
            if len(mask) != nodes.count:
                message = (
                    f"The mask has {len(mask):,} entries, but there are {nodes.count:,} nodes."
                )
                raise refusal("id-not-integer", message, argument=argument)
            read[nodes.type] = frozen(np.flatnonzero(mask))
            seeds.dtype = "bool" if isinstance(values, np.ndarray) else seeds.dtype
            continue
        else:
            ids = read_nodes(values, graph.node_sets, nodes.type, argument)
        dtype = rules.list_dtype if ids.given_dtype is None else ids.given_dtype.name
        read[nodes.type], seeds.dtype = frozen(ids.values), dtype or seeds.dtype
        seeds.notes += [*ids.notes, *mask_as_ids(graph, nodes.type, ids.values, argument)]
        if dtype not in (None, graph.id_dtype.name) and len(ids.values):
            if rules.dtype_error:
                raise _mismatch(graph, nodes.type, str(dtype), ids.given_dtype is None, rules)
            if not seeds.notes:
                seeds.notes.append(_cast_note(graph, str(dtype)))
    seeds.ids = left_on_gpu(graph, read, argument) if stay_on_gpu else read
    return seeds


def _may_stay(values: Any, nodes: NodeSet) -> bool:
    """One value for each node may be a mask, and only the host tells."""
    return is_gpu_vector(values, "i") and nodes.count not in (0, len(values))


def left_on_gpu(graph: Graph, seeds: Mapping[str, Array], argument: str = "seeds") -> LeftOnGpu:
    """Their range is checked by the draw, or when the host first reads them."""
    sets = graph.node_sets
    return LeftOnGpu(seeds, lambda t, ids: frozen(read_nodes(ids, sets, t, argument).values))


def read_node_sets(graph: Graph, given: Any, argument: str) -> dict[str, Array]:
    """Read nodes that are no seeds. An integer mask, as DGL stores one, is taken for a mask."""
    read = read_seeds(graph, given, DEFAULT, argument).ids
    masks = {t for t, ids in read.items() if is_integer_mask(ids, graph.node_sets[t].count)}
    return {t: np.flatnonzero(ids) if t in masks else ids for t, ids in read.items()}


def is_integer_mask(ids: Array, num_nodes: int) -> bool:
    """Whether there is a 0 or a 1 for every node. On a tiny graph those may well be ids."""
    return ids.shape == (num_nodes,) and num_nodes > 3 and 0 <= ids.min() <= ids.max() <= 1


def mask_as_ids(
    graph: Graph, node_type: str, ids: Array, argument: str = "seeds"
) -> list[Diagnostic]:
    if not is_integer_mask(ids, graph.node_sets[node_type].count):
        return []
    meant = np.flatnonzero(ids)
    settings = {"seeds": meant.tolist()} if len(graph.node_types) == 1 else {}
    return [
        finding(
            "mask-as-ids",
            f"The seeds are a mask of {len(ids):,} zeros and ones, which are read as node ids.",
            cause=f"It marks {plural(len(meant), 'node')}, but only the nodes 0 and 1 are sampled.",
            fixes=[replace(MASK_TO_IDS, settings=settings)],
            argument=argument,
            node_type=node_type,
            count=len(meant),
        )
    ]


def _message(graph: Graph, dtype: str) -> str:
    return f"The seeds are {dtype}, but the graph's ids are {graph.id_dtype}."


def _cast_seeds(graph: Graph, label: str = "", comment: str = "") -> Fix:
    name = graph.id_dtype.name
    code = f'seeds = np.asarray(seeds, dtype="{name}"){comment}'
    return Fix(label or f"Make the seeds {name}", code, {"seed_dtype": name})


def _cast_note(graph: Graph, dtype: str) -> Diagnostic:
    return finding(
        "id-dtype-mismatch",
        _message(graph, dtype),
        severity="note",
        cause="Every seed fits, so they were cast exactly. DGL and GraphBolt would refuse them.",
        fixes=[_cast_seeds(graph)],
        argument="seeds",
    )


def _mismatch(
    graph: Graph, node_type: str, dtype: str, from_list: bool, rules: Convention
) -> WorkbenchError:
    """Blame the seeds, and offer first the fix that widens, which cannot lose an id."""
    cause = f"{rules.title} requires seeds of the graph's dtype."
    if from_list:
        cause += f" It reads a Python list as {dtype}."
    elif dtype == "int64":
        cause += " np.arange and torch.arange make int64."
    ahead = known_bugs(graph, Request(rules))  # what waits once the seeds are cast
    comment = "".join(f"\n# and {bug.fixes[1].code}: see {bug.code}" for bug in ahead)
    fixes = [_cast_seeds(graph, comment=comment)]
    if np.dtype(dtype).kind == "i":
        code = f'graph = graph.astype("{dtype}")'
        if rules.widens_graph_with and dtype == "int64":
            code += f"  # {rules.widens_graph_with}"
        wider = np.dtype(dtype).itemsize > graph.id_dtype.itemsize
        fixes.insert(0 if wider else 1, Fix(f"Make the graph {dtype}", code, {"id_dtype": dtype}))
    said = str(rules.dtype_error).format(
        node_type=rules.lone_type.src if node_type == PLAIN_NODE else node_type,
        graph=graph.id_dtype,
        seeds=dtype,
    )
    return refusal(
        "id-dtype-mismatch",
        _message(graph, dtype),
        cause=cause,
        fixes=fixes,
        argument="seeds",
        node_type=node_type,
        quote=(rules.title, said),
        details={"seeds": dtype, "graph": graph.id_dtype.name},
    )


Item = TypeVar("Item")


def reorder(fanouts: Sequence[Item], rules: Convention) -> list[Item]:
    """Turn a framework's list into one counted from the seeds, or back."""
    return list(fanouts[::-1] if rules.outermost_first else fanouts)


Start = tuple[Direction, Collection[str]]
"""The direction of a draw, and the node types of its seeds."""


def read_fanouts(
    graph: Graph, given: Any, rules: Convention, start: Start | None = None
) -> list[Fanout]:
    """Return each hop's fanout, from the seeds outward.

    ``given`` is a list of numbers, a list of dicts by edge type, or a dict of lists.
    """
    if isinstance(given, Mapping):
        lists = {name: _as_list(fanouts) for name, fanouts in given.items()}
        if len(lengths := {len(fanouts) for fanouts in lists.values()}) > 1:
            _refuse(f"The edge types have {listing(sorted(lengths))} hops, but must agree.")
        given = [dict(zip(lists, hop, strict=True)) for hop in zip(*lists.values(), strict=True)]
    entries = reorder(_as_list(given), rules)
    if not entries:
        _refuse("fanouts is empty, but hop 1 needs a fanout.", Fix("Add a hop", *_setting([5])))
    return [_read_hop(graph, entries, hop, rules, start) for hop in range(len(entries))]


def along_a_path(
    edge_types: Sequence[EdgeType],
    way: Direction,
    seed_types: Collection[str],
    sizes: Sequence[Any],
) -> Fix | None:
    """Offer one edge type for each hop, each starting where the one before ends."""
    paths: dict[str, list[EdgeType]] = {
        t: [] for t in seed_types or [t.ends(way)[0] for t in edge_types]
    }
    for _ in sizes:  # the first path that reaches each node type
        steps = [
            (t.ends(way)[1], [*path, t])
            for end, path in paths.items()
            for t in edge_types
            if t.ends(way)[0] == end
        ]
        paths = {end: next(path for other, path in steps if other == end) for end, _ in steps}
    if not paths:
        return None
    relations = [t.relation for t in edge_types]
    names = [
        t.relation if relations.count(t.relation) == 1 else tuple(t)
        for t in next(iter(paths.values()))
    ]
    return Fix(
        "Name one edge type for each hop",
        *_setting([{n: k} for n, k in zip(names, sizes, strict=True)]),
    )


def _as_list(given: Any) -> list[Any]:
    items = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(items, str) or not isinstance(items, Iterable):
        fixes = [Fix("Make it a list", *_setting([items]))] if isinstance(items, int) else []
        _refuse(f"fanouts is {items!r}, but must be a list with one entry per hop.", *fixes)
    return list(items)


def _read_hop(
    graph: Graph, entries: list[Any], hop: int, rules: Convention, start: Start | None
) -> Fanout:
    entry = entries[hop]
    if type(entry) is int and ALL <= entry < 2**63 and rules.typed_fanout != "one":
        return entry

    def replaced(entry: Any) -> tuple[str, dict[str, Any]]:
        return _setting(reorder([*entries[:hop], entry, *entries[hop + 1 :]], rules))

    def number(value: Any) -> int:
        value = value.item() if getattr(value, "shape", None) in ((), (1,)) else value
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not ALL <= int(value) < 2**63
        ):
            _refuse(
                f"The fanout of hop {hop + 1} is {value!r}, but must be a whole number from -1 up.",
                Fix("Take every edge", *replaced(ALL)),
                hop=hop,
            )
        return int(value)

    named = entry if isinstance(entry, Mapping) else dict.fromkeys(graph.edge_types, entry)
    fanouts = {graph.edge_set(name).type: number(value) for name, value in named.items()}
    if rules.typed_fanout == "one":
        if len(fanouts) != 1:
            sizes = [max(e.values(), default=5) if isinstance(e, Mapping) else e for e in entries]
            path = along_a_path(graph.edge_types, *(start or (rules.direction, ())), sizes)
            message = f"{rules.title} follows one edge type a hop, but hop {hop + 1} has "
            message += f"{plural(len(fanouts), 'edge type')}."
            _refuse(message, *([path] if path else []), hop=hop)
    elif missing := [edge_type for edge_type in graph.edge_types if edge_type not in fanouts]:
        skipped = {tuple(edge_type): 0 for edge_type in missing}
        completed = [
            {**skipped, **_by_triple(graph, e)} if isinstance(e, Mapping) else e for e in entries
        ]
        raise refusal(
            "missing-fanout",
            f"Hop {hop + 1} has no fanout for {listing(missing)}.",
            cause="Fanouts given by edge type must name every type.",
            fixes=[Fix("Skip the missing types", *_setting(reorder(completed, rules)))],
            argument="fanouts",
            hop=hop,
            edge_type=missing[0],
        )
    if isinstance(entry, Mapping):
        return {t: fanouts[t] for t in graph.edge_types if t in fanouts}
    return number(entry)


def _by_triple(graph: Graph, entry: Mapping[Any, Any]) -> dict[Any, Any]:
    return {tuple(graph.edge_set(name).type): value for name, value in entry.items()}


def _setting(fanouts: Any) -> tuple[str, dict[str, Any]]:
    return f"fanouts = {fanouts!r}", {"fanouts": fanouts}


def _refuse(message: str, *fixes: Fix, hop: int | None = None) -> NoReturn:
    raise refusal("invalid-fanout", message, fixes=fixes, argument="fanouts", hop=hop)


_NOT_GIVEN: Any = object()


def read_method(
    like: str | None = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    known: Request | None = None,
    scheme: str | None = None,
    q_direction: str | None = None,
    **walk: Any,
) -> Request:
    """Read the keywords that need no graph. Each overrides what is ``known``, or the convention."""
    rules = known.convention if known and like is None else convention(like)
    known = known or Request(rules, replace=rules.replace, direction=rules.direction)
    if scheme is not None and one_of("scheme", scheme, SCHEMES) != known.scheme:
        way = "out" if scheme == WALKS else known.direction
        known = known.but(scheme=scheme, direction=way)
    if q_direction is not None:
        q_direction = one_of("q_direction", q_direction, ("back", "forward"))
        known = known.but(q_direction=q_direction)
    if replace is not None and not isinstance(replace, bool | np.bool_):
        message = f"replace is {replace!r}, but must be True or False."
        raise refusal("invalid-argument", message, argument="replace")
    chosen = Alias(known.strategy, known.replace, known.sparse)
    if strategy is not None:
        names = {**{name: Alias(name, known.replace) for name in STRATEGIES}, **rules.aliases}
        chosen = names[one_of("strategy", strategy, names)]
    replace = chosen.replace if replace is None else bool(replace)
    return known.but(
        **_read_walk(walk),
        convention=rules,
        strategy=chosen.strategy,
        replace=replace and not STRATEGIES[chosen.strategy].ranks,
        sparse=chosen.sparse,
        direction=one_of(
            "direction", known.direction if direction is None else direction, DIRECTIONS
        ),
    )


def _read_walk(given: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in given.items():
        least, most = (0, 1) if name == "restart" else (1e-12, 1e12)
        if (
            isinstance(value, bool)
            or not isinstance(value, Real)
            or not least <= float(value) <= most
        ):
            message = f"{name} is {value!r}, but must be a number from {least:g} to {most:g}."
            raise refusal("invalid-argument", message, argument=name)
    return {name: float(value) for name, value in given.items()}


def read_request(
    graph: Graph,
    seeds: Any = _NOT_GIVEN,
    fanouts: Any = _NOT_GIVEN,
    *,
    known: Request | None = None,
    any_dtype: bool = False,
    seed_times: Any = None,
    exclude: Any = None,
    targets: Any = None,
    held_out: Any = None,
    held_out_nodes: Any = None,
    negatives: Any = None,
    reverse_types: Any = None,
    random_state: Any = _NOT_GIVEN,
    **method: Any,
) -> Request:
    """Check the keywords of ``sample`` and ``audit``, and lay them over what is ``known``.

    ``any_dtype`` is for a batch that exists, whose framework has evidently taken its seeds.
    """
    request = read_method(known=known, **method)
    read: dict[str, Any] = {"edge_types": graph.edge_types}
    if request.scheme == INDUCED and isinstance(fanouts, list | tuple) and not fanouts:
        read["fanouts"] = ()  # the subgraph of the seeds alone
    elif fanouts is not _NOT_GIVEN:
        seed_types = (
            [seeds.type]
            if isinstance(seeds, Nodes)
            else [*seeds]
            if isinstance(seeds, Mapping)
            else []
        )
        hops = read_fanouts(graph, fanouts, request.convention, (request.direction, seed_types))
        read["fanouts"] = tuple(map(_zero_means_all, hops) if request.sparse else hops)
    if seeds is not _NOT_GIVEN:
        given = read_seeds(graph, seeds, DEFAULT if any_dtype else request.convention)
        read["seeds"] = read["given_seeds"] = given.ids
        if not any_dtype:
            read["seed_dtype"], read["notes"] = given.dtype, tuple(given.notes)
    if seed_times is not None:
        read["seed_times"] = read_seed_times(graph, seed_times, read.get("seeds", request.seeds))
    for name, value in (("exclude", exclude), ("negatives", negatives)):
        if value is not None:
            read[name] = pairs.read_pairs(graph, value, name)
    for name, value in (("targets", targets), ("held_out", held_out)):
        if value is not None:
            read[name] = pairs.read_targets(graph, value, name)
    if held_out_nodes is not None:
        read["held_out_nodes"] = read_node_sets(graph, held_out_nodes, "held_out_nodes")
    if reverse_types is not None or not request.reverses:
        read["reverses"] = pairs.reverse_types(graph, reverse_types)
    if random_state is not _NOT_GIVEN:
        read["random_state"] = read_whole(random_state, "random_state")
    return request.but(**read)


def _zero_means_all(fanout: Fanout) -> Fanout:
    return {t: k or ALL for t, k in fanout.items()} if isinstance(fanout, dict) else fanout or ALL


def read_seed_times(graph: Graph, given: Any, seeds: Mapping[str, Array]) -> Mapping[str, Array]:
    """Return one time for each seed. A single time stands for all."""
    if isinstance(given, Mapping):
        given = {graph.node_set(name).type: times for name, times in given.items()}
    counts = {node_type: len(ids) for node_type, ids in in_place(seeds).items()}
    given = split_times(given, counts)
    by_type = {t: given.get(t, []) if isinstance(given, Mapping) else given for t in counts}

    def read(node_type: str, values: Any) -> Array:
        values = [values] * counts[node_type] if as_array(values).ndim == 0 else values
        column = read_times(values, counts[node_type], "seed_times")
        if len(missing := np.flatnonzero(column != column)):
            seed = seeds[node_type][missing[0]]
            message = f"seed_times holds {column[missing[0]]} for seed {seed}."
            raise refusal("invalid-times", message, argument="seed_times", rows=missing)
        return column

    if counts and all(_may_stay_on_gpu(times, counts[t]) for t, times in by_type.items()):
        return LeftOnGpu(
            {t: times.astype(times.dtype.kind + "8") for t, times in by_type.items()}, read
        )
    return {node_type: read(node_type, times) for node_type, times in by_type.items()}


def _may_stay_on_gpu(times: Any, count: int) -> bool:
    is_fit = is_gpu_vector(times, "if") and len(times) == count
    return is_fit and (times.dtype.kind == "i" or not (times != times).any())


def split_times(given: Any, counts: Mapping[Any, int]) -> Any:
    """Share out one flat list of times among several types, in their order."""
    if (
        isinstance(given, Mapping)
        or len(counts) < 2
        or as_array(given).shape != (sum(counts.values()),)
    ):
        return given
    starts = pointers(np.array([*counts.values()])).tolist()
    return {
        kind: given[start : start + counts[kind]]
        for kind, start in zip(counts, starts, strict=False)
    }


def keywords_of(graph: Graph, request: Request) -> dict[str, Any]:
    """Return the keywords that ``read_request`` makes this request of, where they say anything."""
    typed = len(graph.node_types) > 1 or len(graph.edge_types) > 1
    by_type: dict[str, Mapping[Any, Any] | None] = {
        "seeds": request.given_seeds,
        "seed_times": request.seed_times,
        "exclude": request.exclude,
        "targets": request.targets,
        "negatives": request.negatives,
        "held_out": request.held_out,
        "held_out_nodes": request.held_out_nodes,
    }
    usual_reverses, usual = pairs.reverse_types(graph), read_method(request.convention.name).method
    chosen = read_method(request.convention.name, request.method["strategy"])
    usual |= {"like": DEFAULT.name, "replace": chosen.replace}
    usual |= {"direction": "out"} if request.scheme == WALKS else {}
    given = {
        "fanouts": reorder(request.fanouts, request.convention),
        "scheme": request.scheme if request.scheme in SCHEMES[1:] else None,
        "restart": request.restart,
        "reverse_types": {t: b for t, b in request.reverses.items() if usual_reverses.get(t) != b},
    }
    return (
        {name: v if typed else next(iter(v.values())) for name, v in by_type.items() if v}
        | {name: value for name, value in given.items() if value}
        | {name: value for name, value in request.method.items() if value != usual[name]}
    )
