"""Widgets live until they are closed. This closes them when their cell is run again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets
from IPython.core.getipython import get_ipython

OWN_OUTPUT = "application/vnd.sampling-workbench+json"
"""Marks an output for the JupyterLab plugin, which shows its picture once its kernel is gone."""


class _Run(NamedTuple):
    number: int
    closers: list[Callable[[], None]]


_last_runs: dict[str, _Run] = {}


def close_all(widget: Any) -> None:
    """Close a widget with its children, layout and style, which ``close`` alone leaves open."""
    parts = [
        *getattr(widget, "children", ()),
        *(getattr(widget, n, None) for n in ("layout", "style")),
    ]
    for part in parts:
        if isinstance(part, ipywidgets.Widget):
            close_all(part)
    if widget.comm is not None:
        widget.close()


def running_cell() -> str | None:
    """Return what tells the cell now running from others; None in a widget's callback."""
    request = _request()
    code = request.get("content", {}).get("code")
    return code and (request.get("metadata", {}).get("cellId") or code)


def is_in_callback() -> bool:
    """Whether the kernel is answering something done on the screen."""
    return "comm_id" in _request().get("content", {})


def _request() -> dict[str, Any]:
    shell: Any = get_ipython()
    return shell.kernel.get_parent() if hasattr(shell, "kernel") else {}


def owned_by_cell(close: Callable[[], None]) -> None:
    """Call ``close`` when a later run of the cell now running displays a widget in its place."""
    if not (cell := running_cell()):
        return
    shell: Any = get_ipython()
    count = shell.displayhook.prompt_count
    last = _last_runs.setdefault(cell, _Run(count, []))
    if last.number != count:
        _last_runs[cell] = _Run(count, [])
        for closer in last.closers:
            closer()
        _forget_output(shell, last.number)
    _last_runs[cell].closers.append(close)


def _forget_output(shell: Any, count: int) -> None:
    """IPython keeps every result in ``Out``, which would keep a graph for each run of the cell."""
    results = shell.history_manager.output_hist
    if type(results.get(count)).__module__.startswith("workbench."):
        del results[count]
        for names in (shell.user_ns, shell.user_ns_hidden):
            names.pop(f"_{count}", None)
    getattr(shell.history_manager, "outputs", {}).pop(count, None)  # the picture, since IPython 9
