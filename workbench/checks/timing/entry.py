"""``time_loader``."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any

from workbench._progress import meter
from workbench.checks.loaders.following import length_of
from workbench.checks.loaders.reference import require_iterable, training_loader
from workbench.checks.loaders.watching import Watcher
from workbench.checks.models.calling import Preference, call_model, placed_for
from workbench.checks.models.model import Model, read_model, require_function
from workbench.checks.models.probing import random_state_borrowed
from workbench.checks.timing.result import Lap, LoaderTimes
from workbench.findings import WorkbenchError, refusal
from workbench.graph.randomness import read_whole
from workbench.io.frameworks import members_of
from workbench.job.batch.plan import unwrapped
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.stopwatch import (
    BACKWARD,
    COPYING,
    FORWARD,
    LOADING,
    Stopwatch,
    TimedLoader,
    timed_pipeline,
)
from workbench.registry import ask, is_a

BATCHES, SECONDS = 20, 10
"""Unless told a number, it stops at whichever comes first."""


def time_loader(
    loader: Any,
    *,
    model: Any = None,
    forward: Callable[[Any, Any], Any] | None = None,
    loss: Callable[[Any, Any], Any] | None = None,
    batches: int | None = None,
) -> LoaderTimes:
    """Split a batch's time into sampling, gathering, transform, forward and backward.

    The result has a ``table`` and a ``plot()``, and names the ``bottleneck`` and its ``remedy``.
    It runs copies of the loader and the model, and puts the random generators back.

    Args:
        loader: A loader of PyG, DGL or GraphBolt, or a ``Pipeline``. Any other is timed whole.
        model: A torch module, or a function of a batch.
        forward: As for ``audit_model``.
        loss: ``loss(output, batch)``. Left out, the backward pass starts from the output's sum.
        batches: How many to time, after one that warms up. Left out, up to 20 or 10 seconds.

    >>> import time
    >>> slow = Pipeline.from_seeds(range(6)).batch(2).map(lambda ids: time.sleep(0.05) or ids)
    >>> time_loader(slow).bottleneck
    'transform'
    """
    count = None if batches is None else read_whole(batches, "batches", least=1)
    require_function(forward=forward, loss=loss)
    if model is None and (forward or loss):
        message = f"{'forward' if forward else 'loss'} is given, but there is no model to run."
        raise refusal("invalid-argument", message, argument="model")
    original = None if model is None else read_model(model, must_be_callable=forward is None)
    require_iterable(loader := training_loader(loader))
    members = members_of(loader)
    if isinstance(loader, str) or members:
        message = f"loader is {type(loader).__name__}, but must yield batches."
        raise refusal("invalid-argument", message, argument="loader")
    loader, stopwatch = _without_observers(loader), Stopwatch()
    with random_state_borrowed(loader):
        timed = _timed(loader, stopwatch)
        step = (
            None if original is None else _Step(original, original.copy(), forward, loss, stopwatch)
        )
        first, *laps = _laps(timed.epoch, step, stopwatch, count, warm_up=1)
        waits: list[Lap] = []
        if timed.workers and timed.with_workers is not None:
            ahead = timed.workers * (getattr(loader, "prefetch_factor", None) or 2)
            if (length := length_of(loader)) and length < ahead + (count or BATCHES):
                ahead = count = length  # time a whole epoch, with the start of its workers
            epoch = partial(stopwatch.each, LOADING, timed.with_workers)
            waits = _laps(epoch, step, stopwatch, count, warm_up=ahead)[ahead:]
    if not laps:  # an iterator of one batch
        laps = [first]
    return LoaderTimes(first, laps, waits, timed.workers, timed.remedies)


def _without_observers(loader: Any) -> Any:
    """Any other wrapper may do work of its own, so it is timed with what it holds."""
    chain = [*unwrapped(loader)]
    return next(
        (one for one in chain if not (isinstance(one, Watcher) or is_a(one, "tqdm"))), loader
    )


def _timed(loader: Any, stopwatch: Stopwatch) -> TimedLoader:
    if isinstance(loader, Pipeline):
        return timed_pipeline(loader, stopwatch)
    found = ask(lambda framework: framework.time_stages(loader, stopwatch))
    return found or TimedLoader(partial(stopwatch.each, LOADING, loader))


def _laps(
    epoch: Callable[[], Iterable[Any]],
    step: Callable[[Any], None] | None,
    stopwatch: Stopwatch,
    count: int | None,
    warm_up: int,
) -> list[Lap]:
    """Time an epoch's first batches. It is run again to warm up, or to reach a given count."""
    laps: list[Lap] = []

    def batches() -> Iterator[Any]:
        before = -1
        while before < len(laps) < warm_up + (count or 1):
            before = len(laps)
            yield from epoch()

    most, began = warm_up + (count or BATCHES), perf_counter()
    with meter("Timing", most, "batch") as advance:
        for batch in islice(batches(), most):
            if step:
                step(batch)
            laps.append(stopwatch.lap())
            advance(len(laps))
            if len(laps) <= warm_up:
                began = perf_counter()
            elif count is None and len(laps) > warm_up + 2 and perf_counter() > began + SECONDS:
                break
    stopwatch.lap()
    if not laps:
        raise refusal("invalid-argument", "The loader gave no batch.", argument="loader")
    return laps


@dataclass(eq=False)
class _Step:
    """A training step on a copy of the model, without the optimizer."""

    original: Model
    model: Model
    forward: Callable[[Any, Any], Any] | None
    loss: Callable[[Any, Any], Any] | None
    stopwatch: Stopwatch
    way_to_call: Preference = field(default_factory=Preference)
    loss_on_device: Preference = field(default_factory=Preference)

    def __call__(self, given: Any) -> None:
        model, during = self.model, self.stopwatch.during
        try:
            output, batch = self.way_to_call.run(partial(self._forward, given))
        except Exception as error:
            if not (self.forward or isinstance(error, WorkbenchError)):
                error.add_note("If the model is called another way, pass forward=.")
            raise
        with during(FORWARD):
            backward = model.backward_from(
                output, partial(self._loss, output, batch, given) if self.loss else None
            )
            model.finish()
        if backward:
            with during(BACKWARD):
                backward()
                model.finish()

    def _forward(self, given: Any, preferred: bool) -> tuple[Any, Any]:
        model, during = self.model, self.stopwatch.during
        with during(FORWARD if model.is_on_cpu else COPYING):
            batch = placed_for(model, given, self.forward, preferred=preferred)
            model.finish()
        with model.training(self.original), during(FORWARD):
            return call_model(model, batch, self.forward, preferred=preferred), batch

    def _loss(self, output: Any, batch: Any, given: Any) -> Any:
        def attempt(on_device: bool) -> Any:
            assert self.loss
            return self.loss(output, batch if on_device else given)

        try:
            return self.loss_on_device.run(attempt)
        except Exception as error:
            error.add_note("The loss is called as loss(output, batch), with the whole batch.")
            raise
