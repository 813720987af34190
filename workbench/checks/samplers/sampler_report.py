"""The report of ``check_sampler``: findings, the counts behind them, and a counterexample."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench._late import late
from workbench.checks.samplers.binomial import POWER, smallest_bias
from workbench.checks.samplers.counterexample import Counterexample
from workbench.checks.samplers.experiments import FALSE_ALARM, LEAST_CHANCE
from workbench.checks.samplers.tallies import Alarm, Tally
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
    ) -> None:
        self._tallies, self.counterexample = tallies, counterexample
        self._failed = alarm and (alarm.tally, alarm.index)
        self.smallest_bias = {tally.title: _smallest_bias(tally) for tally in reversed(tallies)}
        """By degree, fanout and hop: the least factor on one neighbor's chance that 99% of runs
        would have caught. It holds for every neighbor with a chance of 0.1, or else for all."""
        super().__init__(diagnostics, checked=[*checked, *self._reach()], unchecked=unchecked)

    def plot(self) -> Any:
        """Return a matplotlib figure of how often each neighbor was drawn, against how often due."""
        return late("views.bias_plot:plot_counts")(self._tallies, self._failed)

    def _reach(self) -> list[str]:
        likely = [t for t in self._tallies if _LIKELY <= t.chances.min(initial=1) <= 0.5]
        likely = likely or [
            t for t in self._tallies if ((t.chances >= _LIKELY) & (t.chances <= 0.5)).any()
        ]
        if not likely:
            return ["that the highest scores are drawn"] if self._tallies else []
        trials = sum(int(tally.trials[0]) for tally in self._tallies)
        best = max(likely, key=lambda tally: tally.trials[0])
        seen = f"{_smallest_bias(best):.2f} times too often ({best.title})"
        if hubs := [_smallest_bias(t) for t in self._tallies if len(t.hits) >= 200]:
            seen += f", on a hub {min(hubs):.1f} times"
        return [
            f"{trials:,} draws for bias and correlation, with false alarms in under {FALSE_ALARM:.2%} "
            f"of runs. The smallest bias that {POWER:.0%} of runs would see is a neighbor drawn {seen}"
        ]

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *map(repr, filter(None, [self.counterexample]))])

    def _repr_html_(self) -> str:
        parts = [super()._repr_html_()]
        if self.counterexample:
            parts.append(self.counterexample._repr_html_())
        if self._failed or (self.ok and self._tallies):
            parts.append(late("views.bias_plot:counts_html")(self._tallies, self._failed))
        return "".join(parts)


_LIKELY = LEAST_CHANCE - 1e-9


def _smallest_bias(tally: Tally) -> float:
    chances = tally.chances[tally.chances > 0]
    chance = float(np.min(chances[chances >= _LIKELY] if chances.max() >= _LIKELY else chances))
    return smallest_bias(int(tally.trials[0]), min(chance, 1), tally.event_level)
