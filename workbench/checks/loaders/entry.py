"""``audit_loader``."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from workbench.checks.batch.audit import unread
from workbench.checks.loaders.epochs import check_shares, uneven_ranks
from workbench.checks.loaders.following import Follower, length_of
from workbench.checks.loaders.ledger import Ledger
from workbench.checks.loaders.reference import require_iterable, training_loader
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding, refusal
from workbench.graph.randomness import read_whole
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.trace import COVERAGE, trace


def audit_loader(
    loader: Any,
    *,
    batches: int | None = None,
    graph: Any = None,
    held_out: Any = None,
    held_out_nodes: Any = None,
    other_ranks: Sequence[Any] = (),
) -> Report:
    """Audit the edges, features and labels of an epoch. Each kind of fault is reported once.

    Args:
        loader: A loader of DGL, GraphBolt or PyG, whose graph, seeds and options are read from it;
            a ``Pipeline``; a Lightning data module; or with ``graph``, any iterable of batches.
        batches: How many to audit. Left out, a whole epoch.
        graph: The graph that the batches must agree with, in place of the loader's own.
        held_out: The validation and test pairs, or those parts of PyG's ``RandomLinkSplit``.
        held_out_nodes: Nodes that no batch may hold, as ids or a mask.
        other_ranks: The loaders of the other processes of a distributed job.

    >>> from workbench import example, sample
    >>> audit_loader([sample(example(), [0], [-1])], held_out=([1], [0])).codes
    {'held-out-leak'}
    """
    ledger, keywords = Ledger(), {"held_out": held_out, "held_out_nodes": held_out_nodes}
    try:
        most = None if batches is None else read_whole(batches, "batches", least=1)
        loaders = _read_loaders(loader, other_ranks)
    except WorkbenchError as error:
        return unread(error)
    except Exception as error:  # a data module failed to make its loader
        return unread(WorkbenchError(Report([loader_crash(error)])))
    ranks = [""] if len(loaders) == 1 else [f" of rank {n}" for n in range(len(loaders))]
    followers = [
        Follower(one, graph, keywords, ledger, rank=rank)
        for one, rank in zip(loaders, ranks, strict=True)
    ]
    if any(follower.is_refused for follower in followers):
        return unread(WorkbenchError(ledger.report))
    for follower in followers:
        _run(follower, most)
    if len(followers) > 1:
        _compare_ranks(followers, ledger)
    if loaders[0] is not loader:
        ledger.unchecked["the validation and test loaders"] = "audit each of them by itself"
    return ledger.report


def _read_loaders(loader: Any, other_ranks: Any) -> list[Any]:
    if not isinstance(other_ranks, list | tuple | None):
        message = f"other_ranks is a {type(other_ranks).__name__}, but must be a list of loaders."
        raise refusal("invalid-argument", message, argument="other_ranks")
    loaders = [training_loader(one) for one in (loader, *(other_ranks or ()))]
    for number, one in enumerate(loaders):
        require_iterable(one, f"other_ranks[{number - 1}]" if number else "loader")
    return loaders


def _run(follower: Follower, most: int | None) -> None:
    """Outside a training loop, the loader's own exception is one more finding."""
    loader, plan = follower.loader, follower.plan
    if isinstance(loader, Pipeline):
        follower.ledger.add(found for found in trace(loader).report if found.severity != "note")
    try:
        batches: Iterable[Any] = plan.stand_in if plan and plan.stand_in is not None else loader
        for _ in islice(follower.follow(batches), most):
            pass
    except Exception as error:
        follower.ledger.add([loader_crash(error)])


def _compare_ranks(followers: Sequence[Follower], ledger: Ledger) -> None:
    passes = [follower.last_pass for follower in followers]
    counts = [
        done.batches if done.is_whole else length_of(follower.loader)
        for follower, done in zip(followers, passes, strict=True)
    ]
    if None in counts:
        ledger.unchecked["the ranks' numbers of batches"] = "not every epoch was seen to its end"
    else:
        ledger.add(uneven_ranks([count or 0 for count in counts], passes[0].epoch))
        ledger.checked[f"{len(passes)} ranks have equally many batches"] = None
    if not all(done.is_whole and done.shows_seeds for done in passes):
        ledger.unchecked["seeds that ranks share"] = "not every epoch showed all its seeds"
        return
    ledger.add(check_shares(passes))
    ledger.checked["no two ranks share seeds"] = None
    if passes[0].epoch.ranks == len(passes):
        ledger.mark(COVERAGE)


def loader_crash(error: Exception) -> Diagnostic:
    lines = str(error).strip().splitlines() or [""]
    return finding(
        "sampler-crashed",
        f"The loader raised {type(error).__name__}: {lines[0]}",
        fixes=[Fix("Find the stage that fails", "wb.trace(loader)")],
        details={"error": str(error)},
    )
