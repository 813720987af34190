"""Tensors as the engine's arrays and back: NumPy's on the host, and CuPy's on a GPU.

Where a framework hands out memory of torch's own, so do we, and the engine only fills it in. Such
a tensor can be resized, saved and shared like any other.
"""

import ctypes
import importlib.util
import logging
import mmap
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from workbench.graph.arrays import Array, frozen, is_on_gpu
from workbench.io.frameworks import dense_numpy, unwrapped

HUGE_PAGE = 2**21


def usable_gpu(device: Any) -> int | None:
    """Return the number of a device, if it is a GPU that the engine can draw on."""
    return device.index if device.type == "cuda" and _has_cupy() else None


def gpu_of(holder: Any) -> int | None:
    """Return the usable GPU that a tensor or a DGL graph is on."""
    device = getattr(holder, "device", None)
    return usable_gpu(device) if isinstance(device, torch.device) else None


@cache
def torch_device(gpu: int) -> Any:
    return torch.device("cuda", gpu)


@cache
def _has_cupy() -> bool:
    if not (found := importlib.util.find_spec("cupy") is not None):
        logging.getLogger("workbench").warning(
            "The graph is on a GPU, but is drawn on the CPU. Install CuPy to draw it there."
        )
    return found


def on_torchs_stream(gpu: int | None) -> AbstractContextManager[None]:
    """Have CuPy work on that GPU, in turn with torch's own work. For None, do nothing."""
    return nullcontext() if gpu is None else _in_turn(gpu)


@contextmanager
def _in_turn(gpu: int) -> Iterator[None]:
    import cupy

    with cupy.cuda.Device(gpu), _stream(cupy, gpu, torch.cuda.current_stream(gpu).cuda_stream):
        yield


@cache
def _stream(cupy: Any, gpu: int, handle: int) -> Any:
    if not handle:
        return cupy.cuda.Stream.null
    if not hasattr(cupy.cuda.Stream, "from_external"):  # before CuPy 14
        return cupy.cuda.ExternalStream(handle, gpu)
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def shared(tensor: Any, gpu: int | None) -> Array:
    """Return an array on that GPU or on the host. If the tensor is there, it is no copy."""
    if gpu is None:
        return frozen(dense_numpy(tensor))
    import cupy

    return cupy.from_dlpack(torch.as_tensor(unwrapped(tensor)).detach().to(torch_device(gpu)))


def tensor_of(array: Any, dtype: Any) -> Any:
    """Return a copy, where the array is."""
    if is_on_gpu(array):
        return torch.from_dlpack(array).to(dtype, copy=True)
    tensor, values = empty(*array.shape, dtype=dtype)
    values[:] = array
    return tensor


def lent(array: Any) -> Any:
    """Return a GPU's array as a tensor, which is no copy if torch works on CuPy's stream.

    Else CuPy could use the memory again while torch's stream has yet to read it.
    """
    import cupy

    tensor, own = torch.from_dlpack(array), cupy.cuda.get_current_stream().ptr
    if tensor.is_cuda and torch.cuda.current_stream(tensor.device).cuda_stream != own:
        cupy.from_dlpack(tensor := tensor.clone())  # by which CuPy's stream waits for the copy
    return tensor


def handed_over(array: Any, dtype: Any) -> Any:
    """Return an array that nothing else will use. A GPU's is copied, since streams differ."""
    return tensor_of(array, dtype) if is_on_gpu(array) else torch.from_numpy(array).to(dtype)


def empty(*shape: int, dtype: Any) -> tuple[Any, Array]:
    """Return a new tensor on the host, and an array by which to fill it in."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if (size := tensor.numel() * tensor.element_size()) >= 2 * HUGE_PAGE:
        _ask_for_huge_pages(tensor.data_ptr(), size)
    return tensor, as_integers(tensor)


def empty_on_gpu(gpu: int, *shape: int, dtype: Any) -> tuple[Any, int]:
    """Return a new tensor, and the address at which to fill it in."""
    tensor = torch.empty(shape, dtype=dtype, device=torch_device(gpu))
    return tensor, tensor.data_ptr()


def as_integers(tensor: Any) -> Array:
    """View a contiguous tensor's bits. ``numpy()`` would forbid it to be resized ever after."""
    view = {"shape": tuple(tensor.shape), "typestr": f"i{tensor.element_size()}", "version": 3}
    view["data"] = tensor.data_ptr() or _NOWHERE.ctypes.data, False
    return np.asarray(SimpleNamespace(__array_interface__=view, owner=tensor))


_NOWHERE = np.empty(1)


def _ask_for_huge_pages(address: int, size: int) -> None:
    """As NumPy does. Without them, most of a large gather's time goes to page faults."""
    if sys.platform == "linux":
        skipped = -address % mmap.PAGESIZE
        span = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        _libc().madvise(*span, mmap.MADV_HUGEPAGE)


@cache
def _libc() -> Any:
    return ctypes.CDLL(None)
