"""A table of nodes: which column holds their ids, and the attributes beside it."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, WorkbenchError, finding, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.io.headers import KEY_WORDS, flat, is_index
from workbench.io.keys import read_keys
from workbench.io.options import Options, Pick
from workbench.io.skipping import skipping_bad_rows
from workbench.io.spellings import composed
from workbench.io.table import Cells, Table
from workbench.io.values import first, joined, read_attributes

_MOST_CANDIDATES = 12


@dataclass(frozen=True)
class NodeRows:
    """The nodes of one type that a source lists, in its order."""

    keys: Cells
    data: dict[str, Array] = field(default_factory=dict)
    names: Array | None = None
    """The name of each key, where the keys only number the names."""


def read_node_rows(table: Table, position: int) -> NodeRows:
    """Return the table's nodes, whose ids are in the column at ``position``."""
    keys = read_keys(table, position, "node_id")
    if (row := first_repeat(composed(keys) if table.from_text else keys)) >= 0:
        raise table.refuse(
            "ambiguous-file",
            row,
            f"lists the node {keys[row].as_py()!r} a second time.",
            fixes=[Fix("Keep one row for each node, or name another column with node_id")],
            argument="node_id",
        )
    skipped = {position, 0 if table.header and is_index(table.header[0]) else position}
    rest = [other for other in range(len(table.columns)) if other not in skipped]
    return NodeRows(keys, read_attributes(table, rest))


def first_repeat(keys: Cells) -> int:
    """Return the first row whose key an earlier row has, or -1."""
    if pc.count_distinct(keys).as_py() == len(keys):
        return -1
    return first(pc.not_equal(pc.index_in(keys, keys), pa.array(range(len(keys)))))


def shared(keys: Cells, used: Cells) -> int:
    """Count the ids in ``used`` that are among ``keys``."""
    both = composed(joined([keys, used]))
    return pc.sum(pc.is_in(both[len(keys) :], both[: len(keys)]), min_count=0).as_py()


def find_key(table: Table, node_id: Pick, used: Cells) -> int:
    """Return the column of ids: the one named, else the one that holds most of the ids ``used``."""
    if not table.columns:
        raise refusal("invalid-argument", "nodes has no column.", argument="nodes")
    expected, others = _candidates(table, node_id)
    scores = {p: _score(table, p, used, unique=p != expected) for p in others}
    best = max(scores, key=lambda position: scores[position])
    if expected is not None and 2 * scores[expected] > scores[best]:  # a few ids may dangle
        best = expected
    if len(used) and table.num_rows and not scores[best]:
        read_keys(table, best, "node_id")
        raise refusal(
            "ambiguous-file",
            f"No id that the edges use is in {table.origin}: they have {used[0].as_py()!r}, and "
            f"its {table.called(best)} has {table.columns[best][0].as_py()!r}.",
            fixes=[Fix("Name the column of ids", "wb.load(source, nodes=..., node_id=...)")],
            argument="node_id",
        )
    message = f"Read {plural(table.num_rows, 'node')} from {table.origin}, by the ids in"
    table.notes.append(finding("read-as", f"{message} {table.called(best)}."))
    return best


def _candidates(table: Table, node_id: Pick) -> tuple[int | None, list[int]]:
    """Return the column that should hold the ids, if one should, and all that may, best first."""
    if node_id is not None:
        position = table.find(node_id, "node_id")
        return position, [position]
    names, positions = [flat(name) for name in table.header or ()], range(len(table.columns))
    called_id = [names.index(word) for word in KEY_WORDS if word in names]
    called_id += [position for position, name in enumerate(names) if name.endswith("id")]
    indexed = int(bool(names) and is_index(names[0]))  # row numbers are the last resort
    ranked = list(dict.fromkeys([*called_id, *positions[indexed:]]))[:_MOST_CANDIDATES]
    return ranked[0] if called_id or not indexed else None, [*ranked, *positions[:indexed]]


def _score(table: Table, position: int, used: Cells, *, unique: bool) -> int:
    column = Table(table.origin, [table.columns[position]], from_text=table.from_text)
    try:  # a blank cell must not make another column the likelier one
        keys = skipping_bad_rows(
            column, Options(skip_bad_rows=True), lambda: read_keys(column, 0, "node_id")
        )
    except WorkbenchError:
        return 0
    return 0 if unique and pc.count_distinct(keys).as_py() < len(keys) else shared(keys, used)
