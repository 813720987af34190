"""The report of ``check_sampler``: findings, the counts behind them, and a counterexample."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench._late import late
from workbench.checks.sampler.binomial import POWER, smallest_bias
from workbench.checks.sampler.counterexample import Counterexample
from workbench.checks.sampler.experiments import FALSE_ALARM, LEAST_CHANCE
from workbench.checks.sampler.tallies import Alarm, Tally
from workbench.findings import Diagnostic, Report


class SamplerReport(Report):
    """A ``Report`` that also knows how hard it looked."""

    counterexample: Counterexample | None

    def __init__(
        self,
        diagnostics: Iterable[Diagnostic],
        *,
        checked: Iterable[str],
        unchecked: Mapping[str, str],
        tallies: Sequence[Tally],
        alarm: Alarm | None,
        counterexample: Counterexample | None,
        sought: str = "bias and correlation",
    ) -> None:
        self._tallies, self.counterexample = tallies, counterexample
        self._failed = alarm and (alarm.tally, alarm.index)
        self.smallest_bias = {tally.title: _smallest_bias(tally) for tally in reversed(tallies)}
        """By degree, fanout and hop: the least factor on one neighbor's chance that 99% of runs
        would have caught. It holds for every neighbor with a chance of 0.1, or else for all."""
        super().__init__(diagnostics, checked=[*checked, *self._reach(sought)], unchecked=unchecked)

    def plot(self) -> Any:
        """Return a matplotlib figure of the observed counts against the expected."""
        return late("views.plots:plot_counts")(self._tallies, self._failed)

    def _reach(self, sought: str) -> list[str]:
        """State the bias seen in the hardest case that the promise covers, and on a hub."""
        likely = [t for t in self._tallies if any((t.chances >= _LIKELY) & (t.chances <= 0.5))]
        if not likely:
            return []
        best = max(likely, key=lambda tally: tally.trials[0])
        seen = f"{_smallest_bias(best):.2f} times too often ({best.title})"
        if hubs := [_smallest_bias(t) for t in self._tallies if len(t.hits) >= 200]:
            seen += f", or {min(hubs):.1f} times on a hub"
        trials = sum(int(tally.trials[0]) for tally in self._tallies)
        return [
            f"{sought} in {trials:,} trials, with a false alarm in at most 1 of "
            f"{1 / FALSE_ALARM:,.0f} runs. The smallest bias that {POWER:.0%} of runs would see "
            f"is a neighbor drawn {seen}"
        ]

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *map(repr, filter(None, [self.counterexample]))])

    def _repr_html_(self) -> str:
        parts = [super()._repr_html_()]
        if self.counterexample:
            parts.append(self.counterexample._repr_html_())
        if self._failed or (self.ok and self._tallies):
            parts.append(late("views.plots:counts_html")(self._tallies, self._failed))
        return "".join(parts)


_LIKELY = LEAST_CHANCE - 1e-9


def _smallest_bias(tally: Tally) -> float:
    chances = tally.chances[tally.chances > 0]
    chance = float(np.min(chances[chances >= _LIKELY] if chances.max() >= _LIKELY else chances))
    return smallest_bias(int(tally.trials[0]), min(chance, 1), tally.event_level)
