"""Run the stages of a GraphBolt datapipe by hand, with other sampling stages in their place."""

import sys
from collections.abc import Callable, Sequence
from operator import methodcaller
from types import MethodType
from typing import Any

from workbench.adapters.graphbolt.loaders import item_column, stages_of
from workbench.adapters.graphbolt.seeds import SEED_NAMES
from workbench.engine.request import Fanout
from workbench.graph.arrays import Array
from workbench.job.batch.plan import Plan
from workbench.job.batch.reading import edge_type_in, node_type_in
from workbench.job.batch.redrawing import Redraw
from workbench.registry import is_a

Transformer = Callable[[Any], Any]


def redraw(plan: Plan) -> Redraw | None:
    source, *stages = [*stages_of(plan.loader)][::-1]
    if not (is_a(source, "dgl.graphbolt", "ItemSampler") and len(plan.epoch.items) == 1):
        return None
    column = next(name for name in source._names if name in SEED_NAMES)
    ((name, seeds),) = item_column(source, column).items()
    if not plan.request.fanouts or seeds.shape[1:] not in ((), (2,)):
        return None
    if seeds.ndim == 1:
        ends = [(node_type_in(plan.graph, name), seeds)]
    else:
        ends = [*zip(edge_type_in(plan.graph, name)[::2], seeds.T, strict=True)]

    def draw(items: Array, fanouts: Sequence[Fanout] | None) -> Any:
        minibatch = _minibatch(source, name, items)
        tensors = None if fanouts is None else [_tensor(plan, fanout) for fanout in fanouts]
        for transform in _transformers(stages, tensors):
            minibatch = transform(minibatch)
        return minibatch

    return Redraw(plan.request, ends, source._batch_size, draw, is_layered=True)


def _minibatch(source: Any, name: str | None, items: Array) -> Any:
    gb, whole = sys.modules["dgl.graphbolt"], source._item_set
    columns = (whole if name is None else whole._itemsets[name])[:]
    columns = columns if isinstance(columns, tuple) else (columns,)
    chosen = gb.ItemSet(tuple(c[items.tolist()] for c in columns), names=source._names)
    item_set = chosen if name is None else type(whole)({name: chosen})
    return next(iter(gb.ItemSampler(item_set, len(items), minibatcher=source._minibatcher)))


def _tensor(plan: Plan, fanout: Fanout) -> Any:
    """One number for all the edge types, or one for each in the order of their ids."""
    torch, ids = sys.modules["torch"], plan.source.edge_type_to_id or {None: 0}
    if not isinstance(fanout, dict):
        return torch.tensor([fanout])
    names = sorted(ids, key=lambda name: ids[name])
    return torch.tensor([fanout[edge_type_in(plan.graph, name)] for name in names])


def transformer_of(stage: Any) -> Transformer | None:
    if is_a(stage, "dgl.graphbolt", "CopyTo"):
        return methodcaller("to", stage.device)
    return vars(stage).get("transformer") or vars(stage).get("fn")


def _transformers(stages: Sequence[Any], fanouts: Sequence[Any] | None) -> list[Transformer]:
    """Return what each stage does to a minibatch. Those that only pass it on are left out."""
    functions = [function for stage in stages if (function := transformer_of(stage))]
    if fanouts is None:
        return functions
    owners = [getattr(function, "__self__", None) for function in functions]
    layers = [n for n, owner in enumerate(owners) if is_a(owner, "dgl.graphbolt", "SamplePerLayer")]
    if not layers:  # one stage draws every hop
        return [
            _with(function, fanouts=fanouts) if hasattr(owner, "fanouts") else function
            for function, owner in zip(functions, owners, strict=True)
        ]
    draw, compact = functions[layers[0] : layers[0] + 2]
    hops = [function for fanout in fanouts for function in (_with(draw, fanout=fanout), compact)]
    return [*functions[: layers[0]], *hops, *functions[layers[-1] + 2 :]]


def _with(method: Any, **settings: Any) -> Transformer:
    """Bind a stage's method to a copy of the stage that has other settings."""
    stage = object.__new__(type(method.__self__))
    vars(stage).update(vars(method.__self__), **settings)
    return MethodType(method.__func__, stage)
