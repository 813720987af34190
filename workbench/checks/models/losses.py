"""Run the user's loss on a copy of a batch, with its own labels and with others."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from workbench.checks.models.labels import Backward
from workbench.checks.models.outputs import has_node_rows, main_part, with_main_part
from workbench.checks.models.probing import (
    Probe,
    Prober,
    UntestableError,
    edited,
    random_state_borrowed,
)
from workbench.checks.models.tolerance import MARGIN, RERUNS, rounding_of
from workbench.engine.request import HAS_NEIGHBORS
from workbench.graph.arrays import Array
from workbench.io.frameworks import dense_numpy
from workbench.job.batch.redrawing import Edit, with_rows
from workbench.job.batch.tensors import as_matrix

FAR_LABEL = 6e4
"""A label past any usual output, which float16 still holds."""


class LossError(Exception):
    """The user's loss raised the error that this one was raised from."""


def run_loss(prober: Prober, probe: Probe, loss: Callable[[Any, Any], Any]) -> Backward:
    (node_type, _), *other_ends = probe.ends
    output, batch = prober.call(probe)
    main = main_part(output, node_type)

    def gradient_with(given: Any) -> Array | None:
        def of_main(part: Any) -> Any:
            try:
                with random_state_borrowed(None):
                    return loss(with_main_part(output, node_type, part), given)
            except Exception as error:
                raise LossError from error

        found = prober.model.gradient(of_main, main)
        return None if found is None else as_matrix(found)

    def first_gradient(on_device: bool) -> tuple[Any, Array | None]:
        """A loss may read labels in main memory by the batch's ids."""
        given = prober.model.place(batch) if on_device else edited(probe, Edit())
        return given, gradient_with(given)

    batch, gradient = prober.loss_on_device.run(first_gradient)
    if other_ends:
        raise UntestableError("it is a loss on links")
    if not has_node_rows(main, probe.sample, node_type):
        raise UntestableError("it is not known which nodes the output's rows stand for")
    if gradient is None:
        raise UntestableError("it gives the model's output no gradient")
    seeds, relabelled = probe.sample.batch.nodes[node_type].num_seeds, None

    @cache
    def noise() -> float:
        """A loss may scatter too."""
        reruns = np.array([gradient_with(batch) for _ in range(RERUNS)])
        return float(np.nan_to_num(np.abs(reruns - gradient)).max())

    def moved_by(edit: Edit) -> Array:
        other = edited(probe, edit)
        changed = gradient_with(prober.model.place(other) if prober.loss_on_device.holds else other)
        assert changed is not None and gradient is not None
        rounding = max(rounding_of(main), 1e-3) * np.abs(np.nan_to_num(gradient)).max(axis=1)
        slack = rounding[:, None] + MARGIN * noise()
        moved: Array = ~np.isclose(gradient, changed, rtol=0, atol=slack, equal_nan=True)
        return np.asarray(moved.any(axis=1))

    def moved_by_labels_from(first: int) -> Array:
        moved = moved_by(_relabelling(first))
        for far in (-FAR_LABEL, FAR_LABEL):  # an L1 loss sees only which side a label is on
            if moved[first:].all():
                break
            with suppress(LossError):
                moved |= moved_by(_relabelling(first, far))
        return first + np.flatnonzero(moved[first:])

    has_neighbors = gradient[seeds:].any() and probe.sample.request.scheme in HAS_NEIGHBORS
    if has_neighbors and len(moved_by_labels_from(0)):  # else its labels are not the batch's
        relabelled = moved_by_labels_from(seeds)
    outputs = as_matrix(main)
    return Backward(probe.sample, node_type, outputs, gradient, rounding_of(main), relabelled)


def _relabelling(first: int, far: float | None = None) -> Edit:
    """Give the rows from ``first`` on the next label that occurs, or if they are floats ``far``.

    A mark for "no label" stays.
    """

    def change(_: str, tensor: Any) -> Any:
        labels = dense_numpy(tensor)
        is_label = np.isfinite(labels) & ((labels >= 0) | (labels % 1 != 0))
        if not len(known := np.unique(labels[is_label])):
            return tensor
        others = known[(known.searchsorted(labels) + 1) % len(known)]
        if far is not None and labels.dtype.kind == "f" and len(known) > 2:
            others = np.full_like(labels, far)
        others = np.where(is_label, others, labels)
        return with_rows(tensor, np.arange(first, len(labels)), others[first:])

    return Edit(("labels",), change)
