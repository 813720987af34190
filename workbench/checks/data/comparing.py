"""Hold each tensor of a batch to the graph's rows for the same nodes or edges."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from workbench.checks.data import dtypes, messages
from workbench.checks.data.owners import find_misalignment
from workbench.checks.data.rows import TensorRows, is_missing, size_of
from workbench.checks.matching import edge_index
from workbench.engine.batch import TensorVerdict
from workbench.findings import Diagnostic
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType, outside
from workbench.job.batch.tensors import Carried, Lookup, Stored, as_matrix, synonyms_of

CHUNK = 2**16
"""How many values are compared at a time, so that the graph's rows stay in the cache."""
SPOT_CHECK = 2**17
"""How many values of a larger tensor a spot check compares."""
EXCERPT_ROWS, EXCERPT_COLUMNS = 16, 8


def judge_tensors(
    graph: Graph,
    tensors: Iterable[Carried],
    stored: Stored,
    *,
    spot_check: bool = False,
    only_compare: bool = False,
) -> tuple[TensorVerdict, ...]:
    """Return one verdict for each name and type. Several blocks may each carry a part of it.

    A ``spot_check`` compares a large tensor in full only if some evenly spaced rows differ.
    ``only_compare`` leaves out the search for NaN, which reads every value.
    """
    verdicts: dict[str, _Verdict] = {}
    with np.errstate(all="ignore"):
        for carried in tensors:
            rows = TensorRows(graph, carried)
            is_own = carried.of_links or stored.find(carried) or synonyms_of(carried.name)
            use = rows.use if is_own else "extras"  # such as a sampler's normalization
            verdict = verdicts.setdefault(rows.label, _Verdict(use, spot_check))
            _judge(rows, stored, verdict, only_compare)
    return tuple(
        TensorVerdict(
            name, v.use, v.not_compared, tuple(v.findings.values()), v.excerpt, v.spot_checked
        )
        for name, v in verdicts.items()
    )


@dataclass
class _Verdict:
    use: str
    may_spot_check: bool
    spot_checked: bool = False
    not_compared: str = ""
    findings: dict[tuple[str, str], Diagnostic] = field(default_factory=dict)
    excerpt: dict[str, Array] = field(default_factory=dict)

    def add(self, found: Diagnostic, **excerpt: Array) -> None:
        if (found.code, found.severity) not in self.findings:
            self.findings[found.code, found.severity] = found
            self.excerpt = self.excerpt or {name: np.array(a) for name, a in excerpt.items()}


def _judge(rows: TensorRows, stored: Stored, verdict: _Verdict, only_compare: bool) -> None:
    carried, lookup = rows.carried, stored.find(rows.carried)
    if miscount := messages.miscount(rows, lookup):
        verdict.add(miscount, batch=rows.values[:, :1], ids=np.arange(rows.expected))
        if miscount.severity == "error":
            return
    for note in dtypes.unusual_dtypes(rows):
        verdict.add(note)
    ids = _ids_in(stored.numbered_by, rows)[: len(rows.values)]
    known = np.arange(len(ids))
    if lookup and len(unknown := outside(ids, lookup.length)):
        known = np.delete(known, unknown)
    overflowed = False
    if lookup is None and carried.of_links:
        verdict.not_compared = "the labels that its links should have are unknown"
    elif lookup is None:
        verdict.not_compared = "the graph has no tensor of that name"
    elif not carried.of_links and lookup.length != size_of(
        stored.numbered_by or rows.graph, carried.type
    ):
        verdict.not_compared, lookup = "the graph's tensor has another number of rows", None
    elif len(known):
        overflowed = _compare(rows, known, ids[known], lookup, verdict)
    if lookup and len(known) < len(ids):
        verdict.not_compared = "some edges have no id, and their ends do not tell which they are"
    if not (overflowed or only_compare) and len(bad := rows.non_finite()):
        shown = bad[np.isin(bad, known)][:EXCERPT_ROWS]
        true = as_matrix(lookup.read(ids[shown])) if lookup and len(shown) else None
        found = messages.non_finite(rows, bad, true)
        some = rows.values[bad[:EXCERPT_ROWS]]
        columns = np.argsort(~is_missing(some).any(axis=0), kind="stable")[:EXCERPT_COLUMNS]
        verdict.add(found, batch=some[:, columns], ids=ids[bad[:EXCERPT_ROWS]])


