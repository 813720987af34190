from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.engine.plain_loops import sample_in_loops

nodes = st.integers(0, 5)


@given(
    edges=st.lists(st.tuples(nodes, nodes), min_size=10, max_size=50),
    seeds=st.lists(nodes, max_size=4),
    fanouts=st.lists(st.integers(-1, 4), min_size=1, max_size=3),
    state=st.integers(0, 2**64 - 1),
)
def test_the_loops_draw_what_the_engine_draws(edges, seeds, fanouts, state):
    graph = wb.Graph.from_edges(*zip(*edges, strict=True), num_nodes=6)
    sample = wb.sample(graph, seeds, fanouts, random_state=state)
    hops = [list(zip(hop.src.tolist(), hop.dst.tolist(), strict=True)) for hop in sample.hops]
    assert sample_in_loops(edges, seeds, fanouts, state) == (sample.node_ids.tolist(), hops)
