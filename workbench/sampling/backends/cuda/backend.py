"""Find the plan that fits a request, run it, and copy the batch out of its buffers."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from workbench.graph import Graph
from workbench.graph.arrays import Array
from workbench.graph.counters import Purpose, stream
from workbench.graph.gpu import in_place
from workbench.sampling.backends.arrays import ArrayBackend
from workbench.sampling.backends.copies import copy_of
from workbench.sampling.backends.cuda.plan import Given, Piece, Plan
from workbench.sampling.batch import Batch, EdgeLists, NodeTable, Rows
from workbench.sampling.pools import Pool
from workbench.sampling.request import Request
from workbench.sampling.strategies import require_valid_weights

MOST_PLANS = 8
"""A graph keeps the plans that were used last."""
PER_THREAD_STREAM = 2
"""CUDA's handle for a stream that is another in each thread."""


class CudaBackend(ArrayBackend):
    """Draws in the graph's id dtype, so that torch can take the arrays as they are."""

    def __init__(self, xp: Any, graph: Graph) -> None:
        narrow = graph.id_dtype.itemsize < 8 and graph.num_edges < 2**31
        super().__init__("cupy", xp, np.int32 if narrow else np.int64)

    def draw_at_once(self, graph: Graph, request: Request) -> Batch | None:
        """Padding that is expanded and fanouts that types share are left to the array path."""
        if request.expands == "cells" or any(map(request.shares_fanout, range(len(request.hops)))):
            return None
        with self._drawn(graph, request) as plan:
            groups = [*_node_groups(plan)]
            for step in (step for hop in plan.hops for step in hop.values()):
                rows, size = plan[step.rows.last] - plan[step.rows.first], plan[step.size]
                groups += [Piece(step.frontier, rows)], [Piece(step.indptr, rows + 1)]
                groups += [Piece(step.neighbors, size)], [Piece(step.edge_ids, size)]
            take = iter(plan.copy_out(groups, self._empty)).__next__
            seeds, *met = ({t: plan[size] for t, size in sizes.items()} for sizes in plan.met)
            nodes = {
                t: NodeTable(take(), seeds[t], take() if request.has_copies else None)
                for t in seeds
            }
            hops = [{t: Rows(take(), take(), take(), take()) for t in hop} for hop in plan.hops]
        return Batch(nodes, tuple(hops), request.direction, tuple(met))

    def edge_lists(
        self, graph: Graph, request: Request, empty: Callable[[int], tuple[Any, int]]
    ) -> EdgeLists:
        """Draw into the caller's flat arrays. ``empty`` gives one of ``dtype``, and its address."""
        with self._drawn(graph, request) as plan:
            steps = {t: [hop[t] for hop in plan.hops] for t in graph.edge_types}
            groups = [*_node_groups(plan)]
            for own in steps.values():
                neighbors = [Piece(step.neighbors, plan[step.size]) for step in own]
                groups.append(neighbors + [Piece(step.centers, plan[step.size]) for step in own])
                groups.append([Piece(step.edge_ids, plan[step.size]) for step in own])
            take = iter(plan.copy_out(groups, empty)).__next__
            return EdgeLists(
                {t: (take(), take() if request.has_copies else None) for t in plan.tables},
                {t: (take(), take()) for t in steps},
                {t: [plan[sizes[t]] for sizes in plan.met] for t in plan.tables},
                {t: [plan[step.size] for step in own] for t, own in steps.items()},
            )

    def _empty(self, length: int) -> tuple[Array, int]:
        array = self.xp.empty(length, dtype=self.dtype)
        return array, array.data.ptr

    @contextmanager
    def _drawn(self, graph: Graph, request: Request) -> Iterator[Plan]:
        """While a plan is in use it is out of the graph's hands, so no two threads share one."""
        with self.xp.cuda.Device(graph.gpu):
            given = self._given(graph, request)
            plans: dict[Hashable, Plan] = copy_of([graph], "plans", dict)
            shape = self._place(), _rules(request), *given.rooms.items()
            if plan := plans.pop(shape, None):
                plan.replay(given)
            else:
                plan = Plan(self, graph, request, given)
            if plan.has_fault:
                _refuse_faults(graph, request)
            yield plan
            if plan.is_replayable:
                plans[shape] = plan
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


def _node_groups(plan: Plan) -> Iterator[list[Piece]]:
    for table in plan.tables.values():
        yield [Piece(table.ids, plan[table.count])]
        if table.roots is not None:
            yield [Piece(table.roots, plan[table.count])]


def _refuse_faults(graph: Graph, request: Request) -> None:
    """The device has only seen that something is wrong. The host's own checks say what."""
    dict(request.seeds)
    for edges in graph.edge_sets.values() if request.rereads_weights else ():
        require_valid_weights(edges.in_place, request)
