"""Stream a text table through pyarrow, a block at a time.

Every cell is parsed as text. A block's column is kept as integers only if that loses nothing,
which is what keeps a large edge list small and ``007`` apart from ``7``. No line or row is dropped
without a finding.
"""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from workbench.findings import Diagnostic, Fix, SourceLine, finding
from workbench.findings.catalogue import Severity
from workbench.findings.limits import require_memory
from workbench.findings.words import byte_size, listing, plural
from workbench.io.files import open_text, unreadable
from workbench.io.layout import (
    SPACES,
    TAG,
    Layout,
    apply_comments,
    apply_typed_header,
    comment_pattern,
    find_layout,
    is_sure_header,
    split,
)
from workbench.io.options import Options, option_fix
from workbench.io.roles import refuse_long_edge_index
from workbench.io.table import (
    SKIP_BAD_ROWS,
    BadRows,
    Cells,
    Header,
    Table,
    flat,
    require_mostly_rows,
)
from workbench.io.values import compact, is_blank, joined

BLOCK = 2**22
LONGEST_LINE = 2**24

_HEAD_LINES = 400
_HEAD_SIZE = 2**17
_MOST_LINES_ABOVE = 20_000

OpenText = Callable[[], AbstractContextManager[IO[str]]]

_BOM = "\ufeff"

_QUOTED = r'(?<![^\n\t ,;|])(?P<quoted>"(?:[^"]|"")*")'
_DASHES = r"\n(?=.*---)[-+: \t,;|]+(?=\n)"

Result = TypeVar("Result")

_LISTED = 5


