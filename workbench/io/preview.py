"""The first rows of a table, and what ``load`` would make of its columns."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.findings import WorkbenchError
from workbench.graph import Graph
from workbench.io.formats import format_of
from workbench.io.options import Options
from workbench.io.roles import Roles, find_roles
from workbench.io.sources import TABLE_FORMATS, read_table
from workbench.io.workbooks import sheet_names


@dataclass(frozen=True)
class Preview:
    picks: list[str | int]
    """What picks each column in ``load``: its name, or its position where it has none."""
    rows: list[list[str]]
    roles: Roles
    """Empty where ``load`` would refuse to say which columns are the ends."""
    header: bool | None
    """Whether a text table was read with a header; None for a format that names its columns."""
    undirected: bool
    read_with: dict[str, Any] = field(default_factory=dict)
    """The encoding, the separator or the sheet, by its keyword of ``load``."""
    sheets: list[str] = field(default_factory=list)
    has_dates: bool = False

    def as_loaded(self, graph: Graph) -> "Preview":
        """Return it with the roles that were taken: a late row may have kept the times out."""
        details = (note.evidence.details for note in graph.notes if note.code == "read-as")
        roles = next((found for found in details if "src" in found), self.roles)
        is_reversed = any(note.code == "reverses-added" for note in graph.notes)
        return replace(self, roles=dict(roles), undirected=self.undirected or is_reversed)


def preview(path: Path, options: Options, rows: int = 5) -> Preview | None:
    """Return the start of a table, reading little of it; None for any other format."""
    if (kind := format_of(path, options.encoding)) not in TABLE_FORMATS:
        return None
    text = {"encoding": options.encoding or "utf-8"} if kind == "delimited" else {}
    sheets = sheet_names(path) if kind == "xlsx" else []
    try:
        table = read_table(path, replace(options, skip_bad_rows=True), preview=True)
    except WorkbenchError:  # another encoding, separator or sheet may yet read it
        return Preview([], [], {}, False if text or sheets else None, False, text, sheets)
    try:
        roles = find_roles(table, options)
    except WorkbenchError:
        roles = {}
    columns = [column[:rows].to_pylist() for column in table.columns]
    return Preview(
        [table.pick(position) for position in range(len(columns))],
        [["" if v is None else str(v) for v in row] for row in zip(*columns, strict=True)],
        roles,
        table.header is not None if table.from_text else None,
        table.undirected is True,
        text | table.read_with,
        sheets,
        "time" in roles
        and any(re.match(r"\d\d?([-/.])\d\d?\1", str(v)) for v in columns[roles["time"]]),
    )
