"""One sample's share of the page."""

from dataclasses import dataclass

import numpy as np

from workbench._forking import cached_property
from workbench.engine.samples import Hop, Sample
from workbench.graph.arrays import Array
from workbench.views.scene.paging import Paging
from workbench.views.scene.values import Shown
from workbench.views.scene.view import View


@dataclass(frozen=True, eq=False)
class Window:
    sample: Sample
    view: View
    shared: Paging | None = None
    """The page of a comparison, of which this sample must have a part."""

    @cached_property
    def paging(self) -> Paging:
        return self.shared or Paging((self.sample,), self.view)

    @cached_property
    def hop(self) -> Hop:
        """The hop and edge type that the tables show."""
        part = self.paging.part_of(self.sample)
        assert part is not None
        return part

    @property
    def ends(self) -> tuple[str, str]:
        return self.hop.edge_type.ends(self.sample.batch.direction)

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.hop.rows.indptr)

    @cached_property
    def columns(self) -> range:
        page = self.paging.columns
        return range(page["start"], min(page["stop"], self.hop.width))

    @cached_property
    def lines(self) -> list[int | None]:
        page = self.paging.lines
        rows = self.paging.rows_by_line(self.hop)[page["start"] : page["stop"]]
        return [None if row < 0 else row for row in rows.tolist()]

    @cached_property
    def rows(self) -> list[int]:
        return [row for row in self.lines if row is not None]

    @cached_property
    def shown(self) -> Shown:
        return self.paging.shown_in(self.hop)

    def drawn_columns(self, row: int) -> range:
        """Return the columns in view that hold real draws."""
        return range(self.columns.start, min(self.columns.stop, int(self.counts[row])))
