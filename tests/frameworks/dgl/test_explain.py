import subprocess
import sys

import pytest

import workbench as wb
from tests.errors.cases import CASES
from tests.frameworks.errors import cases_for, prove


@pytest.mark.parametrize("name", cases_for("dgl"))
def test_the_error_is_explained_and_each_fix_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prove(name, tmp_path)


def test_the_obvious_fix_alone_corrupts_the_blocks(tmp_path):
    """The fused sampler reads out of bounds, so it runs in a process of its own."""
    script = CASES["dgl-loop"].script.replace("np.arange(1000)", 'np.arange(1000, dtype="int32")')
    (tmp_path / "train.py").write_text(f"import torch\ntorch.set_num_threads(2)\n{script}")
    done = subprocess.run([sys.executable, tmp_path / "train.py"], capture_output=True, text=True)
    assert done.returncode != 0
    assert "(sources[u] == src[eids]).all()" in done.stderr


def test_with_no_source_the_variables_are_found_by_their_values():
    variables = {}
    with pytest.raises(Exception) as caught:
        exec(CASES["dgl-loop"].script, variables)
    found = wb.explain(caught.value)["id-dtype-mismatch"]
    assert "`train_nids` are int64, but the ids of `web` are int32" in found.message
    assert found.fixes[0].code == "web = web.long()"
    assert str(variables["web"].idtype) == "torch.int32"
