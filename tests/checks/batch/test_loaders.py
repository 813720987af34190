"""``watch`` and ``audit_loader`` on samples. The frameworks' loaders are in tests/frameworks."""

import subprocess
import sys

import pytest

import workbench as wb
from tests.checks.batch.support import clean, only
from tests.support import refused
from workbench.checks.batch import table
from workbench.checks.table import Check

TINY = wb.example("tiny")


def batches(*rows):
    return [wb.as_sample(TINY, [{0: row}], fanouts=[1]) for row in rows]


def test_watch_yields_the_same_objects_and_keeps_the_first_bad_one():
    loader = batches([1], [9], [2], [8])
    watched = wb.watch(loader)
    with pytest.warns(UserWarning, match="phantom-edge") as caught:
        assert all(ours is theirs for ours, theirs in zip(watched, loader, strict=True))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert watched.bad_batch is loader[1] and watched.bad_sample.node_ids.tolist() == [0, 9]
    details = only("phantom-edge", watched.report).evidence.details
    assert (details["batch"], details["batches"], len(watched)) == (1, 2, 4)
    assert "phantom-edge" in repr(watched) and "phantom-edge" in watched._repr_html_()


def test_every_nth_counts_across_epochs():
    watched = wb.watch(batches([1], [9], [2]), every=2)
    list(watched)
    assert "2 batches" in clean(watched.report).checked and watched.bad_batch is None
    with pytest.warns(UserWarning, match="phantom-edge"):
        list(watched)


def test_only_the_first_batches():
    assert "2 batches" in clean(wb.audit_loader(iter(batches([1], [2], [9])), batches=2)).checked


def test_a_pipeline():
    pipe = wb.Pipeline.from_seeds(range(10)).batch(4).sample(TINY, [-1], backend="numpy")
    assert "3 batches" in clean(wb.audit_loader(pipe)).checked
    only("held-out-leak", wb.audit_loader(pipe, held_out=([0], [7])))


def test_a_loader_that_raises():
    def failing():
        yield from batches([1])
        raise KeyError("label")

    assert "KeyError" in only("sampler-crashed", wb.audit_loader(failing())).message
    with pytest.raises(KeyError):
        list(wb.watch(failing()))


def test_a_failure_of_ours_is_a_finding_and_training_goes_on(monkeypatch):
    def broken(audit):
        raise ZeroDivisionError("ours")

    monkeypatch.setattr(table, "CHECKS", [Check(broken, "edges", "", "")])
    watched = wb.watch(loader := batches([1], [2]))
    with pytest.warns(UserWarning, match="limit of the workbench") as caught:
        assert list(watched) == loader
    assert len(caught) == 1 and watched.bad_batch is None and "0 batches" in watched.report.checked
    assert "in broken" in only("unsupported-loader", watched.report).evidence.details["error"]


def test_what_is_no_loader():
    only("unsupported-loader", wb.audit_loader([1, 2]))
    only("invalid-argument", wb.audit_loader(None))
    only("invalid-argument", wb.audit_loader([], batches=0))
    refused("invalid-argument", wb.watch, [], every=0)


@pytest.mark.parametrize("empty", [list, lambda: iter([])])
def test_an_empty_loader_is_an_error(empty):
    assert "nothing was audited" in only("invalid-argument", wb.audit_loader(empty())).message
    with pytest.warns(UserWarning, match="nothing was audited"):
        list(wb.watch(empty()))


def test_a_program_that_ends_in_mid_epoch_ends_quietly():
    script = """
import os, sys, workbench as wb
tiny = wb.example("tiny")
epoch = iter(wb.watch([wb.sample(tiny, [0], [1])] * 2, graph=tiny))
next(epoch)
os.kept = epoch, [*sys.modules.values()]  # so that it outlives the names of our modules
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_watched_loader_keeps_its_own_private_names():
    class Own:
        def __init__(self):
            self._name, self._real = "mine", batches([1])

        def _run(self):
            return iter(self._real)

        def __iter__(self):
            return self._run()

    watched = wb.watch(Own())
    assert isinstance(watched, Own) and watched._name == "mine" and len([*watched._run()]) == 1
    assert len([*watched]) == 1 and "1 batch" in clean(watched.report).checked
