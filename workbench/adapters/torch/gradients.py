"""Follow the gradient of one output back to a batch's tensors."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.adapters.torch.values import is_tensor
from workbench.graph.arrays import Array
from workbench.job.batch.tensors import as_matrix


def trace_gradient(tensor: Any) -> Any:
    if not (is_tensor(tensor) and tensor.is_floating_point() and "strided" in str(tensor.layout)):
        return None
    return tensor.detach().requires_grad_()


def gradient_sizes(
    output: Any, place: tuple[int, int], leaves: Sequence[Any]
) -> list[Array] | None:
    """No ``grad`` is written anywhere."""
    if not (leaves and getattr(output, "requires_grad", False)):
        return None
    torch = sys.modules["torch"]
    with torch.enable_grad():
        found = torch.autograd.grad(
            output.reshape(len(output), -1)[place], leaves, allow_unused=True
        )
    return [
        np.zeros(0) if g is None else as_matrix(g.abs().reshape(len(g), -1).sum(1))[:, 0]
        for g in found
    ]
