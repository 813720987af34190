"""Walk and run a MindSpore dataset without changing it.

``children`` holds a dataset's inputs, and ``parent`` a weak reference to each consumer it ever had.
Its getters write caches and a failed build clears ``parent``, so only copies are ever run.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from workbench.registry import is_a

_BATCHING = ("BatchDataset", "PaddedBatchDataset", "BucketBatchByLengthDataset")


def upstream(dataset: Any) -> list[Any]:
    """Return every dataset that feeds this one, each after its inputs, and then this one."""
    found = {id(node): node for child in dataset.children for node in upstream(child)}
    return [*found.values(), dataset]


def consumers(dataset: Any) -> list[Any]:
    """Return each consumer that a dataset ever had; None for one that is gone."""
    return [reference() for reference in dataset.parent]


def batches(dataset: Any) -> bool:
    return is_a(dataset, "mindspore", *_BATCHING) or getattr(dataset, "has_batch_sampler", False)


def call_of(dataset: Any) -> tuple[str, str]:
    """Return the name and the main argument of the call that made a dataset."""
    name = type(dataset).__name__
    if not dataset.children:
        source = getattr(dataset, "source", None)
        return name, _name(source) if not is_a(source, "mindspore") and source is not None else ""
    name = re.sub("(?<=.)(?=[A-Z])", "_", name.removesuffix("Dataset")).lower()
    if name == "map":
        return name, ", ".join(map(_name, dataset.operations))
    settings = ("batch_size", "buffer_size", "count", "columns")
    argument = next((vars(dataset)[key] for key in settings if key in vars(dataset)), "")
    return "device_que" if name == "transfer" else name, str(argument)


def _name(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__)).strip("<>")


def python_source(dataset: Any) -> Any:
    """Return the object that a ``GeneratorDataset`` reads; None for any other dataset."""
    if not is_a(dataset, "mindspore", "GeneratorDataset"):
        return None
    if is_a(dataset.source, "mindspore", "_GeneratorWrapper"):  # MindSpore replays a generator
        return lambda: copy.copy(dataset.source.generator)
    return dataset.source


def values_of(row: Any) -> tuple[Any, ...]:
    """Split a source's row into columns as MindSpore does: a list is several, an array one."""
    lone = isinstance(row, str | bytes | dict | np.ndarray) or is_a(row, "mindspore")
    return (row,) if lone or not hasattr(row, "__iter__") else tuple(row)


def read(dataset: Any, count: int, sources: Mapping[int, Any]) -> Iterator[dict[str, Any]]:
    """Yield up to ``count`` rows of a copy. ``sources`` replaces Python sources, by ``id``."""
    rows = _fresh_tree(dataset, sources).create_dict_iterator(num_epochs=1, output_numpy=True)
    try:
        yield from islice(rows, count)
    finally:
        rows.stop()


def _fresh_tree(dataset: Any, sources: Mapping[int, Any]) -> Any:
    """Copy a pipeline as a true tree, which remembers no consumers and starts no processes."""
    copied = copy.copy(dataset)
    copied.parent, copied.children = [], [_fresh_tree(child, sources) for child in dataset.children]
    copied.num_parallel_workers, copied.python_multiprocessing = 1, False
    if "datasets" in vars(copied):  # concat keeps a second list of its inputs
        copied.datasets = copied.children
    if id(dataset) in sources:
        copied.source = sources[id(dataset)]
    return copied


def reason(error: Exception) -> str:
    """Return the heart of one of MindSpore's errors, without its banners and C++ locations."""
    lines = [line.strip() for line in str(error).split("- C++ Call Stack")[0].splitlines()]
    return " ".join(line for line in lines if line and not line.startswith("-"))
