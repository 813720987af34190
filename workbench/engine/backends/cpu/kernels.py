"""The kernels of a hop, which choose slots of the index just as ``arrays`` chooses positions.

One that chooses takes a piece of the hop: the ``starts``, ``counts`` and ``indptr`` of some rows,
of which ``first_row`` is the first. ``slots`` is the whole hop's. A store's arrays are not read
when it opens, so whatever is used as an address is checked here.
"""

from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from workbench.engine.backends.arrays import COEFFICIENTS, LATE, LN2, SLACK, SQRT_HALF, TICKETS
from workbench.graph.arrays import Array
from workbench.graph.jit import Function, kernel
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
def _whole_vectors(count: int) -> int:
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


# Read the index: find each row's run of slots, and gather the slots chosen


@kernel
def find_runs(indptr: Array, num_slots: int, nodes: Array, starts: Array, counts: Array) -> None:
    for row in range(len(nodes)):
        look_ahead(indptr, nodes, row)
        node = u64(nodes[row])
        if node >= u64(len(indptr) - 1):
            raise IndexError(DAMAGED)
        start, end = indptr[node], indptr[node + u64(1)]
        if not 0 <= start <= end <= num_slots:
            raise IndexError(DAMAGED)
        starts[row], counts[row] = start, end - start


