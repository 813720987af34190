"""Loaders that cannot make a batch: ragged rows, wrong columns, a source that raises."""

import ast
import re
from collections.abc import Iterator

from workbench.checks.explaining.rule import Clue, Rule, is_dgl_loader, quoted
from workbench.checks.explaining.syntax import first_call
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import plural

_CAUSE = "A batch stacks its rows into one array. Nodes differ in degree, so lists of neighbors "
_CAUSE += "must be padded or kept apart."


def ragged_in_torch(clue: Clue) -> Iterator[Diagnostic]:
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
    yield clue.finding("ragged-batch", message, _CAUSE, [*fixes, pad], at=loader)


def ragged_in_worker(clue: Clue) -> Iterator[Diagnostic]:
    """A worker sizes a batch's shared memory by its rows, and shapes it by the first."""
    if any(frame.path.endswith("/collate.py") for frame in clue.failure.library_frames):
        yield from ragged_in_torch(clue)


def ragged_in_mindspore(clue: Clue) -> Iterator[Diagnostic]:
    batch, label = first_call(clue.program.inputs, "batch"), "Pad the rows to the longest, with 0"
    fix = Fix(label, "dataset = dataset.padded_batch(batch_size, pad_info={})")
    if batch and batch.receiver:
        padded = re.sub(
            r"(?s)(.*)\.batch\(", r"\1.padded_batch(", batch.with_keyword("pad_info", "{}")
        )
        fix = clue.rewrite(label, batch, {batch: padded})
    shapes = f"({clue.get('first')}) and ({clue.get('second')})"
    yield clue.finding(
        "ragged-batch",
        f"Two rows of one batch have the shapes {shapes} in column {clue.get('column')}.",
        f"{_CAUSE} If they hold node ids, padding with 0 collides with node 0.",
        [fix],
        at=batch,
    )


def column_count(clue: Clue) -> Iterator[Diagnostic]:
    named, given = int(clue.get("named")), int(clue.get("given"))
    source = first_call(clue.program.inputs, "GeneratorDataset")
    names, label = source and source.argument(1, "column_names"), f"Name {plural(given, 'column')}"
    fix = Fix(label)
    if names and names.is_a(ast.List | ast.Tuple):
        old = [names.at(name).text for name in names.node.elts]
        new = [*old, *(f'"column_{n}"' for n in range(named, given))][:given]
        fix = clue.rewrite(label, names, {names: f"[{', '.join(new)}]"})
    yield clue.finding(
        "column-mismatch",
        f"column_names has {plural(named, 'name')}, but a row has {plural(given, 'value')}.",
        "A GeneratorDataset takes a tuple with one value per column, and checks only on iteration.",
        [fix, Fix(f"Or make the source return a tuple of {plural(named, 'value')}")],
        at=source,
        argument="column_names",
    )


def numpy_2(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "known-framework-bug",
        "NumPy 2 refuses np.array(x, copy=False) where it has to make a copy.",
        "MindSpore's GeneratorDataset calls that on every scalar and list in a row. "
        "Seen in MindSpore 2.10.0.",
        [
            Fix("Install NumPy 1", "pip install numpy==1.26.4"),
            Fix("Or make the source return arrays", "return tuple(map(np.asarray, row))"),
        ],
    )


def source_raised(clue: Clue) -> Iterator[Diagnostic]:
    error = " ".join(clue.get("error").split())
    cause = "MindSpore reads the source only on iteration, and wraps whatever it raises."
    statement = clue.program.innermost
    if "'NoneType' object is not subscriptable" in error and statement:
        owners = {spot.at(spot.node.value).text for spot in statement.within(ast.Subscript)}
        marked = clue.program.calls[statement].marked.partition("[")[0]
        cause += f" {' or '.join(map(quoted, sorted({marked} & owners or owners)))} is None."
    fix = Fix("Call the source by itself to see the error plainly", "next(iter(source))")
    yield clue.finding("stage-failed", f"The dataset's own code raised {error}", cause, [fix])


def untyped_seeds(clue: Clue) -> Iterator[Diagnostic]:
    loader = next(filter(is_dgl_loader, clue.program.inputs), None)
    seeds = loader and loader.argument(1, "indices")
    yield clue.finding(
        "ambiguous-type",
        f"The graph has several node types, but {quoted(seeds, 'the seeds')} names none.",
        "Each node type counts from 0, so an id alone does not say which node it is.",
        [Fix("Pass a dict by node type", f"{{node_type: {seeds.text if seeds else 'seeds'}}}")],
        at=seeds,
    )


def no_sampler(clue: Clue) -> Iterator[Diagnostic]:
    yield clue.finding(
        "backend-unavailable",
        "PyG cannot sample here, because neither pyg-lib nor torch-sparse can be imported.",
        "pip install torch_geometric brings neither, and each must be built for the installed "
        "torch. Prefer pyg-lib: torch-sparse 0.6.18 does not draw uniformly.",
        [Fix("Install pyg-lib", "conda install -c conda-forge pyg-lib")],
    )


RULES = (
    Rule(
        "torch",
        r"stack expects each tensor to be equal size, but got (?P<first>\[[\d,\s]*\]) at entry "
        r"(?P<row>\d+) and (?P<second>\[[\d,\s]*\]) at entry (?P<other>\d+)",
        ragged_in_torch,
        "torch/utils/data",
    ),
    Rule("torch", r"Trying to resize storage that is not resizable", ragged_in_worker),
    Rule("torch", r"each element in list of batch should be of equal size", ragged_in_torch),
    Rule(
        "MindSpore",
        r"Cannot batch tensors with different shapes in column (?P<column>\d+)\. First element had "
        r"shape <(?P<first>[\d,]*)> and this element had shape <(?P<second>[\d,]*)>",
        ragged_in_mindspore,
    ),
    Rule(
        "MindSpore",
        r"the size of column_names is: (?P<named>\d+) and number of returned NumPy array is: "
        r"(?P<given>\d+)",
        column_count,
    ),
    Rule(
        "MindSpore",
        r"Unable to avoid copy( while creating an array as requested)?",
        numpy_2,
        "mindspore",
    ),
    Rule(
        "MindSpore",
        r"Exception thrown from user defined Python function in dataset"
        r"(?=[\s\S]{0,2000}?(?P<error>\b\w*(Error|Exception):[^\n]{0,300}?)(\n|-----|$))",
        source_raised,
    ),
    Rule("DGL", r"Must specify node type when the graph is not homogeneous", untyped_seeds),
    Rule("PyG", r"'\w+' requires either 'pyg-lib' or 'torch-sparse'", no_sampler),
)
