"""From the first lines of a text table: its separator, its header, and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.findings.words import plural
from workbench.readers.files import unreadable
from workbench.readers.graphlearn import is_typed_header
from workbench.readers.headers import KEY_WORDS, ROLE_WORDS, flat, named_ends
from workbench.readers.values import MISSING

SPACES = " "
"""As a separator: any run of spaces and tabs."""
NO_SEPARATOR = "\x1f"
COMMENT_MARK = r"(?:#(?!N/A|[A-Z/0]+[!?])|%|//)"
"""A spreadsheet's ``#N/A`` or ``#REF!`` stands where a value was, so its line is a row."""

_SEPARATORS = ("\t", ";", "|", ",")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T].*)?")
_COMMENT = re.compile(rf"\s*{COMMENT_MARK}")
_TAG = re.compile(r"[#%][^\s#%]")
_MOST_TITLE_LINES = 30

Row = list[str]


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


def split(line: str, separator: str) -> Row:
    """Return the cells of one line."""
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
        line = line if '"' in line else line.partition(" # ")[0]
    if '"' not in line or len(separator) > 1:
        cells = line.split(None if separator == SPACES else separator)
    else:
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_layout(path: Path, lines: Sequence[str], header: bool | None) -> Layout:
    """Read the layout off a file's first ``lines``. ``header`` overrules the guess."""
    filled = {n: line for n, line in enumerate(lines) if line.strip(' \t,;|"\x1a')}
    plain = [line for line in filled.values() if not _COMMENT.match(line)]
    sample = plain or [line for line in filled.values() if _TAG.match(line)]
    if not sample:
        raise unreadable(path, "holds no rows." if filled else "is empty.")
    separator = _find_separator(sample)
    rows = {n: split(line, separator) for n, line in filled.items()}
    width = _usual_width([split(line, separator) for line in reversed(sample)])
    tags = not _is_value(split(sample[-1], separator)[0])

    def is_comment(n: int) -> bool:
        is_row = tags and _TAG.match(filled[n]) and len(rows[n]) == width
        return bool(_COMMENT.match(filled[n])) and (not is_row or _is_sure_header(rows[n]))

    numbers = [n for n in filled if not is_comment(n)]
    top = _count_titles([rows[n] for n in numbers], width, header)
    first, body = rows[numbers[top]], [rows[n] for n in numbers[top + 1 :]]
    comments = [filled[n] for n in filled if n < numbers[top] and is_comment(n)]
    start, header_line = numbers[top], ""
    if header or (header is None and _is_header(first, body)):
        width = _usual_width(body or [first])
        names: Row | None = _fit_header(path, start, filled[start], first, body, width)
        start, header_line = start + 1, filled[start]
    else:
        if top >= len(body) and top and not _is_value(first[0]):
            raise unreadable(path, "is text, not a table: its lines have no columns in common.")
        width = len(first)
        commented = (_commented_header(line, separator, width) for line in reversed(comments))
        names = next(filter(None, commented), None) if header is None else None
    titles = tuple(numbers[:top])
    return Layout(separator, width, names, start, header_line, titles, tuple(comments), tags)


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


# The separator


def _find_separator(lines: Sequence[str]) -> str:
    """Take the separator that cuts the most lines alike, then the one that leaves clean ids."""
    lines = [*lines[:100], *lines[100:][-100:]]
    for colons in ("::", ":"):
        if re.match(rf"\d+{colons}\d+({colons}|$)", lines[-1]) and " " not in lines[-1]:
            return colons

    def score(separator: str) -> tuple[int, int]:
        rows = [row for line in lines if len(row := split(line, separator)) > 1]
        if len(rows) * 2 <= len(lines) and len(split(lines[-1], separator)) < 2:
            return 0, 0
        others = re.compile(r"\t" if separator == "\t" else r"[\t;|,]")
        clean = sum(not others.search(row[0] + row[1]) for row in rows)
        return Counter(map(len, rows)).most_common(1)[0][1], clean

    best = max(_SEPARATORS, key=score)
    spaced = [split(line, SPACES) for line in lines]
    if not score(best)[0]:
        alike = Counter(map(len, spaced)).most_common(1)[0][1]
        prose = alike < 0.6 * len(lines) and not any(map(_is_value, spaced[-1]))
        return NO_SEPARATOR if prose and len(spaced[-1]) != 2 else SPACES
    return SPACES if _only_spaces_separate(lines, spaced, best) else best


