"""What separates the cells of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

SPACES = " "
"""As a separator: any run of spaces and tabs."""
NO_SEPARATOR = "\x1f"

_SEPARATORS = ("\t", ";", "|", ",")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}([ T].*)?")

Row = list[str]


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


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def find_separator(lines: Sequence[str]) -> str:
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
        prose = alike < 0.6 * len(lines) and not any(map(is_value, spaced[-1]))
        return NO_SEPARATOR if prose and len(spaced[-1]) != 2 else SPACES
    return SPACES if _only_spaces_separate(lines, spaced, best) else best


def _only_spaces_separate(lines: Sequence[str], spaced: list[Row], separator: str) -> bool:
    """Whether tabs only line numbers up among spaces, or commas are only decimal commas."""
    if separator == "\t":
        numeric = [n for n, row in enumerate(spaced) if row and is_value(row[0])]
        if len({len(spaced[n]) for n in numeric}) != 1:
            return False
        all_numbers = all(_NUMBER.fullmatch(cell) for n in numeric for cell in spaced[n])
        return all_numbers and any(split(lines[n], "\t")[:2] != spaced[n][:2] for n in numeric)
    marked = [(i, cell) for row in spaced[-20:] for i, cell in enumerate(row) if separator in cell]
    return separator == "," and all(i >= 2 and _NUMBER.fullmatch(cell) for i, cell in marked)
