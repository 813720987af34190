"""``sample``: the engine's front door."""

from typing import Any

from workbench.graph import Graph
from workbench.registry import convention_of
from workbench.sampling.advice import advise
from workbench.sampling.backends import pick_backend
from workbench.sampling.engine import draw
from workbench.sampling.parsing import read_request
from workbench.sampling.request import Request
from workbench.sampling.result import Sample


def sample(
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
    backend: str = "auto",
) -> Sample:
    """Draw the neighborhood of ``seeds``. The same arguments always give the same sample.

    Args:
        graph: A ``Graph``, or anything that ``load`` takes.
        seeds: Node ids or a bool mask; on a typed graph, a dict of them by node type.
        fanouts: The list as the user of ``like`` would type it. -1 takes every edge, 0 none.
            By edge type, a list of dicts or a dict of lists.
        like: ``"default"``, ``"dgl"``, ``"graphbolt"``, ``"pyg"`` or ``"graphlearn"``.
            It sets every option left out.
        strategy: ``"uniform"``, ``"weighted"``, ``"degree"``, ``"topk"`` or ``"recent"``.
        replace: Whether a row may draw one edge twice. ``topk`` and ``recent`` never do.
        direction: Follow ``"in"`` or ``"out"`` edges.
        seed_times: One time per seed, which bounds the edges of all its hops.
        exclude: ``(src, dst)`` pairs that are never drawn, or a dict of them by edge type.
        random_state: A whole number that fixes the draw.
        backend: ``"auto"``, ``"numpy"``, ``"numba"`` or ``"cupy"``.

    >>> graph = Graph.from_edges([1, 2, 3], [0, 0, 1])
    >>> [hop.src.tolist() for hop in sample(graph, [0], [2, 2], like="pyg").hops]
    [[1, 2], [3]]
    """
    graph, like = as_graph(graph, like)
    request = read_request(
        graph,
        seeds,
        fanouts,
        like=like,
        strategy=strategy,
        replace=replace,
        direction=direction,
        seed_times=seed_times,
        exclude=exclude,
        random_state=random_state,
    )
    return draw_sample(graph, request, backend)


def draw_sample(graph: Graph, request: Request, backend: str) -> Sample:
    """Draw a request that has been read."""
    engine = pick_backend(backend, graph, request)
    return Sample(graph, request, draw(graph, request, engine), advise, engine.name)


def as_graph(source: Any, like: str | None = None) -> tuple[Graph, str | None]:
    """Load what is not a ``Graph`` yet. Left out, ``like`` follows a framework's own object."""
    if isinstance(source, Graph):
        return source, like
    from workbench.readers.loading import load  # it brings pyarrow, which a draw does not need

    return load(source), like or convention_of(source)
