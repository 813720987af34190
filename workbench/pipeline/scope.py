"""How much of a pipeline a trace runs, and the account it gives of that."""

import sys
from dataclasses import dataclass, field

from workbench.findings.words import plural
from workbench.pipeline.steps import Step

ROWS_PER_BATCH = 32
"""Where nothing is batched, this many rows count as one batch."""


@dataclass
class Scope:
    batches: int
    """How many to run; -1 for the whole epoch."""
    checked: list[str] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)

    def rows(self, batched: bool) -> int:
        """Return how many of the last stage's rows to read."""
        wanted = self.batches * (1 if batched else ROWS_PER_BATCH)
        return sys.maxsize if self.batches < 0 else min(wanted, sys.maxsize)

    def ran(self, count: int, limit: int, last: Step) -> None:
        read = plural(count, *(("batch", "batches") if last.batched else ("row", "rows")))
        if count < limit or count == last.length:
            self.checked.append(f"a whole epoch of {read}")
        else:
            self.checked.append(f"the first {read}")
            self.unchecked["the rest of the epoch"] = "batches=-1 runs all of it"

    def stopped(self) -> None:
        self.unchecked["the rest of the epoch"] = "the run stopped at the error"

    def restart(self) -> None:
        if "a second epoch" not in self.checked:
            self.checked.append("a second epoch")

    def restart_unknown(self, *, rows_kept: bool) -> None:
        risk = "" if rows_kept else "; if it does not, the rows traced are used up"
        self.unchecked["whether the source starts again"] = f"its first epoch did not end{risk}"
