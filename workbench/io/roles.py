"""Which column is which: by keyword, else by header, and by place only where that is safe."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Fix, WorkbenchError, finding, refusal
from workbench.findings.words import listing, plural
from workbench.io import headers
from workbench.io.options import ROLES, Options, option_fix
from workbench.io.saved_arrays import other_layout
from workbench.io.table import Cells, Table
from workbench.io.values import every, joined, matches, to_numpy

Roles = dict[str, int]
"""The position of the column that plays each role."""

_WIDEST_UNNAMED = 8


def find_roles(table: Table, options: Options) -> Roles:
    """Return the columns that play a role, always with ``src`` and ``dst`` among them."""
    if len(table.columns) < 2:
        raise _no_edge_list(table, f"it has {plural(len(table.columns), 'column')}, not two")
    given = {role: getattr(options, role) for role in ROLES}
    roles = {r: table.find(v, r) for r, v in given.items() if v is not None and v is not False}
    for role, other in ((r, o) for r in roles for o in roles if r < o and roles[r] == roles[o]):
        if {role, other} != {"time", "weight"}:
            message = f"{role} and {other} both name {table.called(roles[role])}."
            raise refusal("invalid-argument", message, argument=role)

    names = [headers.flat(name) for name in table.header or ()]
    ends = _named_ends(table, roles)
    roles |= ends
    words = dict(headers.ROLE_WORDS)
    if "src" in ends and names and names[ends["src"]] in headers.TRIPLE_HEADS:
        words["edge_type"] += headers.RELATION_WORDS
    for role, choices in words.items():
        found = (names.index(word) for word in choices if word in names)
        position = next((p for p in found if p not in roles.values()), None)
        if position is not None and given.get(role) is None:
            roles[role] = position
    if ("src_type" in roles) != ("dst_type" in roles):
        roles = {role: position for role, position in roles.items() if role in ROLES}
    return roles if {"src", "dst"} <= roles.keys() else roles | _placed_ends(table, roles)


def _named_ends(table: Table, roles: Roles) -> Roles:
    """Return the ends that the format or the header settles, beside those that are given."""
    wanted = [role for role in ("src", "dst") if role not in roles]
    pairs = [(0, 1)] if table.ends_first else headers.named_ends(table.header or ())
    taken = set(roles.values())
    if len(wanted) == 2:
        pairs = [pair for pair in pairs if not taken & set(pair)]
        if len(pairs) > 1:
            raise _ambiguous(table, "has more than one pair of columns that name ends", *pairs[:3])
        if pairs:
            return {"src": pairs[0][0], "dst": pairs[0][1]}
    elif wanted and len(pairs) == 1 and len(free := set(pairs[0]) - taken) == 1:
        return {wanted[0]: free.pop()}
    lone = {role: set(headers.lone_end(table.header or (), role)) - taken for role in wanted}
    return {role: found.pop() for role, found in lone.items() if len(found) == 1}


def _placed_ends(table: Table, roles: Roles) -> Roles:
    """Give the ends that are still open to the first free columns, if nothing speaks against it."""
    wanted = [role for role in ("src", "dst") if role not in roles]
    free = [p for p in range(len(table.columns)) if p not in roles.values()]
    if table.header and len(free) > len(wanted) and headers.is_index(table.header[free[0]]):
        free = free[1:]
    if len(free) < len(wanted):
        raise _no_edge_list(table, "no two of its columns can be the ends")
    ends = dict(zip(wanted, free, strict=False))
    pair = (roles | ends)["src"], (roles | ends)["dst"]
    if table.header:
        values = [p for p in ends.values() if headers.flat(table.header[p]) in headers.VALUE_WORDS]
        if len(free) > len(wanted) or values:
            columns = listing(map(repr, table.header), most=8)
            raise _ambiguous(table, f"has the columns {columns}, and names no ends", pair)
    elif len(wanted) == 2 and table.num_rows:
        _require_plain_rows(table, free)
    if len(wanted) == 2:
        _require_two_ends(table, pair)
    return ends


def _require_plain_rows(table: Table, free: list[int]) -> None:
    """Refuse unnamed columns that look like anything but edges; warn where it may be chance."""
    pair = free[0], free[1]
    if other := other_layout(table, free):
        if other.likely:
            raise _ambiguous(table, other.problem, pair, more=[other.fix])
        message = f"{table.origin} was read as edges from column 0 to 1, but {other.problem}."
        fixes = [other.fix, option_fix("Keep this reading", src=pair[0], dst=pair[1])]
        table.notes.append(finding("read-as", message, severity="warning", fixes=fixes))
    text = [not _is_numeric(table.columns[position]) for position in free[:3]]
    if len(text) == 3 and (all(text) or text[0] != text[1]):
        fixes = []
        if text[1]:
            triple = {"src": free[0], "edge_type": free[1], "dst": free[2]}
            fixes = [option_fix("Read them as head, relation and tail", **triple)]
        raise _ambiguous(
            table, "has no header, and its ends could be any two columns", pair, more=fixes
        )
    if len(free) > _WIDEST_UNNAMED:
        raise _ambiguous(table, f"has {len(free):,} columns and no header, as features do", pair)
    if len(free) == table.num_rows > 2 and all(_is_numeric(table.columns[p]) for p in free):
        cells = np.array([to_numpy(table.columns[p].cast(pa.string())) for p in free])
        zero, one = (np.isin(cells, [digit, f"{digit}.0"]) for digit in "01")
        if (zero | one).all() or zero.diagonal().all():
            matrix = Fix("Read it as a matrix", "wb.load(scipy.sparse.coo_array(matrix))")
            raise _ambiguous(table, "is square, as an adjacency matrix is", pair, more=[matrix])


def _require_two_ends(table: Table, pair: tuple[int, int]) -> None:
    """Refuse columns that hold measurements, sentences, or one value for each key."""
    if any(pa.types.is_nested(table.columns[position].type) for position in pair):
        return
    heads = [table.columns[position][:1000].cast(pa.string()) for position in pair]
    for position, head in zip(pair, heads, strict=True):
        fractions = matches(head, r"^[-+]?\d*[.,]\d*[1-9]\d*$|^[-+]?[\d.]+e-\d+$")
        if table.from_text and _is_numeric(head) and pc.any(fractions).as_py():
            raise _ambiguous(table, f"has fractions in {table.called(position)}, not ids", pair)
        if table.from_text and pc.mean(pc.count_substring(head, " "), min_count=0).as_py() > 4:
            raise _ambiguous(table, f"has sentences in {table.called(position)}, not ids", pair)
    keys, values = heads
    differ = _is_numeric(keys) != _is_numeric(values) and every(
        pc.invert(matches(values if _is_numeric(keys) else keys, r"^\d+$"))
    )
    one_each = len(pc.unique(keys)) == len(keys) > 2
    shared = len(pc.unique(joined(heads))) < len(pc.unique(keys)) + len(pc.unique(values))
    if one_each and not shared and (differ or (table.header and len(keys) == table.num_rows)):
        raise _ambiguous(table, "looks like a table of nodes: one value for each key", pair)


def _is_numeric(cells: Cells) -> bool:
    if cells.type != pa.string():
        return True
    return every(matches(cells[:1000], r"^([-+]?[\d.,]+([eE][-+]?\d+)?|NA|nan|)$"))


def _ambiguous(
    table: Table, problem: str, *pairs: tuple[int, int], more: list[Fix] | None = None
) -> WorkbenchError:
    fixes = [
        option_fix(
            f"Read edges from {table.called(src)} to {table.called(dst)}",
            src=table.pick(src),
            dst=table.pick(dst),
        )
        for src, dst in pairs
    ]
    return refusal(
        "ambiguous-file",
        f"{_subject(table)} {problem}.",
        cause="If it is an edge list, src and dst say which columns are the ends.",
        fixes=[*_other_sheets(table), *(more or ()), *fixes],
        argument="src",
        source=table.locate(0),
    )


def _no_edge_list(table: Table, reason: str) -> WorkbenchError:
    return refusal(
        "unreadable-file",
        f"{_subject(table)} is not an edge list: {reason}.",
        cause="An edge list has a source and a destination on each line. A table of nodes goes "
        "in nodes=." + " If the cells were not told apart, pass sep=." * ("sep" in table.read_with),
        fixes=_other_sheets(table),
        source=table.locate(0),
    )


def _other_sheets(table: Table) -> list[Fix]:
    return [fix for note in table.notes for fix in note.fixes if "sheet" in fix.settings]


def _subject(table: Table) -> str:
    return table.origin.replace("the ", "The ", 1) if table.origin[:4] == "the " else table.origin
