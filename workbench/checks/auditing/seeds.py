"""Did every seed get its row?"""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.checks.auditing.context import Audit, once
from workbench.checks.auditing.quotas import Quota, quotas_of
from workbench.checks.auditing.row_counts import DrawnCounts, row_counts_of
from workbench.engine.request import SCHEMES
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import listing
from workbench.graph.arrays import Array
from workbench.graph.core import spell_node
from workbench.job.batch.reading import NO_IDS


@once
def lost_seeds(audit: Audit) -> dict[str, Array]:
    """Return the seeds that have no row, by node type."""
    lost = {}
    for node_type, asked in audit.request.given_seeds.items():
        table = audit.batch.nodes[node_type]
        first = [q for q in quotas_of(audit) if q.part.hop == 0 and q.part.near == node_type]
        held = np.concatenate([q.part.nodes for q in first] or [table.ids[: table.num_seeds]])
        missing = NO_IDS if np.array_equal(held, asked) else np.setdiff1d(asked, held)
        if not audit.batch.lists_seeds and audit.request.scheme not in SCHEMES[1:]:
            missing = np.union1d(missing, _without_edges(first, row_counts_of(audit)))
        if len(missing):
            lost[node_type] = missing
    return lost


def _without_edges(first: Sequence[Quota], row_counts: Sequence[DrawnCounts]) -> Array:
    """Where seeds show only by their edges: those that had some to draw, and got none.

    If no seed got any, or others fell short too, the fault is in the counts.
    """
    drawn = [quota for quota in first if len(quota.part.row)]
    if not drawn or not all(quota.part.real.all() for quota in drawn):
        return NO_IDS
    if counted := [rows for rows in row_counts if rows.pool[0] in first]:
        short = [rows.part.nodes[rows.under] for rows in counted]
    else:
        empty = [(q, (q.part.counts == 0) & q.sure) for q in drawn]
        short = [q.part.nodes[m & (q.available.likely > q.removable)] for q, m in empty if m.any()]
    if not len(nodes := np.concatenate([NO_IDS, *short])):
        return NO_IDS
    absent = ~np.isin(nodes, np.concatenate([quota.part.centers for quota in drawn]))
    return nodes[absent] if absent.all() or not counted else NO_IDS


def missing_seeds(audit: Audit) -> Iterator[Diagnostic]:
    if not (lost := lost_seeds(audit)):
        return
    if audit.has_found("fanout-order") and not audit.batch.lists_seeds:  # their fanout was 0
        return
    node_type, nodes = next(iter(lost.items()))
    spelled = listing([spell_node(audit.graph, node_type, node) for node in nodes])
    kind = "" if len(audit.graph.node_types) == 1 else f" of type {node_type!r}"
    code = "block = dgl.to_block(frontier, dst_nodes=seeds)"
    yield finding(
        "missing-seed",
        f"The batch has no row for the seed{'s' * (len(nodes) > 1)} {spelled}{kind}.",
        cause="The model's outputs no longer line up with the seeds and their labels.",
        fixes=[Fix("Keep a row for every seed, even one with no edges", code)],
        argument="seeds",
        hop=0,
        node_type=node_type,
        nodes=nodes,
        count=sum(map(len, lost.values())),
    )
