"""Built-in graphs. None needs a download."""

from collections.abc import Callable
from functools import partial

import numpy as np

from workbench.findings import one_of, refusal
from workbench.findings.limits import require_memory
from workbench.graph.core import Graph
from workbench.graph.randomness import Purpose, permutation, read_whole, stream, uniform


def _tiny() -> Graph:
    """Node 0 is a hub, 9 is isolated, 4 has a self-loop, 2 -> 1 is doubled, 5 -> 0 weighs 0."""
    # fmt: off
    src     = [1, 2, 3, 4, 5, 6, 2, 2, 7, 0, 3, 8, 4, 7, 6, 8, 0]
    dst     = [0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 4, 5, 6, 7]
    weights = [4, 3, 2, 1, 0, 1, 1, 2, 3, 1, 1, 1, 1, 2, 1, 1, 1]
    times   = [3, 9, 1, 7, 5, 8, 2, 6, 4, 1, 8, 2, 5, 3, 4, 6, 7]
    # fmt: on
    fruits = ["apple", "banana", "cherry", "date", "elder", "fig", "grape", "kiwi", "lime", "mango"]
    return Graph.from_edges(
        src,
        dst,
        weights=weights,
        times=times,
        node_data={
            "label": np.arange(10) % 3,
            "weight": np.arange(10, 0, -1) / 10,
            "stock": np.arange(10) * 7 % 10 + 10,
            "price": np.arange(10) * 0.25 + 0.5,
            "fruit": fruits,
        },
        edge_data={
            "label": np.arange(17) % 2,
            "crates": np.arange(17) % 5 + 1,
            "cost": np.arange(17) * 0.5,
            "by": ["road", "rail", "sea"] * 5 + ["road", "rail"],
        },
    )


def _shop() -> Graph:
    """Users buy items over ten days; every purchase is stored in reverse too."""
    users = [0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 0]
    items = [0, 1, 2, 0, 3, 0, 1, 4, 2, 3, 0, 0]
    days = [1, 2, 6, 2, 5, 3, 4, 9, 7, 8, 10, 9]
    ratings = [5, 3, 4, 4, 2, 5, 1, 3, 4, 5, 2, 5]
    return Graph.from_edges(
        {("user", "buys", "item"): (users, items), ("item", "rev_buys", "user"): (items, users)},
        times={"buys": days, "rev_buys": days},
        weights={"buys": ratings, "rev_buys": ratings},
        names={"user": [f"u{i}" for i in range(5)], "item": ["tea", "mug", "pot", "jam", "oat"]},
    )


def _from_networkx(generator: str) -> Graph:
    import networkx

    from workbench.io.readers import load

    return load(getattr(networkx, generator)())


def _power_law(num_nodes: int = 1000, num_edges: int | None = None, random_state: int = 0) -> Graph:
    """Both ends of each edge favor the same few nodes: degrees fall off with exponent 3."""
    nodes = read_whole(num_nodes, "num_nodes", least=1)
    count = 10 * nodes if num_edges is None else read_whole(num_edges, "num_edges")
    state = read_whole(random_state, "random_state")
    require_memory(24 * nodes + 64 * count, f"A graph of {nodes:,} nodes and {count:,} edges")
    by_rank = permutation(nodes, stream(state, Purpose.EXAMPLE, 0))
    key, edges = stream(state, Purpose.EXAMPLE, 1), np.arange(count)
    src, dst, weights = (uniform(key, edges, np.array([column])) for column in range(3))
    src, dst = (by_rank[(rolls * rolls * nodes).astype(np.int64)] for rolls in (src, dst))
    return Graph.from_edges(src, dst, num_nodes=nodes, weights=weights.astype(np.float32))


EXAMPLES: dict[str, Callable[..., Graph]] = {
    "tiny": _tiny,
    "karate": partial(_from_networkx, "karate_club_graph"),
    "les_miserables": partial(_from_networkx, "les_miserables_graph"),
    "florentine": partial(_from_networkx, "florentine_families_graph"),
    "shop": _shop,
    "power_law": _power_law,
}


def example(
    name: str = "tiny",
    *,
    num_nodes: int | None = None,
    num_edges: int | None = None,
    random_state: int | None = None,
) -> Graph:
    """Return a built-in graph.

    ``tiny`` is made for teaching: a hub, an isolated node, a self-loop, a parallel edge and every
    kind of attribute. ``shop`` has types and times. ``karate``, ``les_miserables`` and
    ``florentine`` come from networkx. ``power_law`` takes a size and a random state.

    >>> example("power_law", num_nodes=50)
    Graph(50 nodes, 500 edges, int64 ids)
    """
    name = one_of("name", name.replace("-", "_") if isinstance(name, str) else name, EXAMPLES)
    given = {"num_nodes": num_nodes, "num_edges": num_edges, "random_state": random_state}
    options = {option: value for option, value in given.items() if value is not None}
    if options and name != "power_law":
        message = f"The example {name!r} is fixed; only 'power_law' takes {next(iter(options))}."
        raise refusal("invalid-argument", message, argument=next(iter(options)))
    graph = EXAMPLES[name](**options)
    graph._origin = name
    return graph
