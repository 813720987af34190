import pytest

from tests.frameworks.errors import cases_for, prove


@pytest.mark.parametrize("name", cases_for("pyg"))
def test_the_error_is_explained_and_each_fix_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prove(name, tmp_path)
