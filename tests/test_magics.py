import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import workbench as wb
from workbench import magics

FAILS = "raise ValueError('The data pipeline is not a tree (i.e., one node has 2 consumers)')"


@pytest.fixture
def shown(monkeypatch):
    displayed = []
    monkeypatch.setattr(magics, "display", displayed.append)
    return displayed


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell("%load_ext workbench")
    return lambda cell: shell.run_cell(cell, store_history=True)


def test_the_explanation_follows_the_traceback_and_reads_earlier_cells(run, shown, capsys):
    run("# The input\ndef build(ds):\n    ds.batch(32)")
    result = run(FAILS)
    assert type(result.error_in_exec) is ValueError
    assert "Traceback" in capsys.readouterr().out
    (report,) = shown
    assert report["discarded-stage"].evidence.source == ("Cell In[1]", 3, "ds.batch(32)")


def test_other_errors_get_nothing(run, shown):
    run("1 / 0")
    run("def")
    run("import workbench as wb; wb.example('missing')")
    assert shown == []


def test_reloading_explains_once_and_unloading_stops(run, shown):
    run("%reload_ext workbench")
    run(FAILS)
    run("%unload_ext workbench")
    run(FAILS)
    assert len(shown) == 1
    assert not run("%workbench").success


def test_the_magic_opens_the_screen_on_a_variable(run, shown, capsys):
    run("import workbench as wb; mine = wb.example('tiny')")
    run("%workbench mine")
    (bench,) = shown
    assert isinstance(bench, wb.Workbench)
    assert bench.sample.graph.num_nodes == wb.example("tiny").num_nodes
    bench.close()
    run("%workbench missing")
    assert "takes a graph" in capsys.readouterr().err
