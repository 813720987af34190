"""The keywords of ``audit``, laid over what a batch says of itself."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from workbench.batches.reading import Claims, malformed
from workbench.findings import one_of
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.types import DIRECTIONS
from workbench.sampling.conventions import Convention, convention
from workbench.sampling.fanouts import ALL, read_fanouts
from workbench.sampling.pairs import read_pairs, read_targets, reverse_types
from workbench.sampling.request import Request, read_seed_times, read_strategy
from workbench.sampling.seeds import read_seeds


@dataclass(frozen=True)
class Options:
    """As the caller gave them; None leaves the matter to the batch and its convention."""

    seeds: Any = None
    fanouts: Any = None
    like: str | None = None
    strategy: str | None = None
    replace: bool | None = None
    direction: str | None = None
    seed_times: Any = None
    exclude: Any = None
    targets: Any = None
    held_out: Any = None
    negatives: Any = None
    reverse_types: Any = None

    def request(self, graph: Graph, known: Request | None, like: str | None) -> Request:
        """Return the request, starting from a ``known`` one or from the convention ``like``."""
        rules = known.convention if known and self.like is None else convention(self.like or like)
        if known is None:
            known = Request(rules, {}, (), replace=rules.replace, direction=rules.direction)
        changes: dict[str, Any] = {"convention": rules, "edge_types": graph.edge_types}
        if self.strategy is not None:
            named = self.strategy in rules.aliases
            replace = known.replace if self.replace is None and not named else self.replace
            changes |= read_strategy(rules, self.strategy, replace)._asdict()
        elif self.replace is not None:
            changes["replace"] = read_strategy(rules, known.strategy, self.replace).replace
        if self.fanouts is not None:
            hops, sparse = (
                read_fanouts(graph, self.fanouts, rules),
                changes.get("sparse", known.sparse),
            )
            changes["fanouts"] = tuple(ALL if sparse and k == 0 else k for k in hops)
        if self.direction is not None:
            changes["direction"] = one_of("direction", self.direction, DIRECTIONS)
        if self.seeds is not None:
            changes["seeds"] = read_seeds(graph, self.seeds, _any_dtype(rules)).ids
        if self.seed_times is not None:  # empty for now, if only the batch knows its seeds
            seeds = changes.get("seeds", known.seeds)
            changes["seed_times"] = read_seed_times(graph, self.seed_times, seeds)
        if self.exclude is not None:
            changes["exclude"] = read_pairs(graph, self.exclude, "exclude")
        return dataclasses.replace(known, **changes)

    def claims(self, graph: Graph, request: Request, own: Claims) -> Claims:
        sets = {"targets": self.targets, "held_out": self.held_out}
        said: dict[str, Any] = {
            name: read_targets(graph, pairs, name)
            for name, pairs in sets.items()
            if pairs is not None
        }
        if self.negatives is not None:
            said["negatives"] = read_pairs(graph, self.negatives, "negatives")
        if self.seeds is not None:
            said["seeds"] = request.seeds
        if self.reverse_types is not None or not own.reverses:
            said["reverses"] = reverse_types(graph, self.reverse_types)
        return dataclasses.replace(own, **said)

    def times(
        self, graph: Graph, asked: Mapping[str, Array], held: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Return a time for each seed that the batch holds, which may not be those asked for."""
        times, aligned = read_seed_times(graph, self.seed_times, asked), {}
        for node_type, ids in held.items():
            wanted = asked.get(node_type, ids[:0])
            if np.array_equal(wanted, ids):
                aligned[node_type] = times[node_type]
            elif len(strangers := ids[~np.isin(ids, wanted)]):
                message = f"The batch has the seed {strangers[0]}, which seeds does not."
                raise malformed(message, node_type=node_type, nodes=strangers)
            else:  # a repeated seed gets the latest of its times
                order = np.lexsort((times[node_type], wanted))
                places = wanted[order].searchsorted(ids, side="right") - 1
                aligned[node_type] = times[node_type][order[places]]
        return aligned


@cache
def _any_dtype(rules: Convention) -> Convention:
    """The batch exists, so the framework took its seeds, whatever dtype they are told in."""
    return dataclasses.replace(rules, dtype_error=None, list_dtype=None)
