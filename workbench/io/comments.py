"""What the opening comments of SNAP and KONECT files say about their rows."""

import re
from collections.abc import Sequence

import pyarrow as pa

from workbench.findings import finding
from workbench.findings.words import plural
from workbench.io.table import Header, Table
from workbench.io.values import matches, to_numpy

_KONECT_COLUMNS = ("src", "dst", "weight", "time")


def apply_comments(table: Table, comments: Sequence[str], *, whole: bool) -> None:
    """Mark the table as the comments describe it. ``whole`` says that it has all its rows."""
    text, stated = "\n".join(comments), None
    if konect := re.match(r"% *(sym|asym|bip)\b", text):
        table.undirected, table.bipartite = konect[1] != "asym", konect[1] == "bip"
        width = len(table.columns)
        table.header = table.header or Header([*_KONECT_COLUMNS, *[""] * width][:width])
        if counts := re.search(r"(?m)^% *(\d{1,30})[ \t]+(\d{1,30})[ \t]+(\d{1,30})\s*$", text):
            stated, table.sizes = int(counts[1]), (int(counts[2]), int(counts[3]))
    else:
        table.undirected = bool(re.search(r"(?im)^# *undirected\b", text))
        if counts := re.search(r"(?im)^# *Nodes: *\d+,?\s+Edges: *(\d{1,30})", text):
            stated = int(counts[1])
    # A file that stores both directions may count each pair once.
    if whole and stated is not None and table.num_rows not in (stated, 2 * stated):
        message = f"{table.origin} says that it has {plural(stated, 'edge')}, but holds"
        cause = "It may be cut off, or be an excerpt."
        table.notes.append(finding("count-mismatch", f"{message} {table.num_rows:,}.", cause=cause))
    if konect and re.match(r"% *\w+\s+(dynamic|unweighted|positive)", text) and table.columns[2:]:
        _drop_removals(table)


def _drop_removals(table: Table) -> None:
    """Where KONECT has no negative weights, a -1 in their place removes an edge."""
    removes = to_numpy(matches(table.columns[2].cast(pa.string()), r"^-1(\.0*)?$"))
    if count := int(removes.sum()):
        message = (
            f"Left out {plural(count, 'row')} of {table.origin} with -1, for an edge's removal."
        )
        cause = "The graph has every edge that was ever added, and none of them ends."
        table.notes.append(finding("not-read", message, cause=cause, count=count))
        table.keep(~removes)
