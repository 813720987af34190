"""``watch`` and ``audit_loader``."""

import operator
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from workbench.batches.plan import Epoch, Plan, read_loader
from workbench.batches.reading import failed_to_read, unsupported
from workbench.checks.auditing.entry import as_sample, unread
from workbench.checks.auditing.table import examine
from workbench.checks.loaders.ledger import Ledger
from workbench.findings import Diagnostic, Fix, Report, WorkbenchError, finding, refusal
from workbench.graph.arrays import Array
from workbench.graph.counters import read_whole
from workbench.pipelines.coverage import COVERAGE, check_coverage
from workbench.sampling import Sample
from workbench.sampling.known_bugs import known_bugs
from workbench.sampling.pairs import count_pairs
from workbench.sampling.parsing import read_request


class AuditWarning(UserWarning):
    """``watch`` found an error."""


class Watched:
    """A loader that audits what it yields. Other attributes are the loader's own."""

    def __init__(self, loader: Any, every: int, held_out: Any, *, in_training: bool) -> None:
        if not isinstance(loader, Iterable):
            message = f"loader is {type(loader).__name__}, but must yield batches."
            raise refusal("invalid-argument", message, argument="loader")
        self.loader: Any = loader
        self.bad_batch: Any = None
        """The first batch with an error, as the loader yielded it."""
        self.bad_sample: Sample | None = None
        """That batch to look at or save, unless it was too malformed to hold."""
        self._every, self._held_out, self._in_training = every, held_out, in_training
        self._ledger, self._count = Ledger(), 0
        self._ledger.unchecked[COVERAGE] = "no epoch was seen to its end"
        self._refused = False
        """The graph or the seeds are such that the loader had better not be run."""
        self._plan = self._read_plan()

    @property
    def report(self) -> Report:
        """What has been found so far, each kind of fault once."""
        return self._ledger.report

    def __iter__(self) -> Iterator[Any]:
        if self._count or self._in_training:  # the graph or the fanouts may have changed
            self._plan = self._read_plan()
        plan = self._plan
        epoch = plan.epoch if plan else Epoch(partial="the seeds are unknown")
        seen: dict[Any, list[Array]] = defaultdict(list)
        for batch in self.loader if self._in_training else self._until_it_fails():
            self._count += 1
            if (self._count - 1) % self._every == 0:
                self._audit(batch)
            epoch = _note_items(epoch, batch, seen)
            yield batch
        if "sampler-crashed" not in self.report.codes:
            self._close(epoch, seen)

    def _until_it_fails(self) -> Iterator[Any]:
        """Outside a training loop, the loader's own exception is one more finding."""
        stand_in = self._plan.stand_in if self._plan else None
        try:
            yield from self.loader if stand_in is None else stand_in
        except Exception as error:
            self._ledger.add([_crash(error)])

    def _read_plan(self) -> Plan | None:
        try:
            plan = read_loader(self.loader)
        except WorkbenchError as error:
            self._refused = True
            self._tell(self._ledger.add(error.report))
            return None
        if plan is None:
            return None
        self._refused = bool(plan.refusals)
        self._tell(self._ledger.add([*plan.refusals, *plan.notes]))
        return replace(
            plan, request=read_request(plan.graph, known=plan.request, held_out=self._held_out)
        )

    def _audit(self, batch: Any) -> None:
        plan, sample = self._plan, None
        if self._refused and plan is None:  # the report says why already
            return
        try:
            sample = (
                Sample(plan.graph, *plan.translate(batch), examine)
                if plan
                else self._own_sample(batch)
            )
            report = sample.report
        except WorkbenchError as error:
            report = unread(error, *(known_bugs(plan.graph, plan.request) if plan else ()))
        except Exception as error:  # a failure of ours must not end someone's training
            report = failed_to_read(batch, error).report
        if "unsupported-loader" in report.codes:
            self._tell(self._ledger.add([report["unsupported-loader"]]))
            return
        negatives = count_pairs(sample.request.negatives) if sample else 0
        self._tell(self._ledger.add_batch(self._count, report, negatives))
        if not report.ok and self.bad_batch is None:
            self.bad_batch, self.bad_sample = batch, sample

    def _own_sample(self, batch: Any) -> Sample:
        """A ``Sample`` brings its graph along, alone or as a column of a pipeline's row."""
        columns = [*batch.values()] if isinstance(batch, Mapping) else batch
        for item in columns if isinstance(columns, list | tuple) else [batch]:
            if isinstance(item, Sample):
                return as_sample(item.graph, item, held_out=self._held_out)
        raise unsupported(
            f"The workbench does not know where a {type(self.loader).__name__} keeps its graph, "
            "and this one yields no Sample.",
            Fix("Audit each batch against the graph", "wb.audit(graph, batch)"),
            argument="loader",
        )

    def _close(self, epoch: Epoch, seen: Mapping[Any, list[Array]]) -> None:
        ledger = self._ledger
        if not self._count:
            self._tell(ledger.add([_no_batch()]))
        if epoch.partial:
            ledger.unchecked[COVERAGE] = epoch.partial
            return
        ledger.unchecked.pop(COVERAGE, None)
        ledger.checked[COVERAGE] = None
        self._tell(ledger.add(_coverage(epoch, seen)))

    def _tell(self, findings: Iterable[Diagnostic]) -> None:
        news = Report(findings)
        if self._in_training and not news.ok:
            warnings.warn(repr(news), AuditWarning, stacklevel=4)

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __repr__(self) -> str:
        return f"Watching {type(self.loader).__name__}\n{self.report!r}"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def _note_items(epoch: Epoch, batch: Any, seen: dict[Any, list[Array]]) -> Epoch:
    """Add a batch's seeds to ``seen``. If it does not show them, the epoch cannot be judged."""
    try:
        for name, items in ({} if epoch.partial else epoch.items_in(batch)).items():
            seen[name].append(np.array(items))
    except Exception:
        return replace(epoch, partial="a batch did not show its seeds")
    return epoch


