"""TGN's loaders: ``TemporalDataLoader``, and ``LastNeighborLoader``, which the loop calls."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.adapters.pyg.events import NeighborCall
from workbench.engine.parsing import read_request
from workbench.findings import Fix, finding
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array
from workbench.io.frameworks import converted
from workbench.job.batch.plan import Epoch, Plan
from workbench.registry import is_a


def read_loader(loader: Any) -> Plan:
    """``TemporalDataLoader`` cuts the events into stretches, in the order they are stored."""
    graph, notes = converted(loader.data), []
    times = graph.edge_set().times
    if times is not None and len(late := np.flatnonzero(times[:-1] > times[1:])):
        notes.append(
            finding(
                "future-edge",
                f"The events are not in order of time: event {late[0]} is later than the next.",
                cause="The loader does not sort them, so the memory holds later events when it "
                "predicts earlier ones.",
                fixes=[Fix("Sort them first", "data = data[data.t.argsort(stable=True)]")],
                edge_ids=late,
            )
        )
    request = replace(read_request(graph, like="pyg"), scheme="events")
    epoch = Epoch(partial="a batch does not name its events")
    return Plan(graph, loader.data, request, epoch, type(loader).__name__, notes=notes)


class ObservedNeighbors:
    """Stands for a ``LastNeighborLoader``, and tells from its calls which events are predicted."""

    def __init__(self, loader: Any, graph: Graph, on_batch: Callable[[Any], None]) -> None:
        self._loader, self._events, self._on_batch = loader, graph.edge_set(), on_batch
        self._asked: Any = ()
        self._unasked: tuple[int, Array] | None = None
        """The first id and the nodes of events that were inserted with no call for them before."""

    def __call__(self, n_id: Any) -> Any:
        result, now = self._loader(n_id), self._loader.cur_e_id
        self._asked = as_array(n_id)
        if self._unasked and self._unasked[0] < now:
            start, nodes = self._unasked
            coming = [ends[now : 2 * now - start] for ends in (self._events.src, self._events.dst)]
            is_for_coming = len(coming[0]) and np.isin(coming, self._asked).all()
            now = start if np.isin(nodes, self._asked).all() and not is_for_coming else now
        self._unasked = None
        self._on_batch(NeighborCall(n_id, now, result))
        return result

    def insert(self, src: Any, dst: Any) -> None:
        nodes = np.concatenate([as_array(src), as_array(dst)])
        was_asked = np.isin(nodes, self._asked).all()
        self._unasked = None if was_asked else (self._loader.cur_e_id, nodes)
        self._loader.insert(src, dst)


def observe(loader: Any, graph: Graph, on_batch: Callable[[Any], None]) -> Any:
    is_own = is_a(loader, "torch_geometric", "LastNeighborLoader")
    return ObservedNeighbors(loader, graph, on_batch) if is_own else None
