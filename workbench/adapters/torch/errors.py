"""The errors of torch that ``explain`` knows."""

from collections.abc import Iterator

from workbench.adapters.torch import dtype_errors, sparse_errors
from workbench.adapters.torch.index_errors import index_operand, not_integer, out_of_range
from workbench.adapters.torch.row_errors import ROW_PATTERNS, row_mismatch
from workbench.errors.rule import ID, RAGGED_CAUSE, SIZE, Clue, Rule
from workbench.findings import Diagnostic, Fix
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


def one_row(clue: Clue) -> Iterator[Diagnostic]:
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


OUT_OF_RANGE = (
    rf"index {ID} is out of bounds for dimension \d+ with size {SIZE}",
    r"index out of range in self",
    rf"index_select\(\): index contains {ID} that is out of range",
)
RULES = (
    *sparse_errors.RULES,
    *dtype_errors.RULES,
    *(Rule(pattern, row_mismatch) for pattern in ROW_PATTERNS),
    Rule(r"Expected more than 1 value per channel when training", one_row),
    Rule(r"Cannot re-initialize CUDA in forked subprocess", cuda_in_worker),
    Rule(r"CUDA error: initialization error", cuda_in_worker),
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