def read_delimited(
    path: Path, options: Options, *, preview: bool = False, text: OpenText | None = None
) -> Table:
    """Return the table in a file, or in its ``text``; with ``preview``, only its first block."""
    text, remarks = text or partial(open_text, path, options.encoding), _Remarks()
    refuse_long_edge_index(path, lines := _first_lines(path, text))
    layout = find_layout(path, lines, options)
    comments = _read_top(path, lines, layout, remarks)
    blocks = _Blocks(path, text, layout, bool(options.skip_bad_rows))
    chunks: list[list[Cells]] = [[] for _ in range(layout.width)]
    held = rows = 0
    for number, block in blocks.read(BLOCK // 64 if preview else BLOCK, remarks):
        require_mostly_rows(path.name, number, rows)
        for parts, column in zip(chunks, blocks.parse(number, block, remarks), strict=True):
            parts.append(column if preview else compact(column))
            held += parts[-1].nbytes
        if preview:
            break
        rows += len(chunks[0][-1])
        require_memory(3 * held, f"Reading {path.name} past line {number:,}")

    columns, names = [joined(parts) for parts in chunks], layout.header
    while len(columns) > 1 and not (names and names[len(columns) - 1]) and is_blank(columns[-1]):
        columns.pop()  # a separator ends every line
    header = Header(names[: len(columns)]) if names else None
    table = Table(path.name, columns, header, True, blocks.locate, [*remarks.findings(path.name)])
    table.read_with["sep"], table.decimal = layout.separator, options.decimal
    apply_typed_header(table)
    apply_comments(table, comments, whole=not preview)
    return table


def _first_lines(path: Path, text: OpenText) -> list[str]:
    """Return the lines that a layout is read from: the opening comments, and a few hundred more."""
    lines: list[str] = []
    with text() as stream:
        size = rows = 0
        while rows < _HEAD_LINES and size < (_HEAD_SIZE if rows > 3 else LONGEST_LINE):
            if len(lines) >= _MOST_LINES_ABOVE and not rows and not any(map(TAG.match, lines)):
                raise unreadable(path, f"has no row in its first {_MOST_LINES_ABOVE:,} lines.")
            if len(lines) >= _MOST_LINES_ABOVE or not (line := stream.readline(LONGEST_LINE)):
                break
            # A quoted value may hold line breaks. It counts as one line, padded with blank ones.
            more = _rest_of_quote(stream, line) if re.search(r'(^|[\t,;|])"', line) else ""
            whole = re.sub(f"(?<=.){_BOM}.*", "", line + more) if lines else line + more
            parts = whole.removesuffix("\n").replace(_BOM, "").split("\n")
            is_stray = more and 0 < parts[0].count("\t") == parts[:2][-1].count("\t")
            lines += parts if is_stray else [" ".join(parts), *[""] * (len(parts) - 1)]
            size += len(line) + len(more)
            rows += bool(line.strip()) and not line.startswith(("#", "%"))
    return lines


def _rest_of_quote(stream: IO[str], text: str) -> str:
    """Read on to the end of the line on which an open quote closes."""
    lines: list[str] = []
    quotes = text.count('"')
    room = LONGEST_LINE
    while quotes % 2 and len(lines) < 1000 and room > 0 and (line := stream.readline(LONGEST_LINE)):
        lines.append(line)
        room -= len(line)
        quotes += line.count('"')
    return "".join(lines)


def _read_top(path: Path, lines: list[str], layout: Layout, remarks: _Remarks) -> list[str]:
    """Return the comments above the table, and remark on what else was left out there."""
    comments = []
    for number, line in enumerate(lines[: layout.start]):
        place = partial(SourceLine, str(path), number + 1, line[:200])
        if number in layout.titles:
            remarks.add(TITLE if layout.header else DOUBTFUL_TITLE, place)
        elif layout.is_comment(line):
            comments.append(line)
            if not layout.header_line and TAG.match(line) and layout.may_be_row(line):
                remarks.add(DOUBTFUL_COMMENT, place)
    return comments


@dataclass(frozen=True)
class _Blocks:
    path: Path
    text: OpenText
    layout: Layout
    skips_bad_rows: bool

    def read(self, size: int, remarks: _Remarks) -> Iterator[tuple[int, str]]:
        """Yield runs of whole lines, tidied, each after the number of the line before it."""
        with self.text() as stream:
            for _ in range(number := self.layout.start):
                stream.readline(LONGEST_LINE)
            while text := stream.read(size):
                text += (rest := stream.readline(LONGEST_LINE))
                if len(rest) == LONGEST_LINE:
                    problem = f"is longer than {byte_size(LONGEST_LINE)}."
                    raise unreadable(self.path, problem, line=number + text.count("\n") + 1)
                if '"' in text:
                    text += _rest_of_quote(stream, text)
                yield number, _Tidier(self.path, self.layout, number, text, remarks).tidy()
                number += text.count("\n")

    def parse(self, number: int, text: str, remarks: _Remarks) -> list[Cells]:
        names, data = [str(position) for position in range(self.layout.width)], text.encode()
        ragged = False

        def skip(_: object) -> str:
            nonlocal ragged
            ragged = True
            return "skip"

        delimiter = self.layout.delimiter
        parsed = read_csv(
            pa.py_buffer(data),
            ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip),
            ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        # A stray quote may have swallowed rows.
        if ragged or ('"' in text and parsed.num_rows < len(re.findall(r"\n[^\n]", text))):
            for line, width in self._rows(number, text, strict=True):
                if width != self.layout.width:
                    self._refuse_or_skip(line, width, remarks)
        return parsed.columns

    def _refuse_or_skip(self, line: SourceLine, width: int, remarks: _Remarks) -> None:
        if not self.skips_bad_rows:
            raise unreadable(
                self.path,
                f"has {plural(width, 'value')}, but the table has "
                f"{plural(self.layout.width, 'column')}.",
                line=line.line,
                text=line.text,
                cause="An edge list has one edge a line, and the same columns on every line.",
                fixes=[SKIP_BAD_ROWS],
            )
        remarks.add(RAGGED, lambda: line)

    def _rows(self, number: int, text: str, *, strict: bool) -> Iterator[tuple[SourceLine, int]]:
        """Yield each row's line, which pyarrow does not count, and its number of values."""
        lines, start = text.split("\n"), 0
        reader = csv.reader(io.StringIO(text), delimiter=self.layout.delimiter, strict=strict)
        try:
            for cells in reader:
                if cells:
                    yield SourceLine(str(self.path), number + start, lines[start][:200]), len(cells)
                start = reader.line_num
        except csv.Error as error:
            problem = f"has a quote that does not close where its value ends ({error})."
            raise unreadable(self.path, problem, line=number + start, text=lines[start]) from None

    def locate(self, row: int) -> SourceLine | None:
        """Find a row's line by reading the file again; only a finding needs it."""
        for number, text in self.read(BLOCK, _Remarks()):
            if row < (count := len(self.parse(number, text, _Remarks())[0])):
                rows = self._rows(number, text, strict=False)
                whole = (line for line, width in rows if width == self.layout.width)
                return next(islice(whole, row, None), None)
            row -= count
        return None


class _Tidier:
    """Makes a block into plain rows: empties every line that is none, and mends stray quotes.

    Lines keep their numbers; ``number`` is that of the line before the block. Each pattern
    runs only if a quick search says that it may match.
    """

    def __init__(
        self, path: Path, layout: Layout, number: int, text: str, remarks: _Remarks
    ) -> None:
        self._path, self._layout, self._number, self._remarks = path, layout, number, remarks
        self._text = f"\n{text}\n"

    def tidy(self) -> str:
        separator, marks = self._layout.separator, self._layout.marks
        if self._layout.header_line:
            self._find_more_headers([name for name in self._layout.header or () if name])
        self._text = self._text.replace(_BOM, "").replace("\x1a", "")
        if '"' in self._text:
            self._mend_quotes()
        self._skip_comments()
        self._replace(_DASHES, partial(self._skip, RULE), "---")
        self._replace(r'\n(?:""|[ \t,;|])+(?=\n)', "\n", "\n ", "\n\t", f"\n{separator}", '\n""')
        if separator == SPACES:
            self._replace(r"(?<![ \t])[ \t]++# .*", "", *{"#"} & {*marks})
            self._replace(r"\t", " ", "\t")
            self._replace("  +", " ", "  ")
            return self._text.replace("\n ", "\n").replace(" \n", "\n")
        self._replace(f'{re.escape(separator)} +(?=")', separator, f'{separator} "')
        return self._text.replace(separator, self._layout.delimiter)

    def _replace(self, pattern: str, by: str | Callable[[re.Match[str]], str], *hints: str) -> None:
        """Replace what stands outside quoted values."""
        if not any(hint[-1] in self._text and hint in self._text for hint in set(hints)):
            return
        if '"' in self._text or callable(by):
            self._text = re.sub(
                f"{_QUOTED}|{pattern}" if '"' in self._text else pattern,
                lambda found: found[0] if found.lastgroup else by(found) if callable(by) else by,
                self._text,
            )
        else:
            self._text = re.sub(pattern, by, self._text)

    def _line(self, found: re.Match[str]) -> SourceLine:
        number = self._number + found.string.count("\n", 0, found.start() + 1)
        return SourceLine(str(self._path), number, found[0].strip(f"\n{_BOM}")[:200])

    def _skip(self, remark: _Remark, found: re.Match[str]) -> str:
        self._remarks.add(remark, partial(self._line, found))
        return "\n" if found[0].startswith("\n") else ""

    def _find_more_headers(self, names: list[str]) -> None:
        """Exports that were joined each bring a header, maybe quoted or in another letter case."""
        separator, own = self._layout.separator, [*map(flat, names)]

        def judge(found: re.Match[str]) -> str:
            row = split(found[0][1:], separator)
            if (cells := [flat(cell) for cell in row if cell]) == own:
                return self._skip(HEADER, found)
            if found[0].startswith(_BOM) and is_sure_header(row):
                line, problem = self._line(found), "begins a second table, with other columns."
                raise unreadable(self._path, problem, line=line.line, text=line.text)
            if sorted(cells) == sorted(own):
                self._remarks.add(OTHER_HEADER, partial(self._line, found))
            return found[0]

        self._replace(f"{_BOM}.*", judge, _BOM)
        if max(names, key=len, default="\n").lower() in self._text.lower():
            name, gap = "|".join(map(re.escape, names)), rf'["\t {re.escape(separator)}]*+'
            only_names = f"(?i:{gap}(?:(?:{name}){gap}){{{len(names)}}})"
            line = f"{only_names}|{re.escape(self._layout.header_line)}"
            self._replace(rf"\n(?:{line})(?=\n)", judge, "\n")

    def _skip_comments(self) -> None:
        remark_on, marks = lru_cache(self._remark_on), self._layout.marks

        def judge(found: re.Match[str]) -> str:
            return self._skip(remark, found) if (remark := remark_on(found[0][1:])) else found[0]

        self._replace(rf"\n{comment_pattern(marks)}.*", judge, *marks)

    def _remark_on(self, line: str) -> _Remark | None:
        if not self._layout.is_comment(line):
            return None
        return DOUBTFUL_COMMENT if self._layout.may_be_row(line) else COMMENT

    def _mend_quotes(self) -> None:
        """Find whole rows with a quote that does not enclose its cell.

        Between tabs it is text, as such files seldom quote. Elsewhere it may open a long value.
        """
        if len(self._layout.separator) > 1:
            return
        gap = re.escape(self._layout.separator)
        row = rf"[^{gap}\n]*+(?:{gap}[^{gap}\n]*+){{{self._layout.width - 1}}}"
        is_tabs = self._layout.separator == "\t"
        stray = r'"(?!(?:[^"\t\n]|"")*+" *[\t\n])' if is_tabs else r'"(?:[^"\n]|"")*+\n'
        pattern = rf"\n(?=(?:.*{gap})?{stray}){row}(?=\n+(?:{row}\n|[#%]|\Z))"

        def mend(found: re.Match[str]) -> str:
            if not is_tabs:
                if found[0].count('"') % 2:
                    self._remarks.add(SWALLOWING_QUOTE, partial(self._line, found))
                return found[0]
            self._remarks.add(STRAY_QUOTE, partial(self._line, found))
            return "\n" + "\t".join(map(_as_text, found[0][1:].split("\t")))

        self._text = re.sub(pattern, mend, self._text)


def _as_text(cell: str) -> str:
    is_quoted = re.fullmatch(r'"(?:[^"]|"")*" *', cell)
    return cell if is_quoted or '"' not in cell else '"{}"'.format(cell.replace('"', '""'))


# What was left out


class _Remark(NamedTuple):
    """What is said of some lines. ``text`` has a place for them, as "lines 4 and 9 of a.csv"."""

    text: str
    severity: Severity = "warning"
    fixes: tuple[Fix, ...] = ()
    code: str = "skipped-lines"


TITLE = _Remark("Skipped {}, above the table.", "note")
DOUBTFUL_TITLE = TITLE._replace(severity="warning")
COMMENT = _Remark("Skipped comments among the rows, on {}.", "note")
DOUBTFUL_COMMENT = _Remark(
    "Skipped {} for the comment mark in front, though the columns fit the table.",
    fixes=(option_fix("Read such lines as rows", comment=False),),
)
HEADER = _Remark("Skipped {}, where the header stands again.", "note")
OTHER_HEADER = _Remark(
    "Read {} as a row, though it has the header's names in another order.",
    fixes=(Fix("If a second table begins there, give both the same order of columns"),),
    code="read-as",
)
RULE = _Remark("Skipped {}, a rule of dashes.", "note")
RAGGED = _Remark("Skipped {}, for having more or fewer values than the table has columns.")
STRAY_QUOTE = _Remark(
    "Kept the quotes on {} as text: they enclose no cell.", "note", code="read-as"
)
SWALLOWING_QUOTE = _Remark(
    "A quote opens on {}, and takes what look like further rows into one value.",
    fixes=(Fix("If it is a stray quote, remove it"),),
    code="read-as",
)


class _Remarks:
    """Counts the lines that each remark is about, and keeps the first few."""

    def __init__(self) -> None:
        self._counts = Counter[_Remark]()
        self._lines: dict[_Remark, list[SourceLine]] = {}

    def add(self, remark: _Remark, locate: Callable[[], SourceLine]) -> None:
        self._counts[remark] += 1
        if self._counts[remark] <= _LISTED:
            self._lines.setdefault(remark, []).append(locate())

    def findings(self, origin: str) -> Iterator[Diagnostic]:
        for remark, lines in self._lines.items():
            count = self._counts[remark]
            where = _spell("line", [line.line for line in lines], count)
            yield finding(
                remark.code,
                remark.text.format(f"{where} of {origin}"),
                severity=remark.severity,
                fixes=remark.fixes,
                source=lines[0],
                count=count,
            )


def skipping_bad_rows(table: Table, options: Options, read: Callable[[], Result]) -> Result:
    """Call ``read``. If that is asked for, drop the rows that it refuses and call it again."""
    while True:
        known = len(table.notes)
        try:
            return read()
        except BadRows as error:
            if not options.skip_bad_rows:
                raise
            table.notes[known:] = [_skipped(table, np.flatnonzero(error.flags), error.report[0])]
            table.keep(~error.flags)
            if table.from_text:  # a Total row made text of a column of integers
                table.columns = [compact(c) if c.type == pa.string() else c for c in table.columns]


def _skipped(table: Table, rows: np.ndarray, refused: Diagnostic) -> Diagnostic:
    lines = [table.locate(row) for row in rows[:_LISTED].tolist()]
    numbers = [line.line for line in lines if line]
    noun, numbers = ("line", numbers) if numbers else ("row", table.first_rows(rows[:_LISTED]))
    message = f"Skipped {_spell(noun, numbers, len(rows))} of {table.origin}."
    cause, count = refused.message, len(rows)
    return finding(
        "skipped-lines", message, severity="warning", cause=cause, source=lines[0], count=count
    )


def _spell(noun: str, numbers: list[int], count: int) -> str:
    """
    >>> _spell("line", [4], 1), _spell("row", [4, 9], 1200)
    ('line 4', 'rows 4, 9 and 1,198 more')
    """
    more = [f"{count - len(numbers):,} more"] if count > len(numbers) else []
    return f"{noun}{'s' if count > 1 else ''} {listing([*numbers, *more], most=_LISTED + 1)}"
