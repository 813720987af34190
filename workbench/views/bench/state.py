"""What a workbench has on show. Its consoles read this, and are told when it changes."""

from dataclasses import dataclass, field
from typing import Protocol

from workbench.findings import Diagnostic, Report
from workbench.views.bench.batches import LoaderBatches
from workbench.views.bench.notices import Notice
from workbench.views.bench.source import Source
from workbench.views.screen import Side


class Display(Protocol):
    def refresh(self) -> None: ...

    def close(self) -> None: ...


@dataclass(eq=False)
class BenchState:
    source: Source
    notes: tuple[Diagnostic, ...] = ()
    """What was found when the source was opened."""
    current: Side = field(default_factory=lambda: Side(None, Report()))
    pinned: Side | None = None
    notice: Notice | None = None
    batches: LoaderBatches | None = None
    keeps_text: bool = False
    """The error on show is about typed text that never became a setting."""
    work: int = 0
    """Counts what was opened. Each graph or restored file is other work, with files of its own."""
    has_screen_work: bool = False
    """It was changed or saved on the screen, so running its cell would not give it again."""
    displays: list[Display] = field(default_factory=list)

    @property
    def sides(self) -> list[Side]:
        if self.pinned is None:
            return [self.current]
        a, b = (
            ("the loader's batch", "the workbench's engine")
            if self.batches
            else ("pinned", "current")
        )
        return [self.pinned._replace(title=f"A · {a}"), self.current._replace(title=f"B · {b}")]

    def show(self, side: Side, *, keeps_text: bool = False) -> None:
        self.current, self.keeps_text = side, keeps_text
        self.changed()

    def refuse(self, report: Report, *, typed: bool = False) -> None:
        """Show an error over the last good sample."""
        self.show(
            Side(self.current.sample, Report([*report, *self.notes]), stale=True), keeps_text=typed
        )

    def changed(self) -> None:
        for display in self.displays:
            display.refresh()
