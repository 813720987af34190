"""A draw's launches and buffers, made once and used for every draw of the same shape.

A draw on a GPU is bound by launches and by waits, and not by arithmetic. So sizes stay on the
device, buffers have room for seeds times fanouts, and all hops are replayed as one CUDA graph.
The host waits once, for the sizes. Only a hop that has no such bound, or too large a one, waits
for its own size, and a draw with such a hop is planned anew each time.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from workbench.engine.backends.arrays import COEFFICIENTS, LATE, LN2, SLACK, SQRT_HALF, TICKETS
from workbench.engine.batch import Empty
from workbench.graph.arrays import is_on_gpu
from workbench.graph.randomness import GOLDEN, MULTIPLIERS

Piece = tuple[Any, int]
"""A buffer, and how many of its values are meant."""


class Given(NamedTuple):
    """All that may differ between the draws of one plan."""

    numbers: Mapping[Hashable, int]
    arrays: Mapping[Hashable, Any]

    @property
    def rooms(self) -> dict[Hashable, int]:
        """Each array's length, rounded up to a power of two so that few plans serve an epoch."""
        return {name: 1 << (len(array) - 1).bit_length() for name, array in self.arrays.items()}


class Size(NamedTuple):
    """A number that is known on the device. The host knows only the ``most`` that it can be."""

    place: int
    most: int


class LaunchPlan:
    """Each launch runs at once, and is noted for ``replay``.

    One array goes to the device and back. It holds the sizes, and after them the given arrays.
    """

    def __init__(self, xp: Any, dtype: Any, given: Given, most_sizes: int) -> None:
        self.xp, self.is_replayable = xp, True
        self.types: dict[str, Any] = {"Id": np.dtype(dtype)}
        """The dtypes that the next launches are compiled for."""
        self._launches: list[tuple[Any, tuple[int], tuple[Any, ...]]] = []
        self._kept: list[Any] = []
        self._captured: Any = None

        self._num_sizes, rooms = 0, given.rooms
        self.zero, self.fault = self.size(0), self.size(1)
        self.given = {name: self.size(0) for name in given.numbers}
        self.given |= {name: self.size(room) for name, room in rooms.items()}
        """Each given number, and the length of each given array."""
        start = num_sizes = self._num_sizes + most_sizes
        self._spans = {name: slice(start, start := start + room) for name, room in rooms.items()}
        self._staged, self._shared = np.zeros(start, np.int64), self.empty(start, np.int64)
        self._sizes = self._shared[:num_sizes]
        self._write(given)

    # Planning

    def size(self, most: int) -> Size:
        self._num_sizes += 1
        return Size(self._num_sizes - 1, most)

    def pointer(self, size: Size) -> Any:
        return self._sizes[size.place : size.place + 1]

    def given_array(self, name: Hashable) -> Any | None:
        return self._shared[self._spans[name]] if name in self._spans else None

    def empty(self, length: int, dtype: Any = None) -> Any:
        """CuPy gives an empty array no address, which a kernel would take for no array."""
        return self.keep(self.xp.empty(max(length, 1), dtype=dtype or self.types["Id"]))

    def keep(self, array: Any) -> Any:
        """A struct holds only the address of an array, so the plan holds the array."""
        self._kept.append(array)
        return array

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """A ``Size`` is passed by its address, and None as a null pointer."""
        passed = tuple(self.pointer(one) if isinstance(one, Size) else one for one in arguments)
        kernel, grid = self._kernel(name), _grid_for(threads)
        kernel(grid, (BLOCK,), passed)
        self._launches.append((kernel, grid, passed))

    def _kernel(self, name: str) -> Any:
        return kernel(self.xp, self.xp.cuda.runtime.getDevice(), name, **self.types)

    # Drawing

    def replay(self, given: Given) -> None:
        self._write(given)
        self._captured = self._captured or self._capture()
        self._captured.launch(self.xp.cuda.get_current_stream())

    def _capture(self) -> Any:
        with self.xp.cuda.Stream(non_blocking=True) as recorder:
            recorder.begin_capture()
            try:
                for kernel, grid, arguments in self._launches:
                    kernel(grid, (BLOCK,), arguments)
            finally:
                captured = recorder.end_capture()
        return captured

    def _write(self, given: Given) -> None:
        staged, from_gpu = self._staged, []
        for name, number in given.numbers.items():
            staged[self.given[name].place] = number
        for name, array in given.arrays.items():
            staged[self.given[name].place], start = len(array), self._spans[name].start
            if is_on_gpu(array):
                from_gpu.append((slice(start, start + len(array)), array))
            else:
                staged[start : start + len(array)] = array
        self._shared.set(staged)
        for span, array in from_gpu:
            self._shared[span] = array

    def read_sizes(self) -> None:
        """The one place where the host waits."""
        self._known: list[int] = self._sizes.get().tolist()

    def __getitem__(self, size: Size) -> int:
        """Return what a size had come to when the sizes were last read."""
        return self._known[size.place]

    @contextmanager
    def copying(self, empty: Empty) -> Iterator[Callable[..., Any]]:
        """Give a function that makes an array of pieces, flat or in rows. One launch fills all."""
        moves: list[int] = []
        itemsize = self.types["Id"].itemsize

        def copy(*rows: Sequence[Piece]) -> Any:
            width = sum([count for _, count in rows[0]])
            result, to = empty(width) if len(rows) == 1 else empty(len(rows), width)
            for buffer, count in chain(*rows):
                moves.extend((buffer.data.ptr, to, count))
                to += count * itemsize
            return result

        yield copy
        listed = self.xp.empty(len(moves), dtype=np.int64)
        listed.set(np.array(moves, np.int64))
        kernel, grid = self._kernel("copy_pieces"), _grid_for(max(moves[2::3]))
        kernel(grid, (BLOCK,), (listed, np.int64(len(moves) // 3)))


# The kernels, compiled for given dtypes, and the structs that they take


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


def _grid_for(threads: int) -> tuple[int]:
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
