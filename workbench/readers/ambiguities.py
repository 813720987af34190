"""Warnings for a text table that was read one way, but could well be meant another."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing
from workbench.readers.options import Options, option_fix
from workbench.readers.table import Cells, Table
from workbench.readers.values import first, joined, matches, to_numpy

_SKIP_IT = option_fix("If it is no edge, skip it", header=True)


def ambiguities(table: Table, options: Options, src: Cells, dst: Cells) -> Iterator[Diagnostic]:
    """Yield a warning for each row or column that may not be what it was taken for."""
    if not table.from_text or len(src) < 3:
        return
    ends = joined([src, dst])
    if table.header is None and options.header is None and (reason := _first_row(src, dst, ends)):
        message = f"The first row of {table.origin} was read as an edge, but {reason}."
        yield finding(
            "read-as", message, severity="warning", fixes=[_SKIP_IT], source=table.locate(0)
        )
    if table.header is None and options.src is None and (reason := _first_column(table, ends)):
        yield finding(
            "read-as",
            f"The first two columns of {table.origin} were read as the ends, but {reason}.",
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


def _first_column(table: Table, ends: Cells) -> str | None:
    if ends.type != pa.int64() or table.num_rows < 5:
        return None
    low, high = pc.min_max(ends).as_py().values()
    if table.num_rows > 20 * (high - low + 1) ** 2:
        return f"they hold only {low} to {high}, as features would"
    heads = [to_numpy(column[:1000]) for column in table.columns[:3] if column.type == pa.int64()]
    if len(heads) == 3 and (heads[0][1:] > heads[0][:-1]).all():
        second, third = set(heads[1].tolist()), set(heads[2].tolist())
        if 2 * len(second & third) > len(second | third):
            return (
                "the first only rises, as a row number or a time does, and the next two are alike"
            )
    return None


def _first_row(src: Cells, dst: Cells, ends: Cells) -> str | None:
    if ends.type == pa.string():
        uses = pc.is_in(ends, pa.array([ends[0].as_py(), ends[len(src)].as_py()]))
        copies = pc.and_(pc.equal(src, src[0]), pc.equal(dst, dst[0]))  # joined files repeat it
        if pc.sum(uses).as_py() == 2 * pc.sum(copies).as_py() < len(ends):
            return "its names appear in no other row, as a header's would not"
    elif (src[0].as_py(), dst[0].as_py()) == (0, 1):
        if pc.min(joined([src[1:], dst[1:]])).as_py() > 2:
            return "no other row has such small ids, and pandas heads unnamed columns so"
    elif dst[0].as_py() == len(dst) - 1:
        largest = pc.max(joined([src[1:], dst[1:]])).as_py()
        if src[0].as_py() in (largest, largest + 1):
            return "it also counts the nodes and the edges under it"
    return None
