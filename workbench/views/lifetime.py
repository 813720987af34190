"""Widgets live until they are closed. This closes them when their cell is run again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets
from IPython.core.getipython import get_ipython


class _Run(NamedTuple):
    count: int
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


def owned_by_cell(close: Callable[[], None]) -> None:
    """Call ``close`` when a later run of the cell now running displays a widget in its place."""
    shell: Any = get_ipython()  # type: ignore[no-untyped-call]
    request = shell.kernel.get_parent() if hasattr(shell, "kernel") else {}
    if "code" not in request.get("content", {}):  # no kernel, or a widget's callback
        return
    cell = request.get("metadata", {}).get("cellId") or request["content"]["code"]
    last = _last_runs.get(cell)
    if last is None or last.count != shell.execution_count:
        _last_runs[cell] = _Run(shell.execution_count, [])
        for closer in last.closers if last else ():
            closer()
    _last_runs[cell].closers.append(close)
