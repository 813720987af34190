import pytest

import workbench as wb
from tests import conformance


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_a_pipeline_conforms(check):
    seeds = wb.Pipeline.from_seeds
    check(lambda: seeds(range(12)).shuffle().batch(4).sample(wb.example("karate"), [2, 2]))
