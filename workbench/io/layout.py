"""The layout of a text table, read off its first lines: separator, titles, header and comments.

GraphLearn's typed headers and the opening comments of SNAP and KONECT say more about the rows.
That is applied once the table is read.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import finding
from workbench.findings.words import plural
from workbench.io.files import unreadable
from workbench.io.options import ROLES, Options
from workbench.io.table import (
    KEY_WORDS,
    ROLE_WORDS,
    Header,
    Table,
    flat,
    named_ends,
    require_columns,
)
from workbench.io.values import MISSING, matches, to_numpy

SPACES = " "
"""As a separator: any run of spaces and tabs."""
_NO_SEPARATOR = "\x1f"

_SEPARATORS = ("\t", ";", "|", ",")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T].*)?")

Row = list[str]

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

    @property
    def delimiter(self) -> str:
        """The one byte that stands between cells once a block is tidy."""
        return self.separator if len(self.separator.encode()) == 1 else "\t"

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
        is_meant = is_sentence or _is_value(row[0].lstrip("#%/ ")) or named_ends(row)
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
    sample = plain or [line for line in filled.values() if TAG.match(line) and not is_told]
    if not sample:
        raise unreadable(path, "holds no rows." if filled else "is empty.")
    separator = SPACES if options.sep == r"\s+" else options.sep or _find_separator(sample)
    rows = {n: split(line, separator) for n, line in filled.items()}
    cut = [split(line, separator) for line in sample]
    require_columns(path.name, max(map(len, cut)))
    width = _usual_width(cut[::-1])
    whole = [row for row in cut if len(row) == width]
    below = [row for row in whole if row != whole[0]] or whole
    are_words = any(not _is_value(row[0]) or TAG.match(row[:2][-1]) for row in below)
    layout = Layout(separator, width, marks, TAG.pattern if are_words and not is_told else never)

    numbers = [n for n, line in filled.items() if not layout.is_comment(line)]
    if not numbers:
        raise unreadable(path, "holds no rows.")
    top, header = _find_top([rows[n] for n in numbers], width, options)
    start, body = numbers[top], [rows[n] for n in numbers[top + 1 :]]
    layout, first = replace(layout, titles=tuple(numbers[:top]), start=start), rows[start]
    if header or (header is None and _is_header(first, body)):
        width = _usual_width(body or [first])
        if not (are_words or is_told or separator == SPACES):  # #3 is a row that was commented out
            layout = replace(layout, tags=r"[#%](?!\d+$)[^\s#%]\S*")
        names = _fit_header(path, start, filled[start], first, body, width)
        return replace(
            layout, width=width, header=names, header_line=filled[start], start=start + 1
        )
    if top > len(body) and not _is_value(first[0]):
        raise unreadable(path, "is text, not a table: its lines have no columns in common.")
    comments = [filled[n] for n in filled if n < start and n not in numbers and header is None]
    commented = (_commented_header(line, separator, len(first)) for line in reversed(comments))
    return replace(layout, width=len(first), header=next(filter(None, commented), None))


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


# The separator


def split(line: str, separator: str) -> Row:
    """Return the cells of one line."""
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
        line = line if '"' in line else line.partition(" # ")[0]
    is_stray = separator == "\t" and line.count('"') % 2
    if '"' not in line or len(separator) > 1 or is_stray:
        cells = line.split(None if separator == SPACES else separator)
    else:
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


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
        return _NO_SEPARATOR if prose and len(spaced[-1]) != 2 else SPACES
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


_MOST_TITLE_LINES = 30


def _find_top(rows: list[Row], width: int, options: Options) -> tuple[int, bool | None]:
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
    if not row[0] or _is_value(row[0]) or _recurs(row, below):
        return False
    over_header = header is not False and _is_header(below[0], below[1:])
    if over_header or (width > 1 and not any(row[1:])):
        return True
    is_short_row = len(row) < width and not _is_value(below[0][0])
    return len(row) != width and not is_short_row and not is_sure_header(row)


def _begins_with_numbers(row: Row) -> bool:
    return len(row) > 1 and all(map(_is_value, row[:2]))


def _recurs(row: Row, below: list[Row]) -> bool:
    """Whether a line begins with the name of a node."""
    return bool(row[0]) and not _is_value(row[0]) and any(row[0] in other[:3] for other in below)


def is_sure_header(row: Row) -> bool:
    if _is_typed_header(row):
        return True
    return not any(map(_is_value, row)) and bool(named_ends(row, sure=True))


def _is_header(first: Row, body: list[Row]) -> bool:
    if is_sure_header(first):
        return True
    over_words = bool(body) and not any(_is_value(cell) for row in body for cell in row[:2])
    if first[:3] == ["", "0", "1"] or (first[:2] == ["0", "1"] and over_words):
        return True  # pandas, for a frame whose columns have no names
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


# What GraphLearn, SNAP and KONECT declare


_TYPED = re.compile(
    r"(.*?\S)\s*+:\s*+(int|int32|int64|long|float|double|string|token)", re.IGNORECASE
)


def _is_typed_header(names: Sequence[str]) -> bool:
    return any(_TYPED.fullmatch(name) for name in names[:2])


def apply_typed_header(table: Table) -> None:
    """Drop the types from the names, name the weight and the label, and split the attributes.

    Under GraphLearn's ``name:type`` header, position decides. The columns are ``id`` or
    ``src dst``, then ``[weight] [label] [attributes]``, the last joined by ``:``.
    """
    if not table.header or not _is_typed_header(table.header):
        return
    parts = [match.groups() if (match := _TYPED.fullmatch(n)) else (n, "") for n in table.header]
    names, types = [name for name, _ in parts], [kind.lower() for _, kind in parts]
    table.header = Header(names)
    if "token" in types:  # RecBole's header, under which names decide
        return
    is_edges = len(types) > 1 and types[0] == types[1] and flat(names[0]) not in KEY_WORDS
    table.ends_first = is_edges and not named_ends(names, sure=True)
    position = 1 + is_edges
    for role, fitting in (("weight", ("float", "double")), ("label", ("int32",))):
        if types[position:] and types[position] in fitting:
            if role not in map(flat, names) and flat(names[position]) not in ROLE_WORDS["time"]:
                names[position] = role
            position += 1
    for position in reversed(range(1 + is_edges, len(types))):
        is_packed = position == len(types) - 1 or flat(names[position])[:4] in ("attr", "feat")
        if is_packed and types[position] == "string":
            _unpack(table, names, position)
    table.header = Header(names)


def _unpack(table: Table, names: list[str], position: int) -> None:
    """Give each attribute a column of its own, if every row has as many."""
    values = pc.split_pattern(table.columns[position].cast(pa.string()), ":")
    counts = pc.unique(pc.list_value_length(values)).to_pylist()
    if len(counts) == 1 and counts[0] > 1:
        require_columns(table.origin, len(names) + counts[0] - 1)
        parts, place = range(counts[0]), slice(position, position + 1)
        table.columns[place] = [pc.list_element(values, part) for part in parts]
        names[place] = [f"{names[position]}_{part}" for part in parts]


_KONECT_COLUMNS = ("src", "dst", "weight", "time")


def apply_comments(table: Table, comments: Sequence[str], *, whole: bool) -> None:
    """Mark the table as the comments describe it. ``whole`` says that it has all its rows."""
    text, stated = "\n".join(comments), None
    if konect := re.match(r"% *(sym|asym|bip)\b", text):
        table.undirected, table.bipartite = konect[1] != "asym", konect[1] == "bip"
        width = len(table.columns)
        table.header = table.header or Header([*_KONECT_COLUMNS, *[""] * width][:width])
        if counts := re.search(r"(?m)^% *(\d{1,30})[ \t]+(\d{1,30})[ \t]+(\d{1,30})\s*$", text):
            stated, table.sizes = int(counts[1]), (int(counts[2]), int(counts[3]))
    else:
        table.undirected = bool(re.search(r"(?im)^# *undirected\b", text))
        if counts := re.search(r"(?im)^# *Nodes: *\d+,?\s+Edges: *(\d{1,30})", text):
            stated = int(counts[1])
    # A file that stores both directions may count each pair once.
    if whole and stated is not None and table.num_rows not in (stated, 2 * stated):
        message = f"{table.origin} says that it has {plural(stated, 'edge')}, but holds"
        cause = "It may be cut off, or be an excerpt."
        table.notes.append(finding("count-mismatch", f"{message} {table.num_rows:,}.", cause=cause))
    if konect and re.match(r"% *\w+\s+(dynamic|unweighted|positive)", text) and table.columns[2:]:
        _drop_removals(table)


def _drop_removals(table: Table) -> None:
    """Where KONECT has no negative weights, a -1 in their place removes an edge."""
    removes = to_numpy(matches(table.columns[2].cast(pa.string()), r"^-1(\.0*)?$"))
    if count := int(removes.sum()):
        rows = plural(count, "row")
        message = f"Left out {rows} of {table.origin} with -1, for an edge's removal."
        cause = "The graph has every edge that was ever added, and none of them ends."
        table.notes.append(finding("not-read", message, cause=cause, count=count))
        table.keep(~removes)
