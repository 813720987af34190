"""Are the negatives negative?"""

from collections.abc import Iterator

import numpy as np

from workbench.checks.auditing.context import Audit
from workbench.checks.auditing.matching import PairIndex, edge_index
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.types import EdgeType


def _are_edges(audit: Audit, edge_type: EdgeType, src: Array, dst: Array) -> Array:
    index = edge_index(audit.graph.edge_sets[edge_type], audit.batch.direction)
    return index.holds(dst, src) if audit.batch.direction == "in" else index.holds(src, dst)


def shifted_labels(audit: Audit) -> Iterator[Diagnostic]:
    """Classes 1 and 2 are fine if both are edges; old negatives under label 1 are not edges."""
    for edge_type, (src, dst) in audit.claims.label_ones.items():
        if len(src) and _are_edges(audit, edge_type, src, dst).mean() < 0.5:
            yield finding(
                "shifted-labels",
                f"The labels are 0, 1 and 2, and label 1 marks {plural(len(src), 'old negative')}, "
                f"such as {audit.spell(edge_type, src[0], dst[0])}.",
                cause="Negatives were sampled twice. When edge_label holds a 0, PyG's link loader "
                "adds 1 to every label to make room for its own negatives.",
                fixes=[
                    Fix(
                        "Let only the loader sample negatives",
                        "RandomLinkSplit(..., add_negative_train_samples=False)",
                    ),
                    Fix("Or only the split", "LinkNeighborLoader(..., neg_sampling=None)"),
                ],
                edge_type=edge_type,
                edges=np.c_[src, dst],
            )
            return


def false_negatives(audit: Audit) -> Iterator[Diagnostic]:
    claims, found = audit.claims, {}
    if not (total := sum(len(src) for src, _ in claims.negatives.values())):
        return
    audit.checked.append("no negative is an edge")
    for edge_type, (src, dst) in claims.negatives.items():
        false = _are_edges(audit, edge_type, src, dst)
        for known in (claims.targets, claims.held_out):
            if edge_type in known:
                false |= PairIndex(*known[edge_type]).holds(src, dst)
        if false.any():
            found[edge_type] = np.c_[src[false], dst[false]]
    if found:
        edge_type, pairs = next(iter(found.items()))
        count, example = sum(map(len, found.values())), audit.spell(edge_type, *pairs[0])
        yield false_negative_finding(edge_type, pairs, count, total, example)


def false_negative_finding(
    edge_type: EdgeType, pairs: Array, count: int, total: int, example: str
) -> Diagnostic:
    return finding(
        "false-negative",
        f"{count:,} of {plural(total, 'negative')} ({count / total:.1%}) "
        f"{'is a real edge:' if count == 1 else 'are real edges, such as'} {example}.",
        cause="Random negatives are seldom checked against the graph. The share is label noise.",
        fixes=[
            Fix("Draw strict negatives", "wb.sample_negatives(graph, seeds, count, strict=True)")
        ],
        edge_type=edge_type,
        edges=pairs,
        count=count,
        details={"share": count / total, "total": total, "example": example},
    )
