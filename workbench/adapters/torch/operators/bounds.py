"""Fail on a GPU as on the CPU, where an id is out of range.

A GPU's kernel fails only after its call has returned. The error names no id, comes at some later
line, and leaves no tensor that can be read. So the ids are looked at before the kernel runs.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

from workbench.adapters.torch.model import moved
from workbench.adapters.torch.operators.call import Call, is_mask


def fail_as_on_the_cpu(op: Call, operator: Callable[..., Any], args: Any, kwargs: Any) -> None:
    """The CPU's own kernel judges ids that look wrong, and its error is the one raised."""
    looks_wrong = False
    with suppress(Exception):  # the operator will say what else is wrong with its arguments
        looks_wrong = op.first.is_cuda and any(
            bool(((ids < least) | (ids >= count)).any()) for ids, least, count in _ranges(op)
        )
    if looks_wrong:
        args, kwargs = moved([args, kwargs], "cpu")
        operator(*args, **kwargs)


def _ranges(op: Call) -> Iterator[tuple[Any, int, int]]:
    """Yield each tensor of ids, with the least that it may hold and the count of rows."""
    given: Mapping[str, Any] = op.args
    shape = op.first.shape
    if op.name == "nll_loss_forward":
        yield given["target"][given["target"] != given["ignore_index"]], 0, shape[-1]
    elif op.name.lstrip("_").startswith("embedding"):
        yield given["indices"], 0, shape[0]
    elif isinstance(given.get("indices"), list | tuple):
        ids = takewhile(lambda index: index is None or not is_mask(index), given["indices"])
        yield from ((one, -n, n) for one, n in zip(ids, shape, strict=False) if one is not None)
    elif "dim" in given and hasattr(given.get("index"), "shape"):
        yield given["index"], 0, shape[given["dim"]]
