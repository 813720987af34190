from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_graphs():
    """A folder of public graph files with an expected.json, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "graphs"
    if not folder.is_dir():
        pytest.skip("no folder of real graph files beside the checkout")
    return folder


SLOW = ("tests/browser/", "tests/checks/sampler/test_zoo.py", "tests/course/test_lessons.py")
"""What ``make test`` leaves to ``make test-slow``: they start browsers, kernels or processes."""


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW):
        item.add_marker(pytest.mark.slow)
