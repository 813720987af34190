"""Read tracebacks out of an exception, or out of text.

Nothing in an exception's frames is called or changed. The text may have been through a terminal,
a logger or a web page.
"""

import html
import re
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from workbench.usercode.program import Frame, Traceback, live_frame

_HEADING = "Traceback (most recent call last)"
_COLOR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_BREAK = re.compile(r"<br\s*/?>|</(?:p|div)>")
_TAG = re.compile(r"</?(?:a|b|i|p|em|strong|span|div|pre|code)(?:\s[^<>]{0,500})?>")
_TYPESET = str.maketrans("“”‘’\xa0", "\"\"'' ", "\u200b\r")  # noqa: RUF001
_TERMINAL_WIDTHS = (80, 100, 120, 132)

_FRAMES = re.compile(
    r"""
      File\s+"(?P<file>[^"\n]+)",\s+line\s+(?P<line>\d+),\s+in\s+(?P<function>\S+)
    | ^(?:Cell|Input)\ (?P<cell>In\ ?\[\d+\]),.*  # this and the rest are IPython's
    | ^File\ (?P<module>[^"\n]+?):\d+(?:,\ in\ (?P<method>[\w.<>]+).*)?$
    | ^(?P<old_module><ipython-input\S+|\S+\.py)\ in\ (?P<old_method>[\w<>]+).*
    """,
    re.VERBOSE | re.MULTILINE,
)
_AFTER_CODE = re.compile(r"(?<![\w.])[\w.]*(?:Error|Exception):|\n\s*\n|Traceback \(most")
_ARROW = re.compile(r"^-*> *(\d+) (.*)", re.MULTILINE)
_NUMBERED = re.compile(r"^(?:-*>)? *(?:\d+(?: .*)?|\(\.\.\.\).*)$", re.MULTILINE)
_UNDERLINE = re.compile(r"(?:^|\s)[~^]*\^[~^]*\s*$")
_NESTED = re.compile(r"(Original|Python Call Stack:[\s-]*)\s*$")


def failures_of(error: BaseException) -> Iterator[Traceback]:
    """Yield the exception, and those that it groups or was raised from."""
    pending = [error]
    for current in pending:
        inner = _read_failure("".join(traceback.format_exception_only(current)))
        frames = (*_live_frames(current), *inner.frames)
        yield Traceback(inner.message, frames, current)
        earlier = current.__cause__ if current.__suppress_context__ else current.__context__
        grouped = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        for other in (earlier, *grouped):
            if other is not None and not any(other is seen for seen in pending):
                pending.append(other)


def _live_frames(error: BaseException) -> Iterator[Frame]:
    entry = error.__traceback__
    while entry:
        yield replace(live_frame(entry.tb_frame, entry.tb_lineno or 0), entry=entry, error=error)
        entry = entry.tb_next


def failures_in(text: str) -> Iterator[Traceback]:
    """Yield each distinct traceback of a log. One that an error quotes stays with that error."""
    text = _unwrap(_without_prefixes(_plain(text)))
    headings = (match.start() for match in re.finditer(re.escape(_HEADING), text))
    starts = [at for at in headings if not _NESTED.search(text[max(at - 200, 0) : at])]
    parts = (text[start:end] for start, end in pairwise([0, *starts, len(text)]))
    return map(_read_failure, dict.fromkeys(parts))


def _read_failure(text: str) -> Traceback:
    """Separate the frames from the message, so that a line of code is never taken for an error."""
    matches = list(_FRAMES.finditer(text))
    ends = [*(match.start() for match in matches), len(text)]
    frames, message = [], [text[: ends[0]]]
    for match, end in zip(matches, ends[1:], strict=True):
        read = _python_frame if match["file"] else _ipython_frame
        frame, rest = read(match, text[match.end() : end])
        frames.append(frame)
        message.append(rest)
    return Traceback("\n".join(message), tuple(frames))


def _python_frame(match: re.Match[str], body: str) -> tuple[Frame, str]:
    stop = _AFTER_CODE.search(body)
    if stop and stop[0].isspace() and not body[: stop.start()].strip():  # double-spaced
        stop = _AFTER_CODE.search(body, stop.end())
    end = stop.start() if stop else len(body)
    lines = [line for line in body[:end].splitlines() if line.strip()]
    marked = ""
    if len(lines) == 2 and not lines[1].strip("~^ "):
        marked = lines[0][len(lines[1]) - len(lines[1].lstrip()) : len(lines[1].rstrip())]
    code = "\n".join(filter(None, (_UNDERLINE.sub("", line).rstrip() for line in lines[:20])))
    frame = Frame(match["file"], int(match["line"]), match["function"], code.strip(), marked)
    return frame, body[end:] if stop else "\n".join(lines[1:])


def _ipython_frame(match: re.Match[str], body: str) -> tuple[Frame, str]:
    file = f"Cell {match['cell']}" if match["cell"] else match["module"] or match["old_module"]
    method = match["method"] or match["old_method"] or ("" if ", in " in match[0] else "<module>")
    arrow = _ARROW.search(body)
    line, text = (int(arrow[1]), arrow[2].strip()) if arrow else (0, "")
    return Frame(file, line, method.rpartition(".")[2], text), _NUMBERED.sub("", body)


def _plain(text: str) -> str:
    text = _COLOR.sub("", text)
    if re.search(r"&(quot|lt|gt|nbsp|#\w+);|<br\b|</\w+>", text):
        text = html.unescape(_TAG.sub("", _BREAK.sub("\n", text)))
    return text.translate(_TYPESET)


def _without_prefixes(text: str) -> str:
    """Drop what starts every line of a traceback: a rank, a time, the mark of a quotation."""
    at = text.find(_HEADING)
    prefix = text[text.rfind("\n", 0, at) + 1 : at].rstrip() if at > 0 else ""
    if not 0 < len(prefix) <= 100:
        return text
    pattern = re.sub(r"\d+", r"\\d+", re.escape(prefix))
    bare, count = re.subn(f"^{pattern} ?", "", text, flags=re.MULTILINE)
    return bare if count > 1 else text


def _unwrap(text: str) -> str:
    """Join the lines that a terminal cut at its right edge, often in the middle of a word."""
    lines = text.split("\n")
    width, count = max(Counter(map(len, lines)).items())
    if width not in _TERMINAL_WIDTHS and (count < 3 or width < 40):
        return text
    return "".join(line if len(line) == width else f"{line}\n" for line in lines)
