"""What differs between two samples, down to what each layer of a model would see."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench._late import late
from workbench.engine.backends.arrays import copy_of
from workbench.engine.parsing import reorder
from workbench.engine.request import INDUCED, ROWS, WALKS
from workbench.engine.samples import Hop, Sample
from workbench.findings import refusal
from workbench.findings.words import listing
from workbench.graph.arrays import Array, frozen
from workbench.graph.ids import EdgeType


class Unmatched(NamedTuple):
    """Some edges of one hop, by their positions in it."""

    positions: Array
    elsewhere: Array
    """For each, the first hop in which the other sample does hold it, or -1."""


Differences = Mapping[tuple[int, EdgeType], Unmatched]


def differences(a: Sample, b: Sample) -> tuple[Differences, Differences]:
    """Return what only ``a`` holds, and what only ``b`` does, by hop and edge type."""
    return copy_of([a, b], "differences", lambda: _differences(a, b))


def _differences(a: Sample, b: Sample) -> tuple[Differences, Differences]:
    found: tuple[dict[tuple[int, EdgeType], Unmatched], ...] = {}, {}
    for edge_type in dict.fromkeys([*a.graph.edge_types, *b.graph.edge_types]):
        parts = [[hop[edge_type] for hop in s.hops if edge_type in hop] for s in (a, b)]
        every = [*parts[0], *parts[1]]
        numbered = dict(zip(every, _identities(every), strict=True))
        for own, others, unmatched in zip(parts, parts[::-1], found, strict=True):
            theirs = {part.number: numbered[part] for part in others}
            for part in own:
                edges = numbered[part]
                if len(positions := _surplus(edges, theirs.get(part.number, edges[:0]))):
                    elsewhere = np.full(len(positions), -1)
                    for number in sorted(theirs, key=lambda n: (n == part.number, -n)):
                        elsewhere[np.isin(edges[positions], theirs[number])] = number
                    unmatched[part.number, edge_type] = Unmatched(positions, elsewhere)
    return found[0], found[1]


def _identities(parts: list[Hop]) -> list[Array]:
    """Number the edges, so that equal ones have equal numbers. Ids tell parallel edges apart."""
    if not parts:
        return []
    columns = [np.concatenate([getattr(part, end) for part in parts]) for end in ("src", "dst")]
    first, last = (part.graph.edge_sets[part.edge_type] for part in (parts[0], parts[-1]))
    same_ids = first is last or (
        np.array_equal(first.src, last.src) and np.array_equal(first.dst, last.dst)
    )
    if same_ids and all(part.edge_ids is not None for part in parts):
        columns.append(np.concatenate([np.asarray(part.edge_ids) for part in parts]))
    order = np.lexsort(columns)
    is_new = np.any([np.diff(column[order], prepend=0) != 0 for column in columns], axis=0)
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(is_new)
    return np.split(numbers, np.cumsum([part.num_edges for part in parts])[:-1])


def _surplus(own: Array, others: Array) -> Array:
    """Return the positions of the values that ``others`` has no copy left for."""
    counts = np.bincount(others, minlength=int(own.max(initial=0)) + 1)
    return np.flatnonzero(occurrences(own) >= counts[own])


def occurrences(values: Array) -> Array:
    """Return how often each value has stood before.

    >>> occurrences(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(values, kind="stable")
    counts, in_order = np.empty(len(values), np.int64), values[order]
    counts[order] = np.arange(len(values)) - np.searchsorted(in_order, in_order)
    return counts


_MOST_HOPS = 8
"""How many hops, and layers, get a fact of their own."""


class Fact(NamedTuple):
    """One line of a comparison."""

    name: str
    a: str
    b: str

    @property
    def differs(self) -> bool:
        return self.a != self.b


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two samples side by side."""

    a: Sample
    b: Sample

    @cached_property
    def neighbors_per_seed(self) -> tuple[Array, Array]:
        """For each sample, a ``(layers, seeds)`` table: the edges a seed aggregates in a layer."""
        return _per_layer(self.a), _per_layer(self.b)

    @cached_property
    def facts(self) -> list[Fact]:
        a, b = map(_describe, (self.a, self.b), self.neighbors_per_seed)
        names = sorted(a.keys() | b.keys())
        facts = [Fact(name[1], a.get(name, "none"), b.get(name, "none")) for name in names]
        return [fact for fact in facts if fact != ("Scheme", ROWS, ROWS)]

    @property
    def same_edges(self) -> bool:
        """Whether every hop holds the same edges, in any order. Ids tell parallel edges apart."""
        return not any(differences(self.a, self.b))

    @cached_property
    def verdict(self) -> str:
        """The difference that matters most, in words."""
        a, b = (
            {(t, n) for t, ids in s.request.seeds.items() for n in ids.tolist()}
            for s in (self.a, self.b)
        )
        if a == b:
            return self._by_layer()
        why = ", since their negatives differ" * _differ_in_negatives(self.a, self.b)
        seeds = (
            f"They have other seeds{why}: {len(a):,} in A, {len(b):,} in B, {len(a & b):,} in both."
        )
        return f"{seeds} {self._by_layer()}"

    def _by_layer(self) -> str:
        if WALKS in (self.a.scheme, self.b.scheme):  # which have steps, and no layers
            return f"They hold {'the same' if self.same_edges else 'different'} edges."
        a, b = (listing(map(_mean, layers), "then", most=9) for layers in self.neighbors_per_seed)
        one, other = self.a.request.convention, self.b.request.convention
        if a == b:
            edges = "the same edges" if self.same_edges else "different edges"
            return f"They hold {edges}, and a seed has as many neighbors in each layer."
        verdict = f"The mean neighbors of a seed, layer by layer, are {a} in A, but {b} in B."
        if one.outermost_first != other.outermost_first:
            last, first = (one, other) if one.outermost_first else (other, one)
            verdict += f" {last.title} gives the seeds the last fanout; {first.title} the first."
        are_rows = self.a.scheme == self.b.scheme == ROWS
        if are_rows and (one.expands == "all") != (other.expands == "all") and len(self.a.hops) > 1:
            anew, once = (one, other) if one.expands == "all" else (other, one)
            verdict += (
                f" {anew.title} draws a seed's neighbors anew for each layer, while {once.title} "
                "draws them once for all, so even the reversed list is another computation."
            )
        return verdict

    def __repr__(self) -> str:
        facts = [Fact("", "A", "B"), *self.facts]
        name, first = (max(len(fact[column]) for fact in facts) for column in (0, 1))
        lines = [
            f"{'*' if f.name and f.differs else ' '} {f.name:{name}}  {f.a:{first}}  {f.b}"
            for f in facts
        ]
        return "\n".join([self.verdict, *lines])

    def _repr_mimebundle_(self, **_: Any) -> Any:
        return late("views.viewer:display_bundle")(self)


def compare(a: Sample, b: Sample) -> Comparison:
    """Set two samples side by side, with the neighbors per seed in each layer of a model.

    >>> import workbench as wb
    >>> graph = wb.example("tiny")
    >>> dgl = wb.sample(graph, [0], [2, 5], like="dgl")
    >>> pyg = wb.sample(graph, [0], [5, 2], like="pyg")
    >>> [layers.ravel().tolist() for layers in compare(dgl, pyg).neighbors_per_seed]
    [[2, 5], [5, 5]]
    """
    for name, given in (("a", a), ("b", b)):
        if not isinstance(given, Sample):
            raise refusal(
                "invalid-argument",
                f"{name} is a {type(given).__name__}, but compare takes two samples.",
                cause="as_sample(graph, batch) and load_sample(path) both give one.",
                argument=name,
            )
    return Comparison(a, b)


def _differ_in_negatives(a: Sample, b: Sample) -> bool:
    """Whether two link batches have the same targets, so that only negatives can set them apart."""
    one, other = (
        {t: np.stack(pair).tolist() for t, pair in s.request.targets.items()} for s in (a, b)
    )
    return bool(one) and one == other


def _per_layer(sample: Sample) -> Array:
    """Blocks give each layer its own hop, outermost first. A subgraph serves every layer."""
    batch, hops = sample.batch, range(len(sample.hops))
    blocks = sample.request.expands == "all"

    def counts(hop: int, node_type: str) -> Array:
        seeds = batch.nodes[node_type].num_seeds
        total = np.zeros(seeds, dtype=np.int64)
        for edge_type, rows in batch.hops[hop].items():
            if edge_type.ends(batch.direction)[0] == node_type:
                own = rows.frontier < seeds
                np.add.at(total, rows.frontier[own], np.diff(rows.indptr)[own])
        return total

    layers = [[counts(hop if blocks else 0, t) for t in batch.nodes] for hop in reversed(hops)]
    if sample.scheme == INDUCED and sample.request.fanouts:  # its last hop adds no layer
        layers = layers[: len(sample.request.fanouts)]
    return frozen(np.array([np.concatenate(layer) for layer in layers], dtype=np.int64))


def _mean(counts: Array) -> str:
    return f"{round(float(counts.mean()), 1):g}" if len(counts) else "0"


def _fanouts(sample: Sample) -> str:
    request = sample.request
    if request.scheme == WALKS:
        bias = f", p={request.p:g}, q={request.q:g}" * ((request.p, request.q) != (1, 1))
        bias += " forward" * (request.q != 1 and request.q_direction == "forward")
        return f"{len(sample.hops):,} steps{bias}" + f", restart={request.restart:g}" * bool(
            request.restart
        )
    listed = reorder(request.short_fanouts, request.convention)
    return str(listed or ("none" if sample.backend else "unknown"))


def _describe(sample: Sample, layers: Array) -> dict[tuple[tuple[int, int], str], str]:
    """Return each fact under its place in the table and its name."""
    request = sample.request
    plain = {
        "Like": request.convention.title,
        "Scheme": request.scheme,
        "Fanouts": _fanouts(sample),
        "Strategy": request.strategy + (", with replacement" if request.replace else ""),
        "Follows": f"{request.direction}-edges",
        "Graph ids": sample.graph.id_dtype.name,
        "Nodes": f"{sample.num_nodes:,}",
    }
    groups = [
        plain,
        {
            f"Edges in hop {hop.number + 1}": f"{hop.num_edges:,}"
            for hop in sample.hops[:_MOST_HOPS]
        },
        {
            f"Neighbors per seed, layer {n}": _mean(layer)
            for n, layer in enumerate(layers[:_MOST_HOPS], 1)
            if request.scheme != WALKS
        },
        {
            f"{severity.title()}s": ", ".join(
                sorted({d.code for d in sample.report if d.severity == severity})
            )
            for severity in ("error", "warning")
        },
    ]
    return {
        ((group, place), name): value
        for group, facts in enumerate(groups)
        for place, (name, value) in enumerate(facts.items())
        if value
    }
