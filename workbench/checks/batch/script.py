"""``report.script()``: a program that replays a bad batch without the job that drew it."""

import base64
import hashlib
import io
import re
import tempfile
import textwrap
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench._files import begins_with, replacing
from workbench.checks.batch.context import Audit, HopPart, explained_codes
from workbench.checks.batch.edges import same_slip
from workbench.checks.batch.leaks import reverses_of
from workbench.engine.batch import Batch, NodeTable, Rows
from workbench.engine.pairs import Pairs
from workbench.engine.samples import Sample
from workbench.engine.walks import batch_of
from workbench.findings import Diagnostic, Evidence, Report
from workbench.findings.catalogue import CATALOGUE
from workbench.findings.report import MAX_EVIDENCE
from workbench.findings.words import listing, plural
from workbench.graph.arrays import Array, places_in, pointers
from workbench.graph.core import Graph
from workbench.graph.ids import EdgeType
from workbench.job.batch.hops import in_order_met, occurrences
from workbench.job.batch.reading import NO_IDS

Nodes = dict[str, Array]
Edges = dict[EdgeType, Array]

EXAMPLES_TRIED = (1, 4, 24, MAX_EVIDENCE)
"""How many of each finding's examples a part of the batch is made to hold."""


class Cut(NamedTuple):
    sample: Sample
    former_ids: Nodes


def reduced(sample: Sample, examine: Callable[[Sample], Report]) -> Sample:
    """Return a small sample with the same findings, numbered anew and without names.

    It offers the same fixes too if any cut does. If none gives the findings, nothing is cut.
    """
    whole = _without_text(sample, examine)
    wanted, second_best = _faults(whole.report), None
    for cut in _cuts(whole, wanted):
        found = _faults(cut.sample.report)
        if [_gist(d, cut.former_ids) for d in found] == [_gist(d, None) for d in wanted]:
            if [*map(_advice, found)] == [*map(_advice, wanted)]:
                return cut.sample
            second_best = second_best or cut.sample
    if second_best:
        return second_best
    edges = {t: np.arange(own.count) for t, own in whole.graph.edge_sets.items()}
    nodes = {t: np.arange(own.count) for t, own in whole.graph.node_sets.items()}
    return _renumbered(whole, edges, nodes).sample


def _cuts(whole: Sample, faults: list[Diagnostic]) -> Iterator[Cut]:
    """A known slip in the edge ids is made again on each cut, unless it fitted only by chance."""
    if slip := same_slip(_audit(whole), faults):
        for cut in _cuts_as_given(_with_edge_ids(whole, lambda _: None), faults):
            yield cut._replace(sample=_with_edge_ids(cut.sample, slip))
    yield from _cuts_as_given(whole, faults)


def _cuts_as_given(whole: Sample, faults: list[Diagnostic]) -> Iterator[Cut]:
    """Yield ever more of the batch, and with each part ever more of the edges that it left."""
    codes = {found.code for found in faults}
    for part, expanded, blamed in _parts(whole, faults):
        own = _own_edges(part, are_reversed="reversed-edges" in codes)
        others = _other_edges(part, own, expanded, blamed)
        most = max(map(len, others.values()))
        for count in sorted({0, most, *(2**power for power in range(most.bit_length()))}):
            edge_ids = {t: np.union1d(own[t], others[t][:count]) for t in own}
            nodes = _nodes_in(part, edge_ids, blamed, are_local="local-ids" in codes)
            yield _renumbered(part, edge_ids, nodes)


def _audit(sample: Sample) -> Audit:
    return Audit(sample.graph, sample.request, sample.batch)


def _with_edge_ids(sample: Sample, ids_of: Callable[[HopPart], Array | None]) -> Sample:
    hops = tuple(dict(hop) for hop in sample.batch.hops)
    for part in _audit(sample).parts:
        hops[part.hop][part.type] = replace(part.rows, edge_ids=ids_of(part))
    return replace(sample, drawn=replace(sample.batch, hops=hops))


# What must stay the same


