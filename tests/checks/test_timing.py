"""``time_loader``, on a clock that moves only when a test says so."""

import numpy as np
import pytest

import workbench as wb
from tests.support import refused
from workbench.job import stopwatch
from workbench.measure.timing import LoaderTimes
from workbench.pipeline import stages


@pytest.fixture
def spend(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now[0])

    def spend(seconds, result=None):
        now[0] += seconds
        return result

    return spend


def pipeline(count=12):
    return wb.Pipeline.from_seeds(range(count)).batch(2).sample(wb.example("karate"), [2])


def test_each_moment_goes_to_one_stage(spend, monkeypatch):
    monkeypatch.setattr(stages, "sample", lambda *a, **k: spend(0.002, wb.sample(*a, **k)))
    loader = pipeline().map(lambda batch: spend(0.005, batch))
    times = wb.time_loader(loader, model=lambda batch: spend(0.001), loss=lambda *_: spend(0.002))
    expected = {"loading": 0, "sampling": 2, "transform": 5, "forward": 3}
    assert times.table["ms"].to_dict() == pytest.approx(expected)
    assert times.table["share"].sum() == pytest.approx(1) and len(times.laps) == 5
    assert times.bottleneck == "transform" and "whole graph" in times.remedy
    assert "10.0 ms" in repr(times) and "<img" in times._repr_html_()
    assert [bar.get_width() for bar in times.plot().axes[0].patches] == pytest.approx([0, 2, 5, 3])


def test_a_slow_start_is_told_apart_and_a_rare_stall_is_not_lost(spend):
    times = wb.time_loader(spend(seconds) for seconds in (9, 0, 0, 0.4, 0))
    assert times.seconds == pytest.approx({"loading": 0.1})
    assert "The first batch took 9.00 s" in repr(times)


def test_the_loader_and_the_generators_stay_as_they_were():
    loader, twin = (wb.Pipeline.from_seeds(range(9)).shuffle().batch(9) for _ in range(2))
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    times = wb.time_loader(wb.watch(loader), model=lambda _: np.random.rand())  # noqa: NPY002
    assert len(times.laps) == 1 and (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert next(iter(loader)).tolist() == next(iter(twin)).tolist()


@pytest.mark.parametrize(
    ("wait", "bottleneck"), [(0.001, "backward"), (0.02, "sampling"), (0.2, "workers")]
)
def test_a_stage_that_workers_hide_is_no_bottleneck(wait, bottleneck):
    step = {"forward": 0.004, "backward": 0.006}
    lap = {"sampling": 0.05, **step}
    assert LoaderTimes(lap, [lap], [{"loading": wait, **step}], 8, None).bottleneck == bottleneck


def test_bad_arguments_are_refused():
    assert len(wb.time_loader(pipeline(), batches=9).laps) == 9
    for loader, options in [
        ([], {}),
        (7, {}),
        ("cora", {}),
        ([1], {"batches": 0}),
        ([1], {"loss": max}),
    ]:
        refused("invalid-argument", wb.time_loader, loader, **options)
