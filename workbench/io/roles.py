"""Which column is which: by keyword, else by header, and by place only where that is safe.

Much that is no edge list passes for one: what NumPy and pandas write without a header, a header
that looks like an edge, a row of totals. Each is refused or warned of, with a fix for each reading.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Diagnostic, Fix, WorkbenchError, finding, refusal
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array
from workbench.io.options import ROLES, Options, option_fix
from workbench.io.table import (
    RELATION_WORDS,
    ROLE_WORDS,
    TRIPLE_HEADS,
    VALUE_WORDS,
    Cells,
    Table,
    flat,
    is_index,
    lone_end,
    named_ends,
)
from workbench.io.values import composed, every, first, joined, matches, to_numpy

Roles = dict[str, int]
"""The position of the column that plays each role."""

_WIDEST_UNNAMED = 8


def find_roles(table: Table, options: Options) -> Roles:
    """Return the columns that play a role, always with ``src`` and ``dst`` among them."""
    if len(table.columns) < 2:
        raise _no_edge_list(table, f"it has {plural(len(table.columns), 'column')}, not two")
    given = {role: getattr(options, role) for role in ROLES}
    roles = {r: table.find(v, r) for r, v in given.items() if v is not None and v is not False}
    for role, other in product(roles, roles):
        if role < other and roles[role] == roles[other] and {role, other} != {"time", "weight"}:
            message = f"{role} and {other} both name {table.called(roles[role])}."
            raise refusal("invalid-argument", message, argument=role)

    names = [flat(name) for name in table.header or ()]
    ends = _named_ends(table, roles)
    roles |= ends
    words = dict(ROLE_WORDS)
    if "src" in ends and names and names[ends["src"]] in TRIPLE_HEADS:
        words["edge_type"] += RELATION_WORDS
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
    pairs = [(0, 1)] if table.ends_first else named_ends(table.header or ())
    taken = set(roles.values())
    if len(wanted) == 2:
        pairs = [pair for pair in pairs if not taken & set(pair)]
        if len(pairs) > 1:
            raise _ambiguous(table, "has more than one pair of columns that name ends", *pairs[:3])
        if pairs:
            return {"src": pairs[0][0], "dst": pairs[0][1]}
    elif wanted and len(pairs) == 1 and len(free := set(pairs[0]) - taken) == 1:
        return {wanted[0]: free.pop()}
    lone = {role: set(lone_end(table.header or (), role)) - taken for role in wanted}
    return {role: found.pop() for role, found in lone.items() if len(found) == 1}


def _placed_ends(table: Table, roles: Roles) -> Roles:
    """Give the ends that are still open to the first free columns, if nothing speaks against it."""
    wanted = [role for role in ("src", "dst") if role not in roles]
    free = [p for p in range(len(table.columns)) if p not in roles.values()]
    if table.header and len(free) > len(wanted) and is_index(table.header[free[0]]):
        free = free[1:]
    if len(free) < len(wanted):
        raise _no_edge_list(table, "no two of its columns can be the ends")
    ends = dict(zip(wanted, free, strict=False))
    pair = (roles | ends)["src"], (roles | ends)["dst"]
    if table.header:
        values = [p for p in ends.values() if flat(table.header[p]) in VALUE_WORDS]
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
    other = None
    if table.from_text and len(free) >= 3 and table.num_rows >= 2:
        other = _edge_index(table, free) or _row_numbers(table, free) or _times_first(table, free)
    if other:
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
        problem = "has no header, and its ends could be any two columns"
        raise _ambiguous(table, problem, pair, more=fixes)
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
    table: Table, problem: str, *pairs: tuple[int, int], more: Sequence[Fix] = ()
) -> WorkbenchError:
    fixes = [*_other_sheets(table), *more]
    for src, dst in pairs:
        label = f"Read edges from {table.called(src)} to {table.called(dst)}"
        fixes.append(option_fix(label, src=table.pick(src), dst=table.pick(dst)))
    return refusal(
        "ambiguous-file",
        f"{_subject(table)} {problem}.",
        cause="If it is an edge list, src and dst say which columns are the ends.",
        fixes=fixes,
        argument="src",
        source=table.locate(0),
    )


def _no_edge_list(table: Table, reason: str) -> WorkbenchError:
    message = f"{_subject(table)} is not an edge list: {reason}."
    cause = "An edge list has a source and a destination on each line."
    cause += " A table of nodes goes in nodes=."
    if "sep" in table.read_with:
        cause += " If the cells were not told apart, pass sep=."
    fixes = _other_sheets(table)
    return refusal("unreadable-file", message, cause=cause, fixes=fixes, source=table.locate(0))


def _other_sheets(table: Table) -> list[Fix]:
    return [fix for note in table.notes for fix in note.fixes if "sheet" in fix.settings]


def _subject(table: Table) -> str:
    return table.origin.replace("the ", "The ", 1) if table.origin[:4] == "the " else table.origin


# What NumPy and pandas write without a header


_TOO_MANY_FOR_CHANCE = 5
_TOO_LONG_FOR_A_ROW = 2**15
_FRACTION = r"^[-+]?\d*[.,]\d*[1-9]"


class _OtherLayout(NamedTuple):
    """Another way to read a text table that has no header."""

    problem: str
    """Follows the file's name."""
    fix: Fix
    likely: bool = True
    """False where far more edge lists look so than files in that layout."""