def _faults(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [found for found in findings if found.severity != "note"]


def _gist(found: Diagnostic, former_ids: Nodes | None) -> tuple[Any, ...]:
    """A cut could cause a fault of the same kind, so the first example must be the same too."""
    nodes = [(t, former_ids[t][node] if former_ids else node) for t, node in _examples(found, 1)]
    counts = [found.evidence.details.get(name, [])[:1] for name in ("drawn", "due")]
    return found.code, found.severity, found.evidence.hop, nodes, counts


def _advice(found: Diagnostic) -> list[str]:
    return [fix.label for fix in found.fixes]


def _examples(found: Diagnostic, most: int) -> list[tuple[str, int]]:
    """Return the ends of the first edges that a finding points at, or else its first nodes."""
    evidence = found.evidence
    edges = evidence.edges or evidence.details.get("missing")
    if edges and evidence.edge_type:
        src_type, _, dst_type = evidence.edge_type
        return [end for src, dst in edges[:most] for end in ((src_type, src), (dst_type, dst))]
    return [(evidence.node_type, node) for node in evidence.nodes[:most] if evidence.node_type]


def _blamed(sample: Sample, faults: list[Diagnostic], most: int) -> Nodes:
    """A lone example may show nothing: a seed is lost only beside one that has its row."""
    nodes = [node for found in faults for node in _examples(found, most)]
    if most > 1:
        nodes += [(part.near, part.centers[0]) for part in _audit(sample).drawn[:1]]
    return {t: np.array([n for own, n in nodes if own == t], np.int64) for t in sample.batch.nodes}


# Text


def _without_text(sample: Sample, examine: Callable[[Sample], Report]) -> Sample:
    """Put the findings that no audit can make again, as of features, in words that name no node."""
    request, batch = sample.request, sample.batch
    tensors = tuple(
        replace(
            tensor,
            not_compared="",
            findings=_in_general(tensor.findings, f"{tensor.name}: "),
            excerpt={side: rows for side, rows in tensor.excerpt.items() if side != "ids"},
        )
        for tensor in batch.tensors
        if _faults(tensor.findings)
    )
    kinds = ("flaws", "symptoms", "notes")
    recorded: dict[str, Any] = {kind: _in_general(getattr(batch, kind)) for kind in kinds}
    request = replace(
        request,
        notes=_in_general(request.notes),
        reverses=reverses_of(_audit(sample)),
        exclude_ids={},
    )
    return Sample(sample.graph, request, replace(batch, tensors=tensors, **recorded), examine)


def _in_general(findings: Iterable[Diagnostic], subject: str = "") -> tuple[Diagnostic, ...]:
    """A message may quote anything. A cause stays if it has no number: a name comes with its id."""
    return tuple(
        Diagnostic(
            found.code,
            found.severity,
            subject + CATALOGUE[found.code].meaning,
            "" if re.search(r"\b\d", found.cause) else found.cause,
            Evidence(
                edge_type=found.evidence.edge_type, details={"explains": explained_codes(found)}
            ),
        )
        for found in findings
    )


# The batch


def _parts(whole: Sample, faults: list[Diagnostic]) -> Iterator[tuple[Sample, Nodes, Nodes]]:
    """Yield each part of a batch, the nodes that keep their draws in it, and the blamed nodes."""
    batch = whole.batch
    every = {t: table.ids for t, table in batch.nodes.items()}
    for most in EXAMPLES_TRIED:
        blamed = _blamed(whole, faults, most)
        if batch.walks is None:
            marked = _paths_to(batch, blamed)
            expanded = {t: ids[marked[t]] for t, ids in every.items()}
            parts = [_rows_of(batch, marked, in_full=in_full) for in_full in (False, True)]
        else:
            parts = [_walks_of(whole, faults, most)]
            expanded = {t: table.ids for t, table in parts[0][0].nodes.items()}
        for part, seeds in parts:
            yield _asked_for(whole, part, seeds, blamed), expanded, blamed
    yield whole, every, _blamed(whole, faults, 1)


def _paths_to(batch: Batch, nodes: Nodes) -> Nodes:
    """Mark the local ids of some nodes, and of those that first led to them from a seed."""
    marked = {t: np.isin(table.ids, nodes[t]) for t, table in batch.nodes.items()}
    for hop in reversed(range(len(batch.hops))):
        for edge_type, rows in batch.hops[hop].items():
            near, far = edge_type.ends(batch.direction)
            met, firsts = np.unique(rows.neighbors, return_index=True)
            leading = firsts[marked[far][met] & (met >= batch.known_after(hop - 1, far))]
            marked[near][rows.frontier[rows.indptr.searchsorted(leading, "right") - 1]] = True
    return marked


def _rows_of(batch: Batch, marked: Nodes, *, in_full: bool) -> tuple[Batch, Nodes]:
    """Return the batch in which only the marked nodes draw, and the places of its seeds.

    Unless their rows are kept ``in_full``, they draw only each other.
    """
    seeds = {t: np.flatnonzero(marked[t][: table.num_seeds]) for t, table in batch.nodes.items()}
    draws = {t: np.isin(table.ids, table.ids[marked[t]]) for t, table in batch.nodes.items()}
    met, hops = dict(seeds), []
    for hop in batch.hops:
        before, cut = dict(met), {}
        for edge_type, rows in hop.items():
            near, far = edge_type.ends(batch.direction)
            has_row = np.isin(rows.frontier, before[near]) | marked[near][rows.frontier]
            edges = (has_row & draws[near][rows.frontier]).repeat(np.diff(rows.indptr))
            edges &= draws[far][rows.neighbors] | in_full
            frontier, neighbors = rows.frontier[has_row], rows.neighbors[edges]
            met[near] = in_order_met(np.r_[met[near], frontier])
            met[far] = in_order_met(np.r_[met[far], neighbors])
            cut[edge_type] = Rows(
                places_in(met[near], frontier),
                pointers(np.diff(pointers(edges)[rows.indptr])[has_row]),
                places_in(met[far], neighbors),
                None if rows.edge_ids is None else rows.edge_ids[edges],
            )
        hops.append(cut)
    tables = {
        t: NodeTable(n.ids[met[t]], len(seeds[t]), None if n.roots is None else n.roots[met[t]])
        for t, n in batch.nodes.items()
    }
    return replace(batch, nodes=tables, hops=tuple(hops), met=()), seeds


def _walks_of(whole: Sample, faults: list[Diagnostic], most: int) -> tuple[Batch, Nodes]:
    """Return the walks that the findings point at, and the places of their seeds."""
    batch, walks = whole.batch, np.asarray(whole.batch.walks)
    moved, ids = np.zeros_like(walks[:, 1:], bool), np.full_like(walks[:, 1:], -1, np.int64)
    parts, chosen = _audit(whole).parts, {0}
    for part in parts:
        alive = np.flatnonzero(walks[:, part.hop] >= 0)
        moved[alive, part.hop] = part.counts
        if part.rows.edge_ids is not None:
            ids[alive[part.row], part.hop] = part.rows.edge_ids
        for found in (found for found in faults if found.evidence.hop == part.hop):
            chosen.update(alive[[*found.evidence.rows[:most]]].tolist())
    some, has_ids = np.array(sorted(chosen)), all(p.rows.edge_ids is not None for p in parts)
    tables = walks[some], moved[some], ids[some] if has_ids else None
    few = batch_of(whole.graph, [part.type for part in parts], batch.direction, *tables)
    seeds = {t: some if table.num_seeds else NO_IDS for t, table in few.nodes.items()}
    return replace(batch, nodes=few.nodes, hops=few.hops, met=few.met, walks=few.walks), seeds


def _asked_for(whole: Sample, part: Batch, seeds: Nodes, blamed: Nodes) -> Sample:
    """Give a part of a batch the request for its own seeds, which stood at the places ``seeds``."""
    request = whole.request
    held = {t: ids[seeds[t]] for t, ids in request.seeds.items()}
    is_kept = [np.isin(np.arange(len(ids)), seeds[t]) for t, ids in request.seeds.items()]
    roots = (np.concatenate(is_kept).cumsum() - 1).clip(0)
    tables = {
        t: table if table.roots is None else replace(table, roots=roots[table.roots])
        for t, table in part.nodes.items()
    }
    given = {
        t: ids[np.isin(ids, np.r_[held.get(t, NO_IDS), blamed[t]])]
        for t, ids in request.given_seeds.items()
    }
    times = request.seed_times and {t: own[seeds[t]] for t, own in request.seed_times.items()}
    request = replace(request, seeds=held, given_seeds=given, seed_times=times)
    return replace(whole, request=request, drawn=replace(part, nodes=tables))


# The graph


def _own_edges(sample: Sample, *, are_reversed: bool) -> Edges:
    """Return the ids that the batch gives, and the edges of the pairs that have no right id.

    A pair that is no edge brings those the other way round, as all do if they ``are_reversed``.
    """
    own = dict.fromkeys(sample.graph.edge_types, NO_IDS)
    for part in _audit(sample).drawn:
        edges, given = part.edges, part.rows.edge_ids
        unnamed = part.real & ~part.named
        can_turn = (part.dst < edges.shape[0]) & (part.src < edges.shape[1])
        is_turned = can_turn & (~part.real | are_reversed)
        ids = [
            NO_IDS if given is None else given[(given >= 0) & (given < edges.count)],
            edges.between(part.src[unnamed], part.dst[unnamed], part.direction),
            edges.between(part.dst[is_turned], part.src[is_turned], part.direction),
        ]
        own[part.type] = np.union1d(own[part.type], np.concatenate(ids))
    return own


def _other_edges(sample: Sample, own: Edges, expanded: Nodes, blamed: Nodes) -> Edges:
    """Return the edges that were not drawn, those first that a finding is likeliest to rest on."""
    others, direction, tables = {}, sample.batch.direction, sample.batch.nodes
    for edge_type, edges in sample.graph.edge_sets.items():
        (near, far), (centers, neighbors) = edge_type.ends(direction), edges.ends(direction)
        offered = np.flatnonzero(np.isin(centers, np.r_[expanded[near], blamed[near]]))
        ids = np.setdiff1d(offered, own[edge_type])
        is_far_off = [~np.isin(neighbors[ids], some) for some in (tables[far].ids, blamed[far])]
        ids = ids[np.lexsort(is_far_off)]
        in_turn = occurrences(centers[ids]), ~np.isin(centers[ids], blamed[near])
        others[edge_type] = ids[np.lexsort(in_turn)]
    return others


def _renumbered(sample: Sample, edge_ids: Edges, nodes: Nodes) -> Cut:
    """Put a sample on a graph of these edges and nodes alone. Both keep their order."""
    graph, request, batch = sample.graph, sample.request, sample.batch
    sets = graph.edge_sets

    def node(node_type: str, ids: Array) -> Array:
        return _places(nodes[node_type], ids, graph.node_sets[node_type].count)

    def among(ids: Mapping[str, Array]) -> Nodes:
        return {t: node(t, own[np.isin(own, nodes[t])]) for t, own in ids.items()}

    def between(pairs: Pairs) -> Pairs:
        kept = {}
        for t, (src, dst) in pairs.items():
            inside = np.isin(src, nodes[t.src]) & np.isin(dst, nodes[t.dst])
            kept[t] = node(t.src, src[inside]), node(t.dst, dst[inside])
        return kept

    def column(name: str, *, is_read: bool) -> Edges:
        whole = {t: getattr(edges, name) for t, edges in sets.items() if is_read}
        return {t: values[edge_ids[t]] for t, values in whole.items() if values is not None}

    def rows_of(t: EdgeType, rows: Rows) -> Rows:
        if rows.edge_ids is None:
            return rows
        return replace(rows, edge_ids=_places(edge_ids[t], rows.edge_ids, sets[t].count))

    scored_by = request.scoring.column
    small = Graph.from_edges(
        {
            t: (node(t.src, sets[t].src[ids]), node(t.dst, sets[t].dst[ids]))
            for t, ids in edge_ids.items()
        },
        num_nodes={t: len(ids) for t, ids in nodes.items()},
        weights=column("weights", is_read=scored_by == "weights"),
        times=column("times", is_read=scored_by == "times" or request.seed_times is not None),
        id_dtype=graph.id_dtype,
    )
    lists: dict[str, Any] = {}
    for name in ("seeds", "given_seeds", "held_out_nodes"):
        lists[name] = among(getattr(request, name))
    for name in ("targets", "negatives", "exclude", "held_out"):
        lists[name] = between(getattr(request, name))
    if batch.walks is not None:
        steps = [edge_type.ends(batch.direction) for hop in batch.hops for edge_type in hop]
        types = [steps[0][0], *(far for _, far in steps)]
        batch = replace(batch, walks=np.column_stack([*map(node, types, batch.walks.T)]))
    batch = replace(
        batch,
        nodes={t: replace(table, ids=node(t, table.ids)) for t, table in batch.nodes.items()},
        hops=tuple({t: rows_of(t, rows) for t, rows in hop.items()} for hop in batch.hops),
    )
    return Cut(Sample(small, replace(request, **lists), batch, sample.examine), nodes)


def _nodes_in(sample: Sample, edge_ids: Edges, blamed: Nodes, *, are_local: bool) -> Nodes:
    """Return the nodes to keep: those in use, and a few that keep the ids from misleading.

    Unless the ids ``are_local``, they get a gap, so that they do not look it. All types then share
    one numbering, since a reversed edge has each end's id in the other type, and 0 stays 0.
    """
    given, graph, tables = sample.request.given_seeds, sample.graph, sample.batch.nodes
    used = {t: [table.ids, blamed[t], given.get(t, NO_IDS)] for t, table in tables.items()}
    for edge_type, ids in edge_ids.items():
        used[edge_type.src].append(graph.edge_sets[edge_type].src[ids])
        used[edge_type.dst].append(graph.edge_sets[edge_type].dst[ids])
    counts = {t: nodes.count for t, nodes in graph.node_sets.items()}
    kept = {t: np.unique(np.concatenate(parts)) for t, parts in used.items()}
    if are_local:
        kept = {t: np.union1d(ids, [counts[t] - 1]) for t, ids in kept.items()}
    else:
        first = np.arange(max(table.num_seeds for table in tables.values()))
        ids = np.union1d(first, np.concatenate([*kept.values()]))
        gap = np.setdiff1d(np.arange(len(ids) + 1), ids)[:1]
        kept = dict.fromkeys(kept, np.union1d(ids, gap))
    return {t: ids[(ids >= 0) & (ids < counts[t])] for t, ids in kept.items()}


def _places(kept: Array, ids: Array, count: int) -> Array:
    """Return each id's place among those kept. One that was out of range stays as far out."""
    ids = ids.astype(np.int64)
    return np.where(ids < 0, ids, kept.searchsorted(ids) + (ids - count).clip(0))


MOST_INLINE_BYTES = 2**20

_TITLE = '"""Replays a batch that failed its audit'
_PROGRAM = """\
{title}: {codes}. It needs only the workbench.

Its data is the part that gives the fault, numbered anew and without names:
{nodes} and {edges} of the graph, and {drawn} of the batch.
\"\"\"

{imports}import tempfile
import zipfile
from pathlib import Path

import numpy as np

import workbench as wb


def replay(folder):
    graph = wb.load(folder / "graph.wbg")
    batch = wb.load_sample(folder / "batch.npz", graph=graph)
    rows = np.load(folder / "rows.npz")  # some faulty rows of the batch's tensors, if it has any
    for number, name in {tensors!r}.items():
        print(f"Some faulty rows and columns of {{name}}")
        for side in ("batch", "graph"):
            if f"{{number}} {{side}}" in rows:
                print(f"in the {{side}}:", rows[f"{{number}} {{side}}"], sep="\\n")
    report = wb.audit(graph, batch)
    print(report)
    if any(found.severity != "note" for found in report):
        raise SystemExit(1)


np.set_printoptions(precision=3, linewidth=120)
DATA = {data}
with tempfile.TemporaryDirectory() as folder:
    zipfile.ZipFile(DATA).extractall(folder)
    replay(Path(folder))
"""


def write_script(
    sample: Sample, examine: Callable[[Sample], Report], path: str | PathLike[str] | None
) -> str:
    small = reduced(sample, examine)
    data = _packed(small)
    if path is None and len(data) > MOST_INLINE_BYTES:
        path = f"bad_batch_{hashlib.sha256(data).hexdigest()[:8]}.py"
    if path is None:
        lines = "".join(
            f'    "{line}"\n' for line in textwrap.wrap(base64.b64encode(data).decode(), 92)
        )
        imports, source = "import base64\nimport io\n", f"io.BytesIO(base64.b64decode(\n{lines}))"
    else:
        beside = Path(path).with_suffix(".data.zip").name
        imports, source = "", f"Path(__file__).with_name({beside!r})"
    faulty = {n: tensor.name for n, tensor in enumerate(small.batch.tensors) if tensor.excerpt}
    text = _PROGRAM.format(
        title=_TITLE,
        codes=listing(sorted(small.report.codes)),
        imports=imports,
        nodes=plural(small.graph.num_nodes, "node"),
        edges=plural(small.graph.num_edges, "edge"),
        drawn=plural(small.num_edges, "edge"),
        tensors=faulty,
        data=source,
    )
    if path is not None:
        _write(Path(path).expanduser(), text, data)
    return text


def _packed(sample: Sample) -> bytes:
    tensors = enumerate(sample.batch.tensors)
    rows: dict[str, Any] = {f"{n} {part}": a for n, t in tensors for part, a in t.excerpt.items()}
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sample.graph.save(folder / "graph.wbg")
        sample.save(folder / "batch.npz")
        np.savez(folder / "rows.npz", **rows)
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(folder.iterdir()):
                archive.write(file, file.name)
    return packed.getvalue()


def _write(path: Path, text: str, data: bytes) -> None:
    """The data beside a script is replaced only along with that script."""
    path, is_own = path.expanduser(), begins_with(_TITLE.encode())
    with (
        replacing(path, "a script from report.script()", is_own) as script,
        replacing(
            path.with_suffix(".data.zip"),
            "the data of an earlier script",
            lambda _: path.is_file() and is_own(path),
        ) as beside,
    ):
        beside.write(data)
        script.write(text.encode())
        script.flush()
