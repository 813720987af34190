"""The kernels, compiled for given dtypes, and the structs that they take."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from workbench.engine.backends.choosing import LATE, SLACK, TICKETS
from workbench.engine.backends.logarithm import COEFFICIENTS, LN2, SQRT_HALF
from workbench.graph.randomness import GOLDEN, MULTIPLIERS

OPTIONS = ("--std=c++17", "--fmad=false")
BLOCK, WARP = 256, 32
MOST_BLOCKS = 2048
"""Enough to fill a large GPU twice. Past that, a thread takes several items."""

USUAL_TYPES = {"Id": "int64", "Node": "int32", "Edge": "int32", "Rank": "int32", "Score": "float32"}
"""The dtypes of a batch's ids, and of the graph's neighbors, edge ids, time ranks and scores."""

_C_TYPES = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}
_FILES = ("common.cuh", "rows.cuh", "scored.cuh", "numbering.cuh")
_CONSTANTS = {
    "BLOCK": BLOCK,
    "GOLDEN": f"{GOLDEN}ULL",
    "FIRST_MULTIPLIER": f"{MULTIPLIERS[0]}ULL",
    "SECOND_MULTIPLIER": f"{MULTIPLIERS[1]}ULL",
    "LN2": LN2.hex(),
    "SQRT_HALF": SQRT_HALF.hex(),
    "COEFFICIENTS": ", ".join(map(float.hex, COEFFICIENTS)),
    "LATE": LATE.hex(),
    "SLACK": SLACK.hex(),
    "TICKETS": TICKETS.hex(),
}


def source(**types: Any) -> str:
    """Return all kernels as one text with no includes, so that CuPy's cache sees any edit."""
    named = {role: np.dtype(dtype).name for role, dtype in (USUAL_TYPES | types).items()}
    lines = [f"typedef {_C_TYPES[dtype]} {role};" for role, dtype in named.items()]
    lines += [f"#define {name} {value}" for name, value in _CONSTANTS.items()]
    return "\n".join(lines + [(files(__package__) / name).read_text("utf-8") for name in _FILES])


@cache
def kernel(xp: Any, device: int, name: str, **types: Any) -> Any:
    """Return a kernel that is loaded on the current device, whose number is ``device``."""
    return _module(xp, device, source(**types)).get_function(name)


@cache
def _module(xp: Any, device: int, code: str) -> Any:
    return xp.RawModule(code=code, options=OPTIONS)


def grid_for(threads: int) -> tuple[int]:
    return (min(threads // BLOCK + 1, MOST_BLOCKS),)


def struct(name: str, **fields: Any) -> Any:
    """Fill in a struct of the source, with arrays and whole numbers. Any field left out is 0."""
    filled = np.zeros(1, _layout(name))  # CuPy passes an array of one item by value
    for field, value in fields.items():
        if value is not None:
            filled[field] = value if isinstance(value, int) else value.data.ptr
    return filled


@cache
def _layout(name: str) -> np.dtype[Any]:
    """Every field stands on a line of its own, and takes 8 bytes."""
    body = source().split(f"\nstruct {name} {{\n")[1].split("\n};")[0]
    return np.dtype([(field, np.int64) for field in re.findall(r"(?m)^  [\w *]+ (\w+);", body)])
