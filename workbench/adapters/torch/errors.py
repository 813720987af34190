"""The errors of torch that ``explain`` knows."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from workbench.adapters.torch import sparse_errors
from workbench.adapters.torch.index_errors import (
    OUT_OF_RANGE,
    ROW_PATTERNS,
    index_operand,
    not_integer,
    out_of_range,
    row_mismatch,
)
from workbench.adapters.torch.values import describe, devices_of, dtype_of, is_tensor, numbers
from workbench.errors.crash import Describer
from workbench.errors.rules import ANY_ERROR, ID, RAGGED_CAUSE, Clue, Errors, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import listing, plural
from workbench.registry import is_a
from workbench.usercode.syntax import Spot, first_call
from workbench.usercode.values import attribute

# Features and labels of a dtype that a layer or a loss refuses


_DTYPES = {
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
}
_CASTS = {"float64": "double", "float32": "float", "float16": "half", "int64": "long"}
_GIVEN, _WANTED = r"(c10::)?(?P<given>\w+)", r"(c10::)?(?P<wanted>\w+)"


def _dtypes(clue: Clue) -> tuple[str, str]:
    given, wanted = (clue.get(name).lower() or "long" for name in ("given", "wanted"))
    return _DTYPES.get(given, given), _DTYPES.get(wanted, wanted)


def _mismatch(clue: Clue, spot: Spot | None, otherwise: str, taker: str, cause: str) -> Diagnostic:
    given, wanted = _dtypes(clue)
    spot = spot if spot and dtype_of(clue.program.value(spot)) == given else None
    label = f"Cast it to {wanted}"
    cast = f".{_CASTS.get(wanted, wanted)}()"
    fix = Fix(f"{label}, with {cast}")
    if spot:
        fix = clue.substitute(label, spot, f"{spot.operand}{cast}")
    message = f"{quoted(spot, otherwise)} is {given}, but {taker} {wanted}."
    return clue.finding("data-dtype", message, cause, [fix], at=spot, details={"dtype": given})


def _is_edge_list(value: Any) -> bool:
    return dtype_of(value) == "int64" and value.ndim == 2 and len(value) == 2


def _feature_dtype(clue: Clue) -> Iterator[Diagnostic]:
    given, _ = _dtypes(clue)
    cause = "A layer does not cast its input, and its weights are float32 by default."
    if given == "float64":
        cause += " NumPy and pandas make float64."
    spot = clue.operand(lambda value: dtype_of(value) == given and not _is_edge_list(value))
    yield _mismatch(clue, spot, "One matrix of a product", "what it is multiplied by is", cause)


def _label_dtype(clue: Clue) -> Iterator[Diagnostic]:
    """Other functions use the same words of their indices."""
    frames = " ".join(f"{frame.function} {frame.text}" for frame in clue.failure.frames)
    if any(word in f"{frames} {clue.match[0]}" for word in ("cross_entropy", "nll_loss")):
        cause = "cross_entropy and nll_loss take classes only as int64."
        labels = clue.passed_as("target")
        yield _mismatch(clue, labels, "The tensor of labels", "the loss takes", cause)


def _label_range(clue: Clue) -> Iterator[Diagnostic]:
    labels, output = numbers(clue.received("target")), clue.received("input")
    if labels is not None and is_tensor(output) and output.ndim > 1:
        name, classes = quoted(clue.passed_as("target"), "The labels"), output.shape[1]
        fixes = [Fix(f"Give the last layer {labels.max() + 1} outputs, or number the classes anew")]
        if (label := int(clue.get("id"))) < 0:
            fixes = [Fix("If it marks a missing label, leave those out", f"ignore_index={label}")]
        yield clue.finding(
            "id-out-of-range",
            f"{name} holds the class {label}, but the output has {plural(classes, 'column')}.",
            "Each label picks one of the output's columns, which count from 0.",
            fixes,
        )


def _target_dtype(clue: Clue) -> Iterator[Diagnostic]:
    cause = "Regression and binary losses need a target of the output's own dtype."
    yield _mismatch(clue, clue.passed_as("target"), "The target", "the output is", cause)


def _binary_dtype(clue: Clue) -> Iterator[Diagnostic]:
    if any("binary_cross_entropy" in frame.function for frame in clue.failure.frames):
        yield from _target_dtype(clue)


def _half_overflow(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "data-dtype",
        "A constant is too large for float16, whose values end at 65,504.",
        "Masks are often filled with a number such as -1e9.",
        [Fix("Use the dtype's own limit", "torch.finfo(x.dtype).min")],
    )


# Indices, batches and workers


def _float_index(clue: Clue) -> Iterator[Diagnostic]:
    yield not_integer(clue, index_operand(clue), "index")


def _index_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    """A plain number in brackets, as in ``x[:, 5]``, need not be any node's id."""
    spot, failing = index_operand(clue), clue.program.failing
    if clue.is_live and failing and failing.is_a(ast.Subscript):
        keys = [clue.program.value(key) for key in failing.at(failing.node.slice).within()]
        if type(clue.program.value(spot) if spot else keys[-1]) is int:
            return
    yield out_of_range(clue, spot)