def refuse_long_edge_index(path: Path, lines: Sequence[str]) -> None:
    """Refuse it by its first lines: a table with a column for each edge takes minutes to read."""
    rows = [line for line in lines if line.strip() and not line.startswith("#")]
    if not 0 < len(rows) <= 2 or len(rows[0]) < _TOO_LONG_FOR_A_ROW:
        return
    if all(re.fullmatch(r"[\d.e+ \t,;|]+", row) for row in rows):
        message = f"{path.name} has rows of thousands of numbers, as an edge_index does."
        raise refusal("ambiguous-file", message, fixes=[_by_columns(rows[0])])


def _edge_index(table: Table, free: list[int]) -> _OtherLayout | None:
    """A row of sources over a row of destinations, and maybe rows of weights and times."""
    if table.num_rows >= len(free) or len(free) < len(table.columns):
        return None
    rows = [[str(cell) for cell in cells[:2].to_pylist()] for cells in table.columns[:100]]
    if not all(_is_whole(cell) for row in rows for cell in row):
        return None
    line = source.text if (source := table.locate(0)) else ""
    problem = f"has {table.num_rows} rows of {len(free):,} values, as an edge_index does"
    return _OtherLayout(problem, _by_columns(line, table.num_rows))


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d*)?(e\+\d+)?", cell)) and float(cell).is_integer()


def _by_columns(line: str, rows: int = 2) -> Fix:
    delimiter = next((f", delimiter={mark!r}" for mark in ",;|" if mark in line), "")
    dtype = "" if "." in line or rows > 2 else ", dtype=int"
    array = f"np.loadtxt(source{delimiter}{dtype})"
    call = f"wb.load({array})" if rows == 2 else f"wb.load({array}.T, src=0, dst=1)"
    return Fix("Read each column as an edge", call)


def _row_numbers(table: Table, free: list[int]) -> _OtherLayout | None:
    index, src, dst = (table.columns[position] for position in free[:3])
    if free[0] or not _counts_from(0, index):
        return None
    if pc.any(matches(dst[:1000].cast(pa.string()), _FRACTION)).as_py():
        return None
    is_path = _counts_from(1, src[:-1])  # 0 1, 1 2, 2 3: the commonest made-up graph
    return _OtherLayout(
        "counts its rows in column 0, as the index that pandas writes does",
        option_fix("Skip the row numbers", src=free[1], dst=free[2]),
        src.type == dst.type and (not is_path or _are_alike(src, dst)),
    )


def _times_first(table: Table, free: list[int]) -> _OtherLayout | None:
    times, src, dst = (table.columns[position] for position in free[:3])
    if table.num_rows < _TOO_MANY_FOR_CHANCE or {times.type, src.type, dst.type} != {pa.int64()}:
        return None
    head = to_numpy(times[:1000])
    if (head[1:] <= head[:-1]).any() or not _are_alike(src, dst):
        return None
    problem = f"only rises in column {free[0]}, as a row number or a time does"
    return _OtherLayout(problem, option_fix("Take the next two columns", src=free[1], dst=free[2]))


def _are_alike(src: Cells, dst: Cells) -> bool:
    """Whether two columns share most of their values, as the ends of edges do."""
    sources, targets = ({*cells[:1000].to_pylist()} for cells in (src, dst))
    return 2 * len(sources & targets) > len(sources | targets)


def _counts_from(start: int, cells: Cells) -> bool:
    if cells.type != pa.int64() or cells[-1].as_py() != start + len(cells) - 1:
        return False
    return np.array_equal(to_numpy(cells), np.arange(start, start + len(cells)))


# A first row or an id that may be no data


def require_first_edge(table: Table, options: Options, src: Cells, dst: Cells) -> None:
    """Refuse a first row that could as well be a header."""
    is_open = table.from_text and table.header is None and options.header is None
    if is_open and len(src) >= 3 and (reason := _like_a_header(src, dst)):
        fixes = [
            option_fix("It is a header", header=True),
            option_fix("It is an edge", header=False),
        ]
        problem = f"could be an edge or a header: {reason}."
        raise table.refuse("ambiguous-file", 0, problem, fixes=fixes, argument="header")


