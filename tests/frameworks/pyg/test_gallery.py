import pytest

from tests.frameworks.gallery import bugs_of, check_script


@pytest.mark.parametrize("name", bugs_of("PyG", "torch"))
def test_the_exported_script_shows_both_sides(name, tmp_path):
    check_script(name, tmp_path)
