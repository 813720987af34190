"""Read an exception's frames. Nothing in them is called or changed."""

import linecache
import traceback
from collections.abc import Iterator
from types import FrameType

from workbench.errors.pasted import read_failure
from workbench.usercode.program import Frame, Traceback, live_frame


def failures_of(error: BaseException) -> Iterator[Traceback]:
    """Yield the exception, and those that it groups or was raised from."""
    pending = [error]
    for current in pending:
        inner = read_failure("".join(traceback.format_exception_only(current)))
        live = (frame for frame, _ in traceback.walk_tb(current.__traceback__))
        frames = map(_frame, live, traceback.extract_tb(current.__traceback__))
        yield Traceback(inner.message, (*frames, *inner.frames))
        earlier = current.__cause__ if current.__suppress_context__ else current.__context__
        grouped = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        for other in (earlier, *grouped):
            if other is not None and not any(other is seen for seen in pending):
                pending.append(other)


def _frame(frame: FrameType, at: traceback.FrameSummary) -> Frame:
    number, marked = at.lineno or 0, ""
    if at.end_lineno == number:
        marked = linecache.getline(at.filename, number).encode()[at.colno : at.end_colno].decode()
    return live_frame(frame, number, marked)
