"""A link batch's targets, each with its time and its negatives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.checks.experiments.predictions import Predictions
from workbench.engine.backends.arrays import copy_of
from workbench.engine.pairs import count_pairs
from workbench.engine.samples import Sample
from workbench.findings.words import plural
from workbench.graph.arrays import Array, pair_keys
from workbench.graph.ids import EdgeType, outside
from workbench.job.batch.formats import times_of
from workbench.views.scene.marks import Marks
from workbench.views.scene.types import LinkRow, LinkTable, NodeMark
from workbench.views.scene.window import page_at, spell

PAGE, _MAX_NEGATIVES = 8, 12


class Negatives(NamedTuple):
    src: Array
    dst: Array
    are_false: Array
    """Whether each is a real edge, a target or held out."""
    of_target: Array | None
    """For each target, the positions of its own; None if they are drawn apart from the targets."""


def link_table(marks: Marks, predictions: Predictions | None) -> LinkTable | None:
    sample = marks.sample
    if not (targets := sample.request.targets):
        return None
    negatives, lines = _sections(sample)
    page = page_at(marks.window.view.link, PAGE, sum(count for *_, count in lines))
    rows, first, times = [], 0, target_times(sample)
    scores = predictions.link_scores if predictions and len(targets) == 1 else None
    for edge_type, is_target, count in lines:
        make_row = _target if is_target else _lone_negative
        for number in range(max(page["start"] - first, 0), min(page["stop"] - first, count)):
            row = make_row(marks, edge_type, negatives[edge_type], number)
            if is_target and edge_type in times:
                row["time"] = spell(times[edge_type][number])
            if is_target and scores is not None:
                row["score"] = spell(scores[number])
            rows.append(row)
        first += count
    others = plural(count_pairs(sample.request.negatives), "negative")
    summary = f"{plural(count_pairs(targets), 'target')}, {others}"
    if false := sum(int(own.are_false.sum()) for own in negatives.values()):
        summary += f", of which {false:,} {'is' if false == 1 else 'are'} false"
    return {"summary": summary, "page": page, "rows": rows}


def target_times(sample: Sample) -> dict[EdgeType, Array]:
    """A target has the time of its source, as a seed."""
    request, links = sample.request, sample.links
    times = request.seed_times or {}
    return {
        t: times[t.src][links[t].src_index]
        if links
        else times_of(src, request.seeds[t.src], times[t.src])
        for t, (src, _) in request.targets.items()
        if t.src in times
    }


def roles_of(sample: Sample, node_type: str, node: int) -> Iterator[str]:
    for noun, pairs in (("target", sample.request.targets), ("negative", sample.request.negatives)):
        count = 0
        for t, (src, dst) in pairs.items():
            is_source = (t.src == node_type) & (src == node)
            count += int((is_source | ((t.dst == node_type) & (dst == node))).sum())
        if count:
            yield f"an end of {plural(count, noun)}"


def lines_of_false_negatives(sample: Sample) -> list[int]:
    """Return the lines of the table that flag one."""
    (negatives, sections), first, found = _sections(sample), 0, []
    for edge_type, is_target, count in sections:
        own = negatives[edge_type]
        if own.of_target is not None:
            found += (first + np.flatnonzero(own.are_false[own.of_target].any(axis=1))).tolist()
        elif not is_target:
            found += (first + np.flatnonzero(own.are_false)).tolist()
        first += count
    return found


def _sections(sample: Sample) -> tuple[dict[EdgeType, Negatives], list[tuple[EdgeType, bool, int]]]:
    """Return the negatives, and the table's parts: a type, whether of targets, and a length."""
    targets = sample.request.targets
    negatives = copy_of([sample], "negatives", lambda: {t: _negatives(sample, t) for t in targets})
    parts = [(t, True, len(src)) for t, (src, _) in targets.items()]
    parts += [(t, False, len(own.src)) for t, own in negatives.items() if own.of_target is None]
    return negatives, parts


def _negatives(sample: Sample, edge_type: EdgeType) -> Negatives:
    request, edges = sample.request, sample.graph.edge_sets[edge_type]
    sources = request.targets[edge_type][0]
    src, dst = request.negatives.get(edge_type, (sources[:0], sources[:0]))
    keys, false = pair_keys(src, dst, edges.shape[1]), np.zeros(len(src), bool)
    if len(src) and not (len(outside(src, edges.shape[0])) or len(outside(dst, edges.shape[1]))):
        ids = edges.between(src, dst, request.direction)
        real = [own[edge_type] for own in (request.targets, request.held_out) if edge_type in own]
        real.append((edges.src[ids], edges.dst[ids]))
        false = np.isin(keys, np.concatenate([pair_keys(*pair, edges.shape[1]) for pair in real]))
    each, rest = divmod(len(src), max(len(sources), 1))
    places = np.arange(len(sources) * each)
    by_target, by_round = places.reshape(len(sources), each), places.reshape(each, len(sources)).T
    fitting = (at for at in (by_target, by_round) if (src[at] == sources[:, None]).all())
    return Negatives(src, dst, false, None if rest else next(fitting, None))


def _end(marks: Marks, node_type: str, node: int, local_id: int | None = None) -> NodeMark:
    mark = marks.node(node_type, int(node), None, None if local_id is None else int(local_id))
    label = marks.label(node_type, node, -1 if local_id is None else local_id)
    return marks.labeled({**mark, "keys": mark["lights"], "flags": []}, node_type, label, "node", 0)


def _negative(mark: NodeMark, is_false: bool) -> NodeMark:
    if not is_false:
        return {**mark, "kind": "again", "title": f"{mark['label']}: a negative"}
    title = f"{mark['label']}: a false negative, since the two are linked"
    return {**mark, "kind": "again", "flags": ["warning"], "title": title, "note": "false"}


def _target(marks: Marks, edge_type: EdgeType, negatives: Negatives, number: int) -> LinkRow:
    sample = marks.sample
    src, dst = (ids[number] for ids in sample.request.targets[edge_type])
    own = sample.links[edge_type] if sample.links else None
    places = [] if negatives.of_target is None else negatives.of_target[number].tolist()
    false_first = sorted(enumerate(places), key=lambda pair: not negatives.are_false[pair[1]])
    shown = []
    for n, at in sorted(false_first[:_MAX_NEGATIVES]):
        local_id = own.negative_index[number, n] if own else None
        end = _end(marks, edge_type.dst, negatives.dst[at], local_id)
        shown.append(_negative(end, negatives.are_false[at]))
    role = edge_type.relation if len(sample.graph.edge_types) > 1 else "target"
    source = _end(marks, edge_type.src, src, own.src_index[number] if own else None)
    target = _end(marks, edge_type.dst, dst, own.dst_index[number] if own else None)
    note = f"and {len(places) - len(shown):,} more" if len(places) > len(shown) else ""
    return LinkRow(role=role, ends=(source, target), time="", score="", note=note, negatives=shown)


def _lone_negative(marks: Marks, edge_type: EdgeType, negatives: Negatives, number: int) -> LinkRow:
    src = _negative(_end(marks, edge_type.src, negatives.src[number]), False)
    dst = _negative(_end(marks, edge_type.dst, negatives.dst[number]), negatives.are_false[number])
    return LinkRow(role="negative", ends=(src, dst), time="", score="", note="", negatives=[])