def _coverage(epoch: Epoch, seen: Mapping[Any, list[Array]]) -> Iterator[Diagnostic]:
    none = np.empty(0, np.int64)
    bags = {
        name: (epoch.items.get(name, none), np.concatenate([none, *seen.get(name, ())]))
        for name in {**epoch.items, **seen}
    }
    dropped = sum(len(given) - len(got) for given, got in bags.values())
    for name, (given, got) in bags.items():
        yield from check_coverage(
            given,
            got,
            cause="The batches of one pass do not add up to what the loader was given.",
            fixes=[Fix("Check the loader's sampler=, and how its workers share the seeds")],
            may_drop=max(len(given) - len(got), 0) if dropped <= epoch.may_drop else 0,
            noun=epoch.noun,
            span="An epoch" if len(bags) == 1 else f"An epoch of {name}",
        )


def watch(loader: Any, *, every: int = 1, held_out: Any = None) -> Watched:
    """Return the loader's batches unchanged, auditing the first and then one in ``every``.

    Each kind of error warns once, and training goes on. Every whole epoch is checked for seeds
    lost or repeated. The result keeps the ``report``, and the first batch with an error: as
    ``bad_batch``, and as ``bad_sample`` to look at.

    >>> from workbench import example, sample
    >>> watched = watch([sample(example(), [seed], [2]) for seed in range(3)])
    >>> [batch.num_edges for batch in watched], watched.report.ok
    ([2, 2, 2], True)
    """
    return Watched(loader, read_whole(every, "every", least=1), held_out, in_training=True)


def audit_loader(loader: Any, *, batches: int | None = None, held_out: Any = None) -> Report:
    """Audit an epoch of a loader, or its first ``batches``. Each kind of fault is reported once.

    The graph, seeds, fanouts and options are read from a loader of DGL, GraphBolt or PyG. Any
    other iterable must yield ``Sample`` objects. ``held_out`` is the validation and test pairs,
    or those parts of PyG's ``RandomLinkSplit``.

    >>> from workbench import example, sample
    >>> audit_loader([sample(example(), [0], [-1])], held_out=([1], [0])).codes
    {'held-out-leak'}
    """
    try:
        most = None if batches is None else read_whole(batches, "batches", least=1)
        watched = Watched(loader, 1, held_out, in_training=False)
    except WorkbenchError as error:
        return unread(error)
    if watched._refused:
        return unread(WorkbenchError(watched.report))
    if most is not None and most >= operator.length_hint(loader, most + 1):
        most = None
    for _ in islice(watched, most):
        pass
    return watched.report


def _no_batch() -> Diagnostic:
    return finding(
        "invalid-argument",
        "The loader yielded no batch, so nothing was audited.",
        cause="It has no seeds, or drop_last drops its only batch, or it is a spent iterator.",
        fixes=[Fix("Check the seeds, and pass the loader itself rather than an iterator over it")],
        argument="loader",
    )


def _crash(error: Exception) -> Diagnostic:
    lines = str(error).strip().splitlines() or [""]
    return finding(
        "sampler-crashed",
        f"The loader raised {type(error).__name__}: {lines[0]}",
        fixes=[Fix("Find the stage that fails", "wb.trace(loader)")],
        details={"error": str(error)},
    )
