"""Sources that are read in order, some of which can be read only once."""

import copy
from collections.abc import Iterator, Sized
from contextlib import suppress
from itertools import count, islice
from typing import Any

from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding
from workbench.findings.words import plural

PROBE_ROWS = 2_000
"""How far a trace reads an iterator to learn whether it starts again."""


class Stream:
    """An iterable or a generator function. What a trace takes from a one-shot source is kept."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.once = _never_restarts(source)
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
        if not self.once:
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

    def probe(self, rows: int) -> bool:
        """Learn whether a second epoch has any rows; return False if the first is too long to tell.

        Only a source that hands out one iterator for every epoch is read past ``rows``.
        """
        if self.once:
            return True
        try:
            self._rest = self._open()
            limit = max(rows, PROBE_ROWS) if self._rest is self._open() else rows
            self.once = True  # for now, so that peek keeps what it reads
            first = sum(1 for _ in islice(self.peek(), limit + 1))
            second = first > limit or sum(1 for _ in islice(self._open(), 2 * limit))
        except Exception:  # the run meets it again, and reports it with its row
            self.once = self._error is not None
            return False
        self.once = bool(first or self.first) and not second
        if not self.once:
            self._kept, self._rest = [], None
        return first <= limit

    def _open(self) -> Iterator[Any]:
        return iter(self.source if hasattr(self.source, "__iter__") else self.source())


def _never_restarts(source: Any) -> bool:
    """Whether this is one of Python's own iterators. A user's may rewind in ``__iter__``."""
    return isinstance(source, Iterator) and not hasattr(type(source).__iter__, "__code__")


def stand_in(source: Any) -> tuple[Any, bool]:
    """Return a copy to read in place of ``source``, and whether that surely leaves it unread.

    The copy shares the data, but has its own counters and iterators.
    """
    try:
        twin = copy.copy(source)
        if _never_restarts(source):
            return copy.deepcopy(source), True
        for name, value in getattr(source, "__dict__", {}).items():
            if isinstance(value, Iterator):
                vars(twin)[name] = copy.deepcopy(value)
    except TypeError:  # a generator or an open file cannot be copied
        return source, False
    return twin, twin is not source and hasattr(source, "__next__")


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
