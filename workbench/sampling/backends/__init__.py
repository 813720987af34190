"""Where a draw runs. Every back end returns exactly the same batch."""

import numpy as np

from workbench.findings import Fix, WorkbenchError, one_of, refusal
from workbench.graph import Graph
from workbench.sampling.backends.arrays import ArrayBackend

BACKENDS = ("auto", "numpy", "cupy")
NUMPY = ArrayBackend("numpy", np)


def pick_backend(name: str, graph: Graph) -> ArrayBackend:
    """Return the back end of that name, or refuse: there is no silent fallback."""
    if one_of("backend", name, BACKENDS) != "cupy":
        return NUMPY
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except ImportError as error:
        install = Fix("Install CuPy", 'pip install ".[cuda12]"  # or cuda13, in the checkout')
        raise _unavailable("CuPy is not installed", error, install) from error
    except RuntimeError as error:
        raise _unavailable("CuPy finds no usable GPU", error) from error
    return ArrayBackend("cupy", cupy)


def _unavailable(reason: str, error: Exception, *fixes: Fix) -> WorkbenchError:
    return refusal(
        "backend-unavailable",
        f"The cupy back end cannot run: {reason}.",
        cause=str(error),
        fixes=[Fix("Sample on the CPU", 'backend="auto"', {"backend": "auto"}), *fixes],
        argument="backend",
    )
