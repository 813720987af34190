"""``Pipeline``: a lazy data loader, built stage by stage."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from workbench._late import late
from workbench.engine.drawing import as_graph
from workbench.findings import refusal
from workbench.graph.randomness import read_whole
from workbench.pipeline.rows import read_dtype, read_names, shown
from workbench.pipeline.stages import (
    Batching,
    Cast,
    EpochReader,
    Map,
    Origin,
    Sampling,
    Shuffle,
    Stage,
    Traversed,
    Zip,
    origin_here,
    read_seed_source,
    read_source,
)
from workbench.pipeline.steps import TraceStep, function_name, steps_text

Names = str | Sequence[str] | None
MAX_BRANCHES = 4
"""The most other consumers shown for one stage; a loop may have made thousands."""


class Pipeline:
    """A lazy, immutable data loader. Make one with ``from_seeds`` or ``from_source``.

    Every method returns a new pipeline. Each loop is the next epoch, and the same code always
    gives the same epochs. One column comes bare; several come as a tuple that also reads by name.

    >>> pipe = Pipeline.from_seeds(range(5)).batch(2)
    >>> [batch.tolist() for batch in pipe]
    [[0, 1], [2, 3], [4]]
    """

    __slots__ = ("__weakref__", "_loops", "_stage")

    def __init__(self, stage: Stage) -> None:
        if not isinstance(stage, Stage):
            raise TypeError("Make a pipeline with Pipeline.from_seeds or Pipeline.from_source.")
        self._stage, self._loops = stage, 0
        stage.origin.stage = weakref.ref(stage)
        for before in stage.inputs:
            before.origin.consumers.append(stage.origin)

    @classmethod
    def from_seeds(cls, ids: Any) -> Pipeline:
        """Start from node ids, a bool mask, a dict of ids by node type, or a graph's traversal."""
        return cls(read_seed_source(origin_here("from_seeds", type(ids).__name__), ids))

    @classmethod
    def from_source(cls, source: Any, *, column_names: Names = None) -> Pipeline:
        """Start from indexable or iterable rows, a generator function, or a table of columns.

        A row is a tuple with one value for each of ``column_names``, a dict, or a lone value.

        >>> pipe = Pipeline.from_source([(7, 0.5)], column_names=["id", "score"])
        >>> [float(row["score"]) for row in pipe]
        [0.5]
        """
        names = read_names(column_names, "column_names")
        return cls(read_source(origin_here("from_source", function_name(source)), source, names))

    def shuffle(self, random_state: int = 0) -> Pipeline:
        """Reorder the rows, afresh each epoch. A source of unknown length goes 10,000 at a time."""
        random_state = read_whole(random_state, "random_state")
        return self._then(Shuffle, "shuffle", str(random_state), random_state)

    def batch(self, size: int, *, drop_last: bool = False) -> Pipeline:
        """Stack ``size`` rows into one. The last batch is short, or with ``drop_last`` left out."""
        size = read_whole(size, "size", least=1)
        arguments = f"{size}, drop_last=True" if drop_last else str(size)
        return self._then(Batching, "batch", arguments, size, drop_last)

    def cast(self, dtype: Any, *, columns: Names = None) -> Pipeline:
        """Change a dtype. An integer is cast exactly, or refused.

        By default an integer dtype applies to the integer columns and a float dtype to the float
        columns; where there are none, to every number.
        """
        dtype, names = read_dtype(dtype), read_names(columns, "columns")
        return self._then(Cast, "cast", f'"{dtype}"', dtype, names)

    def map(
        self, function: Callable[..., Any], *, columns: Names = None, column_names: Names = None
    ) -> Pipeline:
        """Replace ``columns``, by default all, with what ``function`` makes of them.

        It takes one argument a column, or the whole row if it takes only one. It returns a value,
        a tuple or a dict; ``column_names`` names them where their number changes.

        >>> pipe = Pipeline.from_seeds([1, 2]).batch(2)
        >>> [row["y"].tolist() for row in pipe.map(lambda ids: {"x": ids, "y": ids * 10})]
        [[10, 20]]
        """
        if not callable(function):
            message = f"function is {type(function).__name__}, but must be callable."
            raise refusal("invalid-argument", message, argument="function")
        names = read_names(columns, "columns"), read_names(column_names, "column_names")
        return self._then(Map, "map", function_name(function), function, *names)

    def zip(self, other: Pipeline, *others: Pipeline) -> Pipeline:
        """Set the columns of other pipelines beside these, until the shortest ends."""
        parts = (self, other, *others)
        for part in parts:
            if not isinstance(part, Pipeline):
                message = f"other is {type(part).__name__}, but must be a Pipeline."
                raise refusal("invalid-argument", message, argument="other")
        return Pipeline(Zip(origin_here("zip", ""), tuple(part._stage for part in parts)))

    def sample(
        self,
        graph: Any,
        fanouts: Any,
        *,
        column: str | None = None,
        scheme: str = "rows",
        like: str | None = None,
        strategy: str | None = None,
        replace: bool | None = None,
        direction: str | None = None,
        seed_times: Any = None,
        exclude: Any = None,
        random_state: int = 0,
        backend: str = "auto",
    ) -> Pipeline:
        """Replace a ``column`` of seeds, by default the first, with its ``Sample``.

        The options are those of ``sample``, and ``seed_times`` may name a column. A batch of
        ``Edges`` goes to ``sample_links``. Each batch of each epoch has its own random state.

        >>> from workbench import example
        >>> pipe = Pipeline.from_seeds([0, 33]).batch(2).sample(example("karate"), [3])
        >>> [sample.num_edges for sample in pipe]
        [6]
        """
        (graph, like), state = as_graph(graph, like), read_whole(random_state, "random_state")
        times_column = seed_times if isinstance(seed_times, str) else None
        options = {"scheme": scheme, "strategy": strategy, "replace": replace, "backend": backend}
        options |= {"direction": direction, "seed_times": seed_times, "exclude": exclude}
        fanouts = list(fanouts) if isinstance(fanouts, Iterator) else copy.deepcopy(fanouts)
        arguments = f'{fanouts}, like="{like}"' if like else str(fanouts)
        if scheme != "rows":
            arguments += f", scheme={scheme!r}"
        settings = graph, fanouts, column, times_column, like, state, options
        return self._then(Sampling, "sample", arguments, *settings)

    def _then(self, kind: type[Stage], name: str, arguments: str, *settings: Any) -> Pipeline:
        return Pipeline(kind(origin_here(name, arguments), (self._stage,), *settings))

    def epoch(self, number: int) -> Iterator[Any]:
        """Iterate over one epoch, counted from 0, whichever the next loop would be."""
        self._stage.origin.used = True
        return map(shown, EpochReader(read_whole(number, "number")).read(self._stage))

    def __iter__(self) -> Iterator[Any]:
        self._loops += 1
        return self.epoch(self._loops - 1)

    def __len__(self) -> int:
        if (length := self._stage.length) is None:
            raise TypeError("The pipeline has no length, because its source has none.")
        return length

    def __repr__(self) -> str:
        return f"Pipeline\n{steps_text(outline(self._stage)[0])}"

    def _repr_html_(self) -> str:
        return late("views.html:steps_html")(outline(self._stage)[0])


