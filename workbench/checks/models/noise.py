"""How many seeds change their class between two draws?"""

from dataclasses import dataclass

import numpy as np

from workbench.batches.tensors import as_matrix
from workbench.checks.models.labels import labels_in
from workbench.checks.models.outputs import Outputs, percent
from workbench.checks.models.probing import Probe, Prober
from workbench.findings import Diagnostic, Fix, finding
from workbench.findings.words import plural

NOISY = 0.01


def predicts_classes(prober: Prober, probe: Probe, outputs: Outputs) -> bool:
    """An embedding or a regression has no class, so the outputs must fit the labels."""
    (node_type, ids), *other_ends = probe.ends
    if other_ends:
        return outputs.are_scores
    if not (candidates := labels_in(prober.reference.stored, node_type)):
        return False
    spread = np.linspace(0, candidates[0].length - 1, 4096, dtype=int)
    labels = as_matrix(candidates[0].read(np.concatenate([ids, spread])))
    if labels.shape[1] > 1 or (np.nan_to_num(labels) % 1).any():
        return False
    classes, width = int(np.nanmax(labels)) + 1, outputs.values.shape[1]
    return width == classes or (width == 1 and classes == 2)


@dataclass
class Flips:
    seeds: int = 0
    changed: int = 0

    def add(self, first: Outputs, second: Outputs) -> None:
        self.seeds += len(first.values)
        self.changed += int(first.flips(second).sum())

    def finding(self) -> Diagnostic | None:
        if self.changed < max(NOISY * self.seeds, 1):
            return None
        return finding(
            "noisy-predictions",
            f"Between two draws, {self.changed:,} of {plural(self.seeds, 'seed')} "
            f"({percent(self.changed / self.seeds)}) change their predicted class.",
            cause="That is usual in training, but a score on such batches varies from run to run.",
            fixes=[Fix("Find the fanouts to evaluate with", "wb.sweep(model, loader, settings)")],
            count=self.changed,
            details={"share": self.changed / self.seeds},
        )


def random_in_eval(first: Outputs, second: Outputs) -> Diagnostic:
    return finding(
        "noisy-predictions",
        f"In eval mode, two calls on one batch differ by {percent(second.error(first))}.",
        severity="warning",
        cause="The model draws random numbers. F.dropout does unless it is told the mode, and "
        "to_hetero fixes that mode when it traces the model.",
        fixes=[
            Fix("For dropout, use the module, which follows the mode", "self.drop = nn.Dropout(p)"),
            Fix("Do anything else that is random only in training", "if self.training: ..."),
        ],
        details={"error": second.error(first)},
    )