def _like_a_header(src: Cells, dst: Cells) -> str | None:
    if (ends := joined([src, dst])).type == pa.string():
        top = joined([src[:2], dst[:2]]).cast(pa.string())
        if every(matches(top, r"\d")) or first(pc.ascii_is_decimal(top[::2])) >= 0:
            return None  # a number is no column's name, nor is n1 above n3
        ends = composed(ends)
        uses = pc.is_in(ends, pa.array([ends[0].as_py(), ends[len(src)].as_py()]))
        copies = pc.and_(pc.equal(src, src[0]), pc.equal(dst, dst[0]))  # joined files repeat it
        if pc.sum(uses).as_py() == 2 * pc.sum(copies).as_py() < len(ends):
            return "its names appear in no other row"
    elif (src[0].as_py(), dst[0].as_py()) == (0, 1):
        if pc.min(joined([src[1:], dst[1:]])).as_py() > 2:
            return "no other row has such small ids, and pandas heads unnamed columns so"
    elif dst[0].as_py() == len(dst) - 1:
        largest = pc.max(joined([src[1:], dst[1:]])).as_py()
        if src[0].as_py() in (largest, largest + 1):
            return "it also counts the nodes and the edges under it"
    return None


def doubts(table: Table, options: Options, src: Cells, dst: Cells) -> Iterator[Diagnostic]:
    """Yield a warning for ids that have only one reading, but may not be what was meant."""
    if not table.from_text or len(src) < 3:
        return
    ends = joined([src, dst])
    if table.header is None and options.src is None and ends.type == pa.int64():
        low, high = pc.min_max(ends).as_py().values()
        if table.num_rows > 20 * (high - low + 1) ** 2:
            yield finding(
                "read-as",
                f"The first two columns of {table.origin} were read as the ends, but they hold "
                f"only {low} to {high}, as features would.",
                severity="warning",
                fixes=[Fix("Name the ends", "wb.load(source, src=..., dst=...)")],
            )
    if ends.type == pa.string():
        is_word = pc.invert(pc.ascii_is_decimal(ends))
        if (at := first(matches(ends, r"^#(N/A|[A-Z/0]+[!?])$"))) >= 0:
            message = f"{table.origin} has the spreadsheet error {ends[at]} among its ids."
            where, cause = table.locate(at % len(src)), "It was kept as a node's name."
            yield finding("read-as", message, severity="warning", cause=cause, source=where)
            return
        if 0 < len(words := ends.filter(is_word)) <= min(20, len(ends) // 3):
            yield finding(
                "read-as",
                f"The ids in {table.origin} are whole numbers, but for "
                f"{listing(map(repr, pc.unique(words).to_pylist()))}.",
                severity="warning",
                cause="Each was kept as a node's name. It may be a missing value, or a footer.",
                source=table.locate(first(is_word) % len(src)),
            )


# A row of totals


_TOTAL = r"(?i)^(.* )?((sub)?tota(l|ls|le|al)|all|sum|summe|gesamt(ergebnis|summe)?)( général)?:?$"
_NUMBER = r"^[-+]?[0-9][0-9.,' ]*$"
_MOST_ROWS = 3
_GLIMPSE = 10
"""A table is searched only if so many of its first and last rows give cause."""


def refuse_footer(table: Table, options: Options, ids: Sequence[Cells], used: Cells = None) -> None:
    """Refuse rows that seem to sum the others up, unless they are said to be data.

    ``ids`` are the table's columns of ids. A name that is ``used`` elsewhere is a node's.
    """
    if options.keep_footer or not table.from_text or not table.num_rows:
        return
    glimpse = [joined([column[:_GLIMPSE], column[_GLIMPSE:][-_GLIMPSE:]]) for column in ids]
    if not _footer_rows(glimpse).any() or not (flags := _footer_rows(ids)).any():
        return
    row = int(np.flatnonzero(flags)[-1])
    cells = [str(column[row].as_py()) for column in ids]
    label = next((cell for cell in cells if not re.match(_NUMBER, cell)), None)
    others = joined([*(column.filter(~flags) for column in ids), *([] if used is None else [used])])
    if label is not None and pc.index(others.cast(pa.string()), label).as_py() < 0:
        kind = "an edge" if len(ids) == 2 else "a node"
        raise table.refuse(
            "ambiguous-file",
            row,
            f"could be {kind} or a total: no ordinary row names {label!r}.",
            bad=flags,
            fixes=[option_fix(f"Read it as {kind}", keep_footer=True)],
            argument="keep_footer",
        )


def _footer_rows(ids: Sequence[Cells]) -> Array:
    """Flag the rows that are called a total, and stand last or have a number beside that word.

    So too a few last rows, if they alone have numbers where the others have words, or the reverse.
    """
    text = [column.cast(pa.string()) for column in ids]
    is_number = np.column_stack([to_numpy(matches(column, _NUMBER)) for column in text])
    is_total = np.any([to_numpy(matches(column, _TOTAL)) for column in text], axis=0)
    is_total[:-1] &= is_number[:-1].any(axis=1)
    is_odd = (is_number != is_number[0]).any(axis=1)
    odd = int(is_odd.sum())
    are_last = 0 < odd <= _MOST_ROWS and 2 * odd < len(is_odd) and is_odd[-odd:].all()
    return is_total | (is_odd & are_last)
