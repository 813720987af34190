"""The errors of torch that ``explain`` knows."""

import ast
from collections.abc import Iterator

from workbench.adapters.torch import sparse_errors
from workbench.adapters.torch.index_errors import (
    OUT_OF_RANGE,
    ROW_PATTERNS,
    index_operand,
    not_integer,
    out_of_range,
    row_mismatch,
)
from workbench.adapters.torch.values import dtype_of
from workbench.errors.rules import RAGGED_CAUSE, Clue, Errors, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.usercode.syntax import Spot, first_call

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
    given, wanted = (clue.get(name).lower() for name in ("given", "wanted"))
    return _DTYPES.get(given, given), _DTYPES.get(wanted, wanted)


def _argument_of(clue: Clue, dtype: str) -> Spot | None:
    """Return the one argument in the user's statement whose value has this dtype."""
    arguments = [call.at(node) for call in clue.last(ast.Call) for node in call.node.args]

    def dtype_at(spot: Spot) -> str | None:
        sliced = spot.at(spot.node.value) if spot.is_a(ast.Subscript) else spot
        return dtype_of(clue.program.value(sliced))

    fitting = [spot for spot in arguments if dtype_at(spot) == dtype]
    return fitting[0] if len(fitting) == 1 else None


def _mismatch(clue: Clue, otherwise: str, taker: str, cause: str) -> Diagnostic:
    given, wanted = _dtypes(clue)
    spot, label = _argument_of(clue, given), f"Cast it to {wanted}"
    cast = f".{_CASTS.get(wanted, wanted)}()"
    fix = Fix(f"{label}, with {cast}")
    if spot:
        fix = clue.substitute(label, spot, f"{spot.operand}{cast}")
    message = f"{quoted(spot, otherwise)} is {given}, but {taker} {wanted}."
    return clue.finding("data-dtype", message, cause, [fix], at=spot, details={"dtype": given})


def _feature_dtype(clue: Clue) -> Iterator[Diagnostic]:
    cause = "A layer does not cast its input, and its weights are float32 by default."
    if _dtypes(clue)[0] == "float64":
        cause += " NumPy and pandas make float64."
    yield _mismatch(clue, "One matrix of a product", "what it is multiplied by is", cause)


def _label_dtype(clue: Clue) -> Iterator[Diagnostic]:
    """Other functions use the same words of their indices."""
    frames = " ".join(f"{frame.function} {frame.text}" for frame in clue.failure.frames)
    if any(word in frames for word in ("cross_entropy", "nll_loss")):
        cause = "cross_entropy and nll_loss take classes only as int64."
        yield _mismatch(clue, "The tensor of labels", "the loss takes", cause)


def _target_dtype(clue: Clue) -> Iterator[Diagnostic]:
    cause = "Regression and binary losses need a target of the output's own dtype."
    yield _mismatch(clue, "The target", "the output is", cause)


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
    yield out_of_range(clue, index_operand(clue))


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
    Rule(rf"Found dtype {_GIVEN} but expected {_WANTED}", _target_dtype),
    Rule(
        rf"result type {_WANTED} can't be cast to the desired output type {_GIVEN}", _binary_dtype
    ),
    Rule(r"value cannot be converted to type \w+::Half without overflow", _half_overflow),
    Rule(ROW_PATTERNS, row_mismatch),
    Rule(r"Expected more than 1 value per channel when training", _one_row),
    Rule(r"Cannot re-initialize CUDA in forked subprocess", cuda_in_worker),
    Rule(r"CUDA error: initialization error", cuda_in_worker),
    Rule(r"tensors used as indices must be long,( int,)? byte or bool tensors", _float_index),
    Rule(
        r"Expected tensor for argument #1 'indices' to have [^;]{0,60}; but got torch\.[\w.]+",
        _float_index,
    ),
    Rule(OUT_OF_RANGE, _index_out_of_range),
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
