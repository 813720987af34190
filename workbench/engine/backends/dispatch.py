"""Pick the back end for a draw. Numba and CuPy are imported only once they are picked."""

from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.request import WALKS, Request
from workbench.findings import Fix, WorkbenchError, one_of, refusal
from workbench.graph.core import Graph

if TYPE_CHECKING:
    from workbench.engine.backends.cuda.backend import CudaBackend

BACKENDS = ("auto", "numpy", "numba", "cupy")
NUMPY = ArrayBackend("numpy", np)

LARGE_GRAPH = 500_000
LARGE_DRAW = 5_000
"""``auto`` waits for a compiler only from this many edges in the graph, and in the draw."""


def pick_backend(
    name: str, graph: Graph, request: Request | None = None, able: Collection[str] = BACKENDS
) -> ArrayBackend:
    """Return the back end of that name, or refuse: only ``auto`` falls back to one ``able``."""
    if one_of("backend", name, BACKENDS) not in ("auto", *able) and request:
        raise _unavailable(name, f"it lacks the scheme {request.scheme!r}", None)
    if name == "auto" and "numba" not in able:
        return NUMPY
    match name:
        case "numba":
            return _numba()
        case "cupy":
            return on_gpu(graph)
        case "auto" if graph.gpu is not None and "cupy" in able:
            return on_gpu(graph)
        case "auto" if graph.num_edges >= LARGE_GRAPH and (request is None or _is_large(request)):
            return fastest_on_cpu()
    return NUMPY


def fastest_on_cpu() -> ArrayBackend:
    try:
        return _numba()
    except WorkbenchError:
        return NUMPY


def _is_large(request: Request) -> bool:
    """Whether a draw may touch many edges. One that reads whole rows may meet a hub."""
    reached = sum(len(seeds) for seeds in request.seeds.values())
    if request.scheme == WALKS:
        return reached * len(request.fanouts) >= LARGE_DRAW
    for fanouts in request.hops:
        if request.strategy != "uniform" or any(fanout < 0 for fanout in fanouts.values()):
            return True
        reached *= 1 + sum(fanouts.values())
    return reached >= LARGE_DRAW


@cache
def _numba() -> ArrayBackend:
    try:
        from workbench.engine.backends.cpu.backend import NumbaBackend
    except ImportError as error:
        install = Fix("Install a Numba that fits this NumPy", "pip install --upgrade numba")
        raise _unavailable("numba", "Numba cannot be imported", error, install) from error
    return NumbaBackend()


def on_gpu(graph: Graph) -> "CudaBackend":
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except ImportError as error:
        install = Fix("Install CuPy", 'pip install ".[cuda12]"  # or cuda13, in the checkout')
        raise _unavailable("cupy", "CuPy is not installed", error, install) from error
    except RuntimeError as error:
        raise _unavailable("cupy", "CuPy finds no usable GPU", error) from error
    _load_nvrtc()
    from workbench.engine.backends.cuda.backend import CudaBackend, first_mismatch

    engine = CudaBackend(cupy, graph)
    device = cupy.cuda.runtime.getDevice() if graph.gpu is None else graph.gpu
    if kind := first_mismatch(cupy, device, engine.dtype):
        reason = f"on this GPU, a small draw ({kind}) differs from the same draw on the CPU"
        report = Fix("Report it, with what this prints", "workbench doctor")
        raise _unavailable("cupy", reason, None, report)
    return engine


@cache
def _load_nvrtc() -> None:
    """CuPy 13 does not look for the compiler among pip's packages."""
    with suppress(ImportError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("nvrtc")


def _unavailable(name: str, reason: str, error: Exception | None, *fixes: Fix) -> WorkbenchError:
    other = "numpy" if name == "cupy" else "auto"  # which takes the GPU for a graph that is there
    return refusal(
        "backend-unavailable",
        f"The {name} back end cannot run: {reason}.",
        cause=str(error or ""),
        fixes=[Fix("Use a back end that can", f'backend="{other}"', {"backend": other}), *fixes],
        argument="backend",
    )
