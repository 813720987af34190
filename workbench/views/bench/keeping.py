"""The Save, Restore and Export buttons, and the drawer that they share."""

from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from workbench.findings import WorkbenchError
from workbench.views.bench.controls import row
from workbench.views.bench.model import Workbench
from workbench.views.bench.recent import RecentWork, describe_work
from workbench.views.bench.saving import is_settings_file
from workbench.views.bench.state import BenchState
from workbench.views.places import free_path

_TOOLTIPS = {
    "Save": "Write the graph's place and the settings to a file",
    "Restore": "Go back to saved or recent work",
    "Export": "Write this screen as a page that needs no kernel",
}
_USUAL_NAMES = {"Save": "work.json", "Export": "sample.html"}


class Keeper(widgets.VBox):  # type: ignore[misc]
    """``toggles`` are not children: place them where they fit."""

    def __init__(self, bench: Workbench, state: BenchState, recent: RecentWork) -> None:
        self._state, self._recent, self._action = state, recent, ""
        self._actions: dict[str, Callable[[Path], None]] = {
            "Save": bench.save,
            "Restore": recent.restore,
            "Export": bench.to_html,
        }
        self._written: dict[str, str] = {}
        self.toggles = {
            name: widgets.ToggleButton(description=name, tooltip=tip)
            for name, tip in _TOOLTIPS.items()
        }
        self.path = widgets.Text(description="File").add_class("wb-path")
        self.saved = widgets.Dropdown(description="Work").add_class("wb-saved")
        self.confirm, self.status = widgets.Button(), widgets.HTML()
        super().__init__([row(self.path, self.saved, self.confirm, self.status)])
        self.add_class("wb-drawer").layout.display = "none"
        for name, toggle in self.toggles.items():
            toggle.observe(partial(self._toggled, name), "value")
        self.confirm.on_click(self._run)
        self.path.on_msg(self._submitted)

    def _submitted(self, _: Any, content: dict[str, Any], buffers: Any) -> None:
        if content.get("event") == "submit":
            self._run()

    def forget(self) -> None:
        """Another graph is other work, which is not offered the last one's files."""
        self._written.clear()
        self.status.value = ""
        if self._action in _USUAL_NAMES:
            self.path.value = str(free_path(Path(_USUAL_NAMES[self._action])))

    def _toggled(self, action: str, change: Any) -> None:
        if not change["new"]:
            self.layout.display = "none" if action == self._action else self.layout.display
            return
        self._action, self.layout.display, self.status.value = action, None, ""
        for other in self.toggles.keys() - {action}:
            self.toggles[other].value = False
        is_restoring = action == "Restore"
        self.path.layout.display = "none" if is_restoring else None
        self.saved.layout.display = None if is_restoring else "none"
        self.confirm.description, self.confirm.disabled = (
            f"{action} {'it' if is_restoring else 'here'}",
            False,
        )
        if is_restoring:
            self._list_work()
        else:  # a name that is offered is never another work's
            self.path.value = self._written.get(action, str(free_path(Path(_USUAL_NAMES[action]))))

    def _list_work(self) -> None:
        saved = sorted(
            filter(is_settings_file, Path().glob("*.json")), key=lambda p: -p.stat().st_mtime
        )
        self.saved.options = [
            *((f"{path.name} · {describe_work(path)}", path) for path in saved),
            *((f"recent · {describe_work(path)}", path) for path in self._recent.files()),
        ]
        self.saved.index, self.confirm.disabled = (0, False) if self.saved.options else (None, True)
        self._say("Open takes saved work from any other folder.")

    def _run(self, _: Any = None) -> None:
        action = self._action
        path = self.saved.value if action == "Restore" else self.path.value.strip()
        if action != "Restore" and path and not Path(path).suffix:
            path += Path(_USUAL_NAMES[action]).suffix
        self._state.has_screen_work |= action == "Save"
        try:
            self._actions[action](Path(path))
        except WorkbenchError as error:
            self._say(f"{error.report[0].message} {error.report[0].cause}", "wb-refused")
        else:
            self._written[action] = str(path)
            if action == "Restore" and Path(path).parent == Path():  # go on saving to that file
                self._written["Save"] = str(path)
            self._say("Restored." if action == "Restore" else f"Wrote {path}.")

    def _say(self, text: str, tone: str = "wb-quiet") -> None:
        self.status.value = f'<span role="status" class="{tone}">{escape(text)}</span>'
