"""Does the model remember a batch? Its output on one must not depend on having seen another."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.checks.experiments.experiment import Experiment, ModelError, UntestableError
from workbench.checks.experiments.outputs import Outputs
from workbench.findings import Diagnostic, Fix, WorkbenchError, finding
from workbench.findings.report import headline
from workbench.findings.words import listing, percent
from workbench.job.model import Model
from workbench.job.step import Step

Attribute = tuple[str, str]
"""A layer's name, and the name of something that it stores."""
_FAILURES = (ModelError, UntestableError, WorkbenchError)


def make_ready(experiment: Experiment, step: Step) -> None:
    """Bring the copy to the state of a model that has its weights and has seen no batch."""
    if experiment.model.is_lazy:
        experiment.call(step)
    model, candidates = experiment.model, [*_stored(experiment.model)]
    while caches := [one for one in candidates if _refills(experiment, step, one)]:
        for layer, name in caches:  # a later one may be reached only now
            _empty(model.layers()[layer], name)
        candidates = [one for one in candidates if one not in caches]
    experiment.remembers = True  # until that is disproved


def _stored(model: Model) -> Iterator[Attribute]:
    def holds_data(value: Any) -> bool:
        parts = value.values() if isinstance(value, dict) else value
        if isinstance(value, dict | list | tuple):
            return any(map(holds_data, parts))
        return hasattr(value, "dtype") or hasattr(value, "nnz")

    for layer, part in model.layers().items():
        yield from ((layer, name) for name, v in model.attributes(part).items() if holds_data(v))


def _empty(layer: Any, name: str) -> None:
    value = vars(layer)[name]
    vars(layer)[name] = type(value)() if type(value) in (dict, list) else None


def _refills(experiment: Experiment, step: Step, attribute: Attribute) -> bool:
    """A cache fills again once it is emptied. A constant does not."""
    trial = experiment.model.copy(share_weights=True)
    _empty(trial.layers()[attribute[0]], attribute[1])
    with suppress(*_FAILURES):
        experiment.call(step, model=trial)
    return attribute in _stored(trial)


def check_memory(experiment: Experiment, first: Step, second: Step) -> Diagnostic | None:
    used = experiment.model.copy(share_weights=True)
    fresh = experiment.outputs(second)
    experiment.call(first, model=used)
    left = {(layer, name): vars(used.layers()[layer])[name] for layer, name in _stored(used)}
    if not (effect := _effect(experiment, second, used, fresh)):
        experiment.remembers = False
        return None
    guilty = []
    for (layer, name), value in left.items():
        trial = experiment.model.copy(share_weights=True)
        vars(trial.layers()[layer])[name] = value
        if _effect(experiment, second, trial, fresh):
            guilty.append((layer, name))
    return _cached(experiment.model, effect, guilty)


def _effect(experiment: Experiment, step: Step, model: Model, fresh: Outputs) -> str:
    """Say how the model's outputs differ from those of one that has seen no batch."""
    try:
        outputs = experiment.outputs_of(
            lambda: experiment.values(step, model=model.copy(share_weights=True))
        )
    except ModelError as error:
        assert error.__cause__
        return f"it fails on the next ({headline(error.__cause__).partition('. ')[0]:.100})"
    except _FAILURES:
        return "its output on the next does not fit that batch"
    if not outputs.differs_from(fresh):
        return ""
    return f"its outputs on the next are off by {percent(outputs.error(fresh))}"


def _cached(model: Model, effect: str, guilty: list[Attribute]) -> Diagnostic:
    layers = [*dict.fromkeys(layer for layer, _ in guilty)]
    cause = "It keeps something of one batch, and uses it for the next."
    fix = Fix("Compute from each batch whatever depends on its edges")
    if guilty:
        stores = "keeps" if len(layers) == 1 else "keep"
        names = listing(dict.fromkeys(name for _, name in guilty))
        cause = (
            f"In {names}, {listing(map(model.title_of, layers))} {stores} what came of the first "
            "batch. Each batch has other edges, and numbers its nodes anew."
        )
        first = model.layers()[layers[0]]
        if any(model.attributes(first).get(flag) is True for flag in ("cached", "_cached")):
            fix = Fix("Turn the cache off", f"{type(first).__name__}(..., cached=False)")
    return finding(
        "cached-graph",
        f"The model remembers a batch: after one, {effect}.",
        cause=cause,
        fixes=[fix],
        details={"layers": layers},
    )
