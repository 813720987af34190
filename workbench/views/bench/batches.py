"""Step through a loader's own batches. They are drawn and audited only as far as is asked."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from time import monotonic
from typing import Any

from workbench.engine.samples import Sample
from workbench.findings import Diagnostic, Report
from workbench.findings.limits import memory_limit
from workbench.findings.words import listing, plural
from workbench.job.loader import GraphLoader, Loader, is_data_module, loader_of
from workbench.pipeline.pipeline import Pipeline
from workbench.runs.history import History, SeenBatch
from workbench.runs.run import Run, kind_of
from workbench.runs.watch import Watched
from workbench.views.scene.types import BatchBar, Strip

FIRST_SECONDS, SEARCH_SECONDS = 1.5, 8
"""How long it reads ahead when it opens, and for one press of a button."""
MOST_BYTES, MAX_BARS = 2**30, 120


def is_loader(given: Any) -> bool:
    if isinstance(given, Run | Watched) or is_data_module(given):
        return True
    if isinstance(given, list | tuple):
        return bool(given) and all(isinstance(item, Sample) for item in given)
    kind = loader_of(given)
    return isinstance(given, Pipeline) or isinstance(kind.members[0], GraphLoader)


class BatchPager:
    """``current`` is the batch in view, and ``status`` says how the last search ended."""

    def __init__(self, given: Any, *, for_model: bool) -> None:
        self.current: SeenBatch | None = None
        self.status = ""
        self._length: int | None = None
        self._rest: Iterator[Any] | None = None
        earlier = given._watching_run if isinstance(given, Watched) else given
        if isinstance(earlier, Run) and (earlier is given or (earlier.count and not for_model)):
            self.run = earlier
        else:
            history = History(min(MOST_BYTES, memory_limit() / 8), keeps_batches=for_model)
            self.run = earlier.again(history) if isinstance(earlier, Run) else Run(history=history)
            done = self.run.begin(loader_of(given))
            self._rest, self._length = self.run.epoch_of(done), done.loader.length
            self._read_on(lambda _: history.is_half_full, FIRST_SECONDS)
        self.current = next((seen for seen in self.seen if not seen.is_let_go), None)

    @property
    def loader(self) -> Loader | None:
        return next((done.loader for done in self.run.passes.values()), None)

    @property
    def seen(self) -> list[SeenBatch]:
        return [*self.run.history.seen] if self.run.history else []

    @property
    def total(self) -> int | None:
        """A loader that raised an error still has its length."""
        if self._rest is not None:
            return self._length
        last = max((seen.number + 1 for seen in self.seen), default=0)
        return max(last, self._length or 0) if last > self.run.count else self.run.count

    @property
    def report(self) -> Report:
        """The findings about the batch in view, and then those about the whole run."""
        whole = self.run.report
        if self.current is None:
            return whole
        own = self.current.report
        said = {*map(kind_of, own)}
        general = (d for d in _of_no_one_batch(whole) if kind_of(d) not in said)
        report = own._with(
            d if d.evidence.source else replace(d, message=f"Of the whole run: {d.message}")
            for d in general
        )
        report.coverage = {area: own.coverage.get(area, s) for area, s in whole.coverage.items()}
        report.unchecked |= {t: why for t, why in whole.unchecked.items() if t not in own.unchecked}
        return report

    def go_to(self, number: int) -> bool:
        found = next((seen for seen in self.seen if seen.number == number), None)
        if found is None and self.run.count <= number < (self.total or number + 1):
            found = self._read_on(lambda seen: seen.number == number, SEARCH_SECONDS)
        if found or 0 <= number < self.run.count:
            return self._arrive(
                found, f"Batch {number + 1:,} was not audited, or is no longer listed."
            )
        if number >= 0 and self._rest is not None and number < (self.total or number + 1):
            return self._arrive(
                found, f"Read as far as batch {self.run.count:,}. Ask again to go on."
            )
        return self._arrive(None, f"There is no batch {number + 1:,}.")

    def next_fault(self) -> bool:
        return self._search(lambda seen: bool(seen.severity), "a fault")

    def find_seed(self, node_type: str, node: int, name: str) -> bool:
        return self._search(lambda seen: node in seen.seeds.get(node_type, ()), f"the seed {name}")

    def _search(self, fits: Callable[[SeenBatch], bool], what: str) -> bool:
        """Look after the batch in view, then among those not yet drawn, then from the start."""
        here = self.current.number if self.current else -1
        matches = sorted(filter(fits, self.seen), key=lambda seen: seen.is_let_go)
        found = next((seen for seen in matches if seen.number > here and not seen.is_let_go), None)
        found = found or self._read_on(fits, SEARCH_SECONDS) or next(iter(matches), None)
        count = plural(len(self.seen), "batch", "batches")
        more = "" if self._rest is None else " Ask again to go on."
        if found is not None and found is self.current:
            kept = "that is kept " * (len(matches) > 1)
            self.status = f"Of {count} audited, only this one {kept}has {what}.{more}"
            return True
        return self._arrive(found, f"None of {count} audited has {what}.{more}")

    def _arrive(self, found: SeenBatch | None, otherwise: str) -> bool:
        if found is None or found.is_let_go:
            self.status = (
                f"{_describe(found)}. It was let go, to save memory." if found else otherwise
            )
            return False
        self.current, self.status = found, ""
        return True

    def _read_on(self, fits: Callable[[SeenBatch], bool], seconds: float) -> SeenBatch | None:
        deadline, history, found = monotonic() + seconds, self.run.history, None
        assert history
        while self._rest is not None and found is None and monotonic() < deadline:
            before = history.seen[-1] if history.seen else None
            has_ended = next(self._rest, None) is None or not history.seen
            if has_ended or (self.run.count == self._length and next(self._rest, None) is None):
                self._rest = None
            if history.seen and (last := history.seen[-1]) is not before and fits(last):
                found = last
        return found

    def strip(self) -> Strip:
        seen, here, drawn = (
            self.seen,
            self.current.number if self.current else -1,
            self.run.count,
        )
        unseen = 0 if self._rest is None else max((self._length or 0) - drawn, 1)
        step, most = (
            -(-(len(seen) + unseen) // MAX_BARS) or 1,
            max((s.edges for s in seen), default=0),
        )
        bars = [_bar(seen[at : at + step], here, most) for at in range(0, len(seen), step)]
        for number in range(drawn, drawn + unseen, step):
            title = f"Batch {number + 1:,}: not drawn yet"
            bars.append(
                {"number": number, "size": 0, "severity": "", "title": title, "current": False}
            )
        kept = [one.number for one in seen if not one.is_let_go]
        faults = sum(bool(one.severity) for one in seen)
        audited = f"{len(seen):,} audited, {f'{faults:,}' if faults else 'none'} with a fault"
        if general := sum(d.severity != "note" for d in _of_no_one_batch(self.run.report)):
            audited = f"{len(seen):,} audited; the run has {plural(general, 'fault')}"
            audited += f", and {plural(faults, 'faulty batch', 'faulty batches')}" if faults else ""
        return {
            "number": here,
            "total": self.total,
            "bars": bars,
            "previous": max((n for n in kept if n < here), default=None),
            "next": min((n for n in kept if n > here), default=drawn if unseen else None),
            "status": self.status or audited,
        }


def _bar(group: list[SeenBatch], here: int, most: int) -> BatchBar:
    worst = max(
        group, key=lambda s: (s.severity == "error", bool(s.severity), not s.is_let_go, s.edges)
    )
    among = f" (the worst of {group[0].number + 1:,} to {group[-1].number + 1:,})" * (
        len(group) > 1
    )
    return {
        "number": worst.number,
        "size": round(max(max(s.edges for s in group) / max(most, 1), 0.1), 3),
        "severity": worst.severity,
        "title": _describe(worst) + among,
        "current": group[0].number <= here <= group[-1].number,
    }


def _describe(seen: SeenBatch) -> str:
    codes = listing(dict.fromkeys(d.code for d in seen.report if d.severity != "note"))
    size = (
        f"{plural(seen.nodes, 'node')}, {plural(seen.edges, 'edge')}" if seen.size else "unreadable"
    )
    return f"Batch {seen.number + 1:,}: {size}{'; ' * bool(codes)}{codes}"


def _of_no_one_batch(report: Report) -> list[Diagnostic]:
    """Return the findings about the loader, an epoch, or the user's lines."""
    return [
        found
        for found in report
        if found.code != "false-negative"
        and (found.evidence.source or "batch" not in found.evidence.details)
    ]