def outline(root: Stage, *, past: bool = False) -> tuple[list[TraceStep], dict[Stage, TraceStep]]:
    """Return a pipeline's steps with the branches that hang off it, and each stage's own step.

    Nothing is run. With ``past``, consumers that no longer exist count too.
    """
    stages = root.upstream()
    main = {stage.origin for stage in stages}
    steps, step_of = list[TraceStep](), dict[Stage, TraceStep]()
    for stage in stages:
        origin, inputs = stage.origin, tuple(step_of[part] for part in stage.inputs)
        step = step_of[stage] = TraceStep(origin.name, origin.arguments, inputs, origin.line)
        step.batches, step.length = isinstance(stage, Batching | Traversed), stage.length
        steps.append(step)
        others = [c for c in dict.fromkeys(origin.consumers) if c not in main]
        for consumer in [c for c in others if c.discarded][-MAX_BRANCHES:]:
            steps.extend(_discarded(consumer, step))
        kept = [c for c in others if not c.discarded and (past or c.alive) and stage is not root]
        steps.extend(
            TraceStep(c.name, c.arguments, (step,), c.line, "other") for c in kept[-MAX_BRANCHES:]
        )
    return steps, step_of


def _discarded(origin: Origin, before: TraceStep) -> Iterator[TraceStep]:
    step = TraceStep(origin.name, origin.arguments, (before,), origin.line, "discarded")
    step.assignment = origin.assignment
    yield step
    for consumer in origin.consumers[:1]:
        yield from _discarded(consumer, step)
