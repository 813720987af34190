"""Hold the features that a training loop passes to the model to the graph's."""

from typing import Any

from workbench.checks.models.calling import inputs_of, leaves
from workbench.checks.models.model import Arguments
from workbench.checks.models.outputs import main_part
from workbench.checks.tensors import judge_tensors
from workbench.engine.batch import TensorVerdict
from workbench.engine.samples import Sample
from workbench.job.batch.tensors import Carried, Stored, as_lookup, features_among, has_numeric_rows


def judge_features(
    sample: Sample, stored: Stored, batch: Any, arguments: Arguments, output: Any
) -> list[TensorVerdict]:
    """Return a verdict on each argument that has the shape of a node type's features."""
    given = [*leaves(arguments)]
    if any(part is batch for _, part in given):
        given += leaves(inputs_of(batch).get("x"))
    verdicts: list[TensorVerdict] = []
    for node_type, table in sample.batch.nodes.items():
        name = features_among(name for kind, name in stored.tensors if kind == node_type)
        if name is None or not len(table.ids):
            continue
        lookup, main = as_lookup(stored.tensors[node_type, name]), main_part(output, node_type)
        row = tuple(lookup.read(table.ids[:1]).shape[1:])
        shapes = [(len(table.ids), *row)]
        if has_numeric_rows(main) and len(main) == lookup.length:
            shapes.append((lookup.length, *row))  # it got every node's, and did not gather them
        for key, tensor in given:
            is_meant = key == node_type or key not in sample.batch.nodes
            is_float = "float" in str(getattr(tensor, "dtype", ""))
            if is_meant and is_float and row and tuple(tensor.shape) in shapes:
                code = f"{name} = all_{name}[node_ids]  # batch.n_id, or DGL's input_nodes"
                values = tensor[: len(table.ids)]
                carried = Carried(node_type, name, values, table.ids, gathered_with=code)
                verdicts += judge_tensors(
                    sample.graph, [carried], stored, spot_check=True, only_compare=True
                )
    return verdicts
