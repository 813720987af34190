"""The one parser of a draw's keywords, for ``sample``, ``audit`` and all that builds on them."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from workbench.engine import pairs
from workbench.engine.conventions import DEFAULT, Alias, convention
from workbench.engine.fanouts import ALL, Fanout, read_fanouts, reorder
from workbench.engine.request import INDUCED, SCHEMES, WALKS, Request
from workbench.engine.seeds import read_node_sets, read_seeds
from workbench.engine.strategies import STRATEGIES
from workbench.findings import one_of, refusal
from workbench.graph.arrays import Array, LeftOnGpu, in_place, is_gpu_vector, pointers
from workbench.graph.attributes import read_times
from workbench.graph.core import Graph
from workbench.graph.elements import Nodes
from workbench.graph.ids import DIRECTIONS, as_array
from workbench.graph.randomness import read_whole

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
