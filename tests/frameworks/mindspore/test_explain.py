import pytest
from IPython.core.interactiveshell import InteractiveShell

import workbench as wb
from tests.frameworks.errors import cases_for, prove


@pytest.mark.parametrize("name", cases_for("mindspore"))
def test_the_error_is_explained_and_each_fix_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prove(name, tmp_path)


def explained_cells(*cells):
    shell = InteractiveShell()
    results = [shell.run_cell(cell, store_history=True) for cell in cells]
    return wb.explain(results[-1].error_in_exec)


SOURCE = "import mindspore.dataset as D\ndata = D.NumpySlicesDataset([1, 2, 3, 4])"


def test_a_cell_run_twice_is_named():
    found = explained_cells(SOURCE, "b = data.batch(2)", "b = data.batch(2)", "list(b)")
    assert "in Cell In[2] and `data.batch(2)` in Cell In[3]" in found["multiple-consumers"].message


def test_a_stage_discarded_in_an_earlier_cell_is_named():
    found = explained_cells(SOURCE, "data.batch(2)", "data = data.shuffle(2)", "list(data)")
    assert found["discarded-stage"].evidence.source == ("Cell In[2]", 1, "data.batch(2)")


def test_with_no_source_the_dataset_is_found_by_its_consumers_and_left_alone():
    variables = {}
    with pytest.raises(ValueError) as caught:
        exec(f"{SOURCE}\ndata.batch(2)\nlist(data.repeat(2))", variables)
    before = {**vars(variables["data"]), "parent": list(variables["data"].parent)}
    assert "`data`" in wb.explain(caught.value)["discarded-stage"].message
    assert vars(variables["data"]) == before
