"""The errors of torch that ``explain`` knows."""

from collections.abc import Iterator

from workbench.checks.explaining.rule import ID, RAGGED_CAUSE, SIZE, Clue, Rule
from workbench.findings import Diagnostic, Fix
from workbench.frameworks.torch import dtype_errors, sparse_errors
from workbench.frameworks.torch.index_errors import index_operand, not_integer, out_of_range
from workbench.usercode.syntax import first_call


def float_index(clue: Clue) -> Iterator[Diagnostic]:
    yield not_integer(clue, index_operand(clue), "index")


def index_out_of_range(clue: Clue) -> Iterator[Diagnostic]:
    yield out_of_range(clue, index_operand(clue))


def ragged(clue: Clue) -> Iterator[Diagnostic]:
    message = "Two rows of one batch have different lengths."
    if clue.get("first"):
        rows = f"Rows {clue.get('row')} and {clue.get('other')} of one batch"
        message = f"{rows} have the shapes {clue.get('first')} and {clue.get('second')}."
    loader, label = (
        first_call(clue.program.inputs, "DataLoader"),
        "Keep each batch as a list of rows",
    )
    fixes = [Fix(label, "DataLoader(..., collate_fn=list)")]
    if loader and loader.argument(99, "collate_fn"):
        loader, fixes = None, []
    elif loader:
        fixes = [clue.rewrite(label, loader, {loader: loader.with_keyword("collate_fn", "list")})]
    pad = Fix("Pad in a collate_fn with torch.nn.utils.rnn.pad_sequence, and not with a real id")
    yield clue.finding("ragged-batch", message, RAGGED_CAUSE, [*fixes, pad], at=loader)


def ragged_in_worker(clue: Clue) -> Iterator[Diagnostic]:
    """A worker sizes a batch's shared memory by its rows, and shapes it by the first."""
    if any(frame.path.endswith("/collate.py") for frame in clue.failure.library_frames):
        yield from ragged(clue)


OUT_OF_RANGE = (
    rf"index {ID} is out of bounds for dimension \d+ with size {SIZE}",
    r"index out of range in self",
    rf"index_select\(\): index contains {ID} that is out of range",
)
RULES = (
    *sparse_errors.RULES,
    *dtype_errors.RULES,
    Rule(r"tensors used as indices must be long,( int,)? byte or bool tensors", float_index),
    Rule(
        r"Expected tensor for argument #1 'indices' to have [^;]{0,60}; but got torch\.[\w.]+",
        float_index,
    ),
    *(Rule(pattern, index_out_of_range) for pattern in OUT_OF_RANGE),
    Rule(
        r"stack expects each tensor to be equal size, but got (?P<first>\[[\d,\s]*\]) at entry "
        r"(?P<row>\d+) and (?P<second>\[[\d,\s]*\]) at entry (?P<other>\d+)",
        ragged,
        "torch/utils/data",
    ),
    Rule(r"Trying to resize storage that is not resizable", ragged_in_worker),
    Rule(r"each element in list of batch should be of equal size", ragged),
)
