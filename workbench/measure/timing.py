"""``time_loader``: where the time of a batch goes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from time import perf_counter
from typing import Any

from workbench._late import late
from workbench._progress import meter
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.findings.words import aligned, duration, plural
from workbench.graph.randomness import read_whole
from workbench.io.frameworks import members_of
from workbench.job.borrowing import RandomState, detached
from workbench.job.loader import Loader, loader_of, require_iterable
from workbench.job.model import Model, read_model
from workbench.job.step import Step
from workbench.job.stopwatch import (
    BACKWARD,
    COPYING,
    FORWARD,
    GATHERING,
    LOADING,
    SAMPLING,
    STAGES,
    TRANSFORM,
    Stopwatch,
)

BATCHES, SECONDS = 20, 10
"""Unless told a number, it stops at whichever comes first."""

Lap = Mapping[str, float]
"""The seconds that each stage took for one batch."""
OF_MODEL = (COPYING, FORWARD, BACKWARD)
_SMALLER_BATCH = "Draw fewer neighbors, since the model's work follows the batch's size."
WORKERS = "workers"
WORTH_REPLACING = 0.01
"""The drop-in loaders are no faster on a batch that takes fewer seconds than this."""
_REMEDIES = {
    WORKERS: "They cost more than they save: set num_workers=0, or persistent_workers=True.",
    LOADING: "The workbench cannot see this loader's stages. Time the loader inside it, if any.",
    SAMPLING: "Draw fewer neighbors; wb.sweep shows how few the model needs.",
    GATHERING: "Store the features in float16, or drop the attributes that the model never reads.",
    TRANSFORM: "Apply the transform once to the whole graph, if its result is the same there.",
    COPYING: "Pin the batches with pin_memory=True, or keep the features on the device.",
    FORWARD: f"{_SMALLER_BATCH} wb.sweep shows how few it needs.",
    BACKWARD: f"{_SMALLER_BATCH} wb.sweep shows how few it needs.",
}


def _mean(laps: Sequence[Lap]) -> dict[str, float]:
    seen = [stage for stage in STAGES if any(stage in lap for lap in laps)]
    return {stage: sum(lap.get(stage, 0) for lap in laps) / len(laps) for stage in seen}


@dataclass(frozen=True, eq=False, repr=False)
class LoaderTimes:
    first: Lap
    laps: Sequence[Lap]
    """The batches after the first, with all their work done in one process."""
    with_workers: Sequence[Lap]
    """Batches from the loader's own workers. Loading is then the wait for them."""
    workers: int | None
    faster: Fix | None
    """What the framework offers for slow sampling or gathering."""

    @property
    def seconds(self) -> dict[str, float]:
        """The mean time of each stage, for one batch."""
        return _mean(self.laps)

    @property
    def wait(self) -> float | None:
        """The mean seconds that the loop waits for a batch from the workers, if there are any."""
        return _mean(self.with_workers).get(LOADING)

    @property
    def table(self) -> Any:
        """A DataFrame with each stage's mean ``ms`` a batch, and its ``share`` of the whole."""
        import pandas as pd

        seconds = pd.Series(self.seconds).rename_axis("stage")
        return pd.DataFrame({"ms": seconds * 1e3, "share": seconds / seconds.sum()})

    @property
    def _is_hidden(self) -> bool:
        """Whether the workers make the loop wait less for a batch than the model takes for it."""
        step = _mean(self.with_workers)
        return self.wait is not None and self.wait < sum(step.get(s, 0) for s in OF_MODEL)

    @property
    def bottleneck(self) -> str:
        """The longest stage, among those that workers do not hide, or ``workers`` themselves."""
        seconds = self.seconds
        alone = sum(time for stage, time in seconds.items() if stage not in OF_MODEL)
        if self.wait is not None and not self._is_hidden and self.wait > 1.5 * alone:
            return WORKERS
        stages = [s for s in seconds if self.wait is None or (s in OF_MODEL) == self._is_hidden]
        return max(stages, key=seconds.__getitem__)

    @property
    def remedy(self) -> str:
        stage, cores = self.bottleneck, os.cpu_count() or 1
        advice = [_REMEDIES[stage]]
        if (
            (fix := self.faster)
            and stage in (SAMPLING, GATHERING)
            and self.seconds[stage] >= WORTH_REPLACING
        ):
            advice.insert(0, f"{fix.label}: {fix.code}.")
        if (
            stage not in (*OF_MODEL, WORKERS)
            and self.workers is not None
            and self.workers < cores - 1
        ):
            advice.append(f"Raise num_workers from {self.workers}, to load while the model runs.")
        return " ".join(advice)

    def plot(self) -> Any:
        """Return a matplotlib figure of the mean batch, and of each batch that was timed."""
        return late("views.plots:plot_times")(self)

    @property
    def title(self) -> str:
        total, batches = sum(self.seconds.values()), plural(len(self.laps), "batch", "batches")
        where = " without its workers" if self.workers else ""
        return f"A batch takes {duration(total)}{where}, in the mean of {batches}"

    @property
    def remarks(self) -> list[str]:
        seconds, stage = self.seconds, self.bottleneck
        name = f"the {stage} pass" if stage in (FORWARD, BACKWARD) else stage
        said = [
            f"The bottleneck is {'the ' * (stage in (TRANSFORM, WORKERS))}{name}. {self.remedy}"
        ]
        if self.wait is not None:
            workers, step = (
                plural(self.workers or 0, "worker"),
                sum(_mean(self.with_workers).values()),
            )
            of_step = f" in a step of {duration(step)}" if FORWARD in seconds else ""
            said.append(
                f"With its {workers}, the loop waits {duration(self.wait)} a batch{of_step}."
            )
        if (first := sum(self.first.values())) > max(3 * sum(seconds.values()), 0.5):
            said.append(f"The first batch took {duration(first)}, and is not counted.")
        if BACKWARD in seconds:
            said.append("The model ran as an uncompiled copy, with no optimizer step.")
        elif FORWARD in seconds:
            said.append("A backward pass is timed only for a torch module whose weights learn.")
        return said

    def spelled(self) -> list[list[str]]:
        """Return ``table`` as text, with its heading as the first row."""
        total = sum(self.seconds.values()) or 1
        rows = [[stage, duration(s), f"{s / total:.0%}"] for stage, s in self.seconds.items()]
        return [["stage", "time", "share"], *rows]

    def __repr__(self) -> str:
        return "\n".join([self.title, *aligned(self.spelled()), *self.remarks])

    def _repr_html_(self) -> str:
        alt = "The time of each stage, in the mean and batch by batch"
        html = late("views.plots:result_html")
        return html(self.title, self.spelled(), self.plot(), alt, self.remarks)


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
    >>> from workbench import Pipeline
    >>> slow = Pipeline.from_seeds(range(6)).batch(2).map(lambda ids: time.sleep(0.05) or ids)
    >>> time_loader(slow).bottleneck
    'transform'
    """
    count = None if batches is None else read_whole(batches, "batches", least=1)
    if model is None and (forward or loss):
        message = f"{'forward' if forward else 'loss'} is given, but there is no model to run."
        raise refusal("invalid-argument", message, argument="model")
    copied = None if model is None else read_model(model, forward, loss).copy()
    require_iterable((own := loader_of(loader)).given)
    if isinstance(own.given, str) or members_of(own.given):
        message = f"loader is {type(own.given).__name__}, but must yield batches."
        raise refusal("invalid-argument", message, argument="loader")
    if own.given is not own.own:  # a wrapper may do work of its own, so it is timed whole
        own = Loader(detached(own.given, {id(own.own): own.copy()}))
    stopwatch, waits = Stopwatch(), list[Lap]()
    step = partial(_train_on, copied, own, stopwatch) if copied else None
    with RandomState(own.given, seed=0) as state:

        def laps_of(
            epoch: Callable[[], Iterable[Any]], count: int | None, warm_up: int
        ) -> list[Lap]:
            return _laps(lambda: state.each(epoch), step, stopwatch, count, warm_up)

        first, *laps = laps_of(partial(own.timed, stopwatch), count, 1)
        if own.workers:
            ahead = own.workers * (getattr(own.own, "prefetch_factor", None) or 2)
            if own.length and own.length < ahead + (count or BATCHES):
                ahead = count = own.length  # time a whole epoch, with the start of its workers
            waits = laps_of(partial(stopwatch.each, LOADING, own.copy()), count, ahead)[ahead:]
    return LoaderTimes(first, laps or [first], waits, own.workers, own.faster)


def _train_on(model: Model, loader: Loader, stopwatch: Stopwatch, batch: Any) -> None:
    """Make a training step, without the optimizer."""
    step = Step(loader, batch)
    try:
        output, placed = step.forward(model, stopwatch=stopwatch, training=True)
    except Exception as error:
        if not (model.forward or isinstance(error, WorkbenchError)):
            error.add_note("If the model is called another way, pass forward=.")
        raise
    with stopwatch.during(FORWARD):
        try:
            backward = model.backward_from(
                step.loss(model, output, placed) if model.loss else output
            )
        except Exception as error:
            error.add_note("The loss is called as loss(output, batch), with the whole batch.")
            raise
        model.finish()
    if backward:
        with stopwatch.during(BACKWARD):
            backward()
            model.finish()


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
