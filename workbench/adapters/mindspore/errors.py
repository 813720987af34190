"""The errors of MindSpore that ``explain`` knows."""

import ast
import re
from collections.abc import Iterator

from workbench.adapters.mindspore.fork_errors import not_a_tree, unbatched
from workbench.errors.rule import RAGGED_CAUSE, Clue, Rule, quoted
from workbench.findings import Diagnostic, Fix
from workbench.findings.words import plural
from workbench.usercode.syntax import first_call


def ragged(clue: Clue) -> Iterator[Diagnostic]:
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
        f"{RAGGED_CAUSE} If they hold node ids, padding with 0 collides with node 0.",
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


RULES = (
    Rule(
        r"Cannot batch tensors with different shapes in column (?P<column>\d+)\. First element had "
        r"shape <(?P<first>[\d,]*)> and this element had shape <(?P<second>[\d,]*)>",
        ragged,
    ),
    Rule(
        r"the size of column_names is: (?P<named>\d+) and number of returned NumPy array is: "
        r"(?P<given>\d+)",
        column_count,
    ),
    Rule(r"Unable to avoid copy( while creating an array as requested)?", numpy_2, "mindspore"),
    Rule(
        r"Exception thrown from user defined Python function in dataset"
        r"(?=[\s\S]{0,2000}?(?P<error>\b\w*(Error|Exception):[^\n]{0,300}?)(\n|-----|$))",
        source_raised,
    ),
    Rule(r"The data pipeline is not a tree( \(i\.e\.,? one node has 2 consumers\))?", not_a_tree),
    Rule(r"(?<=Error:)[^\n]{0,300}?(?i:shape|\bdim|\brank)[^\n]{0,200}", unbatched, "mindspore"),
)
