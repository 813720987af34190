"""The first rows of a table, and what ``load`` would make of its columns."""

from dataclasses import dataclass
from pathlib import Path

from workbench.findings import WorkbenchError
from workbench.readers.formats import format_of
from workbench.readers.options import Options
from workbench.readers.roles import Roles, find_roles
from workbench.readers.sources import TABLE_FORMATS, read_table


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


def preview(path: Path, options: Options, rows: int = 5) -> Preview | None:
    """Return the start of a table, reading little of it; None for any other format."""
    if format_of(path) not in TABLE_FORMATS:
        return None
    table = read_table(path, options, preview=True)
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
    )
