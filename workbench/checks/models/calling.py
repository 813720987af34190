"""Call a model on a batch, going by the names of its parameters."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from workbench.checks.loaders.reference import batch_in
from workbench.checks.models.model import Arguments, Model
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.registry import ask

Result = TypeVar("Result")
Forward = Callable[[Any, Any], Any]

_OTHER_NAMES = {
    "x": r"h|(in|input|node)?_?feat(ure)?s?|inputs?",
    "edge_index": r"edges|adj(_t)?|edge_indices",
    "blocks": r"mfgs|g|graph|sg|subgraphs?",
    "n_id": r"n_?ids|(node_)?ids|node_id|nodes|input_nodes",
    "edge_weight": r"edge_weights|weights?",
    "pair_graph": r"pos(itive)?_g(raph)?",
    "negative_graph": r"neg(ative)?_g(raph)?|neg_pair_graph",
    "num_sampled_nodes": r"num_sampled_nodes_per_hop",
    "num_sampled_edges": r"num_sampled_edges_per_hop",
}
_ALWAYS_PASSED = ("x", "edge_index", "blocks", "n_id", "edge_label_index", "edge_type")
_EDGE_VALUES = ("edge_attr", "edge_weight")


@dataclass(eq=False)
class Preference:
    """A call that can be made in two ways. The way that first works is kept.

    >>> Preference().run(lambda preferred: 1 / 0 if preferred else "the other way")
    'the other way'
    """

    holds: bool | None = None

    def run(self, attempt: Callable[[bool], Result]) -> Result:
        """If both ways fail, raise the error of the preferred one."""
        errors = []
        for way in (True, False) if self.holds is None else (self.holds,):
            try:
                result = attempt(way)
            except WorkbenchError:
                raise
            except Exception as error:
                errors.append(error)
            else:
                self.holds = way
                return result
        raise errors[0]


def placed_for(model: Model, batch: Any, forward: Forward | None, *, preferred: bool) -> Any:
    """Move a batch to the model, unless ``forward`` must read main memory by the batch's ids."""
    return model.place(batch) if preferred or forward is None else batch


def call_model(model: Model, batch: Any, forward: Forward | None, *, preferred: bool) -> Any:
    """Pass the values on the edges too, unless the model accepts them and has no use for them."""
    if forward:
        return forward(model.own, batch)
    args, kwargs = arguments_for(model.function, batch_in(batch, batch), edge_values=preferred)
    return model.own(*args, **kwargs)


def inputs_of(batch: Any) -> dict[str, Any]:
    found = ask(lambda framework: framework.model_inputs(batch))
    return dict(found or {})


def leaves(value: Any, key: Any = None) -> Iterator[tuple[Any, Any]]:
    """Yield all that some lists and dicts hold, each after its key in the nearest dict."""
    if isinstance(value, Mapping):
        for name, part in value.items():
            yield from leaves(part, name)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from leaves(part, key)
    else:
        yield key, value


def arguments_for(function: Callable[..., Any], batch: Any, *, edge_values: bool) -> Arguments:
    """A parameter with an unknown name gets what usually stands in its place.

    >>> arguments_for(lambda sample, scale=2: None, "a batch", edge_values=True)
    (('a batch',), {})
    """
    inputs = inputs_of(batch)
    usual = [*inputs][:2]
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p for p in named if p.default is p.empty]
    meanings = {p.name: _meaning(p.name, inputs) for p in named}
    if not named:
        return tuple(inputs[name] for name in usual) or (batch,), {}
    if len(required) <= 1 and meanings[named[0].name] not in _ALWAYS_PASSED:
        return (batch,), {}
    wanted = _ALWAYS_PASSED + _EDGE_VALUES * edge_values
    values = []
    for position, parameter in enumerate(named):
        meaning = meanings[parameter.name]
        if parameter in required and meaning is None:
            meaning = usual[position] if position < len(usual) else None
            if meaning is None or meaning in meanings.values() or _is_usual(parameter.name):
                raise _cannot_call(parameter.name, named)
        if meaning and (parameter in required or meaning in wanted):
            values.append((parameter, inputs[meaning]))
    by_place = [p for p in required if p.kind is not p.KEYWORD_ONLY]
    keywords = {p.name: value for p, value in values if p not in by_place}
    return tuple(value for p, value in values if p in by_place), keywords


def _spellings(name: str) -> list[str]:
    name = name.lower().removesuffix("_dict")
    return [name, *(usual for usual, other in _OTHER_NAMES.items() if re.fullmatch(other, name))]


def _meaning(name: str, inputs: Mapping[str, Any]) -> str | None:
    return next((known for known in _spellings(name)[::-1] if inputs.get(known) is not None), None)


def _is_usual(name: str) -> bool:
    return any(known in _OTHER_NAMES for known in _spellings(name))


def _cannot_call(name: str, parameters: list[inspect.Parameter]) -> WorkbenchError:
    call = ", ".join(p.name for p in parameters if p.default is p.empty)
    return refusal(
        "invalid-argument",
        f"The model takes ({call}), and the workbench finds no {name} in a batch.",
        fixes=[Fix("Say how to call it", f"forward=lambda model, batch: model({call})")],
        argument="forward",
    )
