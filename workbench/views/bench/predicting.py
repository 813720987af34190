"""Run the user's model on the batch that is on the screen."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from workbench.checks.loaders.reference import Reference
from workbench.checks.models.model import Model, read_model, require_function
from workbench.checks.models.predictions import Predictions
from workbench.checks.models.probing import ModelError, Prober
from workbench.checks.models.verdict import explained
from workbench.findings import WorkbenchError, refusal
from workbench.views.screen import Side


@dataclass(frozen=True)
class Predictor:
    model: Model
    forward: Any

    def run(self, side: Side, batch: Any, reference: Reference) -> Side:
        """Add the predictions of the model as it is now, or else a finding that says why not."""
        try:
            prober = Prober(self.model, None, reference, self.forward, ThreadPoolExecutor(1))
            return side._replace(predictions=Predictions(prober, prober.probe_of(batch)))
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