@kernel
def cut_at_times(ranks: Array, limits: Array, roots: Array, starts: Array, counts: Array) -> None:
    """Shorten each run to the edges early enough for its root. ``ranks`` is by slot."""
    for row in range(len(starts)):
        coming = min(row + AHEAD // 4, len(starts) - 1)
        for quarter in range(1, 4):
            prefetch(ranks, starts[coming] + counts[coming] * quarter // 4)
        start, latest = starts[row], limits[roots[row]] - 1
        counts[row] = count_up_to(ranks, start, start + counts[row], latest) - start


@kernel
def discount(excluded: Array, starts: Array, counts: Array) -> None:
    """Count each run's start and length without the excluded slots."""
    for row in range(len(starts)):
        last = starts[row] + counts[row] - 1
        before = count_up_to(excluded, 0, len(excluded), starts[row] - 1)
        if before < len(excluded) and excluded[before] <= last:
            counts[row] -= count_up_to(excluded, before, len(excluded), last) - before
        starts[row] -= before


@kernel
def step_over(gaps: Array, starts: Array, indptr: Array, slots: Array) -> None:
    """Turn slots counted without the excluded ones into slots of the index."""
    for row in range(len(starts)):
        before = count_up_to(gaps, 0, len(gaps), starts[row])
        for at in range(indptr[row], indptr[row + 1]):
            if before < len(gaps) and gaps[before] <= slots[at]:
                slots[at] += count_up_to(gaps, before, len(gaps), slots[at])
            else:
                slots[at] += before


@kernel
def sort_rows(indptr: Array, slots: Array) -> None:
    """Nearly all rows are short, and for those a call of ``sort`` costs more than the sorting."""
    for row in range(len(indptr) - 1):
        first, last = indptr[row], indptr[row + 1]
        if last - first > 32:
            slots[first:last].sort()
            continue
        for at in range(first + 1, last):
            slot = slots[at]
            while at > first and slots[at - 1] > slot:
                slots[at], at = slots[at - 1], at - 1
            slots[at] = slot


@kernel
def gather(all_neighbors: Array, all_edge_ids: Array, neighbors: Array, slots: Array) -> None:
    """Fill ``neighbors``, and replace each of ``slots`` by its edge id."""
    for at in range(len(slots)):
        look_ahead(all_neighbors, slots, at)
        look_ahead(all_edge_ids, slots, at)
        slot = u64(slots[at])
        neighbors[at], slots[at] = all_neighbors[slot], all_edge_ids[slot]


# Choose uniformly


LANES = 64
"""Rows that take each step of Floyd's method together, in vector registers."""

FEW = 64
"""Up to this fanout a roll is compared with every earlier choice; past it, choices are marked."""


@kernel
def count_taken(counts: Array, fanout: int, replaces: bool, indptr: Array) -> None:
    """Go on from ``indptr[0]``."""
    total = indptr[0]
    for row in range(len(counts)):
        total += fanout * (counts[row] > 0) if replaces else min(counts[row], fanout)
        indptr[row + 1] = total


@kernel
def with_replacement(
    starts: Array, counts: Array, indptr: Array, first_row: int, key: Any, slots: Array
) -> None:
    for row in range(len(starts)):
        row_key, at = fold(key, first_row + row), indptr[row]
        for step in range(indptr[row + 1] - at):
            slots[u64(at + step)] = starts[row] + below(counts[row], row_key, step)


@kernel
def without_replacement(
    starts: Array, counts: Array, indptr: Array, first_row: int, key: Any, slots: Array, fanout: int
) -> None:
    if fanout <= FEW:
        _floyd_in_lanes(starts, counts, indptr, first_row, key, slots, fanout)
        return
    for row in range(len(starts)):
        start, count, at = starts[row], counts[row], indptr[row]
        if count <= fanout:
            for position in range(count):
                slots[at + position] = start + position
            continue
        row_key, chosen = fold(key, first_row + row), np.zeros(count, np.bool_)
        for step in range(fanout):
            last = count - fanout + step
            roll = below(last + 1, row_key, step)
            position = last if chosen[roll] else roll
            chosen[position], slots[at + step] = True, start + position


@inline
def _floyd_in_lanes(
    starts: Array, counts: Array, indptr: Array, first_row: int, key: Any, slots: Array, fanout: int
) -> None:
    """A short row needs no branch: with no position to spare, step ``j`` can only take ``j``."""
    chosen, row_keys = np.empty((fanout, LANES), np.int64), np.empty(LANES, np.uint64)
    spare, rolls = np.zeros(LANES, np.int64), np.empty(LANES, np.int64)
    for first in range(0, len(starts), LANES):
        used = min(LANES, len(starts) - first)
        for lane in range(used):
            spare[lane] = max(counts[u64(first + lane)] - fanout, 0)
        for lane in range(LANES):
            row_keys[lane] = fold(key, first_row + first + lane)
        for step in range(fanout):
            for lane in range(LANES):
                rolls[lane] = below(spare[lane] + step + 1, row_keys[lane], step)
            for earlier in range(step):
                for lane in range(LANES):
                    repeats = chosen[earlier, lane] == rolls[lane]
                    rolls[lane] = spare[lane] + step if repeats else rolls[lane]
            for lane in range(LANES):
                chosen[step, lane] = rolls[lane]
        for lane in range(used):
            row = u64(first + lane)
            start, at = starts[row], indptr[row]
            for step in range(indptr[row + u64(1)] - at):
                slots[u64(at + step)] = start + chosen[step, lane]


# Choose by score. ``scores`` stands in the order of the index, so a row's are one run of memory.


ROWS_AHEAD = 4


@kernel
def reread(
    starts: Array, counts: Array, weights: Array, edge_ids: Array, scores: Array, gaps: Array
) -> bool:
    """Copy the rows' ``weights``, which are by edge id. Return whether all are chances."""
    are_valid = True
    for row in range(len(starts)):
        coming = min(row + ROWS_AHEAD, len(starts) - 1)
        prefetch(edge_ids, starts[coming])
        prefetch(scores, starts[coming])
        if not counts[row]:
            continue
        for slot in range(_slot(gaps, starts[row]), _slot(gaps, starts[row] + counts[row] - 1) + 1):
            scores[u64(slot)] = weight = weights[u64(edge_ids[u64(slot)])]
            are_valid &= (weight >= 0) & (weight < np.inf)
    return are_valid


@kernel
def count_positive(
    scores: Array, gaps: Array, starts: Array, counts: Array, enough: int, found: Array
) -> None:
    """Count each row's edges of weight above 0, stopping at ``enough``."""
    for row in range(len(starts)):
        look_ahead(scores, starts, row)
        positive = position = 0
        while position < counts[row] and positive < enough:
            positive += scores[_slot(gaps, starts[row] + position)] > 0
            position += 1
        found[row] = positive


@kernel
def highest(
    starts: Array, counts: Array, indptr: Array, slots: Array, scores: Array, gaps: Array
) -> None:
    """A score below all of a row's last few cannot win. In a row by time, that is nearly all."""
    keys, positions = _scratch(_longest(counts))
    for row in range(len(starts)):
        count, out = counts[row], slots[indptr[row] : indptr[row + 1]]
        if not len(out):
            continue
        _read_row(scores, gaps, starts, counts, row, keys)
        least, kept = np.inf, 0
        for position in range(count - len(out), count):
            least = min(least, keys[position])
        for position in range(count):
            score = keys[position]
            keys[u64(kept)], positions[u64(kept)] = -score, position
            kept += score >= least
        _select(keys, positions, kept, starts[row], out)


@kernel
def race(
    starts: Array,
    counts: Array,
    indptr: Array,
    first_row: int,
    key: Any,
    slots: Array,
    scores: Array,
    gaps: Array,
) -> None:
    """Time only the edges that may finish by a deadline, and extend it if too few of them did.

    ``-log(roll) >= 1 - roll``, which rules out most edges with no logarithm.
    """
    keys, positions = _scratch(_longest(counts))
    weights, rolls, speeds = np.empty(len(keys)), np.empty(len(keys)), np.ones(len(keys))
    for row in range(len(starts)):
        count, out = counts[row], slots[indptr[row] : indptr[row + 1]]
        if not len(out):
            continue
        _read_row(scores, gaps, starts, counts, row, weights)
        row_key = fold(key, first_row + row)
        for position in range(_whole_vectors(count)):
            rolls[position] = uniform(row_key, position)

        hoped = len(out) + 2.5 * np.sqrt(len(out)) + 2  # about this many finish by the deadline
        deadline = hoped / _rough_sum(weights, count) if count > hoped else np.inf
        for tries_left in range(2, -1, -1):
            if not (tries_left and 1e-200 < deadline < 1e200):
                deadline = np.inf
            runners, reach = 0, deadline * SLACK
            for position in range(count):
                positions[u64(runners)] = position
                runners += not 1 - rolls[position] > reach * weights[position]
            for runner in range(runners):
                at = u64(positions[runner])
                keys[runner], speeds[runner] = rolls[at], weights[at]
            for runner in range(_whole_vectors(runners)):
                keys[runner] = _race_key(speeds[runner], keys[runner])
            finished = 0
            for runner in range(runners):
                finished += keys[runner] <= deadline
            if finished >= len(out):
                break
            deadline *= 8
        for runner in range(runners if deadline == np.inf else 0):
            if keys[runner] > LATE and speeds[runner] > 0:
                distance = -log(rolls[positions[runner]])
                keys[runner] = np.sqrt(distance / (speeds[runner] * LATE)) * LATE
        _select(keys, positions, runners, starts[row], out)


@inline
def _race_key(weight: float, roll: float) -> Any:
    key = -log(roll) / weight
    return key if weight > 0 else np.inf


@numba.njit(fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def _rough_sum(values: Array, count: int) -> float:
    """Add in any order. The result sets how long a race takes, never who wins it."""
    total = 0.0
    for at in range(count):
        total += values[at]
    return total


@kernel
def raffle(
    starts: Array,
    counts: Array,
    indptr: Array,
    first_row: int,
    key: Any,
    slots: Array,
    scores: Array,
    gaps: Array,
) -> None:
    weights = np.empty(_longest(counts))
    sold, bits = np.empty(len(weights), np.int64), weights.view(np.int64)
    for row in range(len(starts)):
        count, out = counts[row], slots[indptr[row] : indptr[row + 1]]
        if not len(out):
            continue
        _read_row(scores, gaps, starts, counts, row, weights)
        # Weights from 0 up are in the order of their bits, whose maximum vectorizes.
        heaviest, total = np.int64(_longest(bits[:count])).view(np.float64), 0
        for position in range(count):
            sold[position] = np.ceil(weights[position] / heaviest * TICKETS)
        for position in range(count):
            sold[position] = total = total + sold[position]
        row_key = fold(key, first_row + row)
        for step in range(len(out)):
            ticket = min(below(total, row_key, step), total - 1)
            out[step] = starts[row] + count_up_to(sold, 0, count, ticket)


@inline
def _slot(gaps: Array, slot: int) -> int:
    return slot + count_up_to(gaps, 0, len(gaps), slot)


@inline
def _read_row(
    scores: Array, gaps: Array, starts: Array, counts: Array, row: int, values: Array
) -> None:
    coming = min(row + ROWS_AHEAD, len(starts) - 1)
    for position in range(0, min(counts[coming], 256) + 15, 16):
        prefetch(scores, starts[coming] + position)
    start, count = starts[row], counts[row]
    first = _slot(gaps, start)
    if _slot(gaps, start + count - 1) == first + count - 1:
        for position in range(count):
            values[position] = scores[u64(first + position)]
    else:
        for position in range(count):
            values[position] = scores[_slot(gaps, start + position)]


@inline
def _longest(counts: Array) -> int:
    longest = 0
    for row in range(len(counts)):
        longest = max(longest, counts[row])
    return longest


FEW_TO_SELECT = 32
"""Up to this many keys are ranked all against all, in vector registers and with no branch."""


@inline
def _scratch(longest: int) -> tuple[Array, Array]:
    """Return ``keys`` and ``positions`` for rows of up to that many keys."""
    return np.zeros(longest + FEW_TO_SELECT), np.empty(longest + FEW_TO_SELECT, np.int64)


@inline
def _select(keys: Array, positions: Array, count: int, start: int, out: Array) -> None:
    """Fill ``out`` with ``start`` plus the positions of the lowest of ``keys[:count]``.

    The lowest comes first, and ties go to the one that stands earlier.
    """
    if count > FEW_TO_SELECT:
        _by_heap(keys, positions, count, start, out)
        return
    for spare in range(count, _whole_vectors(count)):
        keys[spare] = np.inf
    for place in range(count):
        key, rank = keys[place], 0
        for other in range(_whole_vectors(count)):
            rank += _after(key, place, keys[other], other)
        positions[FEW_TO_SELECT + rank] = positions[place]
    for step in range(len(out)):
        out[step] = start + positions[FEW_TO_SELECT + step]


@kernel
def _by_heap(keys: Array, positions: Array, count: int, start: int, out: Array) -> None:
    """Keep the best so far at the front of the arrays, as a heap with the worst on top."""
    taken = len(out)
    for place in range(taken // 2 - 1, -1, -1):
        _sink(keys, positions, taken, place, keys[place], positions[place])
    for place in range(taken, count):
        if keys[place] < keys[0]:
            _sink(keys, positions, taken, 0, keys[place], positions[place])
    for size in range(taken - 1, -1, -1):
        out[size] = start + positions[0]
        _sink(keys, positions, size, 0, keys[size], positions[size])


@inline
def _sink(keys: Array, positions: Array, size: int, place: int, key: float, position: int) -> None:
    while 2 * place + 1 < size:
        child, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child += _after(keys[right], positions[right], keys[child], positions[child])
        if _after(key, position, keys[child], positions[child]):
            break
        keys[place], positions[place], place = keys[child], positions[child], child
    keys[place], positions[place] = key, position


@inline
def _after(key: float, position: int, other_key: float, other_position: int) -> bool:
    return (key > other_key) | (key == other_key) & (position > other_position)
