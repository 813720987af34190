"""Are the negatives negative?"""

from collections.abc import Iterator

import numpy as np

from workbench.checks.auditing.context import Audit
from workbench.checks.matching import PairIndex, edge_index
from workbench.engine.pairs import count_pairs
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.core import spell_edge
from workbench.graph.ids import EdgeType


def _are_edges(audit: Audit, edge_type: EdgeType, src: Array, dst: Array) -> Array:
    index = edge_index(audit.graph.edge_sets[edge_type], audit.batch.direction)
    return index.holds(dst, src) if audit.batch.direction == "in" else index.holds(src, dst)


def false_negatives(audit: Audit) -> Iterator[Diagnostic]:
    request, found = audit.request, {}
    for edge_type, (src, dst) in request.negatives.items():
        false = _are_edges(audit, edge_type, src, dst)
        for known in (request.targets, request.held_out):
            if edge_type in known:
                false |= PairIndex(*known[edge_type]).holds(src, dst)
        if false.any():
            found[edge_type] = np.c_[src[false], dst[false]]
    if found:
        edge_type, pairs = next(iter(found.items()))
        count, example = (
            sum(map(len, found.values())),
            spell_edge(audit.graph, edge_type, *pairs[0]),
        )
        yield false_negative_finding(
            edge_type, pairs, count, count_pairs(request.negatives), example
        )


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
