"""Hold each tensor of a batch to the graph's rows for the same nodes or edges."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench._forking import cached_property
from workbench.checks.matching import edge_index
from workbench.checks.misalignment import Misalignment, find_misalignment
from workbench.engine.batch import TensorVerdict
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.report import MAX_EVIDENCE
from workbench.findings.words import plural
from workbench.graph.arrays import Array
from workbench.graph.attributes import Use, use_of
from workbench.graph.core import Graph, spell_edge, spell_node
from workbench.graph.ids import EdgeType, outside
from workbench.job.batch.tensors import Carried, Lookup, Stored, as_matrix, synonyms_of


def size_of(graph: Graph, kind: str | EdgeType) -> int:
    return (
        graph.edge_sets[kind].count if isinstance(kind, EdgeType) else graph.node_sets[kind].count
    )


def is_missing(values: Array) -> Array:
    """Whether each value is not finite, or is the integer that a cast makes of NaN."""
    if values.dtype in (np.int32, np.int64):
        return values == np.iinfo(values.dtype).min
    return ~np.isfinite(values)


@dataclass(eq=False)
class TensorRows:
    graph: Graph
    carried: Carried

    @cached_property
    def values(self) -> Array:
        return as_matrix(self.carried.values)

    @property
    def use(self) -> Use:
        return use_of(self.carried.name)

    @property
    def noun(self) -> str:
        if self.carried.of_links:
            return "link"
        return "edge" if isinstance(self.carried.type, EdgeType) else "node"

    @property
    def label(self) -> str:
        """Its name, and its type where the graph has several."""
        name, kind = self.carried.name, self.carried.type
        if not isinstance(kind, EdgeType):
            return name if len(self.graph.node_types) == 1 else f"{name} of {kind}"
        if len(self.graph.edge_types) > 1:
            return f"{name} of {kind.relation}"
        return name if "edge" in name or self.carried.of_links else f"{name} of the edges"

    @property
    def expected(self) -> int:
        """How many rows it should have."""
        carried = self.carried
        listed = carried.ids if carried.ends is None else carried.ends[0]
        return (0 if listed is None else len(listed)) + carried.edges_added

    def non_finite(self) -> Array:
        """Return the rows with NaN or infinity that matter. A neighbor may well have no label."""
        is_float = self.values.dtype.kind == "f"
        if not (self.use == "labels" or (self.use == "features" and is_float)):
            return np.empty(0, int)
        values = self.values[: self.carried.seeds if self.use == "labels" else None]
        values = values[: self.expected - self.carried.edges_added]
        if is_float and np.isfinite(np.einsum("ij->", values)):  # the quickest pass over them
            return np.empty(0, int)
        return np.flatnonzero(is_missing(values).any(axis=1))

    def spell(self, row: int) -> str:
        """Name the node or the edge that a row stands for."""
        kind, ids, ends = self.carried.type, self.carried.ids, self.carried.ends
        if isinstance(kind, EdgeType) and ends:
            return f"{self.noun} {spell_edge(self.graph, kind, ends[0][row], ends[1][row])}"
        return self.spell_id(int(np.asarray(ids)[row]))

    def spell_id(self, number: int) -> str:
        if isinstance(kind := self.carried.type, EdgeType):
            return f"{self.noun} {number}"
        return f"node {spell_node(self.graph, kind, number)}"

    def evidence(self, rows: Array, /, **details: Any) -> dict[str, Any]:
        """Point at the nodes or edges of some rows."""
        kind, ids, ends = self.carried.type, self.carried.ids, self.carried.ends
        parts: dict[str, Any] = {
            "argument": self.carried.name,
            "details": {"tensor": self.label, **details},
        }
        if not isinstance(kind, EdgeType):
            return parts | {"node_type": kind, "nodes": np.asarray(ids)[rows]}
        pairs = () if ends is None else np.c_[ends[0][rows], ends[1][rows]]
        edge_ids = () if ids is None or self.carried.of_links else ids[rows]
        return parts | {"edge_type": kind, "edges": pairs, "edge_ids": edge_ids}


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
    if miscounted := miscount(rows, lookup):
        verdict.add(miscounted, batch=rows.values[:, :1], ids=np.arange(rows.expected))
        if miscounted.severity == "error":
            return
    for note in unusual_dtypes(rows):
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
        found = non_finite(rows, bad, true)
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
        if lossy := lossy_cast(rows, known[changed], values[changed], true):
            report(lossy[0], changed[lossy[1]])
        return bool(lossy and lossy[0].severity == "error")
    carried = rows.carried
    mistakes = {name: other[known] for name, other in carried.mistaken_ids.items()}
    wrong = find_misalignment(values, ids, lookup, differs, carried.seeds, mistakes)
    # Times are often made relative, and masks drawn anew, so only a named mistake counts for those.
    if wrong and (rows.use not in ("times", "masks") or wrong.pattern not in ("", "shuffled")):
        count = int(differs.sum())
        report(misaligned(rows, wrong._replace(rows=known[wrong.rows]), count), wrong.rows)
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


_ROUNDED_TIMES = "Events that are close in time get one time, so their order is lost."
_WHOLE_TIMES = Fix("Keep times in int64 from where they are read")


def unusual_dtypes(rows: TensorRows) -> Iterator[Diagnostic]:
    """The model is not at hand and may cast them itself, so most of these are notes."""
    dtype, name = rows.values.dtype, rows.carried.name
    evidence = rows.evidence(np.empty(0, int), dtype=dtype.name)
    if rows.use == "features" and dtype == np.float64:
        yield finding(
            "data-dtype",
            f"{rows.label} is float64, which a float32 model refuses.",
            severity="note",
            cause="NumPy and pandas make float64, and torch's layers are float32 by default.",
            fixes=[Fix("Cast it once, in the graph", f"{name} = {name}.float()")],
            **evidence,
        )
    elif rows.use == "labels" and dtype in (np.int8, np.int16, np.int32):
        yield finding(
            "data-dtype",
            f"{rows.label} is {dtype}, but cross_entropy and nll_loss take int64 classes.",
            severity="note",
            fixes=[Fix("Cast it once, in the graph", f"{name} = {name}.long()")],
            **evidence,
        )
    elif rows.use == "times" and dtype == np.float32 and (step := _step(rows.values)) > 1:
        yield finding(
            "data-dtype",
            f"{rows.label} is float32, which rounds times this large to multiples of {step:g}.",
            cause=_ROUNDED_TIMES,
            fixes=[_WHOLE_TIMES],
            **evidence,
        )


def _step(values: Array) -> float:
    """Return the gap between the largest value and the next that its dtype holds."""
    return float(np.spacing(np.abs(values).max(initial=0)))


def lossy_cast(
    rows: TensorRows, positions: Array, values: Array, true: Array
) -> tuple[Diagnostic, Array] | None:
    """Judge the rows that a cast changed. Return the finding, and which of them it is about."""
    if values.dtype.kind == "f":
        overflowed = np.isinf(values) & np.isfinite(true)
    else:
        overflowed = (np.abs(values.astype(float) - true) > 1) & (values.dtype != bool)
    is_whole = true.dtype.kind in "iu"
    if overflowed.any():
        harmed, verb, cause = overflowed, "overflowed", f"{values.dtype} cannot hold that value."
        fix = Fix(f"Keep it in {true.dtype}, or scale it down before the cast")
    elif rows.use == "times" and (is_whole or np.abs(values - true).max() >= 1):
        harmed, verb, cause, fix = (
            np.ones_like(overflowed),
            "was rounded",
            _ROUNDED_TIMES,
            _WHOLE_TIMES,
        )
    elif rows.use == "labels" and values.dtype.kind in "iu" and np.isfinite(true).all():
        harmed, verb, cause = values != true, "was rounded", "A cast to integers drops fractions."
        fix = Fix(f"Keep it in {true.dtype}")
    else:
        return None
    which = np.flatnonzero(harmed.any(axis=1))
    row, column = which[0], harmed[which[0]].argmax()
    found = finding(
        "data-dtype",
        f"{rows.label} {verb} in {plural(len(which), 'row')} when it was cast to {values.dtype}: "
        f"{rows.spell(int(positions[row]))} has {values[row, column].item()} "
        f"for {true[row, column].item()}.",
        severity="error" if overflowed.any() else "warning",
        cause=cause,
        fixes=[fix],
        **rows.evidence(positions[which], dtype=values.dtype.name),
    )
    return found, which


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
