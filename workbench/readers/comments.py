"""What the opening comments of SNAP and KONECT files say about their rows."""

import re
from collections.abc import Sequence

from workbench.findings import finding
from workbench.findings.words import plural
from workbench.readers.table import Table

_KONECT_COLUMNS = ("src", "dst", "weight", "time")


def apply_comments(table: Table, comments: Sequence[str], *, whole: bool) -> None:
    """Mark the table as the comments describe it. ``whole`` says that it has all its rows."""
    text, stated = "\n".join(comments), None
    if konect := re.match(r"% *(sym|asym|bip)\b", text):
        table.undirected, table.bipartite = konect[1] != "asym", konect[1] == "bip"
        table.header = table.header or [*_KONECT_COLUMNS, *[""] * 99][: len(table.columns)]
        if counts := re.search(r"(?m)^% *(\d+)[ \t]+(\d+)[ \t]+(\d+)\s*$", text):
            stated, table.sizes = int(counts[1]), (int(counts[2]), int(counts[3]))
    else:
        table.undirected = bool(re.search(r"(?im)^# *undirected\b", text))
        if counts := re.search(r"(?im)^# *Nodes: *\d+,?\s+Edges: *(\d+)", text):
            stated = int(counts[1])
    # A file that stores both directions may count each pair once.
    if whole and stated is not None and table.num_rows not in (stated, 2 * stated):
        message = f"{table.origin} says that it has {plural(stated, 'edge')}, but holds"
        cause = "It may be cut off, or be an excerpt."
        table.notes.append(finding("count-mismatch", f"{message} {table.num_rows:,}.", cause=cause))