def _two_devices(clue: Clue) -> Iterator[Diagnostic]:
    names = defaultdict(list)
    for name, value in clue.values.items():
        for device in devices_of(value):
            names[device].append(f"`{name}`")
    if len(names) > 1 or not clue.is_live:
        where = "; ".join(f"on {device}, {listing(held)}" for device, held in names.items())
        yield clue.finding(
            "device-mismatch",
            f"Tensors on two devices met: {where}." if where else "Tensors on two devices met.",
            "A loader yields its batches where the graph lies. Unlike a module's, a tensor's "
            ".to() returns a copy, which must be kept.",
            [Fix("Move each to the model's device", "batch = batch.to(device)")],
        )


def _ragged(clue: Clue) -> Iterator[Diagnostic]:
    message = "Two rows of one batch have different lengths."
    if clue.get("first"):
        rows = f"Rows {clue.get('row')} and {clue.get('other')} of one batch"
        message = f"{rows} have the shapes {clue.get('first')} and {clue.get('second')}."
    loader = first_call(clue.program.inputs, "DataLoader")
    label = "Keep each batch as a list of rows"
    fixes = [Fix(label, "DataLoader(..., collate_fn=list)")]
    if loader and loader.argument(99, "collate_fn"):
        loader, fixes = None, []
    elif loader:
        fixes = [clue.substitute(label, loader, loader.with_keyword("collate_fn", "list"))]
    pad = Fix("Pad in a collate_fn with torch.nn.utils.rnn.pad_sequence, and not with a real id")
    yield clue.finding("ragged-batch", message, RAGGED_CAUSE, [*fixes, pad], at=loader)


def _ragged_in_worker(clue: Clue) -> Iterator[Diagnostic]:
    """A worker sizes a batch's shared memory by its rows, and shapes it by the first."""
    if any(frame.path.endswith("/collate.py") for frame in clue.failure.library_frames):
        yield from _ragged(clue)


def _one_graph(clue: Clue) -> Iterator[Diagnostic]:
    owners = [frame.variables.get("self") for frame in clue.failure.library_frames]
    given = [attribute(owner, name) for owner in owners for name in ("dataset", "data_source")]
    graphs = [one for one in given if is_a(one, "torch_geometric", "Data", "HeteroData")]
    if graphs or any(is_a(one, "dgl", "DGLGraph") for one in given):
        sampler = (
            "NeighborLoader(data, ...)" if graphs else "dgl.dataloading.DataLoader(graph, ...)"
        )
        yield clue.finding(
            "invalid-argument",
            "A loader was given one graph, but takes a list of graphs.",
            "It asks for the items 0, 1, 2 and so on, and joins those graphs into a batch.",
            [Fix("To draw batches from one graph, sample it", sampler), Fix("Or put it in a list")],
            argument="dataset",
        )


