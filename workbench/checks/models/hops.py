"""Hold the hops that the model reads to those that the loader draws."""

from collections.abc import Sequence
from contextlib import suppress

from workbench.checks.models.depth import SEEDS, Depth, settle, thin_probe
from workbench.checks.models.outputs import percent
from workbench.checks.models.probing import THIN, ModelError, Prober, UntestableError
from workbench.checks.models.verdict import headline, last_line
from workbench.engine.parsing import reorder
from workbench.engine.request import ALL, LABOR, LADIES, OTHER_SCHEMES, ROWS, Fanout
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding
from workbench.findings.words import plural


def require_hops(prober: Prober) -> None:
    """A deep model on an induced subgraph is as intended, so only rows of neighbors are judged."""
    plan = prober.reference.plan
    scheme = plan.request.scheme if plan else ROWS
    if scheme not in (ROWS, LABOR, LADIES, "bidirectional", ""):
        raise UntestableError(OTHER_SCHEMES.get(scheme, f"{scheme} draws no hops of neighbors"))
    prober.redraw  # noqa: B018 - it raises if there is none


def check_hops(prober: Prober, depth: Depth) -> Diagnostic | None:
    if depth.hops > prober.hops:
        return _too_few(prober, depth)
    if depth.hops < prober.hops and (needed := _needed(prober, depth)) < prober.hops:
        return _unused(prober, needed)
    return None


def _too_few(prober: Prober, depth: Depth) -> Diagnostic:
    drawn, reads = (
        prober.hops,
        f"{'' if depth.is_exact else 'at least '}{plural(depth.hops, 'hop')}",
    )
    message = f"The model reads {reads}, but the loader draws {drawn}."
    details: dict[str, float] = {"reads": depth.hops, "draws": drawn}
    with suppress(UntestableError):
        items = prober.seeds_that_fit(depth.hops)
        shallow, deep = prober.shallow_and_deep(items, drawn, depth.hops)
        if (width := shallow.values.shape[1]) != (full := deep.values.shape[1]):
            message += f" Its output is {width:,} wide, and with {depth.hops} hops {full:,}."
        else:
            details["error"] = error = shallow.error(deep)
            seeds = plural(len(deep.values), "seed")
            message += (
                f" With every neighbor drawn, the outputs of {seeds} differ "
                f"by {percent(error)} from those on {depth.hops} hops."
            )
    cause = "The outermost nodes come without their neighbors, which they have in the whole graph."
    if prober.redraw.is_layered:
        cause = "Each layer takes one block, so the last layers never run."
    fixes = [_draw(prober, depth.hops), Fix(f"Or cut the model to {plural(drawn, 'hop')}")]
    return finding(
        "too-few-hops", message, cause=cause, fixes=fixes, argument="fanouts", details=details
    )


def _needed(prober: Prober, depth: Depth) -> int:
    """A hop whose features go unread may still count, as it does for a GCN's degrees."""
    drawn, reads = prober.hops, depth.hops
    prober.require_repeatable()
    if not depth.is_exact and prober.tolerance.is_coarse:
        raise UntestableError(f"its noise hides whether it reads past {plural(reads, 'hop')}")
    if not prober.redraw.is_layered:
        settled = settle(prober, reads, drawn - 1)
        return settled.depth if settled else drawn
    if not reads:
        return 0
    if not depth.is_exact:
        raise UntestableError(f"no batch showed whether it reads past {plural(reads, 'hop')}")
    items, spare = prober.seeds_that_fit(reads, thin=2), [THIN] * (drawn - reads)
    with suppress(ModelError, WorkbenchError):
        fewer = prober.outputs(prober.draw(items, prober.whole(reads)))
        for sizes in ([*spare, *[ALL] * reads], [*[ALL] * reads, *spare]):
            if not prober.outputs(prober.draw(items, prober.fanouts(*sizes))).differs_from(fewer):
                return reads
    raise UntestableError(
        f"it reads {plural(reads, 'hop')} of {drawn}, but gives other outputs with fewer blocks"
    )


def _unused(prober: Prober, needed: int) -> Diagnostic:
    drawn, items = prober.hops, prober.item_batches(1)[0]
    whole = prober.draw(items).sample
    cut = prober.draw(items, _resized(prober, needed) or [0]).sample
    spare = f"Hop {drawn}" if drawn - needed == 1 else f"Hops {needed + 1} to {drawn}"
    if prober.redraw.is_layered:
        spare = "One block" if drawn - needed == 1 else f"{drawn - needed} blocks"
    fix = _draw(prober, needed) if needed else Fix("Give the model the edges, or draw no neighbors")
    return finding(
        "unused-hops",
        f"The model reads {plural(needed, 'hop')}, but the loader draws {drawn}. {spare} "
        f"change{'s' * (drawn - needed == 1)} no output, yet a batch has {whole.num_nodes:,} nodes "
        f"and {whole.num_edges:,} edges, where {cut.num_nodes:,} and {cut.num_edges:,} would do.",
        cause="They are drawn, gathered and computed on for nothing.",
        fixes=[fix],
        argument="fanouts",
        details={
            "reads": needed,
            "draws": drawn,
            "edges": whole.num_edges,
            "needed": cut.num_edges,
        },
    )


def hops_behind_crash(prober: Prober, error: BaseException) -> Diagnostic | None:
    """Return the fault if the model fails on the loader's number of hops, but not on another."""

    def runs_on(depth: int) -> bool:
        with suppress(ModelError, WorkbenchError, UntestableError):
            prober.outputs(thin_probe(prober, prober.items[:SEEDS], depth))
            return True
        return False

    drawn = prober.hops
    others = [*range(drawn + 1, drawn + 4), *range(drawn - 1, 0, -1)]
    if runs_on(drawn) or (needed := next(filter(runs_on, others), None)) is None:
        return None
    return finding(
        "too-few-hops" if needed > drawn else "unused-hops",
        f"The model runs on {plural(needed, 'hop')}, but the loader draws {drawn}. "
        f"On those it raises {headline(error)}",
        severity="error",
        cause="It needs one hop for each layer.",
        fixes=[_draw(prober, needed)],
        argument="fanouts",
        source=last_line(error),
        details={"reads": needed, "draws": drawn},
    )


def _resized(prober: Prober, hops: int) -> list[Fanout]:
    """Cut the loader's own list, or repeat its outermost fanout. The seeds' hop comes first."""
    request = prober.redraw.request
    own = [*request.fanouts[: prober.hops]] or [10]
    if hops <= len(own):
        return reorder(reorder(own, request.convention)[:hops], request.convention)
    return own + own[-1:] * (hops - len(own))


def _draw(prober: Prober, hops: int) -> Fix:
    convention = prober.redraw.request.convention
    listed = reorder(_resized(prober, hops), convention)
    spelled = _spelled(listed, by_type=not convention.outermost_first)
    return Fix(f"Draw {plural(hops, 'hop')}", convention.fanouts_with.format(spelled))


def _spelled(fanouts: Sequence[Fanout], *, by_type: bool) -> str:
    """PyG takes a dict of lists, and DGL a list of dicts."""
    fanouts = [
        next(iter(k.values())) if isinstance(k, dict) and len({*k.values()}) == 1 else k
        for k in fanouts
    ]
    types = next((k for k in fanouts if isinstance(k, dict)), None)
    if types and by_type:
        return str({t: [k[t] if isinstance(k, dict) else k for k in fanouts] for t in types})
    return str(fanouts)
