import os
from pathlib import Path

import nbformat
import pytest

from tests.support import refused
from workbench.cli import plan


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    return here


def run(starter):
    """Run the notebook's cell where its kernel would, and return the workbench."""
    notebook = nbformat.read(starter.path, as_version=4)
    nbformat.validate(notebook)
    os.chdir(starter.path.parent)
    exec(notebook.cells[0].source, names := {})
    return names["bench"]


def test_it_serves_this_folder_on_loopback(folder):
    root, starter, options = plan([])
    assert (root, starter.path) == (folder, folder / "workbench.ipynb")
    assert "--ip=127.0.0.1" in options
    assert run(starter).graph.num_nodes == 34


def test_its_own_notebook_is_reopened_with_the_work_in_it():
    path = plan([]).starter.path
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("my work"))
    nbformat.write(notebook, path)
    before = path.read_bytes()
    assert plan([]).starter.path == path
    assert path.read_bytes() == before


def test_other_files_of_that_name_are_passed_over(folder):
    (folder / "workbench.ipynb").write_text("mine")
    (folder / "workbench-2.ipynb").mkdir()
    assert plan([]).starter.path.name == "workbench-3.ipynb"
    assert (folder / "workbench.ipynb").read_text() == "mine"


@pytest.mark.parametrize(
    "name", ["edges.csv", "karate", "it's {a} $b.csv", "图.csv", ".hidden", "../outside.csv"]
)
def test_the_notebook_opens_the_file(name):
    Path(name).write_text("0,1\n1,2\n")
    assert run(plan([name]).starter).graph.num_edges == 2


def test_two_files_with_one_stem_get_two_notebooks():
    for name in ("cora.cites", "cora.content"):
        Path(name).touch()
    paths = [plan([name]).starter.path.name for name in ("cora.cites", "cora.content")]
    assert paths == ["workbench-cora.ipynb", "workbench-cora-2.ipynb"]


def test_an_example_opens_by_name():
    assert run(plan(["tiny"]).starter).graph.num_nodes == 10


def test_a_notebook_is_opened_but_not_run(folder, tmp_path):
    (tmp_path / "theirs.ipynb").write_text("{}")
    root, starter, _ = plan(["../theirs.ipynb"])
    assert (root, starter) == (tmp_path, (tmp_path / "theirs.ipynb", None))
    assert not list(folder.iterdir())


def test_other_options_go_to_jupyterlab():
    _, starter, options = plan(["--port", "9000", "--no-browser", "tiny", "--log-level", "WARN"])
    assert options[-3:] == ["--port=9000", "--no-browser", "--log-level=WARN"]
    assert '"tiny"' in starter.code


def test_the_notebook_goes_to_the_folder_that_is_served(folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    (folder / "edges.csv").write_text("0,1\n")
    root, starter, _ = plan(["edges.csv", "--notebook-dir", str(other)])
    assert root == starter.path.parent == other
    assert run(starter).graph.num_edges == 1


def test_a_read_only_folder_is_left_for_jupyters_own(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(os, "access", lambda path, mode: path != folder)  # root may write anywhere
    assert plan([]).starter.path == tmp_path / "data" / "workbench" / "workbench.ipynb"


def test_a_refusal_writes_nothing(folder):
    assert "'lessons'" in refused("unreadable-file", plan, ["lesons"]).cause
    refused("invalid-argument", plan, ["tiny", "karate"])
    assert not list(folder.iterdir())
