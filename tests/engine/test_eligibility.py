import numpy as np
import pytest
from hypothesis import given, settings

from tests.engine.backends.cases import random_case, states
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.hop_loop import Pool, competing


@pytest.mark.parametrize("like", ["pyg", "graphbolt"])
@settings(max_examples=40)
@given(state=states)
def test_a_row_may_draw_its_edges_that_are_early_enough_and_not_excluded(like, state):
    graph, request = random_case(state, like, "uniform")
    way, times = request.direction, request.seed_times
    deadlines = [np.inf] if times is None else np.concatenate(list(times.values()))[:3]
    for members in competing(graph, request, 0):
        allowed = np.concatenate([not_excluded(member, request) for member in members])
        pool = Pool(members, request, NUMPY)
        for root, deadline in enumerate(deadlines):
            early = pool.edges.times < deadline + request.convention.includes_seed_time
            eligible = pool.filter.eligible(np.array([0]), np.array([root]))
            slots = eligible.slots(0, np.arange(eligible.counts[0]))
            expected = np.flatnonzero(allowed & early & (pool.edges.ends(way)[0] == 0))
            assert sorted(eligible.index.edge_ids[slots]) == expected.tolist()


def not_excluded(edges, request):
    pairs = set(zip(*request.exclude.get(edges.type, ([], [])), strict=True))
    kept = np.array([pair not in pairs for pair in zip(edges.src, edges.dst, strict=True)], bool)
    kept[request.exclude_ids.get(edges.type, [])] = False
    return kept
