"""Progress bars, which only long work shows.

``meter`` waits to see whether the work is slow. ``progress`` goes by its size, and so shows a bar
even for work that is done in one step.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 1.0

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
    """Yield a function that takes how many of ``total`` units are done."""
    start, listener = time.monotonic(), _listener.get()
    bar: Any = None

    def advance(done: int) -> None:
        nonlocal bar
        if time.monotonic() - start < QUIET_SECONDS or (bar is None and done >= total):
            return
        if listener:
            listener(name, min(done / max(total, 1), 1))
        elif bar is None:  # made this late because in a notebook it is a widget
            from tqdm.auto import tqdm

            options = {"unit": unit, "unit_scale": total >= 1000, "leave": False}
            bar = stack.enter_context(tqdm(desc=name, initial=done, total=total, **options))
        else:
            bar.update(max(done - bar.n, 0))

    with ExitStack() as stack:
        yield advance
        if bar is not None:  # in a notebook, a bar that closes short of its total stays, in red
            advance(total)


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
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False) as bar:
        yield bar.update
