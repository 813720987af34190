"""``profile``: run an epoch, here or on workers, and count what its fanouts cost."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from workbench.engine.drawing import as_graph
from workbench.engine.parsing import read_request
from workbench.engine.request import Request
from workbench.engine.schemes.table import require_drawable
from workbench.findings import refusal
from workbench.graph.core import Graph
from workbench.graph.randomness import read_whole
from workbench.graph.store import store_of
from workbench.pipeline.costs import Profile, Totals
from workbench.pipeline.counting import BatchJob, count_batches
from workbench.pipeline.stages import batch_state, epoch_order
from workbench.registry import is_a

MAX_TASKS = 32
"""An epoch is cut into at most this many runs of batches. The cut does not change the result."""


def profile(
    graph: Graph,
    seeds: Any,
    fanouts: Any,
    *,
    scheme: str = "rows",
    like: str | None = None,
    batch_size: int = 1024,
    executor: Any = None,
    strategy: str | None = None,
    replace: bool | None = None,
    direction: str | None = None,
    feature_bytes: int | None = None,
    random_state: int = 0,
    backend: str = "auto",
) -> Profile:
    """Sample one shuffled epoch, and return what it costs. The result shows a table and a plot.

    Args:
        fanouts: As for ``sample``, or a list of several such settings to compare.
        executor: A ``concurrent.futures`` executor or a Dask client. Each worker maps the graph's
            store; a graph that has none is saved to a temporary one. The result is the same.
        feature_bytes: The size of one node's features; by default, that of its numeric columns.

    The other arguments are those of ``sample``.

    >>> star = Graph.from_edges([1, 2, 3, 4], [0, 0, 0, 0])
    >>> profile(star, [0], [[1], [3]]).table["never reached"].tolist()
    [3, 1]
    """
    graph, like = as_graph(graph, like)
    size = read_whole(batch_size, "batch_size", least=1)
    if feature_bytes is not None:
        feature_bytes = read_whole(feature_bytes, "feature_bytes")
    options: dict[str, Any] = {"like": like, "strategy": strategy, "replace": replace}
    options |= {"scheme": scheme, "direction": direction, "random_state": random_state}
    settings = read_settings(fanouts)
    seeds = list(seeds) if isinstance(seeds, Iterator) else seeds
    requests = [read_request(graph, seeds, setting, **options) for setting in settings]
    for request in requests:
        require_drawable(graph, request)
    jobs = _jobs(requests[0], size)
    totals = [Totals(graph) for _ in settings]
    with _workers(executor, graph) as (run, shared):
        parts = run(partial(count_batches, shared, settings, {**options, "backend": backend}), jobs)
        for part in tqdm(parts, "Profiling", len(jobs), delay=2, leave=False, unit="task"):
            for total, counted in zip(totals, part, strict=True):
                total.add(counted)
    costs = [total.cost(s, feature_bytes) for total, s in zip(totals, settings, strict=True)]
    return Profile(costs, requests[0].convention.name, size, scheme)


def read_settings(fanouts: Any) -> list[Any]:
    """Tell a list of settings from one setting, whose entries are numbers or dicts of numbers."""

    def is_setting(entry: Any) -> bool:
        first = next(iter(entry.values()), 0) if isinstance(entry, Mapping) else entry
        return isinstance(first, list | tuple) or len(getattr(first, "shape", ())) == 1

    fanouts = fanouts.tolist() if hasattr(fanouts, "tolist") else fanouts
    fanouts = list(fanouts) if isinstance(fanouts, Iterator | tuple) else fanouts
    if isinstance(fanouts, list) and fanouts and all(map(is_setting, fanouts)):
        return [entry.tolist() if hasattr(entry, "tolist") else entry for entry in fanouts]
    return [fanouts]


def _jobs(request: Request, size: int) -> list[list[BatchJob]]:
    """Shuffle and batch the seeds just as a pipeline does in its first epoch."""
    types, counts = list(request.seeds), [len(ids) for ids in request.seeds.values()]
    if not sum(counts):
        raise refusal("invalid-argument", "seeds is empty, so there is no epoch.", argument="seeds")
    order = epoch_order(sum(counts), request.random_state, epoch=0)
    ids = np.concatenate([*request.seeds.values()])[order]
    kinds = np.repeat(np.arange(len(types)), counts)[order]
    jobs = []
    for number, start in enumerate(range(0, len(ids), size)):
        some, of = ids[start : start + size], kinds[start : start + size]
        seeds = {types[kind]: some[of == kind] for kind in dict.fromkeys(of.tolist())}
        jobs.append(BatchJob(seeds, batch_state(request.random_state, 0, number)))
    cuts: Sequence[int] = np.linspace(
        0, len(jobs), min(len(jobs), MAX_TASKS) + 1, dtype=int
    ).tolist()
    return [jobs[start:stop] for start, stop in pairwise(cuts)]


@contextmanager
def _workers(executor: Any, graph: Graph) -> Iterator[tuple[Any, Graph | Path]]:
    """Yield a ``map``, and the graph in the form that its workers can reach."""
    if is_a(executor, "distributed", "Client"):
        executor = executor.get_executor(pure=False)  # Dask reruns the tasks of a lost worker
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        yield map if executor is None else executor.map, graph
    elif not isinstance(executor, Executor):
        message = f"executor is {executor!r}, but must be an Executor or a Dask client."
        raise refusal("invalid-argument", message, argument="executor")
    elif store := store_of(graph):
        yield executor.map, store.resolve()
    else:
        with TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True) as folder:
            graph.save(store := Path(folder, "graph.wbg"))
            yield executor.map, store
