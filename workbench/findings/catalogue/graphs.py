"""Findings about a file, and about the graph it holds."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "unreadable-file",
        "error",
        "A file is missing, damaged, or in no format that can be read.",
        "The message names the file, and the line where it is known.",
    ),
    Entry(
        "ambiguous-file",
        "error",
        "A file can be read in more than one way.",
        "Pass the keyword that the fix names.",
    ),
    Entry(
        "read-as",
        "note",
        "How the source was read: which columns are the ends, and what became of the rest. "
        "A warning where another reading is likely too.",
        "If that is not what the source means, pass the keyword that the fix names.",
    ),
    Entry(
        "skipped-lines",
        "note",
        "Lines were left out: a title, comments, a repeated header, or bad rows on request.",
        "Nothing, unless they are edges. `comment=False` reads comments as rows.",
    ),
    Entry(
        "not-read",
        "warning",
        "The file holds something that the graph does not, such as later spells or removals.",
        "Nothing, if the sample does not depend on it. Otherwise export the edges as a table.",
    ),
    Entry(
        "no-checksums",
        "warning",
        "A store holds no checksums, so only its edges can be verified.",
        "Save the graph again.",
    ),
    Entry(
        "count-mismatch",
        "warning",
        "The file states a number of edges that differs from the number it holds.",
        "Check that the download or the copy is complete.",
    ),
    Entry(
        "renumbered",
        "note",
        "The source's node ids are not exactly `0..n-1`, so the nodes were numbered.",
        "`graph.names` holds the original ids, and `graph.ids_of` looks them up.",
    ),
    Entry(
        "dangling-ids",
        "warning",
        "Edges name nodes that the node table lacks. They are kept, with empty attributes.",
        "Complete the node table, or drop those edges.",
    ),
    Entry(
        "reverses-added",
        "note",
        "The source is undirected, so the reverses that it lacks follow its own rows.",
        "Pass `directed=True` to keep the rows alone.",
    ),
    Entry(
        "unusable-weights",
        "warning",
        "Some weights are negative, infinite or missing.",
        "Repair them before sampling by weight.",
    ),
    Entry(
        "self-loops",
        "note",
        "Some edges lead from a node to itself.",
        "Nothing, unless the model adds self-loops of its own.",
    ),
    Entry(
        "parallel-edges",
        "note",
        "Some pairs of nodes are joined by repeated edges, each of which is drawn by itself.",
        "Drop the repeats if they are not separate events, above all before splitting edges.",
    ),
    Entry(
        "one-way-edges",
        "note",
        "Some edges are stored in one direction only.",
        "If the graph is undirected, load it with `directed=False`.",
    ),
    Entry(
        "isolated-nodes",
        "note",
        "Some nodes have no edge in either direction.",
        "Leave them out of the seeds, or give them self-loops.",
    ),
    Entry(
        "degree-distribution",
        "note",
        "The range and the median of the degrees. `evidence.details` holds a histogram.",
        "A fanout above most degrees draws whole neighborhoods, and pads dense tables.",
    ),
)
