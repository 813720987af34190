"""The top of a text table: which lines are a title, and whether a header follows them."""

import re
from itertools import takewhile
from pathlib import Path

from workbench.findings.words import plural
from workbench.io.files import unreadable
from workbench.io.graphlearn import is_typed_header
from workbench.io.headers import KEY_WORDS, ROLE_WORDS, flat, named_ends
from workbench.io.options import ROLES, Options
from workbench.io.separators import Row, is_value, split
from workbench.io.values import MISSING

_MOST_TITLE_LINES = 30


def find_top(rows: list[Row], width: int, options: Options) -> tuple[int, bool | None]:
    """Return the table's first line, and whether it is known to be a header.

    The line that holds every column the caller picks by name is one.
    """
    picks = [pick for role in ROLES if isinstance(pick := getattr(options, role), str)]
    above = list(takewhile(lambda row: not _begins_with_numbers(row), rows[:_MOST_TITLE_LINES]))
    for spell in (str, flat) if picks and options.header is not False else ():
        for top, row in enumerate(above):
            if len(row) >= max(width - 1, 2) and {*map(spell, picks)} <= {*map(spell, row)}:
                return top, True
    return _count_titles(rows, width, options.header), options.header


def _count_titles(rows: list[Row], width: int, header: bool | None) -> int:
    """Return how many lines stand above the table. A line that could be a row is never one."""
    above, as_wide = rows[:_MOST_TITLE_LINES], 0
    for top, row in enumerate(above if header is not False else ()):
        following = rows[top + 1 : top + 2]
        is_last = not following or not is_sure_header(following[0])
        if is_sure_header(row) and len(row) >= width - 1 and is_last:
            return top
        as_wide += len(row) == width and all(row)
        if _begins_with_numbers(row) or as_wide > 1 or _recurs(row, rows[top + 1 :]):
            break  # a word list may well hold the edge "head tail"
    for top, row in enumerate(above[:-1]):
        if not _is_title(row, rows[top + 1 :], width, header):
            return top
    return len(above) - 1 if len(rows) <= _MOST_TITLE_LINES else 0


def _is_title(row: Row, below: list[Row], width: int, header: bool | None) -> bool:
    if len(row) == 1 < width:
        return True
    if not row[0] or is_value(row[0]) or _recurs(row, below):
        return False
    over_header = header is not False and is_header(below[0], below[1:])
    if over_header or (width > 1 and not any(row[1:])):
        return True
    is_short_row = len(row) < width and not is_value(below[0][0])
    return len(row) != width and not is_short_row and not is_sure_header(row)


def _begins_with_numbers(row: Row) -> bool:
    return len(row) > 1 and all(map(is_value, row[:2]))


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether a line begins with the name of a node."""
    return bool(row[0]) and not is_value(row[0]) and any(row[0] in other[:3] for other in below)


def is_sure_header(row: Row) -> bool:
    if is_typed_header(row):
        return True
    return not any(map(is_value, row)) and bool(named_ends(row, sure=True))


def is_header(first: Row, body: list[Row]) -> bool:
    if is_sure_header(first):
        return True
    over_words = bool(body) and not any(is_value(cell) for row in body for cell in row[:2])
    if first[:3] == ["", "0", "1"] or (first[:2] == ["0", "1"] and over_words):
        return True  # pandas, for a frame whose columns have no names
    body = [row for row in body if row != first]
    ends = {cell for row in body for cell in row[:3]}
    if any(cell in ends for cell in first[:2] if cell):
        return False
    if flat(first[0]) in KEY_WORDS:
        return True
    numeric = [
        is_value(cells[0]) and all(map(is_value, cells))
        for column in zip(*body, strict=False)
        for cells in [[cell for cell in column if cell not in MISSING] or [""]]
    ]
    if any(map(is_value, first)):
        return numeric[:2] == [True, True] and bool(named_ends(first, sure=True))
    if any(number and name not in MISSING for number, name in zip(numeric, first, strict=False)):
        return True
    if any(flat(name) in words for words in ROLE_WORDS.values() for name in first[2:]):
        return True
    # node1,node2 heads a list of names, but is the first row of a list of node3, node4.
    stems = {flat(name)[:-1] for name in ends}
    return bool(named_ends(first)) and (first[:2] == ["u", "v"] or flat(first[0])[:-1] not in stems)


def fit_header(path: Path, number: int, line: str, names: Row, body: list[Row], width: int) -> Row:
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


def commented_header(comment: str, separator: str, width: int) -> Row | None:
    """Return the names in a comment such as SNAP's ``# FromNodeId ToNodeId``."""
    text = re.sub(r"(?i)^[\s#%/]+((columns|format|fields):\s*)?", "", comment)
    for names in (split(text, separator), re.split(r"[\s,;]+", text.strip())):
        if len(names) == width and not any(map(is_value, names)) and named_ends(names):
            return names
    return None
