"""Put the kernels' source together for given dtypes, and launch them."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from workbench.graph.counters import GOLDEN, MULTIPLIERS
from workbench.sampling.backends.choosing import LATE, TICKETS
from workbench.sampling.backends.logarithm import COEFFICIENTS, LN2, SQRT_HALF

OPTIONS = ("--std=c++17", "--fmad=false")
BLOCK = 128

USUAL_TYPES = {"Id": "int64", "Node": "int32", "Edge": "int32", "Rank": "int32", "Score": "float32"}
"""The dtypes of a batch's ids, and of the graph's neighbors, edge ids, time ranks and scores."""

_C_TYPES = {"int32": "int", "int64": "long long", "float32": "float", "float64": "double"}
_FILES = ("common.cuh", "uniform.cuh", "scored.cuh", "numbering.cuh")
_CONSTANTS = {
    "GOLDEN": f"{GOLDEN}ULL",
    "FIRST_MULTIPLIER": f"{MULTIPLIERS[0]}ULL",
    "SECOND_MULTIPLIER": f"{MULTIPLIERS[1]}ULL",
    "LN2": LN2.hex(),
    "SQRT_HALF": SQRT_HALF.hex(),
    "COEFFICIENTS": ", ".join(map(float.hex, COEFFICIENTS)),
    "LATE": LATE.hex(),
    "TICKETS": TICKETS.hex(),
}


def source(**types: Any) -> str:
    """Return all kernels as one text with no includes, so that CuPy's cache sees any edit."""
    named = {role: np.dtype(dtype).name for role, dtype in (USUAL_TYPES | types).items()}
    lines = [f"typedef {_C_TYPES[dtype]} {role};" for role, dtype in named.items()]
    lines += [f"#define {name} {value}" for name, value in _CONSTANTS.items()]
    return "\n".join(lines + [(files(__package__) / name).read_text("utf-8") for name in _FILES])


def launch(xp: Any, name: str, items: int, *arguments: Any, **types: Any) -> None:
    """Run a kernel with one thread for each item. A Python int is passed as an ``i64``."""
    if items:
        grid = (items + BLOCK - 1) // BLOCK
        typed = tuple(np.int64(a) if type(a) is int else a for a in (items, *arguments))
        _kernel(xp, name, **types)((grid,), (BLOCK,), typed)


@cache
def _kernel(xp: Any, name: str, **types: Any) -> Any:
    return _module(xp, source(**types)).get_function(name)


@cache
def _module(xp: Any, code: str) -> Any:
    return xp.RawModule(code=code, options=OPTIONS)
