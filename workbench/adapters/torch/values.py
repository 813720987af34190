"""What a tensor in the user's frame holds."""

from typing import Any

import numpy as np

from workbench.graph.arrays import Array
from workbench.graph.ids import dtype_name
from workbench.registry import is_a


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def is_sparse(value: Any) -> bool:
    return is_tensor(value) and "sparse" in str(value.layout)


def dtype_of(value: Any) -> str | None:
    typed = is_tensor(value) or type(value) is np.ndarray
    return dtype_name(value.dtype) if typed else None


def numbers(value: Any) -> Array | None:
    """Return a view of an array or of a dense tensor in main memory. A GPU is left alone."""
    if is_tensor(value) and value.device.type == "cpu" and not is_sparse(value):
        return None if dtype_of(value) == "bfloat16" else value.detach().numpy()
    if type(value) is list and value and all(type(item) is int for item in value):
        value = np.asarray(value)
    return value if type(value) is np.ndarray and value.dtype.kind in "biuf" else None
