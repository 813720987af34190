"""A family of counts, each tested against its exact chance, and the alarm that one can raise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.checks.sampler.binomial import accepted, p_values
from workbench.checks.sampler.tables import DrawTable
from workbench.graph.arrays import Array


@dataclass(frozen=True, eq=False)
class Tally:
    """Event ``i`` came up in ``hits[i]`` of ``trials[i]`` trials, and has ``chances[i]``."""

    title: str
    axis: str
    labels: Array
    hits: Array
    trials: Array
    chances: Array
    level: float
    """The chance of a false alarm that the events share equally."""

    @property
    def event_level(self) -> float:
        return self.level / len(self.hits)

    @cached_property
    def p_values(self) -> Array:
        return p_values(self.hits, self.trials, self.chances)

    @cached_property
    def deviations(self) -> Array:
        """How many standard deviations each count lies from its expectation."""
        expected = self.trials * self.chances
        return abs(self.hits - expected) / np.sqrt(np.maximum(expected * (1 - self.chances), 0.01))

    def accepted(self, event: int) -> tuple[int, int]:
        """Return the fewest and the most hits that raise no alarm."""
        return accepted(int(self.trials[event]), float(self.chances[event]), self.event_level)

    def worst(self, among: Array | bool = True) -> int | None:
        """Return the event that fails by most, if any fails. One that never came up tells most."""
        failed = np.flatnonzero((self.p_values <= self.event_level) & among)
        ranked = max(failed, key=lambda i: (self.hits[i] == 0, self.deviations[i]), default=None)
        return None if ranked is None else int(ranked)


class Event(NamedTuple):
    """What was counted, in words and in code."""

    words: str
    unit: str
    code: str
    """A list with a bool for each trial, from ``calls[call][row]``: a row's sorted positions."""


@dataclass(frozen=True, eq=False)
class Alarm:
    """A count that chance does not explain."""

    code: str
    kind: str
    table: DrawTable
    tally: Tally
    index: int
    event: Event
    earlier: DrawTable | None = None
    """The table of another hop that this one moves with."""


class Question(NamedTuple):
    """A tally, and how to describe any one of its events."""

    kind: str
    tally: Tally
    describe: Callable[[int], Event]
