"""A row's true odds in words, and the answer to "why not this neighbor?"."""

from contextlib import suppress

import numpy as np

from workbench.engine.replay import EXACT_UP_TO, Contest, Odds, why_not
from workbench.engine.request import INDUCED, LABOR, LADIES, ROWS
from workbench.engine.samples import Hop
from workbench.engine.schemes import BY_NAME
from workbench.findings import WorkbenchError
from workbench.views.scene.candidates import Candidate, candidates, degree, seed_time
from workbench.views.scene.marks import Marks
from workbench.views.scene.values import clip, node_named, spell

MAX_PARALLEL = 4


def contest_of(hop: Hop, row: int) -> Contest | None:
    """Return the row's contest, if the rules of its draw are known. It need not be our own draw."""
    request = hop.request
    if (
        request.scheme != ROWS
        or request.unknown_limit
        or hop.fanout is None
        or not degree(hop, row)
    ):
        return None
    if (request.seed_times is None and request.sampler.get("timed")) or (
        request.seed_times and hop.roots is None
    ):
        return None
    with suppress(WorkbenchError):
        contest = Contest(hop, row)
        if contest.scores is None or len(contest.scores) == contest.count:
            return contest
    return None


def scheme_odds(hop: Hop, row: int, is_ours: bool) -> Odds | None:
    """Return how a row draws under another scheme than rows, if that is known."""
    request, scheme = hop.request, BY_NAME.get(hop.request.scheme)
    is_known = is_ours or (request.scheme in (LABOR, LADIES) and not request.seed_times)
    has_fanout = hop.fanout is not None or request.scheme == INDUCED
    if scheme and scheme.odds and is_known and has_fanout and degree(hop, row) is not None:
        with suppress(WorkbenchError):
            return scheme.odds(hop, row)
    return None


def odds(contest: Contest) -> str:
    fanout, count, request = contest.rule.fanout, contest.count, contest.hop.request
    if request.scoring.odds and (contest.rule.replaces or 0 <= fanout < count):
        return request.scoring.odds
    if contest.rule.replaces:
        return (
            f"with replacement: a roll hits an edge with chance {f'1/{count}' if count > 1 else 1}"
        )
    return f"each with chance {f'{fanout}/{count}' if 0 <= fanout < count else 1}"


def chances(contest: Contest | Odds | None, listed: list[Candidate]) -> list[str]:
    """Spell the chance that the row holds each edge. One that is not eligible has none."""
    if contest is None:
        return [""] * len(listed)
    if isinstance(contest, Odds):
        found = (contest.chance(candidate.edge_id) for candidate in listed)
        return ["" if chance is None else _percent(chance, contest.is_rough) for chance in found]
    places = [contest.position_of(candidate.edge_id) for candidate in listed]
    values = iter(contest.chances(np.array([p for p in places if p is not None], np.int64)))
    rule = contest.rule
    is_rough = rule.scores is not None and not rule.replaces and rule.fanout > EXACT_UP_TO
    return ["" if place is None else _percent(next(values), is_rough) for place in places]


def _percent(chance: float, is_rough: bool) -> str:
    """Only what is certain reads 0% or 100%.

    >>> [_percent(chance, False) for chance in (0, 0.00012, 0.371, 0.9991, 1)]
    ['0%', '0.012%', '37%', 'over 99%', '100%']
    """
    if 0.99 < chance < 1 or 0 < chance < 1e-8:
        return "over 99%" if chance > 0.5 else "under 0.000001%"
    digits = np.format_float_positional(100 * chance, 2, fractional=False, trim="-")
    return f"{'about ' * (is_rough and 0 < chance < 1)}{digits}%"


def answer(
    marks: Marks, hop: Hop, row: int, contest: Contest | Odds | None
) -> tuple[str, list[str]]:
    """Return the name that was asked about, and a sentence for each edge to that node."""
    view, sample = marks.window.view, marks.window.sample
    center_type, node_type = hop.edge_type.ends(hop.batch.direction)
    node = (
        view.asked
        if isinstance(view.asked, int)
        else node_named(sample, view.ids_as, node_type, view.asked)
    )
    if not 0 <= node < hop.graph.node_sets[node_type].count:
        kind = node_type if len(hop.graph.node_types) > 1 else "node"
        return str(view.asked), [f"There is no {kind} {clip(str(view.asked))}."] * (
            view.asked != ""
        )
    name, center = marks.label(node_type, node), marks.label(center_type, hop.frontier[row])
    if degree(hop, row) is None:
        return name, ["The graph's other edges are not at hand."]
    if not (listed := candidates(hop, row, MAX_PARALLEL + 1, node)):
        src, dst = (name, center) if hop.batch.direction == "in" else (center, name)
        kind = f"{hop.edge_type.relation} " * (len(hop.graph.edge_types) > 1)
        return name, [f"The graph has no {kind}edge {src} → {dst}."]
    said = [
        f"Edge {candidate.edge_id} {_fate(marks, hop, row, contest, candidate, chance)}"
        for candidate, chance in zip(listed, chances(contest, listed), strict=True)
    ]
    return name, said[:MAX_PARALLEL] + ["More edges join the two."] * (len(said) > MAX_PARALLEL)


def _fate(
    marks: Marks, hop: Hop, row: int, contest: Contest | Odds | None, edge: Candidate, chance: str
) -> str:
    is_ours = marks.window.sample.backend is not None
    had = (
        f" Its chance {'was' if is_ours else 'from a correct sampler is'} {chance}."
        if chance
        else ""
    )
    if edge.status == "drawn":
        return f"was drawn, first into column {edge.columns[0]}.{had}"
    if edge.status == "too late":
        time = np.asarray(hop.graph.edge_sets[hop.edge_type].times)[edge.edge_id]
        bound = spell(np.asarray(seed_time(hop, row))[0])
        return (
            f"is too late: its time is {spell(time)}, and must be {hop.request.time_bound} {bound}."
        )
    if edge.status != "not drawn":
        return (
            "is excluded." if edge.status == "excluded" else "has weight 0, so it is never drawn."
        )
    unknown = "The framework's rolls cannot be replayed."
    if isinstance(contest, Odds):
        return f"was not drawn.{had} {contest.why_not(edge.edge_id) if is_ours else unknown}"
    if contest is None or (position := contest.position_of(edge.edge_id)) is None:
        return "was not drawn. This sampler's rules are not known, so neither is its chance."
    how = why_not(contest, position) if is_ours else unknown
    return f"was not drawn.{had} {how}"