def _one_row(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "unsuitable-layer",
        "A batch norm was given a single row while training.",
        "It needs two rows for a variance. An epoch's last batch may have one seed, and a rare "
        "node type one node.",
        [
            Fix("Use a norm that takes any number of rows", "torch.nn.LayerNorm(width)"),
            Fix("Or, if it is the last batch, drop that", "drop_last=True"),
        ],
    )


def cuda_in_worker(clue: Clue) -> Iterator[Diagnostic]:
    """The driver's own words are about a worker only if the traceback shows one."""
    in_worker = any(frame.function == "_worker_loop" for frame in clue.failure.frames)
    if in_worker or "worker process" in clue.failure.message or "CUDA error" not in clue.match[0]:
        yield clue.finding(
            "worker-device",
            "A loader's worker process has to read tensors that are on the GPU.",
            "A forked worker cannot use its parent's CUDA context. The graph, the seeds or a "
            "transform's tensors were moved to the GPU before the loader was made.",
            [
                Fix("Keep those in main memory, and move each batch", "batch = batch.to(device)"),
                Fix("Or sample in the main process", "num_workers=0"),
            ],
        )


def _device_assert(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "device-assert",
        "A kernel on the GPU failed an assertion, at this line or before it.",
        "Most often an id or a class is out of range. A GPU reports that at some later call, and "
        "after it no tensor can be read until Python is started anew.",
        [
            Fix("Run on the CPU, where the error names the line and the id", 'device = "cpu"'),
            Fix("Or have the GPU report at once", "CUDA_LAUNCH_BLOCKING=1 python train.py"),
        ],
    )


_TWO_DEVICES = (
    r"Expected all tensors to be on the same device",
    r"indices should be either on cpu or on the same device",
    r"Tensor on device \S+ is not on the expected device",
    r"Cannot assign \w+ feature \S+ on device \S+ to a graph on device",
)
_RULES = (
    *sparse_errors.RULES,
    Rule(
        rf"mat1 and mat2 must have the same dtype, but got {_GIVEN} and {_WANTED}", _feature_dtype
    ),
    Rule(
        rf"expected m1 and m2 to have the same dtype, but got: {_GIVEN} != {_WANTED}",
        _feature_dtype,
    ),
    Rule(r"expected scalar type (?P<wanted>Long) but found (?P<given>\w+)", _label_dtype),
    Rule(r"""nll_loss\w*" not implemented for '(?P<given>\w+)'""", _label_dtype),
    Rule(rf"Target {ID} is out of bounds", _label_range),
    Rule(_TWO_DEVICES, _two_devices),
    Rule(rf"Found dtype {_GIVEN} but expected {_WANTED}", _target_dtype),
    Rule(
        rf"result type {_WANTED} can't be cast to the desired output type {_GIVEN}", _binary_dtype
    ),
    Rule(r"value cannot be converted to type \w+::Half without overflow", _half_overflow),
    Rule(ROW_PATTERNS, row_mismatch),
    Rule(ANY_ERROR, _one_graph, "torch/utils/data"),
    Rule(r"Expected more than 1 value per channel when training", _one_row),
    Rule(r"Cannot re-initialize CUDA in forked subprocess", cuda_in_worker),
    Rule(r"CUDA error: initialization error", cuda_in_worker),
    Rule(r"tensors used as indices must be long,( int,)? byte or bool tensors", _float_index),
    Rule(
        r"Expected tensor for argument #1 'indices' to have( [^;]{0,60}; but got torch\.[\w.]+)?",
        _float_index,
    ),
    Rule(OUT_OF_RANGE, _index_out_of_range),
    Rule(r"CUDA error: device-side assert triggered", _device_assert),
    Rule(
        r"stack expects each tensor to be equal size, but got (?P<first>\[[\d,\s]*\]) at entry "
        r"(?P<row>\d+) and (?P<second>\[[\d,\s]*\]) at entry (?P<other>\d+)",
        _ragged,
        "torch/utils/data",
    ),
    Rule(r"Trying to resize storage that is not resizable", _ragged_in_worker),
    Rule(r"each element in list of batch should be of equal size", _ragged),
)
ERRORS = Errors(_RULES)
DESCRIBER = Describer(describe)
