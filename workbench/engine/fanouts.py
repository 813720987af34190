"""From the list a framework's user would type to one fanout per hop and edge type."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NoReturn, TypeVar

from workbench.engine.conventions import Convention
from workbench.findings import Fix, refusal
from workbench.findings.words import listing, plural
from workbench.graph.core import Graph
from workbench.graph.ids import Direction, EdgeType

ALL = -1
"""The fanout that takes every eligible edge."""

Fanout = int | dict[EdgeType, int]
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
