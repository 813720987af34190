"""The fanout control: a box for each hop, and the framework's own list beside them."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.engine.conventions import Convention
from workbench.engine.parsing import reorder
from workbench.views.lifetime import close_all

MAX_BOXES = 6


class FanoutBoxes(widgets.HBox):  # type: ignore[misc]
    """Calls ``on_hops`` with the framework's list, or ``on_text`` with what was typed for it."""

    def __init__(
        self, on_hops: Callable[[list[int]], None], on_text: Callable[[str], None]
    ) -> None:
        self._on_hops = on_hops
        self._boxes = widgets.HBox()
        self._add = widgets.Button(description="+", tooltip="Add a hop")
        self._remove = widgets.Button(description="−", tooltip="Remove the last hop")
        self._list = widgets.Text(continuous_update=False, tooltip="The list as you would type it")
        super().__init__(
            [widgets.Label("Fanouts"), self._boxes, self._add, self._remove, self._list]
        )
        for widget, name in ((self, "fanouts"), (self._add, "square"), (self._remove, "square")):
            widget.add_class(f"wb-{name}")
        self._list.add_class("wb-code-box")
        self._add.on_click(lambda _: self._changed([*self._hops(), 2]))
        self._remove.on_click(lambda _: self._changed(self._hops()[:-1]))
        self._list.observe(lambda change: on_text(change["new"]), "value")

    def show(self, fanouts: Any, rules: Convention, *, may_be_empty: bool) -> None:
        """Show a setting. Fanouts by edge type, or invalid ones, stand in the list alone."""
        self._rules = rules
        numbers = isinstance(fanouts, list) and all(type(k) is int for k in fanouts)
        hops = reorder(fanouts, rules) if numbers and len(fanouts) <= MAX_BOXES else []
        boxes = list(self._boxes.children)
        self._boxes.children = boxes[: len(hops)] + [
            self._box(n) for n in range(len(boxes), len(hops))
        ]
        for spare in boxes[len(hops) :]:
            close_all(spare)
        for box, fanout in zip(self._boxes.children, hops, strict=True):
            box.value = fanout
        self._add.disabled = not numbers or len(fanouts) >= MAX_BOXES
        self._remove.disabled = len(hops) <= (0 if may_be_empty else 1)
        self._list.description = "as a list" if rules.name == "default" else f"in {rules.title}"
        self._list.value = repr(fanouts)
        self._list.layout.width = (
            f"calc({min(len(self._list.value), 60) + len(self._list.description)}ch + 36px)"
        )

    def _box(self, hop: int) -> Any:
        box = widgets.IntText(description=f"hop {hop + 1}", tooltip="-1 takes every edge")
        box.add_class("wb-number").add_class(f"wb-hop-{hop % 5 + 1}")
        box.observe(lambda _: self._changed(self._hops()), "value")
        return box

    def _hops(self) -> list[int]:
        return [box.value for box in self._boxes.children]

    def _changed(self, hops: list[int]) -> None:
        self._on_hops(reorder(hops, self._rules))
