"""Stream a text table through pyarrow, a block at a time.

Every cell is parsed as text. A block's column is kept as integers only if that loses nothing,
which is what keeps a large edge list small and ``007`` apart from ``7``.
"""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv

from workbench.findings import SourceLine, finding
from workbench.findings.limits import require_memory
from workbench.findings.words import byte_size, listing, plural
from workbench.readers.comments import apply_comments
from workbench.readers.files import open_text, unreadable
from workbench.readers.graphlearn import apply_typed_header
from workbench.readers.layout import COMMENT_MARK, Layout, find_layout
from workbench.readers.options import Options
from workbench.readers.saved_arrays import refuse_long_edge_index
from workbench.readers.separators import SPACES
from workbench.readers.table import Cells, Table
from workbench.readers.values import compact, is_blank, joined

BLOCK = 2**22
LONGEST_LINE = 2**24

_HEAD_LINES = 400
_HEAD_SIZE = 2**17
_QUOTED = r'(?<![^\n\t ,;|])("(?:[^"]|"")*")'


def read_delimited(path: Path, options: Options, *, preview: bool = False) -> Table:
    """Return a text file's table; with ``preview``, only its first block."""
    lines = first_lines(path)
    refuse_long_edge_index(path, lines)
    layout = find_layout(path, lines, options)
    chunks: list[list[Cells]] = [[] for _ in range(layout.width)]
    held = 0
    for number, text in _blocks(path, layout, BLOCK // 64 if preview else BLOCK):
        for parts, column in zip(chunks, _parse(path, layout, number, text), strict=True):
            parts.append(column if preview else compact(column))
            held += parts[-1].nbytes
        if preview:
            break
        require_memory(3 * held, f"Reading {path.name} past line {number:,}")

    columns, names = [joined(parts) for parts in chunks], layout.header
    while len(columns) > 1 and not (names and names[-1]) and is_blank(columns[-1]):
        columns, names = columns[:-1], names and names[:-1]  # a separator ends every line
    table = Table(path.name, columns, names, True, partial(_locate, path, layout))
    if layout.titles:
        numbers = [number + 1 for number in layout.titles]
        table.notes.append(
            finding(
                "skipped-lines",
                f"Skipped {'line' if len(numbers) == 1 else 'lines'} {listing(numbers)} of "
                f"{path.name}, above the table.",
                severity="note" if layout.header else "warning",
                source=SourceLine(str(path), numbers[0], lines[layout.titles[0]][:200]),
            )
        )
    apply_typed_header(table)
    apply_comments(table, layout.comments, whole=not preview)
    return table


def first_lines(path: Path) -> list[str]:
    """Return the lines that a layout is read from: the opening comments, and a few hundred more."""
    lines: list[str] = []
    with open_text(path) as stream:
        size = rows = 0
        while rows < _HEAD_LINES and size < (_HEAD_SIZE if rows > 3 else LONGEST_LINE):
            if not (line := stream.readline(LONGEST_LINE)):
                break
            # A quoted value may hold line breaks. It counts as one line, padded with blank ones.
            more = _rest_of_quote(stream, line) if re.search(r'(^|[\t,;|])"', line) else ""
            whole = (line + more).removesuffix("\n")
            lines += [whole.replace("\n", " "), *[""] * whole.count("\n")]
            size += len(line)
            rows += bool(whole.strip()) and not line.startswith(("#", "%"))
    return lines


def _rest_of_quote(stream: IO[str], text: str) -> str:
    """Read on to the end of the line on which an open quote closes."""
    lines: list[str] = []
    quotes = text.count('"')
    while quotes % 2 and len(lines) < 1000 and (line := stream.readline(LONGEST_LINE)):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _blocks(path: Path, layout: Layout, size: int) -> Iterator[tuple[int, str]]:
    """Yield runs of whole lines, tidied, each after the number of the line before it."""
    with open_text(path) as stream:
        number = layout.start
        for _ in range(number):
            stream.readline(LONGEST_LINE)
        while text := stream.read(size):
            text += (rest := stream.readline(LONGEST_LINE))
            if len(rest) == LONGEST_LINE:
                problem = f"is longer than {byte_size(LONGEST_LINE)}."
                raise unreadable(path, problem, line=number + text.count("\n") + 1)
            if '"' in text:
                text += _rest_of_quote(stream, text)
            yield number, _tidy(f"\n{text}\n", layout)
            number += text.count("\n")


def _tidy(text: str, layout: Layout) -> str:
    """Empty every line that is no row, and leave one separator between cells.

    Lines keep their numbers. Each pattern runs only if a quick search says that it may match.
    """
    separator = layout.separator

    def replace(pattern: str, replacement: str, *hints: str) -> None:
        nonlocal text
        if not any(hint[-1] in text and hint in text for hint in set(hints)):
            return
        if '"' in text:
            text = re.sub(f"{_QUOTED}|{pattern}", lambda m: m[1] or replacement, text)
        else:
            text = re.sub(pattern, replacement, text)

    if layout.header_line:  # files that were joined end to end repeat it
        text = text.replace(f"\n{layout.header_line}\n", "\n\n")
    comment = r"[#%](?=[\s#%])" if layout.tags else COMMENT_MARK
    replace(rf"\n[ \t]*{comment}.*", "\n", "#", "%", "/")
    replace("\x1a", "", "\x1a")
    replace(r'\n(?:""|[ \t,;|])+(?=\n)', "\n", "\n ", "\n\t", f"\n{separator}", '\n""')
    if separator == SPACES:
        replace(r"[ \t]+# .*", "", "#")
        replace(r"\t", " ", "\t")
        replace("  +", " ", "  ")
        return text.replace("\n ", "\n").replace(" \n", "\n")
    if len(separator) > 1:
        return text.replace(separator, "\t")
    replace(f'{re.escape(separator)} +(?=")', separator, f'{separator} "')
    return text


def _delimiter(layout: Layout) -> str:
    return layout.separator if len(layout.separator) == 1 else "\t"


def _parse(path: Path, layout: Layout, number: int, text: str) -> list[Cells]:
    names, data = [str(position) for position in range(layout.width)], text.encode()
    try:
        parsed = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=_delimiter(layout),
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if row.text[:1] in "#%" else "error",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        _blame_line(path, layout, number, text)
        raise unreadable(path, f"cannot be parsed: {error}.") from error
    if '"' in text and parsed.num_rows < len(re.findall(r"\n[^\n]", text)):
        _blame_line(path, layout, number, text)  # a stray quote may have swallowed rows
    return parsed.columns


def _rows(
    path: Path, layout: Layout, number: int, text: str, *, strict: bool
) -> Iterator[tuple[SourceLine, list[str]]]:
    """Yield a block's rows with their lines, which pyarrow does not count."""
    lines = text.split("\n")
    reader = csv.reader(io.StringIO(text), delimiter=_delimiter(layout), strict=strict)
    start = 0
    try:
        for cells in reader:
            if cells and (len(cells) == layout.width or not cells[0].startswith(("#", "%"))):
                yield SourceLine(str(path), number + start, lines[start][:200]), cells
            start = reader.line_num
    except csv.Error as error:
        problem = f"has a quote that does not close where its value ends ({error})."
        raise unreadable(path, problem, line=number + start, text=lines[start]) from None


def _blame_line(path: Path, layout: Layout, number: int, text: str) -> None:
    for line, cells in _rows(path, layout, number, text, strict=True):
        if len(cells) != layout.width:
            raise unreadable(
                path,
                f"has {plural(len(cells), 'value')}, but the table has "
                f"{plural(layout.width, 'column')}.",
                line=line.line,
                text=line.text,
                cause="An edge list has one edge a line, and the same columns on every line.",
            )


def _locate(path: Path, layout: Layout, row: int) -> SourceLine | None:
    """Find a row's line by reading the file again; only an error needs it."""
    for number, text in _blocks(path, layout, BLOCK):
        if row >= (count := len(_parse(path, layout, number, text)[0])):
            row -= count
            continue
        for position, (line, _) in enumerate(_rows(path, layout, number, text, strict=False)):
            if position == row:
                return line
    return None
