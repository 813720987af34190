"""How the threads of a kernel wait for each other: by the first number of an array of int64.

What a thread wrote before a ``store`` is seen by the thread that then loads or swaps that number.
"""

import ctypes
import sys
from typing import Any

import numba
from llvmlite import binding
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, arguments[0]).data


def _load(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return numba.int64(array), generate


def _store(context: Any, array: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.atomic_rmw("xchg", address, arguments[1], "release")
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate


def _swap(context: Any, array: Any, expected: Any, value: Any) -> Any:
    """Store the value if the number is as expected, and return whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(address, *arguments[1:], "acquire"), 1)

    return numba.boolean(array, numba.int64, numba.int64), generate


load, store, swap = map(intrinsic, (_load, _store, _swap))

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("workbench_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
give_way = numba.types.ExternalFunction("workbench_yield", numba.int32())
"""Let another thread have this core. The one that is waited for may share it."""
