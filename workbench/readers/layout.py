"""From the first lines of a text table: its separator, its header, and where its rows begin."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.readers.files import unreadable
from workbench.readers.heading import (
    commented_header,
    find_top,
    fit_header,
    is_header,
    is_sure_header,
)
from workbench.readers.options import Options
from workbench.readers.separators import Row, find_separator, is_value, split

COMMENT_MARK = r"(?:#(?!N/A|[A-Z/0]+[!?])|%|//)"
"""A spreadsheet's ``#N/A`` or ``#REF!`` stands where a value was, so its line is a row."""

_COMMENT = re.compile(rf"\s*{COMMENT_MARK}")
_TAG = re.compile(r"[#%][^\s#%]")


@dataclass(frozen=True)
class Layout:
    """How a file's lines make a table."""

    separator: str
    width: int
    header: Row | None
    start: int
    """How many lines stand above the first row."""
    header_line: str
    titles: tuple[int, ...]
    """The lines above the header that are not comments, counted from 0."""
    comments: tuple[str, ...]
    tags: bool
    """Ids are text, so one may begin with ``#`` as a hashtag does."""


def find_layout(path: Path, lines: Sequence[str], options: Options) -> Layout:
    """Read the layout off a file's first ``lines``."""
    filled = {n: line for n, line in enumerate(lines) if line.strip(' \t,;|"\x1a')}
    plain = [line for line in filled.values() if not _COMMENT.match(line)]
    sample = plain or [line for line in filled.values() if _TAG.match(line)]
    if not sample:
        raise unreadable(path, "holds no rows." if filled else "is empty.")
    separator = find_separator(sample)
    rows = {n: split(line, separator) for n, line in filled.items()}
    width = _usual_width([split(line, separator) for line in reversed(sample)])
    tags = not is_value(split(sample[-1], separator)[0])

    def is_comment(n: int) -> bool:
        is_row = tags and _TAG.match(filled[n]) and len(rows[n]) == width
        return bool(_COMMENT.match(filled[n])) and (not is_row or is_sure_header(rows[n]))

    numbers = [n for n in filled if not is_comment(n)]
    top, header = find_top([rows[n] for n in numbers], width, options)
    first, body = rows[numbers[top]], [rows[n] for n in numbers[top + 1 :]]
    comments = [filled[n] for n in filled if n < numbers[top] and is_comment(n)]
    start, header_line = numbers[top], ""
    if header or (header is None and is_header(first, body)):
        width = _usual_width(body or [first])
        names: Row | None = fit_header(path, start, filled[start], first, body, width)
        start, header_line = start + 1, filled[start]
    else:
        if top > len(body) and not is_value(first[0]):
            raise unreadable(path, "is text, not a table: its lines have no columns in common.")
        width = len(first)
        commented = (commented_header(line, separator, width) for line in reversed(comments))
        names = next(filter(None, commented), None) if header is None else None
    titles = tuple(numbers[:top])
    return Layout(separator, width, names, start, header_line, titles, tuple(comments), tags)


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
