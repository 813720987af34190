"""These tests need a GPU and CuPy, but no Jupyter: ``python -m pytest tests/gpu``."""

import pytest

import workbench as wb
from workbench.sampling.backends import pick_backend


@pytest.fixture(scope="session", autouse=True)
def cupy():
    try:
        return pick_backend("cupy", wb.Graph.from_edges([0], [0])).xp
    except wb.WorkbenchError as error:
        pytest.skip(error.report[0].message)
