"""The result of ``sweep``."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from workbench._late import late
from workbench.checks.models.outputs import percent
from workbench.findings import refusal
from workbench.findings.words import aligned, plural
from workbench.graph.arrays import Array

USUAL_BOUND = 0.01


class Setting(NamedTuple):
    """One setting of the fanouts. Arrays hold, for each seed, the mean over the draws."""

    fanouts: Any
    nodes: float
    edges: float
    distances: Array
    flips: Array


def mean_and_sem(values: Array) -> tuple[float, float]:
    """Return the mean, and its standard error."""
    return float(values.mean()), float(values.std() / np.sqrt(max(len(values) - 1, 1)))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    settings: Sequence[Setting]
    lengths: Array
    """The length of each seed's exact output."""
    degrees: Array
    exact_hops: int
    batches: int
    notes: Sequence[str]
    """What limits the meaning of the numbers."""
    measure: str
    """What is bounded unless the caller says: ``flips`` or ``error``."""
    reading: str
    """Says what the outputs were taken for."""

    def rows(self) -> list[dict[str, float]]:
        found = []
        for setting in self.settings:
            error, error_sem = mean_and_sem(setting.distances / max(self.lengths.mean(), 1e-300))
            flips, flips_sem = mean_and_sem(setting.flips)
            sizes = {"nodes": setting.nodes, "edges": setting.edges}
            bars = {"error_sem": error_sem, "flips_sem": flips_sem}
            found.append({**sizes, "error": error, "flips": flips, **bars})
        return found

    @property
    def table(self) -> Any:
        """A DataFrame with one row for each setting. Sizes are the mean of a batch.

        ``error`` is mean ‖output - exact‖ / mean ‖exact‖, and ``flips`` is the share of seeds whose
        prediction differs. A ``_sem`` is the standard error over the seeds.
        """
        import pandas as pd

        index = pd.Index([str(setting.fanouts) for setting in self.settings], name="fanouts")
        return pd.DataFrame(self.rows(), index=index)

    def recommend(self, *, flips: float | None = None, error: float | None = None) -> Any:
        """Return the setting with the fewest edges within the bounds; by default, 1% flips.

        For a regression or embeddings the default is 1% error. If no setting is within the bounds,
        that is logged, and None is returned.
        """
        given = {"flips": flips, "error": error}
        bounds = {name: bound for name, bound in given.items() if bound is not None}
        for name, bound in bounds.items():
            if not isinstance(bound, Real) or not 0 <= float(bound) <= (
                1 if name == "flips" else np.inf
            ):
                message = f"{name} is {bound!r}, but must be a share, such as 0.01 for 1%."
                raise refusal("invalid-argument", message, argument=name)
        best, advice = self._cheapest(bounds or {self.measure: USUAL_BOUND})
        if best is None:
            logging.getLogger("workbench").warning(advice)
        return best and best.fanouts

    def _cheapest(self, bounds: dict[str, float]) -> tuple[Setting | None, str]:
        pairs = [*zip(self.settings, self.rows(), strict=True)]
        within = [s for s, row in pairs if all(row[name] <= bounds[name] for name in bounds)]
        limit = " and ".join(f"{percent(bound)} {name}" for name, bound in bounds.items())
        if best := min(within, key=lambda setting: setting.edges, default=None):
            return best, f"The cheapest setting within {limit} is {best.fanouts}."
        name = next(iter(bounds))
        nearest, row = min(pairs, key=lambda pair: pair[1][name])
        nearly = f"The nearest is {nearest.fanouts}, with {percent(row[name])} {name}."
        return None, f"No setting is within {limit}. {nearly}"

    def plot(self) -> Any:
        """Return a matplotlib figure of cost against error, and of error by the seed's degree."""
        return late("views.plots:plot_sweep")(self)

    @property
    def title(self) -> str:
        batches = plural(self.batches, "batch", "batches")
        seeds, hops = plural(len(self.lengths), "seed"), plural(self.exact_hops, "hop")
        return f"{seeds} in {batches}, against every neighbor for {hops}"

    @property
    def remarks(self) -> list[str]:
        return [self._cheapest({self.measure: USUAL_BOUND})[1], self.reading, *self.notes]

    def spelled(self) -> list[list[str]]:
        """Return ``table`` as text, with its heading as the first row."""
        rows = [
            [
                str(setting.fanouts),
                *(f"{row[name]:,.0f}" for name in ("nodes", "edges")),
                *(f"{row[name]:.1%} ± {row[f'{name}_sem']:.1%}" for name in ("error", "flips")),
            ]
            for setting, row in zip(self.settings, self.rows(), strict=True)
        ]
        return [["fanouts", "nodes", "edges", "error", "flips"], *rows]

    def __repr__(self) -> str:
        return "\n".join([self.title, *aligned(self.spelled()), *self.remarks])

    def _repr_html_(self) -> str:
        alt = "What each setting costs, against its distance from exact inference"
        html = late("views.plots:result_html")
        return html(self.title, self.spelled(), self.plot(), alt, self.remarks)
