"""Work done on the screen is kept as it changes, so that a restart or Run All loses none of it.

Each run of a cell, and each graph or work opened in it, gets a new file: none is ever saved over.
"""

import errno
import hashlib
import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from workbench._files import MALFORMED, parse_json, replacing
from workbench.findings import Fix
from workbench.views.bench import saving
from workbench.views.bench.model import Workbench
from workbench.views.bench.notices import Notice
from workbench.views.bench.settings import NAMES, Settings
from workbench.views.bench.state import BenchState
from workbench.views.lifetime import is_in_callback, running_cell
from workbench.views.places import RECENT, full_path

MOST_KEPT = 10
"""For each cell."""


class RecentWork:
    """The files of the cell now running. ``offer`` is the one that a click would bring back."""

    def __init__(self, bench: Workbench, state: BenchState) -> None:
        notebook = Path(os.environ.get("JPY_SESSION_NAME", "")).name
        self._cell = hashlib.sha256(f"{notebook} {running_cell()}".encode()).hexdigest()[:12]
        self._bench, self._state, self._folder = bench, state, full_path(RECENT)
        self._given = None if state.source.example or state.source.path else state.source
        """A graph from memory is not copied: the cell makes it again."""
        self._seen = state.source, self._settings()
        self._file: tuple[int, Path] | None = None
        last = None if state.batches else next(iter(self.files()), None)
        self.offer = last if last and not saving.holds(last, self._describe()) else None

    def files(self) -> list[Path]:
        """Return those that can be restored, the newest first."""
        return [path for path in self._all_files() if self._given or graph_name(path)]

    def notice(self) -> Notice | None:
        if self.offer is None or not self.offer.exists():
            return None
        text = f"Your last work in this cell was on {describe_work(self.offer)}."
        return Notice(text, Fix("Bring it back"))

    def restore(self, path: Path) -> None:
        start = saving.restore(full_path(path), None if graph_name(path) else self._given)
        self.offer, self._bench.graph = None, start

    def follow(self) -> None:
        """Keep what is changed on the screen. What a cell changes, running it brings back."""
        state, before = self._state, self._seen
        source, settings = self._seen = state.source, self._settings()
        is_new = source is not before[0] or settings != before[1]
        state.has_screen_work |= is_new and is_in_callback()
        can_return = source.example or source.path or source is self._given
        if (
            is_new
            and can_return
            and is_in_callback()
            and not state.batches
            and source.problem is None
        ):
            try:
                self._write(state.work)
            except OSError as error:
                reason = os.strerror(error.errno or errno.EIO).lower()
                state.notice = Notice(f"This work will not outlast a restart: {reason}.", None)

    def _write(self, work: int) -> None:
        if self._file is None or self._file[0] != work:
            self._file = work, self._folder / f"{self._cell}-{time.time_ns()}.json"
        if not self._folder.is_dir():
            self._folder.mkdir()
            (self._folder / ".gitignore").write_text("*\n")
        with replacing(self._file[1], "recent work", saving.is_settings_file) as file:
            file.write(saving.as_json(self._describe()))
        for old in self._all_files()[MOST_KEPT:]:
            if old != self.offer:
                old.unlink(missing_ok=True)

    def _all_files(self) -> list[Path]:
        return sorted(self._folder.glob(f"{self._cell}-*.json"), reverse=True)

    def _settings(self) -> Settings:
        return {name: getattr(self._bench, name) for name in NAMES}

    def _describe(self) -> dict[str, Any]:
        return saving.describe(self._state.source, self._settings(), self._folder)


def graph_name(path: Path) -> str | None:
    """Return the name of the graph that saved work is on; None for one that the cell makes.

    A file in another folder goes with that folder's name, since many are called ``edges.csv``.
    """
    with suppress(OSError, *MALFORMED):
        graph = parse_json(path.read_bytes())["graph"]
        if "example" in graph:
            return str(graph["example"])
        file = full_path(path.parent / graph["path"])
        return file.name if file.parent == Path.cwd() else f"{file.parent.name}/{file.name}"
    return None


def describe_work(path: Path) -> str:
    when = datetime.fromtimestamp(path.stat().st_mtime)
    return f"{graph_name(path) or 'your graph'}, {when.day} {when:%b %H:%M}"
