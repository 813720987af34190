"""Open or upload a graph file, preview a table, and pick its columns."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from workbench.findings import Report, WorkbenchError, one_of, refusal
from workbench.graph.core import Graph
from workbench.io.files import existing, reporting_to
from workbench.io.load import load
from workbench.io.options import Options
from workbench.io.sources import Preview, preview
from workbench.views.lifetime import close_all
from workbench.views.opener_columns import KEYWORDS, ColumnPicker, control
from workbench.views.places import full_path, near_path
from workbench.views.uploading import Uploader

_MOST_COMPLETIONS = 200


class Opener(widgets.VBox):  # type: ignore[misc]
    """A path box and, for a table, a preview with a choice of columns. Every change loads.

    The result goes to ``on_load(graph, source, options)``, where ``load(source, **options)`` gives
    that graph, or to ``on_error(report)``. A path that ``take(path)`` is true of is left to it.
    ``upload`` is not a child: place it where it fits.
    """

    SETTABLE = KEYWORDS
    """The keywords of ``load`` that ``apply`` takes."""

    def __init__(
        self,
        on_load: Callable[[Graph, str, dict[str, Any]], object],
        on_error: Callable[[Report], object],
        take: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self._on_load, self._on_error, self._take = on_load, on_error, take
        self.source = ""
        self._options_by_file: dict[Path, dict[str, Any]] = {}

        self.path = widgets.Combobox(
            placeholder="Path of a graph file, a folder or saved work", layout=control(flex="1 1 0")
        )
        self.button = widgets.Button(description="Load", layout=control(width="64px"))
        self.reset = widgets.Button(
            description="Reset",
            tooltip="Read the file again without your choices",
            disabled=True,
            layout=control(width="64px"),
        )
        self.upload = Uploader(self._uploaded, on_error)
        self.columns = ColumnPicker(self._load)
        self._progress = widgets.FloatProgress(max=1, layout=control(display="none"))
        row = {"grid_gap": "6px", "max_width": "720px"}
        path_row = widgets.HBox([self.path, self._progress, self.button, self.reset], layout=row)
        super().__init__([path_row, self.columns], layout={"grid_gap": "8px"})
        self.add_class("wb-opener")

        self._complete()
        self.path.observe(self._complete, "value")
        self.path.on_msg(self._submitted)
        self.button.on_click(lambda _: self.open(self.path.value))
        self.reset.on_click(lambda _: self._begin(self.source, {}))

    def open(self, path: str | os.PathLike[str] | None = None) -> None:
        """Load a file, with the choices that were last made for it."""
        if path is None:  # ipywidgets calls a method of this name to connect to the browser
            super().open()
            return
        self._begin(os.fspath(path).strip().strip('"'))  # Windows copies a path in quotes

    def apply(self, settings: Mapping[str, Any]) -> None:
        """Set keywords of ``load``, such as a fix's ``settings``, and load the file again, once."""
        self.columns.update({one_of("setting", k, self.SETTABLE): v for k, v in settings.items()})
        self._load()

    def follow(self, path: Path | None, options: Mapping[str, Any], graph: Graph) -> None:
        """Show the file of a graph that was loaded elsewhere, or nothing if it has none."""
        self.path.value = self.source = ""
        self.columns.reset(dict(options))
        self.reset.disabled = not options
        if path is not None:
            self._options_by_file[path] = self.columns.options
            self.path.value, self.source = near_path(path), str(path)
            with suppress(WorkbenchError):
                if table := self._preview():
                    self.columns.show(table.as_loaded(graph))

    def close(self) -> None:
        if self.comm is not None:
            for part in (*self.children, self.upload, self.layout):
                close_all(part)
        super().close()

    # What the person does

    def _complete(self, _: object = None) -> None:
        """Offer the entries of the folder typed so far."""
        folder, start = re.split(r"(?=[^/\\]*$)", self.path.value, maxsplit=1)
        names = []
        with suppress(OSError, ValueError), os.scandir(os.path.expanduser(folder or ".")) as found:
            fitting = (e for e in found if e.name.startswith(start) and e.name[0] != ".")
            names = [e.name + os.sep * e.is_dir() for e in islice(fitting, _MOST_COMPLETIONS)]
        self.path.options = [folder + name for name in sorted(names)]

    def _submitted(self, _: Any, content: dict[str, Any], buffers: Any) -> None:
        if content.get("event") == "submit":
            self.open(self.path.value)

    def _uploaded(self, paths: list[Path]) -> None:
        """Open one file, a table of edges with its table of nodes, or several files as a folder."""
        with self._reporting(paths[0].name):
            if len(paths) == 2:
                paths.sort(key=_lists_nodes)
                self._begin(str(paths[0]), {"nodes": str(paths[1])})
            else:
                self._begin(str(paths[0] if len(paths) == 1 else paths[0].parent))

    # Loading

    def _begin(self, source: str, options: dict[str, Any] | None = None) -> None:
        self.path.value = self.source = source
        with self._reporting(source):
            file = full_path(source)
            if options is not None:
                self._options_by_file[file] = options
            self.columns.reset(self._options_by_file.setdefault(file, {}))
            self._load()

    def _preview(self) -> Preview | None:
        options = {k: v for k, v in self.columns.options.items() if k != "directed"}
        return preview(existing(self.source), Options(**options))

    def _load(self) -> None:
        graph = None
        self.reset.disabled = not self.columns.options
        with self._reporting(self.source):
            if self._take(existing(self.source)):
                return
            if table := self._preview():
                self.columns.show(table)
            options = dict(self.columns.options)
            with self._busy():
                graph = load(self.source, **options)
        if graph is not None:
            if table:
                self.columns.show(table.as_loaded(graph))
            self._on_load(graph, self.source, options)

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        """Send any failure to ``on_error``: an exception in a widget's callback is never seen."""
        try:
            yield
        except WorkbenchError as error:
            self._on_error(error.report)
        except Exception as error:
            message = f"{name} could not be opened: {type(error).__name__}: {error}."
            self._on_error(refusal("unreadable-file", message).report)

    @contextmanager
    def _busy(self) -> Iterator[None]:
        def advance(_: str, share: float) -> None:
            self._progress.value, self._progress.layout.display = round(share, 2), None

        self.button.disabled = True
        try:
            with reporting_to(advance):
                yield
        finally:
            self.button.disabled, self._progress.layout.display = False, "none"


def _lists_nodes(path: Path) -> tuple[bool, bool]:
    """Rank two tables, the likelier table of nodes last: by its name, then by its columns."""
    table = None
    with suppress(WorkbenchError):  # loading it will say why
        table = preview(path, Options())
    return bool(re.search("node|vert|content", path.name.lower())), not (table and table.roles)
