"""Times are integers, floats or dates, and are compared exactly whatever their dtypes."""

from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from workbench.findings import refusal
from workbench.graph.arrays import Array, frozen
from workbench.graph.attributes import read_column
from workbench.graph.ids import cast_ids


def read_times(values: Any, length: int, argument: str) -> Array:
    """Return one int64, float64 or datetime64 for each of ``length`` items."""
    times = read_column(values, length, argument)
    if times.dtype == object and all(isinstance(time, date | str) for time in times.flat):
        try:
            times = np.array([_as_date(time) for time in times.flat], dtype="datetime64")
        except ValueError as error:
            message = f"{argument} holds text that is no ISO date ({error})."
            raise refusal("invalid-times", message, argument=argument) from None
    if not length and times.dtype.kind != "f":
        return frozen(np.empty(0, times.dtype if np.can_cast("M8[D]", times.dtype) else np.int64))
    if times.ndim != 1 or times.dtype.kind not in "iufM":
        raise refusal(
            "invalid-times",
            f"{argument} is {times.dtype} of shape {times.shape}, "
            "but must be a flat list of integers, floats or dates.",
            argument=argument,
        )
    if times.dtype.kind in "iu":
        return frozen(cast_ids(times, np.dtype(np.int64), argument))
    return frozen(times, np.float64 if times.dtype.kind == "f" else None)


def _as_date(time: date | str) -> np.datetime64:
    if hasattr(time, "to_datetime64"):  # pandas, which keeps nanoseconds
        return time.to_datetime64()
    if isinstance(time, str):
        if time.lstrip("-").isdecimal():
            raise ValueError(repr(time))  # NumPy would read it as a year
        return parse_date(time)
    if isinstance(time, datetime) and time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(time)


def parse_date(text: str) -> np.datetime64:
    """A missing date needs a unit too. It gets the coarsest, which leaves other dates theirs."""
    return np.datetime64("NaT", "Y") if text.lower() in ("", "nat") else np.datetime64(text)


def no_time(times: Array) -> object:
    """Return what stands in for a time in padding."""
    return "NaT" if times.dtype.kind == "M" else 0


def compare_times(left: Array, right: Array) -> Array:
    """Return -1, 0 or 1 as ``left`` is before, at or after ``right``. NaN is after everything.

    NumPy would round an int64 to compare it with a float, and overflow a far date in nanoseconds.

    >>> compare_times(np.array([2**53 + 1]), np.array([2.0**53])).tolist()
    [1]
    """
    kinds = left.dtype.kind + right.dtype.kind
    if kinds.count("M") == 1:
        raise refusal(
            "invalid-times",
            f"Times of dtype {left.dtype} cannot be compared with times of dtype {right.dtype}.",
            cause="One side holds dates and the other plain numbers, whose unit is unknown.",
            argument="seed_times",
        )
    if kinds == "if":
        rounded = left.astype(np.float64)
        whole = np.where(np.abs(right) < 2.0**63, right, -(2.0**63)).astype(np.int64)
        tie = np.where(right >= 2.0**63, -1, _order(left, whole))
        return np.where(rounded == right, tie, _order(rounded, right))
    if kinds == "fi":
        return -compare_times(right, left)
    if kinds == "MM" and left.dtype != right.dtype:
        if np.can_cast(left.dtype, right.dtype):
            return -compare_times(right, left)
        floor = left.astype(right.dtype)  # into the coarser unit, which cannot overflow
        return np.where(floor == right, _order(left, floor), _order(floor, right))
    return _order(left, right)


def _order(left: Array, right: Array) -> Array:
    return np.select([left == right, (left < right) | (right != right)], [0, -1], 1)


def just_before(times: Array) -> Array:
    """Return the latest times that are earlier than these.

    >>> just_before(np.array([9, 5])).tolist()
    [8, 4]
    >>> just_before(np.array(["2024-03-01"], "M8[D]")).astype(str).tolist()
    ['2024-02-29']
    """
    if times.dtype.kind == "M":
        return times - np.ones(1, times.dtype.str.replace("M8", "m8"))
    return np.nextafter(times, -np.inf) if times.dtype.kind == "f" else times - 1
