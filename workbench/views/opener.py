"""Open or upload a graph file, preview a table, and pick its columns."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from workbench.findings import Report, WorkbenchError, one_of, refusal
from workbench.graph import Graph
from workbench.readers.formats import existing
from workbench.readers.loading import load
from workbench.readers.options import Options
from workbench.readers.preview import preview
from workbench.readers.progress import reporting_to
from workbench.views.lifetime import close_all
from workbench.views.opener_columns import LABELS, ColumnPicker, control

_MOST_COMPLETIONS = 200


class Opener(widgets.VBox):  # type: ignore[misc]
    """A path box and, for a table, a preview with a choice of columns. Every change loads.

    The result goes to ``on_load(graph, source, options)``, where ``load(source, **options)`` gives
    that graph, or to ``on_error(report)``. ``upload`` is not a child: place it where it fits.
    """

    SETTABLE = (*LABELS, "header", "directed")
    """The keywords of ``load`` that have a dropdown, and that ``apply`` takes."""

    def __init__(
        self,
        on_load: Callable[[Graph, str, dict[str, Any]], object],
        on_error: Callable[[Report], object],
    ) -> None:
        self._on_load, self._on_error = on_load, on_error
        self._source = ""
        self._uploads: tempfile.TemporaryDirectory[str] | None = None

        self.path = widgets.Combobox(
            placeholder="Path of a graph file or folder", layout=control(flex="1 1 0")
        )
        self.button = widgets.Button(description="Load", layout=control(width="64px"))
        self.upload = widgets.FileUpload(description="Upload", multiple=True, layout=control())
        self.columns = ColumnPicker(self._load)
        self._progress = widgets.FloatProgress(max=1, layout=control(display="none"))
        row = {"grid_gap": "6px", "max_width": "720px"}
        path_row = widgets.HBox([self.path, self._progress, self.button], layout=row)
        super().__init__([path_row, self.columns], layout={"grid_gap": "8px"})
        self.add_class("wb-opener")

        self._complete()
        self.path.observe(self._complete, "value")
        self.path.on_msg(self._submitted)
        self.button.on_click(lambda _: self.open(self.path.value))
        self.upload.observe(self._uploaded, "value")

    def open(self, path: str | os.PathLike[str] | None = None) -> None:
        """Begin on a file, with every column left to its header."""
        if path is None:  # ipywidgets calls a method of this name to connect to the browser
            super().open()
            return
        self._begin(os.fspath(path).strip().strip('"'))  # Windows copies a path in quotes

    def apply(self, settings: Mapping[str, Any]) -> None:
        """Set keywords of ``load``, such as a fix's ``settings``, and load the file again, once."""
        self.columns.update({one_of("setting", k, self.SETTABLE): v for k, v in settings.items()})
        self._load()

    def is_upload(self, source: str) -> bool:
        """Whether a path is an upload's, which lasts only as long as this widget."""
        return self._uploads is not None and Path(source).is_relative_to(self._uploads.name)

    def close(self) -> None:
        """Close every widget, and delete the uploads."""
        if self.comm is not None:
            for part in (*self.children, self.upload, self.layout):
                close_all(part)
        if self._uploads is not None:
            self._uploads.cleanup()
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

    def _uploaded(self, change: Any) -> None:
        """Open one file, a table of edges with its table of nodes, or several files as a folder."""
        if not (files := change["new"]):
            return
        self.upload.value = ()  # frees them, and lets the same ones be sent again
        with self._reporting(files[0]["name"]):
            self._uploads = self._uploads or tempfile.TemporaryDirectory(
                prefix="workbench-", ignore_cleanup_errors=True
            )
            # A folder for each upload: a graph may still map an earlier file of the same name.
            folder = Path(tempfile.mkdtemp(dir=self._uploads.name))
            paths = [folder / _safe_name(file["name"]) for file in files]
            for path, file in zip(paths, files, strict=True):
                path.write_bytes(file["content"])
            if len(paths) == 2:
                paths.sort(key=_lists_nodes)
            self._begin(*map(str, paths if len(paths) <= 2 else [folder]))

    # Loading

    def _begin(self, source: str, nodes: str = "") -> None:
        self.path.value = self._source = source
        self.columns.reset(nodes)
        self._load()

    def _load(self) -> None:
        graph, options = None, dict(self.columns.options)
        with self._reporting(self._source):
            of_columns = Options(**{k: v for k, v in options.items() if k != "directed"})
            if table := preview(existing(self._source), of_columns):
                self.columns.show(table)
            with self._busy():
                graph = load(self._source, **options)
        if graph is not None:
            self._on_load(graph, self._source, options)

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
    table = preview(path, Options())
    return bool(re.search("node|vert|content", path.name.lower())), not (table and table.roles)


def _safe_name(name: str) -> str:
    """Return the last part of an uploaded file's name, as any file system takes it."""
    base = re.split(r"[/\\]", name)[-1]
    return re.sub(r'[<>:"|?*\x00-\x1f]', "_", base).strip(". ")[-100:] or "upload"
