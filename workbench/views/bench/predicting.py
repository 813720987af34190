"""Run the user's model on the batch that is on the screen."""

from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from workbench.checks.loaders.reference import Reference
from workbench.checks.models.model import Model, read_model, require_function
from workbench.checks.models.outputs import read_outputs
from workbench.checks.models.predictions import Predictions
from workbench.checks.models.probing import ModelError, Prober, probing
from workbench.checks.models.task import Task, settle_task
from workbench.checks.models.verdict import explained
from workbench.findings import WorkbenchError, refusal
from workbench.graph.core import Graph
from workbench.views.screen import Side


@dataclass(eq=False)
class Predictor:
    model: Model
    forward: Any
    _tasks: WeakKeyDictionary[Graph, dict[Hashable, Task]] = field(
        default_factory=WeakKeyDictionary
    )
    """What was settled for each graph, by the types of the seeds and the width of the output."""

    def run(self, side: Side, batch: Any, reference: Reference, loader: Any = None) -> Side:
        """Add the predictions of the model as it is now, or else a finding that says why not."""
        try:
            prober = Prober(self.model, None, reference, self.forward, ThreadPoolExecutor(1))
            probe = prober.probe_of(batch)
            values = read_outputs(prober.call(probe)[0], probe.sample, probe.ends)
            tasks = self._tasks.setdefault(probe.sample.graph, {})
            if (key := (*(name for name, _ in probe.ends), values.shape[1])) not in tasks:
                with probing(self.model, loader, reference, self.forward) as drawing:
                    tasks[key] = settle_task(drawing, probe)
            tasks[key] = tasks[key].seeing(values)
            return side._replace(predictions=Predictions(prober, probe, values, tasks[key]))
        except WorkbenchError as error:
            found = [d for d in error.report if d not in [*side.report]]
        except ModelError as error:
            found = explained(error.__cause__ or error)
        return side._replace(report=side.report._with(found))


def predictor_for(model: Any, forward: Any) -> Predictor | None:
    require_function(forward=forward)
    if model is None and forward:
        raise refusal("invalid-argument", "forward is given, but no model.", argument="model")
    return (
        None
        if model is None
        else Predictor(read_model(model, must_be_callable=not forward), forward)
    )
