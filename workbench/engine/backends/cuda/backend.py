"""Find the plan that fits a request, run it, and copy the batch out of its buffers."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.backends.copies import copy_of
from workbench.engine.backends.cuda.hops import Hops
from workbench.engine.backends.cuda.plan import Given, Piece
from workbench.engine.batch import Batch, EdgeLists, NodeTable, Rows, fits_int32
from workbench.engine.pools import Pool
from workbench.engine.request import Request
from workbench.engine.strategies import require_valid_weights
from workbench.graph.arrays import Array, in_place
from workbench.graph.core import Graph
from workbench.graph.randomness import Purpose, stream

MOST_PLANS = 8
"""A graph keeps the plans that were used last."""
PER_THREAD_STREAM = 2
"""CUDA's handle for a stream that is another in each thread."""


class CudaBackend(ArrayBackend):
    """Draws in the graph's id dtype, so that torch can take the arrays as they are."""

    def __init__(self, xp: Any, graph: Graph) -> None:
        super().__init__("cupy", xp, np.int32 if fits_int32(graph) else np.int64)

    def draw_at_once(self, graph: Graph, request: Request) -> Batch | None:
        """Padding that is expanded and fanouts that types share are left to the array path."""
        if request.expands == "cells" or any(map(request.shares_fanout, range(len(request.hops)))):
            return None
        with self._drawn(graph, request) as hops:
            plan, groups = hops.plan, [*_node_groups(hops)]
            for step in (step for hop in hops.steps for step in hop.values()):
                rows, size = plan[step.rows.last] - plan[step.rows.first], plan[step.size]
                groups += [(step.frontier, rows)], [(step.indptr, rows + 1)]
                groups += [(step.neighbors, size)], [(step.edge_ids, size)]
            take = iter(plan.copy_out(groups, self._empty)).__next__
            seeds, *met = ({t: plan[size] for t, size in sizes.items()} for sizes in hops.met)
        nodes = {
            t: NodeTable(take(), seeds[t], take() if request.has_copies else None) for t in seeds
        }
        drawn = [{t: Rows(take(), take(), take(), take()) for t in hop} for hop in hops.steps]
        return Batch(nodes, tuple(drawn), request.direction, tuple(met))

    def edge_lists(
        self, graph: Graph, request: Request, empty: Callable[[int], tuple[Any, int]]
    ) -> EdgeLists:
        """Draw into the caller's arrays, all flat. ``empty`` returns one, and its address."""
        with self._drawn(graph, request) as hops:
            plan, groups, sizes = hops.plan, [*_node_groups(hops)], {}
            for t in graph.edge_types:
                steps = [(hop[t], plan[hop[t].size]) for hop in hops.steps]
                groups.append(
                    [(s.neighbors, n) for s, n in steps] + [(s.centers, n) for s, n in steps]
                )
                groups.append([(step.edge_ids, n) for step, n in steps])
                sizes[t] = [n for _, n in steps]
            take = iter(plan.copy_out(groups, empty)).__next__
            met = {t: [plan[counts[t]] for counts in hops.met] for t in hops.tables}
        nodes = {t: (take(), take() if request.has_copies else None) for t in met}
        return EdgeLists(nodes, {t: (take(), take()) for t in sizes}, met, sizes)

    def _empty(self, length: int) -> tuple[Array, int]:
        array = self.xp.empty(length, dtype=self.dtype)
        return array, array.data.ptr

    @contextmanager
    def _drawn(self, graph: Graph, request: Request) -> Iterator[Hops]:
        """While a plan is in use it is out of the graph's hands, so no two threads share one."""
        with self.xp.cuda.Device(graph.gpu):
            given = self._given(graph, request)
            plans: dict[Hashable, Hops] = copy_of([graph], "plans", dict)
            shape = self._place(), _rules(request), *given.rooms.items()
            if hops := plans.pop(shape, None):
                hops.plan.replay(given)
            else:
                hops = Hops(self, graph, request, given)
            hops.plan.read_sizes()
            if hops.plan[hops.plan.fault]:
                _refuse_faults(graph, request)
            yield hops
            if hops.plan.is_replayable:
                plans[shape] = hops
                for oldest in [*plans][:-MOST_PLANS]:
                    plans.pop(oldest, None)

    def _place(self) -> Hashable:
        """A plan serves one stream, whose order keeps a draw behind the copy of the one before."""
        handle = self.xp.cuda.get_current_stream().ptr
        thread = threading.get_ident() if handle == PER_THREAD_STREAM else None
        return self.xp.cuda.runtime.getDevice(), handle, thread

    def _given(self, graph: Graph, request: Request) -> Given:
        key = stream(request.random_state, Purpose.NEIGHBORS)
        numbers: dict[Hashable, int] = {"key": key - (key >> 63 << 64)}  # the same bits, signed
        arrays: dict[Hashable, Array] = {}
        first_root = 0
        for node_type, seeds in in_place(request.seeds).items():
            arrays["seeds", node_type], numbers["root", node_type] = seeds, first_root
            first_root += len(seeds)
        if request.seed_times is not None or request.excluded or request.exclude_ids:
            for edge_type in dict.fromkeys(t for hop in request.hops for t in hop):
                limits = Pool((graph.edge_sets[edge_type].in_place,), request, self).filter
                if limits.time_limits is not None:
                    arrays["time limits", edge_type] = limits.time_limits
                if limits.excluded is not None:
                    arrays["excluded", edge_type] = limits.excluded
        return Given(numbers, arrays)


def _rules(request: Request) -> Hashable:
    """Return all that a plan reads of a request, beside what it is ``Given``."""
    return (
        request.convention.name,
        request.expands,
        request.direction,
        request.strategy,
        request.replace,
        request.has_copies,
        request.newest_only,
        request.in_index_order,
        request.rereads_weights,
        *(tuple(hop.items()) for hop in request.hops),
    )


def _node_groups(hops: Hops) -> Iterator[list[Piece]]:
    for table in hops.tables.values():
        for buffer in (table.ids, table.roots):
            if buffer is not None:
                yield [(buffer, hops.plan[table.count])]


def _refuse_faults(graph: Graph, request: Request) -> None:
    """The device has only seen that something is wrong. The host's own checks say what."""
    dict(request.seeds)
    for edges in graph.edge_sets.values() if request.rereads_weights else ():
        require_valid_weights(edges.in_place, request)
