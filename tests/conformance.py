"""What every subclass of ``Loader`` promises. Each check takes a function that makes a loader.

The function must give the same right loader each time, with several batches and two hops.
"""

import random
import sys

import numpy as np

import workbench as wb
from workbench.job.loader import Loader, loader_of
from workbench.job.stopwatch import Stopwatch


def seed_everything():
    random.seed(1)
    np.random.seed(1)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(1)
    if dgl := sys.modules.get("dgl"):
        dgl.seed(1)


def random_states():
    torch = sys.modules.get("torch")
    numpy = np.random.get_state()  # noqa: NPY002
    return random.getstate(), numpy[1].tolist(), numpy[2], torch and torch.get_rng_state().tolist()


def seeds_of(sample):
    if sample.request.targets:
        return sorted(
            pair for ends in sample.request.targets.values() for pair in zip(*ends, strict=True)
        )
    return sorted((t, node) for t, ids in sample.request.seeds.items() for node in ids.tolist())


def it_is_recognized_also_in_a_wrapper(make):
    class Wrapper:
        def __init__(self, loader):
            self.loader = loader

        def __iter__(self):
            return iter(self.loader)

    own = make()
    kind = type(loader_of(own))
    assert kind is not Loader and type(loader_of(Wrapper(own))) is kind
    assert loader_of(wb.watch(own)).own is own and not kind.recognizes([1, 2])


def its_settings_are_read_without_a_draw(make):
    own, before = make(), random_states()
    loader = loader_of(own).hold_to()
    assert loader.graph.num_edges and not loader.refusals and random_states() == before


def its_batches_pass_the_audit(make):
    report = wb.audit_loader(make())
    assert report.ok and report.coverage["edges"] != "unchecked", report


def it_is_iterated_and_timed_without_a_trace(make):
    def next_epoch(look):
        seed_everything()
        loader = loader_of(own := make()).hold_to()
        look(loader)
        return [seeds_of(loader.read(batch)) for batch in own], random_states()

    def look(loader):
        assert len([*loader.batches()]) > 1 and next(loader.batches()) is not None
        assert wb.time_loader(loader.own, batches=1).seconds

    assert next_epoch(look) == next_epoch(lambda _: None)


def it_draws_the_seeds_that_it_is_asked_for(make):
    loader = loader_of(make()).hold_to()
    items, ends = np.array([2, 0]), loader.seeds.ends
    for fanouts in (None, [1], [1, 1, 1]):
        sample = loader.read(loader.draw(items, fanouts), fanouts)
        assert len(sample.hops) == len(fanouts or [0, 0])
        for node_type, ids in ends:
            assert np.isin(ids[items], sample.request.seeds[node_type]).all()


def its_stages_are_timed(make):
    stopwatch = Stopwatch()
    assert len([*loader_of(make()).timed(stopwatch)]) > 1 and stopwatch.lap()


CHECKS = [
    it_is_recognized_also_in_a_wrapper,
    its_settings_are_read_without_a_draw,
    its_batches_pass_the_audit,
    it_is_iterated_and_timed_without_a_trace,
    it_draws_the_seeds_that_it_is_asked_for,
    its_stages_are_timed,
]
