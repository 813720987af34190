from dataclasses import replace

import pytest
from hypothesis import given, settings

from tests.engine.backends.cases import random_case, states
from workbench.engine.backends.dispatch import NUMPY
from workbench.engine.conventions import conventions
from workbench.engine.hop_loop import draw


@pytest.mark.parametrize("like", conventions())
@settings(max_examples=20)
@given(state=states)
def test_the_engines_node_counts_are_those_that_the_rows_imply(like, state):
    batch = draw(*random_case(state, like, "uniform"), NUMPY)
    places = [(hop, node_type) for hop in range(len(batch.hops)) for node_type in batch.nodes]
    derived = replace(batch, met=())
    assert [batch.known_after(*p) for p in places] == [derived.known_after(*p) for p in places]
