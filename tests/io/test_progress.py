from importlib import import_module

import pytest
from tqdm import auto, notebook

from workbench import _progress


@pytest.fixture
def bars(monkeypatch):
    """The widgets of the bars that a notebook would show."""
    import_module("ipykernel")
    shown = []

    def make(**options):
        bar = notebook.tqdm(display=False, **options)
        shown.append(bar.container)
        return bar

    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(auto, "tqdm", make)
    return shown


def test_a_job_that_needs_fewer_steps_than_planned_leaves_no_bar(bars):
    with _progress.meter("Auditing", 13, "step") as advance:
        advance(11)
    [box] = bars
    assert box.comm is None and box.children[1].bar_style != "danger"


def test_a_job_that_fails_leaves_its_bar_in_red(bars):
    with pytest.raises(KeyError), _progress.meter("Auditing", 13, "step") as advance:
        advance(11)
        raise KeyError
    [box] = bars
    assert box.children[1].bar_style == "danger"
    box.close()
