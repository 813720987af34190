"""Stream a text table through pyarrow, a block at a time.

Every cell is parsed as text. A block's column is kept as integers only if that loses nothing,
which is what keeps a large edge list small and ``007`` apart from ``7``.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv

from workbench.findings import SourceLine
from workbench.findings.limits import require_memory
from workbench.findings.words import byte_size, plural
from workbench.io import skipping
from workbench.io.comments import apply_comments
from workbench.io.files import open_text, unreadable
from workbench.io.graphlearn import apply_typed_header
from workbench.io.layout import TAG, Layout, find_layout
from workbench.io.options import Options
from workbench.io.saved_arrays import refuse_long_edge_index
from workbench.io.sizes import require_mostly_rows
from workbench.io.skipping import Remarks
from workbench.io.table import SKIP_BAD_ROWS, Cells, Header, Table
from workbench.io.tidying import BOM, Tidier, delimiter_of
from workbench.io.values import compact, is_blank, joined

BLOCK = 2**22
LONGEST_LINE = 2**24

_HEAD_LINES = 400
_HEAD_SIZE = 2**17
_MOST_LINES_ABOVE = 20_000

OpenText = Callable[[], AbstractContextManager[IO[str]]]


def read_delimited(
    path: Path, options: Options, *, preview: bool = False, text: OpenText | None = None
) -> Table:
    """Return the table in a file, or in its ``text``; with ``preview``, only its first block."""
    text, remarks = text or partial(open_text, path, options.encoding), Remarks()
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
            whole = re.sub(f"(?<=.){BOM}.*", "", line + more) if lines else line + more
            parts = whole.removesuffix("\n").replace(BOM, "").split("\n")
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


def _read_top(path: Path, lines: list[str], layout: Layout, remarks: Remarks) -> list[str]:
    """Return the comments above the table, and remark on what else was left out there."""
    comments = []
    for number, line in enumerate(lines[: layout.start]):
        place = partial(SourceLine, str(path), number + 1, line[:200])
        if number in layout.titles:
            remarks.add(skipping.TITLE if layout.header else skipping.DOUBTFUL_TITLE, place)
        elif layout.is_comment(line):
            comments.append(line)
            if not layout.header_line and TAG.match(line) and layout.may_be_row(line):
                remarks.add(skipping.DOUBTFUL_COMMENT, place)
    return comments


@dataclass(frozen=True)
class _Blocks:
    path: Path
    text: OpenText
    layout: Layout
    skips_bad_rows: bool

    def read(self, size: int, remarks: Remarks) -> Iterator[tuple[int, str]]:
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
                yield number, Tidier(self.path, self.layout, number, text, remarks).tidy()
                number += text.count("\n")

    def parse(self, number: int, text: str, remarks: Remarks) -> list[Cells]:
        names, data = [str(position) for position in range(self.layout.width)], text.encode()
        ragged = False

        def skip(_: object) -> str:
            nonlocal ragged
            ragged = True
            return "skip"

        parsed = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter_of(self.layout),
                newlines_in_values=True,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
        # A stray quote may have swallowed rows.
        if ragged or ('"' in text and parsed.num_rows < len(re.findall(r"\n[^\n]", text))):
            for line, width in self._rows(number, text, strict=True):
                if width != self.layout.width:
                    self._refuse_or_skip(line, width, remarks)
        return parsed.columns

    def _refuse_or_skip(self, line: SourceLine, width: int, remarks: Remarks) -> None:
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
        remarks.add(skipping.RAGGED, lambda: line)

    def _rows(self, number: int, text: str, *, strict: bool) -> Iterator[tuple[SourceLine, int]]:
        """Yield each row's line, which pyarrow does not count, and its number of values."""
        lines, start = text.split("\n"), 0
        reader = csv.reader(io.StringIO(text), delimiter=delimiter_of(self.layout), strict=strict)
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
        for number, text in self.read(BLOCK, Remarks()):
            if row < (count := len(self.parse(number, text, Remarks())[0])):
                rows = self._rows(number, text, strict=False)
                whole = (line for line, width in rows if width == self.layout.width)
                return next(islice(whole, row, None), None)
            row -= count
        return None
