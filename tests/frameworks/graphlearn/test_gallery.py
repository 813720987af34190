"""GraphLearn's Python cannot import the workbench, so this runs in one that can."""

import pytest

from tests.frameworks.gallery import bugs_of, check_script
from tests.frameworks.run import HOME


@pytest.mark.parametrize("name", bugs_of("GraphLearn"))
def test_the_exported_script_shows_both_sides(name, tmp_path):
    check_script(name, tmp_path, HOME / "graphlearn/bin/python")
