"""A text table's first row may be no edge, and some of its ids no ids."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing
from workbench.io.options import Options, option_fix
from workbench.io.spellings import composed
from workbench.io.table import Cells, Table
from workbench.io.values import every, first, joined, matches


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
