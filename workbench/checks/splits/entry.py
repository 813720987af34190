"""``audit_split``: tell which kind of split it was given."""

from collections.abc import Mapping
from typing import Any

from workbench.checks.auditing.entry import unread
from workbench.checks.splits.nodes import audit_nodes, is_nodes, masks_in, node_report
from workbench.checks.splits.overlaps import audit_pairs
from workbench.checks.splits.parts import read_parts
from workbench.findings import Fix, Report, WorkbenchError, refusal
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.io.frameworks import converted
from workbench.job.batch.tensors import stored_in
from workbench.registry import convention_of


def audit_split(
    train: Any, val: Any = None, test: Any = None, *, reverse_types: Any = None
) -> Report:
    """Check a split of nodes, edges or events, and name the cause and the fix of each leak.

    Nodes are flat arrays of ids, bool masks, or dicts of those by node type; or pass one graph that
    has masks. Edges are what PyG's ``RandomLinkSplit`` returns, graphs, ``(src, dst)``,
    ``(src, dst, times)``, or dicts of those by edge type. Plain ``train`` edges carry messages; the
    others are predicted. ``reverse_types`` is ``{edge_type: its reverse}``, where the names are not
    ``rev_*``.

    >>> audit_split([0, 1, 2], [3], [2, 4]).codes
    {'split-overlap'}
    >>> audit_split(([0, 1], [1, 2]), ([2], [3]), ([3], [0])).ok
    True
    >>> audit_split(([0, 1], [1, 2]), ([2], [3]), ([2], [1])).codes
    {'held-out-leak'}
    """
    if val is None and test is None and isinstance(train, Mapping) and "train" in train:  # as OGB's
        train, val, test = train["train"], train.get("valid", train.get("val")), train.get("test")
    given = {"train": train} | {
        n: p for n, p in {"val": val, "test": test}.items() if p is not None
    }
    try:
        if len(given) == 1 and (isinstance(train, Graph) or convention_of(train)):
            return _audit_masks(train, reverse_types)
        if is_nodes(train) and len(given) > 1:
            return audit_nodes(given)
        if len(given) == 1 and is_nodes(train):
            message = "Only train was given, so there is nothing to compare it with."
            raise refusal("invalid-argument", message, argument="val")
        return audit_pairs(read_parts(given), reverse_types)
    except WorkbenchError as error:
        return unread(error)


def _audit_masks(source: Any, reverse_types: Any) -> Report:
    graph = converted(source)
    masks = {kind: m for kind, m in masks_in(stored_in(source, graph)).items() if len(m) > 1}
    if of_nodes := {kind: m for kind, m in masks.items() if not isinstance(kind, EdgeType)}:
        return node_report(of_nodes)
    parts: dict[str, dict[EdgeType, Any]] = {name: {} for name in ("train", "val", "test")}
    for edge_type, by_part in masks.items():
        edges = graph.edge_sets[edge_type]
        for name, mask in by_part.items():
            columns = edges.src, edges.dst, edges.times
            parts[name][edge_type] = tuple(c[mask[:, 0]] for c in columns if c is not None)
    read = read_parts({n: p for n, p in parts.items() if p} if masks else {"train": source})
    if masks or read[0].labelled:  # a training part alone may have targets among its messages
        return audit_pairs(read, reverse_types)
    raise refusal(
        "invalid-argument",
        "The graph does not have two of train_mask, val_mask and test_mask.",
        fixes=[Fix("Pass the parts themselves", "wb.audit_split(train, val, test)")],
        argument="train",
    )
