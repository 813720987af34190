"""The run of ``workbench run`` and ``%%record``, whose report is sure to be shown at the end."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from workbench.checks.epoch import Pass
from workbench.findings import Report
from workbench.findings.report import headline
from workbench.runs.record import JobRun


class QuietRun(JobRun):
    """It tells of each error in one line, and none of its own faults reaches the job."""

    def announce(self, news: Report) -> None:
        for found in (found for found in news if found.severity == "error"):
            source = found.evidence.source
            where = f" at {os.path.basename(source.file)}, line {source.line}" if source else ""
            self.say(f"error {found.code}{where}")

    def say(self, error: str) -> None:
        with suppress(Exception):
            print(f"workbench: {error}. The report follows at the end.", file=sys.stderr)

    def _follow(self, given: Any, start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        was_started = False

        def started() -> Iterator[Any]:
            nonlocal was_started
            was_started = True
            return start()

        try:
            return super()._follow(given, started)
        except Exception as error:
            if was_started:  # the loader's own
                raise
            self.add(our_fault("a loader", error))
        return start()

    def take(self, done: Pass, batch: Any, named: Any) -> bool:
        with self.guarded("a batch"):
            return super().take(done, batch, named)
        return False

    def end(self, done: Pass, *, is_whole: bool = False) -> None:
        with self.guarded("an epoch"):
            super().end(done, is_whole=is_whole)

    def tell(self) -> None:
        with self.guarded("the findings so far"):
            super().tell()

    @contextmanager
    def guarded(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.add(our_fault(what, error))


def our_fault(what: str, error: Exception) -> Report:
    why = f"the workbench failed, with {headline(error):.120}"
    return Report(unchecked={what: why}, coverage={"edges": "unchecked"})
