"""What was asked for, checked and with the convention's defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from workbench.findings import Diagnostic, one_of, refusal
from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.counters import read_whole
from workbench.graph.times import read_times
from workbench.graph.types import DIRECTIONS, Direction, EdgeType
from workbench.sampling.conventions import STRATEGIES, Alias, Convention, Strategy, convention
from workbench.sampling.fanouts import ALL, Fanout, read_fanouts
from workbench.sampling.pairs import Pairs, read_pairs
from workbench.sampling.seeds import read_seeds


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of a draw. For a framework's batch, as many of them as are known."""

    convention: Convention
    seeds: Mapping[str, Array]
    edge_types: tuple[EdgeType, ...]
    fanouts: tuple[Fanout, ...] = ()
    """From the seeds outward; empty where unknown."""
    strategy: Strategy = "uniform"
    replace: bool = False
    direction: Direction = "in"
    sparse: bool = False
    """No row is padded, as with GraphLearn's ``full``."""
    seed_times: Mapping[str, Array] | None = None
    exclude: Pairs = field(default_factory=dict)
    random_state: int = 0
    seed_dtype: str | None = None
    numpy_mask: bool = False
    notes: tuple[Diagnostic, ...] = ()

    @cached_property
    def hops(self) -> tuple[dict[EdgeType, int], ...]:
        """Each hop's fanout for each edge type that it follows."""
        return tuple(
            fanout if isinstance(fanout, dict) else dict.fromkeys(self.edge_types, fanout)
            for fanout in self.fanouts
        )

    @property
    def repeats_seeds(self) -> bool:
        return any(len(np.unique(ids)) < len(ids) for ids in self.seeds.values())

    def pads(self, fanout: int) -> bool:
        """Whether short rows are filled by the convention's rule, up to ``fanout``."""
        return fanout != ALL and not self.sparse

    def shares_fanout(self, hop: int) -> bool:
        """Whether one node's edges of all types compete for a single fanout."""
        return self.convention.typed_fanout == "total" and isinstance(self.fanouts[hop], int)


def read_request(
    graph: Graph,
    seeds: Any,
    fanouts: Any,
    *,
    like: str | None = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    seed_times: Any = None,
    exclude: Any = None,
    random_state: int = 0,
) -> Request:
    """Check the arguments of ``sample``. A keyword overrides the convention."""
    rules = convention(like)
    chosen = read_strategy(rules, strategy, replace)
    hops = read_fanouts(graph, fanouts, rules)
    given = read_seeds(graph, seeds, rules)
    return Request(
        rules,
        given.ids,
        graph.edge_types,
        tuple(map(_zero_means_all, hops) if chosen.sparse else hops),
        chosen.strategy,
        chosen.replace,
        one_of("direction", rules.direction if direction is None else direction, DIRECTIONS),
        chosen.sparse,
        None if seed_times is None else read_seed_times(graph, seed_times, given.ids),
        read_pairs(graph, exclude, "exclude"),
        read_whole(random_state, "random_state"),
        given.dtype,
        given.numpy_mask,
        tuple(given.notes),
    )


def read_strategy(rules: Convention, name: str | None, replace: bool | None) -> Alias:
    """Resolve a strategy's name. ``topk`` and ``recent`` rank edges, so they never replace."""
    if replace is not None and not isinstance(replace, bool | np.bool_):
        message = f"replace is {replace!r}, but must be True or False."
        raise refusal("invalid-argument", message, argument="replace")
    known: dict[str, Alias] = {s: Alias(s, rules.replace) for s in STRATEGIES}
    known |= rules.aliases
    chosen = known[one_of("strategy", "uniform" if name is None else name, known)]
    replace = chosen.replace if replace is None else bool(replace)
    return chosen._replace(replace=replace and chosen.strategy not in ("topk", "recent"))


def _zero_means_all(fanout: Fanout) -> Fanout:
    return {t: k or ALL for t, k in fanout.items()} if isinstance(fanout, dict) else fanout or ALL


def read_seed_times(graph: Graph, given: Any, seeds: Mapping[str, Array]) -> dict[str, Array]:
    """Return one time for each seed. A single time stands for all."""
    if isinstance(given, Mapping):
        given = {graph.node_set(name).type: times for name, times in given.items()}
    times = {}
    for node_type, ids in seeds.items():
        values = given.get(node_type, []) if isinstance(given, Mapping) else given
        values = [values] * len(ids) if np.ndim(values) == 0 else values
        times[node_type] = column = read_times(values, len(ids), "seed_times")
        if len(missing := np.flatnonzero(column != column)):
            message = f"seed_times holds {column[missing[0]]} for seed {ids[missing[0]]}."
            raise refusal("invalid-times", message, argument="seed_times", rows=missing)
    return times
