"""From the first lines of a text table: its separator, its header, and where its rows begin."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.io.files import unreadable
from workbench.io.headers import named_ends
from workbench.io.heading import (
    commented_header,
    find_top,
    fit_header,
    is_header,
    is_sure_header,
)
from workbench.io.options import Options
from workbench.io.separators import SPACES, Row, find_separator, is_value, split
from workbench.io.sizes import require_columns

TAG = re.compile(r"(?:[#%]|//)([^\s#%].*)")
"""A cell such as ``#metoo``, which could be an id."""

_USUAL_MARKS = ("#", "%", "//")


@dataclass(frozen=True)
class Layout:
    """How a file's lines make a table."""

    separator: str
    width: int
    marks: tuple[str, ...]
    """What a comment begins with."""
    tags: str
    """The pattern of the first cells that begin with such a mark, but are ids."""
    header: Row | None = None
    header_line: str = ""
    start: int = 0
    """How many lines stand above the first row."""
    titles: tuple[int, ...] = ()
    """The lines above the header that are not comments, counted from 0."""

    def is_comment(self, line: str) -> bool:
        if not re.match(comment_pattern(self.marks), line):
            return False
        row = split(line, self.separator)
        is_whole = len(row) == self.width or line.count(f'{self.separator}"') > line.count('"') / 2
        return not (is_whole and re.fullmatch(self.tags, row[0])) or is_sure_header(row)

    def may_be_row(self, comment: str) -> bool:
        """Whether a line that was taken for a comment, and not declared one, fits the table."""
        row = split(comment, self.separator)
        is_sentence = self.separator == SPACES and not TAG.match(row[0])
        is_meant = is_sentence or is_value(row[0].lstrip("#%/ ")) or named_ends(row)
        return len(row) == self.width and not is_meant and self.marks == _USUAL_MARKS


def comment_pattern(marks: Sequence[str]) -> str:
    """A spreadsheet's ``#N/A`` or ``#REF!`` stands where a value was, so its line is a row."""
    return rf"[ \t]*(?!#N/A|#[A-Z/0]+[!?])(?:{'|'.join(map(re.escape, marks)) or '(?!)'})"


def find_layout(path: Path, lines: Sequence[str], options: Options) -> Layout:
    """Read the layout off a file's first ``lines``, where the options leave it open."""
    never, is_told = "(?!)", options.comment is not None
    marks = _USUAL_MARKS if not is_told else (options.comment,) if options.comment else ()
    filled = {n: line for n, line in enumerate(lines) if line.strip(' \t,;|"\x1a')}
    plain = [line for line in filled.values() if not re.match(comment_pattern(marks), line)]
    if not (
        sample := plain or [line for line in filled.values() if TAG.match(line) and not is_told]
    ):
        raise unreadable(path, "holds no rows." if filled else "is empty.")
    separator = SPACES if options.sep == r"\s+" else options.sep or find_separator(sample)
    rows = {n: split(line, separator) for n, line in filled.items()}
    cut = [split(line, separator) for line in sample]
    require_columns(path.name, max(map(len, cut)))
    width = _usual_width(cut[::-1])
    whole = [row for row in cut if len(row) == width]
    below = [row for row in whole if row != whole[0]] or whole
    are_words = any(not is_value(row[0]) or TAG.match(row[:2][-1]) for row in below)
    layout = Layout(separator, width, marks, TAG.pattern if are_words and not is_told else never)

    numbers = [n for n, line in filled.items() if not layout.is_comment(line)]
    if not numbers:
        raise unreadable(path, "holds no rows.")
    top, header = find_top([rows[n] for n in numbers], width, options)
    start, body = numbers[top], [rows[n] for n in numbers[top + 1 :]]
    layout, first = replace(layout, titles=tuple(numbers[:top])), rows[start]
    if header or (header is None and is_header(first, body)):
        width = _usual_width(body or [first])
        if not (are_words or is_told or separator == SPACES):  # #3 is a row that was commented out
            layout = replace(layout, tags=r"[#%](?!\d+$)[^\s#%]\S*")
        names = fit_header(path, start, filled[start], first, body, width)
        return replace(
            layout, width=width, header=names, header_line=filled[start], start=start + 1
        )
    if top > len(body) and not is_value(first[0]):
        raise unreadable(path, "is text, not a table: its lines have no columns in common.")
    comments = [filled[n] for n in filled if n < start and n not in numbers and header is None]
    commented = (commented_header(line, separator, len(first)) for line in reversed(comments))
    return replace(
        layout, width=len(first), header=next(filter(None, commented), None), start=start
    )


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]
