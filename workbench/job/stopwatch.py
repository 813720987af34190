"""Charge each moment of a batch's work to one stage."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

LOADING, SAMPLING, GATHERING, TRANSFORM = "loading", "sampling", "gathering", "transform"
COPYING, FORWARD, BACKWARD = "copying", "forward", "backward"
STAGES = (LOADING, SAMPLING, GATHERING, TRANSFORM, COPYING, FORWARD, BACKWARD)
"""Loading is what cannot be told apart. Copying is that to the model's device."""


class Stopwatch:
    """Stages nest, and an inner one's time is not the outer one's."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._open: list[str] = []
        self._since = 0.0

    @contextmanager
    def during(self, stage: str) -> Iterator[None]:
        self._charge()
        self._open.append(stage)
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    def _charge(self) -> None:
        now = perf_counter()
        if self._open:
            self._seconds[self._open[-1]] += now - self._since
        self._since = now

    def timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.during(stage):
                return function(*args, **kwargs)

        return call

    def each(self, stage: str, items: Iterable[Any]) -> Iterator[Any]:
        """Yield the items, and charge the wait for each."""
        iterator, end = self.timed(stage, iter)(items), object()
        while (item := self.timed(stage, next)(iterator, end)) is not end:
            yield item

    def lap(self) -> dict[str, float]:
        """Return each stage's seconds since the last lap."""
        seconds, self._seconds = dict(self._seconds), defaultdict(float)
        return seconds
