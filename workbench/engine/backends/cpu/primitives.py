"""What the kernels share: ``counters`` and ``logarithm`` for one number, and memory hints.

Numba recompiles a cached kernel only when that kernel's own file changes. After an edit here,
delete the ``__pycache__`` beside it.
"""

from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from workbench.engine.backends.logarithm import COEFFICIENTS, LN2, SQRT_HALF
from workbench.graph.arrays import Array
from workbench.graph.jit import Function
from workbench.graph.randomness import GOLDEN, MULTIPLIERS

u64 = np.uint64
"""An unsigned index spares the test for counting from the end."""

AHEAD = 128
"""How many items ahead a loop asks for memory that is likely to miss every cache."""

DAMAGED = "The graph's index points outside the graph. If it maps a store, that file is damaged."

_GOLDEN, _FIRST, _SECOND = map(u64, (GOLDEN, *MULTIPLIERS))


def inline(function: Function) -> Function:
    """Compile into the kernels that call it."""
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy"))


@inline
def fold(key: Any, counter: int) -> Any:
    key = (u64(counter) + u64(1)) * _GOLDEN + key
    key = (key ^ key >> u64(30)) * _FIRST
    key = (key ^ key >> u64(27)) * _SECOND
    return key ^ key >> u64(31)


@inline
def uniform(row_key: Any, slot: int) -> Any:
    """``row_key`` is ``fold(key, row)``."""
    return (np.float64(np.int64(fold(row_key, slot) >> u64(12))) + 0.5) * 2.0**-52


@inline
def below(bound: int, row_key: Any, slot: int) -> Any:
    return np.int64(uniform(row_key, slot) * np.float64(bound))


@inline
def log(x: float) -> Any:
    """Take ``frexp`` from the bits, which is exact for the normal numbers of ``uniform``."""
    bits = np.float64(x).view(np.int64)
    mantissa = np.int64(bits & (2**52 - 1) | 1022 << 52).view(np.float64)
    low = mantissa < SQRT_HALF
    mantissa, exponent = mantissa * 2.0 if low else mantissa, (bits >> 52) - 1022 - low
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square, series = s * s, 0.0
    for coefficient in COEFFICIENTS:
        series = series * square + coefficient
    return exponent * LN2 + 2.0 * s * series


@inline
def count_up_to(values: Array, low: int, high: int, limit: int) -> int:
    """Return the first place in the sorted ``values[low:high]`` that holds more than ``limit``."""
    size = high - low
    while size > 0:  # with no branch to mispredict
        half = size >> 1
        low += (size - half) * (values[u64(low + half)] <= limit)
        size = half
    return low


@inline
def whole_vectors(count: int) -> int:
    """Round a loop's length up, where doing a few items too many beats doing the last singly."""
    return (count + 7) & -8


def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading ``array[index]`` and go on. An index out of range is harmless.

    It loads into the second-level cache, which takes more requests at once than the first.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        read, level, is_data = map(cgutils.int32_t, (0, 2, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, read, level, is_data])
        return context.get_dummy_value()

    return numba.void(array, index), generate


prefetch = intrinsic(_prefetch)


@inline
def look_ahead(array: Array, places: Array, at: int) -> None:
    """Keep a loop that reads ``array[places[at]]`` from waiting for memory."""
    if at == 0:
        for coming in range(min(AHEAD, len(places))):
            prefetch(array, places[coming])
    if at + AHEAD < len(places):
        prefetch(array, places[u64(at + AHEAD)])
