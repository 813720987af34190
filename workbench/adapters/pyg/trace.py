"""Trace PyG's node and link loaders."""

from collections.abc import Mapping
from typing import Any

from workbench.adapters.pyg.loader import given_columns
from workbench.adapters.torch.trace import order_step
from workbench.graph.ids import as_array
from workbench.job.loader import GraphLoader
from workbench.pipeline.steps import Scope, Trace, Tracer, TraceStep
from workbench.pipeline.trace import draw_step
from workbench.registry import is_a


def _trace(loader: Any, read: GraphLoader | None, scope: Scope) -> Trace | None:
    if not (read and is_a(loader, "torch_geometric", "NodeLoader", "LinkLoader")):
        return None
    columns = given_columns(loader)
    source = TraceStep("input_nodes" if "seeds" in columns else "edge_label_index")
    source.arguments, source.length = str(loader.input_data.input_type or ""), len(loader.dataset)
    source.show(columns)
    order, copied, batches = order_step(loader, source, scope, columns.get("seeds"))
    size = f"{loader.batch_size or ''}{', drop_last=True' if loader.drop_last else ''}"
    batch = TraceStep("batch", size, (order,), batches=True, length=len(batches))
    for positions in batches[:1]:
        batch.show({n: c.take(as_array(positions), mode="clip") for n, c in columns.items()})
    steps = [source, order, batch, draw_step(read, batch, copied, scope)]
    return Trace(f"PyG's {type(loader).__name__}", steps, scope)


def _columns(value: Any) -> Mapping[Any, Any] | None:
    return value.to_dict() if is_a(value, "torch_geometric", "BaseData") else None


TRACER = Tracer(_trace, _columns)
