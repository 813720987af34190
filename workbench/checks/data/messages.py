"""The findings about rows that are missing, misplaced or not finite."""

import numpy as np

from workbench.checks.data.owners import Misalignment
from workbench.checks.data.rows import TensorRows, is_missing, size_of
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.diagnostic import MAX_EVIDENCE
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.job.batch.tensors import Lookup

_PATTERNS = {
    "local ids": "They are the graph's first rows: it was indexed by local ids.",
    "sorted ids": "They are in the order of the sorted ids, and not in the batch's own order.",
    "input_id": "It was indexed by input_id, which counts the loader's seeds and is no node id.",
    "ids + 1": "Every row is that of the next id.",
    "ids - 1": "Every row is that of the id before.",
    "shuffled": "The rows are the batch's own, in another order.",
    "": "It was gathered by other ids, or from a copy of the graph that is in another order.",
}


def miscount(rows: TensorRows, stored: Lookup | None) -> Diagnostic | None:
    """Labels may be cut to the seeds. A transform that adds edges need not extend every tensor."""
    carried, count = rows.carried, len(rows.values)
    if count == rows.expected or (rows.use == "labels" and count == carried.seeds > 0):
        return None
    message = f"{rows.label} has {plural(count, 'row')} for {plural(rows.expected, rows.noun)}."
    evidence = rows.evidence(np.empty(0, int), rows=count, expected=rows.expected)
    if carried.edges_added and count == rows.expected - carried.edges_added:
        if carried.name not in ("edge_attr", "edge_weight"):
            return None
        return finding(
            "misaligned-data",
            message,
            severity="warning",
            cause="A transform added edges, but no rows for them. A layer that reads it will fail.",
            fixes=[Fix(f"Make the transform extend {carried.name} along with the edges")],
            **evidence,
        )
    cause, fix = f"A layer takes row i for {rows.noun} i, so it needs one for each.", _gather(rows)
    if stored and stored.length == count != (whole := size_of(rows.graph, carried.type)):
        cause = (
            f"The graph's own has {plural(count, 'row')} for {plural(whole, rows.noun)}, "
            "so the loader passes it on whole."
        )
        fix = Fix(f"Give the graph's {carried.name} one row for each {rows.noun}")
    return finding("misaligned-data", message, cause=cause, fixes=[fix], **evidence)


def misaligned(rows: TensorRows, wrong: Misalignment, count: int) -> Diagnostic:
    """``count`` is how many rows differ from the graph's."""
    whose = f"another {rows.noun}'s" if wrong.owners[0] < 0 else None
    whose = whose or f"that of {rows.spell_id(int(wrong.owners[0]))}"
    evidence = rows.evidence(
        wrong.rows, pattern=wrong.pattern, owners=wrong.owners[:MAX_EVIDENCE].tolist()
    )
    return finding(
        "misaligned-data",
        f"{rows.label} is wrong in {count:,} of {plural(len(rows.values), 'row')}: "
        f"the row of {rows.spell(int(wrong.rows[0]))} is {whose}.",
        cause=_PATTERNS[wrong.pattern],
        fixes=[_gather(rows)],
        count=count,
        **evidence,
    )


def _gather(rows: TensorRows) -> Fix:
    if rows.carried.of_links or rows.carried.ids is None:
        return Fix(f"Reorder and filter {rows.carried.name} together with its {rows.noun}s")
    label = f"Gather {rows.carried.name} by the batch's global {rows.noun} ids"
    return Fix(label, rows.carried.gathered_with)


def non_finite(rows: TensorRows, bad: Array, true: Array | None) -> Diagnostic:
    """``true`` holds the graph's values for the first of the ``bad`` rows, if they are known."""
    values = rows.values[bad]
    kinds = {"NaN": np.isnan(values).any(), "infinity": np.isinf(values).any()}
    held = " and ".join(kind for kind, there in kinds.items() if there)
    held = held or f"{values.min()}, which is NaN cast to an integer,"
    cause = "If it reaches the loss, one such value spoils every weight."
    fix = Fix("Replace those values before training")
    if true is not None and not is_missing(true).any():
        cause += " The graph's rows are finite, so they arose later, as from a division by 0."
        fix = Fix("Find the transform that makes them")
    elif true is not None:
        cause += " The graph's own tensor holds them too."
        name = rows.carried.name if rows.carried.name.isidentifier() else "tensor"
        code = f"{name} = torch.nan_to_num({name}, posinf=0, neginf=0)"
        fix = Fix(f"Repair the graph's {rows.label}", code)
    if rows.use == "labels":
        fix = Fix(f"Train only on the {rows.noun}s that have a label")
    owner = "seed" if (rows.use, rows.noun) == ("labels", "node") else rows.noun
    return finding(
        "non-finite-data",
        f"{rows.label} holds {held} for {plural(len(bad), owner)}"
        f"{':' if len(bad) == 1 else ', such as'} {rows.spell(int(bad[0]))}.",
        cause=cause,
        fixes=[fix],
        **rows.evidence(bad),
    )
