"""From a table to edges, by type, that still carry the source's own node ids."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.graph.types import PLAIN_EDGE, EdgeType
from workbench.io import headers
from workbench.io.ambiguities import doubts, require_first_edge
from workbench.io.dates import read_time_column
from workbench.io.footers import refuse_footer
from workbench.io.keys import read_keys
from workbench.io.options import Options
from workbench.io.roles import Roles, find_roles
from workbench.io.skipping import skipping_bad_rows
from workbench.io.spellings import one_spelling
from workbench.io.table import SKIP_BAD_ROWS, BadRows, Cells, Table
from workbench.io.values import every, read_attributes, read_weights, to_numpy

MOST_EDGE_TYPES = 20_000


@dataclass(frozen=True)
class EdgeRows:
    """The edges of one type."""

    src: Cells
    dst: Cells
    weights: Array | None = None
    times: Array | None = None
    data: dict[str, Array] = field(default_factory=dict)
    undirected: bool | Array = False

    def take(self, rows: Array) -> "EdgeRows":
        return EdgeRows(
            self.src.take(rows),
            self.dst.take(rows),
            None if self.weights is None else self.weights[rows],
            None if self.times is None else self.times[rows],
            {name: column[rows] for name, column in self.data.items()},
            self.undirected if isinstance(self.undirected, bool) else self.undirected[rows],
        )


def read_edge_rows(
    table: Table, options: Options, edge_type: EdgeType | None = None
) -> dict[EdgeType, EdgeRows]:
    """Give each column its meaning. What was decided goes in the table's notes."""
    return skipping_bad_rows(table, options, partial(_read, table, options, edge_type))


def _read(table: Table, options: Options, edge_type: EdgeType | None) -> dict[EdgeType, EdgeRows]:
    roles = find_roles(table, options)
    src, dst = (read_keys(table, roles[end], end) for end in ("src", "dst"))
    require_first_edge(table, options, src, dst)
    refuse_footer(table, options, [src, dst])
    weights = read_weights(table, roles["weight"]) if "weight" in roles else None
    times = _read_times(table, roles, options)
    undirected, spent = table.undirected, set(roles.values())
    for position, name in enumerate(table.header or ()):
        if position not in spent and (marks := _gephi_marks(name, table.columns[position])):
            undirected = to_numpy(marks[0])
            spent.add(position)
        elif position == 0 and headers.is_index(name):
            spent.add(position)
    rest = [position for position in range(len(table.columns)) if position not in spent]
    rows = EdgeRows(src, dst, weights, times, read_attributes(table, rest), undirected)

    if edge_type is None:
        edge_type = _edge_type(table, roles)
    if not table.ends_first or table.from_text:
        table.notes += [_describe(table, roles, list(rows.data), edge_type)]
        table.notes += doubts(table, options, src, dst)
    return dict(_by_type(table, roles, rows, edge_type))


def _read_times(table: Table, roles: Roles, options: Options) -> Array | None:
    """A column that is merely called ``time`` stays an attribute if it holds none."""
    try:
        return (
            read_time_column(table, roles["time"], options.day_first) if "time" in roles else None
        )
    except WorkbenchError as error:
        are_few = isinstance(error, BadRows) and error.flags.mean() <= 0.5
        if options.time is not None or (are_few and options.skip_bad_rows):
            raise
        problem = error.report[0]
        fixes = tuple(fix for fix in problem.fixes if are_few or fix != SKIP_BAD_ROWS)
        message = f"Kept {table.called(roles.pop('time'))} as an attribute. {problem.message}"
        table.notes.append(
            replace(problem, code="read-as", severity="warning", message=message, fixes=fixes)
        )
        return None


def _gephi_marks(name: str, cells: Cells) -> list[Cells]:
    """Return which rows are undirected, if this is Gephi's ``Type`` column."""
    if headers.flat(name) != "type" or cells.type != pa.string() or not len(cells):
        return []
    words = pc.ascii_lower(cells)
    known = every(pc.is_in(words, pa.array(["directed", "undirected", "mutual", ""])))
    return [pc.is_in(words, pa.array(["undirected", "mutual"]))] if known else []


def _edge_type(table: Table, roles: Roles) -> EdgeType:
    src, dst = (table.name(roles[end]) for end in ("src", "dst"))
    if headers.two_kinds(src, dst):
        return EdgeType(str(headers.kind_of(src)), "edge", str(headers.kind_of(dst)))
    if table.bipartite:
        sides = ("left", "right") if roles["src"] < roles["dst"] else ("right", "left")
        return EdgeType(sides[0], "edge", sides[1])
    return PLAIN_EDGE


def _by_type(
    table: Table, roles: Roles, rows: EdgeRows, usual: EdgeType
) -> Iterator[tuple[EdgeType, EdgeRows]]:
    """Split the rows by the columns that hold types, in order of each type's first row."""
    parts = ("src_type", "edge_type", "dst_type")
    columns = {part: read_keys(table, roles[part], part) for part in parts if part in roles}
    if not columns or not table.num_rows:
        yield usual, rows
        return
    columns = {part: one_spelling(cells, cells[:0]) for part, cells in columns.items()}
    numbered = pa.table({**columns, "row": np.arange(table.num_rows)})
    groups = numbered.group_by(list(columns), use_threads=False).aggregate([("row", "list")])
    if len(groups) > MOST_EDGE_TYPES:
        raise refusal(
            "too-large",
            f"{table.origin} has {len(groups):,} edge types, past the limit of "
            f"{MOST_EDGE_TYPES:,}.",
            fixes=[Fix("Keep the column as an attribute", "edge_type=False", {"edge_type": False})],
            argument="edge_type",
        )
    rows = replace(rows, src=_one_chunk(rows.src), dst=_one_chunk(rows.dst))
    members = [group.values.to_numpy() for group in groups["row_list"]]
    for group in np.argsort([member[0] for member in members]).tolist():
        names = (
            str(groups[part][group].as_py()) if part in columns else default
            for part, default in zip(parts, usual, strict=True)
        )
        yield EdgeType(*names), rows.take(members[group])


def _one_chunk(cells: Cells) -> Cells:
    return pa.chunked_array([cells.combine_chunks()])  # take() would join the chunks every time


def _describe(table: Table, roles: Roles, kept: list[str], edge_type: EdgeType) -> Diagnostic:
    nouns = {"weight": "weights", "time": "times", "edge_type": "edge types"}
    parts = [f"edges from {table.called(roles['src'])} to {table.called(roles['dst'])}"]
    parts += [f"{noun} in {table.called(roles[r])}" for r, noun in nouns.items() if r in roles]
    message = f"Read {plural(table.num_rows, 'row')} of {table.origin}: {', '.join(parts)}."
    causes, fixes = [], []
    if edge_type.src != edge_type.dst:
        causes.append(f"The node types {edge_type.src} and {edge_type.dst} have their own ids.")
    if kept:
        causes.append(f"Kept as {'an attribute' if len(kept) == 1 else 'attributes'}:")
        causes.append(f"{listing(kept)}.")
    spare = [p for p in range(len(table.columns)) if p not in roles.values()]
    if table.header is None and spare:
        fixes = [
            Fix(f"If {table.called(spare[0])} holds {noun}, say so", f"{role}={spare[0]}")
            for role, noun in list(nouns.items())[:2]
            if role not in roles
        ]
    return finding("read-as", message, cause=" ".join(causes), fixes=fixes, details=dict(roles))
