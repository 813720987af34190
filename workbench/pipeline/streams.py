"""Sources that are read in order, some of which can be read only once."""

import copy
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from itertools import count, islice
from typing import Any

from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding
from workbench.findings.words import plural
from workbench.pipeline.steps import Scope

PROBE_ROWS = 2_000
"""How far a trace reads an iterator to learn whether it starts again."""


class Stream:
    """An iterable or a generator function. What a trace takes from a one-shot source is kept."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.once = self.keeps = _never_restarts(source)
        self.first: int | None = None
        """The rows of the first epoch that was read to its end."""
        self._kept: list[Any] = []
        self._rest: Iterator[Any] | None = None
        self._error: Exception | None = None

    @property
    def length(self) -> int | None:
        with suppress(TypeError):  # a torch DataLoader may have __len__, but no length
            return len(self.source) if isinstance(self.source, Sized) else None
        return None

    @property
    def kept(self) -> int:
        return len(self._kept)

    def take(self) -> Iterator[Any]:
        """Yield one epoch. Refuse an empty one that follows a full one."""
        kept, rest, error = self._kept, self._rest or self._open(), self._error
        self._kept, self._rest, self._error = [], None, None
        yield from kept
        if error:
            raise error
        rows = len(kept)
        for row in rest:
            rows += 1
            yield row
        if self.first and not rows:
            raise WorkbenchError(Report([exhausted(self.source, self.first)]))
        self.first = self.first or rows

    def peek(self) -> Iterator[Any]:
        """Yield one epoch, and leave it for ``take`` if the source cannot give it again."""
        if not self.keeps:
            yield from self._open()
            return
        self._rest = self._rest or self._open()
        for number in count():
            if number == len(self._kept):
                if self._error:
                    raise self._error
                try:
                    self._kept.append(next(self._rest))
                except StopIteration:
                    self.first = self.first or number
                    return
                except Exception as error:  # it ends a generator, so it must be kept too
                    self._error = error
                    raise
            yield self._kept[number]

    def probe(self, rows: int, scope: Scope) -> None:
        """Learn whether a second epoch has any rows, if the first ends within ``rows``.

        A source that is an iterator, or holds one, is suspect, and is read further.
        """
        if self.once:
            return scope.restart()
        self.keeps = True
        held = [part for part in _attributes(self.source) if _never_restarts(part)]
        suspect = bool(held) or isinstance(self.source, Iterator)
        limit = max(rows, PROBE_ROWS) if suspect else rows
        with suppress(Exception):  # the run meets it again, and reports it with its row
            if (first := _count(self.peek(), limit + 1)) <= limit:
                self.once = bool(first or self.first) and not _count(self._open(), 2 * limit)
                self._keep(self.once)
                return scope.restart()
        # Rows may be kept only where the next loop would otherwise go on after them.
        holds = any(part is old for part in _attributes(self.source) for old in held)
        self._keep(_only_returns_itself(self.source) or (holds and self._rest is not self.source))
        return scope.restart_unknown(rows_kept=self.keeps)

    def _keep(self, keeps: bool) -> None:
        self.keeps = keeps
        if not keeps:
            self._kept, self._rest, self._error = [], None, None

    def findings(self, aside: str) -> list[Diagnostic]:
        """Return ``exhausted-source`` if this can be read only once."""
        if not self.once or self._error:
            return []
        ended = self.first is not None
        return [exhausted(self.source, self.first or self.kept, ended=ended, aside=aside)]

    def _open(self) -> Iterator[Any]:
        makes_rows = callable(self.source) and not isinstance(self.source, Iterable)
        return iter(self.source() if makes_rows else self.source)


def _never_restarts(source: Any) -> bool:
    """Whether this is one of Python's own iterators. A user's may rewind in ``__iter__``."""
    return isinstance(source, Iterator) and not hasattr(type(source).__iter__, "__code__")


def _only_returns_itself(source: Any) -> bool:
    """Whether ``__iter__`` is a bare ``return self``, which cannot rewind anything."""
    return isinstance(source, Iterator) and not type(source).__iter__.__code__.co_names


def _attributes(source: Any) -> list[Any]:
    return [*getattr(source, "__dict__", {}).values()]


def _count(rows: Iterator[Any], most: int) -> int:
    return sum(True for _ in islice(rows, most))


class Borrowed:
    """A framework's source, read through a copy where one can be made.

    The copy shares the data, but has its own counters and iterators.
    """

    def __init__(self, source: Any, rows: int, scope: Scope) -> None:
        self.copied = True
        try:
            borrowed = copy.deepcopy(source) if _never_restarts(source) else copy.copy(source)
            for name, value in getattr(source, "__dict__", {}).items():
                if isinstance(value, Iterator):
                    vars(borrowed)[name] = copy.deepcopy(value)
        except TypeError:  # a generator or an open file cannot be copied
            borrowed, self.copied = source, False
        self.copied &= borrowed is not source
        self.stream = Stream(borrowed)
        self.stream.probe(rows, scope)
        if self.stream.keeps and not self.stream.once and not self.copied:
            scope.restart_unknown(rows_kept=False)
        if self.stream.once:
            with suppress(Exception):  # it is kept, and the run meets it again
                _count(self.stream.peek(), rows)

    def findings(self) -> list[Diagnostic]:
        aside = "The trace read a copy of it."
        if not self.copied:
            aside = f"{used_up(self.stream.kept)}: make it again before you train."
        return self.stream.findings(aside)


def exhausted(source: Any, rows: int, *, ended: bool = True, aside: str = "") -> Diagnostic:
    """Report a source that gave ``rows`` rows, or at least that many, and then none."""
    fix = Fix("Rewind it", "def __iter__(self):\n    self.position = 0\n    return self")
    if type(source).__name__ == "generator":
        name = source.__name__ if source.__name__.isidentifier() else "lambda: (row for row in ...)"
        fix = Fix("Pass the function, not the generator it returns", f"source = {name}")
    return finding(
        "exhausted-source",
        f"The source can be read only once. Rows per epoch: {'' if ended else 'at least '}"
        f"{rows:,}, then 0.",
        cause=f"This {type(source).__name__} does not start again, so every epoch after the first "
        f"is empty. {aside}".strip(),
        fixes=[Fix("Keep the rows", "source = list(source)"), fix],
        count=rows,
        details={"rows_per_epoch": [rows, 0]},
    )


def used_up(rows: int) -> str:
    return f"The trace has used up {plural(rows, 'row')} of it"
