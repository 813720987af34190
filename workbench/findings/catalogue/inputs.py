"""Findings about the arguments of a graph or a sample."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "id-dtype-mismatch",
        "error",
        "The seeds' dtype is not the graph's. Only a note where the convention casts them.",
        "Widen the narrower of the two.",
    ),
    Entry(
        "id-overflow",
        "error",
        "A node id, or the number of edges, does not fit the id dtype.",
        "Use a wider dtype.",
    ),
    Entry(
        "id-precision-loss",
        "error",
        "Float ids reach 2**24 (float32) or 2**53 (float64), so they may be rounded already.",
        "Keep ids in integers from the start; a cast back cannot restore them.",
    ),
    Entry(
        "id-not-integer",
        "error",
        "Ids are not a flat array of whole numbers. Only a note for floats that cast exactly.",
        "Pass integer ids, or look names up with `graph.ids_of`.",
    ),
    Entry(
        "id-out-of-range",
        "error",
        "An id is outside `0..n-1`, or a name is not in the graph.",
        "Look names up with `graph.ids_of`; subtract 1 from ids that start at 1.",
    ),
    Entry(
        "duplicate-seeds",
        "warning",
        "A seed is given more than once. Each copy gets its own row.",
        "Drop the repeats, unless they are meant.",
    ),
    Entry(
        "no-neighbors",
        "warning",
        "A seed has no edge to draw in the direction followed.",
        "Follow the other direction, or load the graph with `directed=False`.",
    ),
    Entry(
        "invalid-fanout",
        "error",
        "A fanout is not a whole number from -1 up, or there is no hop.",
        "Give one fanout per hop: -1 takes every edge, 0 takes none.",
    ),
    Entry(
        "missing-fanout",
        "error",
        "Fanouts are given by edge type, and a type has none.",
        "Give the type a fanout; 0 skips it.",
    ),
    Entry(
        "invalid-weights",
        "error",
        "The strategy needs weights that are missing, negative, infinite or NaN.",
        "Repair the weights, or sample uniformly.",
    ),
    Entry(
        "invalid-times",
        "error",
        "Times are missing, NaN, or of kinds that cannot be compared.",
        "Give edges and seeds times of one kind: numbers or dates.",
    ),
    Entry(
        "invalid-argument",
        "error",
        "An option has a value, length or shape that is not accepted.",
        "The message lists what is accepted.",
    ),
    Entry(
        "unknown-type",
        "error",
        "The graph has no node or edge type of that name.",
        "Pick one of `graph.node_types` or `graph.edge_types`.",
    ),
    Entry(
        "ambiguous-type",
        "error",
        "The graph has several types, and the call does not say which one it means.",
        "Name the type, as in `hop[edge_type]` or `seeds={node_type: ids}`.",
    ),
    Entry(
        "wrong-node-type",
        "error",
        "Ids are out of range for their node type, but fit another.",
        "Each node type counts from 0: pass the ids under their own type.",
    ),
    Entry(
        "unreached-type",
        "warning",
        "No edge type leads from the seeds to a node type, so the model never sees it.",
        "Add the reverse edge types, or follow the other direction.",
    ),
    Entry(
        "no-negatives",
        "error",
        "Strict negatives are asked for a node that is linked to every candidate.",
        "Leave that node out, or pass `strict=False`.",
    ),
    Entry(
        "padding-collides",
        "warning",
        "Empty rows are padded with the id of a real node, whose features they then carry.",
        "Mask the padding, or keep id 0 for a dummy node.",
    ),
    Entry(
        "too-large",
        "error",
        "A step would take more memory than the limit.",
        "Ask for less, or set the environment variable `WORKBENCH_MEMORY_GB`.",
    ),
    Entry(
        "backend-unavailable",
        "error",
        "The back end or the adapter asked for cannot run here. There is no silent fallback.",
        "Install what the message names, or use `backend='auto'`.",
    ),
    Entry(
        "known-framework-bug",
        "warning",
        "The real framework is known to get this input silently wrong.",
        "The finding names the versions seen and the way around.",
    ),
    Entry(
        "save-failed",
        "error",
        "The system refused a save, as when the disk is full. An earlier file is left whole.",
        "Make room, or save to another folder.",
    ),
    Entry(
        "graph-changed",
        "error",
        "Saved settings were made on a graph that differs from the one at hand.",
        "Restore them with the original graph.",
    ),
)
