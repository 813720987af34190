"""The stages that follow a source."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.engine import Sample, sample
from workbench.engine.links import sample_links
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.elements import Edges
from workbench.graph.ids import as_array
from workbench.graph.randomness import Purpose, permutation, stream
from workbench.pipeline.casting import cast_row
from workbench.pipeline.rows import Columns, Row, pick, read_row, stack
from workbench.pipeline.running import Run, Stage
from workbench.pipeline.sources import NODE_TYPE, Indexed, SeedSource

SHUFFLE_WINDOW = 10_000
"""The rows shuffled at a time where the epoch's length is unknown, and may be endless."""


def epoch_order(length: int, random_state: int, epoch: int, window: int = 0) -> Array:
    """Return the order that one epoch takes its rows in."""
    return permutation(length, stream(random_state, Purpose.ORDER, epoch, window))


def batch_state(random_state: int, epoch: int, batch: int) -> int:
    """Return the random state that one batch of one epoch is sampled with."""
    return stream(random_state, Purpose.BATCH, epoch, batch)


@dataclass(frozen=True, eq=False)
class Shuffle(Stage):
    random_state: int

    def rows(self, run: Run) -> Iterator[Columns]:
        (before,) = self.inputs
        if isinstance(before, Indexed):
            order = epoch_order(before.length, self.random_state, run.epoch)
            yield from run.read(before, before.rows(run, map(int, order)))
            return
        size = SHUFFLE_WINDOW if before.length is None else None
        for window, rows in enumerate(_chunks(run.read(before), size)):
            for position in epoch_order(len(rows), self.random_state, run.epoch, window):
                yield rows[position]


@dataclass(frozen=True, eq=False)
class Batching(Stage):
    size: int
    drop_last: bool

    @property
    def length(self) -> int | None:
        if (rows := self.inputs[0].length) is None:
            return None
        return rows // self.size if self.drop_last else -(-rows // self.size)

    def rows(self, run: Run) -> Iterator[Columns]:
        for number, rows in enumerate(_chunks(run.read(self.inputs[0]), self.size)):
            if len(rows) == self.size or not self.drop_last:
                yield stack(rows, number * self.size)


def _chunks(rows: Iterator[Columns], size: int | None) -> Iterator[list[Columns]]:
    while chunk := list(islice(rows, size and min(size, 2**31 - 1))):
        yield chunk


@dataclass(frozen=True, eq=False)
class Cast(Stage):
    dtype: np.dtype[Any]
    columns: tuple[str, ...] | None

    def rows(self, run: Run) -> Iterator[Columns]:
        for row in run.read(self.inputs[0]):
            yield cast_row(row, self.dtype, self.columns)


@dataclass(frozen=True, eq=False)
class Map(Stage):
    function: Callable[..., Any]
    columns: tuple[str, ...] | None
    names: tuple[str, ...] | None

    def rows(self, run: Run) -> Iterator[Columns]:
        for number, row in enumerate(run.read(self.inputs[0])):
            given = pick(row, self.columns or tuple(row))
            whole = len(given) > 1 and self._takes_one
            result = self.function(Row.of(given)) if whole else self.function(*given.values())
            as_many = (len(result) if isinstance(result, tuple) else 1) == len(given)
            keeps_names = as_many and not isinstance(result, Mapping)
            made = read_row(result, self.names or (tuple(given) if keeps_names else None), number)
            yield {n: v for n, v in row.items() if n in made or n not in given} | made

    @cached_property
    def _takes_one(self) -> bool:
        try:
            inspect.signature(self.function).bind(None, None)
        except TypeError:
            return len(inspect.signature(self.function).parameters) == 1
        except ValueError:  # a builtin with no signature
            pass
        return False


@dataclass(frozen=True, eq=False)
class Zip(Stage):
    @property
    def length(self) -> int | None:
        lengths = [n for stage in self.inputs if (n := stage.length) is not None]
        return min(lengths) if len(lengths) == len(self.inputs) else None

    def rows(self, run: Run) -> Iterator[Columns]:
        for rows in zip(*map(run.read, self.inputs), strict=False):
            joined: Columns = {}
            for row in rows:
                for name, value in row.items():
                    names = (name if n == 1 else f"{name}_{n}" for n in count(1))
                    joined[next(free for free in names if free not in joined)] = value
            yield joined


@dataclass(frozen=True, eq=False)
class Sampling(Stage):
    """Replaces a column of seeds with their sample."""

    graph: Graph
    fanouts: Any
    column: str | None
    times_column: str | None
    like: str | None
    random_state: int
    options: Mapping[str, Any]

    def rows(self, run: Run) -> Iterator[Columns]:
        for number, row in enumerate(run.read(self.inputs[0])):
            name = self.column or next(iter(row))
            seeds = pick(row, [name])[name]
            draw: Callable[..., Sample] = sample
            options = {"like": self.like or run.like, **self.options}
            options["random_state"] = batch_state(self.random_state, run.epoch, number)
            if self.times_column:
                options["seed_times"] = pick(row, [self.times_column])[self.times_column]
            if isinstance(seeds, Edges):
                seeds = {seeds.type: (seeds.src_ids, seeds.dst_ids)}
                draw = sample_links
            elif NODE_TYPE in row:
                types = np.atleast_1d(row[NODE_TYPE])
                seeds = {t: self._typed(ids) for t, ids in _by_type(seeds, types).items()}
                if self.times_column:
                    options["seed_times"] = _by_type(options["seed_times"], types)
            elif isinstance(seeds, np.ndarray | np.generic):
                seeds = self._typed(np.atleast_1d(seeds))
            rest = {n: v for n, v in row.items() if n not in (name, NODE_TYPE, self.times_column)}
            drawn = draw(self.graph, seeds, self.fanouts, **options)
            yield {"sample" if "sample" not in rest else f"sample_{name}": drawn, **rest}

    def _typed(self, ids: Any) -> Any:
        """Hand over seeds that came as a list as a list, so the convention picks their dtype."""
        stage = self.inputs[0]
        while isinstance(stage, Shuffle | Batching | Zip):
            stage = stage.inputs[0]
        return ids.tolist() if isinstance(stage, SeedSource) and stage.untyped else ids


def _by_type(values: Any, types: Any) -> dict[str, Any]:
    values = np.atleast_1d(as_array(values))
    return {node_type: values[types == node_type] for node_type in dict.fromkeys(types.tolist())}
