"""Progress bars, which only long work shows.

``meter`` waits to see whether the work is slow. ``progress`` goes by its size, and so shows a bar
even for work that is done in one step.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 1.0
LOG_SECONDS = 10.0
"""Where there is no terminal, a plain line is written this often."""

Listener = Callable[[str, float], None]
"""Takes a file's name and the share of it that has been read."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """Send progress to ``listener``, in place of a bar."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def meter(name: str, total: int, unit: str = "B") -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how many of ``total`` units are done. A total of 0 is unknown."""
    start, listener = time.monotonic(), _listener.get()
    bar: Any = None

    def advance(done: int) -> None:
        nonlocal bar
        if time.monotonic() - start < QUIET_SECONDS or (bar is None and done >= total > 0):
            return
        if listener:
            listener(name, min(done / max(total, 1), 1))
        elif bar is None:  # made this late because in a notebook it is a widget
            bar = stack.enter_context(_bar(name, total, unit, done))
        else:
            bar.update(max(done - bar.n, 0))

    with ExitStack() as stack:
        yield advance
        if bar is not None:  # in a notebook, a bar that closes short of its total stays, in red
            bar.update(max(total - bar.n, 0))


def _bar(name: str, total: int, unit: str, done: int = 0, **options: Any) -> Any:
    """Return a bar for a terminal or a notebook, and otherwise what writes lines to a log."""
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        return _LogLines(name, total, done, is_shown=not options.get("disable"))
    from tqdm.auto import tqdm

    options |= {"unit": unit, "unit_scale": total >= 1000, "leave": False}
    return tqdm(desc=name, initial=done, total=total or None, **options)


class _LogLines(AbstractContextManager["_LogLines"]):
    def __init__(self, name: str, total: int, done: int, *, is_shown: bool) -> None:
        self.name, self.total, self.n = name, total, done
        self._due, self._is_shown = time.monotonic() + LOG_SECONDS, is_shown

    def set_description(self, name: str) -> None:
        """Each stage gets a line as it begins."""
        self.name = name
        self._write(name)

    def reset(self, total: int) -> None:
        self.total, self.n = total, 0

    def update(self, more: int = 1) -> None:
        self.n += more
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + LOG_SECONDS
            of_total = f" of {self.total:,}" if self.total >= max(self.n, 1) else ""
            self._write(f"{self.name}: {self.n:,}{of_total}")

    def _write(self, line: str) -> None:
        if self._is_shown:
            print(line, file=sys.stderr, flush=True)

    def __exit__(self, *_: object) -> None:
        return None


@contextmanager
def stages(unit: str, *, is_shown: bool) -> Iterator[Any]:
    """Yield a bar for work in named stages, with tqdm's ``set_description``, ``reset`` and
    ``update``. The work may stop short of its total, or go past it.
    """
    layout = f"{{desc}}{{bar}} {{n:,}} {unit}, {{elapsed}}"
    with _bar("", 1, unit, bar_format=layout, disable=not is_shown) as bar:
        bar.set_description("Starting")
        yield bar
        bar.total = bar.n  # a notebook keeps an unfinished bar on the screen


def metered(name: str, items: Sequence[Any], unit: str = "lines") -> Iterator[Any]:
    """Yield a file's lines or other parts, showing progress through them."""
    with meter(name, len(items), unit) as advance:
        for done, item in enumerate(items):
            advance(done)
            yield item


SHOWN_FROM = 10_000_000
"""Work on fewer items than this is over before a progress bar could be read."""


@contextmanager
def progress(
    label: str, total: int, unit: str, *, shown_from: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield the function to call with each number of items done."""
    if total < (shown_from or SHOWN_FROM):
        yield lambda done: None
        return
    with _bar(label, total, unit) as bar:
        yield bar.update