def _only_spaces_separate(lines: Sequence[str], spaced: list[Row], separator: str) -> bool:
    """Whether tabs only line numbers up among spaces, or commas are only decimal commas."""
    if separator == "\t":
        numeric = [n for n, row in enumerate(spaced) if row and _is_value(row[0])]
        if len({len(spaced[n]) for n in numeric}) != 1:
            return False
        all_numbers = all(_NUMBER.fullmatch(cell) for n in numeric for cell in spaced[n])
        return all_numbers and any(split(lines[n], "\t")[:2] != spaced[n][:2] for n in numeric)
    marked = [(i, cell) for row in spaced[-20:] for i, cell in enumerate(row) if separator in cell]
    return separator == "," and all(i >= 2 and _NUMBER.fullmatch(cell) for i, cell in marked)


# Titles and the header


def _count_titles(rows: list[Row], width: int, header: bool | None) -> int:
    """Return how many lines stand above the table. A line that could be a row is never one."""
    above = rows[:_MOST_TITLE_LINES]
    for top, row in enumerate(above):
        if header is not False and _is_sure_header(row) and len(row) >= width - 1:
            following = rows[top + 1 : top + 2]
            if not following or not _is_sure_header(following[0]):
                return top
        if len(row) > 1 and all(map(_is_value, row[:2])):
            break
    for top, row in enumerate(above[:-1]):
        if not _is_title(row, rows[top + 1 :], width, header):
            return top
    return len(above) - 1 if len(rows) <= _MOST_TITLE_LINES else 0


def _is_title(row: Row, below: list[Row], width: int, header: bool | None) -> bool:
    if len(row) == 1 < width:
        return True
    if not row[0] or _is_value(row[0]) or any(row[0] in other[:3] for other in below):
        return False
    over_header = header is not False and _is_header(below[0], below[1:])
    if over_header or (width > 1 and not any(row[1:])):
        return True
    is_short_row = len(row) < width and not _is_value(below[0][0])
    return len(row) != width and not is_short_row and not _is_sure_header(row)


def _is_sure_header(row: Row) -> bool:
    if is_typed_header(row):
        return True
    return not any(map(_is_value, row)) and bool(named_ends(row, sure=True))


def _is_header(first: Row, body: list[Row]) -> bool:
    if _is_sure_header(first):
        return True
    if first[:3] == ["", "0", "1"]:  # pandas, for a frame whose columns have no names
        return True
    body = [row for row in body if row != first]
    ends = {cell for row in body for cell in row[:3]}
    if any(cell in ends for cell in first[:2] if cell):
        return False
    if flat(first[0]) in KEY_WORDS:
        return True
    numeric = [
        _is_value(cells[0]) and all(map(_is_value, cells))
        for column in zip(*body, strict=False)
        for cells in [[cell for cell in column if cell not in MISSING] or [""]]
    ]
    if any(map(_is_value, first)):
        return numeric[:2] == [True, True] and bool(named_ends(first, sure=True))
    if any(number and name not in MISSING for number, name in zip(numeric, first, strict=False)):
        return True
    if any(flat(name) in words for words in ROLE_WORDS.values() for name in first[2:]):
        return True
    # node1,node2 heads a list of names, but is the first row of a list of node3, node4.
    stems = {flat(name)[:-1] for name in ends}
    return bool(named_ends(first)) and (first[:2] == ["u", "v"] or flat(first[0])[:-1] not in stems)


def _fit_header(path: Path, number: int, line: str, names: Row, body: list[Row], width: int) -> Row:
    """Return one name for each of ``width`` columns, where the difference is harmless."""
    unnamed = (cell for row in body if len(row) == width for cell in row[len(names) :])
    if not any(names[width:]) and not any(unnamed):
        return (names + [""] * width)[:width]
    row_numbers = [str(n) for n in range(1, len(body) + 1)]
    from_r = line.startswith('"') and [row[0] for row in body] == row_numbers
    if from_r and len(names) == width - 1:  # write.table gives its row names no header
        return ["", *names]
    raise unreadable(
        path,
        f"names {plural(len(names), 'column')}, but the rows under it have {width}.",
        line=number + 1,
        text=line,
        cause="A separator inside a value does that, such as a decimal comma outside quotes.",
    )


def _commented_header(comment: str, separator: str, width: int) -> Row | None:
    """Return the names in a comment such as SNAP's ``# FromNodeId ToNodeId``."""
    text = re.sub(r"(?i)^[\s#%/]+((columns|format|fields):\s*)?", "", comment)
    for names in (split(text, separator), re.split(r"[\s,;]+", text.strip())):
        if len(names) == width and not any(map(_is_value, names)) and named_ends(names):
            return names
    return None