def _ids_in(numbering: Graph | None, rows: TensorRows) -> Array:
    """Return each row's number in the stored tensor, or -1 for an edge that cannot be told."""
    carried = rows.carried
    if carried.ids is not None and (numbering is None or carried.ends is None or carried.of_links):
        return carried.ids
    assert isinstance(carried.type, EdgeType)
    assert carried.ends is not None
    index = edge_index((numbering or rows.graph).edge_sets[carried.type], "out")
    places = index.find(*carried.ends)
    single = np.flatnonzero(places >= 0)
    single = single[index.copies(places[single]) == 1]
    ids = np.full(len(places), -1)
    ids[single] = index.positions(places[single])
    return ids


def _compare(rows: TensorRows, known: Array, ids: Array, lookup: Lookup, verdict: _Verdict) -> bool:
    """Compare the rows at the positions ``known``. Return whether a cast overflowed."""
    values = rows.values if len(known) == len(rows.values) else rows.values[known]
    example = as_matrix(lookup.read(ids[:1]))
    if values.shape[1] != (width := example.shape[1]):
        verdict.not_compared = f"a row has {values.shape[1]:,} values, and the graph's {width:,}"
        if values.shape[1] < width or width == 1:  # else columns were appended, as encodings are
            return False
        values = values[:, :width]
    step = values.size // SPOT_CHECK if verdict.may_spot_check else 1
    if step > 1 and not _differing(values[::step], ids[::step], lookup).any():
        verdict.spot_checked = True
        return False
    if not (differs := _differing(values, ids, lookup)).any():
        return False

    def report(found: Diagnostic, positions: Array) -> None:
        some = positions[:EXCERPT_ROWS]
        true = as_matrix(lookup.read(ids[some]))
        unequal = values[some] != true
        shown = np.lexsort((~unequal.any(axis=0), ~unequal[0]))[:EXCERPT_COLUMNS]
        verdict.add(found, batch=values[some][:, shown], graph=true[:, shown], ids=ids[some])

    if example.dtype != values.dtype and not _differing(values, ids, lookup, cast=True).any():
        changed = np.flatnonzero(differs)
        true = as_matrix(lookup.read(ids[changed]))
        verdict.not_compared = f"it was cast, and equals the graph's only as {values.dtype}"
        if lossy := dtypes.lossy_cast(rows, known[changed], values[changed], true):
            report(lossy[0], changed[lossy[1]])
        return bool(lossy and lossy[0].severity == "error")
    carried = rows.carried
    mistakes = {name: other[known] for name, other in carried.mistaken_ids.items()}
    wrong = find_misalignment(values, ids, lookup, differs, carried.seeds, mistakes)
    # Times are often made relative, and masks drawn anew, so only a named mistake counts for those.
    if wrong and (rows.use not in ("times", "masks") or wrong.pattern not in ("", "shuffled")):
        count = int(differs.sum())
        report(messages.misaligned(rows, wrong._replace(rows=known[wrong.rows]), count), wrong.rows)
        return False
    verdict.not_compared = "it differs from the graph's, as after a transform"
    return False


def _differing(values: Array, ids: Array, lookup: Lookup, *, cast: bool = False) -> Array:
    """Whether each row differs from the stored one. NaN equals NaN."""
    differs, step = np.zeros(len(ids), bool), max(1, CHUNK // max(values.shape[1], 1))
    for start in range(0, len(ids), step):
        part = slice(start, start + step)
        got, true = values[part], as_matrix(lookup.read(ids[part]))
        if cast:
            true = true.astype(got.dtype)
        elif got.dtype.kind == "f" and true.dtype.kind in "iu":  # NumPy would round the integers
            differs[part] = (got.astype(true.dtype) != true).any(axis=1)
        if (unequal := got != true).any():
            differs[part] |= (unequal & ((got == got) | (true == true))).any(axis=1)
    return differs
