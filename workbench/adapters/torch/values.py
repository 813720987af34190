"""What a tensor in the user's frame holds."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.errors import crash
from workbench.findings.words import listing
from workbench.graph.arrays import Array
from workbench.graph.ids import dtype_name
from workbench.registry import is_a
from workbench.usercode.values import attribute

MOST_FROM_GPU = 2**24
_LAZY = "UninitializedParameter"
_SIZES = (
    *("in_features", "out_features", "in_channels", "out_channels"),
    *("num_embeddings", "embedding_dim"),
)


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def is_sparse(value: Any) -> bool:
    return is_tensor(value) and "sparse" in str(value.layout)


def dtype_of(value: Any) -> str | None:
    typed = is_tensor(value) or type(value) is np.ndarray
    return dtype_name(value.dtype) if typed else None


def is_distributed() -> bool:
    ranks = sys.modules["torch"].distributed
    return bool(ranks.is_available() and ranks.is_initialized())


def _is_near(tensor: Any) -> bool:
    """A GPU that several ranks share their work with may be waiting for one that has crashed."""
    return tensor.is_cuda and tensor.numel() <= MOST_FROM_GPU and not is_distributed()


def numbers(value: Any) -> Array | None:
    """Return the values of an array or of a dense tensor, if they can be read."""
    if is_tensor(value) and not is_sparse(value) and dtype_of(value) != "bfloat16":
        with suppress(RuntimeError):  # a GPU that has failed gives nothing back
            return value.detach().cpu().numpy() if value.is_cpu or _is_near(value) else None
    if type(value) is list and value and all(type(item) is int for item in value):
        value = np.asarray(value)
    return value if type(value) is np.ndarray and value.dtype.kind in "biuf" else None


def describe(value: Any) -> str | None:
    if is_tensor(value):
        kind = f"{type(value).__name__} {tuple(value.shape)} {dtype_of(value)} on {value.device}"
        if is_sparse(value):
            return f"{kind}, {str(value.layout).removeprefix('torch.')}"
        kind += "" if value.is_contiguous() else ", not contiguous"
        return kind + crash.value_range(numbers(value))
    if is_a(value, "torch", "Module"):
        weights = [weight for weight in value.parameters() if not is_a(weight, "torch", _LAZY)]
        kinds = dict.fromkeys(f"{dtype_of(weight)} on {weight.device}" for weight in weights)
        sizes = [f"{name}={size}" for name in _SIZES if (size := vars(value).get(name))]
        name = type(value).__name__ + (f"({', '.join(sizes)})" if sizes else "")
        return f"{name}, with weights of {listing(kinds)}" if kinds else name
    if is_a(value, "torch", "DataLoader"):
        held = (attribute(value, name) for name in ("data", "graph", "dataset"))
        source = next(source for source in held if source is not None)
        return f"{type(value).__name__} over {crash.describe(source)}"
    return None


def devices_of(value: Any) -> set[str]:
    """Return where a tensor, a module's weights or a DGL graph lie."""
    if is_a(value, "torch", "Module"):
        return {str(weight.device) for weight in value.parameters()}
    is_placed = (is_tensor(value) and value.ndim) or is_a(value, "dgl", "DGLGraph")
    return {str(value.device)} if is_placed else set()
