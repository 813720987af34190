import pytest

import workbench as wb


@pytest.fixture
def write(tmp_path):
    """Write text or bytes exactly as given, and return the path."""

    def write(content, name="edges.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Load a file with this content."""
    return lambda content, name="edges.csv", **options: wb.load(write(content, name), **options)
