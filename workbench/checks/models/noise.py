"""How much do the outputs vary between two runs on one batch, and between two draws?"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from workbench.checks.models.outputs import Outputs, main_part, percent
from workbench.checks.models.probing import Probe, Prober
from workbench.checks.models.task import Task
from workbench.checks.models.tolerance import FLOAT16, GROSS, RERUNS, rounding_of
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural
from workbench.registry import ask

NOISY = 0.01


def calibrate(prober: Prober, probe: Probe) -> float:
    """Set the prober's tolerance. Return by how much two calls differ if the model is random.

    With the random state fixed, dropout repeats, and what still varies is the device's noise.
    """
    tolerance, fixed = prober.tolerance, prober.outputs(probe)
    coarsest = ask(lambda framework: framework.rounding_in(lambda: prober.call(probe)))
    returned = main_part(prober.call(probe)[0], probe.ends[0][0])
    tolerance.rounding = max(coarsest or 0, rounding_of(returned))
    tolerance.usual_size = max(float(np.abs(fixed.values).mean()), tolerance.usual_size)
    for _ in range(RERUNS):
        fixed.measure_noise()

    def gaps_with(**options: Any) -> tuple[list[float], float]:
        runs = [prober.values(probe, repeatable=False, **options) for _ in range(RERUNS)]
        error = replace(fixed, values=runs[1]).error(replace(fixed, values=runs[0]))
        return [tolerance.gap(*pair) for pair in pairwise(runs)], error

    if (faint := max(gaps_with(model=prober.model.copy(share_weights=True))[0])) < FLOAT16:
        tolerance.noise = max(tolerance.noise, faint)  # too little to mind, whatever its source
        return 0
    gaps, error = gaps_with()
    prober.is_random = min(gaps) > min(tolerance.share, GROSS)
    return error if prober.is_random else 0


@dataclass
class Flips:
    task: Task
    seeds: int = 0
    changed: int = 0

    def add(self, first: Outputs, second: Outputs) -> None:
        self.task = self.task.seeing(first.values).seeing(second.values)
        self.seeds += len(first.values)
        self.changed += int(first.flips(second, self.task.predicted).sum())

    def finding(self) -> Diagnostic | None:
        if self.changed < max(NOISY * self.seeds, 1):
            return None
        return finding(
            "noisy-predictions",
            f"Between two draws, {self.changed:,} of {plural(self.seeds, 'seed')} "
            f"({percent(self.changed / self.seeds)}) change their prediction. "
            f"The outputs are read as {self.task}.",
            cause="That is usual in training, but a score on such batches varies from run to run.",
            fixes=[Fix("Find the fanouts to evaluate with", "wb.sweep(model, loader, settings)")],
            count=self.changed,
            details={"share": self.changed / self.seeds},
        )


def random_in_eval(error: float) -> Diagnostic:
    return finding(
        "noisy-predictions",
        f"In eval mode, two calls on one batch differ by {percent(error)}.",
        severity="warning",
        cause="The model draws random numbers. F.dropout does unless it is told the mode, and "
        "to_hetero fixes that mode when it traces the model.",
        fixes=[
            Fix("For dropout, use the module, which follows the mode", "self.drop = nn.Dropout(p)"),
            Fix("Do anything else that is random only in training", "if self.training: ..."),
        ],
        details={"error": error},
    )
